"""`boostgate predict`"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from boostgate.cli.files import check_writable
from boostgate.cli.group import say
from boostgate.cli.reading import reading_options
from boostgate.support.files import atomic_write

if TYPE_CHECKING:
    import pyarrow as pa

    from boostgate.data.io.options import ReadOptions
    from boostgate.model.model import Model


@click.command("predict")
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("--keep", multiple=True, metavar="COL", help="Copy a column, such as an id. Repeatable.")
@click.option(
    "--out", metavar="FILE", help="CSV, or Parquet if it ends in .parquet. Default: standard output."
)
@click.option("--drop", multiple=True, metavar="COL", help="Not a feature, where features go by position.")
@click.option("--offset", multiple=True, metavar="COL", help="Default: the offset column of training.")
@click.option("--exposure", metavar="COL", help="Default: the exposure column of training.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="The label is positive above it. Default: 0.5.",
)
@click.option("--raw", is_flag=True, help="Write margins, before the objective's link.")
@click.option("--shap", is_flag=True, help="Add each feature's share of the margin.")
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Add the range, or the classes, that hold the outcome with that chance.",
)
@click.option(
    "--reasons", type=click.IntRange(1), metavar="N", help="Add the N columns that pushed each row most."
)
@click.option("--n-threads", type=int, metavar="N", help="Default: all cores.")
@reading_options
def command(
    model_file: str,
    data: str,
    keep: tuple[str, ...],
    out: str | None,
    drop: tuple[str, ...],
    offset: tuple[str, ...],
    exposure: str | None,
    threshold: float | None,
    raw: bool,
    shap: bool,
    interval: float | None,
    reasons: int | None,
    n_threads: int | None,
    reading: ReadOptions,
) -> None:
    """Predict each row of DATA with MODEL, a boostgate, XGBoost or LightGBM file.

    The file is streamed, so it may be larger than memory.
    """
    from boostgate.cli.model_input import batches_for, check_threshold, recorded_roles
    from boostgate.cli.prediction_table import Wanted, prediction_table
    from boostgate.importers import open_model

    out = None if out == "-" else out
    check_writable("--out", out, [model_file, data])
    model: Model = open_model(model_file)
    if threshold is not None:
        check_threshold(model, threshold, raw)
    wanted = Wanted(raw, shap, threshold, interval, reasons)
    wanted.check(model)
    roles = recorded_roles(model, ["offset"], offset=offset, exposure=exposure, keep=keep, drop=drop)
    width = model.objective.n_outputs * (len(model.feature_names) if shap or reasons else 1)
    batches = batches_for(model, data, roles, reading, width)
    tables = (prediction_table(model, batch, wanted, n_threads) for batch in batches)
    output: Any = contextlib.nullcontext(sys.stdout.buffer) if out is None else atomic_write(out)
    with output as file:
        n_rows = _write(tables, file, as_parquet=(out or "").lower().endswith(".parquet"))
    if out is not None:
        say(f"Wrote {n_rows:,} rows to {out}.")


def _write(tables: Iterator[pa.Table], file: BinaryIO, as_parquet: bool) -> int:
    from boostgate.cli.csv_output import write_csv

    first = next(tables)
    n_rows = first.num_rows
    with contextlib.ExitStack() as stack:
        if as_parquet:
            import pyarrow.parquet as pq

            writer = stack.enter_context(pq.ParquetWriter(file, first.schema))
            writer.write_table(first)
        else:
            write_csv(first, file)
        for table in tables:
            n_rows += table.num_rows
            if as_parquet:
                writer.write_table(table)
            else:
                write_csv(table, file, header=False)
    return n_rows
