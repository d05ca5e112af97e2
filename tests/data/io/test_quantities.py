"""A column of text gives the same numbers from a CSV file, a frame, a Parquet file and one row."""

import datetime as dt
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import boostgate as bg
from boostgate.data.io.notations import century_of
from boostgate.data.schema import Schema

N = np.arange(3, 43)
DAYS = pd.date_range("1948-03-25", periods=40, freq="450D")
HOURS = pd.date_range("2024-01-01", periods=40, freq="201h", tz="America/New_York")
MONTHS = pd.period_range("2015-01", periods=40, freq="M")


def seconds(times):
    return [time.timestamp() for time in times]


COLUMNS = {
    "whole": (N.astype(str), N),
    "decimals": ((N / 8).astype(str), N / 8),
    "commas": ([f"{n}.200" if n % 2 else f"{n},5" for n in N], np.where(N % 2, N * 1000 + 200, N + 0.5)),
    "money": ([f"${n},000.50" for n in N], N * 1000 + 0.5),
    "currency": ([f"CHF {n}" for n in N], N),
    "unit": ([f"{n / 4} kg" for n in N], N / 4),
    "close unit": ([f"{-n}°C" for n in N], -N),
    "plural": ([f"{n - 2} year{'s' * int(n > 3)}" for n in N], N - 2),
    "unknown": (
        [["Unknown", "don't know", "***", ".."][n % 4] if n > 30 else str(n) for n in N],
        np.where(N > 30, np.nan, N),
    ),
    "truth": (["True", "false"] * 20, [1, 0] * 20),
    "ISO dates": (DAYS.strftime("%Y-%m-%d"), seconds(DAYS)),
    "short years": (DAYS.strftime("%d/%m/%y"), seconds(DAYS)),
    "offsets": (HOURS.map(pd.Timestamp.isoformat), seconds(HOURS)),
    "durations": (pd.to_timedelta(N * 5 - 30, "h").astype(str), (N * 5 - 30) * 3600),
    "long hours": ([f"{n}:30:00" for n in N], N * 3600 + 1800),
    **{
        f"periods of {step}": (periods.astype(str), seconds(periods.to_timestamp()))
        for step in "MQW"
        for periods in [pd.period_range("2015-01-05", periods=40, freq=step)]
    },
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_csv(cells, **options):
    pd.DataFrame({"held": cells, "n": 1}).to_csv("t.csv", index=False)
    return bg.Dataset.from_file("t.csv", header=True, **options)


def from_frame(cells, **options):
    return bg.Dataset(pd.DataFrame({"held": cells, "n": 1}), **options)


def stored(data):
    return Schema.from_json(data.schema.to_json())


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_way_in_gives_the_same_numbers(kind, monkeypatch):
    texts, expected = map(list, COLUMNS[kind])
    frame = pd.DataFrame({"held": texts, "n": 1})
    frame.to_parquet("t.parquet")
    monkeypatch.setattr("boostgate.data.loading.BATCH_ROWS", 7)
    ways = [from_csv(texts), bg.Dataset(frame), bg.Dataset.from_file("t.parquet", stream=True)]
    assert ways[0].schema == ways[1].schema == ways[2].schema
    for data in ways:
        assert_array_equal(data.matrix.values[:, 0], expected)
        schema = stored(data)
        for later in (frame[:1], from_csv(texts[:1], like=schema), from_csv(texts).take([0])):
            assert schema.encode(later).values[0, 0] == expected[0]
        assert schema.encode_row({"held": texts[0], "n": 1})[0] == expected[0]


@pytest.mark.parametrize("read", [from_csv, from_frame])
@pytest.mark.parametrize(
    "cells",
    [
        ["007", "450", "012"],
        ["3G", "4G", "5G"],
        ["0"] * 40 + ["1", "2"] + ["3+"] * 3,
        ["<1", *map(str, range(1, 21)), ">20"] * 40,
        [str(n) if n % 20 else f"V{n}" for n in range(100, 400)],
        ["none", "unknown"],
        ["*", "**", "***"],
        [f"{n}{'ABC'[n % 3]}" for n in N],
        [str(n) if n % 3 else f"PC {n}" for n in range(10, 90)],
        [f"{n} {street}" for n in N for street in ("Elm", "Oak", "Main", "High", "Mill", "Park", "Hill")],
        [f"8941000012345678901{n % 7}" for n in N],
    ],
)
def test_codes_stay_categories(read, cells):
    assert set(read(cells).schema.features[0].categories) == set(cells)


@pytest.mark.parametrize("read", [from_csv, from_frame])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([str(n) if n % 3 else ["ask", "sold"][n % 2] for n in N], "holds 'sold'"),
        ([f"{n} {['kg', 'lb'][n % 2]}" for n in N], "not a number in '..'"),
        ([f"{'<' * int(n % 2)}{n}.5" for n in N], "holds '<3.5'"),
        ([day.strftime(["%Y-%m-%d", "%d %b %Y"][day.day % 2]) for day in DAYS], "which is not a date"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        ([f"25/03/{year:02}" for year in range(100)], "more than a century"),
    ],
)
def test_a_quantity_is_refused_rather_than_made_categories(read, cells, message):
    with pytest.raises(bg.DataError, match=f"Column 'held'.*{message}"):
        read(cells)
    assert read(cells, categorical="held").schema.features[0].is_categorical


def test_another_unit_is_refused_and_none_is_the_models():
    schema, pounds = stored(from_csv([f"{n} kg" for n in N])), [f"{n} lb" for n in N]
    assert schema.encode(from_csv(["7"], like=schema)).values[0, 0] == 7
    for read in (lambda: from_csv(pounds, like=schema), lambda: from_csv(pounds), lambda: from_frame(pounds)):
        with pytest.raises(bg.DataError, match="in 'lb', but were in 'kg'"):
            schema.encode(read())


@pytest.mark.parametrize(
    ("first", "last"), [(1940, 1999), (1925, 2007), (2020, 2024), (1995, 2045), (1970, 2025), (1955, 1955)]
)
def test_years_of_two_digits_stay_in_one_run(first, last):
    century = century_of({year % 100 for year in range(first, last + 1)})
    assert century <= first <= last < century + 100


def test_an_older_model_reads_years_from_1969():
    schema = stored(from_csv(["25/03/99", "25/03/24"]))
    older = replace(schema, conventions=replace(schema.conventions, centuries={}, revision=1))
    for data in (from_csv(["25/03/55"], like=older), pickle.loads(pickle.dumps(from_csv(["25/03/55"])))):
        assert older.encode(data).values[0, 0] == dt.datetime(2055, 3, 25, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize("read", [from_csv, from_frame])
@pytest.mark.parametrize("kind", ["ISO dates", "unit", "durations", "unknown", "whole"])
def test_a_model_that_learnt_the_text_as_categories_still_gets_them(read, kind):
    texts = list(COLUMNS[kind][0])
    learnt = from_frame(texts, categorical="held")
    assert_array_equal(stored(learnt).encode(read(texts).take([39, 0])).values, learnt.matrix.values[[39, 0]])


def test_periods_are_their_first_days_unless_a_model_learnt_their_ordinals():
    frame = pd.DataFrame({"month": MONTHS})
    frame.to_parquet("t.parquet")
    for data in (bg.Dataset(frame), bg.Dataset(pa.table(frame)), bg.Dataset.from_file("t.parquet")):
        assert_array_equal(data.matrix.values[:, 0], seconds(MONTHS.to_timestamp()))
    ordinals = bg.Dataset({"month": MONTHS.asi8})
    assert_array_equal(bg.Dataset.from_file("t.parquet", like=ordinals).matrix.values, ordinals.matrix.values)


@pytest.mark.parametrize("first", [1_600_000_000_000_000_001, 2**63 + 11])
def test_long_integers_stay_apart(first):
    ids = np.array([first + n % 6 for n in range(60)], np.uint64)
    ways = (
        from_csv(ids),
        from_frame(ids),
        from_frame(ids.astype(str)),
        bg.Dataset.from_file("t.csv", stream=True),
    )
    for data in ways:
        for later in ways:
            assert_array_equal(data.schema.encode(later).values[:, 0], np.arange(60) % 6)
    nanoseconds = 1_600_000_000_000_000_001 + N * 10**7
    assert not from_frame(nanoseconds).schema.features[0].is_categorical


def test_thousands_that_training_never_had_are_ambiguous():
    Path("old.tsv").write_text("kg\tn\n1,5\t1\n")
    Path("new.tsv").write_text("kg\tn\n1.250\t1\n")
    schema = stored(bg.Dataset.from_file("old.tsv"))
    for like in (schema, None):
        with pytest.raises(bg.DataError, match="--decimal"):
            schema.encode(bg.Dataset.from_file("new.tsv", like=like))
    assert schema.encode(bg.Dataset.from_file("new.tsv", like=schema, decimal=".")).values[0, 0] == 1.25
