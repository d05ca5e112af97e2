"""The result for a pull request."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence

from boostgate.replay.outcome import Outcome
from boostgate.replay.privacy import without_sensitive
from boostgate.replay.report import plain, wording
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import MARKS, number

_MOST_ROWS = 30  # a comment on a pull request has a limit on its size
_BASES = {"guarded": "values and one-sided bounds", "point": "point values", "interval": "intervals"}

# An underscore inside a word is no emphasis. The rest can start markup, a link, an emoji or a formula.
_ACTIVE = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w/])|(?<=www)\.", re.I)


def escape(text: object) -> str:
    """Text that stays text. The word joiner after @ keeps a name from notifying someone."""
    shown = without_sensitive(wording.printable(text))
    escaped = _ACTIVE.sub(lambda found: "\\" + found[0], html.escape(shown, quote=False))
    return re.sub(r"@(?=[^\W\d])", "@\u2060", escaped)


def render(result: Outcome, parts: ReportParts) -> str:
    baseline = wording.baseline_name(result)
    title = wording.candidate_name(result) + (f" against {baseline}" if baseline else "")
    sections = [
        f"## {MARKS[result.verdict]} {result.verdict}: {escape(title)}",
        f"**{escape(plain.headline(result, parts))}**",
        details(result, parts),
    ]
    return "\n\n".join(sections) + "\n"


def details(result: Outcome, parts: ReportParts) -> str:
    """All that follows the summary."""
    basis = _BASES[result.evidence]
    summary = f"Dataset {result.run.dataset}: {wording.sample(result)}, decided on {basis}."
    sections = [
        bullets(result.reasons),
        table(
            [
                "Metric",
                "Candidate",
                "Baseline",
                "Change",
                f"Difference or value ({wording.level(result)} interval)",
                "Rule",
                "Result",
            ],
            _metrics(result),
        ),
        *(table(header, rows) for header, *rows in parts.tables().values()),
        table(["Slice", "Metric", "Rows", "Candidate", "Baseline", "Finding"], _slices(result)),
        table(["Violation", "Candidate rows", "Baseline rows", "First"], _violations(result)),
        escape(" ".join(filter(None, [summary, result.run.action]))),
        "**Notes**\n\n" + bullets(result.warnings) if result.warnings else "",
    ]
    return "\n\n".join(filter(None, sections))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *([escape(cell) for cell in row] for row in rows[:_MOST_ROWS])]
    more = f"\n\nThe report has {len(rows) - _MOST_ROWS} more." if len(rows) > _MOST_ROWS else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more


def _metrics(result: Outcome) -> list[list[str]]:
    rows = []
    for each in result.comparisons:
        values = [
            each.metric,
            number(each.candidate),
            number(each.baseline),
            plain.change(each, each.higher_is_better),
        ]
        checks = [check for check in result.checks if check.metric == each.metric]
        rows += [[*values, wording.outcome(c), c.rule, f"{MARKS[c.verdict]} {c.verdict}"] for c in checks]
        if not checks:
            rows.append([*values, wording.difference(each), "", ""])
    return rows


def _slices(result: Outcome) -> list[list[str]]:
    return [
        [
            wording.slice_name(s),
            s.metric,
            f"{s.n_rows:,}",
            number(s.candidate),
            number(s.baseline),
            wording.finding(s),
        ]
        for s in sorted(result.slices, key=lambda each: (each.status != "worse", each.status == "ok"))
    ]


def _violations(result: Outcome) -> list[list[str]]:
    return [
        [
            v.kind.replace("_", " "),
            f"{v.candidate:,}",
            "n/a" if v.baseline is None else f"{v.baseline:,}",
            "row {}: {}".format(*v.examples[0]) if v.examples else "",
        ]
        for v in result.violations
        if v.candidate or v.baseline
    ]
