"""A TOML, YAML or JSON file as a mapping, with the traps of each closed."""

from __future__ import annotations

import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from boostgate.errors import ParameterError
from boostgate.support.encodings import encoding_of

MAX_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, which would silently drop a rule."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as text, 010 as 8, 1:30 as 90 and "no" as false. These rules are close to YAML 1.2's.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}
_Loader.yaml_implicit_resolvers = {
    None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({pattern})\Z")) for tag, pattern in _SCALARS.items()]
}


def read_document(path: Path, origin: str) -> dict[str, Any]:
    """The keys of a TOML, YAML or JSON file. `origin` is what errors call it."""
    text = _read_text(path, origin)
    suffix = path.suffix.lower()
    is_toml = suffix == ".toml" or (
        suffix not in (".yaml", ".yml", ".json") and re.search(r"^\s*(\[|[\w.\"]+\s*=)", text, re.M)
    )
    syntax = "TOML" if is_toml else "JSON" if suffix == ".json" else "YAML"
    try:
        document = tomllib.loads(text) if is_toml else _json_or_yaml(text)
    except yaml.MarkedYAMLError as error:
        line = f" (at line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise ParameterError(f"{origin} is not valid {syntax}: {error.problem}{line}.") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        is_unquoted = is_toml and re.search(r"criteria\.\w+@", text)
        hint = ' Quote a name that holds "@": [criteria."ndcg@10"].' if is_unquoted else ""
        reason = " ".join(str(error).split())
        raise ParameterError(f"{origin} is not valid {syntax}: {reason}.{hint}") from None
    if not document:
        raise ParameterError(f"{origin} sets nothing. Add a setting, or leave it out to use the defaults.")
    if not isinstance(document, dict):
        raise ParameterError(f"{origin} must hold keys and values, not a list or plain text.")
    return document


def _json_or_yaml(text: str) -> Any:
    try:  # first, as PyYAML refuses JSON's tabs and splits its escaped pairs
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError:
        return yaml.load(text, _Loader)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"{Counter(keys).most_common(1)[0][0]!r} is given twice")
    return dict(pairs)


def _read_text(path: Path, origin: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ParameterError(f"{origin} can't be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ParameterError(f"{origin} is over 1 MiB. Is it the right file?")
    if (encoding := encoding_of(content)) is None:
        raise ParameterError(f"{origin} is not text that can be read. Save it as UTF-8.")
    text = content.decode(encoding).removeprefix("\ufeff")
    # Text copied from a web page has no-break spaces. Those after a quote may be meant.
    text = re.sub(r"\r\n?", "\n", text)
    return re.sub(r"^[^'\"\n]+", lambda start: start[0].replace("\xa0", " "), text, flags=re.MULTILINE)
