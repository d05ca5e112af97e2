"""Moving an alias, so that the registry and the store never disagree unnoticed.

No transaction spans both. So a move is first stored as `pending`, and then made and marked `done` under the
store's write lock, which puts racing moves in turn. If its process dies in between, the pending row stays,
and whoever comes next completes or cancels it by what the alias says.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Protocol

import sqlalchemy as sa

from boostgate.errors import BoostgateError, ParameterError
from boostgate.replay.errors import RunError
from boostgate.replay.store.author import author
from boostgate.replay.store.database import Database
from boostgate.replay.store.policies import link_policy_version
from boostgate.replay.store.runs import as_utc
from boostgate.replay.store.standing import (
    Version,
    last_rollback,
    objection_to,
    rollback_text,
    signature,
    verdicts_on,
)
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

    def tag_promoted(self, version: str, override: str | None) -> None:
        """`override` says who set aside which refusal, and why."""

    def tag_rolled_back(self, version: str, objection: str) -> None: ...


@dataclass(frozen=True)
class Move:
    """Nothing moved if both versions are the same."""

    model_name: str
    alias: str
    from_version: str | None
    to_version: str | None
    run_id: str | None
    warnings: tuple[str, ...]
    overridden: str | None = None  # the refusal that was set aside


def promote(
    database: Database, alias: Alias, version: str, policy: str | None = None, override: str | None = None
) -> Move:
    """Give the alias to a version that has passed against its holder, or for the reason `override` to any."""
    if override is not None and not override.strip():
        raise ParameterError("--override needs a reason, which is recorded with your name.")

    def planned(connection: sa.Connection, holder: str | None) -> dict[str, Any]:
        plan = {"action": "promote", "to_version": version, "policy": policy, "override_reason": override}
        if holder == version:
            return plan
        try:
            return plan | {"run_id": _passing_run(connection, alias, version, holder)}
        except Refused as refusal:
            if override is None:
                raise Refused(f"{refusal} To go on regardless, give --override REASON.") from None
            return plan | {"overridden": str(refusal)}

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
        names = alias.model_name, alias.name, holder, plan["to_version"]
        move = Move(*names, plan.get("run_id"), tuple(warnings), plan.get("overridden"))
        row = {"model_name": alias.model_name, "alias": alias.name, "from_version": holder, **plan, **who}
        if holder == move.to_version:
            _link_policy(database, connection, row)
            return move
        row["started_at"] = datetime.now(UTC)
        insert = promotions.insert().values(status=PENDING, **row)
        row["id"] = connection.scalar(insert.returning(promotions.c.id))
    with database.transaction() as connection:
        now_held = alias.holder()
        _reconcile(database, connection, alias, now_held)
        is_ours = now_held == holder and row["id"] in [each.id for each in _moves(connection, alias, PENDING)]
        if is_ours:
            _complete(database, connection, alias, row)  # first, as a failure here can still be undone
            alias.move_to(move.to_version)
            move = replace(move, warnings=(*warnings, *_tag(alias, row)))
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
            _complete(database, connection, alias, move._asdict())
            return [
                f"A {'promotion' if move.action == 'promote' else 'rollback'} of {_label(alias)} was cut "
                f"short after it had moved the alias, which is {_place(holder)}. The store now has it.",
                *_tag(alias, move._asdict()),
            ]
    done = _moves(connection, alias, DONE)
    if done and done[0].to_version != holder:
        return [
            f"{_label(alias)} is {_place(holder)}, but the store last left it {_place(done[0].to_version)}: "
            "it was moved outside boostgate."
        ]
    return []


def _complete(database: Database, connection: sa.Connection, alias: Alias, move: Mapping[str, Any]) -> None:
    """Other pending moves started from a holder that is now gone."""
    connection.execute(promotions.update().where(promotions.c.id == move["id"]).values(status=DONE))
    connection.execute(_pending_of(move).values(status=CANCELLED))
    _link_policy(database, connection, move)
    name = move["model_name"]
    if move["action"] == "rollback":
        if not _holds_an_alias(connection, name, move["from_version"]):
            database.exp.change_status(connection, name, move["from_version"], "active", "deprecated")
    elif last_rollback(connection, _version(alias, move["to_version"])) is not None:
        database.exp.change_status(connection, name, move["to_version"], "deprecated", "active")


def _holds_an_alias(connection: sa.Connection, model_name: str, version: str) -> bool:
    """Taking `staging` from a version must not stop the policy that serves it as `champion`."""
    query = sa.select(promotions.c.alias, promotions.c.to_version).filter_by(
        model_name=model_name, status=DONE
    )
    moves = connection.execute(query.order_by(promotions.c.id))
    return version in {move.alias: move.to_version for move in moves}.values()


def _tag(alias: Alias, move: Mapping[str, Any]) -> list[str]:
    """Returns warnings: the alias has moved, so the store must record it whatever becomes of the tags."""
    try:
        if move["action"] == "rollback":
            version = Version(alias.model_name, move["from_version"])
            alias.tag_rolled_back(version.number, rollback_text(version, move))
        elif move.get("overridden"):
            override = f"{move['override_reason']} ({signature(move)}). Set aside: {move['overridden']}"
            alias.tag_promoted(move["to_version"], override)
        else:
            alias.tag_promoted(move["to_version"], None)
    except RunError as error:
        return [f"The version's tags are out of date. {error}"]
    return []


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


def _passing_run(connection: sa.Connection, alias: Alias, number: str, holder: str | None) -> str:
    """The run that allows a promotion. Raises `Refused` if there is none."""
    version = _version(alias, number)
    champion = None if holder is None else _version(alias, holder)
    judged = verdicts_on(connection, version, champion)
    objection = objection_to(connection, version, champion)
    against = "" if holder is None else f" against v{holder}, which holds the alias {alias.name!r}"
    if objection is not None:
        raise Refused(objection.text)
    if not judged:
        flag = "--no-baseline" if holder is None else f"--baseline_version {holder}"
        raise Refused(f"{version.label} has not been judged{against}. Run `boostgate replay` with {flag}.")
    if judged[0].verdict != "PASS":
        raise Refused(
            f"{version.label} has not passed{against}: its newest verdict is {judged[0].verdict} "
            f"(run {judged[0].id[:8]})."
        )
    return judged[0].id


def _version(alias: Alias, number: str) -> Version:
    return Version(alias.model_name, number, alias.registered_at(number))


def _label(alias: Alias) -> str:
    return f"{alias.model_name}@{alias.name}"


def _place(version: str | None) -> str:
    return "unset" if version is None else f"on v{version}"
