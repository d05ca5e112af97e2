"""Line charts over time, as coordinates for the template to draw. The page has no script."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostgate.replay.outcome import Interval

WIDTH, HEIGHT = 400, 130  # of the plotting area
_MOST_DOTS = 45  # more would hide the line


@dataclass(frozen=True)
class Line:
    label: str
    style: str  # a class of report.css
    values: Sequence[float]  # NaN leaves a gap


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[tuple[Line, str]]  # each with its SVG path
    dots: list[tuple[str, float, float]]  # style, x, y
    band: str  # an SVG path
    ticks: list[tuple[float, str]]
    limit: str  # an SVG path


def chart(
    title: str,
    places: Sequence[float],
    lines: Sequence[Line],
    intervals: Sequence[Interval | None] = (),
    limit: Sequence[float] = (),
) -> Chart | None:
    """`places` run from 0 to 1. The scale fits the usual interval, not a tiny window's huge one."""
    shown = [value for line in lines for value in line.values if math.isfinite(value)]
    if not shown:
        return None
    ends = [each for each in intervals if each is not None and math.isfinite(sum(each))]
    reach = float(np.median([high - low for low, high in ends])) / 2 if ends else 0.0
    span = [min(shown) - reach, max(shown) + reach, *filter(math.isfinite, limit)]
    ticks = _round_ticks(min(span), max(span))

    def point(place: float, value: float) -> tuple[float, float]:
        height = float(np.clip((value - ticks[0]) / (ticks[-1] - ticks[0]), 0, 1))
        return round(WIDTH * place, 1), round(HEIGHT * (1 - height), 1)

    def path(values: Sequence[float]) -> str:
        runs = itertools.groupby(zip(places, values, strict=False), lambda pair: math.isfinite(pair[1]))
        return "".join(_through([point(*pair) for pair in run]) for is_known, run in runs if is_known)

    band = ""
    for is_known, group in itertools.groupby(
        zip(places, intervals, strict=False), lambda pair: bool(pair[1])
    ):
        run = [(place, each) for place, each in group if is_known and each is not None]
        outline = [point(at, low) for at, (low, _) in run] + [point(at, high) for at, (_, high) in run[::-1]]
        band += _through(outline) + "Z" if run else ""
    dotted = lines if len(places) <= _MOST_DOTS else ()
    dots = [
        (line.style, *point(place, value))
        for line in dotted
        for place, value in zip(places, line.values, strict=True)
        if math.isfinite(value)
    ]
    labels = [(point(0, tick)[1], f"{tick:,.10g}") for tick in ticks]
    return Chart(title, [(line, path(line.values)) for line in lines], dots, band, labels, path(limit))


def _through(points: Sequence[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x:g} {y:g}" for x, y in points)


def _round_ticks(low: float, high: float) -> list[float]:
    """Three to six, which cover the range."""
    if high - low <= 1e-6 * max(abs(low), abs(high)):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 4)
    return [step * at for at in range(math.floor(low / step), math.ceil(high / step) + 1)]
