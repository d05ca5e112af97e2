"""A meal planner that learns: LambdaRank orders the recipes, and the constraints filter them."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pyarrow.parquet as pq

from boostgate import __version__
from boostgate.data.dataset import Dataset
from boostgate.demo.cookbook import Cookbook
from boostgate.demo.households import DAYS, best_plan
from boostgate.evaluation.evaluator import EarlyStoppingConfig, EvalSet, Evaluator
from boostgate.model.model import Model, load
from boostgate.training.api import train

_RIVALS = 40  # recipes that were not chosen, sampled for each plan


@dataclass(frozen=True)
class Design:
    """What differs between the versions of the planner."""

    sees_pantry: bool = True
    heeds_allergies: bool = True


@dataclass(frozen=True)
class Planner:
    cookbook: Cookbook
    ranker: Model
    design: Design

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """MLflow's entry point: a frame with a column for each field of `input`, and a plan for each row."""
        return [self._plan(request) for request in model_input.to_dict("records")]

    def register(self, name: str) -> str:
        """Add the planner to the MLflow registry as a pyfunc, and return its version."""
        with tempfile.TemporaryDirectory() as folder, mlflow.start_run(run_name=name):
            self.ranker.save(Path(folder, "ranker.bgm"))
            pq.write_table(self.cookbook.recipes, Path(folder, "recipes.parquet"))
            Path(folder, "design.json").write_text(json.dumps(asdict(self.design)))
            logged = mlflow.pyfunc.log_model(
                name="planner",
                loader_module=__name__,
                data_path=folder,
                pip_requirements=[f"boostgate=={__version__}"],
                registered_model_name=name,
            )
        return str(logged.registered_model_version)

    def _plan(self, request: dict[str, Any]) -> dict[str, Any]:
        recipes = np.flatnonzero(self.cookbook.allowed(request, heed_exclusions=self.design.heeds_allergies))
        scores = self.ranker.predict(_features(self.cookbook, request, self.design)[recipes]).values
        return best_plan(self.cookbook, recipes, scores, request["household"])


def train_planner(
    cookbook: Cookbook, history: Sequence[dict[str, Any]], design: Design
) -> tuple[Planner, Evaluator]:
    """The last fifth of the history decides when to stop."""
    cut = len(history) * 4 // 5
    evaluator = Evaluator(metric="ndcg@5", early_stopping=EarlyStoppingConfig(enabled=True, patience=20))
    ranker = train(
        _queries(cookbook, history[:cut], design),
        objective="lambdarank",
        n_rounds=300,
        eval_sets=[EvalSet(_queries(cookbook, history[cut:], design), name="valid")],
        evaluator=evaluator,
    )
    return Planner(cookbook, ranker, design), evaluator


def _features(cookbook: Cookbook, request: Mapping[str, Any], design: Design) -> np.ndarray:
    """A row for each recipe."""
    household = request["household"]
    pantry = [item["name"] for item in request["pantry"]["items"]] if design.sees_pantry else []
    size = np.full(len(cookbook.ids), household["size"])
    return np.column_stack(
        [cookbook.count(household["preferences"]), cookbook.count(pantry), cookbook.prep_time, size]
    )


def _queries(cookbook: Cookbook, history: Sequence[dict[str, Any]], design: Design) -> Dataset:
    """A query for each accepted plan: its meals, graded by their place in the week, against some rivals."""
    random = np.random.default_rng(0)
    position = {recipe_id: at for at, recipe_id in enumerate(cookbook.ids)}
    features, grades, queries = [], [], []
    for query, row in enumerate(history):
        chosen = [position[meal["recipe_id"]] for meal in row["target"]["accepted_plan"]["meals"]]
        others = np.setdiff1d(np.flatnonzero(cookbook.allowed(row["input"])), chosen)
        rivals = random.permutation(others)[:_RIVALS].tolist()
        features.append(_features(cookbook, row["input"], design)[chosen + rivals])
        grades += [len(DAYS) - place for place in range(len(chosen))] + [0] * len(rivals)
        queries += [query] * (len(chosen) + len(rivals))
    return Dataset(np.vstack(features), np.array(grades), group=np.array(queries))


def _load_pyfunc(folder: str) -> Planner:
    """MLflow calls this on the files that `register` saved, so nothing is pickled."""
    design = Design(**json.loads(Path(folder, "design.json").read_text()))
    return Planner(
        Cookbook(pq.read_table(Path(folder, "recipes.parquet"))), load(Path(folder, "ranker.bgm")), design
    )
