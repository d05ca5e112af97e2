"""How long it takes to turn synthetic frames, rows and files into the matrix that the kernels read.

python -m benchmarks.reading [--files]

Under `taskset -c 0` it times one thread, as pandas uses.
"""

from __future__ import annotations

import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import boostgate as bg


def make_frame(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    numbers = {f"n{at}": rng.integers(1000, size=n_rows) for at in range(6)}
    sizes = (2, 5, 7, 9, 14, 16, 40, 300)
    texts = {
        f"c{n}": pd.Categorical.from_codes(rng.integers(n, size=n_rows), [f"v{i}" for i in range(n)])
        for n in sizes
    }
    return pd.DataFrame(numbers | texts)


def report(what: str, work: Callable[[], object], repeats: int = 5, number: int = 1) -> None:
    seconds = min(timeit.repeat(work, number=number, repeat=repeats)) / number
    print(f"{what:<52}{seconds * 1e3:>10.4g} ms")


def frames(n_rows: int) -> None:
    frame = make_frame(n_rows)
    labels = np.random.default_rng(1).integers(2, size=n_rows)
    schema = bg.Dataset(frame).schema
    texts = frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))
    for name, data in (
        ("pandas categories", frame),
        ("pandas text", texts),
        ("Polars", pl.from_pandas(frame)),
    ):
        report(f"{n_rows:,} rows, {name}: Dataset", partial(bg.Dataset, data, labels))
        report(f"{n_rows:,} rows, {name}: prediction", partial(schema.encode, data))


def against_pandas(what: str, frame: pd.DataFrame, folder: str) -> None:
    """The two take turns, and each has the best of three."""
    pl.from_pandas(frame).write_csv(path := Path(folder, "data.csv"))
    work = partial(bg.Dataset.from_file, path, frame.columns[0]), partial(pd.read_csv, path)
    ours, theirs = np.min([[timeit.timeit(each, number=1) for each in work] for _ in range(3)], axis=0)
    size = path.stat().st_size / 1e6
    print(
        f"CSV, {what}, {size:.0f} MB: {ours:.2f} s, pandas.read_csv {theirs:.2f} s, {ours / theirs:.2f}x",
        flush=True,
    )


def files(n_rows: int) -> None:
    frame, rng = make_frame(n_rows), np.random.default_rng(2)
    frame[[f"x{at}" for at in range(6)]] = rng.normal(size=(n_rows, 6)).round(5)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        frame.to_parquet(parquet := Path(folder, "data.parquet"))
        report(f"Parquet, {n_rows:,} rows", partial(bg.Dataset.from_file, parquet, "n0"), 2)
        against_pandas(f"{n_rows:,} rows", frame, folder)
        for shape in ((n_rows, 10), (100, 32_000), (20, 32_000)):
            floats = pd.DataFrame(rng.normal(size=shape).round(5)).add_prefix("x")
            against_pandas(f"{shape[0]:,} x {shape[1]:,} floats", floats, folder)


def main() -> None:
    files(500_000)
    if "--files" in sys.argv:
        return
    frames(10_000)
    frames(260_000)
    frame = make_frame(1000)
    report(
        "one row as a dict",
        partial(bg.Dataset(frame).schema.encode_row, frame.iloc[0].to_dict()),
        number=1000,
    )
    array = np.random.default_rng(3).random((1_000_000, 28), np.float32)
    report("1,000,000 x 28 float32: Dataset", partial(bg.Dataset, array, array.sum(axis=1)))


if __name__ == "__main__":
    main()
