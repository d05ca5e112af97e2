"""`must_improve`: a candidate that is merely no worse is not worth a release."""

from __future__ import annotations

import math
from collections.abc import Sequence

from boostgate.replay.judge.criteria import Rule
from boostgate.replay.judge.intervals import Estimate, of_difference
from boostgate.replay.judge.measures import Measure
from boostgate.replay.judge.sufficiency import lacking_evidence
from boostgate.replay.outcome import Check, Verdict


def check_improvement(named: Sequence[tuple[Measure, Estimate]], confidence: float) -> Check:
    """The check of the metric that comes closest. Bonferroni's correction is in its interval."""
    measure, estimate = min(named, key=lambda pair: (_p_value(*pair), not _is_better(*pair)))
    names = " or ".join(each.name for each, _ in named)
    level, evidence = (1 - confidence) / len(named), of_difference(estimate)
    if _p_value(measure, estimate) < level:
        lacking = lacking_evidence(measure, Rule("baseline", "", measure.higher_is_better), estimate)
        verdict = Verdict.INCONCLUSIVE if lacking else Verdict.PASS
        reason = lacking and f"{measure.name} {lacking}"
    elif _is_better(measure, estimate) or not math.isfinite(estimate.baseline):
        verdict = Verdict.INCONCLUSIVE
        reason = (
            f"{names} must improve, but the gain in {measure.name} could be chance. More rows may show it."
        )
    else:
        verdict = Verdict.FAIL
        reason = f"{names} must improve, but {'it is not' if len(named) == 1 else 'none is'} better."
    rule = "significantly better than the baseline" + f" ({names})" * (len(named) > 1)
    interval = None if evidence is None else evidence.interval(1 - level)
    gain = estimate.candidate - estimate.baseline
    return Check(measure.name, "must_improve", rule, verdict, gain, 0.0, interval, reason=reason)


def _is_better(measure: Measure, estimate: Estimate) -> bool:
    gain = (estimate.candidate - estimate.baseline) * (1 if measure.higher_is_better else -1)
    return gain > estimate.tolerance


def _p_value(measure: Measure, estimate: Estimate) -> float:
    evidence = of_difference(estimate) if _is_better(measure, estimate) else None
    return 1.0 if evidence is None else evidence.p_value(0.0, below=not measure.higher_is_better)
