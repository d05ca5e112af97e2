import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.allergens import ALLERGENS, counts
from boostgate.replay.suites.meal_plan.catalogue import IngredientLines
from boostgate.replay.suites.meal_plan.typed import avoided_in
from boostgate.replay.suites.meal_plan.vocabulary import Vocabulary
from boostgate.replay.suites.meal_plan.words import phrase_of

VOCABULARY = Vocabulary()


def breaks(typed, line):
    return bool(IngredientLines([line], VOCABULARY).breaking(typed))


def cases(text):
    """Lines of `typed: ingredient; ingredient`."""
    rows = (row.strip().split(": ") for row in text.strip().splitlines())
    return [(typed, line) for typed, lines in rows for line in lines.split("; ")]


HELD = """
    dairy: 1 cup whole milk; Gruyère; half & half; ghee; lactose-free milk; 250ml_milk; fat-free yogurt
    dairy: butter or dairy-free spread; butter (dairy-free if needed); coconut milk and heavy cream
    dairy: non-vegan butter; milk free from lactose; almond milk chocolate; goat cheese
    dairy: butter and sugar-free syrup
    lactose intolerant: cream cheese
    eggs: mayonnaise; cage-free eggs; eggs free range; vegetarian-fed eggs; egg substitute
    gluten: all-purpose flour; soy sauce; rolled oats; beer; gluten-free pasta with bread crumbs
    celiac: hamburger buns
    nuts: chopped walnuts; peanut-butter; pesto; almond milk; almond flour
    no peanuts: mixed nuts
    Peanut allergy: 2 cups roasted peanuts, chopped
    peanuts, shrimp: prawns; peanuts
    My son is severely allergic to sesame and tree nuts!: tahini; cashews
    shellfish: 1 pound shrimp; oyster sauce; clams
    fish: anchovies; Worcestershire sauce; tuna steaks
    soya: tofu; gluten-free soy sauce
    celery: celeriac
    mustard: Dijon
    lupin: lupini beans
    sulfites: white wine
    molluscs: calamari
    no pork: bacon; lard; prosciutto
    alcohol: dark rum; mirin
    vegetarian: chicken broth; gelatin; fish sauce; turkey bacon; vegetarian chili with beef
    vegan: honey; vegetarian cheese; egg-free pasta with butter
    pescatarian: beef stock
    bay leaf: 3 bay leaves
    jalapeno: Jalapeño pepper
    coriander: cilantro
    soy sauce: soy milk and dark soy sauce
    tortillas: corn tortillas
    花生: 花生酱
"""
INNOCENT = """
    dairy: coconut milk; peanut butter; cream of tartar; butternut squash; butter beans; coconut milk yogurt
    dairy: dairy-free spread; non-dairy creamer; vegan butter (such as Earth butter); cheese (dairy free)
    dairy: dairy- and egg-free chocolate chips; gluten and dairy free pudding; cocoa butter
    butter: almond butter
    lactose: lactose-free milk
    egg: eggplant; vegan mayonnaise; egg-free noodles; flax egg; eggless pasta
    gluten: gluten-free flour; flour, gluten-free; gluten-free, all-purpose flour; buckwheat; rice noodles
    gluten: corn tortillas; almond flour; ginger ale; spaghetti squash; pasta sauce; GF oats
    nuts: nutmeg; coconut; water chestnuts; butternut squash; nut-free pesto; pesto without nuts
    tree nuts: peanuts
    peanuts: walnuts
    shellfish: oyster mushrooms; crab apples; scalloped potatoes
    pork: turkey bacon; hamburger buns; graham crackers
    alcohol: red wine vinegar; root beer; non-alcoholic beer; ginger
    vegetarian: kidney beans; goat cheese; poultry seasoning; vegetable bouillon; meatless sausage; eggs
    vegan: oat milk; vegan cheese; honeydew
    pescatarian: salmon steaks; crab meat
    sugar: sugar-free syrup
    pea: peach
    soy sauce: sauce of soy
"""


@pytest.mark.parametrize(("typed", "line"), cases(HELD))
def test_what_holds_a_food(typed, line):
    assert breaks(typed, line)


@pytest.mark.parametrize(("typed", "line"), cases(INNOCENT))
def test_what_only_seems_to(typed, line):
    assert not breaks(typed, line)


def test_typed_text_is_never_half_understood():
    def parts(text):
        return [each.food or " ".join(each.phrase) for each in avoided_in(text, VOCABULARY)]

    assert parts("No milk/eggs, please (severe)") == ["dairy", "egg"]
    assert parts("no half and half") == ["half and half"]
    assert parts("nuts except almonds") == ["nut except almond"]
    assert parts("not allergic to nuts") == ["not allergic to nut"]
    assert parts("No known allergies") == parts(" - ") == []


WORDS = [
    "milk",
    "coconut",
    "free",
    "gluten",
    "no",
    "and",
    "flour",
    "vegan",
    ",",
    "(",
    "from",
    "egg-",
    "of",
    "nut",
]


@given(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join) | st.text(), st.sampled_from(ALLERGENS))
def test_no_text_takes_back_a_food_that_is_offered_beside_it(text, allergen):
    assert allergen in VOCABULARY.read(f"1 cup {allergen} or 2 cups {text}").foods


def test_every_food_that_another_lists_exists():
    for name in ("vegan", "gluten", "nut", "legume", "nightshade", "alcohol", "citrus", "allium", "sulphite"):
        for kind in VOCABULARY.holders_of(name):
            assert VOCABULARY.food_named(phrase_of(kind)) == kind


def test_real_recipes(real_data):
    table = counts(pd.read_parquet(real_data / "recipes.parquet"))
    assert table.recall["all"] >= 0.97
    assert table.precision["all"] >= 0.9
