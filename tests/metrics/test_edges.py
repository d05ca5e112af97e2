import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.metrics import losses, summed
from boostgate.metrics.truth import frozen
from boostgate.predictions import PredictionKind as Kind
from boostgate.predictions import Predictions
from tests.metrics.references import map_of_order, ndcg_of_order, over_all_tie_orders


def compute(name, kind, output, *truth, **options):
    return metrics.get(name).compute(Predictions(kind, np.array(output)), *truth, **options)


@pytest.mark.parametrize("relevance", [[1, 0, 0], [0, 0, 1]])
def test_ndcg_of_tied_scores_ignores_row_order(relevance):
    assert compute("ndcg@10", Kind.RANK_SCORE, [2, 2, 2], relevance, groups=["q"] * 3) == pytest.approx(
        0.7103, abs=5e-5
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=6), st.integers(1, 7))
def test_ranking_matches_brute_force(rows, k):
    scores, grades = np.array(rows).T
    groups = np.zeros(len(rows))
    for family, of_order in (("ndcg", ndcg_of_order), ("map", map_of_order)):
        expected = over_all_tie_orders(of_order, k, grades, scores, groups=groups)
        assert compute(f"{family}@{k}", Kind.RANK_SCORE, scores, grades, groups=groups) == pytest.approx(
            expected
        )


def test_ndcg_matches_scikit_learn_on_long_queries():
    rng = np.random.default_rng(0)
    scores, grades = rng.normal(size=(20, 300)).round(1), rng.integers(5, size=(20, 300))
    value = compute("ndcg@25", Kind.RANK_SCORE, scores.ravel(), grades.ravel(), groups=np.arange(6000) // 300)
    assert value == pytest.approx(sk.ndcg_score(2.0**grades - 1, scores, k=25))


@pytest.mark.parametrize(
    ("name", "kind", "targets"),
    [
        ("auc", Kind.MARGIN, [1, 1]),
        ("auc", Kind.MARGIN, [0, 0]),
        ("r2", Kind.VALUE, [0.1, 0.1]),
        ("f1", Kind.MARGIN, [0, 0]),
    ],
)
def test_undefined_values_are_nan_with_a_warning(name, kind, targets):
    with pytest.warns(RuntimeWarning, match=f"'{name}' is NaN"):
        assert np.isnan(compute(name, kind, [-1, -2], targets))


def test_r2_survives_a_huge_mean():
    targets = 1e9 + np.array([0, 1, 0, 1, 1, 0])
    predictions = Predictions(Kind.VALUE, targets + 0.25)
    r2 = metrics.get("r2")
    parts = [
        r2.shard_part(Predictions(Kind.VALUE, predictions.output[i : i + 3]), targets[i : i + 3])
        for i in (0, 3)
    ]
    assert r2.compute(predictions, targets) == r2.merge_shard_parts(parts) == 0.75


def test_a_confident_mistake_costs_what_scikit_learn_says():
    assert compute("logloss", Kind.PROBABILITY, [0.0, 1.0], [1, 0]) == pytest.approx(
        sk.log_loss([1, 0], [0.0, 1.0])
    )


def test_the_logarithm_is_accurate():
    rng = np.random.default_rng(0)
    probabilities = np.r_[np.exp(-36 * rng.random(9999)), 1 - np.exp(-36 * rng.random(9999)), 1, 0.5]
    out = np.empty(len(probabilities))
    losses.hard_log_loss(frozen(probabilities), frozen(np.ones(len(out))), 0.0, out)
    np.testing.assert_array_max_ulp(out, -np.log(probabilities), maxulp=3)


def test_two_columns_of_probabilities_are_a_binary_task():
    p, y = np.array([0.2, 0.7, 0.6, 0.4, 0.9]), [0, 1, 0, 1, 1]
    for name in ("logloss", "auc", "average_precision", "f1", "accuracy"):
        assert compute(name, Kind.PROBABILITY, np.c_[1 - p, p], y) == pytest.approx(
            compute(name, Kind.PROBABILITY, p, y)
        )


def test_mape_warns_of_zero_targets():
    with pytest.warns(RuntimeWarning, match="targets are 0"):
        compute("mape", Kind.VALUE, [1, 1], [0, 1])


def test_bare_arrays_hold_the_expected_kind():
    assert metrics.get("mae").compute([1, 2], [2, 4]) == 1.5
    assert metrics.get("multiclass_accuracy").compute([2, 0], [2, 1]) == 0.5
    with pytest.raises(DataError, match="outside 0 to 1"):
        metrics.get("logloss").compute([-2.0, 3.0], [0, 1])


@pytest.mark.parametrize(
    ("name", "kind", "output", "targets", "message"),
    [
        ("poisson_deviance", Kind.VALUE, [1, 1], [1, -1], "0 or more, but row 1 has -1"),
        ("gamma_deviance", Kind.VALUE, [1, 1], [0, 1], "above 0, but row 0"),
        ("logloss", Kind.PROBABILITY, [0.5, 0.5], [1, 2], "from 0 to 1, but row 1"),
        ("auc", Kind.MARGIN, [0.5, 0.5], [-1, 1], "from 0 to 1, but row 0"),
        ("auc", Kind.MARGIN, [0.5, 0.5], [1, 2], "from 0 to 1, but row 1"),
        ("mlogloss", Kind.PROBABILITY, [[0.5, 0.5]], [2], "class indices from 0 to 1"),
        ("accuracy", Kind.PROBABILITY, [0.5], ["1"], "Encode class labels"),
        ("accuracy", Kind.CLASS_INDEX, [0.5], [1], "0.5 as the index of a class"),
        ("logloss", Kind.PROBABILITY, [[0.2, 0.3, 0.5]], [1], "use 'mlogloss'"),
        ("mlogloss", Kind.PROBABILITY, [0.5], [1], "use 'logloss'"),
        ("rmse", Kind.VALUE, [[1, 2]], [1], "one output for each target column"),
        ("pinball", Kind.VALUE, [[1, 2]], [1], "one for each output"),
        ("ndcg@5", Kind.RANK_SCORE, [1], [1], "needs groups"),
    ],
)
def test_impossible_input_is_refused(name, kind, output, targets, message):
    with pytest.raises((DataError, ParameterError), match=message):
        compute(name, kind, output, targets)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rsme", "Did you mean 'rmse'"),
        ("binary_logloss", "Did you mean 'logloss'"),
        ("ndcg", "ndcg@10"),
        ("ndcg@k", "needs a number"),
        ("map@0", "k is 0"),
        ("pinball@1.5", "between 0 and 1"),
        ("tweedie_deviance@0.5", "from 1 up"),
        (len, "not a metric"),
    ],
)
def test_bad_names_get_a_hint(name, message):
    with pytest.raises(ParameterError, match=message):
        metrics.get(name)


def test_a_bare_name_takes_the_settings_of_its_like():
    assert metrics.get("pinball", like=metrics.Pinball([0.1, 0.9])).quantiles == (0.1, 0.9)
    assert metrics.get("mae", like=metrics.Pinball(0.9)).name == "mae"


class WorstError(metrics.Metric):
    name = "worst_error"
    higher_is_better = False
    expected_prediction_kind = Kind.VALUE

    def compute(self, predictions, targets, weights=None, groups=None):
        return np.abs(predictions.values - targets).max()


def test_a_users_metric_is_checked_bound_and_merged():
    metric = metrics.get(WorstError())
    with pytest.raises(ParameterError, match="needs VALUE predictions, not MARGIN"):
        metric.check_scorable(Kind.MARGIN, 1)
    predictions = Predictions(Kind.VALUE, np.array([1.0, 5.0]))
    assert metric.bind_targets(np.zeros(2))(predictions, 1) == 5
    assert (
        metric.merge_shard_parts(
            [metric.shard_part(predictions, np.zeros(2)), metric.shard_part(predictions, np.full(2, 9))]
        )
        == 8
    )


def test_a_users_metric_must_declare_its_direction():
    class Vague(WorstError):
        higher_is_better = None

    with pytest.raises(ParameterError, match="higher_is_better"):
        metrics.get(Vague())


def test_an_overridden_compute_is_never_bypassed():
    class Doubled(metrics.Pinball):
        def compute(self, *arguments):
            return 2 * super().compute(*arguments)

    metric, predictions = Doubled(), Predictions(Kind.VALUE, np.array([3.0]))
    assert (
        metric.bind_targets([0])(predictions, 1)
        == metric.merge_shard_parts([metric.shard_part(predictions, [0])])
        == 3
    )


def test_any_input_meets_one_signature():
    for output in (np.ones(4, np.float32), np.ones(8)[::2], np.ones((4, 2), int), np.ones((1, 2))):
        for weights in (None, np.ones(len(output), int)):
            compute("rmse", Kind.VALUE, output, output, weights)
    assert len(losses.squared_error.signatures) == len(summed.add_up.signatures) == 1


def test_importing_is_light():
    heavy = {"pandas", "pyarrow", "sklearn", "scipy.special"}
    code = f"import sys, boostgate.metrics; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
