"""The off-policy suite's parts of the reports."""

from __future__ import annotations

from types import MappingProxyType

from boostgate.replay.outcome import Outcome
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.report.wording import number, percent


class OffPolicyReport(ReportParts):
    glossary = MappingProxyType(
        {
            "doubly_robust": (
                "expected reward",
                "What it would have earned on an average row: the steadiest estimate.",
            ),
            "snips": ("expected reward", "The same, estimated from the logged rewards alone."),
            "ips": ("expected reward", "The same, by the simplest and noisiest method."),
        }
    )
    obstacle = "this log can't show what it would earn"
    quotes_open_rules = False  # poor overlap leaves them open too
    findings_template = "off_policy/overlap.html"
    rows_template = "off_policy/rows.html"

    @classmethod
    def is_for(cls, result: Outcome) -> bool:
        return bool(result.overlap)

    def value(self, value: float) -> str:
        return number(value)

    def counts_line(self) -> str:
        return f"The logging policy's own mean reward: {number(self.result.counts['reward'])}"

    def tables(self) -> dict[str, list[list[str]]]:
        return {"Overlap": _overlap_table(self.result)}


def _overlap_table(result: Outcome) -> list[list[str]]:
    """A header, and a row for each policy."""
    header = ["Policy", "Effective sample size", "Never tried", "Mean weight", "Largest weights"]
    return [header] + [
        [
            each.role,
            f"{each.effective_rows:,.0f} ({percent(each.effective_rows / result.n_rows)} of rows)",
            percent(each.untried),
            f"{each.mean_weight:.3f} ± {each.mean_weight_error:.3f}",
            ", ".join(f"{number(weight, 3)} (row {row})" for row, weight in each.largest_weights) or "none",
        ]
        for each in result.overlap
    ]
