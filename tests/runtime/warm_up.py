"""Tiny fits on synthetic rows that between them call every kernel, with each type that it meets."""

import numpy as np
import pandas as pd
from scipy import sparse

from boostgate import objectives
from boostgate.data.dataset import Dataset
from boostgate.data.io import kernels
from boostgate.data.matrix import DenseMatrix
from boostgate.distributed.coordinator import Coordinator
from boostgate.distributed.shard import Shard
from boostgate.distributed.transport.relay import Branch
from boostgate.distributed.transport.wire import HistogramSum, Shrinker
from boostgate.evaluation.evaluator import Evaluator
from boostgate.linear.booster import GBLinear
from boostgate.replay import compare
from boostgate.runtime.hashing import mark_sample
from boostgate.training.api import train
from boostgate.training.bags import Bagging
from boostgate.training.rows import NumberedRows
from boostgate.training.trainer import Trainer
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest

_ROWS = 120


def warm_up():
    _read_text()
    rng = np.random.default_rng(0)
    X = np.column_stack((rng.integers(4, size=_ROWS), rng.normal(size=(_ROWS, 2))))
    y, weights = np.exp(X[:, 0] % 2 + X[:, 1] / 4), rng.uniform(1, 2, _ROWS)
    for objective, labels, metrics, groups in _tasks(y):
        for weight in (None, weights):
            _fit(X, labels, objective, GBTree(), metrics, weight=weight, group=groups)
    boosters = [
        GBTree(),
        GBTree(sampling="goss"),
        GBLinear(),
        GBLinear(updater="shotgun"),
        GBLinear(selector="greedy"),
    ]
    for features, categorical in ((X, [0]), (X.astype(np.float32), [0]), (sparse.csr_array(X), None)):
        for booster in boosters:
            model = _fit(features, y, "squared", booster, ["rmse"], categorical=categorical)
            model.predict(features)
            model.predict(features[:1])
            model.predict_row(X[0])
            model.shap_values(features)
    _fit(X, np.column_stack([y, -y]), "squared", GBTree(vector_leaves=True), ["rmse"])
    mark_sample(0, 0, 0.5, np.zeros(1, bool))  # only large data is sampled for its bins
    _fit_on_levels(rng, y)
    _fit_on_a_shard()
    logged = pd.DataFrame({"y": y > np.median(y), "new": y / y.max(), "old": weights / 2})
    compare("column:new", "column:old", logged, target="y", config={"criteria": {"auc": {"worse_by": 0.1}}})


def _tasks(y):
    grades = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    for name in ("squared", "absolute", "pseudo_huber"):
        yield name, y, ["rmse", "mae", "mape", "r2"], None
    for name in ("poisson", "gamma", "tweedie"):
        yield name, y, [f"{name}_deviance"], None
    yield objectives.Quantile([0.1, 0.9]), y, ["pinball@0.1,0.9"], None
    yield "logistic", grades > 0, ["logloss", "accuracy", "f1", "auc", "average_precision"], None
    yield "logistic", y / y.max(), ["logloss"], None
    yield "hinge", grades > 0, ["accuracy"], None
    yield "softmax", grades, ["mlogloss", "multiclass_accuracy"], None
    for name in ("cox", "aft"):
        yield name, np.column_stack([y, grades > 0]), ["concordance"], None
    yield "lambdarank", grades, ["ndcg@10", "map@10"], np.arange(len(y)) // 10


def _fit(X, y, objective, booster, metrics, **columns):
    data = Dataset(X, y, **columns)
    held_out = data.take(np.arange(_ROWS // 2))
    model = train(
        data, objective, booster=booster, n_rounds=3, eval_sets=[held_out], evaluator=Evaluator(metrics)
    )
    model.predict_row(np.zeros(len(model.feature_names)))
    model.shap_values(held_out, background=held_out)
    return model


def _fit_on_levels(rng, y):
    levels = rng.integers(40, size=(_ROWS, 2))
    train(Dataset(levels, y, categorical=[0, 1], entity=np.arange(_ROWS) // 2), "squared", n_rounds=3)


def _read_text():
    words, numbers = kernels.split_rows(b"word,-12.5\n" * 100_000, ",", '"', 2)
    kernels.encode_texts(words)
    kernels.parse_short_numbers(numbers)


def _fit_on_a_shard():
    """As Dask's workers would, in this process."""
    X = np.random.default_rng(0).normal(size=(_ROWS, 2))
    data, booster = Dataset(X, X.sum(axis=1)), GBTree(sampling="goss")
    plan = Trainer(data, "absolute", booster=booster).core.plan
    rows = NumberedRows(DenseMatrix(X), plan.task.targets(data), np.arange(_ROWS))
    coordinator = Coordinator(Branch(Shard([[rows], [rows]], 1), links=[], check=lambda: None), 1)
    binning = coordinator.choose_bins(plan, booster.max_bins)
    coordinator.begin(plan, plan.tree_settings(), binning, Bagging(), Forest.join([]))
    for number in range(2):  # a tree is applied in the round after its own
        coordinator.grow_round(number, 0.1)
    histograms = np.zeros((1, 2), np.int64)
    HistogramSum()(histograms, Shrinker().shrink(histograms))
