"""The client's side of a fit: it places the rows, keeps the trees, and starts anew when a worker is lost."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from distributed import Client

from boostgate.data.messages import warn
from boostgate.data.schema import Schema
from boostgate.distributed.calls import add
from boostgate.distributed.errors import ClusterError, WorkerLost
from boostgate.distributed.partitions import Encoding, Survey, mean_weight, stand_in
from boostgate.distributed.placement import Source, Surveyed, by_worker
from boostgate.distributed.summary import ShardedTargets
from boostgate.distributed.team import Team
from boostgate.errors import BoostgateError, DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.predictions import TaskKind
from boostgate.training.plan import Plan, Request
from boostgate.training.task import Task
from boostgate.tree.assemble import GrownTree, assemble
from boostgate.tree.binned import lay_out_features
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import Forest
from boostgate.tree.plan import make_plan

_MAX_LOSSES = 3  # in a row, without a step done between them
_Result = TypeVar("_Result")


class ClusterLearner:
    plan: Plan
    watched: list[Survey]  # of one partition of each eval set

    def __init__(
        self,
        client: Client,
        sources: Sequence[Source],
        request: Request,
        choose_task: Callable[[Any], Task],
        n_threads: int | None,
    ) -> None:
        """The first source has the training rows, and the others are eval sets."""
        self._client, self._sources, self._n_threads = client, sources, n_threads
        self._team: Team | None = None
        self._rounds: list[list[GrownTree]] = []
        try:
            self._persevere(lambda: self._open(request, choose_task))
        except BaseException:
            self.close()
            raise

    def step(self, learning_rate: float) -> None:
        number = self._start.n_rounds + len(self._rounds)
        self._rounds.append(
            self._persevere(lambda: self._live_team().lead("grow_round", number, learning_rate))
        )

    def checkpoint(self) -> int:
        return len(self._rounds)

    def ensemble(self, checkpoint: object) -> Forest:
        assert isinstance(checkpoint, int)
        features = lay_out_features(self._binning, sparse=False)
        return Forest.join([self._start, assemble(self._rounds[:checkpoint], self._binning, features)])

    def scores(self, wanted: Sequence[Sequence[Metric]]) -> list[list[float]]:
        """For each eval set, the values of its metrics."""
        parts = self._persevere(lambda: self._live_team().ask("score", wanted, merge=add))
        return [
            [
                metric._merge([own[at] for of, own in parts if of == number])
                for at, metric in enumerate(metrics)
            ]
            for number, metrics in enumerate(wanted)
        ]

    def close(self) -> None:
        if self._team is not None:
            self._team.close()
        self._team = None

    def _open(self, request: Request, choose_task: Callable[[Any], Task]) -> None:
        train = Surveyed(self._client, self._sources[0])
        surveys, self._sizes = train.surveys, train.sizes
        schema = request.schema_for(Schema.merged(each.schema for each in surveys))
        self._encoding = Encoding(choose_task(stand_in(surveys)), schema, mean_weight(surveys))
        if self._encoding.task.objective._wants_calibration():
            raise ParameterError("calibrate=True can't be distributed. Leave it out, or use boostgate.train.")
        team = self._place(train)
        summary = ShardedTargets(team, surveys[0].has_offsets)
        self.plan = request.plan(self._encoding.task, schema, sum(self._sizes), summary, surveys[0].columns)
        booster, start = self.plan.booster, self.plan.start
        assert isinstance(booster, GBTree)
        self._start = start if isinstance(start, Forest) else Forest.join([])
        self._trees = make_plan(vars(booster), self.plan.shape.n_rows, schema.names, schema.n_categories)
        self._binning = team.lead("choose_bins", dataclasses.replace(self.plan, start=None), booster.max_bins)
        team.lead("begin", self.plan, self._trees, self._binning)

    def _place(self, train: Surveyed) -> Team:
        encoding, has_offsets = self._encoding, train.surveys[0].has_offsets
        sets = [list(train.blocks(encoding, encoding.task.objective.task_kind == TaskKind.RANKING))]
        self.watched = []
        for source in self._sources[1:]:
            rows = Surveyed(self._client, source, encoding.schema)
            if has_offsets and not rows.surveys[0].has_offsets:
                raise DataError(f"{source.title} has no offset, and the training data has. Give it its own.")
            sets.append(list(rows.blocks(dataclasses.replace(encoding, weight_unit=1.0), by_query=True)))
            self.watched.append(rows.surveys[0])
        self._team = Team(self._client, by_worker(self._client, sets), self._n_threads)
        return self._team

    def _live_team(self) -> Team:
        """After a loss, the rows are placed again, and the trees so far give them their margins exactly."""
        if self._team is not None:
            return self._team
        try:
            train = Surveyed(self._client, self._sources[0])
            if train.sizes != self._sizes:
                raise ClusterError(
                    "A worker was lost, and the data is not the same when it is computed again."
                )
            team = self._place(train)
            plan = dataclasses.replace(self.plan, start=self.ensemble(len(self._rounds)))
            team.lead("begin", plan, self._trees, self._binning)
        except (WorkerLost, ClusterError):
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, BoostgateError) else repr(error)
            raise ClusterError(f"A worker was lost, and the rows can't be placed again: {reason}") from error
        return team

    def _persevere(self, action: Callable[[], _Result]) -> _Result:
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
