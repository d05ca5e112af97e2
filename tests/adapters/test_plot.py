import io

import numpy as np
import pytest
from matplotlib.figure import Figure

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
