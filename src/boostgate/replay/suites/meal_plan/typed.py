"""Exclusions and restrictions as people type them: "no peanuts", "peanuts, shrimp", "Peanut allergy".

Only words at the edges of a part are dropped. So "nuts except almonds" stays whole, matches nothing, and is
reported as unchecked instead of being half understood.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from boostgate.replay.suites.meal_plan.vocabulary import Vocabulary
from boostgate.replay.suites.meal_plan.words import BREAK, Phrase, phrase_of, spelt_words, stem


def _phrases(text: str) -> frozenset[Phrase]:
    return frozenset(phrase_of(item) for item in text.split(","))


_JOINERS = frozenset({"and", "or", "nor"})
_NEGATING = _phrases(
    "no, non, never, neither, without, free, avoid, avoiding, exclude, excluded, excluding, allergy, "
    "allergic, intolerance, intolerant, sensitivity, sensitive, anaphylaxis, anaphylactic, dislike, hate, "
    "nothing, can t eat, can t have, cant eat, cant have, cannot eat, cannot have, don t eat, don t like, "
    "dont eat, dont like, do not eat, do not like, doesn t eat, doesn t like, does not eat, does not like, "
    "won t eat"
)
_FILLERS = _NEGATING | _phrases(
    "i, i m, we, we re, am, is, are, has, have, my, our, son, daughter, kid, child, wife, husband, partner, "
    "a, an, the, to, of, from, with, any, all, anything, containing, also, very, severe, severely, mild, "
    "mildly, strict, strictly, please, thanks, product, food, diet, only, at all, of any kind, kind, "
    "friendly, etc"
)
_LONGEST_FILLER = max(map(len, _FILLERS))
_NONE = _phrases(
    "none, no, nothing, nil, null, nan, na, n a, not applicable, none known, no allergy, no known allergy, "
    "no food allergy, no restriction, no dietary restriction, no exclusion, omnivore"
) | {()}


class Avoided(NamedTuple):
    """One thing to avoid: a food of the vocabulary, or else the words themselves."""

    phrase: Phrase
    food: str | None
    is_negated: bool  # a word such as "no" says to avoid it


def means_none(text: str) -> bool:
    return phrase_of(text) in _NONE


def avoided_in(text: str, vocabulary: Vocabulary) -> list[Avoided]:
    """Empty only for a text that says there is nothing to avoid."""
    if means_none(text):
        return []
    whole = phrase_of(text)
    if vocabulary.knows(whole):
        return [Avoided(whole, vocabulary.food_named(whole), is_negated=False)]
    is_negated = any(whole[at : at + len(word)] == word for word in _NEGATING for at in range(len(whole)))
    phrases = []
    for part in _split(tuple(map(stem, spelt_words(text))), frozenset({BREAK})):
        bare = _without_fillers(part, vocabulary)
        pieces = [bare] if vocabulary.knows(bare) else _split(part, _JOINERS)  # "half and half" is one food
        phrases += [_without_fillers(piece, vocabulary) for piece in pieces]
    # "Severe allergy" names nothing, and must not pass for no constraint.
    phrases = [phrase for phrase in phrases if phrase] or [(*whole, BREAK)]
    return [Avoided(phrase, vocabulary.food_named(phrase), is_negated) for phrase in phrases]


def _split(words: Phrase, separators: frozenset[str]) -> list[Phrase]:
    runs = itertools.groupby(words, lambda word: word in separators)
    return [tuple(run) for is_separator, run in runs if not is_separator]


def _without_fillers(words: Phrase, vocabulary: Vocabulary) -> Phrase:
    if not words or vocabulary.knows(words):
        return words
    for size in range(min(_LONGEST_FILLER, len(words)), 0, -1):
        if words[:size] in _FILLERS:
            return _without_fillers(words[size:], vocabulary)
        if words[-size:] in _FILLERS:
            return _without_fillers(words[:-size], vocabulary)
    return words
