"""boostgate history"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from boostgate.cli.gate_output import db_option, json_option, print_records
from boostgate.cli.group import say
from boostgate.cli.printing import print_json
from boostgate.errors import BoostgateError

if TYPE_CHECKING:
    from boostgate.replay.store.database import Database

_SHOWN_VERSIONS = 8
_SHOWN_RUNS = 50
_SHOWN_METRICS = 2
_SHOWN_CHARACTERS = 100


@click.command("history")
@click.option("--model_name", metavar="NAME", help="Only the runs of this model.")
@click.option(
    "--by_policy", is_flag=True, help="Show exp.offline_replay_results, highest policy version first."
)
@click.option("--promotions", is_flag=True, help="Show the moves of aliases, checked against the registry.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="At most this many.  [default: 50; all as JSON]",
)
@db_option
@json_option
def command(
    model_name: str | None,
    by_policy: bool,
    promotions: bool,
    limit: int | None,
    db: str | None,
    as_json: bool,
) -> None:
    """List earlier replays, newest first, with the failed and the abandoned ones, and their trends."""
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.history import past_runs, results_by_policy, trends
    from boostgate.replay.store.promotions import past_moves

    if by_policy and promotions:
        raise click.UsageError("Give --by_policy or --promotions, not both.")
    database = Database(db)
    for warning in _alias_warnings(database, past_moves(database, model_name), promotions):
        say(f"Warning: {warning}")
    read = past_moves if promotions else results_by_policy if by_policy else past_runs
    entries = read(database, model_name, limit or (None if as_json else _SHOWN_RUNS))
    if as_json:
        print_json(entries)
    elif not entries:
        what = "promotions" if promotions else "runs"
        say(f"No {what}{f' of {model_name!r}' if model_name else ''} in {database.name}.")
    elif promotions:
        header = ["started (UTC)", "action", "alias", "from", "to", "status", "run", "by", "override"]
        print_records(header, [_move_row(entry) for entry in entries])
    elif by_policy:
        print_records(list(entries[0]), [list(entry.values()) for entry in entries])
    else:
        header = ["run", "started (UTC)", "by", "model", "baseline", "policy version", "result", "details"]
        print_records(header, [_row(entry) for entry in entries])
        if found := trends(entries):
            click.echo()
            print_records(
                ("trend of", "metric", "on", "last change", "by version"), [*map(_trend_row, found)]
            )
    if not as_json and limit is None and len(entries) == _SHOWN_RUNS:
        say(f"These are the first {_SHOWN_RUNS}; --limit shows more.")


def _alias_warnings(database: Database, moves: list[dict[str, Any]], asks_registry: bool) -> list[str]:
    from boostgate.replay.store.promotions import PENDING, check_alias

    if not asks_registry:
        return [
            f"A move of {move['model_name']}@{move['alias']} is under way or was cut short. "
            "`boostgate history --promotions` checks it against the registry."
            for move in moves
            if move["status"] == PENDING
        ]
    from boostgate.replay.sources.registry import RegistryAlias

    warnings = []
    for names in dict.fromkeys((move["model_name"], move["alias"]) for move in moves):
        try:
            warnings += check_alias(database, RegistryAlias(*names))
        except BoostgateError as error:
            warnings.append(f"{'@'.join(names)} could not be checked. {error}")
    return warnings


def _move_row(move: dict[str, Any]) -> list[object]:
    return [
        move["started_at"][:16].replace("T", " "),
        move["action"],
        f"{move['model_name']}@{move['alias']}",
        *(move[end] and f"v{move[end]}" for end in ("from_version", "to_version")),
        move["status"],
        move["run_id"] and move["run_id"][:8],
        move["started_by"],
        move["overridden"] and move["override_reason"],
    ]


def _trend_row(trend: dict[str, Any]) -> list[object]:
    values = list(trend["values"].items())[-_SHOWN_VERSIONS:]
    change = values[-1][1] - values[-2][1]
    word = "better" if (change > 0) == trend["higher_is_better"] else "worse"
    return [
        trend["model_name"],
        trend["metric"],
        trend["dataset"],
        f"{change:+.3g} ({word})" if change else "none",
        ", ".join(f"v{version} {value:.4g}" for version, value in values),
    ]


def _row(run: dict[str, Any]) -> list[object]:
    baseline, version = run["baseline_model_name"], run["baseline_version"]
    if version:
        baseline = f"v{version}" if baseline == run["model_name"] else f"{baseline} v{version}"
    metrics = list((run["metrics"] or {}).items())[:_SHOWN_METRICS]
    scores = ", ".join(
        f"{name} {'undefined' if value is None else f'{value:.6g}'}" for name, value in metrics
    )
    details = run["error_message"] or scores
    return [
        run["id"][:8],
        run["started_at"][:16].replace("T", " "),
        run["started_by"],
        run["model_name"] + (run["model_version"] and f" v{run['model_version']}"),
        baseline,
        run["policy_version"],
        run["verdict"] or run["status"],
        details if len(details) <= _SHOWN_CHARACTERS else f"{details[: _SHOWN_CHARACTERS - 3]}...",
    ]
