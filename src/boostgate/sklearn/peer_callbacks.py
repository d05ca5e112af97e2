"""LightGBM's and XGBoost's callbacks in our loop. They are known by their shape, without an import."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from boostgate.callbacks import LearningRateSchedule
from boostgate.errors import ParameterError
from boostgate.peers import MEANING, Peer
from boostgate.training.callback import AnyCallback, Callback, Progress


@dataclass(frozen=True)
class Stopping:
    """Early stopping, however it was asked for. `metric` is a name, or -1 if the last decides."""

    patience: int
    min_delta: float = 0.0
    first_metric_only: bool | None = None
    metric: str | int | None = None
    eval_set: str | None = None
    maximize: bool | None = None


def peer_of(callback: Any) -> Peer | None:
    if hasattr(callback, "after_iteration"):
        return "XGBoost"
    return "LightGBM" if hasattr(callback, "before_iteration") else None


def translated(given: Sequence[Any]) -> tuple[list[AnyCallback], Stopping | None]:
    """Our callbacks for these, and the early stopping that one of them asks for."""
    callbacks: list[AnyCallback] = []
    stopping = None
    for callback in given:
        if hasattr(callback, "stopping_rounds"):
            stopping = _lightgbm_stopping(callback)
        elif hasattr(callback, "rounds") and hasattr(callback, "save_best"):
            metric = callback.metric_name or -1
            min_delta = vars(callback)["_min_delta"]  # XGBoost has no public name for it
            stopping = Stopping(callback.rounds, min_delta, True, metric, callback.data, callback.maximize)
        elif peer_of(callback) == "LightGBM" and hasattr(callback, "kwargs"):
            callbacks += [_schedule(name, values) for name, values in callback.kwargs.items()]
        elif peer_of(callback) == "XGBoost":
            callbacks.append(_XGBoostCallback(callback))
        else:
            is_function = callable(callback) and not isinstance(callback, Callback | type)
            callbacks.append(_FunctionOfRound(callback) if is_function else callback)
    return callbacks, stopping


def _lightgbm_stopping(callback: Any) -> Stopping:
    deltas = callback.min_delta if isinstance(callback.min_delta, list) else [callback.min_delta]
    if len(set(deltas)) > 1 and not callback.first_metric_only:
        raise ParameterError(f"boostgate lacks a min_delta for each metric, as in {deltas}. Give one number.")
    return Stopping(callback.stopping_rounds, deltas[0] if deltas else 0.0, callback.first_metric_only)


def _schedule(name: str, values: Any) -> Callback:
    _require_learning_rate(name)
    return _ScheduleFromFirstRound(values)


def _require_learning_rate(name: str) -> None:
    if MEANING.get(name) != "learning_rate":
        raise ParameterError(f"boostgate can't change {name} during a fit, only the learning rate.")


class _ScheduleFromFirstRound(LearningRateSchedule):
    """LightGBM's schedules count from the start of this fit, also in a warm start."""

    def before_round(self, progress: Progress) -> None:
        super().before_round(dataclasses.replace(progress, round=progress.round - progress.first_round))


class _Score(NamedTuple):
    """LightGBM's entry of `evaluation_result_list`: a tuple up to 4.6, with these names since."""

    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool

    @property
    def metric_std_dev(self) -> None:
        return None

    def is_cv_result(self) -> bool:
        return False


@dataclass(frozen=True)
class _Round(Progress):
    """A Progress that is also LightGBM's CallbackEnv, since a plain function may be written for either."""

    @property
    def iteration(self) -> int:
        return self.round

    @property
    def begin_iteration(self) -> int:
        return self.first_round

    @property
    def end_iteration(self) -> int:
        return self.end_round

    @property
    def params(self) -> dict[str, Any]:
        return vars(self.trainer.booster) | {"learning_rate": self.trainer.learning_rate}

    @property
    def evaluation_result_list(self) -> list[_Score]:
        results = self.action.results.results if self.action.results else ()
        return [_Score(each.name, each.metric, each.value, each.higher_is_better) for each in results]


class _FunctionOfRound(Callback):
    def __init__(self, function: Callable[[Any], object]) -> None:
        self._function = function
        self._runs_before = getattr(function, "before_iteration", False)

    def before_round(self, progress: Progress) -> None:
        if self._runs_before:
            self._function(_Round(**vars(progress)))

    def after_round(self, progress: Progress) -> bool:
        try:
            return not self._runs_before and bool(self._function(_Round(**vars(progress))))
        except Exception as error:
            if type(error).__name__ != "EarlyStopException":  # LightGBM's way to stop
                raise
            return True


class _XGBoostCallback(Callback):
    def __init__(self, callback: Any) -> None:
        self._callback = callback
        if type(callback).__name__ == "TrainingCheckPoint":
            raise ParameterError("boostgate lacks TrainingCheckPoint. Use boostgate.callbacks.Checkpoint.")

    def on_start(self, progress: Progress) -> None:
        self._log: dict[str, dict[str, list[float]]] = {}
        self._callback.before_training(_TrainerAsBooster(progress))

    def before_round(self, progress: Progress) -> None:
        self._wants_stop = self._call(self._callback.before_iteration, progress)

    def after_round(self, progress: Progress) -> bool:
        for each in progress.action.results.results if progress.action.results else ():
            self._log.setdefault(each.name, {}).setdefault(each.metric, []).append(each.value)
        return self._call(self._callback.after_iteration, progress) or self._wants_stop

    def on_end(self, progress: Progress) -> None:
        self._callback.after_training(_TrainerAsBooster(progress))

    def _call(self, method: Callable[..., object], progress: Progress) -> bool:
        log = dict(sorted(self._log.items()))  # callbacks take the last set for the one that decides
        return bool(method(_TrainerAsBooster(progress), progress.round - progress.first_round, log))


@dataclass(frozen=True)
class _TrainerAsBooster:
    _progress: Progress

    def num_boosted_rounds(self) -> int:
        return self._progress.trainer.n_rounds

    def set_param(self, name: Any, value: Any = None) -> None:
        for key, rate in dict([(name, value)] if isinstance(name, str) else name).items():
            _require_learning_rate(key)
            self._progress.trainer.learning_rate = rate

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"boostgate lacks Booster.{name} for an XGBoost callback. Subclass boostgate.callbacks.Callback."
        )
