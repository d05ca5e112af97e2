"""Our SHAP values in the form that the `shap` package plots."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.data.frames import Frame, take_in
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import FeatureKind
from boostgate.errors import ParameterError, import_extra
from boostgate.model.dependence import shown_column
from boostgate.model.model import model_of

shap = import_extra("shap", "shap")

__all__ = ["TreeExplainer"]

_YEAR_SECONDS = 365.2425 * 86_400


class TreeExplainer:
    """Stands in for `shap.TreeExplainer`, for a Model or a fitted estimator, a linear one too.

    Shapes are that package's: (rows, features), with the outputs last if there are several. The features
    stand in the order that they have in `X`, and the values are those of the margin.

    Attributes:
        expected_value: The mean margin in training, without offsets.
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: Any = None,
    ) -> None:
        is_path_dependent = data is None and feature_perturbation in ("auto", "tree_path_dependent")
        if model_output != "raw" or not is_path_dependent:
            raise ParameterError(
                "TreeExplainer explains the margin by the training rows, so leave out data, model_output and "
                "feature_perturbation. Or use shap.Explainer(lambda X: model.predict(X).values, data)."
            )
        self.model = model_of(model)
        n_features = len(self.model.feature_names)
        self._names = list(self.model.feature_names if feature_names is None else feature_names)
        if len(self._names) != n_features:
            raise ParameterError(f"feature_names has {len(self._names)} names for {n_features} features.")
        bias = self.model.core.shap_values(DenseMatrix(np.full((1, n_features), np.nan)), None, 1)[:, :, -1]
        self.expected_value = _outputs_last(bias)[0]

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
        return self._explain(X, self.model.core.encode(X), 0, interactions=False)[0]

    def shap_interaction_values(self, X: Any) -> np.ndarray:
        """The same, split among pairs of features: (rows, features, features)."""
        return self._explain(X, self.model.core.encode(X), 0, interactions=True)[0]

    def _explain(
        self, X: Any, matrix: Matrix, offset: Any, interactions: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        offsets, order = self.model.core.offsets(X, offset, matrix), self._order(X)
        if interactions:
            pairs = self.model.core.interaction_values(matrix, offsets, None)
            return _outputs_last(pairs[:, :, order[:, None], order]), _outputs_last(pairs[:, :, -1, -1])
        values = self.model.core.shap_values(matrix, offsets, None)
        return _outputs_last(values[:, :, order]), _outputs_last(values[:, :, -1])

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


def _outputs_last(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else np.moveaxis(values, 1, -1)
