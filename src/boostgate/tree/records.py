"""The records that the tree kernels share."""

from __future__ import annotations

import numpy as np


def _record(integers: str, floats: str = "") -> np.dtype:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()])


# GBTree's settings, and what changes from tree to tree: `learning_rate` and the random `key`.
# With `presampled`, the rows that are not in the sample come marked as such.
SETTINGS = _record(
    "max_leaves max_depth depth_wise min_samples_leaf constrained presampled key n_rows",
    "learning_rate min_child_weight min_split_gain l1 l2 smoothing subsample colsample_tree colsample_node "
    "category_smoothing category_penalty split_noise",
)

# `gradient` and `hessian_count` are the left side's sums, as in a histogram cell. `feature` counts in order
# of storage. `position` is the last bin on the left or, for categories, the last bucket. Splits compete by
# `merit`, which is the gain with noise added.
SPLIT = _record("feature position missing_left gradient hessian_count", "gain merit")

# `left` is the first of two neighbouring children, or 0. `slot` says where the node's histogram is, or -1.
# `key` depends on the path from the root alone, so the order of growth changes no random choice.
# `value`, before the learning rate, lies between the monotone bounds `lowest` and `highest`.
NODE = np.dtype(
    [
        *_record("parent left depth slot key count gradient hessian_count", "value lowest highest").descr,
        ("split", SPLIT),
    ]
)
