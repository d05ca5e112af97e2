"""The coverage and width of prediction intervals."""

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

import boostgate as bg
from boostgate.replay import compare, decide
from boostgate.replay.suites.tabular.bands import Censoring
from boostgate.sklearn import BoostgateRegressor

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=3000), "z": RNG.normal(size=3000)})
ROWS["target"] = 2 * ROWS.x + RNG.normal(size=3000)
TRAIN, HELD = ROWS[:1000], ROWS[1000:]


def scores(band, targets):
    low, high = np.asarray(band).T
    return pytest.approx([np.mean((low <= targets) & (targets <= high)), np.mean(high - low)])


def test_models_are_asked_for_each_level(tmp_path):
    model = bg.train(bg.Dataset(TRAIN, "target"), n_threads=1)
    estimator = BoostgateRegressor(n_jobs=1).fit(TRAIN[["z"]], TRAIN.target)
    bg.mlflow.save_model(model, tmp_path / "model", pip_requirements=[])
    criteria = {"coverage@0.8": {"min": 0.7}, "interval_width": {"worse_by": 0}}
    for candidate in (model, str(tmp_path / "model")):
        result = compare(
            candidate, estimator, HELD, config={"criteria": criteria}, scores=tmp_path / "s.parquet"
        )
        assert result.passed
        for level, suffix in ((0.8, "@0.8"), (0.9, "")):
            names = [f"coverage{suffix}", f"interval_width{suffix}"]
            assert [result.metrics[n] for n in names] == scores(
                model.predict_interval(HELD, level), HELD.target
            )
            theirs = estimator.predict_interval(HELD[["z"]], level)
            assert [result.baseline_metrics[n] for n in names] == scores(theirs, HELD.target)
    assert decide(tmp_path / "s.parquet", {"criteria": {"coverage@0.9": {"min": 0.99}}}).verdict == "FAIL"
    with pytest.raises(bg.ParameterError, match="didn't measure coverage@"):
        decide(tmp_path / "s.parquet", {"criteria": {"coverage@0.5": {"min": 0.4}}})
    with pytest.raises(bg.ParameterError, match="the baseline gives none"):
        compare(model, lambda frame: frame.x, HELD, config={"criteria": criteria})


def test_quantiles_are_a_band():
    objective = bg.objectives.Quantile([0.05, 0.25, 0.75, 0.95])
    model = bg.train(bg.Dataset(TRAIN, "target"), objective, n_rounds=30, n_threads=1)
    quantiles = model.predict(HELD).values
    config = {"criteria": {"coverage": {"min": 0.5}}, "metrics": "coverage@0.5"}
    found = compare(model, None, HELD, no_baseline=True, config=config).metrics
    assert [found["coverage"], found["interval_width"]] == scores(quantiles[:, [0, 3]], HELD.target)
    assert [found["coverage@0.5"], found["interval_width@0.5"]] == scores(quantiles[:, 1:3], HELD.target)
    with pytest.raises(bg.ParameterError, match=r"needs the quantiles 0\.1 and 0\.9"):
        compare(model, None, HELD, no_baseline=True, config=config | {"metrics": "coverage@0.8"})


@pytest.mark.parametrize(("reach", "verdict"), [(1.7, "PASS"), (0.5, "INCONCLUSIVE")])
def test_logged_ends_are_a_band_and_narrowness_alone_passes_none(reach, verdict):
    centre = 2 * HELD.x
    rows = HELD.assign(lo=centre - reach, hi=centre + reach, old_lo=centre - 3, old_hi=centre + 3)
    result = compare(
        "column:lo,hi", "column:old_lo,old_hi", rows, config={"criteria": {"interval_width": {"worse_by": 0}}}
    )
    assert [result.metrics["coverage"], result.metrics["interval_width"]] == scores(
        rows[["lo", "hi"]], rows.target
    )
    assert (result.verdict, "Width" in result.to_html()) == (verdict, True)


def test_the_coverage_of_censored_times_is_that_of_the_true_ones():
    times, ends = np.exp(ROWS.x + 0.5 * RNG.normal(size=3000)), RNG.exponential(4, 3000)
    rows = ROWS[["x", "z"]].assign(time=np.minimum(times, ends), event=times <= ends)
    data = bg.Dataset(rows[:1000], ["time", "event"])
    aft, cox = (bg.train(data, objective, n_rounds=40, n_threads=1) for objective in ("aft", "cox"))
    config = {"criteria": {"coverage@0.5": {"min": 0.1}}}
    found = compare(aft, None, rows[1000:], no_baseline=True, config=config).metrics["coverage@0.5"]
    low, high = aft.predict_interval(rows[1000:], 0.5).T
    assert found == pytest.approx(np.mean((low <= times[1000:]) & (times[1000:] <= high)), abs=0.025)
    assert abs(found - np.mean((low <= rows.time[1000:]) & (rows.time[1000:] <= high))) > 0.05
    with pytest.raises(bg.ParameterError, match="Judge it by concordance"):
        compare(aft, cox, rows[1000:], config=config)


def test_the_chance_to_be_followed_is_kaplan_and_meiers():
    times, events = RNG.exponential(size=300), RNG.random(300) < 0.6
    censoring, at = Censoring(times, events), np.array([0.2, 0.7, 1.5])
    expected = KaplanMeierFitter().fit(times, ~events).survival_function_at_times(at).to_numpy()
    assert censoring.misses(0 * at, at, at + 1, np.zeros(3)) == pytest.approx(1 / expected)


def test_classes_have_no_band():
    rows = HELD.assign(target=HELD.target > 0)
    model = bg.train(bg.Dataset(rows, "target"), n_rounds=2, n_threads=1)
    with pytest.raises(bg.ParameterError, match="for quantities and times"):
        compare(model, None, rows, no_baseline=True, config={"criteria": {"coverage": {"min": 0.9}}})
