"""The default evidence: a rule that is met passes only if a clear miss is ruled out.

Going by the measured value passes a slightly worse candidate almost half of the time, and asking a whole
interval to clear the limit never passes an equal one. In between lies a non-inferiority test: the limit is
moved out by a tolerance, and a one-sided bound must clear that.

Losses are skewed. A sample that lacks a model's worst rows has both a flattering mean and a small variance,
so Student's bound is too short just when it matters. The Cornish-Fisher expansion says by how much: the
critical value z grows by (2z² + 1) / 6 times the estimate's skewness (Johnson, 1978). Such a sample
understates its skewness too, so the bound assumes more than it sees.

The opposite case is a baseline with a few huge losses, such as a probability of 0 for what came true. They
swell the variance, and so hide that the candidate is better in most other rows too. Capping the candidate's
gains can only make it look worse, so a bound on the capped gains holds as well.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from scipy.special import ndtri, stdtrit

from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.intervals import MIN_UNITS, POWER, Estimate, Evidence, rounded_up
from boostgate.replay.judge.measures import Measure
from boostgate.replay.outcome import TOLERANCE

_NEAR_ZERO = 0.1  # of a row's standard deviation; a mean below that gives a metric no scale
# Chosen by simulation (benchmarks/guarded.py), to keep lognormal errors near 10% of false passes.
_UNSEEN_SKEW = 7.0  # of a single row; a squared normal error has 2.8
_SEEN_SKEW_FACTOR = 3.0  # the truth's skewness, for each unit of the sample's
_MOST_CAPPED = 0.1  # of the units; those are outliers, and more would be the bulk


class Guard(NamedTuple):
    bound: float  # on the rule's value, on its bad side
    tolerance: float
    holds: bool
    rows_needed: int | None = None


def guard(
    measure: Measure, rule: Rule, estimate: Estimate, confidence: float, has_baseline: bool
) -> Guard | None:
    """None where there are too few rows for a bound."""
    relaxed, value = _relaxed(rule, estimate, has_baseline), rule.value(estimate)
    tolerance = abs(relaxed.limit(estimate) - rule.limit(estimate))
    evidence = relaxed.evidence(estimate)
    if evidence is None:
        return None
    bound = one_sided_bound(evidence, relaxed, estimate, confidence)
    if relaxed.admits(bound, estimate):
        return Guard(bound, tolerance, True)
    # The baseline's huge losses swell its value too, so a share of that earns no room here.
    strict = dataclasses.replace(rule, fraction=0.0)
    for capped in _capped_bounds(rule, estimate, confidence) if rule.kind == "baseline" else ():
        if relaxed.admits(capped, estimate) and strict.admits(capped, estimate):
            return Guard(capped, tolerance, True)
    if value == 0 and (rule.kind == "baseline" or measure.is_a_difference) and measure.models_are_identical():
        return Guard(0.0, tolerance, True)
    spread = estimate.variation.difference if rule.kind == "baseline" else estimate.variation.candidate
    growth = _growth(math.sqrt(spread), abs(bound - value), abs(relaxed.limit(estimate) - value), confidence)
    return Guard(bound, tolerance, False, None if growth is None else rounded_up(growth * estimate.n_rows))


def _relaxed(rule: Rule, estimate: Estimate, has_baseline: bool) -> Rule:
    """The rule, with its limit moved out by the tolerance."""
    step, variation = -TOLERANCE if rule.is_floor else TOLERANCE, estimate.variation
    least = _NEAR_ZERO * math.sqrt(variation.baseline * variation.n_units)
    baseline = abs(estimate.baseline) if has_baseline else 0.0
    if rule.kind == "baseline" and baseline > least:
        return dataclasses.replace(rule, fraction=rule.fraction + step)
    # A poor baseline must not loosen a fixed limit.
    sizes = [baseline] if rule.kind == "baseline" else [baseline, abs(rule.fixed)]
    scale = max(min(filter(None, sizes), default=0.0), least if least < math.inf else 0.0)
    if not scale and (estimate.discordance is not None or estimate.step):
        scale = 1.0  # a share can't be shown to be exactly 0, so it gets what a share of 1 gets
    return dataclasses.replace(rule, fixed=rule.fixed + step * scale)


def one_sided_bound(
    evidence: Evidence, rule: Rule, estimate: Estimate, confidence: float, unseen_up_to: float = 1.0
) -> float:
    """On the rule's value, on its bad side. The room for unseen skew grows only to that confidence."""
    critical, side = float(stdtrit(evidence.degrees, confidence)), not rule.is_floor
    if evidence.score is not None:  # a proportion's skewness is known, and its score test allows for it
        return evidence.ends(critical)[side]
    variation, is_paired = estimate.variation, rule.kind == "baseline"
    critical += _room_for(_unseen_skew(estimate), min(confidence, unseen_up_to))
    if not estimate.is_area:  # the logit scale allows for that of an area
        seen = (variation.difference_extremes if is_paired else variation.candidate_extremes).skew
        critical += _room_for(_SEEN_SKEW_FACTOR * max(0.0, -seen if rule.is_floor else seen), confidence)
    error = evidence.error
    if is_paired and estimate.n_differing < MIN_UNITS:
        # Models that agree on nearly all of these rows may differ on the next: allow for two such rows.
        error = math.sqrt(error**2 + 2 * variation.baseline / variation.n_units)
    ours, theirs = estimate.overstated
    plain = dataclasses.replace(evidence, error=error, unseen=(ours, theirs if is_paired else 0.0))
    return plain.ends(critical)[side]


def _room_for(skew: float, confidence: float) -> float:
    """In standard errors."""
    return float(skew * (2 * ndtri(confidence) ** 2 + 1) / 6)


def _capped_bounds(rule: Rule, estimate: Estimate, confidence: float) -> Iterator[float]:
    """On the difference, with the largest gain cut down to the next, then the two largest, and so on."""
    variation, sign = estimate.variation, -1 if rule.is_floor else 1
    tails, n = variation.tails, variation.n_units
    is_plain = not (estimate.is_area or estimate.step or any(estimate.overstated))
    if tails is None or not is_plain or not math.isfinite(estimate.usual_tail):
        return
    harms = sign * (tails.highest if rule.is_floor else tails.lowest)  # the gains are negative
    for k in range(1, min(len(harms), int(_MOST_CAPPED * min(n, estimate.n_differing)) + 1)):
        shift = float((harms[k] - harms[:k]).sum())
        squares = tails.squares + (harms[k] ** 2 - harms[:k] ** 2).sum()
        cubes = sign * tails.cubes + (harms[k] ** 3 - harms[:k] ** 3).sum()
        # About the new mean. The floor is for rounding, where the capped units were nearly everything.
        variance = max(squares - shift**2 / n, 1e-12 * tails.squares)
        if not variance > 0:
            return
        seen = (cubes - 3 * shift / n * squares + 2 * shift**3 / n**2) / variance**1.5
        skew = _unseen_skew(estimate) + _SEEN_SKEW_FACTOR * min(1.0, max(0.0, seen))
        critical = stdtrit(estimate.degrees, confidence) + _room_for(skew, confidence)
        yield rule.value(estimate) + sign * float(shift + critical * math.sqrt(variance * n / (n - 1)))


def _unseen_skew(estimate: Estimate) -> float:
    return _UNSEEN_SKEW / math.sqrt(min(estimate.variation.n_units, estimate.variation.effective_units))


def _growth(error: float, reach: float, distance: float, confidence: float) -> float | None:
    """By what factor the rows must grow for a good chance that the bound's `reach` is within `distance`.

    The standard error shrinks with the root of the rows, and the allowances beyond it with the rows.
    """
    if not distance > reach * 1e-6:
        return None
    critical = ndtri(confidence)
    noise, allowance = (critical + ndtri(POWER)) * error, max(0.0, reach - critical * error)
    return float((noise + math.sqrt(noise**2 + 4 * allowance * distance)) / (2 * distance)) ** 2
