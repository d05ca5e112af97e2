"""What a fitted model consists of, for the rest of the library. Users hold a `Model`, which wraps it."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.data.matrix import Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import add_by_batch
from boostgate.errors import DataError
from boostgate.learning import Booster, Ensemble
from boostgate.model import offsets as offset_rules
from boostgate.model.metadata import metadata_of
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.runtime.jit import read_only
from boostgate.runtime.threads import resolve_threads

_MAX_INTERACTION_BYTES = 2**33  # more would exhaust a laptop's memory before an error could be raised


@dataclasses.dataclass(eq=False, kw_only=True)
class ModelCore:
    """The parts of a model, and the steps from a user's rows to margins. It is never changed once made.

    A `matrix` holds the user's columns as the schema encodes them.
    """

    ensemble: Ensemble
    objective: Objective
    base_margin: np.ndarray
    schema: Schema
    classes: Any = None
    booster: Booster | None = None
    seed: int = 0
    columns: dict[str, Any] = dataclasses.field(default_factory=dict)
    has_offset: bool = False  # as values, or as a column

    def __post_init__(self) -> None:
        self.base_margin = read_only(np.array(self.base_margin, np.float64).reshape(self.objective.n_outputs))
        self.classes = None if self.classes is None else tuple(map(_plain_label, self.classes))
        self.seed = int(self.seed)
        columns = {
            role: tuple(name) if isinstance(name, list) else name
            for role, name in self.columns.items()
            if name is not None
        }
        if isinstance(columns.get("offset"), offset_rules.Exposure):
            columns["exposure"] = str(columns.pop("offset"))
        self.columns = columns
        self.has_offset = self.has_offset or "offset" in columns

    def replace(self, **changes: Any) -> ModelCore:
        return dataclasses.replace(self, **changes)

    def metadata(self) -> dict[str, Any]:
        return metadata_of(self)

    def base_prediction(self) -> Predictions:
        """One row's worth, which shows the kind and shape of what `predict` gives."""
        return self.objective.predictions_of_margins(self.base_margin[:, None].copy())

    def output_names(self) -> Sequence[Any]:
        n_outputs = self.objective.n_outputs
        targets = offset_rules.as_names(self.columns.get("target"))
        choices = (self.classes, getattr(self.objective, "quantiles", None), targets)
        return next((names for names in choices if len(names or ()) == n_outputs), None) or range(n_outputs)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """The classes as an array that keeps each label's type and value."""
        classes = self.classes or ()
        labels = np.array(classes)
        is_exact = labels.dtype.kind != "U" and labels.tolist() == list(classes)
        return labels if is_exact else np.array(classes, object)

    @property
    def offset_columns(self) -> offset_rules.Names:
        if "exposure" in self.columns:
            return offset_rules.Exposure(self.columns["exposure"])
        return self.columns.get("offset", () if self.has_offset else None)

    def encode(self, X: Any) -> Matrix:
        return self.schema.encode(X)

    def offsets(self, X: Any, offset: Any, matrix: Matrix) -> np.ndarray | None:
        shape = (matrix.shape[0], len(self.base_margin))
        return offset_rules.for_rows(X, offset, self.offset_columns, shape)

    def margins(self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int) -> np.ndarray:
        """(outputs, rows), for offsets of shape (rows,) or (rows, outputs)."""
        margins = self._first_margins(matrix, offsets)
        add_by_batch(self.ensemble.add_margins, matrix, margins, n_threads)
        return margins

    def shap_values(self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int | None) -> np.ndarray:
        shap = np.zeros((matrix.shape[0], len(self.base_margin), matrix.shape[1] + 1))
        shap[:, :, -1] = self._first_margins(matrix, offsets).T
        self.ensemble.add_shap_values(matrix, shap, resolve_threads(n_threads))
        return shap

    def interaction_values(
        self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int | None
    ) -> np.ndarray:
        shape = (matrix.shape[0], len(self.base_margin), matrix.shape[1] + 1, matrix.shape[1] + 1)
        size = 8 * math.prod(shape)
        if size > _MAX_INTERACTION_BYTES:
            raise DataError(
                f"The interaction values would take {size / 2**30:,.1f} GiB, and the limit is "
                f"{_MAX_INTERACTION_BYTES >> 30} GiB. "
                f"Explain at most {_MAX_INTERACTION_BYTES * shape[0] // size:,} rows at a time."
            )
        shap = np.zeros(shape)
        shap[:, :, -1, -1] = self._first_margins(matrix, offsets).T
        self.ensemble.add_interaction_values(matrix, shap, resolve_threads(n_threads))
        return shap

    def _first_margins(self, matrix: Matrix, offsets: np.ndarray | None) -> np.ndarray:
        margins = np.empty((len(self.base_margin), matrix.shape[0]))
        margins[:] = self.base_margin[:, None]
        if offsets is not None:
            margins += offsets.T
        return margins


def _plain_label(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label
