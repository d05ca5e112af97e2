import numpy as np
import pandas as pd
import pytest

from benchmarks import segments
from boostgate.replay import compare, decide
from tests.replay.scoring import judge, regression

LAX = {"rmse": {"worse_by": 0.3}}


def harmed(where, n=6000):
    table, candidate, baseline = regression(n, noise=(0.3, 0.3))
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(table).assign(
        age=rng.uniform(18, 90, n),
        shop=rng.integers(120, size=n),
        income=np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60 * 24, size=n), "h"),
        note=[f"free text {at}" for at in range(n)],
    )
    return rows, candidate + 1.2 * where(rows).to_numpy(), baseline


def worse(result):
    return [each.value for each in result.slices if each.status == "worse"]


@pytest.mark.parametrize("planted", list(segments.PLANTED)[:2])
def test_a_planted_segment_is_named_and_tested_on_other_clusters(planted):
    rows = segments.sample(np.random.default_rng(5), 40_000, "regression", planted)
    result = segments.judged(rows, "regression", margin=5)
    assert (result.verdict, worse(result), result.checks[0].verdict) == ("FAIL", [planted], "PASS")
    found = result.slices[0]
    assert found.n_rows == pytest.approx(1000, rel=0.15)
    assert found.share == pytest.approx(0.05, rel=0.15)
    assert planted in result.reasons[0]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        (lambda rows: rows.income.isna(), "income is missing"),
        (lambda rows: rows.day >= "2024-02-23", "day > 2024-02-22"),
        (lambda rows: rows.shop.between(41, 50), "40 < shop <= 50"),
        (lambda rows: rows.day.dt.date.astype(str) == "2024-02-01", "day = 2024-02-01"),
        (lambda rows: (rows.shop > 99) & (rows.region > "o"), "region in (south, west) and shop > 99"),
    ],
)
def test_segments_are_told_in_words_also_from_saved_scores(tmp_path, where, words):
    result = judge(tmp_path, *harmed(where), slices="auto", criteria=LAX)
    assert worse(result) == [words]
    assert decide(result.scores_path).slices == result.slices


def test_a_column_named_auto_is_still_a_slice_column(tmp_path):
    table, *outputs = regression()
    result = judge(tmp_path, table | {"auto": table["region"]}, *outputs, slices="auto")
    assert [each.value for each in result.slices] == ["east", "north", "south", "west"]


def test_queries_stay_whole():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"query": np.arange(8000) // 8, "x": rng.random(8000), "y": rng.integers(4, size=8000)}
    )
    rows = rows.assign(market=np.array(list("abcde"))[rows["query"] % 5], old=rows.y + rng.normal(size=8000))
    rows["new"] = np.where(rows.market == "c", rows.x, rows.y)
    config = {"slices": "auto", "criteria": {"ndcg@3": {"worse_by": 0.1}}}
    assert worse(compare("column:new", "column:old", rows, target="y", config=config)) == ["market = c"]


def test_many_numbers_become_bands_with_one_reason(tmp_path):
    rows, candidate, baseline = harmed(lambda rows: rows.age > 68)
    result = judge(
        tmp_path, rows, candidate, baseline + (rows.age < 25).to_numpy(), slices="age", criteria=LAX
    )
    for each in result.slices:
        assert each.n_rows == rows.eval(each.value).sum()
    assert [each.status for each in result.slices] == ["ok"] * 7 + ["worse"] * 3
    assert [each.is_better for each in result.slices] == [True] + [False] * 9
    assert ["3 slices of age" in reason for reason in result.reasons if "slice" in reason] == [True]


def test_one_bad_shop_does_not_drown_in_its_band(tmp_path):
    result = judge(tmp_path, *harmed(lambda rows: rows.shop == 17), slices="shop", criteria=LAX)
    assert (worse(result), len(result.slices)) == (["17"], 11)


def test_the_search_goes_by_the_metric_of_the_rule():
    """In the north the candidate has the better log loss, and the worse recall."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(6000), "region": rng.choice(["north", "south", "west"], 6000)})
    rows = rows.assign(
        y=1 * (rng.random(6000) < 0.3), old=0.55, new=np.where(rows.region == "north", 0.3, 0.55)
    )
    config = {"slices": "auto", "criteria": {"recall": {"worse_by": 0.5}}}
    assert worse(compare("column:new", "column:old", rows, target="y", config=config)) == ["region = north"]
