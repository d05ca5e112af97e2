"""Fits that choose their own rounds, bags, and the final corrections. All data is synthetic."""

import numpy as np
import pytest

import boostgate as bg
from boostgate.training import auto_rounds
from boostgate.training.finish import Findings
from boostgate.training.local import LocalRows
from boostgate.training.validation import ValidationPlan
from tests.training.additive import precise_additive_rows

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
SIGNAL, NOISE = X[:, 0] * X[:, 1] + X[:, 2], RNG.normal(size=600)
COSTS = np.exp(SIGNAL / 2 + NOISE)


def distance(model):
    return model.n_rounds * model.booster.learning_rate


def root_covers(model):
    return model.trees_frame().query("node == 0")["cover"]


def test_a_bare_fit_goes_as_far_as_the_signal_and_uses_all_rows():
    noise, noisy, precise = (bg.train(bg.Dataset(X, y)) for y in (NOISE, SIGNAL + NOISE, SIGNAL + NOISE / 5))
    assert 4 * distance(noise) < distance(noisy) < distance(precise) / 2
    assert set(root_covers(noisy)) == {len(X)}
    again = bg.train(bg.Dataset(X, SIGNAL + NOISE), booster=noisy.booster, n_rounds=noisy.n_rounds)
    assert again.predict(X) == noisy.predict(X)


def test_a_rising_rate_is_that_schedule_and_a_warm_start_goes_on_with_it():
    data, booster = bg.Dataset(X, SIGNAL), bg.GBTree(learning_rate=0.1, rising_rounds=4)
    schedule = bg.callbacks.LearningRateSchedule([0.04, 0.08, 0.12, 0.16, 0.1])
    expected = bg.train(data, n_rounds=6, callbacks=[schedule]).predict(X).values
    continued = bg.train(data, init_model=bg.train(data, booster=booster, n_rounds=2), n_rounds=4)
    np.testing.assert_allclose(continued.predict(X).values, expected)
    overruled = bg.train(data, booster=booster, n_rounds=6, callbacks=[schedule])
    np.testing.assert_array_equal(overruled.predict(X).values, expected)
    assert overruled.booster.rising_rounds == 0


def test_a_fit_that_is_still_improving_late_gets_larger_trees_if_they_do_better():
    rows = np.random.default_rng(1).uniform(-3, 3, size=(5000, 4))
    deep, noisy = (bg.Dataset(rows, y) for y in (np.sin(rows[:, :3]).prod(axis=1), np.resize(NOISE, 5000)))
    train, test = deep.take(slice(3000)), deep.take(slice(3000, None))
    usual = bg.Trainer(train).booster.max_leaves
    larger, fixed = bg.train(train), bg.train(train, booster=bg.GBTree(max_leaves=usual))
    assert (larger.booster.max_leaves, fixed.booster.max_leaves) == (3 * usual, usual)
    assert np.std(larger.predict(test).values - test.labels) < np.std(
        fixed.predict(test).values - test.labels
    )
    assert bg.train(noisy.take(slice(3000))).booster.max_leaves == usual


@pytest.mark.parametrize("n_bags", [1, 2])
def test_a_trial_of_larger_trees_that_fails_leaves_no_trace(monkeypatch, n_bags):
    data, pause, paused = bg.Dataset(precise_additive_rows(), "y"), LocalRows.pause, []
    monkeypatch.setattr(LocalRows, "pause", lambda rows: paused.append(rows) or pause(rows))
    tried = bg.train(data, n_bags=n_bags)
    monkeypatch.setattr(auto_rounds, "_larger_trees", lambda plan: {})
    untried = bg.train(data, n_bags=n_bags)
    assert len(paused) == 1
    assert list(tried.history) == list(untried.history)
    assert tried.predict(data) == untried.predict(data)


def test_many_rows_do_without_the_last_bit_of_gain(monkeypatch):
    random = np.random.default_rng(2)
    rows = random.normal(size=(60_000, 6))
    y = rows[:, 0] * rows[:, 1] + np.sin(2 * rows[:, 2]) + random.normal(size=len(rows))
    train, test = bg.Dataset(rows[:30_000], y[:30_000]), bg.Dataset(rows[30_000:], y[30_000:])
    whole = bg.train(train)
    monkeypatch.setattr(auto_rounds, "_MANY_ROWS", 30_000)
    spared = bg.train(train)
    assert spared.n_rounds < whole.n_rounds
    errors = [np.std(model.predict(test).values - test.labels) for model in (spared, whole)]
    assert errors[0] < 1.01 * errors[1]


def test_a_given_rate_stays_and_callbacks_see_only_the_final_fit():
    seen, booster = [], bg.GBTree(learning_rate=0.25)
    model = bg.train(bg.Dataset(X, NOISE), booster=booster, callbacks=[lambda at: seen.append(at.round)])
    assert (model.booster.learning_rate, seen) == (0.25, list(range(model.n_rounds)))


def test_groups_stay_whole_so_that_their_likeness_is_not_taken_for_signal():
    groups = np.arange(600) % 100
    rows, y = X[groups] + X[::-1] / 100, NOISE[groups] + NOISE[::-1] / 100
    apart, whole = (bg.train(bg.Dataset(rows, y, group=own)) for own in (None, groups))
    assert 10 * distance(whole) < distance(apart)


@pytest.mark.parametrize("n_bags", [1, 3])
def test_neither_threads_nor_rows_of_weight_zero_change_the_choice(n_bags):
    y, groups = SIGNAL + 3 * NOISE > 0, np.arange(600) // 2
    kept = groups % 7 > 0
    ours = bg.train(bg.Dataset(X, y, 2.0 * kept, groups), n_bags=n_bags, n_threads=2)
    theirs = bg.train(bg.Dataset(X[kept], y[kept], group=groups[kept]), n_bags=n_bags, n_threads=1)
    assert ours.predict(X) == theirs.predict(X)


def test_rows_that_can_not_be_held_out_or_scored_get_the_rule_of_thumb():
    class Unscored(bg.objectives.Squared):
        default_metric = "mlogloss"

    assert distance(bg.train(bg.Dataset(X[:30], NOISE[:30]))) == pytest.approx(8, abs=0.1)
    assert distance(bg.train(bg.Dataset(X, NOISE, group=np.zeros(600)))) == pytest.approx(8, abs=0.1)
    assert distance(bg.train(bg.Dataset(X, NOISE), Unscored())) == pytest.approx(8, abs=0.1)


def test_a_time_limit_covers_internal_validation():
    model = bg.train(bg.Dataset(X, SIGNAL), callbacks=[bg.callbacks.TimeLimit(0)])
    assert (len(model.history), model.n_rounds) == (1, 1)


def test_a_temperature_scales_the_new_trees_only():
    data = bg.Dataset(X, SIGNAL > 0)
    trainer = bg.Trainer(data, init_model=(start := bg.train(data, n_rounds=3)))
    trainer.core.settle(Findings(temperature=0.5))
    trainer.step()
    before, plain = start.predict_raw(X).values, bg.train(data, n_rounds=4).predict_raw(X).values
    np.testing.assert_allclose(trainer.model().predict_raw(X).values, (before + plain) / 2)


@pytest.mark.parametrize("objective", ["gamma", "tweedie", "poisson"])
@pytest.mark.parametrize("n_bags", [1, 2])
def test_log_links_match_the_training_total_and_report_the_returned_model(objective, n_bags):
    weights, offsets = 1 + (X[:, 0] > 0), X[:, 1] / 10
    data = bg.Dataset(X, COSTS, weights, offset=offsets)
    train, valid, evaluator = data.take(slice(400)), data.take(slice(400, None)), bg.Evaluator("rmse")
    fit = {"booster": bg.GBTree(learning_rate=0.2), "n_bags": n_bags}
    watched = bg.train(train, objective, eval_sets=[valid], evaluator=evaluator, **fit)
    for model in (watched, bg.train(train, objective, **fit)):
        assert model.predict(train).values @ train.weights == pytest.approx(train.labels @ train.weights)
    errors = watched.predict(valid).values - valid.labels
    assert evaluator.best_value == pytest.approx(np.average(errors**2, weights=valid.weights) ** 0.5)
    fixed = bg.train(train, objective, n_rounds=watched.n_rounds, **fit)
    earlier = watched.n_rounds - 1
    assert fixed.first_rounds(earlier).predict(train) == watched.first_rounds(earlier).predict(train)
    assert fixed.predict(train) != watched.predict(train)


@pytest.mark.parametrize(
    ("objective", "y", "settings"),
    [
        ("squared", SIGNAL, {"sampling": "goss"}),
        (bg.objectives.Quantile([0.2, 0.8]), SIGNAL, {"subsample": 0.8}),
        ("softmax", np.digitize(SIGNAL, [-1, 1]), {}),
    ],
)
def test_bags_make_one_ordinary_model(objective, y, settings, tmp_path):
    data, booster = bg.Dataset(X, y), bg.GBTree(**settings)
    start = bg.train(data, objective, booster=booster, n_rounds=2)
    trainer = bg.Trainer(data, init_model=start, n_bags=4, eval_sets=[data])
    for _ in range(3):
        ((watched, _),) = trainer.step()
    trainer.model().save(tmp_path / "model.bgm")
    model = bg.load(tmp_path / "model.bgm")
    assert model.n_rounds == 5
    assert model.first_rounds(2).predict(X) == start.predict(X)
    assert len(root_covers(model)) == (2 + 3 * 4) * len(model.base_margin)
    np.testing.assert_allclose(model.predict(X).output, watched.output, atol=1e-12)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=2), model.predict_raw(X).output, atol=1e-9)


def test_a_bag_never_learns_from_the_rows_that_it_leaves_out():
    def first_bag(y):
        booster = bg.GBTree(smoothing=0, split_noise=0)
        model = bg.train(bg.Dataset(X, y), "squared", booster=booster, n_bags=4, n_rounds=3, base_score=0)
        return model.trees_frame().query("tree % 4 == 0")[["threshold", "value"]]

    changed, left_out = SIGNAL.copy(), ValidationPlan(600).left_out_of_bags(np.arange(600), 4)[0]
    changed[left_out] *= -1
    assert len(left_out) == 30
    np.testing.assert_allclose(first_bag(changed), first_bag(SIGNAL), atol=1e-9)


@pytest.mark.parametrize(
    "arguments", [{"n_bags": 0}, {"n_bags": 1.5}, {"n_bags": 2, "booster": bg.GBLinear()}]
)
def test_bags_that_make_no_sense_are_refused(arguments):
    with pytest.raises(bg.ParameterError, match="n_bags"):
        bg.train(bg.Dataset(X, SIGNAL), **arguments)
