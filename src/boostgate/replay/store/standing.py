"""What a model version's past says against releasing it. `promote` and the registry's tags both go by this.

A verdict is normally replaced by the next one. Two things outlast a later PASS, as one can always find some
rows on which a bad model passes: a clear FAIL, and a rollback.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from boostgate.replay.store.runs import as_utc
from boostgate.replay.store.tables import promotions, runs
from boostgate.replay.store.wear import has_same_rows, trials_where


@dataclass(frozen=True)
class Version:
    """`registered_at`, in milliseconds, tells it from one of the same number whose model was deleted."""

    name: str
    number: str
    registered_at: int | None = None

    @property
    def label(self) -> str:
        return f"{self.name} v{self.number}"


@dataclass(frozen=True)
class Objection:
    """A reason that outlasts a PASS."""

    text: str
    failure: Mapping[str, Any] | None = None  # the stored result of a clear FAIL; None for a rollback


def verdicts_on(connection: sa.Connection, version: Version, champion: Version | None) -> list[sa.Row]:
    """Its replays against the champion, or without one all of them. The newest verdict comes first."""
    judged = _completed(connection, version)
    return [run for run in judged if run.model_version and _is_against(run, champion)]


def objection_to(connection: sa.Connection, version: Version, champion: Version | None) -> Objection | None:
    return clear_failure(connection, version, champion) or _rollback(connection, version, champion)


def clear_failure(connection: sa.Connection, version: Version, champion: Version | None) -> Objection | None:
    """The newest against this champion, on any rows. A violated constraint counts against any champion."""
    for run in _completed(connection, version):
        failed = [each for each in holdout_results(run.result) if each.get("verdict") == "FAIL"]
        for each in failed:
            if _violates_constraint(each) or (_is_against(run, champion) and _is_beyond_chance(each)):
                reason = "".join(f": {text.rstrip('.')}" for text in each.get("reasons", [])[:1])
                text = f"{version.label} has a clear FAIL on {each['dataset']} (run {run.id[:8]}){reason}."
                return Objection(text, run.result)
    return None


def holdout_results(result: Mapping[str, Any] | None) -> list[Mapping[str, Any]]:
    """A stored result, as one for each of its holdouts."""
    return [] if result is None else result.get("holdouts") or [result]


def _failed_checks(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [check for check in result.get("checks", ()) if check["verdict"] == "FAIL"]


def _violates_constraint(result: Mapping[str, Any]) -> bool:
    return any(check["kind"] == "zero_violations" for check in _failed_checks(result))


def _is_beyond_chance(result: Mapping[str, Any]) -> bool:
    """Read from the stored figures, so that the runs of earlier releases count too."""
    if any(each["status"] == "worse" for each in result.get("slices", ())):  # only significant ones are
        return True
    return any(map(_misses_clearly, _failed_checks(result)))


def _misses_clearly(check: Mapping[str, Any]) -> bool:
    if check["estimate"] is None:  # the candidate's outputs were not finite
        return True
    if check["interval"] is None or check["limit"] is None:
        return False
    low, high = check["interval"]  # an end that is not finite is stored as None
    return (low is not None and low > check["limit"]) or (high is not None and high < check["limit"])


def last_rollback(connection: sa.Connection, version: Version) -> sa.Row | None:
    """The newest that took any alias from it."""
    query = promotions.select().filter_by(
        action="rollback", status="done", model_name=version.name, from_version=version.number
    )
    move = connection.execute(query.order_by(promotions.c.id.desc())).first()
    if move is None or 1000 * as_utc(move.started_at).timestamp() < (version.registered_at or 0):
        return None
    return move


def rollback_text(version: Version, move: Mapping[str, Any]) -> str:
    return (
        f"{version.label} was rolled back {signature(move)}, and needs a newer PASS on rows that had not "
        "judged it before."
    )


def signature(move: Mapping[str, Any]) -> str:
    """Who made a move, and when."""
    return f"by {move['started_by'] or 'an unknown user'} at {as_utc(move['started_at']):%Y-%m-%d %H:%M} UTC"


def _rollback(connection: sa.Connection, version: Version, champion: Version | None) -> Objection | None:
    """The rows that judged it before missed whatever went wrong. One new holdout among several is enough."""
    move = last_rollback(connection, version)
    if move is None:
        return None
    moment = as_utc(move.started_at)
    before = [run.id for run in _completed(connection, version) if as_utc(run.started_at) < moment]
    judged = verdicts_on(connection, version, champion)
    passed_since = [run.id for run in judged if run.verdict == "PASS" and run.id not in before]
    used = trials_where(connection, runs.c.id.in_(before))
    for trial in trials_where(connection, runs.c.id.in_(passed_since)):
        if not any(has_same_rows(each, trial) for each in used):
            return None
    return Objection(rollback_text(version, move._asdict()))


def _completed(connection: sa.Connection, version: Version) -> list[sa.Row]:
    """Newest first. `compare` records a version under its label, and its failures count too."""
    is_replayed = (runs.c.model_name == version.name) & (runs.c.model_version == version.number)
    is_compared = (runs.c.model_name == version.label) & (runs.c.model_version == "")
    query = runs.select().where(runs.c.status == "completed", is_replayed | is_compared)
    judged = connection.execute(query.order_by(runs.c.finished_at.desc()))
    return [run for run in judged if _is_same_registration(run, "candidate", version)]


def _is_against(run: sa.Row, champion: Version | None) -> bool:
    if champion is None:
        return True
    names = ((champion.name, champion.number), (champion.label, ""))
    is_named = (run.baseline_model_name, run.baseline_version) in names
    return is_named and _is_same_registration(run, "baseline", champion)


def _is_same_registration(run: sa.Row, role: str, version: Version) -> bool:
    stored = (run.result or {}).get("provenance", {}).get(f"{role}_registered_at")
    return stored is None or stored == version.registered_at
