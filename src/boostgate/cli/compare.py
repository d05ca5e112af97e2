"""boostgate compare"""

from __future__ import annotations

from typing import Any

import click

from boostgate.cli.gate_run import judged, run_options
from boostgate.replay.gate import compare


@click.command("compare")
@click.argument("candidate")
@click.argument("baseline", required=False)
@run_options
@click.option("--db", metavar="URL", help="Record the run in this results database.  [default: nowhere]")
@click.option("--no-tag", is_flag=True, hidden=True)
def command(**options: Any) -> int:
    """Run two models on the same rows, and judge CANDIDATE against BASELINE. It needs no registry.

    Each is a model file (boostgate's, XGBoost's or LightGBM's), an MLflow folder or URI, or column:NAME for
    predictions that the dataset already holds.

    Exit codes: 0 PASS, 1 FAIL, 2 bad input, 3 INCONCLUSIVE, 4 the run broke.
    """
    return judged(compare, **options)
