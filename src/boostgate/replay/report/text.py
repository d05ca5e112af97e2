"""The result for a terminal or a log."""

from __future__ import annotations

from collections import Counter

from boostgate.replay.outcome import Outcome, worst
from boostgate.replay.report import plain, wording
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import MARKS, number

_MOST_SLICES = 12  # so that the verdict stays on the screen


def render(result: Outcome, parts: ReportParts) -> str:
    title = "Offline Evaluation Results"
    sections = [
        [
            title,
            "=" * len(title),
            f"Model: {wording.candidate_name(result)}",
            f"Dataset: {result.run.dataset}",
        ],
        ["Metrics:", *metric_lines(result, parts)],
        [f"Result: {result.verdict}", *([f"Action: {result.run.action}"] if result.run.action else [])],
        [plain.headline(result, parts)],
    ]
    return joined([*sections, *details(result, parts)])


def details(result: Outcome, parts: ReportParts) -> list[list[str]]:
    """The sections that follow the summary, each as lines."""
    return [
        headed("Reasons:", [f"- {reason}" for reason in result.reasons]),
        _evidence(result, parts),
        *(headed(f"{heading}:", _cards(table)) for heading, table in parts.tables().items()),
        headed("Slices:", _slices(result)),
        headed("Notes:", [f"- {warning}" for warning in result.warnings]),
    ]


def joined(sections: list[list[str]]) -> str:
    return "\n\n".join("\n".join(map(wording.printable, lines)) for lines in sections if lines)


def headed(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)] if lines else []


def _label(name: str, result: Outcome) -> str:
    return f"{name}:".ljust(max(map(len, result.metrics)) + 3)


def metric_lines(result: Outcome, parts: ReportParts) -> list[str]:
    lines = []
    for each in result.comparisons:
        verdicts = [check.verdict for check in result.checks if check.metric == each.metric]
        baseline = "" if each.baseline is None else f" (baseline: {parts.value(each.baseline)})"
        detail = f"  from {each.detail}" if each.detail else ""
        mark = f" {MARKS[worst(verdicts)]}" if verdicts else ""
        lines.append(f"  {_label(each.metric, result)}{parts.value(each.candidate)}{baseline}{mark}{detail}")
    return lines


def _evidence(result: Outcome, parts: ReportParts) -> list[str]:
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
    return headed(heading, [*lines, *filter(None, [parts.counts_line()])])


def _cards(table: list[list[str]]) -> list[str]:
    """A terminal is too narrow for a suite's tables."""
    (_, *names), *rows = table
    return [
        line
        for subject, *cells in rows
        for line in (f"{subject}:", *(f"  {name}: {cell}" for name, cell in zip(names, cells, strict=True)))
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
