"""The client's side of a fit: it places the rows, keeps the trees, and starts anew when a worker is lost."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed import Client

from boostgate.data.derived.choice import Choice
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
from boostgate.errors import BoostgateError, DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.targets import Terms
from boostgate.predictions import TaskKind
from boostgate.training.bags import Bagging
from boostgate.training.plan import FitPlan, FitRequest
from boostgate.training.task import Task
from boostgate.tree.assemble import GrownRounds
from boostgate.tree.binning.columns import lay_out_features
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest
from boostgate.tree.grow.refit import find_quantiles, merge_tallies

_MAX_LOSSES = 3  # in a row, without a step done between them
_Result = TypeVar("_Result")


class ClusterLearner:
    plan: FitPlan
    watched: list[PartitionSummary]  # of one partition of each eval set

    def __init__(
        self,
        client: Client,
        sources: Sequence[DaskRows],
        request: FitRequest,
        choose_task: Callable[[Any], Task],
        n_threads: int | None,
    ) -> None:
        """The first source has the training rows, and the others are eval sets."""
        self._client, self._sources, self._parts = client, sources, RelayParts(Shard, Coordinator, n_threads)
        self._team: Team | None = None
        self._bagging = Bagging()
        try:
            self._retried(lambda: self._open(request, choose_task))
        except BaseException:
            self.close()
            raise

    def step(self, learning_rate: float) -> None:
        call = "coordinator.grow_round", len(self._rounds), learning_rate
        self._rounds.new.append(self._retried(lambda: self._live_team().lead(*call)))

    def checkpoint(self) -> int:
        return len(self._rounds.new)

    def ensemble(self, checkpoint: object) -> Forest:
        return self._rounds.forest(checkpoint)

    def restart(self, bagging: Bagging) -> None:
        self._bagging = bagging
        self._rounds.restart(bagging.n_sampled_copies)
        self._retried(lambda: self._live_team().lead("coordinator.restart", bagging))

    def gather(self, method: Callable[..., list[_Result]], *arguments: Any) -> list[_Result]:
        return self._retried(lambda: self._live_team().ask("on_bagged", method, *arguments, merge=add))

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

    def close(self) -> None:
        if self._team is not None:
            self._team.close()
        self._team = None

    def _open(self, request: FitRequest, choose_task: Callable[[Any], Task]) -> None:
        train = PlacedPartitions(self._client, self._sources[0])
        summaries, self._sizes = train.summaries, train.sizes
        schema = request.schema_for(Schema.merged(each.schema for each in summaries), sum(self._sizes))
        self._encoding = BlockEncoding(choose_task(stand_in(summaries)), schema, mean_weight(summaries))
        if self._encoding.task.objective.wants_calibration():
            raise ParameterError("calibrate=True can't be distributed. Leave it out, or use boostgate.train.")
        team = self._place(train)
        summary = _ShardedTargets(team, summaries[0].has_offsets)
        self.plan = request.plan(self._encoding.task, schema, sum(self._sizes), summary, summaries[0].columns)
        call = "coordinator.choose_features", dataclasses.replace(self.plan, start=None)
        self.plan = self.plan.with_features(team.lead(*call) if self.plan.seeks_features else Choice())
        booster, start = self.plan.booster, self.plan.start
        assert isinstance(booster, GBTree)
        assert isinstance(start, Forest | None)
        self._settings, bare = self.plan.tree_settings(), dataclasses.replace(self.plan, start=None)
        self._binning = team.lead("coordinator.choose_bins", bare, booster.max_bins)
        self._rounds = GrownRounds(start, self._binning, lay_out_features(self._binning, sparse=False))
        self._begin(team)

    def _begin(self, team: Team) -> None:
        grown = self._rounds.as_grown(self.checkpoint())
        team.lead("coordinator.begin", self.plan, self._settings, self._binning, self._bagging, grown)

    def _place(self, train: PlacedPartitions) -> Team:
        encoding, has_offsets = self._encoding, train.summaries[0].has_offsets
        sets = [list(train.blocks(encoding, encoding.task.objective.task_kind == TaskKind.RANKING))]
        self.watched = []
        for source in self._sources[1:]:
            rows = PlacedPartitions(self._client, source, encoding.schema)
            if has_offsets and not rows.summaries[0].has_offsets:
                raise DataError(f"{source.title} has no offset, and the training data has. Give it its own.")
            sets.append(list(rows.blocks(dataclasses.replace(encoding, weight_unit=1.0), by_query=True)))
            self.watched.append(rows.summaries[0])
        self._team = Team(self._client, by_worker(self._client, sets), self._parts)
        return self._team

    def _live_team(self) -> Team:
        """After a loss, the rows are placed again, and the trees so far give them their margins exactly."""
        if self._team is not None:
            return self._team
        try:
            train = PlacedPartitions(self._client, self._sources[0])
            if train.sizes != self._sizes:
                raise ClusterError(
                    "A worker was lost, and the data is not the same when it is computed again."
                )
            team = self._place(train)
            self._begin(team)
        except (WorkerLost, ClusterError):
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, BoostgateError) else repr(error)
            raise ClusterError(f"A worker was lost, and the rows can't be placed again: {reason}") from error
        return team

    def _retried(self, action: Callable[[], _Result]) -> _Result:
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
