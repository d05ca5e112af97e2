"""Recall and precision of the food vocabulary for the nine US allergens.

    python benchmarks/allergens.py RECIPES.parquet

The file is the Allrecipes table of tastyR (14,426 recipes by Allrecipes.com contributors, collected by Brian
Mubia). allergens.csv holds 500 of its row numbers, drawn at random from the odd ones; only even ones were
looked at when the vocabulary was written. They are model-labelled from the ingredient lines, without the
vocabulary's answers: a product counts as it is usually made, without additives and traces.
"""

import sys
from pathlib import Path

import pandas as pd

from boostgate.replay.suites.meal_plan.vocabulary import Vocabulary

ALLERGENS = ("dairy", "egg", "fish", "crustacean", "tree nut", "peanut", "wheat", "soy", "sesame")


def counts(recipes: pd.DataFrame) -> pd.DataFrame:
    """By allergen, the recipes that are labelled with it, that the vocabulary finds, and both."""
    labels = pd.read_csv(Path(__file__).with_suffix(".csv"), keep_default_na=False)
    vocabulary = Vocabulary()
    table = pd.DataFrame(0, index=ALLERGENS, columns=["labelled", "found", "both"])
    for row, listed in zip(labels.row, labels.allergens, strict=True):
        lines = recipes.ingredients[row].split(", ")
        found = {food for line in lines for food in vocabulary.read(line).foods}.intersection(ALLERGENS)
        labelled = set(listed.split(";")) - {""}
        for column, foods in (("labelled", labelled), ("found", found), ("both", labelled & found)):
            table.loc[list(foods), column] += 1
    table.loc["all"] = table.sum()
    return table.assign(recall=table.both / table.labelled, precision=table.both / table.found)


if __name__ == "__main__":
    print(counts(pd.read_parquet(sys.argv[1])).round(3))
