"""A tiny fit on one shard in this process, which calls, and so compiles, the kernels of Dask's workers."""

from __future__ import annotations

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.matrix import DenseMatrix
from boostgate.distributed.coordinator import Coordinator, choose_bins
from boostgate.distributed.relay import Branch
from boostgate.distributed.shard import Block, Shard
from boostgate.distributed.wire import HistogramSum, Shrinker
from boostgate.training.trainer import Trainer
from boostgate.tree.booster import GBTree
from boostgate.tree.plan import make_plan

_ROWS = 120


def warm_up() -> None:
    X = np.random.default_rng(0).normal(size=(_ROWS, 2))
    data, booster = Dataset(X, X.sum(axis=1)), GBTree(sampling="goss")
    plan = Trainer(data, "absolute", booster=booster)._plan
    rows = Block(DenseMatrix(X), plan.task.targets(data), np.arange(_ROWS))
    branch = Branch(Shard([[rows], [rows]], n_threads=1), links=[], check=lambda: None)
    trees = make_plan(vars(plan.booster), _ROWS, plan.schema.names, plan.schema.n_categories)
    coordinator = Coordinator(branch, plan, trees, choose_bins(branch, plan, booster.max_bins, 1))
    for round_number in range(2):  # a tree is applied in the round after its own
        coordinator.grow_round(round_number, 0.1)
    histograms = np.zeros((1, 2), np.int64)
    HistogramSum()(histograms, Shrinker().shrink(histograms))
