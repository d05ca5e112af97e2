"""Reading past runs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from boostgate.errors import ParameterError
from boostgate.replay.errors import RunError
from boostgate.replay.store.database import Database
from boostgate.replay.store.runs import ABANDONED, as_utc, is_abandoned, mark_abandoned
from boostgate.replay.store.tables import MEAL_PLAN_SCORES, runs

_PRIVATE = ("result", "host", "pid", "heartbeat_at")


def past_runs(
    database: Database, model_name: str | None = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """Runs as JSON values, newest first."""
    if database.is_missing_file:
        return []
    query = runs.select().order_by(runs.c.started_at.desc()).limit(limit)
    if model_name is not None:
        query = query.where(runs.c.model_name == model_name)
    with database.transaction(write=False) as connection:
        rows = connection.execute(query).mappings().all()

        @functools.cache
        def policy_version(name: str, version: str) -> int | None:
            found = database.exp.policy_versions(connection, name, version)
            return found[0].version if found else None

        entries = [_entry(row, policy_version(row["model_name"], row["model_version"])) for row in rows]
    if any(map(is_abandoned, rows)):
        with contextlib.suppress(RunError), database.transaction() as connection:  # a reader may not write
            mark_abandoned(database, connection)
    return entries


def trends(entries: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """How each judged metric went from version to version, oldest first. Only the same rows compare."""
    series: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for run in reversed(entries):
        for holdout in run.get("holdouts") or [run]:
            if run["model_version"] and holdout["metrics"]:
                own_rows = run["model_name"], holdout["dataset_sha256"]
                series.setdefault(own_rows, []).append({**run, **holdout})
    found = []
    for (name, _), own in series.items():
        judged = {metric: is_higher for run in own for metric, is_higher in run["judged_metrics"].items()}
        for metric, is_higher in judged.items():
            values = {run["model_version"]: run["metrics"].get(metric) for run in own}
            versions = sorted((each for each in values if values[each] is not None), key=int)
            if len(versions) > 1:
                trend = {"model_name": name, "dataset": own[0]["dataset"], "metric": metric}
                found.append(
                    trend | {"higher_is_better": is_higher, "values": {v: values[v] for v in versions}}
                )
    return found


def _entry(run: Mapping[Any, Any], policy_version: int | None) -> dict[str, Any]:
    entry = {name: value for name, value in run.items() if name not in _PRIVATE}
    for name in ("started_at", "finished_at"):
        entry[name] = entry[name] and as_utc(entry[name]).isoformat(timespec="seconds")
    if is_abandoned(run):
        entry |= {"status": "abandoned", "error_message": ABANDONED}
    result = run["result"] or {}
    return entry | {
        "reasons": result.get("reasons", []),
        "judged_metrics": _judged_metrics(result),
        "holdouts": [_holdout_entry(each) for each in result.get("holdouts", ())],
        "policy_version": policy_version,
        "is_better_than_baseline": run["verdict"] and run["verdict"] == "PASS",
    }


def _holdout_entry(result: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: result[name] for name in ("dataset", "verdict", "n_rows", "metrics", "baseline_metrics")
    } | {
        "dataset_sha256": result["provenance"]["dataset_sha256"],
        "judged_metrics": _judged_metrics(result),
    }


def _judged_metrics(result: Mapping[str, Any]) -> dict[str, bool]:
    """For each metric that has a rule, whether higher is better."""
    judged = {check["metric"] for check in result.get("checks", ())}
    compared = result.get("comparisons", ())
    return {each["metric"]: each["higher_is_better"] for each in compared if each["metric"] in judged}


def results_by_policy(
    database: Database, model_name: str | None = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """`exp.offline_replay_results` joined to its policy versions, whoever wrote it, highest version first."""
    if database.is_missing_file:
        return []
    with database.transaction(write=False) as connection:
        policies, versions, results = database.exp.policies, database.exp.versions, database.exp.results
        wanted = (*MEAL_PLAN_SCORES, "is_better_than_baseline", "status", "dataset_version", "mlflow_run_id")
        query = (
            sa.select(policies.c.name.label("policy"), versions.c.version)
            .add_columns(*(results.c[name] for name in wanted if name in results.c))
            .join_from(results, versions, versions.c.id == results.c.policy_version_id)
            .join(policies, policies.c.id == versions.c.policy_id)
            .order_by(
                versions.c.version.desc(), policies.c.name, results.c.get("created_at", results.c.id).desc()
            )
            .limit(limit)
        )
        if model_name is not None:
            query = query.where(versions.c.mlflow_model_name == model_name)
        rows = connection.execute(query).mappings().all()
    return [{name: float(v) if isinstance(v, Decimal) else v for name, v in row.items()} for row in rows]


def mlflow_run_of(database: Database, id_prefix: str) -> str:
    """The MLflow run that holds the scores of a completed run, given the start of either id."""
    matches: list[sa.Row] = []
    if not database.is_missing_file:
        ids = (column.startswith(id_prefix, autoescape=True) for column in (runs.c.id, runs.c.mlflow_run_id))
        with database.transaction(write=False) as connection:
            matches = list(
                connection.execute(sa.select(runs.c.status, runs.c.mlflow_run_id).where(sa.or_(*ids)))
            )
    if not matches:
        raise ParameterError(
            f"{id_prefix!r} is neither a file nor a run in {database.name}. See `boostgate history`."
        )
    if len(matches) > 1:
        raise ParameterError(
            f"{len(matches)} runs have an id that starts with {id_prefix!r}. Give more of it."
        )
    if matches[0].status != "completed":
        raise ParameterError(f"Run {id_prefix!r} has no scores: its status is {matches[0].status}.")
    if matches[0].mlflow_run_id is None:
        raise ParameterError(
            f"Run {id_prefix!r} is a comparison, which keeps scores only in a --scores file."
        )
    return matches[0].mlflow_run_id
