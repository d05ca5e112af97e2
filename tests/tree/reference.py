"""A slow float64 tree learner, straight from the formulas. It tries every distinct value as a threshold."""

import numpy as np


def leaf_value(g, h, parent, l1, l2, prior):
    pulled = g.sum() - prior * parent
    return -np.sign(pulled) * max(abs(pulled) - l1, 0) / (h.sum() + l2 + prior)


def loss(g, h, value, parent, l1, l2, prior):
    return (
        g.sum() * value + (h.sum() + l2) * value**2 / 2 + l1 * abs(value) + prior * (value - parent) ** 2 / 2
    )


def best_split(X, g, h, rows, value, min_samples_leaf, min_child_weight, l1, l2, prior):
    best = (0.0, None)
    before = loss(g[rows], h[rows], value, value, l1, l2, prior)
    for x in X[rows].T:
        for threshold in np.unique(x[~np.isnan(x)]):
            for left in (x <= threshold, ~(x > threshold)):
                sides = rows[left], rows[~left]
                if any(len(side) < min_samples_leaf or h[side].sum() < min_child_weight for side in sides):
                    continue
                values = [leaf_value(g[side], h[side], value, l1, l2, prior) for side in sides]
                after = sum(
                    loss(g[s], h[s], v, value, l1, l2, prior) for s, v in zip(sides, values, strict=True)
                )
                if 2 * (before - after) > best[0]:
                    best = (2 * (before - after), list(zip(sides, values, strict=True)))
    return best


def grow(
    X,
    g,
    h,
    *,
    max_leaves,
    max_depth=None,
    growth="leaf",
    min_samples_leaf=1,
    min_child_weight=0.0,
    min_split_gain=0.0,
    l1=0.0,
    l2=0.0,
    prior=0.0,
):
    """Each training row's leaf value."""

    def leaf(rows, value, depth):
        gain, children = best_split(X, g, h, rows, value, min_samples_leaf, min_child_weight, l1, l2, prior)
        is_open = gain > min_split_gain + 1e-12 * g[rows] @ (g[rows] / h[rows]) and depth != max_depth
        rank = (is_open, -depth if growth == "depth" else 0, gain)
        return {"rank": rank, "rows": rows, "value": value, "depth": depth, "children": children}

    leaves = [leaf(np.arange(len(X)), leaf_value(g, h, 0, l1, l2, 0), 0)]
    while len(leaves) < max_leaves:
        leaves.sort(key=lambda node: node["rank"])
        if not leaves[-1]["rank"][0]:
            break
        node = leaves.pop()
        leaves += [leaf(rows, value, node["depth"] + 1) for rows, value in node["children"]]
    out = np.empty(len(X))
    for node in leaves:
        out[node["rows"]] = node["value"]
    return out
