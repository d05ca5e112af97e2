"""A fitted model."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from boostgate.data.matrix import Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import add_by_batch
from boostgate.errors import DataError, ParameterError, suggest
from boostgate.learning import Booster, Ensemble
from boostgate.model import dependence, storage, summary
from boostgate.model import offsets as offset_rules
from boostgate.model.metadata import metadata_of
from boostgate.objectives.base import Objective
from boostgate.predictions import PredictionKind, Predictions, TaskKind
from boostgate.runtime.jit import read_only
from boostgate.runtime.threads import resolve_threads
from boostgate.support.files import atomic_write
from boostgate.support.model_files import read_file, refusing

if TYPE_CHECKING:
    import pandas as pd

CLASS_TASKS = (TaskKind.BINARY_CLASSIFICATION, TaskKind.MULTICLASS_CLASSIFICATION)
_MAX_INTERACTION_BYTES = 2**33


class Model:
    """Trees or linear weights, with all that turns a user's rows into predictions.

    Get one from `train`, `load`, `from_xgboost` or `from_lightgbm`. It never changes, and any number of
    threads may use it at once.

    Attributes:
        objective: The loss and its link.
        classes: Your labels, sorted; for two, (negative, positive). None unless it classifies.
        booster: The settings of training, with the automatic ones filled in. Of an imported model, just
            its constraints, or None.
        base_margin: The margin of each output before the first round.
        columns: The target, weight, group, and offset or exposure columns, where training knew their names.
    """

    def __init__(
        self,
        *,
        ensemble: Ensemble,
        objective: Objective,
        base_margin: np.ndarray,
        schema: Schema,
        classes: Sequence[Any] | np.ndarray | None = None,
        booster: Booster | None = None,
        seed: int = 0,
        columns: Mapping[str, Any] | None = None,
        has_offset: bool = False,
    ) -> None:
        self._ensemble = ensemble
        self._schema = schema
        self.objective = objective
        self.base_margin = read_only(np.array(base_margin, np.float64).reshape(objective.n_outputs))
        self.classes = None if classes is None else tuple(map(_plain_label, classes))
        self.booster = booster
        self.seed = int(seed)
        self.columns = {
            role: tuple(name) if isinstance(name, list) else name
            for role, name in (columns or {}).items()
            if name is not None
        }
        if isinstance(self.columns.get("offset"), offset_rules.Exposure):
            self.columns["exposure"] = str(self.columns.pop("offset"))
        self._has_offset = has_offset or "offset" in self.columns  # as values, or as a column

    @property
    def n_rounds(self) -> int:
        """The rounds that it holds."""
        return self._ensemble.n_rounds

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._schema.names

    def predict(self, X: Any, offset: Any = None, n_threads: int | None = None) -> Predictions:
        """Values, probabilities or scores, as the objective says. `X` may also be a Dataset.

        `offset` is added to the margins: a number, one for each row, or a matrix (rows, outputs). Without
        it, a Dataset's own offsets are used, or the offset column of training if `X` has it.
        """
        return self.objective._transform_margins(self.predict_raw(X, offset, n_threads).output.T)

    def predict_raw(self, X: Any, offset: Any = None, n_threads: int | None = None) -> Predictions:
        """Margins, before the objective's link."""
        n_threads = resolve_threads(n_threads)
        matrix = self._encode(X)
        margins = self._margins(matrix, self._offsets(X, offset, matrix), n_threads)
        return Predictions(PredictionKind.MARGIN, margins.T)

    def predict_labels(self, X: Any, offset: Any = None, n_threads: int | None = None) -> np.ndarray:
        """Each row's likeliest class, as the user's own label. Multi-label: 0 or 1 for each output."""
        task = self.objective.task_kind
        if task not in (*CLASS_TASKS, TaskKind.MULTILABEL_CLASSIFICATION):
            raise ParameterError(f"The objective {self.objective.name!r} has no classes. Use predict.")
        predictions = self.predict(X, offset, n_threads)
        if task in CLASS_TASKS:
            indices = predictions.class_index().values
        else:
            each_label = Predictions(predictions.kind, predictions.output.ravel())
            indices = each_label.class_index().output.reshape(predictions.output.shape)
        return indices if self.classes is None else self._labels[indices]

    def predict_row(self, row: Any, offset: Any = None) -> np.ndarray:
        """What `predict` gives for one row, a dict or a 1-D array, in a few microseconds."""
        margins = self.base_margin.copy()
        if offset is not None or self._has_offset:
            margins += offset_rules.for_row(row, offset, self._offset_columns, len(margins))
        self._ensemble.add_row_margins(self._schema.encode_row(row), margins)
        return self.objective._transform_row(margins)

    def shap_values(self, X: Any, offset: Any = None, n_threads: int | None = None) -> np.ndarray:
        """Each feature's exact share of the margin: (rows, outputs, features + 1).

        The last entry is the bias, which is the mean margin in training plus the row's offset.
        """
        matrix = self._encode(X)
        return self._shap_values(matrix, self._offsets(X, offset, matrix), n_threads)

    def shap_interaction_values(self, X: Any, offset: Any = None, n_threads: int | None = None) -> np.ndarray:
        """Exact SHAP interaction values: (rows, outputs, features + 1, features + 1), with the bias last.

        Two features share their interaction equally, and the diagonal holds what is left of each. So a sum
        over the last axis gives `shap_values`.
        """
        matrix = self._encode(X)
        return self._interaction_values(matrix, self._offsets(X, offset, matrix), n_threads)

    def partial_dependence(
        self,
        X: Any,
        feature: str | int,
        *,
        grid: int | Iterable[Any] = 50,
        offset: Any = None,
        raw: bool = False,
        n_threads: int | None = None,
    ) -> pd.DataFrame:
        """The mean prediction over the rows of `X` if a feature had each of a number of values.

        The frame has a column of those values under the feature's name, then "prediction", or
        "prediction_NAME" for each class or quantile. A Dataset's weights count.

        Args:
            grid: The values, or how many to take from `X` at most. A missing value comes last if `X` has one.
            raw: Average the margins instead, as "margin".
        """
        return dependence.partial_dependence(self, X, feature, grid, offset, raw, n_threads)

    def importances(self, kind: Literal["gain", "split", "weight"] | None = None) -> dict[str, float]:
        """Every feature's importance, in the order of the features.

        Trees have "gain" (the default), the loss that a feature's splits removed, and "split", their number.
        A linear model has "weight": the absolute coefficients, summed over outputs and categories.
        """
        kinds = self._ensemble.importance_kinds
        if kind not in (None, *kinds):
            raise ParameterError(
                f"This model ({self._ensemble.kind}) has no importance {kind!r}. {suggest(kind, kinds)}"
            )
        values = self._ensemble.importances(kind or kinds[0], len(self._schema)).astype(np.float64)
        return dict(zip(self.feature_names, values.tolist(), strict=True))

    def coefficients(self) -> pd.DataFrame:
        """A linear model's weights in the features' own units: a row for each number or category."""
        return self._ensemble.coefficients_frame(self._schema, self.base_margin)

    def leaf_indices(self, X: Any, n_threads: int | None = None) -> np.ndarray:
        """(rows, trees): the `node` of `trees_frame` at which each row ends."""
        return self._ensemble.leaf_indices(self._encode(X), resolve_threads(n_threads))

    def trees_frame(self) -> pd.DataFrame:
        """A pandas frame with one row for each node of each tree."""
        return self._ensemble.trees_frame(self._schema)

    def first_rounds(self, n_rounds: int) -> Model:
        """The model as it was after that many rounds."""
        if not isinstance(n_rounds, int | np.integer) or not 0 <= n_rounds <= self.n_rounds:
            raise ParameterError(f"n_rounds is {n_rounds!r}. Give an integer from 0 to {self.n_rounds}.")
        return Model(**self._parts(ensemble=self._ensemble.first_rounds(n_rounds)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. It replaces an older one only once it is complete."""
        content = storage.to_bytes(**self._parts())
        with atomic_write(path) as file:
            file.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the file format, so that a pickle outlives changes to the private classes.
        code = self.objective if storage.needs_its_code(self.objective) else None
        return _from_bytes, (storage.to_bytes(**self._parts()), code)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    def _parts(self, **changes: Any) -> dict[str, Any]:
        public = ("objective", "base_margin", "classes", "booster", "seed", "columns")
        private = {"ensemble": self._ensemble, "schema": self._schema, "has_offset": self._has_offset}
        return private | {name: getattr(self, name) for name in public} | changes

    def _metadata(self) -> dict[str, Any]:
        return metadata_of(self)

    def _base_prediction(self) -> Predictions:
        """One row's worth, which shows the kind and shape of what `predict` gives."""
        return self.objective._transform_margins(self.base_margin[:, None].copy())

    def _output_names(self) -> Sequence[Any]:
        n_outputs = self.objective.n_outputs
        targets = offset_rules.as_names(self.columns.get("target"))
        choices = (self.classes, getattr(self.objective, "quantiles", None), targets)
        return next((names for names in choices if len(names or ()) == n_outputs), None) or range(n_outputs)

    # The user's columns meet the ensemble's features in the next four methods. A `matrix` holds the former.

    def _encode(self, X: Any) -> Matrix:
        return self._schema.encode(X)

    def _margins(self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int) -> np.ndarray:
        """(outputs, rows), for offsets of shape (rows,) or (rows, outputs)."""
        margins = self._start(matrix, offsets)
        add_by_batch(self._ensemble.add_margins, matrix, margins, n_threads)
        return margins

    def _shap_values(self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int | None) -> np.ndarray:
        shap = np.zeros((matrix.shape[0], len(self.base_margin), matrix.shape[1] + 1))
        shap[:, :, -1] = self._start(matrix, offsets).T
        self._ensemble.add_shap_values(matrix, shap, resolve_threads(n_threads))
        return shap

    def _interaction_values(
        self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int | None
    ) -> np.ndarray:
        shape = (matrix.shape[0], len(self.base_margin), matrix.shape[1] + 1, matrix.shape[1] + 1)
        if (size := 8 * math.prod(shape)) > _MAX_INTERACTION_BYTES:
            raise DataError(
                f"The interaction values would take {size / 2**30:,.1f} GiB, and the limit is "
                f"{_MAX_INTERACTION_BYTES >> 30} GiB. "
                f"Explain at most {_MAX_INTERACTION_BYTES * shape[0] // size:,} rows at a time."
            )
        shap = np.zeros(shape)
        shap[:, :, -1, -1] = self._start(matrix, offsets).T
        self._ensemble.add_interaction_values(matrix, shap, resolve_threads(n_threads))
        return shap

    def _start(self, matrix: Matrix, offsets: np.ndarray | None) -> np.ndarray:
        margins = np.empty((len(self.base_margin), matrix.shape[0]))
        margins[:] = self.base_margin[:, None]
        if offsets is not None:
            margins += offsets.T
        return margins

    def _offsets(self, X: Any, offset: Any, matrix: Matrix) -> np.ndarray | None:
        shape = (matrix.shape[0], len(self.base_margin))
        return offset_rules.for_rows(X, offset, self._offset_columns, shape)

    @property
    def _offset_columns(self) -> offset_rules.Names:
        if "exposure" in self.columns:
            return offset_rules.Exposure(self.columns["exposure"])
        return self.columns.get("offset", () if self._has_offset else None)

    @functools.cached_property
    def _labels(self) -> np.ndarray:
        """The classes as an array that keeps each label's type and value."""
        classes = self.classes or ()
        labels = np.array(classes)
        is_exact = labels.dtype.kind != "U" and labels.tolist() == list(classes)
        return labels if is_exact else np.array(classes, object)


def model_of(source: Any) -> Model:
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise ParameterError(f"Expected a Model or a fitted estimator, not {type(source).__name__}.")
    return model


def _plain_label(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def load(path: str | os.PathLike[str], objective: Objective | None = None) -> Model:
    """Read a file written by `Model.save`. Nothing in it is ever run as code.

    So a model that was trained with an objective of your own needs an instance of it as `objective`.
    """
    return _from_bytes(read_file(path), objective, repr(os.fspath(path)))


def _from_bytes(content: bytes, objective: Objective | None, source: str = "the pickled model") -> Model:
    """Pickles name this function, so it must stay here."""
    with refusing(source):
        return Model(**storage.from_bytes(content, objective))
