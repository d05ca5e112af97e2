"""What a fitted model consists of, for the rest of the library. Users hold a `Model`, which wraps it."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.data.derived.base import Derivation, Derived, add_row_terms, add_terms
from boostgate.data.matrix import Matrix
from boostgate.data.schema import Schema
from boostgate.data.streamed import add_by_batch
from boostgate.data.training_record import TrainingRecord
from boostgate.errors import DataError
from boostgate.evaluation.results import History
from boostgate.learning import Booster, Ensemble
from boostgate.model import derived as by_column
from boostgate.model import offsets as offset_rules
from boostgate.model.intervals import Calibration
from boostgate.model.metadata import metadata_of
from boostgate.model.survival import BaselineHazard
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions
from boostgate.runtime.jit import read_only
from boostgate.runtime.threads import resolve_threads

_MAX_INTERACTION_BYTES = 2**33  # more would exhaust a laptop's memory before an error could be raised


@dataclasses.dataclass(eq=False, kw_only=True)
class ModelCore:
    """The parts of a model, and the steps from a user's rows to margins. It is never changed once made.

    The `schema` encodes the user's columns as a `matrix`. The `derived` features extend its rows, the
    `ensemble` turns those into margins, and the `objective`'s link turns margins into predictions.
    """

    ensemble: Ensemble
    objective: Objective
    base_margin: np.ndarray
    schema: Schema
    derived: tuple[Derived, ...] = ()
    terms: tuple[Derived, ...] = ()  # derived features that are added to the margins as they are
    classes: Any = None
    booster: Booster | None = None
    seed: int = 0
    columns: dict[str, Any] = dataclasses.field(default_factory=dict)
    has_offset: bool = False  # as values, or as a column
    baseline_hazard: BaselineHazard | None = None
    calibration: Calibration | None = None
    history: History | None = None
    training_record: TrainingRecord | None = None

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

    @functools.cached_property
    def derivation(self) -> Derivation:
        return Derivation(self.schema, self.derived)

    def trimmed(self) -> ModelCore:
        """The same model, without the derived features and the categories that no prediction depends on."""
        ensemble, derivation = by_column.without_unused(self.ensemble, self.derivation)
        core = self.replace(ensemble=ensemble, derived=derivation.parts)
        schema = by_column.without_unused_categories(ensemble, derivation, self.terms)
        record = self.training_record
        if record is not None:  # its profile names categories by their codes
            columns = tuple(each for each in record.profile.columns if schema.n_categories[each.at])
            record = dataclasses.replace(record, profile=dataclasses.replace(record.profile, columns=columns))
        return core.replace(schema=schema, ensemble=core.ensemble_for(schema), training_record=record)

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

    @property
    def base_with_offset(self) -> np.ndarray:
        """What an offset is added to. In XGBoost's models it takes the place of the base margin."""
        rules = self.schema.peer_rules
        return np.zeros_like(self.base_margin) if rules and rules.offset_replaces_base else self.base_margin

    def ensemble_for(self, schema: Schema) -> Ensemble:
        """The ensemble for a schema with more categories, which count as missing, or none if unused."""
        before = self.derivation.extended_schema.n_categories
        after = np.append(schema.n_categories, before[len(schema) :])
        is_same = np.array_equal(before, after)
        return self.ensemble if is_same else self.ensemble.with_category_counts(before, after)

    def encode(self, X: Any) -> Matrix:
        return self.schema.encode(X)

    def offsets(self, X: Any, offset: Any, matrix: Matrix) -> np.ndarray | None:
        shape = (matrix.shape[0], len(self.base_margin))
        return offset_rules.for_rows(X, offset, self.offset_columns, shape)

    def margins(self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int) -> np.ndarray:
        """(outputs, rows), for offsets of shape (rows,) or (rows, outputs)."""
        margins = self._first_margins(matrix, offsets)
        add_terms(self.terms, matrix, self.schema, margins)
        if not self.derived:
            add_by_batch(self.ensemble.add_margins, matrix, margins, n_threads)
            return margins
        for rows, block in self.derivation.blocks(matrix):
            own = np.ascontiguousarray(margins[:, rows])
            self.ensemble.add_margins(block, own, n_threads)
            margins[:, rows] = own
        return margins

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        """For one encoded row, and margins of shape (outputs,)."""
        if self.terms:
            add_row_terms(self.terms, row, self.schema, margins)
        self.ensemble.add_row_margins(self.derivation.extend_row(row) if self.derived else row, margins)

    def leaf_indices(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        if not self.derived:
            return self.ensemble.leaf_indices(matrix, n_threads)
        blocks = self.derivation.blocks(matrix)
        return np.concatenate([self.ensemble.leaf_indices(block, n_threads) for _, block in blocks])

    def importances(self, kind: str) -> np.ndarray:
        return self.derivation.credited(self.ensemble.importances(kind, self.derivation.width))

    def monotone_directions(self, min_trees: int) -> np.ndarray:
        """1 or -1 for each column that so many trees split on, and only ever in that direction; else 0."""
        directions = self.ensemble.monotone_directions(self.derivation.width, min_trees)[: len(self.schema)]
        directions[[at for part in self.derived + self.terms for at in part.columns]] = 0
        return directions

    def shap_values(self, matrix: Matrix, offsets: np.ndarray | None, n_threads: int | None) -> np.ndarray:
        shap = np.zeros((matrix.shape[0], len(self.base_margin), matrix.shape[1] + 1))
        shap[:, :, -1] = self._first_margins(matrix, offsets).T
        self._credit_terms(matrix, shap)
        if self.derived:
            by_column.add_shap_values(
                self.ensemble, self.derivation, matrix, shap, resolve_threads(n_threads)
            )
        else:
            self.ensemble.add_shap_values(matrix, shap, resolve_threads(n_threads))
        return shap

    def shap_against(
        self,
        matrix: Matrix,
        offsets: np.ndarray | None,
        background: Matrix,
        weights: np.ndarray,
        n_threads: int,
    ) -> np.ndarray:
        """Interventional values, whose bias is the background's mean margin. Its `weights` sum to 1."""
        shap = np.zeros((matrix.shape[0], len(self.base_margin), matrix.shape[1] + 1))
        if self.derived:
            by_column.add_background_shap(
                self.ensemble, self.derivation, matrix, background, weights, shap, n_threads
            )
        else:
            self.ensemble.add_background_shap(matrix, background, weights, shap, n_threads)
        if self.terms:
            usual = np.zeros((background.shape[0], *shap.shape[1:]))
            self._credit_terms(background, usual)
            self._credit_terms(matrix, shap)
            shap -= np.einsum("r,rof->of", weights, usual)
        shap[:, :, -1] = (self.margins(background, None, n_threads) * weights).sum(axis=1)
        if offsets is not None:
            shap[:, :, -1] += self._first_margins(matrix, offsets).T - self.base_margin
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
        self._credit_terms(matrix, np.einsum("...ii->...i", shap))  # a view of the diagonal
        n_threads = resolve_threads(n_threads)
        if self.derived:
            by_column.add_interaction_values(self.ensemble, self.derivation, matrix, shap, n_threads)
        else:
            self.ensemble.add_interaction_values(matrix, shap, n_threads)
        return shap

    def _credit_terms(self, matrix: Matrix, shap: np.ndarray) -> None:
        """A term reads one column and is about 0 on average in training, so it is that column's share."""
        for term in self.terms:
            add_terms([term], matrix, self.schema, shap[:, :, term.columns[0]].T)

    def _first_margins(self, matrix: Matrix, offsets: np.ndarray | None) -> np.ndarray:
        margins = np.empty((len(self.base_margin), matrix.shape[0]))
        margins[:] = (self.base_margin if offsets is None else self.base_with_offset)[:, None]
        if offsets is not None:
            margins += offsets.T
        return margins


def _plain_label(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label
