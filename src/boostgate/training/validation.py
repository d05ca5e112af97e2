"""The one splitter: which rows are held out, in internal validation, in bags, in `cv` and by the command.

The `ValidationPlan` says once which rows must stay on one side. Every split is then made from it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from boostgate import objectives
from boostgate.data import splits
from boostgate.data.dataset import Dataset
from boostgate.data.labels import distinct_labels, encode_labels, read_groups
from boostgate.errors import DataError, ParameterError
from boostgate.model.model import CLASS_TASKS
from boostgate.objectives.base import Objective
from boostgate.predictions import TaskKind
from boostgate.runtime.hashing import make_key
from boostgate.support.parameters import check_choice, check_integer, check_number
from boostgate.training.rows import Blocks
from boostgate.training.task import are_soft, labels_of

Split = tuple[np.ndarray, np.ndarray]  # the training rows and the held-out rows, each in rising order

METHODS = ("auto", "random", "stratified", "grouped", "time")
_STRATA = 10  # for a quantity


INTERNAL_FOLDS = 5
_BAG_FOLDS = 20  # bags differ mostly by their random splits. Leaving out more costs more than it gains


class Fold(NamedTuple):
    """Positions among some training rows."""

    scored: np.ndarray
    left_out: np.ndarray  # the scored rows, and any that are too close to them


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """Its methods take the numbers of some training rows, so that each shard finds its own part."""

    n_units: int
    units: np.ndarray | None = None  # of each row, from 0. None: each row is its own

    def units_of(self, row_numbers: np.ndarray) -> np.ndarray:
        return row_numbers if self.units is None else self.units[row_numbers]

    def internal_folds(self, row_numbers: np.ndarray, n_used: int, seed: int) -> list[Fold]:
        """The first so many folds of internal validation."""
        n_folds = min(INTERNAL_FOLDS, self.n_units)
        folds = splits.deal(self.units_of(row_numbers), n_folds, make_key(seed, "trials"))
        return [Fold(rows, rows) for rows in (np.flatnonzero(folds == fold) for fold in range(n_used))]

    def left_out_of_bags(self, row_numbers: np.ndarray, n_bags: int, seed: int) -> list[np.ndarray]:
        """The positions of the rows that each bag does without."""
        if n_bags == 1 or self.n_units < _BAG_FOLDS:
            return [np.zeros(0, np.int64)] * n_bags
        units, left_out = self.units_of(row_numbers), []
        for bag in range(n_bags):
            folds = splits.deal(units, _BAG_FOLDS, make_key(seed, "bags", bag // _BAG_FOLDS))
            left_out.append(np.flatnonzero(folds == bag % _BAG_FOLDS))
        return left_out


def plan_validation(blocks: Blocks) -> ValidationPlan:
    found = blocks.vectors(
        lambda rows: {} if rows.targets.groups is None else {"groups": rows.targets.groups}
    )
    if not found:
        return ValidationPlan(blocks.n_rows)
    distinct, units = np.unique(found["groups"], return_inverse=True)
    return ValidationPlan(len(distinct), units)


@runtime_checkable
class Splitter(Protocol):
    """Such as scikit-learn's."""

    def split(self, X: Any, y: Any, groups: Any) -> Any: ...


def make_folds(
    data: Dataset, objective: Objective, folds: Any, n_folds: int, seed: int, groups: Any = None
) -> list[Split]:
    """`folds` names a method, whose folds omit rows of weight 0; or it makes or lists the splits itself."""
    labels_of(data)
    codes = data.groups if groups is None else read_groups(groups, data.n_rows)
    if not isinstance(folds, str):
        return _given_folds(
            data, _ask(folds, data, objective, codes) if isinstance(folds, Splitter) else folds
        )
    check_choice("folds", folds, METHODS)
    check_integer("n_folds", n_folds, 2)
    if groups is not None and folds in ("random", "stratified"):
        raise ParameterError(f"folds={folds!r} ignores groups. Use 'grouped' or 'time', or leave groups out.")
    rows = _counted_rows(data)
    if folds == "time":
        blocks = _time_blocks(np.arange(len(rows)) if codes is None else codes[rows], n_folds + 1)
        return [(rows[blocks < block], rows[blocks == block]) for block in range(1, n_folds + 1)]
    places = _places(data, rows, codes, objective, folds, seed)
    _require_units(places.max() + 1, n_folds)
    return [(rows[places % n_folds != fold], rows[places % n_folds == fold]) for fold in range(n_folds)]


def holdout(data: Dataset, objective: str | Objective, fraction: float = 0.2, seed: int = 0) -> Split:
    """One split, by group or by class where there are such. Every class keeps a training row."""
    labels_of(data)
    check_number("The held-out fraction", fraction, positive=True, high=1)
    rows, chosen = _counted_rows(data), objectives.get(objective)
    places = _places(data, rows, data.groups, chosen, "auto", seed)
    held = np.floor((places + 1) * fraction + 0.5) > np.floor(places * fraction + 0.5)
    if _has_classes(data, chosen):
        classes = _class_codes(labels_of(data)[rows])
        lost = np.isin(classes, classes[~held], invert=True)
        held &= ~np.isin(places, places[lost])
    if held.all() or not held.any():
        raise DataError(f"{len(rows):,} row(s) are too few to hold some out. Give a validation set.")
    return rows[~held], rows[held]


def _counted_rows(data: Dataset) -> np.ndarray:
    return np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)


def _has_classes(data: Dataset, objective: Objective) -> bool:
    labels = labels_of(data)
    return objective.task_kind in CLASS_TASKS and labels.ndim == 1 and not are_soft(labels)


def _class_codes(labels: np.ndarray) -> np.ndarray:
    return encode_labels(labels, distinct_labels(labels))


def _places(
    data: Dataset, rows: np.ndarray, groups: np.ndarray | None, objective: Objective, method: str, seed: int
) -> np.ndarray:
    """Each row's place in a queue from which it is dealt to the folds. A group's rows share a place."""
    generator = np.random.default_rng(seed)
    if method == "grouped" or (method == "auto" and groups is not None):
        if groups is None:
            raise ParameterError("Grouped folds need groups. Pass groups= to cv, or group= to the Dataset.")
        _, members, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
        return splits.shuffled_within(-np.floor(np.log2(sizes)), generator)[
            members
        ]  # like sizes together, for even folds
    if objective.task_kind == TaskKind.RANKING:
        raise ParameterError("Ranking needs groups, and folds that keep a query whole: 'grouped' or 'time'.")
    labels = labels_of(data)[rows]
    if method != "random" and _has_classes(data, objective):
        return splits.shuffled_within(_class_codes(labels), generator)
    if method == "stratified":
        if labels.ndim == 2 or labels.dtype.kind not in "biuf":
            raise ParameterError("Stratified folds need one target column. Use folds='random'.")
        edges = np.quantile(labels.astype(np.float64), np.linspace(0, 1, _STRATA + 1))
        return splits.shuffled_within(np.searchsorted(edges, labels), generator)
    return generator.permutation(len(rows))


def _time_blocks(units: np.ndarray, n_blocks: int) -> np.ndarray:
    """Consecutive blocks of units, in the order that they first appear."""
    _, firsts, members = np.unique(units, return_index=True, return_inverse=True)
    _require_units(len(firsts), n_blocks)
    return np.searchsorted(np.sort(firsts), firsts)[members] * n_blocks // len(firsts)


def _require_units(n_units: int, n_needed: int) -> None:
    if n_units < n_needed:
        raise DataError(
            f"These folds need {n_needed} rows or groups, and there are {n_units}. Lower n_folds."
        )


def _ask(splitter: Splitter, data: Dataset, objective: Objective, groups: np.ndarray | None) -> list[Any]:
    labels = _class_codes(labels_of(data)).astype(np.int64) if _has_classes(data, objective) else data.labels
    try:
        return list(splitter.split(np.zeros((data.n_rows, 1)), labels, groups))
    except (TypeError, ValueError) as error:
        cure = " Pass groups= to cv." if groups is None and "groups" in str(error) else ""
        raise ParameterError(f"{splitter!r} can't split these rows: {error}{cure}") from error


def _given_folds(data: Dataset, folds: Any) -> list[Split]:
    every = np.arange(data.n_rows)
    try:
        given = [(every[np.asarray(kept)], every[np.asarray(held)]) for kept, held in folds]
    except (TypeError, ValueError, IndexError):
        given = []
    if not given:
        raise ParameterError(
            f"folds is one of {', '.join(METHODS)}, a scikit-learn splitter, "
            "or a list of (training rows, held-out rows) as positions."
        )
    for number, (kept, held) in enumerate(given):
        if len(shared := np.intersect1d(kept, held)):
            raise ParameterError(f"Fold {number} both trains on row {shared[0]} and holds it out.")
    return given
