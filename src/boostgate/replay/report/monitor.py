"""The forms of a monitor's result: the verdict, the windows, and then the evidence of the whole log."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boostgate.data.drift import DRIFTED
from boostgate.replay.outcome import Comparison, Outcome, RecentCheck, Verdict
from boostgate.replay.report import html, markdown, plain, text, wording
from boostgate.replay.report.charts import HEIGHT, WIDTH, Chart, Line, chart
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import MARKS, number

_LISTED_WINDOWS = 14
_CHARTED_INPUTS = ("candidate", "second", "third")  # a style for each


@dataclass(frozen=True)
class Window:
    """One window of a log. Drift is the population stability index against the first windows."""

    start: Any  # a time, or a number
    name: str
    n_rows: int
    n_labelled: int
    comparisons: dict[str, Comparison]  # by metric, where the window has rows for it
    limits: dict[str, float]  # on the difference, for the metrics that have such a rule
    prediction_drift: dict[str, float]  # by role
    input_drift: dict[str, float]  # by column

    @property
    def most_drifted(self) -> str | None:
        name = max(self.input_drift, key=self.input_drift.__getitem__, default=None)
        return name if name is not None and self.input_drift[name] > 0 else None


def headline(result: Outcome, parts: ReportParts) -> str:
    name = wording.candidate_name(result)
    conclusion = {
        Verdict.PASS: f"{name} holds up",
        Verdict.FAIL: f"{name} is falling short",
        Verdict.INCONCLUSIVE: f"It can't be told yet whether {name} holds up",
    }[result.verdict]
    recent = _deciding(result)
    finding = plain.finding(_whole_log(result), parts) + "." if recent is None else _decay(recent, parts)
    return f"{conclusion}: {finding} Its {wording.level(result)} intervals hold however often you look."


def _decay(check: RecentCheck, parts: ReportParts) -> str:
    found = check.comparison
    change = plain.change(found, found.higher_is_better)
    state = (
        f"{change} than that of {wording.baseline_name(parts.result)}" if change else number(found.candidate)
    )
    outlook = (
        "which breaks its rule"
        if check.verdict is Verdict.FAIL
        else "and the next windows will tell if that lasts"
    )
    return f"since {check.since}, its {parts.noun(check.metric)} is {state}, {outlook}."


def _deciding(result: Outcome) -> RecentCheck | None:
    """The check of the latest windows that the verdict rests on, if it does on one."""
    recent = (check for check in result.checks if isinstance(check, RecentCheck))
    return next((each for each in recent if each.verdict is result.verdict and each.interval), None)


def _whole_log(result: Outcome) -> Outcome:
    checks = tuple(check for check in result.checks if not isinstance(check, RecentCheck))
    return dataclasses.replace(result, checks=checks)


def _table(result: Outcome, windows: Sequence[Window]) -> list[list[str]]:
    """A header, and a row for each window with the metrics that have a rule."""
    metrics = [name for name in _metrics(windows) if any(check.metric == name for check in result.checks)]
    table = [["Window", "Rows", "Labelled", *metrics, "Prediction drift", "Input drift"]]
    for window in windows:
        column, drift = window.most_drifted, window.prediction_drift.get("candidate")
        table.append(
            [
                window.name,
                f"{window.n_rows:,}",
                f"{window.n_labelled:,}",
                *(_cell(window.comparisons.get(name)) for name in metrics),
                "-" if drift is None else f"{drift:.2f}",
                "-" if column is None else f"{window.input_drift[column]:.2f} ({column})",
            ]
        )
    return table


def _cell(found: Comparison | None) -> str:
    if found is None:
        return "-"
    change = plain.change(found, found.higher_is_better)
    return number(found.candidate) + (f" ({change})" if change else "")


def _metrics(windows: Sequence[Window]) -> list[str]:
    return list(dict.fromkeys(name for window in windows for name in window.comparisons))


def _latest(windows: Sequence[Window]) -> tuple[str, Sequence[Window]]:
    if len(windows) <= _LISTED_WINDOWS:
        return "Windows", windows
    return f"The latest {_LISTED_WINDOWS} of {len(windows):,} windows", windows[-_LISTED_WINDOWS:]


def as_text(result: Outcome, parts: ReportParts, windows: Sequence[Window]) -> str:
    title, (heading, latest) = "Monitoring Results", _latest(windows)
    table = _table(result, latest)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sections = [
        [
            title,
            "=" * len(title),
            f"Model: {wording.candidate_name(result)}",
            f"Dataset: {result.run.dataset}",
        ],
        [f"Result: {result.verdict}"],
        [headline(result, parts)],
        text.headed(f"{heading}:", ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]),
        text.headed(
            "The whole log:", [line.strip() for line in text.metric_lines(_whole_log(result), parts)]
        ),
    ]
    return text.joined([*sections, *text.details(result, parts)])


def as_markdown(result: Outcome, parts: ReportParts, windows: Sequence[Window]) -> str:
    baseline, (heading, latest) = wording.baseline_name(result), _latest(windows)
    title = wording.candidate_name(result) + (f" against {baseline}" if baseline else "")
    header, *rows = _table(result, latest)
    blocks = [
        f"## {MARKS[result.verdict]} {result.verdict}: {markdown.escape(title)}",
        f"**{markdown.escape(headline(result, parts))}**",
        f"### {heading}",
        markdown.table([*map(markdown.escape, header)], rows),
        "### The whole log",
        markdown.details(_whole_log(result), parts),
    ]
    return "\n\n".join(blocks) + "\n"


def as_html(result: Outcome, parts: ReportParts, windows: Sequence[Window]) -> str:
    first, last = windows[0].start, windows[-1].start
    places = [(each.start - first) / (last - first) if last > first else 0.5 for each in windows]
    recent = _deciding(result)
    return html.page(
        "monitor.html",
        **html.values_of(_whole_log(result), parts),
        summary=headline(result, parts),
        windows=windows,
        table=_table(result, windows[::-1]),
        metric_charts=[
            each
            for name in _metrics(windows)
            for each in _metric_charts(name, parts, windows, places)
            if each
        ],
        drift_charts=[each for each in _drift_charts(windows, places) if each],
        size=(WIDTH, HEIGHT),
        since=None if recent is None else places[[each.name for each in windows].index(recent.since)],
    )


def _metric_charts(
    metric: str, parts: ReportParts, windows: Sequence[Window], places: Sequence[float]
) -> list[Chart | None]:
    """Both models' values. A rule against the baseline also gets the difference, with its limit."""
    found = [each.comparisons.get(metric) for each in windows]
    ours = [math.nan if each is None else each.candidate for each in found]
    theirs = [math.nan if each is None or each.baseline is None else each.baseline for each in found]
    better = "higher" if any(each and each.higher_is_better for each in found) else "lower"
    lines = [Line("Baseline", "baseline", theirs), Line("Candidate", "candidate", ours)]
    if metric == "flip_rate" or parts.result.run.baseline_version is None:
        del lines[0]
    title = parts.title(metric) + f" ({metric})" * (parts.noun(metric) != metric)
    charts = [chart(f"{title}: {better} is better", places, lines)]
    if any(metric in each.limits for each in windows):
        difference = Line(
            "Candidate minus baseline", "candidate", [a - b for a, b in zip(ours, theirs, strict=True)]
        )
        intervals = [each.interval if each else None for each in found]
        limits = [each.limits.get(metric, math.nan) for each in windows]
        charts.append(
            chart(f"Difference in {metric}, and its limit", places, [difference], intervals, limits)
        )
    return charts


def _drift_charts(windows: Sequence[Window], places: Sequence[float]) -> list[Chart | None]:
    predictions = [
        Line(role.capitalize(), role, [each.prediction_drift[role] for each in windows])
        for role in reversed(windows[0].prediction_drift)
    ]
    columns = sorted(
        windows[0].input_drift, key=lambda name: -sum(each.input_drift[name] for each in windows)
    )
    inputs = [
        Line(name, style, [each.input_drift[name] for each in windows])
        for name, style in zip(columns, _CHARTED_INPUTS, strict=False)
    ]
    limit = [DRIFTED] * len(windows)
    return [
        chart("Predictions", places, predictions, limit=limit),
        chart("The inputs that moved most", places, inputs, limit=limit),
    ]
