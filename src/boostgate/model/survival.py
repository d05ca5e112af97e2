"""Survival curves: the chance that a row's event comes after each of some times.

An AFT model has them in closed form. A Cox model predicts only relative risks, so the fit also keeps the
baseline hazard that they multiply, by Breslow's estimator: each event adds one over the risk still present.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boostgate.errors import ParameterError
from boostgate.objectives.base import Objective
from boostgate.objectives.survival import AFT, Cox
from boostgate.support.model_files import require

_LEAST_EVENTS = 5  # between two knots, so that the curve shows nobody's own time
_MOST_KNOTS = 500
_KNOT_DIGITS = 3


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """The cumulative hazard of a row whose margin is `centre`: straight between the knots, and then flat."""

    times: np.ndarray
    hazards: np.ndarray
    centre: float

    @classmethod
    def of(cls, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Self:
        """From the training rows, whose `targets` are a time and 1 for an event."""
        centre = float(np.round(np.median(margins)))
        times, steps = np.unique(targets[:, 0], return_inverse=True)
        risks = np.bincount(steps, weights * np.exp(np.clip(margins - centre, -300, 300)))
        hazards = np.cumsum(np.bincount(steps, weights * targets[:, 1]) / np.cumsum(risks[::-1])[::-1])
        knots = _knots(np.sort(targets[targets[:, 1] > 0, 0]))
        return cls(knots, np.append(0, hazards)[np.searchsorted(times, knots, "right")], centre)

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self.times, self.hazards)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"centre": self.centre}, {"times": self.times, "hazards": self.hazards}

    @classmethod
    def from_stored(cls, record: Any, arrays: Mapping[str, np.ndarray]) -> Self:
        times, hazards, centre = arrays["times"], arrays["hazards"], float(record["centre"])
        require(times.ndim == 1 and times.size and times.shape == hazards.shape, "its hazard has no knots")
        require(np.isfinite([*times, *hazards, centre]), "its baseline hazard is not finite")
        require((np.diff(times) > 0) & (np.diff(hazards) >= 0) & (hazards[0] >= 0), "its hazard doesn't rise")
        return cls(times, hazards, centre)


def _knots(events: np.ndarray) -> np.ndarray:
    """Times from 0 to just past the last event. One that many events share is kept, and others rounded up."""
    step = max(_LEAST_EVENTS, len(events) // _MOST_KNOTS)
    chosen = np.append(events[step - 1 : len(events) - step : step], events[-1])
    n_sharing = np.searchsorted(events, chosen, "right") - np.searchsorted(events, chosen)
    with np.errstate(divide="ignore"):
        units = 10.0 ** np.maximum(np.floor(np.log10(chosen)) + 1 - _KNOT_DIGITS, -300)
    rounded = np.maximum(np.ceil(chosen / units) * units, chosen)
    return np.unique(np.append(0, np.where(n_sharing >= _LEAST_EVENTS, chosen, rounded)))


def checked_times(objective: Objective, baseline: BaselineHazard | None, times: Any) -> np.ndarray:
    """The times as a flat array, if this model has curves."""
    if not isinstance(objective, AFT | Cox):
        raise ParameterError(f"Survival curves need the objective 'cox' or 'aft', not {objective.name!r}.")
    if isinstance(objective, Cox) and baseline is None:
        raise ParameterError(
            "This Cox model has no baseline hazard, as it was imported, shortened or fitted by an older "
            "release. Give it one with train(data, init_model=model, n_rounds=0)."
        )
    given = np.atleast_1d(np.asarray(times))
    if given.dtype.kind not in "iuf" or given.ndim != 1 or not (given >= 0).all():
        raise ParameterError("times must be a list of numbers, 0 or more, in the unit of the training times.")
    return given.astype(np.float64)


def aft_interval(objective: AFT, margins: np.ndarray, coverage: float) -> np.ndarray:
    """(rows, 2): the times at which the curves pass the two tails."""
    from scipy.special import logit, ndtri

    tails = np.array([1 - coverage, 1 + coverage]) / 2
    noise = {"normal": ndtri(tails), "logistic": logit(tails), "extreme": np.log(-np.log1p(-tails))}
    return np.exp(margins[:, None] + (objective.scale or 1.0) * noise[objective.distribution])


def survival(
    objective: Objective, baseline: BaselineHazard | None, margins: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """(rows, times), for margins of shape (rows,) and `checked_times`."""
    from scipy.special import expit, ndtr

    with np.errstate(divide="ignore", over="ignore"):
        if not isinstance(objective, AFT):
            assert baseline is not None
            return np.exp(-np.exp(np.log(baseline.at(times)) + (margins[:, None] - baseline.centre)))
        noise = (np.log(times) - margins[:, None]) / (objective.scale or 1.0)
        if objective.distribution == "extreme":
            return np.exp(-np.exp(noise))
        return ndtr(-noise) if objective.distribution == "normal" else expit(-noise)
