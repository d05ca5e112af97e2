"""A tiny fit on one shard in this process, which calls, and so compiles, the kernels of Dask's workers."""

from __future__ import annotations

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.matrix import DenseMatrix
from boostgate.distributed.coordinator import Coordinator
from boostgate.distributed.shard import Shard
from boostgate.distributed.transport.relay import Branch
from boostgate.distributed.transport.wire import HistogramSum, Shrinker
from boostgate.training.bags import Bagging
from boostgate.training.trainer import Trainer
from boostgate.training.widening import NumberedRows
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest

_ROWS = 120


def warm_up() -> None:
    X = np.random.default_rng(0).normal(size=(_ROWS, 2))
    data, booster = Dataset(X, X.sum(axis=1)), GBTree(sampling="goss")
    plan = Trainer(data, "absolute", booster=booster)._plan
    rows = NumberedRows(DenseMatrix(X), plan.task.targets(data), np.arange(_ROWS))
    coordinator = Coordinator(Branch(Shard([[rows], [rows]], 1), links=[], check=lambda: None), 1)
    binning = coordinator.choose_bins(plan, booster.max_bins)
    coordinator.begin(plan, plan.tree_settings(), binning, Bagging(), Forest.join([]))
    for number in range(2):  # a tree is applied in the round after its own
        coordinator.grow_round(number, 0.1)
    histograms = np.zeros((1, 2), np.int64)
    HistogramSum()(histograms, Shrinker().shrink(histograms))
