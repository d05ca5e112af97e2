"""The one splitter: which rows are held out, in internal validation, in bags, in `cv` and by the command.

Every split is made from the rows' structure (`structure.py`), and none divides a unit.

Where the rows have a time, neighbours give each other away too, so whole periods are held out. A unit may
then span several periods, as a customer does in a monthly panel. It is given one of them as its *home*. A
period is scored only on the units at home in it, and is trained without any row of those units. Units that
are short-lived lose nothing by this, and a panel is scored on new customers in a new period.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from boostgate import objectives
from boostgate.data import splits
from boostgate.data.dataset import Dataset
from boostgate.data.labels import distinct_labels, encode_labels, numeric_labels, read_groups
from boostgate.errors import DataError, ParameterError
from boostgate.model.model import CLASS_TASKS
from boostgate.objectives.base import Objective
from boostgate.objectives.targets import Targets, as_columns
from boostgate.predictions import TaskKind
from boostgate.runtime.hashing import make_key
from boostgate.support.parameters import check_choice, check_integer, check_number
from boostgate.training.rows import Blocks, NumberedRows
from boostgate.training.structure import RowStructure, find_structure
from boostgate.training.task import are_soft, labels_of

Split = tuple[np.ndarray, np.ndarray]  # the training rows and the held-out rows, each in rising order

METHODS = ("auto", "random", "stratified", "grouped", "time")
_STRATA = 10  # for a quantity
_INTERNAL_FOLDS = 5
# So each fold is four stretches, spread over the period. The latest rows alone would be one season, one
# regime, and shorter stretches would have too many of their rows next to training rows.
_STRETCHES = 20
_BAG_FOLDS = 20  # bags differ mostly by their random splits. Leaving out more costs more than it gains
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread more evenly over [0, 1) than any others


class Fold(NamedTuple):
    """Positions among some training rows."""

    scored: np.ndarray
    left_out: np.ndarray  # the scored rows, and those that would give them away


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """What a fit holds out of its own rows. The methods take row numbers, so each shard finds its part."""

    n_units: int
    seed: int = 0
    units: np.ndarray | None = None  # of each row, from 0. None: each row is its own
    time_column: int | None = None  # the feature that holds the rows' times, if one does
    folds_by_time: np.ndarray | None = None  # int8 (2, rows): that of each row's period, and of its home
    usable_folds: tuple[int, ...] = ()
    scored_share: float = 1 / _INTERNAL_FOLDS  # of the rows, in one fold
    id_column: int | None = None  # these three as in `RowStructure`
    owners: np.ndarray | None = None
    repeats: float = 1.0

    @classmethod
    def of(cls, structure: RowStructure, seed: int) -> ValidationPlan:
        units = structure.units
        n_units = structure.n_rows if units is None else int(units.max()) + 1
        usable = tuple(range(min(_INTERNAL_FOLDS, n_units))) if n_units > 1 else ()
        plan = cls(n_units, seed, units, structure.time_column, usable_folds=usable)
        plan = dataclasses.replace(
            plan, id_column=structure.id_column, owners=structure.owners, repeats=structure.repeats
        )
        if structure.times is None:
            return plan
        periods = _periods(structure, _even_shares(_STRETCHES))
        n_folds = min(_INTERNAL_FOLDS, int(periods.max()) + 1)
        own, home = folds = splits.deal(periods, n_folds, make_key(seed, "trials")).astype(np.int8)
        n_scored = np.bincount(own[own == home], minlength=n_folds)
        usable = tuple(at for at in range(n_folds) if n_scored[at] and ((own != at) & (home != at)).any())
        if not usable:  # one date, or one entity
            return plan
        share = float(n_scored[list(usable)].mean()) / structure.n_rows
        return dataclasses.replace(plan, folds_by_time=folds, usable_folds=usable, scored_share=share)

    def units_of(self, row_numbers: np.ndarray) -> np.ndarray:
        return row_numbers if self.units is None else self.units[row_numbers]

    def owners_of(self, row_numbers: np.ndarray) -> np.ndarray:
        return row_numbers if self.owners is None else self.owners[row_numbers]

    def internal_folds(self, row_numbers: np.ndarray, n_used: int) -> list[Fold]:
        """The first so many of the usable folds."""
        if self.folds_by_time is None:
            n_folds = min(_INTERNAL_FOLDS, self.n_units)
            own = home = splits.deal(self.units_of(row_numbers), n_folds, make_key(self.seed, "trials"))
        else:
            own, home = self.folds_by_time[:, row_numbers]
        return [
            Fold(np.flatnonzero((own == at) & (home == at)), np.flatnonzero((own == at) | (home == at)))
            for at in self.usable_folds[:n_used]
        ]

    def left_out_of_bags(self, row_numbers: np.ndarray, n_bags: int) -> list[np.ndarray]:
        """The positions of the rows that each bag does without."""
        if n_bags == 1 or self.n_units < _BAG_FOLDS:
            return [np.zeros(0, np.int64)] * n_bags
        units, left_out = self.units_of(row_numbers), []
        for bag in range(n_bags):
            folds = splits.deal(units, _BAG_FOLDS, make_key(self.seed, "bags", bag // _BAG_FOLDS))
            left_out.append(np.flatnonzero(folds == bag % _BAG_FOLDS))
        return left_out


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
        ids = data.entities if codes is None else codes
        return _given_folds(data, _ask(folds, data, objective, ids) if isinstance(folds, Splitter) else folds)
    check_choice("folds", folds, METHODS)
    check_integer("n_folds", n_folds, 2)
    rows, structure = _structure_of(data, objective, codes)
    if folds == "time" or (folds == "auto" and structure.has_named_time):
        if structure.times is None:  # the rows' own order, in which a unit stands where it first appears
            structure = dataclasses.replace(structure, times=structure.unit_codes)
        return _forward_splits(rows, structure, _even_shares(n_folds + 1))
    if folds == "auto" and structure.times is not None:
        # Nobody has asked for time, so every row is still held out once, in its unit's period.
        homes = _periods(structure, _even_shares(n_folds))[1]
        if len(np.unique(homes)) == n_folds:
            return [(rows[homes != fold], rows[homes == fold]) for fold in range(n_folds)]
    places = _places(data, rows, structure, objective, folds, seed)
    if places.max() + 1 < n_folds:
        raise DataError(
            f"These folds need {n_folds} rows, groups or entities, and there are {places.max() + 1}. "
            "Lower n_folds."
        )
    return [(rows[places % n_folds != fold], rows[places % n_folds == fold]) for fold in range(n_folds)]


def holdout(
    data: Dataset, objective: str | Objective, fraction: float = 0.2, seed: int = 0, *, latest: bool = False
) -> Split:
    """One split. Without a time, every class keeps its share, and at least one training row.

    With a time, stretches are held out. For an honest score `latest` is better, which takes the last rows;
    but a model that is to be kept can't do without those.
    """
    labels_of(data)
    check_number("The held-out fraction", fraction, positive=True, high=1)
    chosen = objectives.get(objective)
    rows, structure = _structure_of(data, chosen, data.groups)
    if structure.times is not None and latest:
        return _forward_splits(rows, structure, [1 - fraction])[0]
    if structure.times is not None:
        own, home = _is_taken(_periods(structure, _even_shares(round(4 / fraction))), fraction)
        if (own & home).any() and not (own | home).all():
            return rows[~(own | home)], rows[own & home]
    places = _places(data, rows, structure, chosen, "auto", seed)
    held = _is_taken(places, fraction)
    if _has_classes(data, chosen):
        classes = _class_codes(labels_of(data)[rows])
        lost = np.isin(classes, classes[~held], invert=True)
        held &= ~np.isin(places, places[lost])
    if held.all() or not held.any():
        n_units = f"{places.max() + 1:,} {'row(s)' if structure.units is None else 'independent unit(s)'}"
        raise DataError(f"{n_units} are too few to hold some out. Give a validation set.")
    return rows[~held], rows[held]


def _structure_of(
    data: Dataset, objective: Objective, groups: np.ndarray | None
) -> tuple[np.ndarray, RowStructure]:
    """The positions of the rows of positive weight, and what a fit on them would find."""
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    counted = data if len(rows) == data.n_rows else data.take(rows)
    labels = labels_of(counted)
    values = _class_codes(labels) if _has_classes(counted, objective) else numeric_labels(labels)
    targets = Targets(as_columns(values), groups=None if groups is None else groups[rows])
    numbered = NumberedRows(
        counted.matrix, targets, np.arange(len(rows)), None, counted.entities, counted.times
    )
    return rows, find_structure(data.schema, data.time_name, Blocks.of(numbered))


def _even_shares(n_periods: int) -> list[float]:
    return [at / n_periods for at in range(1, n_periods)]


def _periods(structure: RowStructure, shares: list[float]) -> np.ndarray:
    """(2, rows): each row's period, and its unit's home: the period of one of the unit's rows.

    Which row that is varies evenly from unit to unit, so that in a panel every period is home to some.
    """
    assert structure.times is not None
    periods, units = splits.cut_by_time(structure.times, shares), structure.units
    if units is None:
        return np.array([periods, periods])
    sizes = np.bincount(units)
    from_last = (np.arange(len(sizes)) * _GOLDEN_RATIO % 1 * sizes).astype(np.int64)
    homes = periods[np.lexsort((periods, units))[np.cumsum(sizes) - 1 - from_last]]
    return np.array([periods, homes[units]])


def _forward_splits(rows: np.ndarray, structure: RowStructure, shares: list[float]) -> list[Split]:
    """Each period after the first is held out, with the earlier ones to train on."""
    own, home = _periods(structure, shares)
    if own.max() < len(shares):
        raise DataError(
            f"These splits need {len(shares) + 1} periods, and the rows have too few different times. "
            "Lower n_folds, or leave the time out."
        )
    found = [
        (rows[(own < at) & (home != at)], rows[(own == at) & (home == at)])
        for at in range(1, len(shares) + 1)
    ]
    if not all(len(kept) and len(held) for kept, held in found):
        raise DataError(
            "There are too few entities to hold out new ones in each period. Lower n_folds, or leave the "
            "entity out if you will predict these same ones."
        )
    return found


def _places(
    data: Dataset, rows: np.ndarray, structure: RowStructure, objective: Objective, method: str, seed: int
) -> np.ndarray:
    """Each row's place in a queue from which it is dealt to the folds. A unit's rows share a place."""
    if method == "grouped" and not structure.has_named_units:
        raise ParameterError("Grouped folds need groups. Pass groups= to cv, or entity= to the Dataset.")
    if objective.task_kind == TaskKind.RANKING and not structure.has_named_units:
        raise ParameterError("Ranking needs groups, so that folds can keep a query whole.")
    labels, strata = labels_of(data)[rows], np.zeros(len(rows))
    if method != "random" and _has_classes(data, objective):
        strata = _class_codes(labels)
    elif method == "stratified":
        if labels.ndim == 2 or labels.dtype.kind not in "biuf":
            raise ParameterError("Stratified folds need one target column. Use folds='random'.")
        edges = np.quantile(labels.astype(np.float64), np.linspace(0, 1, _STRATA + 1))
        strata = np.searchsorted(edges, labels)
    _, firsts, sizes = np.unique(structure.unit_codes, return_index=True, return_counts=True)
    strata = 64 * strata[firsts] - np.floor(np.log2(sizes))  # like sizes together, for folds of even size
    return splits.shuffled_within(strata, np.random.default_rng(seed))[structure.unit_codes]


def _is_taken(places: np.ndarray, fraction: float) -> np.ndarray:
    """Evenly spaced places of a queue."""
    return np.floor((places + 1) * fraction + 0.5) > np.floor(places * fraction + 0.5)


def _has_classes(data: Dataset, objective: Objective) -> bool:
    labels = labels_of(data)
    return objective.task_kind in CLASS_TASKS and labels.ndim == 1 and not are_soft(labels)


def _class_codes(labels: np.ndarray) -> np.ndarray:
    return encode_labels(labels, distinct_labels(labels))


def _ask(splitter: Splitter, data: Dataset, objective: Objective, groups: np.ndarray | None) -> list[Any]:
    labels = _class_codes(labels_of(data)).astype(np.int64) if _has_classes(data, objective) else data.labels
    try:
        return list(splitter.split(np.zeros((data.n_rows, 1)), labels, groups))
    except (TypeError, ValueError) as error:
        hint = " Pass groups= to cv." if groups is None and "groups" in str(error) else ""
        raise ParameterError(f"{splitter!r} can't split these rows: {error}{hint}") from error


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
        shared = np.intersect1d(kept, held)
        if len(shared):
            raise ParameterError(f"Fold {number} both trains on row {shared[0]} and holds it out.")
    return given
