"""What the judge asks of a suite, so that it need not know any."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from boostgate.errors import ParameterError, suggest
from boostgate.replay.config import Config, Criterion, gap_parts
from boostgate.replay.judge.intervals import Estimate
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure, SuiteScore
from boostgate.replay.judge.running import RUNNING_MEASURES
from boostgate.replay.outcome import Check, Example, Verdict
from boostgate.replay.scores import ScoresFile, SuiteDescription


class Assessor:
    """A suite's side of the judging. As it stands, it serves a suite whose scores are means over rows.

    It is made from saved data alone, so judging again needs neither the dataset nor a user's code.
    """

    keeps_default_rules = True  # beside those that the criteria file lists
    required_metric: str | None = None  # it is always checked, by `own_checks`

    def __init__(self, description: SuiteDescription, config: Config) -> None:
        self.description, self.config = description, config

    # Names and measures

    def canonical_name(self, name: str) -> str:
        """The suite's own spelling of a metric. An unknown one is an error."""
        if name in self.description.scores:
            return name
        if parts := gap_parts(name):
            return f"{self.canonical_name(parts[0])}_gap@{parts[1]}"
        return name.strip().lower() if name.strip().lower() in RUNNING_MEASURES else self._own_name(name)

    def _own_name(self, name: str) -> str:
        suite, scores = self.description.suite, self.description.scores
        spellings = {score.casefold(): score for score in scores}
        if name.strip().casefold() not in spellings:
            raise ParameterError(f"The {suite} suite has no score {name!r}. {suggest(name, scores)}")
        return spellings[name.strip().casefold()]

    def check_saved(self, record: ScoresFile) -> None:
        """Refuse a file that lacks one of the suite's own columns."""

    def settled_settings(self) -> Mapping[str, Any]:
        """The keys of the criteria file whose values the run worked out for itself."""
        return {}

    def measure(self, name: str, record: ScoresFile) -> Measure:
        """For the canonical name of one of the suite's own metrics."""
        return SuiteScore(name, record)

    def also_shown(self, record: ScoresFile) -> list[Measure]:
        """Measures to report though no one asked for them."""
        return []

    # The verdict

    def is_measured(self, name: str, criterion: Criterion | None) -> bool:
        """Whether the suite specifies this rule on the measured value, so that no bound guards it."""
        return False

    def witness(self, name: str) -> tuple[str, str] | None:
        """Another of its scores by which a metric's rules must hold too, and why."""
        return None

    def own_checks(self, name: str, record: ScoresFile) -> list[Check]:
        """Of a metric, beside those of the criteria."""
        return []

    def undecidable(
        self, record: ScoresFile, whole: Grouping, estimates: Mapping[str, Estimate], checks: Sequence[Check]
    ) -> str | None:
        """Why the estimates can neither pass nor fail the candidate, if so."""
        return None

    def misreadings(
        self, record: ScoresFile, verdict: Verdict, verdict_of: Callable[[ScoresFile], Verdict]
    ) -> list[str]:
        """Why the outputs may not mean what they were taken to. `verdict_of` judges another reading."""
        return []

    def doubts(
        self, record: ScoresFile, estimates: Mapping[str, Estimate], ruled: Collection[str]
    ) -> list[str]:
        """They rule out a PASS, and leave a FAIL standing. `ruled` are the metrics that have a rule."""
        return []

    def cautions(self, record: ScoresFile, ruled: Collection[str]) -> list[str]:
        """Doubts that point evidence only notes."""
        return []

    # The result

    def notes(self, record: ScoresFile, ruled: Collection[str]) -> list[str]:
        return []

    def findings(self, record: ScoresFile, whole: Grouping) -> dict[str, Any]:
        """The fields of the result that only this suite fills."""
        return {}

    def row_costs(self) -> dict[str, float]:
        """What one unit of each saved score costs, to find the worst rows."""
        return {name: -1.0 if is_higher else 1.0 for name, is_higher in self.description.scores.items()}

    def weight_column(self) -> str | None:
        """The saved column by which the worst rows' costs are weighted."""
        return None

    def readable(self, example: Example) -> Example:
        """A saved row in the user's terms."""
        return example
