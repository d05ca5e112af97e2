"""Everything that is settled before the first row is replayed. A plan can be sent to other machines."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from boostgate.data.schema import Conventions
from boostgate.errors import ParameterError
from boostgate.replay.config import RUNNING_COSTS, Config
from boostgate.replay.runner.dataset import DatasetLocation, ReplayData, open_data
from boostgate.replay.runner.inputs import categorical_columns, survey, with_fitted_columns
from boostgate.replay.runner.labels import LabelledData, check_suite, join_labels, named_targets
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.scores import ROLES
from boostgate.replay.sources.base import InputLayout, ModelInfo, ModelSource, ModelTraits
from boostgate.replay.suites.base import RowSource, Scorer
from boostgate.replay.suites.choice import prepare_suite

DEFAULT_TIMEOUT = 600.0  # seconds; a slow model must not be taken for one that hangs
# Large batches repay a call, and these stay within some tens of MB. Nested rows become Python objects.
_FLAT_BATCH_ROWS, _FLAT_BATCH_CELLS, _NESTED_BATCH_ROWS = 65_536, 4_000_000, 2_048


@dataclass(frozen=True)
class PlannedModel:
    """The candidate or the baseline."""

    role: str
    source: ModelSource
    info: ModelInfo
    params: Mapping[str, Any]
    layout: InputLayout = field(default_factory=InputLayout)
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"The {self.role} {self.source.label}"


@dataclass(frozen=True)
class ReplayPlan:
    data: ReplayData
    source: RowSource  # the data, as suites see it
    suite: Scorer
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
        return self.suite.inputs(batch, model.info)

    def sample(self, n_rows: int) -> pa.RecordBatch:
        return next(self.data.batches(self.data.parts[0], min(n_rows, self.batch_size)))

    def informed(self, traits: Sequence[ModelTraits]) -> ReplayPlan:
        """The plan, completed by what the loaded models say of themselves."""
        plan = self._with_purposes(traits) if any(each.purpose for each in traits) else self
        models = (plan.completed(*pair) for pair in zip(plan.models, traits, strict=True))
        return dataclasses.replace(plan, models=tuple(models))

    def _with_purposes(self, traits: Sequence[ModelTraits]) -> ReplayPlan:
        """An estimator that turns out to predict risks, quantiles or ranks changes the task."""
        infos = [
            dataclasses.replace(model.info, metadata={**each.purpose, **model.info.metadata})
            for model, each in zip(self.models, traits, strict=True)
        ]
        suite = prepare_suite(copy.copy(self.suite), self.config, self.source, *infos)
        models = (
            dataclasses.replace(model, info=info) for model, info in zip(self.models, infos, strict=True)
        )
        return dataclasses.replace(self, suite=suite, models=tuple(models))

    def completed(self, model: PlannedModel, traits: ModelTraits) -> PlannedModel:
        probabilities = traits.has_probabilities and self.suite.wants_probabilities
        info = dataclasses.replace(model.info, probabilities=probabilities, classes=traits.classes)
        sample = self.sample(1)
        info = with_fitted_columns(
            info, traits, self.config, lambda each: self.suite.inputs(sample, each).schema
        )
        offered = self.suite.inputs(sample, info).schema

        def scan(names: list[str]) -> Iterator[pa.RecordBatch]:
            if all(name in self.data.schema.names for name in names):
                return self.data.scan(names)
            return (self.suite.inputs(batch, info) for batch in self.data.scan())

        categorical = categorical_columns(
            info, offered, traits, self.config, self.data.schema, model.info.columns is not None
        )
        layout, warnings = survey(info, offered, categorical, scan)
        has_quantiles = "," in str(info.metadata.get("default_metric"))  # they are its band
        if traits.has_interval and not has_quantiles:
            layout = dataclasses.replace(layout, band_levels=self.suite.band_levels)
        if traits.unmet_requirements:
            warnings.append(
                f"{model} ran without requirements that it was logged with, and may behave otherwise "
                f"where it is served: {', '.join(traits.unmet_requirements)}."
            )
        return dataclasses.replace(model, info=info, layout=layout, warnings=tuple(warnings))


def make_plan(
    request: ReplayRequest,
    config: Config,
    sources: Sequence[ModelSource],
    location: DatasetLocation,
    scratch: Path,
) -> ReplayPlan:
    """Every check that needs no model's code comes here, before any model loads. `sources` are fetched."""
    if request.scheduler is not None and not location.is_parquet:
        raise ParameterError(
            f"--scheduler spreads the row groups of Parquet files, and {location.given} is not one."
        )
    params = [source.applicable_params(config.params) for source in sources]
    kinds = [pair for source in sources for pair in source.column_kinds().items()]
    # If the models differ, text wins, so that a code 1.50 stays as it is.
    kinds.sort(key=lambda pair: pair[1] == "text")
    known = Conventions.shared(source.conventions() for source in sources)
    data = open_data(location, scratch, dict(kinds), request.reading, known)
    late: tuple[str, ...] = ()
    # Beside the latest rows there may be a golden set, which has labels of its own and no key.
    if request.labels is not None and (len(request.holdouts) == 1 or request.labels.are_for(data)):
        targets = named_targets(config, [source.info(data.schema) for source in sources])
        data = join_labels(data, request.labels, targets, request.reading, scratch)
        late = tuple(data.labels.schema.names)
    logged = next((source for source in sources if source.logged_columns(data.schema)), None)
    for name in RUNNING_COSTS:
        if logged and config.asks_for(name):
            raise ParameterError(
                f"{logged.label} is logged predictions, which have no {name}. Remove that metric."
            )
    withheld = tuple(name for source in sources for name in source.logged_columns(data.schema))
    infos = [
        dataclasses.replace(s.info(data.schema), role=role, withheld=withheld)
        for s, role in zip(sources, ROLES, strict=False)
    ]
    row_source = RowSource(data.schema, data.scan, location.given, late, bool(late) or request.is_growing_log)
    suite = prepare_suite(request.suite, config, row_source, *infos)
    if isinstance(data, LabelledData):
        check_suite(data, suite)
    request.outputs.spare(suite.files.values())
    return ReplayPlan(
        data, row_source, suite, config, tuple(map(PlannedModel, ROLES, sources, infos, params))
    )
