"""boostgate rollback"""

from __future__ import annotations

import click

from boostgate.cli.gate_output import alias_option, db_option, json_option, print_move


@click.command("rollback")
@click.option("--model_name", required=True, metavar="NAME", help="The model's name in the MLflow registry.")
@alias_option
@db_option
@json_option
def command(model_name: str, alias: str, db: str | None, as_json: bool) -> None:
    """Undo the last promotion: the alias goes back to its holder before. Each call goes back one more.

    The version that loses it is no candidate any more, and its policy versions are deprecated.

    Exit codes: 0 done, 1 refused, 2 bad input, 4 the registry or the store broke.
    """
    from boostgate.replay.sources.registry import RegistryAlias
    from boostgate.replay.store.database import Database
    from boostgate.replay.store.promotions import rollback

    print_move(rollback(Database(db), RegistryAlias(model_name, alias)), as_json)
