"""`boostgate train`"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from boostgate.cli.files import check_writable
from boostgate.cli.group import INTERRUPTED, say
from boostgate.cli.model_input import require_log_link
from boostgate.cli.reading import reading_options
from boostgate.cli.train_data import (
    class_factors,
    load_training_data,
    splits_by_time,
    validation_sets,
    weigh_classes,
)
from boostgate.cli.train_flags import Flags, training_flags
from boostgate.cli.train_report import Report, describe_task, print_cross_validation, write_history
from boostgate.data.dataset import Dataset
from boostgate.data.labels import numeric_labels
from boostgate.data.messages import warn
from boostgate.errors import ParameterError
from boostgate.evaluation.evaluator import Evaluator
from boostgate.importers import open_model
from boostgate.model.model import Model
from boostgate.support import tracking
from boostgate.support.parameters import check_integer
from boostgate.support.urls import without_password
from boostgate.training.api import cv
from boostgate.training.loop import Loop, TrainingInterrupted
from boostgate.training.task import Task, choose_task, counted_labels
from boostgate.training.trainer import Trainer

_OUTPUTS = ("out", "checkpoint", "history", "held_out")
_MOST_USUAL_COUNT = 100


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
        "n_bags": flags.n_bags,
        "n_threads": flags.n_threads,
        "seed": flags.seed,
    }
    data = load_training_data(flags, start)
    if flags.exposure is not None and objective is None and start is None:
        objective = _for_exposure(data)
    task = choose_task(data, objective, start, flags.positive_label)
    if flags.exposure is not None:
        require_log_link(task.objective)
    task.targets(data)  # before the split, so that an error names the rows of the file
    factors = class_factors(flags, data, task)
    weigh_classes(data, task, factors)
    if flags.cv is not None:
        return _cross_validate(flags, data, task, arguments)
    with _tracked(flags):
        return _fit(flags, data, task, arguments | {"init_model": start}, factors)


def _for_exposure(data: Dataset) -> str:
    labels = numeric_labels(counted_labels(data))
    # Costs in whole units are integers too, but large ones.
    are_counts = (labels == np.floor(labels)).all() and (labels <= _MOST_USUAL_COUNT).mean() >= 0.99
    return "poisson" if are_counts else "tweedie"


def _check(flags: Flags) -> None:
    """Refuse what can be refused before a large file is read."""
    for name in _OUTPUTS:
        check_writable(_flag(name), getattr(flags, name), [flags.data, *flags.valid])
    conflicts = {
        "cv": (*_OUTPUTS, "register", "valid", "valid_fraction", "init_model", "mlflow"),
        "valid": ("valid_fraction", "held_out", "valid_by"),
        "exposure": ("offset",),
    }
    for name, others in conflicts.items():
        for other in others:
            if getattr(flags, name) and getattr(flags, other):
                raise ParameterError(f"{_flag(name)} can't be combined with {_flag(other)}. Leave one out.")
    if flags.valid_by and (flags.valid_fraction == 0 or flags.folds not in ("auto", "time")):
        raise ParameterError(
            "--valid-by holds out the latest rows. Leave --valid-fraction 0 and --folds out."
        )
    if flags.valid_fraction is not None and not 0 <= flags.valid_fraction < 1:
        raise ParameterError(f"--valid-fraction is {flags.valid_fraction}. Give a share from 0 to below 1.")
    Loop(flags.n_rounds, flags.evaluator(has_eval_set=flags.valid_fraction != 0), flags.callbacks(False))


def _fit(
    flags: Flags, data: Dataset, task: Task, arguments: dict[str, Any], factors: np.ndarray | None
) -> int:
    started = time.perf_counter()
    rows, eval_sets, write_held_out = validation_sets(flags, data, task, arguments["init_model"])
    for eval_set in eval_sets if flags.valid else ():
        weigh_classes(eval_set.dataset, task, factors)
    trainer = Trainer(rows, task.objective, eval_sets=eval_sets, **arguments).core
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
        flags.out = flags.out or _unused_name("interrupted")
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
    folds = flags.folds
    if flags.valid_by is not None:
        n_blocks = check_integer("--cv", flags.cv, 2) + 1
        folds = splits_by_time(flags, data, task, [block / n_blocks for block in range(1, n_blocks)])
    result = cv(
        data,
        objective=task.objective,
        n_folds=flags.cv,
        folds=folds,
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
    tags = {"data": without_password(flags.data)}
    try:
        return register(
            model, flags.register, params=settings, metrics=report.scores(), tags=tags, training_data=rows
        )
    except BaseException:
        if flags.out is None:
            model.save(name := _unused_name("unregistered"))
        say(
            f"The model is not registered, and is kept in {flags.out or name}. `boostgate register` takes it."
        )
        raise


@contextlib.contextmanager
def _tracked(flags: Flags) -> Iterator[None]:
    """One MLflow run for both the curves and the registered model. Its failure never costs the fit."""
    run = contextlib.ExitStack()
    if flags.mlflow:
        tracking.import_mlflow()
        import mlflow

        with tracking.tolerating_failure(lambda _: None):  # the callback tries again, and warns
            run.enter_context(mlflow.start_run(run_name=flags.register))
    try:
        yield
    finally:
        outcome = sys.exc_info()
        with tracking.tolerating_failure(warn):
            run.__exit__(*outcome)


def _unused_name(stem: str) -> str:
    names = itertools.chain([f"{stem}.bgm"], (f"{stem}-{number}.bgm" for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
