"""The tabular suite's side of the judging: the library's metrics, and checks of what was guessed."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pydantic

from boostgate import metrics
from boostgate.data.messages import shown
from boostgate.errors import DataError, ParameterError
from boostgate.metrics.classification import CalibrationError, DecisionMetric
from boostgate.metrics.ranking import RankingMetric
from boostgate.metrics.summed import SummedMetric
from boostgate.predictions import PredictionKind
from boostgate.replay.config import RUNNING_COSTS
from boostgate.replay.judge.assessor import Assessor
from boostgate.replay.judge.intervals import Estimate, of_candidate, of_difference
from boostgate.replay.judge.jackknife import Grouping
from boostgate.replay.judge.measures import Measure
from boostgate.replay.outcome import Example, Verdict
from boostgate.replay.report.wording import apart, percent
from boostgate.replay.scores import BASELINE, CANDIDATE, ScoresFile
from boostgate.replay.suites.tabular.bands import BAND_METRICS, BandMeasure, band_level
from boostgate.replay.suites.tabular.calibration import CalibrationMeasure, calibration_bins
from boostgate.replay.suites.tabular.decisions import Cost, FlipRate, PositiveRate, ScoresAtThreshold
from boostgate.replay.suites.tabular.guesses import doubted_guesses
from boostgate.replay.suites.tabular.measures import CurveMeasure, RankingMeasure, SummedMeasure
from boostgate.replay.suites.tabular.task import TabularTask, Task

_OF_DECISIONS = {kind.name: kind for kind in (Cost, FlipRate, PositiveRate)}
# Beside the criteria, where the outputs allow.
_ALSO_SHOWN = {
    Task.REGRESSION: ("rmse", "mae", "r2"),
    Task.BINARY: ("logloss", "auc", "accuracy"),
    Task.MULTICLASS: ("mlogloss", "multiclass_accuracy"),
    Task.MULTILABEL: ("logloss", "accuracy"),
}
_OF_THE_POSITIVE_CLASS = ("precision", "recall", "f1", "average_precision", "cost", "positive_rate")
_POSITIVE_WORDS = ("1", "1.0", "true", "t", "yes", "y", "positive", "pos")
_MOST_ROWS_HELD_UNASKED = 1 << 20  # AUC holds all rows in memory
_BEYOND_DOUBT = 0.999  # the confidence for objecting to what no rule asks about


class TabularAssessor(Assessor):
    keeps_default_rules = False

    @cached_property
    def task(self) -> TabularTask:
        """Known only once the run is over."""
        return TabularTask.model_validate(self.description.details)

    def _own_name(self, name: str) -> str:
        if name.strip().lower() in _OF_DECISIONS:
            return name.strip().lower()
        level = band_level(name)
        if level is not None:
            family, mark, _ = name.strip().lower().partition("@")
            return f"{family}@{level!r}" if mark else family
        if close := difflib.get_close_matches(name, [*RUNNING_COSTS, *_OF_DECISIONS], 1, 0.75):
            raise ParameterError(f"Unknown metric {name!r}. Did you mean {close[0]!r}?")
        return metrics.get(name).name

    def check_saved(self, record: ScoresFile) -> None:
        try:
            decisions = [self.task.output(role, of_labels=True)[0] for role in record.roles]
        except (pydantic.ValidationError, KeyError):
            raise DataError(f"Scores {record.path!r} are damaged: they don't describe their task.") from None
        outputs = [f"{role}_{name}" for role in record.roles for name in ("prediction", "loss")]
        record.require(["target", *outputs, *decisions])

    def settled_settings(self) -> Mapping[str, Any]:
        return {"task": self.task.task, "weight": self.task.weight, "group": self.task.group}

    def measure(self, name: str, record: ScoresFile) -> Measure:
        task, threshold = self.task, self.config.threshold
        if name in _OF_DECISIONS:
            return _OF_DECISIONS[name](record, task, self.config)
        if band_level(name) is not None:
            return BandMeasure(name, record, task)
        metric = task.metric(name)
        if threshold is None or "@" in name or not isinstance(metric, DecisionMetric):
            return _measure_of(metric, record, task)
        if name == "multiclass_accuracy":
            raise ParameterError("A threshold decides between two classes. Remove it, or judge by accuracy.")
        if task.task is Task.BINARY and set(task.kinds.values()) == {PredictionKind.RANK_SCORE}:
            return ScoresAtThreshold(metric, record, task, threshold)
        measure = _measure_of(task.metric(f"{name}@{threshold!r}"), record, task)
        measure.name = name
        return measure

    def also_shown(self, record: ScoresFile) -> list[Measure]:
        measures = [] if self.config.costs is None else [self.measure("cost", record)]
        # Either of a band's two metrics says little without the other.
        settings = [name.partition("@")[1:] for name in self._band_names]
        partners = [family + "".join(setting) for setting in settings for family in BAND_METRICS]
        usual = (
            *partners,
            self.task.metric().name,
            *_ALSO_SHOWN.get(self.task.task, ()),
            *["f1"] * self._serves_labels,
        )
        for name in usual:
            with contextlib.suppress(ParameterError):
                extra = self.measure(name, record)
                if not extra.keeps_rows or record.n_rows <= _MOST_ROWS_HELD_UNASKED:
                    measures.append(extra)
        return measures

    @property
    def _band_names(self) -> list[str]:
        return [name for name in map(self.canonical_name, self.config.metric_names) if band_level(name)]

    @property
    def _serves_labels(self) -> bool:
        return any(meaning.serves_labels for meaning in self.task.meanings.values())

    def misreadings(
        self, record: ScoresFile, verdict: Verdict, verdict_of: Callable[[ScoresFile], Verdict]
    ) -> list[str]:
        return doubted_guesses(record, self.task, verdict, verdict_of, bool(self.config.criteria))

    def doubts(
        self, record: ScoresFile, estimates: Mapping[str, Estimate], ruled: Collection[str]
    ) -> list[str]:
        return [*self._spoilt_labels(estimates), *_leaky_bands(estimates, ruled, BASELINE in record.roles)]

    def _spoilt_labels(self, estimates: Mapping[str, Estimate]) -> list[str]:
        """The default rule sees only probabilities, and a threshold can spoil the labels made of them."""
        if self.config.criteria or not self._serves_labels:
            return []
        for name in ("accuracy", "multiclass_accuracy", "f1"):
            evidence = of_difference(estimates[name]) if name in estimates else None
            if evidence is not None and evidence.interval(_BEYOND_DOUBT)[1] < 0:
                ours, theirs = apart(estimates[name].candidate, estimates[name].baseline)
                return [
                    f"The labels that the candidate serves are clearly worse, with {name} {ours} against "
                    f"{theirs}, which the default rule doesn't see. List the `criteria` that matter."
                ]
        return []

    def cautions(self, record: ScoresFile, ruled: Collection[str]) -> list[str]:
        """Of "fraud" and "ok", sorted order makes "ok" the positive class, which nobody means."""
        task = self.task
        if task.task is not Task.BINARY or task.classes is None or task.positive_from == "model":
            return []
        is_asked = any(name.startswith(_OF_THE_POSITIVE_CLASS) for name in ruled)
        is_said = record.config.positive_label is not None or _says_positive(task.classes)
        if not is_asked or is_said or record.matrix("target").mean() <= 0.5:
            return []
        negative, positive = map(shown, task.classes)
        return [
            f"The commoner class, {positive}, counts as positive, which is seldom meant. "
            f"Set positive_label to {negative} or {positive}."
        ]

    def notes(self, record: ScoresFile, ruled: Collection[str]) -> list[str]:
        return [
            f"The {role} takes its columns by position, and got all but the target in the dataset's order. "
            "If it was fitted otherwise, list them under `features`."
            for role, meaning in self.task.meanings.items()
            if meaning.inputs_from == "guess"
        ]

    def findings(self, record: ScoresFile, whole: Grouping) -> dict[str, Any]:
        task = self.task.model_dump(mode="json", exclude_none=True)
        return {"task": task, "calibration": calibration_bins(record, self.task)}

    def row_costs(self) -> dict[str, float]:
        return {"loss": 1.0}

    def weight_column(self) -> str | None:
        return None if self.task.weight is None else "weight"

    def readable(self, example: Example) -> Example:
        context = dict(example.context)
        if "label" in context:
            context["target"] = context.pop("label")
        if self.task.task is Task.RANKING:  # the loss is the query's, not its first row's
            del context["target"]
        return dataclasses.replace(
            example,
            context=context,
            candidate=self._with_labels(example.candidate, CANDIDATE),
            baseline=None if example.baseline is None else self._with_labels(example.baseline, BASELINE),
        )

    def _with_labels(self, saved: Mapping[str, Any], role: str) -> dict[str, Any]:
        own, classes = dict(saved), self.task.classes
        prediction: Any = own.get("prediction")
        if classes and own.get("decision") in range(len(classes)):
            own["decision"] = classes[int(own["decision"])]
        if self.task.task is Task.RANKING:
            own.pop("prediction", None)
        elif classes and self.task.kinds[role] == "class_index" and prediction in range(len(classes)):
            own["prediction"] = classes[int(prediction)]
        elif classes and isinstance(prediction, list):
            likeliest = sorted(range(len(prediction)), key=lambda at: -prediction[at])[:3]
            own["prediction"] = {str(classes[at]): prediction[at] for at in likeliest}
        return own


def _leaky_bands(estimates: Mapping[str, Estimate], ruled: Collection[str], has_baseline: bool) -> list[str]:
    """The narrowest band is one that holds nothing."""
    doubts = []
    for width in (name for name in ruled if name.partition("@")[0] == "interval_width"):
        name = width.replace("interval_width", "coverage")
        estimate, level = estimates[name], band_level(name) or 0.0
        # A baseline that holds less than the level lowers the bar to its own coverage.
        bar = min(level, estimate.baseline) if has_baseline else level
        evidence = of_candidate(estimate)
        if name not in ruled and evidence is not None and evidence.interval(_BEYOND_DOUBT)[1] < bar:
            doubts.append(
                f"The candidate's band holds only {percent(estimate.candidate)} of the targets, which the "
                f"rule on its width doesn't see. Give {name} a rule too."
            )
    return doubts


def _says_positive(classes: Sequence[Any]) -> bool:
    return str(classes[1]).strip().casefold() in _POSITIVE_WORDS


def _measure_of(metric: metrics.Metric, record: ScoresFile, task: TabularTask) -> Measure:
    match metric:
        case CalibrationError():
            return CalibrationMeasure(metric, record, task)
        case SummedMetric():
            return SummedMeasure(metric, record, task)
        case RankingMetric():
            return RankingMeasure(metric, record, task)
        case _:
            return CurveMeasure(metric, record, task)
