"""Results on standard output."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

import click


def print_json(document: Any) -> None:
    """Strict JSON: a score that is not finite is null."""
    click.echo(json.dumps(_finite(document), indent=2, allow_nan=False))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _finite(value: Any) -> Any:
    match value:
        case dict():
            return {key: _finite(item) for key, item in value.items()}
        case list() | tuple():
            return [_finite(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
    return value
