"""Counters, spellings and classes: what is told from the values of training data."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import boostgate as bg
from boostgate.data.frames import take_in
from boostgate.data.inference import Tally
from boostgate.data.labels import distinct_of, encode_labels, find_classes
from boostgate.data.schema import Schema
from boostgate.data.spelling import in_miniature
from boostgate.sklearn import BoostgateRegressor
from boostgate.training.task import infer_objective

pytestmark = pytest.mark.filterwarnings("ignore::boostgate.data.messages.DataWarning")

X = np.random.default_rng(0).normal(size=60)
SHUFFLED = np.random.default_rng(1).permutation(80)[:60]


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("Unnamed: 0", np.arange(60), False),
        ("Unnamed: 0", np.arange(60) % 30, False),
        ("", SHUFFLED, False),
        ("index", SHUFFLED, False),
        ("ID", np.arange(1001.0, 1061), False),
        ("id", SHUFFLED.astype(str), False),
        ("id", np.arange(60) // 3, True),
        ("id", np.arange(60) % 30, True),
        ("index", X, True),
        ("index", 4000 + 17 * SHUFFLED, True),
        ("day", np.arange(60), True),
    ],
)
def test_a_counter_of_rows_is_no_feature(tmp_path, name, values, is_feature):
    frame = pd.DataFrame({name: values, "x": X})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    for data in (bg.Dataset(frame), bg.Dataset.from_file(path), bg.Dataset.from_file(path, stream=True)):
        assert data.n_features == 1 + is_feature
        assert_array_equal(data.matrix.values[:, -1], X)


def test_an_estimator_keeps_the_counters_place_and_learns_nothing_from_it():
    frame = pd.DataFrame({"id": np.arange(60), "x": X})
    estimator = BoostgateRegressor(n_estimators=5, min_child_samples=2).fit(frame, np.arange(60) + 9 * X)
    assert estimator.feature_importances_.tolist() == [0, pytest.approx(estimator.feature_importances_.sum())]
    assert_array_equal(estimator.predict(frame.to_numpy()), estimator.predict(frame.assign(id=7)))


def test_a_counter_can_still_be_named_and_is_kept_for_a_model_that_has_it():
    frame = pd.DataFrame({"id": np.arange(60), "x": X})
    assert bg.Dataset(frame, categorical="id").n_features == bg.Dataset(frame.to_numpy()).n_features == 2
    assert bg.Dataset(frame, group="id").groups.tolist() == list(range(60))
    first = bg.train(bg.Dataset(frame.assign(id=frame.id // 2), X), n_rounds=2)
    assert first.predict(bg.Dataset(frame).take([5, 1])) == first.predict(frame.iloc[[5, 1]])
    assert bg.train(bg.Dataset(frame, X), init_model=first, n_rounds=2).feature_names == ("id", "x")


@pytest.mark.parametrize(
    "typed", ["new york", "NEW YORK", "New\xa0York", " New  York\u200b", "new\u3000york"]
)
def test_another_spelling_finds_its_category_but_not_in_an_older_model(typed):
    schema = Schema.from_json(bg.Dataset({"city": ["Boston", "New York"]}).schema.to_json())
    assert schema.encode({"city": [typed]}).values[0, 0] == schema.encode_row([typed])[0] == 1
    older = Schema((dataclasses.replace(schema.features[0], folds=False),))
    with pytest.warns(UserWarning, match="spell it as in training"):
        assert np.isnan(older.encode({"city": [typed]}).values[0, 0])


@pytest.mark.parametrize(
    ("counts", "categories", "classes"),
    [
        ({"DE": 50, "de": 2, "FR": 9}, ("DE", "FR"), ("DE", "FR")),
        ({"a b": 9, "a\xa0b": 9, "c ": 9, "c": 1}, ("a b", "c "), ("a b", "c ")),
        ({"AA": 9, "Aa": 20, "aa": 9}, ("AA", "Aa", "aa"), ("AA", "Aa", "aa")),
        ({"Yes": 60, "yes": 50, "no": 60, "No": 50}, ("No", "Yes", "no", "yes"), ("no", "Yes")),
        ({"aB3x": 3, "Ab3X": 3}, ("Ab3X", "aB3x"), ("Ab3X", "aB3x")),
    ],
)
def test_spellings_are_one_value_unless_they_are_clearly_different(counts, categories, classes):
    values = np.repeat(np.array(list(counts), object), list(counts.values()))
    data = bg.Dataset({"c": values})
    assert data.schema.features[0].categories == categories
    assert not np.isnan(data.matrix.values).any()
    assert find_classes(values) == classes
    assert set(encode_labels(values, classes)) == set(range(len(classes)))


@given(
    st.dictionaries(
        st.sampled_from(["Yes", "yes", "yes ", "no", "No", "a", "A"]), st.integers(1, 90), min_size=1
    )
)
def test_a_miniature_of_the_labels_has_their_classes(counts):
    assert find_classes(np.array(in_miniature(counts), object)) == distinct_of(counts)


def test_no_spelling_outlives_its_category():
    (feature,) = bg.Dataset({"c": ["Ann"] * 9 + ["ann", "Bob"]}).schema.features
    assert (feature.spellings, feature.keeping(["Bob"]).spellings) == (("ann",), ())


def test_codes_in_place_of_categories_are_refused():
    with pytest.raises(bg.DataError, match="Column 'plan': it holds numbers, but held text"):
        bg.Dataset({"plan": ["Monthly", "Yearly"]}).schema.encode({"plan": [0, 1]})


@given(
    st.sampled_from(
        [["a", "A", "a ", "é", None], ["1", "2.5", "unknown", None], ["2024-01-31", "2024-02"]]
    ).flatmap(
        lambda values: st.lists(
            st.lists(st.sampled_from(values), min_size=1, max_size=6), min_size=1, max_size=4
        )
    )
)
def test_the_tallies_of_parts_give_the_schema_of_the_whole(parts):
    whole = bg.Dataset({"c": [value for part in parts for value in part]}).schema
    assert Tally.merged(Tally.of(take_in({"c": part}), ()) for part in parts).schema() == whole
    assert Tally.merged(bg.Dataset({"c": part}).tally() for part in parts).schema() == whole


def test_the_type_of_a_target_tells_classes_from_amounts(tmp_path):
    codes = np.arange(60) % 15
    frame = pd.DataFrame({"x": X, "y": pd.Categorical(codes)})
    frame.to_parquet(path := tmp_path / "t.parquet")
    for data in (
        bg.Dataset(frame, "y"),
        bg.Dataset(X[:, None], frame.y),
        bg.Dataset(frame.assign(y=codes), "y", categorical="y"),
        bg.Dataset(X[:, None], codes.astype(str)),
        bg.Dataset.from_file(path, "y"),
        bg.Dataset.from_file(path, "y", stream=True),
    ):
        assert infer_objective(data.take(np.arange(50))) == "softmax"
    assert infer_objective(bg.Dataset(X[:, None], X.round(2).astype(str))) == "squared"


def test_the_target_among_the_features_is_refused():
    frame = pd.DataFrame({"x": X, "y": X**2})
    with pytest.raises(bg.DataError, match="'y' is the target"):
        bg.Dataset(frame, frame.y)
