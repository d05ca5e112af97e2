"""Synthetic households, and the plans that they accept. No real person's data is behind them."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.demo.cookbook import Cookbook

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday")
_ALLERGENS = ("peanut", "egg", "shrimp", "walnut", "sesame")
_COMMON_INGREDIENTS = 60


def synthetic_history(cookbook: Cookbook, n_households: int, n_weeks: int, seed: int) -> list[dict[str, Any]]:
    """Rows of a meal-plan dataset: one for each household and week."""
    random = np.random.default_rng(seed)
    by_use = sorted(cookbook.with_ingredient, key=lambda name: -len(cookbook.with_ingredient[name]))
    common = by_use[:_COMMON_INGREDIENTS]

    def some(names: Any, count: int) -> list[str]:
        return random.choice(names, min(count, len(names)), replace=False).tolist()

    rows = []
    for number in range(n_households):
        household = {
            "id": f"synthetic-{seed}-{number}",
            "size": int(random.integers(1, 6)),
            "preferences": some(common, 4),
            "restrictions": some(sorted(cookbook.with_diet), int(random.random() < 0.25)),
        }
        allergies = some(_ALLERGENS, int(random.random() < 0.2))
        for week in range(n_weeks):
            request = {
                "household": household,
                "pantry": {
                    "items": [{"name": name, "quantity": 1.0, "unit": "pack"} for name in some(common, 5)]
                },
                "constraints": {
                    "max_prep_time": int(random.choice([30, 45, 90])),
                    "excluded_ingredients": allergies,
                },
            }
            plan = _accepted_plan(cookbook, request, random)
            metadata = {"event_id": f"{household['id']}-week-{week}"}
            rows.append({"input": request, "target": {"accepted_plan": plan}, "metadata": metadata})
    return rows


def _accepted_plan(
    cookbook: Cookbook, request: dict[str, Any], random: np.random.Generator
) -> dict[str, Any]:
    """The taste to be learnt: favourites, what is in the pantry, and speed for large households."""
    household = request["household"]
    appeal = (
        1.5 * cookbook.count(household["preferences"])
        + cookbook.count(item["name"] for item in request["pantry"]["items"])
        - 0.015 * household["size"] * cookbook.prep_time
        + 0.1 * random.gumbel(size=len(cookbook.ids))
    )
    return best_plan(
        cookbook, np.flatnonzero(allowed := cookbook.allowed(request)), appeal[allowed], household
    )


def best_plan(
    cookbook: Cookbook, recipes: np.ndarray, scores: np.ndarray, household: dict[str, Any]
) -> dict[str, Any]:
    """The recipes with the highest scores, the best first in the week."""
    chosen = recipes[np.argsort(-scores, kind="stable")]
    return {
        "meals": [
            {"day": day, "recipe_id": cookbook.ids[recipe], "servings": household["size"]}
            for day, recipe in zip(DAYS, chosen, strict=False)
        ]
    }
