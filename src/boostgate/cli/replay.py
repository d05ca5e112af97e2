"""boostgate replay"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import click

from boostgate.cli.gate_output import (
    config_option,
    db_option,
    json_option,
    markdown_option,
    print_result,
    report_option,
)
from boostgate.cli.reading import reading_options
from boostgate.replay.gate import run


@click.command("replay")
@click.option(
    "--model_name", required=True, metavar="NAME", help="The candidate's name in the MLflow registry."
)
@click.option("--model_version", required=True, metavar="V", help="Its version number, or an alias.")
@click.option("--dataset", required=True, metavar="PATH", help="A Parquet or CSV file, or a dataset folder.")
@click.option("--baseline_version", metavar="V", help="The baseline's version number, or an alias.")
@click.option(
    "--baseline_model_name", metavar="NAME", help="The baseline's name.  [default: the candidate's]"
)
@click.option("--no-baseline", is_flag=True, help="Judge by the absolute criteria alone.")
@click.option(
    "--suite", metavar="NAME", help="meal_plan, tabular, or FILE.py:CLASS.  [default: by the columns]"
)
@click.option("--target", metavar="COL", help="The column with the true values, for the tabular suite.")
@click.option("--recipes", metavar="FILE", help="The catalogue.  [default: recipes.parquet beside the data]")
@config_option
@click.option("--param", "params", multiple=True, metavar="NAME=VALUE", help="A parameter for both models.")
@click.option("--batch_size", type=int, metavar="ROWS", help="The most rows in one call of a model.")
@click.option("--timeout", type=float, metavar="SECONDS", help="The limit for one call.  [default: 600]")
@click.option("--no-tag", is_flag=True, help="Leave the registry alone, as for a pull request.")
@db_option
@report_option
@markdown_option
@click.option("--scores", metavar="FILE", help="Write the per-row scores here, as Parquet.")
@click.option("--scheduler", metavar="ADDRESS", help="Replay on the workers of this Dask scheduler.")
@json_option
@reading_options
def command(params: Sequence[str], no_tag: bool, as_json: bool, **options: Any) -> int:
    """Replay a model version and a baseline on the same rows, and judge it.

    On PASS, the version gets the tag stage=candidate.

    Exit codes: 0 PASS, 1 FAIL, 2 bad input, 3 INCONCLUSIVE, 4 the run broke.
    """
    options["reading"] = dataclasses.asdict(options["reading"])
    with _terminating_cleanly():
        result = run(**options, params=dict(map(_parameter, params)), tag=not no_tag, progress=True)
    print_result(result, as_json)
    return result.exit_code


@contextlib.contextmanager
def _terminating_cleanly() -> Iterator[None]:
    """A cancelled job gets SIGTERM. Taken for Ctrl-C, it leaves a record of why the run ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.UsageError(f"--param takes NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
