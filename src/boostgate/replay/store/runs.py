"""Recording a run from its start to its end, and telling when its process is gone."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from boostgate.errors import BoostgateError
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.outcome import Outcome, RunInfo
from boostgate.replay.store.author import author
from boostgate.replay.store.database import Database
from boostgate.replay.store.tables import runs
from boostgate.replay.store.wear import Trial, add_trial

HEARTBEAT_SECONDS = 20  # cheap for the database, and several fit in the silence below
SILENT_SECONDS = 180  # longer than a wait for the store's lock

ABANDONED = "Abandoned: the gate's process ended, or lost the database, before it stored a result."


def this_host() -> str:
    """A name for the space in which our process id means something; containers may share a host name."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def as_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)


def is_abandoned(run: Mapping[Any, Any]) -> bool:
    if run["status"] != "running":
        return False
    if run["host"] == this_host() and not _is_alive(run["pid"]):
        return True
    return (datetime.now(UTC) - as_utc(run["heartbeat_at"])).total_seconds() > SILENT_SECONDS


def _is_alive(pid: int) -> bool:
    if os.name != "posix":  # there, signal 0 is Ctrl-C
        return True
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


class RunRecord:
    """One row of our table, which `exp.offline_replay_results` follows in the same transaction."""

    def __init__(self, database: Database) -> None:
        self.id = str(uuid.uuid4())
        self.database = database
        self._author = author()

    def update(self, **columns: Any) -> list[str]:
        """Returns the reasons, if any, why `exp.offline_replay_results` has no row for the run."""
        with self.database.transaction() as connection:
            return _update(self.database, connection, self.id, columns)

    def mirror(self) -> list[str]:
        """Bring `exp.offline_replay_results` up to date, and return as `update` does."""
        return self.update(heartbeat_at=datetime.now(UTC))

    def complete(self, **columns: Any) -> list[str]:
        return self.update(status="completed", error_message=None, finished_at=datetime.now(UTC), **columns)

    def complete_with(self, result: Outcome) -> list[str]:
        document = result.to_dict()
        values = {name: document[name] for name in ("verdict", "n_rows", "metrics", "baseline_metrics")}
        return self.complete(**values, **_columns_of(result.run), suite=result.suite, result=document)

    def described(self, run: RunInfo, suite: str) -> RunInfo:
        """Store what is known before the replay. Returns it with what the store adds."""
        self.update(suite=suite, **_columns_of(run))
        return run.extended({"run_id": self.id, **self._author})

    def count_try(self, trial: Trial) -> int:
        """Which candidate this is on the holdout's rows, from 1."""
        with self.database.transaction() as connection:
            return add_trial(connection, self.id, trial)

    def start(self, columns: dict[str, Any]) -> None:
        now = datetime.now(UTC)
        process = {"host": this_host(), "pid": os.getpid(), "started_at": now, "heartbeat_at": now}
        process |= self._author
        with self.database.transaction() as connection:
            mark_abandoned(self.database, connection)
            connection.execute(runs.insert().values(id=self.id, status="running", **process, **columns))
            _update(self.database, connection, self.id, {"status": "running"})

    def fail(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            message = "Interrupted."
        else:
            message = one_line(error if isinstance(error, BoostgateError) else repr(error), limit=2000)
        columns: dict[str, Any] = {"error_message": message}
        with self.database.transaction() as connection:
            # A stored verdict stands, though a later step, such as tagging, broke.
            if connection.scalar(sa.select(runs.c.status).where(runs.c.id == self.id)) != "completed":
                columns |= {"status": "failed", "finished_at": datetime.now(UTC)}
            _update(self.database, connection, self.id, columns)

    def beat_until(self, stopped: threading.Event) -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(RunError), self.database.transaction() as connection:
                connection.execute(
                    runs.update().where(runs.c.id == self.id).values(heartbeat_at=datetime.now(UTC))
                )


def _columns_of(run: RunInfo) -> dict[str, Any]:
    return {name: value for name, value in run.provenance.items() if name in runs.c}


@contextlib.contextmanager
def recorded_run(database: Database, **columns: Any) -> Iterator[RunRecord]:
    """Record `running` now, and `failed` with the reason if the block raises."""
    record = RunRecord(database)
    record.start(columns)
    stopped = threading.Event()
    threading.Thread(
        target=record.beat_until, args=(stopped,), name="boostgate-heartbeat", daemon=True
    ).start()
    try:
        yield record
    except BaseException as error:
        with contextlib.suppress(RunError):  # without a database, the run will show as abandoned
            record.fail(error)
        raise
    finally:
        stopped.set()


def mark_abandoned(database: Database, connection: sa.Connection) -> None:
    for run in connection.execute(runs.select().where(runs.c.status == "running")).mappings().all():
        if is_abandoned(run):
            _update(database, connection, run["id"], {"status": "abandoned", "error_message": ABANDONED})


def abandoned_mlflow_runs(database: Database, among: Sequence[str]) -> list[str]:
    query = sa.select(runs.c.mlflow_run_id).where(
        runs.c.status == "abandoned", runs.c.mlflow_run_id.in_(among)
    )
    with database.transaction(write=False) as connection:
        return list(connection.scalars(query))


def _update(database: Database, connection: sa.Connection, run_id: str, columns: dict[str, Any]) -> list[str]:
    if not connection.execute(runs.update().where(runs.c.id == run_id).values(columns)).rowcount:
        raise RunError(f"The record of run {run_id} has disappeared from {database.name}.")
    run = connection.execute(runs.select().where(runs.c.id == run_id)).mappings().one()
    return database.exp.mirror(connection, run)
