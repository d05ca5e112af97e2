"""Eval sets, and how their labels meet a metric."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from boostgate import metrics
from boostgate.data.dataset import Dataset, as_list
from boostgate.data.labels import distinct_labels, encode_labels, numeric_labels
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.base import Metric
from boostgate.predictions import PredictionKind, Predictions

Scorer = Callable[[Predictions], float]


@dataclass(frozen=True, eq=False)
class EvalSet:
    """Labelled rows to score while training.

    `classes` is for predictions that don't come from a Trainer: pass `model.classes` if these rows lack a
    class, or if the positive label is not the later one in sorted order. For `boostgate.dask.train`, the
    rows may be a Dask frame.
    """

    dataset: Dataset
    name: str | None = None
    _: KW_ONLY
    classes: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if not _holds_rows(self.dataset):
            raise ParameterError(
                f"An eval set holds a Dataset, not a {type(self.dataset).__name__}: EvalSet(Dataset(X, y))."
            )
        if not isinstance(self.name, str | None):
            raise ParameterError(f"The name of an eval set is text, not {self.name!r}.")
        if isinstance(self.dataset, Dataset) and self.dataset.labels is None:
            raise DataError("An eval set needs labels. Pass y to its Dataset.")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PreparedSet(EvalSet):
    """An eval set as a trainer hands it out. The fit has encoded its labels, and knows how to score it."""

    metric: Metric  # the objective's default
    bind: Callable[[Metric, Predictions], Scorer]
    # The metric that chooses the round in the place of a reported one. None: this set may not choose.
    choosing_metric: Callable[[Metric], Metric] | None


class WatchedSet(EvalSet):
    """An eval set that a fit scores, but never lets choose the round."""


def may_choose(eval_set: EvalSet) -> bool:
    """The training rows may not: their score improves for ever."""
    return not isinstance(eval_set, PreparedSet) or eval_set.choosing_metric is not None


def choosing_metric(eval_set: EvalSet, metric: Metric) -> Metric:
    if isinstance(eval_set, PreparedSet) and eval_set.choosing_metric is not None:
        return eval_set.choosing_metric(metric)
    return metric


def default_metric(eval_set: EvalSet, like: Predictions) -> Metric | None:
    if isinstance(eval_set, PreparedSet):
        return eval_set.metric
    match like.kind:
        case PredictionKind.VALUE:
            return metrics.get("rmse")
        case PredictionKind.RANK_SCORE:
            return metrics.get("ndcg@10")
        case PredictionKind.PROBABILITY:
            return metrics.get("mlogloss" if _n_classes(_labels(eval_set), like) > 2 else "logloss")
        case PredictionKind.MARGIN | PredictionKind.CLASS_INDEX:
            return None


def scorer_of(eval_set: EvalSet, metric: Metric, like: Predictions) -> Scorer:
    """A function that scores predictions of these rows. A wrong kind or shape is refused at once."""
    if isinstance(eval_set, PreparedSet):
        return eval_set.bind(metric, like)
    metric.check_scorable(like.kind, like.output.shape[1], local_dataset(eval_set).groups is not None)
    return bound_scorer(metric, like, _encoded_labels(eval_set, metric, like), eval_set.dataset, 1)


def local_dataset(eval_set: EvalSet) -> Dataset:
    if not isinstance(eval_set.dataset, Dataset):
        raise ParameterError("An eval set of a Dask frame is for boostgate.dask.train. Give a Dataset.")
    return eval_set.dataset


def _labels(eval_set: EvalSet) -> np.ndarray:
    labels = local_dataset(eval_set).labels
    assert labels is not None
    return labels


def _n_classes(labels: np.ndarray, like: Predictions) -> int:
    return 2 if labels.ndim == 2 else max(2, like.output.shape[1])


def _encoded_labels(eval_set: EvalSet, metric: Metric, like: Predictions) -> np.ndarray:
    """For predictions of any library, where no fit says what the classes are."""
    labels = _labels(eval_set)
    if eval_set.classes is not None:
        return encode_labels(labels, list(eval_set.classes))
    if metric.expected_prediction_kind in (PredictionKind.VALUE, PredictionKind.RANK_SCORE):
        return numeric_labels(labels)
    present, n_classes = distinct_labels(labels), _n_classes(labels, like)
    if like.kind is PredictionKind.CLASS_INDEX:
        n_classes = max(len(present), int(like.output.max(initial=1)) + 1)
    if labels.dtype.kind in "biuf" and labels.size and 0 <= labels.min() <= labels.max() <= n_classes - 1:
        return numeric_labels(labels)
    if len(present) == n_classes:
        return encode_labels(labels, present)
    if labels.dtype.kind in "biuf" and like.kind is PredictionKind.MARGIN:
        return numeric_labels(labels)
    raise DataError(
        f"The eval set has {len(present)} distinct labels, and the predictions have {n_classes} classes. "
        "Say which they are: EvalSet(dataset, classes=model.classes)."
    )


def bound_scorer(
    metric: Metric, like: Predictions, targets: np.ndarray, dataset: Dataset, n_threads: int
) -> Scorer:
    n_targets = 1 if targets.ndim == 1 else targets.shape[1]
    targets = targets.reshape(-1) if n_targets == 1 else targets.view()
    targets.flags.writeable = False

    @functools.cache
    def check(kind: PredictionKind, shape: tuple[int, int]) -> None:
        if shape[0] != len(targets):
            raise DataError(f"There are {shape[0]:,} predictions for an eval set of {len(targets):,} rows.")
        metric.check_scorable(kind, shape[1], dataset.groups is not None, n_targets)

    def scorer(predictions: Predictions) -> float:
        check(predictions.kind, predictions.output.shape)
        return score(predictions, n_threads)

    check(like.kind, like.output.shape)
    score = metric.bind_targets(targets, dataset.weights, dataset.groups)
    return scorer


def _holds_rows(given: Any) -> bool:
    return isinstance(given, Dataset) or hasattr(given, "__dask_graph__")


def named_sets(given: Any) -> list[EvalSet]:
    """The `eval_sets` of a fit, each wrapped and with a name."""
    listed = [given] if _holds_rows(given) else as_list(given)
    if not all(isinstance(each, EvalSet) or _holds_rows(each) for each in listed):
        raise ParameterError("eval_sets is a list such as [EvalSet(Dataset(X_valid, y_valid))].")
    sets = [each if isinstance(each, EvalSet) else EvalSet(each) for each in listed]
    kinds = [WatchedSet if isinstance(each, WatchedSet) else EvalSet for each in sets]
    named = zip(kinds, sets, distinct_names(sets), strict=True)
    return [kind(each.dataset, name) for kind, each, name in named]


def distinct_names(eval_sets: Sequence[EvalSet]) -> list[str]:
    """Each set's name. Unnamed ones become "valid", "valid_1", ..., passing over the names in use."""
    given = [eval_set.name for eval_set in eval_sets if eval_set.name is not None]
    if len(set(given)) < len(given):
        twice = next(name for name in given if given.count(name) > 1)
        raise ParameterError(f"Two eval sets are named {twice!r}. Give each a name of its own.")
    candidates = (f"valid_{number}" if number else "valid" for number in range(len(eval_sets)))
    free = (name for name in candidates if name not in given)
    return [next(free) if eval_set.name is None else eval_set.name for eval_set in eval_sets]
