import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boostgate.tree.cut_index import count_cuts_below, index_cuts

SPREADS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 30, n) * rng.choice([-1, 1], n),
    "neighbours": lambda rng, n: 1e18 + 128.0 * np.arange(n),
    "tiny": lambda rng, n: 5e-324 * np.arange(n),
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "infinite": lambda rng, n: np.r_[-np.inf, rng.normal(size=n), np.inf],
}


@numba.njit
def count(index, number, values, counts):
    count_cuts_below(index, number, values, counts)


@given(
    st.lists(
        st.tuples(st.sampled_from(list(SPREADS)), st.sampled_from([0, 1, 5, 16, 17, 31, 32, 255, 5000])),
        max_size=3,
    ),
    st.integers(0, 2**32),
)
def test_counts_are_those_of_searchsorted(kinds, seed):
    rng = np.random.default_rng(seed)
    columns = [np.unique(SPREADS[name](rng, n)) for name, n in kinds]
    sizes = np.array(list(map(len, columns)), np.int64)
    index = index_cuts(np.concatenate([[], *columns]), np.cumsum(sizes) - sizes, sizes)
    for number, cuts in enumerate(columns):
        values = np.r_[
            cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), 0, np.inf, -np.inf, np.nan
        ]
        counts = np.empty(len(values), np.int64)
        count(index, number, values, counts)
        np.testing.assert_array_equal(counts, np.where(np.isnan(values), 0, np.searchsorted(cuts, values)))
