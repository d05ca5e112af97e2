"""Workers are killed for real. Their nannies start new ones."""

import os
import signal
import threading

import dask
import dask.dataframe as dd
import pytest

import boostgate as bg
import boostgate.dask as bgd
from boostgate.distributed.rows import ClusterRows
from tests.distributed.clusters import local_client, spread, workers_of
from tests.distributed.rows import assert_same_model, fit_locally, make_rows, only
from tests.training.additive import precise_additive_rows

FRAME, VALID = only(make_rows(1500), "plan", "w"), only(make_rows(300, seed=1), "plan", "w")
IMPATIENT = {"distributed.comm.timeouts.connect": "3s"}
SETTINGS = {"weight": "w", "n_rounds": 8, "booster": bg.GBTree(max_leaves=10, subsample=0.8)}


@pytest.fixture(scope="module")
def cluster_client():
    with local_client(2) as opened:
        yield opened


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2, timeout=120)
    return cluster_client


def kill_after(round, client, member, delay=None):
    """A callback that kills a worker between two rounds or, with a delay, while the next one waits for it."""

    def kill(progress):
        if progress.round == round:
            address = workers_of(progress)[member]
            pid = client.run(os.getpid, workers=[address])[address]
            if delay is None:
                os.kill(pid, signal.SIGKILL)
            else:
                os.kill(pid, signal.SIGSTOP)
                threading.Timer(delay, os.kill, (pid, signal.SIGKILL)).start()

    return kill


@pytest.mark.parametrize(
    ("member", "delay", "n_bags"), [(0, None, 1), (1, 0.5, 2)], ids=["coordinator", "other mid-round"]
)
def test_training_goes_on_to_the_same_model(client, member, delay, n_bags):
    ours, theirs, settings = bg.Evaluator(), bg.Evaluator(), SETTINGS | {"n_bags": n_bags}
    with pytest.warns(UserWarning, match="Training goes on from the last finished round"):
        model = bgd.train(
            client,
            spread(client, FRAME),
            "plan",
            eval_sets=[spread(client, VALID)],
            evaluator=ours,
            callbacks=[kill_after(3, client, member, delay)],
            **settings,
        )
    valid = bg.Dataset(VALID, "plan", "w")
    assert_same_model(model, fit_locally(FRAME, "plan", eval_sets=[valid], evaluator=theirs, **settings))
    assert len(ours.history) == len(theirs.history)
    assert ours.best_value == pytest.approx(theirs.best_value, rel=1e-12)


@pytest.mark.filterwarnings("ignore:The worker")
@pytest.mark.parametrize("loses_a_worker", [False, True])
def test_validation_goes_on_after_a_failed_trial_of_larger_trees(client, monkeypatch, loses_a_worker):
    frame, pause, pids = precise_additive_rows(), ClusterRows.pause, list(client.run(os.getpid).values())

    def pause_and_kill(rows):
        resume, pid = pause(rows), pids.pop()
        if loses_a_worker:
            os.kill(pid, signal.SIGKILL)
        return resume

    monkeypatch.setattr(ClusterRows, "pause", pause_and_kill)
    model = bgd.train(client, spread(client, frame), "y")
    assert len(pids) == 1
    assert_same_model(model, fit_locally(frame, "y"))


@pytest.mark.filterwarnings("ignore:The worker")
@pytest.mark.parametrize("how", ["scattered", "tied"])
def test_rows_that_are_gone_for_good_leave_a_model_to_go_on_from(client, tmp_path, how):
    callbacks = [kill_after(2, client, 1), bg.callbacks.Checkpoint(tmp_path / "kept.bgm")]
    with (
        dask.config.set(IMPATIENT),
        pytest.raises(bgd.ClusterError, match="has the 3 rounds so far") as caught,
    ):
        bgd.train(client, spread(client, FRAME, how=how), "plan", callbacks=callbacks, **SETTINGS)
    assert_same_model(bg.load(tmp_path / "kept.bgm"), caught.value.model)
    resumed = fit_locally(FRAME, "plan", init_model=caught.value.model, weight="w", n_rounds=5)
    assert_same_model(resumed, fit_locally(FRAME, "plan", **SETTINGS))


@pytest.mark.filterwarnings("ignore:The worker")
def test_a_cluster_that_loses_all_its_workers_and_then_its_scheduler(client):
    def shut_down(progress):
        if progress.round == 1:
            client.cluster.scale(0)
            client.cluster.sync(client.cluster._correct_state)

    rows = dd.from_pandas(FRAME, npartitions=2)
    with (
        dask.config.set(IMPATIENT),
        pytest.raises(bgd.ClusterError, match="For 3 s, Dask has had no worker") as caught,
    ):
        bgd.train(client, rows, "plan", callbacks=[shut_down], **SETTINGS)
    assert caught.value.model.n_rounds == 2

    client.cluster.scale(1)
    client.wait_for_workers(1, timeout=120)
    with pytest.raises(bgd.ClusterError, match="has the 1 rounds so far"):
        bgd.train(client, rows, "plan", callbacks=[lambda _: client.cluster.close()], **SETTINGS)
