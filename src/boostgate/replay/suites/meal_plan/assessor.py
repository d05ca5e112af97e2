"""The meal plans' side of the judging: no row may break a constraint."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow.compute as pc

from boostgate.replay.config import Criterion
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.findings import rows_where, some_rows
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.outcome import Check, Verdict, Violations
from boostgate.replay.report.wording import plural
from boostgate.replay.scores import BASELINE, CANDIDATE, VIOLATION, ScoresFile


class MealPlanAssessor(Assessor):
    required_metric: str = "constraint_respect_score"

    def is_measured(self, name: str, criterion: Criterion | None) -> bool:
        return criterion == self.description.criteria.get(name)

    def own_checks(self, name: str, record: ScoresFile) -> list[Check]:
        """Violations are counted as an integer: one row in millions rounds away in a mean."""
        if name != self.required_metric:
            return []
        count, examples = rows_where(record, f"{CANDIDATE}_{name}", lambda values: np.asarray(values) != 1)
        reason = None
        if count:
            kinds = "; ".join(
                f"{each.kind.replace('_', ' ')} in {plural(each.candidate, 'row')} "
                f"(row {each.examples[0][0]}: {each.examples[0][1]})"
                for each in find_violations(record)
                if each.candidate
            )
            reason = f"{name} allows no violation, but there is one in {some_rows(count, examples)}: {kinds}."
        verdict = Verdict.FAIL if count else Verdict.PASS
        return [Check(name, "zero_violations", "no row with a violation", verdict, count, 0, reason=reason)]

    def findings(self, record: ScoresFile, whole: Grouping) -> dict[str, Any]:
        return {"violations": find_violations(record)}

    def row_costs(self) -> dict[str, float]:
        """A new violation outweighs all other scores together."""
        costs = super().row_costs()
        return costs | {self.required_metric: -2.0 * len(costs)}


def find_violations(record: ScoresFile) -> tuple[Violations, ...]:
    prefix = f"{CANDIDATE}_{VIOLATION}"
    found = []
    for kind in (name.removeprefix(prefix) for name in record.schema.names if name.startswith(prefix)):
        by_role = {
            role: rows_where(record, f"{role}_{VIOLATION}{kind}", pc.is_valid) for role in record.roles
        }
        count, examples = by_role[CANDIDATE]
        of_baseline = by_role[BASELINE][0] if BASELINE in by_role else None
        found.append(Violations(kind, count, of_baseline, tuple(examples)))
    return tuple(found)
