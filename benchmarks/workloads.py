"""The data that the benchmarks run on.

Real datasets are Parquet files with a `target` column, listed in a `manifest.json`, in the folder that
BOOSTGATE_DATA names. Without that folder, synthetic data and scikit-learn's small sets stand in.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets

DATA = Path(os.environ.get("BOOSTGATE_DATA", Path(__file__).parents[2] / "shared" / "data"))
TASKS = ("binary", "regression", "multiclass")


@dataclass(frozen=True)
class Table:
    task: str
    X: object
    y: np.ndarray

    def split(self, shares, seed=0):
        """Shuffled parts with these shares of the rows, and then the rest."""
        shuffled = np.random.default_rng(seed).permutation(len(self.y))
        bounds = (np.cumsum(shares) * len(shuffled)).astype(int)
        rows_of = self.X.iloc if isinstance(self.X, pd.DataFrame) else self.X
        return [Table(self.task, rows_of[rows], self.y[rows]) for rows in np.split(shuffled, bounds)]

    def loss(self, predicted):
        """RMSE or log loss."""
        predicted = np.asarray(predicted, float).reshape(len(self.y), -1)
        if self.task == "regression":
            return float(np.sqrt(np.mean((predicted[:, 0] - self.y) ** 2)))
        by_class = np.c_[1 - predicted, predicted] if self.task == "binary" else predicted
        return float(-np.log(by_class[np.arange(len(self.y)), self.y.astype(int)].clip(1e-15)).mean())


def _labels(task, signal, rng):
    if task == "regression":
        return signal + rng.standard_normal(len(signal))
    if task == "binary":
        return (signal + rng.logistic(size=len(signal)) > 0).astype(np.float32)
    noisy = signal + rng.standard_normal(len(signal)) / 4
    return np.digitize(noisy, np.quantile(noisy, np.arange(1, 20) / 20))


def synthetic_dense(task, n_rows, n_features):
    """Sixteen features matter: some in pairs, some as curves, most weakly."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), dtype=np.float32)
    pairs = X[:, 0] * X[:, 1] + np.where(X[:, 2] > 0, X[:, 3], 0)
    curves = np.cos(2 * X[:, 4]) - np.tanh(X[:, 5]) ** 2
    return Table(task, X, _labels(task, pairs + curves + X[:, 6:16].sum(axis=1) / 4, rng))


def synthetic_sparse(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = sparse.random(n_rows, n_features, density=0.01, format="csr", dtype=np.float32, random_state=rng)
    effects = np.where(rng.random(n_features) < 0.1, rng.normal(0, 4, n_features), 0)
    return Table("binary", X, _labels("binary", X @ effects, rng))


def synthetic_categorical(task, n_rows, cardinalities):
    rng, table = np.random.default_rng(0), synthetic_dense("regression", n_rows, 16)
    frame, signal = pd.DataFrame(table.X[:, :6]).add_prefix("x"), table.y / 2
    for number, size in enumerate(cardinalities):
        codes = (size * rng.random(n_rows) ** 2).astype(int)
        frame[f"c{number}"], signal = pd.Categorical(codes), signal + rng.normal(0, 0.5, size)[codes]
    return Table(task, frame, _labels(task, signal, rng))


def _from_frame(task, frame):
    if task == "multiclass":  # the peers refuse a class that misses the training rows
        frame = frame[frame["target"].map(frame["target"].value_counts()) >= 20]
    target, columns = frame["target"], [frame[name] for name in frame if name != "target"]
    kinds = ["float64" if pd.api.types.is_numeric_dtype(column) else "category" for column in columns]
    kinds = [
        column.dtype if column.dtype.kind == "M" else kind
        for column, kind in zip(columns, kinds, strict=True)
    ]
    X = pd.DataFrame({f"c{i}": column.astype(kinds[i]) for i, column in enumerate(columns)})
    return Table(
        task, X, target.to_numpy(float) if task == "regression" else pd.factorize(target, sort=True)[0]
    )


def real_tables():
    """Loaders by name; empty without the folder."""
    entries = json.loads((DATA / "manifest.json").read_text()) if DATA.is_dir() else []
    return {
        entry["name"]: lambda entry=entry: _from_frame(entry["task"], pd.read_parquet(DATA / entry["file"]))
        for entry in entries
        if entry["task"] in TASKS and entry["file"].endswith(".parquet")
    }


def speed_tables():
    real = real_tables()
    stand_ins = {
        "flight_delays": (
            "categorical",
            lambda: synthetic_categorical("binary", 320_000, [3, 16, 100, 4000]),
        ),
        "adult": ("small_binary", lambda: synthetic_categorical("binary", 50_000, [2, 5, 7, 14, 40])),
        "diamonds": ("small_regression", lambda: synthetic_categorical("regression", 50_000, [5, 7, 8])),
        "letter": ("multiclass", lambda: synthetic_dense("multiclass", 20_000, 16)),
    }
    return {
        "tall": lambda: synthetic_dense("binary", 1_250_000, 28),
        "wide": lambda: synthetic_dense("regression", 62_500, 500),
        "sparse": lambda: synthetic_sparse(125_000, 800),
    } | dict((name, real[name]) if name in real else stand_in for name, stand_in in stand_ins.items())


def quality_tables():
    return real_tables() or {
        "breast_cancer": lambda: _from_frame("binary", datasets.load_breast_cancer(as_frame=True).frame),
        "diabetes": lambda: _from_frame("regression", datasets.load_diabetes(as_frame=True).frame),
        "digits": lambda: _from_frame("multiclass", datasets.load_digits(as_frame=True).frame),
        "synthetic": lambda: synthetic_categorical("binary", 50_000, [2, 5, 7, 14, 400]),
    }
