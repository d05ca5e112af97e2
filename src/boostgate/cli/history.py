"""boostgate history"""

from __future__ import annotations

from typing import Any

import click

from boostgate.cli.gate_output import db_option, json_option, print_records
from boostgate.cli.group import say
from boostgate.cli.printing import print_json

_SHOWN_RUNS = 50
_SHOWN_METRICS = 2
_SHOWN_CHARACTERS = 100


@click.command("history")
@click.option("--model_name", metavar="NAME", help="Only the runs of this model.")
@click.option(
    "--by_policy", is_flag=True, help="Show exp.offline_replay_results, highest policy version first."
)
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="At most this many.  [default: 50; all as JSON]",
)
@db_option
@json_option
def command(
    model_name: str | None, by_policy: bool, limit: int | None, db: str | None, as_json: bool
) -> None:
    """List earlier replays, newest first, with the failed and the abandoned ones."""
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.history import past_runs, results_by_policy

    database = Database(db)
    read = results_by_policy if by_policy else past_runs
    entries = read(database, model_name, limit or (None if as_json else _SHOWN_RUNS))
    if as_json:
        print_json(entries)
    elif not entries:
        say(f"No runs{f' of {model_name!r}' if model_name else ''} in {database.name}.")
    elif by_policy:
        print_records(list(entries[0]), [list(entry.values()) for entry in entries])
    else:
        header = ("run", "started (UTC)", "model", "baseline", "policy version", "result", "details")
        print_records(header, [_row(entry) for entry in entries])
    if not as_json and limit is None and len(entries) == _SHOWN_RUNS:
        say(f"These are the first {_SHOWN_RUNS}; --limit shows more.")


def _row(run: dict[str, Any]) -> list[object]:
    other_name = "" if run["baseline_model_name"] == run["model_name"] else f"{run['baseline_model_name']} "
    metrics = list((run["metrics"] or {}).items())[:_SHOWN_METRICS]
    scores = ", ".join(
        f"{name} {'undefined' if value is None else f'{value:.6g}'}" for name, value in metrics
    )
    details = run["error_message"] or scores
    return [
        run["id"][:8],
        run["started_at"][:16].replace("T", " "),
        f"{run['model_name']} v{run['model_version']}",
        run["baseline_version"] and f"{other_name}v{run['baseline_version']}",
        run["policy_version"],
        run["verdict"] or run["status"],
        details if len(details) <= _SHOWN_CHARACTERS else f"{details[: _SHOWN_CHARACTERS - 3]}...",
    ]
