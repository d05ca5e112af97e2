"""Everything that is settled before the first row is replayed. A plan can be sent to other machines."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.arrow_columns import is_text
from boostgate.data.names import find_columns
from boostgate.data.schema import Conventions
from boostgate.errors import DataError, ParameterError
from boostgate.replay.config import Config
from boostgate.replay.runner.dataset import DatasetLocation, ReplayData, open_data
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.base import InputLayout, ModelInfo, ModelSource, ModelTraits
from boostgate.replay.suites.base import RowSource, Suite
from boostgate.replay.suites.choice import prepare_suite

DEFAULT_TIMEOUT = 600.0
_FLAT_BATCH_ROWS, _FLAT_BATCH_CELLS, _NESTED_BATCH_ROWS = 65_536, 4_000_000, 2_048


@dataclass(frozen=True)
class PlannedModel:
    """The candidate or the baseline."""

    role: str
    source: ModelSource
    info: ModelInfo
    params: Mapping[str, Any]
    layout: InputLayout = field(default_factory=InputLayout)
    columns: tuple[str, ...] | None = None  # of those that the suite offers

    def __str__(self) -> str:
        return f"The {self.role} {self.source.label}"


@dataclass(frozen=True)
class ReplayPlan:
    data: ReplayData
    suite: Suite
    config: Config
    models: tuple[PlannedModel, ...]

    @property
    def timeout(self) -> float:
        return self.config.timeout or DEFAULT_TIMEOUT

    @property
    def batch_size(self) -> int:
        if self.config.batch_size:
            return self.config.batch_size
        if any(pa.types.is_nested(kind) for kind in self.data.schema.types):
            return _NESTED_BATCH_ROWS
        return max(1, min(_FLAT_BATCH_ROWS, _FLAT_BATCH_CELLS // len(self.data.schema)))

    def inputs(self, batch: pa.RecordBatch, model: PlannedModel) -> pa.RecordBatch:
        rows = self.suite._inputs(batch, model.info)
        return rows if model.columns is None else rows.select(list(model.columns))

    def sample(self, n_rows: int) -> pa.RecordBatch:
        return next(self.data.batches(self.data.parts[0], min(n_rows, self.batch_size)))

    def informed(self, traits: Sequence[ModelTraits]) -> ReplayPlan:
        """The plan, completed by what the loaded models say of themselves."""
        models = (self._informed(*pair) for pair in zip(self.models, traits, strict=True))
        return dataclasses.replace(self, models=tuple(models))

    def _informed(self, model: PlannedModel, traits: ModelTraits) -> PlannedModel:
        probabilities = traits.has_probabilities and self.suite._wants_probabilities
        info = dataclasses.replace(model.info, probabilities=probabilities, classes=traits.classes)
        model = dataclasses.replace(model, info=info)
        offered = self.inputs(self.sample(1), model).schema
        if info.columns is None and self.config.features is None:
            model = dataclasses.replace(model, columns=_fitted_columns(model, traits, offered.names))
            offered = self.inputs(self.sample(1), model).schema
        categorical = _categorical_columns(offered, traits, self.config, self.data, info.columns is not None)
        return dataclasses.replace(model, layout=self._survey(model, offered, categorical, probabilities))

    def _survey(
        self, model: PlannedModel, offered: pa.Schema, categorical: list[str], probabilities: bool
    ) -> InputLayout:
        """One pass over the columns whose pandas type would otherwise depend on the values in a batch."""
        whole = [f.name for f in offered if pa.types.is_integer(f.type) or pa.types.is_boolean(f.type)]
        names = list(dict.fromkeys(categorical + whole))
        is_top_level = all(name in self.data.schema.names for name in names)
        batches = self.data.scan(names) if is_top_level else (self.inputs(b, model) for b in self.data.scan())
        seen: dict[str, pa.Array] = {}
        with_nulls: set[str] = set()
        for batch in batches if names else ():
            with_nulls.update(name for name in whole if batch[name].null_count)
            for name in categorical:
                values = getattr(batch[name], "dictionary", batch[name])
                seen[name] = pc.unique(pa.concat_arrays([seen.get(name, values[:0]), values])).drop_null()
        # As in pandas, a stored dictionary keeps its order, and other values are sorted.
        categories = {
            name: values if pa.types.is_dictionary(offered.field(name).type) else _sorted(values)
            for name, values in seen.items()
        }
        return InputLayout(categories, frozenset(with_nulls), probabilities)


def _sorted(values: pa.Array) -> pa.Array:
    return (
        values.filter(pc.invert(pc.is_nan(values))) if pa.types.is_floating(values.type) else values
    ).sort()


def _fitted_columns(model: PlannedModel, traits: ModelTraits, offered: list[str]) -> tuple[str, ...] | None:
    """The columns that an estimator without a signature was fitted on. LightGBM would go by position."""
    fitted = traits.feature_names
    if fitted is None or all(re.fullmatch(r"(Column_|f)?\d+", name) for name in fitted):
        return None
    spelt = {name.replace(" ", "_"): name for name in offered} | {
        name: name for name in offered
    }  # as LightGBM does
    if absent := [name for name in fitted if name not in spelt]:
        raise DataError(
            f"{model} was fitted on a column {absent[0]!r}, which the data doesn't offer it. "
            "If it has another name here, list the columns in order under `features` in the configuration."
        )
    return tuple(spelt[name] for name in fitted)


def _categorical_columns(
    offered: pa.Schema, traits: ModelTraits, config: Config, data: ReplayData, has_signature: bool
) -> list[str]:
    known = [*dict.fromkeys([*offered.names, *data.schema.names])]
    named = {known[at] for at in find_columns(config.categorical, known, "categorical column")}
    return [
        column.name
        for column in offered
        if column.name in named
        or {column.name, column.name.replace(" ", "_")} & set(traits.categorical)
        or (traits.text_is_categorical and is_text(column.type))
        or (pa.types.is_dictionary(column.type) and (traits.text_is_categorical or not has_signature))
    ]


def make_plan(
    request: ReplayRequest, sources: Sequence[ModelSource], location: DatasetLocation, scratch: Path
) -> ReplayPlan:
    """Every check that needs no model's code comes here, before any model loads."""
    if request.scheduler is not None and not location.is_parquet:
        raise ParameterError(
            f"--scheduler spreads the row groups of Parquet files, and {location.given} is not one."
        )
    sources = [source.fetched(scratch / role) for role, source in zip(ROLES, sources, strict=False)]
    params = [source.applicable_params(request.config.params) for source in sources]
    kinds = [pair for source in sources for pair in source.column_kinds().items()]
    # If the models differ, text wins, so that a code 1.50 stays as it is.
    kinds.sort(key=lambda pair: pair[1] == "text")
    known = Conventions.shared(source.conventions() for source in sources)
    data = open_data(location, scratch, dict(kinds), request.reading, known)
    infos = [source.info(data.schema) for source in sources]
    suite = prepare_suite(
        request.suite, request.config, RowSource(data.schema, data.scan, location.given), *infos
    )
    request.outputs.spare(suite._files.values())
    return ReplayPlan(data, suite, request.config, tuple(map(PlannedModel, ROLES, sources, infos, params)))
