"""LightGBM's trees, with its rules folded into ours."""

from __future__ import annotations

import numpy as np

from boostgate.errors import ModelFileError
from boostgate.importers.trees import Tree, floats, integers
from boostgate.model.reading import require
from boostgate.tree.forest import CATEGORICAL, MISSING_LEFT, ZERO_BAND, ZERO_IS_MISSING

# A decision type holds two flags, and above them what counts as missing.
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2


def read_tree(fields: dict[str, str], output: int, scale: float) -> Tree:
    """Splits keep their numbers, and leaf i follows them as node `splits + i`."""
    if fields.get("is_linear", "0") != "0":
        raise ModelFileError(
            "it has linear models in its leaves (linear_tree), which boostgate can't represent"
        )
    n_leaves = int(fields["num_leaves"])
    leaf_values = _floats(fields, "leaf_value", n_leaves) * scale
    n_splits = n_leaves - 1
    decisions = _integers(fields, "decision_type", n_splits)
    features = _integers(fields, "split_feature", n_splits)
    require(features >= 0, "a split uses an unknown feature")
    require((decisions >= 0) & (decisions >> 2 <= _NAN_MISSING), "a split is of an unknown type")
    thresholds = _floats(fields, "threshold", n_splits)
    is_categorical = decisions & _IS_CATEGORICAL > 0
    flags = np.where(is_categorical, CATEGORICAL, _numeric_flags(decisions, thresholds))
    left, right = (_integers(fields, key, n_splits) for key in ("left_child", "right_child"))
    require(np.maximum(left, right) < n_splits, "a child lies outside its tree")
    leaf_counts = _floats(fields, "leaf_count", n_leaves) if n_splits else np.ones(1)

    def with_leaves(splits: np.ndarray, filler: int) -> np.ndarray:
        return np.concatenate([splits, np.full(n_leaves, filler)])

    return Tree(
        output=output,
        features=with_leaves(features, -1),
        thresholds=with_leaves(np.where(is_categorical, 0.0, _around_zero(thresholds)), 0),
        flags=with_leaves(flags, 0),
        left=with_leaves(np.where(left < 0, n_splits + ~left, left), -1),
        right=with_leaves(np.where(right < 0, n_splits + ~right, right), -1),
        values=np.concatenate([np.zeros(n_splits), leaf_values]),
        covers=np.concatenate([_floats(fields, "internal_count", n_splits), leaf_counts]),
        gains=with_leaves(_floats(fields, "split_gain", n_splits), 0),
        left_categories=_category_sets(fields, thresholds, is_categorical),
    )


def _numeric_flags(decisions: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    missing = decisions >> 2
    # A split that met no missing value in training reads NaN as 0.
    missing_left = np.where(missing == _NOTHING_MISSING, thresholds >= 0, decisions & _DEFAULT_LEFT > 0)
    return MISSING_LEFT * missing_left | ZERO_IS_MISSING * (missing == _ZERO_MISSING)


def _around_zero(thresholds: np.ndarray) -> np.ndarray:
    """LightGBM reads every value in a band around 0 as 0, so no threshold may divide the band."""
    outside = np.where(thresholds >= 0, ZERO_BAND, np.nextafter(-ZERO_BAND, -1.0))
    return np.where(np.abs(thresholds) <= ZERO_BAND, outside, thresholds)


def _category_sets(
    fields: dict[str, str], thresholds: np.ndarray, is_categorical: np.ndarray
) -> dict[int, np.ndarray]:
    """A categorical split's threshold is the number of its bit set."""
    nodes = np.flatnonzero(is_categorical)
    if not len(nodes):
        return {}
    bounds = _integers(fields, "cat_boundaries", len(nodes) + 1)
    words = np.array(fields["cat_threshold"].split(), "<u4")
    require(bounds[0] == 0 and bounds[-1] == len(words) and all(np.diff(bounds) >= 0), "a bit set is cut off")
    require(np.sort(thresholds[nodes]) == np.arange(len(nodes)), "a split has no bit set of its own")
    bits = [words[bounds[i] : bounds[i + 1]].view(np.uint8) for i in thresholds[nodes].astype(np.int64)]
    return {
        int(n): np.flatnonzero(np.unpackbits(b, bitorder="little")) for n, b in zip(nodes, bits, strict=True)
    }


def _integers(fields: dict[str, str], key: str, length: int) -> np.ndarray:
    return integers(np.array(fields[key].split() if length else [], np.int64), key, length)


def _floats(fields: dict[str, str], key: str, length: int) -> np.ndarray:
    return floats(fields[key].split() if length else [], key, length)
