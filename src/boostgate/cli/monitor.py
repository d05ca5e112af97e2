"""boostgate monitor"""

from __future__ import annotations

from typing import Any

import click

from boostgate.cli.gate_run import judged, run_options
from boostgate.replay.gate import monitor


@click.command("monitor")
@click.argument("candidate")
@click.argument("baseline", required=False)
@click.option("--time", required=True, metavar="COL", help="The column that says when each row was logged.")
@click.option("--window", metavar="LENGTH", help="Such as 6h or 1w, or a number for numbers.  [default: 1d]")
@run_options
@click.option("--db", metavar="URL", help="Record the run in this results database.  [default: nowhere]")
def command(**options: Any) -> int:
    """Judge CANDIDATE against BASELINE on a growing log, as a whole and in its latest windows.

    The models and criteria are those of `compare`, and the default rule is "no more than 1% worse". Run it as
    often as you like: that raises no false alarms.

    Exit codes: 0 PASS, 1 FAIL, 2 bad input, 3 INCONCLUSIVE, 4 the run broke.
    """
    return judged(monitor, no_tag=True, **options)
