import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import boostgate as bg
from boostgate import DataError, Dataset
from boostgate.data.messages import DataWarning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(X, y, **special):
    return bg.train(Dataset(X, y, **special), "squared", n_rounds=8, booster=bg.GBTree(min_samples_leaf=2))


def test_float_arrays_are_neither_copied_nor_changed(rng):
    X, y, weight = rng.random((50, 3), np.float32), rng.random(50), rng.random(50)
    for array in (X, np.asfortranarray(X)):
        dataset = Dataset(array, y, weight)
        assert dataset.matrix.values is array
        assert np.shares_memory(dataset.labels, y)
        assert np.shares_memory(dataset.weights, weight)
        assert array.flags.writeable


def test_special_columns_by_name_are_not_features():
    frame = pl.DataFrame(
        {"x": [1, 2], "y": ["b", "a"], "w": [1, 3], "q": ["z", "k"], "o": [0.5, 1], "id": [8, 9]}
    )
    dataset = Dataset(frame, "Y", weight="w", group="q", offset="o", drop="id")
    assert dataset.feature_names == ("x",)
    assert (dataset.target_name, dataset.offset_name) == ("y", "o")
    assert dataset.labels.tolist() == ["b", "a"]
    assert dataset.groups.tolist() == [1, 0]
    assert dataset.weights.tolist() == [1, 3]
    assert Dataset(frame, ["x", "w", "o"]).labels.tolist() == [[1, 1, 0.5], [2, 3, 1]]


def test_a_column_of_labels_keeps_its_integers():
    for y in ([[1], [2]], np.array([[1], [2]])):
        assert repr(Dataset(np.eye(2), y).labels.tolist()) == "[1, 2]"


def test_a_peers_keyword_is_refused_with_ours():
    with pytest.raises(bg.ParameterError, match="calls it 'y'"):
        Dataset(np.eye(2), label=[0, 1])


def test_a_computed_offset_is_not_taken_for_the_column_that_it_came_from():
    frame = pd.DataFrame({"exposure": [1.0, 2.0]})
    assert Dataset(frame, [0, 1], offset=np.log(frame.exposure)).offset_name is None


@pytest.mark.parametrize("gap", [np.nan, np.inf, None, pd.NA])
@pytest.mark.parametrize("container", [list, pd.Series, lambda values: np.array(values, object)])
def test_missing_labels_are_named_by_row(gap, container):
    labels = [gap if row in (3, 7) else 1.0 for row in range(10)]
    with pytest.raises(DataError, match="rows 3 and 7"):
        Dataset(np.zeros((10, 1)), container(labels))


@pytest.mark.parametrize(
    ("special", "message"),
    [
        ({"y": ["a", None, "b"]}, "missing or not finite in row 1"),
        ({"y": [1, 2]}, "2 values, but the data has 3 rows"),
        ({"y": 5}, "one value for each row"),
        ({"weight": [1, -1, 1]}, "negative in row 1"),
        ({"weight": [1, 1, "heavy"]}, "row 2 holds 'heavy'"),
        ({"offset": [0, 0, -np.inf]}, "not finite in row 2"),
        ({"group": [2, 1]}, "sizes of the queries"),
        ({"group": ["a", None, "a"]}, "missing in row 1"),
        ({"categorical": [4]}, "no categorical column at position 4"),
    ],
)
def test_bad_special_columns(special, message):
    with pytest.raises(DataError, match=message):
        Dataset(np.zeros((3, 2)), **special)


@pytest.mark.parametrize("X", [np.zeros(3), np.zeros((3, 0)), "data.csv", None, [[1, 2], [3]], {"a": 1}])
def test_what_is_not_a_table_is_refused(X):
    with pytest.raises(DataError):
        Dataset(X)


def test_rows_of_weight_zero_leave_no_trace(rng):
    frame = pd.DataFrame({"x": rng.normal(size=200), "c": rng.choice(["b", "c"], 200)})
    y = frame.x + (frame.c == "b") + rng.normal(size=200)
    frame.loc[:19] = [1000.0, "a"]
    weighted, dropped = fit(frame, y, weight=np.arange(200) >= 20), fit(frame[20:], y[20:])
    assert weighted.core.schema == dropped.core.schema
    assert_array_equal(weighted.predict(frame).values, dropped.predict(frame).values)


def test_sparse_and_dense_copies_give_one_model(rng):
    dense = rng.normal(size=(200, 3)) * (rng.random((200, 3)) < 0.5)
    y = dense.sum(axis=1) + (dense[:, 0] == 0)
    rows, columns = np.indices(dense.shape).reshape(2, -1)
    stored_zeros = sp.csr_matrix((dense.ravel(), (rows, columns)))
    halves = sp.coo_array((np.tile(dense.ravel() / 2, 2), (np.tile(rows, 2), np.tile(columns, 2))))
    forms = [dense, sp.csr_matrix(dense), stored_zeros, sp.csc_array(dense), halves]
    expected = fit(dense, y).predict(dense).values
    for model in (fit(X, y) for X in forms):
        for X in forms:
            assert_array_equal(model.predict(X).values, expected)
    assert stored_zeros.nnz == 600


def test_a_model_goes_by_names_and_values(rng):
    frame = pd.DataFrame({"a": rng.random(90), "b": rng.random(90), "c": ["blue", "red", None] * 30})
    model = fit(frame, np.tile([0.0, 5.0, 9.0], 30) + frame.a)
    expected = model.predict(frame).values
    assert_array_equal(model.predict(frame[["c", "b", "a"]]).values, expected)
    red, missing = frame[1:2], frame[2:3]
    assert model.predict(red.astype({"c": "category"})).values == expected[1] != expected[0]
    for stranger in ("amber", "green", "zebra", None):
        assert model.predict(missing.assign(c=stranger)).values == expected[2]


def test_a_null_category_can_be_learnt():
    frame = pd.DataFrame({"c": (["a", "b", None] * 34)[:100]})
    labels = ([0, 0, 1] * 34)[:100]
    assert bg.train(Dataset(frame, labels), "logistic", n_rounds=60).predict_labels(frame).tolist() == labels


def test_an_eval_set_is_encoded_again_by_the_training_schema():
    schema = Dataset({"c": ["a", "b", "c"], "n": [1, 2, 3]}).schema
    valid = Dataset({"n": [7, 8, 9], "c": ["c", "new", "b"]}).take([2, 1, 0])
    assert_array_equal(schema.encode(valid).values, [[1, 9], [np.nan, 8], [2, 7]])


def test_a_hundred_thousand_categories_train_and_more_than_the_limit_do_not(monkeypatch):
    ids = np.arange(100_000).repeat(2)[:, None]
    model = bg.train(Dataset(ids, ids[:, 0] % 7 * 1.0, categorical=[0]), "squared", n_rounds=1)
    assert np.isfinite(model.predict(np.array([[5], [-1]])).values).all()
    monkeypatch.setattr("boostgate.data.feature.MAX_CATEGORIES", 10)
    with pytest.raises(DataError, match="11 categories, and the limit is 10"):
        Dataset(np.arange(11)[:, None], categorical=[0])


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("row", lambda y: np.arange(100), "looks like an id"),
        ("customer_id", lambda y: np.arange(100) * 37 % 101, "looks like an id"),
        ("code", lambda y: [f"k{row}" for row in range(100)], "looks like an id"),
        ("signup_date", lambda y: 45_000 + np.arange(100) // 3, "serial numbers of dates"),
        ("joined", lambda y: 45_000 + np.arange(100) // 3, "serial numbers of dates"),
        ("copy", lambda y: y, "equals the target"),
        ("renamed", lambda y: np.where(y, "no", "yes"), "equals the target"),
    ],
)
def test_suspect_columns_get_a_warning(rng, name, make, message):
    y = rng.integers(2, size=100)
    with pytest.warns(DataWarning, match=f"{name}.*{message}") as caught:
        Dataset({name: make(y), "x": rng.random(100)}, y)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_quantity_that_equals_the_target_gets_a_warning(rng):
    X = rng.random((100, 3))
    with pytest.warns(DataWarning, match="'f1' equals the target"):
        Dataset(X, X[:, 1])


def test_ordinary_columns_get_no_warning(rng):
    columns = {
        "x": rng.random(100),
        "paid": rng.permutation(100),
        "same": np.ones(100),
        "flag": rng.random(100) < 0.5,
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for y in (rng.random(100), np.arange(100) >= 50, np.zeros(100)):
            Dataset(columns, y)
    assert not caught


def test_a_stray_word_among_numbers_in_a_frame_is_refused():
    with pytest.raises(DataError, match="holds 'ask', which is not a number"):
        Dataset(pd.DataFrame({"price": [*np.arange(50) / 2, "ask"]}))
