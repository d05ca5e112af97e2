"""A dataset's entity and time. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
from boostgate.data.ties import NO_ENTITY, read_entities

FRAME = pd.DataFrame(
    {
        "who": ["ann", "bo", "ann", None, "cy", "bo"],
        "day": pd.date_range("2024-03-01", periods=6),
        "x": [0.5, 0.1, 0.7, 0.2, 0.9, 0.3],
        "y": [1, 1, 0, 0, 1, 0],
    }
)
SECONDS = 1_709_251_200 + 86_400 * np.arange(6)


def check(data, features):
    assert data.feature_names == features
    assert pd.factorize(data.entities)[0].tolist() == [0, 1, 0, 2, 3, 1]
    assert data.entities[3] == NO_ENTITY
    np.testing.assert_array_equal(data.times, SECONDS)


@pytest.mark.parametrize("entity", ["who", FRAME.who])
@pytest.mark.parametrize("time", ["day", FRAME.day, FRAME.day.astype(str).tolist(), SECONDS])
def test_the_entity_is_no_feature_and_the_time_stays_one(entity, time):
    data = bg.Dataset(FRAME, "y", entity=entity, time=time)
    check(data, ("day", "x"))
    assert data.groups is None
    np.testing.assert_array_equal(data.take([4, 1]).times, SECONDS[[4, 1]])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize(("drop", "features"), [(None, ("x", "day")), ("day", ("x",))])
def test_a_file_gives_the_same(name, stream, drop, features, tmp_path):
    rows, path = FRAME[["x", "y", "who", "day"]], tmp_path / name
    rows.to_csv(path, index=False) if name.endswith("csv") else rows.to_parquet(path)
    data = bg.Dataset.from_file(path, "y", entity="who", time="day", drop=drop, stream=stream)
    check(data, features)
    check(bg.Dataset.from_file(path, "y", entity="who", time="day", like=data, stream=stream), features)


def test_an_id_has_one_key_whatever_the_type_of_its_column():
    columns = [np.array([7, 2**40]), np.array([7.0, 2.0**40]), pd.Series([7, 2**40], dtype="category")]
    assert [read_entities(column, 2).tolist() for column in columns] == [[7, 2**40]] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": "who"}, "The time 'who' holds text"),
        ({"time": FRAME.day.where(FRAME.x > 0.1)}, "missing in row 1"),
        ({"entity": [1, 2]}, "has 2 values"),
        ({"entity": "hwo"}, "who"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(bg.DataError, match=message):
        bg.Dataset(FRAME, "y", **arguments)
