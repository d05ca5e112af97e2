"""The meal plans' parts of the reports."""

from __future__ import annotations

from types import MappingProxyType

from boostgate.replay.outcome import Outcome
from boostgate.replay.report.parts import ReportParts


class MealPlanReport(ReportParts):
    glossary = MappingProxyType(
        {
            "plan_alignment_score": (
                "match with accepted plans",
                "How much of the accepted plan it proposes.",
            ),
            "constraint_respect_score": (
                "respect for constraints",
                "The share of plans that break no constraint.",
            ),
            "edit_distance_score": ("need for edits", "How few edits turn its plan into the accepted one."),
            "diversity_score": ("variety", "How seldom a plan repeats itself."),
            "leftovers_score": ("use of the pantry", "How well a plan uses what is in the pantry."),
        }
    )
    example_template = "meal_plan/example.html"

    @classmethod
    def is_for(cls, result: Outcome) -> bool:
        return result.suite == "meal_plan"
