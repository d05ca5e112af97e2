"""One fit of an estimator: from its parameters and the keywords of `fit` to the arguments of `train`."""

from __future__ import annotations

import copy
import dataclasses
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostgate.callbacks import Log
from boostgate.data.dataset import Dataset, as_list
from boostgate.data.messages import warn
from boostgate.data.peer_rules import PeerRules
from boostgate.errors import ParameterError, suggest
from boostgate.evaluation.evaluator import EarlyStoppingConfig, EvalSet, Evaluator
from boostgate.evaluation.sets import WatchedSet
from boostgate.importers import open_model
from boostgate.importers.lightgbm import from_lightgbm
from boostgate.importers.xgboost import from_xgboost
from boostgate.metrics.base import Metric
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.peers import FIT_KEYWORDS, MEANING
from boostgate.predictions import TaskKind
from boostgate.sklearn import peer_callbacks
from boostgate.sklearn.boosters import chosen_booster
from boostgate.sklearn.lacking import LACKING, lacks, refuse_lacking
from boostgate.sklearn.losses import PERCENTAGE_ERRORS, with_gains
from boostgate.sklearn.parameters import Settings, n_threads
from boostgate.sklearn.scores import MetricReader
from boostgate.sklearn.units import in_our_units, uses_peers_units
from boostgate.support.parameters import check_number
from boostgate.training.api import train
from boostgate.training.class_weights import weigh_classes, without_class_weights
from boostgate.training.task import Task, choose_task
from boostgate.training.validation import holdout
from boostgate.tree.booster import GBTree

_PATIENCE = 10  # of scikit-learn's early_stopping=True


def read_keywords(given: Mapping[str, Any], estimator: str) -> Settings:
    for name in given.keys() - FIT_KEYWORDS.keys():
        raise ParameterError(f"{estimator}.fit has no parameter {name!r}. {suggest(name, FIT_KEYWORDS, 30)}")
    spelled = {
        name: value for name, value in given.items() if not (isinstance(value, str) and value == "auto")
    }
    return Settings(spelled, FIT_KEYWORDS)


@dataclass(frozen=True)
class Rows:
    """A user's X and y with what goes with them, before they are checked."""

    X: Any
    y: Any
    weight: Any = None
    group: Any = None
    offset: Any = None
    class_weight: Any = None
    is_training: bool = False
    entity: Any = None
    time: Any = None


def eval_rows(keywords: Settings, training: Rows) -> list[Rows]:
    pairs, weights = keywords.get("eval_set", ()), keywords.get("eval_sample_weight")
    pairs = [pairs] if _is_one_pair(pairs) else list(pairs)
    X_val, y_val = keywords.get("X_val"), keywords.get("y_val")
    if X_val is not None or y_val is not None:
        if pairs or X_val is None or y_val is None:
            raise ParameterError("Give validation rows as eval_set, or as both X_val and y_val.")
        pairs = list(zip(X_val, y_val, strict=True)) if isinstance(X_val, tuple) else [(X_val, y_val)]
        if keywords.get("sample_weight_val") is not None:
            weights = [keywords.get("sample_weight_val")]
    extras = [weights, *map(keywords.get, ("eval_group", "eval_offset", "eval_class_weight"))]
    extras = [[None] * len(pairs) if extra is None else extra for extra in extras]
    extras = [list(map(each.get, range(len(pairs)))) if isinstance(each, dict) else each for each in extras]
    if any(len(pair) != 2 for pair in pairs) or any(len(extra) != len(pairs) for extra in extras):
        raise ParameterError(
            "eval_set is a list of (X, y) pairs, and their weights, groups and offsets are lists as long."
        )
    listed = [Rows(X, y, *extra) for (X, y), *extra in zip(pairs, *extras, strict=True)]
    return [_without_entity(_beside(rows, training), training.entity) for rows in listed]


def _is_one_pair(given: Any) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], tuple)


def _beside(rows: Rows, training: Rows) -> Rows:
    """The training rows, given once more as an eval set, bring their queries and offsets."""
    if rows.X is not training.X or rows.y is not training.y:
        return rows
    inherited = {name: getattr(training, name) for name in ("group", "offset") if getattr(rows, name) is None}
    return dataclasses.replace(rows, is_training=True, **inherited)


def _without_entity(rows: Rows, entity: Any) -> Rows:
    """The entity's column is no feature of an eval set either, which may also lack it."""
    has_column = isinstance(entity, str) and entity in list(getattr(rows.X, "columns", ()))
    return dataclasses.replace(rows, entity=entity) if has_column else rows


def missing_marker(settings: Settings) -> PeerRules | None:
    """The rule by which a number stands for a missing one, if the parameters name such a number."""
    marker = 0 if settings.get("zero_as_missing") else settings.get("missing", np.nan)
    if not isinstance(marker, numbers.Real):
        raise ParameterError(f"missing is {marker!r}. Give a number, or NaN.")
    return None if np.isnan(float(marker)) else PeerRules(missing=float(marker))


def start_model(given: Any) -> Model | None:
    """The model to go on from: ours, a peer's, an estimator's or a file's."""
    if isinstance(given, str | os.PathLike):
        return open_model(given)
    libraries = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    if "lightgbm" in libraries or "xgboost" in libraries:
        return from_lightgbm(given) if "lightgbm" in libraries else from_xgboost(given)
    model = getattr(given, "model_", given)
    if not isinstance(model, Model | None):
        raise ParameterError(f"init_model is {given!r}. Give a fitted estimator, a Model or a model file.")
    return model


class Fit:
    """After `run`, `evaluator` holds the scores, and `set_names` all the names of each eval set."""

    def __init__(self, settings: Settings, keywords: Settings, start: Model | None) -> None:
        self._settings, self._keywords, self._start = settings, keywords, start
        given = [*as_list(settings.get("callbacks")), *as_list(keywords.get("callbacks"))]
        self._callbacks, stopping = peer_callbacks.translated(given)
        stopping = stopping or self._stopping_by_parameters()
        self._stopping = stopping if stopping and stopping.patience not in (0, -1) else None  # LightGBM's off
        self._as_lightgbm = settings.dialect.scores == "LightGBM"
        self.evaluator = Evaluator()
        self.set_names: list[tuple[str, ...]] = []

    def run(
        self,
        data: Dataset,
        given_sets: Sequence[tuple[Dataset, Rows]],
        objective: Objective,
        classes: Any,
        class_weight: Any,
    ) -> Model:
        """`given_sets` has each eval set with the rows that it was made of."""
        settings, seed = self._settings, self._settings.seed()
        task = choose_task(data, objective, self._start, None, classes)
        self._check_parameters(data, task.objective)
        positive_weight = self._positive_weight(data, task)
        data = weigh_classes(weigh_classes(data, task, class_weight), task, positive_weight)
        eval_sets = [
            (weigh_classes(own, task, rows.class_weight), rows.is_training) for own, rows in given_sets
        ]
        if task.objective.task_kind == TaskKind.RANKING:
            self._regrade([data, *(rows for rows, _ in eval_sets)])
        if self._stopping is not None and not eval_sets:
            kept, held_out = holdout(data, objective, settings.get("validation_fraction"), seed or 0)
            data, eval_sets = data.take(kept), [(without_class_weights(data.take(held_out), task), False)]
        booster = chosen_booster(settings, data.n_rows, data.n_features)
        if isinstance(booster, GBTree) and uses_peers_units(settings):
            booster = in_our_units(booster, settings, task.objective, task.targets(data))
        if settings.get("objective") in PERCENTAGE_ERRORS:  # LightGBM's, which counts a target as at least 1
            factors = 1 / np.maximum(1, np.abs(task.targets(data).values[:, 0]))
            data.weights = factors if data.weights is None else factors * data.weights
        watched = self._watched_first(eval_sets)
        if watched:
            self.evaluator = self._evaluator(task, watched[0].dataset)
        period = int(self._keywords.get("verbose", settings.get("verbose", 0)))
        return train(
            data,
            objective,
            booster=booster,
            n_rounds=settings.get("n_estimators"),
            n_bags=settings.get("n_bags", 1),
            eval_sets=watched,
            evaluator=self.evaluator,
            callbacks=[*self._callbacks, *([Log(period)] if period > 0 else ())],
            init_model=self._start,
            restore_best=self._stopping is not None or settings.get("n_estimators") is None,
            base_score=None if self._start else self._base_score(task.objective),
            classes=classes,
            n_threads=n_threads(settings.get("n_jobs")),
            seed=seed,
        )

    def _check_parameters(self, data: Dataset, objective: Objective) -> None:
        settings = self._settings
        has = {
            "categories": (data.schema.n_categories >= 0).any(),
            "monotone": settings.get("monotone") is not None,
            "bagging": settings.get("subsample_freq"),
            "outputs": objective.n_outputs > 1,
        }
        traits = {
            objective.name,
            objective.task_kind.value,
            *(trait for trait, holds in has.items() if holds),
        }
        for given in (settings, self._keywords):
            for name in LACKING.keys() & given.names:
                refuse_lacking(name, given.get(name), traits)
        for ignored, heeded in settings.overruled.items():
            if MEANING[heeded] not in ("random_state", "n_jobs"):  # any value of those is as good
                warn(f"{ignored} and {heeded} are the same setting, and {heeded} counts, as in the peers.")

    def _regrade(self, datasets: Sequence[Dataset]) -> None:
        """Both the objective and NDCG follow the peers' gains through the grades."""
        settings = self._settings
        given = [settings.get("objective"), *as_list(settings.get("eval_metric"))]
        for data in datasets:
            grades = np.asarray(data.labels)
            data.labels = with_gains(grades, settings)
            if any(map(callable, given + as_list(self._keywords.get("eval_metric")))) and np.any(
                data.labels != grades
            ):
                raise lacks("label_gain", settings.get("label_gain"), "A function would see other grades.")

    def _stopping_by_parameters(self) -> peer_callbacks.Stopping | None:
        settings = self._settings
        switch = settings.get("early_stopping", "auto")  # scikit-learn's, and LightGBM's name for the rounds
        default = None if switch == "auto" else _PATIENCE if switch is True else switch
        patience = self._keywords.get("early_stopping_rounds", settings.get("early_stopping_rounds", default))
        if patience is None or switch is False:
            return None
        return peer_callbacks.Stopping(patience, settings.get("early_stopping_min_delta", 0.0))

    def _positive_weight(self, data: Dataset, task: Task) -> dict[Any, float] | None:
        """`scale_pos_weight` or `is_unbalance`, as class weights."""
        factor, balances = self._settings.get("scale_pos_weight", 1), self._settings.get("is_unbalance")
        if factor == 1 and not balances:
            return None
        if task.objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION:  # the peers ignore them there too
            warn("scale_pos_weight and is_unbalance do nothing for several classes. Use class_weight.")
            return None
        if task.objective.task_kind != TaskKind.BINARY_CLASSIFICATION or (factor != 1 and balances):
            raise ParameterError(
                "Give one of scale_pos_weight and is_unbalance, and only for two classes. "
                "class_weight and sample_weight take any weights."
            )
        negative, positive = task.classes or (0, 1)
        if not balances:
            return {positive: check_number("scale_pos_weight", factor, positive=True)}
        counts = np.bincount(task.targets(data).values[:, 0] > 0.5, minlength=2).clip(1)
        return {negative: counts.max() / counts[0], positive: counts.max() / counts[1]}

    def _watched_first(self, eval_sets: Sequence[tuple[Dataset, bool]]) -> list[EvalSet]:
        """The sets with their names. The last that is not the training rows decides, so it goes first."""
        given = as_list(self._keywords.get("eval_names"))
        for at, (_, is_training) in enumerate(eval_sets):
            lightgbm = ["training"] * (is_training and all("training" not in n for n in self.set_names))
            lightgbm, xgboost = [*lightgbm, f"valid_{at}"], [f"validation_{at}"]
            names = lightgbm + xgboost if self._as_lightgbm else xgboost + lightgbm
            self.set_names.append((*given[at : at + 1], *names))
        wanted = self._stopping and self._stopping.eval_set
        if wanted and not any(wanted in names for names in self.set_names):
            raise ParameterError(
                f"No eval set is named {wanted!r}. {suggest(wanted, [n[0] for n in self.set_names])}"
            )
        order = sorted(
            range(len(eval_sets)), key=lambda at: (wanted in self.set_names[at], not eval_sets[at][1], at)
        )
        kinds = [WatchedSet if is_training else EvalSet for _, is_training in eval_sets]
        return [kinds[at](eval_sets[at][0], self.set_names[at][0]) for at in reversed(order)]

    def _evaluator(self, task: Task, watched: Dataset) -> Evaluator:
        chosen, stopping = self._metrics(task, watched), self._stopping
        if stopping is None:
            return Evaluator(chosen)
        if stopping.maximize is not None:
            chosen[0] = copy.copy(chosen[0])
            chosen[0].higher_is_better = stopping.maximize
        first_only = stopping.first_metric_only or self._settings.get(
            "first_metric_only", not self._as_lightgbm
        )
        config = EarlyStoppingConfig(
            True, stopping.patience, stopping.min_delta, mode="first" if first_only else "any"
        )
        return Evaluator(chosen, early_stopping=config)

    def _metrics(self, task: Task, watched: Dataset) -> list[Metric]:
        """The first names the best round."""
        eval_at = as_list(self._keywords.get("eval_at", self._settings.get("eval_at")))
        reader = MetricReader(task.objective, task.targets(watched), self._settings, eval_at)
        own, lightgbm = self._settings.get("eval_metric"), self._settings.get("metric")
        chosen = reader.read([self._keywords.get("eval_metric"), own, lightgbm])
        decides = self._stopping and self._stopping.metric
        if decides is None and self._settings.dialect.scores == "XGBoost":
            decides = -1
        if isinstance(decides, str):
            chosen = ([each for each in chosen if each.name == decides] or reader.read(decides)) + chosen
        elif chosen and decides:
            chosen.insert(0, chosen.pop())
        if not chosen or callable(own) or (own is None and lightgbm is None):  # the peers add theirs then
            chosen += reader.default(self._settings.get("objective"))
        return list({each.full_name + each.name: each for each in chosen}.values())

    def _base_score(self, objective: Objective) -> Any:
        given = self._settings.get("base_score")
        if given is None and self._settings.get("boost_from_average", True):
            return None
        # One score for all classes makes them equally likely, as margins of 0 do.
        if given is None or (
            np.ndim(given) == 0 and objective.task_kind == TaskKind.MULTICLASS_CLASSIFICATION
        ):
            return objective.prediction_of_row(np.zeros(objective.n_outputs))
        return given
