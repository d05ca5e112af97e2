"""A candidate that saw the holdout can't pass, and no other is accused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import boostgate as bg
from boostgate.replay import compare
from boostgate.sklearn import BoostgateClassifier


def measured(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return rows.assign(y=(rows.a + rng.normal(size=n_rows) > 1).astype(int))


def leak_in(result):
    return next((reason for reason in result.reasons if "flatters" in reason), None)


def marked(tmp_path, holdout, training):
    """The rows that the exact check marks, for predictions that were logged."""
    logged = holdout.assign(new=0.5, old=0.5)
    options = {"target": "y", "training_data": training, "scores": tmp_path / "scores.parquet"}
    result = compare("column:new", "column:old", logged, **options)
    scores = pd.read_parquet(tmp_path / "scores.parquet")
    assert (leak_in(result) is None) == ("in_training" not in scores)
    assert result.passed == (leak_in(result) is None)
    return scores.row[scores.get("in_training", np.zeros(len(scores), bool))].tolist()


@pytest.mark.parametrize("door", ["model", "file", "estimator", "pipeline", "array"])
def test_the_record_serves_every_kind_of_candidate(tmp_path, door):
    rows = measured(3000)
    X, estimator = rows.drop(columns="y"), BoostgateClassifier(n_estimators=3, n_jobs=1)
    if door == "pipeline":
        estimator = make_pipeline(StandardScaler(), estimator)
    candidate = estimator.fit(X.to_numpy()[:2000] if door == "array" else X[:2000], rows.y[:2000])
    if door in ("model", "file"):
        candidate = candidate.model_
    baseline = candidate
    if door == "file":
        candidate.save(tmp_path / "m.bgm")
        candidate = str(tmp_path / "m.bgm")
    rows[:1000].to_csv(tmp_path / "seen.csv", index=False)
    leaked = compare(candidate, baseline, tmp_path / "seen.csv", target="y")
    assert leaked.verdict == "INCONCLUSIVE"
    assert "was trained on about" in leak_in(leaked)
    assert compare(candidate, baseline, rows[2000:], target="y").passed


def test_one_copy_counts(tmp_path):
    rows = measured(3000)
    assert marked(tmp_path, rows[2000:], rows[:2000]) == []
    assert marked(tmp_path, rows[1999:], rows[:2000]) == [0]
    assert marked(tmp_path, rows[1999:], bg.Dataset(rows[:2000], "y")) == [0]
    rows[:2000].astype("f4").iloc[:, ::-1].to_csv(tmp_path / "train.csv", index=False)
    assert marked(tmp_path, rows[1998:], tmp_path / "train.csv") == [0, 1]


def test_oversampling_before_the_split(tmp_path):
    rows = measured(1500)
    rows = pd.concat([rows, rows[rows.y == 1].sample(1500, replace=True, random_state=0)])
    rows = rows.sample(frac=1, random_state=0)
    training, holdout = rows[:2400], rows[2400:]
    assert marked(tmp_path, holdout, training) == np.flatnonzero(holdout.index.isin(training.index)).tolist()


def test_a_join_before_the_split_but_no_returning_customer(tmp_path):
    rng, customers = np.random.default_rng(1), measured(800)
    rows = customers.sample(2400, replace=True, random_state=0).assign(amount=rng.normal(size=2400))
    n_known = rows.index[2000:].isin(rows.index[:2000]).sum()
    assert 0.95 * n_known <= len(marked(tmp_path, rows[2000:], rows[:2000])) <= n_known
    visits = rows.assign(y=rng.integers(2, size=len(rows)))
    assert marked(tmp_path, visits[2000:], visits[:2000]) == []


@pytest.mark.parametrize(("n_values", "n_columns"), [(2, 3), (2, 16), (10, 4), (10, 6), (40, 4)])
def test_coincidences_accuse_no_one(tmp_path, n_values, n_columns):
    rng = np.random.default_rng(0)
    common = rng.integers(n_values, size=(6000, 1))  # the columns depend on each other
    cells = np.where(
        rng.random((6000, n_columns)) < 0.4, common, rng.integers(n_values, size=(6000, n_columns))
    )
    rows = pd.DataFrame(cells).add_prefix("x").assign(y=rng.integers(2, size=6000))
    assert marked(tmp_path, rows[5000:], rows[:5000]) == []
    assert marked(tmp_path, rows[5000:], rows[:5000].drop_duplicates()) == []


def test_one_hot_columns_accuse_no_one(tmp_path):
    rng = np.random.default_rng(0)
    levels = pd.DataFrame(rng.integers(8, size=(6000, 5))).astype(str)
    rows = pd.get_dummies(levels, dtype=int).assign(y=(rng.random(6000) < 0.03) * 1)
    assert marked(tmp_path, rows[5000:], rows[:5000]) == []


def test_a_measured_target_shows_copies_among_coarse_features(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(3000, 3)), columns=list("abc")).assign(y=rng.normal(size=3000))
    assert marked(tmp_path, rows[2000:], rows[:2000]) == []
    assert marked(tmp_path, rows[1800:], rows[:2000]) == list(range(200))


def test_the_training_file_of_a_folder_counts_too(tmp_path):
    rows = measured(600).assign(new=0.5, old=0.5)
    rows[:400].to_parquet(tmp_path / "training.parquet")
    rows[300:].to_parquet(tmp_path / "validation.parquet")
    result = compare("column:new", "column:old", tmp_path, target="y")
    assert "training.parquet holds copies of 100 of" in leak_in(result)
