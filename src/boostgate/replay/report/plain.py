"""The result in words that need no statistics."""

from __future__ import annotations

import math

from boostgate.replay.config import gap_parts
from boostgate.replay.outcome import (
    Check,
    Comparison,
    Outcome,
    Slice,
    Verdict,
    confidence_to_pass,
    n_tries,
)
from boostgate.replay.report import wording
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import number, percent, plural

# The metrics that are best told as counts.
_COUNTED = {
    "accuracy": "gets about {} of every 1,000 decisions right",
    "multiclass_accuracy": "gets about {} of every 1,000 decisions right",
    "recall": "finds about {} of every 1,000 real cases",
    "precision": "is right about {} of every 1,000 cases that it flags",
}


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


def headline(result: Outcome, parts: ReportParts) -> str:
    return f"{conclusion(result)}: {finding(result, parts)}. {certainty(result)}".rstrip()


def conclusion(result: Outcome) -> str:
    name = wording.candidate_name(result)
    return {
        Verdict.PASS: f"{name} is fit to release",
        Verdict.FAIL: f"{name} should not be released",
        Verdict.INCONCLUSIVE: f"It can't be told yet whether {name} is fit to release",
    }[result.verdict]


def finding(result: Outcome, parts: ReportParts) -> str:
    """What the verdict rests on, as the end of a sentence."""
    if result.verdict is Verdict.PASS:
        return f"it meets every rule{_gain(result, parts)}"
    return _fault(result, parts) if result.verdict is Verdict.FAIL else _obstacle(result, parts)


def certainty(result: Outcome) -> str:
    """How sure the verdict is, in one sentence. An earlier release's result keeps the summary that it had."""
    if result.tolerance is None:
        return ""
    if result.verdict is Verdict.FAIL:
        return _certainty_of_fail(result)
    sure, tries = wording.confidence(confidence_to_pass(result.confidence, result.run)), n_tries(result.run)
    worn = f", raised from {wording.level(result)} as these rows have judged {tries} candidates" * (tries > 1)
    if result.verdict is Verdict.INCONCLUSIVE:
        needs_rows = result.evidence != "point" and any(check.rows_needed for check in result.checks)
        return (
            f"A PASS takes {sure} confidence{worn}."
            if needs_rows
            else "Until that is settled, no verdict is sure."
        )
    sampled = [check for check in result.checks if check.kind != "zero_violations"]
    if result.evidence == "interval":
        return f"That holds with {sure} confidence{worn}."
    if not any(check.bound is not None for check in sampled):
        is_clear = sampled and all(_is_clear(check) for check in sampled)
        chance = (
            f"which chance doesn't explain at {wording.level(result)} confidence"
            if is_clear
            else "so luck is not ruled out"
        )
        return f"This goes by the measured values, {chance}."
    measured = any(check.bound is None and check.kind != "must_improve" for check in sampled)
    claim = "it misses no rule" if not measured else "it misses none of the listed rules"
    return f"With {sure} confidence{worn}, {claim} by more than {percent(result.tolerance)}."


def _certainty_of_fail(result: Outcome) -> str:
    failed = [check for check in result.checks if check.verdict is Verdict.FAIL]
    if any(check.kind == "zero_violations" or not math.isfinite(check.estimate) for check in failed):
        return "That is certain: it happened on these rows."
    if any(map(_is_clear, failed)) or any(each.status == "worse" for each in result.slices):
        return f"Chance doesn't explain that, at {wording.level(result)} confidence."
    return "That may be chance, but a rule that is missed never passes."


def _is_clear(check: Check) -> bool:
    return check.interval is not None and not check.interval[0] <= check.limit <= check.interval[1]


def _gain(result: Outcome, parts: ReportParts) -> str:
    checks = sorted(result.checks, key=lambda check: (check.kind != "must_improve", check.kind != "baseline"))
    each = _comparison(result, checks[0].metric)
    is_unsure = change(each, each.higher_is_better) and may_be_chance(each)
    return f", and {_impact(result, parts, each)}" + (", though that may be chance" if is_unsure else "")


def _fault(result: Outcome, parts: ReportParts) -> str:
    failed = sorted(
        (check for check in result.checks if check.verdict is Verdict.FAIL),
        key=lambda check: (check.kind != "zero_violations", check.kind == "must_improve"),
    )
    worse = [each for each in result.slices if each.status == "worse"]
    n_groups = len({(each.column, each.value) for each in worse})
    if failed:
        fault, others = _broken_rule(result, parts, failed[0]), plural(n_groups, "group")
    else:
        n_groups -= 1
        fault, others = _harmed_rows(result, parts, worse), plural(n_groups, "more group")
    return f"{fault}; it is also worse in {others} of rows" if n_groups else fault


def _broken_rule(result: Outcome, parts: ReportParts, check: Check) -> str:
    each = _comparison(result, check.metric)
    if check.kind == "zero_violations":
        return f"it breaks a constraint in {check.estimate:,.0f} of {plural(result.n_rows, 'row')}"
    if not math.isfinite(each.candidate):
        return f"its {parts.noun(each.metric)} can't be measured, as some of its answers are unusable"
    if check.kind == "must_improve":
        return f"it has to improve on {wording.baseline_name(result)}, and doesn't"
    if check.kind != "baseline":
        return f"{_value(parts, each)}, and must be {_bound(check)}"
    is_better = (check.estimate > 0) == each.higher_is_better or not check.estimate
    return _impact(result, parts, each) + ", which is less of a gain than the rule asks" * is_better


def _harmed_rows(result: Outcome, parts: ReportParts, worse: list[Slice]) -> str:
    worst = min(worse, key=lambda each: (each.p_value or 0, -abs(each.candidate - each.baseline)))
    share = f" ({_rounded(100 * worst.share)}% of rows)" if worst.share else ""
    amount = change(worst, _comparison(result, worst.metric).higher_is_better)
    return (
        f"where {wording.slice_name(worst)}{share}, its {parts.noun(worst.metric)} is {amount} than that of "
        f"{wording.baseline_name(result)}"
    )


def _obstacle(result: Outcome, parts: ReportParts) -> str:
    own = {check.reason: check for check in result.checks if check.verdict is Verdict.INCONCLUSIVE}
    check: Check | None = own.get(result.reasons[0]) if result.reasons else None
    if check is None or not _lacks_only_rows(check, parts):
        return f"{parts.obstacle}, for the reason below"
    each = _comparison(result, check.metric)
    is_relative = check.kind in ("baseline", "must_improve")
    found = (
        _impact(result, parts, each) if is_relative else f"{_value(parts, each)} and must be {_bound(check)}"
    )
    needed = f", and it would take about {check.rows_needed:,}" if check.rows_needed else ""
    return f"{found}, but {plural(result.n_rows, 'row')} don't settle it{needed}"


def _lacks_only_rows(check: Check, parts: ReportParts) -> bool:
    """Otherwise its estimate may be unsound, and must not be quoted."""
    is_in_reach = check.interval is not None and check.interval[0] <= check.limit <= check.interval[1]
    return bool(check.rows_needed) or (is_in_reach and parts.quotes_open_rules)


def _impact(result: Outcome, parts: ReportParts, each: Comparison) -> str:
    baseline, amount = wording.baseline_name(result), change(each, each.higher_is_better)
    if each.baseline is None or not amount:
        return _value(parts, each)
    if counted := _counted(each):
        return f"it {counted} than {baseline}"
    if each.metric == "cost" and amount != "the same":
        gap = 1000 * (each.candidate - each.baseline)
        return f"it costs {_rounded(abs(gap))} {'more' if gap > 0 else 'less'} than {baseline} per 1,000 rows"
    than = "as" if amount == "the same" else "than"
    text = f"its {parts.noun(each.metric)} is {amount} {than} that of {baseline}"
    # A probability's error means little to most, so add what it does to decisions, if that is beyond chance.
    for other in result.comparisons:
        is_clear = other.interval is not None and other.interval[0] * other.interval[1] > 0
        if is_clear and "accuracy" in other.metric and (counted := _counted(other)):
            return f"{text} (it {counted})"
    return text


def _value(parts: ReportParts, each: Comparison) -> str:
    return f"its {parts.noun(each.metric)} is {_amount(each.metric, each.candidate)}"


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


def _rounded(value: float) -> str:
    return number(value, 2)
