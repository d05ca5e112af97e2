"""Trees with every automatic regulariser switched off, so that tests see only what they ask for."""

import boostgate as bg

PLAIN = {
    "learning_rate": 1.0,
    "max_leaves": 8,
    "min_samples_leaf": 1,
    "min_child_weight": 0.0,
    "l2": 0.0,
    "smoothing": 0.0,
    "subsample": 1.0,
    "colsample_node": 1.0,
    "split_noise": 0.0,
    "category_smoothing": 0.0,
    "category_penalty": 0.0,
    "derived_features": False,
}


def fit(
    X, y, *, weight=None, objective="squared", n_rounds=1, n_threads=2, seed=0, categorical=None, **settings
):
    data = bg.Dataset(X, y, weight=weight, categorical=categorical)
    booster = bg.GBTree(**(PLAIN | settings))
    return bg.train(
        data, objective=objective, booster=booster, n_rounds=n_rounds, n_threads=n_threads, seed=seed
    )
