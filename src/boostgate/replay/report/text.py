"""The result for a terminal or a log."""

from __future__ import annotations

from collections import Counter

from boostgate.replay.outcome import Outcome, worst
from boostgate.replay.report import plain, wording
from boostgate.replay.report.wording import MARKS, number

_MOST_SLICES = 12


def render(result: Outcome) -> str:
    title = "Offline Evaluation Results"
    sections = [
        [
            title,
            "=" * len(title),
            f"Model: {wording.candidate_name(result)}",
            f"Dataset: {result.run.dataset}",
        ],
        ["Metrics:", *_metrics(result)],
        [f"Result: {result.verdict}", *([f"Action: {result.run.action}"] if result.run.action else [])],
        [plain.headline(result)],
        _headed("Reasons:", [f"- {reason}" for reason in result.reasons]),
        _evidence(result),
        _headed("Overlap:", _overlap(result)),
        _headed("Slices:", _slices(result)),
        _headed("Notes:", [f"- {warning}" for warning in result.warnings]),
    ]
    return "\n\n".join("\n".join(map(wording.printable, lines)) for lines in sections if lines)


def _headed(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)] if lines else []


def _label(name: str, result: Outcome) -> str:
    return f"{name}:".ljust(max(map(len, result.metrics)) + 3)


def _metrics(result: Outcome) -> list[str]:
    def shown(value: float) -> str:
        is_share = result.task is None and not result.overlap and (value == 0 or 0.01 <= value <= 1)
        return f"{value:.3f}" if is_share else number(value)

    lines = []
    for each in result.comparisons:
        verdicts = [check.verdict for check in result.checks if check.metric == each.metric]
        baseline = "" if each.baseline is None else f" (baseline: {shown(each.baseline)})"
        detail = f"  from {each.detail}" if each.detail else ""
        mark = f" {MARKS[worst(verdicts)]}" if verdicts else ""
        lines.append(f"  {_label(each.metric, result)}{shown(each.candidate)}{baseline}{mark}{detail}")
    return lines


def _evidence(result: Outcome) -> list[str]:
    lines = []
    for each in result.comparisons:
        checks = [check for check in result.checks if check.metric == each.metric]
        label = _label(each.metric, result)
        lines += [f"{label}{wording.outcome(check)}; rule: {check.rule}" for check in checks]
        if not checks and each.baseline is not None:
            lines.append(f"{label}{wording.difference(each)}")
    baseline = wording.baseline_name(result)
    subject = f"Differences from {baseline}" if baseline else "Values"
    heading = f"{subject}, with {wording.level(result)} intervals ({wording.sample(result)}):"
    return _headed(heading, [*lines, *filter(None, [wording.counts_line(result)])])


def _overlap(result: Outcome) -> list[str]:
    (_, *names), *rows = wording.overlap_table(result)
    return [
        line
        for role, *cells in rows
        for line in (f"{role}:", *(f"  {name}: {cell}" for name, cell in zip(names, cells, strict=True)))
    ]


def _slices(result: Outcome) -> list[str]:
    tally = Counter(map(wording.finding, result.slices))
    lines = [", ".join(f"{count} {finding}" for finding, count in tally.items())] if tally else []
    notable = sorted(
        (each for each in result.slices if each.status != "ok"), key=lambda s: s.status != "worse"
    )
    lines += [
        f"{wording.slice_name(each)}, {each.metric}: {number(each.candidate)} "
        f"(baseline: {number(each.baseline)}), "
        f"{wording.plural(each.n_rows, 'row')}, {wording.finding(each)}"
        for each in notable[:_MOST_SLICES]
    ]
    return lines + (
        [f"and {len(notable) - _MOST_SLICES} more in the report"] if len(notable) > _MOST_SLICES else []
    )
