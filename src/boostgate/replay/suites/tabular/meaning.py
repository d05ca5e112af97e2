"""The one place that settles what a tabular run's task is and what each output means, and how that is known.

The criteria have no say in how an output is read. What is only guessed is marked so, for the judge to check
against the data.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from boostgate import metrics
from boostgate.data.columns import is_text
from boostgate.data.labels import binary_classes
from boostgate.data.limits import MAX_CLASSES
from boostgate.data.messages import listed, shown
from boostgate.data.spelling import other_spellings
from boostgate.data.values import Lookup, gist, sorted_values
from boostgate.errors import DataError, ParameterError
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import to_matrix
from boostgate.replay.scores import CANDIDATE, Rows
from boostgate.replay.suites.tabular.coders import (
    Coder,
    ValueSummary,
    class_coder,
    number_coder,
    signed_time_coder,
)
from boostgate.replay.suites.tabular.hints import CLASSIFICATION, TWO_COLUMNS, TaskHints
from boostgate.replay.suites.tabular.reader import IF_A_POLICY, LoadedFacts, OutputReader
from boostgate.replay.suites.tabular.task import Source, TabularTask, Task
from boostgate.replay.suites.tabular.unlabelled import HAS_LABEL, supposed_labels

_DEFAULT_METRICS = {
    Task.REGRESSION: "rmse",
    Task.BINARY: "logloss",
    Task.MULTILABEL: "logloss",
    Task.MULTICLASS: "mlogloss",
    Task.RANKING: "ndcg@10",
    Task.SURVIVAL: "concordance",
}
_MOST_GUESSED_CLASSES = 30  # more distinct whole numbers than this are likelier counts than classes


class Settled(NamedTuple):
    task: TabularTask
    coders: dict[str, tuple[str, Coder]]  # for each column to save, the one that it is made of, and how
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    cautions: tuple[str, ...]


def settle(hints: TaskHints, loaded: Mapping[str, LoadedFacts], rows: Rows) -> Settled:
    labels = ValueSummary()
    models = [OutputReader(role, hints.models[role], facts, hints) for role, facts in loaded.items()]
    for batch in rows():
        known = batch["label"].filter(batch[HAS_LABEL]) if hints.may_lack_labels else batch["label"]
        if len(known):
            labels.add(known)
        for model in models:
            model.served.add(batch.column(f"{model.role}_output"))
    if not labels.n_rows:
        labels = supposed_labels(hints, models)
    elif labels.is_text and labels.is_few:
        labels.values -= _other_spellings(rows, labels, models)
    task, task_from = (hints.task, hints.task_from) if hints.task else _inferred_task(labels, models)
    for model in models if task_from != "settings" else ():
        _refuse_a_policy(model, labels, hints)
    classes, positive_from = None, None
    if task in CLASSIFICATION:
        task, classes = _classes(task, labels, models)
    if task is Task.BINARY and classes is not None:
        classes, positive_from = _with_positive_last(classes, hints.positive_label, models)
    for model in models:
        model.read(task, classes, labels)
    kinds = {model.role: model.kind for model in models}
    default = hints.quantile_metric if task is Task.QUANTILE else _default_metric(task, hints, kinds)
    notes = [note for model in models for note in model.notes]
    if not hints.has_criteria and task in CLASSIFICATION and default != _DEFAULT_METRICS[task]:
        notes.append(f"A model gives no probabilities, so the default criterion is {default}.")
    settled = TabularTask.model_validate(
        {
            "task": task,
            "task_from": task_from,
            "positive_from": positive_from,
            "default_metric": default,
            "kinds": kinds,
            "classes": classes,
            "weight": hints.weight,
            "group": hints.group,
            "band_levels": hints.band_levels or None,
            "meanings": {model.role: model.meaning() for model in models},
        }
    )
    coders = {"target": ("label", number_coder if classes is None else class_coder(classes, folds=True))}
    if task is Task.SURVIVAL and labels.width == 1:
        _check_signed_times(rows)
        coders["target"] = "label", signed_time_coder
    coders |= {name: coder for model in models for name, coder in model.coders.items()}
    doubts = tuple(doubt for model in models for doubt in model.doubts)
    cautions = tuple(caution for model in models for caution in model.cautions)
    return Settled(settled, coders, tuple(notes), doubts, cautions)


def _other_spellings(rows: Rows, labels: ValueSummary, models: list[OutputReader]) -> set[Any]:
    """As in training, "Yes" and "yes " are one class. A model's own spelling stays, or else the commonest."""
    if len({gist(str(label)) for label in labels.values}) == len(labels.values):
        return set()
    counts: Counter[Any] = Counter()
    for batch in rows():
        counts.update(label for label in batch["label"].to_pylist() if label in labels.values)
    own = {label for model in models for label in model.classes or ()} & labels.values
    counts.update(dict.fromkeys(own, labels.n_rows))
    return other_spellings(counts, are_labels=True) - own


def _check_signed_times(rows: Rows) -> None:
    """Without a minus sign, the column is likelier the time alone, and its censored rows would be misread."""
    columns = (batch["label"] for batch in rows())
    if not any(not is_text(each.type) and (to_matrix(each) < 0).any() for each in columns):
        raise ParameterError(f"{TWO_COLUMNS} One column does only if its censored times are negative.")


def _refuse_a_policy(model: OutputReader, labels: ValueSummary, hints: TaskHints) -> None:
    """Read as classes, the items of a recommender would be right whenever item 0 met no click."""
    served = model.served
    if labels.width > 1 or not labels.values <= {0, 1}:
        return
    n_choices = max(len(model.classes or ()), served.width if served.sums_to_one else 0)
    are_ids = served.is_discrete and served.width == 1 and served.low >= 0 and served.high >= 2
    needs_classes = hints.task in (None, *CLASSIFICATION) and not hints.takes_scores
    if n_choices > 2 or (are_ids and needs_classes and model.stated is None):
        found = (
            f"{model.label} chooses among {n_choices} classes"
            if n_choices > 2
            else f"{model.label} gives whole numbers up to {served.high:g}"
        ) + f", and the target has only 0 and 1. {IF_A_POLICY}"
        if hints.has_propensities or n_choices not in (3, 4):  # of so few, a holdout may well lack some
            raise DataError(f"{found} Otherwise, set `task`.")
        model.cautions.append(f"{found} Otherwise, set `task`.")
    elif hints.has_propensities and served.is_discrete and not model.classes and model.role == CANDIDATE:
        model.cautions.append(
            f"The dataset has propensities, and {model.label} is read as a classifier. {IF_A_POLICY} "
            "Otherwise, set `task`."
        )


def _inferred_task(labels: ValueSummary, models: list[OutputReader]) -> tuple[Task, Source]:
    if any(m.classes or m.hints.kind not in (None, "value") for m in models):
        return Task.CLASSIFICATION, "model"
    if any(m.hints.kind == "value" for m in models) and not labels.is_text:
        return Task.REGRESSION, "model"
    if labels.is_text or not labels.is_discrete:
        return Task.CLASSIFICATION if labels.is_text else Task.REGRESSION, "values"
    known = {0, 1} if labels.values <= {0, 1} else labels.values
    could_classify = all(_could_classify(model.served, labels, known) for model in models)
    # Ratings are whole numbers, as classes are; and margins of two classes look like any quantity.
    is_open = not could_classify if len(known) == 2 else all(model.served.is_discrete for model in models)
    return Task.CLASSIFICATION if could_classify else Task.REGRESSION, "guess" if is_open else "values"


def _could_classify(outputs: ValueSummary, labels: ValueSummary, known: set[Any]) -> bool:
    if outputs.is_text or (outputs.is_unit and (len(known) == 2 or outputs.width > labels.width)):
        return True
    # Classes are few, recur, and are rarely stored as floats.
    most = 2 if labels.is_float else max(2, min(_MOST_GUESSED_CLASSES, labels.n_rows // 4))
    return outputs.values <= known and len(known) <= most


def _classes(
    task: Task, labels: ValueSummary, models: list[OutputReader]
) -> tuple[Task, tuple[Any, ...] | None]:
    """The exact task, and its classes; None where the targets are shares from 0 to 1."""
    if labels.width > 1 or task is Task.MULTILABEL:
        return Task.MULTILABEL, None
    if labels.is_unit and not labels.is_discrete and task is not Task.MULTICLASS:
        return Task.BINARY, None
    if not labels.is_few:
        raise DataError(
            f'The target has over {MAX_CLASSES:,} values, too many for classes. Set task = "regression".'
        )
    found = set(labels.values)
    for model in reversed(models):
        model.find_classes(sorted_values(labels.values))
        lookup = Lookup(list(found))
        found.update(label for label in model.classes or () if lookup.find(label) is None)
    stated = [model for model in reversed(models) if model.classes]
    indices = set(range(max(2, *(model.served.width for model in models))))
    classes: tuple[Any, ...] = sorted_values(found | indices if not stated and found <= indices else found)
    if task is Task.MULTICLASS or (task is not Task.BINARY and len(classes) > 2):
        return Task.MULTICLASS, classes
    if len(classes) > 2:
        raise DataError(f"The task is binary, but its classes are {listed(list(map(shown, classes)))}.")
    if len(classes) == 1:
        others = {label for model in models if model.served.is_text for label in model.served.values} - found
        classes = sorted_values(found | others) if len(others) == 1 else (None, classes[0])
    return Task.BINARY, classes


def _with_positive_last(
    classes: Sequence[Any], positive: Any, models: list[OutputReader]
) -> tuple[tuple[Any, ...], Source]:
    """A model whose classes are not in sorted order was told its positive class, so it has the say."""
    if positive is not None:
        return binary_classes(classes, positive), "settings"
    # The order of named columns must not decide which class F1 counts.
    stated = [tuple(m.classes) for m in reversed(models) if m.classes and m.order_from == "model"]
    chosen = [own for own in stated if own != sorted_values(own)]
    positive = next((own[-1] for own in (*chosen, *stated)), None)
    return binary_classes(classes, positive), "model" if len(chosen) == len(models) else "convention"


def _default_metric(task: Task, hints: TaskHints, kinds: Mapping[str, PredictionKind]) -> str:
    """The models' own only where they agree, so that a candidate never picks the metric that suits it."""
    if task not in CLASSIFICATION and task is not Task.SURVIVAL:
        own, *others = {model.default_metric for model in hints.models.values()}
        suits = own and not others and metrics.get(own).needs_query_groups == (task is Task.RANKING)
        return own if own and suits else _DEFAULT_METRICS[task]
    if task is Task.SURVIVAL or set(kinds.values()) == {PredictionKind.PROBABILITY}:
        return _DEFAULT_METRICS[task]
    if PredictionKind.RANK_SCORE in kinds.values():
        return "auc"
    return "multiclass_accuracy" if task is Task.MULTICLASS else "accuracy"
