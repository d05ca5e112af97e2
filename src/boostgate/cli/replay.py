"""boostgate replay"""

from __future__ import annotations

from typing import Any

import click

from boostgate.cli.gate_output import db_option, policy_option
from boostgate.cli.gate_run import judged, run_options
from boostgate.replay.gate import run


@click.command("replay")
@click.option(
    "--model_name", required=True, metavar="NAME", help="The candidate's name in the MLflow registry."
)
@click.option("--model_version", required=True, metavar="V", help="Its version number, or an alias.")
@click.option("--baseline_version", metavar="V", help="The baseline's version number, or an alias.")
@click.option(
    "--baseline_model_name", metavar="NAME", help="The baseline's name.  [default: the candidate's]"
)
@click.option("--no-tag", is_flag=True, help="Leave the registry alone, as for a pull request.")
@policy_option
@db_option
@run_options
def command(**options: Any) -> int:
    """Replay a model version and a baseline on the same rows, and judge it.

    On PASS, the version gets the tag stage=candidate.

    Exit codes: 0 PASS, 1 FAIL, 2 bad input, 3 INCONCLUSIVE, 4 the run broke.
    """
    return judged(run, **options)
