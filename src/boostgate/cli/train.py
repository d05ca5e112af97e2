"""`boostgate train`"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from typing import Any

import click

from boostgate.cli.files import check_writable
from boostgate.cli.group import INTERRUPTED, say
from boostgate.cli.reading import reading_options
from boostgate.cli.train_data import load_training_data, validation_sets
from boostgate.cli.train_flags import Flags, training_flags
from boostgate.cli.train_report import Report, describe_task, print_cross_validation, write_history
from boostgate.data.dataset import Dataset
from boostgate.errors import ParameterError
from boostgate.evaluation.evaluator import Evaluator
from boostgate.importers import open_model
from boostgate.model.model import Model
from boostgate.support.urls import without_password
from boostgate.training.cross_validation import cv
from boostgate.training.loop import Loop, TrainingInterrupted
from boostgate.training.task import Task, choose_task
from boostgate.training.trainer import Trainer

_OUTPUTS = ("out", "checkpoint", "history", "held_out")


@click.command("train")
@click.argument("data")
@training_flags
@reading_options
def command(**values: Any) -> int:
    """Train a model on DATA: CSV, TSV, Parquet, Arrow, xlsx or libsvm.

    With only --target it infers the objective, holds out a fifth of the rows, stops when their score no
    longer improves, and prints that score beside a constant model's. Ctrl-C keeps the best model so far.
    """
    flags = Flags(**values)
    _check(flags)
    start = None if flags.init_model is None else open_model(flags.init_model)
    objective = flags.chosen_objective()
    arguments = {
        "booster": flags.booster_for(start),
        "base_score": flags.value("base_score"),
        "positive_label": flags.positive_label,
        "n_threads": flags.n_threads,
        "seed": flags.seed,
    }
    data = load_training_data(flags, start)
    task = choose_task(data, objective, start, flags.positive_label)
    task.targets(data)  # before the split, so that an error names the rows of the file
    if flags.cv is not None:
        return _cross_validate(flags, data, task, arguments)
    with _tracked(flags):
        return _fit(flags, data, task, arguments | {"init_model": start})


def _check(flags: Flags) -> None:
    """Refuse what can be refused before a large file is read."""
    for name in _OUTPUTS:
        check_writable(_flag(name), getattr(flags, name), [flags.data, *flags.valid])
    conflicts = {
        "cv": (*_OUTPUTS, "register", "valid", "valid_fraction", "init_model", "mlflow"),
        "valid": ("valid_fraction", "held_out"),
    }
    for name, others in conflicts.items():
        for other in others:
            if getattr(flags, name) and getattr(flags, other):
                raise ParameterError(f"{_flag(name)} can't be combined with {_flag(other)}. Leave one out.")
    if flags.valid_fraction is not None and not 0 <= flags.valid_fraction < 1:
        raise ParameterError(f"--valid-fraction is {flags.valid_fraction}. Give a share from 0 to below 1.")
    Loop(flags.n_rounds, flags.evaluator(has_eval_set=flags.valid_fraction != 0), flags.callbacks(False))


def _fit(flags: Flags, data: Dataset, task: Task, arguments: dict[str, Any]) -> int:
    started = time.perf_counter()
    rows, eval_sets, write_held_out = validation_sets(flags, data, task, arguments["init_model"])
    trainer = Trainer(rows, task.objective, eval_sets=eval_sets, **arguments)
    evaluator = flags.evaluator(bool(eval_sets))
    before = Evaluator(evaluator.metric).evaluate(0, trainer.predictions()).results
    say(describe_task(flags, data, task, rows.n_rows))
    try:
        model = Loop(flags.n_rounds, evaluator, flags.callbacks(sys.stderr.isatty()), flags.restore_best).run(
            trainer
        )
        interrupted = False
    except TrainingInterrupted as stop:
        if stop.model is None:
            raise
        model, interrupted = stop.model, True
        flags.out = flags.out or _unused_name()
        say(f"Interrupted. The best model so far, of {model.n_rounds:,} rounds, is kept in {flags.out}.")
    after = evaluator.best_results if flags.restore_best else None
    after = after or (evaluator.history[-1] if evaluator.history else before)
    report = Report(
        model, rows.n_rows, eval_sets, after, before, time.perf_counter() - started, flags, interrupted
    )
    if flags.out is not None:
        model.save(flags.out)
    write_held_out()
    write_history(flags.history, evaluator.history)
    report.print(None if interrupted else _register(flags, model, report, rows))
    return INTERRUPTED if interrupted else 0


def _cross_validate(flags: Flags, data: Dataset, task: Task, arguments: dict[str, Any]) -> int:
    say(describe_task(flags, data, task, data.n_rows))
    result = cv(
        data,
        objective=task.objective,
        n_folds=flags.cv,
        folds=flags.folds,
        n_rounds=flags.n_rounds,
        evaluator=flags.evaluator(has_eval_set=True),
        callbacks=flags.callbacks(sys.stderr.isatty()),
        **{name: value for name, value in arguments.items() if value is not None},
    )
    print_cross_validation(result, task, flags)
    return 0


def _register(flags: Flags, model: Model, report: Report, rows: Dataset) -> str | None:
    if flags.register is None:
        if flags.out is None:
            say("The model is not saved. --out or --register keeps it.")
        return None
    from boostgate.mlflow import register

    settings = None if flags.mlflow else report.settings()  # the callback has logged them already
    return register(
        model,
        flags.register,
        params=settings,
        metrics=report.scores(),
        tags={"data": without_password(flags.data)},
        training_data=rows,
    )


def _tracked(flags: Flags) -> contextlib.AbstractContextManager[Any]:
    """One MLflow run for both the curves and the registered model."""
    if not flags.mlflow:
        return contextlib.nullcontext()
    from boostgate.support.tracking import import_mlflow

    import_mlflow()
    import mlflow

    return mlflow.start_run(run_name=flags.register)


def _unused_name() -> str:
    names = itertools.chain(
        ["interrupted.bgm"], (f"interrupted-{number}.bgm" for number in itertools.count(2))
    )
    return next(name for name in names if not os.path.lexists(name))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
