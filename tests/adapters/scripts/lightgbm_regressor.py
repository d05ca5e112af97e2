import lightgbm as lgb
import numpy as np
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_pinball_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split

X, y = make_friedman1(3000, 6, noise=1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
quick = {"n_estimators": 40, "learning_rate": 0.2, "num_leaves": 15, "verbose": -1}

model = LGBMRegressor(num_leaves=31, learning_rate=0.2, n_estimators=300, importance_type="split", verbose=-1)
model.fit(X_train, y_train, eval_X=X_test, eval_y=y_test, eval_metric="l1", callbacks=[lgb.early_stopping(5)])
predicted = model.predict(X_test, num_iteration=model.best_iteration_)
assert np.isclose(mean_squared_error(y_test, predicted), model.best_score_["valid_0"]["l2"])
same = {"results": {name: list(scores) for name, scores in model.evals_result_.items()}}
same["noise"] = np.argmin(model.booster_.feature_importance("gain"))
close = {"r2": model.score(X_test, y_test)}


def rmsle(y_true, y_pred):
    return "RMSLE", np.sqrt(np.mean((np.log1p(y_pred) - np.log1p(y_true)) ** 2)), False


def two_scores(y_true, y_pred, weight):
    return [("bias", np.average(y_pred - y_true, weights=weight), False), ("top", y_pred.max(), True)]


model = LGBMRegressor(**quick).fit(
    X_train,
    y_train,
    eval_set=[(X_train, y_train), (X_test, y_test)],
    eval_metric=[rmsle, two_scores],
    feature_name=list("abcdef"),
    callbacks=[lgb.reset_parameter(learning_rate=lambda round: 0.3 * 0.99**round), lgb.log_evaluation(0)],
)
same["own"] = {name: sorted(scores) for name, scores in model.evals_result_.items()}, model.feature_name_
assert np.isclose(model.evals_result_["valid_1"]["RMSLE"][-1], rmsle(y_test, model.predict(X_test))[1])

model.booster_.save_model("model.txt")
assert np.allclose(lgb.Booster(model_file="model.txt").predict(X_test, num_threads=1), model.predict(X_test))

longer = LGBMRegressor(**quick).fit(X_train, y_train, init_model=model.booster_)
same["rounds"] = longer.booster_.current_iteration(), longer.booster_.num_trees(), longer.n_iter_

for alpha in (0.1, 0.9):
    band = LGBMRegressor(objective="quantile", alpha=alpha, **quick).fit(X_train, y_train)
    assert abs(np.mean(y_test < band.predict(X_test)) - alpha) < 0.06
    assert mean_pinball_loss(y_test, band.predict(X_test), alpha=alpha) < 0.34  # LightGBM has 0.33

for settings in (
    {"objective": "regression_l1"},
    {"objective": "huber", "alpha": 5.0},
    {"objective": "tweedie", "tweedie_variance_power": 1.2},
    {"objective": "gamma"},
    {"boosting_type": "goss", "top_rate": 0.4, "other_rate": 0.2},
    {"monotone_constraints": [0, 0, 0, 1, 1, 0], "interaction_constraints": [[0, 1], [2], [3], [4], [5]]},
):
    fitted = LGBMRegressor(**settings, **quick).fit(
        X_train, y_train, eval_set=[(X_test, y_test)], eval_names=["t"]
    )
    close[str(settings)], same[str(settings)] = fitted.score(X_test, y_test), list(fitted.evals_result_["t"])


def lopsided(y_true, y_pred):
    weight = np.where(y_pred < y_true, 10.0, 1.0)
    return 2 * weight * (y_pred - y_true), 2 * weight


close["lopsided"] = np.mean(LGBMRegressor(objective=lopsided, **quick).fit(X, y).predict(X) > y)

years = np.random.default_rng(0).uniform(0.2, 1, len(y))
claims = np.random.default_rng(1).poisson(years * y / 10)
rates = LGBMRegressor(objective="poisson", **quick).fit(X, claims, init_score=np.log(years))
close["claims"] = np.sum(rates.predict(X) * years) / claims.sum()

grid = {"learning_rate": [0.01, 0.3], "n_estimators": [5, 20]}
same["grid"] = GridSearchCV(LGBMRegressor(num_leaves=8, verbose=-1), grid, cv=2).fit(X, y).best_params_
