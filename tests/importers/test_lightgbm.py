import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boostgate as bg
from tests.model.samples import mixed_frame

X, SIGNAL = mixed_frame()
BINARY, POSITIVE, CLASSES = SIGNAL > 1, np.exp(SIGNAL / 3), np.digitize(SIGNAL, [0, 1, 2])
QUIET = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "cat_smooth": 1, "min_data_in_leaf": 5}


def fit(X, y, categorical="auto", **parameters):
    group = [20] * (len(y) // 20) if "rank" in str(parameters.get("objective")) else None
    return lgb.train(QUIET | parameters, lgb.Dataset(X, y, group=group, categorical_feature=categorical), 6)


def assert_same(model, booster, X, **options):
    ours = model.shap_values(X) if options else model.predict(X).output
    theirs = booster.predict(X, num_threads=1, **options)
    np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, rtol=1e-10, atol=1e-10)


def squared_error(margins, data):
    return margins - data.get_label(), np.ones_like(margins)


@pytest.mark.parametrize(
    ("y", "parameters"),
    [
        *[(SIGNAL, {"objective": name}) for name in ("l2", "l1", "huber", "fair", "quantile", squared_error)],
        *[(POSITIVE, {"objective": name}) for name in ("poisson", "gamma", "tweedie", "mape")],
        *[(POSITIVE / POSITIVE.max(), {"objective": name}) for name in ("xentropy", "xentlambda")],
        *[(CLASSES, {"objective": name}) for name in ("lambdarank", "rank_xendcg")],
        (SIGNAL, {"reg_sqrt": True}),
        (BINARY, {"objective": "binary"}),
        (BINARY, {"objective": "binary", "sigmoid": 0.7}),
        (BINARY, {"objective": "binary", "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}),
        (CLASSES, {"objective": "multiclass", "num_class": 4}),
        (CLASSES, {"objective": "multiclassova", "num_class": 4, "sigmoid": 2}),
        (SIGNAL, {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        (SIGNAL, {"zero_as_missing": True}),
        (SIGNAL, {"use_missing": False}),
        (SIGNAL, {"min_gain_to_split": 1e9}),
    ],
    ids=lambda value: "-".join(str(v)[:16] for v in value.values()) if isinstance(value, dict) else "",
)
def test_predicts_and_explains_as_the_source(y, parameters):
    booster = fit(X, y, **parameters)
    model = pickle.loads(pickle.dumps(bg.from_lightgbm(booster)))
    assert_same(model, booster, X)
    if "sigmoid" not in parameters and parameters.get("boosting") != "rf":  # those scale the margin
        assert_same(model, booster, X[:40], pred_contrib=True)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_zero_and_nan_score_alike_where_no_nan_was_seen(zero_as_missing):
    booster = fit(
        np.repeat([-1.0, 0, 1], 40)[:, None], np.repeat([1, 9, 2], 40), zero_as_missing=zero_as_missing
    )
    model, band = bg.from_lightgbm(booster), float(np.float32(1e-35))
    assert model.predict_row(np.array([0.0])) == model.predict_row(np.array([np.nan]))
    edges = np.array([band, np.nextafter(band, 1), np.nextafter(band, 0), 1e-36, 0, 1, np.inf, np.nan])
    assert_same(model, booster, np.concatenate([edges, -edges])[:, None])


def test_values_on_thresholds_and_raw_codes():
    data = np.column_stack([X["size"], X["count"], X["shop"].cat.codes])
    booster = fit(data, SIGNAL, categorical=[2])
    model = bg.from_lightgbm(booster)
    thresholds = model.trees_frame()["threshold"].dropna().to_numpy()
    rng = np.random.default_rng(0)
    edges = rng.choice(np.concatenate([thresholds, np.nextafter(thresholds, np.inf), [np.nan]]), (500, 3))
    edges[:, 2] = rng.choice([np.nan, -1, -0.5, 0, 1, 2.9, 39, 64, 1e6], 500)
    assert_same(model, booster, edges)
    assert_same(model, booster, sparse.csr_matrix(data))


def test_leaves_and_importances_are_the_sources():
    booster = fit(X, SIGNAL)
    model = bg.from_lightgbm(booster)
    n_splits = model.trees_frame().groupby("tree")["feature"].count().to_numpy()
    np.testing.assert_array_equal(model.leaf_indices(X) - n_splits, booster.predict(X, pred_leaf=True))
    for kind in ("split", "gain"):
        np.testing.assert_allclose(
            list(model.importances(kind).values()), booster.feature_importance(kind), 1e-5
        )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_with_spaces_in_names_and_categories_by_value(tmp_path, newline):
    frame = X.rename(columns={"size": "shoe size"})
    booster = fit(frame, SIGNAL)
    (tmp_path / "model.txt").write_text(booster.model_to_string(), newline=newline)
    recoded = frame.astype({"colour": object, "shop": int}).iloc[:, ::-1]
    predictions = bg.from_lightgbm(tmp_path / "model.txt").predict(recoded)
    np.testing.assert_allclose(predictions, booster.predict(frame), atol=1e-12)


def test_ordered_and_constant_categories():
    grade = pd.cut(SIGNAL, 3, labels=["low", "middle", "high"])
    frame = X.assign(flag=BINARY, grade=grade, same=pd.Categorical(["x"] * len(X)))
    booster = fit(frame, SIGNAL)
    assert_same(bg.from_lightgbm(booster), booster, frame)


def test_integers_declared_categorical_beside_category_columns():
    frame = X.assign(count=X["count"] + 100)
    booster = fit(frame, SIGNAL, categorical=["count", "colour", "shop"])
    assert_same(bg.from_lightgbm(booster), booster, frame)


def test_categories_that_fit_two_columns_must_be_given():
    frame = pd.DataFrame({"n": CLASSES[::-1], "grade": pd.Categorical(10 * CLASSES, ordered=True)})
    booster = fit(frame, SIGNAL)
    with pytest.raises(bg.ModelFileError, match="which columns its pandas categories belong to"):
        bg.from_lightgbm(booster)
    assert_same(
        bg.from_lightgbm(booster, categories={"grade": frame["grade"].cat.categories}), booster, frame
    )


def test_a_blank_category_must_be_named():
    blank, named = (X[["colour"]].assign(colour=X["colour"].cat.rename_categories({"red": n})) for n in " ?")
    booster = fit(blank, SIGNAL)
    with pytest.raises(bg.ModelFileError, match="'colour' has a blank category"):
        bg.from_lightgbm(booster)
    model = bg.from_lightgbm(booster, categories={"colour": named["colour"].cat.categories})
    np.testing.assert_allclose(model.predict(named), booster.predict(blank))


def test_an_estimator_keeps_its_labels_and_best_round():
    y = np.where(BINARY, 1, -1)
    estimator = lgb.LGBMClassifier(learning_rate=0.9, n_jobs=1, verbose=-1)
    estimator.fit(
        X[:200], y[:200], eval_X=X[200:], eval_y=BINARY[200:], callbacks=[lgb.early_stopping(3, False, False)]
    )
    model = bg.from_lightgbm(estimator)
    assert (model.n_rounds, model.classes) == (estimator.best_iteration_, (-1, 1))
    np.testing.assert_array_equal(model.predict_labels(X), estimator.predict(X))


def test_refuses_linear_trees():
    with pytest.raises(bg.ModelFileError, match="linear_tree"):
        bg.from_lightgbm(fit(X[["size", "count"]], SIGNAL, linear_tree=True))


def test_no_truncated_file_loads_as_another_model(tmp_path):
    booster = fit(X, SIGNAL, num_leaves=3)
    text = booster.model_to_string().rstrip()
    ends = [at + 1 for at, character in enumerate(text) if character == "\n"]
    for end in [*ends, *range(len(text) - 400, len(text), 7)]:
        if text[:end].rstrip().endswith("end of parameters"):
            continue  # where a file from LightGBM's command line ends
        (tmp_path / "cut.txt").write_text(text[:end])
        with pytest.raises(bg.ModelFileError, match=r"cut\.txt"):
            bg.from_lightgbm(tmp_path / "cut.txt")
