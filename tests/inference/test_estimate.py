import numpy as np
import pytest
from scipy import stats
from support import close

import surefit

TOSSES = [1, 0, 1, 0, 0, 0, 1, 0, 0, 0]


def test_coin_tosses():
    estimate = surefit.estimate(TOSSES, "binomial")
    assert estimate.mean == 0.3
    close(estimate.se, (0.3 * 0.7 / 10) ** 0.5)
    close(estimate.conf_int(method="wald"), stats.norm(0.3, estimate.se).interval(0.95))
    for bound in estimate.conf_int(0.9):
        lost = stats.binom(10, 0.3).logpmf(3) - stats.binom(10, bound).logpmf(3)
        close(2 * lost, stats.chi2(1).ppf(0.9))


@pytest.mark.parametrize(("sample", "trials"), [(3, 10), ([1, 2], 5), ([1, 2, 0], [4, 6, 0])])
def test_counts_with_trials(sample, trials):
    estimate = surefit.estimate(sample, "binomial", trials)
    close([estimate.mean, estimate.se], [0.3, 0.021**0.5])


def test_no_successes_still_gives_an_interval():
    close(
        surefit.estimate([0] * 10, "binomial").conf_int(),
        [0, 1 - np.exp(-stats.chi2(1).ppf(0.95) / 20)],
    )
    close(surefit.estimate([0] * 10, "poisson").conf_int(), [0, stats.chi2(1).ppf(0.95) / 20])


def test_a_gaussian_mean_has_the_t_interval():
    sample = np.random.default_rng(0).normal(size=12)
    close(
        surefit.estimate(sample, "gaussian").conf_int(),
        stats.ttest_1samp(sample, 0).confidence_interval(),
    )


@pytest.mark.parametrize(("sample", "words"), [([], "no values"), ([0, 2], "2 in row 1")])
def test_bad_samples(sample, words):
    with pytest.raises(surefit.DataError, match=words):
        surefit.estimate(sample, "binomial")
