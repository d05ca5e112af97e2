"""What is particular to one objective."""

import numpy as np
import pytest
from scipy import special

import boostgate as bg
from boostgate.objectives import PseudoHuber, Quantile, Softmax, Tweedie
from boostgate.objectives.registry import objective_from_json
from tests.objectives.cases import CASES


@pytest.mark.parametrize(
    ("name", "link"),
    [("logistic", special.expit), ("poisson", np.exp), ("softmax", lambda m: special.softmax(m, axis=1))],
)
def test_links_match_scipy(name, link):
    objective = CASES[name].objective
    margins = np.random.default_rng(0).normal(0, 20, (1100, objective.n_outputs))
    found = objective.transform_prediction(bg.Predictions("margin", margins))
    np.testing.assert_allclose(found.output, link(margins), rtol=1e-14)


def test_twice_the_exposure_gives_twice_the_mean():
    generator = np.random.default_rng(0)
    X, exposure = generator.normal(size=(2000, 2)), generator.uniform(0.1, 3, 2000)
    y = generator.poisson(exposure * np.exp(0.5 * X[:, 0]))
    model = bg.train(bg.Dataset(X, y, offset=np.log(exposure)), "poisson", n_rounds=20)
    once, twice = model.predict(X[[0, 0]], offset=np.log([1, 2])).values
    assert twice == pytest.approx(2 * once)
    assert model.predict(X, offset=np.log(exposure)).values.sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_a_huge_outlier_does_not_blow_up_a_log_link(name):
    X, y = CASES["gamma"].data(2000)
    y[:5] = 1e9
    booster = bg.GBTree(learning_rate=1.0, min_samples_leaf=1, l2=0.0, min_child_weight=0.0)
    assert bg.train(bg.Dataset(X, y), name, booster=booster, n_rounds=20).predict(X).values.max() < 1e10


def test_sorting_removes_crossing_and_changes_nothing_else():
    X, y = CASES["quantile"].data(200)
    booster = bg.GBTree(learning_rate=0.3, min_samples_leaf=5)
    fitted, ordered = (
        bg.train(
            bg.Dataset(X, y), Quantile([0.4, 0.5, 0.6], sort, False), booster=booster, n_rounds=30
        ).predict(X)
        for sort in (False, True)
    )
    assert (np.diff(fitted.output) < 0).any()
    np.testing.assert_array_equal(ordered.output, np.sort(fitted.output))


def test_sorting_follows_the_order_in_which_quantiles_were_given():
    raw = bg.Predictions("margin", [[1.0, 2.0, 3.0]])
    assert Quantile([0.9, 0.1, 0.5], sort=True).transform_prediction(raw).output.tolist() == [[3, 1, 2]]


def test_one_full_step_puts_each_leaf_at_its_weighted_quantile():
    generator = np.random.default_rng(0)
    side, weights = np.arange(400) % 2, generator.uniform(0.1, 3, 400)
    y = generator.exponential(1 + 9 * side)
    booster = bg.GBTree(learning_rate=1.0, subsample=1.0)
    model = bg.train(
        bg.Dataset(side[:, None], y, weights),
        Quantile([0.2, 0.9], calibrate=False),
        booster=booster,
        n_rounds=1,
    )
    for rows in (side == 0, side == 1):
        expected = np.quantile(y[rows], [0.2, 0.9], weights=weights[rows], method="inverted_cdf")
        np.testing.assert_allclose(model.predict_row(side[rows][:1]), expected)


def test_calibration_repairs_the_coverage_of_an_overfitted_band():
    case, booster = CASES["quantile"], bg.GBTree(learning_rate=0.3, min_samples_leaf=3)
    settings = {
        "booster": booster,
        "n_rounds": 40,
        "eval_sets": [case.dataset(2000, 1)],
        "restore_best": False,
    }
    X, y = case.data(4000, seed=2)

    def coverage(calibrate):
        low, high = (
            bg.train(case.dataset(), Quantile([0.1, 0.9], calibrate=calibrate), **settings)
            .predict(X)
            .output.T
        )
        return np.mean((low <= y[:, 0]) & (y[:, 0] <= high))

    assert coverage(False) < 0.7
    assert coverage(True) == pytest.approx(0.8, abs=0.03)


def test_default_metrics_take_the_objectives_settings():
    predictions = bg.Predictions("value", [1.0])
    assert Quantile(0.9).default_metric.compute(predictions, [2.0]) == pytest.approx(0.9)
    assert Tweedie(1.2).default_metric.power == 1.2


def test_pseudo_huber_records_a_delta_that_outliers_do_not_move():
    y = np.random.default_rng(0).normal(5, 100, 2000)
    y[:10] = 1e9
    model = bg.train(bg.Dataset(np.zeros((2000, 1)), y), "pseudo_huber", n_rounds=0)
    assert model.objective.delta == pytest.approx(100, rel=0.1)
    assert abs(model.base_margin[0] - 5) < 10


@pytest.mark.parametrize(
    ("name", "bad", "cure"),
    [
        ("poisson", -1, "0 or more"),
        ("tweedie", -1, "0 or more"),
        ("gamma", 0, "above 0"),
        ("lambdarank", -1, "relevance"),
        ("squared", 1e200, "Rescale"),
    ],
)
def test_targets_out_of_range_are_named_by_the_users_row(name, bad, cure):
    y = np.array([bad, 1, 1, bad, 2, 1, 1, bad], float)
    data = bg.Dataset(np.eye(8), y, weight=[0, 1, 0, 1, 1, 1, 1, 1], group=np.zeros(8, int))
    with pytest.raises(bg.DataError, match=f"rows 3 and 7: .*{cure}"):
        bg.train(data, name)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Quantile([0.5, 1]), "strictly between"),
        (lambda: Quantile([]), "number of quantiles"),
        (lambda: Quantile(0.1, 0.9), "one list"),
        (lambda: Tweedie(2), "gamma"),
        (lambda: PseudoHuber(0), "above 0"),
        (lambda: Softmax(1), "from 2"),
        (lambda: Tweedie(variance_power=1.2), "no parameter"),
        (lambda: bg.objectives.get("binary:logistic"), "Did you mean 'logistic'"),
        (lambda: bg.objectives.get(Softmax), "instance"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(bg.ParameterError, match=message):
        make()


@pytest.mark.parametrize(
    "record",
    [
        [],
        {"name": "os.system", "parameters": {}},
        {"name": "squared"},
        {"name": "squared", "parameters": {"n_outputs": 10**12}},
        {"name": "quantile", "parameters": {"quantiles": [[0.5], 1]}},
        {"name": "tweedie", "parameters": {"power": 10**400}},
    ],
)
def test_a_damaged_record_is_refused(record):
    with pytest.raises(bg.ModelFileError):
        objective_from_json(record)
