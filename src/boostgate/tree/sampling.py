"""Gradient-based one-side sampling: keep the rows with large gradients, and a weighted sample of the rest."""

from __future__ import annotations

import numpy as np

from boostgate.runtime.hashing import uniform
from boostgate.runtime.jit import bare_kernel
from boostgate.tree.fixed_point import LEFT_OUT, N_MAGNITUDES, magnitude_of

_LARGE_SHARE = 2 / 3  # of the sample, as in the method's paper: 20% large and 10% small rows


@bare_kernel
def count_gradients(rows: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts`, int64 (N_MAGNITUDES,)."""
    for row in rows:
        counts[magnitude_of(row)] += 1


def plan_sample(counts: np.ndarray, share: float) -> tuple[int, float]:
    """The magnitude from which on all rows are kept, and the chance of the others."""
    from_top = np.concatenate(([0], np.cumsum(counts[::-1])))
    n_rows = from_top[-1]
    n_magnitudes = int(np.searchsorted(from_top, _LARGE_SHARE * share * n_rows, side="right")) - 1
    n_large = from_top[n_magnitudes]
    return N_MAGNITUDES - n_magnitudes, float((share * n_rows - n_large) / (n_rows - n_large))


@bare_kernel
def thin_out(
    rows: np.ndarray, floats: np.ndarray, first_row: int, key: int, large: int, chance: float
) -> None:
    """`floats` is `rows` seen as float32 pairs."""
    for i in range(len(rows)):
        if magnitude_of(rows[i]) >= large:
            continue
        if uniform(key, first_row + i) < chance:
            floats[2 * i] /= chance
            floats[2 * i + 1] /= chance
        else:
            rows[i] = LEFT_OUT


def sample_by_gradient(rows: np.ndarray, share: float, key: int) -> None:
    counts = np.zeros(N_MAGNITUDES, np.int64)
    count_gradients(rows, counts)
    thin_out(rows, rows.view(np.float32), 0, key, *plan_sample(counts, share))
