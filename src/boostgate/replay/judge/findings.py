"""The rows to look at next: outputs that are not finite, and the worst regressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.replay.columns import to_matrix
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.outcome import Example
from boostgate.replay.privacy import COMMON, is_pseudonym
from boostgate.replay.scores import BASELINE, CANDIDATE, CONTEXT, ScoresFile

N_EXAMPLES = 10  # as many as a reader will look at


def rows_where(
    record: ScoresFile, column: str, test: Callable[[pa.Array], np.ndarray]
) -> tuple[int, list[tuple[int, Any]]]:
    """How many rows meet the test, and the first few as (row, value)."""
    count = 0
    examples: list[tuple[int, Any]] = []
    for chunk in record.chunks([column, "row"]):
        rows = np.flatnonzero(test(chunk.column(0)))
        examples += [
            (chunk["row"][row].as_py(), chunk.column(0)[row].as_py())
            for row in rows[: N_EXAMPLES - len(examples)].tolist()
        ]
        count += len(rows)
    return count, examples


def some_rows(count: int, examples: list[tuple[int, Any]]) -> str:
    """What `rows_where` found, in words."""
    first = [str(row) for row, _ in examples[:5]]
    if count == 1:
        return f"row {first[0]}"
    return f"{count:,} rows ({', '.join(first)}{', ...' if count > 5 else ''})"


def is_not_finite(column: pa.Array) -> np.ndarray:
    return ~np.isfinite(to_matrix(column)).all(axis=1) & np.asarray(column.is_valid())


def mean_counts(record: ScoresFile) -> dict[str, float]:
    """Means a row of the columns that the suite shows beside its scores."""
    means = {}
    for name in record.description.counts:
        for column in (name, f"{CANDIDATE}_{name}", f"{BASELINE}_{name}"):
            chunks = record.chunks([column]) if column in record.schema.names else ()
            sums = [(pc.sum(chunk[0]).as_py() or 0, pc.count(chunk[0]).as_py()) for chunk in chunks]
            if n_rows := sum(count for _, count in sums):
                means[column.removeprefix(f"{CANDIDATE}_")] = sum(total for total, _ in sums) / n_rows
    return means


def worst_regressions(record: ScoresFile, assessor: Assessor) -> tuple[Example, ...]:
    """The rows that lose most against the baseline; without one, those that score worst."""
    costs, weight = assessor.row_costs(), assessor.weight_column()
    columns = [f"{role}_{name}" for role in record.roles for name in costs] + ([weight] if weight else [])
    harms, rows, start = np.empty(0), np.empty(0, np.int64), 0
    for chunk in record.chunks(columns):
        harm = np.zeros(len(chunk))
        for name, cost in costs.items():
            ours, *theirs = (chunk[f"{role}_{name}"] for role in record.roles)
            harm += cost * np.asarray((pc.subtract(ours, *theirs) if theirs else ours).fill_null(0))
        harm[np.isnan(harm)] = np.inf
        if weight:
            harm *= np.asarray(chunk[weight])
        floor = harms[-1] if len(harms) == N_EXAMPLES else 1e-12 if BASELINE in record.roles else -np.inf
        contenders = np.flatnonzero(harm > floor)
        harms, rows = np.concatenate([harms, harm[contenders]]), np.concatenate([rows, start + contenders])
        best = np.argsort(-harms, kind="stable")[:N_EXAMPLES]
        harms, rows, start = harms[best], rows[best], start + len(chunk)
    worst = record.rows(rows.tolist())
    if worst and not record.config.show_ids:
        _withhold_rare_values(worst, record)
    return tuple(assessor.readable(_example(values, record)) for values in worst)


def _withhold_rare_values(rows: list[dict[str, Any]], record: ScoresFile) -> None:
    """Of the dataset's own columns, a report shows only values that many rows share, and pseudonyms."""
    for name in record.schema.names:
        if not name.startswith(CONTEXT) or pa.types.is_null(record.schema.field(name).type):
            continue
        values = pa.array([row[name] for row in rows], record.schema.field(name).type)
        counts = np.zeros(len(rows) + 1, np.int64)
        for chunk in record.chunks([name]):
            counts += np.bincount(
                pc.index_in(chunk[name], values).fill_null(len(rows)), minlength=len(counts)
            )
        for row, first in zip(rows, pc.index_in(values, values).to_pylist(), strict=True):
            if counts[first] < COMMON and not is_pseudonym(row[name]):
                row[name] = None


def _example(values: dict[str, Any], record: ScoresFile) -> Example:
    row = values.pop("row")
    by_role = {}
    for role in record.roles:
        own = {
            name.removeprefix(f"{role}_"): values.pop(name)
            for name in list(values)
            if name.startswith(f"{role}_")
        }
        by_role[role] = {name: value for name, value in own.items() if value is not None}
    context = {name.removeprefix(CONTEXT): value for name, value in values.items()}
    return Example(row, context, by_role[CANDIDATE], by_role.get(BASELINE))
