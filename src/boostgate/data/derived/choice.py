"""Which features to derive. It depends on the training rows alone: not on rounds, eval sets or the seed."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from boostgate.data.derived import crosses, dates, holidays, levels, rotations, words
from boostgate.data.derived.base import Derived
from boostgate.data.derived.sample import Sample, sums
from boostgate.data.feature import MANY_LEVELS, FeatureKind
from boostgate.data.schema import Schema

MAX_OUTPUTS = 8  # each adds a column to every table, so of more, only those that vary most are used
_OUTLIERS = 0.001  # the share at each end that is clipped, lest one wild target decide a level's mean
_NEW_LEVELS = 0.01  # the share of rows, each alone in its level, from which new levels are to be expected
_FEWEST_VALUES = 8  # trees take a column of no more values apart in three splits, and need no help
_ROWS_FOR_CROSSES, _ROWS_FOR_ROTATIONS = 6000, 1 << 15
_SWEEPS = 3  # of backfitting; one leaves much of correlated columns' effects


@dataclass
class Choice:
    """Derived features for one fit."""

    row_numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # of the sample
    parts: list[Derived] = field(default_factory=list)
    # For each part that has seen the sample's targets, values for those rows that owe nothing to their own.
    own_values: list[np.ndarray | None] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)  # columns that trees may not split on
    terms: tuple[Derived, ...] = ()  # added to the margins
    training_terms: tuple[Derived, ...] = ()  # in their place, to those of the training rows

    def add(self, part: Derived, own_values: np.ndarray | None = None) -> None:
        self.parts.append(part)
        self.own_values.append(None if own_values is None else own_values.astype(np.float32))


def has_candidates(schema: Schema) -> bool:
    sizes = np.sort(np.append(schema.n_categories[schema.n_categories > 0], (1, 1)))
    return sizes[-1] * sizes[-2] > MANY_LEVELS or any(
        f.is_text or f.has_rare or f.kind is FeatureKind.TIME for f in schema.features
    )


def choose(sample: Sample, monotone: np.ndarray, groups: np.ndarray) -> Choice:
    """`monotone` has a direction for each column. `groups` (groups, columns), if any, says which may meet."""
    choice, features = Choice(sample.row_numbers), sample.schema.features
    if not has_candidates(sample.schema) or not _has_signal(sample):
        return choice
    categories = np.flatnonzero((sample.schema.n_categories > 1) & (monotone == 0)).tolist()
    free = [at for at, f in enumerate(features) if f.is_categorical and not f.is_text and not monotone[at]]
    thin = [at for at in free if levels.is_thin(sample, at)]
    # Levels often lie within the levels of a coarser column, whose effect is then theirs too.
    tamed, numbers = _tamed(sample), np.flatnonzero(sample.schema.n_categories < 0).tolist()
    coarse = numbers + [at for at in categories if at not in thin]
    beyond_numbers = _unexplained(tamed, numbers)
    rest = _unexplained(beyond_numbers, coarse[len(numbers) :])
    # What features are fitted to. Some of a number's effect is that of the levels that go with it. Taking out
    # half of it removes three quarters of its noise, and leaves the levels most of their due.
    fitted = dataclasses.replace(tamed, signal=(tamed.signal + beyond_numbers.signal) / 2)
    for at, feature in enumerate(features):
        if feature.kind is FeatureKind.TIME and not monotone[at]:
            others = [other for other in coarse if other != at]
            for part in dates.telling_parts(_unexplained(tamed, others), rest, at):
                choice.add(part)
            if special_days := holidays.find_holidays(rest, at):
                choice.add(special_days)
        elif feature.is_text or at in thin:
            _describe_values(choice, fitted, at)
    may_meet = groups.T @ groups if len(groups) else None
    for pair in levels.telling_pairs(rest, categories, lambda a, b: may_meet is None or may_meet[a, b]):
        if table := levels.fit_table(fitted, pair):
            choice.add(*table)
    return choice


def mixtures(sample: Sample, columns: Sequence[int], groups: np.ndarray) -> list[Derived]:
    """Crosses and a rotation of these numeric columns, for a fit of several bags."""
    if not _has_signal(sample):
        return []
    sample = _tamed(sample.take(sample.thinned(_ROWS_FOR_ROTATIONS)))
    few = sample.take(sample.thinned(_ROWS_FOR_CROSSES // math.isqrt(len(sample.signal))))
    columns = [at for at in columns if len(np.unique(few.matrix.values[:, at])) > _FEWEST_VALUES]
    if len(columns) < 2:
        return []
    strengths = crosses.strengths(few, columns)
    columns = sorted(columns, key=lambda at: -strengths[at])
    known = [at for at, size in enumerate(sample.schema.n_categories) if size <= MANY_LEVELS]
    may_meet = groups.T @ groups if len(groups) else np.broadcast_to(True, (len(sample.schema),) * 2)
    found: list[Derived] = [
        *crosses.telling_crosses(few, _unexplained(few, known * _SWEEPS), columns, may_meet)
    ]
    numbers = [
        at for at in columns if sample.schema.features[at].kind is FeatureKind.NUMBER and strengths[at] > 1
    ]
    if len(groups):  # a rotation mixes all its columns, so they must be those of one group
        group = groups[groups[:, numbers].sum(axis=1).argmax()]
        numbers = [at for at in numbers if group[at]]
    rotation = rotations.fit_rotation(sample, numbers)
    return found if rotation is None else [*found, rotation]


def _has_signal(sample: Sample) -> bool:
    return bool(sample.signal.any() and np.isfinite(sample.signal).all())


def _describe_values(choice: Choice, sample: Sample, column: int) -> None:
    """The features of one column of free text or of thin levels."""
    feature = sample.schema.features[column]
    if not feature.is_text and (table := levels.fit_table(sample, (column,))):
        choice.add(*table)
    if words.has_phrases(sample, column) and (scores := words.fit_scores(sample, column)):
        choice.add(*scores)
    if feature.is_text or levels.share_alone(sample, column) > _NEW_LEVELS:
        presence = levels.Presence((column,))
        if sample.goes_with(presence.of_rows(sample.matrix, sample.schema)[0]):
            choice.add(presence)
    # Beside its statistics, sets of thin levels only let trees learn rows by heart: a level's mean without
    # a row's fold, together with the level, gives that fold's targets away.
    if sample.is_complete:
        choice.replaced.append(column)


def _tamed(sample: Sample) -> Sample:
    """The outputs that vary most, without outliers, centred and of variance 1."""
    outputs = np.sort(np.argsort(-sample.signal.var(axis=1), kind="stable")[:MAX_OUTPUTS])
    signal = sample.signal[outputs] / sample.weights
    low, high = np.quantile(signal, (_OUTLIERS, 1 - _OUTLIERS), axis=1, keepdims=True, method="nearest")
    signal = np.where(low < high, np.clip(signal, low, high), signal) * sample.weights
    signal -= signal.mean(axis=1, keepdims=True) * sample.weights
    is_complete = sample.is_complete and len(outputs) == len(sample.signal)
    return dataclasses.replace(sample, signal=signal / (signal.std() or 1), is_complete=is_complete)


def _unexplained(sample: Sample, columns: Sequence[int]) -> Sample:
    """Less what these columns explain, each on its own. Trees find that unaided; here it is noise."""
    signal, weights = sample.signal.copy(), sample.weights
    for at in columns:
        steps = sample.steps(at)
        totals = np.bincount(steps, weights)
        means = sums(steps, signal, len(totals)) / (totals + 1)
        # The James-Stein factor: a column that explains no more than chance takes nothing away.
        explained, chance = (means * means * totals).sum(), (signal * signal).mean() * means.size
        if explained > 2 * chance:
            signal -= (1 - chance / explained) * means.take(steps, axis=1) * weights
    return dataclasses.replace(sample, signal=signal)
