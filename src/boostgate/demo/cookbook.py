"""A recipe catalogue as arrays, and a synthetic one for the demo."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from boostgate.data.names import find_columns
from boostgate.replay.suites.meal_plan.catalogue import IngredientLines
from boostgate.replay.suites.meal_plan.vocabulary import Vocabulary

_MAINS = {  # with the diets that each respects
    "chicken": (),
    "beef": (),
    "salmon": ("pescatarian",),
    "shrimp": ("pescatarian",),
    "eggs": ("pescatarian", "vegetarian"),
    "tofu": ("pescatarian", "vegetarian", "vegan"),
    "lentils": ("pescatarian", "vegetarian", "vegan"),
    "chickpeas": ("pescatarian", "vegetarian", "vegan"),
}
_DISHES = {  # minutes, and the ingredients that every such dish has
    "satay": (25, ("peanut butter", "rice", "lime")),
    "stir-fry": (15, ("noodles", "soy sauce", "sesame oil")),
    "curry": (35, ("coconut milk", "rice", "ginger")),
    "tacos": (20, ("tortillas", "lime", "chili")),
    "salad": (10, ("lettuce", "walnuts", "olive oil")),
    "stew": (55, ("potatoes", "onion", "thyme")),
    "pasta": (20, ("spaghetti", "garlic", "olive oil")),
}
_VEGETABLES = ("spinach", "eggplant", "broccoli", "tomatoes", "mushrooms", "carrots", "peppers", "zucchini")


def synthetic_recipes(seed: int = 0) -> pa.Table:
    random = np.random.default_rng(seed)
    recipes = []
    for (main, diets), (dish, (minutes, basics)) in itertools.product(_MAINS.items(), _DISHES.items()):
        for vegetable in random.choice(_VEGETABLES, 3, replace=False).tolist():
            recipes.append(
                {
                    "recipe_id": f"{main}-{vegetable}-{dish}",
                    "ingredients": [main, vegetable, *basics],
                    "prep_time": minutes + int(random.integers(0, 11)),
                    "diets": list(diets),
                }
            )
    return pa.Table.from_pylist(recipes)


class Cookbook:
    """Each method gives an array with an entry for every recipe."""

    def __init__(self, recipes: pa.Table) -> None:
        find_columns(["recipe_id", "ingredients", "prep_time", "diets"], recipes.column_names)
        self.recipes = recipes
        self.ids = recipes["recipe_id"].to_pylist()
        self.prep_time = recipes["prep_time"].to_numpy().astype(float)
        self.with_ingredient = _index(recipes["ingredients"].to_pylist())
        self.with_diet = _index(recipes["diets"].to_pylist())
        self._lines = IngredientLines(list(self.with_ingredient), Vocabulary())
        self._mentions: dict[str, np.ndarray] = {}

    def count(self, ingredients: Iterable[str]) -> np.ndarray:
        """How many of the ingredients each recipe uses."""
        counts = np.zeros(len(self.ids))
        for name in ingredients:
            counts[self.with_ingredient.get(_plain(name), [])] += 1
        return counts

    def allowed(self, request: Mapping[str, Any], *, heed_exclusions: bool = True) -> np.ndarray:
        """Whether each recipe meets a request's constraints."""
        constraints = request["constraints"] or {}
        limit = constraints.get("max_prep_time")
        allowed = np.ones(len(self.ids), bool) if limit is None else self.prep_time <= limit
        for diet in (
            *(request["household"].get("restrictions") or ()),
            *(constraints.get("restrictions") or ()),
        ):
            allowed &= np.isin(np.arange(len(self.ids)), self.with_diet.get(_plain(diet), []))
        for word in (constraints.get("excluded_ingredients") or ()) if heed_exclusions else ():
            allowed &= ~self.mentions(word)
        return allowed

    def mentions(self, word: str) -> np.ndarray:
        """By the gate's own vocabulary, so that a household without eggs gets no mayonnaise."""
        if word not in self._mentions:
            names = list(self.with_ingredient)
            self._mentions[word] = self.count(names[at] for at in self._lines.breaking(word)) > 0
        return self._mentions[word]


def _plain(name: str) -> str:
    return name.strip().casefold()


def _index(names_by_recipe: list[list[str] | None]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for recipe, names in enumerate(names_by_recipe):
        for name in dict.fromkeys(map(_plain, names or ())):
            index.setdefault(name, []).append(recipe)
    return index
