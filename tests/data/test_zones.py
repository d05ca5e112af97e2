"""A model keeps the zone of its times, and doesn't guess at times that have none."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import boostgate as bg
from boostgate.data.derived.operations import Steps
from boostgate.data.zones import has_zone, offset_changes, zone_of

BERLIN = pd.Series(pd.date_range("2021-01-01", periods=400, freq="37h", tz="Europe/Berlin"))
CLOCK = BERLIN.dt.tz_localize(None)


def fit(times):
    model = bg.train(bg.Dataset({"at": times}, np.arange(400.0) % 7), "squared", n_rounds=2)
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "name",
    ["America/New_York", "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kathmandu", "-03:30", "UTC"],
)
def test_the_offsets_are_those_of_pandas(name):
    changes, offsets = offset_changes(name)
    instants = np.random.default_rng(0).integers(0, 2_100_000_000, 2000)
    instants = np.concatenate([instants, *(changes[(changes > 0) & (changes < 2e9)] - [[0], [1]])]).astype(
        int
    )
    times = pd.to_datetime(instants, unit="s", utc=True)
    expected = (times.tz_convert(name).tz_localize(None) - times.tz_localize(None)).total_seconds()
    np.testing.assert_array_equal(Steps(changes, offsets).of_values(instants), expected)


@pytest.mark.parametrize("form", [pd.Series, pl.from_pandas, pa.array, list])
def test_every_library_tells_the_zone(form):
    zones = [bg.Dataset({"at": form(times)}).schema.features[0].zone for times in (BERLIN, CLOCK)]
    assert zones == ["Europe/Berlin", ""]


def test_offsets_alone_find_a_zone_with_the_same_summers():
    stated = [dt.datetime.fromisoformat(time.isoformat()) for time in BERLIN]
    later = (BERLIN + pd.Timedelta(days=900)).dt
    assert later.tz_convert(zone_of(stated)).dt.hour.equals(later.hour)
    assert zone_of(stated[:3]) == "+01:00"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2024-01-05", False), ("2024-01", False), ("01-2024", False), ("2024-01-05 10:00", False)]
    + [(f"2024-01-05T10:00{end}", True) for end in ("Z", ":00+01:00", ":00.25-0330", "+05")],
)
def test_text_has_a_zone_if_it_ends_in_an_offset(text, expected):
    assert has_zone(text) == expected


@pytest.mark.parametrize(("trained", "given"), [(BERLIN, CLOCK), (CLOCK, BERLIN)])
def test_times_with_and_without_a_zone_are_not_mixed(trained, given):
    model, texts = fit(trained), [time.isoformat() for time in given]
    for rows in ({"at": given}, {"at": texts}, bg.Dataset({"at": given})):
        with pytest.raises(bg.DataError, match=r"'at'.*time zone.*tz_localize"):
            model.predict(rows)
    for value in (given[0], texts[0]):
        with pytest.raises(bg.DataError, match="time zone"):
            model.predict_row({"at": value})
    assert model.predict_row({"at": None}) == model.predict({"at": given.where(given.isna())}).values[0]
    with pytest.raises(bg.DataError, match="some of its times have a time zone"):
        bg.Dataset({"at": [trained[0], given[1]]})


def test_an_instant_is_the_same_in_any_zone():
    model = fit(BERLIN)
    elsewhere = model.predict({"at": BERLIN.dt.tz_convert("Asia/Tokyo")})
    np.testing.assert_array_equal(elsewhere.values, model.predict({"at": BERLIN}).values)
