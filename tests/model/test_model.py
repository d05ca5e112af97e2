import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
from tests.model.samples import Doubled, awkward_rows, goes_left, mixed_frame, random_model

X, SIGNAL = mixed_frame()
CLASSES = np.digitize(SIGNAL, [0, 1, 2])
TASKS = {
    "squared": ("squared", SIGNAL),
    "logistic": ("logistic", np.where(SIGNAL > 1, "yes", "no")),
    "multi-label": ("logistic", np.column_stack([SIGNAL > 0, SIGNAL > 2])),
    "softmax": ("softmax", CLASSES),
    "poisson": ("poisson", CLASSES),
    "quantile": (bg.objectives.Quantile([0.45, 0.55], sort=True), SIGNAL),
    "custom": (Doubled(), SIGNAL),
}


@pytest.fixture(scope="module", params=[*TASKS, "linear squared", "linear softmax"])
def model(request):
    objective, y = TASKS[request.param.removeprefix("linear ")]
    booster = bg.GBLinear() if "linear" in request.param else bg.GBTree(monotone={0: 1})
    return bg.train(bg.Dataset(X, y), objective, booster=booster, n_rounds=8, seed=5)


def test_one_row_equals_the_batch(model):
    rows = [model.predict_row(row) for row in X[:60].to_dict("records")]
    np.testing.assert_array_equal(rows, model.predict(X[:60]).output)


def test_the_transform_of_margins_is_the_prediction(model):
    raw = model.predict_raw(X)
    assert raw.kind is bg.PredictionKind.MARGIN
    assert model.objective.transform_prediction(raw) == model.predict(X)


def test_shap_values_sum_to_the_margin_and_average_to_the_bias(model):
    shap = model.shap_values(X)
    np.testing.assert_allclose(shap.sum(axis=2), model.predict_raw(X).output, atol=1e-10)
    # With target statistics, the margins in training were those of out-of-fold values.
    tolerance = 0.03 if model.core.derived else 1e-6
    np.testing.assert_allclose(shap[0, :, -1], model.predict_raw(X).output.mean(axis=0), atol=tolerance)


def test_copies_keep_everything(model, tmp_path):
    model.predict(X)
    model.save(tmp_path / "model.bgm")
    loaded = bg.load(
        tmp_path / "model.bgm", model.objective if isinstance(model.objective, Doubled) else None
    )
    for twin in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.predict(X) == model.predict(X)
        assert (twin.classes, twin.booster, twin.seed, twin.n_rounds) == (model.classes, model.booster, 5, 8)
        twin.save(tmp_path / "twin.bgm")
        assert (tmp_path / "twin.bgm").read_bytes() == (tmp_path / "model.bgm").read_bytes()


def test_no_rows(model):
    assert model.predict(X[:0]).output.shape == (0, model.objective.n_outputs)


def test_a_custom_objective_survives_a_pickle_in_a_new_process():
    model = bg.train(bg.Dataset(X[["size"]].to_numpy(), SIGNAL), Doubled(), n_rounds=3)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict_row([0.5]).tolist())"
    options = {"cwd": Path(__file__).parents[2], "capture_output": True, "check": True}
    result = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(model), **options)
    assert result.stdout.decode().strip() == str(model.predict_row([0.5]).tolist())


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 2**60], [0.5, 2.5], ["a", "b", "c"]])
def test_labels_keep_their_type(labels):
    y = np.array(labels)[np.arange(len(X)) % len(labels)]
    x = np.arange(len(X))[:, None] % len(labels) + X[["count"]].to_numpy() / 99
    model = copy.deepcopy(bg.train(bg.Dataset(x, y), n_rounds=20))
    assert repr(model.classes) == repr(tuple(labels))
    assert repr(model.predict_labels(x).tolist()) == repr(y.tolist())


def test_labels_of_other_tasks():
    model = bg.train(bg.Dataset(X, TASKS["multi-label"][1]), "logistic", n_rounds=5)
    np.testing.assert_array_equal(model.predict_labels(X), model.predict(X).output > 0.5)
    with pytest.raises(bg.ParameterError, match="no classes"):
        random_model(0).predict_labels(np.zeros((1, 4)))


class TestOffsets:
    frame = X.assign(exposure=np.log(1.0 + CLASSES))

    @pytest.fixture(scope="class")
    @classmethod
    def poisson(cls):
        return bg.train(bg.Dataset(cls.frame, np.exp(SIGNAL / 3), offset="exposure"), "poisson", n_rounds=5)

    def test_twice_the_exposure_is_twice_the_mean(self, poisson):
        one, two = poisson.predict(X.iloc[[0, 0]], offset=np.log([1, 2])).values
        assert two == pytest.approx(2 * one)
        assert poisson.predict_row(X.iloc[0], np.log(2))[0] == two

    def test_every_way_to_give_one_agrees(self, poisson):
        expected = poisson.predict(X, offset=self.frame["exposure"])
        assert poisson.predict(self.frame) == expected
        assert poisson.predict(bg.Dataset(self.frame, offset="exposure")) == expected
        rows = self.frame[:9].rename(columns={"exposure": "Exposure"}).to_dict("records")
        np.testing.assert_array_equal([poisson.predict_row(row) for row in rows], expected.output[:9])

    def test_a_forgotten_one_is_refused(self, poisson):
        with pytest.raises(bg.DataError, match="offset 'exposure'"):
            poisson.predict(X)
        with pytest.raises(bg.DataError, match="offset 'exposure'"):
            bg.train(bg.Dataset(X, np.exp(SIGNAL)), init_model=poisson, n_rounds=1)
        assert poisson.predict(X, offset=0) == poisson.predict(self.frame.assign(exposure=0.0))

    @pytest.mark.filterwarnings("error")
    def test_one_that_was_given_as_values_is_missed_too(self):
        y, offsets = np.exp(SIGNAL / 3), self.frame["exposure"].to_numpy()
        model = bg.train(bg.Dataset(X, y, offset=offsets), "poisson", n_rounds=2)
        model = pickle.loads(pickle.dumps(model.first_rounds(1)))
        for forgetful in (
            lambda: model.predict(X),
            lambda: model.predict_row(X.iloc[0]),
            lambda: model.shap_values(bg.Dataset(X)),
            lambda: bg.train(bg.Dataset(X, y), init_model=model, n_rounds=1),
        ):
            with pytest.raises(bg.DataError, match="trained with an offset"):
                forgetful()
        assert model.predict(X, offset=offsets) == model.predict(bg.Dataset(X, offset=offsets))

    @pytest.mark.parametrize("offset", [np.nan, [1.0, 2.0], np.zeros((1, 3)), "much"])
    def test_bad_ones_are_refused(self, poisson, offset):
        with pytest.raises(bg.DataError, match="offset"):
            poisson.predict(X[:1], offset)
        with pytest.raises(bg.DataError, match="offset"):
            poisson.predict_row(X.iloc[0], offset)


def test_many_threads_share_a_fresh_model():
    model, rows = random_model(0, n_rounds=20), awkward_rows(0, 600, 4)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: (model.predict(rows), model.shap_values(rows)), range(12)))
    assert all(p == results[0][0] and np.array_equal(shap, results[0][1]) for p, shap in results)


def test_leaf_indices_point_into_the_frame_of_trees():
    model, rows = random_model(4), awkward_rows(4, 30, 4)
    forest, nodes = model.core.ensemble, model.trees_frame().set_index(["tree", "node"])
    for row, leaves, margin in zip(rows, model.leaf_indices(rows), model.predict(rows).values, strict=True):
        for tree, leaf in enumerate(leaves):
            node = depth = 0
            while pd.notna((split := nodes.loc[tree, node])["feature"]):
                is_left = goes_left(forest, forest.tree_starts[tree] + node, row[int(split["feature"][1:])])
                node, depth = split["left" if is_left else "right"], depth + 1
            assert (node, depth) == (leaf, split["depth"])
        assert model.base_margin[0] + nodes.loc[list(enumerate(leaves)), "value"].sum() == pytest.approx(
            margin
        )


def test_the_frame_names_categories_by_value():
    model = bg.train(
        bg.Dataset(X[["colour"]], 1.0 * X["colour"].isin(["red", "teal"])), "squared", n_rounds=1
    )
    root = model.trees_frame().iloc[0]
    assert set(root["categories"]) in ({"red", "teal"}, {"amber", "black", "blue", "green"})


def test_first_rounds_equal_a_shorter_fit():
    long, short = (bg.train(bg.Dataset(X, CLASSES), "softmax", n_rounds=n) for n in (6, 2))
    assert long.first_rounds(2).predict(X) == short.predict(X)
    with pytest.raises(bg.ParameterError, match="from 0 to 6"):
        long.first_rounds(7)


def test_coefficients_reproduce_a_linear_model():
    known = X.dropna()
    model = bg.train(bg.Dataset(known, SIGNAL[known.index]), booster=bg.GBLinear(), n_rounds=5)
    terms = pd.get_dummies(known, prefix_sep="=", dtype=float).assign(**{"(intercept)": 1.0})
    weights = model.coefficients()[0]
    np.testing.assert_allclose(terms[weights.index] @ weights, model.predict(known), atol=1e-10)
    assert model.importances()["size"] == abs(weights["size"])
    for call in (model.trees_frame, lambda: model.importances("gain"), random_model(0).coefficients):
        with pytest.raises(bg.ParameterError, match="linear"):
            call()


def test_reprs_describe_it_and_keep_names_as_text():
    model = bg.train(bg.Dataset(X.rename(columns={"size": "<b>"}), TASKS["logistic"][1]), n_rounds=2)
    assert repr(model) == "Model(objective='logistic', rounds=2, trees=2, features=4, classes=('no', 'yes'))"
    assert "&lt;b&gt;" in model._repr_html_()
    assert "<b>" not in model._repr_html_()
