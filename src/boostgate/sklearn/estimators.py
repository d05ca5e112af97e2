"""The classifier, the regressor and the ranker."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from boostgate import metrics
from boostgate.data.dataset import Dataset
from boostgate.errors import DataError, ParameterError
from boostgate.predictions import TaskKind
from boostgate.sklearn.base import Estimator
from boostgate.sklearn.parameters import checked_keywords


def _gives_probabilities(classifier: BoostgateClassifier) -> bool:
    return getattr(classifier.objective, "name", classifier.objective) != "hinge"


@checked_keywords
@dataclass(kw_only=True, repr=False, eq=False)
class BoostgateClassifier(ClassifierMixin, Estimator):
    """Gradient boosting for two classes, many classes, or several labels of 0 and 1.

    A setting left at None is chosen to suit the data. `booster` is "gbtree", "gblinear", or a GBTree or
    GBLinear with further settings. With `early_stopping_rounds`, the last pair of `eval_set` picks the best
    round, or else `validation_fraction` of the rows. After `fit`, `model_` is the boostgate Model.
    """

    class_weight: Any = None

    _tasks = (
        TaskKind.BINARY_CLASSIFICATION,
        TaskKind.MULTICLASS_CLASSIFICATION,
        TaskKind.MULTILABEL_CLASSIFICATION,
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
        eval_offset: Any = None,
        init_model: Any = None,
    ) -> Self:
        X, y = self._features(X, reset=True), self._labels(y, warn=True)
        check_classification_targets(y)
        classes = np.unique(y)
        if y.ndim == 1 and len(classes) == 1 and init_model is None:
            raise DataError(f"y has only one class, {classes.tolist()[0]!r}. Add rows of another.")
        self._train(
            self._dataset(X, y, sample_weight, offset=offset),
            self._eval_sets(eval_set, eval_sample_weight, offsets=eval_offset),
            "softmax" if y.ndim == 1 and len(classes) > 2 else "logistic",
            init_model,
            classes=classes.tolist() if y.ndim == 1 else None,
        )
        known = self.model_.classes
        if known is None:
            self.classes_ = np.arange(y.shape[1])
        else:  # a warm start keeps its own classes, and their order
            self.classes_ = classes if classes.tolist() == list(known) else self.model_._labels
        self._label_type = y.dtype
        return self

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        predictions = self._predictions(X, offset)
        if self.model_.classes is None:
            return (predictions.output > 0.5).astype(self._label_type)
        return self.classes_[predictions.class_index().values]

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        output = self._predictions(X, offset).output
        return np.hstack([1 - output, output]) if output.shape[1] == 1 else output

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        margins = self._predictions(X, offset, raw=True).values
        is_softmax_of_two = margins.ndim == 2 and len(self.model_.classes or ()) == 2
        return margins[:, 1] - margins[:, 0] if is_softmax_of_two else margins

    def _dataset(self, X: Any, y: np.ndarray, weight: Any, group: Any = None, offset: Any = None) -> Dataset:
        data = super()._dataset(X, y, weight, group, offset)
        if self.class_weight is not None:
            factors = compute_sample_weight(self.class_weight, y)
            data.weights = factors if data.weights is None else factors * data.weights
        return data


@checked_keywords
@dataclass(kw_only=True, repr=False, eq=False)
class BoostgateRegressor(RegressorMixin, Estimator):
    """Gradient boosting for one or several quantities. The parameters are as in `BoostgateClassifier`."""

    _tasks = (TaskKind.REGRESSION,)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
        eval_offset: Any = None,
        init_model: Any = None,
    ) -> Self:
        data = self._dataset(self._features(X, reset=True), self._labels(y), sample_weight, offset=offset)
        eval_sets = self._eval_sets(eval_set, eval_sample_weight, offsets=eval_offset)
        return self._train(data, eval_sets, "squared", init_model)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        return self._predictions(X, offset).values


@checked_keywords
@dataclass(kw_only=True, repr=False, eq=False)
class BoostgateRanker(Estimator):
    """LambdaRank. The parameters are as in `BoostgateClassifier`.

    Queries are given as `qid`, an id for each row, or as `group`: that, or the sizes of consecutive queries.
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
    ) -> Self:
        X, y = self._features(X, reset=True), self._labels(y)
        data = self._dataset(X, y, sample_weight, _either(qid, group))
        eval_sets = self._eval_sets(eval_set, eval_sample_weight, _either(eval_qid, eval_group))
        return self._train(data, eval_sets, "lambdarank", init_model)

    def predict(self, X: Any) -> np.ndarray:
        return self._predictions(X, None).values

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, group: Any = None
    ) -> float:
        """NDCG@10, averaged over the queries."""
        predictions = self._predictions(X, None)
        data = self._dataset(X, self._labels(y), sample_weight, _either(qid, group))
        return metrics.get("ndcg@10").compute(predictions, data.labels, data.weights, data.groups)

    def _dataset(self, X: Any, y: np.ndarray, weight: Any, group: Any = None, offset: Any = None) -> Dataset:
        if group is None:
            warnings.warn("No qid or group was given, so all rows count as one query.", stacklevel=3)
            group = [len(y)]
        sizes = np.asarray(group)
        if len(sizes) != len(y) and sizes.dtype.kind in "iuf" and sizes.sum() == len(y) and sizes.min() >= 0:
            group = np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))
        return super()._dataset(X, y, weight, group, offset)


def _either(qid: Any, group: Any) -> Any:
    if qid is not None and group is not None:
        raise ParameterError("Give the queries as qid or as group, not both.")
    return group if qid is None else qid
