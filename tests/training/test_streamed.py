import json

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
from boostgate.cli import train_data
from boostgate.cli.group import run
from boostgate.data import loading
from boostgate.data.streamed import StreamedMatrix
from tests.distributed.rows import LABELS, assert_same_model, make_rows, only

ROWS = make_rows(2500)


@pytest.fixture(autouse=True)
def small_batches_and_no_loading(monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 400)
    monkeypatch.setattr(
        StreamedMatrix, "values", property(lambda _: pytest.fail("The whole matrix was loaded."))
    )


def written(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path, row_group_size=900)
    return path


def both(path, target, **roles):
    return [bg.Dataset.from_file(path, target, stream=stream, **roles) for stream in (True, False)]


@pytest.mark.parametrize("objective", LABELS)
def test_the_model_is_that_of_the_rows_in_memory(tmp_path, objective):
    roles = {"weight": "w", "offset": "shift", "group": "query" if objective == "lambdarank" else None}
    frame = only(ROWS, LABELS[objective], *roles.values()).sample(frac=1, random_state=0, ignore_index=True)
    datasets = both(written(frame, tmp_path / "rows.parquet"), LABELS[objective], **roles)
    assert_same_model(
        *(bg.train(data, objective, booster=bg.GBTree(subsample=0.8), n_rounds=3) for data in datasets)
    )


def test_a_folder_with_more_rows_than_the_sample_for_bins(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 30_000)
    random = np.random.default_rng(0)
    for name, n_rows in (("a", 100_000), ("b", 0), ("c", 70_000)):
        frame = pd.DataFrame(random.standard_normal((n_rows, 3), np.float32), columns=list("xyz"))
        frame.assign(label=(frame.x * frame.y > 0).astype(np.float32)).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    assert_same_model(*(bg.train(data, n_rounds=3) for data in both(tmp_path, "label")))


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv"])
def test_eval_sets_warm_starts_and_predictions(tmp_path, name):
    frame = only(ROWS, "churn")
    start = bg.train(bg.Dataset(frame.iloc[:300], "churn"), n_rounds=2)
    train = both(written(frame, tmp_path / name), "churn")
    valid = both(
        written(only(make_rows(700, seed=1), "churn").iloc[:, ::-1], tmp_path / f"other {name}"), "churn"
    )
    evaluators = bg.Evaluator(), bg.Evaluator()
    models = [
        bg.train(rows, eval_sets=[held], evaluator=evaluator, init_model=start, n_rounds=3)
        for rows, held, evaluator in zip(train, valid, evaluators, strict=True)
    ]
    assert_same_model(*models)
    assert evaluators[0].best_value == evaluators[1].best_value
    np.testing.assert_array_equal(*(models[0].predict(held) for held in valid))


def test_cross_validation_with_unlabelled_rows_and_declared_categories(tmp_path):
    frame = only(ROWS, "amount", "query").assign(amount=ROWS.amount.mask(ROWS.b > 1))
    roles = {"drop_unlabelled": True, "categorical": "steps", "drop": "query"}
    with pytest.warns(UserWarning, match="Dropped"):
        datasets = both(written(frame, tmp_path / "rows.parquet"), "amount", **roles)
    ours, theirs = (bg.cv(data, n_folds=2, folds="time", n_rounds=2) for data in datasets)
    assert_same_model(ours.models[0], theirs.models[0])
    np.testing.assert_array_equal(ours.predictions, theirs.predictions)


def test_work_that_needs_every_row_loads_them(tmp_path, monkeypatch):
    monkeypatch.undo()
    ours, theirs = both(written(only(ROWS, "amount"), tmp_path / "rows.parquet"), "amount")
    model = bg.train(theirs, n_rounds=2)
    np.testing.assert_array_equal(model.leaf_indices(ours), model.leaf_indices(theirs))
    np.testing.assert_array_equal(
        model.shap_values(ours.take(slice(50))), model.shap_values(theirs.take(slice(50)))
    )


@pytest.mark.parametrize(
    "labels", [[0.0, 1.0], [0.1, 0.7], [-3, 200], [2049.0, 4097.0], [0, 2**40 + 1], [False, True]]
)
def test_labels_keep_their_values_and_type(tmp_path, labels):
    path = written(pd.DataFrame({"x": [1.0, 2.0], "y": labels}), tmp_path / "rows.parquet")
    assert repr(bg.Dataset.from_file(path, "y", stream=True).labels.tolist()) == repr(labels)


@pytest.mark.parametrize("n_rows", [2000, 5000])
def test_a_file_that_changes_is_refused(tmp_path, n_rows):
    path = written(only(ROWS, "amount"), tmp_path / "rows.parquet")
    data = bg.Dataset.from_file(path, "amount", stream=True)
    written(only(make_rows(n_rows), "amount"), path)
    with pytest.raises(bg.DataError, match="changed since it was first read"):
        bg.train(data, n_rounds=1)


def test_refusals(tmp_path):
    path = written(only(ROWS, "amount"), tmp_path / "rows.parquet")
    data = bg.Dataset.from_file(path, "amount", stream=True)
    with pytest.raises(bg.ParameterError, match="GBLinear needs its rows in memory"):
        bg.train(data, booster=bg.GBLinear())
    with pytest.raises(bg.ParameterError, match="reordered"):
        data.take([3, 1])
    written(only(ROWS, "amount").assign(amount=ROWS.amount.mask(ROWS.index == 1234)), path)
    with pytest.raises(bg.DataError, match=r"rows\.parquet: .*'amount' is missing .* row 1234\b"):
        bg.Dataset.from_file(path, "amount", stream=True)
    written(only(ROWS, "amount").iloc[:0], path)
    with pytest.raises(bg.DataError, match="no rows"):
        bg.train(bg.Dataset.from_file(path, "amount", stream=True))


@pytest.mark.parametrize("columns", [("churn",), ("grade", "query")])
def test_the_command_streams_large_files_unasked_and_gives_the_same_model(
    tmp_path, capsys, monkeypatch, columns
):
    path = written(
        only(ROWS, *columns).sample(frac=1, random_state=0, ignore_index=True), tmp_path / "rows.parquet"
    )
    line = [
        "train",
        str(path),
        "--target",
        columns[0],
        *["--group", columns[-1]] * (len(columns) > 1),
        "--n-rounds=4",
        "--json",
    ]
    reports = []
    for name, flags, limit in (
        ("memory", ["--no-stream"], 100),
        ("asked", ["--stream"], 10**9),
        ("unasked", [], 100),
    ):
        monkeypatch.setattr(train_data, "_MOST_VALUES_IN_MEMORY", limit)
        assert run([*line, *flags, "--out", str(tmp_path / name)]) == 0
        reports.append(json.loads(capsys.readouterr().out)["metrics"])
        monkeypatch.setattr(loading, "read_rows", None)
    assert reports[0] == reports[1] == reports[2]
    assert (
        (tmp_path / "memory").read_bytes()
        == (tmp_path / "asked").read_bytes()
        == (tmp_path / "unasked").read_bytes()
    )
