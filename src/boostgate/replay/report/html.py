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

_HERE = Path(__file__).parent
_MOST_OPEN_SLICES = 12
_FEWEST_ROWS_OF_A_DOT = 10


@dataclass(frozen=True)
class IntervalPlot:
    """An interval against its limit. Positions are in percent of the width, and better is to the right."""

    low: float
    high: float
    point: float
    limit: float


def render(result: Outcome) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_HERE / "templates", _HERE.parent / "suites"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        result=result,
        w=wording,
        plain=plain,
        calibration=_calibration(result),
        version=__version__,
        check_plot=_check_plot,
        slice_tables=_slice_tables(result),
        provenance=_provenance(result),
    )
    return page.encode(errors="replace").decode()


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


def _slice_tables(result: Outcome) -> list[dict[str, Any]]:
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
        title = plain.title(metric) + (
            " in groups that a search found" if slices[0].is_segment else f" by {column}"
        )
        title += f" ({metric})" if plain.title(metric).lower() != metric else ""
        counts = {"n_worse": n_worse, "n_better": sum(wording.finding(each) == "better" for each in slices)}
        tables.append(
            {"title": title, "is_higher": directions[metric], "rows": rows, "is_open": is_open, **counts}
        )
    return tables


def _calibration(result: Outcome) -> dict[str, Any] | None:
    """Each role's dots as (x, y, radius), in percent of `top`, which is low where all chances are."""
    bins = [each for each in result.calibration if each.n_rows >= _FEWEST_ROWS_OF_A_DOT]
    if not bins:
        return None
    highest = max(max(each.predicted, each.observed) for each in bins)
    top = next((top for top in (0.2, 0.4) if highest <= top), 1)
    curves: dict[str, list[tuple[float, ...]]] = {}
    for each in bins:
        dot = (
            100 * each.predicted / top,
            100 - 100 * each.observed / top,
            0.7 + 2.5 * math.sqrt(each.n_rows / result.n_rows),
        )
        curves.setdefault(each.role, []).append(tuple(round(value, 1) for value in dot))
    return {"top": top, "curves": curves}


def _provenance(result: Outcome) -> dict[str, str]:
    facts = {"suite": result.suite, **(result.task or {}), **result.run.provenance}
    return {
        str(name): value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        for name, value in facts.items()
        if value is not None
    }
