"""The `exp` tables, used as they are found: they may lack columns of ours, and have others."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from boostgate.errors import ParameterError
from boostgate.replay.store.tables import MEAL_PLAN_SCORES

_NEEDED = {
    "policies": ("id", "name"),
    "policy_versions": ("id", "policy_id", "version", "mlflow_model_name", "mlflow_model_version"),
    "offline_replay_results": ("id", "policy_version_id"),
}


class ExpTables:
    def __init__(self, connection: sa.Connection, schema: str | None) -> None:
        self.policies, self.versions, self.results = (_reflect(connection, schema, name) for name in _NEEDED)

    def policy_versions(
        self, connection: sa.Connection, name: str | None, version: str | None
    ) -> list[sa.Row]:
        """The policy versions that stand for a model version, newest first."""
        if name is None:
            return []
        columns = self.versions.c
        query = sa.select(self.versions).where(
            columns.mlflow_model_name == name, sa.cast(columns.mlflow_model_version, sa.Text) == version
        )
        return list(connection.execute(query.order_by(columns.version.desc(), columns.id)))

    def change_status(self, connection: sa.Connection, name: str, version: str, old: str, new: str) -> None:
        """Of those policy versions of a model version that have the status `old`."""
        if "status" in self.versions.c:
            ids = [each.id for each in self.policy_versions(connection, name, version) if each.status == old]
            connection.execute(self.versions.update().where(self.versions.c.id.in_(ids)).values(status=new))

    def mirror(self, connection: sa.Connection, run: Mapping[Any, Any]) -> list[str]:
        """Make `offline_replay_results` agree with one of our runs. Returns why it can't, if so."""
        versions = self.policy_versions(connection, run["model_name"], run["model_version"])
        if not versions:
            return []
        baselines = self.policy_versions(connection, run["baseline_model_name"], run["baseline_version"])
        notes = []
        for version in versions:
            baseline = min(baselines, key=lambda b: b.policy_id != version.policy_id, default=None)
            row = _result_row(run, str(version.id), str(baseline.id) if baseline else None)
            if lacking := self._write_result(connection, row):
                notes.append(f"exp.offline_replay_results has no row for this run: it requires {lacking}.")
        return notes

    def _write_result(self, connection: sa.Connection, row: dict[str, Any]) -> str:
        values = fitted(self.results, row)
        if "status" not in values and row["status"] != "completed":
            return "a completed run"  # it would pass for a result
        if lacking := [column.name for column in self.results.c if _is_lacking(column, values)]:
            return ", ".join(lacking)
        changes = {name: value for name, value in values.items() if name != "id"}
        this_row = self.results.c.id == values["id"]
        if not connection.execute(self.results.update().where(this_row).values(changes)).rowcount:
            connection.execute(self.results.insert().values(values))
        return ""


def fitted(table: sa.Table, row: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the table has columns for. Where it refuses a null, its own default applies."""
    now = datetime.now(UTC)
    values = {"created_at": now, "updated_at": now, **row}
    return {
        column.name: _as_column_type(column, values[column.name])
        for column in table.c
        if column.name in values and (values[column.name] is not None or column.nullable)
    }


def _as_column_type(column: sa.Column, value: Any) -> Any:
    if isinstance(column.type, sa.Uuid) and isinstance(value, str):
        return uuid.UUID(value)
    if isinstance(column.type, sa.Integer) and isinstance(value, str):
        return int(value)
    if isinstance(column.type, sa.String) and column.type.length and isinstance(value, str):
        # A path differs from its neighbours at the end.
        return (
            value[-column.type.length :] if column.name == "dataset_version" else value[: column.type.length]
        )
    return value


def _is_lacking(column: sa.Column, values: Mapping[str, Any]) -> bool:
    return column.name not in values and not column.nullable and column.server_default is None


def _result_row(run: Mapping[Any, Any], version_id: str, baseline_id: str | None) -> dict[str, Any]:
    is_completed = run["status"] == "completed"
    metrics = run["metrics"] or {}
    return {
        # Derived, so that writing the same run again updates its row.
        "id": str(uuid.uuid5(uuid.UUID(run["id"]), version_id)),
        "created_at": run["started_at"],
        "policy_version_id": version_id,
        "dataset_version": run["dataset"],
        "mlflow_run_id": run["mlflow_run_id"],
        **{name: _six_places(metrics.get(name)) for name in MEAL_PLAN_SCORES},
        "baseline_version_id": baseline_id,
        "is_better_than_baseline": run["verdict"] == "PASS" if is_completed else None,
        "status": "failed" if run["status"] == "abandoned" else run["status"],
        "error_message": run["error_message"],
    }


def _six_places(score: float | None) -> float | None:
    if score is None or not abs(score) < 9999:
        return None
    # One violation in ten million rows must not read as none.
    return min(round(score, 6), 0.999999) if score < 1 else round(score, 6)


def _reflect(connection: sa.Connection, schema: str | None, name: str) -> sa.Table:
    # It warns of others' columns whose types it doesn't know.
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
        table = sa.Table(name, sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)
    if missing := [column for column in _NEEDED[name] if column not in table.c]:
        raise ParameterError(
            f"Table {table.fullname} has no column {missing[0]!r}. Add it, or use another database."
        )
    return table
