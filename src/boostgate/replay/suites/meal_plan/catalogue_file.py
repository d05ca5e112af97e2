"""Reading the recipe catalogue."""

from __future__ import annotations

import ast
import json
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.columns import is_list
from boostgate.data.io import open_table
from boostgate.data.messages import shown
from boostgate.data.names import match_columns
from boostgate.data.values import as_number, is_missing
from boostgate.errors import DataError
from boostgate.replay.columns import decoded, flattened, member
from boostgate.replay.suites.meal_plan.catalogue import Catalogue, NameLists
from boostgate.replay.suites.meal_plan.plans import id_texts
from boostgate.replay.suites.meal_plan.vocabulary import Vocabulary
from boostgate.support.urls import without_password

_KINDS = {
    "recipe_id": "text",
    "ingredients": "text",
    "prep_time": "number",
    "diets": "text",
    "cost": "number",
}
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# The commas matter: NumPy prints ['a' 'b'], which Python reads as ['ab'].
_PYTHON_LIST = re.compile(rf"\[\s*{_QUOTED}(?:\s*,\s*{_QUOTED})*\s*\]")


def read_catalogue(path: str, vocabulary: Vocabulary) -> Catalogue:
    """From Parquet with list columns, or from a text file or a sheet whose cells hold JSON lists."""
    if without_password(path) != path:  # its path is stored with the settings
        raise DataError("The recipe catalogue's URL holds a password. Give that in the environment instead.")
    columns = _read_columns(path)
    try:
        ids = _ids(columns["recipe_id"])
        ingredients = _name_lists(columns["ingredients"], "ingredients", ids, required=True)
        diets = _name_lists(columns["diets"], "diets", ids, required=False) if "diets" in columns else None
        prep_times = _minutes(columns["prep_time"], ids) if "prep_time" in columns else None
        costs = _amounts(columns["cost"], "cost", ids, "a number") if "cost" in columns else None
    except DataError as error:
        raise DataError(f"Recipe catalogue {path!r}: {error}") from None
    return Catalogue(ids, ingredients, diets, prep_times, costs, vocabulary)


def _read_columns(path: str) -> dict[str, pa.Array]:
    try:
        opened = open_table(path)
        found = dict(zip(_KINDS, match_columns(list(_KINDS), opened.names), strict=True))
        for name in ("recipe_id", "ingredients"):
            if found[name] is None:
                raise DataError(f"{path!r} has no column {name!r}. It needs recipe_id and ingredients.")
        kinds: dict[str, Any] = {name: kind for name, kind in _KINDS.items() if found[name] is not None}
        table = pa.concat_tables(opened.select(opened.requests(list(kinds), kinds), None))
    except DataError as error:
        no_flags = (
            " Reading flags apply only to the dataset, so correct this file." if "(--" in str(error) else ""
        )
        raise DataError(f"The recipe catalogue can't be used: {error}{no_flags}") from None
    return {name: decoded(table[name].combine_chunks()) for name in kinds}


def _ids(column: pa.Array) -> list[str]:
    ids = id_texts(column).to_pylist()
    if not ids:
        raise DataError("it has no recipes.")
    if "" in ids:
        raise DataError(f"row {ids.index('')} has no recipe_id.")
    if len(set(ids)) < len(ids):
        raise DataError(
            f"recipe_id {shown(Counter(ids).most_common(1)[0][0])} occurs more than once. Keep one."
        )
    return ids


def _minutes(column: pa.Array, ids: list[str]) -> np.ndarray:
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "m")
    return _amounts(column, "prep_time", ids, "minutes")


def _amounts(column: pa.Array, name: str, ids: list[str], wanted: str) -> np.ndarray:
    values = column.to_pylist()
    numbers = [None if pa.types.is_temporal(column.type) else as_number(value) for value in values]
    for row, number in enumerate(numbers):
        if number is None or number < 0:
            raise DataError(f"recipe {shown(ids[row])} has the {name} {shown(values[row])}. Give {wanted}.")
    return np.array(numbers, np.float64)


def _name_lists(column: pa.Array, name: str, ids: list[str], required: bool) -> NameLists:
    if not is_list(column.type):
        cells = [_parsed(cell, name, recipe) for cell, recipe in zip(column.to_pylist(), ids, strict=True)]
        column = pa.array(cells, pa.list_(pa.string()))
    if required and column.null_count:
        recipe = ids[column.is_null().to_pylist().index(True)]
        raise DataError(
            f"recipe {shown(recipe)} has no list of {name}, so no exclusion could be checked. Add it."
        )
    items, rows = flattened(column)
    if (inner := member(items, "name")) is not None:
        items = inner
    if pa.types.is_nested(items.type):
        raise DataError(f"{name} must be lists of names, not {column.type}.")
    return NameLists.of(items, rows)


def _parsed(cell: object, name: str, recipe: str) -> list[str] | None:
    if is_missing(cell):
        return None
    text = str(cell).strip()
    try:
        items = ast.literal_eval(text) if _PYTHON_LIST.fullmatch(text) and "'" in text else json.loads(text)
    except (ValueError, SyntaxError, RecursionError):
        items = None
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise DataError(
            f"the {name} of recipe {shown(recipe)} are {shown(cell)}, which is not a list. "
            'Use a list column in Parquet, or cells such as ["rice", "egg"].'
        )
    return items
