"""An outcome that can write its own reports."""

from __future__ import annotations

from typing import Any

from boostgate.replay.outcome import Check, Comparison, Example, Outcome, RunInfo, Slice, Verdict, Violations
from boostgate.replay.report import html, junit, markdown, plain, text

# Stored pickles look for the parts of a result here.
__all__ = ["Check", "Comparison", "Example", "Result", "RunInfo", "Slice", "Verdict", "Violations"]


class Result(Outcome):
    """A verdict and its evidence."""

    @property
    def summary(self) -> str:
        """The verdict and its impact, in one plain sentence."""
        return plain.headline(self)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"summary": self.summary}

    def to_text(self) -> str:
        return text.render(self)

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return markdown.render(self)

    def to_html(self) -> str:
        """One page that needs no network and no script."""
        return html.render(self)

    def to_junit(self) -> str:
        """XML with a test case for each rule."""
        return junit.render(self)

    def __str__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()
