import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve

import boostgate as bg
from boostgate import plot
from tests.model.samples import mixed_frame

X, SIGNAL = mixed_frame()
X = X.rename(columns={"size": r"cost in $\oops$"})


@pytest.fixture(scope="module")
def fitted():
    evaluator = bg.Evaluator(["rmse", "mae"], eval_period=2)
    sets = [bg.EvalSet(bg.Dataset(X[300:], SIGNAL[300:]), "valid")]
    return bg.train(
        bg.Dataset(X[:300], SIGNAL[:300]), n_rounds=11, eval_sets=sets, evaluator=evaluator
    ), evaluator


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="svg")  # fails if a name was taken for a formula


def test_learning_curves_mark_the_best_round(fitted, ax):
    _, evaluator = fitted
    curve, best = plot.learning_curves(evaluator, "mae", ax).lines
    assert list(curve.get_xdata()) == [0, 2, 4, 6, 8, 10]
    np.testing.assert_array_equal(curve.get_ydata(), evaluator.history.curves()["valid", "mae"])
    assert best.get_xdata()[0] == evaluator.best_round
    with pytest.raises(bg.ParameterError, match="not recorded"):
        plot.learning_curves(evaluator, "auc")


def test_importances_are_ranked(fitted, ax):
    model, _ = fitted
    bars = plot.importances(model, top=3, ax=ax).patches
    assert [bar.get_width() for bar in bars] == sorted(model.importances().values(), reverse=True)[:3]


def test_shap_summary_has_a_dot_for_each_value(fitted, ax):
    model, _ = fitted
    dots = np.concatenate([row.get_offsets()[:, 0] for row in plot.shap_summary(model, X, ax=ax).collections])
    np.testing.assert_array_equal(np.sort(dots), np.sort(model.shap_values(X)[:, 0, :-1], axis=None))


def test_tree_shows_each_node_down_to_its_depth(fitted, ax):
    model, _ = fitted
    boxes = [text for text in plot.tree(model, 1, max_depth=2, ax=ax).texts if text.get_bbox_patch()]
    assert len(boxes) == len(model.trees_frame().query("tree == 1 and depth <= 2"))


def tick_names(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_dependence_names_the_categories(fitted, ax):
    model, _ = fitted
    frame = model.partial_dependence(X, "colour")
    np.testing.assert_allclose(
        plot.dependence(model, X, "colour", ax=ax).lines[0].get_ydata(), frame["prediction"]
    )
    assert tick_names(ax.xaxis) == [*sorted(X["colour"].cat.categories), "missing"]


@pytest.mark.parametrize("feature", [0, 2])
def test_shap_dependence_has_a_dot_for_each_row(fitted, ax, feature):
    model, _ = fitted
    groups = plot.dependence(model, X, feature, kind="shap", ax=ax).collections
    dots = np.concatenate([group.get_offsets()[:, 1] for group in groups])
    np.testing.assert_array_equal(np.sort(dots), np.sort(model.shap_values(X)[:, 0, feature]))


def test_a_waterfall_ends_at_the_rows_margin(fitted, ax):
    model, _ = fitted
    last = plot.waterfall(model, X, row=3, top=2, offset=0.5, ax=ax).patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict_raw(X, 0.5).values[3])
    assert tick_names(ax.yaxis)[2:] == ["2 other features", "offset"]
    assert f"colour = {X['colour'][3]}" in tick_names(
        plot.waterfall(model, X, 3, ax=Figure().subplots()).yaxis
    )


def test_calibration_agrees_with_scikit_learn(ax):
    y = np.where(SIGNAL > 1, "gone", "here")
    model = bg.train(bg.Dataset(X, y), positive_label="gone", n_rounds=30)
    expected = calibration_curve(y, model.predict(X).values, pos_label="gone", n_bins=5, strategy="quantile")
    points = plot.calibration(model, X.assign(y=y), "y", bins=5, ax=ax).containers[0].lines[0].get_xydata()
    np.testing.assert_allclose(points.T[::-1], expected)


@pytest.mark.parametrize("feature", ["colour", "shop", X.columns[0]])
def test_actual_and_expected_are_rates_of_the_weighted_exposure(ax, feature):
    rng = np.random.default_rng(0)
    years, weights, claims = rng.uniform(0.1, 1, len(X)), rng.integers(3, size=len(X)), rng.poisson(1, len(X))
    data = bg.Dataset(X, claims, weights, offset=np.log(years))
    model = bg.train(data, "poisson", n_rounds=3)
    plot.actual_vs_expected(model, data, feature=feature, ax=ax)
    exposure = np.array([bar.get_height() for bar in ax.figure.axes[1].patches])
    actual, expected = (line.get_ydata().astype(float) for line in (ax.containers[0].lines[0], ax.lines[-1]))
    assert (exposure.sum(), exposure @ actual) == pytest.approx((weights @ years, weights @ claims))
    assert exposure @ expected == pytest.approx(weights @ model.predict(data).values)
    if feature == "colour":
        red = (X["colour"] == "red") * weights
        assert actual[tick_names(ax.xaxis).index("red")] == pytest.approx(red @ claims / (red @ years))


def test_quantiles_are_not_held_against_means():
    model = bg.train(bg.Dataset(X, SIGNAL), bg.objectives.Quantile(0.9), n_rounds=1)
    with pytest.raises(bg.ParameterError, match="neither means nor probabilities"):
        plot.calibration(model, X, SIGNAL)
