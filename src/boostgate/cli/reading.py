"""The flags about a file's layout, which every command that reads data shares."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

_OPTIONS: dict[str, dict[str, Any]] = {
    "--format": {
        "metavar": "NAME",
        "help": "csv, parquet, arrow, xlsx (any workbook) or libsvm. Default: by content.",
    },
    "--separator": {"metavar": "CHAR", "help": "What divides the cells: a character, 'tab' or 'space'."},
    "--quote": {"metavar": "CHAR", "help": "The quotation mark, or '' for none."},
    "--decimal": {"metavar": "CHAR", "help": "The decimal mark: '.' or ','."},
    "--encoding": {"metavar": "NAME", "help": "The text encoding, such as cp1251."},
    "--header/--no-header": {"default": None, "help": "Whether the first row names the columns."},
    "--skip-rows": {"type": int, "metavar": "N", "help": "Lines above the table."},
    "--missing": {"multiple": True, "metavar": "TEXT", "help": "A cell that means 'no value'. Repeatable."},
    "--date-order": {"metavar": "dmy|mdy", "help": "How to read a date such as 01/02/2024."},
    "--sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "--query-file": {"metavar": "FILE", "help": "Query sizes for libsvm. Default: DATA.query."},
    "--first-index": {"type": int, "metavar": "0|1", "help": "The index of the first feature in libsvm."},
}
NAMES = [flag.partition("/")[0].removeprefix("--").replace("-", "_") for flag in _OPTIONS]


def reading_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags to a command, which gets them as one `reading: ReadOptions`."""

    @functools.wraps(function)
    def with_reading(*arguments: Any, **keywords: Any) -> Any:
        from boostgate.data.io.options import ReadOptions

        given = {name: value for name in NAMES if (value := keywords.pop(name)) not in (None, ())}
        return function(*arguments, reading=ReadOptions(**given), **keywords)

    for flag, settings in reversed(_OPTIONS.items()):
        with_reading = click.option(flag, **settings)(with_reading)
    return with_reading
