"""The tabular suite's parts of the reports."""

from __future__ import annotations

import math
from typing import Any

from boostgate.replay.outcome import Outcome
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import number

_FEWEST_ROWS_OF_A_DOT = 10  # a smaller bin is mostly noise


class TabularReport(ReportParts):
    rows_template = "tabular/rows.html"

    @classmethod
    def is_for(cls, result: Outcome) -> bool:
        return result.task is not None

    def value(self, value: float) -> str:
        return number(value)

    def calibration(self) -> dict[str, Any] | None:
        """Each role's dots as (x, y, radius), in percent of `top`, which is low where all chances are."""
        bins = [each for each in self.result.calibration if each.n_rows >= _FEWEST_ROWS_OF_A_DOT]
        if not bins:
            return None
        highest = max(max(each.predicted, each.observed) for each in bins)
        top = next((top for top in (0.2, 0.4) if highest <= top), 1)
        curves: dict[str, list[tuple[float, ...]]] = {}
        for each in bins:
            dot = (
                100 * each.predicted / top,
                100 - 100 * each.observed / top,
                0.7 + 2.5 * math.sqrt(each.n_rows / self.result.n_rows),
            )
            curves.setdefault(each.role, []).append(tuple(round(value, 1) for value in dot))
        return {"top": top, "curves": curves}
