"""What a plan serves beside the recipes of its meals: sides, snacks and ingredient lines of its own.

Planners invent their keys, so a key is judged by its words. Prose such as notes is never read as food, as a
planner may well write "left out the peanuts".
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_MEAL_FIELDS = frozenset({"day", "recipe_id", "servings"})
_RECIPE_ID = re.compile(r"recipe.?ids?$")
_FOOD = re.compile(
    r"ingredient|shopping|grocer|topping|garnish|sauce|side(?!r)|snack|dessert|drink|beverage|starter|"
    r"appeti[sz]er|extra(?!ct)|add(?!r|itional.?info)|substitut|breakfast|brunch|lunch|dinner|supper|dish|"
    r"treat|serve.?with|meals$|courses$|recipes?$|foods?$"
)
_OPTION = re.compile(r"alternat|option|swap|backup|fallback")
# What the planner was told, what it left out, what it says about itself, and amounts.
_NOT_SERVED = re.compile(
    r"^(input|request|from|original|old|without)|constraint|household|pantry|previous|exclu|allerg|restrict|"
    r"avoid|reject|remov|omit|replace[sd]|instead|dislike|note|reason|comment|explan|warning|^day$|type$|"
    r"^slot$|unit|quantity|qty|amount|servings|cost|price|calori"
)
_NAME = re.compile(r"^(name|title|item|text|line|to|with|replacement|new|use)$")


@dataclass
class Extras:
    """What the plans of a batch serve besides, each with its row."""

    recipes: list[tuple[int, Any, bool]] = field(default_factory=list)  # id, and whether it is only offered
    texts: list[tuple[int, Any, bool]] = field(
        default_factory=list
    )  # an id if the catalogue has it, or else a line
    mentions: list[tuple[int, Any, bool]] = field(default_factory=list)  # an id if the catalogue has it

    def add(self, row: int, plan: Mapping[str, Any], meals: Any) -> None:
        for part, known in ((plan, {"meals"}), *((meal, _MEAL_FIELDS) for meal in meals)):
            if isinstance(part, Mapping) and not part.keys() <= known:
                others = {key: value for key, value in part.items() if key not in known}
                self._walk(row, others, is_food=False, is_option=False)

    def _walk(self, row: int, value: Any, is_food: bool, is_option: bool) -> None:
        if isinstance(value, Mapping):
            # A dish with an id is what the catalogue says, whatever it is called.
            is_named = is_food and not any(_RECIPE_ID.search(str(key).lower()) for key in value)
            for key, inner in value.items():
                self._walk_field(row, str(key), inner, is_named, is_option)
        elif isinstance(value, list | tuple | np.ndarray):
            for item in value:
                if is_food and isinstance(item, int | np.integer):
                    self.mentions.append((row, item, is_option))
                else:
                    self._walk(row, item, is_food, is_option)
        elif isinstance(value, str) and is_food:
            self.texts.append((row, value, is_option))
        elif isinstance(value, str) and not value.strip().isdigit():  # a count is no id
            self.mentions.append((row, value, is_option))

    def _walk_field(self, row: int, key: str, value: Any, in_food: bool, is_option: bool) -> None:
        name = key.strip().lower()
        is_option = is_option or bool(_OPTION.search(name))
        if value is None or _NOT_SERVED.search(name):
            return
        if _RECIPE_ID.search(name):
            ids = value if isinstance(value, list | tuple | np.ndarray) else [value]
            self.recipes += [(row, each, is_option) for each in ids]
            return
        if in_food and not _NAME.search(name):
            self.texts.append((row, key, True))  # as in {"peanuts": "1 cup"}
        self._walk(row, value, in_food or is_option or bool(_FOOD.search(name)), is_option)
