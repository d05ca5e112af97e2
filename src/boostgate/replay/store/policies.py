"""Policy versions: the link from a model version to the `exp` tables."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from boostgate.errors import ParameterError
from boostgate.replay.store.database import Database
from boostgate.replay.store.exp import ExpTables, fitted
from boostgate.replay.store.runs import mark_abandoned
from boostgate.replay.store.standing import Version, objection_to, verdicts_on
from boostgate.replay.store.tables import runs


@dataclass(frozen=True)
class PolicyVersion:
    id: str
    policy: str
    version: int
    is_new: bool
    n_runs: int  # earlier runs that now have their row


def check_policy_name(policy: str | None) -> None:
    if policy is not None and not policy.strip():
        raise ParameterError("The policy needs a name.")


def failure_warning(database: Database, version: Version) -> str | None:
    """For a version whose newest verdict is not PASS, or against which more stands."""
    with database.transaction(write=False) as connection:
        judged = verdicts_on(connection, version, None)
        objection = objection_to(connection, version, None)
    if judged and judged[0].verdict != "PASS":
        finding = (
            f"{version.label} has not passed the gate: its newest verdict is {judged[0].verdict} "
            f"(run {judged[0].id[:8]})."
        )
    elif objection is not None:
        finding = objection.text
    else:
        return None
    return f"{finding} Experiments can use its policy version all the same."


def missing_policy_note(database: Database, model_name: str, model_version: str) -> str | None:
    """For a version without a policy version, in a store where others have one."""
    with database.transaction(write=False) as connection:
        are_used = connection.scalar(sa.select(database.exp.versions.c.id).limit(1)) is not None
        if not are_used or database.exp.policy_versions(connection, model_name, model_version):
            return None
    return (
        f"{model_name} v{model_version} has no policy version, so exp.offline_replay_results has no row for "
        "this run. `replay --policy` creates one on PASS, and `boostgate policy add` fills it in."
    )


def add_policy_version(
    database: Database,
    policy: str,
    model_name: str,
    model_version: str,
    version: int | None = None,
    config_defaults: Mapping[str, Any] | None = None,
) -> PolicyVersion:
    """Register a model version under a policy, and back-fill its runs. Doing so twice changes nothing."""
    with database.transaction() as connection:
        return link_policy_version(
            database, connection, policy, model_name, model_version, version, config_defaults
        )


def link_policy_version(
    database: Database,
    connection: sa.Connection,
    policy: str,
    model_name: str,
    model_version: str,
    version: int | None = None,
    config_defaults: Mapping[str, Any] | None = None,
) -> PolicyVersion:
    """`add_policy_version`, within the caller's transaction."""
    exp = database.exp
    policy_id = _policy_id(exp, connection, policy)
    siblings = connection.execute(exp.versions.select().where(exp.versions.c.policy_id == policy_id)).all()
    existing = _existing_version(siblings, policy, (model_name, model_version), version)
    if existing is not None and config_defaults not in (None, getattr(existing, "config_defaults", None)):
        raise ParameterError(
            f"Version {existing.version} of policy {policy!r} has other defaults. Give a new --version."
        )
    row: dict[str, Any] = {
        "id": str(existing.id if existing else uuid.uuid4()),
        "policy_id": str(policy_id),
        "version": existing.version if existing else version or max([0, *(s.version for s in siblings)]) + 1,
        "mlflow_model_name": model_name,
        "mlflow_model_version": model_version,
        "config_defaults": dict(config_defaults or {}),
        "status": "active",
    }
    if existing is None:
        connection.execute(exp.versions.insert().values(fitted(exp.versions, row)))
    mark_abandoned(database, connection)
    n_runs = _back_fill(exp, connection, model_name, model_version)
    return PolicyVersion(row["id"], policy, row["version"], existing is None, n_runs)


def list_policy_versions(database: Database) -> list[dict[str, Any]]:
    if database.is_missing_file:
        return []
    with database.transaction(write=False) as connection:
        policies, versions = database.exp.policies, database.exp.versions
        wanted = ("version", "mlflow_model_name", "mlflow_model_version", "status")
        query = (
            sa.select(
                policies.c.name.label("policy"), *(versions.c[name] for name in wanted if name in versions.c)
            )
            .join_from(versions, policies, policies.c.id == versions.c.policy_id)
            .order_by(policies.c.name, versions.c.version)
        )
        return [dict(row) for row in connection.execute(query).mappings()]


def _policy_id(exp: ExpTables, connection: sa.Connection, name: str) -> Any:
    query = sa.select(exp.policies.c.id).where(exp.policies.c.name == name)
    if connection.scalar(query) is None:
        connection.execute(
            exp.policies.insert().values(fitted(exp.policies, {"id": str(uuid.uuid4()), "name": name}))
        )
    return connection.scalar(query)


def _existing_version(
    siblings: Any, policy: str, model: tuple[str, str], version: int | None
) -> sa.Row | None:
    for sibling in siblings:
        is_same_model = (sibling.mlflow_model_name, str(sibling.mlflow_model_version)) == model
        if is_same_model and version in (None, sibling.version):
            return sibling
        if sibling.version == version:
            raise ParameterError(
                f"Version {version} of policy {policy!r} already stands for {sibling.mlflow_model_name} "
                f"v{sibling.mlflow_model_version}. Leave --version out to take the next number."
            )
    return None


def _back_fill(exp: ExpTables, connection: sa.Connection, name: str, version: str) -> int:
    """Runs that had the version as their baseline are rewritten too: they gain its id."""
    as_candidate = (runs.c.model_name == name) & (runs.c.model_version == version)
    as_baseline = (runs.c.baseline_model_name == name) & (runs.c.baseline_version == version)
    for run in connection.execute(runs.select().where(as_baseline)).mappings().all():
        exp.mirror(connection, run)
    own_runs = connection.execute(runs.select().where(as_candidate)).mappings().all()
    return sum(not exp.mirror(connection, run) for run in own_runs)
