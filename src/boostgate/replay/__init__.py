"""The offline replay gate: judge a model against a baseline, on the same rows."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boostgate.replay.errors import RunError
    from boostgate.replay.gate import compare, decide, monitor, run
    from boostgate.replay.outcome import Check, Comparison, Example, RunInfo, Slice, Verdict, Violations
    from boostgate.replay.result import Result
    from boostgate.replay.suites.base import Suite

__all__ = [
    "Check",
    "Comparison",
    "Example",
    "Result",
    "RunError",
    "RunInfo",
    "Slice",
    "Suite",
    "Verdict",
    "Violations",
    "compare",
    "decide",
    "monitor",
    "run",
]

# Names load on first use: models' processes import this package too, and need none of them.
_HOMES = {
    "Result": "result",
    "RunError": "errors",
    "Suite": "suites.base",
    "compare": "gate",
    "decide": "gate",
    "monitor": "gate",
    "run": "gate",
} | dict.fromkeys(("Check", "Comparison", "Example", "RunInfo", "Slice", "Verdict", "Violations"), "outcome")


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
