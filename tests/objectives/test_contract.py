"""What holds for every objective."""

import json
import pickle

import numpy as np
import pytest

import boostgate as bg
from boostgate.objectives.links import LINKS
from boostgate.objectives.registry import BUILT_IN, is_built_in, objective_from_json, objective_to_json
from boostgate.objectives.targets import Targets
from tests.objectives.cases import CASES

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
WITH_LOSS = {name: case for name, case in CASES.items() if case.loss}
cases_with_loss = pytest.mark.parametrize("case", WITH_LOSS.values(), ids=WITH_LOSS)
SMALL_TREES = bg.GBTree(learning_rate=0.3, max_leaves=6, min_samples_leaf=10)


def random_margins(case, n_rows):
    return np.random.default_rng(1).normal(size=(n_rows, case.objective.n_outputs))


def written(case, targets, margins, n_threads=1):
    out = np.empty((*margins.T.shape, 2), np.float32)
    case.objective.gradient_writer(targets)(margins.T.copy(), out, n_threads)
    return out


def couples_rows(case):
    return case.objective.name == "cox"


def moved_losses(case, margins, targets, step):
    """For each row, the loss that depends on its margins, once those have taken the step."""
    if not couples_rows(case):
        return case.loss(margins + step, targets).sum(axis=1)
    still = case.loss(margins, targets)
    return np.array(
        [(case.loss(margins + step * row[:, None], targets) - still).sum() for row in np.eye(len(margins))]
    )


def test_every_registered_objective_has_a_case():
    assert {type(case.objective) for case in CASES.values()} >= set(BUILT_IN.values())
    assert all(bg.objectives.get(name).name == name for name in BUILT_IN)


@every_case
def test_the_declared_link_is_what_the_objective_does(case):
    objective, margins = case.objective, 3 * random_margins(case, 30)
    predicted = objective.predictions_of_margins(margins.T.copy()).output
    fitting = [name for name, link in LINKS.items() if np.allclose(link(margins), predicted, 1e-11, 0)]
    assert objective.declared_link() == (fitting[0] if fitting and is_built_in(objective) else None)


def test_a_subclass_with_its_own_transform_declares_no_link():
    class Doubled(bg.objectives.Poisson):
        def transform_prediction(self, raw):
            return bg.Predictions(bg.PredictionKind.VALUE, 2 * np.exp(raw.output))

    assert (bg.objectives.Poisson().declared_link(), Doubled().declared_link()) == ("exp", None)


@cases_with_loss
def test_derivatives_match_finite_differences(case):
    targets = case.data(50 if couples_rows(case) else 300)[1]
    margins = random_margins(case, len(targets))
    gradients, hessians = np.broadcast_arrays(*case.objective.compute_gradients(margins, targets))
    for output, step in enumerate(1e-4 * np.eye(margins.shape[1])):
        low, middle, high = (moved_losses(case, margins, targets, k * step) for k in (-1, 0, 1))
        np.testing.assert_allclose(gradients[:, output], (high - low) / 2e-4, rtol=1e-5, atol=1e-6)
        if case.objective.has_smooth_loss():
            np.testing.assert_allclose(hessians[:, output], (high - 2 * middle + low) / 1e-8, 1e-3, 1e-5)


@cases_with_loss
@pytest.mark.parametrize("extras", ["plain", "weights", "weights and offsets"])
def test_the_base_score_is_the_minimiser_in_any_row_order(case, extras):
    targets = case.data()[1]
    weights = np.random.default_rng(2).lognormal(size=len(targets)) if "weights" in extras else None
    offsets = random_margins(case, len(targets)) if "offsets" in extras else None
    base = case.objective.compute_base_score(targets, weights, offsets)

    def loss(margin):
        margins = margin + (np.zeros((len(targets), 1)) if offsets is None else offsets)
        return np.average(case.loss(margins, targets).sum(axis=1), weights=weights)

    assert base.shape == (case.objective.n_outputs,)
    for step in np.concatenate([size * np.eye(len(base)) for size in (-0.1, -1e-4, 1e-4, 0.1)]):
        assert loss(base) <= loss(base + step) + 1e-12
    backwards = (None if array is None else array[::-1] for array in (targets, weights, offsets))
    np.testing.assert_array_equal(case.objective.compute_base_score(*backwards), base)


@every_case
def test_weights_multiply_the_derivatives(case):
    values = case.data()[1]
    margins, groups = random_margins(case, len(values)), np.arange(len(values)) % 9
    weights = np.random.default_rng(2).lognormal(size=len(values))
    plain = written(case, Targets(values, groups=groups), margins)
    if couples_rows(case):  # there a weight also counts for the other rows, as copies of the row would
        weights = np.ceil(weights)
        copies = np.repeat(np.arange(len(values)), weights.astype(int))
        plain[:, copies] = written(case, Targets(values[copies]), margins[copies])
    weighted = written(case, Targets(values, weights, groups=groups), margins)
    np.testing.assert_allclose(weighted, plain * weights[:, None], rtol=1e-6)
    assert (plain[..., 1] > 0).all()


@every_case
def test_a_rows_derivatives_do_not_depend_on_its_place_or_the_threads(case):
    values = np.tile(case.data()[1], (1100, 1))
    margins, groups = random_margins(case, len(values)), np.arange(len(values)) // 11
    whole = written(case, Targets(values, groups=groups), margins, n_threads=2)
    by_row = case.objective.leaf_quantiles() is None and not couples_rows(case)
    parts = [slice(11, 22), slice(33, None)] if by_row else []
    for rows in [*parts, np.roll(np.arange(len(values)), 33)]:
        part = written(case, Targets(values[rows], groups=groups[rows]), margins[rows])
        assert np.array_equal(part, whole[:, rows])


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("own")])
def test_extreme_margins_give_finite_numbers(name):
    case = CASES[name]
    values = case.data()[1]
    margins = 1e4 * random_margins(case, len(values))
    assert np.isfinite(written(case, Targets(values, groups=np.arange(len(values)) % 9), margins)).all()
    assert np.isfinite(case.objective.transform_prediction(bg.Predictions("margin", margins)).output).all()


@every_case
def test_the_transform_takes_margins_only_and_leaves_them_alone(case):
    raw = bg.Predictions(bg.PredictionKind.MARGIN, random_margins(case, 700))
    predictions = case.objective.transform_prediction(raw)
    assert predictions.kind is case.kind
    np.testing.assert_array_equal(raw.output, random_margins(case, 700))
    for row in (0, 699):
        assert np.array_equal(
            case.objective.prediction_of_row(raw.output[row].copy()), predictions.output[row]
        )
    for other in (raw.output, bg.Predictions(bg.PredictionKind.PROBABILITY, raw.output)):
        with pytest.raises(bg.ParameterError, match="MARGIN"):
            case.objective.transform_prediction(other)


@every_case
def test_a_base_score_is_given_in_the_users_space(case):
    score = [0.2, 0.3, 0.5][: case.objective.n_outputs]
    model = bg.train(case.dataset(), case.objective, n_rounds=0, base_score=score)
    np.testing.assert_allclose(model.predict_row(np.zeros(3)), score, rtol=1e-9)


@every_case
def test_the_target_schema_is_enforced(case):
    X, y = case.data()
    data = bg.Dataset(X, np.tile(y[:, :1], 5), group=np.zeros(len(y), int))
    if case.objective.sized_for_targets(5, None).n_outputs == 5:
        assert bg.train(data, case.objective, n_rounds=0).predict(X).output.shape == (len(X), 5)
    else:
        with pytest.raises(bg.DataError, match="target column"):
            bg.train(data, case.objective, n_rounds=0)


@every_case
def test_training_improves_the_default_metric_and_the_model_survives_saving(case, tmp_path):
    valid, evaluator = case.dataset(seed=1), bg.Evaluator()
    settings = {"booster": SMALL_TREES, "eval_sets": [valid]}
    constant = bg.Evaluator()
    constant.evaluate(0, bg.Trainer(case.dataset(), case.objective, **settings).predictions())
    model = bg.train(case.dataset(), case.objective, n_rounds=15, evaluator=evaluator, **settings)
    ratio = evaluator.best_value / constant.best_value
    assert ratio > 1.1 if evaluator.metrics[0].higher_is_better else ratio < 0.9
    predictions = model.predict(valid)
    assert evaluator.metrics[0].compute(predictions, valid.labels, groups=valid.groups) == pytest.approx(
        evaluator.best_value, rel=1e-12
    )
    assert model.objective.transform_prediction(model.predict_raw(valid)) == predictions
    model.save(tmp_path / "m.bgm")
    own = None if is_built_in(case.objective) else case.objective
    assert bg.load(tmp_path / "m.bgm", objective=own).predict(valid) == predictions
    assert pickle.loads(pickle.dumps(model)).predict(valid) == predictions


@pytest.mark.parametrize("case", [case for case in CASES.values() if is_built_in(case.objective)])
def test_the_json_form_round_trips(case):
    assert objective_from_json(json.loads(json.dumps(objective_to_json(case.objective)))) == case.objective


@pytest.mark.parametrize(
    "name", ["squared", "absolute", "pseudo_huber", "poisson", "gamma", "tweedie", "quantile"]
)
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_scale_of_the_target_and_of_the_weights_does_not_matter(name, scale):
    X, y = CASES[name].data()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))

    def fit(factor):
        data = bg.Dataset(X, y * factor, weights / factor)
        return bg.train(data, name, booster=SMALL_TREES, n_rounds=10).predict(X).values / factor

    plain = fit(1.0)
    assert np.abs(fit(scale) - plain).mean() < 0.02 * plain.std()
