"""The order of a promotion's steps, on SQLite and Postgres. test_server.py has the real registry."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from boostgate.errors import ParameterError
from boostgate.replay import RunError
from boostgate.replay.store.database import Database
from boostgate.replay.store.history import results_by_policy
from boostgate.replay.store.policies import list_policy_versions
from boostgate.replay.store.promotions import Refused, check_alias, past_moves, promote, rollback
from boostgate.replay.store.runs import recorded_run
from boostgate.replay.store.wear import Trial


class MemoryAlias:
    model_name, name = "churn", "champion"

    def __init__(self, version=None):
        self.version, self.dies, self.moment = version, None, 1
        self.tags = {}

    def holder(self):
        return self.version

    def move_to(self, version):
        dies, self.dies = self.dies, None
        if dies != "before":
            self.version = version
        if dies:
            raise KeyboardInterrupt

    def registered_at(self, version):
        return self.moment

    def tag_promoted(self, version, override):
        self.tags[version] = override

    def tag_rolled_back(self, version, objection):
        self.tags[version] = objection


def judged(database, version, baseline, verdict="PASS", baseline_name="churn", rows="a", **result):
    """Each letter of `rows` is a holdout."""
    names = {"model_name": "churn", "model_version": version, "baseline_version": baseline}
    result = {"verdict": verdict, "dataset": rows, "provenance": {"candidate_registered_at": 1}} | result
    with recorded_run(
        database, **names, baseline_model_name=baseline and baseline_name, dataset="d"
    ) as record:
        for name in rows:
            record.count_try(Trial(name, name, version, baseline or "", None))
        record.complete(verdict=verdict, result=result)
    return record.id


def failed(kind="baseline", estimate=0.2, interval=(0.1, 0.3)):
    return [{"verdict": "FAIL", "kind": kind, "estimate": estimate, "limit": 0, "interval": interval}]


def statuses(database):
    return [each["status"] for each in list_policy_versions(database)]


def trail(database):
    return [(m["from_version"], m["to_version"], m["status"]) for m in reversed(past_moves(database))]


def test_only_the_newest_verdict_against_the_present_holder_counts(db):
    database, alias = Database(db), MemoryAlias("2")
    judged(database, "3", "1")
    judged(database, "3", None)
    judged(database, "3", "2", baseline_name="another")
    with pytest.raises(Refused, match=r"not been judged against v2.*--baseline_version 2"):
        promote(database, alias, "3")
    for verdict in ("FAIL", "INCONCLUSIVE"):
        judged(database, "3", "2")
        judged(database, "3", "2", verdict)
        with pytest.raises(Refused, match=f"newest verdict is {verdict}"):
            promote(database, alias, "3", "retention")
    run_id = judged(database, "3", "2")
    alias.moment = 2  # the model was deleted, and this is another version 3
    with pytest.raises(Refused, match="not been judged"):
        promote(database, alias, "3")
    assert (alias.version, trail(database), results_by_policy(database)) == ("2", [], [])
    alias.moment = 1
    assert promote(database, alias, "3", "retention").run_id == run_id
    assert promote(database, alias, "3", "retention").from_version == "3"
    assert (alias.version, trail(database)) == ("3", [("2", "3", "done")])
    assert {row["version"] for row in results_by_policy(database)} == {1}


def test_each_rollback_undoes_one_more_promotion_and_never_a_move_from_outside(db):
    database, alias = Database(db), MemoryAlias()
    for version, baseline in (("1", None), ("2", "1"), ("3", "2")):
        judged(database, version, baseline)
        promote(database, alias, version)
    alias.version = "9"
    with pytest.raises(Refused, match="moved outside boostgate"):
        rollback(database, alias)
    assert "is on v9, but the store last left it on v3" in check_alias(database, alias)[0]
    alias.version = "3"
    assert [rollback(database, alias).to_version for _ in range(3)] == ["2", "1", None]
    with pytest.raises(Refused, match="no promotion"):
        rollback(database, alias)
    assert alias.version is None


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_move_that_is_cut_short_is_finished_once_by_running_it_again(db, moment):
    database, alias = Database(db), MemoryAlias("1")
    for version, baseline in (("2", "1"), ("3", "2")):
        judged(database, version, baseline)
    promote(database, alias, "2")
    for move, end in (
        (lambda: promote(database, alias, "3", "p"), "3"),
        (lambda: rollback(database, alias), "2"),
    ):
        alias.dies = moment
        with pytest.raises(KeyboardInterrupt):
            move()
        assert trail(database)[-1][2] == "pending"
        assert bool(move().warnings) == (moment == "after")
        assert alias.version == end
    assert [move[:2] for move in trail(database) if move[2] != "cancelled"] == [
        ("1", "2"),
        ("2", "3"),
        ("3", "2"),
    ]
    assert (check_alias(database, alias), len(results_by_policy(database))) == ([], 1)


@pytest.mark.parametrize(
    ("result", "baseline", "stands"),
    [
        ({"checks": failed()}, "1", True),
        ({"checks": failed(estimate=-0.2, interval=(None, -0.1))}, "1", True),
        ({"checks": failed(estimate=None, interval=None)}, "1", True),
        ({"slices": [{"status": "ok"}, {"status": "worse"}]}, "1", True),
        (
            {"holdouts": [{"verdict": "PASS"}, {"verdict": "FAIL", "dataset": "a", "checks": failed()}]},
            "1",
            True,
        ),
        ({"checks": failed("zero_violations", 1, None)}, "0", True),
        ({"checks": failed(interval=(-0.1, 0.5))}, "1", False),
        ({"checks": failed(interval=None)}, "1", False),
        ({"checks": failed()}, "0", False),
    ],
)
def test_only_a_clear_fail_outlasts_a_later_pass(tmp_path, result, baseline, stands):
    database, alias = Database(tmp_path / "r.db"), MemoryAlias("1")
    run_id = judged(database, "2", baseline, "FAIL", **result)
    judged(database, "2", "1", rows="b")
    if stands:
        with pytest.raises(Refused, match=f"clear FAIL on a .run {run_id[:8]}.*--override"):
            promote(database, alias, "2")
    else:
        promote(database, alias, "2")
    assert alias.version == ("1" if stands else "2")


def test_an_override_is_recorded_with_who_when_and_what_it_set_aside(db, monkeypatch):
    monkeypatch.setenv("BOOSTGATE_USER", "on-call")
    database, alias = Database(db), MemoryAlias("1")
    judged(database, "2", "1", "FAIL", checks=failed())
    with pytest.raises(ParameterError, match="needs a reason"):
        promote(database, alias, "2", override=" ")
    move = promote(database, alias, "2", override="the labels were wrong")
    (row,) = past_moves(database)
    assert (alias.version, row["override_reason"], row["started_by"], row["run_id"]) == (
        "2",
        "the labels were wrong",
        "on-call",
        None,
    )
    assert "clear FAIL" in row["overridden"] == move.overridden
    assert alias.tags["2"].startswith(f"the labels were wrong (by on-call at {row['started_at'][:10]}")


def test_after_a_rollback_a_version_needs_a_newer_pass_on_other_rows(db):
    database, alias = Database(db), MemoryAlias("1")
    judged(database, "2", "1", rows="c")
    judged(database, "2", "1", rows="ab")
    promote(database, alias, "2", "retention")
    rollback(database, alias)
    assert (statuses(database), "rolled back" in alias.tags["2"]) == (["deprecated"], True)
    for rows, baseline in (("a", "1"), ("bc", "1"), ("d", "0")):
        judged(database, "2", baseline, rows=rows)
        with pytest.raises(Refused, match="was rolled back"):
            promote(database, alias, "2")
    judged(database, "2", "1", rows="ae")
    promote(database, alias, "2")
    assert (alias.version, statuses(database), alias.tags["2"]) == ("2", ["active"], None)
    rollback(database, alias)
    with pytest.raises(Refused, match="was rolled back"):
        promote(database, alias, "2")


def test_a_policy_version_stays_active_while_its_model_holds_another_alias(tmp_path):
    database, champion, shadow = Database(tmp_path / "r.db"), MemoryAlias("1"), MemoryAlias("1")
    shadow.name = "shadow"
    judged(database, "2", "1")
    for alias in (shadow, champion):
        promote(database, alias, "2", "retention")
    assert [rollback(database, alias) and statuses(database) for alias in (shadow, champion)] == [
        ["active"],
        ["deprecated"],
    ]


def test_a_move_is_recorded_though_its_tags_cannot_be_set(tmp_path):
    def refuse(*_):
        raise RunError("No permission.")

    database, alias = Database(tmp_path / "r.db"), MemoryAlias("1")
    alias.tag_promoted = refuse
    judged(database, "2", "1")
    assert "No permission" in promote(database, alias, "2").warnings[0]
    assert trail(database) == [("1", "2", "done")]


def test_of_racing_promotions_one_wins(db):
    database, alias = Database(db), MemoryAlias("1")
    for version in "2345":
        judged(database, version, "1")
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(promote, Database(db), alias, version) for version in "2345"]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["NoneType", *["Refused"] * 3]
    assert [move for move in trail(database) if move[2] != "cancelled"] == [("1", alias.version, "done")]
