"""The client's side of a fit: it places the rows, keeps the trees, and starts anew when a worker is lost."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from distributed import Client

from boostgate.data.dataset import Dataset
from boostgate.data.inference import Tally
from boostgate.data.messages import warn
from boostgate.data.schema import Schema
from boostgate.distributed.coordinator import Coordinator
from boostgate.distributed.errors import ClusterError, WorkerLost
from boostgate.distributed.partitions import BlockEncoding, PartitionSummary, mean_weight, stand_in
from boostgate.distributed.placement import DaskRows, PlacedPartitions, by_worker
from boostgate.distributed.shard import Shard
from boostgate.distributed.transport.calls import Shards, add
from boostgate.distributed.transport.relay import RelayParts
from boostgate.distributed.transport.team import Team
from boostgate.errors import BoostgateError, DataError
from boostgate.evaluation.sets import EvalSet, Scorer
from boostgate.metrics.base import Metric
from boostgate.objectives.targets import TargetSummary, Terms
from boostgate.predictions import Predictions, TaskKind
from boostgate.training.bags import Bagging
from boostgate.training.plan import FitPlan
from boostgate.training.prepare import PreparedFit, prepare
from boostgate.training.request import FitRequest
from boostgate.training.rows import TRAINING, Blocks, Survey, T
from boostgate.training.task import Task
from boostgate.tree.assemble import GrownRounds
from boostgate.tree.binning.columns import lay_out_features
from boostgate.tree.forest import Forest
from boostgate.tree.grow.refit import find_quantiles, merge_tallies
from boostgate.tree.settings import TreeSettings

_MAX_LOSSES = 3  # in a row, without a step done between them


class ClusterRows:
    """`FitRows` on Dask's workers, whose methods are explained there. It is its own `Learner`."""

    n_threads = 1
    _encoding: BlockEncoding

    def __init__(
        self, client: Client, source: DaskRows, eval_sets: Sequence[EvalSet], n_threads: int | None
    ) -> None:
        """`n_threads` is for each worker."""
        self.eval_sets = eval_sets
        self._client, self._source, self._parts = client, source, RelayParts(Shard, Coordinator, n_threads)
        self._eval_sources = list(map(source.for_eval_set, eval_sets))
        self._team: Team | None = None
        self._bagging = Bagging()
        self._scores = _Scores(self, len(eval_sets))

    def prepared(self, request: FitRequest) -> PreparedFit:
        """A worker that is lost meanwhile makes the preparation begin again."""
        return self._retried(lambda: prepare(request, self))

    def close(self) -> None:
        if self._team is not None:
            self._team.close()
        self._team = None

    # Preparation

    def labelled(self) -> Dataset:
        self._source = dataclasses.replace(self._source, limits=None)
        self._train = PlacedPartitions(self._client, self._source)
        return stand_in(self._train.summaries)

    def survey(self, task: Task) -> Survey:
        summaries = self._train.summaries
        schema = Tally.merged(each.tally for each in summaries).schema()
        first, ends = summaries[0], [each.extremes for each in summaries if each.extremes is not None]
        extremes = np.concatenate(ends) if len(ends) == len(summaries) else None
        return Survey(schema, sum(self._train.sizes), first.columns, extremes, first.has_offsets)

    def leave_out(self, limits: np.ndarray) -> str:
        n_before, self._source = sum(self._train.sizes), dataclasses.replace(self._source, limits=limits)
        self._train = PlacedPartitions(self._client, self._source)
        return f"{n_before - sum(self._train.sizes)} row(s)"

    def encode(self, task: Task, schema: Schema) -> TargetSummary:
        if self._team is not None:  # a second time, when the workers hold blocks and no longer the partitions
            self._team.ask("recode", self._encoding.schema, schema)
            self._encoding = dataclasses.replace(self._encoding, schema=schema)
            return _ShardedTargets(self._team, self._train.summaries[0].has_offsets)
        self._encoding = BlockEncoding(task, schema, mean_weight(self._train.summaries))
        return _ShardedTargets(self._place(self._train), self._train.summaries[0].has_offsets)

    def study(self, function: Callable[[Blocks], T], of_set: int = TRAINING) -> T:
        return self._live_team().lead("coordinator.study", function, of_set, self._n_rows[of_set])

    def is_training_data(self, eval_set: EvalSet) -> bool:
        return eval_set.dataset is self._source.rows

    def begin(self, plan: FitPlan) -> None:
        self._plan, self._settings, team = plan, plan.tree_settings(), self._live_team()
        trees: Any = plan  # `dask.train` has refused other boosters
        bare = dataclasses.replace(plan, start=None)
        self._binning = team.lead("coordinator.choose_bins", bare, trees.booster.max_bins)
        self._rounds = GrownRounds(trees.start, self._binning, lay_out_features(self._binning, sparse=False))
        self._resume(team)

    # The rounds

    @property
    def learner(self) -> ClusterRows:
        return self

    def step(self, learning_rate: float) -> None:
        call = "coordinator.grow_round", len(self._rounds), learning_rate
        self._rounds.new.append(self._retried(lambda: self._live_team().lead(*call)))

    def checkpoint(self) -> int:
        return len(self._rounds.new)

    def ensemble(self, checkpoint: object) -> Forest:
        return self._rounds.forest(checkpoint)

    def restart(self, bagging: Bagging, settings: TreeSettings) -> None:
        self._bagging, self._settings = bagging, settings
        self._rounds.restart(bagging.n_sampled_copies)
        self._retried(lambda: self._live_team().lead("coordinator.restart", bagging, settings))

    def pause(self) -> Callable[[], None]:
        self._retried(lambda: self._live_team().ask("pause"))
        team, settings, rounds = self._team, self._settings, self._rounds.new

        def resume() -> None:
            self._settings, self._rounds.new = settings, rounds
            if self._team is not team:  # those margins are lost, and a new team gets them from the trees
                self.close()
            self._retried(lambda: self._live_team().lead("coordinator.resume", self._bagging, settings))

        return resume

    def gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        return self._retried(lambda: self._live_team().ask("on_bagged", method, *arguments, merge=add))

    def eval_predictions(self, shift: float) -> list[Predictions]:
        """They stay on the workers. These have no rows, and stand for them before an evaluator."""
        self._scores.shift = shift
        one = self._plan.objective.predictions_of_margins(self._plan.base_margin[:, None].copy())
        return [Predictions(one.kind, np.array(one.output[:0]))] * len(self.eval_sets)

    def scorer(self, of_set: int, metric: Metric, like: Predictions) -> Scorer:
        summary = self._eval_summaries[of_set - 1]
        metric.check_scorable(like.kind, like.output.shape[1], summary.queries is not None, summary.n_targets)
        return self._scores.scorer(of_set - 1, metric)

    def scores(self, wanted: Sequence[Sequence[Metric]], shift: float) -> list[list[float]]:
        """For each eval set, the values of its metrics."""
        parts = self._retried(lambda: self._live_team().ask("score", wanted, shift, merge=add))
        return [
            [
                metric.merge_shard_parts([own[at] for of, own in parts if of == number])
                for at, metric in enumerate(metrics)
            ]
            for number, metrics in enumerate(wanted)
        ]

    # The workers

    def _place(self, train: PlacedPartitions) -> Team:
        encoding, has_offsets = self._encoding, train.summaries[0].has_offsets
        sets = [list(train.blocks(encoding, encoding.task.objective.task_kind == TaskKind.RANKING))]
        self._n_rows = [sum(train.sizes)]
        self._eval_summaries: list[PartitionSummary] = []  # of one partition of each
        for source in self._eval_sources:
            rows = PlacedPartitions(self._client, source, encoding.schema)
            if has_offsets and not rows.summaries[0].has_offsets:
                raise DataError(f"{source.title} has no offset, and the training data has. Give it its own.")
            sets.append(list(rows.blocks(dataclasses.replace(encoding, weight_unit=1.0), by_query=True)))
            self._eval_summaries.append(rows.summaries[0])
            self._n_rows.append(sum(rows.sizes))
        self._team = Team(self._client, by_worker(self._client, sets), self._parts)
        return self._team

    def _resume(self, team: Team) -> None:
        grown = self._rounds.as_grown(self.checkpoint())
        team.lead("coordinator.begin", self._plan, self._settings, self._binning, self._bagging, grown)

    def _live_team(self) -> Team:
        """After a loss, the rows are placed again, and the trees so far give them their margins exactly."""
        if self._team is not None:
            return self._team
        try:
            train = PlacedPartitions(self._client, self._source)
            if train.sizes != self._train.sizes:
                raise ClusterError(
                    "A worker was lost, and the data is not the same when it is computed again."
                )
            team = self._place(train)
            self._resume(team)
        except (WorkerLost, ClusterError):
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, BoostgateError) else repr(error)
            raise ClusterError(f"A worker was lost, and the rows can't be placed again: {reason}") from error
        return team

    def _retried(self, action: Callable[[], T]) -> T:
        n_losses = 0
        while True:
            try:
                return action()
            except WorkerLost as loss:
                self.close()
                n_losses += 1
                if n_losses == _MAX_LOSSES:
                    raise ClusterError(
                        f"{loss}, and that is {n_losses} lost in a row. They may lack memory."
                    ) from loss
                warn(f"{loss}. Training goes on from the last finished round, on the workers that are left.")


class _Scores:
    """Fetches all scores of a round in one trip, when the first is asked for."""

    def __init__(self, rows: ClusterRows, n_sets: int) -> None:
        self._rows = rows
        self._wanted: list[list[Metric]] = [[] for _ in range(n_sets)]
        self._round, self._values = -1, list[list[float]]()
        self.shift = 0.0  # of the margins

    def scorer(self, number: int, metric: Metric) -> Scorer:
        wanted = self._wanted[number]
        if metric not in wanted:
            wanted.append(metric)
            self._round = -1

        def score(_: Predictions) -> float:
            if self._round != self._rows.checkpoint():
                self._values = self._rows.scores(self._wanted, self.shift)
                self._round = self._rows.checkpoint()
            return self._values[number][wanted.index(metric)]

        return score


@dataclasses.dataclass(frozen=True)
class _ShardedTargets:
    """The statistics that objectives ask of the targets. They equal those of one machine."""

    shards: Shards
    has_offsets: bool

    def mean(self, terms: Terms) -> np.ndarray:
        parts = self.shards.ask("totals", terms, merge=add)
        for part in parts:
            if isinstance(part, int):
                return np.full(part, np.nan)
        weight, *sums = map(sum, zip(*parts, strict=True))
        return np.array([float(total / weight) for total in sums])

    def quantiles(self, terms: Terms, levels: np.ndarray) -> np.ndarray:
        self.shards.tell("offer_terms", terms, len(levels))
        tally = functools.partial(self.shards.ask, "tally_terms", merge=merge_tallies)
        return find_quantiles(tally, levels)[0]
