"""What a further fit takes over from a model."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from boostgate.data.schema import Schema
from boostgate.errors import ParameterError
from boostgate.learning import Ensemble
from boostgate.linear.booster import GBLinear
from boostgate.linear.weights import LinearWeights
from boostgate.model.model import Model
from boostgate.tree.booster import GBTree
from boostgate.tree.forest import CATEGORICAL, MISSING_LEFT, Forest


def continued_booster(given: Any, start: Model) -> Any:
    """The given settings, where those left at None are the ones that the model recorded."""
    kind = GBLinear if isinstance(start._ensemble, LinearWeights) else GBTree
    if given is None:
        return start.booster or kind()
    if not isinstance(given, kind):
        raise ParameterError(f"init_model is a {kind.__name__} model. Go on with that, or leave booster out.")
    if start.booster is None:
        return given
    unset = (field.name for field in dataclasses.fields(given) if getattr(given, field.name) is None)
    return dataclasses.replace(given, **{name: getattr(start.booster, name) for name in unset})


def continued_ensemble(start: Model, schema: Schema) -> Ensemble:
    """The model's ensemble under a schema with more categories, which it still treats as missing."""
    ensemble, before, after = start._ensemble, start._schema.n_categories, schema.n_categories
    if np.array_equal(before, after):
        return ensemble
    if isinstance(ensemble, LinearWeights):
        return ensemble.widened(after)
    assert isinstance(ensemble, Forest)
    return _widened_forest(ensemble, before, after)


def _widened_forest(forest: Forest, before: np.ndarray, after: np.ndarray) -> Forest:
    """A code without a bit goes right, so only the nodes that send missing values left need new bits."""
    flags, features = forest.flags, forest.features
    needs_bits = (flags & CATEGORICAL > 0) & (flags & MISSING_LEFT > 0) & (after > before)[features]
    old_sizes = np.diff(forest.category_starts)
    sizes = np.where(needs_bits, np.maximum(old_sizes, (after[features] + 31) // 32), old_sizes)
    starts = np.concatenate(([0], np.cumsum(sizes)))
    words = np.zeros(starts[-1], np.uint32)
    moves = np.repeat(starts[:-1] - forest.category_starts[:-1], old_sizes)
    words[np.arange(len(moves)) + moves] = forest.category_words
    for feature in np.unique(features[needs_bits]):
        is_new = np.zeros((after[feature] + 31) // 32 * 32, bool)
        is_new[before[feature] : after[feature]] = True
        bits = np.packbits(is_new, bitorder="little").view("<u4")
        words[starts[:-1][needs_bits & (features == feature), None] + np.arange(len(bits))] |= bits
    return dataclasses.replace(forest, category_starts=starts, category_words=words)
