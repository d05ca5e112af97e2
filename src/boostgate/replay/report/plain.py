"""The result in words that need no statistics: what each metric is, and one sentence for the whole."""

from __future__ import annotations

import math

from boostgate.replay.config import gap_parts
from boostgate.replay.outcome import Check, Comparison, Outcome, Slice, Verdict
from boostgate.replay.report import wording
from boostgate.replay.report.wording import number, percent, plural

# What a sentence calls it, and what it is.
_METRICS = {
    "rmse": ("typical error", "The typical size of an error, with large ones counting more."),
    "mae": ("average error", "The average size of an error."),
    "mape": ("relative error", "The average error, as a share of the true value."),
    "r2": ("explained variation", "The share of the variation that it explains. 1 is perfect."),
    "pinball": ("quantile error", "How far the predicted quantiles are off."),
    "logloss": ("probability error", "How far the probabilities are off. Confident mistakes count most."),
    "brier": ("probability error", "The average squared gap between probability and outcome."),
    "calibration_error": ("calibration", "How far a stated chance is from how often it comes true."),
    "auc": ("ranking of cases", "How often a real positive is scored above a negative. 0.5 is chance."),
    "average_precision": ("ranking of cases", "How well the real positives are gathered at the top."),
    "concordance": ("ranking of cases", "How often the earlier of two events is rated the greater risk."),
    "accuracy": ("accuracy", "The share of decisions that are right."),
    "precision": ("precision", "Of the cases that it flags, the share that are real."),
    "recall": ("recall", "Of the real cases, the share that it flags."),
    "f1": ("balance of precision and recall", "Finding the real cases and avoiding false alarms, in one."),
    "ndcg": ("ordering", "How close the top of each list is to the best order. 1 is perfect."),
    "map": ("ordering", "How early the relevant items come in each list."),
    "cost": ("cost", "The average cost of a row, at the prices in the criteria."),
    "flip_rate": ("share of changed decisions", "The share of decisions that change, for better or worse."),
    "positive_rate": ("share of flagged cases", "The share of cases that it flags."),
    "latency_ms": ("response time", "Milliseconds to answer for one row, on the gate's machine."),
    "model_mb": ("size", "The model's size in megabytes."),
    "doubly_robust": (
        "expected reward",
        "What it would have earned on an average row: the steadiest estimate.",
    ),
    "snips": ("expected reward", "The same, estimated from the logged rewards alone."),
    "ips": ("expected reward", "The same, by the simplest and noisiest method."),
    "plan_alignment_score": ("match with accepted plans", "How much of the accepted plan it proposes."),
    "constraint_respect_score": ("respect for constraints", "The share of plans that break no constraint."),
    "edit_distance_score": ("need for edits", "How few edits turn its plan into the accepted one."),
    "diversity_score": ("variety", "How seldom a plan repeats itself."),
    "leftovers_score": ("use of the pantry", "How well a plan uses what is in the pantry."),
}
_METRICS |= {"mlogloss": _METRICS["logloss"], "multiclass_accuracy": _METRICS["accuracy"]}
_METRICS |= dict.fromkeys(
    ("poisson_deviance", "gamma_deviance", "tweedie_deviance"),
    ("error", "How far the predicted amounts are off, allowing for larger ones to vary more."),
)
_COUNTED = {
    "accuracy": "gets about {} of every 1,000 decisions right",
    "multiclass_accuracy": "gets about {} of every 1,000 decisions right",
    "recall": "finds about {} of every 1,000 real cases",
    "precision": "is right about {} of every 1,000 cases that it flags",
}


def explanation(each: Comparison) -> str:
    direction = "Higher is better." if each.higher_is_better else "Lower is better."
    if parts := gap_parts(each.metric):
        return f"How far {parts[0]} differs between the groups of {parts[1]}. {direction}"
    return f"{_METRICS.get(_family(each.metric), ('', ''))[1]} {direction}".strip()


def title(metric: str) -> str:
    noun = _noun(metric)
    return noun[0].upper() + noun[1:]


def may_be_chance(found: Comparison | Slice) -> bool:
    return found.candidate != found.baseline and (not found.interval or math.prod(found.interval) <= 0)


def change(found: Comparison | Slice, higher_is_better: bool) -> str:
    """As "3.1% better". Empty where there is nothing to compare with."""
    if found.baseline is None or found.metric == "flip_rate":
        return ""
    gap = found.candidate - found.baseline
    if not math.isfinite(gap) or not gap:
        return "" if gap else "the same"
    word = "better" if (gap > 0) == higher_is_better else "worse"
    share = abs(gap / found.baseline) if found.baseline > 0 else math.inf
    return f"{_rounded(100 * share)}% {word}" if share < 10 else f"{number(abs(gap), 3)} {word}"


def headline(result: Outcome) -> str:
    name = wording.candidate_name(result)
    if result.verdict is Verdict.PASS:
        return f"{name} is fit to release: it meets every rule{_gain(result)}."
    if result.verdict is Verdict.FAIL:
        return f"{name} should not be released: {_fault(result)}."
    return f"It can't be told yet whether {name} is fit to release: {_obstacle(result)}."


def _gain(result: Outcome) -> str:
    checks = sorted(result.checks, key=lambda check: (check.kind != "must_improve", check.kind != "baseline"))
    each = _comparison(result, checks[0].metric)
    is_unsure = change(each, each.higher_is_better) and may_be_chance(each)
    return f", and {_impact(result, each)}" + (", though that may be chance" if is_unsure else "")


def _fault(result: Outcome) -> str:
    failed = sorted(
        (check for check in result.checks if check.verdict is Verdict.FAIL),
        key=lambda check: (check.kind != "zero_violations", check.kind == "must_improve"),
    )
    worse = [each for each in result.slices if each.status == "worse"]
    n_groups = len({(each.column, each.value) for each in worse})
    if failed:
        fault, others = _broken_rule(result, failed[0]), plural(n_groups, "group")
    else:
        n_groups -= 1
        fault, others = _harmed_rows(result, worse), plural(n_groups, "more group")
    return f"{fault}; it is also worse in {others} of rows" if n_groups else fault


def _broken_rule(result: Outcome, check: Check) -> str:
    each = _comparison(result, check.metric)
    if check.kind == "zero_violations":
        return f"it breaks a constraint in {check.estimate:,.0f} of {plural(result.n_rows, 'row')}"
    if not math.isfinite(each.candidate):
        return f"its {_noun(each.metric)} can't be measured, as some of its answers are unusable"
    if check.kind == "must_improve":
        return f"it has to improve on {wording.baseline_name(result)}, and doesn't"
    if check.kind != "baseline":
        return f"{_value(each)}, and must be {_bound(check)}"
    is_better = (check.estimate > 0) == each.higher_is_better or not check.estimate
    return _impact(result, each) + ", which is less of a gain than the rule asks" * is_better


def _harmed_rows(result: Outcome, worse: list[Slice]) -> str:
    worst = min(worse, key=lambda each: (each.p_value or 0, -abs(each.candidate - each.baseline)))
    share = f" ({_rounded(100 * worst.share)}% of rows)" if worst.share else ""
    amount = change(worst, _comparison(result, worst.metric).higher_is_better)
    return (
        f"where {wording.slice_name(worst)}{share}, its {_noun(worst.metric)} is {amount} than that of "
        f"{wording.baseline_name(result)}"
    )


def _obstacle(result: Outcome) -> str:
    own = {check.reason: check for check in result.checks if check.verdict is Verdict.INCONCLUSIVE}
    check: Check | None = own.get(result.reasons[0]) if result.reasons else None
    if check is None or not _lacks_only_rows(check, result):
        doubt = (
            "this log can't show what it would earn"
            if result.overlap
            else "these rows can't be trusted to judge it"
        )
        return f"{doubt}, for the reason below"
    each = _comparison(result, check.metric)
    is_relative = check.kind in ("baseline", "must_improve")
    found = _impact(result, each) if is_relative else f"{_value(each)} and must be {_bound(check)}"
    needed = f", and it would take about {check.rows_needed:,}" if check.rows_needed else ""
    return f"{found}, but {plural(result.n_rows, 'row')} don't settle it{needed}"


def _lacks_only_rows(check: Check, result: Outcome) -> bool:
    """Otherwise its estimate may be unsound, and must not be quoted."""
    is_in_reach = check.interval is not None and check.interval[0] <= check.limit <= check.interval[1]
    return bool(check.rows_needed) or (is_in_reach and not result.overlap)


def _impact(result: Outcome, each: Comparison) -> str:
    baseline, amount = wording.baseline_name(result), change(each, each.higher_is_better)
    if each.baseline is None or not amount:
        return _value(each)
    if counted := _counted(each):
        return f"it {counted} than {baseline}"
    if each.metric == "cost" and amount != "the same":
        gap = 1000 * (each.candidate - each.baseline)
        return f"it costs {_rounded(abs(gap))} {'more' if gap > 0 else 'less'} than {baseline} per 1,000 rows"
    text = (
        f"its {_noun(each.metric)} is {amount} {'as' if amount == 'the same' else 'than'} that of {baseline}"
    )
    # A probability's error means little to most, so add what it does to decisions, if that is beyond chance.
    for other in result.comparisons:
        is_clear = other.interval is not None and other.interval[0] * other.interval[1] > 0
        if is_clear and "accuracy" in other.metric and (counted := _counted(other)):
            return f"{text} (it {counted})"
    return text


def _value(each: Comparison) -> str:
    return f"its {_noun(each.metric)} is {_amount(each.metric, each.candidate)}"


def _bound(check: Check) -> str:
    return f"{'at least' if check.kind == 'min' else 'at most'} {_amount(check.metric, check.limit)}"


def _amount(metric: str, value: float) -> str:
    return percent(value) if _family(metric) in (*_COUNTED, "flip_rate", "positive_rate") else number(value)


def _counted(each: Comparison) -> str | None:
    if each.baseline is None or _family(each.metric) not in _COUNTED:
        return None
    count = 1000 * (each.candidate - each.baseline)
    amount = f"{abs(count):.0f} {'more' if count > 0 else 'fewer'}"
    return _COUNTED[_family(each.metric)].format(amount) if abs(count) >= 1 else None


def _comparison(result: Outcome, metric: str) -> Comparison:
    return next(each for each in result.comparisons if each.metric == metric)


def _family(metric: str) -> str:
    return metric if gap_parts(metric) else metric.partition("@")[0]


def _noun(metric: str) -> str:
    if parts := gap_parts(metric):
        return f"gap in {_noun(parts[0])} by {parts[1]}"
    return _METRICS[_family(metric)][0] if _family(metric) in _METRICS else metric.replace("_", " ")


def _rounded(value: float) -> str:
    return number(value, 2)
