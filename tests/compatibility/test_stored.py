"""What users stored with a release opens whole, and still works."""

import json
import pickle
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import boostgate as bg
from boostgate.data.derived.stored import KINDS
from boostgate.model import storage
from tests.compatibility.stored import QUERIES, WORDS, X, Y, answers, facts

RELEASES = sorted(Path(__file__).parent.glob("release_*"))
MODELS = sorted(Path(__file__).parent.glob("release_*/models/*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def load(release, name):
    return pickle.loads((release / f"{name}.pkl").read_bytes())


def assert_holds(now, then):
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, rel=1e-12, abs=1e-14) if isinstance(then, float) else then)


@pytest.mark.parametrize(
    "path",
    [path for release in RELEASES for path in sorted(release.glob("*.pkl"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_pickle_opens_whole_and_pickles_again(path):
    then, value = (
        json.loads((path.parent / "facts.json").read_text())[path.stem],
        load(path.parent, path.stem),
    )
    assert_holds(facts(value), then)
    assert_holds(facts(pickle.loads(pickle.dumps(value))), then)


@each_release
def test_stored_data_settings_and_callbacks_still_train(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    callbacks = [load(release, name) for name in ("Checkpoint", "LearningRateSchedule", "Log", "TimeLimit")]
    stored = bg.train(
        bg.Dataset(X, Y),
        load(release, "Tweedie"),
        booster=load(release, "GBTree"),
        n_rounds=2,
        eval_sets=[load(release, "EvalSet")],
        evaluator=load(release, "Evaluator"),
        callbacks=callbacks,
    )
    assert bg.load("m.bgm").predict(X) == stored.predict(X)
    fresh = bg.Dataset(X, WORDS, weight=Y, group=QUERIES)
    old, new = (bg.train(data, "softmax", n_rounds=2) for data in (load(release, "dataset"), fresh))
    assert old.predict(load(release, "dataset")) == old.predict(X)
    assert old.classes == new.classes


@each_release
def test_stored_models_go_on_training(release):
    longer = bg.train(bg.Dataset(X, Y), init_model=load(release, "trees"), n_rounds=2)
    assert longer.first_rounds(3).predict(X) == load(release, "trees").predict(X)
    regressor = load(release, "regressor")
    np.testing.assert_array_equal(clone(regressor).fit(X, Y).predict(X), regressor.fit(X, Y).predict(X))


@each_release
def test_an_mlflow_model_serves_as_it_did(release):
    served = pd.DataFrame(mlflow.pyfunc.load_model(release / "mlflow").predict(X))
    assert_holds(
        json.loads(served.to_json(double_precision=15)), json.loads((release / "served.json").read_text())
    )
    assert bg.mlflow.load_model(release / "mlflow").predict(X) == load(release, "trees_classes").predict(X)


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parents[1].name}-{path.name}")
def test_a_model_answers_as_it_did_from_its_file_its_pickle_and_mlflow(folder):
    rows, then = pd.read_parquet(folder / "rows.parquet"), json.loads((folder / "answers.json").read_text())
    for model in (
        bg.load(folder / "model.bgm"),
        load(folder, "model"),
        bg.mlflow.load_model(folder / "mlflow"),
    ):
        assert_holds(answers(model, rows), then)
    assert_holds(mlflow.pyfunc.load_model(folder / "mlflow").predict(rows).tolist(), then["predictions"])


def test_the_newest_format_and_every_kind_of_derived_feature_have_a_fixture():
    files = [(folder / "model.bgm").read_bytes() for folder in MODELS]
    assert max(int.from_bytes(content[8:12], "little") for content in files) == storage.VERSION
    headers = [storage.unpack(content)[0] for content in files]
    records = [record for header in headers for key in ("derived", "terms") for record in header.get(key, [])]
    assert {record["kind"] for record in records} == set(KINDS)
    assert {len(record["columns"]) for record in records} >= {1, 2}
    assert set().union(*headers) >= set(storage._OPTIONAL_PARTS)
