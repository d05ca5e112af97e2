import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from boostgate.data.matrix import DenseMatrix, SparseMatrix
from boostgate.data.streamed import StreamedMatrix
from boostgate.tree.binning.columns import bin_matrix
from boostgate.tree.binning.cuts import count_values, find_bins, sample_rows


def binned(x, max_bins):
    matrix = DenseMatrix(x[:, None])
    binning = find_bins(matrix, np.array([-1]), max_bins, 1)
    columns = bin_matrix(matrix, binning, 1)
    return binning.table, np.concatenate([*columns.bytes, *columns.wide])


@given(
    x=arrays(float, st.integers(1, 400), elements=st.floats()), max_bins=st.sampled_from([2, 5, 40, 255, 400])
)
def test_bins_agree_with_searchsorted(x, max_bins):
    cuts, bins = binned(x, max_bins)
    assert len(cuts) < max_bins
    assert np.all(cuts[1:] > cuts[:-1])
    np.testing.assert_array_equal(bins, np.where(np.isnan(x), 0, 1 + np.searchsorted(cuts, x)))
    distinct = np.unique(x[~np.isnan(x)])
    if len(distinct) <= max_bins:
        assert len(set(bins) - {0}) == len(distinct)


def test_a_common_value_has_its_own_bin_and_the_rest_share_evenly():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000) * (rng.random(20_000) < 0.5)
    _, bins = binned(x, 101)
    assert set(bins[x == 0]).isdisjoint(bins[x != 0])
    assert len(set(bins)) == 101
    assert np.bincount(bins[x != 0]).max() < 110


def test_the_sample_does_not_depend_on_how_rows_are_divided():
    n = 400_000
    parts = [
        start + sample_rows(start, stop, n) for start, stop in [(0, 7), (7, 7), (7, 300_001), (300_001, n)]
    ]
    np.testing.assert_array_equal(np.concatenate(parts), sample_rows(0, n, n))


@pytest.mark.parametrize("form", ["dense", "sparse", "streamed"])
def test_a_census_gives_the_bins_of_all_rows_where_the_sample_misses_values(form):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.zeros(900), rng.choice([0, 2, np.nan], 900), np.arange(900) // 3])
    X[[500, 600], 0], X[700, 1], X[:2, 2] = [-1, 7], 1, [300, 301]
    n_categories, rows = np.array([-1, -1, 302]), sparse.csr_array(X)
    matrix = {
        "dense": DenseMatrix(X),
        "sparse": SparseMatrix(rows.indptr, rows.indices, rows.data, 3),
        "streamed": StreamedMatrix(X.shape, lambda: map(DenseMatrix, np.array_split(X, 4))),
    }[form]
    found = find_bins(DenseMatrix(X[:100]), n_categories, 255, 2, lambda own: count_values(matrix, own, 2))
    flags, codes, levels = np.split(found.table, found.starts[1:-1])
    assert (flags.tolist(), codes.tolist()) == ([-0.5, 3.5], [0.5, 1.5])
    assert levels.tolist() == [1, *range(2, 301), 1, 1]  # only the levels of one row share a bin
