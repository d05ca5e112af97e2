"""Estimates of a function of weighted means: one pass for the means, and one for their variance."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping, Jackknife, level_sums


@dataclass(frozen=True)
class TermBlock:
    """Some rows, or some queries. `weights` and `terms` have an entry for each model."""

    levels: np.ndarray | None
    units: np.ndarray | None
    weights: Sequence[np.ndarray]
    terms: Sequence[np.ndarray]  # (terms, items)
    n_rows: np.ndarray | None = None  # of each query


class _Totals:
    """The first pass."""

    def __init__(self, n_levels: int) -> None:
        self._n_levels = n_levels
        self.sums: dict[int, np.ndarray] = {}  # by model: the weight, then each weighted term
        self.tallies = np.zeros((5, n_levels))
        self.is_binary = True

    def add(self, block: TermBlock) -> None:
        for model, (weights, terms) in enumerate(zip(block.weights, block.terms, strict=True)):
            sums = level_sums(np.vstack([weights, terms * weights]), block.levels, self._n_levels)
            # F1 meets its classes as it goes.
            short, long = sorted((sums, self.sums.get(model, sums[:0])), key=len)
            long[: len(short)] += short
            self.sums[model] = long
            self.is_binary = self.is_binary and len(terms) == 1 and bool(((terms == 0) | (terms == 1)).all())
        weights, ours, theirs = block.weights[0], block.terms[0], block.terms[-1]
        is_paired = np.array_equal(weights, block.weights[-1]) and len(ours) == len(theirs)
        self.is_binary = self.is_binary and is_paired
        differs = (ours != theirs).any(axis=0) if is_paired else np.ones(len(weights))
        rows = [each > 0 if block.n_rows is None else block.n_rows for each in (weights, block.weights[-1])]
        self.tallies += level_sums(
            np.array([*rows, differs, differs * weights, weights**2]), block.levels, self._n_levels
        )


def estimate_means(
    blocks: Callable[[], Iterable[TermBlock]],
    grouping: Grouping,
    combine: Callable[[np.ndarray], Any] = lambda means: means[0],
    counts_decisions: bool = False,
    is_plain_mean: bool = True,
    usual_tail: float = 1.0,
) -> list[Estimate]:
    """One for each level. `counts_decisions`: the terms count right and wrong decisions."""
    totals = _Totals(grouping.n_levels)
    for block in blocks():
        totals.add(block)
    if not totals.sums:  # every row is left out
        totals.sums[0] = np.zeros((2, grouping.n_levels))
    weights = [sums[0] for sums in totals.sums.values()]
    means = [sums[1:] / sums[0] for sums in totals.sums.values()]
    slopes = [slopes_of(combine, each) for each in means]
    pooled = _pooled_slopes(combine, means, slopes)
    jackknife = Jackknife(grouping)
    for block in blocks():
        _add_influences(jackknife, block, weights, means, slopes, pooled)
    n_rows, baseline_rows, n_differing, discordant, squared_weights = totals.tallies
    effective_rows = weights[0] ** 2 / squared_weights
    steps = np.abs(slopes[0]).max(axis=0) / effective_rows * counts_decisions
    candidate, baseline = combine(means[0]), combine(means[-1])
    return [
        Estimate(
            float(candidate[level]),
            float(baseline[level]),
            int(n_rows[level]),
            variation,
            n_differing=np.inf if counts_decisions else float(n_differing[level]),
            step=float(steps[level]),
            discordance=float(discordant[level] / weights[0][level])
            if totals.is_binary and is_plain_mean
            else None,
            effective_rows=float(effective_rows[level]),
            baseline_rows=int(baseline_rows[level]),
            usual_tail=np.inf if counts_decisions else usual_tail,
        )
        for level, variation in enumerate(jackknife.variations())
    ]


def slopes_of(combine: Callable[[np.ndarray], Any], means: np.ndarray) -> np.ndarray:
    """The derivative by each mean, exact to rounding: a step along the imaginary axis subtracts nothing."""
    steps = 1e-20 * np.where(means == 0, 1, np.abs(means))
    slopes, moved = np.empty_like(means), means.astype(complex)
    for term in range(len(means)):
        moved[term] += 1j * steps[term]
        slopes[term] = np.imag(combine(moved)) / steps[term]
        moved[term] = means[term]
    return slopes


def _pooled_slopes(
    combine: Callable[[np.ndarray], Any], means: list[np.ndarray], slopes: list[np.ndarray]
) -> np.ndarray | None:
    """The same slopes for both models, by which to find the rows that decide between them.

    A row that both miss by far shrinks a gap in RMSE, but can never reverse it, and so is no extreme here.
    With one term the slope is the secant's, so that the rows' parts add up to the gap exactly.
    """
    if len(means) < 2 or means[0].shape != means[1].shape:
        return None
    pooled = (slopes[0] + slopes[1]) / 2
    if len(pooled) > 1:
        return pooled
    is_apart = ~np.isclose(means[0], means[1], rtol=1e-6, atol=0)
    return np.divide(combine(means[0]) - combine(means[1]), means[0] - means[1], out=pooled, where=is_apart)


def _add_influences(
    jackknife: Jackknife,
    block: TermBlock,
    weights: list[np.ndarray],
    means: list[np.ndarray],
    slopes: list[np.ndarray],
    pooled: np.ndarray | None,
) -> None:
    at = slice(None) if block.levels is None else block.levels
    shares = np.array([own / total[at] for own, total in zip(block.weights, weights, strict=True)])
    influences = np.empty_like(shares)
    for model, terms in enumerate(block.terms):
        centre = (slopes[model] * means[model]).sum(axis=0)
        influences[model] = (slopes[model][: len(terms), at] * terms).sum(axis=0) - centre[at]
    contrasts = None
    if pooled is not None:
        ours, theirs = (
            ((pooled[: len(terms), at] * terms).sum(axis=0) - (pooled * mean).sum(axis=0)[at]) * share
            for terms, mean, share in zip(block.terms, means, shares, strict=True)
        )
        contrasts = ours - theirs
    shared = np.nan_to_num(shares.mean(axis=0))
    jackknife.add(block.levels, block.units, shared, influences * shares, contrasts)
