"""boostgate promote"""

from __future__ import annotations

import click

from boostgate.cli.gate_output import alias_option, db_option, json_option, policy_option, print_move


@click.command("promote")
@click.option("--model_name", required=True, metavar="NAME", help="The model's name in the MLflow registry.")
@click.option("--model_version", required=True, metavar="V", help="Its version number, or an alias.")
@alias_option
@policy_option
@db_option
@json_option
def command(
    model_name: str, model_version: str, alias: str, policy: str | None, db: str | None, as_json: bool
) -> None:
    """Move an alias to a version, if its newest verdict against the alias's present holder is PASS.

    Exit codes: 0 the version has the alias, 1 refused, 2 bad input, 4 the registry or the store broke.
    """
    from boostgate.replay.sources.registry import RegistryAlias, pin
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.policies import check_policy_name
    from boostgate.replay.store.promotions import promote

    check_policy_name(policy)
    model = pin(model_name, model_version)
    print_move(promote(Database(db), RegistryAlias(model.name, alias), model.version, policy), as_json)
