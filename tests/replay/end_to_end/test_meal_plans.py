"""Nested rows, through the ways in which people write a planner as a pyfunc."""

import hashlib
import json
from pathlib import Path

import mlflow
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mlflow.models import infer_signature

from boostgate import replay
from boostgate.cli.group import run as command
from boostgate.replay.store.database import Database
from boostgate.replay.store.history import results_by_policy

RECIPES = [
    {"recipe_id": "soup", "ingredients": ["leek"], "prep_time": 20, "diets": ["vegan"]},
    {"recipe_id": "satay", "ingredients": ["peanut butter"], "prep_time": 20, "diets": ["vegan"]},
]
PLANNER_CODE = """
import dataclasses
from typing import Any

import mlflow
import pydantic

class Request(pydantic.BaseModel):
    household: dict[str, Any]
    mode: str | None = None

class Meal(pydantic.BaseModel):
    day: int
    recipe_id: str

@dataclasses.dataclass
class Plan:
    meals: list

class Planner(mlflow.pyfunc.PythonModel):
    def predict(self, model_input: list[{hint}], params=None):
        dishes = [dict(row)["household"]["preferences"][0] for row in model_input]
        return [Plan([Meal(day=1, recipe_id=dish)]) for dish in dishes]

mlflow.models.set_model(Planner())
"""


def event(number):
    dish = "satay" if number % 2 else "soup"
    return {
        "input": {
            "household": {
                "id": f"h{number // 2}",
                "size": 2,
                "preferences": [dish],
                "restrictions": ["vegan"],
            },
            "pantry": {"items": [{"name": "leek", "quantity": 1.0, "unit": "kg"}] * (number % 3 == 0)},
            "constraints": {"max_prep_time": 30, "excluded_ingredients": ["peanut"] * (number == 4)},
            "mode": "weekly",
            "previous_plan": None,
        },
        "target": {"accepted_plan": {"meals": [{"day": 1, "recipe_id": dish, "servings": 2}]}},
    }


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "2025-01-03").mkdir()
    pq.write_table(pa.Table.from_pylist(RECIPES), folder / "recipes.parquet")
    pq.write_table(
        pa.Table.from_pylist([event(number) for number in range(48)]), folder / "validation.parquet"
    )
    (folder / "schema.json").write_text("{}")
    return folder


def planner(form=list, dish=None):
    def predict(frame):
        assert "target" not in frame
        return form(
            [
                {"meals": [{"day": 1, "recipe_id": dish or home["preferences"][0]}]}
                for home in frame["household"]
            ]
        )

    return predict


def test_the_command_prints_five_scores_and_fills_the_exp_row(registry, folder, db, capsys):
    name = registry.versions(planner(dish="satay"), planner(), planner(dish="satay"))
    assert (
        command(["policy", "add", "weekly", f"--model_name={name}", "--model_version=2", f"--db={db}"]) == 0
    )
    gate = ["replay", f"--model_name={name}", f"--dataset={folder}", "--baseline_version=1", f"--db={db}"]
    capsys.readouterr()
    assert command([*gate, "--model_version=2"]) == 0
    printed = capsys.readouterr().out
    assert f"Model: {name} v2\nDataset: {folder}\n" in printed
    assert "  plan_alignment_score:      1.000 (baseline: 0.500) ✓\n" in printed
    assert "\nResult: PASS\nAction: Model marked as candidate\n" in printed
    (row,) = results_by_policy(Database(db))
    assert (row["plan_alignment_score"], row["leftovers_score"], row["is_better_than_baseline"]) == (
        1,
        0.5,
        True,
    )
    assert command([*gate, "--model_version=3"]) == 1
    assert "row 4" in capsys.readouterr().out


def test_every_form_of_output_and_any_batch_size_give_the_same_scores(registry, folder):
    name = registry.versions(
        planner(), planner(pd.DataFrame), planner(lambda plans: list(map(json.dumps, plans)))
    )
    example = pd.DataFrame([event(0)["input"]])[["household", "mode"]]
    registry.add(name, planner(), signature=infer_signature(example))
    results = [
        replay.run(name, version, folder, 1, batch_size=size) for version, size in ((2, 1), (3, 5), (4, None))
    ]
    for result in results:
        assert result.metrics == result.baseline_metrics == results[0].metrics
        assert result.passed
    catalogue = hashlib.sha256((folder / "recipes.parquet").read_bytes()).hexdigest()
    assert results[0].run.provenance["catalogue_sha256"] == catalogue


def test_models_with_type_hints_and_classes_of_their_own(registry, folder):
    name = registry.new_name()
    for number, hint in enumerate(("Request", "dict[str, Any]")):
        Path("planner.py").write_text(PLANNER_CODE.format(hint=hint))
        mlflow.pyfunc.save_model(f"files-{number}", python_model="planner.py", pip_requirements=[])
        registry.client.create_model_version(name, str(Path(f"files-{number}").absolute()))
    result = replay.run(name, 2, folder, 1)
    assert result.metrics["plan_alignment_score"] == result.baseline_metrics["plan_alignment_score"] == 1
