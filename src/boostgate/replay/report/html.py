"""The result as one page, with no script and nothing to fetch."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from boostgate import __version__
from boostgate.replay.outcome import Check, Interval, Outcome, Slice
from boostgate.replay.report import plain, wording
from boostgate.replay.report.parts import ReportParts

_HERE = Path(__file__).parent
_MOST_OPEN_SLICES = 12  # with more, a table is folded unless it has a worse one


@dataclass(frozen=True)
class IntervalPlot:
    """An interval against its limit. Positions are in percent of the width, and better is to the right."""

    low: float
    high: float
    point: float
    limit: float


def render(result: Outcome, parts: ReportParts) -> str:
    return page("report.html", summary=plain.headline(result, parts), **values_of(result, parts))


def page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_HERE / "templates", _HERE.parent / "suites"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(w=wording, plain=plain, check_plot=_check_plot, version=__version__)
    return environment.get_template(template).render(values).encode(errors="replace").decode()


def values_of(result: Outcome, parts: ReportParts) -> dict[str, Any]:
    """What the template sections.html needs."""
    return {
        "result": result,
        "parts": parts,
        "slice_tables": _slice_tables(result, parts),
        "provenance": _provenance(result),
    }


def _plot(
    point: float, interval: Interval | None, limit: float, is_floor: bool, span: Interval | None = None
) -> IntervalPlot | None:
    low, high = interval or (point, point)
    if not math.isfinite(point + low + high + limit):
        return None
    start, stop = span or (min(low, limit), max(high, limit))
    places = (
        8 + 84 * (value - start) / (stop - start) if stop > start else 50
        for value in (low, high, point, limit)
    )
    return IntervalPlot(*(round(place if is_floor else 100 - place, 1) for place in places))


def _check_plot(check: Check, higher_is_better: bool) -> IntervalPlot | None:
    if check.kind == "zero_violations":
        return None
    is_floor = higher_is_better if check.kind in ("baseline", "must_improve") else check.kind == "min"
    return _plot(check.estimate, check.interval, check.limit, is_floor)


def _slice_tables(result: Outcome, parts: ReportParts) -> list[dict[str, Any]]:
    """One for each column and metric, worst first, drawn on one scale."""
    directions = {each.metric: each.higher_is_better for each in result.comparisons}
    grouped: dict[tuple[str, str], list[Slice]] = {}
    for each in result.slices:
        grouped.setdefault((each.column, each.metric), []).append(each)
    tables = []
    for (column, metric), slices in grouped.items():
        ends = [end for each in slices if each.interval for end in (*each.interval, each.limit)]
        span = (min(ends, default=0), max(ends, default=0))
        slices.sort(key=lambda each: (each.status != "worse", each.status != "ok"))
        rows = [
            (s, s.interval and _plot(s.candidate - s.baseline, s.interval, s.limit, directions[metric], span))
            for s in slices
        ]
        n_worse = sum(each.status == "worse" for each in slices)
        is_open = bool(n_worse) or len(result.slices) <= _MOST_OPEN_SLICES
        title = parts.title(metric) + (
            " in groups that a search found" if slices[0].is_segment else f" by {column}"
        )
        title += f" ({metric})" if parts.title(metric).lower() != metric else ""
        counts = {"n_worse": n_worse, "n_better": sum(wording.finding(each) == "better" for each in slices)}
        tables.append(
            {"title": title, "is_higher": directions[metric], "rows": rows, "is_open": is_open, **counts}
        )
    return tables


def _provenance(result: Outcome) -> dict[str, str]:
    facts = {"suite": result.suite, **(result.task or {}), **result.run.provenance}
    return {
        str(name): value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        for name, value in facts.items()
        if value is not None
    }
