"""The meal-plan scores of a whole batch at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from boostgate.replay.suites.meal_plan.catalogue import Catalogue, NameLists, RecipeProperty, distinct
from boostgate.replay.suites.meal_plan.plans import Meals


class KnownMeals(NamedTuple):
    """The meals whose recipe is in the catalogue, by its position there."""

    rows: np.ndarray
    recipes: np.ndarray


def share(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """0 where the whole is."""
    return parts / np.maximum(wholes, 1)


def _codes(*texts: pa.Array) -> np.ndarray:
    return pa.concat_arrays(texts).dictionary_encode().indices.to_numpy().astype(np.int64)


def overlap(predicted: Meals, accepted: Meals, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's Jaccard index, and the fewest swaps, additions and removals within days."""
    rows = np.concatenate([predicted.rows, accepted.rows])
    days = _codes(predicted.days, accepted.days)
    recipes = _codes(predicted.recipes, accepted.recipes)
    is_predicted = np.arange(len(rows)) < len(predicted.rows)

    def sides(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each meal's group; and of each group its row, and its count in either plan."""
        _, first, groups, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        ours = np.bincount(groups[is_predicted], minlength=len(counts))
        return groups, rows[first], ours, counts - ours

    day_groups, day_rows, ours, theirs = sides(rows * (days.max(initial=0) + 1) + days)
    slots = np.bincount(day_rows, np.maximum(ours, theirs), n_rows)
    _, meal_rows, ours, theirs = sides(day_groups * (recipes.max(initial=0) + 1) + recipes)
    matched = np.minimum(ours, theirs)
    jaccard = share(np.bincount(meal_rows, matched > 0, n_rows), np.bincount(meal_rows, minlength=n_rows))
    return jaccard, slots - np.bincount(meal_rows, matched, n_rows)


def distinct_recipes(meals: Meals, n_rows: int) -> np.ndarray:
    width = len(meals.rows) + 1
    return np.bincount(distinct(meals.rows * width + _codes(meals.recipes)) // width, minlength=n_rows)


def known_meals(meals: Meals, catalogue: Catalogue) -> KnownMeals:
    positions = catalogue.positions(meals.recipes)
    return KnownMeals(meals.rows[positions >= 0], positions[positions >= 0])


def pairs(
    lists: NameLists, meals: KnownMeals, of: RecipeProperty
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every name with every meal of its row: (name's entry, meal's entry, whether the recipe has it)."""
    starts = np.searchsorted(meals.rows, lists.rows)
    sizes = np.searchsorted(meals.rows, lists.rows, side="right") - starts
    entries = np.repeat(np.arange(len(sizes)), sizes)
    partners = np.arange(len(entries)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return entries, partners, of.holds(lists.names, lists.codes[entries], meals.recipes[partners])


def pantry_used(pantry: NameLists, meals: KnownMeals, catalogue: Catalogue, n_rows: int) -> np.ndarray:
    """How many of each row's pantry items its plan uses."""
    entries, _, used = pairs(pantry, meals, catalogue.uses)
    return np.bincount(pantry.rows[distinct(entries[used])], minlength=n_rows)
