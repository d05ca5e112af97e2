"""A peer's setting does on our estimators what it does in the peer."""

import json

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import mean_squared_error

import boostgate as bg
import boostgate.onnx
from boostgate.sklearn import BoostgateClassifier, BoostgateRanker, BoostgateRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
Y = X[:, 0] + rng.normal(size=600)
CLASSES = np.digitize(Y, [0, 1])
FLAG = 1.0 * (X[:, :1] > 0.5)
AMOUNTS = 500 * np.exp(FLAG[:, 0] / 10) * rng.gamma(20, 1 / 20, 600)
WEIGHTS = rng.uniform(20, 80, 600)
XGBOOST, LIGHTGBM = {"tree_method": "hist", "n_jobs": 1}, {"verbose": -1, "n_jobs": 1}
STUMP = {"n_estimators": 1, "learning_rate": 1.0, "max_depth": 1}


def step(kind, y, **parameters):
    """How far one split on the flag sets its two sides' margins apart."""
    fitted = kind(**STUMP, **parameters).fit(FLAG, y, sample_weight=WEIGHTS)
    raw = {"raw_score" if "LGBM" in kind.__name__ else "output_margin": True}
    return np.ravel(np.diff(fitted.predict(np.array([[0.0], [1.0]]), **raw), axis=0))[-1]


def limit_of(name, kind, y, **parameters):
    """The value of a setting from which on the split is no longer made."""
    low, high = -3.0, 12.0
    for _ in range(11):
        middle = (low + high) / 2
        low, high = (middle, high) if step(kind, y, **parameters, **{name: 10**middle}) else (low, middle)
    return 10**low


CASES = [
    (xgboost.XGBRegressor, AMOUNTS, XGBOOST | {"objective": "reg:squarederror"}),
    (xgboost.XGBRegressor, AMOUNTS, XGBOOST | {"objective": "count:poisson"}),
    (xgboost.XGBRegressor, AMOUNTS, XGBOOST | {"objective": "reg:tweedie", "base_score": AMOUNTS.mean()}),
    (lightgbm.LGBMRegressor, AMOUNTS, LIGHTGBM | {"objective": "gamma"}),
    (lightgbm.LGBMRegressor, 1.0 * (Y > 2), LIGHTGBM | {"objective": "poisson"}),
    (lightgbm.LGBMClassifier, 1 * (Y > 1), LIGHTGBM),
    (xgboost.XGBClassifier, CLASSES, XGBOOST),
]


def ours_for(peer):
    return BoostgateClassifier if "Classifier" in peer.__name__ else BoostgateRegressor


@pytest.mark.parametrize(("peer", "y", "parameters"), CASES)
@pytest.mark.parametrize("name", ["min_child_weight", "min_split_gain", "reg_alpha"])
def test_limits_have_the_peers_units(name, peer, y, parameters):
    name = "gamma" if name == "min_split_gain" and "XGB" in peer.__name__ else name
    theirs, ours = (limit_of(name, kind, y, reg_lambda=0, **parameters) for kind in (peer, ours_for(peer)))
    # Our curvature for a count of 0 is not the peers', so theirs is matched only on average.
    assert ours == pytest.approx(theirs, rel=0.08 if y.min() > 0 or y.dtype.kind == "i" else 0.5)


@pytest.mark.parametrize(("peer", "y", "parameters"), CASES[:4])
def test_reg_lambda_shrinks_a_leaf_as_in_the_peer(peer, y, parameters):
    penalty = limit_of("min_child_weight", peer, y, **parameters)
    theirs, ours = (
        step(kind, y, reg_lambda=penalty, **parameters) / step(kind, y, reg_lambda=0, **parameters)
        for kind in (peer, ours_for(peer))
    )
    assert ours == pytest.approx(theirs, rel=0.03)
    assert theirs < 0.7


def test_our_own_names_keep_our_units():
    fitted = BoostgateRegressor(l1=2, l2=3, n_estimators=1).fit(X, Y, WEIGHTS)
    assert (fitted.model_.booster.l1, fitted.model_.booster.l2) == (2, 3)


@pytest.mark.parametrize(("spellings", "order"), [(LIGHTGBM, "F"), (XGBOOST, "C"), ({}, None)])
def test_flat_gradients_are_read_in_the_peers_order(spellings, order):
    def softmax(y_true, y_pred):
        p = np.exp(y_pred) / np.exp(y_pred).sum(axis=1, keepdims=True)
        return p - np.eye(3)[y_true.astype(int)], p * (1 - p)

    def flat(y_true, y_pred):
        return [part.ravel(order) for part in softmax(y_true, y_pred)]

    def fitted(objective):
        return BoostgateClassifier(objective=objective, n_estimators=3, **spellings).fit(X, CLASSES)

    if order is None:
        with pytest.raises(bg.ParameterError, match=r"shape \(1800,\).*\(600, 3\)"):
            fitted(flat)
    else:
        np.testing.assert_array_equal(fitted(flat).predict_proba(X), fitted(softmax).predict_proba(X))


def features_by_path(model):
    """The sets of features that stand together on a path."""
    found = set()
    for _, tree in model.trees_frame().groupby("tree"):
        above = {0: frozenset()}
        for node in tree[tree.feature.notna()].itertuples():
            above[node.left] = above[node.right] = above[node.node] | {node.feature}
        found |= set(above.values())
    return found


@pytest.mark.parametrize(
    ("peer", "spellings"), [(xgboost.XGBRegressor, XGBOOST), (lightgbm.LGBMRegressor, LIGHTGBM)]
)
def test_unlisted_features_fare_as_in_the_peer_also_in_further_training(peer, spellings):
    rows, y = pd.DataFrame(X, columns=list("abcd")), X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3] + X[:, 2]
    groups = [["a", "b"]] if peer is xgboost.XGBRegressor else [[0, 1]]
    theirs, ours = (
        kind(interaction_constraints=groups, n_estimators=10, **spellings).fit(rows, y)
        for kind in (peer, BoostgateRegressor)
    )
    imported = (bg.from_xgboost if peer is xgboost.XGBRegressor else bg.from_lightgbm)(theirs)
    longer = bg.train(bg.Dataset(rows, y), init_model=imported, n_rounds=10, n_threads=1)
    expected = {path for path in features_by_path(imported) if path & {"c", "d"}}
    assert expected == ({frozenset("c"), frozenset("d")} if peer is xgboost.XGBRegressor else set())
    for model in (ours.model_, longer):
        assert {path for path in features_by_path(model) if path & {"c", "d"}} == expected


def test_best_score_and_best_iteration_describe_the_model_that_predicts():
    sets = {"eval_set": [(X[400:], Y[400:])], "eval_metric": "l2"}
    for callbacks in ([], [lightgbm.early_stopping(5, verbose=False)]):
        fitted = BoostgateRegressor(n_estimators=30, learning_rate=0.5, **LIGHTGBM)
        predictions = fitted.fit(X[:400], Y[:400], callbacks=callbacks, **sets).predict(X[400:])
        assert fitted.best_score_["valid_0"]["l2"] == pytest.approx(mean_squared_error(Y[400:], predictions))
        best = json.loads(json.dumps(fitted.best_iteration_))
        assert best == fitted.n_estimators_ == fitted.booster_.best_iteration
        np.testing.assert_array_equal(fitted.predict(X[400:], num_iteration=best), predictions)


def scores_of_the_peers_model(peer, ours, y, parameters, **keywords):
    """The peer's scores, and ours after one round that moves nothing."""
    theirs = peer(n_estimators=20, **parameters).fit(X, y, **keywords)
    found = ours(n_estimators=1, learning_rate=1e-30, **parameters).fit(X, y, init_model=theirs, **keywords)
    return [{n: v[-1] for n, v in [*each.evals_result_.values()][-1].items()} for each in (found, theirs)]


@pytest.mark.parametrize(
    ("y", "names"), [(CLASSES, "auc ndcg@3 ndcg-"), (1 * (Y > 1), "auc aucpr map map@3- pre@3 pre")]
)
def test_an_xgboost_rankers_metrics_are_by_query(y, names):
    queries = np.sort(np.random.default_rng(0).integers(0, 90, 600))
    keywords = {"qid": queries, "eval_set": [(X, y)], "eval_qid": [queries], "verbose": False}
    parameters = XGBOOST | {"eval_metric": names.split()}
    ours, theirs = scores_of_the_peers_model(xgboost.XGBRanker, BoostgateRanker, y, parameters, **keywords)
    assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("gains", [{}, {"label_gain": [0, 1, 10]}])
def test_a_lightgbm_rankers_metrics_follow_its_gains(gains):
    keywords = {"group": [20] * 30, "eval_set": [(X, CLASSES)], "eval_group": [[20] * 30], "eval_at": [5]}
    parameters = LIGHTGBM | gains | {"min_child_samples": 3}
    ours, theirs = scores_of_the_peers_model(
        lightgbm.LGBMRanker, BoostgateRanker, CLASSES, parameters, **keywords
    )
    assert ours == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize(
    ("peer", "parameters"),
    [
        (xgboost.XGBClassifier, XGBOOST | {"eval_metric": ["auc", "aucpr", "merror"], "max_depth": 1}),
        (
            lightgbm.LGBMClassifier,
            LIGHTGBM | {"metric": "multi_error", "multi_error_top_k": 2, "max_depth": 1},
        ),
    ],
)
def test_metrics_of_several_classes(peer, parameters):
    keywords = {"eval_set": [(X.copy(), CLASSES)]}
    ours, theirs = scores_of_the_peers_model(peer, BoostgateClassifier, CLASSES, parameters, **keywords)
    assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(("given", "marker"), [({"missing": -999}, -999), ({"zero_as_missing": True}, 0)])
def test_a_number_for_missing_holds_in_every_form_of_the_model(given, marker, tmp_path):
    gaps = np.where(X > 1, np.nan, X)
    marked = np.nan_to_num(gaps, nan=marker)
    expected = BoostgateRegressor(n_estimators=5).fit(gaps, Y).predict(gaps)
    fitted = BoostgateRegressor(n_estimators=5, **given).fit(marked, Y, eval_set=[(marked.copy(), Y)])
    assert fitted.best_score_ == pytest.approx(mean_squared_error(Y, expected) ** 0.5)
    fitted.save_model(tmp_path / "model")
    np.testing.assert_array_equal(bg.load(tmp_path / "model").predict(marked), expected)
    session = onnxruntime.InferenceSession(boostgate.onnx.export(fitted, dtype="float64").SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": marked})[0][:, 0], expected, atol=1e-9)
    if marker == 0:
        np.testing.assert_allclose(
            lightgbm.Booster(model_str=fitted.booster_.model_to_string()).predict(marked), expected
        )
    else:
        with pytest.raises(bg.ParameterError, match="-999 as missing"):
            fitted.booster_.model_to_string()


def test_the_exact_method_splits_between_any_two_values():
    rows = np.arange(1000.0)[:, None]
    for edge in (500, 501, 502):
        fitted = BoostgateRegressor(tree_method="exact", split_noise=0, **STUMP).fit(rows, rows[:, 0] > edge)
        assert fitted.model_.trees_frame().threshold[0] == edge + 0.5


def test_of_two_spellings_the_one_counts_that_the_peer_heeds():
    assert BoostgateRegressor(seed=3, random_state=4, n_estimators=1).fit(X, Y).model_.seed == 3
    given = {"n_estimators": 9, "num_iterations": 2, "min_child_samples": 5, "min_data_in_leaf": 70}
    theirs = lightgbm.LGBMRegressor(**given, **LIGHTGBM).fit(X, Y)
    with pytest.warns(UserWarning, match="the same setting"):
        ours = BoostgateRegressor(**given).fit(X, Y)
    assert ours.n_estimators_ == theirs.n_estimators_ == 2
    assert theirs.booster_.trees_to_dataframe()["count"].min() >= ours.model_.booster.min_samples_leaf == 70


def test_the_mape_objective_weights_errors_as_lightgbms_does():
    y = np.exp(2 + Y)
    theirs, ours = (
        kind(objective="mape", n_estimators=30, learning_rate=0.1, max_depth=2, **LIGHTGBM)
        .fit(X, y)
        .predict(X)
        for kind in (lightgbm.LGBMRegressor, BoostgateRegressor)
    )
    assert np.mean(np.abs(ours - y) / y) == pytest.approx(np.mean(np.abs(theirs - y) / y), rel=0.05)


def test_load_model_ends_at_the_best_round_as_xgboosts_does(tmp_path):
    sets = [(xgboost.DMatrix(X[400:], Y[400:]), "valid")]
    options = {"evals": sets, "early_stopping_rounds": 5, "verbose_eval": False}
    xgboost.train({"nthread": 1}, xgboost.DMatrix(X[:400], Y[:400]), 50, **options).save_model(
        tmp_path / "m.json"
    )
    theirs = xgboost.XGBRegressor(n_jobs=1)
    theirs.load_model(tmp_path / "m.json")
    found = BoostgateRegressor().load_model(tmp_path / "m.json").predict(X)
    np.testing.assert_allclose(found, theirs.predict(X), atol=1e-5)


def test_the_booster_leaves_an_init_score_out_as_lightgbms_does(tmp_path):
    fitted = BoostgateRegressor(n_estimators=3, learning_rate="0.1").fit(X, Y, init_score=Y / 2)
    fitted.booster_.save_model(tmp_path / "model.txt")
    expected = fitted.predict(X, offset=Y / 2) - Y / 2
    for model in (fitted, fitted.booster_, lightgbm.Booster(model_file=tmp_path / "model.txt")):
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


def test_a_row_counter_keeps_its_place_among_the_features():
    rows = pd.DataFrame({"id": np.arange(600), "x": X[:, 0]})
    fitted = BoostgateRegressor(n_estimators=5, monotone_constraints=[0, 1])
    with pytest.warns(UserWarning, match="only numbers the rows"):
        fitted.fit(rows, Y + np.arange(600) / 99, eval_set=[(rows[::-1], Y[::-1])])
    assert fitted.feature_importances_.tolist() == [0, 1]
    np.testing.assert_array_equal(fitted.predict(rows.to_numpy()), fitted.predict(rows))


@pytest.mark.parametrize(
    ("peer", "given"),
    [
        (xgboost.XGBRegressor, XGBOOST | {"max_delta_step": 7}),
        (lightgbm.LGBMRegressor, LIGHTGBM | {"max_leaf_output": 7}),
    ],
)
def test_max_delta_step_bounds_a_leaf_as_in_the_peer(peer, given):
    steps = [step(kind, AMOUNTS, **given) for kind in (peer, BoostgateRegressor)]
    assert steps == pytest.approx([14, 14], 1e-4)
