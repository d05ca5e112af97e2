"""What the settings and the models' metadata say of a tabular task, before any output has been seen."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boostgate import metrics
from boostgate.data.names import find_column, match_columns
from boostgate.errors import ParameterError
from boostgate.metrics.classification import ClassMetric
from boostgate.predictions import PredictionKind
from boostgate.replay.config import Config, gap_parts
from boostgate.replay.judge.unlabelled import needs_labels
from boostgate.replay.scores import BASELINE
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.base import SuiteSetup, as_names
from boostgate.replay.suites.off_policy.log import PROPENSITY_NAMES
from boostgate.replay.suites.tabular.bands import band_level
from boostgate.replay.suites.tabular.task import Source, Task

CLASSIFICATION = (Task.CLASSIFICATION, Task.BINARY, Task.MULTICLASS, Task.MULTILABEL)
TWO_COLUMNS = 'Survival needs two target columns. Add target = ["time", "event"], in that order.'
_KINDS = ("label", *(kind.value for kind in PredictionKind))
_TASKS = (Task.REGRESSION, Task.RANKING, *CLASSIFICATION)


@dataclass(frozen=True)
class ModelHints:
    label: str
    kind: str | None  # of what it serves: a prediction kind, or "label" for the target's own values
    kind_from: Source
    classes: Sequence[Any] | None  # as the model says
    listed_classes: Sequence[Any] | None  # as the settings say
    targets: Sequence[str]  # that it was trained on
    default_metric: str | None


@dataclass(frozen=True)
class TaskHints:
    targets: tuple[str, ...]
    weight: str | None
    group: str | None
    entity: str | None  # whose rows the models' validation kept together
    band_levels: tuple[float, ...]
    task: Task | None
    task_from: Source
    quantile_metric: str | None
    positive_label: Any
    models: Mapping[str, ModelHints]
    has_criteria: bool
    wants_probabilities: bool
    takes_scores: bool  # a criterion can rank by outputs on any scale
    has_propensities: bool
    may_lack_labels: bool  # in some rows or all. Then there may be no target column either.

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys([*self.targets, self.weight, self.group]) if name]


def gather_hints(setup: SuiteSetup) -> TaskHints:
    config, names = setup.config, setup.source.schema.names
    wanted = (*(config.criteria or ()), *config.metrics)
    asked = tuple(_library_metrics(wanted))
    models = {role: _model_hints(info, config, role) for role, info in setup.models.items()}
    quantile_metric = _quantile_metric(config, models, asked)
    task, task_from = _task(setup, asked, quantile_metric is not None)
    if task is Task.QUANTILE and quantile_metric is None:
        raise ParameterError(
            "A quantile task needs its quantiles. Add, for example, quantiles = [0.1, 0.5, 0.9]."
        )
    targets = setup.source.late_labels or _column(setup, "target", ("target", "label"))
    ruled = [name for name, rule in (config.criteria or {}).items() if not rule.skip]
    is_label_free = bool(ruled) and not any(map(needs_labels, [*ruled, *config.must_improve]))
    if is_label_free and None in match_columns(targets, names):
        targets = ()
    if not targets and not is_label_free:
        raise ParameterError("The tabular suite needs the target's column. Pass --target.")
    if task is Task.SURVIVAL and len(targets) > 2:
        raise ParameterError(TWO_COLUMNS)
    is_ranking = task is Task.RANKING or any(metric.needs_query_groups for metric in asked)
    usual = ("query_id", "qid", "query", "group", *as_names(config.cluster or ()))
    group = _column(setup, "group", usual) if is_ranking or config.group else ()
    if is_ranking and not group:
        raise ParameterError('Ranking needs the column of query ids. Add group = "..." to the criteria file.')
    weight, entity = _column(setup, "weight", ()), _column(setup, "entity", ())
    levels = (band_level((gap_parts(name) or [name])[0]) for name in config.metric_names)
    band_levels = tuple(sorted(set(filter(None, levels))))
    if band_levels:
        _check_bands(task, models)
    return TaskHints(
        tuple(names[find_column(name, names, "target column")] for name in targets),
        names[find_column(weight[0], names, "weight column")] if weight else None,
        names[find_column(group[0], names, "group column")] if group else None,
        names[find_column(entity[0], names, "entity column")] if entity else None,
        band_levels,
        task,
        task_from,
        quantile_metric,
        config.positive_label,
        models,
        bool(wanted),
        _wants_probabilities(task, models, [*wanted, *config.must_improve] if wanted else ())
        or (config.threshold is not None and task is not Task.REGRESSION),
        any(PredictionKind.RANK_SCORE in metric.accepted_kinds for metric in asked),
        any(match_columns([name], names) != [None] for name in PROPENSITY_NAMES),
        is_label_free or setup.source.may_lack_labels,
    )


def _check_bands(task: Task | None, models: Mapping[str, ModelHints]) -> None:
    if task in (Task.RANKING, *CLASSIFICATION):
        raise ParameterError(f"coverage and interval_width are for quantities and times, not for {task}.")
    for model in models.values():
        if model.kind == "rank_score":
            raise ParameterError(f"{model.label} gives risks, which have no band. Judge it by concordance.")


def _metadata(info: ModelInfo) -> Mapping[str, Any]:
    """Ours, or what another flavour's author chose to say in the same keys."""
    nested = (info.metadata or {}).get("boostgate")
    return nested if isinstance(nested, Mapping) else info.metadata or {}


def _column(setup: SuiteSetup, role: str, usual: Sequence[str]) -> tuple[str, ...]:
    """From the settings, else as the models were trained, else by a usual name."""
    if given := getattr(setup.config, role, None):
        return as_names(given)
    recorded = [_metadata(info).get("columns") for info in reversed(list(setup.models.values()))]
    options = [columns.get(role) for columns in recorded if isinstance(columns, Mapping)]
    for option in (*filter(None, options), *usual):
        if None not in match_columns(as_names(option), setup.source.schema.names):
            return as_names(option)
    return ()


def _model_hints(info: ModelInfo, config: Config, role: str) -> ModelHints:
    metadata = _metadata(info)
    stated = str(metadata.get("prediction_kind")).lower()
    # `prediction_kind` is for models that don't say, so that a baseline of another flavour keeps its own.
    is_stated = stated in _KINDS and not (role == BASELINE and config.baseline_prediction_kind)
    kind = stated if is_stated else config.of_model(role, "prediction_kind")
    classes, columns = metadata.get("classes"), metadata.get("columns")
    try:
        default_metric = metrics.get(metadata.get("default_metric", "")).full_name
    except ParameterError:  # none, or a metric of the user's own
        default_metric = None
    return ModelHints(
        info.label,
        kind,
        "model" if is_stated else "settings" if kind else "values",
        classes if isinstance(classes, list) else None,
        config.of_model(role, "classes"),
        as_names(columns.get("target") or ()) if isinstance(columns, Mapping) else (),
        default_metric,
    )


def _library_metrics(names: Sequence[str]) -> Iterator[metrics.Metric]:
    for name in names:
        with contextlib.suppress(ParameterError):  # the gate's own, or one that the criteria's check refuses
            yield metrics.get(name)


def _wants_probabilities(task: Task | None, models: Mapping[str, ModelHints], names: Sequence[str]) -> bool:
    """They only add to what is served, so asking for them changes no metric of labels."""
    if task not in (None, Task.RANKING, *CLASSIFICATION) or any(m.kind == "margin" for m in models.values()):
        return False
    of_labels = [m for m in _library_metrics(names) if PredictionKind.CLASS_INDEX in m.accepted_kinds]
    says_labels = any(model.kind in ("label", "class_index") for model in models.values())
    return len(of_labels) < len(names) if names else not says_labels


def _quantile_metric(
    config: Config, models: Mapping[str, ModelHints], asked: Sequence[metrics.Metric]
) -> str | None:
    specs = {
        spec for model in models.values() if (spec := model.default_metric) and spec.startswith("pinball")
    }
    if config.quantiles is not None:
        specs.add(metrics.Pinball(config.quantiles).full_name)
    if len(specs) > 1:
        raise ParameterError(
            f"The models and the settings differ in their quantiles: {' and '.join(sorted(specs))}."
        )
    # A bare "pinball" must not change its meaning because another is listed beside it.
    listed = sorted(metric.name for metric in asked if metric.name.startswith("pinball"))
    return next(iter(specs), None) or next((name for name in listed[:1] if "@" in name), None)


def _stated_task(setup: SuiteSetup) -> Task | None:
    if any(_metadata(info).get("default_metric") == "concordance" for info in setup.models.values()):
        return Task.SURVIVAL
    stated = {
        str(_metadata(info).get("task_kind")).removesuffix("_classification")
        for info in setup.models.values()
    }
    stated &= set(_TASKS)
    if Task.RANKING in stated:
        return Task.RANKING
    return (
        Task(stated.pop())
        if len(stated) == 1
        else Task.CLASSIFICATION
        if stated - {Task.REGRESSION}
        else None
    )


def _task(
    setup: SuiteSetup, asked: Sequence[metrics.Metric], has_quantiles: bool
) -> tuple[Task | None, Source]:
    """The task and how it is known; None leaves it to the values."""
    config, kind = setup.config, setup.config.prediction_kind
    if config.task or has_quantiles:
        return Task(config.task or Task.QUANTILE), "settings"
    if any(metric.name == "concordance" for metric in asked):
        return Task.SURVIVAL, "criteria"
    if stated := _stated_task(setup):
        return stated, "model"
    if any(metric.needs_query_groups for metric in asked) or kind == "rank_score":
        if config.positive_label not in (None, 1):
            raise ParameterError('Ranking has no positive label. Remove it, or set task = "binary".')
        return Task.RANKING, "criteria"
    names_classes = (config.positive_label, config.classes, config.baseline_classes) != (None, None, None)
    if names_classes or kind in ("probability", "class_index", "label", "margin"):
        return Task.CLASSIFICATION, "settings"
    if any(isinstance(metric, ClassMetric) for metric in asked):
        return Task.CLASSIFICATION, "criteria"
    if asked or kind == "value":
        return Task.REGRESSION, "criteria" if asked else "settings"
    return (Task.RANKING, "settings") if config.group else (None, "values")
