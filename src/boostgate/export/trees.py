"""What LightGBM's and XGBoost's formats share: trees on the user's own columns, and categories by code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.data.derived.levels import LevelTable
from boostgate.data.feature import Feature
from boostgate.data.messages import listed, shown
from boostgate.errors import ParameterError
from boostgate.export.spellings import likely_spellings
from boostgate.model.core import ModelCore
from boostgate.model.derived import folded, table_as_forest
from boostgate.peers import Peer
from boostgate.tree.arrays import CATEGORICAL
from boostgate.tree.forest import Forest

_MAX_OWN_CODE = 2**17  # a split has a bit for every code up to its highest
_MAX_GUESSED_FOR = 256  # categories. Guessed spellings make those bits up to nine times as many.


def plain_forest(core: ModelCore, peer: Peer) -> Forest:
    """The trees without derived features, if their splits on those can be written as sets of categories."""
    ensemble, derivation = folded(core.ensemble, core.derivation)
    if not isinstance(ensemble, Forest):
        raise ParameterError(
            f"Only trees are written in {peer}'s format, and this model is linear. Use "
            "boostgate.onnx.export, or take model.coefficients()."
        )
    parts, forests = list(derivation.parts), [ensemble]
    for term in core.terms:
        n_codes = core.schema.n_categories[term.columns[0]]
        lookup = table_as_forest(term, n_codes) if isinstance(term, LevelTable) else None
        if lookup is None:
            parts.append(term)
        else:
            forests.append(lookup)
    if parts:
        names = dict.fromkeys(core.schema.names[at] for part in parts for at in part.columns)
        raise ParameterError(
            f"{peer}'s format can't hold the features that this model derives from "
            f"{', '.join(map(shown, names))}. Train it with derived_features=False, a setting of GBTree and "
            "of the estimators, or use boostgate.onnx.export."
        )
    return (Forest.join(forests) if core.terms else ensemble).expanded()


@dataclass(frozen=True)
class ExportedFeature:
    """A feature as the peer is to read it. A category's code there is its position in `levels`."""

    feature: Feature
    levels: list[Any]
    our_codes: np.ndarray  # for each level; -1 for one that is listed only to keep the others' positions
    is_compared: bool  # with a threshold
    is_in_sets: bool

    @property
    def levels_are_codes(self) -> bool:
        return self.levels == list(range(len(self.levels)))

    def set_of(self, left_codes: np.ndarray, missing_left: bool) -> np.ndarray:
        """The peer's codes for the side that missing values don't take. Unknown codes go with those."""
        if self.feature.is_categorical:
            is_listed = (np.isin(self.our_codes, left_codes) != missing_left) & (self.our_codes >= 0)
            return np.flatnonzero(is_listed)
        if missing_left:
            raise ParameterError(
                f"The export can't send missing and unknown codes of {shown(self.feature.name)} "
                "different ways. Import the model with from_xgboost(model, categories={name: codes})."
            )
        return left_codes


def exported_features(core: ModelCore, forest: Forest, peer: Peer) -> list[ExportedFeature]:
    by_set = forest.flags & CATEGORICAL > 0
    in_sets, compared = set(forest.features[by_set].tolist()), set(forest.features[~by_set].tolist())
    columns = [
        ExportedFeature(feature, *_levels(feature, at in compared, peer), at in compared, at in in_sets)
        for at, feature in enumerate(core.schema.features)
    ]
    used = [column for column in columns if column.is_compared or column.is_in_sets]
    converted = [shown(column.feature.name) for column in used if column.feature.form == "converted"]
    if converted:
        raise ParameterError(
            f"{peer}'s format holds categories as text or numbers, so it would match none of the intervals, "
            f"dates or other objects in {listed(converted)}. Make them text, with astype(str), before "
            "training and before predicting, or use boostgate.onnx.export."
        )
    # The peer refuses text in an array by itself.
    numbers = [c.feature.name for c in used if not (c.levels_are_codes or c.feature.holds_strings)]
    if numbers and not core.schema.named:
        raise ParameterError(
            f"In an array, {peer} takes a category's value for its code, which the values of "
            f"{listed(list(map(shown, numbers)))} can't be. Number them from 0, or train on a frame."
        )
    return columns


def _levels(feature: Feature, is_compared: bool, peer: Peer) -> tuple[list[Any], np.ndarray]:
    levels: list[Any] = list(feature.categories)
    if feature.folds and feature.holds_strings and not is_compared:
        others = _other_spellings(feature, peer)
        return levels + list(others), np.array([*range(len(levels)), *others.values()], np.int64)
    if is_compared or not all(type(level) is int and 0 <= level < _MAX_OWN_CODE for level in levels):
        return levels, np.arange(len(levels))
    # Small integers are their own codes, as the peers take them to be when they come in an array.
    our_codes = np.full(max(levels, default=-1) + 1, -1)
    our_codes[levels] = np.arange(len(levels))
    return list(range(len(our_codes))), our_codes


def _other_spellings(feature: Feature, peer: Peer) -> dict[str, int]:
    """The peers match text exactly, so each spelling that `predict` forgives needs a level of its own."""
    guesses = list(feature.spellings)
    # XGBoost refuses a category that it doesn't know, where LightGBM takes it for missing.
    if peer == "LightGBM" and len(feature.categories) <= _MAX_GUESSED_FOR:
        guesses += likely_spellings(text for text in feature.categories if isinstance(text, str))
    found = {text: feature.lookup.find(text) for text in guesses if text not in feature.lookup.exact}
    return {text: code for text, code in found.items() if code is not None}
