import io
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import boostgate as bg
from boostgate import callbacks
from tests.evaluation.scripted import Scripted
from tests.objectives.cases import CASES

DATA, VALID = CASES["squared"].dataset(), CASES["squared"].dataset(seed=1)


def train(*given, values=(3, 2, 1, 4, 5, 6), period=1, name="scripted"):
    evaluator = bg.Evaluator(Scripted(values, name=name), period)
    return bg.train(DATA, n_rounds=6, eval_sets=[VALID], evaluator=evaluator, callbacks=given)


def test_a_function_sees_every_action():
    seen = []
    train(lambda progress: seen.append(type(progress.action).__name__), values=[2, 3, 1, 4], period=2)
    assert seen == ["NewBest", "Skip", "Continue", "Skip", "NewBest", "Continue"]


def test_stopping_between_evaluations_still_scores_the_last_round():
    assert train(lambda progress: progress.round == 2, period=5).n_rounds == 3


def test_log_prints_its_period_the_last_round_and_the_best():
    text = io.StringIO()
    train(callbacks.Log(4, text))
    assert text.getvalue().splitlines() == [
        "[   0]  valid scripted: 3",
        "[   4]  valid scripted: 5",
        "[   5]  valid scripted: 6",
        "Best: [   2]  valid scripted: 1",
    ]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_progress_bar_shows_only_on_a_terminal(is_terminal, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    train(callbacks.ProgressBar(), name="[/odd]")
    out, err = capsys.readouterr()
    assert not out
    assert "valid [/odd] 6, best at round 2" in err if is_terminal else not err


@pytest.mark.parametrize("rates", [[0.5, 0.25, 0.125], lambda round: 0.5 ** min(round + 1, 3)])
def test_a_schedule_sets_each_rounds_rate(rates):
    expected = None
    for rate in (0.5, 0.25, 0.125, 0.125):
        booster = (
            bg.GBTree(learning_rate=rate, max_leaves=4) if expected is None else bg.GBTree(learning_rate=rate)
        )
        expected = bg.train(DATA, booster=booster, n_rounds=1, init_model=expected)
    booster, schedule = bg.GBTree(learning_rate=0.5, max_leaves=4), callbacks.LearningRateSchedule(rates)
    assert bg.train(DATA, booster=booster, n_rounds=4, callbacks=[schedule]).predict(
        VALID
    ) == expected.predict(VALID)


def test_a_time_limit_stops_only_once_it_has_passed():
    assert bg.train(DATA, n_rounds=5, callbacks=[callbacks.TimeLimit(0)]).n_rounds == 1
    assert bg.train(DATA, n_rounds=5, callbacks=[callbacks.TimeLimit(1e6)]).n_rounds == 5


def test_checkpoints_hold_the_best_model_so_far(tmp_path):
    path, saved = tmp_path / "m.bgm", []
    train(callbacks.Checkpoint(path, 2), lambda _: saved.append(path.exists() and bg.load(path).n_rounds))
    assert saved == [False, 2, 2, 3, 3, 3]
    with pytest.raises(bg.ParameterError, match="folder that exists"):
        train(callbacks.Checkpoint(tmp_path / "absent" / "m.bgm"))


def test_a_failing_disk_warns_once_and_later_checkpoints_are_saved(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()

    def lose_the_disk(progress):
        {0: folder.rmdir, 4: folder.mkdir}.get(progress.round, str)()

    with pytest.warns(UserWarning, match="checkpoint .*disk/m.bgm.* No such file") as caught:
        model = train(lose_the_disk, callbacks.Checkpoint(folder / "m.bgm", 1))
    assert len(caught) == 1
    assert model.predict(VALID) == train().predict(VALID) == bg.load(folder / "m.bgm").predict(VALID)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the next fit removes the draft")
def test_a_kill_while_writing_leaves_only_the_old_file(tmp_path):
    (tmp_path / "m.bgm").write_text("old")
    code = """if True:
        import os
        from boostgate.support.files import atomic_write
        with atomic_write("m.bgm") as file:
            file.write(b"new" * 10_000)
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m.bgm", "old")]


def test_checkpoints_clear_the_drafts_of_a_killed_fit(tmp_path):
    for name in (".m[1].bgm.0123456789ab.tmp", ".m[1].bgm.notes.tmp"):
        (tmp_path / name).touch()
    train(callbacks.Checkpoint(tmp_path / "m[1].bgm"))
    assert sorted(os.listdir(tmp_path)) == [".m[1].bgm.notes.tmp", "m[1].bgm"]


def test_ctrl_c_hands_over_the_best_model_and_saves_it(tmp_path):
    def interrupt(progress):
        if progress.round == 4:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            train(callbacks.Checkpoint(tmp_path / "m.bgm"), interrupt)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert caught.value.model.predict(VALID) == train().predict(VALID)
    assert bg.load(tmp_path / "m.bgm").n_rounds == 3


def test_mlflow_gets_the_settings_and_every_score(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    callback, client = callbacks.MLflow(), mlflow.MlflowClient()
    train(callback, values=[3, 2, 1, 4, np.nan, 6], name="loss@5")
    run = client.get_run(callback.run_id)
    (key,) = (key for key in run.data.metrics if key.startswith("valid."))
    logged = sorted((entry.step, entry.value) for entry in client.get_metric_history(callback.run_id, key))
    np.testing.assert_equal(logged, list(enumerate([3, 2, 1, 4, np.nan, 6])))
    assert (run.info.status, run.data.params["objective"], run.data.metrics["best_round"]) == (
        "FINISHED",
        "squared",
        2,
    )

    with pytest.raises(ZeroDivisionError):
        train(callback, lambda progress: 1 / 0)
    assert client.get_run(callback.run_id).info.status == "FAILED"

    with mlflow.start_run() as outer:
        train(callback)
        assert callback.run_id == outer.info.run_id
        train(callback)
        assert client.get_run(callback.run_id).data.tags["mlflow.parentRunId"] == outer.info.run_id
    assert mlflow.active_run() is None

    real, failures = mlflow.MlflowClient.log_batch, [OSError("gone")]

    def flaky(self, run_id, metrics=(), *others, **more):
        if metrics and failures:
            raise failures.pop()
        return real(self, run_id, metrics, *others, **more)

    monkeypatch.setattr(mlflow.MlflowClient, "log_batch", flaky)
    with pytest.warns(UserWarning, match="mlflow.db failed: gone"):
        train(eager := callbacks.MLflow(0))
    assert len(client.get_metric_history(eager.run_id, "valid.scripted")) == 6


def test_a_server_that_is_down_does_not_cost_the_fit(monkeypatch):
    with socket.socket() as closed:  # bound and not listening, so it refuses
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.warns(UserWarning, match=f"MLflow at {uri} failed"):
            assert train(callbacks.MLflow(0)).predict(VALID) == train().predict(VALID)
