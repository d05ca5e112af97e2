import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score, train_test_split
from xgboost import XGBClassifier

numbers, y = make_classification(3000, 6, n_informative=4, weights=[0.8], random_state=0)
X = pd.DataFrame(numbers, columns=list("abcdef")).assign(shop=pd.Categorical(list("vwxyz") * 600))
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = XGBClassifier(
    objective="binary:logistic",
    n_estimators=500,
    eta=0.3,
    max_depth=5,
    min_child_weight=1,
    gamma=0.1,
    subsample=0.8,
    colsample_bytree=0.9,
    colsample_bylevel=0.9,
    max_delta_step=0,
    scale_pos_weight=2,
    tree_method="hist",
    device="cpu",
    grow_policy="depthwise",
    enable_categorical=True,
    missing=np.nan,
    eval_metric=["error", "aucpr", "logloss"],
    early_stopping_rounds=10,
    nthread=1,
    seed=27,
    verbosity=0,
)
model.fit(X_train, y_train, eval_set=[(X_train, y_train), (X_test, y_test)], verbose=False)
results = model.evals_result()
best = model.predict_proba(X_test, iteration_range=(0, model.best_iteration + 1))
assert np.array_equal(best, model.predict_proba(X_test))
assert len(results["validation_1"]["logloss"]) == model.best_iteration + 1 + model.early_stopping_rounds
assert np.isclose(model.best_score, log_loss(y_test, best), atol=1e-6)
error = results["validation_1"]["error"][model.best_iteration]
assert np.isclose(error, 1 - accuracy_score(y_test, model.predict(X_test)))
assert np.array_equal(model.predict(X_test, output_margin=True) > 0, model.predict(X_test))

model.save_model("model.json")
loaded = XGBClassifier()
loaded.load_model("model.json")
assert np.array_equal(loaded.predict_proba(X_test), best)

gains = model.get_booster().get_score(importance_type="total_gain")
same = {
    "results": [(name, sorted(scores)) for name, scores in results.items()],
    "loaded": (
        loaded.classes_.tolist(),
        loaded.n_classes_,
        loaded.n_features_in_,
        list(loaded.feature_names_in_),
    ),
    "best round": loaded.best_iteration == model.best_iteration,
    "names": (model.get_booster().feature_names, max(gains, key=gains.get)),
    "leaves": model.apply(X_test, iteration_range=(0, 3)).shape,
    "parameters": (model.get_xgb_params()["max_depth"], model.get_num_boosting_rounds()),
}
close = {"auc": roc_auc_score(y_test, best[:, 1]), "mean": best[:, 1].mean()}

stop = xgb.callback.EarlyStopping(rounds=5, metric_name="auc", data_name="validation_0", save_best=True)
callbacks = [stop, xgb.callback.EvaluationMonitor(period=10), xgb.callback.LearningRateScheduler([0.2] * 200)]
model = XGBClassifier(n_estimators=200, eval_metric=["logloss", "auc"], callbacks=callbacks)
model.fit(numbers[:2000], y[:2000], eval_set=[(numbers[2000:], y[2000:]), (numbers, y)], verbose=0)
assert np.isclose(model.best_score, roc_auc_score(y[2000:], model.predict_proba(numbers[2000:])[:, 1]))
close["stopped"] = model.best_score


def softprob(labels, margins):
    p = softmax(margins, axis=1)
    return p - np.eye(3)[labels.astype(int)], 2 * p * (1 - p)


kinds = np.digitize(numbers[:, 0] + numbers[:, 1], [-1, 1])
for objective in ("multi:softprob", "multi:softmax", "binary:logistic", softprob):
    many = XGBClassifier(objective=objective, n_estimators=10, eval_metric="merror")
    many.fit(numbers, kinds, eval_set=[(numbers[:500], kinds[:500])], verbose=False)
    many.save_model("many.ubj")
    loaded.load_model("many.ubj")
    assert np.allclose(loaded.predict_proba(numbers), many.predict_proba(numbers))
    close[getattr(objective, "__name__", objective)] = many.evals_result()["validation_0"]["merror"][-1]

labels = np.column_stack([y, kinds > 0])
same["labels"] = XGBClassifier(n_estimators=3).fit(numbers, labels).predict(numbers).shape
close["cv"] = cross_val_score(XGBClassifier(n_estimators=20, max_depth=4), numbers, y, cv=2).mean()
