"""Each library behind one signature: `fit(train, valid, rounds, **settings)` returns a predict function.

Settings are in the library's own names. With `valid`, training stops after 50 rounds without a better score.
"""

import time

import numpy as np
import pandas as pd

THREADS = 2
PATIENCE = 50


def _classes(train):
    return {"num_class": int(train.y.max()) + 1} if train.task == "multiclass" else {}


def boostgate(train, valid=None, rounds=None, threads=THREADS, objective=None, n_bags=1, **settings):
    import boostgate as bg

    stopping = bg.EarlyStoppingConfig(enabled=valid is not None, patience=PATIENCE)
    model = bg.train(
        bg.Dataset(train.X, train.y),
        objective=objective
        or {"binary": "logistic", "regression": "squared", "multiclass": "softmax"}[train.task],
        booster=bg.GBTree(**settings),
        n_rounds=rounds,
        n_bags=n_bags,
        eval_sets=[bg.EvalSet(bg.Dataset(valid.X, valid.y))] if valid else [],
        evaluator=bg.Evaluator(early_stopping=stopping),
        n_threads=threads,
    )

    def predict(X):
        return model.predict(X, n_threads=threads).output

    predict.model = model
    return predict


def bagged(train, valid=None, rounds=None):
    return boostgate(train, valid, rounds, n_bags=8)


def xgboost(train, valid=None, rounds=100, **settings):
    import xgboost as xgb

    objective = {
        "binary": "binary:logistic",
        "regression": "reg:squarederror",
        "multiclass": "multi:softprob",
    }
    settings = {"objective": objective[train.task], "nthread": THREADS} | _classes(train) | settings
    data = xgb.QuantileDMatrix(train.X, train.y, enable_categorical=True, nthread=THREADS)
    if valid is None:
        return xgb.train(settings, data, rounds).inplace_predict
    watched = [(xgb.QuantileDMatrix(valid.X, valid.y, ref=data, enable_categorical=True), "valid")]
    model = xgb.train(
        settings, data, rounds, evals=watched, early_stopping_rounds=PATIENCE, verbose_eval=False
    )
    return model[: model.best_iteration + 1].inplace_predict


def lightgbm(train, valid=None, rounds=100, **settings):
    import lightgbm as lgb

    settings = {"objective": train.task, "num_threads": THREADS, "verbose": -1} | _classes(train) | settings
    watched = [lgb.Dataset(valid.X, valid.y)] if valid else []
    callbacks = [lgb.early_stopping(PATIENCE, verbose=False)] if valid else []
    model = lgb.train(settings, lgb.Dataset(train.X, train.y), rounds, watched, callbacks=callbacks)
    return lambda X: model.predict(X, num_threads=THREADS)


def catboost(train, valid=None, rounds=None, **settings):
    import catboost as cat

    def pool(X, y=None):
        names = list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []
        return cat.Pool(X.assign(**{n: X[n].cat.codes for n in names}) if names else X, y, cat_features=names)

    loss = {"binary": "Logloss", "regression": "RMSE", "multiclass": "MultiClass"}[train.task]
    settings |= {"loss_function": loss, "thread_count": THREADS, "verbose": 0, "allow_writing_files": False}
    model = cat.CatBoost(settings | ({"iterations": rounds} if rounds else {}))
    stopping = {"eval_set": pool(valid.X, valid.y), "early_stopping_rounds": PATIENCE} if valid else {}
    model.fit(pool(train.X, train.y), **stopping)
    kind = "RawFormulaVal" if train.task == "regression" else "Probability"
    columns = 1 if train.task == "binary" else slice(None)
    return lambda X: model.predict(pool(X), prediction_type=kind, thread_count=THREADS)[..., columns]


def chimeraboost(train, valid=None):
    import chimeraboost as chimera

    names = list(train.X.select_dtypes("category"))

    def coded(X):
        return X.assign(**{name: X[name].cat.codes.astype(int) for name in names})

    kind = chimera.ChimeraBoostRegressor if train.task == "regression" else chimera.ChimeraBoostClassifier
    model = kind(thread_count=THREADS, random_state=0).fit(
        coded(train.X),
        train.y,
        cat_features=[train.X.columns.get_loc(name) for name in names] or None,
        eval_set=valid and (coded(valid.X), valid.y),
    )
    if train.task == "regression":
        return lambda X: model.predict(coded(X))
    return lambda X: model.predict_proba(coded(X))[:, 1 if train.task == "binary" else slice(None)]


# Leaf-wise trees of 63 leaves at rate 0.1, on 255 bins, without sampling.
EQUAL_SETTINGS = {
    "boostgate": {
        "learning_rate": 0.1,
        "max_leaves": 63,
        "min_samples_leaf": 20,
        "subsample": 1.0,
        "colsample_node": 1.0,
        "derived_features": False,
    },
    "xgboost": {"eta": 0.1, "max_leaves": 63, "max_depth": 0, "grow_policy": "lossguide"},
    "lightgbm": {"learning_rate": 0.1, "num_leaves": 63, "min_data_in_leaf": 20},
}


def median_times(functions, turns):
    """Seconds for each. They take turns, so that a slow spell of the machine falls on all."""
    return np.median([[best_time(function)[1] for function in functions] for _ in range(turns)], axis=0)


def best_time(function, repeats=1):
    """The function's result, and its shortest time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)
