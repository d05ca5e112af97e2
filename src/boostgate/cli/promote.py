"""boostgate promote"""

from __future__ import annotations

import click

from boostgate.cli.gate_output import alias_option, db_option, json_option, policy_option, print_move


@click.command("promote")
@click.option("--model_name", required=True, metavar="NAME", help="The model's name in the MLflow registry.")
@click.option("--model_version", required=True, metavar="V", help="Its version number, or an alias.")
@alias_option
@policy_option
@click.option(
    "--override", metavar="REASON", help="Go on against the evidence. It is recorded with your name."
)
@db_option
@json_option
def command(
    model_name: str,
    model_version: str,
    alias: str,
    policy: str | None,
    override: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Move an alias to a version, if its newest verdict against the alias's present holder is PASS.

    A clear FAIL against that holder stands, whatever passed later. After a rollback, the version needs a
    newer PASS on other rows.

    Exit codes: 0 the version has the alias, 1 refused, 2 bad input, 4 the registry or the store broke.
    """
    from boostgate.replay.sources.registry import RegistryAlias, pin
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.policies import check_policy_name
    from boostgate.replay.store.promotions import promote

    check_policy_name(policy)
    model = pin(model_name, model_version)
    move = promote(Database(db), RegistryAlias(model.name, alias), model.version, policy, override)
    print_move(move, as_json)
