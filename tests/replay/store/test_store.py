"""The same tests on SQLite and on Postgres."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from boostgate.errors import ParameterError
from boostgate.replay import RunError
from boostgate.replay.store import runs as runs_module
from boostgate.replay.store import tables
from boostgate.replay.store.database import Database, database_url
from boostgate.replay.store.history import mlflow_run_of, past_runs, results_by_policy, trends
from boostgate.replay.store.policies import add_policy_version, list_policy_versions, missing_policy_note
from boostgate.replay.store.promotions import past_moves
from boostgate.replay.store.runs import recorded_run
from boostgate.replay.store.wear import Trial
from tests.replay.postgres import PASSWORD, sql

SCORES = dict(zip(tables.MEAL_PLAN_SCORES, (0.872, 1.0, 0.921, 0.834, 0.756), strict=True))
PLATFORM_QUERY = """
    SELECT pv.version, r.plan_alignment_score, r.constraint_respect_score, r.is_better_than_baseline
    FROM exp.offline_replay_results r
    JOIN exp.policy_versions pv ON pv.id = r.policy_version_id
    ORDER BY pv.version DESC;
"""
EXISTING_TABLES = """
    CREATE SCHEMA exp;
    CREATE TYPE exp.state AS ENUM ('running', 'completed', 'failed');
    CREATE TABLE exp.policies (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(), name varchar(100) UNIQUE NOT NULL,
        owner text NOT NULL DEFAULT 'platform', created_at timestamptz NOT NULL);
    CREATE TABLE exp.policy_versions (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(), policy_id uuid NOT NULL REFERENCES exp.policies,
        version int NOT NULL, mlflow_model_name varchar(255), mlflow_model_version varchar(50),
        config_defaults jsonb NOT NULL DEFAULT '{}', status varchar(20) NOT NULL DEFAULT 'active');
    CREATE TABLE exp.offline_replay_results (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
        policy_version_id uuid NOT NULL REFERENCES exp.policy_versions,
        dataset_version varchar(100) NOT NULL, mlflow_run_id varchar(100),
        plan_alignment_score decimal(10,6), constraint_respect_score decimal(10,6),
        edit_distance_score decimal(10,6), diversity_score decimal(10,6), leftovers_score decimal(10,6),
        baseline_version_id uuid REFERENCES exp.policy_versions,
        is_better_than_baseline boolean NOT NULL DEFAULT false,
        status exp.state NOT NULL, error_message text);
    INSERT INTO exp.policies (name, created_at) VALUES ('planning', now());
    INSERT INTO exp.policy_versions (policy_id, version, mlflow_model_name, mlflow_model_version)
        SELECT id, 7, 'planner', '3' FROM exp.policies;
    INSERT INTO exp.offline_replay_results (policy_version_id, dataset_version, plan_alignment_score, status)
        SELECT id, 'old', 0.5, 'completed' FROM exp.policy_versions;
"""


def start(database, version="4", name="planner"):
    return recorded_run(
        database,
        model_name=name,
        model_version=version,
        baseline_model_name=name,
        baseline_version="3",
        dataset="/d",
    )


def store(database, version="4", verdict="PASS", name="planner", **scores):
    with start(database, version, name) as record:
        return record.complete(verdict=verdict, metrics=SCORES | scores, mlflow_run_id=f"abc{version}")


def exp_rows(database):
    with database.transaction(write=False) as connection:
        return connection.execute(database.exp.results.select()).all()


def test_migrations_give_the_tables_that_the_code_expects(db):
    with Database(db).transaction() as connection:
        options = {"include_name": lambda name, kind, _: kind != "table" or name in tables.OURS.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.OURS) == []
        assert connection.exec_driver_sql("SELECT * FROM boostgate_revision").scalar() == tables.REVISION


def test_a_run_without_a_policy_version_is_ours_alone_and_says_so_where_policies_are_used(db):
    database = Database(db)
    assert store(database) == exp_rows(database) == list_policy_versions(database) == []
    (run,) = past_runs(database)
    assert missing_policy_note(database, "planner", "4") is None
    add_policy_version(database, "planning", "planner", "3")
    assert "planner v4 has no policy version" in missing_policy_note(database, "planner", "4")
    assert missing_policy_note(database, "planner", "3") is None
    assert (run["status"], run["verdict"], run["metrics"], run["policy_version"]) == (
        "completed",
        "PASS",
        SCORES,
        None,
    )


def test_the_exp_row_follows_a_run_from_running_to_completed(db):
    database = Database(db)
    baseline, candidate = (add_policy_version(database, "planning", "planner", v) for v in "34")
    with start(database) as record:
        assert [(row.status, row.is_better_than_baseline) for row in exp_rows(database)] == [
            ("running", None)
        ]
        assert record.complete(verdict="PASS", metrics=SCORES, mlflow_run_id="abc") == []
    (row,) = exp_rows(database)
    assert (str(row.policy_version_id), str(row.baseline_version_id)) == (candidate.id, baseline.id)
    assert (row.status, row.is_better_than_baseline, row.dataset_version) == ("completed", True, "/d")
    assert {name: float(getattr(row, name)) for name in SCORES} == SCORES


@pytest.mark.parametrize("verdict", ["FAIL", "INCONCLUSIVE"])
def test_only_a_pass_is_better_and_one_violation_never_rounds_away(db, verdict):
    database = Database(db)
    add_policy_version(database, "planning", "planner", "4")
    store(database, verdict=verdict, constraint_respect_score=1 - 1e-7)
    (row,) = results_by_policy(database)
    assert (row["is_better_than_baseline"], row["constraint_respect_score"]) == (False, 0.999999)


def test_a_failure_is_recorded_without_passwords_or_null_bytes(db):
    database = Database(db)
    add_policy_version(database, "planning", "planner", "4")
    with pytest.raises(RunError), start(database):
        raise RunError("no answer\0 from http://me:p@ss@host/x")
    (row,) = exp_rows(database)
    assert (row.status, row.error_message) == ("failed", "no answer from http://me:***@host/x")
    assert past_runs(database)[0]["status"] == "failed"


def test_a_stored_verdict_outlives_a_later_error(db):
    database = Database(db)

    def break_after_storing():
        with start(database) as record:
            record.complete(verdict="PASS", metrics=SCORES)
            raise RunError("could not tag")

    with pytest.raises(RunError):
        break_after_storing()
    (run,) = past_runs(database)
    assert (run["status"], run["verdict"], run["error_message"]) == ("completed", "PASS", "could not tag")


def test_a_policy_version_fills_in_earlier_runs_once(db):
    database = Database(db)
    store(database, verdict="FAIL")
    store(database)
    store(database, version="5")
    first, again = (add_policy_version(database, "planning", "planner", "4") for _ in range(2))
    assert (first.version, first.is_new, first.n_runs, again.id, again.is_new) == (
        1,
        True,
        2,
        first.id,
        False,
    )
    assert sorted(row.is_better_than_baseline for row in exp_rows(database)) == [False, True]
    assert [row.baseline_version_id for row in exp_rows(database)] == [None, None]
    baseline = add_policy_version(database, "planning", "planner", "3")
    assert [str(row.baseline_version_id) for row in exp_rows(database)] == [baseline.id] * 2
    with pytest.raises(ParameterError, match="already stands for planner v4"):
        add_policy_version(database, "planning", "planner", "5", version=1)
    with pytest.raises(ParameterError, match="other defaults"):
        add_policy_version(database, "planning", "planner", "4", config_defaults={"k": 1})


def test_history_is_ordered_filtered_and_takes_names_as_text(db):
    database = Database(db)
    name = "x'; DROP TABLE boostgate_runs; --"
    for version, model in (("5", "planner"), ("4", "planner"), ("1", name)):
        add_policy_version(database, model, model, version, version=int(version))
        store(database, version, name=model)
    assert [run["model_version"] for run in past_runs(database)] == ["1", "4", "5"]
    assert [run["policy_version"] for run in past_runs(database, name)] == [1]
    assert [row["version"] for row in results_by_policy(database, "planner")] == [5, 4]
    assert mlflow_run_of(database, past_runs(database, limit=1)[0]["id"][:8]) == "abc1"
    with pytest.raises(ParameterError, match="neither a file nor a run"):
        mlflow_run_of(database, "%")


def test_four_first_users_at_once(db):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda v: (add_policy_version(Database(db), "p", "planner", v), store(Database(db), v)),
                "4567",
            )
        )
    assert [row["version"] for row in results_by_policy(Database(db))] == [4, 3, 2, 1]


def test_a_killed_run_shows_as_abandoned_in_both_tables(db):
    database = Database(db)
    add_policy_version(database, "planning", "planner", "4")
    store(database)
    script = (
        "import os, sys; from boostgate.replay.store import database, runs\n"
        "db = database.Database(sys.argv[1])\n"
        "with runs.recorded_run(db, model_name='planner', model_version='4', dataset='d'):\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, db], check=False).returncode == -signal.SIGKILL
    assert [run["status"] for run in past_runs(database)] == ["abandoned", "completed"]
    assert sorted(row.status for row in exp_rows(database)) == ["completed", "failed"]


def test_a_run_elsewhere_is_abandoned_only_once_it_falls_silent(db, monkeypatch):
    database = Database(db)
    long_ago = datetime.now(UTC) - timedelta(hours=1)
    with start(database) as record:
        record.update(host="elsewhere", pid=2**22 + 1)
        assert past_runs(database)[0]["status"] == "running"
        record.update(heartbeat_at=long_ago)
        assert past_runs(database)[0]["status"] == "abandoned"
        record.complete(verdict="PASS")  # it was only asleep
    assert (past_runs(database)[0]["status"], past_runs(database)[0]["error_message"]) == ("completed", None)

    monkeypatch.setattr(runs_module, "HEARTBEAT_SECONDS", 0.01)
    with start(database) as record:
        record.update(heartbeat_at=long_ago)
        for _ in range(500):
            with database.transaction(write=False) as connection:
                if not connection.execute(
                    tables.runs.select().where(
                        tables.runs.c.id == record.id, tables.runs.c.heartbeat_at == long_ago
                    )
                ).all():
                    break
            time.sleep(0.02)
        assert past_runs(database)[0]["status"] == "running"


def test_a_newer_database_is_refused(db):
    with Database(db).transaction() as connection:
        connection.execute(sa.text("UPDATE boostgate_revision SET version_num = '9999'"))
    with pytest.raises(ParameterError, match="Upgrade boostgate"):
        past_runs(Database(db))


def test_the_platforms_query_runs_as_written(postgres):
    url = postgres.empty_database()
    for version, verdict in (("4", "PASS"), ("5", "FAIL")):
        add_policy_version(Database(url), "planning", "planner", version)
        store(Database(url), version, verdict)
    assert sql(url, PLATFORM_QUERY) == [(2, Decimal("0.872"), 1, False), (1, Decimal("0.872"), 1, True)]


def test_existing_exp_tables_are_used_as_they_are(postgres):
    url = postgres.empty_database()
    sql(url, EXISTING_TABLES)
    layout = (
        "SELECT table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = 'exp'"
    )
    before = sorted(sql(url, layout))
    database = Database(url)
    assert add_policy_version(database, "planning", "planner", "4").version == 8
    add_policy_version(database, "another", "other", "1")
    assert store(database) == []
    assert sql(url, PLATFORM_QUERY) == [(8, Decimal("0.872"), 1, True), (7, Decimal("0.5"), None, False)]
    assert [row["version"] for row in results_by_policy(database)] == [8, 7]
    assert sorted(sql(url, layout)) == before


def test_an_existing_table_without_a_status_gets_only_completed_runs(postgres):
    url = postgres.empty_database()
    sql(url, EXISTING_TABLES + "ALTER TABLE exp.offline_replay_results DROP status, DROP error_message;")
    database = Database(url)
    add_policy_version(database, "planning", "planner", "4")
    with pytest.raises(RunError), start(database):
        raise RunError("broke")
    store(database)
    assert [row[0] for row in sql(url, PLATFORM_QUERY)] == [8, 7]


def test_missing_exp_tables_are_created_beside_existing_ones(postgres):
    url = postgres.empty_database()
    sql(url, EXISTING_TABLES + "DROP TABLE exp.offline_replay_results;")
    store(Database(url), version="3")
    assert sql(url, PLATFORM_QUERY) == [(7, Decimal("0.872"), 1, True)]


@pytest.mark.parametrize("spelling", ["{url}x", "{url}x?password={password}"])
def test_errors_never_show_the_password(postgres, spelling):
    with pytest.raises(RunError, match="does not exist") as error:
        past_runs(Database(spelling.format(url=postgres.url("none"), password=PASSWORD)))
    assert PASSWORD not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:pa@ss-word@127.0.0.1:x/db",
        "host=h password=ss-word",
        "mysql://me:ss-word@h/db",
        "sqlite://",
    ],
)
def test_an_unusable_url_is_refused_without_being_repeated(url):
    with pytest.raises(ParameterError) as error:
        Database(url)
    assert "ss-word" not in str(error.value)


def test_reading_creates_no_file_and_another_file_is_left_alone(tmp_path):
    assert past_runs(Database(tmp_path / "new.db")) == []
    assert os.listdir(tmp_path) == []
    (tmp_path / "notes.txt").write_text("not a database " * 20)
    with pytest.raises(RunError, match="not a database"):
        store(Database(tmp_path / "notes.txt"))
    assert (tmp_path / "notes.txt").read_text() == "not a database " * 20


def test_the_first_version_of_the_database_still_opens(tmp_path):
    connection = sqlite3.connect(tmp_path / "old.db")
    connection.executescript(Path(__file__).with_name("version_0001.sql").read_text())
    connection.close()
    database = Database(tmp_path / "old.db")
    store(database)
    assert [(run["status"], run["verdict"]) for run in past_runs(database)] == [
        ("completed", "PASS"),
        ("failed", None),
        ("completed", "FAIL"),
    ]
    assert [row["plan_alignment_score"] for row in results_by_policy(database)] == [0.872, None, 0.872]


@pytest.mark.parametrize("version", ["0001", "0002", "0003"])
def test_every_stored_value_outlives_the_migrations(tmp_path, version):
    def contents():
        with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
            names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}

    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name(f"version_{version}.sql").read_text())
    before = contents()
    assert len(past_moves(Database(tmp_path / "old.db"))) == len(before.get("boostgate_promotions", []))
    after = contents()
    assert (before.pop("boostgate_revision"), after["boostgate_revision"]) == (
        [(version,)],
        [(tables.REVISION,)],
    )
    for name, rows in before.items():
        assert [new[: len(old)] for old, new in zip(rows, after[name], strict=True)] == rows


@pytest.mark.parametrize("version", ["0001", "0002"])
def test_a_database_of_an_earlier_release_keeps_its_runs_and_their_holdouts_are_worn(db, version):
    engine = sa.create_engine(database_url(db), poolclass=sa.NullPool)
    now = datetime.now(UTC)
    columns = {"model_name": "planner", "baseline_model_name": "planner", "baseline_version": "3"}
    columns |= {"dataset": "d", "dataset_sha256": "bytes", "status": "completed", "verdict": "PASS"}
    columns |= {"metrics": SCORES, "started_at": now, "heartbeat_at": now, "host": "h", "pid": 1}
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(tables.__file__).with_name("migrations")))
        command.upgrade(config, version)
        for number, result in (("4", {"provenance": {}}), ("5", None)):
            row = columns | {"id": str(uuid.uuid4()), "model_version": number, "result": result}
            connection.execute(tables.runs.insert().values(row))
    database = Database(db)
    kept = [(run["verdict"], run["metrics"], run["started_by"]) for run in past_runs(database)]
    assert kept == [("PASS", SCORES, None)] * 2
    with start(database, "6") as record:
        assert record.count_try(Trial("d", "bytes", "planner v6", "planner v3", None)) == 3
        assert record.count_try(Trial("d", "bytes", "planner v6", "planner v2", None)) == 1


def test_a_trend_compares_versions_on_the_same_rows_only():
    def run(version, value, rows="a"):
        names = {"model_name": "m", "model_version": version, "dataset": "d", "dataset_sha256": rows}
        return names | {"judged_metrics": {"rmse": False}, "metrics": {"rmse": value, "mae": 0}}

    (trend,) = trends([run("9", 1.5), run("10", 1.0), run("11", 7.0, rows="b"), run("9", 2.0)])
    assert (trend["metric"], list(trend["values"].items())) == ("rmse", [("9", 1.5), ("10", 1.0)])
