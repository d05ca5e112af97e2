"""What the gate's commands share: some options, and printing a result or a table."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from boostgate.cli.group import say
from boostgate.cli.printing import print_json, print_table

if TYPE_CHECKING:
    from boostgate.replay import Result
    from boostgate.replay.store.promotions import Move

db_option = click.option(
    "--db", metavar="URL", help="The results database.  [default: $BOOSTGATE_DB, else boostgate.db]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config_option = click.option(
    "--config",
    multiple=True,
    metavar="FILE",
    help="Criteria and settings, in TOML or YAML: one file for all holdouts, or one for each in turn.",
)
report_option = click.option("--report", metavar="FILE", help="Write the HTML report here.")
markdown_option = click.option("--markdown", metavar="FILE", help="Write a summary for a pull request here.")
junit_option = click.option("--junit", metavar="FILE", help="Write each rule as a JUnit test case here.")
alias_option = click.option(
    "--alias", default="champion", show_default=True, metavar="NAME", help="The alias."
)
policy_option = click.option(
    "--policy", metavar="NAME", help="Make a version that has passed the next version of this policy."
)


def print_move(move: Move, as_json: bool) -> None:
    for warning in move.warnings:
        say(f"Warning: {warning}")
    label = f"{move.model_name}@{move.alias}"
    if as_json:
        print_json(dataclasses.asdict(move))
    elif move.to_version == move.from_version:
        echo(f"{label} is already v{move.to_version}.")
    else:
        now, before = (f"v{each}" if each else "unset" for each in (move.to_version, move.from_version))
        evidence = f" It passed in run {move.run_id[:8]}." if move.run_id else ""
        if move.overridden:
            evidence = f" The override is recorded. It sets aside: {move.overridden}"
        echo(f"{label} is now {now}, and was {before}.{evidence}")


def print_result(result: Result, as_json: bool) -> None:
    # The text has the warnings too, and a terminal would show them twice. A log has both streams, which is
    # no harm for a warning about the evidence, and is noise for a note on bookkeeping.
    for warning in result.warnings if as_json or not sys.stdout.isatty() else ():
        if as_json or warning not in result.run.provenance.get("bookkeeping", ()):
            say(f"Warning: {warning}")
    echo(result.to_json() if as_json else result.to_text().rstrip("\n"))


def print_records(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print_table([header, *([_cell(value) for value in row] for row in rows)])


def echo(text: str) -> None:
    """A console that lacks a tick must not turn a PASS into a crash."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


def _cell(value: object) -> object:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "".join(c if c.isprintable() else " " for c in value) if isinstance(value, str) else value
