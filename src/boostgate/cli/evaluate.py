"""`boostgate evaluate`"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from boostgate.cli.printing import print_json, print_table
from boostgate.cli.reading import reading_options
from boostgate.errors import DataError, ParameterError
from boostgate.support.urls import without_password

if TYPE_CHECKING:
    from boostgate.cli.model_input import InputBatch
    from boostgate.data.io.options import ReadOptions
    from boostgate.metrics.base import Metric
    from boostgate.model.model import Model

_DECISIONS = ("accuracy", "f1", "precision", "recall")


@click.command("evaluate")
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option(
    "--metric", "names", multiple=True, metavar="NAME", help="Repeatable. Default: the objective's."
)
@click.option("--target", multiple=True, metavar="COL", help="Default: the target column of training.")
@click.option("--weight", multiple=True, metavar="COL", help="Default: that of training, if DATA has it.")
@click.option("--group", multiple=True, metavar="COL", help="Query ids. Default: that of training.")
@click.option("--offset", multiple=True, metavar="COL", help="Default: that of training.")
@click.option("--exposure", metavar="COL", help="Default: that of training.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), metavar="P", help="For accuracy, f1, precision and recall."
)
@click.option("--drop", multiple=True, metavar="COL", help="Not a feature, where features go by position.")
@click.option("--drop-unlabelled", is_flag=True, help="Leave out rows without a label.")
@click.option("--n-threads", type=int, metavar="N", help="Default: all cores.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@reading_options
def command(
    model_file: str,
    data: str,
    names: tuple[str, ...],
    threshold: float | None,
    n_threads: int | None,
    as_json: bool,
    reading: ReadOptions,
    **columns: Any,
) -> None:
    """Score MODEL, a boostgate, XGBoost or LightGBM file, on the labelled rows of DATA.

    The file is streamed. Only the metrics that rank rows keep a score and a label for each.
    """
    from boostgate import metrics
    from boostgate.cli.model_input import batches_for, check_threshold, recorded_roles
    from boostgate.data.messages import about_file
    from boostgate.importers import open_model

    model = open_model(model_file)
    default = metrics.get(model.objective.default_metric)
    chosen = {name: metrics.get(name, like=default) for name in names} or {default.name: default}
    if threshold is not None:
        check_threshold(model, threshold)
        chosen |= {} if names else {name: metrics.get(name) for name in _DECISIONS}
        if not (decided := [name for name, metric in chosen.items() if metric.name in _DECISIONS]):
            raise ParameterError(f"--threshold changes none of these metrics. Add {' or '.join(_DECISIONS)}.")
        chosen |= {name: metrics.get(f"{chosen[name].name}@{threshold}") for name in decided}
    roles = recorded_roles(model, ["target", "weight", "group", "offset"], needs_target=True, **columns)
    batches = batches_for(model, data, roles, reading, model.objective.n_outputs)
    with about_file(data):
        values, n_rows = _score(model, batches, list(chosen.values()), n_threads)
    scores = dict(zip(chosen, values, strict=True))
    if as_json:
        print_json({"model": model_file, "data": without_password(data), "n_rows": n_rows, "metrics": scores})
    else:
        print_table([("rows", f"{n_rows:,}"), *scores.items()])


def _score(
    model: Model, batches: Iterable[InputBatch], chosen: Sequence[Metric], n_threads: int | None
) -> tuple[list[float], int]:
    from boostgate.metrics.base import Metric
    from boostgate.training.task import Task

    task = Task(model.objective, model.classes)
    # A query may span batches, so a metric of queries gets its rows whole, as the base class keeps them.
    mergers: list[Any] = [Metric if metric.needs_query_groups else type(metric) for metric in chosen]
    parts: list[list[Any]] = [[] for _ in chosen]
    n_rows = 0
    for batch in batches:
        rows = batch.dataset
        n_rows += rows.n_rows
        if not rows.n_rows or (rows.weights is not None and not rows.weights.any()):
            continue
        targets = task.targets(rows, batch.first_row).values
        predictions = model.predict(rows, n_threads=n_threads)
        for metric, merger, kept in zip(chosen, mergers, parts, strict=True):
            metric.check_scorable(
                predictions.kind, model.objective.n_outputs, rows.groups is not None, targets.shape[1]
            )
            kept.append(merger.shard_part(metric, predictions, targets, rows.weights, rows.groups))
    if not parts[0]:
        raise DataError("Every weight is 0, so no row is left." if n_rows else "It has no rows.")
    return [
        merger.merge_shard_parts(*pair) for merger, *pair in zip(mergers, chosen, parts, strict=True)
    ], n_rows
