"""Finding the rows of a batch on which a model fails."""

from __future__ import annotations

import time
from collections.abc import Callable

from boostgate.data.messages import listed

_MAX_ROWS = 5
_MAX_ATTEMPTS = 100
_MAX_SECONDS = 60


def row_range(start: int, stop: int) -> str:
    return f"row {start}" if stop - start == 1 else f"rows {start} to {stop - 1}"


def narrow_down(fails: Callable[[int, int], bool], start: int, stop: int) -> str:
    """Name the first rows that fail by themselves, given that `start:stop` fails. Halving finds them."""
    deadline = time.monotonic() + _MAX_SECONDS
    found: list[int] = []
    smallest = (start, stop)
    pending = [(start, stop)]
    for attempt in range(_MAX_ATTEMPTS):
        if not pending or len(found) == _MAX_ROWS or time.monotonic() > deadline:
            break
        low, high = pending.pop()
        if attempt and not fails(low, high):
            continue
        if high - low == 1:
            found.append(low)
        else:
            smallest = min(smallest, (low, high), key=lambda span: span[1] - span[0])
            pending += [((low + high) // 2, high), (low, (low + high) // 2)]
    if not found:
        return row_range(*smallest)
    words = [*map(str, found), *(["perhaps others"] if pending else [])]
    return f"{'row' if len(found) == 1 else 'rows'} {listed(words, limit=len(words))}"
