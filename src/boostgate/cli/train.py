"""`boostgate train`"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from boostgate.callbacks import Checkpoint, Progress
from boostgate.cli.files import check_writable
from boostgate.cli.group import INTERRUPTED, say
from boostgate.cli.model_input import require_log_link
from boostgate.cli.reading import reading_options
from boostgate.cli.train_data import held_out_split, load_training_data, validation_files, write_held_out
from boostgate.cli.train_flags import Flags, training_flags
from boostgate.cli.train_report import Report, describe_task, print_cross_validation, write_history
from boostgate.data.dataset import Dataset
from boostgate.data.labels import numeric_labels
from boostgate.data.messages import warn
from boostgate.errors import ParameterError
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.sets import EvalSet, WatchedSet
from boostgate.importers import open_model
from boostgate.model.model import Model
from boostgate.support import tracking
from boostgate.support.parameters import check_integer
from boostgate.support.urls import without_password
from boostgate.training.api import cv
from boostgate.training.class_weights import weigh_classes, without_class_weights
from boostgate.training.loop import Loop
from boostgate.training.request import FitRequest
from boostgate.training.task import Task, choose_task, counted_labels
from boostgate.training.trainer import TrainerCore

_OUTPUTS = ("out", "checkpoint", "history", "held_out")
_MOST_USUAL_COUNT = 100  # of claims or visits in one row


@click.command("train")
@click.argument("data")
@training_flags
@reading_options
def command(**values: Any) -> int:
    """Train a model on DATA: CSV, TSV, Parquet, Arrow, xlsx or libsvm.

    With only --target it infers the objective, scores a fit on a held-out fifth of the rows beside a
    constant model, and then fits all the rows. Ctrl-C keeps the best model so far.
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
        "seed": flags.seed,
    }
    data = load_training_data(flags, start)
    if flags.exposure is not None and objective is None and start is None:
        objective = _for_exposure(data)
    task = choose_task(data, objective, start, flags.positive_label)
    if flags.exposure is not None:
        require_log_link(task.objective)
    task.targets(data)  # before the split, so that an error names the rows of the file
    data = weigh_classes(data, task, flags.value("class_weight"))
    if flags.cv is not None:
        return _cross_validate(flags, data, task, arguments)
    request = FitRequest.checked(
        task.objective, n_rounds=flags.n_rounds, init_model=start, classes=task.classes, **arguments
    )
    with _tracked(flags):
        return _fit(flags, data, task, request)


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
        "valid": ("valid_fraction", "held_out"),
        "exposure": ("offset",),
    }
    for name, others in conflicts.items():
        for other in others:
            if getattr(flags, name) and getattr(flags, other):
                raise ParameterError(f"{_flag(name)} can't be combined with {_flag(other)}. Leave one out.")
    if flags.valid_by and flags.folds not in ("auto", "time"):
        raise ParameterError("--valid-by holds out the latest rows. Leave --folds out.")
    if flags.valid_fraction is not None and not 0 <= flags.valid_fraction < 1:
        raise ParameterError(f"--valid-fraction is {flags.valid_fraction}. Give a share from 0 to below 1.")
    Loop(flags.n_rounds, flags.evaluator(has_eval_set=flags.valid_fraction != 0), flags.callbacks(False))


def _fit(flags: Flags, data: Dataset, task: Task, request: FitRequest) -> int:
    """A first fit gives the score. If it held rows out for that, a second on all rows gives the model."""
    started = time.perf_counter()
    split = held_out_split(flags, data, task)
    rows, eval_sets = data, validation_files(flags, data, task, request.init_model)
    if split is not None:
        # Rows that only watch have no say in the model, so their score is honest.
        kind = EvalSet if flags.asks_to_stop_early else WatchedSet
        rows, eval_sets = (
            data.subset(split[0]),
            [kind(without_class_weights(data.take(split[1]), task), "valid")],
        )
    trainer = TrainerCore.local(request, rows, eval_sets, flags.n_threads)
    evaluator = flags.evaluator(bool(eval_sets))
    before = Evaluator(evaluator.metric).evaluate(0, trainer.predictions()).results
    say(describe_task(flags, data, task, 0 if split is None else len(split[1])))
    callbacks = flags.callbacks(sys.stderr.isatty(), n_fits=1 if split is None else 2)
    model, interrupted = None, False
    try:
        model = Loop(flags.n_rounds, evaluator, callbacks, flags.restore_best).run(trainer)
        del trainer  # its bins make room for those of all rows
        if split is not None:
            model, rows = _refit(flags, data, request, model), data
    except KeyboardInterrupt as stop:
        model, interrupted = model or getattr(stop, "model", None), True
        if model is None:
            raise
        flags.out = flags.out or _unused_name("interrupted")
        say(f"Interrupted. The best model so far, of {model.n_rounds:,} rounds, is kept in {flags.out}.")
    after = evaluator.best_results if flags.restore_best else None
    after = after or (evaluator.history[-1] if evaluator.history else before)
    report = Report(
        model, rows.n_rows, eval_sets, after, before, time.perf_counter() - started, flags, interrupted
    )
    if flags.out is not None:
        model.save(flags.out)
    write_held_out(flags.held_out, split)
    write_history(flags.history, evaluator.history or model.history or ())
    report.print(None if interrupted else _register(flags, model, report))
    return INTERRUPTED if interrupted else 0


def _refit(flags: Flags, data: Dataset, request: FitRequest, scored: Model) -> Model:
    """What `train` gives on all rows; with early stopping, for the rounds at which the first fit stopped."""
    if flags.asks_to_stop_early:
        n_before = 0 if request.init_model is None else request.init_model.n_rounds
        first: Any = scored.booster
        booster = dataclasses.replace(request.booster, learning_rate=first.learning_rate)  # type: ignore[type-var]
        n_rounds = scored.n_rounds - n_before
        request = dataclasses.replace(request, booster=booster, n_rounds=n_rounds, always_holds_out=True)
    callbacks = flags.callbacks(sys.stderr.isatty(), n_fits=2, keeps_records=False)
    if flags.checkpoint is not None:
        callbacks.append(_LastCheckpoint(flags.checkpoint, period=sys.maxsize))
    return Loop(request.n_rounds, callbacks=callbacks).run(
        TrainerCore.local(request, data, (), flags.n_threads)
    )


class _LastCheckpoint(Checkpoint):
    """Replaces the first fit's checkpoint only by a finished model."""

    def on_end(self, progress: Progress) -> None:
        if sys.exception() is None:
            super().on_end(progress)


def _cross_validate(flags: Flags, data: Dataset, task: Task, arguments: dict[str, Any]) -> int:
    say(describe_task(flags, data, task, 0))
    result = cv(
        data,
        objective=task.objective,
        n_folds=check_integer("--cv", flags.cv, 2),
        folds=flags.folds,
        n_threads=flags.n_threads,
        n_rounds=flags.n_rounds,
        evaluator=flags.evaluator(has_eval_set=True),
        callbacks=flags.callbacks(sys.stderr.isatty()),
        **{name: value for name, value in arguments.items() if value is not None},
    )
    print_cross_validation(result, task, flags)
    return 0


def _register(flags: Flags, model: Model, report: Report) -> str | None:
    if flags.register is None:
        if flags.out is None:
            say("The model is not saved. --out or --register keeps it.")
        return None
    from boostgate.mlflow import register

    settings = None if flags.mlflow else report.settings()  # the callback has logged them already
    tags = {"data": without_password(flags.data)}
    try:
        return register(model, flags.register, params=settings, metrics=report.scores(), tags=tags)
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
