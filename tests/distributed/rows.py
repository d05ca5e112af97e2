"""Synthetic rows with everything that must survive being divided, and the check that two models are one."""

import numpy as np
import pandas as pd

import boostgate as bg
from boostgate.tree.forest import ARRAY_TYPES

LABELS = {
    "squared": "amount",
    "absolute": "amount",
    "pseudo_huber": "amount",
    "quantile": "amount",
    "poisson": "visits",
    "tweedie": "visits",
    "gamma": "cost",
    "logistic": "churn",
    "hinge": "churn",
    "softmax": "plan",
    "lambdarank": "grade",
}
FEATURES = ["a", "b", "c", "steps", "colour", "town"]


def make_rows(n_rows, seed=0):
    """`colour` drifts along the rows, so that parts differ in their categories. `town` needs wide bins."""
    random = np.random.default_rng(seed)
    a, b, c = random.standard_normal((3, n_rows))
    shade, town = (
        np.arange(n_rows) * 6 // n_rows + random.integers(0, 3, n_rows),
        random.integers(0, 300, n_rows),
    )
    signal = a * b + np.sin(2 * c) + 0.3 * (shade % 3) + 0.5 * (town % 2) + random.normal(0, 0.5, n_rows)
    return pd.DataFrame(
        {
            "a": np.where(random.random(n_rows) < 0.1, np.nan, a),
            "b": b.astype(np.float32),
            "c": c,
            "steps": random.integers(0, 5, n_rows),
            "colour": pd.Series([f"shade {number}" for number in shade]).mask(random.random(n_rows) < 0.05),
            "town": [f"town {number}" for number in town],
            "amount": signal.round(1),
            "visits": random.poisson(np.exp(signal.clip(-2, 2))),
            "cost": np.exp(signal / 2),
            "churn": np.where(signal > 0.5, "yes", "no"),
            "plan": np.digitize(signal, [-0.5, 0.5, 1.5]),
            "grade": np.digitize(signal, [0, 1, 2]),
            "w": random.exponential(size=n_rows) * (random.random(n_rows) > 0.1),
            "shift": random.normal(0, 0.2, n_rows),
            "query": np.arange(n_rows) // 23,
        }
    )


def only(frame, *special):
    return frame[[*FEATURES, *(name for name in special if name)]]


def assert_same_model(ours, theirs):
    assert (ours.objective, ours.classes, ours.booster) == (theirs.objective, theirs.classes, theirs.booster)
    assert ours.core.schema == theirs.core.schema
    assert ours.base_margin.tobytes() == theirs.base_margin.tobytes()
    assert ours.core.derived == theirs.core.derived
    (fields, arrays), (their_fields, their_arrays) = (m.core.training_record.stored() for m in (ours, theirs))
    assert (fields, arrays["counters"].tobytes()) == (their_fields, their_arrays["counters"].tobytes())
    first, second = ours.core.ensemble, theirs.core.ensemble
    for name in ARRAY_TYPES:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)


def fit_locally(frame, target, *, weight=None, group=None, offset=None, text=None, **arguments):
    return bg.train(bg.Dataset(frame, target, weight, group, offset, text=text), **arguments)
