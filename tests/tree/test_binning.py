import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from boostgate.data.matrix import DenseMatrix
from boostgate.tree.binning.columns import bin_matrix
from boostgate.tree.binning.cuts import find_bins, sample_rows


def binned(x, max_bins):
    matrix = DenseMatrix(x[:, None])
    binning = find_bins(matrix, len(x), np.array([-1]), max_bins, 1)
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
