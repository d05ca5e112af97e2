"""What a user's suite declares, and what the runner asks of every suite."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.messages import shown
from boostgate.data.names import find_columns, match_columns
from boostgate.errors import DataError
from boostgate.replay.columns import require_path, values_at
from boostgate.replay.config import Config
from boostgate.replay.scores import CONTEXT, Rows, SuiteDescription
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.outputs import for_batch


@dataclass(frozen=True)
class RowSource:
    """A dataset. `scan` reads the named top-level columns."""

    schema: pa.Schema
    scan: Callable[[Sequence[str]], Iterator[pa.RecordBatch]]
    name: str
    late_labels: tuple[str, ...] = ()  # the columns that were joined to it
    may_lack_labels: bool = False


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

    Example:
        ```python
        class ExactMatch(bg.replay.Suite):
            target = "answer"
            higher_is_better = {"exact": True}

            def score(self, batch, outputs):
                return {"exact": [a == b for a, b in zip(batch["answer"].to_pylist(), outputs)]}


        bg.replay.compare(new, old, "questions.parquet", suite=ExactMatch())
        ```
    """

    name: str = ""
    higher_is_better: Mapping[str, bool] = MappingProxyType({})
    target: str | Sequence[str] = ()
    criteria: Mapping[str, Mapping[str, float]] = MappingProxyType({})
    cluster: str | None = None

    def score(self, batch: pa.RecordBatch, outputs: list[Any]) -> Mapping[str, Any]:
        """One value a row for each score. None leaves the row out of that score, and NaN can't pass.

        Further entries are saved as text, and shown beside the worst rows in the report. Add a parameter
        `probabilities` to get each row's as {class: probability} too, or None from a model that has none.
        """
        raise NotImplementedError


class Scorer(ABC):
    """A suite at work in one run: it checks the data, picks the models' inputs and scores their outputs.

    The built-in suites are scorers. A user's `Suite` is wrapped in one, so their attributes never clash.
    """

    name: str
    description: SuiteDescription  # set by `prepare`
    hidden: tuple[str, ...]  # the columns that no model sees; set by `prepare`
    config: Config  # set before `prepare`
    weight: str | None = None  # the dataset's column of weights
    wants_probabilities = False
    band_levels: tuple[float, ...] = ()  # those for which models are asked for their `predict_interval`
    has_row_losses = False
    takes_unlabelled_rows = False  # it then saves them last, with each role's "prediction"
    files: Mapping[str, str] = MappingProxyType({})  # what it reads besides the dataset, for the provenance

    @classmethod
    def is_for(cls, schema: pa.Schema) -> bool:
        """Whether to choose it for such a dataset, when no suite is named."""
        return False

    @abstractmethod
    def prepare(self, setup: SuiteSetup) -> None:
        """Check the dataset and the settings before any model loads."""

    def hide(self, setup: SuiteSetup, targets: Sequence[str]) -> None:
        """Keep the targets from the models, and refuse a model whose inputs the dataset lacks."""
        names = setup.source.schema.names
        self.hidden = tuple(dict.fromkeys(names[at] for at in find_columns(targets, names, "target column")))
        for info in setup.models.values():
            self.input_columns(names, info)

    def input_columns(self, names: list[str], info: ModelInfo) -> dict[str, int]:
        """The position of each column, under the name by which the model knows it."""
        wanted = [str(name) for name in info.columns or self.config.of_model(info.role, "features") or ()]
        if not wanted:
            hidden = {*self.hidden, *(names[at] for at in find_columns(info.withheld, names))}
            return {name: at for at, name in enumerate(names) if name not in hidden}
        for name, at in zip(wanted, match_columns(wanted, names), strict=True):
            if at is not None and names[at] in self.hidden:
                raise DataError(f"{info.label} asks for the target {shown(name)}, which models never see.")
        try:
            return dict(zip(wanted, find_columns(wanted, names), strict=True))
        except DataError as error:
            raise DataError(f"{info.label} can't be replayed. {error}") from None

    def inputs(self, batch: pa.RecordBatch, info: ModelInfo) -> pa.RecordBatch:
        """Exactly what this model may see."""
        columns = self.input_columns(batch.schema.names, info)
        return batch.select(list(columns.values())).rename_columns(list(columns))

    def saved_of_rows(self, config: Config, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """The row's number, the columns that the settings name, and the suite's own."""
        columns = {"row": pa.array(np.arange(first_row, first_row + len(batch)))}
        for name in (self.description.cluster, config.cluster, *self.description.keep, *config.keep):
            if name is not None:
                path = require_path(batch.schema, name, "column")
                columns[CONTEXT + ".".join(path)] = values_at(batch, path)
        return pa.record_batch(columns | self.shared(batch, first_row))

    def shared(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        """What is saved of each row, whichever the model."""
        return {}

    def scored(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        """`score`, once the rows are in the batch's order and `output` has picked its column."""
        served = for_batch(outputs.served, batch, self.config.of_model(info.role, "output"))
        return self.score(batch, outputs._replace(served=served), info)

    @abstractmethod
    def score(self, batch: pa.RecordBatch, outputs: ModelOutputs, info: ModelInfo) -> pa.RecordBatch:
        """What is saved of one model's outputs, with the same schema for every batch."""

    def finish(
        self, rows: Rows, described: Mapping[str, Any]
    ) -> tuple[SuiteDescription, Iterator[pa.RecordBatch]]:
        """The rows as they are saved, once all have been seen. `described`: each role's schema metadata."""
        return self.description, rows()

    def row_losses(self, shared: pa.RecordBatch, scores: pa.RecordBatch, role: str) -> np.ndarray:
        """If it `has_row_losses`: those of one model on one batch, as if that were the whole run."""
        raise NotImplementedError


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
