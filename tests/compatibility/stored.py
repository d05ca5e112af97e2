"""What users store, and what must stay true of it.

A release stores its own fixtures, once: `python -m tests.compatibility.stored FOLDER`.
"""

import dataclasses
import enum
import json
import pickle
import sys
import tempfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import scipy.sparse

import boostgate as bg
from boostgate.cli.group import run
from boostgate.sklearn import BoostgateClassifier, BoostgateRanker, BoostgateRegressor
from tests.derived.orders import make_orders
from tests.objectives.own import OwnSquared

N = 60
_STEPS = np.arange(N)
X = pd.DataFrame(
    {
        "size": np.where(_STEPS % 11, _STEPS * 37 % 101 / 10, np.nan),
        "plan": np.array(["basic", "plus", "pro"])[_STEPS * 7 % 3],
        "month": np.array(["2024-01", "2024-02"])[_STEPS // 7 % 2],
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(_STEPS * 13 % 29, "D"),
        "active": _STEPS % 4 == 0,
    }
)
Y = 1 + X["size"].fillna(3).to_numpy() + 4 * (X.plan == "pro").to_numpy() + _STEPS * 13 % 29 / 8
GRADES = np.digitize(Y, [7, 11])
WORDS = np.array(["low", "mid", "high"])[GRADES]
QUERIES = _STEPS // 6


def objects():
    """An instance of each public class that pickles, and of those that we hand out."""
    data, valid = bg.Dataset(X, Y), bg.Dataset(X[:20], Y[:20])
    stopping = bg.EarlyStoppingConfig(enabled=True, patience=2)
    evaluator, few = bg.Evaluator(["rmse", "mae"], early_stopping=stopping), {"n_rounds": 3}
    model = bg.train(data, eval_sets=[bg.EvalSet(valid, "held out")], evaluator=evaluator, **few)
    results, estimator = evaluator.history[0], {"n_estimators": 3}
    o, c = bg.objectives, bg.callbacks
    losses = [o.Absolute(), o.Gamma(), o.Hinge(), o.LambdaRank(), o.Logistic(), o.Poisson(), o.PseudoHuber()]
    losses += [o.Quantile([0.1, 0.9], sort=True), o.Softmax(3), o.Squared(), o.Tweedie(1.3)]
    losses += [o.AFT("logistic", 0.5), o.Cox()]
    metrics = (
        "rmse mae mape r2 pinball@0.9 poisson_deviance gamma_deviance tweedie_deviance logloss mlogloss "
        "accuracy multiclass_accuracy f1 auc average_precision ndcg@5 map@5 precision@0.3 recall brier "
        "calibration_error concordance"
    )
    named = {
        "trees": model,
        "trees_classes": bg.train(bg.Dataset(X, WORDS), **few),
        "trees_own_objective": bg.train(data, OwnSquared(), **few),
        "trees_bags": bg.train(data, n_bags=2, **few),
        "trees_cox": bg.train(bg.Dataset(X, np.column_stack([Y, _STEPS % 3 > 0])), "cox", **few),
        "trees_aft": bg.train(bg.Dataset(X, np.column_stack([Y, _STEPS % 3 > 0])), "aft", **few),
        "linear": bg.train(data, booster=bg.GBLinear(), **few),
        "linear_own_objective": bg.train(data, OwnSquared(), booster=bg.GBLinear(), **few),
        "dataset": bg.Dataset(X, WORDS, weight=Y, group=QUERIES),
        "dataset_named_columns": bg.Dataset(X.assign(y=Y, o=Y / 9), "y", offset="o"),
        "dataset_sparse": bg.Dataset(scipy.sparse.csr_array(np.eye(N)[:, :9]), Y),
        "classifier": BoostgateClassifier(**estimator).fit(X, WORDS, eval_set=[(X[:20], WORDS[:20])]),
        "regressor": BoostgateRegressor(**estimator).fit(X, Y),
        "regressor_unfitted": BoostgateRegressor(max_leaves=5, **estimator),
        "regressor_aliases": BoostgateRegressor(eta=0.3, min_data_in_leaf=4, **estimator).fit(X, Y),
        "ranker": BoostgateRanker(**estimator).fit(X, GRADES, qid=QUERIES),
        **{f"metric_{name.partition('@')[0]}": bg.metrics.get(name) for name in metrics.split()},
    }
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=Y).to_csv(f"{folder}/rows.csv", index=False, sep=";", decimal=",")
        named["dataset_from_csv"] = bg.Dataset.from_file(
            f"{folder}/rows.csv", "y", entity="plan", time="since"
        )
    logged = X.assign(y=Y, new=Y + _STEPS % 5 / 10, old=Y + _STEPS % 7 / 3)
    others = [
        bg.replay.compare("column:new", "column:old", logged, target="y", config={"slices": ["plan"]}),
        *losses,
        *(bg.GBTree(max_leaves=5, monotone={"size": 1}), bg.GBLinear(l1=0.5), model.predict(X)),
        *(bg.PredictionKind.VALUE, bg.TaskKind.RANKING, bg.TargetSchema.PER_ROW),
        *(evaluator, stopping, evaluator.history, results, results.results[0], bg.EvalSet(valid, "v")),
        *(bg.Continue(results), bg.NewBest(results), bg.Stop(results), bg.Skip()),
        *(c.Checkpoint("m.bgm", 7), c.LearningRateSchedule([0.3, 0.1]), c.Log(2), c.MLflow()),
        *(c.Callback(), c.ProgressBar(), c.TimeLimit(60), bg.cv(data, n_folds=2, **few)),
        *(kind("why") for kind in (bg.BoostgateError, bg.DataError, bg.MissingExtraError)),
        *(kind("why") for kind in (bg.ModelFileError, bg.ParameterError, bg.dask.ClusterError)),
    ]
    return named | {type(each).__name__: each for each in others}


def models_with_rows():
    """Models that need rows of their own, for all that a file can hold beyond version 1."""
    orders, later = make_orders(3000), make_orders(40, seed=1).drop(columns="y")
    quick = bg.GBTree(learning_rate=0.3, max_leaves=8)
    ordered = X.astype({"plan": pd.CategoricalDtype(["pro", "basic", "plus"], ordered=True)})
    rising, exposed = bg.GBTree(monotone={"plan": 1}), X.assign(years=1 + _STEPS % 5 / 2)
    with tempfile.TemporaryDirectory() as folder:
        exposed.assign(claims=GRADES).to_parquet(f"{folder}/rows.parquet")
        flags = f"--target claims --exposure years --n-rounds 3 --out {folder}/model.bgm"
        assert run(["train", f"{folder}/rows.parquet", *flags.split()]) == 0
        by_exposure = bg.load(f"{folder}/model.bgm")
    return {
        "derived": (bg.train(bg.Dataset(orders, "y"), booster=quick, n_rounds=40), later),
        "ordered": (bg.train(bg.Dataset(ordered, Y), booster=rising, n_rounds=3), ordered),
        "exposure": (by_exposure, exposed),
    } | _models_that_validate()


def daily_sales(n_days=2200):
    """Synthetic, with a trend, a holiday, a cross of two numbers and a direction of four."""
    rng, days = np.random.default_rng(0), pd.date_range("2015-01-01", periods=n_days, tz="Europe/Berlin")
    rows = pd.DataFrame(rng.normal(size=(n_days, 4)), columns=list("abcd")).assign(day=days)
    y = np.arange(n_days) / 100 - 15 * ((days.month == 12) & (days.day == 25)) + rows.a * rows.b
    return rows.assign(y=y + 3 * np.tanh(rows.iloc[:, :4].sum(axis=1)) + rng.normal(size=n_days))


def _models_that_validate():
    booster = bg.GBTree(learning_rate=0.8, max_leaves=4, vector_leaves=True)
    sales, times = daily_sales(), np.column_stack([Y, _STEPS % 3 > 0])
    return {
        "calendar": (bg.train(bg.Dataset(sales[:-20], "y"), booster=booster, n_bags=2), sales[-20:]),
        "sets": (bg.train(bg.Dataset(X, np.where(_STEPS % 4, WORDS, "none")), booster=booster), X),
        "curves": (bg.train(bg.Dataset(X, times), "cox", n_rounds=3), X),
    }


def answers(model, rows):
    found = {"predictions": model.predict(rows).values, "shap": model.shap_values(rows[:2])}
    if model.core.calibration is not None:
        found["uncertainty"] = model.predict_set(rows) if model.classes else model.predict_interval(rows)
    if model.core.baseline_hazard is not None:
        found["survival"] = model.predict_survival(rows, [5, 10])
    return facts(found | {"history": model.history})


def facts(value):
    """What a user sees of an object, as JSON. A later release may add keys."""
    match value:
        case enum.Enum() | Exception():
            return [type(value).__name__, str(value)]
        case np.ndarray() | np.generic():
            return facts(value.tolist())
        case list() | tuple():
            return list(map(facts, value))
        case dict():
            return {str(key): facts(each) for key, each in value.items()}
        case None | str() | int() | float():
            return value
        case bg.Model():
            seen = _attributes(value, "feature_names classes n_rounds booster")
            return seen | facts({"predictions": value.predict(X), "shap": value.shap_values(X[:2])})
        case bg.Dataset():
            return _attributes(value, "feature_names labels weights groups offsets target_name offset_name")
        case bg.replay.Result():
            return facts(value.to_dict())
        case bg.Evaluator():
            return _attributes(value, "history best_round best_value early_stopping metrics")
        case bg.Metric():
            return _attributes(value, "name higher_is_better")
        case BoostgateClassifier() | BoostgateRanker() | BoostgateRegressor():
            fitted = {"predictions": value.predict(X)} if hasattr(value, "n_features_in_") else {}
            if hasattr(value, "predict_proba"):
                fitted |= {"probabilities": value.predict_proba(X), "best": value.best_iteration_}
            return facts(value.get_params() | fitted)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {"class": type(value).__name__} | _attributes(value, " ".join(field.name for field in fields))


def _attributes(value, names):
    return {name: facts(getattr(value, name)) for name in names.split()}


def store(folder):
    folder.mkdir(parents=True)
    everything = objects()
    for name, value in everything.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(value))
    lines = (f"{json.dumps(name)}: {json.dumps(facts(value))}" for name, value in everything.items())
    (folder / "facts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    bg.mlflow.save_model(everything["trees_classes"], folder / "mlflow", pip_requirements=["boostgate"])
    served = mlflow.pyfunc.load_model(folder / "mlflow").predict(X)
    (folder / "served.json").write_text(pd.DataFrame(served).to_json(double_precision=15))
    for name, (model, rows) in models_with_rows().items():
        own = folder / "models" / name
        bg.mlflow.save_model(model, own / "mlflow", pip_requirements=["boostgate"])
        model.save(own / "model.bgm")
        (own / "model.pkl").write_bytes(pickle.dumps(model))
        rows.to_parquet(own / "rows.parquet")
        (own / "answers.json").write_text(json.dumps(answers(model, rows)) + "\n")
    (folder / ".gitattributes").write_text("* -text\n")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
