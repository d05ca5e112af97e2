"""Text as a few sums over its words. Of the text itself, only a list of common words is kept.

Thousands of sparse columns would be slow for trees, which use few of them at a time. So a ridge regression
sums the words up into one score for each output, out of fold for the training rows. The few words that tell
most on their own also get a column each, so that trees can combine them with other features.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from boostgate.data.derived.base import Derived
from boostgate.data.derived.operations import Operations, Value
from boostgate.data.derived.sample import MIN_Z, N_FOLDS, Sample, places_of, sums
from boostgate.data.derived.vocabulary import (
    Vocabulary,
    distinct_texts,
    lowered,
    n_words,
    need_ngrams,
    split_texts,
)
from boostgate.data.feature import MANY_LEVELS, Feature
from boostgate.data.schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MIN_HOLDERS = 10  # a word that fewer people use may be someone's name, and is not stored
_MIN_TEXTS = 2  # one text, however often it recurs, may be one person's
_MIN_WORD_ROWS = 3  # fewer tell nothing of a word's weight
_MAX_WORDS = 20_000  # the commonest; rarer ones add more to the file than to the scores
_MAX_LETTERS = 30  # a longer word is a key or an address
_PENALTY = 2.0  # of the ridge, in rows
_STEPS = 16  # of conjugate gradients; stopping early only shrinks the weights more
_KEYWORDS = 8
_WEIGHT_STEPS = 1 << 14  # the largest weight, as a whole number
_GLANCE = 256  # so many categories show how long a column's values are


@dataclass(frozen=True, eq=False)
class WordScores(Derived):
    """A text's number of words, then sums of its known words' weights over the root of how many those are."""

    kind: ClassVar[str] = "word scores"
    array_types: ClassVar[dict[str, type]] = {"weights": np.int32}
    uses_target: ClassVar[bool] = True

    words: tuple[str, ...]
    weights: np.ndarray  # (words, scores). Whole numbers add up alike in any order.
    has_ngrams: bool = False  # see Vocabulary

    @property
    def titles(self) -> list[str]:
        is_keyword = np.count_nonzero(self.weights, axis=0) == 1
        names = [f"word {self.words[at]!r}" for at in self.weights.argmax(axis=0)]
        return [
            "number of words",
            *(name if one else "word score" for name, one in zip(names, is_keyword, strict=True)),
        ]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words, self.has_ngrams)

    def fields(self) -> dict[str, Any]:
        """Release 2 reads those without the flag."""
        return {name: value for name, value in super().fields().items() if value is not False}

    def compute(self, operations: Operations) -> list[Value]:
        length, n_known, *totals = operations.word_sums(self.columns[0], self.vocabulary, self.weights)
        root = operations.sqrt(operations.clip(n_known, 1, math.inf))
        return [length, *(total / root for total in totals)]

    def is_sound(self, schema: Schema) -> bool:
        return (
            len(self.columns) == 1
            and schema.features[self.columns[0]].keeps_unseen
            and all(isinstance(word, str) for word in self.words)
            and self.weights.ndim == 2
            and len(self.weights) == len(self.words) > 0
        )


def _roots(counts: csr_array) -> np.ndarray:
    return np.sqrt(np.maximum(counts.sum(axis=1), 1))[:, None]


def mean_words(levels: Sequence[Any]) -> float:
    """Of some of a column's values; 0 unless they are many, and text."""
    if len(levels) <= MANY_LEVELS or not isinstance(levels[0], str):
        return 0.0
    return float(np.mean([n_words(str(level)) for level in levels[:: 1 + len(levels) // _GLANCE]]))


def has_phrases(sample: Sample, column: int) -> bool:
    """Whether a column's words may tell more than its whole values do, as with the titles of jobs."""
    return bool(sample.schema.features[column].is_text) or (
        mean_words(distinct_texts(sample.matrix, sample.schema, column)[1]) >= 2
    )


def is_free_text(feature: Feature, n_values: int) -> bool:
    """Whether its values are phrases of which most are different, or sentences of which many are."""
    if feature.is_text is not None:
        return feature.is_text
    words, n_levels = mean_words(feature.categories), len(feature.categories)
    return (words >= 2.5 and n_levels > n_values / 2) or (words >= 6 and n_levels > n_values / 20)


def fit_scores(sample: Sample, column: int) -> tuple[WordScores, np.ndarray] | None:
    """The scores, and the sample's own values, which leave out each row's fold. None if they tell nothing."""
    places, texts = distinct_texts(sample.matrix, sample.schema, column)
    has_ngrams = need_ngrams(texts)
    spellings, counts = split_texts(texts, has_ngrams)
    words = _common_words(spellings, counts, places, sample.owners, sample.schema.features[column])
    if not words:
        return None
    lengths, counts = Vocabulary(words).count(spellings, counts)
    counts.sort_indices()
    design = counts.multiply(1 / _roots(counts)).tocsr()
    slopes, own = _cross_fitted(design, places, sample)
    keywords = _keywords(counts, places, sample)
    if (
        not len(keywords)
        and sample.z_score(own.T) < MIN_Z
        and not sample.goes_with(np.log1p(lengths[places]))
    ):
        return None
    scale = _WEIGHT_STEPS / np.maximum(np.abs(slopes).max(axis=0), 1e-300)
    flags = np.arange(len(words))[:, None] == keywords
    weights = np.column_stack([np.rint(slopes * scale), flags]).astype(np.int32)
    scores = WordScores((column,), words, weights, has_ngrams)
    return scores, np.column_stack([lengths[places], own * scale, (counts @ flags / _roots(counts))[places]])


def _common_words(
    spellings: Sequence[str],
    counts: csr_array,
    places: np.ndarray,
    owners: np.ndarray | None,
    feature: Feature,
) -> tuple[str, ...]:
    """Those that enough people use. The words of a category that the model keeps reveal nothing more."""
    from scipy.sparse import csr_array

    def ones_at(rows: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
        return csr_array((np.ones(len(rows), np.int64), (rows, columns)), (rows.max(initial=0) + 1, width))

    numbers: dict[str, int] = {}
    word_of = np.array([numbers.setdefault(lowered(word), len(numbers)) for word in spellings], np.int64)
    in_text = (counts @ ones_at(np.arange(len(word_of)), word_of, len(numbers))).sign()
    if owners is None:
        n_holders = in_text.T @ np.bincount(places)
    else:
        n_holders = (ones_at(places_of(owners), places, counts.shape[0]) @ in_text).sign().sum(axis=0)
    is_common = (n_holders >= _MIN_HOLDERS) & (in_text.sum(axis=0) >= _MIN_TEXTS)
    kept = [numbers.get(lowered(word), -1) for word in split_texts(list(map(str, feature.categories)))[0]]
    is_common |= np.isin(np.arange(len(numbers)), kept) & (n_holders >= _MIN_WORD_ROWS)
    words = list(numbers)
    common = [(-n_holders[at], words[at]) for at in np.flatnonzero(is_common).tolist()]
    return tuple(sorted([word for _, word in sorted(common) if len(word) <= _MAX_LETTERS][:_MAX_WORDS]))


def _cross_fitted(design: csr_array, places: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """A ridge regression without each fold: their mean slopes (words, outputs), and each row's guesses."""
    cells = places * N_FOLDS + sample.folds
    by_fold = sums(cells, np.vstack([sample.weights, sample.signal]), design.shape[0] * N_FOLDS)
    by_fold = by_fold.reshape(len(by_fold), -1, N_FOLDS)
    weights, *signals = by_fold.sum(axis=2, keepdims=True) - by_fold
    slopes, guesses = [], []
    for signal in signals:
        fitted = _ridge(design, weights, signal)
        slopes.append(fitted.mean(axis=1))
        guesses.append((design @ fitted).ravel()[cells])
    return np.column_stack(slopes), np.column_stack(guesses)


def _ridge(design: csr_array, weights: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """One regression for each column of `weights` and `signal`, by preconditioned conjugate gradients."""
    diagonal = design.power(2).T @ weights + _PENALTY
    residual = design.T @ signal
    slopes, direction, last = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(_STEPS):
        size = (residual * residual / diagonal).sum(axis=0) + 1e-300
        direction, last = residual / diagonal + size / last * direction, size
        change = design.T @ (weights * (design @ direction)) + _PENALTY * direction
        step = size / ((direction * change).sum(axis=0) + 1e-300)
        slopes += step * direction
        residual -= step * change
    return slopes


def _keywords(counts: csr_array, places: np.ndarray, sample: Sample) -> np.ndarray:
    """The few words that surely go with the target. As features of their own, trees can combine them."""
    has, n_texts, signal = counts.sign().T, counts.shape[0], sample.signal
    if sample.unit_places is not None:  # a unit's rows with one text count as one observation
        cells = places_of(places * len(sample) + sample.unit_places)
        places, signal = places[np.unique(cells, return_index=True)[1]], sums(cells, signal, cells.max() + 1)
    totals, squares = (has @ sums(places, each, n_texts).T for each in (signal, signal**2))
    z_scores = (np.abs(totals) / np.sqrt(squares + 1e-300)).max(axis=1)
    best = np.argsort(-z_scores, kind="stable")[:_KEYWORDS]
    return best[z_scores[best] > math.sqrt(2 * math.log(totals.size) + MIN_Z**2)]
