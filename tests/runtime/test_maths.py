import numba
import numpy as np

from boostgate.runtime.maths import exp, exp32, log


@numba.njit
def apply_all(values):
    out = np.empty((3, len(values)))
    for at in range(len(values)):
        out[0, at], out[1, at], out[2, at] = exp(values[at]), exp32(values[at]), log(values[at])
    return out


def test_exp_is_accurate_over_its_range():
    x = np.random.default_rng(0).uniform(-708, 709, 50_000)
    np.testing.assert_array_max_ulp(apply_all(x)[0], np.exp(x), 2)
    narrow = (x / 12).astype(np.float32).astype(np.float64)
    np.testing.assert_allclose(apply_all(narrow)[1], np.exp(narrow), rtol=2e-7)


def test_log_is_accurate_over_its_range_and_near_one():
    generator = np.random.default_rng(0)
    x = np.exp(np.concatenate([generator.uniform(-708, 709, 20_000), generator.normal(0, 0.3, 20_000)]))
    np.testing.assert_array_max_ulp(apply_all(x)[2], np.log(x), 3)


def test_extremes_saturate_and_nan_stays():
    results = apply_all(np.array([-np.inf, np.inf, np.nan, 0.0]))
    assert 0 < results[0, 0] < 1e-300 < 1e300 < results[0, 1] < np.inf
    assert np.isnan(results[:, 2]).all()
    assert results[:2, 3].tolist() == [1, 1]
