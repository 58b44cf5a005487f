"""The interval of a paired difference, and the exact sign test."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

ALPHA = 0.05
MIN_PAIRS = 5
"""With fewer, a count or a share often differs by the same amount in every pair by chance."""
RESAMPLES = 4000
RESAMPLES_AT_ONCE = 250


def paired_interval(
    differences: Sequence[float], seed: int, tests: int = 1
) -> tuple[float, float] | None:
    """A bootstrap interval for the mean, so wide that `tests` of them all hold 95% of the time.

    Resampling a few runs cannot reach the far tails, and understates the spread. So the percentile
    interval's arms are stretched from the normal quantile to Student's, at Bonferroni's level, and
    neither may be shorter than Student's own.
    """
    count = len(differences)
    if count < MIN_PAIRS:
        return None
    from scipy.special import stdtrit

    values = np.asarray(differences, np.float64)
    mean, dice = float(values.mean()), np.random.default_rng(seed)
    means = [
        dice.choice(values, (RESAMPLES_AT_ONCE, count)).mean(axis=1)
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE)
    ]
    low, high = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2])
    student = stdtrit(count - 1, 1 - ALPHA / 2 / tests)
    stretch = math.sqrt(count / (count - 1)) * student / NormalDist().inv_cdf(1 - ALPHA / 2)
    least = student * values.std(ddof=1) / math.sqrt(count)
    below, above = (float(max(arm * stretch, least)) for arm in (mean - low, high - mean))
    return mean - below, mean + above


def sign_test(wins: int, losses: int) -> float | None:
    """The exact two-sided p of so uneven a split of fair coins. None with no coins."""
    count = wins + losses
    if not count:
        return None
    tail = sum(math.comb(count, k) for k in range(min(wins, losses) + 1))
    return float(min(1, 2 * tail / 2**count))


def least_signs(tests: int = 1) -> int:
    """The fewest pairs with which the sign test can find anything."""
    return math.ceil(math.log2(2 * tests / ALPHA))
