"""An ensemble that reads derived features, told in terms of the user's columns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data.derived.base import Derivation, Derived
from boostgate.data.derived.levels import LevelTable
from boostgate.data.matrix import DenseMatrix, Matrix
from boostgate.data.schema import Schema
from boostgate.learning import Ensemble
from boostgate.tree.arrays import CATEGORICAL, MISSING_LEFT
from boostgate.tree.forest import Forest, category_set

if TYPE_CHECKING:
    import pandas as pd

_MOST_CATEGORY_BITS = 1 << 28  # 32 MB, and about three times that as text


def without_unused(ensemble: Ensemble, derivation: Derivation) -> tuple[Ensemble, Derivation]:
    """The same function, without the parts that the ensemble never reads."""
    if not derivation.parts:
        return ensemble, derivation
    needed = derivation.only_used(ensemble.used_features())
    return ensemble.renumbered(derivation.positions_in(needed)), needed


def without_unused_categories(ensemble: Ensemble, derivation: Derivation, terms: Sequence[Derived]) -> Schema:
    """The schema, with no category of a column whose codes nothing reads."""
    schema, parts = derivation.schema, (*derivation.parts, *terms)
    unread = set(np.flatnonzero(schema.n_categories > 0).tolist())
    is_imported = schema.peer_rules is not None and schema.peer_rules.arrays_hold_codes
    if not unread or is_imported:  # its categories say what the codes in an array mean
        return schema
    unread -= {*ensemble.used_features().tolist(), *(at for p in parts if p.reads_codes for at in p.columns)}
    features = list(schema.features)
    for at in unread:
        features[at] = dataclasses.replace(features[at].keeping(()), has_rare=False)
    return dataclasses.replace(schema, features=tuple(features)) if unread else schema


def add_shap_values(
    ensemble: Ensemble, derivation: Derivation, matrix: Matrix, shap: np.ndarray, n_threads: int
) -> None:
    players = _players(derivation)
    for rows, block in derivation.blocks(matrix, shap.shape[1]):
        values = np.zeros((block.shape[0], shap.shape[1], derivation.width + 1))
        ensemble.add_shap_values(block, values, n_threads, players)
        shap[rows] += derivation.credited(values, block)


def add_background_shap(
    ensemble: Ensemble,
    derivation: Derivation,
    matrix: Matrix,
    background: Matrix,
    weights: np.ndarray,
    shap: np.ndarray,
    n_threads: int,
) -> None:
    players = _players(derivation)
    references = DenseMatrix.stacked([block for _, block in derivation.blocks(background)])
    for rows, block in derivation.blocks(matrix, shap.shape[1]):
        values = np.zeros((block.shape[0], shap.shape[1], derivation.width + 1))
        ensemble.add_background_shap(block, references, weights, values, n_threads, players)
        shap[rows] += derivation.credited(values, block)


def add_interaction_values(
    ensemble: Ensemble, derivation: Derivation, matrix: Matrix, shap: np.ndarray, n_threads: int
) -> None:
    players, side = _players(derivation), derivation.width + 1
    for rows, block in derivation.blocks(matrix, shap.shape[1] * side):
        values = np.zeros((block.shape[0], shap.shape[1], side, side))
        ensemble.add_interaction_values(block, values, n_threads, players)
        shap[rows] += derivation.credited(derivation.credited(values, block).swapaxes(2, 3), block)


def _players(derivation: Derivation) -> tuple[int, ...]:
    """For each extended column, the first that comes from the same columns of the user's.

    SHAP takes those as one feature, since a row can't know its date and not its weekday. The numbers of a
    part that divides their credit itself stay apart.
    """
    firsts: dict[tuple[int, ...], int] = {}
    players = [firsts.setdefault(own, at) for at, own in enumerate(derivation.owners)]
    for part, columns in derivation.places():
        if part.shares(None, derivation.schema) is not None:
            players[columns] = range(columns.start, columns.stop)
    return tuple(players)


def trees_frame(ensemble: Ensemble, derivation: Derivation) -> pd.DataFrame:
    """Where a split can't be told in a column's own values, "derived" says what its threshold is of."""
    ensemble, derivation = folded(ensemble, derivation)
    frame, names = ensemble.trees_frame(derivation.extended_schema), derivation.schema.names
    if not derivation.parts or not isinstance(ensemble, Forest):
        return frame
    titles: list[str | None] = [None] * len(names)
    for part in derivation.parts:
        others = [names[at] for at in part.columns[1:]]
        titles += [" with ".join([title, *others]) for title in part.titles]
    return frame.assign(derived=np.array([*titles, None], object)[ensemble.expanded().features])


def folded(ensemble: Ensemble, derivation: Derivation) -> tuple[Ensemble, Derivation]:
    """The same function, where a split on one column's table has become a set of its categories."""
    if not derivation.parts or not isinstance(ensemble, Forest):
        return ensemble, derivation
    forest = ensemble
    features, flags, thresholds = forest.features.copy(), forest.flags.copy(), forest.thresholds.copy()
    sets = np.split(forest.category_words, forest.category_starts[1:-1])
    for column, owner, values in _by_category(derivation):
        for node in np.flatnonzero(forest.features == column).tolist():
            left = values <= thresholds[node]
            sets[node], features[node] = category_set(left[:-1]), owner
            flags[node], thresholds[node] = CATEGORICAL | MISSING_LEFT * left[-1], 0
    changes: dict[str, Any] = {
        "features": features,
        "flags": flags,
        "thresholds": thresholds,
        "category_starts": np.cumsum([0, *map(len, sets)]),
        "category_words": np.concatenate(sets),
    }
    return without_unused(dataclasses.replace(forest, **changes), derivation)


def _by_category(derivation: Derivation) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each extended column that one column's code settles: that column, and its value by code and NaN."""
    for part, columns in derivation.places():
        if isinstance(part, LevelTable) and len(part.columns) == 1:
            (owner,) = part.columns
            codes = np.append(np.arange(derivation.schema.n_categories[owner]), -1)
            table = part.table.of_keys(codes).astype(np.float64)
            for column, values in enumerate(table.T, columns.start):
                yield column, owner, values


def table_as_forest(term: LevelTable, n_codes: int) -> Forest | None:
    """A term that looks one column's codes up, as a tree for each output. None if those would be huge."""
    by_code = term.table.of_keys(np.append(np.arange(n_codes), -1)).astype(np.float64)
    if sum(len(np.unique(own)) for own in by_code.T) * n_codes > _MOST_CATEGORY_BITS:
        return None
    return Forest.join([_lookup_tree(term.columns[0], output, own) for output, own in enumerate(by_code.T)])


def _lookup_tree(column: int, output: int, by_code: np.ndarray) -> Forest:
    """A binary search among the distinct values, of which the last entry of `by_code` is a missing code's."""
    values, ranks, counts = np.unique(by_code, return_inverse=True, return_counts=True)
    spans, nodes, sets = [(0, len(values))], [], []
    for low, high in spans:  # it grows meanwhile, so children follow their parents
        middle, cover = (low + high) // 2, counts[low:high].sum()
        if high - low == 1:
            nodes.append((-1, 0, -1, -1, values[low], cover))
            sets.append(np.zeros(0, np.uint32))
        else:
            flags = CATEGORICAL | MISSING_LEFT * int(ranks[-1] < middle)
            nodes.append((column, flags, len(spans), len(spans) + 1, 0.0, cover))
            sets.append(category_set(ranks[:-1] < middle))
            spans += [(low, middle), (middle, high)]
    names = ("features", "flags", "left", "right", "values", "covers")
    return Forest(
        round_starts=np.arange(2),
        tree_starts=np.array([0, len(nodes)]),
        tree_outputs=np.array([output]),
        thresholds=np.zeros(len(nodes)),
        gains=np.zeros(len(nodes)),
        category_starts=np.cumsum([0, *map(len, sets)]),
        category_words=np.concatenate(sets),
        **{name: np.array(own) for name, own in zip(names, zip(*nodes, strict=True), strict=True)},
    )
