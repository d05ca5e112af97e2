"""Whether the dataset is fit to judge: are a model's training rows in it, and is it like them?"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pydantic
from scipy.special import bdtrc

from boostgate.data.dataset import Dataset
from boostgate.data.frames import Frame, as_frame, take_in
from boostgate.data.io.files import DataFile
from boostgate.data.io.opening import find_files
from boostgate.data.messages import listed
from boostgate.data.names import match_columns
from boostgate.errors import DataError
from boostgate.replay.outcome import RunInfo
from boostgate.replay.runner.dataset import DatasetLocation, ReplayData, locate, locate_frame, open_data
from boostgate.replay.runner.plan import PlannedModel, ReplayPlan
from boostgate.replay.runner.request import ReplayRequest
from boostgate.replay.scores import CANDIDATE
from boostgate.sketch import Overlap, TrainingSketch

_DRIFTED = 0.25  # the usual line for a population stability index
_FEWEST_SAMPLED = 3


def check_holdout(
    run: RunInfo, plan: ReplayPlan, request: ReplayRequest, location: DatasetLocation, scratch: Path
) -> RunInfo:
    """The run, with what was found among its doubts and warnings."""
    for model in plan.models:
        sketch, is_its_own = _kept_sketch(model), True
        if model.role == CANDIDATE and (sketch is None or request.training_data is not None):
            is_its_own = request.training_data is not None
            given = request.training_data if is_its_own else location.training
            sketch = None if given is None else _sketch_of(given, plan, request, scratch / "training")
        if sketch is None:
            continue
        if (names := _own_names(sketch, plan, model)) is None:
            warning = f"{model} was trained on other columns, so its training rows were not looked for."
            run = run.extended(warnings=[warning])
            continue
        overlap, drift = sketch.compare(_frames(plan.data, names), plan.data.n_rows)
        if overlap.n_sampled < min(_FEWEST_SAMPLED, plan.data.n_rows) and not sketch.is_whole:
            run = run.extended(warnings=[f"{model} has too many training rows to look for in so few."])
        elif is_leak(overlap):
            run = _with_leak(run, model, overlap, is_its_own)
        if model.role == CANDIDATE:
            run = run.extended({"training_overlap": overlap._asdict()}, _drift_warnings(drift))
    return run


def is_leak(overlap: Overlap) -> bool:
    """Significantly beyond twice what duplicates explain, or halfway from that to all rows, and beyond 1%."""
    expected = overlap.expected_share
    limit = min(max(2 * expected, 0.01), (1 + expected) / 2)
    return overlap.n_known > 0 and bdtrc(overlap.n_known - 1, overlap.n_sampled, limit) < 1e-3


def _with_leak(run: RunInfo, model: PlannedModel, overlap: Overlap, is_its_own: bool) -> RunInfo:
    share = (
        f"about {overlap.n_known / overlap.n_sampled:.0%} of the dataset's rows, where duplicates would "
        f"explain {overlap.expected_share:.0%}"
    )
    if not is_its_own:
        warning = f"training.parquet holds {share}. Scores on rows that a model was trained on flatter it."
        return run.extended(warnings=[warning])
    finding = f"{model} was trained on {share}. That flatters it: judge on rows that it has not seen."
    return run.extended(doubts=[finding]) if model.role == CANDIDATE else run.extended(warnings=[finding])


def _drift_warnings(drift: dict[str, float]) -> list[str]:
    names = sorted((name for name in drift if drift[name] > _DRIFTED), key=lambda name: -drift[name])
    if not names:
        return []
    columns = listed([f"{name} ({drift[name]:.2f})" for name in names])
    return [f"These columns have drifted since training, by their population stability index: {columns}."]


def _kept_sketch(model: PlannedModel) -> TrainingSketch | None:
    if (path := model.source.training_sketch()) is None:
        return None
    try:
        return TrainingSketch.model_validate_json(path.read_bytes())
    except pydantic.ValidationError:
        raise DataError(
            f"{model} has a {path.name} that is damaged or too new. Upgrade, or register it again."
        ) from None


def _features(plan: ReplayPlan, model: PlannedModel) -> list[str]:
    """The dataset's plain columns that the model sees. Of logged predictions, all that it may have seen."""
    schema = plan.data.schema
    seen = plan.inputs(plan.sample(1), model).schema.names
    if model.source.logged_columns(schema):
        logged = {
            *plan.suite.hidden,
            *(schema.names[at] for at in _found(model.info.withheld, schema.names)),
        }
        seen = [name for name in schema.names if name not in logged]
    return [schema.names[at] for at in _found(seen, schema.names) if not pa.types.is_nested(schema.types[at])]


def _found(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    return [at for at in match_columns(wanted, names) if at is not None]


def _own_names(sketch: TrainingSketch, plan: ReplayPlan, model: PlannedModel) -> list[str] | None:
    """The sketch's columns as the dataset spells them."""
    names = plan.data.schema.names
    found = [names[at] for at in _found([column.name for column in sketch.columns], names)]
    found = found if sketch.named else _features(plan, model)
    return found if len(found) == len(sketch.columns) else None


def _sketch_of(
    given: object, plan: ReplayPlan, request: ReplayRequest, folder: Path
) -> TrainingSketch | None:
    if isinstance(given, Dataset):
        return TrainingSketch.of_dataset(given)
    folder.mkdir()
    model = plan.models[0]
    if isinstance(given, DataFile):
        location = DatasetLocation(given.name, find_files(given))
    elif isinstance(given, str | os.PathLike):
        location = locate(given, is_training=True)
    else:
        location = locate_frame(given, folder)
    data = open_data(
        location, folder, model.source.column_kinds(), request.reading, model.source.conventions()
    )
    names = [data.schema.names[at] for at in _found(_features(plan, model), data.schema.names)]
    if not names and request.training_data is not None:
        raise DataError(f"The training data {location.given} has none of the candidate's plain columns.")
    return TrainingSketch.of(_frames(data, names), data.n_rows) if names else None


def _frames(data: ReplayData, names: Sequence[str]) -> Iterator[Frame]:
    return (as_frame(take_in(pa.Table.from_batches([batch]))) for batch in data.scan(names))
