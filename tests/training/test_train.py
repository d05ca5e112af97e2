import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

import boostgate as bg
from boostgate.training.task import infer_objective
from tests.evaluation.scripted import Scripted
from tests.objectives.cases import CASES

TREES = bg.GBTree(learning_rate=0.2, max_leaves=6, min_samples_leaf=5, subsample=0.7, colsample_node=0.7)
LINEAR = bg.GBLinear(learning_rate=0.3, l1=0.001, selector="shuffle")
both_boosters = pytest.mark.parametrize("booster", [TREES, LINEAR], ids=["trees", "linear"])
X, Y = CASES["squared"].data(200)
DATA, VALID = bg.Dataset(X, Y), CASES["squared"].dataset(100, seed=1)


def stopping(metric=None, patience=2, period=1):
    return bg.Evaluator(metric, period, bg.EarlyStoppingConfig(enabled=True, patience=patience))


@both_boosters
@pytest.mark.parametrize("stops", [True, False])
def test_the_best_model_is_returned_and_saved(booster, stops, tmp_path):
    metric = Scripted([0.5, 0.3, 0.4, 0.45, 0.5, 0.5])
    evaluator = stopping(metric) if stops else bg.Evaluator(metric)
    bg.train(DATA, booster=booster, n_rounds=6, eval_sets=[VALID], evaluator=evaluator).save(tmp_path / "m")
    assert bg.load(tmp_path / "m").predict(X) == bg.train(DATA, booster=booster, n_rounds=2).predict(X)
    assert len(evaluator.history) == (4 if stops else 6)


def test_restore_best_off_keeps_the_last_round():
    evaluator = stopping(Scripted([0.5, 0.3, 0.4, 0.45]))
    assert bg.train(DATA, eval_sets=[VALID], evaluator=evaluator, restore_best=False).n_rounds == 4


def test_a_metric_runs_on_its_period_and_in_the_last_round():
    metric = Scripted(range(9, 0, -1))
    evaluator = bg.Evaluator(metric, eval_period=5)
    model = bg.train(DATA, n_rounds=20, eval_sets=[VALID], evaluator=evaluator)
    assert (metric.n_calls, model.n_rounds) == (5, 20)
    assert evaluator.history.rounds.tolist() == [0, 5, 10, 15, 19]


def test_without_a_finite_score_the_last_round_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="finite"):
        model = bg.train(DATA, eval_sets=[VALID], evaluator=stopping(Scripted([np.nan] * 2)))
    assert model.n_rounds == 2


def test_automatic_rounds_stop_by_themselves_unless_stopping_is_turned_off():
    evaluator = bg.Evaluator()
    model = bg.train(DATA, booster=TREES, eval_sets=[VALID], evaluator=evaluator)
    assert len(evaluator.history) == model.n_rounds + 50
    evaluator = bg.Evaluator(early_stopping=bg.EarlyStoppingConfig(enabled=False))
    bg.train(DATA, booster=TREES, eval_sets=[VALID], evaluator=evaluator)
    assert len(evaluator.history) > model.n_rounds + 50


@both_boosters
def test_a_loop_of_ones_own_gives_trains_model(booster):
    trainer, evaluator = bg.Trainer(DATA, booster=booster, eval_sets=[VALID]), stopping()
    first = trainer.step()[0][0]
    for round in range(1, 30):
        action = evaluator.evaluate(round, trainer.step())
        if action.is_new_best:
            best = trainer.checkpoint()
        if action.should_stop:
            break
    expected = bg.train(DATA, booster=booster, n_rounds=30, eval_sets=[VALID], evaluator=stopping())
    assert trainer.model(best).predict(X) == expected.predict(X)
    assert trainer.predictions()[0][0] == trainer.model().predict(VALID)
    assert first == bg.train(DATA, booster=booster, n_rounds=1).predict(VALID)


def test_an_evaluator_serves_one_objective_after_another():
    evaluator = bg.Evaluator()
    for name, metric in [("squared", "rmse"), ("softmax", "mlogloss")]:
        bg.train(
            CASES[name].dataset(),
            name,
            n_rounds=3,
            eval_sets=[CASES[name].dataset(seed=1)],
            evaluator=evaluator,
        )
        assert [entry.results[0].metric for entry in evaluator.history] == [metric] * 3


def test_a_bare_pinball_takes_the_objectives_quantile():
    evaluator = bg.Evaluator(["pinball", "pinball@0.5"])
    objective = bg.objectives.Quantile(0.9, calibrate=False)
    model = bg.train(DATA, objective, n_rounds=3, eval_sets=[VALID], evaluator=evaluator)
    predicted = model.predict(VALID).values
    assert evaluator.best_value == pytest.approx(
        metrics.mean_pinball_loss(VALID.labels, predicted, alpha=0.9)
    )
    assert len(evaluator.history.curves()) == 2


@both_boosters
@pytest.mark.parametrize("name", ["squared", "pseudo_huber", "poisson", "softmax", "lambdarank"])
def test_a_warm_start_equals_one_fit(booster, name, tmp_path):
    generator = np.random.default_rng(0)
    data = CASES[name].dataset(weight=generator.random(300), offset=generator.normal(0, 0.1, 300))
    bg.train(data, name, booster=booster, n_rounds=4, seed=7).save(tmp_path / "m")
    continued = bg.train(data, init_model=bg.load(tmp_path / "m"), n_rounds=4)
    assert continued.n_rounds == 8
    assert continued.predict(data) == bg.train(data, name, booster=booster, n_rounds=8, seed=7).predict(data)


@both_boosters
@pytest.mark.filterwarnings("ignore:.*equals the target")
def test_a_warm_start_learns_new_categories_and_may_lack_a_class(booster):
    def frame(colours):
        return pd.DataFrame({"colour": colours * 40, "x": np.arange(40 * len(colours)) % 7})

    first = bg.train(
        bg.Dataset(frame(["red", "tan", "white"]), ["a", "b", "c"] * 40), booster=booster, n_rounds=3
    )
    new, valid = (
        bg.Dataset(frame(["blue", "red"])[["x", "colour"]][:n], ["c", "a"] * (n // 2)) for n in (80, 20)
    )
    evaluator = bg.Evaluator()
    model = bg.train(new, init_model=first, n_rounds=20, eval_sets=[valid], evaluator=evaluator)
    assert model.predict_labels(frame(["blue", "red"]))[:2].tolist() == ["c", "a"]
    assert (evaluator.history[0].round, evaluator.best_round + 1) == (3, model.n_rounds)
    assert first.n_rounds == 3


@both_boosters
def test_the_old_rounds_still_treat_a_new_category_as_missing(booster):
    generator = np.random.default_rng(0)
    codes = generator.integers(0, 70, 1500)
    frame = pd.DataFrame({"shop": np.where(codes % 7, [f"shop {code}" for code in codes], None)})
    data, old = bg.Dataset(frame, generator.normal(np.cos(codes % 7))), codes < 30
    first = bg.train(bg.Dataset(frame[old], data.labels[old]), booster=booster, n_rounds=10)
    assert bg.train(data, init_model=first, n_rounds=0).predict(frame) == first.predict(frame)


def test_continuing_xgboosts_trees_keeps_its_reading_of_sparse_data():
    import xgboost

    features = sparse.csr_array(X * (X > -0.5))
    start = bg.from_xgboost(xgboost.train({"nthread": 1}, xgboost.DMatrix(features, Y), 3))
    trainer = bg.Trainer(bg.Dataset(features, Y), init_model=start, eval_sets=[bg.Dataset(features, Y)])
    assert trainer.step()[0][0] == trainer.model().predict(features)


def test_a_warm_start_inherits_the_settings_that_are_left_open():
    first = bg.train(DATA, booster=TREES, n_rounds=1)
    booster = bg.train(DATA, init_model=first, booster=bg.GBTree(learning_rate=0.01), n_rounds=1).booster
    assert (booster.learning_rate, booster.max_leaves) == (0.01, 6)


def test_an_imported_model_can_be_continued():
    import lightgbm

    X, y = CASES["logistic"].data()
    theirs = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y[:, 0]), 3
    )
    model = bg.train(bg.Dataset(X, y), init_model=bg.from_lightgbm(theirs), n_rounds=10)
    np.testing.assert_allclose(model.first_rounds(3).predict(X).values, theirs.predict(X))
    assert metrics.log_loss(y, model.predict(X).values) < metrics.log_loss(y, theirs.predict(X))


@both_boosters
@pytest.mark.parametrize("name", ["squared", "poisson", "logistic", "softmax"])
def test_weight_zero_equals_dropping_the_row(booster, name):
    X, y = CASES[name].data(200)
    X[:20], y[:20] = 1000, -5
    weights = np.where(np.arange(200) < 20, 0, np.linspace(1, 2, 200))
    with_zeros, without = (
        bg.train(bg.Dataset(X[rows], y[rows], weights[rows]), name, booster=booster, n_rounds=5)
        for rows in (slice(None), slice(20, None))
    )
    assert with_zeros.predict(X) == without.predict(X)


def test_missing_labels_are_named():
    y = Y.copy()
    y[[3, 7]] = np.nan
    with pytest.raises(bg.DataError, match=r"3\D+7"):
        bg.train(DATA, eval_sets=[bg.EvalSet(bg.Dataset(X, y))])


def test_the_positive_label_reaches_the_model_and_the_metric():
    labels, evaluator = np.where(Y[:, 0] > 1, "churned", "stayed"), bg.Evaluator("average_precision")
    data, valid = bg.Dataset(X[:150], labels[:150]), bg.Dataset(X[150:], labels[150:])
    model = bg.train(data, n_rounds=5, positive_label="churned", eval_sets=[valid], evaluator=evaluator)
    expected = metrics.average_precision_score(labels[150:] == "churned", model.predict(valid).values)
    assert list(model.classes) == ["stayed", "churned"]
    assert evaluator.best_value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "columns", "expected"),
    [
        (["a", "b"] * 20, {}, "logistic"),
        ([1.0, 0.0] * 20, {}, "logistic"),
        (["a", "b", "c", "d"] * 10, {}, "softmax"),
        ([1, 2, 3, 4] * 10, {}, "softmax"),
        ([1.0, 2.0, 3.0, 4.0] * 10, {}, "squared"),
        (list(range(20)) * 2, {}, "squared"),
        ([0, 1, 2, 3] * 10, {"group": [0, 1] * 20}, "lambdarank"),
        ([[0, 1], [1, 1]] * 20, {}, "logistic"),
        ([[0, 1.5], [1, 1]] * 20, {}, "squared"),
    ],
)
def test_the_objective_is_inferred(labels, columns, expected):
    assert infer_objective(bg.Dataset(X[:40], labels, **columns)) == expected


@both_boosters
@pytest.mark.parametrize("name", ["squared", "pseudo_huber", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_a_constant_target_is_predicted(booster, name, n_rows):
    model = bg.train(bg.Dataset(X[:n_rows], np.full(n_rows, 3.0)), name, booster=booster, n_rounds=3)
    np.testing.assert_allclose(model.predict(X).values, 3)


@both_boosters
def test_counts_that_are_all_zero_give_a_mean_near_zero(booster):
    assert bg.train(bg.Dataset(X, 0 * Y), "poisson", booster=booster).predict(X).values.max() < 1e-9


@both_boosters
def test_features_without_information_give_the_base_rate(booster):
    data = bg.Dataset(np.tile([np.nan, 0, 5], (400, 1)), [0, 0, 0, 1] * 100)
    assert bg.train(data, booster=booster, n_rounds=3).predict_row([1, 2, 3]) == pytest.approx(0.25, abs=0.02)


BINARY, THREE = CASES["logistic"].dataset(), CASES["softmax"].dataset()


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (X, {}, r"Dataset\(X, y\)"),
        (bg.Dataset(X), {}, "no labels"),
        (DATA.take(slice(0)), {}, "no rows"),
        (DATA, {"eval_sets": [DATA.take(slice(0))]}, "Eval set 'valid': The data has no rows"),
        (bg.Dataset(X, np.ones(200)), {"objective": "logistic"}, "two classes"),
        (bg.Dataset(X, ["a"] * 200), {"objective": "softmax"}, "needs 2 classes"),
        (bg.Dataset(X, ["a", "b"] * 100), {"objective": "squared"}, "needs numbers"),
        (DATA, {"objective": "softmax"}, "continuous"),
        (bg.Dataset(np.zeros((9000, 1)), np.arange(9000)), {"objective": "softmax"}, "limit"),
        (THREE, {"objective": "logistic"}, "softmax"),
        (THREE, {"objective": "softmax", "positive_label": 1}, "two classes"),
        (BINARY, {"objective": "softmax", "eval_sets": [THREE]}, "not one of the model's classes"),
        (
            BINARY,
            {"objective": "hinge", "eval_sets": [BINARY], "evaluator": bg.Evaluator("logloss")},
            "MARGIN",
        ),
        (BINARY, {"base_score": 1}, "probability"),
        (THREE, {"objective": "softmax", "base_score": [0.5, 0.5]}, "each of the 3"),
        (DATA, {"eval_sets": [VALID], "evaluator": bg.Evaluator("ndcg@5")}, "ndcg@5"),
        (DATA, {"evaluator": stopping()}, "needs an eval set"),
        (DATA, {"eval_sets": [(X, Y)]}, "EvalSet"),
        (bg.Dataset(X, Y, offset=Y), {"eval_sets": [VALID]}, "offset"),
        (bg.Dataset(X, Y**2, offset=np.full(200, 3650.0)), {"objective": "poisson"}, "logarithm"),
        (DATA, {"eval_sets": X}, "EvalSet"),
        (DATA, {"callbacks": 5}, "not a callback"),
        (DATA, {"classes": [1, 2]}, "no classes"),
        (bg.Dataset(X, Y * 1e-50), {}, "Rescale"),
        (bg.Dataset(X, np.where(X > 0, "a", "b")), {"objective": "logistic"}, "booleans"),
        (DATA, {"n_rounds": -1}, "n_rounds"),
        (DATA, {"num_boost_round": 5}, "n_rounds"),
        (DATA, {"booster": "gbtree"}, "GBTree"),
        (DATA, {"callbacks": [bg.callbacks.Log]}, "not a callback"),
    ],
)
def test_refusals_come_before_round_zero(data, arguments, message):
    rounds = []
    with pytest.raises(bg.BoostgateError, match=message):
        bg.train(data, **{"callbacks": [rounds.append]} | arguments)
    assert not rounds


def test_weights_that_are_all_zero_are_refused():
    with pytest.raises(bg.DataError, match="weight"):
        bg.train(bg.Dataset(X, Y, np.zeros(200)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": "poisson"}, "mean something else"),
        ({"booster": LINEAR}, "GBTree"),
        ({"base_score": 1}, "base"),
    ],
)
def test_a_warm_start_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises(bg.ParameterError, match=message):
        bg.train(DATA, init_model=bg.train(DATA, n_rounds=1), **arguments)
