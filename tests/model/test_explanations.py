import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import boostgate as bg
from boostgate.model.imported_objective import ImportedObjective
from tests.derived.orders import make_orders
from tests.model.samples import awkward_rows, random_model

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(600, 3)), columns=["debt", "income", "noise"])
X["home"] = RANDOM.choice(["rent", "own"], 600)
RISK = (2 * X.debt - X.income + (X.home == "rent") + RANDOM.logistic(size=600) / 2).to_numpy()
LABELS = np.where(RISK > 0.5, "default", "repaid")


def fit(y, objective=None, **options):
    return bg.train(bg.Dataset(X, y), objective, **{"n_rounds": 30, "n_threads": 1} | options)


def brute_force(model, row, background, weights):
    n = len(row)
    masks = np.array(list(itertools.product([False, True], repeat=n)))
    mixed = np.where(masks[:, None], row, background).reshape(-1, n)
    margins = model.predict_raw(mixed).output.reshape(len(masks), len(background), -1)
    worth = np.average(margins, axis=1, weights=weights)
    shap = np.zeros((margins.shape[2], n + 1))
    shap[:, -1] = worth[0]
    for at, mask in enumerate(masks):
        for feature in np.flatnonzero(~mask):
            gain = worth[at + 2 ** (n - 1 - feature)] - worth[at]
            shap[:, feature] += gain / (n * math.comb(n - 1, mask.sum()))
    return shap


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 14), st.integers(1, 2), st.integers(1, 9))
def test_against_a_background_equals_the_definition(seed, n_features, n_splits, n_outputs, n_references):
    model = random_model(seed, n_features, n_splits, n_rounds=2, n_outputs=n_outputs)
    rows, background = awkward_rows(seed, 3, n_features), awkward_rows(seed + 1, n_references, n_features)
    weights = np.arange(1.0, n_references + 1)
    expected = [brute_force(model, row, background, weights) for row in rows]
    found = model.shap_values(rows, background=bg.Dataset(background, weight=weights))
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("booster", [bg.GBTree(), bg.GBLinear()])
def test_sparse_rows_and_linear_models(booster):
    rows = X.iloc[:, :3].to_numpy() * (RANDOM.random((600, 3)) < 0.6)
    model = bg.train(bg.Dataset(rows, RISK), booster=booster, n_rounds=10)
    found = model.shap_values(sparse.csr_array(rows[:4]), background=sparse.csr_array(rows[10:30]))
    assert_allclose(found, [brute_force(model, row, rows[10:30], None) for row in rows[:4]], atol=1e-12)


def test_derived_features_are_credited_to_the_users_columns():
    orders = make_orders(2000)
    model = bg.train(bg.Dataset(orders, "y"), n_rounds=20, n_threads=1)
    assert model.core.derived
    shap = model.shap_values(orders[:20], background=orders[100:130])
    assert shap.shape == (20, 1, 8)
    assert_allclose(shap.sum(axis=2), model.predict_raw(orders[:20]).output, atol=1e-10)
    assert_allclose(model.shap_values(orders[:1], background=orders[:1])[..., :-1], 0, atol=1e-12)


@pytest.mark.parametrize("background", [None, X[100:120]], ids=["paths", "background"])
@pytest.mark.parametrize(
    ("objective", "y"),
    [
        ("logistic", LABELS),
        ("softmax", np.digitize(RISK, [-1, 1])),
        ("poisson", np.exp(RISK / 3).round()),
        ("squared", np.c_[RISK, -RISK]),
        (bg.objectives.Quantile([0.55, 0.45, 0.5]), RISK),
    ],
    ids=["logistic", "softmax", "poisson", "targets", "quantiles"],
)
def test_shares_of_the_prediction_add_up(objective, y, background):
    model = fit(y, objective)
    shap = model.shap_values(X[:120], offset=0.3, background=background, output="prediction")
    assert_allclose(shap.sum(axis=2), model.predict(X[:120], offset=0.3).output, atol=1e-11)
    if background is not None and isinstance(objective, str):
        assert_allclose(shap[0, :, -1], model.predict(background, offset=0.3).output.mean(axis=0))
    if objective == "softmax":  # what one class gains, the others lose
        assert_allclose(shap[:, :, :-1].sum(axis=1), 0, atol=1e-12)


def test_probabilities_agree_with_the_shap_package(tmp_path):
    import lightgbm
    import shap

    from boostgate.shap import TreeExplainer

    rows = X.iloc[:, :3].to_numpy(np.float32)
    theirs = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(rows, RISK > 0), 10)
    for output in ("raw", "probability"):
        ours = TreeExplainer(bg.from_lightgbm(theirs), rows[:40], model_output=output)
        expected = shap.TreeExplainer(theirs, rows[:40], model_output=output)
        assert_allclose(ours.shap_values(rows[50:60]), expected.shap_values(rows[50:60]), atol=1e-6)
        assert ours.expected_value == pytest.approx(expected.expected_value)


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(bg.ParameterError, match="output='margin'"):
        bg.Model(
            fit(np.c_[RISK, RISK]).core.replace(objective=ImportedObjective("own", "steps", 2))
        ).shap_values(X, output="prediction")
    with pytest.raises(bg.DataError, match="no rows"):
        fit(RISK).shap_values(X, background=X[:0])


class TestReasons:
    model = fit(LABELS, positive_label="default")

    def test_they_push_towards_the_predicted_class_strongest_first(self):
        found, shap = self.model.reasons(X, 2), self.model.shap_values(X, output="prediction")[:, 0, :-1]
        assert list(found) == ["row", "rank", "feature", "value", "effect"]
        signs = np.where(self.model.predict_labels(X) == "default", 1, -1)
        expected = [
            (row, rank, X.columns[at], X.iat[row, at], shap[row, at])
            for row, own in enumerate(shap * signs[:, None])
            for rank, at in enumerate(np.argsort(-own)[:2], 1)
            if own[at] > 0
        ]
        assert list(found.itertuples(index=False, name=None)) == expected

    def test_an_outcome_or_a_threshold_says_which_way(self):
        assert (self.model.reasons(X, outcome="default").effect > 0).all()
        assert (self.model.reasons(X, outcome="repaid").effect < 0).all()
        found = self.model.reasons(X, threshold=0.1)
        assert ((found.effect > 0) == (self.model.predict(X).values[found.row] > 0.1)).all()
        with pytest.raises(bg.ParameterError, match="no class"):
            self.model.reasons(X, outcome="defaulted")

    @pytest.mark.filterwarnings("ignore")
    def test_values_are_the_users_own(self):
        rows = X[:1].assign(home="boat")[["home", "noise", "income", "debt"]]
        both = pd.concat(self.model.reasons(rows, outcome=label) for label in self.model.classes)
        assert dict(zip(both.feature, both.value, strict=True)) == rows.iloc[0].to_dict()

    def test_a_time_is_shown_on_its_own_clock(self):
        days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200, tz="Europe/Berlin")})
        found = bg.train(bg.Dataset(days, days.day.dt.month * 1.5), n_rounds=9).reasons(days[:1])
        assert found.value[0].isoformat() == "2024-01-01T00:00:00+01:00"

    def test_a_number_is_above_or_below_the_usual(self):
        model = fit(RISK)
        found = model.reasons(X[:50])
        is_high = model.predict(X[:50]).values > model.shap_values(X[:1])[0, 0, -1]
        assert ((found.effect > 0) == is_high[found.row]).all()
        assert len(model.reasons(X[:0])) == 0
        with pytest.raises(bg.ParameterError, match="target="):
            fit(np.c_[RISK, -RISK]).reasons(X)

    def test_of_many_classes_they_raise_the_predicted_one(self):
        found = fit(np.digitize(RISK, [-1, 1])).reasons(X, 1)
        assert (found.effect > 0).all()
        assert found.feature.mode()[0] == "debt"
