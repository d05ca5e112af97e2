"""What gives the same model without derived features does so with them."""

import pickle

import numpy as np
import pytest

import boostgate as bg
from boostgate.data import loading
from boostgate.data.derived import sample
from boostgate.training import derived_features
from tests.derived.orders import make_orders

BOOSTER = bg.GBTree(learning_rate=0.25)


def fit(data, n_rounds=6, **arguments):
    return bg.train(data, n_rounds=n_rounds, **{"booster": BOOSTER} | arguments)


def assert_same(first, second):
    assert pickle.dumps(first) == pickle.dumps(second)


@pytest.fixture(scope="module")
def data(orders):
    return bg.Dataset(orders, "y")


def test_a_longer_fit_begins_like_a_shorter_one_and_a_warm_start_goes_on_alike(data, model):
    short = pickle.loads(pickle.dumps(fit(data, 2)))
    assert_same(short, model.first_rounds(2))
    assert_same(bg.train(data, init_model=short, n_rounds=38), model)


def test_threads_and_eval_sets_change_nothing_and_the_score_is_the_models(data, later, model):
    evaluator = bg.Evaluator()
    fitted = fit(data, eval_sets=[bg.Dataset(later, "y")], evaluator=evaluator, n_threads=1)
    np.testing.assert_array_equal(fitted.predict(later).values, model.first_rounds(6).predict(later).values)
    error = np.sqrt(np.mean((fitted.predict(later).values - later["y"]) ** 2))
    assert evaluator.best_value == pytest.approx(error, rel=1e-12)


def test_weight_0_is_dropping_the_row(orders):
    weights = np.arange(len(orders)) % 3
    kept = bg.Dataset(orders[weights > 0], "y", weights[weights > 0])
    assert_same(fit(bg.Dataset(orders, "y", weights)), fit(kept))


@pytest.mark.parametrize("text", [None, ["note", "job"]])
def test_streaming_and_blocks_change_nothing_when_rows_are_sampled(orders, text, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MAX_ROWS", 2000)
    expected = fit(bg.Dataset(orders, "y", text=text))
    monkeypatch.setattr(loading, "_BATCH_VALUES", 1)
    monkeypatch.setattr(derived_features, "BLOCK_VALUES", 20_000)
    orders.to_parquet(tmp_path / "orders.parquet")
    for stream in (False, True):
        data = bg.Dataset.from_file(tmp_path / "orders.parquet", "y", text=text, stream=stream)
        assert_same(fit(data), expected)
        np.testing.assert_array_equal(expected.predict(data).values, expected.predict(orders).values)


@pytest.mark.parametrize("derived", [None, False])
def test_a_warm_start_on_other_rows_goes_on_from_the_models_predictions(model, later, derived):
    others = make_orders(1500, seed=2)
    data = bg.Dataset(others, "y")
    trainer = bg.Trainer(
        data, init_model=model, booster=bg.GBTree(derived_features=derived), eval_sets=[data]
    )
    np.testing.assert_array_equal(trainer.predictions()[0][0].values, model.predict(others).values)
    for _ in range(5):
        (predictions, _), *_ = trainer.step()
    further = pickle.loads(pickle.dumps(trainer.model()))
    np.testing.assert_allclose(further.predict(others).values, predictions.values, atol=1e-12)
    np.testing.assert_array_equal(further.first_rounds(40).predict(later).values, model.predict(later).values)
    assert b"ref2x1" not in pickle.dumps(further)


def test_a_warm_start_from_a_model_without_them_has_none(data):
    start = fit(data, 1, booster=bg.GBTree(derived_features=False))
    assert "derived" not in bg.train(data, init_model=start, n_rounds=5).trees_frame()
