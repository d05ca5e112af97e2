"""An outcome that can write its own reports."""

from __future__ import annotations

from typing import Any

from boostgate.replay.outcome import Check, Comparison, Example, Outcome, RunInfo, Slice, Verdict, Violations
from boostgate.replay.report import html, junit, markdown, plain, text
from boostgate.replay.suites.parts import report_parts_of

# Stored pickles look for the parts of a result here.
__all__ = ["Check", "Comparison", "Example", "Result", "RunInfo", "Slice", "Verdict", "Violations"]


class Result(Outcome):
    """A verdict and its evidence. It is true only on PASS.

    Attributes:
        verdict (Verdict): PASS, FAIL or INCONCLUSIVE.
        reasons (tuple[str, ...]): Why it did not pass.
        run (RunInfo): What was replayed.
        comparisons (tuple[Comparison, ...]): Each metric of both models, with its interval.
        checks (tuple[Check, ...]): Each rule, with its own verdict.
        slices (tuple[Slice, ...]): Each rule on each slice or segment.
        violations (tuple[Violations, ...]): The rows that break a suite's constraints, by kind.
        regressions (tuple[Example, ...]): The rows on which the candidate lost most.
        task (dict | None): What the tabular suite took the outputs to mean, and how it knew.
    """

    @property
    def summary(self) -> str:
        """The verdict and its impact, in one plain sentence."""
        return plain.headline(self, report_parts_of(self))

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON values: a number that is not finite is None."""
        return super().to_dict() | {"summary": self.summary}

    def to_text(self) -> str:
        """What the command prints."""
        return text.render(self, report_parts_of(self))

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return markdown.render(self, report_parts_of(self))

    def to_html(self) -> str:
        """One page that needs no network and no script."""
        return html.render(self, report_parts_of(self))

    def to_junit(self) -> str:
        """XML with a test case for each rule."""
        return junit.render(self, self.to_text())

    def __str__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()
