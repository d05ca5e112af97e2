import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import boostgate as bg
from boostgate.data.copies import copy_groups, fingerprints
from boostgate.data.matrix import DenseMatrix
from boostgate.data.streamed import StreamedMatrix


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def groups(X, y=None, **options):
    found = copy_groups(fingerprints(bg.Dataset(X).matrix, y), **options)
    return np.arange(X.shape[0]) if found is None else found


def firsts(owners):
    _, first, inverse = np.unique(owners, return_index=True, return_inverse=True)
    return first[inverse]


def tied_share(found):
    return np.mean(found != np.arange(len(found)))


@given(st.integers(3, 40), st.integers(100, 400), st.integers(0, 2**32))
def test_copies_of_measurements_are_found_wherever_they_stand(n_columns, n_rows, seed):
    rng = np.random.default_rng(seed)
    owners = rng.integers(n_rows, size=n_rows)
    np.testing.assert_array_equal(groups(rng.normal(size=(n_rows, n_columns))[owners]), firsts(owners))


@pytest.mark.parametrize(("n_levels", "n_columns"), [(2, 3), (2, 10), (5, 4), (3, 7), (30, 2)])
def test_equal_rows_of_coarse_columns_are_coincidences(rng, n_levels, n_columns):
    X = rng.integers(n_levels, size=(3000, n_columns))
    assert pd.DataFrame(X).duplicated().mean() > 0.3
    assert tied_share(groups(X, rng.integers(2, size=3000))) < 0.01


def test_one_hot_blocks_count_as_the_columns_they_stand_for(rng):
    codes = pd.DataFrame(rng.integers([12, 8, 6, 3], size=(4000, 4))).astype("category")
    assert tied_share(groups(pd.get_dummies(codes).to_numpy(float), rng.integers(2, size=4000))) < 0.01


@pytest.mark.parametrize("n_postcodes", [50, 400, 1500])
def test_a_postcode_explains_its_city_and_state(rng, n_postcodes):
    postcode = rng.integers(n_postcodes, size=4000)
    X = np.c_[postcode, postcode // 7, postcode // 40, rng.integers(2, size=4000)]
    assert tied_share(groups(X, rng.integers(2, size=4000))) < 0.01


def test_a_shop_with_many_rows_is_a_level(rng):
    shop = rng.integers(60, size=6000)
    assert tied_share(groups(np.c_[rng.normal(size=(60, 6))[shop], rng.normal(size=(6000, 2))])) == 0


@pytest.mark.parametrize(("n_own", "n_changing", "n_visits"), [(3, 1, 5), (6, 1, 3), (5, 5, 12), (30, 3, 2)])
def test_a_customers_visits_are_one_group(rng, n_own, n_changing, n_visits):
    who = rng.permutation(np.arange(600).repeat(n_visits))
    X = np.c_[rng.normal(size=(600, n_own))[who], rng.normal(size=(len(who), n_changing))]
    X = X[:, rng.permutation(X.shape[1])]
    assert np.mean(groups(X, rng.integers(2, size=600)[who]) == firsts(who)) > 0.99
    assert tied_share(groups(X, near=False)) < 0.002  # two prints can collide


def test_customers_are_known_by_many_coarse_columns(rng):
    who = rng.permutation(np.arange(600).repeat(4))
    X = np.c_[rng.integers(10, size=(600, 12))[who], rng.normal(size=len(who))]
    assert np.mean(groups(X) == firsts(who)) > 0.97


def test_copies_that_each_lack_another_value(rng):
    X = np.tile(rng.normal(size=(500, 8)), (2, 1))
    X[np.arange(500, 1000), rng.integers(8, size=500)] = np.nan
    np.testing.assert_array_equal(groups(X), np.arange(1000) % 500)


def test_rows_that_each_resemble_the_last_do_not_chain(rng):
    X = np.tile(rng.normal(size=8), (3000, 1))
    for row in range(1, 3000):
        X[row:, row % 8] = rng.normal()
    assert np.bincount(groups(X)).max() <= 40


def test_a_default_that_many_rows_have_is_no_group(rng):
    X = rng.normal(size=(2000, 12)) * (rng.random((2000, 1)) < 0.7)
    assert tied_share(groups(X)) == 0


def test_the_layout_of_the_rows_does_not_matter(rng):
    X = (rng.normal(size=(300, 40)) * (rng.random((300, 40)) < 0.3)).astype(np.float32)
    batches = StreamedMatrix(X.shape, lambda: (DenseMatrix(part) for part in np.split(X, [7, 200])))
    others = np.asfortranarray(X, np.float64), scipy.sparse.csr_array(X)
    for matrix in (batches, *(bg.Dataset(each).matrix for each in others)):
        np.testing.assert_array_equal(fingerprints(matrix), fingerprints(DenseMatrix(X)))


def test_in_a_table_given_twice_the_ordinary_rows_are_copies_too(rng):
    X = rng.geometric(0.6, size=(1500, 9))
    found = groups(np.tile(X, (2, 1)))
    assert np.mean(found[:1500] == found[1500:]) > 0.99
    assert tied_share(groups(X)) < 0.02


def test_a_large_table_with_few_customers_is_searched_whole(rng):
    who = np.r_[:69_000, :1000]
    X = np.c_[rng.normal(size=(69_000, 6))[who], rng.normal(size=70_000)]
    assert np.mean(groups(X)[69_000:] == who[69_000:]) > 0.99
