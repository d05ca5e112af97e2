import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import boostgate as bg
from tests.objectives.cases import CASES
from tests.objectives.own import OwnLogistic, OwnSquared

TREES = bg.GBTree(learning_rate=0.1, max_leaves=8, l2=1.0, min_samples_leaf=10, min_child_weight=0.001)


@pytest.mark.parametrize("booster", [TREES, bg.GBLinear(learning_rate=0.1)])
def test_own_squared_error_fits_its_intercept_and_matches_the_built_in(booster):
    X, y = CASES["squared"].data()
    data = bg.Dataset(X, y + 1000)
    own, built_in = (bg.train(data, each, booster=booster, n_rounds=5) for each in (OwnSquared(), "squared"))
    np.testing.assert_allclose(own.base_margin, y.mean() + 1000, rtol=1e-12)
    np.testing.assert_allclose(own.predict(X), built_in.predict(X), rtol=1e-9)


def test_log_loss_sees_the_probabilities_of_an_own_objective():
    X, y = CASES["logistic"].data(200)
    labels, evaluator = np.where(y[:, 0], "yes", "no"), bg.Evaluator("logloss")
    model = bg.train(
        bg.Dataset(X[:150], labels[:150]),
        OwnLogistic(),
        n_rounds=5,
        eval_sets=[bg.Dataset(X[150:], labels[150:])],
        evaluator=evaluator,
    )
    assert evaluator.best_value == pytest.approx(log_loss(y[150:], model.predict(X[150:]).values))
    assert list(model.classes) == ["no", "yes"]


def test_a_model_with_an_own_objective_unpickles_in_a_new_process(tmp_path):
    X, y = CASES["logistic"].data()
    model = bg.train(bg.Dataset(X, y), OwnLogistic(), n_rounds=5)
    (tmp_path / "p").write_bytes(pickle.dumps((model, X, model.predict(X))))
    code = "import pickle, sys; m, X, p = pickle.load(open(sys.argv[1], 'rb')); print(m.predict(X) == p)"
    command = [sys.executable, "-c", code, tmp_path / "p"]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True) == "True\n"


def test_loading_needs_the_same_objective(tmp_path):
    bg.train(CASES["logistic"].dataset(), OwnLogistic(), n_rounds=1).save(tmp_path / "m")
    with pytest.raises(bg.ModelFileError, match="objective="):
        bg.load(tmp_path / "m")
    with pytest.raises(bg.BoostgateError, match="OwnLogistic"):
        bg.load(tmp_path / "m", objective=OwnSquared())


@pytest.mark.parametrize("missing", ["n_outputs", "task_kind", "target_schema", "default_metric"])
def test_no_declaration_is_inherited(missing):
    members = {name: value for name, value in vars(OwnSquared).items() if name[0] != "_" and name != missing}
    with pytest.raises(TypeError, match=missing):
        type("Incomplete", (bg.Objective,), members)()


@pytest.mark.parametrize(
    ("gradients", "expected"),
    [
        (lambda m, y: (np.exp(m) - y, np.exp(m)), lambda y: np.log(y.mean())),
        (lambda m, y: (np.sign(m - y), 1.0), np.median),
    ],
    ids=["a first step that overflows", "a kink"],
)
@pytest.mark.parametrize("scale", [1e-9, 1e3, 1e12])
def test_the_intercept_is_found_far_from_zero(gradients, expected, scale):
    class Own(OwnSquared):
        compute_gradients = staticmethod(gradients)

    y = np.random.default_rng(0).gamma(2, scale, 101)
    assert Own().compute_base_score(y)[0] == pytest.approx(expected(y), rel=1e-6)


def test_own_base_score_and_target_checks_are_used():
    class Own(OwnSquared):
        def compute_base_score(self, targets, weights=None):
            return targets.max()

        def check_targets(self, targets):
            if targets.min() < 0:
                raise bg.DataError("No negative targets.")

    assert bg.train(bg.Dataset(np.eye(2), [1.0, 7.0]), Own(), n_rounds=0).base_margin == [7]
    with pytest.raises(bg.DataError, match="No negative"):
        bg.train(bg.Dataset(np.eye(2), [-1.0, 7.0]), Own())


def test_an_own_ranking_objective_gets_the_groups():
    class Centred(OwnSquared):
        task_kind = bg.TaskKind.RANKING

        def compute_gradients(self, margins, targets, groups):
            errors = (margins - targets)[:, 0]
            return errors - (np.bincount(groups, errors) / np.bincount(groups))[groups], 1.0

    groups, x = np.arange(60) % 3, np.arange(60.0)
    data = bg.Dataset(x[:, None], 2 * x + 100 * groups, group=groups)
    model = bg.train(data, Centred(), booster=bg.GBLinear())
    assert model.coefficients().iloc[0, 0] == pytest.approx(2, rel=1e-4)


def test_overriding_a_built_in_objective_takes_effect():
    class Shifted(bg.objectives.Squared):
        def compute_gradients(self, margins, targets):
            return super().compute_gradients(margins, targets + 10)

        def transform_prediction(self, raw):
            return bg.Predictions("value", -super().transform_prediction(raw).output)

    X, y = CASES["squared"].data()
    model = bg.train(bg.Dataset(X, y), Shifted(), booster=bg.GBLinear())
    assert model.predict(X).values.mean() == pytest.approx(-y.mean() - 10)
    assert model.predict_row(X[0]) == model.predict(X).values[0]


@pytest.mark.parametrize(
    ("gradients", "message"),
    [
        (lambda m, y: m - y, "a pair"),
        (lambda m, y, weights: (m - y, 1.0), r"must take \(margins, targets\)"),
        (lambda m, y: (m - y[:, 0], 1.0), r"shape \(300, 300\)"),
        (lambda m, y: (m * np.nan, 1.0), "row 0 the gradient nan"),
        (lambda m, y: (m - y, -1.0), "hessian -1"),
    ],
)
def test_bad_gradients_are_refused(gradients, message):
    class Own(OwnSquared):
        compute_gradients = staticmethod(gradients)

    with pytest.raises(bg.ParameterError, match=message):
        bg.train(CASES["squared"].dataset(), Own(), n_rounds=1)


class Lopsided:
    def compute_gradients(self, margins, targets):
        weight = np.where(margins < targets, 20.0, 1.0)
        return weight * (margins - targets), weight


class Exponential:
    def transform_prediction(self, raw):
        return bg.Predictions("value", np.exp(raw.output))


@pytest.mark.parametrize("base", [bg.objectives.Squared, bg.objectives.Absolute, bg.objectives.PseudoHuber])
@pytest.mark.parametrize("is_assigned", [False, True])
def test_a_loss_from_a_mixin_or_an_assignment_is_the_one_that_is_fitted(base, is_assigned):
    kind = type("Mine", (base,) if is_assigned else (Lopsided, base), {})
    if is_assigned:
        kind.compute_gradients = Lopsided.compute_gradients
    X, y = CASES["squared"].data()
    model = bg.train(bg.Dataset(X, y), kind(), booster=bg.GBTree(learning_rate=0.03), n_rounds=50)
    assert np.mean(model.predict(X) > y[:, 0]) > 0.8


def test_a_link_from_a_mixin_is_used_everywhere():
    objective = type("Mine", (Exponential, bg.objectives.Squared), {})()
    model = bg.train(CASES["squared"].dataset(), objective, n_rounds=0, base_score=5)
    assert [model.predict(np.zeros((1, 3)))[0], model.predict_row(np.zeros(3))[0]] == pytest.approx([5, 5])
    with pytest.raises(bg.ParameterError, match="MARGIN"):
        objective.transform_prediction(bg.Predictions("value", [1.0]))
