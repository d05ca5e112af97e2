"""`boostgate register`"""

from __future__ import annotations

import click

from boostgate.cli.printing import print_json


@click.command("register")
@click.argument("model_file", metavar="MODEL")
@click.option("--name", required=True, help="The registered model, which gets a new version.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(model_file: str, name: str, as_json: bool) -> None:
    """Add MODEL, a boostgate, XGBoost or LightGBM file, to the MLflow registry.

    MLFLOW_TRACKING_URI names the registry. Without it, that is mlflow.db in the current folder.
    """
    from boostgate.importers import open_model

    model = open_model(model_file)

    from boostgate.mlflow import register

    version = register(model, name)
    if as_json:
        print_json({"name": name, "version": version})
    else:
        click.echo(f"Registered {name} version {version}")
