"""boostgate decide"""

from __future__ import annotations

from typing import Any

import click

from boostgate.cli.gate_output import (
    config_option,
    db_option,
    json_option,
    junit_option,
    markdown_option,
    print_result,
    report_option,
)


@click.command("decide")
@click.argument("scores")
@config_option
@db_option
@report_option
@markdown_option
@junit_option
@json_option
def command(as_json: bool, **options: Any) -> int:
    """Judge saved scores again, under other criteria. No model runs, and nothing is stored or tagged.

    SCORES is a file written by `replay --scores`, or a run's id as `history` shows it.
    """
    from boostgate.replay.gate import decide

    result = decide(**options)
    print_result(result, as_json)
    return result.exit_code
