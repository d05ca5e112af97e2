"""Runs a round of trees over all shards. It lives on a worker, so its round trips stay in the cluster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.distributed.calls import Shards, add
from boostgate.distributed.selection import find_quantiles
from boostgate.distributed.speculation import ROOT_JOB, Pruned, Sapling
from boostgate.distributed.wire import HistogramSum
from boostgate.runtime.hashing import make_key
from boostgate.runtime.jit import read_only
from boostgate.training.plan import Plan
from boostgate.tree import refit
from boostgate.tree.assemble import GrownTree
from boostgate.tree.binned import empty_columns, lay_out_features
from boostgate.tree.binning import Binning, find_bins
from boostgate.tree.learner import not_finite
from boostgate.tree.plan import Plan as TreePlan
from boostgate.tree.sampling import plan_sample
from boostgate.tree.workspace import HISTOGRAM_BYTES

_TRIP_BYTES = 32 << 20  # of histograms, unless each tree asks for just one


def choose_bins(shards: Shards, plan: Plan, max_bins: int, n_threads: int) -> Binning:
    sample = np.concatenate(shards.ask("sketch", plan.shape.n_rows, merge=add), axis=1)
    return find_bins(DenseMatrix(sample.T), plan.shape.n_rows, plan.schema.n_categories, max_bins, n_threads)


class Coordinator:
    def __init__(self, shards: Shards, plan: Plan, trees: TreePlan, binning: Binning) -> None:
        self._shards, self._seed, self._goss_share = shards, plan.seed, trees.goss_share
        self._quantiles = plan.objective._leaf_quantiles()
        nothing = np.zeros((plan.objective.n_outputs, 0))
        self._has_round_sums = plan.objective._round_sums(nothing, read_only(nothing)) is not None
        self._floors = [0] * plan.objective.n_outputs
        no_rows = empty_columns(lay_out_features(binning, sparse=False), 0)
        self._categorical = no_rows.features["categorical"] != 0
        self._saplings = [Sapling(no_rows, trees)]
        histograms = self._saplings[0].w.histograms
        wave_size = min(len(self._floors), max(1, HISTOGRAM_BYTES // histograms.nbytes))
        self._saplings += [Sapling(no_rows, trees) for _ in range(wave_size - 1)]
        self._limit = max(1, _TRIP_BYTES // (wave_size * histograms[0].nbytes))
        shards.ask("begin", plan, trees, binning, wave_size)

    def grow_round(self, round_number: int, learning_rate: float) -> list[GrownTree]:
        round_sums = [self._shards.ask("round_sums", merge=add)] if self._has_round_sums else []
        self._shards.tell("write_gradients", *round_sums)
        outputs, size = range(len(self._floors)), len(self._saplings)
        waves = (outputs[first : first + size] for first in outputs[::size])
        return [tree for wave in waves for tree in self._grow_wave(wave, round_number, learning_rate)]

    def _grow_wave(self, wave: range, round_number: int, learning_rate: float) -> list[GrownTree]:
        saplings = self._saplings[: len(wave)]
        keys = [make_key(self._seed, round_number, output) for output in wave]
        self._shards.tell("trees.choose_wave", wave.start, wave.stop)
        if self._goss_share is not None:
            self._sample_by_gradient(keys, self._goss_share)
        magnitudes = self._shards.ask("trees.measure", merge=add)
        for at, sapling in enumerate(saplings):
            sapling.start(keys[at], learning_rate, magnitudes[at], self._floors[wave[at]])
            if sapling.w.scale["n_invalid"][0]:
                raise not_finite(round_number)
        self._split_leaves(saplings)
        trees = []
        for output, sapling in zip(wave, saplings, strict=True):
            tree, self._floors[output] = sapling.pruned()
            trees.append(tree)
        if self._quantiles is not None:
            self._refit(trees, self._quantiles[wave.start : wave.stop], wave.start)
        for at, tree in enumerate(trees):
            self._shards.tell("trees.apply", at, tree.nodes["value"][tree.places])
        return [GrownTree.copy_of(tree.nodes, tree.sides, self._categorical, learning_rate) for tree in trees]

    def _sample_by_gradient(self, keys: Sequence[int], share: float) -> None:
        counts = self._shards.ask("trees.count_gradients", merge=add)
        samples = [
            (make_key(key, "goss"), *plan_sample(own, share)) for key, own in zip(keys, counts, strict=True)
        ]
        self._shards.tell("trees.thin_out", samples)

    def _split_leaves(self, saplings: Sequence[Sapling]) -> None:
        states = [(sapling.w.settings.tobytes(), sapling.w.scale.tobytes()) for sapling in saplings]
        histograms = self._shards.ask("trees.start", states, merge=HistogramSum())
        awaited = [(at, ROOT_JOB, 1) for at in range(len(saplings))]
        while awaited:
            answered, awaited, steps = awaited, [], []
            for at, jobs, n_built in answered:
                saplings[at].take(jobs, histograms[:n_built])
                histograms, jobs = histograms[n_built:], saplings[at].next_jobs(self._limit)
                steps.append((at, jobs.tobytes(), saplings[at].w.sides[jobs["parent"]].tobytes()))
                if n_built := int(np.count_nonzero(jobs["built"] >= 0)):
                    awaited.append((at, jobs, n_built))
            if awaited:
                histograms = self._shards.ask("trees.expand", steps, merge=HistogramSum())
            else:
                self._shards.tell("trees.expand", steps)

    def _refit(self, trees: Sequence[Pruned], levels: np.ndarray, first_output: int) -> None:
        self._shards.tell("offer_residuals", first_output, [tree.places for tree in trees])
        sizes = [len(tree.nodes) for tree in trees]
        values, following = find_quantiles(self._shards, np.repeat(levels, sizes))
        values = np.where(following < np.inf, values / 2 + following / 2, values)
        w = self._saplings[0].w
        for (nodes, _, _), own in zip(trees, np.split(values, np.cumsum(sizes)), strict=False):
            nodes["value"] = np.where(nodes["left"] == 0, own, nodes["value"])
            if w.settings["constrained"][0]:
                features = w.columns.features["index"][nodes["split"]["feature"]]
                refit.restore_order(nodes, w.constraints.monotone[features])
