"""Which foods an ingredient line holds, by the vocabulary in foods.toml.

Every phrase of the vocabulary that stands in a line counts, so a gap in the rules errs towards a violation.
Only two things take a phrase back: a neighbour that makes it a lookalike (*coconut* milk), and a promise of
absence (*gluten-free* flour). A promise covers its own clause alone, so "butter or dairy-free spread" still
has dairy.
"""

from __future__ import annotations

import itertools
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from boostgate.replay.suites.meal_plan.words import (
    BREAK,
    Phrase,
    Phrases,
    phrase_of,
    spelt_words,
    starts_of,
    stem,
)

_CLAUSE_ENDS = frozenset(
    {BREAK, "and", "or", "with", "plus", "for", "in", "on", "over", "instead", "if", "then"}
)
_NEGATIONS = frozenset({"no", "non", "without"})
_NO_PROMISE = frozenset({"range", "run", "fed"})  # as in "eggs free range" and "vegetarian-fed hens"
_EXAMPLE = re.compile(r"[(,]\s*(such as|like)\b", re.IGNORECASE)  # a brand, which stays in its clause
_SHARED_FREE = re.compile(  # "egg- and nut-free", "gluten and dairy free"
    r"\b(\w+-|gluten|dairy)\s*(?:,|/|&|and\b)\s*(?=(?:\w+[-,]+\s+(?:and\s+)?)?\w+[- ]free\b)",
    re.IGNORECASE,
)


class Lookalike(NamedTuple):
    foods: frozenset[str]  # that the word doesn't mean
    after: frozenset[Phrase]
    before: Phrases


class Promise(NamedTuple):
    """The words from `start` to `stop` say that `food` is absent. It is None if the vocabulary lacks it."""

    start: int
    stop: int
    food: str | None


class Line(NamedTuple):
    """An ingredient line, read."""

    words: Phrase  # a promise's own words are blanked: sugar-free syrup has no sugar
    foods: frozenset[str]

    def has_phrase(self, phrase: Phrase) -> bool:
        return next(starts_of(phrase, self.words), None) is not None


class Vocabulary:
    """Foods, what they are called, and what holds them. `extra` is `foods` of the criteria file."""

    def __init__(self, extra: Mapping[str, Sequence[str]] | None = None) -> None:
        shipped = _shipped()
        self._named: dict[Phrase, str] = {}
        self._held: dict[Phrase, set[str]] = {phrase: set() for phrase in _phrases(shipped["plain"])}
        self._labelled: dict[Phrase, str] = {}
        self._kinds: dict[str, set[str]] = defaultdict(set)
        self._holders: dict[str, set[str]] = defaultdict(set)  # its kinds, and the foods that it is found in
        for table in ("diets", "foods"):
            for food, entry in shipped[table].items():
                self._add(food, entry, is_diet=table == "diets")
        # Settled before the user's additions, so that "halal = [pork]" changes no promise or lookalike.
        self._ruled_out = {food: _reached(food, self._kinds) for food in self._named.values()}
        self._lookalikes = self._read_lookalikes(shipped["lookalikes"])
        self._extend(extra or {})
        self._implied: dict[str, set[str]] = defaultdict(set)
        for food in set(self._named.values()):
            for holder in self.holders_of(food):
                self._implied[holder].add(food)
        self._phrases = Phrases([*self._held, *self._lookalikes])
        self._labels = Phrases(self._labelled)
        self._names = Phrases(self._named)

    def _add(self, food: str, entry: Mapping[str, str], is_diet: bool) -> None:
        names = [phrase_of(food), *_phrases(entry.get("names", ""))]
        self._named.update(dict.fromkeys(names, food))
        self._labelled.update(dict.fromkeys(_phrases(entry.get("labels", "")), food))
        for phrase in _phrases(entry.get("words", "")) + ([] if is_diet else names):
            self._held.setdefault(phrase, set()).add(food)
        self._kinds[food] = set(_items(entry.get("kinds", "")))
        self._holders[food] = self._kinds[food] | set(_items(entry.get("found_in", "")))

    def _read_lookalikes(self, entries: list[dict[str, str]]) -> dict[Phrase, list[Lookalike]]:
        lookalikes = defaultdict(list)
        for entry in entries:
            foods = frozenset().union(*(self._ruled_out[food] for food in _items(entry["not"])))
            after, before = (_phrases(entry.get(side, "")) for side in ("after", "before"))
            for phrase in _phrases(entry["words"]):
                lookalikes[phrase].append(Lookalike(foods, frozenset(after), Phrases(before)))
        return dict(lookalikes)

    def _extend(self, extra: Mapping[str, Sequence[str]]) -> None:
        for name in extra:
            if phrase_of(name) not in self._named:
                self._named[phrase_of(name)] = name
        for name, items in extra.items():
            food = self._named[phrase_of(name)]
            for phrase in filter(None, map(phrase_of, items)):
                if phrase in self._named:
                    self._holders[food].add(self._named[phrase])
                else:
                    self._held.setdefault(phrase, set()).add(food)
            if food not in self._ruled_out:
                self._held.setdefault(phrase_of(name), set()).add(food)

    def food_named(self, phrase: Phrase) -> str | None:
        return self._named.get(phrase)

    def knows(self, phrase: Phrase) -> bool:
        return phrase in self._named or phrase in self._held

    def recognises(self, text: str) -> bool:
        """Whether any of its words is a food."""
        return bool(self._phrases.within(phrase_of(text)))

    def holders_of(self, food: str) -> frozenset[str]:
        """The food itself, its kinds, and the foods that it is found in."""
        return _reached(food, self._holders)

    def phrases_of(self, food: str) -> list[Phrase]:
        """A line without any of these doesn't hold the food."""
        holders = self.holders_of(food)
        return [phrase for phrase, foods in self._held.items() if not holders.isdisjoint(foods)]

    def read(self, text: str) -> Line:
        if "free" in text.casefold():
            text = _SHARED_FREE.sub(r"\1 free ", text)
        words = tuple(map(stem, spelt_words(_EXAMPLE.sub(" ", text))))
        promises = list(self._promises(words))
        promising = {at for promise in promises for at in range(promise.start, promise.stop)}
        found = [
            (start, phrase)
            for start, phrase in self._phrases.within(words)
            if not promising.issuperset(range(start, start + len(phrase)))
        ]
        words = tuple("" if at in promising else word for at, word in enumerate(words))
        mistaken = self._mistaken(words, found)
        covered = [(_covered(promise, words, found), promise.food) for promise in promises if promise.food]
        foods: set[str] = set()
        for start, phrase in found:
            absent = {food for places, food in covered if start + len(phrase) - 1 in places}
            held = self._held.get(phrase, set()).difference(
                set.intersection(*(mistaken[at] for at in range(start, start + len(phrase)))),
                *(self._ruled_out.get(food, ()) for food in absent),
            )
            foods |= {implied for food in held for implied in self._implied[food]} - absent
        return Line(tuple(word for word in words if word != BREAK), frozenset(foods))

    def _mistaken(self, words: Phrase, found: list[tuple[int, Phrase]]) -> dict[int, set[str]]:
        """By position, the foods that a word only seems to name."""
        mistaken: dict[int, set[str]] = defaultdict(set)
        last_stop: dict[frozenset[Phrase], int] = {}
        for start, phrase in found:
            stop = start + len(phrase)
            for rule in self._lookalikes.get(phrase, ()):
                follows = any(words[at:start] in rule.after for at in range(max(start - 2, 0), start))
                continues = last_stop.get(rule.after) == start  # the yogurt of "coconut milk yogurt"
                if follows or continues:
                    last_stop[rule.after] = stop
                if follows or continues or rule.before.at(words, stop):
                    for at in range(start, stop):
                        mistaken[at] |= rule.foods
        return mistaken

    def _promises(self, words: Phrase) -> Iterator[Promise]:
        for start, label in self._labels.within(words):
            stop = start + len(label)
            if _NO_PROMISE.isdisjoint(words[stop : stop + 1]) and words[start - 1 : start] not in (
                ("non",),
                ("not",),
            ):
                yield Promise(start, stop, self._labelled[label])
        for at, word in enumerate(words):
            following = words[at + 1] if at + 1 < len(words) else BREAK
            if word == "free" and following in ("of", "from"):
                yield from self._promise_of_next(words, at, at + 2)
            elif word == "free" and at and words[at - 1] != BREAK and following not in _NO_PROMISE:
                start = at - 2 if at > 1 and words[at - 2 : at] in self._named else at - 1
                if words[start - 1 : start] != ("not",):
                    yield Promise(start, at + 1, self._named.get(words[start:at]))
            elif word in _NEGATIONS and following != BREAK and following not in ("vegan", "vegetarian"):
                yield from self._promise_of_next(words, at, at + 1)

    def _promise_of_next(self, words: Phrase, start: int, name_start: int) -> Iterator[Promise]:
        name = next(iter(self._names.at(words, name_start)), words[name_start : name_start + 1])
        yield Promise(start, name_start + len(name), self._named.get(name))


def _covered(promise: Promise, words: Phrase, found: list[tuple[int, Phrase]]) -> range:
    """The words that a promise is about: the rest of its clause, or else the food just before it."""
    ends = [-1, *(at for at, word in enumerate(words) if word in _CLAUSE_ENDS), len(words)]
    clauses = [range(last + 1, end) for last, end in itertools.pairwise(ends)]
    own = next(number for number, clause in enumerate(clauses) if promise.start in clause)
    if any(words[promise.stop : clauses[own].stop]):
        return range(promise.stop, clauses[own].stop)  # gluten-free flour
    if any(start in clauses[own] for start, _ in found):
        return clauses[own]  # pesto without nuts
    named = [clause for clause in clauses if any(start in clause for start, _ in found)]
    earlier = [clause for clause in named if clause.start < promise.start]
    if not earlier:
        return named[0] if named else range(0)  # gluten-free, all-purpose flour
    is_aside = set(words[earlier[-1].stop : clauses[own].stop + 1]) <= {BREAK, "and", ""}
    return (
        earlier[-1] if is_aside else range(0)
    )  # "flour (gluten-free)", but not "flour (gluten-free if you like)"


def _reached(food: str, links: Mapping[str, Iterable[str]]) -> frozenset[str]:
    """The food, and all that its links lead to."""
    reached, waiting = {food}, [food]
    while waiting:
        new = set(links.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return frozenset(reached)


def _items(text: str) -> list[str]:
    return [" ".join(item.split()) for item in text.split(",") if item.strip()]


def _phrases(text: str) -> list[Phrase]:
    return [phrase_of(item) for item in _items(text)]


@cache
def _shipped() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("foods.toml").read_text("utf-8"))
