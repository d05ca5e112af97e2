"""Moving an alias, so that the registry and the store never disagree unnoticed.

No transaction spans both. So a move is first stored as `pending`, and then made and marked `done` under the
store's write lock, which puts racing moves in turn. If its process dies in between, the pending row stays,
and whoever comes next completes or cancels it by what the alias says.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

import sqlalchemy as sa

from boostgate.errors import BoostgateError
from boostgate.replay.store.author import author
from boostgate.replay.store.database import Database
from boostgate.replay.store.policies import link_policy_version
from boostgate.replay.store.runs import as_utc, completed_runs
from boostgate.replay.store.tables import promotions

PENDING, DONE, CANCELLED = "pending", "done", "cancelled"


class Refused(BoostgateError):
    """The evidence doesn't allow the move."""

    exit_code = 1


class Alias(Protocol):
    """An alias of a registered model."""

    @property
    def model_name(self) -> str: ...

    @property
    def name(self) -> str: ...

    def holder(self) -> str | None: ...

    def move_to(self, version: str | None) -> None:
        """None removes the alias."""

    def registered_at(self, version: str) -> int | None:
        """Tells a version from an earlier one of the same number, whose model was deleted."""


@dataclass(frozen=True)
class Move:
    """Nothing moved if both versions are the same."""

    model_name: str
    alias: str
    from_version: str | None
    to_version: str | None
    run_id: str | None
    warnings: tuple[str, ...]


def promote(database: Database, alias: Alias, version: str, policy: str | None = None) -> Move:
    """Give the alias to a version whose newest verdict against the alias's holder is PASS."""

    def planned(connection: sa.Connection, holder: str | None) -> dict[str, Any]:
        run_id = None if holder == version else _passing_run(connection, alias, version, holder)
        return {"action": "promote", "to_version": version, "run_id": run_id, "policy": policy}

    return _move(database, alias, planned)


def rollback(database: Database, alias: Alias) -> Move:
    """Undo the newest promotion that still stands."""

    def planned(connection: sa.Connection, holder: str | None) -> dict[str, Any]:
        moves = _moves(connection, alias, DONE)
        undone = {move.undoes for move in moves}
        last = next((move for move in moves if move.action == "promote" and move.id not in undone), None)
        if last is None:
            raise Refused(f"{database.name} has no promotion of {_label(alias)} to undo.")
        if last.to_version != holder:
            raise Refused(
                f"The last promotion gave {_label(alias)} to v{last.to_version}, but it is now "
                f"{_place(holder)}: it was moved outside boostgate. Move it back the same way."
            )
        return {"action": "rollback", "to_version": last.from_version, "undoes": last.id}

    # Running a killed rollback again must complete it, not go back a further step.
    with database.transaction() as connection:
        cut_short = _moves(connection, alias, PENDING)
        holder = alias.holder()
        made = next((move for move in cut_short if move.to_version == holder), None)
        if made is not None and made.action == "rollback":
            warnings = _reconcile(database, connection, alias, holder)
            return Move(alias.model_name, alias.name, made.from_version, holder, None, tuple(warnings))
    return _move(database, alias, planned)


def check_alias(database: Database, alias: Alias) -> list[str]:
    """Complete a move that was cut short, and say how the registry and the store differed."""
    with database.transaction() as connection:
        return _reconcile(database, connection, alias, alias.holder())


def past_moves(
    database: Database, model_name: str | None = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """As JSON values, newest first."""
    if database.is_missing_file:
        return []
    query = promotions.select().order_by(promotions.c.id.desc()).limit(limit)
    if model_name is not None:
        query = query.where(promotions.c.model_name == model_name)
    with database.transaction(write=False) as connection:
        rows = connection.execute(query).mappings().all()
    return [{**row, "started_at": as_utc(row["started_at"]).isoformat(timespec="seconds")} for row in rows]


def _move(
    database: Database, alias: Alias, planned: Callable[[sa.Connection, str | None], dict[str, Any]]
) -> Move:
    warnings, who = check_alias(database, alias), author()  # a transaction of its own outlives a refusal
    with database.transaction() as connection:
        holder = alias.holder()
        try:
            plan = planned(connection, holder)
        except Refused as refusal:
            raise Refused(" ".join([str(refusal), *warnings])) from None
        move = Move(
            alias.model_name, alias.name, holder, plan["to_version"], plan.get("run_id"), (*warnings,)
        )
        row = {"model_name": alias.model_name, "alias": alias.name, "from_version": holder, **plan, **who}
        if holder == move.to_version:
            _link_policy(database, connection, row)
            return move
        insert = promotions.insert().values(status=PENDING, started_at=datetime.now(UTC), **row)
        row["id"] = connection.scalar(insert.returning(promotions.c.id))
    with database.transaction() as connection:
        now_held = alias.holder()
        _reconcile(database, connection, alias, now_held)
        is_ours = now_held == holder and row["id"] in [each.id for each in _moves(connection, alias, PENDING)]
        if is_ours:
            _complete(database, connection, row)  # first, as a failure here can still be undone
            alias.move_to(move.to_version)
        else:
            connection.execute(_pending_of(row).where(promotions.c.id == row["id"]).values(status=CANCELLED))
            if now_held == move.to_version:
                _link_policy(database, connection, row)
    if not is_ours and now_held != move.to_version:
        raise Refused(
            f"{_label(alias)} was moved meanwhile, and is now {_place(now_held)}. Nothing was changed."
        )
    return move


def _reconcile(database: Database, connection: sa.Connection, alias: Alias, holder: str | None) -> list[str]:
    for move in _moves(connection, alias, PENDING):
        if move.to_version == holder:
            _complete(database, connection, move._asdict())
            return [
                f"A {'promotion' if move.action == 'promote' else 'rollback'} of {_label(alias)} was cut "
                f"short after it had moved the alias, which is {_place(holder)}. The store now has it."
            ]
    done = _moves(connection, alias, DONE)
    if done and done[0].to_version != holder:
        return [
            f"{_label(alias)} is {_place(holder)}, but the store last left it {_place(done[0].to_version)}: "
            "it was moved outside boostgate."
        ]
    return []


def _complete(database: Database, connection: sa.Connection, move: Mapping[str, Any]) -> None:
    """Other pending moves started from a holder that is now gone."""
    connection.execute(promotions.update().where(promotions.c.id == move["id"]).values(status=DONE))
    connection.execute(_pending_of(move).values(status=CANCELLED))
    _link_policy(database, connection, move)


def _pending_of(move: Mapping[str, Any]) -> sa.Update:
    same = (promotions.c[name] == move[name] for name in ("model_name", "alias"))
    return promotions.update().where(promotions.c.status == PENDING, *same)


def _link_policy(database: Database, connection: sa.Connection, move: Mapping[str, Any]) -> None:
    if move.get("policy"):
        link_policy_version(database, connection, move["policy"], move["model_name"], move["to_version"])


def _moves(connection: sa.Connection, alias: Alias, status: str) -> list[sa.Row]:
    """Newest first."""
    query = promotions.select().filter_by(model_name=alias.model_name, alias=alias.name, status=status)
    return list(connection.execute(query.order_by(promotions.c.id.desc())))


def _passing_run(connection: sa.Connection, alias: Alias, version: str, holder: str | None) -> str:
    name = alias.model_name
    judged = completed_runs(connection, name, version)
    versions = {"candidate": version}
    if holder is not None:
        judged = [run for run in judged if (run.baseline_model_name, run.baseline_version) == (name, holder)]
        versions["baseline"] = holder
    for role, number in versions.items():
        key, moment = f"{role}_registered_at", alias.registered_at(number)
        judged = [
            run for run in judged if (run.result or {}).get("provenance", {}).get(key, moment) == moment
        ]
    against = "" if holder is None else f" against v{holder}, which holds the alias {alias.name!r}"
    if not judged:
        flag = "--no-baseline" if holder is None else f"--baseline_version {holder}"
        raise Refused(f"{name} v{version} has not been judged{against}. Run `boostgate replay` with {flag}.")
    if judged[0].verdict != "PASS":
        raise Refused(
            f"{name} v{version} has not passed{against}: its newest verdict is {judged[0].verdict} "
            f"(run {judged[0].id[:8]})."
        )
    return judged[0].id


def _label(alias: Alias) -> str:
    return f"{alias.model_name}@{alias.name}"


def _place(version: str | None) -> str:
    return "unset" if version is None else f"on v{version}"
