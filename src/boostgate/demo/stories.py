"""Each story trains and registers three versions of a model: a baseline, a better one and a flawed one."""

from __future__ import annotations

import contextlib
import dataclasses
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from boostgate.data.dataset import Dataset
from boostgate.demo.cookbook import Cookbook
from boostgate.demo.households import synthetic_history
from boostgate.demo.planner import Design, train_planner
from boostgate.errors import import_extra
from boostgate.evaluation.evaluator import EarlyStoppingConfig, EvalSet, Evaluator
from boostgate.mlflow import register
from boostgate.support.files import atomic_write
from boostgate.training.api import train

Narrator = Callable[[str], None]


@dataclass(frozen=True)
class Story:
    """What is left to gate."""

    model_name: str
    dataset: Path
    baseline: str
    candidates: tuple[str, ...]


def digits_story(folder: Path, tell: Narrator) -> Story:
    tell("Reading handwritten digits. The data is real: 1,797 images of 8 x 8 pixels, by E. Alpaydin and")
    tell("C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), as shipped with scikit-learn.\n")
    digits = import_extra("sklearn.datasets", "sklearn").load_digits()
    table = pa.table({**dict(zip(digits.feature_names, digits.data.T, strict=True)), "digit": digits.target})
    rows = table.take(np.random.default_rng(0).permutation(len(table)))
    held_out, valid, training = rows[:500], rows[500:750], rows[750:]
    _write(held_out, folder / "digits.parquet")
    versions = []
    for description, n_rows, pixels in (
        ("the baseline, from 200 images", 200, digits.feature_names),
        (f"from all {len(training):,} images", len(training), digits.feature_names),
        (
            "from a pipeline that lost all but two lines of each image",
            len(training),
            digits.feature_names[:16],
        ),
    ):
        fit, check = (
            Dataset(part.select([*pixels, "digit"]), "digit") for part in (training[:n_rows], valid)
        )
        evaluator = Evaluator(early_stopping=EarlyStoppingConfig(enabled=True, patience=10, min_delta=1e-3))
        model = train(fit, objective="softmax", eval_sets=[EvalSet(check, name="valid")], evaluator=evaluator)
        versions.append(_quietly(register, model, "digits"))
        tell(f"  digits v{versions[-1]}, {description}: {_summary(model.n_rounds, evaluator)}")
    return Story("digits", folder / "digits.parquet", versions[0], tuple(versions[1:]))


def meal_plan_story(folder: Path, tell: Narrator, recipes: pa.Table) -> Story:
    tell(f"Planning meals from {len(recipes):,} recipes. The households and their history are synthetic.\n")
    cookbook = Cookbook(recipes)
    dataset = folder / "meal_plans"
    dataset.mkdir(exist_ok=True)
    _write(recipes, dataset / "recipes.parquet")
    _write(pa.Table.from_pylist(synthetic_history(cookbook, 100, 3, seed=2)), dataset / "validation.parquet")
    history = synthetic_history(cookbook, 150, 4, seed=1)
    versions = []
    for description, design in (
        ("the baseline, blind to the pantry", Design(sees_pantry=False)),
        ("which sees the pantry", Design()),
    ):
        planner, evaluator = train_planner(cookbook, history, design)
        versions.append(_quietly(planner.register, "planner"))
        tell(f"  planner v{versions[-1]}, {description}: {_summary(planner.ranker.n_rounds, evaluator)}")
    careless = dataclasses.replace(planner, design=Design(heeds_allergies=False))
    versions.append(_quietly(careless.register, "planner"))
    tell(f"  planner v{versions[-1]}, the same ranker, with a bug that ignores allergies")
    return Story("planner", dataset, versions[0], tuple(versions[1:]))


def _quietly(registration: Callable[..., str], *arguments: object) -> str:
    """MLflow announces each new version, and so do we."""
    with contextlib.redirect_stderr(io.StringIO()):
        return registration(*arguments)


def _summary(n_rounds: int, evaluator: Evaluator) -> str:
    return f"{n_rounds} rounds, validation {evaluator.metrics[0].name} {evaluator.best_value:.3f}"


def _write(table: pa.Table, path: Path) -> None:
    with atomic_write(path) as file:
        pq.write_table(table, file)
