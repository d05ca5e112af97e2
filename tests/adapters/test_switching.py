"""Programs written for XGBoost and LightGBM, on our estimators."""

import copy
import dataclasses
import functools
import inspect
import json
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import boostgate as bg
from boostgate.peers import FIT_KEYWORDS
from boostgate.sklearn import BoostgateClassifier, BoostgateRanker, BoostgateRegressor
from boostgate.sklearn.lacking import LACKING
from boostgate.sklearn.outputs import PREDICT_KEYWORDS

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))
PEERS = {
    getattr(library, prefix + task): ours
    for library, prefix in ((lightgbm, "LGBM"), (xgboost, "XGB"))
    for task, ours in (
        ("Classifier", BoostgateClassifier),
        ("Regressor", BoostgateRegressor),
        ("Ranker", BoostgateRanker),
    )
}
rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
Y = np.exp(X[:, 0] / 2 + rng.normal(0, 0.3, 600))
LABELS = (Y > 1.3) * 1
VALID = [(X[400:], Y[400:])]


@pytest.fixture(autouse=True)
def one_thread_for_the_peers(monkeypatch):
    """Their idle threads spin, which on a busy machine makes small fits a hundred times slower."""
    monkeypatch.setattr(lightgbm.LGBMModel, "_process_n_jobs", lambda *_: 1)
    with xgboost.config_context(nthread=1):
        yield


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_runs_with_only_its_import_changed(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original, theirs, ours = script.read_text(), {}, {}
    changed, count = re.subn(
        r"from \w+ import ((?:LGBM|XGB)(\w+))", r"from boostgate.sklearn import Boostgate\2 as \1", original
    )
    assert count == 1
    exec(compile(original, script, "exec"), theirs)
    exec(compile(changed, script, "exec"), ours)
    assert ours["same"] == theirs["same"]
    assert ours["close"] == pytest.approx(theirs["close"], abs=0.05)


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.__name__)
def test_a_peers_own_parameters_and_keywords_are_known(peer):
    ours = PEERS[peer](**peer().get_params() | {"n_estimators": 2})
    ours.fit(X, LABELS, **({"group": [600]} if "Ranker" in peer.__name__ else {}))
    for method, known in (("fit", FIT_KEYWORDS), ("predict", PREDICT_KEYWORDS)):
        names = set(inspect.signature(getattr(peer, method)).parameters)
        assert names - set(known) <= {"self", "X", "y", "sample_weight", "kwargs"}
    public = {name for name in dir(peer) if not re.match("_|set_", name)}
    assert public - {*dir(ours), *dir(type(ours))} == {"feature_names_in_"}  # which an array has none of


def test_every_training_parameter_of_lightgbm_is_known():
    for_its_command = re.compile(
        "data$|valid|config|input_model|output_|convert_|parser_|header|.*_column|machine|local_listen|snapshot|"
        "predict_|.*_predict"
    )
    for name, aliases in lightgbm.basic._ConfigAliases._get_all_param_aliases().items():
        if not for_its_command.match(name) or name == "categorical_feature":
            BoostgateRegressor(**dict.fromkeys(aliases))


def test_the_manual_lists_what_is_refused():
    manual = (Path(__file__).parents[2] / "docs/migrating.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(\w+)", manual.split("## What is refused")[1].split("\n## ")[0]))
    assert {entry.names.split()[0] for entry in LACKING.values()} <= listed


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, 0.123) for name, entry in LACKING.items() if entry.acts_on is None),
        ("boosting_type", "dart"),
        ("tree_method", "exakt"),
        ("objective", "fair"),
        ("objective", "rank:map"),
        ("top_k", 3),
        ("scale_pos_weight", 3),
    ],
)
def test_what_we_lack_is_refused_by_name(name, value):
    with pytest.raises(bg.ParameterError, match=name):
        BoostgateRegressor(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("given", "acts_with"),
    [
        ({"cat_l2": 1, "min_data_per_group": 5, "max_cat_to_onehot": 1}, {"categorical_feature": [1]}),
        ({"monotone_penalty": 2, "mc_method": "advanced"}, {"monotone_constraints": [1, 0]}),
        ({"neg_bagging_fraction": 0.1}, {"bagging_freq": 1}),
        ({"poisson_max_delta_step": 0.1}, {"objective": "poisson"}),
    ],
)
def test_what_we_lack_is_refused_only_where_it_would_act(given, acts_with):
    rows = np.column_stack([X[:, 0], LABELS])
    assert BoostgateRegressor(n_estimators=1, **given).fit(rows, Y).n_estimators_ == 1
    with pytest.raises(bg.ParameterError, match="|".join(given)):
        BoostgateRegressor(n_estimators=1, **given, **acts_with).fit(rows, Y)


@pytest.mark.parametrize(
    ("given", "objective", "l1"),
    [
        ({"objective": "quantile", "alpha": 0.9}, bg.objectives.Quantile(0.9), 0),
        ({"objective": "quantile", "alpha": 0.9, "reg_alpha": 2}, bg.objectives.Quantile(0.9), 2),
        (
            {"objective": bg.objectives.Quantile(sort=True), "alpha": 0.9},
            bg.objectives.Quantile(0.9, True),
            0,
        ),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": 0.2, "alpha": 3},
            bg.objectives.Quantile(0.2),
            3,
        ),
        ({"objective": "huber", "alpha": 3}, bg.objectives.PseudoHuber(3), 0),
        ({"objective": "reg:pseudohubererror", "alpha": 3}, bg.objectives.PseudoHuber(1), 3),
        ({"objective": "tweedie", "tweedie_variance_power": 1.1, "alpha": 3}, bg.objectives.Tweedie(1.1), 3),
        ({"objective": "reg:squarederror", "alpha": 3}, bg.objectives.Squared(), 3),
        ({"objective": "regression", "alpha": 0.9}, bg.objectives.Squared(), 0),
        ({"verbose": -1, "alpha": 0.9, "reg_alpha": 2}, bg.objectives.Squared(), 2),
    ],
)
def test_what_alpha_means(given, objective, l1):
    model = BoostgateRegressor(n_estimators=1, **given).fit(X, Y).model_
    assert (model.objective, model.booster.l1) == (objective, pytest.approx(l1, rel=0.3))  # in its units


def test_the_library_does_not_call_alpha_l1_alone():
    for target in (bg.GBTree, bg.objectives.Quantile):
        with pytest.raises(bg.ParameterError, match="'quantiles' of the quantile objective"):
            target(alpha=0.9)


@pytest.mark.parametrize(
    ("peer", "parameters", "names"),
    [
        (lightgbm.LGBMRegressor, {"verbose": -1}, "l1 l2 rmse mape poisson gamma tweedie huber"),
        (lightgbm.LGBMRegressor, {"verbose": -1}, "quantile fair gamma_deviance"),
        (
            lightgbm.LGBMRegressor,
            {"verbose": -1, "alpha": 0.3, "fair_c": 0.2, "tweedie_variance_power": 1.2},
            "quantile huber fair tweedie",
        ),
        (xgboost.XGBRegressor, {"huber_slope": 0.2, "quantile_alpha": 0.8}, "mphe quantile mape"),
        (
            xgboost.XGBRegressor,
            {},
            "rmsle mphe poisson-nloglik gamma-nloglik gamma-deviance tweedie-nloglik@1.3",
        ),
        (
            lightgbm.LGBMClassifier,
            {"verbose": -1},
            "binary_error binary_logloss cross_entropy average_precision",
        ),
        (xgboost.XGBClassifier, {}, "error error@0.3 logloss auc rmse aucpr"),
    ],
)
def test_a_peers_metric_has_the_peers_value(peer, parameters, names):
    y, weights = LABELS if "Classifier" in peer.__name__ else Y, np.linspace(1, 2, 600)
    is_xgboost = "XGB" in peer.__name__
    parameters = parameters | {"eval_metric" if is_xgboost else "metric": names.split(), "n_estimators": 3}
    sets = {
        "eval_set": [(X.copy(), y)],
        "sample_weight_eval_set" if is_xgboost else "eval_sample_weight": [weights],
    }
    theirs = peer(**parameters).fit(X, y, **sets)
    # One round that moves nothing scores the peer's own model.
    ours = PEERS[peer](**parameters | {"n_estimators": 1, "learning_rate": 1e-30})
    ours.fit(X, y, init_model=theirs, **sets)
    (found,), (expected,) = ours.evals_result_.values(), theirs.evals_result_.values()
    assert {n: v[-1] for n, v in found.items()} == pytest.approx(
        {n: v[-1] for n, v in expected.items()}, 1e-5
    )


@pytest.mark.parametrize(
    "objective", ["count:poisson", "reg:gamma", "reg:tweedie", "reg:logistic", "reg:pseudohubererror"]
)
def test_xgboosts_objective_has_xgboosts_metric(objective):
    theirs, ours = (
        kind(objective=objective, n_estimators=1).fit(X, Y / 20, eval_set=[(X, Y / 20)], verbose=False)
        for kind in (xgboost.XGBRegressor, BoostgateRegressor)
    )
    assert list(ours.evals_result()["validation_0"]) == list(theirs.evals_result()["validation_0"])


def test_coxs_loss_has_xgboosts_value():
    times, parameters = np.where(LABELS, 1, -1) * np.ceil(4 * Y[::-1]), {"objective": "survival:cox"}
    sets = {"eval_set": [(X, times)], "verbose": False}
    theirs = xgboost.XGBRegressor(n_estimators=3, **parameters).fit(X, times, **sets)
    ours = BoostgateRegressor(n_estimators=1, learning_rate=1e-30, **parameters)
    ours.fit(X, times, init_model=theirs, **sets)
    found, expected = (each.evals_result()["validation_0"]["cox-nloglik"][-1] for each in (ours, theirs))
    assert found == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("given", "decides", "unit"),
    [({}, "rmse", 100), ({"objective": "reg:squarederror"}, "mape", 1), ({"tree_method": "hist"}, "mape", 1)],
)
def test_xgboosts_spellings_bring_its_rules_for_scores(given, decides, unit):
    fitted = BoostgateRegressor(
        eval_metric=["rmse", "mape"], early_stopping_rounds=3, learning_rate=0.5, **given
    )
    curves = fitted.fit(X[:400], Y[:400], eval_set=VALID).evals_result()["validation_0"]
    assert fitted.best_score == min(curves[decides])
    errors = np.abs(fitted.predict(X[400:]) / Y[400:] - 1)
    assert curves["mape"][fitted.best_iteration] == pytest.approx(unit * errors.mean())


@pytest.mark.parametrize("name", ["is_unbalance", "boost_from_average"])
@pytest.mark.parametrize("value", [False, True])
def test_lightgbms_truth_values_may_be_text(name, value):
    spelt, plain = (
        BoostgateClassifier(n_estimators=2, **{name: each}).fit(X, LABELS)
        for each in (str(value).lower(), value)
    )
    np.testing.assert_array_equal(spelt.predict_proba(X), plain.predict_proba(X))


def test_balancing_several_classes_warns_as_it_does_nothing():
    with pytest.warns(UserWarning, match="Use class_weight"):
        BoostgateClassifier(n_estimators=1, scale_pos_weight=3).fit(X, np.arange(600) % 3)


def test_the_boosters_methods_take_the_peers_arguments():
    fitted = BoostgateRegressor(n_estimators=5).fit(X, Y)
    theirs = lightgbm.Booster(model_str=fitted.booster_.model_to_string(num_iteration=3))
    np.testing.assert_allclose(theirs.predict(X), fitted.predict(X, num_iteration=3))
    np.testing.assert_array_equal(
        fitted.booster_.feature_importance(iteration=3), theirs.feature_importance()
    )
    fitted.get_booster().feature_names = ["u", "v", "w"]
    assert "u" in fitted.get_booster().get_score()


def test_results_answer_to_both_peers_names():
    fitted = BoostgateRegressor(n_estimators=5).fit(X, Y, eval_set=[(X, Y), *VALID])
    results = fitted.evals_result_
    assert (
        json.loads(json.dumps(results))
        == copy.deepcopy(results)
        == {
            f"validation_{at}": {"rmse": results[name]["rmse"]}
            for at, name in enumerate(["training", "valid_1"])
        }
    )
    assert np.allclose(results["valid_1"]["l2"], np.square(results["validation_1"]["rmse"]))
    assert pd.Series([fitted.best_score_]).dtype == float
    assert fitted.best_score_ == fitted.best_score_["valid_1"]["rmse"] == min(results["valid_1"]["rmse"])


def test_the_best_round_is_never_lost_in_silence():
    fitted = BoostgateRegressor(learning_rate=0.5, early_stopping_rounds=3).fit(
        X[:400], Y[:400], eval_set=VALID
    )
    assert fitted.best_iteration_ == fitted.n_estimators_ - 1
    np.testing.assert_array_equal(fitted.predict(X, num_iteration=fitted.best_iteration_), fitted.predict(X))
    np.testing.assert_array_equal(
        fitted.predict(X, num_iteration=fitted.best_iteration_ + 1), fitted.predict(X)
    )
    with pytest.raises(bg.ParameterError, match="leave out the best round"):
        fitted.predict(X, num_iteration=int(fitted.best_iteration_))
    short = fitted.predict(X, iteration_range=(0, fitted.best_iteration))
    np.testing.assert_array_equal(short, fitted.model_.first_rounds(fitted.best_iteration).predict(X))


@pytest.mark.parametrize(("given", "factor"), [({"scale_pos_weight": 5}, 5), ({"is_unbalance": True}, None)])
def test_balancing_equals_weights(given, factor):
    weights = np.where(LABELS, factor or (LABELS == 0).sum() / LABELS.sum(), 1)
    by_row = BoostgateClassifier(n_estimators=5).fit(X, LABELS, weights)
    by_name = BoostgateClassifier(n_estimators=5, **given).fit(X, LABELS)
    np.testing.assert_array_equal(by_name.predict_proba(X), by_row.predict_proba(X))


def half_squared(y_true, y_pred, power=1):
    return (y_pred - y_true) ** power, np.ones(len(y_true))


@pytest.mark.parametrize(
    "loss",
    [
        half_squared,
        functools.partial(half_squared, power=1),
        lambda y, p, w: (w * (p - y), w),
        lambda y, p, sample_weight=None: (sample_weight * (p - y), sample_weight),
    ],
)
def test_a_function_is_weighted_once_and_its_model_loads_without_it(loss, tmp_path):
    weights = np.linspace(1, 5, 600)
    fitted = BoostgateRegressor(objective=loss, n_estimators=5).fit(X, Y, weights)
    fitted.save_model(tmp_path / "m")
    expected = BoostgateRegressor(n_estimators=5).fit(X, Y, weights).predict(X)
    np.testing.assert_allclose(bg.load(tmp_path / "m").predict(X), expected, rtol=1e-4)


def test_a_score_of_scikit_learn_is_maximised():
    classifier = BoostgateClassifier(eval_metric=roc_auc_score, early_stopping_rounds=3)
    classifier.fit(X[:400], LABELS[:400], eval_set=[(X[400:], LABELS[400:])])
    assert classifier.best_score_ == max(classifier.evals_result_["validation_0"]["roc_auc_score"])


def test_a_plain_callback_may_be_ours_or_lightgbms():
    seen = []
    callbacks = [
        lambda env: seen.append(env.evaluation_result_list[0][:2]),
        lambda progress: progress.round == 1,
    ]
    assert BoostgateRegressor().fit(X, Y, eval_set=VALID, callbacks=callbacks).n_estimators_ == len(seen) == 2
    with pytest.raises(bg.ParameterError, match="num_leaves"):
        BoostgateRegressor().fit(X, Y, callbacks=[lightgbm.reset_parameter(num_leaves=[3])])


def test_every_tree_setting_can_be_searched():
    automatic = BoostgateRegressor(n_estimators=1).fit(X, Y).model_.booster
    changed = dataclasses.replace(
        automatic, growth="depth", max_depth=2, l1=0.5, smoothing=3, monotone=[1, 0, 0]
    )
    for prefix, estimator in (
        ("", BoostgateRegressor()),
        ("booster__", BoostgateRegressor(booster=bg.GBTree())),
    ):
        grid = {prefix + name: [value] for name, value in dataclasses.asdict(changed).items()}
        search = GridSearchCV(estimator.set_params(n_estimators=2), grid, cv=2, error_score="raise")
        assert clone(search.fit(X, Y).best_estimator_).fit(X, Y).model_.booster == changed


def test_a_pipeline_transforms_the_validation_rows():
    with sklearn.config_context(enable_metadata_routing=True):
        last = BoostgateRegressor(early_stopping_rounds=3).set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("model", last)], transform_input=["X_val"])
        pipeline.fit(100 * X[:400], Y[:400], X_val=100 * X[400:], y_val=Y[400:])
    assert last.best_score_ == pytest.approx(
        np.sqrt(np.mean((pipeline.predict(100 * X[400:]) - Y[400:]) ** 2))
    )


def test_load_model_takes_a_peers_file_and_refuses_another_task(tmp_path):
    theirs = xgboost.XGBClassifier(n_estimators=3).fit(X, LABELS)
    theirs.save_model(tmp_path / "m.json")
    np.testing.assert_array_equal(
        BoostgateClassifier().load_model(tmp_path / "m.json").predict(X), theirs.predict(X)
    )
    BoostgateClassifier(n_estimators=3).fit(X, np.where(LABELS, "yes", "no")).save_model(tmp_path / "m")
    assert set(BoostgateClassifier().load_model(tmp_path / "m").predict(X)) == {"no", "yes"}
    with pytest.raises(bg.ModelFileError, match="is for binary classification"):
        BoostgateRegressor().load_model(tmp_path / "m")
