"""The rows to look at next: violations, outputs that are not finite, and the worst regressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.replay.columns import to_matrix
from boostgate.replay.outcome import CalibrationBin, Example, Violations
from boostgate.replay.scores import BASELINE, CANDIDATE, CONTEXT, VIOLATION, ScoresFile, TabularTask

N_EXAMPLES = 10


def rows_where(
    record: ScoresFile, column: str, test: Callable[[pa.Array], np.ndarray]
) -> tuple[int, list[tuple[int, Any]]]:
    """How many rows meet the test, and the first few as (row, value)."""
    count, start = 0, 0
    examples: list[tuple[int, Any]] = []
    for chunk in record.chunks([column]):
        rows = np.flatnonzero(test(chunk.column(0)))
        examples += [
            (start + row, chunk.column(0)[row].as_py()) for row in rows[: N_EXAMPLES - len(examples)].tolist()
        ]
        count, start = count + len(rows), start + len(chunk)
    return count, examples


def is_not_finite(column: pa.Array) -> np.ndarray:
    return ~np.isfinite(to_matrix(column)).all(axis=1) & np.asarray(column.is_valid())


def find_violations(record: ScoresFile) -> tuple[Violations, ...]:
    prefix = f"{CANDIDATE}_{VIOLATION}"
    kinds = [name.removeprefix(prefix) for name in record.schema.names if name.startswith(prefix)]
    found = []
    for kind in kinds if record.rubric.perfect else ():
        by_role = {
            role: rows_where(record, f"{role}_{VIOLATION}{kind}", pc.is_valid) for role in record.roles
        }
        count, examples = by_role[CANDIDATE]
        found.append(
            Violations(kind, count, by_role[BASELINE][0] if BASELINE in by_role else None, tuple(examples))
        )
    return tuple(found)


def mean_counts(record: ScoresFile) -> dict[str, float]:
    """Means a row of the columns that the suite shows beside its scores."""
    means = {}
    for name in record.rubric.counts:
        for column in (name, f"{CANDIDATE}_{name}", f"{BASELINE}_{name}"):
            chunks = record.chunks([column]) if column in record.schema.names else ()
            sums = [(pc.sum(chunk[0]).as_py() or 0, pc.count(chunk[0]).as_py()) for chunk in chunks]
            if n_rows := sum(count for _, count in sums):
                means[column.removeprefix(f"{CANDIDATE}_")] = sum(total for total, _ in sums) / n_rows
    return means


def calibration(record: ScoresFile) -> tuple[CalibrationBin, ...]:
    """In the ten bins of `calibration_error`. Of more than two classes, the likeliest counts."""
    task, found = record.rubric.reading, []
    if task is None or task.task not in ("binary", "multiclass"):
        return ()
    for role in (role for role in record.roles if task.kinds[role] == "probability"):
        totals = np.zeros((4, 10))
        for chunk in record.chunks([f"{role}_prediction", "target", *["weight"] * bool(task.weight)]):
            outputs, outcomes = to_matrix(chunk.column(0)), to_matrix(chunk["target"])[:, 0]
            chances = outputs[:, -1]
            if task.task == "multiclass":
                chances, outcomes = outputs.max(axis=1), outputs.argmax(axis=1) == outcomes
            weights = np.isfinite(chances) * (np.asarray(chunk["weight"]) if task.weight else 1.0)
            chances = np.where(weights > 0, chances, 0)
            bins = np.searchsorted(np.arange(1, 10) / 10, chances)
            totals += [
                np.bincount(bins, each, 10)
                for each in (weights > 0, weights, weights * chances, weights * outcomes)
            ]
        found += [CalibrationBin(role, p / w, o / w, int(n)) for n, w, p, o in totals.T.tolist() if n]
    return tuple(found)


def worst_regressions(record: ScoresFile) -> tuple[Example, ...]:
    """The rows that lose most against the baseline; without one, those that score worst."""
    rubric = record.rubric
    # What one unit of each column costs. A new violation outweighs all other scores together.
    costs = {name: -1.0 if is_higher else 1.0 for name, is_higher in rubric.scores.items()} or {"loss": 1.0}
    if rubric.perfect:
        costs[rubric.perfect] *= 2 * len(costs)
    is_weighted = rubric.reading is not None and rubric.reading.weight is not None
    columns = [f"{role}_{name}" for role in record.roles for name in costs] + ["weight"] * is_weighted
    harms, rows, start = np.empty(0), np.empty(0, np.int64), 0
    for chunk in record.chunks(columns):
        harm = np.zeros(len(chunk))
        for name, cost in costs.items():
            ours, *theirs = (chunk[f"{role}_{name}"] for role in record.roles)
            harm += cost * np.asarray((pc.subtract(ours, *theirs) if theirs else ours).fill_null(0))
        harm[np.isnan(harm)] = np.inf
        if is_weighted:
            harm *= np.asarray(chunk["weight"])
        floor = harms[-1] if len(harms) == N_EXAMPLES else 1e-12 if BASELINE in record.roles else -np.inf
        contenders = np.flatnonzero(harm > floor)
        harms, rows = np.concatenate([harms, harm[contenders]]), np.concatenate([rows, start + contenders])
        best = np.argsort(-harms, kind="stable")[:N_EXAMPLES]
        harms, rows, start = harms[best], rows[best], start + len(chunk)
    return tuple(_example(values, record) for values in record.rows(rows.tolist()))


def _example(values: dict[str, Any], record: ScoresFile) -> Example:
    row, reading = values.pop("row"), record.rubric.reading
    by_role = {}
    for role in record.roles:
        own = {
            name.removeprefix(f"{role}_"): values.pop(name)
            for name in list(values)
            if name.startswith(f"{role}_")
        }
        by_role[role] = {name: value for name, value in own.items() if value is not None}
        if reading is not None:
            _use_labels(by_role[role], reading, role)
    if "label" in values and reading is not None:
        values["target"] = values.pop("label")
    if reading is not None and reading.task == "ranking":  # the loss is the query's, not its first row's
        del values["target"]
    context = {name.removeprefix(CONTEXT): value for name, value in values.items()}
    return Example(row, context, by_role[CANDIDATE], by_role.get(BASELINE))


def _use_labels(own: dict[str, Any], reading: TabularTask, role: str) -> None:
    prediction: Any = own.get("prediction")
    classes = reading.classes
    if classes and own.get("decision") in range(len(classes)):
        own["decision"] = classes[int(own["decision"])]
    if reading.task == "ranking":
        own.pop("prediction", None)
    elif classes and reading.kinds[role] == "class_index" and prediction in range(len(classes)):
        own["prediction"] = classes[int(prediction)]
    elif classes and isinstance(prediction, list):
        likeliest = sorted(range(len(prediction)), key=lambda at: -prediction[at])[:3]
        own["prediction"] = {str(classes[at]): prediction[at] for at in likeliest}
