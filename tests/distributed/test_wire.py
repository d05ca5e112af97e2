import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boostgate.distributed.transport.wire import HistogramSum, Shrinker


@given(st.lists(st.tuples(st.integers(0, 61), st.integers(0, 62)), max_size=5), st.integers(0, 99))
def test_shrunk_histograms_add_up_exactly(widths, seed):
    random, merge = np.random.default_rng(seed), HistogramSum()
    theirs = np.zeros((len(widths), 16), np.int64)
    for cells, (gradient_bits, other_bits) in zip(theirs, widths, strict=True):
        cells[::2] = random.integers(-(2**gradient_bits) + 1, 2**gradient_bits, 8)
        cells[1::2] = random.integers(0, 2**other_bits, 8)
    ours, shrunk = random.integers(0, 1000, theirs.shape), Shrinker().shrink(theirs)
    np.testing.assert_array_equal(ours + theirs, merge(ours.copy(), shrunk))
    assert len(shrunk) <= sum(9 if sum(pair) <= 63 else 17 for pair in widths)
