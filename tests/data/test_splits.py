import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from boostgate.data import splits
from boostgate.runtime.hashing import mark_sample

keys = st.integers(0, 2**63 - 1)


@given(st.integers(1, 200), st.integers(2, 5), keys)
def test_units_are_dealt_evenly_wherever_they_are_held(n_units, n_folds, key):
    folds = splits.deal(np.arange(n_units), n_folds, key)
    assert np.ptp(np.bincount(folds, minlength=n_folds)) <= 1
    np.testing.assert_array_equal(splits.deal(np.arange(n_units)[::-3], n_folds, key), folds[::-3])


@given(st.floats(0, 1), keys)
def test_a_draw_is_that_of_the_kernels_in_any_order(share, key):
    expected = np.empty(300, bool)
    mark_sample(key, 0, share, expected)
    np.testing.assert_array_equal(splits.drawn(np.arange(300)[::-1], share, key), expected[::-1])


@given(st.lists(st.tuples(*[st.integers(0, 30)] * 3), min_size=1, max_size=25))
def test_joined_units_are_the_connected_components(rows):
    codes = np.array(rows).T
    are_linked = (codes[:, :, None] == codes[:, None, :]).any(axis=0)
    _, expected = connected_components(sparse.csr_array(are_linked))
    np.testing.assert_array_equal(splits.joined(list(codes)), expected)


def test_a_cut_by_time_keeps_equal_times_together():
    times = np.array([5, 1, 3, 3, 3, 3, 2, 9, 8, 7])
    assert splits.cut_by_time(times, [0.5, 0.8]).tolist() == [1, 0, 0, 0, 0, 0, 0, 2, 2, 1]
    assert splits.cut_by_time(np.ones(4), [0.5]).tolist() == [0] * 4
