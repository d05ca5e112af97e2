import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier, BoostgateRegressor

N = 4000
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(3 * N, 3)), columns=list("abc"))
X["kind"] = RANDOM.choice(["calm", "wild"], 3 * N)
NEW = X[N:]
SPREAD = np.where(X.kind == "calm", 0.3, 1.5)
Y = (2 * X.a + (X.kind == "wild") + SPREAD * RANDOM.normal(size=3 * N)).to_numpy()


def fit(y, objective=None, n=N, offset=None, **options):
    return bg.train(bg.Dataset(X[:n], y[:n], offset=offset), objective, n_threads=1, **options)


def held(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., -1])


@pytest.fixture(scope="module")
def model():
    return fit(Y)


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.95])
def test_intervals_hold_their_share_and_follow_the_noise(model, coverage):
    ends = model.predict_interval(NEW, coverage)
    assert held(ends, Y[N:]).mean() == pytest.approx(coverage, abs=0.035)
    for kind, spread in (("calm", 0.3), ("wild", 1.5)):
        width = np.diff(ends[NEW.kind == kind]).mean()
        assert width == pytest.approx(2 * spread * stats.norm.ppf((1 + coverage) / 2), rel=0.3)


def test_a_higher_coverage_holds_the_lower_one(model):
    ends = np.array([model.predict_interval(NEW[:200], each) for each in (0.01, 0.5, 0.9, 0.999, 1 - 1e-9)])
    assert np.isfinite(ends).all()
    assert (np.diff(ends[..., 0], axis=0) <= 0).all()
    assert (np.diff(ends[..., 1], axis=0) >= 0).all()


def test_skewed_errors_give_lopsided_intervals_within_the_range():
    y = np.exp(X.a / 2 + RANDOM.normal(size=3 * N)).to_numpy()
    model = fit(y)
    (low, high), middle = model.predict_interval(NEW).T, model.predict(NEW).values
    assert low.min() >= 0
    assert np.median((high - middle) / (middle - low)) > 1.5
    assert np.mean(y[N:] < low) == pytest.approx(0.05, abs=0.025)
    assert np.mean(y[N:] > high) == pytest.approx(0.05, abs=0.025)
    assert held(np.c_[low, high], y[N:]).mean() == pytest.approx(0.9, abs=0.025)


def test_a_capped_target_stays_within_its_caps():
    ends = fit(Y.clip(-2, 3)).predict_interval(NEW, 0.99)
    assert (ends.min(), ends.max()) == (-2, 3)


def test_counts_scale_with_their_exposure_and_keep_their_zeros():
    offsets = np.log(RANDOM.uniform(0.2, 3, 3 * N))
    y = RANDOM.poisson(np.exp(X.a / 2 + offsets))
    model = fit(y, "poisson", offset=offsets[:N])
    ends = model.predict_interval(NEW, 0.9, offset=offsets[N:])
    assert held(ends, y[N:]).mean() == pytest.approx(0.9, abs=0.03)
    assert (ends[model.predict(NEW, offset=offsets[N:]).values < 0.5, 0] == 0).all()
    many = RANDOM.poisson(100 * np.exp(NEW.a / 2))
    assert held(model.predict_interval(NEW, 0.9, offset=np.log(100)), many).mean() > 0.7


def test_each_target_has_its_own():
    y = np.c_[Y, 1000 * X.b + 100 * RANDOM.normal(size=3 * N)]
    ends = fit(y, n=2000).predict_interval(NEW, 0.8)
    assert_allclose(held(ends, y[N:]).mean(axis=0), 0.8, atol=0.05)


@pytest.mark.parametrize("booster", [None, bg.GBLinear()])
def test_an_eval_set_serves_and_can_be_given_later(booster):
    valid = [bg.Dataset(NEW[:1500], Y[N : N + 1500])]
    bare = fit(Y, n=500, n_rounds=40, booster=booster)
    with pytest.raises(bg.ParameterError, match="eval set"):
        bare.predict_interval(NEW)
    later = fit(Y, n=500, n_rounds=0, init_model=bare, eval_sets=valid)
    assert later.predict(NEW) == bare.predict(NEW)
    for model in (later, fit(Y, n=500, booster=booster, eval_sets=valid)):
        assert held(model.predict_interval(NEW), Y[N:]).mean() == pytest.approx(0.9, abs=0.025)


def test_errors_that_are_not_the_models_own_are_never_used(model):
    for other in (model.first_rounds(3), fit(Y, init_model=model)):
        with pytest.raises(bg.ParameterError, match="no validation rows"):
            other.predict_interval(NEW)


@pytest.mark.parametrize("edges", [[0], [-2, 0, 2]])
def test_sets_hold_their_share(edges):
    y = np.array(["a", "b", "c", "d"])[np.digitize(Y + 2 * RANDOM.normal(size=3 * N), edges)]
    classifier = BoostgateClassifier(n_jobs=1).fit(X[:N], y[:N])
    is_true = y[N:, None] == classifier.classes_
    for coverage in (0.85, 0.97):
        sets = classifier.predict_set(NEW, coverage)
        assert sets[is_true].mean() == pytest.approx(coverage, abs=0.025)
        assert sets[classifier.predict(NEW)[:, None] == classifier.classes_].all()
    assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict_set(NEW, 0.97), sets)
    with pytest.raises(bg.ParameterError, match="predict_set"):
        classifier.model_.predict_interval(NEW)


def test_they_survive_saving_and_every_door(model, tmp_path):
    expected = model.predict_interval(NEW)
    model.save(tmp_path / "m.bgm")
    bg.mlflow.save_model(model, tmp_path / "flavour", pip_requirements=[])
    X[:N].assign(y=Y[:N]).to_parquet(tmp_path / "rows.parquet")
    for other in (
        bg.load(tmp_path / "m.bgm"),
        bg.mlflow.load_model(tmp_path / "flavour"),
        BoostgateRegressor().fit(X[:N], Y[:N]),
        bg.train(bg.Dataset.from_file(tmp_path / "rows.parquet", "y", stream=True)),
    ):
        assert_array_equal(other.predict_interval(NEW), expected)
    assert model.predict_interval(NEW[:0]).shape == (0, 2)


@pytest.mark.parametrize("coverage", [0, 1, 90, "most"])
def test_a_coverage_is_a_share(model, coverage):
    with pytest.raises(bg.ParameterError, match="coverage"):
        model.predict_interval(NEW, coverage)


@pytest.mark.parametrize("options", [{}, {"eval_sets": [bg.Dataset(NEW[:900], Y[N : N + 900])]}])
def test_quantiles_are_sorted_and_calibrated_unasked(options):
    quantiles = fit(Y, bg.objectives.Quantile([0.1, 0.45, 0.5, 0.9]), n=1200, **options).predict(NEW).output
    assert (np.diff(quantiles) >= 0).all()
    assert_allclose(
        (Y[N:, None] <= quantiles).mean(axis=0), [0.1, 0.45, 0.5, 0.9], atol=0.05
    )  # 3 standard errors


class TestSurvival:
    failures = np.exp(5 + X.a.to_numpy() + RANDOM.normal(size=3 * N) / 2)
    labels = np.c_[np.minimum(failures, 400), failures < 400]

    @pytest.mark.parametrize("in_months", [False, True])
    def test_cox_curves_are_breslows(self, in_months):
        labels = np.c_[np.ceil(self.labels[:, 0] / 30), self.labels[:, 1]] if in_months else self.labels
        model, (times, events) = fit(labels, "cox", n=1500, n_rounds=30), labels[:1500].T
        asked, risks = (
            [0, *np.quantile(times, [0.1, 0.4, 0.7], method="lower"), 1e4],
            model.predict(X[:1500]).values,
        )
        jumps = np.array([event / risks[times >= time].sum() for time, event in labels[:1500]])
        expected = np.exp(-np.outer(risks[:50], [jumps[times <= time].sum() for time in asked]))
        found = pickle.loads(pickle.dumps(model)).predict_survival(X[:50], asked)
        assert_allclose(found, expected, atol=1e-12 if in_months else 0.02)
        assert in_months or not np.isin(model.core.baseline_hazard.times, times[events > 0]).any()

    def test_a_cox_model_without_a_baseline_is_told_how_to_get_one(self):
        short = fit(self.labels, "cox", n=500, n_rounds=9).first_rounds(4)
        with pytest.raises(bg.ParameterError, match="n_rounds=0"):
            short.predict_survival(NEW, [100])
        again = fit(self.labels, n=500, n_rounds=0, init_model=short)
        assert again.predict_survival(NEW, 100).shape == (2 * N, 1)

    @pytest.mark.parametrize(
        ("name", "noise"), [("normal", stats.norm), ("logistic", stats.logistic), ("extreme", stats.gumbel_l)]
    )
    def test_aft_curves_and_intervals_are_its_distribution(self, name, noise):
        model = fit(self.labels, bg.objectives.AFT(name, 0.5), n=500, n_rounds=9)
        logs = noise(model.predict_raw(NEW[:9]).output, 0.5)
        assert_allclose(model.predict_survival(NEW[:9], [0, 50, 300]), logs.sf([-np.inf, *np.log([50, 300])]))
        assert_allclose(model.predict_interval(NEW[:9], 0.8), np.exp(logs.ppf([0.1, 0.9])))

    def test_the_plot_draws_them(self):
        model = fit(self.labels, "cox", n=500, n_rounds=9)
        lines = bg.plot.survival_curves(model, NEW[:3]).lines
        assert_array_equal(lines[2].get_ydata(), model.predict_survival(NEW[2:3], lines[2].get_xdata())[0])
