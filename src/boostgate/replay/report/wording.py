"""Numbers and names as every form of the report writes them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from boostgate.replay.outcome import Check, Comparison, Interval, Outcome, Slice, Verdict

MARKS = {Verdict.PASS: "✓", Verdict.FAIL: "✗", Verdict.INCONCLUSIVE: "?"}
SLICE_STATUS = {
    "ok": "not shown worse",
    "worse": "worse",
    "too_small": "too small to judge",
    "undefined": "undefined",
}

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line, which can neither steer a terminal nor pose as a line of the report."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def number(value: float | None, digits: int = 4, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "n/a" if value is None else "NaN" if math.isnan(value) else str(value)
    sign = "+" if signed and value else ""
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:{sign}.{digits}g}"
    return f"{value:{sign},.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def signed(value: float | None) -> str:
    return number(value, 3, signed=True)


def signed_range(interval: Interval | None, signs: bool = True) -> str:
    if interval is None:
        return "no interval"
    return " to ".join(map(signed, interval) if signs else apart(*interval))


def apart(*values: float) -> list[str]:
    """The values, with as many digits as tell the first two apart."""
    digits = next((n for n in range(4, 17) if number(values[0], n) != number(values[1], n)), 4)
    return [number(value, digits) for value in values]


def probability(p: float) -> str:
    return "< 0.0001" if p < 1e-4 else f"= {p:.2g}"


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def candidate_name(result: Outcome) -> str:
    return _versioned(result.run.model_name, result.run.model_version)


def baseline_name(result: Outcome) -> str | None:
    run = result.run
    if run.baseline_version is None:
        return None
    return _versioned(run.baseline_model_name or run.model_name, run.baseline_version)


def _versioned(name: str, version: str) -> str:
    """A model from outside a registry has no version."""
    return f"{name} v{version}" if version else name


def finding(found: Slice) -> str:
    return "better" if found.is_better and found.status == "ok" else SLICE_STATUS[found.status]


def slice_name(found: Slice) -> str:
    """A segment or a band of numbers is named by its value alone, which has the columns in it."""
    return found.value if found.is_condition else f"{found.column} = {found.value}"


def sample(result: Outcome) -> str:
    clusters = f" in {plural(result.n_clusters, 'cluster')} by {result.cluster}" if result.n_clusters else ""
    return plural(result.n_rows, "row") + clusters


def confidence(share: float) -> str:
    """With as many digits as keep it from rounding to 100%."""
    return f"{100 - float(f'{100 * (1 - share):.2g}'):.12g}%"


def level(result: Outcome) -> str:
    return f"{result.confidence * 100:g}%"


def outcome(check: Check) -> str:
    """What was found: a count of rows, a difference or a value, with its interval."""
    if check.kind == "zero_violations":
        return plural(int(check.estimate), "row")
    is_difference = check.kind in ("baseline", "must_improve")
    value = signed(check.estimate) if is_difference else number(check.estimate)
    return f"{value} ({signed_range(check.interval, is_difference)})"


def difference(found: Comparison | Slice) -> str:
    if found.baseline is None:
        return ""
    return f"{signed(found.candidate - found.baseline)} ({signed_range(found.interval)})"


def cell(value: Any) -> str:
    """A saved value, in short."""
    if isinstance(value, float):
        return number(value)
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value[:50])) + (", ..." if len(value) > 50 else "")
    text = "(missing)" if value is None else str(value)
    return text if len(text) <= 1000 else text[:1000] + "..."
