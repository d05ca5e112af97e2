"""What it would do to a model's predictions if its input were rounded to float32.

Rounding carries a value across a threshold only if the value lies between the threshold and the point halfway
between the two float32 numbers around it. The training rows are gone, but the thresholds tell how they lay.
Bins hold about equally many rows, so the width of that strip over the distance to the next threshold is about
the share of a bin that moves. And a threshold with few digits, such as 0.2 between 0.1 and 0.3, is itself a
value that rows will have.
"""

from __future__ import annotations

import enum

import numpy as np

from boostgate.data.feature import FeatureKind
from boostgate.linear.weights import LinearWeights
from boostgate.model.core import ModelCore
from boostgate.tree.arrays import CATEGORICAL
from boostgate.tree.forest import Forest

_NOTICEABLE_SHARE = 1e-4  # of rows that move: more than ordinary measurements near 0 come to
_LARGE_SHARE = 1e-2
_EXACT_HALVES = 2**23  # below this, float32 holds every whole number and the thresholds between them
_TYPED_DIGITS = 10  # a threshold with no more digits lies between values that were rounded or typed


class Damage(enum.IntEnum):
    NONE = 0
    SOME_ROWS = 1
    MANY_ROWS = 2


def damaged_features(core: ModelCore, least: Damage) -> list[str]:
    """The names of the features in which rounding does at least that much."""
    features, ensemble = core.schema.features, core.ensemble
    found = _of_trees(ensemble) if isinstance(ensemble, Forest) else _of_linear(ensemble)  # type: ignore[arg-type]
    for part in core.derived:  # a difference of close numbers magnifies their rounding
        found |= {at: max(found.get(at, Damage.NONE), Damage.SOME_ROWS) for at in part.columns}
    for at, feature in enumerate(features):
        if feature.kind is FeatureKind.TIME:  # today's seconds round to about two minutes
            found[at] = Damage.MANY_ROWS
        elif feature.is_categorical:  # its thresholds, if it has any, are on its codes
            is_exact = feature.holds_strings or _are_float32(np.array(feature.categories, np.float64)).all()
            found[at] = Damage.NONE if is_exact else Damage.SOME_ROWS
    return [feature.name for at, feature in enumerate(features) if found.get(at, Damage.NONE) >= least]


def as_typed(thresholds: np.ndarray) -> np.ndarray:
    """The number of few digits that each threshold is, but for float64's rounding, or else NaN."""
    typed = np.array([float(f"{each:.{_TYPED_DIGITS}g}") for each in thresholds.tolist()])
    return np.where(np.isclose(typed, thresholds, rtol=1e-15, atol=0), typed, np.nan)


def _float32_at_most(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
        return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _are_float32(values: np.ndarray) -> np.ndarray:
    return _float32_at_most(values) == values


def _of_trees(forest: Forest) -> dict[int, Damage]:
    splits = np.flatnonzero((forest.features >= 0) & (forest.flags & CATEGORICAL == 0))
    splits = splits[np.argsort(forest.features[splits], kind="stable")]
    features, starts = np.unique(forest.features[splits], return_index=True)
    by_feature = np.split(forest.thresholds[splits], starts[1:])
    return {at: _of_thresholds(own) for at, own in zip(features.tolist(), by_feature, strict=False)}


def _of_thresholds(thresholds: np.ndarray) -> Damage:
    thresholds = np.unique(thresholds)
    # An infinite threshold only sets missing values apart, and a tiny one is LightGBM's for 0.
    thresholds = thresholds[np.isfinite(thresholds) & (np.abs(thresholds) > 1e-30)]
    if not len(thresholds):
        return Damage.NONE
    if np.abs(thresholds).max() >= np.finfo(np.float32).max:
        return Damage.SOME_ROWS
    below = _float32_at_most(thresholds)
    halfway = below.astype(np.float64) + np.abs(np.spacing(below)) / 2
    strips = np.abs(thresholds - halfway)
    # XGBoost's thresholds lie just where rounding turns from down to up.
    next_above = np.nextafter(thresholds, np.inf)
    can_move = (thresholds.astype(np.float32) > thresholds) | (next_above.astype(np.float32) <= thresholds)
    gaps = np.diff(thresholds, prepend=-np.inf, append=np.inf)
    share = np.mean(np.minimum(1, can_move * strips / np.minimum(gaps[:-1], gaps[1:])))
    if share > _LARGE_SHARE:
        return Damage.MANY_ROWS
    exposed = thresholds[can_move]
    if share > _NOTICEABLE_SHARE or np.any(np.abs(exposed) >= _EXACT_HALVES):
        return Damage.SOME_ROWS
    typed = as_typed(exposed)
    return Damage.SOME_ROWS if np.any(~np.isnan(typed) & ~_are_float32(typed)) else Damage.NONE


def _of_linear(weights: LinearWeights) -> dict[int, Damage]:
    """No row changes sides here, but a feature far from 0 loses that share of its range."""
    low, high = weights.extremes.T
    with np.errstate(all="ignore"):
        shares = np.finfo(np.float32).eps * np.maximum(np.abs(low), np.abs(high)) / (high - low)
    levels = np.where(high > low, np.searchsorted([_NOTICEABLE_SHARE, _LARGE_SHARE], shares), 0)
    return dict(enumerate(map(Damage, levels.tolist())))
