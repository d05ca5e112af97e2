"""What every suite is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from boostgate.data.messages import shown
from boostgate.data.names import find_columns, match_columns
from boostgate.errors import DataError, ParameterError
from boostgate.replay.columns import require_path, values_at
from boostgate.replay.config import Config, load_config
from boostgate.replay.errors import OutputError
from boostgate.replay.scores import CONTEXT, Rows, Rubric
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.outputs import by_class, for_batch, rows_of


@dataclass(frozen=True)
class RowSource:
    """A dataset. `scan` reads the named top-level columns."""

    schema: pa.Schema
    scan: Callable[[Sequence[str]], Iterator[pa.RecordBatch]]
    name: str


@dataclass(frozen=True)
class SuiteSetup:
    """Everything that a suite may look at before the models load."""

    config: Config
    source: RowSource
    models: Mapping[str, ModelInfo]  # by role


class Suite:
    """Turns a batch of rows and a model's outputs into scores for each row. The gate judges their means.

    A subclass sets `higher_is_better`, which names the scores, and `target`, and writes `score`.
    `criteria` holds default rules in the form of the criteria file; without any, no score may be worse
    than the baseline's. `cluster` names the column whose rows belong together.
    """

    name: str = ""
    higher_is_better: Mapping[str, bool] = MappingProxyType({})
    target: str | Sequence[str] = ()
    criteria: Mapping[str, Mapping[str, float]] = MappingProxyType({})
    cluster: str | None = None

    _wants_probabilities = False
    _files: Mapping[str, str] = MappingProxyType({})  # what it reads besides the dataset, for the provenance
    _rubric: Rubric
    _hidden: tuple[str, ...]
    _config: Config  # set before `_prepare`

    def score(self, batch: pa.RecordBatch, outputs: list[Any]) -> Mapping[str, Any]:
        """One value a row for each score. None leaves the row out of that score, and NaN can't pass.

        Further entries are saved as text, and shown beside the worst rows in the report. Add a parameter
        `probabilities` to get each row's as {class: probability} too, or None from a model that has none.
        """
        raise NotImplementedError

    @classmethod
    def _is_for(cls, schema: pa.Schema) -> bool:
        """Whether to choose it for such a dataset, when no suite is named."""
        return False

    def _prepare(self, setup: SuiteSetup) -> None:
        """Check the dataset and the settings, and set `_rubric`."""
        self.name = self.name or type(self).__name__
        scores = self.higher_is_better
        is_declared = (
            isinstance(scores, Mapping) and scores and all(isinstance(v, bool) for v in scores.values())
        )
        if not is_declared or type(self).score is Suite.score:
            raise ParameterError(
                f"Suite {self.name} needs a `score` method, and its scores in `higher_is_better`, "
                "as in {'exact_match': True}."
            )
        rules = dict(self.criteria) or {name: {"worse_by": 0} for name in scores}
        if unknown := set(rules) - set(scores):
            raise ParameterError(
                f"Suite {self.name} has criteria for {min(unknown)!r}, which it doesn't score."
            )
        criteria = load_config({"criteria": rules}).criteria or {}
        self._rubric = Rubric(suite=self.name, scores=dict(scores), criteria=criteria, cluster=self.cluster)
        self._wants_probabilities = "probabilities" in inspect.signature(self.score).parameters
        self._hide(setup, as_names(self.target) + as_names(setup.config.target or ()))

    def _hide(self, setup: SuiteSetup, targets: Sequence[str]) -> None:
        """Keep the targets from the models, and refuse a model whose inputs the dataset lacks."""
        names = setup.source.schema.names
        self._hidden = tuple(dict.fromkeys(names[at] for at in find_columns(targets, names, "target column")))
        for info in setup.models.values():
            self._input_columns(names, info)

    def _input_columns(self, names: list[str], info: ModelInfo) -> dict[str, int]:
        """The position of each column, under the name by which the model knows it."""
        wanted = [str(name) for name in info.columns or self._config.of_model(info.role, "features") or ()]
        if not wanted:
            hidden = {*self._hidden, *(names[at] for at in find_columns(info.withheld, names))}
            return {name: at for at, name in enumerate(names) if name not in hidden}
        for name, at in zip(wanted, match_columns(wanted, names), strict=True):
            if at is not None and names[at] in self._hidden:
                raise DataError(f"{info.label} asks for the target {shown(name)}, which models never see.")
        try:
            return dict(zip(wanted, find_columns(wanted, names), strict=True))
        except DataError as error:
            raise DataError(f"{info.label} can't be replayed. {error}") from None

    def _inputs(self, batch: pa.RecordBatch, info: ModelInfo) -> pa.RecordBatch:
        """Exactly what this model may see."""
        columns = self._input_columns(batch.schema.names, info)
        return batch.select(list(columns.values())).rename_columns(list(columns))

    def _saved_of_rows(self, config: Config, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """The row's number, the columns that the settings name, and the suite's own."""
        columns = {"row": pa.array(np.arange(first_row, first_row + len(batch)))}
        for name in (self._rubric.cluster, config.cluster, *self._rubric.keep, *config.keep):
            if name is not None:
                path = require_path(batch.schema, name, "column")
                columns[CONTEXT + ".".join(path)] = values_at(batch, path)
        return pa.record_batch(columns | self._shared(batch, first_row))

    def _shared(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        """What is saved of each row, whichever the model."""
        return {}

    def _scored(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        """`_score`, once the rows are in the batch's order and `output` has picked its column."""
        served = for_batch(outputs.served, batch, self._config.of_model(info.role, "output"))
        return self._score(batch, outputs._replace(served=served), info)

    def _score(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        """What is saved of one model's outputs, with the same schema for every batch."""
        rows = rows_of(outputs.served, len(batch))
        extra = {"probabilities": by_class(outputs, info, len(batch))} if self._wants_probabilities else {}
        try:
            given = dict(self.score(batch, rows, **extra))
        except Exception as error:
            raise OutputError(f"suite {self.name} raised {type(error).__name__}: {error}") from error
        columns = {name: self._numbers(name, given.pop(name, None)) for name in self.higher_is_better}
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

    def _finish(self, rows: Rows, described: Mapping[str, Any]) -> tuple[Rubric, Iterator[pa.RecordBatch]]:
        """The rows as they are saved, once all have been seen. `described`: each role's schema metadata."""
        return self._rubric, rows()


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
