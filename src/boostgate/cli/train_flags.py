"""The flags of `boostgate train`, and the library's objects that they describe."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import click

from boostgate import callbacks, objectives
from boostgate.cli.train_config import load_config
from boostgate.data.values import parse_number
from boostgate.errors import ParameterError
from boostgate.evaluation.evaluator import EarlyStoppingConfig, Evaluator
from boostgate.linear.booster import GBLinear
from boostgate.model.model import Model
from boostgate.support.parameters import check_number, refuse_unknown
from boostgate.tree.booster import GBTree

_BOOSTERS: dict[str, Any] = {"tree": GBTree, "linear": GBLinear}
_OBJECTIVE_SETTINGS = {
    "quantiles": ("quantile", "Levels, such as 0.1,0.5,0.9."),
    "sort": ("quantile", "true: predicted quantiles never cross."),
    "power": ("tweedie", "The variance power, between 1 and 2."),
    "delta": ("pseudo_huber", "The residual at which the loss turns linear."),
    "truncation": ("lambdarank", "How many top rows of a query form pairs."),
    "distribution": ("aft", "Of the log time: normal, logistic or extreme."),
    "scale": ("aft", "That distribution's scale."),
}
_EXAMPLES = {"monotone": " For example age=1,debt=-1.", "interactions": " For example 'a,b;c,d'."}
_LINEAR_HELP = {
    "updater": "sequential or shotgun.",
    "selector": "cyclic, shuffle, random, greedy or thrifty.",
    "top_k": "How many coefficients greedy and thrifty update in a round.",
}
_PATIENCE = 50  # rounds, as in the library's own rule


def _setting_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if not field.name.startswith("_")]


_BOOSTER_SETTINGS = list(dict.fromkeys(name for kind in _BOOSTERS.values() for name in _setting_names(kind)))


def _flag(names: str, metavar: str | None, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names.split(), metavar=metavar, help=help, **settings)


def _booster_flag(name: str) -> Callable[[Any], Any]:
    owners = ", ".join(word for word, kind in _BOOSTERS.items() if name in _setting_names(kind))
    documented = re.search(rf"^ +{name}: (.*)", GBTree.__doc__ or "", re.MULTILINE)
    meaning = documented[1] if documented else _LINEAR_HELP.get(name, "")
    return _flag(f"--{name.replace('_', '-')}", "VALUE", f"{owners}: {meaning}{_EXAMPLES.get(name, '')}")


_FLAGS = [
    _flag(
        "--target",
        "COL",
        "The column to predict. Repeat it for several, or for time and event.",
        multiple=True,
    ),
    _flag("--drop", "COL", "Leave a column out. Repeatable.", multiple=True),
    _flag("--categorical", "COL", "Treat a column of numbers as categories. Repeatable.", multiple=True),
    _flag(
        "--text",
        "COL",
        "Free text, to be used by its words. Repeatable. Default: from the data.",
        multiple=True,
    ),
    _flag("--weight", "COL", "The weight of each row."),
    _flag("--group", "COL", "The query of each row, for ranking. A group is never split."),
    _flag("--entity", "COL", "The customer, patient or device of each row. It is never split."),
    _flag("--offset", "COL", "Added to the margin, such as log exposure.", multiple=True),
    _flag("--exposure", "COL", "What a count or cost is proportional to, such as years insured."),
    _flag("--class-weight", "WEIGHTS", "balanced, or for example yes=5,no=1. It moves the probabilities."),
    _flag("--drop-unlabelled", None, "Leave out rows without a label.", is_flag=True),
    _flag(
        "--stream/--no-stream", None, "Keep only bins in memory. Default: for large Parquet.", default=None
    ),
    _flag("--out", "MODEL", "Save the model in this file."),
    _flag("--register", "NAME", "Add the model to the MLflow registry under this name."),
    _flag("--json as_json", None, "Print the result as JSON.", is_flag=True),
    _flag(
        "--config",
        "FILE",
        "TOML or YAML with these flags as keys.",
        is_eager=True,
        expose_value=False,
        callback=load_config,
    ),
    _flag("--valid", "FILE", "Validation rows, in place of held-out ones. Repeatable.", multiple=True),
    _flag(
        "--valid-fraction", "SHARE", "The share of DATA to score on; 0 for none. Default: 0.2.", type=float
    ),
    _flag("--valid-by", "COL", "The time of each row. The score is that of the latest rows."),
    _flag("--held-out", "FILE", "Write the numbers of the held-out rows, from 0, as CSV."),
    _flag("--cv", "N", "Cross-validate in N folds, and keep no model.", type=int),
    _flag("--folds", "KIND", "With --cv: stratified, grouped, time or random.", default="auto"),
    _flag("--objective", "NAME", "Default: inferred from the target."),
    _flag("--positive-label", "LABEL", "Of two classes, the one whose probability is predicted."),
    _flag("--base-score", "VALUE", "The prediction before the first round."),
    *(_flag(f"--{name}", "VALUE", f"For {of}. {help}") for name, (of, help) in _OBJECTIVE_SETTINGS.items()),
    _flag(
        "--metric",
        "NAME",
        "Repeatable. With --valid or --patience, the first names the best round.",
        multiple=True,
    ),
    _flag("--n-rounds", "N", "Default: enough for the data.", type=int),
    _flag("--n-bags", "N", "Average N fits on parts of the rows, as one model.", type=int, default=1),
    _flag("--eval-period", "N", "Evaluate every N rounds.", type=int, default=1),
    _flag("--early-stopping/--no-early-stopping", None, "Stop by the validation rows' score.", default=None),
    _flag("--patience", "N", "Stop after N evaluations without a new best.", type=int),
    _flag("--min-delta", "VALUE", "The least change that counts as better.", type=float),
    _flag("--plateau", "first|any|all", "The metrics that must stall."),
    _flag("--restore-best/--no-restore-best", None, "Keep the best round, or the last.", default=True),
    _flag("--time-limit", "SECONDS", "Stop after this long.", type=float),
    _flag("--init-model", "MODEL", "Go on from a boostgate, XGBoost or LightGBM file."),
    _flag(
        "--booster", "tree|linear", "Default: tree.", type=click.Choice(list(_BOOSTERS), case_sensitive=False)
    ),
    *map(_booster_flag, _BOOSTER_SETTINGS),
    _flag("--param", "NAME=VALUE", "Another way to give a booster's or objective's setting.", multiple=True),
    _flag(
        "--learning-rate-decay", "FACTOR", "Multiply the learning rate by this after each round.", type=float
    ),
    _flag("--checkpoint", "MODEL", "Save the best model so far while training."),
    _flag("--checkpoint-period", "N", "Rounds between checkpoints.", type=int, default=50),
    _flag("--log-period", "N", "Print the scores every N rounds, in place of a progress bar.", type=int),
    _flag("--history", "FILE", "Write every evaluation as CSV."),
    _flag("--mlflow", None, "Log settings and scores to an MLflow run.", is_flag=True),
    _flag("--seed", "N", "For the held-out rows and for sampling. Default: 0.", type=click.IntRange(0)),
    _flag("--n-threads", "N", "Default: all cores.", type=int),
]


def training_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    for flag in reversed(_FLAGS):
        function = flag(function)
    return function


class Flags(SimpleNamespace):
    """The values of the flags, by name."""

    def __init__(self, **values: Any) -> None:
        for assignment in values.pop("param"):
            name, equals, value = assignment.partition("=")
            name = name.strip().replace("-", "_")
            refuse_unknown([name], [*_BOOSTER_SETTINGS, *_OBJECTIVE_SETTINGS], "--param")
            if not equals:
                raise ParameterError(f"--param {assignment} has no value. Write {name}=VALUE.")
            if not _is_on_command_line(name):
                values[name] = value
            elif _is_on_command_line("param") and values[name] != value:
                raise ParameterError(f"{name} is set by --param and by its own flag. Keep one.")
        super().__init__(**values)

    def booster_for(self, start: Model | None) -> Any:
        settings = self._given(_BOOSTER_SETTINGS)
        if self.booster is None and start is not None and not settings:
            return None
        kind = _BOOSTERS[
            self.booster or ("linear" if start and isinstance(start.booster, GBLinear) else "tree")
        ]
        for name in settings.keys() - _setting_names(kind):
            other = "linear" if kind is GBTree else "tree"
            raise ParameterError(
                f"{name} is a setting of the {other} booster. Add --booster {other}, or leave it out."
            )
        return kind(**settings)

    def chosen_objective(self) -> objectives.Objective | str | None:
        """None leaves it to the data. A setting of an objective implies that objective."""
        settings = self._given(list(_OBJECTIVE_SETTINGS))
        name = self.objective or next((_OBJECTIVE_SETTINGS[setting][0] for setting in settings), None)
        if name is None:
            return None
        default: Any = objectives.get(name)
        for setting in settings:
            if (owner := _OBJECTIVE_SETTINGS[setting][0]) != name:
                raise ParameterError(f"{setting} is a setting of the objective {owner!r}, not of {name!r}.")
        return dataclasses.replace(default, **settings) if settings else name

    @property
    def asks_to_stop_early(self) -> bool:
        tunes_it = any(value is not None for value in (self.patience, self.min_delta, self.plateau))
        return tunes_it if self.early_stopping is None else self.early_stopping

    def evaluator(self, has_eval_set: bool) -> Evaluator:
        given = {"patience": self.patience, "min_delta": self.min_delta, "mode": self.plateau}
        stopping: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if self.asks_to_stop_early and not has_eval_set:
            raise ParameterError(
                "Early stopping needs validation rows. Give --valid, or --valid-fraction above 0."
            )
        if self.early_stopping is None and not stopping:
            return Evaluator(list(self.metric) or None, self.eval_period)  # the library's own rule
        stopping.setdefault("patience", max(3, _PATIENCE // max(1, self.eval_period)))
        config = EarlyStoppingConfig(self.asks_to_stop_early, **stopping)
        return Evaluator(list(self.metric) or None, self.eval_period, config)

    def callbacks(self, on_terminal: bool, n_fits: int = 1, keeps_records: bool = True) -> list[Any]:
        """For one of so many fits, which share the time limit. Only one of them logs and checkpoints."""
        chosen: list[Any] = []
        if self.log_period is None and on_terminal:
            chosen.append(callbacks.ProgressBar())
        if self.log_period is not None and keeps_records:
            chosen.append(callbacks.Log(self.log_period))
        if self.time_limit is not None:
            chosen.append(callbacks.TimeLimit(check_number("seconds", self.time_limit) / n_fits))
        if self.checkpoint is not None and keeps_records:
            chosen.append(callbacks.Checkpoint(self.checkpoint, self.checkpoint_period))
        if self.learning_rate_decay is not None:
            chosen.append(
                _Decay(check_number("learning_rate_decay", self.learning_rate_decay, positive=True, high=1))
            )
        if self.mlflow and keeps_records:
            chosen.append(callbacks.MLflow())
        return chosen

    def value(self, name: str) -> Any:
        text = getattr(self, name)
        return None if text is None else _parse(name, text)

    def _given(self, names: list[str]) -> dict[str, Any]:
        return {name: self.value(name) for name in names if getattr(self, name) is not None}


def _is_on_command_line(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


@dataclasses.dataclass(frozen=True)
class _Decay:
    factor: float

    def __call__(self, progress: Any) -> None:
        progress.trainer.learning_rate = max(progress.trainer.learning_rate * self.factor, 1e-12)


def _parse(name: str, text: str) -> Any:
    """JSON, or the shorter forms that are easier to type."""
    if text.lstrip().startswith(("[", "{")):
        try:
            return json.loads(text)
        except ValueError as error:
            raise ParameterError(f"{name} is {text!r}, which is not valid JSON: {error}.") from None
    if name == "interactions":
        return [[feature.strip() for feature in group.split(",")] for group in text.split(";")]
    if name in ("monotone", "class_weight") and "=" in text:
        pairs = [part.rpartition("=") for part in text.split(",")]
        return {feature.strip(): _scalar(direction) for feature, _, direction in pairs}
    if name in ("monotone", "quantiles") or (name == "base_score" and "," in text):
        return [_scalar(part) for part in text.split(",")]
    return _scalar(text)


def _scalar(text: str) -> Any:
    number = parse_number(text)
    return text.strip() if number is None else number
