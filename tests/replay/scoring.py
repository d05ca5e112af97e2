"""The suites, the record and the verdict on given outputs, with no model and no server."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from boostgate.replay.config import load_config
from boostgate.replay.deciding import decide
from boostgate.replay.outcome import RunInfo
from boostgate.replay.scores import ROLES, ScoresWriter
from boostgate.replay.sources.base import ModelInfo, ModelOutputs
from boostgate.replay.suites.base import RowSource
from boostgate.replay.suites.choice import prepare_suite

RUN = RunInfo("planner_model", "4", "/datasets/planner/2025-01-03", baseline_version="3")


def source_of(table, name="data"):
    return RowSource(table.schema, lambda columns: iter(table.select(list(columns)).to_batches()), name)


def judge(
    folder,
    table,
    candidate,
    baseline=None,
    *,
    suite=None,
    infos=({}, {}),
    batch_size=10**6,
    run=RUN,
    **settings,
):
    """`candidate` and `baseline` are all the outputs; `infos` what is known of each model."""
    table, config = pa.table(table), load_config(settings)
    outputs = [candidate] if baseline is None else [candidate, baseline]
    models = [
        ModelInfo(label, role=role, **info)
        for label, role, info, _ in zip(("m v4", "m v3"), ROLES, infos, outputs, strict=False)
    ]
    suite = prepare_suite(suite, config, source_of(table, str(folder)), *models)
    run = run if baseline is not None else dataclasses.replace(run, baseline_version=None)
    path = folder / "scores.parquet"
    with ScoresWriter(path, suite.finish, config, run) as writer:
        for index, batch in enumerate(table.combine_chunks().to_batches(batch_size)):
            rows = slice(index * batch_size, (index + 1) * batch_size)
            given = [each if len(batch) == len(table) else each[rows] for each in outputs]
            scores = [
                suite.scored(
                    batch, each if isinstance(each, ModelOutputs) else ModelOutputs(each, each), info
                )
                for each, info in zip(given, models, strict=True)
            ]
            writer.write(suite.saved_of_rows(config, batch, rows.start), *scores)
    return decide(path)


def saved(result):
    return pq.read_table(result.scores_path).to_pydict()


RECIPES = [
    {"recipe_id": "satay", "ingredients": ["Peanut Butter", "rice"], "prep_time": 20, "diets": ["vegan"]},
    {"recipe_id": "omelette", "ingredients": ["eggs", "cheese"], "prep_time": 10, "diets": ["vegetarian"]},
    {
        "recipe_id": "ratatouille",
        "ingredients": ["eggplant", "tomatoes"],
        "prep_time": 60,
        "diets": ["Vegan", "vegetarian"],
    },
    {"recipe_id": "stew", "ingredients": ["beef", "tomato paste"], "prep_time": 90, "diets": []},
    {"recipe_id": "congee", "ingredients": ["rice"], "prep_time": 30, "diets": ["vegan", "vegetarian"]},
]


def plan(*recipes):
    """One meal a day, or (day, recipe) pairs."""
    pairs = [each if isinstance(each, tuple) else (day, each) for day, each in enumerate(recipes)]
    return {"meals": [{"day": day, "recipe_id": recipe} for day, recipe in pairs]}


def meal_row(accepted=None, *, household=0, pantry=("rice",), own_restrictions=(), edits=0, **constraints):
    return {
        "input": {
            "household": {"id": household, "restrictions": list(own_restrictions)},
            "pantry": {"items": [{"name": name, "quantity": 1.0} for name in pantry]},
            "constraints": {"budget": None, **constraints},
        },
        "target": {"accepted_plan": accepted or plan("congee"), "user_edits": ["swap"] * edits},
    }


def judge_meals(folder, rows, candidate, baseline=None, catalogue=RECIPES, **settings):
    pq.write_table(pa.Table.from_pylist(catalogue), folder / "recipes.parquet")
    return judge(
        folder,
        pa.Table.from_pylist(rows) if isinstance(rows, list) else rows,
        candidate,
        baseline,
        **settings,
    )


def regression(n=400, seed=0, noise=(1.0, 1.0)):
    """(table, candidate, baseline) with errors of these sizes."""
    rng = np.random.default_rng(seed)
    target = rng.normal(10, 3, n)
    table = {
        "target": target,
        "region": np.array(["north", "south", "east", "west"])[np.arange(n) % 4],
        "customer": np.arange(n) // 5,
    }
    return table, *(target + size * rng.normal(size=n) for size in noise)
