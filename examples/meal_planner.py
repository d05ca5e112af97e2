"""Train three versions of a meal planner, register them, and gate two against the first.

    python examples/meal_planner.py DIR [RECIPES.parquet]

The households are synthetic, and so are the recipes unless you give a catalogue with the columns recipe_id,
ingredients, prep_time and diets. The planner itself is in src/boostgate/demo/planner.py.
"""

import argparse

import pyarrow.parquet as pq

from boostgate import replay
from boostgate.demo.cookbook import synthetic_recipes
from boostgate.demo.stories import meal_plan_story
from boostgate.demo.workspace import workspace

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder")
parser.add_argument("recipes", nargs="?")
arguments = parser.parse_args()
recipes = pq.read_table(arguments.recipes) if arguments.recipes else synthetic_recipes()

with workspace(arguments.folder) as folder:
    story = meal_plan_story(folder, print, recipes)
    for version in story.candidates:
        result = replay.run(
            story.model_name, version, story.dataset, story.baseline, report=f"v{version}.html"
        )
        print(f"\n{result.to_text()}")
