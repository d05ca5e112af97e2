"""A column whose rows share their label: a customer's id, or a product that settles its own department.

Its mean would tell every training row its label, and the trees would learn nothing that serves a new value.
Without the column, they would forget the values that training knew. So the model does both. A known value's
effect is looked up, and added to the margin as a term. The trees are trained as if most values were new, and
see enough known ones, marked as such, to learn to leave those alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from boostgate.data.derived.levels import LevelTable
from boostgate.data.derived.sample import Derivatives, Sample, sums
from boostgate.data.splits import drawn
from boostgate.runtime.hashing import make_key

_KNOWN_SHARE = 0.25  # of the values, in training
_PENALTY = 0.01  # in rows; it keeps the margin of a class that never fails near 5, not infinite
_NEWTON_STEPS = 10


class IdLookup(NamedTuple):
    effects: LevelTable  # the model's term
    training_effects: LevelTable  # the term for the training rows, without the values that count as new
    is_known: LevelTable  # the feature: 1 for a value that the term lists
    own_values: np.ndarray  # of that feature, for the sample


def fit_lookup(sample: Sample, column: int, derivatives: Derivatives) -> IdLookup:
    """The sample has all the training rows."""
    groups, n_codes = sample.codes(column) + 1, sample.schema.n_categories[column]
    effects, penalty = np.zeros((len(sample.signal), n_codes + 1)), None
    for _ in range(_NEWTON_STEPS):
        signal, curvature = derivatives.at(effects.take(groups, axis=1))
        penalty = _PENALTY * curvature.mean() + 1e-300 if penalty is None else penalty
        steps = (sums(groups, signal, n_codes + 1) - penalty * effects) / (
            sums(groups, curvature, n_codes + 1) + penalty
        )
        effects += steps.clip(-derivatives.most_step, derivatives.most_step)
    keys, values = np.arange(n_codes), np.array(effects[:, 1:].T, np.float32, order="C")
    is_shown = drawn(keys, _KNOWN_SHARE, make_key("known ids"))
    return IdLookup(
        LevelTable((column,), keys, values),
        LevelTable((column,), keys, values * is_shown[:, None]),
        LevelTable((column,), keys, np.ones((n_codes, 1), np.float32)),
        np.append(False, is_shown)[groups, None],
    )
