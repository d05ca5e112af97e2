"""A model holds no value that it doesn't need, nor any that one person alone has."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
import boostgate.onnx
from boostgate.sklearn import BoostgateRegressor
from tests.derived.orders import sentences

pytestmark = pytest.mark.filterwarnings("ignore:.*is free text")

N = 900
BOOSTERS = {
    "trees": bg.GBTree(learning_rate=0.3),
    "as is": bg.GBTree(derived_features=False),
    "linear": bg.GBLinear(),
}


@pytest.fixture(scope="module")
def people():
    """Every value that must not be stored holds "secret"."""
    rng, rows = np.random.default_rng(0), np.arange(N)
    shop, is_late = rng.integers(100, size=N), rng.random(N) < 0.4
    grade = np.where(rows == 7, "secret grade", rng.choice(["low", "high"], N))
    return pd.DataFrame(
        {
            "x": rng.normal(size=N),
            "email": [f"secret{row}@example.org" for row in rows],
            "shop": [f"shop{own}" if row % 9 else f"secret{row}" for row, own in enumerate(shop)],
            "grade": pd.Categorical(grade, ["low", "secret grade", "high"], ordered=True),
            "note": [
                f"{text} secret{row // 9} {'late' * late}"
                for row, (text, late) in enumerate(zip(sentences(rng, N), is_late.tolist(), strict=True))
            ],
            "seldom": [None if row % 12 else f"Call secret{row // 24} about her result" for row in rows],
            "y": rng.normal(size=100)[shop] + 2 * is_late + (grade == "high") + 0.3 * rng.normal(size=N),
        }
    )


def secrets_in(content):
    return set(re.findall(rb"secret[ \w]*", content))


@pytest.mark.parametrize("booster", BOOSTERS.values(), ids=BOOSTERS)
@pytest.mark.parametrize("copies", [1, 3])
def test_no_file_pickle_or_export_holds_a_personal_value(people, booster, copies):
    rows = pd.concat([people] * copies)
    model = bg.train(bg.Dataset(rows, "y"), booster=booster, n_rounds=15, n_threads=1)
    assert secrets_in(pickle.dumps(model)) == set()
    assert secrets_in(boostgate.onnx.export(model).SerializeToString()) == set()
    assert model.importances()["shop"] > 0


def test_the_rows_of_one_entity_count_once(people):
    rows = people.assign(who=np.arange(N) // 15, home=[f"secret{row // 15}" for row in range(N)])
    rows["note"] = [f"{note} secretname{who}" for note, who in zip(rows["note"], rows["who"], strict=True)]
    model = bg.train(bg.Dataset(rows, "y", entity="who"), n_rounds=15, n_threads=1)
    assert secrets_in(pickle.dumps(model)) == set()
    assert b"late" in pickle.dumps(model)


def test_a_column_that_no_tree_uses_keeps_its_type_alone_and_a_warm_start_may_use_it(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=400), "ward": rng.choice(["secret a", "secret b"], 400)})
    first = bg.train(
        bg.Dataset(rows, 1.0 * (rows["x"] > 0)), "squared", booster=bg.GBTree(max_leaves=2), n_rounds=2
    )
    bg.to_lightgbm(first, tmp_path / "model.txt")
    exported = boostgate.onnx.export(first)
    assert not secrets_in(
        pickle.dumps(first) + exported.SerializeToString() + (tmp_path / "model.txt").read_bytes()
    )
    assert exported.graph.input[1].type.tensor_type.elem_type == 8  # of strings
    assert list(first.partial_dependence(rows, "ward")["ward"]) == ["secret a", "secret b"]
    y = 5.0 * (rows["ward"] == "secret a").to_numpy()
    rows.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    for data in (bg.Dataset(rows, y), bg.Dataset.from_file(tmp_path / "rows.csv", "y", like=first)):
        further = bg.train(data, init_model=first, booster=BOOSTERS["trees"], n_rounds=30)
        np.testing.assert_allclose(further.predict(rows).values, y, atol=0.2)


def test_a_rare_category_is_predicted_as_a_new_one_without_a_warning(people):
    model = bg.train(bg.Dataset(people[["x", "shop"]], people["y"]), n_rounds=15)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        rare, new = (model.predict_row({"x": 0, "shop": shop}) for shop in ("secret0", "another"))
        assert rare == new == model.predict({"x": [0], "shop": ["secret9"]}).values[0]


def test_a_few_categories_of_one_row_each_are_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="'region' is left out"):
        model = bg.train(bg.Dataset({"region": ["secret a", "secret b", "secret c"]}, [1.5, 2.5, 3.5]))
    assert not secrets_in(pickle.dumps(model))


def test_streamed_rows_keep_the_same_categories(people, tmp_path):
    people.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    models = [
        bg.train(bg.Dataset.from_file(tmp_path / "rows.parquet", "y", stream=stream), n_rounds=3)
        for stream in (False, True)
    ]
    assert pickle.dumps(models[0]) == pickle.dumps(models[1])


def test_an_estimators_pickle_holds_none(people):
    X, y = people.drop(columns="y"), people["y"]
    estimator = BoostgateRegressor(n_estimators=5).fit(X[:700], y[:700], eval_set=[(X[700:], y[700:])])
    assert secrets_in(pickle.dumps(estimator)) == set()


def test_mlflows_example_is_made_up(people, tmp_path):
    import mlflow

    from boostgate.mlflow import save_model

    rows = people.assign(at=pd.date_range("2024-01-01", periods=N, freq="h", tz="Asia/Tokyo"), x=987654.0)
    model = bg.train(bg.Dataset(rows, "y"), n_rounds=5)
    save_model(model, tmp_path / "m", input_example=rows[:20], pip_requirements=[])
    content = b"".join(path.read_bytes() for path in (tmp_path / "m").rglob("*.json"))
    assert not secrets_in(content)
    assert b"987654" not in content
    served = (tmp_path / "m" / "serving_input_example.json").read_text()
    assert len(mlflow.models.validate_serving_input(str(tmp_path / "m"), served)) == 1
