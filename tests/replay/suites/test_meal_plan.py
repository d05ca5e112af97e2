import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from boostgate.errors import DataError, ParameterError
from boostgate.replay.config import Config
from boostgate.replay.errors import OutputError
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.choice import prepare_suite
from boostgate.replay.suites.meal_plan.suite import SCORES
from tests.replay.scoring import RECIPES, judge, judge_meals, meal_row, plan, saved, source_of


def scores_of(folder, row, output, **settings):
    columns = saved(judge_meals(folder, [row], [output], **settings))
    return {name.removeprefix("candidate_"): values[0] for name, values in columns.items()}


def violated(scores):
    return {
        name.removeprefix("violation_")
        for name, what in scores.items()
        if name.startswith("violation_") and what
    }


def test_a_worked_example(tmp_path):
    accepted = plan((0, "congee"), (0, "stew"), (1, "omelette"), (2, "satay"))
    predicted = plan((0, "congee"), (1, "congee"), (1, "omelette"), (2, "satay"), (3, "ratatouille"))
    row = meal_row(accepted, pantry=[" RICE ", "rice", "eggs", "beef", "peanut"], edits=2)
    scores = scores_of(tmp_path, row, predicted)
    assert [scores[name] for name in SCORES] == [3 / 6, 1, 2 / 5, 4 / 5, 3 / 4]
    assert (scores["predicted_edits"], scores["actual_edits"]) == (3, 2)


def naive_scores(row, predicted):
    recipes = {recipe["recipe_id"]: recipe for recipe in RECIPES}
    ours, theirs = (
        [(m["day"], m["recipe_id"]) for m in p["meals"]] for p in (predicted, row["target"]["accepted_plan"])
    )
    limits, pantry = row["input"]["constraints"], {item["name"] for item in row["input"]["pantry"]["items"]}
    if not ours:
        return [0, 0, 0, 0, 0 if pantry else None]
    known = [recipes[name] for _, name in ours if name in recipes]
    ingredients = {name.lower() for recipe in known for name in recipe["ingredients"]}
    restrictions = {*limits["restrictions"], *row["input"]["household"]["restrictions"]}
    respects = (
        len(known) == len(ours)
        and not any(
            re.search(rf"\b{word}(e?s)?\b", name)
            for word in limits["excluded_ingredients"]
            for name in ingredients
        )
        and all(recipe["prep_time"] <= (limits["max_prep_time"] or np.inf) for recipe in known)
        and all(restrictions <= {diet.lower() for diet in recipe["diets"]} for recipe in known)
    )
    edits = 0
    for day in range(3):
        a, b = (Counter(name for on, name in meals if on == day) for meals in (ours, theirs))
        edits += max((a - b).total(), (b - a).total())
    return [
        len(set(ours) & set(theirs)) / len(set(ours) | set(theirs)),
        respects,
        max(0, 1 - edits / len(ours)),
        len({name for _, name in ours}) / len(ours),
        len(pantry & ingredients) / len(pantry) if pantry else None,
    ]


def random_rows(n):
    rng = np.random.default_rng(0)

    def some(names, most):
        return rng.choice(names, rng.integers(most + 1)).tolist()

    def some_plan(extra=()):
        return plan(
            *((int(rng.integers(3)), r) for r in some([*(r["recipe_id"] for r in RECIPES * 3), *extra], 5))
        )

    rows = [
        meal_row(
            some_plan(),
            household=index // 4,
            pantry=some(["rice", "eggs", "beef", "kale"], 3),
            own_restrictions=some(["vegetarian"], index % 4 == 0),
            restrictions=some(["vegan"], index % 5 == 0),
            excluded_ingredients=some(["peanut", "egg", "tomato", "kiwi"], 2),
            max_prep_time=[None, None, 30, 60][rng.integers(4)],
        )
        for index in range(n)
    ]
    return rows, [some_plan(["mystery"]) for _ in rows]


def test_scores_match_a_naive_reference_whatever_the_batch_size(tmp_path):
    rows, plans = random_rows(400)
    small, whole = (judge_meals(tmp_path, rows, plans, plans[::-1], batch_size=size) for size in (37, 400))
    columns = saved(whole)
    expected = np.array([naive_scores(*pair) for pair in zip(rows, plans, strict=True)], float)
    np.testing.assert_allclose(
        np.array([columns[f"candidate_{name}"] for name in SCORES], float).T, expected, atol=1e-15
    )
    assert list(whole.metrics.values()) == pytest.approx(np.nanmean(expected, axis=0))
    assert 0.1 < whole.metrics["constraint_respect_score"] < 0.9
    assert small.to_dict() == whole.to_dict()
    assert (whole.cluster, whole.n_clusters) == ("input.household.id", 100)


@pytest.mark.parametrize(
    ("recipe", "fields", "kinds"),
    [
        ("satay", {"excluded_ingredients": [" PEANUTS "]}, {"excluded_ingredient"}),
        ("ratatouille", {"excluded_ingredients": ["egg", "", None]}, set()),
        ("congee", {"max_prep_time": 30}, set()),
        ("congee", {"max_prep_time": 29.9}, {"prep_time"}),
        ("congee", {"max_prep_time": 0}, {"prep_time"}),
        ("stew", {"max_prep_time": None, "restrictions": None, "excluded_ingredients": None}, set()),
        ("omelette", {"restrictions": ["Vegan"]}, {"restriction"}),
        ("omelette", {"own_restrictions": ["vegan"], "restrictions": ["vegetarian"]}, {"restriction"}),
        ("ratatouille", {"own_restrictions": ["vegan "]}, set()),
        (
            "stew",
            {"max_prep_time": 5, "excluded_ingredients": ["beef"]},
            {"prep_time", "excluded_ingredient"},
        ),
        ("mystery", {}, {"unknown_recipe"}),
    ],
)
def test_each_kind_of_violation(tmp_path, recipe, fields, kinds):
    scores = scores_of(tmp_path, meal_row(**fields), plan(recipe))
    assert violated(scores) == kinds
    assert scores["constraint_respect_score"] == (not kinds)


@pytest.mark.parametrize(
    "output",
    [
        {"meals": []},
        None,
        float("nan"),
        "not JSON",
        {"meals": None},
        {"meals": "congee"},
        {"meals": ["congee"]},
        {"meals": {"day": 0, "recipe_id": "congee"}},
        {"meals": [{"day": 0, "recipe_id": "congee"}, {"day": 1}]},
        {"meals": [{"day": 0, "recipe_id": "congee"}, {"day": None, "recipe_id": "congee"}]},
        {"meals": [{"day": 0, "recipe_id": ["congee"]}]},
        {"plan": plan("congee")},
    ],
    ids=str,
)
def test_an_empty_or_malformed_plan_scores_zero(tmp_path, output):
    scores = scores_of(tmp_path, meal_row(), output)
    assert [scores[name] for name in SCORES] == [0] * 5
    assert violated(scores) == {"empty_plan" if output == {"meals": []} else "malformed_plan"}


@pytest.mark.parametrize("n_rows", [1, 2])
@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pd.Series,
        json.dumps,
        np.array,
        lambda plans: [json.dumps(each) for each in plans],
        lambda plans: pd.DataFrame({"output": map(json.dumps, plans)}),
        lambda plans: pd.DataFrame(plans).assign(note="text"),
        lambda plans: pa.Table.from_pylist(plans).to_pandas(),
        lambda plans: {"meals": [each["meals"] for each in plans]},
        lambda plans: {"predictions": plans},
    ],
)
def test_every_form_of_output_is_read(tmp_path, form, n_rows):
    result = judge_meals(tmp_path, [meal_row()] * n_rows, form([plan("congee")] * n_rows))
    assert list(result.metrics.values()) == [1] * 5


def test_the_wrong_number_of_plans_is_an_error(tmp_path):
    for outputs in ([plan("congee")], plan("congee"), None):
        with pytest.raises(OutputError):
            judge_meals(tmp_path, [meal_row()] * 2, outputs)


def test_ids_and_days_match_by_value(tmp_path):
    catalogue = [{"recipe_id": 7, "ingredients": ["rice"]}]
    scores = scores_of(tmp_path, meal_row(plan(("Monday", "7"))), plan(("monday ", 7.0)), catalogue=catalogue)
    assert [scores[name] for name in SCORES] == [1] * 5


def test_a_recipe_without_a_prep_time_meets_no_limit(tmp_path):
    catalogue = [{**RECIPES[4], "prep_time": None}, RECIPES[0]]
    assert violated(scores_of(tmp_path, meal_row(max_prep_time=99), plan("congee"), catalogue=catalogue)) == {
        "prep_time"
    }


def verdict_of(folder, catalogue=RECIPES, output=None, settings=None, **constraints):
    rows = [meal_row(household=at, **constraints) for at in range(12)]
    plans = [output or plan("congee")] * len(rows)
    return judge_meals(folder, rows, plans, plans, catalogue=catalogue, **(settings or {}))


BARE = [{"recipe_id": each["recipe_id"], "ingredients": each["ingredients"]} for each in RECIPES]
PRICED = [{**each, "cost": 0.1} for each in RECIPES]


@pytest.mark.parametrize(
    ("constraints", "catalogue", "name"),
    [
        ({"budget": 20.0}, RECIPES, "budget"),
        ({"budget": "low"}, RECIPES, "budget"),
        ({"max_prep_time": 45}, BARE, "max_prep_time"),
        ({"max_cook_time": 30}, RECIPES, "max_cook_time"),
        ({"nutrition": {"sodium": 2.0}}, RECIPES, "nutrition"),
        ({"equipment": ["oven"]}, RECIPES, "equipment"),
        ({"excluded_ingredients": ["no kiwi or salicylates"]}, RECIPES, "salicylates"),
        ({"excluded_ingredients": ["severe allergy"]}, RECIPES, "severe allergy"),
        ({"restrictions": ["halal"]}, BARE, "halal"),
    ],
)
def test_an_unchecked_constraint_is_inconclusive_until_it_is_named(tmp_path, constraints, catalogue, name):
    result = verdict_of(tmp_path, catalogue, **constraints)
    assert result.verdict == "INCONCLUSIVE"
    assert name in result.reasons[0]
    assert verdict_of(tmp_path, catalogue, settings={"unchecked": name}, **constraints).passed


def test_what_asks_for_nothing_needs_no_check(tmp_path):
    empty = {"max_cook_time": None, "equipment": [], "spicy": False, "cuisine": "", "budget": float("nan")}
    result = verdict_of(tmp_path, BARE, excluded_ingredients=["kiwi", "None"], restrictions=["n/a"], **empty)
    assert result.passed
    assert "not tested: max_prep_time, budget and restrictions." in " ".join(result.warnings)


def test_a_households_own_fields(tmp_path):
    def judged(**fields):
        rows = [meal_row(household=at) for at in range(12)]
        rows[3]["input"]["household"] |= fields
        return judge_meals(tmp_path, rows, [plan("satay", "congee")] * 12)

    assert judged(allergies=["Peanut allergy"]).violations[0].examples[0][0] == 3
    assert judged(allergies="shrimp; nuts").verdict == "FAIL"
    assert judged(allergies=["shrimp"], postcode="N1").passed
    assert "members.allergies was not checked in 1 row" in judged(members=[{"allergies": ["x"]}]).reasons[0]
    rare = judged(allergies=["what Timmy reacts to"])
    assert "one in row 3" in rare.reasons[0]
    assert "timmy" not in rare.to_json().lower()


def test_foods_extends_the_vocabulary(tmp_path):
    settings = {"foods": {"halal": ["pork", "alcohol"], "starches": ["rice"], "dairy": ["tomato paste"]}}
    assert verdict_of(tmp_path, BARE, settings=settings, restrictions=["Halal"]).passed
    assert verdict_of(tmp_path, settings=settings, excluded_ingredients=["no starch"]).verdict == "FAIL"
    assert (
        verdict_of(tmp_path, RECIPES, plan("stew"), settings, excluded_ingredients=["milk"]).verdict == "FAIL"
    )


def test_a_catalogue_in_another_language_hides_no_allergen(tmp_path):
    catalogue = [
        {"recipe_id": "congee", "ingredients": ["riz", "lait", "beurre demi-sel", "oeufs", "poireau"]}
    ]
    settings = {"criteria": {"leftovers_score": {"skip": True}}}
    assert (
        "English" in verdict_of(tmp_path, catalogue, None, settings, excluded_ingredients=["eggs"]).reasons[0]
    )


@pytest.mark.parametrize(
    ("restriction", "recipe", "is_met"),
    [
        ("vegetarian", "omelette", True),
        ("Vegan", "omelette", False),
        ("pescetarian", "stew", False),
        ("dairy_free", "omelette", False),
        ("dairy-free", "satay", True),
        ("no tomatoes", "ratatouille", False),
    ],
)
def test_without_diets_the_vocabulary_decides(tmp_path, restriction, recipe, is_met):
    scores = scores_of(tmp_path, meal_row(restrictions=[restriction]), plan(recipe), catalogue=BARE)
    assert violated(scores) == (set() if is_met else {"restriction"})


def test_with_diets_the_catalogue_decides(tmp_path):
    catalogue = [
        {"recipe_id": "congee", "ingredients": ["rice", "house broth"], "diets": ["gluten_free", "halal"]}
    ]
    assert verdict_of(tmp_path, catalogue, restrictions=["Gluten Free"]).passed
    assert verdict_of(tmp_path, catalogue, restrictions=["vegan"]).verdict == "FAIL"
    for lines, verdict in ((["Rice"], "PASS"), (["gravy"], "INCONCLUSIVE")):
        output = plan("congee") | {"ingredients": lines}
        assert verdict_of(tmp_path, catalogue, output, restrictions=["halal"]).verdict == verdict
    assert verdict_of(tmp_path, catalogue, output, restrictions=["gluten-free"]).verdict == "FAIL"


def with_meal(**fields):
    return {"meals": [{"day": 0, "recipe_id": "congee", **fields}]}


@pytest.mark.parametrize("form", [list, pd.DataFrame, lambda plans: [json.dumps(each) for each in plans]])
@pytest.mark.parametrize(
    ("output", "is_served"),
    [
        (with_meal(ingredients=["1 cup roasted peanuts"]), True),
        (with_meal(ingredients=[{"name": "peanuts", "quantity": 2}]), True),
        (with_meal(toppings={"peanuts": "1 cup"}), True),
        (with_meal(side_recipe_id="satay"), True),
        (with_meal(sides=["satay"]), True),
        (with_meal() | {"snacks": [{"day": 0, "recipe_id": "satay"}]}, True),
        (with_meal() | {"bonus": {"friday": "satay"}}, True),
        (with_meal() | {"desserts": [{"name": "Peanut brittle"}]}, True),
        (with_meal() | {"shopping_list": "rice, peanuts"}, True),
        (with_meal(notes="left out the peanuts", name="congee"), False),
        (with_meal(substitutions=[{"from": "peanuts", "to": "sunflower seeds"}]), False),
        (with_meal() | {"excluded_ingredients": ["peanuts"], "rejected": [{"recipe_id": "satay"}]}, False),
    ],
    ids=str,
)
def test_all_that_a_plan_serves_is_checked(tmp_path, form, output, is_served):
    result = judge_meals(tmp_path, [meal_row(excluded_ingredients=["peanut"])] * 2, form([output] * 2))
    assert {v.kind for v in result.violations if v.candidate} == (
        {"excluded_ingredient"} if is_served else set()
    )


def test_the_budget_limits_the_sum_of_the_costs(tmp_path):
    def kinds(output, catalogue=PRICED):
        return violated(scores_of(tmp_path, meal_row(budget=0.3), output, catalogue=catalogue))

    three = plan("congee", "congee", "stew")
    assert kinds(three) == kinds(three | {"alternatives": ["satay"], "title": "stew"}) == set()
    assert kinds(three | {"snacks": ["satay"]}) == kinds(plan(*["congee"] * 4)) == {"budget"}
    assert kinds(plan("satay"), [{**PRICED[0], "cost": None}, PRICED[4]]) == {"budget"}


@pytest.mark.parametrize("day", ["Monday", "MON", "Mon.", "mo"])
def test_a_right_plan_is_read_however_it_is_written(tmp_path, day):
    output = f"Here you are:\n```json\n{json.dumps(plan((day, 'congee')), indent=2)}\n```\nEnjoy!"
    scores = scores_of(tmp_path, meal_row(plan(("mon", "congee"))), output)
    assert [scores[name] for name in SCORES] == [1] * 5


def test_models_get_the_fields_of_input_and_no_target(tmp_path):
    judge_meals(tmp_path, [meal_row()], [plan("congee")])
    table, info = pa.Table.from_pylist([meal_row()]), ModelInfo("m v1")
    suite = prepare_suite(None, Config(), source_of(table, str(tmp_path)), info)
    assert suite.inputs(table.to_batches()[0], info).to_pylist() == [meal_row()["input"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (meal_row(excluded_ingredients=7), "excluded_ingredients' must be a list"),
        (meal_row(max_prep_time="soon"), "must be minutes"),
        (meal_row({"meals": None}), "Row 0: the accepted plan is null"),
        (meal_row({"meals": [{"day": 1, "recipe": "stew"}]}), "need a field 'recipe_id'"),
        ({**meal_row(), "input": {"constraints": '{"max_prep_time": 5}'}}, "must be a struct"),
    ],
)
def test_a_dataset_that_would_be_misread_is_refused(tmp_path, row, message):
    with pytest.raises(DataError, match=message):
        judge_meals(tmp_path, [row], [plan("congee")])


@pytest.mark.parametrize(
    ("catalogue", "message"),
    [
        ([{**RECIPES[0], "ingredients": "peanut butter, rice"}], "not a list"),
        ([{**RECIPES[0], "ingredients": "['peanut' 'rice']"}], "not a list"),
        ([{**RECIPES[0], "ingredients": None}, RECIPES[1]], "'satay' has no list of ingredients"),
        ([{**RECIPES[0], "prep_time": "1 h"}], "prep_time"),
        ([RECIPES[0], RECIPES[0]], "'satay' occurs more than once"),
        ([{"recipe_id": "satay"}], "no column 'ingredients'"),
        ([{**RECIPES[0], "cost": "cheap"}], "the cost 'cheap'"),
    ],
)
def test_a_catalogue_that_would_be_misread_is_refused(tmp_path, catalogue, message):
    with pytest.raises(DataError, match=message):
        judge_meals(tmp_path, [meal_row(restrictions=["vegan"])], [plan("satay")], catalogue=catalogue)


def test_a_csv_catalogue_holds_lists_as_json_or_as_pandas_writes_them(tmp_path):
    path = tmp_path / "recipes.csv"
    path.write_text(
        "Recipe_ID;Ingredients;prep_time;diets\n"
        '007;["rice", "Peanuts"];10;[]\n008;[\'rice\', "cow\'s milk"];5,5;\n'
    )
    table = pa.Table.from_pylist([meal_row(excluded_ingredients=["milk"], max_prep_time=6)] * 2)
    result = judge(tmp_path, table, [plan("007"), plan("008")], recipes=str(path))
    assert {v.kind: v.examples[0][0] for v in result.violations if v.candidate} == {
        "prep_time": 0,
        "excluded_ingredient": 1,
    }


def test_a_missing_catalogue_names_the_flag(tmp_path):
    with pytest.raises(ParameterError, match="--recipes"):
        judge(tmp_path, pa.Table.from_pylist([meal_row()]), [plan("congee")])


def test_one_violation_in_100_000_rows_fails(tmp_path):
    table = pa.Table.from_pylist([meal_row(excluded_ingredients=["peanut"])]).take(np.zeros(100_000, int))
    plans = [plan("congee")] * 100_000
    plans[77_777] = plan("satay")
    result = judge_meals(tmp_path, table, plans)
    assert result.verdict == "FAIL"
    assert "row 77777: recipe satay has “peanut butter”" in result.reasons[0]
    assert result.regressions[0].row == 77_777


def test_the_criteria_stay_unless_overridden_and_zero_violations_always(tmp_path):
    rows, good, bad = (
        [meal_row(plan("congee", "stew"))] * 2,
        [plan("congee", "stew")] * 2,
        [plan("congee", "congee")] * 2,
    )
    loose = {"plan_alignment_score": {"worse_by": 1}, "Edit_Distance_Score": {"skip": True}}
    result = judge_meals(tmp_path, rows, bad, good, criteria=loose)
    assert [check.metric for check in result.checks if check.verdict == "FAIL"] == ["diversity_score"]
    lenient = {"constraint_respect_score": {"min": 0.1}}
    assert judge_meals(tmp_path, rows, [good[0], plan("mystery")], criteria=lenient).verdict == "FAIL"
    with pytest.raises(ParameterError, match="zero violations is always required"):
        judge_meals(tmp_path, rows, good, good, criteria={"constraint_respect_score": {"skip": True}})


def test_a_score_that_no_row_has_cannot_pass(tmp_path):
    result = judge_meals(tmp_path, [meal_row(pantry=())], [plan("congee")], [plan("congee")])
    assert result.verdict == "INCONCLUSIVE"
    assert "leftovers_score is undefined" in result.reasons[0]


def test_a_score_that_no_model_can_move_is_inconclusive(tmp_path):
    plans = [plan("congee")] * 3
    for row, blind in ((meal_row(pantry=["riz"]), "leftovers"), (meal_row(plan("R-17")), "plan_alignment")):
        result = judge_meals(tmp_path, [row] * 3, plans, plans)
        assert result.verdict == "INCONCLUSIVE"
        assert result.reasons[0].startswith(f"{blind}_score can't tell any models apart")
    skipped = {"leftovers_score": {"skip": True}}
    rows, plans = [meal_row(pantry=["riz"], household=at) for at in range(10)], [plan("congee")] * 10
    assert judge_meals(tmp_path, rows, plans, plans, criteria=skipped).passed
