import lightgbm as lgb
import matplotlib
import numpy as np
import pytest
import shap
from matplotlib import pyplot

import boostgate as bg
from boostgate.shap import TreeExplainer
from boostgate.sklearn import BoostgateRegressor
from tests.model.samples import mixed_frame

matplotlib.use("agg")
X, SIGNAL = mixed_frame()
NUMBERS = X[["size", "count"]]


@pytest.mark.parametrize("y", [SIGNAL > 1, np.digitize(SIGNAL, [0, 2])], ids=["binary", "multiclass"])
@pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
def test_gives_what_the_packages_own_explainer_does(y):
    source = lgb.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(NUMBERS, y)
    ours, theirs, rows = TreeExplainer(bg.from_lightgbm(source)), shap.TreeExplainer(source), NUMBERS[:30]
    for part in ("values", "base_values", "data"):
        np.testing.assert_allclose(getattr(ours(rows), part), getattr(theirs(rows), part), atol=1e-12)
    np.testing.assert_allclose(ours.expected_value, theirs.expected_value)
    np.testing.assert_allclose(ours.shap_values(rows), theirs.shap_values(rows), atol=1e-12)
    np.testing.assert_allclose(
        ours(rows, interactions=True).values, theirs.shap_interaction_values(rows), atol=1e-12
    )


@pytest.fixture(scope="module")
def explainer():
    return TreeExplainer(BoostgateRegressor(n_estimators=10).fit(X, SIGNAL))


def test_values_follow_the_order_of_the_columns(explainer):
    turned = X.iloc[:, [2, 0, 3, 1]]
    np.testing.assert_array_equal(explainer.shap_values(turned), explainer.shap_values(X)[:, [2, 0, 3, 1]])
    assert explainer(turned).feature_names == list(turned)


def test_the_packages_plots_name_the_categories(explainer):
    explanation = explainer(X[:60])
    for draw, expected in (
        (lambda: shap.plots.scatter(explanation[:, "colour"], show=False), "teal"),
        (lambda: shap.plots.waterfall(explanation[3], show=False), f"{X['colour'][3]} = colour"),
        (lambda: shap.plots.beeswarm(explanation, show=False), "colour"),
    ):
        draw()
        labels = [
            t.get_text() for ax in pyplot.gcf().axes for t in ax.get_xticklabels() + ax.get_yticklabels()
        ]
        pyplot.close("all")
        assert expected in labels


def test_a_background_may_be_a_masker_and_has_no_interactions(explainer):
    import shap

    masked = TreeExplainer(explainer.model, shap.maskers.Independent(X[:20]))
    expected = explainer.model.shap_values(X[:5], background=X[:20])
    np.testing.assert_allclose(masked.shap_values(X[:5]), expected[:, 0, :-1])
    with pytest.raises(bg.ParameterError, match="Leave out data"):
        masked.shap_interaction_values(X[:5])
    with pytest.raises(bg.ParameterError, match="background rows"):
        TreeExplainer(explainer.model, feature_perturbation="interventional")
