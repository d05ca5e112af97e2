"""A result of each verdict."""

import dataclasses

import numpy as np

from tests.replay.scoring import RECIPES, RUN, judge, judge_meals, meal_row, plan, regression

HOSTILE = '<script>document.title="x"</script><img src=x onerror=alert(1)>|**b** [a](http://h)\n# @team'
TRACKED = dataclasses.replace(RUN, provenance={"dataset_sha256": "9f" * 32, "params": {"temperature": 0.0}})


def passing(folder):
    criteria = {"rmse": {"worse_by_percent": 1, "max": 1.2}}
    data = regression(2000, noise=(0.9, 1))
    return judge(
        folder,
        *data,
        criteria=criteria,
        evidence="interval",
        slices="region",
        cluster="customer",
        run=TRACKED,
    )


def inconclusive(folder):
    rng = np.random.default_rng(0)
    chance = rng.random(900)
    table = {"target": np.where(rng.random(900) < chance, "churned", "stayed")}
    outputs = (np.clip(1 - chance + size * rng.normal(size=900), 0.02, 0.98) for size in (0.1, 0.11))
    criteria = {"auc": {"worse_by": 0.002}, "logloss": {"worse_by_percent": 5}}
    return judge(folder, table, *outputs, criteria=criteria, evidence="interval", run=TRACKED)


def failing(folder, name="satay"):
    """`name` is a recipe, an ingredient, a slice and the model."""
    week = ["congee", "omelette", "stew", "ratatouille"]
    rows = [
        meal_row(plan(*week), household=i // 2, excluded_ingredients=["peanut", "kiwi"]) for i in range(200)
    ]
    for index, row in enumerate(rows):
        row["input"]["mode"] = name if index < 70 else "weekly" if index < 194 else "guest"
    candidate = [
        plan(*week[:3], name if i % 40 == 3 else "congee" if i < 60 else week[3]) for i in range(200)
    ]
    baseline = [plan(*week[:3], "stew" if i % 3 == 0 else week[3]) for i in range(200)]
    catalogue = [{**RECIPES[0], "recipe_id": name, "ingredients": [f"peanut {name}"]}, *RECIPES[1:]]
    run = dataclasses.replace(TRACKED, model_name=name, dataset=f"/datasets/{name}", provenance={name: name})
    return judge_meals(folder, rows, candidate, baseline, catalogue, slices="mode", run=run)
