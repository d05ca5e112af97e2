"""Which suite's parts judge a file of saved scores, and present a result."""

from __future__ import annotations

from boostgate.replay.config import Config
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.outcome import Outcome
from boostgate.replay.report.parts import ReportParts
from boostgate.replay.scores import SuiteDescription
from boostgate.replay.suites.meal_plan.assessor import MealPlanAssessor
from boostgate.replay.suites.meal_plan.report import MealPlanReport
from boostgate.replay.suites.off_policy.assessor import OffPolicyAssessor
from boostgate.replay.suites.off_policy.report import OffPolicyReport
from boostgate.replay.suites.tabular.assessor import TabularAssessor
from boostgate.replay.suites.tabular.report import TabularReport

_ASSESSORS: dict[str, type[Assessor]] = {
    "tabular": TabularAssessor,
    "off_policy": OffPolicyAssessor,
    "meal_plan": MealPlanAssessor,
}
_REPORTS = (TabularReport, OffPolicyReport, MealPlanReport)


def assessor_of(description: SuiteDescription, config: Config) -> Assessor:
    kind = Assessor if description.is_own else _ASSESSORS.get(description.suite, Assessor)
    return kind(description, config)


def report_parts_of(result: Outcome) -> ReportParts:
    """By what the result holds, so that a stored one gets its parts too."""
    return next((kind for kind in _REPORTS if kind.is_for(result)), ReportParts)(result)
