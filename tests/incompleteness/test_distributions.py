import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from loc_metrics.incompleteness.distributions import BetaDraws, binomial_between, binomial_draws

TRIALS = 200_000
# A sound sampler passes this distance from its distribution once in 30,000 samples.
FAR = 2.35 / math.sqrt(TRIALS)


def test_beta_draws_follow_their_distributions():
    a, b = np.array([(1, 1), (0.3, 0.4), (0.05, 7), (2.5, 0.6), (1.1, 40), (9, 4), (3e6, 1e6)]).T
    drawn = BetaDraws(np.random.default_rng(1), TRIALS)(a, b)
    for row, *shapes in zip(drawn, a, b, strict=True):
        assert stats.kstest(row, stats.beta(*shapes).cdf).statistic < FAR


def test_beta_draws_at_shapes_of_0_and_near_it():
    a, b = np.array([(0, 2), (2, 0), (0, 0), (0, 1e-9), (1e-9, 3e-9)]).T
    drawn = BetaDraws(np.random.default_rng(1), TRIALS)(a, b)
    assert drawn.mean(axis=1).tolist() == [0, 1, 0, 0, pytest.approx(0.25, abs=0.005)]


@pytest.mark.parametrize("sizes", [[3], [0, 2, 9], [500]])
@pytest.mark.parametrize("rates", [[0, 0.1, 0.15, 0.5, 0.9, 1], [0.3, 0.32, 0.4, 0.41, 0.5], [0.2]])
def test_binomial_draws_follow_their_distributions(sizes, rates):
    generator, limits = np.random.default_rng(1), np.arange(max(sizes) + 1)
    size = generator.choice(sizes, TRIALS)
    for row, rate in zip(
        binomial_draws(generator, size, np.array(rates), TRIALS), rates, strict=True
    ):
        expected = np.mean([stats.binom.cdf(limits, n, rate) for n in sizes], axis=0)
        assert (row <= size).all()
        assert (
            np.abs(np.bincount(row, minlength=len(limits)).cumsum() / TRIALS - expected).max() < FAR
        )


@given(*[st.integers(0, 120)] * 3, st.integers(0, 16))
@example(100, 110, 120, 1)
@example(3, 9, 120, 15)
def test_binomial_ranges_keep_their_digits_in_both_tails(first, last, size, sixteenths):
    rate = Fraction(sixteenths, 16)
    expected = sum(
        math.comb(size, k) * rate**k * (1 - rate) ** (size - k)
        for k in range(first, min(last, size) + 1)
    )
    found = binomial_between(*np.array([[first], [last], [size], [rate]], float))
    assert found.item() == pytest.approx(float(expected), rel=1e-10, abs=0)
