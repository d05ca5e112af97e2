"""Training and prediction on a dask.distributed cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from boostgate.data.dataset import Names
from boostgate.distributed.errors import ClusterError
from boostgate.errors import ParameterError, import_extra
from boostgate.evaluation.evaluator import Evaluator
from boostgate.evaluation.sets import named_sets
from boostgate.learning import Booster
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.runtime.threads import resolve_threads
from boostgate.support.parameters import check_choice, checked_keywords
from boostgate.training.callback import AnyCallback
from boostgate.training.loop import Loop
from boostgate.training.request import FitRequest
from boostgate.training.trainer import TrainerCore
from boostgate.tree.booster import GBTree

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["ClusterError", "predict", "train"]


@checked_keywords
def train(
    client: Client,
    frame: Any,
    target: Any = None,
    *,
    weight: Any = None,
    group: Any = None,
    offset: Any = None,
    entity: Any = None,
    time: Any = None,
    categorical: Names = None,
    drop: Names = None,
    text: Names = None,
    objective: str | Objective | None = None,
    booster: Booster | None = None,
    n_rounds: int | None = None,
    n_bags: int = 1,
    eval_sets: Sequence[Any] | None = (),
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
    """`boostgate.train` on a Dask frame or array. The model is the one that it gives on the same rows.

    The arguments that are not listed here are those of `Dataset` and `train`. Callbacks and the evaluator
    run in this process.

    Args:
        client: A connected `dask.distributed.Client`.
        frame: A Dask frame, or a dense 2-D Dask array.
        target: A column's name, or a Dask series or array partitioned like `frame`. So are `weight`,
            `group`, `offset`, `entity` and `time`.
        eval_sets: Dask frames with the same columns, or Datasets; bare, or in an `EvalSet`.
        n_threads: For each worker. None is as many as it has.

    Raises:
        ClusterError: A worker was lost, and Dask can't compute its rows again. It holds the model so far.

    Example:
        ```python
        model = boostgate.dask.train(client, dask.dataframe.read_parquet("orders/"), target="returned")
        ```
    """
    _check_cluster(client, frame)
    from boostgate.distributed.placement import DaskRows
    from boostgate.distributed.rows import ClusterRows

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
    if not isinstance(request.booster, GBTree):
        raise ParameterError("GBLinear can't be distributed. Use GBTree, or boostgate.train.")
    source = DaskRows.checked(
        frame, (target, weight, group, offset, entity, time), categorical=categorical, drop=drop, text=text
    )
    n_threads = None if n_threads in (None, -1) else resolve_threads(n_threads)
    with contextlib.closing(ClusterRows(client, source, named_sets(eval_sets), n_threads)) as rows:
        trainer = TrainerCore(rows.prepared(request))
        try:
            return loop.run(trainer)
        except ClusterError as error:
            if not trainer.n_rounds:
                raise
            kept = f"The error's `model` has the {trainer.n_rounds:,} rounds so far, for init_model."
            raise ClusterError(f"{error} {kept}", trainer.model()) from error


@checked_keywords
def predict(
    client: Client,
    model: Model,
    frame: Any,
    *,
    method: Literal["predict", "predict_raw", "predict_labels"] = "predict",
    n_threads: int = 1,
) -> Any:
    """The values of a model's `method`, lazily, and partitioned like `frame`.

    A Dask frame gives a series with its index, or for several outputs a frame with a column for each class
    or output. A Dask array gives an array. `n_threads` is for each task.
    """
    if not isinstance(model, Model):
        raise ParameterError(
            f"model is a {type(model).__name__}. The order is predict(client, model, frame)."
        )
    _check_cluster(client, frame)
    check_choice("method", method, ("predict", "predict_raw", "predict_labels"))
    from boostgate.distributed.prediction import predict_lazily

    return predict_lazily(client, model, frame, method, resolve_threads(n_threads))


def _check_cluster(client: Any, frame: Any) -> None:
    if not isinstance(client, import_extra("distributed", "dask").Client):
        raise ParameterError(f"client is a {type(client).__name__}. Give a dask.distributed.Client first.")
    if client.asynchronous:
        raise ParameterError("An asynchronous Dask client can't be used. Give one with asynchronous=False.")
    if client.status != "running":
        raise ClusterError("The Dask client is closed. Give one that is connected.")
    if not hasattr(frame, "to_delayed") or getattr(frame, "ndim", None) != 2:
        raise ParameterError(
            f"The data is a {type(frame).__name__}. Give a Dask frame or 2-D array, such as "
            "dask.dataframe.read_parquet(path)."
        )
