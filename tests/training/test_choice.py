"""What chooses the round and the rate, and the curve that records it. All data is synthetic."""

import pickle

import numpy as np
import pytest
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier, BoostgateRegressor

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(900, 3)), RNG.normal(size=900)
Y, RARE = X[:, 0] + NOISE, X[:, 0] + NOISE > 1.5
TRAIN, VALID = bg.Dataset(X[:600], Y[:600]), bg.Dataset(X[600:], Y[600:])


@pytest.mark.parametrize("rows", [None, np.arange(600), RNG.permutation(600), np.arange(100, 200)])
def test_the_training_rows_are_scored_but_never_choose(rows):
    seen = TRAIN if rows is None else bg.Dataset(X[rows], Y[rows])
    assert bg.train(TRAIN, eval_sets=[seen, VALID]).predict(X) == bg.train(TRAIN, eval_sets=[VALID]).predict(
        X
    )
    evaluator = bg.Evaluator()
    watched = bg.train(TRAIN, eval_sets=[seen], evaluator=evaluator)
    assert watched.predict(X) == bg.train(TRAIN).predict(X)
    assert len(evaluator.history) == evaluator.best_round + 1 == watched.n_rounds


def test_naming_the_training_rows_to_decide_is_refused():
    evaluator = bg.Evaluator(early_stopping=bg.EarlyStoppingConfig(enabled=True, eval_set="train"))
    with pytest.raises(bg.ParameterError, match="'train' is the training data"):
        bg.train(TRAIN, eval_sets=[VALID, bg.EvalSet(TRAIN, "train")], evaluator=evaluator)


def test_new_rows_of_coarse_columns_are_not_taken_for_the_training_rows():
    train, valid = (bg.Dataset(X[rows] > 0, Y[rows] > 0) for rows in (slice(450), slice(450, None)))
    assert list(bg.train(train, eval_sets=[valid]).history.curves()) == [("valid", "logloss")]


@pytest.mark.parametrize("weights", [{"class_weight": "balanced"}, {"is_unbalance": True}])
def test_class_weights_count_in_the_choice_but_not_in_the_scores(weights):
    options = {"learning_rate": 0.1, "n_estimators": 60, "n_jobs": 1, **weights}
    whole = BoostgateClassifier(**options).fit(X[:600], RARE[:600])
    stopped = BoostgateClassifier(early_stopping_rounds=60, **options)
    stopped.fit(X[:600], RARE[:600], eval_set=[(X[600:], RARE[600:])])
    factors = compute_sample_weight({False: 1 / (~RARE[:600]).sum(), True: 1 / RARE[:600].sum()}, RARE[600:])
    stages = [whole.model_.first_rounds(n).predict(X[600:]).values for n in range(1, 61)]
    weighted = [metrics.log_loss(RARE[600:], p, sample_weight=factors) for p in stages]
    assert stopped.model_.n_rounds == np.argmin(weighted) + 1
    plain = [metrics.log_loss(RARE[600:], p) for p in stages]
    np.testing.assert_allclose(*stopped.history_.curves().values(), plain)


@pytest.mark.parametrize("has_eval_set", [False, True])
@pytest.mark.parametrize("objective", ["squared", "absolute"])
def test_the_unit_of_a_target_does_not_change_the_rounds(has_eval_set, objective):
    def n_rounds(unit):
        data = bg.Dataset(X, np.column_stack([unit * NOISE, np.sin(2 * X[:, 1]) + NOISE[::-1] / 5]))
        sets = [data.take(slice(600, None))] * has_eval_set
        booster = bg.GBTree(learning_rate=0.2)
        return bg.train(data.take(slice(600)), objective, booster=booster, eval_sets=sets).n_rounds

    assert n_rounds(2.0**-10) == n_rounds(2.0**10) > 8


@pytest.mark.parametrize("booster", [bg.GBTree(), bg.GBLinear()])
@pytest.mark.parametrize("absurd", [-999, 1e12])
def test_an_absurd_target_is_left_out(booster, absurd):
    with pytest.warns(UserWarning, match="row 7 lies absurdly far"):
        model = bg.train(bg.Dataset(X, np.where(np.arange(900) == 7, absurd, Y)), booster=booster)
    others = np.arange(900) != 7
    assert model.predict(X) == bg.train(bg.Dataset(X[others], Y[others]), booster=booster).predict(X)


def test_an_absurd_target_in_the_eval_set_does_not_choose_the_round():
    spoilt = bg.Dataset(X[600:], np.append(Y[600:-1], 1e9))
    expected = bg.train(TRAIN, eval_sets=[VALID.take(slice(299))])
    assert bg.train(TRAIN, eval_sets=[spoilt]).n_rounds == expected.n_rounds


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [np.exp(2 * NOISE), np.exp(NOISE) * (NOISE > 2.3), Y + 1000 * (X[:, 1] > 2)])
def test_a_long_tail_and_a_rare_kind_of_row_keep_their_weight(y):
    assert bg.train(bg.Dataset(X, y), n_rounds=0).predict_row(X[0]) == pytest.approx(y.mean())


def test_given_rounds_get_one_rate_everywhere_and_a_warm_start_keeps_it():
    few, many = (bg.train(TRAIN, n_rounds=n) for n in (30, 400))
    assert few.booster.learning_rate == pytest.approx(8 / 30, rel=0.01)
    assert many.booster.learning_rate == bg.Trainer(TRAIN).learning_rate
    assert BoostgateRegressor(n_estimators=30).fit(X[:600], Y[:600]).model_.predict(X) == few.predict(X)
    assert bg.train(TRAIN, init_model=many, n_rounds=2).booster.learning_rate == many.booster.learning_rate


def test_the_rounds_of_a_cross_validation_bring_their_rate():
    result = bg.cv(TRAIN, n_folds=2)
    final = bg.train(TRAIN, n_rounds=result.n_rounds)
    assert (final.n_rounds, final.booster.learning_rate) == (
        result.n_rounds,
        result.models[0].booster.learning_rate,
    )


def test_the_history_is_the_curve_that_chose_the_rounds_and_is_saved():
    evaluator = bg.Evaluator(["mae", "r2"])
    watched, bare = bg.train(TRAIN, eval_sets=[VALID], evaluator=evaluator), bg.train(TRAIN)
    assert watched.history == evaluator.history
    assert bg.train(TRAIN, n_rounds=3).history is None
    for model in (watched, bare):
        history, copied = model.history, pickle.loads(pickle.dumps(model)).history
        first = next(iter(history.curves().values()))
        assert history.rounds[first.argmin()] == history.best_round == model.n_rounds - 1
        assert (copied, copied.best_round) == (history, history.best_round)
    assert bare.history.curves()["internal validation", "rmse"].min() == pytest.approx(NOISE.std(), rel=0.1)
