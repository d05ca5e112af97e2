"""The recipes, arranged to answer one question quickly: which of them does this name apply to?"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.values import is_missing
from boostgate.replay.columns import levels_of

_CACHE_BYTES = 1 << 25

_UNSPACED = (
    "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese mark no words, so each character counts as one
)
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_ACCENT = re.compile("[\u0300-\u036f\u00ad\u200b]")

# (singular, plural). An ending may be the whole word.
_ENDINGS = (
    ("", "s"),
    ("y", "ies"),
    ("f", "ves"),
    ("fe", "ves"),
    ("goose", "geese"),
    *((ending, ending + "es") for ending in ("s", "x", "z", "ch", "sh", "o", "i")),
)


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


@lru_cache(1 << 15, typed=True)
def _folded(name: object) -> str:
    return "" if is_missing(name) else " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hash table is many times slower than sorting integers."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


class RecipeProperty:
    """Something that recipes have by name, such as an ingredient. Each name caches one bit a recipe."""

    def __init__(self, lists: NameLists, n_recipes: int, by_words: bool = False) -> None:
        self._lists = lists
        self._n_bits = n_recipes
        self._by_words = by_words
        self._codes = {name: code for code, name in enumerate(lists.names)}
        order = np.argsort(lists.codes, kind="stable")
        self._recipes = lists.rows[order]
        self._bounds = np.searchsorted(lists.codes[order], np.arange(len(lists.names) + 1))
        self._cache: dict[str, np.ndarray] = {}

    @cached_property
    def _words(self) -> WordIndex:
        return WordIndex(self._lists.names)

    def matches(self, name: str) -> list[int]:
        """The codes of the catalogue's own names that this one stands for."""
        exact = [self._codes[name]] if name in self._codes else []
        return exact + self._words.containing(name) if self._by_words else exact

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
            start, stop = self._lists.rows.searchsorted((recipe, recipe + 1))
            return self._lists.names[min(matches[name].intersection(self._lists.codes[start:stop].tolist()))]

        return own_name

    def _bits(self, name: str) -> np.ndarray:
        if (bits := self._cache.get(name)) is None:
            has = np.zeros(self._n_bits, bool)
            for code in self.matches(name):
                has[self._recipes[self._bounds[code] : self._bounds[code + 1]]] = True
            if len(self._cache) * (self._n_bits // 8 + 200) > _CACHE_BYTES:
                self._cache.clear()
            bits = self._cache[name] = np.packbits(has, bitorder="little")
        return bits


class Catalogue:
    """Recipes by position. `diets` and `prep_times` are None if the file has no such column."""

    def __init__(
        self, ids: list[str], ingredients: NameLists, diets: NameLists | None, prep_times: np.ndarray | None
    ) -> None:
        self.ids = ids
        self._id_array = pa.array(ids, pa.string())
        self.ingredients = RecipeProperty(ingredients, len(ids))
        self.ingredient_words = RecipeProperty(ingredients, len(ids), by_words=True)
        self.diets = None if diets is None else RecipeProperty(diets, len(ids))
        self.prep_times = prep_times  # NaN where the catalogue doesn't say

    def positions(self, ids: pa.Array) -> np.ndarray:
        """-1 for a recipe that is not here."""
        return pc.index_in(ids, self._id_array).fill_null(-1).to_numpy()


def words_of(name: str) -> list[str]:
    """Lower-case words without accents."""
    if not name.isascii():
        name = _ACCENT.sub("", unicodedata.normalize("NFKD", name))
    return _WORD.findall(name.casefold())


def forms_of(word: str) -> set[str]:
    """The word, and what its singular or plural might be."""
    forms = {word}
    for one, many in _ENDINGS:
        for old, new in ((one, many), (many, one)):
            if word.endswith(old):
                forms.add(word.removesuffix(old) + new)
    return forms


class WordIndex:
    """Names, searchable by their words."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._places: dict[str, list[int]] = defaultdict(list)
        for at, name in enumerate(names):
            for word in words_of(name):
                self._places[word].append(at)

    def containing(self, phrase: str) -> list[int]:
        """The positions of the names in which the words of `phrase` follow one another."""
        wanted = [forms_of(word) for word in words_of(phrase)]
        if not wanted:
            return []
        places = ({at for form in forms for at in self._places.get(form, ())} for forms in wanted)
        found = sorted(set.intersection(*places))
        return (
            found if len(wanted) == 1 else [at for at in found if _has_run(words_of(self._names[at]), wanted)]
        )


def _has_run(words: list[str], wanted: list[set[str]]) -> bool:
    return any(
        all(word in forms for word, forms in zip(words[start:], wanted, strict=False))
        for start in range(len(words) - len(wanted) + 1)
    )
