import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import RandomizedSearchCV, train_test_split

numbers, y = make_classification(3000, 6, n_informative=4, weights=[0.8], random_state=0)
X = pd.DataFrame(numbers, columns=list("abcdef")).assign(shop=np.arange(3000) % 5)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

params = {
    "boosting_type": "gbdt",
    "objective": "binary",
    "metric": ["auc", "binary_logloss"],
    "num_leaves": 31,
    "learning_rate": 0.2,
    "feature_fraction": 0.9,
    "bagging_fraction": 0.8,
    "bagging_freq": 5,
    "min_data_in_leaf": 10,
    "lambda_l1": 0.1,
    "lambda_l2": 0.1,
    "max_depth": -1,
    "force_col_wise": True,
    "seed": 1,
    "n_jobs": -1,
    "verbosity": -1,
}
curves = {}
model = LGBMClassifier(n_estimators=500, **params)
model.fit(
    X_train,
    y_train,
    eval_set=[(X_test, y_test), (X_train, y_train)],
    eval_names=["test", "train"],
    categorical_feature=["shop"],
    callbacks=[
        lgb.early_stopping(10, first_metric_only=True),
        lgb.log_evaluation(10),
        lgb.record_evaluation(curves),
    ],
)
best = model.predict_proba(X_test, num_iteration=model.best_iteration_)[:, 1]
assert np.array_equal(best, model.predict_proba(X_test)[:, 1])
assert np.isclose(roc_auc_score(y_test, best), model.best_score_["test"]["auc"])
assert np.isclose(max(curves["test"]["auc"]), model.best_score_["test"]["auc"])
assert curves["train"]["binary_logloss"] == model.evals_result_["train"]["binary_logloss"]
raw = model.predict(X_test, raw_score=True)
assert np.allclose(expit(raw), best)
assert np.allclose(model.predict(X_test, pred_contrib=True).sum(axis=1), raw)
head = model.predict(X_test, raw_score=True, num_iteration=3)
assert np.allclose(head + model.predict(X_test, raw_score=True, start_iteration=3), raw)
booster = model.booster_
assert np.allclose(booster.predict(X_test, num_iteration=booster.best_iteration), best)
gains = pd.Series(booster.feature_importance(importance_type="gain"), booster.feature_name())
assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X_test), model.predict(X_test))

same = {
    "results": {name: sorted(scores) for name, scores in model.evals_result_.items()},
    "attributes": (model.n_classes_, model.n_features_, model.feature_name_, model.objective_),
    "leaves": model.predict(X_test, pred_leaf=True, num_iteration=4).shape,
    "best feature": gains.idxmax(),
    "parameter": model.get_params()["bagging_freq"],
}
close = {"auc": roc_auc_score(y_test, best)}

for name, weighting in {"unbalanced": {"is_unbalance": True}, "scaled": {"scale_pos_weight": 9}}.items():
    weighted = LGBMClassifier(n_estimators=40, learning_rate=0.2, num_leaves=6, verbose=-1, **weighting)
    close[name] = weighted.fit(X_train, y_train).predict_proba(X_test)[:, 1].mean()


def logistic(y_true, y_pred):
    p = expit(y_pred)
    return p - y_true, p * (1 - p)


def f1(y_true, y_pred):
    return "f1", f1_score(y_true, y_pred > 0), True


own = LGBMClassifier(objective=logistic, n_estimators=30, learning_rate=0.2, verbose=-1)
own.fit(X_train, y_train, eval_set=[(X_test, y_test)], eval_metric=f1)
close["own f1"] = f1_score(y_test, own.predict(X_test, raw_score=True) > 0)
assert np.isclose(own.evals_result_["valid_0"]["f1"][-1], close["own f1"])

kinds = np.array(["low", "middle", "high"])[np.digitize(numbers[:, 0] + numbers[:, 1], [-1, 1])]
many = LGBMClassifier(objective="multiclass", num_class=3, n_estimators=20, learning_rate=0.2, verbose=-1)
many.fit(numbers, kinds, eval_set=[(numbers[:500], kinds[:500])], eval_metric=["error", "logloss"])
assert np.isclose(
    many.evals_result_["valid_0"]["multi_logloss"][-1],
    log_loss(kinds[:500], many.predict_proba(numbers[:500])),
)
same["many"] = list(many.evals_result_["valid_0"]), many.predict(numbers, pred_contrib=True).shape
close["many"] = many.score(numbers, kinds)

space = {"num_leaves": [4, 16], "min_child_samples": [5, 20], "path_smooth": [0, 1], "cat_smooth": [5, 10]}
search = RandomizedSearchCV(
    LGBMClassifier(n_estimators=20, learning_rate=0.2, verbose=-1), space, n_iter=2, cv=2, random_state=0
)
close["search"] = search.fit(X_train, y_train).best_score_
