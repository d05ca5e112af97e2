"""Weights by class, for the estimators and the command alike.

They multiply the rows' own weights in training. The dataset remembers them, so that the round is chosen on
scores that are weighted in the same way (`criterion.py`), while the scores that are reported are not.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostgate.data.dataset import Dataset
from boostgate.data.values import Lookup, plain
from boostgate.errors import ParameterError, suggest
from boostgate.predictions import TaskKind
from boostgate.support.parameters import check_number
from boostgate.training.task import Task


def weigh_classes(data: Dataset, task: Task, given: Any) -> Dataset:
    """`given` is None, "balanced", or weights by label; for several label columns, also a list of those."""
    if given is None:
        return data
    if task.classes is None and task.objective.task_kind != TaskKind.MULTILABEL_CLASSIFICATION:
        raise ParameterError(f"A class weight needs classes, and {task.objective.name!r} has none here.")
    targets = task.targets(data).values
    by_column = given if isinstance(given, list) else [given] * targets.shape[1]
    if len(by_column) != targets.shape[1]:
        raise ParameterError(
            f"There are {len(by_column)} class weights for {targets.shape[1]} label columns."
        )
    pairs = zip(by_column, targets.T, strict=True)
    factors = np.array([_factors(own, task.classes or (0, 1), column, data.weights) for own, column in pairs])
    weighted = copy.copy(data)
    weighted.weights = row_factors(factors, targets) * (1.0 if data.weights is None else data.weights)
    weighted.class_factors = factors if data.class_factors is None else factors * data.class_factors
    return weighted


def without_class_weights(data: Dataset, task: Task) -> Dataset:
    """Held-out rows of a weighted dataset, to be scored as the user gave them."""
    if data.class_factors is None or data.weights is None:
        return data
    factors = row_factors(data.class_factors, task.targets(data).values)
    plain_rows = copy.copy(data)
    plain_rows.weights, plain_rows.class_factors = data.weights / np.where(factors > 0, factors, 1), None
    return plain_rows


def row_factors(factors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For factors (label columns, classes) and encoded targets (rows, label columns)."""
    return factors[np.arange(len(factors)), np.rint(targets).astype(np.int64)].prod(axis=1)


def _factors(given: Any, classes: tuple[Any, ...], column: np.ndarray, weights: Any) -> np.ndarray:
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(np.rint(column).astype(np.int64), weights, len(classes))
        mean = totals[totals > 0].mean()
        return mean / np.where(totals > 0, totals, mean)
    if not isinstance(given, Mapping):
        raise ParameterError(f"The class weights are {given!r}. Give 'balanced', or a weight for each label.")
    lookup, factors = Lookup(classes), np.ones(len(classes))
    places = {label: lookup.find(plain(label)) for label in given}
    # A fold may lack a class that has a weight, so a stranger is a slip only where a class has none.
    is_complete = set(places.values()) >= set(range(len(classes)))
    for label, at in places.items():
        if at is not None:
            factors[at] = check_number(f"The weight of class {label!r}", given[label])
        elif not is_complete:
            raise ParameterError(
                f"The class weights name {label!r}, which is no class. {suggest(label, classes)}"
            )
    return factors
