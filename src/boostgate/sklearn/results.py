"""A fit's scores, under all the names that XGBoost and LightGBM give eval sets and metrics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from boostgate.evaluation.results import History
from boostgate.peers import METRIC_SYNONYMS


class _Aliased(dict[str, Any]):
    """A dict that also answers to other names, which it does not list."""

    def __init__(self, listed: Mapping[str, Any], unlisted: Mapping[str, Any]) -> None:
        super().__init__(listed)
        self._unlisted = unlisted

    def __missing__(self, name: str) -> Any:
        return self._unlisted[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._unlisted

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def results_by_set(
    history: History, set_names: Sequence[Sequence[str]], pick: Callable[[np.ndarray], Any]
) -> dict[str, Any]:
    """What `pick` makes of each curve, by eval set and metric. `set_names` has all the names of each set."""
    curves: dict[str, dict[str, np.ndarray]] = {names[0]: {} for names in set_names}
    for (name, metric), values in history.curves().items():
        curves.setdefault(name, {})[metric] = values
    listed = {name: _by_metric(own, pick) for name, own in curves.items() if own}
    return _Aliased(
        listed, {alias: listed[name] for name, *rest in set_names if name in listed for alias in rest}
    )


def _by_metric(curves: Mapping[str, np.ndarray], pick: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    unlisted = {alias: values for name, values in curves.items() for alias in METRIC_SYNONYMS.get(name, ())}
    if "rmse" in unlisted:
        unlisted = {"l2": np.square(unlisted["rmse"])} | unlisted
    elif "l2" in unlisted:
        unlisted["rmse"] = np.sqrt(unlisted["l2"])
    return _Aliased(*({name: pick(values) for name, values in part.items()} for part in (curves, unlisted)))


class BestScore(float):
    """The kept model's deciding score. As in LightGBM, `score[eval set][metric]` gives the others."""

    __iter__ = None  # it is a number to NumPy and pandas

    def __new__(cls, value: float, scores: Mapping[str, Any]) -> BestScore:
        return super().__new__(cls, value)

    def __init__(self, value: float, scores: Mapping[str, Any]) -> None:
        self._scores = scores
        self.keys, self.items, self.get = scores.keys, scores.items, scores.get

    def __getitem__(self, name: str) -> Any:
        return self._scores[name]

    def __contains__(self, name: str) -> bool:
        return name in self._scores

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)
