import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, train_test_split
from xgboost import XGBRegressor

X, y = make_friedman1(3000, 6, noise=1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
quick = {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 4}

model = XGBRegressor(
    objective="reg:squarederror",
    n_estimators=300,
    learning_rate=0.3,
    alpha=1,
    reg_lambda=1,
    base_score=0.5,
    eval_metric=mean_absolute_error,
    early_stopping_rounds=5,
    importance_type="total_gain",
)
model.fit(X_train, y_train, eval_set=[(X_test, y_test)], verbose=50)
assert np.isclose(model.best_score, mean_absolute_error(y_test, model.predict(X_test)), atol=1e-4)
same = {"results": sorted(model.evals_result()["validation_0"]), "noise": model.feature_importances_.argmin()}
close = {"r2": model.score(X_test, y_test)}

first = XGBRegressor(**quick).fit(X_train, y_train)
first.save_model("first.json")
assert np.allclose(first.get_booster().inplace_predict(X_test), first.predict(X_test))
for start in (first, first.get_booster(), "first.json"):
    longer = XGBRegressor(**quick).fit(X_train, y_train, xgb_model=start)
    assert longer.get_booster().num_boosted_rounds() == 80
    assert np.allclose(longer.predict(X_test, iteration_range=(0, 40)), first.predict(X_test))

band = XGBRegressor(objective="reg:quantileerror", quantile_alpha=np.array([0.1, 0.9]), **quick).fit(X, y)
close["low"], close["high"] = np.mean(y[:, None] < band.predict(X), axis=0)


def log_cosh(y_true, y_pred):
    return np.tanh((y_pred - y_true) / 5) * 5, np.ones_like(y_true)


for settings in (
    {"objective": "reg:absoluteerror", "eval_metric": "mae"},
    {"objective": "reg:pseudohubererror", "huber_slope": 10, "base_score": 14, "eval_metric": "mphe"},
    {"objective": "reg:tweedie", "tweedie_variance_power": 1.2, "eval_metric": "tweedie-nloglik@1.2"},
    {"objective": "reg:gamma", "eval_metric": "gamma-deviance"},
    {"objective": log_cosh, "eval_metric": "rmsle"},
    {"monotone_constraints": "(0,0,0,1,1,0)", "max_leaves": 0, "eval_metric": "rmse"},
):
    fitted = XGBRegressor(**settings, **quick).fit(
        X_train, y_train, eval_set=[(X_test, y_test)], verbose=False
    )
    name = settings["eval_metric"]
    close[name], same[name] = fitted.score(X_test, y_test), list(fitted.evals_result()["validation_0"])

shares = XGBRegressor(objective="reg:logistic", **quick).fit(X, y / 35)
shares.save_model("shares.json")
first.load_model("shares.json")
close["shares"] = first.score(X, y / 35)

margin = np.log(np.random.default_rng(0).uniform(0.2, 1, len(y)))
claims = np.random.default_rng(1).poisson(np.exp(margin) * y / 10)
rates = XGBRegressor(objective="count:poisson", **quick)
rates.fit(X, claims, base_margin=margin, eval_set=[(X, claims)], base_margin_eval_set=[margin], verbose=False)
close["claims"] = rates.predict(X, base_margin=margin).sum() / claims.sum()

risks = XGBRegressor(objective="survival:cox", **quick).fit(X, np.where(claims > 0, y, -y)).predict(X)
same["risks"] = np.corrcoef(np.log(risks), y)[0, 1] < -0.8

linear = XGBRegressor(booster="gblinear", updater="coord_descent", n_estimators=200, learning_rate=1).fit(
    X, y
)
close["slope"] = linear.coef_[3] / 10
same["two"] = XGBRegressor(n_estimators=2).fit(X, np.column_stack([y, -y])).predict(X).shape
grid = {"max_depth": [1, 4], "n_estimators": [3, 20], "grow_policy": ["lossguide"]}
same["grid"] = GridSearchCV(XGBRegressor(n_jobs=1, tree_method="hist"), grid, cv=2).fit(X, y).best_params_
