"""The confidence sequence, against the mixture that it comes from and against random walks."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import halfnorm

from boostgate.replay.judge.sequential import critical_value, recent_lengths, share_of


@pytest.mark.parametrize("n_rows", [100, 3000, 100_000])
@pytest.mark.parametrize("error_rate", [0.025, 1e-5])
def test_at_the_critical_value_the_mixture_has_just_reached_villes_threshold(n_rows, error_rate):
    z = critical_value(n_rows, error_rate)
    prior = halfnorm(scale=(n_rows / 100) ** 0.5)  # of the drift, in standard errors
    ratio = quad(lambda drift: np.exp(drift * z - drift**2 / 2) * prior.pdf(drift), 0, z + 10)[0]
    assert 1 <= ratio * error_rate < 1.1


def test_a_random_walk_seldom_ever_crosses_it_and_often_crosses_the_fixed_one():
    looks = np.arange(1, 501)
    scores = np.random.default_rng(0).normal(size=(2000, len(looks))).cumsum(axis=1) / looks**0.5
    critical = [critical_value(200 * look, 0.025) for look in looks]
    assert 0.005 < (scores > critical).any(axis=1).mean() < 0.025
    assert (scores > 1.96).any(axis=1).mean() > 0.2


def test_the_windows_never_spend_more_than_the_whole_error_rate():
    assert 0.999 < sum(map(share_of, range(100_000))) < 1
    assert [recent_lengths(1), recent_lengths(14)] == [[1], [1, 2, 3, 4, 6, 8, 12, 14]]
