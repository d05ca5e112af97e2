from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boostgate.runtime.sums import exact_mean, exact_sum


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.integers(0, 10))
def test_the_parts_add_up_to_the_exact_sum(values, cut):
    array = np.array(values)
    assert exact_sum(array[:cut]) + exact_sum(array[cut:][::-1]) == sum(map(Fraction, values))


def test_a_mean_survives_cancellation_and_overflow():
    assert exact_mean(np.array([1e308, 1e308, 5.0, -1e308, -1e308])) == 1


@pytest.mark.parametrize("values", [[np.nan], [np.inf, -np.inf]])
def test_only_finite_values_have_a_sum(values):
    with pytest.raises(OverflowError):
        exact_sum(np.array(values))
