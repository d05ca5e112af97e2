"""What the gate asks of a model, wherever it comes from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import pyarrow as pa

from boostgate.data.schema import Conventions
from boostgate.errors import ParameterError

SEED = 42


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model. The last three fields are known only once it has loaded."""

    label: str
    columns: Sequence[str] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    role: str = "candidate"
    withheld: Sequence[str] = ()  # logged predictions, which it gets only if it names them
    probabilities: bool = False  # whether its estimator is asked for them too
    classes: Sequence[Any] | None = None
    is_positional: bool = False  # nothing says which columns it takes, and it goes by their order


@dataclass(frozen=True)
class ModelTraits:
    """What only the loaded model can tell."""

    classes: tuple[Any, ...] | None = None
    has_probabilities: bool = False
    feature_names: tuple[str, ...] | None = None  # as it was fitted
    text_is_categorical: bool = False
    categorical: tuple[str, ...] = ()
    coded: tuple[str, ...] = ()  # categorical features of which it knows only the codes
    inner_names: tuple[str, ...] = ()  # of a pipeline's last step, where its first knows none
    is_positional: bool = False  # an estimator that was fitted on several unnamed columns
    purpose: Mapping[str, Any] = field(default_factory=dict)  # metadata that its files don't state
    has_interval: bool = False  # a `predict_interval` that takes the coverage
    unmet_requirements: tuple[str, ...] = ()
    # Of a boostgate model: its schema and its record of training rows, as its file holds them.
    training: tuple[Any, Any, Any] | None = None


@dataclass(frozen=True)
class InputLayout:
    """What must be known of the whole dataset, so that a column has the same type in every batch."""

    categories: Mapping[str, pa.Array] = field(default_factory=dict)
    with_nulls: frozenset[str] = frozenset()
    probabilities: bool = False
    band_levels: tuple[float, ...] = ()


class ModelOutputs(NamedTuple):
    """What a model returned for a batch."""

    served: Any  # what its users get
    probabilities: Any = None  # of its estimator's `predict_proba`, if the layout asks for them
    bands: Sequence[Any] | None = None  # of its `predict_interval`, for each level of the layout


class CastError(Exception):
    def __init__(self, column: str, row: int | None, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, row, problem


class ModelFailure(Exception):
    """The text completes a sentence that begins with the model's name."""

    def __init__(self, what: str, detail: str = "", traceback: str = "") -> None:
        super().__init__(what)
        self.what, self.detail, self.traceback = what, detail, traceback


class ModelDied(ModelFailure):
    pass


class ModelHung(ModelFailure):
    pass


class RunningModel(Protocol):
    """Requests are answered in order, while the caller goes on. A future raises ModelFailure or CastError."""

    loaded: Future[ModelTraits]

    def arrange(self, layout: InputLayout) -> object:
        """Comes before the first rows."""

    def predict(self, rows: pa.RecordBatch, first_row: int, seed: int | None) -> Future[ModelOutputs]: ...

    def time_call(self, rows: pa.RecordBatch, first_row: int) -> Future[float]:
        """The seconds that its users would wait for these rows."""

    def close(self) -> None: ...


class ModelSource(ABC):
    """Where a model comes from: a value that can be sent to another machine. Only `start` runs its code."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What messages call it."""

    @property
    def identity(self) -> str | None:
        """What stands for this one model in any run: a registry version, or the hash of a file."""
        return None

    def on_frame(self, frame: Any) -> Self:
        """The source, for a holdout that the caller gave as this pandas frame."""
        return self

    def fetched(self, folder: Path) -> Self:
        """The source with its files on this machine. `folder` doesn't exist yet, and lasts for the run."""
        return self

    def in_own_environment(self) -> Self:
        """The source, to be run with the packages that it asks for, if it can name any."""
        return self

    def logged_columns(self, schema: pa.Schema) -> tuple[str, ...]:
        """The dataset's columns that are its predictions, and so no other model's features."""
        return ()

    def n_bytes(self) -> int | None:
        return None

    def training_sketch(self) -> Path | None:
        """The file that release 2 kept of its training rows."""
        return None

    def fitted_input(self, rows: pa.RecordBatch, first_row: int, layout: InputLayout) -> Any:
        """These rows as the model that keeps a record of its training rows gets them."""
        return pa.Table.from_batches([rows])

    def column_kinds(self) -> dict[str, str]:
        """The columns that it takes as "text", "number" or "time", which a text file doesn't state."""
        return {}

    def conventions(self) -> Conventions:
        """How the text file that it was trained on wrote numbers and dates."""
        return Conventions()

    def info(self, schema: pa.Schema) -> ModelInfo:
        return ModelInfo(self.label)

    def applicable_params(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        if asked:
            raise ParameterError(f"{self.label} takes no parameters, and would ignore {min(asked)!r}.")
        return {}

    @abstractmethod
    def start(self, params: Mapping[str, Any], timeout: float) -> RunningModel:
        """Returns at once, while the model loads."""
