import functools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boostgate.runtime.board import new_board
from boostgate.tree.grow.refit import as_candidates, find_quantiles, merge_tallies, tally


class Shards:
    """Candidates in this process."""

    def __init__(self, parts):
        self._parts, self.n_trips = parts, 0

    def __call__(self, *arguments):
        self.n_trips += 1
        return functools.reduce(
            merge_tallies, (tally(new_board(1), part, *arguments) for part in self._parts)
        )


VALUES = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([-1.0, -0.0, 0.0, 5e-324, 1.0])
ROWS = st.lists(st.tuples(VALUES, st.integers(1, 4), st.integers(0, 2), st.integers(0, 1)), max_size=60)


@given(ROWS, st.lists(st.sampled_from([0.01, 0.25, 0.5, 0.9]), min_size=2, max_size=2))
def test_quantiles_equal_those_of_the_sorted_and_repeated_values(rows, levels):
    parts = []
    for shard in range(3):
        own = sorted((row for row in rows if row[2] == shard), key=lambda row: row[3])
        values, weights, segments = (
            np.array([row[at] for row in own], kind) for at, kind in ((0, float), (1, int), (3, int))
        )
        parts.append(as_candidates(values, weights, np.bincount(segments, minlength=2)))
    found, following = find_quantiles(Shards(parts), np.array(levels))
    for segment, level in enumerate(levels):
        rising = sorted(row[0] for row in rows if row[3] == segment for _ in range(row[1]))
        rank = int(np.ceil(level * len(rising)))
        assert found[segment] == (rising[rank - 1] if rising else 0)
        is_tie = 0 < rank == level * len(rising) and rising[rank] > rising[rank - 1]
        np.testing.assert_equal(following[segment], rising[rank] + 0.0 if is_tie else np.nan)


def test_few_round_trips():
    values = np.random.default_rng(0).standard_normal(200_000)
    shards = Shards([as_candidates(values.copy(), np.ones(len(values), int), np.array([len(values)]))])
    assert find_quantiles(shards, np.array([0.9]))[0][0] == np.quantile(values, 0.9, method="inverted_cdf")
    assert shards.n_trips <= 5
