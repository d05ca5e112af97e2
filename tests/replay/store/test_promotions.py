"""The order of a promotion's steps, on SQLite and Postgres. test_server.py has the real registry."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from boostgate.replay.store.database import Database
from boostgate.replay.store.history import results_by_policy
from boostgate.replay.store.promotions import Refused, check_alias, past_moves, promote, rollback
from boostgate.replay.store.runs import recorded_run


class MemoryAlias:
    model_name, name = "churn", "champion"

    def __init__(self, version=None):
        self.version, self.dies, self.moment = version, None, 1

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


def judged(database, version, baseline, verdict="PASS", baseline_name="churn"):
    names = {"model_name": "churn", "model_version": version, "baseline_version": baseline}
    with recorded_run(
        database, **names, baseline_model_name=baseline and baseline_name, dataset="d"
    ) as record:
        record.complete(verdict=verdict, result={"provenance": {"candidate_registered_at": 1}})
    return record.id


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


def test_of_racing_promotions_one_wins(db):
    database, alias = Database(db), MemoryAlias("1")
    for version in "2345":
        judged(database, version, "1")
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(promote, Database(db), alias, version) for version in "2345"]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["NoneType", *["Refused"] * 3]
    assert [move for move in trail(database) if move[2] != "cancelled"] == [("1", alias.version, "done")]
