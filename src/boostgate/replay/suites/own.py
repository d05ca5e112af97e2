"""Running a user's suite: checking what it declares and what its `score` returns."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from boostgate.errors import ParameterError
from boostgate.replay.config import load_config
from boostgate.replay.errors import OutputError
from boostgate.replay.scores import SuiteDescription
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.base import Scorer, Suite, SuiteSetup, as_names
from boostgate.replay.suites.outputs import by_class, rows_of


class OwnScorer(Scorer):
    def __init__(self, suite: Suite) -> None:
        self._suite = copy.copy(suite)
        self.name = self._suite.name = suite.name or type(suite).__name__

    def prepare(self, setup: SuiteSetup) -> None:
        suite = self._suite
        scores = suite.higher_is_better
        is_declared = (
            isinstance(scores, Mapping) and scores and all(isinstance(v, bool) for v in scores.values())
        )
        if not is_declared or type(suite).score is Suite.score:
            raise ParameterError(
                f"Suite {self.name} needs a `score` method, and its scores in `higher_is_better`, "
                "as in {'exact_match': True}."
            )
        rules = dict(suite.criteria) or {name: {"worse_by": 0} for name in scores}
        if unknown := set(rules) - set(scores):
            raise ParameterError(
                f"Suite {self.name} has criteria for {min(unknown)!r}, which it doesn't score."
            )
        criteria = load_config({"criteria": rules}).criteria or {}
        self.description = SuiteDescription(
            suite=self.name, is_own=True, scores=dict(scores), criteria=criteria, cluster=suite.cluster
        )
        self.wants_probabilities = "probabilities" in inspect.signature(suite.score).parameters
        self.hide(setup, as_names(suite.target) + as_names(setup.config.target or ()))

    def score(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        rows = rows_of(outputs.served, len(batch))
        extra = {"probabilities": by_class(outputs, info, len(batch))} if self.wants_probabilities else {}
        try:
            given = dict(self._suite.score(batch, rows, **extra))
        except Exception as error:
            raise OutputError(f"suite {self.name} raised {type(error).__name__}: {error}") from error
        columns = {name: self._numbers(name, given.pop(name, None)) for name in self._suite.higher_is_better}
        for name, values in sorted(given.items()):
            values = values.to_pylist() if isinstance(values, pa.Array) else values
            columns[name] = pa.array([None if value is None else str(value) for value in values], pa.string())
        for name, values in columns.items():
            if len(values) != len(batch):
                raise OutputError(f"suite {self.name} gave {len(values)} of {name!r} for {len(batch)} rows.")
        return pa.record_batch(columns)

    def _numbers(self, name: str, values: Any) -> pa.Array:
        try:
            # Arrow would take a series' NaN for null, and so leave the row out.
            array = pa.array(values.to_numpy() if isinstance(values, pd.Series) else values)
            return array.cast(pa.float64(), safe=False)
        except (TypeError, ValueError, pa.ArrowException):
            raise OutputError(
                f"suite {self.name} must give a number or None for each row's {name!r}."
            ) from None
