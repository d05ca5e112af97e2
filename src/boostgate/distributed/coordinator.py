"""The rows of all shards, as a round of trees sees them. It lives on a worker, to keep its trips short."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.distributed.speculation import ROOT_EXPANSION, SpeculativeTree
from boostgate.distributed.transport.calls import Merge, Shards, add
from boostgate.distributed.transport.wire import HistogramSum
from boostgate.runtime.jit import read_only
from boostgate.training.bags import Bagging
from boostgate.training.plan import FitPlan
from boostgate.training.rows import Blocks, T
from boostgate.tree.assemble import GrownTree
from boostgate.tree.binning.columns import lay_out_features
from boostgate.tree.binning.cuts import Binning, find_bins, merge_counts
from boostgate.tree.forest import Forest
from boostgate.tree.grow import nodes
from boostgate.tree.grow.refit import merge_tallies
from boostgate.tree.round import TreeGroup, grow_round
from boostgate.tree.settings import TreeSettings

_TRIP_BYTES = 32 << 20  # of histograms, unless each tree asks for just one


class Coordinator:
    """`TrainingRows` over shards. The client calls the methods up to `grow_round`."""

    def __init__(self, shards: Shards, n_threads: int) -> None:
        self._shards, self._n_threads = shards, n_threads

    def study(self, function: Callable[[Blocks], T], of_set: int, n_rows: int) -> T:
        return function(Blocks(n_rows, functools.partial(self._shards.ask, "visit", of_set, merge=add)))

    def choose_bins(self, plan: FitPlan, max_bins: int) -> Binning:
        n_rows = plan.shape.n_rows
        sample = np.concatenate(self._shards.ask("sketch", plan, merge=add), axis=1)
        ask = functools.partial(self._shards.ask, "census", plan, merge=merge_counts)
        census = ask if sample.shape[1] < n_rows else None
        return find_bins(
            DenseMatrix(sample.T), plan.learner_schema.n_categories, max_bins, self._n_threads, census
        )

    def begin(
        self, plan: FitPlan, settings: TreeSettings, binning: Binning, bagging: Bagging, grown: Forest
    ) -> None:
        """`grown` has the new rounds so far."""
        self.features, self._plain_settings = lay_out_features(binning, sparse=False), settings
        self._n_outputs, nothing = plan.objective.n_outputs, np.zeros((plan.objective.n_outputs, 0))
        self._has_round_sums = plan.objective.round_sums(nothing, read_only(nothing)) is not None
        self._shards.ask("begin", plan, binning, bagging, grown)
        self._prepare(bagging)

    def restart(self, bagging: Bagging, settings: TreeSettings) -> None:
        self._plain_settings = settings
        self._shards.ask("restart", bagging)
        self._prepare(bagging)

    def resume(self, bagging: Bagging, settings: TreeSettings) -> None:
        self._plain_settings = settings
        self._shards.ask("resume")
        self._prepare(bagging)

    def grow_round(self, number: int, learning_rate: float) -> list[GrownTree]:
        return grow_round(self, self._settings, number, learning_rate)

    def write_gradients(self) -> None:
        round_sums = [self._shards.ask("round_sums", merge=add)] if self._has_round_sums else []
        self._shards.tell("write_gradients", *round_sums)

    def by_group(self, add_trees: Callable[[TreeGroup], list[GrownTree]]) -> list[GrownTree]:
        trees, group = [], self._group
        for first in self._trees[:: group.size]:
            group.trees = self._trees[first : first + group.size]
            self._shards.tell("trees", "choose", group.trees)
            trees += add_trees(group)
        return trees

    def _prepare(self, bagging: Bagging) -> None:
        self._settings = self._plain_settings.for_bags(bagging.n_sampled_copies)
        self._trees = range(self._n_outputs * bagging.n_copies // self._settings.width)
        self._group = _ClusterTrees(self._shards, self.features, self._settings, len(self._trees))
        self._shards.ask("prepare", self._settings, self._group.size)


class _ClusterTrees:
    """A `TreeGroup` of as many trees as memory allows, since they share their round trips."""

    trees = range(0)

    def __init__(self, shards: Shards, features: np.ndarray, settings: TreeSettings, n_trees: int) -> None:
        self._shards, self._floors, first = shards, [0] * n_trees, SpeculativeTree(features, settings)
        self.size = min(n_trees, max(1, nodes.HISTOGRAM_BYTES // first.tried.histograms.nbytes))
        self._settings = settings
        self._growing = [first, *(SpeculativeTree(features, settings) for _ in range(self.size - 1))]
        self._limit = max(1, _TRIP_BYTES // (self.size * first.tried.histograms[0].nbytes))

    def count_magnitudes(self) -> np.ndarray:
        return self._ask("count_magnitudes", merge=add)

    def project(self, keys: Sequence[int], lead: int) -> None:
        self._tell("project", keys, lead)

    def grow(self, keys: Sequence[int], scales: np.ndarray) -> Sequence[nodes.TreeNodes]:
        growing = self._growing[: len(keys)]
        for tree, key, scale, number in zip(growing, keys, scales, self.trees, strict=True):
            self._settings.load(number, tree.tried)
            tree.start(key, scale, self._floors[number])
        self._expand(self._ask("start", keys, scales.tobytes(), merge=HistogramSum()))
        self._grown, self._places = zip(*(tree.pruned() for tree in growing), strict=True)
        self._floors[self.trees.start : self.trees.stop] = [tree.floor for tree in growing]
        self._tell("finish", list(map(len, self._places)))
        return self._grown

    def gather_residuals(self) -> None:
        self._tell("gather_residuals", self._places)

    def tally(self, brackets: np.ndarray, n_buckets: int) -> np.ndarray:
        return self._ask("tally", brackets, n_buckets, merge=merge_tallies)

    def apply(self, learning_rate: float) -> None:
        values = [tree.nodes["value"][places] for tree, places in zip(self._grown, self._places, strict=True)]
        self._tell("set_values", values)
        self._tell("apply", learning_rate)

    def find_largest(self) -> np.ndarray:
        return self._ask("find_largest", merge=np.maximum)

    def sum_leaves(self, units: np.ndarray, n_nodes: int) -> np.ndarray:
        return self._ask("sum_leaves", units, n_nodes, self._places, merge=add)

    def add_values(self, values: Sequence[np.ndarray]) -> None:
        self._tell("add_values", values)

    def _expand(self, histograms: np.ndarray) -> None:
        """From the roots' histograms on, a round trip for all that the trees can ask for at once."""
        awaited = [(at, ROOT_EXPANSION, 1) for at in range(len(self.trees))]
        while awaited:
            answered, awaited, steps = awaited, [], []
            for at, expansions, n_built in answered:
                tree = self._growing[at]
                tree.take(expansions, histograms[:n_built])
                histograms, expansions = histograms[n_built:], tree.next_expansions(self._limit)
                steps.append((at, expansions.tobytes(), tree.tried.sides[expansions["parent"]].tobytes()))
                if n_built := int(np.count_nonzero(expansions["built"] != nodes.NO_NODE)):
                    awaited.append((at, expansions, n_built))
            if awaited:
                histograms = self._ask("expand", steps, merge=HistogramSum())
            else:
                self._tell("expand", steps)

    def _ask(self, *call: Any, merge: Merge) -> Any:
        return self._shards.ask("trees", *call, merge=merge)

    def _tell(self, *call: Any) -> None:
        self._shards.tell("trees", *call)
