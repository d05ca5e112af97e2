"""How the bags of one fit differ, and how much each counts in their mean.

Models that differ only by chance make the same mistakes, and their mean gains little. So the bags take turns
at four kinds, which differ in the features that they see and in the size of their trees. Which kind suits
the data isn't known beforehand. Internal validation scores one bag of each, and the kinds are weighted by
greedy selection with replacement (Caruana et al., 2004). It starts from equal weights and takes only a few
steps, since the held-out rows are few.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from boostgate.data.derived.base import Derivation
from boostgate.data.derived.crosses import Cross
from boostgate.data.derived.rotations import Rotation
from boostgate.learning import BagKind

# The kinds of feature that each does without, and its leaves and learning rate as factors of the usual ones.
# Small trees need longer steps to get as far in the same rounds.
_KINDS: tuple[tuple[tuple[type, ...], float, float], ...] = (
    ((), 1.0, 1.0),
    ((Cross, Rotation), 1.0, 1.0),
    ((), 0.35, 1.6),
    ((Rotation,), 2.5, 0.8),
)
N_KINDS = len(_KINDS)
_STEPS_FOR_A_KIND = 2  # so no weight falls below a third of an equal share


def bag_kinds(n_bags: int, derivation: Derivation | None, may_resize: bool) -> tuple[BagKind, ...]:
    """Without `may_resize`, the user has set the trees' size. One bag is no kind."""
    places = [] if derivation is None else derivation.places()
    kinds = []
    for without, leaves, pace in _KINDS[: n_bags if n_bags > 1 else 0]:
        hidden = [
            at for part, own in places if isinstance(part, without) for at in range(own.start, own.stop)
        ]
        kinds.append(BagKind(tuple(hidden), leaves, pace) if may_resize else BagKind(tuple(hidden)))
    return tuple(kinds)


def choose_weights(margins: np.ndarray, loss: Callable[[np.ndarray], float]) -> np.ndarray:
    """Weights that sum to 1, for each kind's held-out `margins`: (kinds, outputs, rows)."""
    counts, total = np.ones(len(margins)), margins.sum(axis=0)
    best = loss(total / len(margins))
    for _ in range(_STEPS_FOR_A_KIND * len(margins)):
        losses = [loss((total + own) / (counts.sum() + 1)) for own in margins]
        kind = int(np.argmin(losses))
        if not -math.inf < losses[kind] < best:
            break
        best, total = losses[kind], total + margins[kind]
        counts[kind] += 1
    return counts / counts.sum()


def bag_factors(weights: np.ndarray, n_bags: int) -> np.ndarray:
    """Each bag's weight over an equal one. The bags of a kind share its weight."""
    kinds = np.arange(n_bags) % len(weights)
    return n_bags * weights[kinds] / np.bincount(kinds)[kinds]
