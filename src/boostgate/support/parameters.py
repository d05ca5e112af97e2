"""Checks of users' settings, with our name for a setting that XGBoost or LightGBM calls otherwise."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from boostgate.errors import ParameterError, suggest
from boostgate.peers import ADVICE, OUR_NAME

_Checked = TypeVar("_Checked")


def refuse_unknown(names: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in names:
        if name in known:
            continue
        ours = OUR_NAME.get(name)
        if name in ADVICE:
            hint = ADVICE[name]
        elif ours is None:
            hint = suggest(name, known, limit=24)
        else:
            hint = f"boostgate calls it {ours!r}{'' if ours in known else ', and takes it elsewhere'}."
        raise ParameterError(f"{owner} has no parameter {name!r}. {hint}")


def checked_keywords(target: _Checked) -> _Checked:
    """Make an unknown keyword of a function or class a ParameterError. It goes above `@dataclass`."""
    decorated: Any = target
    function = decorated.__init__ if isinstance(target, type) else decorated
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        refuse_unknown(keywords, known, decorated.__name__)
        return function(*args, **keywords)

    if isinstance(target, type):
        decorated.__init__ = checked
        return target
    return checked  # type: ignore[return-value]


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ParameterError(f"{name} is {value!r}. Give an integer {span}.")
    return int(value)


def check_number(name: str, value: Any, *, positive: bool = False, high: float = math.inf) -> float:
    """A finite number from 0 (above 0, if `positive`) to `high`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not 0 <= value <= high or (positive and value == 0):
        span = ("above 0" if positive else "of at least 0") + (f" and at most {high}" * (high < math.inf))
        raise ParameterError(f"{name} is {value!r}. Give a finite number {span}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name} is {value!r}. {suggest(value, choices)}")
    return value
