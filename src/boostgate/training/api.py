"""`train` and `cv`. Each checks its arguments, prepares a fit, and hands it to the loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from boostgate.data.dataset import Dataset
from boostgate.errors import ParameterError
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.sets import EvalSet
from boostgate.learning import Booster
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.support.parameters import checked_keywords
from boostgate.training.callback import AnyCallback
from boostgate.training.cross_validation import CVResult, cross_validate
from boostgate.training.loop import Loop
from boostgate.training.request import FitRequest
from boostgate.training.task import choose_task
from boostgate.training.trainer import TrainerCore
from boostgate.training.validation import Splitter, make_folds


@checked_keywords
def train(
    data: Dataset,
    objective: str | Objective | None = None,
    *,
    booster: Booster | None = None,
    n_rounds: int | None = None,
    n_bags: int = 1,
    eval_sets: Sequence[EvalSet | Dataset] | None = (),
    evaluator: Evaluator | None = None,
    callbacks: Sequence[AnyCallback] | None = (),
    init_model: Model | None = None,
    restore_best: bool = True,
    base_score: float | Sequence[float] | None = None,
    positive_label: Any = None,
    classes: Sequence[Any] | None = None,
    n_threads: int | None = None,
    seed: int | None = None,
) -> Model:
    """Fit a model.

    Args:
        data: The training rows, with their labels.
        objective: A name, such as "logistic", or an `Objective`. None infers it from the labels.
        booster: A `GBTree`, which is the default, or a `GBLinear`.
        n_rounds: None stops once the eval set's score no longer improves. Without an eval set, internal
            validation then chooses the rounds for a fit on all rows. Few given rounds get a higher learning
            rate, unless the booster or `init_model` has one.
        n_bags: Above 1, the model is the mean of so many fits on parts of the rows.
        eval_sets: Rows to score while training. The first that is not the training rows chooses the round.
        evaluator: The metrics, their period and early stopping. It holds the history afterwards.
        callbacks: Functions of a `Progress`, or `Callback`s.
        init_model: A model that gets `n_rounds` more rounds. It supplies the objective, booster and seed
            that are not given.
        restore_best: With an eval set, return the model of the best round. False keeps the last.
        base_score: The first prediction, as a probability or a mean. None fits it.
        positive_label: The class whose probability is predicted. By default the later in sorted order.
        classes: Every class, if these rows lack some.
        n_threads: By default all cores.
        seed: By default 0.

    Returns:
        The model. `model.booster` has the settings that were chosen, and `model.history` the validation
        curve.

    Example:
        ```python
        model = train(Dataset(frame, "churned"))
        probabilities = model.predict(new_frame).values
        ```
    """
    loop = Loop(n_rounds, evaluator, callbacks, restore_best)
    request = FitRequest.checked(
        objective,
        booster=booster,
        n_rounds=n_rounds,
        n_bags=n_bags,
        init_model=init_model,
        base_score=base_score,
        positive_label=positive_label,
        classes=classes,
        seed=seed,
    )
    return loop.run(TrainerCore.local(request, data, eval_sets, n_threads))


@checked_keywords
def cv(
    data: Dataset,
    objective: str | Objective | None = None,
    *,
    n_folds: int = 5,
    folds: str | Iterable[tuple[Any, Any]] | Splitter = "auto",
    groups: Any = None,
    booster: Booster | None = None,
    n_rounds: int | None = None,
    n_bags: int = 1,
    evaluator: Evaluator | None = None,
    callbacks: Sequence[AnyCallback] | None = (),
    restore_best: bool = True,
    base_score: float | Sequence[float] | None = None,
    positive_label: Any = None,
    n_threads: int | None = None,
    seed: int = 0,
) -> CVResult:
    """Cross-validate: run `train` once for each fold, with the held-out rows as the eval set "valid".

    All the models have the same rounds, chosen by the folds' mean score, so their predictions can be pooled.
    The arguments that are not listed here are those of `train`.

    Args:
        n_folds: How many folds a named method makes.
        folds: "random", "stratified", "grouped", "time" (each fold trains on all earlier rows), a list of
            (training rows, held-out rows), or a scikit-learn splitter. "auto" follows the rows' time
            if they have one, and else is stratified for classes. Every named method keeps copies, and the
            rows of an entity or a group, on one side.
        groups: One id for each row. It takes the place of the dataset's groups in forming folds.

    Returns:
        Each fold's model and scores, and the out-of-fold predictions.

    Example:
        ```python
        result = cv(Dataset(frame, "churned"), evaluator=Evaluator("auc"))
        print(result.mean, result.std)
        ```
    """
    loop = Loop(n_rounds, evaluator, callbacks, restore_best)
    if n_rounds == 0:
        raise ParameterError("n_rounds is 0, so there is nothing to score. Give at least 1.")
    task = choose_task(data, objective, None, positive_label)
    task.targets(data)  # so that an error names the user's own rows
    request = FitRequest.checked(
        task.objective,
        booster=booster,
        n_rounds=n_rounds,
        n_bags=n_bags,
        base_score=base_score,
        positive_label=positive_label,
        classes=task.classes,
        seed=seed,
    )
    splits = make_folds(data, task.objective, folds, n_folds, request.seed, groups)
    return cross_validate(data, task, splits, request, loop, n_threads)
