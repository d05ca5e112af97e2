import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, metrics, model_selection

import boostgate as bg
from boostgate.training.validation import holdout, make_folds
from tests.objectives.cases import CASES

SQUARED, SOFTMAX = bg.objectives.Squared(), bg.objectives.Softmax()


def dataset(labels, **columns):
    return bg.Dataset(np.zeros((len(labels), 1)), labels, **columns)


def test_scores_and_predictions_match_scikit_learn():
    X, y = CASES["squared"].data()
    folds = list(model_selection.KFold(4, shuffle=True, random_state=0).split(X))
    result = bg.cv(bg.Dataset(X, y), folds=folds, booster=bg.GBLinear(), restore_best=False)
    expected = model_selection.cross_val_predict(linear_model.LinearRegression(), X, y, cv=folds)
    np.testing.assert_allclose(result.predictions.output, expected, atol=1e-5)
    scores = [metrics.root_mean_squared_error(y[held], expected[held]) for _, held in folds]
    np.testing.assert_allclose(result.scores, scores, rtol=1e-5)
    assert (result.mean, result.std) == pytest.approx((np.mean(scores), np.std(scores)), rel=1e-4)


def test_the_folds_stop_together_and_know_every_class():
    X, y = CASES["softmax"].data()
    labels = np.array(["low", "mid", "top", "once"])[np.append(y[1:, 0], 3).astype(int)]
    evaluator = bg.Evaluator(
        ["mlogloss", "accuracy"], early_stopping=bg.EarlyStoppingConfig(enabled=True, patience=3)
    )
    result = bg.cv(
        bg.Dataset(X, labels), n_folds=3, booster=bg.GBTree(learning_rate=0.3), evaluator=evaluator
    )
    assert [len(history) - 3 for history in result.histories] == [model.n_rounds for model in result.models]
    assert result.to_frame()["n_rounds"].tolist() == [model.n_rounds for model in result.models]
    np.testing.assert_allclose(result.predictions.output.sum(axis=1), 1)
    assert repr(result).startswith("CVResult(mlogloss=")


@pytest.mark.parametrize("period", [1, 3])
def test_the_common_round_is_the_best_on_average_and_each_model_is_its_folds_own(period):
    data, started = CASES["logistic"].dataset(), []
    schedule = bg.callbacks.LearningRateSchedule(lambda round: 0.4 * 0.95**round)
    schedule.on_start = started.append
    stopping = bg.EarlyStoppingConfig(enabled=True, patience=2)
    result = bg.cv(data, evaluator=bg.Evaluator("auc", period, stopping), callbacks=[schedule])
    curves = np.array([history.curves()["valid", "auc"] for history in result.histories])
    best = curves.mean(axis=0).argmax()
    assert len(started) == 5
    assert {model.n_rounds for model in result.models} == {best * period + 1}
    for held, score in zip(result.held_out, result.scores, strict=True):
        kept = np.setdiff1d(np.arange(data.n_rows), held)
        alone = bg.train(data.take(kept), n_rounds=result.n_rounds, callbacks=[schedule])
        np.testing.assert_array_equal(result.predictions.output[held], alone.predict(data.take(held)).output)
        assert score == pytest.approx(
            metrics.roc_auc_score(data.labels[held], result.predictions.values[held])
        )


def test_no_fold_goes_past_the_round_at_which_a_callback_stopped_one():
    stops = iter([9, 4, 7])

    class Stopper(bg.callbacks.Callback):
        def on_start(self, progress):
            self.last = next(stops)

        def after_round(self, progress):
            return progress.round == self.last

    result = bg.cv(CASES["squared"].dataset(), n_folds=3, callbacks=[Stopper()], restore_best=False)
    assert [model.n_rounds for model in result.models] == [5] * 3


@pytest.mark.parametrize("kind", ["StratifiedKFold", "GroupKFold", "TimeSeriesSplit"])
def test_a_scikit_learn_splitter_is_taken_as_it_is(kind):
    labels, splitter = np.array(list("aabac" * 12)), getattr(model_selection, kind)(3)
    groups = np.arange(60) % 7 if kind == "GroupKFold" else None
    found = make_folds(dataset(labels), SOFTMAX, splitter, 5, 0, groups)
    np.testing.assert_equal(found, list(splitter.split(labels, labels, groups)))


def test_a_row_that_is_held_out_twice_gets_the_mean():
    X, y = CASES["squared"].data()
    splitter = model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    result = bg.cv(bg.Dataset(X, y), folds=splitter, n_rounds=2, n_bags=2)
    pairs = zip(result.models, result.held_out, strict=True)
    own = [model.predict(X[:1]).values[0] for model, held in pairs if 0 in held]
    assert result.predictions.values[0] == pytest.approx(sum(own) / 2)


def test_ranking_is_validated_by_query():
    result = bg.cv(CASES["lambdarank"].dataset(), "lambdarank", n_folds=2, n_rounds=5)
    assert set(result.held_out[0] % 20).isdisjoint(result.held_out[1] % 20)
    assert result.metric == "ndcg@10"


@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=60), st.integers(2, 5))
def test_stratified_folds_share_out_every_class_evenly(labels, n_folds):
    splits = make_folds(dataset(labels), SOFTMAX, "auto", n_folds, 0)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(labels)))
    for label in "abc":
        assert np.ptp([(np.array(labels)[held] == label).sum() for _, held in splits]) <= 1


@given(st.lists(st.integers(0, 9), min_size=5, max_size=60).filter(lambda groups: len(set(groups)) > 3))
def test_no_group_is_on_both_sides(groups):
    data, groups = dataset(np.zeros(len(groups))), np.array(groups)
    for method in ("auto", "time"):
        for kept, held in make_folds(data, SQUARED, method, 3, 0, groups):
            assert len(held)
            assert set(groups[kept]).isdisjoint(groups[held])


def test_time_folds_match_scikit_learn():
    found = make_folds(dataset(np.zeros(40)), SQUARED, "time", 3, 0)
    np.testing.assert_equal(found, list(model_selection.TimeSeriesSplit(3).split(np.zeros(40))))


def test_rows_of_weight_zero_do_not_move_the_folds():
    labels = list("abc") * 10
    padded = make_folds(dataset(["z"] * 4 + labels, weight=[0] * 4 + [1] * 30), SOFTMAX, "auto", 3, 0)
    np.testing.assert_equal(
        make_folds(dataset(labels), SOFTMAX, "auto", 3, 0), [(a - 4, b - 4) for a, b in padded]
    )


def test_a_holdout_leaves_every_class_a_training_row():
    labels = np.array(["common"] * 100 + list("abcdefghij"))
    kept, held = holdout(dataset(labels), "softmax")
    assert (set(labels[kept]), len(held)) == (set(labels), 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_folds": 1}, "at least 2"),
        ({"n_folds": 11}, "Lower n_folds"),
        ({"folds": "stratifed"}, "stratified"),
        ({"folds": "grouped"}, "need groups"),
        ({"folds": model_selection.GroupKFold(2)}, "Pass groups="),
        ({"folds": 3}, "list of"),
        ({"folds": [([0, 1], [1, 2])]}, "row 1"),
        ({"objective": "gamma"}, "row 0"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(bg.BoostgateError, match=message):
        bg.cv(dataset(np.arange(10.0)), **arguments)
