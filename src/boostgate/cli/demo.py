"""boostgate demo"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from boostgate.cli.gate_output import echo
from boostgate.replay.gate import run
from boostgate.replay.sources.fork_server import FORK_SERVER

if TYPE_CHECKING:
    from boostgate.demo.stories import Story


@click.command("demo")
@click.argument("folder", metavar="[DIR]", default="boostgate-demo")
def command(folder: str) -> None:
    """Train, register and gate example models. Everything is kept in DIR, by default boostgate-demo."""
    FORK_SERVER.start()
    from boostgate.demo.workspace import workspace

    with workspace(folder):
        from boostgate.demo.cookbook import synthetic_recipes
        from boostgate.demo.stories import digits_story, meal_plan_story

        _gate(digits_story(Path(), echo), Path(folder))
        _gate(meal_plan_story(Path(), echo, synthetic_recipes()), Path(folder))
    echo(f"The commands above can be run again inside {shlex.quote(folder)}, as can `boostgate history`.")


def _gate(story: Story, folder: Path) -> None:
    for version in story.candidates:
        report = f"{story.model_name}-v{version}.html"
        echo(
            f"\n$ boostgate replay --model_name {story.model_name} --model_version {version} "
            f"--baseline_version {story.baseline} --dataset {story.dataset} --report {report}\n"
        )
        result = run(story.model_name, version, story.dataset, story.baseline, report=report)
        echo(result.to_text().rstrip("\n"))
        echo(f"\nReport: {folder / report}")
    echo("\n")
