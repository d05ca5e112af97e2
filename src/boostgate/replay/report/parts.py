"""What the reports ask of a suite, so that they need not know any."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

from boostgate.replay.config import gap_parts
from boostgate.replay.outcome import Outcome
from boostgate.replay.report.wording import number

Glossary = Mapping[str, tuple[str, str]]  # by metric: what a sentence calls it, and what it is

_COMMON = {
    "rmse": ("typical error", "The typical size of an error, with large ones counting more."),
    "mae": ("average error", "The average size of an error."),
    "mape": ("relative error", "The average error, as a share of the true value."),
    "r2": ("explained variation", "The share of the variation that it explains. 1 is perfect."),
    "pinball": ("quantile error", "How far the predicted quantiles are off."),
    "logloss": ("probability error", "How far the probabilities are off. Confident mistakes count most."),
    "brier": ("probability error", "The average squared gap between probability and outcome."),
    "calibration_error": ("calibration", "How far a stated chance is from how often it comes true."),
    "auc": ("ranking of cases", "How often a real positive is scored above a negative. 0.5 is chance."),
    "average_precision": ("ranking of cases", "How well the real positives are gathered at the top."),
    "concordance": ("ranking of cases", "How often the earlier of two events is rated the greater risk."),
    "accuracy": ("accuracy", "The share of decisions that are right."),
    "precision": ("precision", "Of the cases that it flags, the share that are real."),
    "recall": ("recall", "Of the real cases, the share that it flags."),
    "f1": ("balance of precision and recall", "Finding the real cases and avoiding false alarms, in one."),
    "ndcg": ("ordering", "How close the top of each list is to the best order. 1 is perfect."),
    "map": ("ordering", "How early the relevant items come in each list."),
    "coverage": ("coverage", "The share of true values that lie inside its predicted range."),
    "interval_width": ("width of its ranges", "The average width of its predicted range."),
    "cost": ("cost", "The average cost of a row, at the prices in the criteria."),
    "flip_rate": ("share of changed decisions", "The share of decisions that change, for better or worse."),
    "positive_rate": ("share of flagged cases", "The share of cases that it flags."),
    "latency_ms": ("response time", "Milliseconds to answer for one row, on the gate's machine."),
    "model_mb": ("size", "The model's size in megabytes."),
}
_COMMON |= {"mlogloss": _COMMON["logloss"], "multiclass_accuracy": _COMMON["accuracy"]}
_COMMON |= dict.fromkeys(
    ("poisson_deviance", "gamma_deviance", "tweedie_deviance"),
    ("error", "How far the predicted amounts are off, allowing for larger ones to vary more."),
)


class ReportParts:
    """A suite's side of the reports of one result. As it stands, it serves a user's suite."""

    glossary: Glossary = MappingProxyType({})
    obstacle = "these rows can't be trusted to judge it"  # where something other than chance leaves doubt
    quotes_open_rules = True  # whether an estimate whose interval includes the limit is fit for the summary
    # Templates of the HTML report. A suite's own lie in its folder.
    findings_template: str | None = None  # it follows the criteria
    rows_template = "rows.html"
    example_template = "example.html"

    def __init__(self, result: Outcome) -> None:
        self.result = result

    @classmethod
    def is_for(cls, result: Outcome) -> bool:
        return True

    def value(self, value: float) -> str:
        """A metric in the terminal's first table. Scores are mostly shares, which line up in three places."""
        return f"{value:.3f}" if value == 0 or 0.01 <= value <= 1 else number(value)

    def counts_line(self) -> str | None:
        counts = [f"{name.replace('_', ' ')} {_mean(value)}" for name, value in self.result.counts.items()]
        return "Mean a row: " + ", ".join(counts) if counts else None

    def tables(self) -> dict[str, list[list[str]]]:
        """By heading, for the text and the Markdown: a header, then the rows."""
        return {}

    def noun(self, metric: str) -> str:
        parts = gap_parts(metric)
        if parts:
            return f"gap in {self.noun(parts[0])} by {parts[1]}"
        return self._entry(metric)[0]

    def title(self, metric: str) -> str:
        noun = self.noun(metric)
        return noun[0].upper() + noun[1:]

    def explanation(self, metric: str, higher_is_better: bool) -> str:
        direction = "Higher is better." if higher_is_better else "Lower is better."
        parts = gap_parts(metric)
        if parts:
            return f"How far {parts[0]} differs between the groups of {parts[1]}. {direction}"
        return f"{self._entry(metric)[1]} {direction}".strip()

    def _entry(self, metric: str) -> tuple[str, str]:
        return {**_COMMON, **self.glossary}.get(metric.partition("@")[0], (metric.replace("_", " "), ""))


def _mean(value: float) -> str:
    return number(value, 3) if 0 < abs(value) < 0.1 else f"{value:.2f}"
