import numpy as np
import pytest
from scipy import stats

from monitor.experiment.comparison import least_signs, paired_interval, sign_test

METRICS = 10
EXPERIMENTS = 100


def one_run_of_each_metric(rng, pairs):
    """Bell-shaped, skewed, counted and two-valued, as the real metrics are."""
    return np.concatenate(
        [
            rng.normal(size=(4, pairs)),
            rng.lognormal(size=(2, pairs)),
            rng.poisson(1, (2, pairs)),
            rng.integers(0, 2, (2, pairs)),
        ]
    )


@pytest.mark.parametrize("pairs", [5, 12])
def test_equal_systems_seldom_yield_a_finding_in_any_of_ten_metrics(pairs):
    rng, misled = np.random.default_rng(pairs), 0
    for _ in range(EXPERIMENTS):
        differences = one_run_of_each_metric(rng, pairs) - one_run_of_each_metric(rng, pairs)
        intervals = [paired_interval(each, 0, METRICS) for each in differences]
        misled += any(low > 0 or high < 0 for low, high in intervals)
    assert misled <= 0.07 * EXPERIMENTS


def test_the_interval_is_about_students_on_bell_shaped_differences():
    differences = np.random.default_rng(1).normal(15, 2, 30)
    student = stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_interval(differences, 0) == pytest.approx(student, abs=0.05)


def test_a_skewed_difference_has_a_longer_arm_on_its_long_side():
    differences = [0, 0, 0, 0, 0, 0, 1, 0, 0, 20]
    low, high = paired_interval(differences, 0)
    assert high - 2.1 > 1.05 * (2.1 - low)
    assert paired_interval(differences, 0) == (low, high)


def test_four_pairs_give_no_interval():
    assert paired_interval([15, 15.1, 14.9, 15], 0) is None


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (5, 1), (3, 3), (0, 1), (40, 61), (900, 800)])
def test_the_sign_test_is_the_exact_binomial(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_the_fewest_signs_that_can_show_anything():
    assert sign_test(0, 0) is None
    assert sign_test(least_signs(), 0) <= 0.05 < sign_test(least_signs() - 1, 0)
