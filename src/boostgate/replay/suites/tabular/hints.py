"""What the settings and the models' metadata say of a tabular task, before any output has been seen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boostgate import metrics
from boostgate.data.names import find_column, match_columns
from boostgate.errors import ParameterError
from boostgate.metrics.classification import ClassMetric
from boostgate.predictions import PredictionKind
from boostgate.replay.config import Config
from boostgate.replay.scores import BASELINE
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.base import SuiteSetup, as_names

CLASSIFICATION = ("classification", "binary", "multiclass", "multilabel")
_KINDS = ("label", *(kind.value for kind in PredictionKind))
_TASKS = ("regression", "ranking", *CLASSIFICATION)


@dataclass(frozen=True)
class ModelHints:
    label: str
    kind: str | None  # a prediction kind, or "label" for the target's own values
    classes: Sequence[Any] | None
    default_metric: str | None


@dataclass(frozen=True)
class TaskHints:
    targets: tuple[str, ...]
    weight: str | None
    group: str | None
    task: str | None
    quantile_metric: str | None
    positive_label: Any
    models: Mapping[str, ModelHints]
    asked: tuple[metrics.Metric, ...]

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys([*self.targets, self.weight, self.group]) if name]

    @property
    def wants_probabilities(self) -> bool:
        """Labels come from `predict` where they suffice, as a model may decide at a threshold of its own."""
        if self.task not in (None, "ranking", *CLASSIFICATION):
            return False
        if any(model.kind in ("label", "class_index", "margin") for model in self.models.values()):
            return False
        return not self.asked or any(PredictionKind.CLASS_INDEX not in m.accepted_kinds for m in self.asked)


def gather_hints(setup: SuiteSetup) -> TaskHints:
    config, names = setup.config, setup.source.schema.names
    asked = tuple(metrics.get(name) for name in (*(config.criteria or ()), *config.metrics))
    models = {role: _model_hints(info, config, role) for role, info in setup.models.items()}
    quantile_metric = _quantile_metric(config, models, asked)
    task = config.task or (
        "quantile" if quantile_metric else _stated_task(setup) or _implied_task(config, asked)
    )
    if task == "quantile" and quantile_metric is None:
        raise ParameterError(
            "A quantile task needs its quantiles. Add, for example, quantiles = [0.1, 0.5, 0.9]."
        )
    targets = _column(setup, "target", ("target", "label"))
    if not targets:
        raise ParameterError("The tabular suite needs the target's column. Pass --target.")
    is_ranking = task == "ranking" or any(metric._needs_groups for metric in asked)
    usual = ("query_id", "qid", "query", "group", *as_names(config.cluster or ()))
    group = _column(setup, "group", usual) if is_ranking or config.group else ()
    if is_ranking and not group:
        raise ParameterError('Ranking needs the column of query ids. Add group = "..." to the criteria file.')
    weight = _column(setup, "weight", ())
    return TaskHints(
        tuple(names[find_column(name, names, "target column")] for name in targets),
        names[find_column(weight[0], names, "weight column")] if weight else None,
        names[find_column(group[0], names, "group column")] if group else None,
        task,
        quantile_metric,
        config.positive_label,
        models,
        asked,
    )


def _metadata(info: ModelInfo) -> Mapping[str, Any]:
    """Ours, or what another flavour's author chose to say in the same keys."""
    nested = (info.metadata or {}).get("boostgate")
    return nested if isinstance(nested, Mapping) else info.metadata or {}


def _column(setup: SuiteSetup, role: str, usual: Sequence[str]) -> tuple[str, ...]:
    """From the settings, else as the models were trained, else by a usual name."""
    if given := getattr(setup.config, role):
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
    kind = stated if stated in _KINDS else config.prediction_kind
    if role == BASELINE and config.baseline_prediction_kind:
        kind = config.baseline_prediction_kind
    classes = metadata.get("classes")
    try:
        default_metric = metrics.get(metadata.get("default_metric", ""))._spec
    except ParameterError:  # none, or a metric of the user's own
        default_metric = None
    return ModelHints(info.label, kind, classes if isinstance(classes, list) else None, default_metric)


def _quantile_metric(
    config: Config, models: Mapping[str, ModelHints], asked: Sequence[metrics.Metric]
) -> str | None:
    specs = {
        spec for model in models.values() if (spec := model.default_metric) and spec.startswith("pinball")
    }
    if config.quantiles is not None:
        specs.add(metrics.Pinball(config.quantiles)._spec)
    if len(specs) > 1:
        raise ParameterError(
            f"The models and the settings differ in their quantiles: {' and '.join(sorted(specs))}."
        )
    listed = (metric._spec for metric in asked if metric.name.startswith("pinball@"))
    return next(iter(specs), None) or next(listed, None)


def _stated_task(setup: SuiteSetup) -> str | None:
    stated = {
        str(_metadata(info).get("task_kind")).removesuffix("_classification")
        for info in setup.models.values()
    }
    stated &= set(_TASKS)
    if "ranking" in stated:
        return "ranking"
    return stated.pop() if len(stated) == 1 else "classification" if stated - {"regression"} else None


def _implied_task(config: Config, asked: Sequence[metrics.Metric]) -> str | None:
    if any(metric._needs_groups for metric in asked) or config.prediction_kind == "rank_score":
        return "ranking"
    of_classes = config.prediction_kind in ("probability", "class_index", "label", "margin")
    if of_classes or config.positive_label is not None or any(isinstance(m, ClassMetric) for m in asked):
        return "classification"
    if asked or config.prediction_kind == "value":
        return "regression"
    return "ranking" if config.group else None
