"""boostgate policy"""

from __future__ import annotations

import dataclasses
import json
from typing import Any

import click

from boostgate.cli.gate_output import db_option, echo, json_option, print_records
from boostgate.cli.group import say
from boostgate.cli.printing import print_json


@click.group("policy")
def command() -> None:
    """Policy versions, which link model versions to the exp tables."""


@command.command("add")
@click.argument("name")
@click.option("--model_name", required=True, metavar="NAME", help="The model's name in the MLflow registry.")
@click.option("--model_version", required=True, metavar="V", help="Its version number, or an alias.")
@click.option(
    "--version",
    type=click.IntRange(1, 2**31 - 1),
    metavar="N",
    help="The policy version.  [default: the next]",
)
@click.option("--defaults", metavar="JSON", help="Its config_defaults, as a JSON object.")
@db_option
@json_option
def add(
    name: str,
    model_name: str,
    model_version: str,
    version: int | None,
    defaults: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Register a model version under policy NAME, and fill in the rows of its earlier runs."""
    config_defaults = None if defaults is None else _json_object(defaults)
    from boostgate.replay.sources.registry import pin
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.policies import add_policy_version, check_policy_name, failure_warning
    from boostgate.replay.store.standing import Version

    check_policy_name(name)
    database = Database(db)
    model = pin(model_name, model_version)
    added = add_policy_version(database, name, model.name, model.version, version, config_defaults)
    if warning := failure_warning(database, Version(model.name, model.version, model.registered_at)):
        say(f"Warning: {warning}")
    if as_json:
        print_json(dataclasses.asdict(added))
    else:
        verb = "is now" if added.is_new else "was already"
        echo(
            f"{model.label} {verb} version {added.version} of policy {name!r}. "
            f"Runs filled in: {added.n_runs}."
        )


@command.command("list")
@db_option
@json_option
def list_versions(db: str | None, as_json: bool) -> None:
    """List the policy versions."""
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.policies import list_policy_versions

    database = Database(db)
    versions = list_policy_versions(database)
    if as_json:
        print_json(versions)
    elif versions:
        print_records(list(versions[0]), [list(version.values()) for version in versions])
    else:
        say(f"No policy versions in {database.name}.")


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise click.UsageError('--defaults takes a JSON object, such as {"temperature": 0}.')
    return value
