"""Our SHAP values in the form that the `shap` package plots."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.data.frames import Frame, take_in
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import FeatureKind
from boostgate.errors import ParameterError, import_extra
from boostgate.model.dependence import shown_column
from boostgate.model.explanations import shap_values
from boostgate.model.model import model_of
from boostgate.support.parameters import check_choice

shap = import_extra("shap", "shap")

__all__ = ["TreeExplainer"]

_YEAR_SECONDS = 365.2425 * 86_400
_OUTPUTS = {"raw": "margin", "probability": "prediction", "prediction": "prediction"}
_PERTURBATIONS = ("auto", "interventional", "tree_path_dependent")


class TreeExplainer:
    """Stands in for `shap.TreeExplainer`, for a Model or a fitted estimator, a linear one too.

    Shapes are that package's: (rows, features), with the outputs last if there are several. The features
    stand in the order that they have in `X`.

    Args:
        model: What to explain.
        data: Background rows, or a `shap.maskers.Independent` of them. All of them are used.
        model_output: "raw" for the margin. "probability" or "prediction" for the units of `predict`.
        feature_perturbation: "interventional" needs `data`, and "tree_path_dependent" leaves it out.
        feature_names: Others than the model's, for the plots.

    Attributes:
        expected_value: What the values are counted from, without offsets.

    Example:
        ```python
        explanation = TreeExplainer(model, X[:100], model_output="probability")(X)
        shap.plots.waterfall(explanation[0])
        ```
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: Any = None,
    ) -> None:
        check_choice("model_output", model_output, _OUTPUTS)
        check_choice("feature_perturbation", feature_perturbation, _PERTURBATIONS)
        if feature_perturbation == "interventional" and data is None:
            raise ParameterError("feature_perturbation='interventional' needs background rows, as data.")
        self.model, self._output = model_of(model), _OUTPUTS[model_output]
        self._background = None if feature_perturbation == "tree_path_dependent" else _rows_of(data)
        n_features = len(self.model.feature_names)
        self._names = list(self.model.feature_names if feature_names is None else feature_names)
        if len(self._names) != n_features:
            raise ParameterError(f"feature_names has {len(self._names)} names for {n_features} features.")
        if self._background is None:
            any_row: Matrix = DenseMatrix(np.full((1, n_features), np.nan))
        else:
            any_row = self.model.core.encode(self._background)
            any_row = any_row.take(np.arange(min(1, any_row.shape[0])))
        self.expected_value = _outputs_last(self._values(any_row, None)[:, :, -1])[0]

    def __call__(
        self, X: Any, interactions: bool = False, check_additivity: bool = True, offset: Any = None
    ) -> Any:
        """A `shap.Explanation`. The values are exact, so `check_additivity` has nothing to do."""
        matrix, order = self.model.core.encode(X), self._order(X)
        values, bias = self._explain(X, matrix, offset, interactions)
        data = (matrix if isinstance(matrix, DenseMatrix) else matrix.densified()).values.astype(np.float64)
        for at, feature in enumerate(self.model.core.schema.features):
            if feature.kind is FeatureKind.TIME:  # the package draws only numbers, and years can be read
                data[:, at] = 1970 + data[:, at] / _YEAR_SECONDS
        shown, names = self._shown(data, matrix), [str(name) for name in self.model.core.output_names()]
        return shap.Explanation(
            values,
            base_values=bias,
            data=data[:, order],
            display_data=None if shown is None else shown[:, order],
            feature_names=[self._names[at] for at in order],
            output_names=names if len(names) > 1 else None,
        )

    def shap_values(self, X: Any, check_additivity: bool = True) -> np.ndarray:
        """The values as a bare array."""
        offset = 0 if self._output == "margin" else None  # it changes only the bias of a margin
        return self._explain(X, self.model.core.encode(X), offset, interactions=False)[0]

    def shap_interaction_values(self, X: Any) -> np.ndarray:
        """The same, split among pairs of features: (rows, features, features)."""
        return self._explain(X, self.model.core.encode(X), 0, interactions=True)[0]

    def _explain(
        self, X: Any, matrix: Matrix, offset: Any, interactions: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        offsets, order = self.model.core.offsets(X, offset, matrix), self._order(X)
        if interactions:
            if self._background is not None or self._output != "margin":
                raise ParameterError("Interaction values are of the margin. Leave out data and model_output.")
            pairs = self.model.core.interaction_values(matrix, offsets, None)
            return _outputs_last(pairs[:, :, order[:, None], order]), _outputs_last(pairs[:, :, -1, -1])
        values = self._values(matrix, offsets)
        return _outputs_last(values[:, :, order]), _outputs_last(values[:, :, -1])

    def _values(self, matrix: Matrix, offsets: np.ndarray | None) -> np.ndarray:
        return shap_values(self.model.core, matrix, offsets, self._background, self._output, None)

    def _order(self, X: Any) -> np.ndarray:
        """The package's older plots take the values and `X` apart, and match their columns by position."""
        if hasattr(X, "columns") and isinstance(frame := take_in(X), Frame):
            return np.argsort(self.model.core.schema.positions_in(frame.names, frame.named))
        return np.arange(len(self._names))

    def _shown(self, data: np.ndarray, matrix: Matrix) -> np.ndarray | None:
        """The data with categories by name, if there are any."""
        if np.all(self.model.core.schema.n_categories < 0):
            return None
        shown = data.astype(object)
        for at in np.flatnonzero(self.model.core.schema.n_categories >= 0).tolist():
            feature, codes = shown_column(self.model.core.schema, matrix, at)
            names = np.array([*map(str, feature.categories), "missing"], object)
            shown[:, at] = names[np.nan_to_num(codes, nan=-1).astype(np.intp)]
        return shown


def _rows_of(data: Any) -> Any:
    if not isinstance(data, shap.maskers.Independent):
        return data
    names = getattr(data, "feature_names", None)
    return data.data if names is None else dict(zip(names, data.data.T, strict=True))


def _outputs_last(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else np.moveaxis(values, 1, -1)
