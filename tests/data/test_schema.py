import datetime as dt
import json
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from boostgate import DataError, Dataset, ModelFileError
from boostgate.data.schema import Feature, Schema

nan = np.nan
NOON = dt.datetime(2024, 3, 1, 12, 0, 0, 123456)

LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
    "chunked arrow": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(1)),
    "dict": dict,
    "records": lambda columns: pa.table(columns).to_pylist(),
}

COLUMNS = {
    "floats": ([0.1, None, -np.inf], [0.1, nan, -np.inf]),
    "integers": ([2**40 + 1, None, -3], [2**40 + 1, nan, -3]),
    "booleans": ([True, None, False], [1, nan, 0]),
    "decimals": ([Decimal("1.10"), None, Decimal("-0.07")], [1.1, nan, -0.07]),
    "text": (["red", None, "blue"], [1, nan, 0]),
    "blank text": (["red", " ", ""], [0, nan, nan]),
    "dates": ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], [86400, nan, -86400]),
    "timestamps": ([NOON, None, NOON], [1709294400.123456, nan, 1709294400.123456]),
    "zoned": ([NOON.replace(tzinfo=dt.UTC), None, None], [1709294400.123456, nan, nan]),
    "durations": ([dt.timedelta(days=1, seconds=0.5), None, dt.timedelta(-1)], [86400.5, nan, -86400]),
    "times of day": ([dt.time(1, 0, 30), None, dt.time(0)], [3630, nan, 0]),
    "nothing": ([None, None, None], [nan, nan, nan]),
}


@pytest.fixture(params=LIBRARIES)
def table(request):
    return LIBRARIES[request.param]


def schema_of(data, **options):
    return Dataset(data, **options).schema


def test_every_type_of_column_gives_the_same_floats_in_every_library(table):
    columns = {name: values for name, (values, _) in COLUMNS.items()}
    expected = np.array([floats for _, floats in COLUMNS.values()]).T
    dataset = Dataset(table(columns))
    assert_array_equal(dataset.matrix.values, expected)
    assert dataset.schema == schema_of(columns)
    assert_array_equal(dataset.schema.encode(table(columns)).values, expected)


def test_a_row_is_encoded_as_in_a_batch():
    columns = {name: values for name, (values, _) in COLUMNS.items()}
    dataset, frame = Dataset(columns), pd.DataFrame(columns)
    for at, expected in enumerate(dataset.matrix.values):
        row = {name: values[at] for name, values in columns.items()}
        for form in (row, dict(reversed(row.items())) | {"extra": []}, list(row.values()), frame.iloc[at]):
            assert_array_equal(dataset.schema.encode_row(form), expected)


def test_columns_are_matched_by_name_and_extras_ignored(table):
    schema = schema_of({"a": [1], "b": [2], "my col": [3]})
    given = table({"MY_COL ": [30], "lists": [[1, 2]], "b": [20], "a": [10]})
    assert schema.encode(given).values.tolist() == [[10, 20, 30]]
    with pytest.raises(DataError, match="no feature column 'b'"):
        schema.encode(table({"a": [1], "my col": [3]}))


def test_names_that_differ_only_in_case_are_not_mixed_up():
    schema = schema_of({"x": [1], "X": [2]})
    assert schema.encode({"X": [2], "x": [1]}).values.tolist() == [[1, 2]]
    with pytest.raises(DataError, match="no feature column 'X'"):
        schema.encode({"x": [1], "y": [2]})


def test_repeated_names_are_refused_only_where_they_matter():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"])
    assert schema_of({"b": [0]}).encode(frame).values.tolist() == [[3]]
    for use in (Dataset, schema_of({"a": [0]}).encode):
        with pytest.raises(DataError, match="More than one column is named 'a'"):
            use(frame)


def test_without_names_columns_go_by_position():
    schema = schema_of({"size": [1.5], "colour": ["red"]})
    for rows in ([[2, "red"]], np.array([[2, "red"]], object), pd.DataFrame([[2, "red"]])):
        assert schema.encode(rows).values.tolist() == [[2, 0]]
    with pytest.raises(DataError, match="has 3 features, but the model expects 2"):
        schema.encode(np.zeros((1, 3)))
    numbered = pd.DataFrame([[1, 2]])
    assert schema_of(numbered).encode(numbered[[1, 0]]).values.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "column",
    [
        ["red", "amber", None],
        pd.Categorical(["red", "amber", None], categories=["zebra", "red", "amber"]),
        pl.Series(["red", "amber", None], dtype=pl.Categorical),
        pl.Series(["red", "amber", None], dtype=pl.Enum(["red", "amber"])),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (["red"], ["amber", None])]),
        pa.chunked_array(
            [pa.DictionaryArray.from_arrays(codes, ["red", "amber", None]) for codes in ([0], [1, 2])]
        ),
        np.array([b"red", b"amber", b""]),
    ],
)
def test_categories_are_matched_by_value_and_unseen_ones_are_missing(column):
    assert_array_equal(schema_of({"c": ["red", "blue"]}).encode({"c": column}).values[:, 0], [1, nan, nan])


def test_categories_survive_a_change_of_type_but_different_texts_stay_apart():
    numbers = schema_of({"c": [7, 12]}, categorical="c")
    assert_array_equal(numbers.encode({"c": ["12", "7.0", "x"]}).values[:, 0], [1, 0, nan])
    assert_array_equal(numbers.encode(np.array([[12.0], [nan], [7.5]])).values[:, 0], [1, nan, nan])
    codes = schema_of({"c": ["007", "12"]})
    assert_array_equal(codes.encode({"c": [7, 12]}).values[:, 0], [0, 1])
    assert_array_equal(codes.encode({"c": ["7", " 007"]}).values[:, 0], [nan, 0])
    assert np.isnan(schema_of({"c": ["007", "07"]}).encode({"c": [7]}).values).all()


def test_an_interval_is_found_with_or_without_decimals():
    frame = pd.DataFrame({"bin": pd.cut([3, 7, nan], [2, 5, 10])})
    assert schema_of(frame).encode_row({"bin": pd.Interval(5.0, 10.0)}) == 1


def test_large_ids_stay_distinct_categories():
    ids = pd.array([2**60, 2**60 + 1, None], dtype="Int64")
    assert_array_equal(Dataset({"id": ids}, categorical="id").matrix.values[:, 0], [0, 1, nan])


def test_unused_levels_of_a_frame_are_no_categories():
    column = pd.Categorical(["b"] * 3000 + ["a"], categories=["z", "b", "a"])
    assert schema_of({"c": column}).features[0].categories == ("a", "b")


def test_what_else_pandas_holds():
    frame = pd.DataFrame(
        {
            "bins": pd.cut([1, 9], [0, 5, 10]),
            "month": pd.period_range("1970-01", periods=2, freq="M"),
            "sparse": pd.arrays.SparseArray([0.0, 2.5], fill_value=0),
            "tokyo": pd.to_datetime([0, 1], unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "mixed": [3, "three"],
        }
    )
    assert Dataset(frame).matrix.values.tolist() == [[0, 0, 0, 0, 0], [1, 31 * 86400, 2.5, 1, 1]]


@pytest.mark.parametrize("values", [[[1], [2]], [{"a": 1}, {"a": 2}], [1j, 2j], [object(), object()]])
def test_values_that_are_not_features_are_refused_by_column(values):
    for frame in (pd.DataFrame({"odd": values}), {"odd": values}):
        with pytest.raises(DataError, match="Column 'odd'"):
            Dataset(frame)


def test_the_wrong_kind_of_value_is_refused():
    schema = schema_of({"n": [1.0], "t": [NOON]})
    assert schema.encode({"n": ["2.5"], "t": ["1970-01-02"]}).values.tolist() == [[2.5, 86400]]
    with pytest.raises(DataError, match="Column 'n': row 1 holds 'tall'"):
        schema.encode({"n": ["1", "tall"], "t": [NOON, NOON]})
    with pytest.raises(DataError, match="Column 't': it holds numbers"):
        schema.encode({"n": [1], "t": [45000]})
    with pytest.raises(DataError, match=r"Column 'n': .*'tall'"):
        schema.encode_row({"n": "tall", "t": NOON})


@given(st.integers(-(2**40), 2**41))
def test_an_instant_is_one_float_in_every_unit(milliseconds):
    instant = np.array([milliseconds], "M8[ms]")
    forms = [instant.astype(f"M8[{unit}]") for unit in ("ms", "us", "ns")] + [instant.tolist()]
    assert len({Dataset({"t": form}).matrix.values.item() for form in forms}) == 1


@pytest.mark.parametrize(
    ("last", "dtype"), [(0.5, np.float32), (2**24, np.float32), (0.1, np.float64), (2**24 + 1, np.float64)]
)
def test_a_frame_is_float32_only_where_that_loses_nothing(last, dtype):
    values = Dataset(pd.DataFrame({"x": [1] * 99 + [last], "c": "a"})).matrix.values
    assert (values.dtype, values.flags.f_contiguous, float(values[-1, 0])) == (dtype, True, last)


def test_arrays_of_any_layout():
    base = np.arange(24.0).reshape(6, 4)
    for array in (
        base[::2, ::-1],
        base.astype(">f4"),
        base.astype(np.int8),
        base.astype(np.float16),
        base > 5,
    ):
        values = Dataset(array).matrix.values
        assert values.flags.forc
        assert values.dtype in (np.float32, np.float64)
        assert_array_equal(values, array)
    assert_array_equal(Dataset(np.ma.masked_equal([[1, 2]], 2)).matrix.values, [[1, nan]])
    assert schema_of(np.array([(1, "a")], [("n", "i4"), ("c", "U1")])).n_categories.tolist() == [-1, 1]


def test_a_damaged_sparse_matrix_is_refused():
    matrix = sp.csr_matrix(np.eye(3))
    matrix.indices[1] = 99
    with pytest.raises(DataError, match="damaged"):
        Dataset(matrix)


def test_extending_keeps_old_codes():
    extended = schema_of({"c": ["m", "z"], "n": [1, 2]}).extended(schema_of({"n": [1, 2], "c": ["a", "z"]}))
    assert extended.features == (Feature("c", "category", ("m", "z", "a")), Feature("n"))


def test_a_schema_survives_json_and_pickle():
    schema = schema_of({"c": [1, 2.5, "x"], "b": [True, False, True], "t": [NOON] * 3}, categorical="b")
    schema.encode_row({"c": 1, "b": True, "t": NOON})
    assert Schema.from_json(json.loads(json.dumps(schema.to_json()))) == schema
    assert pickle.loads(pickle.dumps(schema)) == schema


@pytest.mark.parametrize(
    "features",
    [
        [],
        [{"name": 1, "kind": "number"}],
        [{"name": "a", "kind": "vector"}],
        [{"name": "a", "kind": "number"}] * 2,
        [{"name": "a", "kind": "category", "categories": ["x", "x"]}],
        [{"name": "a", "kind": "category", "categories": [[1]]}],
        [{"name": "a", "kind": "category", "categories": [nan]}],
    ],
)
def test_a_damaged_schema_is_refused(features):
    with pytest.raises(ModelFileError):
        Schema.from_json({"named": True, "features": features})


@pytest.mark.parametrize("rows", [[2999], [7, 3000, 7, 3001, 0], [3001], []])
def test_a_few_rows_of_a_frame_with_many_levels_encode_as_in_the_whole(rows):
    frame = pd.DataFrame({"town": pd.Categorical([*(f"t{at}" for at in range(3000)), "unseen", None])})
    schema = schema_of(pd.concat([frame[:3000]] * 2))
    assert_array_equal(schema.encode(frame.iloc[rows]).values, schema.encode(frame).values[rows])


def test_a_column_of_unseen_categories_is_pointed_out():
    values = ["M2M", "M2M", "Monthly"]
    schema = Dataset({"plan": ["Monthly", "Yearly"]}).schema
    with pytest.warns(UserWarning, match="'plan' has mostly categories that training never saw"):
        schema.encode({"plan": values})
    with pytest.warns(UserWarning, match="'plan' has a new category"):
        schema.encode_row({"plan": values[0]})


def test_a_few_new_categories_and_gaps_are_no_fault():
    schema = Dataset({"plan": ["Monthly", "Yearly"]}).schema
    with warnings.catch_warnings(action="error"):
        schema.encode({"plan": ["Weekly", "Monthly", "Yearly", None, "NA", "NA", "NA"]})
        schema.encode_row({"plan": None})


@pytest.mark.parametrize(
    "make", [np.array, lambda rows: np.array(rows, np.uint64), lambda rows: [[*r, 0.5] for r in rows]]
)
def test_huge_integers_stay_distinct_categories(make):
    rows = make([[2**60 + 1], [2**60], [2**60 + 2]])
    dataset = Dataset(rows, categorical=[0])
    assert dataset.schema.encode(rows).values[:, 0].tolist() == [1, 0, 2]
    assert dataset.schema.encode_row(rows[0])[0] == 1


def test_huge_integers_find_the_floats_that_release_1_made_of_them():
    schema = Dataset(np.array([[2.0**60], [2.0**61]]), categorical=[0]).schema
    assert schema.encode(np.array([[2**61 + 1], [2**60 + 1]])).values.tolist() == [[1], [0]]


def test_an_ordered_category_keeps_its_order(tmp_path):
    order = ["low", "unused", "medium", "high"]
    frame = pd.DataFrame({"band": pd.Categorical(["high", "high", "low", "medium"], order, ordered=True)})
    frame.to_parquet(path := tmp_path / "rows.parquet", row_group_size=2)
    enum = pl.DataFrame({"band": pl.Series(frame.band.tolist(), dtype=pl.Enum(order))})
    for dataset in (
        Dataset(frame),
        Dataset(enum),
        Dataset.from_file(path),
        Dataset.from_file(path, stream=True),
    ):
        (band,) = Schema.from_json(dataset.schema.to_json()).features
        assert (band.categories, band.order, band.is_ordered) == (
            ("low", "medium", "high"),
            tuple(order),
            True,
        )
        assert dataset.subset(np.array([0, 2])).schema.features[0].categories == ("low", "high")
    assert not dataset.schema.extended(Dataset({"band": ["unused"]}).schema).features[0].is_ordered
