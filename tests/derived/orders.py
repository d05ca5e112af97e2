"""Synthetic orders, whose value depends on every kind of derived feature."""

import numpy as np
import pandas as pd

FILLERS = [f"word{n}" for n in range(150)]
TRADES = ["baker", "smith", "tailor", "mason", "cooper", "weaver", "potter", "glazier"]
GRADES = ["junior", "senior", "chief", "deputy", "acting", "master"]


def sentences(rng, n_rows):
    return [" ".join(rng.choice(FILLERS, rng.integers(4, 9))) for _ in range(n_rows)]


def make_orders(n_rows, seed=0):
    """A frame with the column "y". Other seeds bring new customers and jobs, and the same effects."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99)
    customer = (rng.random(n_rows) ** 3 * 900).astype(int)
    is_guest = rng.random(n_rows) < 0.1
    shop, item = rng.integers(9, size=(2, n_rows))
    trade, grade, floor = rng.integers(8, size=n_rows), rng.integers(6, size=n_rows), rng.zipf(1.7, n_rows)
    placed = pd.to_datetime(1.6e9 + rng.integers(7e7, size=n_rows), unit="s")
    mood = rng.integers(3, size=n_rows)
    endings = np.array(["", ", (Late)!", ".\nGREAT café"])[mood]
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "customer": pd.Series([f"c{n}" for n in customer]).mask(is_guest),
            "shop": [f"s{n}" for n in shop],
            "item": [f"i{n}" for n in item],
            "job": [f"{GRADES[g]} {TRADES[t]} {f}" for g, t, f in zip(grade, trade, floor, strict=True)],
            "placed": placed,
            "note": [
                f"{a} ref{seed}x{n}{b}"
                for n, (a, b) in enumerate(zip(sentences(rng, n_rows), endings, strict=True))
            ],
        }
    )
    y = frame["size"] + np.where(is_guest, 2, effects.normal(size=900)[customer])
    y += effects.normal(size=(9, 9))[shop, item] + 0.4 * grade + np.array([0, -1, 1])[mood]
    y += (
        np.sin(placed.hour / 24 * 2 * np.pi)
        + (placed.day_of_week > 4)
        + (placed.day > 24)
        + (placed.month == 12)
    )
    frame.loc[rng.random(n_rows) < 0.02, "placed"] = pd.NaT
    frame.loc[rng.random(n_rows) < 0.02, "note"] = None
    return frame.assign(y=y + 0.3 * rng.normal(size=n_rows))
