import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boostgate as bg
from benchmarks.leaks import Rows, secret_guessed
from boostgate.data.row_hashes import by_value, row_hashes
from boostgate.data.training_record import Repeats
from boostgate.model import storage
from boostgate.replay.runner.holdout import look_up
from boostgate.sklearn import BoostgateRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*(looks like an id|equals the target|was inferred)")


KINDS = {"gene": ["Aa", "AA", "aa"], "code": [7, 8, 9], "flag": [True, False], "size": [0.5, 1.5]}


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "unused": rng.normal(size=n_rows),
            "shop": rng.choice(list("abcdef"), n_rows),
            "email": [f"{seed}.{at}@example.org" for at in range(n_rows)],
        }
    )
    return rows.assign(y=rows.x + 3 * (rows.shop == "a"))


def fit(rows, **settings):
    return bg.train(bg.Dataset(rows, "y"), n_rounds=2, n_threads=1, **settings)


def finding(model, rows):
    record, schema = model.core.training_record, model.core.schema
    return look_up(record, schema, [by_value(schema).encode(rows)], rows.shape[0])


def hashes_of(X):
    data = bg.Dataset(X)
    own, valued = data.schema, by_value(data.schema)
    hashes = row_hashes(data.matrix, own).whole
    np.testing.assert_array_equal(hashes, row_hashes(valued.encode(X), valued).whole)
    return hashes.tolist()


def test_a_row_has_one_hash_however_it_is_stored():
    rows = pd.DataFrame(
        {"n": [1.0, -0.0, np.nan, 2**30 + 1], "x": [0.1, 0.2, 0.3, 0], "c": ["p", None, "é", "p"]}
    )
    other = rows.assign(
        n=pd.array([1, 0, None, 2**30 + 1]), x=rows.x.astype("f4"), c=rows.c.astype("category")
    )
    assert hashes_of(rows) == hashes_of(other) == hashes_of(rows[::-1])[::-1]
    assert len({*hashes_of(rows), *hashes_of(rows.assign(n=rows.n + 1, x=rows.x + 1))}) == 8
    spelt = rows.assign(c=["P ", None, "É", "p"], code=["007", "1.0", "true", "x"])
    assert hashes_of(spelt) == hashes_of(rows.assign(code=["7", "1", "1", "X"]))
    dense = rows[["n", "x"]].to_numpy()
    assert hashes_of(dense) == hashes_of(np.ascontiguousarray(dense)) == hashes_of(sparse.csr_array(dense))
    assert hashes_of(dense) != hashes_of(dense[:, ::-1])


@pytest.mark.parametrize("booster", [None, bg.GBLinear()])
def test_a_model_file_knows_a_holdout_that_it_was_trained_on(tmp_path, booster):
    rows = table(4000)
    fit(rows[:3000], booster=booster).save(tmp_path / "m.bgm")
    model = bg.load(tmp_path / "m.bgm")
    assert finding(model, rows[:1000]).is_leak
    assert not finding(model, rows[3000:]).is_leak
    overlap = finding(model, rows[2000:]).overlap
    assert abs(overlap.n_known - 1000) < 3 * overlap.noise


def test_every_door_makes_the_same_record(tmp_path):
    rows = table(3000)
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=700)
    streamed = bg.Dataset.from_file(tmp_path / "rows.parquet", "y", stream=True)
    weighted = pd.concat([rows.assign(w=1), table(500, seed=1).assign(w=0)])
    models = [
        fit(rows),
        fit(rows.sample(frac=1, random_state=0)),
        bg.train(streamed, n_rounds=2, n_threads=2),
        bg.train(bg.Dataset(weighted, "y", weight="w"), n_rounds=2, n_threads=1),
        BoostgateRegressor(n_estimators=2, n_jobs=1).fit(rows.drop(columns="y"), rows.y).model_,
    ]
    counters = {model.core.training_record.sketches[0].counters.tobytes() for model in models}
    assert len(counters) == 1


def test_a_warm_start_knows_the_rows_of_every_fit():
    parts = [table(2000, seed) for seed in range(4)]
    model = None
    for part in (*parts[:3], parts[2]):
        model = fit(part, init_model=model)
    assert len(model.core.training_record.sketches) == 3
    assert [finding(model, part).is_leak for part in parts] == [True, True, True, False]
    assert finding(model, pd.concat([part[:700] for part in parts[:3]])).is_leak


def test_the_record_stays_small_through_many_large_fits():
    rng, record = np.random.default_rng(0), fit(table(200)).core.training_record
    rows = Rows(rng.normal(size=(1_200_000, 1)))
    for start in range(0, 500_000, 100_000):
        record = type(record)((rows.sketch(slice(start, start + 800_000)),), record.profile).after(record)
    fields, arrays = record.stored()
    assert len(json.dumps(fields)) + arrays["counters"].nbytes < 200_000
    overlap = record.sketches[1].find(rows.at(slice(20_000)))
    assert overlap.n_known == pytest.approx(overlap.n_sampled, rel=0.2)


@pytest.mark.parametrize("n_values", [3, 30, 80, 10**6])
def test_coincidences_are_no_leak(n_values):
    rng = np.random.default_rng(0)
    for draw in (lambda size: rng.integers(n_values, size=size), lambda size: rng.zipf(1.5, size) % n_values):
        rows = Rows(draw((20_000, 3)))
        assert rows.stopped(500, 0, 60, rng) <= 1 / 60
        assert rows.stopped(10_000, 0, 5, rng) == 0


def test_rows_that_were_counted_up_into_weights_accuse_no_one():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(15, size=(20_000, 3)), columns=list("abc")).assign(y=1.0)
    assert not finding(fit(rows[:19_000].drop_duplicates().eval("y = a")), rows[19_000:]).is_leak


def test_repeats_foretell_how_many_new_rows_are_known():
    rng = np.random.default_rng(0)
    old, new = rng.zipf(1.2, 50_000), np.unique(rng.zipf(1.2, 5000))
    n_distinct, known = Repeats.of(np.unique(old, return_counts=True)[1]).among(5000)
    assert n_distinct == pytest.approx(len(new), rel=0.1)
    assert known == pytest.approx(np.isin(new, old).mean(), abs=0.04)


def test_a_yes_or_no_cannot_be_read_from_the_record():
    rng = np.random.default_rng(0)
    assert secret_guessed(pd.DataFrame(rng.normal(size=(500, 3))).add_prefix("x"), rng) == 0.5
    flags = pd.DataFrame(rng.integers(2, size=(4000, 24))).add_prefix("x")
    assert secret_guessed(flags, rng) < 0.6
    assert secret_guessed(pd.concat([flags] * 5), rng) < 0.6


def test_categories_of_any_type_have_not_drifted():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(values, 2000) for name, values in KINDS.items()})
    rows["y"] = sum(rows[name] == values[0] for name, values in KINDS.items()) + 0.5
    found = finding(bg.train(bg.Dataset(rows, "y", categorical=list(KINDS)), "squared", n_rounds=5), rows)
    assert found.drift == dict.fromkeys(KINDS, 0)


def test_drift_is_of_the_columns_that_the_model_uses():
    model, rows = fit(table(3000), booster=bg.GBTree(max_leaves=4)), table(1000, seed=1)
    assert finding(model, rows).drift == {"x": 0, "shop": 0}
    moved = finding(model, rows.assign(x=rows.x + 1, unused=9.0, shop="b")).drift
    assert moved.keys() == {"x", "shop"}
    assert min(moved.values()) > 0.25


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record["fits"][0].update(n_counters=5),
        lambda record: record["fits"][0].update(repeats=[0]),
        lambda record: record["fits"][0].update(salt=0.5),
        lambda record: record["profile"]["columns"][0].__setitem__(0, 99),
        lambda record: record["profile"]["columns"][-1][1].__setitem__(0, 99),
    ],
)
def test_a_damaged_record_is_refused(tmp_path, damage):
    header, arrays = storage.unpack(storage.to_bytes(fit(table(500)).core))
    damage(header["training_record"])
    (tmp_path / "m.bgm").write_bytes(storage.pack(header, arrays, 3))
    with pytest.raises(bg.ModelFileError):
        bg.load(tmp_path / "m.bgm")
