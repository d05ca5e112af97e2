"""The meal-plan scores of a whole batch at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.messages import shown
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
    days = _codes(pc.utf8_lower(predicted.days), pc.utf8_lower(accepted.days))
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


def look_up(meals: Meals, catalogue: Catalogue) -> tuple[KnownMeals, dict[int, str]]:
    """The meals that the catalogue knows; and by row, one that it doesn't."""
    positions = catalogue.positions(meals.recipes)
    strangers = meals.where(positions < 0)
    unknown = {
        row: f"recipe {shown(recipe)} is not in the catalogue"
        for row, recipe in _first_of_each_row(strangers.rows, np.asarray(strangers.recipes))
    }
    return KnownMeals(meals.rows[positions >= 0], positions[positions >= 0]), unknown


def _pairs(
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
    entries, _, used = _pairs(pantry, meals, catalogue.ingredient_words)
    return np.bincount(pantry.rows[distinct(entries[used])], minlength=n_rows)


def _first_of_each_row(rows: np.ndarray, *columns: np.ndarray) -> Iterator[tuple]:
    """(row, *values) of the first entry of each row. `rows` ascends."""
    first = np.diff(rows, prepend=-1) != 0
    return zip(*(column[first].tolist() for column in (rows, *columns)), strict=True)


def _offences(lists: NameLists, meals: KnownMeals, of: RecipeProperty, when: bool) -> Iterator[tuple]:
    entries, partners, holds = _pairs(lists, meals, of)
    entries, partners = entries[holds == when], partners[holds == when]
    return _first_of_each_row(lists.rows[entries], lists.codes[entries], meals.recipes[partners])


def excluded_ingredients(exclusions: NameLists, meals: KnownMeals, catalogue: Catalogue) -> dict[int, str]:
    names, own_name = exclusions.names, catalogue.ingredient_words.namer()
    return {
        row: f"recipe {catalogue.ids[recipe]} has {own_name(names[code], recipe)!r}, "
        f"and {names[code]!r} is excluded"
        for row, code, recipe in _offences(exclusions, meals, catalogue.ingredient_words, True)
    }


def broken_restrictions(restrictions: NameLists, meals: KnownMeals, catalogue: Catalogue) -> dict[int, str]:
    if catalogue.diets is None:
        return {}
    return {
        row: f"recipe {catalogue.ids[recipe]} is not listed as {restrictions.names[code]!r}"
        for row, code, recipe in _offences(restrictions, meals, catalogue.diets, False)
    }


def slow_recipes(limits: np.ndarray, meals: KnownMeals, catalogue: Catalogue) -> dict[int, str]:
    """A recipe without a prep time can't be shown to meet a limit."""
    if catalogue.prep_times is None:
        return {}
    minutes, allowed = catalogue.prep_times[meals.recipes], limits[meals.rows]
    # A float32 limit of 20.1 must admit a float64 time of 20.1.
    slow = (allowed < np.inf) & ~(minutes.astype(np.float32) <= allowed.astype(np.float32))
    offences = _first_of_each_row(meals.rows[slow], meals.recipes[slow], minutes[slow], allowed[slow])
    return {
        row: f"recipe {catalogue.ids[recipe]} "
        + (f"takes {time:g} minutes" if time == time else "has no prep time")
        + f", and the limit is {limit:g}"
        for row, recipe, time, limit in offences
    }
