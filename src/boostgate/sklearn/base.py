"""What the three estimators share."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from boostgate import objectives
from boostgate.callbacks import Log
from boostgate.data.dataset import Dataset
from boostgate.data.vectors import read_labels
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.evaluator import EvalSet, Evaluator
from boostgate.learning import DataShape
from boostgate.linear.weights import LinearWeights
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions, TaskKind
from boostgate.sklearn.parameters import Parameters, refuse_unknown
from boostgate.support.parameters import check_integer
from boostgate.training.folds import holdout
from boostgate.training.loop import train
from boostgate.training.task import choose_task
from boostgate.tree.booster import GBTree

_MAX_PACED_RATE = 0.3


class Estimator(Parameters, BaseEstimator):
    _tasks: tuple[TaskKind, ...]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def set_params(self, **parameters: Any) -> Self:
        refuse_unknown((name.partition("__")[0] for name in parameters), self)
        return super().set_params(**parameters)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain, or of what `importance_type` names."""
        check_is_fitted(self)
        values = np.array(list(self.model_.importances(self.importance_type).values()))  # type: ignore[arg-type]
        return values / (values.sum() or 1.0)

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        """`history_` by eval set and metric, as XGBoost and LightGBM give it."""
        check_is_fitted(self)
        results: dict[str, dict[str, list[float]]] = {}
        for (eval_set, metric), values in self.history_.curves().items():
            results.setdefault(eval_set, {})[metric] = values.tolist()
        return results

    @property
    def coef_(self) -> np.ndarray:
        """Of a linear booster: (columns,), or (outputs, columns). Each category has a column."""
        coefficients = self._linear_weights("coef_").coefficients
        return coefficients[0] if len(coefficients) == 1 and not is_classifier(self) else coefficients

    @property
    def intercept_(self) -> np.ndarray:
        intercept = self._linear_weights("intercept_").bias + self.model_.base_margin
        return intercept[0] if len(intercept) == 1 and not is_classifier(self) else intercept

    def _linear_weights(self, attribute: str) -> LinearWeights:
        check_is_fitted(self)
        if not isinstance(self.model_._ensemble, LinearWeights):
            raise AttributeError(f"Only the linear booster has {attribute}.")
        return self.model_._ensemble

    def apply(self, X: Any) -> np.ndarray:
        """(rows, trees): the leaf at which each row ends."""
        X = self._features(X)
        return self.model_.leaf_indices(X, self._n_threads())

    def _features(self, X: Any, reset: bool = False) -> Any:
        """Frames stay as they are, so that categories survive and columns are matched by name."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            return validate_data(self, X, skip_check_array=True) if reset else X
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "estimator": self}
        X = check_array(X, dtype=object if isinstance(X, list) and _holds_text(X) else None, **options)
        if X.dtype == object and not _holds_text(X):
            X = X.astype(np.float64)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _labels(self, y: Any, warn: bool = False) -> np.ndarray:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, estimator=self)
        read_labels(y, len(y))  # names the rows where one is missing
        return column_or_1d(y, warn=warn) if y.ndim == 2 and y.shape[1] == 1 else y

    def _dataset(self, X: Any, y: np.ndarray, weight: Any, group: Any = None, offset: Any = None) -> Dataset:
        if weight is not None:
            weight = check_array(weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            if not weight.any():
                raise DataError("Every weight is zero, so no row is left. Give some rows a positive weight.")
        return Dataset(X, y, weight, group, offset, self.categorical_features)

    def _eval_sets(self, pairs: Any, weights: Any, groups: Any = None, offsets: Any = None) -> list[Dataset]:
        pairs = [] if pairs is None else [pairs] if _is_one_pair(pairs) else list(pairs)
        extras = [[None] * len(pairs) if extra is None else extra for extra in (weights, groups, offsets)]
        if any(len(pair) != 2 for pair in pairs) or any(len(extra) != len(pairs) for extra in extras):
            raise ParameterError(
                "eval_set is a list of (X, y) pairs, and their weights, groups and offsets are lists as long."
            )
        return [
            self._dataset(X, self._labels(y), *extra) for (X, y), *extra in zip(pairs, *extras, strict=True)
        ]

    def _train(
        self,
        data: Dataset,
        eval_sets: Sequence[Dataset],
        default_objective: str,
        init_model: Any,
        **options: Any,
    ) -> Self:
        init_model = getattr(init_model, "model_", init_model)
        objective = self._objective(default_objective, init_model)
        if self.early_stopping_rounds is not None and not eval_sets:
            kept, held_out = holdout(data, objective, self.validation_fraction, self._seed() or 0)
            data, eval_sets = data.take(kept), [data.take(held_out)]
        evaluator = self._evaluator() if eval_sets else Evaluator()
        self.model_: Model = train(
            data,
            objective,
            booster=self._booster() if init_model else self._paced(data, objective, options.get("classes")),
            n_rounds=self.n_estimators,
            eval_sets=[EvalSet(each, f"validation_{at}") for at, each in enumerate(eval_sets)][::-1],
            evaluator=evaluator,
            callbacks=[*(self.callbacks or ()), *([Log(int(self.verbose))] if self.verbose > 0 else ())],
            init_model=init_model,
            restore_best=self.early_stopping_rounds is not None or self.n_estimators is None,
            n_threads=self._n_threads(),
            seed=self._seed(),
            **options,
        )
        self.n_estimators_ = self.model_.n_rounds
        self.best_iteration_, self.best_score_ = evaluator.best_round, evaluator.best_value
        self.history_ = evaluator.history
        return self

    def _paced(self, data: Dataset, objective: Objective, classes: Any) -> Any:
        """The booster. If `n_estimators` is too few for the automatic learning rate, with a higher one."""
        booster = self._booster()
        if not isinstance(booster, GBTree) or booster.learning_rate is not None or self.n_estimators is None:
            return booster
        n_rows = data.n_rows if data.weights is None else np.count_nonzero(data.weights)
        shape = DataShape(int(n_rows), data.n_features, int((data._schema.n_categories >= 0).sum()))
        objective = choose_task(data, objective, classes=classes).objective
        automatic: Any = booster._resolved(shape, objective)
        distance = automatic.learning_rate * automatic._default_rounds(shape, objective, False)
        rate = min(distance / max(1, check_integer("n_estimators", self.n_estimators, 0)), _MAX_PACED_RATE)
        return dataclasses.replace(booster, learning_rate=rate) if rate > automatic.learning_rate else booster

    def _objective(self, default: str, init_model: Any) -> Objective:
        if self.objective is None and isinstance(init_model, Model):
            objective = init_model.objective
        else:
            objective = objectives.get(default if self.objective is None else self.objective)
        if objective.task_kind not in self._tasks:
            raise ParameterError(
                f"The objective {objective.name!r} is for {objective.task_kind.replace('_', ' ')}, "
                f"which {type(self).__name__} does not do."
            )
        return objective

    def _predictions(self, X: Any, offset: Any, raw: bool = False) -> Predictions:
        X = self._features(X)
        return (self.model_.predict_raw if raw else self.model_.predict)(X, offset, self._n_threads())


def _holds_text(rows: Any) -> bool:
    return any(isinstance(value, str) for value in np.asarray(rows, object).flat)


def _is_one_pair(given: Any) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], tuple)
