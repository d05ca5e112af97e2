"""What `boostgate train` tells."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pyarrow as pa

from boostgate.cli.csv_output import write_csv
from boostgate.cli.printing import print_json, print_table
from boostgate.cli.train_flags import Flags
from boostgate.data.dataset import Dataset
from boostgate.data.messages import shown
from boostgate.evaluation.results import RoundEvalResults
from boostgate.evaluation.sets import EvalSet
from boostgate.model.model import Model
from boostgate.support.files import atomic_write
from boostgate.training.cross_validation import CVResult
from boostgate.training.task import Task


def describe_task(flags: Flags, data: Dataset, task: Task, n_scored: int) -> str:
    latest = f", the latest by {data.time_name!r}" if data.time_name else ""
    held_out = f" A first fit is scored on {n_scored:,} of them{latest}." if n_scored else ""
    weighted = " The classes are weighted, which moves the probabilities." if flags.class_weight else ""
    n_categorical = int((data.schema.n_categories >= 0).sum())
    inferred = (
        "" if flags.chosen_objective() or flags.init_model else " (inferred; --objective chooses another)"
    )
    return (
        f"Training on {data.n_rows:,} rows of {data.n_features:,} features ({n_categorical} categorical)."
        f"{held_out} Objective: {task.objective.name}{inferred}.{weighted}"
    )


@dataclass(frozen=True)
class Report:
    model: Model
    n_rows: int
    eval_sets: Sequence[EvalSet]
    after: RoundEvalResults | None
    before: RoundEvalResults | None  # of the constant model, or of the one that a warm start began with
    seconds: float
    flags: Flags
    interrupted: bool

    def settings(self) -> dict[str, Any]:
        booster: Any = self.model.booster
        return {
            "objective": self.model.objective.name,
            "seed": self.model.seed,
            **dataclasses.asdict(booster),
        }

    def scores(self) -> dict[str, float]:
        return {f"valid_{metric}": value for metric, value in _on("valid", self.after).items()}

    def print(self, version: str | None) -> None:
        if self.flags.as_json:
            print_json(self._document(version))
            return
        model = self.model
        facts: list[tuple[str, object]] = [("objective", model.objective.name)]
        if (classes := model.classes) is not None:
            two = len(classes) == 2
            facts.append(("positive label", shown(classes[1])) if two else ("classes", len(classes)))
        facts.append(("rounds", f"{model.n_rounds:,} in {self.seconds:.1f} s"))
        rival = "initial model" if self.flags.init_model else "constant model"
        for ours, theirs in zip(*(r.results if r else () for r in (self.after, self.before)), strict=True):
            facts.append((f"{ours.name} {ours.metric}", f"{ours.value:.6g}  ({rival}: {theirs.value:.6g})"))
        if self.flags.out is not None:
            facts.append(("saved", click.format_filename(self.flags.out)))
        if version is not None:
            facts.append(("registered", f"{self.flags.register} version {version}"))
        print_table(facts)

    def _document(self, version: str | None) -> dict[str, Any]:
        model, classes = self.model, self.model.classes
        return {
            "objective": model.objective.name,
            "classes": classes,
            "positive_label": classes[1] if classes is not None and len(classes) == 2 else None,
            "features": model.feature_names,
            "n_rows": self.n_rows,
            "n_valid_rows": self.eval_sets[0].dataset.n_rows if self.eval_sets else 0,
            "n_rounds": model.n_rounds,
            "metrics": _on("valid", self.after),
            "initial_metrics" if self.flags.init_model else "constant_metrics": _on("valid", self.before),
            "other_sets": {str(other.name): _on(str(other.name), self.after) for other in self.eval_sets[1:]},
            "settings": self.settings(),
            "seconds": round(self.seconds, 3),
            "interrupted": self.interrupted,
            "model": self.flags.out,
            "registered": None if version is None else {"name": self.flags.register, "version": version},
        }


def print_cross_validation(result: CVResult, task: Task, flags: Flags) -> None:
    names = [score.metric for score in result.results[0].results]
    scores = np.array([[score.value for score in fold.results] for fold in result.results])
    rounds = [model.n_rounds for model in result.models]
    means, deviations = scores.mean(axis=0).tolist(), scores.std(axis=0).tolist()
    if flags.as_json:
        folds = [
            {"n_rounds": n, "metrics": _on("valid", fold)}
            for n, fold in zip(rounds, result.results, strict=True)
        ]
        summary = {
            "metrics": dict(zip(names, means, strict=True)),
            "std": dict(zip(names, deviations, strict=True)),
        }
        print_json({"objective": task.objective.name, "n_rounds": result.n_rounds, **summary, "folds": folds})
        return
    rows = [(fold, n, *row) for fold, (n, row) in enumerate(zip(rounds, scores.tolist(), strict=True))]
    print_table([("fold", "rounds", *names), *rows, ("mean", "", *means), ("std", "", *deviations)])


def write_history(path: str | None, history: Sequence[RoundEvalResults]) -> None:
    if path is not None:
        rows = [(entry.round, r.name, r.metric, r.value) for entry in history for r in entry.results]
        columns = {
            name: [row[at] for row in rows] for at, name in enumerate(["round", "set", "metric", "value"])
        }
        with atomic_write(path) as file:
            write_csv(pa.table(columns), file)


def _on(name: str, results: RoundEvalResults | None) -> dict[str, float]:
    return {r.metric: r.value for r in (results.results if results else ()) if r.name == name}
