"""The classifier, the regressor and the ranker."""

from __future__ import annotations

import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from boostgate import metrics, objectives
from boostgate.data.dataset import Dataset
from boostgate.errors import DataError, ParameterError
from boostgate.evaluation.results import History
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.predictions import Predictions, TaskKind
from boostgate.sklearn.base import Estimator
from boostgate.sklearn.fitting import Rows
from boostgate.sklearn.lacking import is_same
from boostgate.sklearn.parameters import Settings, any_spelling


def _gives_probabilities(classifier: BoostgateClassifier) -> bool:
    objective = classifier.model_.objective if hasattr(classifier, "model_") else classifier.objective
    return getattr(objective, "name", objective) not in ("hinge", "binary:hinge")


@any_spelling
@dataclass(kw_only=True, repr=False, eq=False)
class BoostgateClassifier(ClassifierMixin, Estimator):
    """Gradient boosting for two classes, many classes, or several labels of 0 and 1.

    A setting left at None is chosen to suit the data. Every setting of GBTree and GBLinear is a parameter,
    under its own name and under XGBoost's and LightGBM's. With `early_stopping_rounds`, the last pair of
    `eval_set` picks the best round, or else `validation_fraction` of the rows. After `fit`, `model_` is the
    boostgate Model.

    Example:
        ```python
        classifier = BoostgateClassifier(class_weight="balanced").fit(X, y)
        classifier.predict_proba(X_new)[:, 1]
        ```
    """

    class_weight: Any = None
    scale_pos_weight: float | None = None
    is_unbalance: bool | None = None

    _tasks = (
        TaskKind.BINARY_CLASSIFICATION,
        TaskKind.MULTICLASS_CLASSIFICATION,
        TaskKind.MULTILABEL_CLASSIFICATION,
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any, offset: Any = None, **keywords: Any) -> np.ndarray:
        """Each row's class. `keywords` are those of XGBoost's and LightGBM's `predict`."""
        return self._predict(X, offset, keywords, self._as_labels)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any, offset: Any = None, **keywords: Any) -> np.ndarray:
        """A column of probabilities for each of `classes_`."""
        return self._predict(X, offset, keywords, _for_each_class)

    @available_if(_gives_probabilities)
    def predict_set(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> np.ndarray:
        """Booleans for each of `classes_`: those among which a row's class is, as in `Model.predict_set`."""
        offset, X = self._output(offset, {}).offset, self._features(X)
        return self.model_.predict_set(X, coverage, offset=offset, n_threads=self._n_threads())

    def decision_function(self, X: Any, offset: Any = None, **keywords: Any) -> np.ndarray:
        """The margins. For two classes, that of the second."""
        margins = self._output(offset, keywords).margins(self._features(X)).values
        is_softmax_of_two = margins.ndim == 2 and len(self.model_.classes or ()) == 2
        return margins[:, 1] - margins[:, 0] if is_softmax_of_two else margins

    def _as_labels(self, predictions: Predictions) -> np.ndarray:
        if self.model_.objective.task_kind == TaskKind.MULTILABEL_CLASSIFICATION:
            return (predictions.output > 0.5).astype(self._label_type)
        return self.classes_[predictions.class_index().values]

    def _training_labels(self, y: Any) -> np.ndarray:
        y = self._labels(y, warn=True)
        check_classification_targets(y)
        return y

    def _task(self, settings: Settings, y: np.ndarray, start: Model | None) -> tuple[Objective, Any]:
        if y.ndim == 2:
            return self._objective(settings, "logistic", start), None
        classes = np.unique(y).tolist()
        if len(classes) == 1 and start is None:
            raise DataError(f"y has only one class, {classes[0]!r}. Add rows of another.")
        objective = self._objective(settings, "softmax" if len(classes) > 2 else "logistic", start)
        if len(classes) > 2 and is_same(settings.get("objective"), "binary:logistic"):  # XGBoost's default
            objective = objectives.get("softmax")
        return objective, classes

    def _hold(self, model: Model, history: History, y: np.ndarray | None = None) -> None:
        super()._hold(model, history)
        self._label_type = np.dtype(np.int64) if y is None else y.dtype
        if model.classes is None:
            self.classes_: np.ndarray = np.arange(max(2, model.objective.n_outputs))
        else:  # a warm start keeps its own classes, and their order
            seen = np.unique(() if y is None else y)
            self.classes_ = seen if seen.tolist() == list(model.classes) else model.core.labels


def _for_each_class(probabilities: Predictions) -> np.ndarray:
    output = probabilities.output
    return np.hstack([1 - output, output]) if output.shape[1] == 1 else output


@any_spelling
@dataclass(kw_only=True, repr=False, eq=False)
class BoostgateRegressor(RegressorMixin, Estimator):
    """Gradient boosting for one or several quantities. The parameters are as in `BoostgateClassifier`.

    Example:
        ```python
        regressor = BoostgateRegressor(objective="poisson").fit(X, claims, offset=np.log(years))
        regressor.predict(X_new, offset=0)  # claims in a year
        ```
    """

    _tasks = (TaskKind.REGRESSION,)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any, offset: Any = None, **keywords: Any) -> np.ndarray:
        """Each row's value. `keywords` are those of XGBoost's and LightGBM's `predict`."""
        return self._predict(X, offset, keywords)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> np.ndarray:
        """The low and high end for each row, as in `Model.predict_interval`."""
        offset, X = self._output(offset, {}).offset, self._features(X)
        return self.model_.predict_interval(X, coverage, offset=offset, n_threads=self._n_threads())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for survival the concordance."""
        predictions = self._output(None, {}).predictions(self._features(X))
        if self.model_.objective.label_column_roles():
            return metrics.get("concordance").compute(predictions, self._labels(y), sample_weight)
        return float(r2_score(y, predictions.values, sample_weight=sample_weight))

    def _labels(self, y: Any, warn: bool = False) -> np.ndarray:
        y = super()._labels(y, warn)
        if y.ndim == 1 and is_same(self._settings().get("objective"), "survival:cox"):
            return np.column_stack([np.abs(y), y > 0])  # XGBoost marks a censored time by a minus sign
        return y

    def _task(self, settings: Settings, y: np.ndarray, start: Model | None) -> tuple[Objective, Any]:
        return self._objective(settings, "squared", start), None

    def _can_train(self, objective: Objective, settings: Settings) -> bool:
        # The peers' regressors fit shares with these.
        shares = ("reg:logistic", "binary:logistic", "cross_entropy", "xentropy", "binary")
        return settings.get("objective") in shares or super()._can_train(objective, settings)

    def _can_hold(self, model: Model) -> bool:
        return (model.objective.name == "logistic" and model.classes is None) or super()._can_hold(model)

    def _hold(self, model: Model, history: History, y: np.ndarray | None = None) -> None:
        super()._hold(model if model.classes is None else Model(model.core.replace(classes=None)), history)


@any_spelling
@dataclass(kw_only=True, repr=False, eq=False)
class BoostgateRanker(Estimator):
    """LambdaRank. The parameters are as in `BoostgateClassifier`.

    Queries are given as `qid`, an id for each row, or as `group`: that, or the sizes of consecutive queries.
    A frame may hold them in a column "qid". A weight is for a row, or for a query.

    Example:
        ```python
        scores = BoostgateRanker().fit(X, relevance, qid=search_ids).predict(X_new)
        ```
    """

    _tasks = (TaskKind.RANKING,)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
        eval_qid: Any = None,
        eval_group: Any = None,
        init_model: Any = None,
        **keywords: Any,
    ) -> Self:
        """`keywords` are those of the other estimators' `fit`, and of XGBoost's and LightGBM's."""
        keywords |= {"group": _either(qid, group), "eval_group": _either(eval_qid, eval_group)}
        keywords |= {"eval_set": eval_set, "eval_sample_weight": eval_sample_weight, "init_model": init_model}
        return self._fit(X, y, sample_weight, keywords)

    def predict(self, X: Any, **keywords: Any) -> np.ndarray:
        """Each row's score. `keywords` are those of XGBoost's and LightGBM's `predict`."""
        return self._predict(X, None, keywords)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, group: Any = None
    ) -> float:
        """NDCG@10, averaged over the queries."""
        predictions = self._output(None, {}).predictions(self._features(X))
        data = self._dataset(Rows(X, y, sample_weight, _either(qid, group)))
        return metrics.get("ndcg@10").compute(predictions, data.labels, data.weights, data.groups)

    def _task(self, settings: Settings, y: np.ndarray, start: Model | None) -> tuple[Objective, Any]:
        return self._objective(settings, "lambdarank", start), None

    def _dataset(self, rows: Rows, categorical: Any = None) -> Dataset:
        n_rows, group = len(self._labels(rows.y)), rows.group
        if group is None and "qid" in list(getattr(rows.X, "columns", ())):
            group = "qid"
        elif group is None:
            warnings.warn("No qid or group was given, so all rows count as one query.", stacklevel=4)
            group = [n_rows]
        sizes = np.asarray(group)
        if sizes.dtype.kind in "iuf" and len(sizes) != n_rows and sizes.sum() == n_rows and sizes.min() >= 0:
            group = np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))
        weight = None if rows.weight is None else np.asarray(rows.weight)
        if weight is not None and rows.group is not None and weight.ndim == 1:
            _, firsts, queries = np.unique(group, return_index=True, return_inverse=True)
            if len(weight) == len(firsts) != n_rows:  # XGBoost's way, in the order that the queries appear
                weight = weight[firsts.argsort().argsort()[queries]]
        return super()._dataset(dataclasses.replace(rows, group=group, weight=weight), categorical)


def _either(qid: Any, group: Any) -> Any:
    if qid is not None and group is not None:
        raise ParameterError("Give the queries as qid or as group, not both.")
    return group if qid is None else qid
