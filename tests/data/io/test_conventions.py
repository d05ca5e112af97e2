"""A model remembers how its training file was written."""

import datetime as dt
import pickle
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boostgate as bg
from boostgate.data.io import read_table
from boostgate.data.schema import Conventions, Schema

FIXTURES = Path(__file__).parents[1] / "fixtures"
GERMAN, ENGLISH = "x\ty\n1.200\t0,5\n3.400\t2\n", 'x,y\n"1,200",0.5\n"3,400",2\n'
FEBRUARY, JANUARY = (dt.datetime(2024, *day, tzinfo=dt.UTC).timestamp() for day in ((2, 1), (1, 2)))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dataset(text, *arguments, **options):
    Path("rows.csv").write_text(text)
    return bg.Dataset.from_file("rows.csv", *arguments, **options)


def stored(text, **options):
    return Schema.from_json(dataset(text, "y", **options).schema.to_json())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        (GERMAN, "x\tid\n1.200\t1\n", 1200),
        (GERMAN, "X \n1.200\n", 1200),
        (GERMAN, "x\tid\n1.200\t1\n0.5\t2\n", 1.2),
        (GERMAN, "x\tother\n1.200\t0.5\n", 1.2),
        (ENGLISH, "x\tid\n1,200\t1\n", 1200),
        (ENGLISH, "x;other\n1,200;0,5\n", 1.2),
        ("x;y\n0,5;1\n", "x;id\n1,200;1\n", 1.2),
        ("x;y\n0,5;1\n", "x,id\n1.200,1\n", 1.2),
        ("x;y\n0.5;1\n", "x;id\n1.200;1\n", 1.2),
        ("x;lat;y\n1.200,5;48.1;1\n", "x;lat\n1.200;48.1\n", 1200),
        ("x,y\n31/01/2024,1\n", "x,id\n01/02/2024,1\n", FEBRUARY),
        ("x,y\n01/31/2024,1\n", "x,id\n01/02/2024,1\n", JANUARY),
        ("x,y\n31/01/2024,1\n", "x,other\n01/02/2024,01/31/2024\n", JANUARY),
    ],
)
def test_a_later_file_is_read_as_in_training_unless_it_proves_otherwise(training, later, expected, stream):
    schema = stored(training, stream=stream)
    like = Schema(schema.features[:1], conventions=schema.conventions)
    with warnings.catch_warnings(action="error"):
        assert dataset(later, like=like, stream=stream).matrix.values[0, 0] == expected


def test_thousands_that_training_never_had_are_not_read_silently():
    with pytest.raises(bg.DataError, match="--decimal"):
        dataset("x;id\n1.200;1\n", like=stored("x;y\n500;0,5\n"))
    like = stored("x,y\n0.5,1\n")
    with pytest.raises(bg.DataError, match="--decimal"):
        dataset("x;id\n1,200;1\n", like=like)
    assert dataset("x;id\n1,200;1\n", like=like, decimal=",").matrix.values[0, 0] == 1.2


def test_options_are_remembered_too():
    like = stored("x,d,y\n-999,01/02/2024,1\n5,01/02/2024,0\n", date_order="mdy", missing=["-999"])
    assert_array_equal(dataset("x,d\n-999,01/02/2024\n", like=like).matrix.values, [[np.nan, JANUARY]])
    assert np.isnan(dataset("x,d\n-999,ask\n", like=like, missing="ask", header=True).matrix.values).all()


@pytest.mark.parametrize("stream", [False, True])
def test_a_dataset_that_was_read_without_the_model_follows_it_too(stream):
    schema = stored(GERMAN)
    later = dataset("x\ty\n1.200\t1\nNA\t1\n9.800\t2\n", "y", stream=stream).take([1, 2])
    assert_array_equal(schema.encode(later).values, [[np.nan], [9800]])


def test_models_that_disagree_leave_the_column_to_the_user():
    known = Conventions.shared(stored(text).conventions for text in (GERMAN, "x,y\n0.5,1\n"))
    with pytest.raises(bg.DataError, match="--decimal"):
        dataset("x\tid\n1.200\t1\n", like=Schema(stored(GERMAN).features, conventions=known))


def test_a_stored_model_keeps_its_conventions():
    model = bg.load(FIXTURES.parents[1] / "model" / "fixtures" / "v2_conventions.bgm")
    assert_allclose(
        model.predict(dataset("km\tid\n1.200\t1\n9.800\t2\n", like=model)).values, [0.5, 7.5], atol=0.01
    )


def test_a_month_is_a_date_but_not_for_a_model_that_learnt_it_as_a_category():
    text = "month,y\n2010-02,2011-11\n2010-04,2011-12\n"
    fresh, old = dataset(text, "y"), bg.load(FIXTURES / "release_1_months.bgm")
    assert_array_equal(fresh.matrix.values, fresh.schema.encode({"month": ["2010-02", "Apr 2010"]}).values)
    assert (fresh.schema.features[0].kind, fresh.labels.tolist()) == ("time", ["2011-11", "2011-12"])
    for rows in (fresh, dataset(text, like=old), dataset(text, "y", stream=True)):
        assert_allclose(old.predict(rows).values, [5, 9], atol=0.1)
    assert read_table("rows.csv")["month"].to_pylist() == ["2010-02", "2010-04"]  # as the gate reads it
    with warnings.catch_warnings(action="error"):
        seasons = dataset("s,y\n" + "2011-12,1\n" * 30 + "2012-13,0\n")
    assert seasons.schema.features[0].is_categorical


def test_release_1s_pickles_of_datasets_from_files_open():
    Path("rows.csv").write_text("code;x;y\n007;1,5;0\n7;2,5;1\n450;;1\n")
    pd.DataFrame({"x": [1.5, 2.5, None], "y": [0, 1, 1]}).to_parquet("rows.parquet")
    old = pickle.loads(pickle.dumps(pickle.loads((FIXTURES / "release_1_datasets.pkl").read_bytes())))
    schema = bg.Dataset({"code": ["007", "450", "7"], "x": [0.0] * 3}).schema
    expected = np.array([[0, 1.5], [2, 2.5], [1, np.nan]])
    assert_array_equal(schema.encode(old["csv"].take([2, 0])).values, expected[[2, 0]])
    assert_array_equal(schema.encode(old["streamed csv"]).values, expected[1:])
    assert_array_equal(old["streamed parquet"].matrix.values, expected[:, 1:])
    assert Schema.numeric(5).encode(old["libsvm"]).shape == (1, 5)


def test_typed_cells_are_never_parsed_again():
    book, day = openpyxl.Workbook(), dt.datetime(2024, 1, 2)
    rows = [
        ("1,5", 1.234, 1.234, day, 7),
        ("2,5", 2.125, "1.200,5", "31/01/2024", "a"),
        ("3", 3, "NA", day, "b"),
    ]
    for row in [tuple("abcde"), *rows]:
        book.active.append(row)
    book.save("rows.xlsx")
    assert list(read_table("rows.xlsx").to_pydict().values()) == [
        [1.5, 2.5, 3],
        [1.234, 2.125, 3],
        [1.234, 1200.5, None],
        [day, dt.datetime(2024, 1, 31), day],
        ["7", "a", "b"],
    ]
