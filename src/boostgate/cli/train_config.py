"""The configuration file of `boostgate train`, whose keys are its flags."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from boostgate.errors import ParameterError
from boostgate.support.parameters import refuse_unknown

_PATHS = ("data", "valid", "out", "init_model", "checkpoint", "history", "held_out", "query_file")
# Tables only group keys. In these, one key is the value of the table's own flag.
_OWN_KEY = {"booster": "name", "objective": "name", "early_stopping": "enabled"}


def load_config(context: click.Context, _: click.Parameter, path: str | None) -> None:
    """Make the file's values the defaults of the flags, so that a flag that is given wins."""
    if path is None:
        return
    from boostgate.support.configuration import read_document

    origin = f"Configuration file {path!r}"
    flags = {flag.name: flag for flag in context.command.params if flag.expose_value and flag.name}
    flags["json"] = flags.pop("as_json")
    defaults: dict[str, Any] = {}
    for key, value in _flattened(read_document(Path(path), origin), flags):
        refuse_unknown([key], flags, origin)
        flag = flags[key]
        if flag.name in defaults:
            raise ParameterError(f"{origin} sets {key!r} twice. Keep one.")
        # As the words of a command line, so that both are checked alike: 0.5 must not pass for the integer 0.
        words = [_word(item) for item in (value if flag.multiple and isinstance(value, list) else [value])]
        if key in _PATHS:
            words = [w if "://" in w else str(Path(path).parent / Path(w).expanduser()) for w in words]
        defaults[str(flag.name)] = words if flag.multiple else words[0]
    context.default_map = defaults


def _flattened(
    table: Mapping[Any, Any], flags: Mapping[str, Any], within: str = ""
) -> Iterator[tuple[str, Any]]:
    for written, value in table.items():
        key = str(written).replace("-", "_")
        if isinstance(value, dict) and not within and (key in _OWN_KEY or key not in flags):
            yield from _flattened(value, flags, key)
        elif value is not None:
            yield within if key == _OWN_KEY.get(within) else key, value


def _word(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
