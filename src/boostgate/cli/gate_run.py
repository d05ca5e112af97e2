"""What `replay` and `compare` share: their options, and running to an exit code."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from boostgate.cli.gate_output import (
    config_option,
    json_option,
    junit_option,
    markdown_option,
    print_result,
    report_option,
)
from boostgate.cli.reading import reading_options

_OPTIONS = (
    click.option(
        "--dataset",
        required=True,
        multiple=True,
        metavar="PATH",
        help="A Parquet or CSV file, or a dataset folder. Repeat it for several holdouts: all must pass.",
    ),
    click.option(
        "--labels", metavar="FILE", help="Labels that arrived later. Rows without one are left out."
    ),
    click.option("--on", multiple=True, metavar="COL", help="The key that joins --labels. Repeatable."),
    click.option("--no-baseline", is_flag=True, help="Judge by the absolute criteria alone."),
    click.option(
        "--suite", metavar="NAME", help="A built-in suite, or FILE.py:CLASS.  [default: by the columns]"
    ),
    click.option("--target", metavar="COL", help="The column with the true values, for the tabular suite."),
    click.option(
        "--recipes", metavar="FILE", help="The catalogue.  [default: recipes.parquet beside the data]"
    ),
    config_option,
    click.option("--training-data", metavar="PATH", help="The candidate's, to check the holdout against."),
    click.option(
        "--env",
        type=click.Choice(["gate", "model"]),
        default="gate",
        help="Run each MLflow model in the gate's environment, or in one built from its requirements.",
    ),
    click.option(
        "--param", "params", multiple=True, metavar="NAME=VALUE", help="A parameter for both models."
    ),
    click.option("--batch_size", type=int, metavar="ROWS", help="The most rows in one call of a model."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The limit for one call.  [default: 600]"),
    report_option,
    markdown_option,
    junit_option,
    click.option("--scores", metavar="FILE", help="Write the per-row scores here, as Parquet."),
    click.option("--scheduler", metavar="ADDRESS", help="Replay on the workers of this Dask scheduler."),
    json_option,
    reading_options,
)


def run_options(command: Any) -> Any:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def judged(
    run: Callable[..., Any], params: Sequence[str], no_tag: bool, as_json: bool, **options: Any
) -> int:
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
