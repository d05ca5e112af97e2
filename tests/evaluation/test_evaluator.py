import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import boostgate as bg
from tests.evaluation.scripted import Scripted

ONE_ROW = bg.Dataset(np.zeros((1, 1)), [0.0])
PAIR = (bg.Predictions("value", [0.0]), bg.EvalSet(ONE_ROW))


def actions(evaluator, n_rounds):
    """The first letter of each action's name, with "!" for Stop and "-" for Skip."""
    letters = ""
    for round in range(n_rounds):
        match evaluator.evaluate(round, [PAIR]):
            case bg.Skip():
                letters += "-"
            case bg.Continue(results):
                letters += "c"
                assert results.round == round
            case bg.NewBest():
                letters += "N"
            case bg.Stop():
                return letters + "!"
    return letters


def stopping(**settings):
    return bg.EarlyStoppingConfig(enabled=True, **{"patience": 2} | settings)


@pytest.mark.parametrize(
    ("values", "higher", "min_delta", "expected", "best"),
    [
        ([0.5, 0.3, 0.4, 0.45], False, 0, "NNc!", 1),
        ([math.nan, 0.5, 0.4, 0.45, 0.46], False, 0, "cNNc!", 2),
        ([0.6, 0.7, 0.8, 0.75, 0.7], True, 0, "NNNc!", 2),
        ([1, 1, 1], False, 0, "Nc!", 0),
        ([1, 0.75, 0.5, 0.25, 0.25], False, 0.25, "NcNc!", 2),
        ([1, -math.inf, math.inf], False, 0, "Nc!", 0),
        ([math.inf, math.nan], True, 0, "c!", None),
    ],
)
def test_actions(values, higher, min_delta, expected, best):
    evaluator = bg.Evaluator(Scripted(values, higher), early_stopping=stopping(min_delta=min_delta))
    assert actions(evaluator, len(values)) == expected
    assert evaluator.best_round == best
    assert math.isnan(evaluator.best_value) if best is None else evaluator.best_value == values[best]


@given(st.lists(st.floats(), min_size=1), st.booleans())
def test_the_best_round_is_the_first_best_finite_value(values, higher):
    evaluator = bg.Evaluator(Scripted(values, higher))
    assert "!" not in actions(evaluator, len(values))
    finite = [value for value in values if math.isfinite(value)]
    assert evaluator.best_round == (values.index((max if higher else min)(finite)) if finite else None)


def test_patience_counts_evaluations_and_force_overrides_the_period():
    evaluator = bg.Evaluator(Scripted([1, 2, 3, 0]), 3, stopping())
    assert actions(evaluator, 99) == "N--c--!"
    assert evaluator.evaluate(7, [PAIR], force=True).is_new_best


@pytest.mark.parametrize(("mode", "expected"), [("first", "NNc!"), ("any", "NN!"), ("all", "NNcc!")])
def test_several_metrics(mode, expected):
    scripts = [[5, 4, 6, 6, 6], [5, 6, 6, 6, 6], [5, 4, 3, 3, 3]]
    watched = [Scripted(values, name=f"m{number}") for number, values in enumerate(scripts)]
    evaluator = bg.Evaluator(watched, early_stopping=stopping(mode=mode))
    assert actions(evaluator, 5) == expected
    assert (evaluator.best_round, evaluator.best_value) == (1, 4)


def test_action_properties():
    results = bg.RoundEvalResults(0, [])
    every = [bg.Skip(), bg.Continue(results), bg.NewBest(results), bg.Stop(results)]
    assert all(isinstance(action, bg.EvalAction) for action in every)
    assert [action.results for action in every] == [None, results, results, results]
    assert [action.is_new_best for action in every] == [False, False, True, False]
    assert [action.should_stop for action in every] == [False, False, False, True]


@pytest.mark.parametrize(("name", "best"), [(None, 1.0), ("valid", 2.0), ("valid_2", 3.0)])
def test_unnamed_sets_get_distinct_names_and_one_is_watched(name, best):
    sets = [bg.EvalSet(ONE_ROW), bg.EvalSet(ONE_ROW, "valid"), bg.EvalSet(ONE_ROW)]
    evaluator = bg.Evaluator("mae", early_stopping=stopping(eval_set=name))
    action = evaluator.evaluate(0, [(bg.Predictions("value", [at + 1.0]), s) for at, s in enumerate(sets)])
    assert [result.name for result in action.results.results] == ["valid_1", "valid", "valid_2"]
    assert evaluator.best_value == best


def test_history_is_data_and_reset_starts_a_new_one():
    evaluator = bg.Evaluator(Scripted([3, 1, 2]), 2)
    actions(evaluator, 5)
    history = pickle.loads(pickle.dumps(evaluator)).history
    assert history.best_round == 2
    assert history.curves()["valid", "scripted"].tolist() == [3, 1, 2]
    assert history.to_frame().iloc[1].tolist() == [2, "valid", "scripted", 1]
    assert "[   2]  valid scripted: 1  (best)" in repr(history)
    kept = evaluator.history
    evaluator.reset()
    assert (len(kept), len(evaluator.history), evaluator.best_round) == (3, 0, None)


@pytest.mark.parametrize(
    "labels", [["no", "yes", "yes"], [-1, 1, 1], [0, 1, 1], [1, 2, 2], [False, True, True]]
)
def test_the_users_labels_are_encoded_and_weighted(labels):
    p, weights = [0.3, 0.6, 0.9], [1, 2, 3]
    evaluator = bg.Evaluator()
    evaluator.evaluate(
        0, [(bg.Predictions("probability", p), bg.EvalSet(bg.Dataset(np.eye(3), labels, weights)))]
    )
    assert evaluator.best_value == pytest.approx(metrics.log_loss(labels, p, sample_weight=weights))


@pytest.mark.parametrize(("kind", "output"), [("margin", [-1, 2, -3]), ("class_index", [0, 1, 0])])
def test_a_kind_without_a_default_metric_is_scored_by_a_named_one(kind, output):
    pairs = [(bg.Predictions(kind, output), bg.EvalSet(bg.Dataset(np.eye(3), ["a", "b", "b"])))]
    assert bg.Evaluator("accuracy").evaluate(0, pairs).results.results[0].value == pytest.approx(2 / 3)
    with pytest.raises(bg.ParameterError, match="Name one"):
        bg.Evaluator().evaluate(0, pairs)


def test_a_set_that_lacks_a_class_needs_the_classes():
    data, predictions = (
        bg.Dataset(np.eye(2), ["a", "c"]),
        bg.Predictions("probability", [[0.5, 0.3, 0.2]] * 2),
    )
    with pytest.raises(bg.DataError, match="classes="):
        bg.Evaluator().evaluate(0, [(predictions, bg.EvalSet(data))])
    action = bg.Evaluator().evaluate(0, [(predictions, bg.EvalSet(data, classes=["a", "b", "c"]))])
    assert action.results.results[0].value == pytest.approx(-np.log([0.5, 0.2]).mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bg.EarlyStoppingConfig(patience=0), "at least 1"),
        (lambda: bg.EarlyStoppingConfig(min_delta=-1), "min_delta"),
        (lambda: bg.EarlyStoppingConfig(50), "patience by name"),
        (lambda: bg.Evaluator(eval_period=0), "eval_period"),
        (lambda: bg.Evaluator("rsme"), "rmse"),
        (lambda: bg.Evaluator([]), "empty"),
        (lambda: bg.Evaluator(early_stopping=10), "EarlyStoppingConfig"),
        (lambda: bg.Evaluator(early_stopping=stopping()).evaluate(0, []), "needs an eval set"),
        (lambda: bg.Evaluator(early_stopping=stopping(eval_set="vald")).evaluate(0, [PAIR]), "'valid'"),
        (lambda: bg.Evaluator("logloss").evaluate(0, [PAIR]), "PROBABILITY"),
        (lambda: bg.Evaluator().evaluate(0, [(np.zeros(1), PAIR[1])]), "pairs"),
        (lambda: bg.Evaluator().evaluate(0, [(bg.Predictions("value", [1, 2]), PAIR[1])]), "2 predictions"),
        (lambda: bg.Evaluator().evaluate(0, [(PAIR[0], bg.EvalSet(ONE_ROW, "a"))] * 2), "Two eval sets"),
        (lambda: bg.EvalSet(bg.Dataset(np.eye(2))), "needs labels"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bg.BoostgateError, match=message):
        call()
