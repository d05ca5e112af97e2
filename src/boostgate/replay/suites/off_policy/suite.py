"""The value of a policy, estimated from a log of actions that another policy took."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.messages import listed, shown
from boostgate.data.names import match_columns
from boostgate.errors import ParameterError
from boostgate.replay.columns import decoded, from_matrix, require_path
from boostgate.replay.config import Config, Criterion
from boostgate.replay.scores import CONTEXT, Rows, SuiteDescription
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.base import Scorer, SuiteSetup
from boostgate.replay.suites.off_policy.estimators import estimated_rows
from boostgate.replay.suites.off_policy.log import BanditLog, LogColumns
from boostgate.replay.suites.off_policy.policies import PolicyReader
from boostgate.replay.suites.off_policy.rewards import ContextEncoder

SCORES = ("doubly_robust", "snips", "ips")


class OffPolicy(Scorer):
    name = "off_policy"

    def prepare(self, setup: SuiteSetup) -> None:
        config, schema = setup.config, setup.source.schema
        columns = LogColumns.of(config, schema.names)
        _check_settings(config, columns)
        self.hide(setup, columns.hidden)
        self._log = BanditLog(columns, setup.source)
        cluster = ".".join(require_path(schema, config.cluster, "cluster column")) if config.cluster else None
        self._unit = CONTEXT + cluster if cluster else "row"
        # A column that was logged after the action would bias the reward model.
        known_before = _declared_inputs(setup)
        left_out = {*self.hidden, cluster, columns.position, *_logged_outputs(setup)}
        names = [name for name in schema.names if name not in left_out and name in (known_before or [name])]
        self._context = ContextEncoder(names, setup.source)
        self.description = SuiteDescription(
            suite=self.name,
            scores=dict.fromkeys(SCORES, True),
            criteria={"doubly_robust": Criterion(worse_by=0)},
            evidence="interval",
            details=self._log.rewards.model_dump(),
            counts=("reward",),
            notes=() if known_before or not self._context.names else (_context_note(self._context.names),),
        )

    def shared(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        log, columns = self._log, self._log.columns
        context = np.column_stack([log.position_codes(batch).astype(np.float32), self._context.encode(batch)])
        return {
            "action": decoded(batch[columns.action]),
            **({"position": decoded(batch[columns.position])} if columns.position else {}),
            "propensity": pa.array(columns.propensities(batch)),
            "reward": pa.array(columns.rewards(batch)),
            "action_code": pa.array(log.actions.codes(batch[columns.action])),
            "context": from_matrix(context),
        }

    def score(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        log = self._log
        kind = info.metadata.get("prediction_kind") or self.config.of_model(info.role, "prediction_kind")
        classes = self.config.of_model(info.role, "classes") or info.classes or info.metadata.get("classes")
        tried, untried = PolicyReader(log, log.position_codes(batch), kind, classes).read(outputs.served)
        logged = log.actions.codes(batch[log.columns.action])
        # Every row's every probability waits on disk for the reward model, so in the narrowest types.
        actions = tried.indices.astype(np.min_scalar_type(len(log.actions)))
        bounds = tried.indptr.astype(np.int32)
        return pa.record_batch(
            {
                "probability": tried[np.arange(len(batch)), logged],
                "untried": untried,
                "actions": pa.ListArray.from_arrays(bounds, actions),
                "shares": pa.ListArray.from_arrays(bounds, tried.data.astype(np.float32)),
            }
        )

    def finish(
        self, rows: Rows, described: Mapping[str, Any]
    ) -> tuple[SuiteDescription, Iterator[pa.RecordBatch]]:
        n_categorical = 1 + self._context.n_categorical  # the position comes first
        return self.description, estimated_rows(rows, list(described), self._unit, self._log, n_categorical)


def _check_settings(config: Config, columns: LogColumns) -> None:
    if config.weight:
        raise ParameterError(
            "The off_policy suite takes no `weight`: a log needs one row for each action taken."
        )
    for name in (*config.slices, *filter(None, [config.cluster])):
        if match_columns([name], columns.hidden) != [None]:
            raise ParameterError(
                f"Rows can't be grouped by {shown(name)}, which depends on the action that was taken. "
                "Name a column that was known before it."
            )


def _declared_inputs(setup: SuiteSetup) -> set[str] | None:
    """The columns that the policies take, which must precede the action. None if one of them doesn't say."""
    declared = set()
    for info in setup.models.values():
        signature = [name for name in info.columns or () if name not in info.withheld]
        features = setup.config.of_model(info.role, "features") or ()
        if not (signature or features):
            return None
        declared |= _as_spelt([*signature, *features], setup)
    return declared


def _logged_outputs(setup: SuiteSetup) -> set[str]:
    return _as_spelt([name for info in setup.models.values() for name in info.withheld], setup)


def _as_spelt(wanted: list[str], setup: SuiteSetup) -> set[str]:
    names = setup.source.schema.names
    return {names[at] for at in match_columns([*dict.fromkeys(wanted)], names) if at is not None}


def _context_note(names: list[str]) -> str:
    columns = listed([shown(name) for name in names])
    return f"The reward model reads {columns}. To keep out what followed the action, list `features`."
