"""The recipes, arranged to answer one question quickly: which of them does this name apply to?"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.values import is_missing
from boostgate.replay.columns import levels_of
from boostgate.replay.suites.meal_plan.typed import Avoided, avoided_in
from boostgate.replay.suites.meal_plan.vocabulary import Line, Vocabulary
from boostgate.replay.suites.meal_plan.words import WordIndex, phrase_of

_CACHE_BYTES = 1 << 25
# Most lines of an English catalogue name a food of the vocabulary, and few of any other do.
_LEAST_RECOGNISED, _SAMPLED_LINES = 0.25, 2000


@dataclass(frozen=True)
class NameLists:
    """A list of names for each row, without case, padding, blanks or repeats."""

    names: list[str]
    rows: np.ndarray  # ascending
    codes: np.ndarray  # into `names`

    @classmethod
    def of(cls, items: pa.Array, rows: np.ndarray) -> NameLists:
        codes, levels = levels_of(items)
        positions = {"": 0}
        table = np.array(
            [positions.setdefault(text, len(positions)) for text in map(_folded, levels)], np.int64
        )
        rows, codes = np.divmod(distinct(rows * len(positions) + table[codes]), len(positions))
        return cls(list(positions)[1:], rows[codes > 0], codes[codes > 0] - 1)

    def where(self, test: Callable[[str], bool]) -> NameLists:
        """Only the names that meet the test."""
        is_kept = np.array([test(name) for name in self.names], bool)
        entries = is_kept[self.codes]
        names = [name for name, kept in zip(self.names, is_kept, strict=True) if kept]
        return NameLists(names, self.rows[entries], (np.cumsum(is_kept) - 1)[self.codes[entries]])

    def of_row(self, row: int) -> list[int]:
        start, stop = self.rows.searchsorted((row, row + 1))
        return self.codes[start:stop].tolist()


@lru_cache(1 << 15, typed=True)
def _folded(name: object) -> str:
    if is_missing(name):
        return ""
    lines = unicodedata.normalize("NFKC", str(name)).casefold().strip().splitlines()
    return " ".join(", ".join(lines).split())


def distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hash table is many times slower than sorting integers."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


class IngredientLines:
    """Finds the lines, by position, that a name applies to. Only those that have a telling word are read."""

    def __init__(self, texts: Sequence[str], vocabulary: Vocabulary) -> None:
        self._texts = texts
        self._vocabulary = vocabulary
        self._read: dict[int, Line] = {}
        self._holding: dict[Avoided, list[int]] = {}

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self._texts)

    @cached_property
    def are_understood(self) -> bool:
        """False for lines in another language, or in codes, where the vocabulary would find nothing."""
        sample = self._texts[:: len(self._texts) // _SAMPLED_LINES + 1]
        return sum(map(self._vocabulary.recognises, sample)) >= _LEAST_RECOGNISED * len(sample)

    def using(self, pantry_item: str) -> list[int]:
        return self._index.containing(phrase_of(pantry_item))

    def breaking(self, typed: str) -> list[int]:
        """The lines that hold something which this exclusion names."""
        return [at for avoided in avoided_in(typed, self._vocabulary) for at in self.holding(avoided)]

    def holding(self, avoided: Avoided) -> list[int]:
        avoided = avoided._replace(is_negated=False)
        if avoided not in self._holding:
            phrases = [avoided.phrase] if avoided.food is None else self._vocabulary.phrases_of(avoided.food)
            suspects = {at for phrase in phrases for at in self._index.containing(phrase)}
            self._holding[avoided] = [at for at in suspects if self._holds(at, avoided)]
        return self._holding[avoided]

    def _holds(self, at: int, avoided: Avoided) -> bool:
        if at not in self._read:
            self._read[at] = self._vocabulary.read(self._texts[at])
        line = self._read[at]
        return line.has_phrase(avoided.phrase) if avoided.food is None else avoided.food in line.foods


class _Diets:
    """Finds a restriction among the catalogue's diets, however its words are joined."""

    def __init__(self, names: Sequence[str]) -> None:
        self._words = ["".join(phrase_of(name)) for name in names]

    def named(self, restriction: str) -> list[int]:
        wanted = "".join(phrase_of(restriction))
        return [at for at, words in enumerate(self._words) if words == wanted]


class RecipeProperty:
    """Something that recipes have by name, such as an ingredient. Each name caches one bit a recipe.

    `matches` gives the codes, in `lists`, that a name stands for.
    """

    def __init__(self, lists: NameLists, n_recipes: int, matches: Callable[[str], list[int]]) -> None:
        self.lists = lists
        self.matches = matches
        self._n_bits = n_recipes
        self._cache: dict[str, np.ndarray] = {}

    def holds(self, names: Sequence[str], codes: np.ndarray, recipes: np.ndarray) -> np.ndarray:
        """For each pair, whether the recipe has `names[code]`."""
        if len(codes) == 0:
            return np.zeros(0, bool)
        bits = np.stack([self._bits(name) for name in names])
        return (bits[codes, recipes >> 3] >> (recipes & 7).astype(np.uint8) & 1).view(bool)

    def namer(self) -> Callable[[str, int], str]:
        """A function that gives a recipe's own name for what it was found to have."""
        matches: dict[str, set[int]] = {}

        def own_name(name: str, recipe: int) -> str:
            if name not in matches:
                matches[name] = set(self.matches(name))
            return self.lists.names[min(matches[name].intersection(self.lists.of_row(recipe)))]

        return own_name

    def _bits(self, name: str) -> np.ndarray:
        if name not in self._cache:
            is_match = np.zeros(len(self.lists.names), bool)
            is_match[self.matches(name)] = True
            has = np.zeros(self._n_bits, bool)
            has[self.lists.rows[is_match[self.lists.codes]]] = True
            if len(self._cache) * (self._n_bits // 8 + 200) > _CACHE_BYTES:
                self._cache.clear()
            self._cache[name] = np.packbits(has, bitorder="little")
        return self._cache[name]


class Catalogue:
    """Recipes by position. `diets`, `prep_times` and `costs` are None if the file has no such column."""

    def __init__(
        self,
        ids: list[str],
        ingredients: NameLists,
        diets: NameLists | None,
        prep_times: np.ndarray | None,
        costs: np.ndarray | None,
        vocabulary: Vocabulary,
    ) -> None:
        self.ids = ids
        self._id_array = pa.array(ids, pa.string())
        self.vocabulary = vocabulary
        self.lines = IngredientLines(ingredients.names, vocabulary)
        self.uses = RecipeProperty(ingredients, len(ids), self.lines.using)
        self.breaks = RecipeProperty(ingredients, len(ids), self.lines.breaking)
        self.diets = None if diets is None else RecipeProperty(diets, len(ids), _Diets(diets.names).named)
        self.prep_times = prep_times  # NaN where the catalogue doesn't say
        self.costs = costs

    def positions(self, ids: pa.Array) -> np.ndarray:
        """-1 for a recipe that is not here."""
        return pc.index_in(ids, self._id_array).fill_null(-1).to_numpy()

    def can_check(self, avoided: Avoided) -> bool:
        """Whether it would be found in a recipe that had it."""
        is_known = self.vocabulary.knows(avoided.phrase) and self.lines.are_understood
        return is_known or bool(self.lines.holding(avoided))

    def understands_restriction(self, typed: str) -> bool:
        """Whether it says what to avoid. "Keto" and "low sodium" don't, though recipes have those words."""
        return all(
            (avoided.food or avoided.is_negated or self.vocabulary.knows(avoided.phrase))
            and self.can_check(avoided)
            for avoided in avoided_in(typed, self.vocabulary)
        )
