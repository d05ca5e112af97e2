"""Rows on their way to a model: nothing lost, and the same types in every batch."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.models.utils import _enforce_schema
from mlflow.types.schema import Array, ColSpec, Object, Property, Schema, TensorSpec

from boostgate.replay.runner.replayer import narrow_down
from boostgate.replay.sources.base import CastError, InputLayout
from boostgate.replay.sources.frames import model_input, plain_values

NOON = datetime.datetime(2020, 1, 2, 12)


def cast(column, declared):
    """What the model sees, after MLflow's own check."""
    signature = Schema([ColSpec(declared, "x")])
    frame = model_input(pa.record_batch({"x": column}), signature, InputLayout())
    return _enforce_schema(frame, signature)["x"].tolist()


@pytest.mark.parametrize(
    ("column", "declared", "expected"),
    [
        ([1, 2**53, 2**60], "double", [1, 2**53, 2**60]),
        ([1, None], "double", [1, np.nan]),
        ([1.0, -2.0], "long", [1, -2]),
        ([1, 2**31 - 1], "integer", [1, 2**31 - 1]),
        ([0.5, 0.1, np.nan, np.inf], "float", np.float32([0.5, 0.1, np.nan, np.inf]).tolist()),
        ([0, 1], "boolean", [False, True]),
        ([True, False], "long", [1, 0]),
        ([Decimal("0.1")], "double", [0.1]),
        ([7], "string", ["7"]),
        (["7"], "long", [7]),
        (pa.array(["b", "a"]).dictionary_encode(), "string", ["b", "a"]),
        ([NOON], "datetime", [NOON]),
        (["2020-01-02 12:00"], "datetime", [NOON]),
        ([None, None], "double", [np.nan, np.nan]),
        ([[1, 2], []], Array("double"), [[1.0, 2.0], []]),
        ([[1, 2], []], Array("integer"), [[1, 2], []]),
        ([[{"n": 1, "extra": "e"}], []], Array(Object([Property("n", "integer")])), [[{"n": 1}], []]),
    ],
)
def test_a_lossless_cast_passes_mlflows_check(column, declared, expected):
    np.testing.assert_equal(cast(column, declared), expected)


@pytest.mark.parametrize(
    ("column", "declared", "row"),
    [
        ([1, 2**53 + 1], "double", 1),
        ([1.0, 2.0, 2.5], "long", 2),
        ([1.0, np.nan], "long", 1),
        ([1, None, 3], "long", 1),
        ([2**31, 1], "integer", 0),
        ([0.5, 1 / 3], "float", 1),
        ([1e300], "float", 0),
        ([0, 1, 2], "boolean", 2),
        (["1", "one"], "double", 1),
        ([1.5], "string", None),
        ([NOON], "double", None),
        (pa.array([NOON], pa.timestamp("s", "Asia/Tokyo")), "datetime", None),
        ([[1.0], [], [2.0, 2.5]], Array("long"), 2),
        ([1], Array("long"), None),
        ([{"a": 1}], Object([Property("b", "long")]), None),
    ],
)
def test_a_lossy_cast_names_the_column_and_the_row(column, declared, row):
    with pytest.raises(CastError) as error:
        cast(column, declared)
    assert (error.value.column, error.value.row) == ("x", row)


def test_types_do_not_depend_on_the_values_in_a_batch():
    rows = pa.record_batch({"n": [1, None], "b": [True, None], "c": ["z", None]})
    layout = InputLayout({"c": pa.array(["a", "z"])}, frozenset("nb"))
    first, second = (model_input(rows[at : at + 1], None, layout) for at in (0, 1))
    assert first.dtypes.tolist() == second.dtypes.tolist()
    assert (first["c"].cat.codes[0], second["c"].cat.codes[0]) == (1, -1)


def test_tensor_signatures_get_arrays():
    rows = pa.record_batch({"a": [1, 2], "b": [0.5, 1.5], "v": [[1, 2], [3, 4]]})
    flat = Schema([TensorSpec(np.dtype("float32"), (-1, 2))])
    assert _enforce_schema(model_input(rows.select(["a", "b"]), flat, InputLayout()), flat).tolist() == [
        [1, 0.5],
        [2, 1.5],
    ]
    named = Schema([TensorSpec(np.dtype("int32"), (-1, 2), "v"), TensorSpec(np.dtype("float64"), (-1,), "a")])
    tensors = _enforce_schema(model_input(rows, named, InputLayout()), named)
    assert (tensors["v"].tolist(), tensors["a"].tolist()) == ([[1, 2], [3, 4]], [1, 2])
    with pytest.raises(CastError, match="2 unnamed inputs, and the data has 1"):
        model_input(rows.select(["a"]), flat, InputLayout())


ITEM = st.none() | st.fixed_dictionaries(
    {
        "name": st.none() | st.text(max_size=3),
        "n": st.none() | st.integers(-(2**63), 2**63 - 1),
        "ok": st.booleans(),
    }
)
ITEM_TYPE = pa.struct({"name": pa.string(), "n": pa.int64(), "ok": pa.bool_()})


@given(
    st.lists(st.none() | st.fixed_dictionaries({"items": st.none() | st.lists(ITEM, max_size=3)})),
    st.integers(0, 3),
)
def test_nested_values_are_arrows_own(values, skipped):
    column = pa.array(values, pa.struct({"items": pa.list_(ITEM_TYPE)}))[skipped:]
    assert plain_values(column) == column.to_pylist() == values[skipped:]


@given(st.sets(st.integers(100, 4_099), min_size=1, max_size=3))
def test_narrowing_finds_every_bad_row(bad):
    text = narrow_down(lambda start, stop: any(start <= row < stop for row in bad), 100, 4_100)
    assert [int(word.strip(",")) for word in text.split() if word[0].isdigit()] == sorted(bad)


def test_narrowing_gives_a_range_when_no_row_fails_alone():
    assert narrow_down(lambda start, stop: start <= 5 and stop > 6, 0, 16) == "rows 4 to 7"
    assert narrow_down(lambda start, stop: True, 0, 16) == "rows 0, 1, 2, 3, 4 and perhaps others"
