import mpmath as mp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from support import close, oracle

import surefit
from surefit.families import LINKS
from surefit.families.special import stirling_gap
from surefit.likelihoods import FAMILIES, likelihood_for

MEANS = np.array([0.15, 0.4, 0.85])
RESPONSES = {
    "gaussian": [-1.0, 0.3, 2.0],
    "binomial": [0.0, 1.0, 0.25],
    "poisson": [0.0, 3.0, 1.0],
    "gamma": [0.2, 1.0, 3.0],
    "inverse_gaussian": [0.2, 1.0, 3.0],
}


def slope(function, at, h=1e-6):
    return (function(at + h) - function(at - h)) / (2 * h)


@pytest.mark.parametrize(
    ("name", "y", "dispersion", "density"),
    [
        ("gaussian", [-1, 0.3, 2], 0.7, stats.norm(MEANS, 0.7**0.5).logpdf),
        ("binomial", [0, 1, 1], 1, stats.bernoulli(MEANS).logpmf),
        ("poisson", [0, 3, 1], 1, stats.poisson(MEANS).logpmf),
        ("gamma", [0.2, 1, 3], 0.4, stats.gamma(1 / 0.4, scale=MEANS * 0.4).logpdf),
        ("inverse_gaussian", [0.2, 1, 3], 0.4, stats.invgauss(MEANS * 0.4, scale=2.5).logpdf),
    ],
)
def test_exponential_form_is_the_distribution(name, y, dispersion, density):
    family, y = FAMILIES[name](), np.array(y, float)
    theta = family.natural_parameter(MEANS)
    form = family.log_base(y, dispersion) + (theta * y - family.log_partition(theta)) / dispersion
    close(form, density(y), 1e-12)
    close(family.log_prob(y, MEANS, dispersion), density(y), 1e-12)
    close(slope(family.log_partition, theta), MEANS, 1e-7)
    close(1 / slope(family.natural_parameter, MEANS), family.variance(MEANS), 1e-7)
    ones = np.ones(3)
    saturated = family.saturated_loglik(y, ones, ones, dispersion)
    lost = family.unit_deviance(y, MEANS, LINKS["identity"]) / (2 * dispersion)
    close(saturated - lost, density(y), 1e-12)


@pytest.mark.parametrize("chance", [0.0, 0.3, 1.0])
def test_binomial_probabilities(chance):
    got = np.exp(surefit.Binomial().log_prob(range(11), chance, trials=10))
    close(got, stats.binom(10, chance).pmf(range(11)), 1e-12)


@pytest.mark.parametrize("name", LINKS)
def test_link_derivatives(name):
    link = LINKS[name]
    eta = link.link(MEANS)
    close(link.mean(eta), MEANS, 1e-14)
    close(link.slope(eta), slope(link.mean, eta), 1e-6)
    close(
        link.curvature(eta) + 0 * eta, slope(lambda t: np.log(abs(link.slope(t))), eta), 1e-6, 1e-9
    )
    close(link.log_tails(eta), np.log([MEANS, 1 - MEANS]), 1e-13)
    up, down = link.hazards(eta)
    close([up * MEANS, down * (1 - MEANS)], [link.slope(eta)] * 2, 1e-13)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", RESPONSES)
def test_score_and_information_match_finite_differences(name, link):
    family, link, y = FAMILIES[name](), LINKS[link], np.array(RESPONSES[name])
    eta = link.link(MEANS)
    score, expected = family.derivatives(y, eta, link)
    close(score, -slope(lambda t: family.unit_deviance(y, t, link), eta) / 2, 1e-6)
    close(family.rough_score(y, eta, link), score)
    observed = -slope(lambda t: family.derivatives(y, t, link)[0], eta)
    close(family.observed_information(y, eta, link), observed, 1e-6, 1e-7)
    close(family.observed_information(MEANS, eta, link), expected, 1e-9)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", RESPONSES)
def test_convexity_is_claimed_just_where_it_holds(name, link):
    likelihood = likelihood_for(name, link)
    low, high = np.clip(likelihood.domain, -20, 20)
    eta = np.linspace(low, high, 400)[1:-1]
    with np.errstate(all="ignore"):
        lowest = min(
            likelihood.family.observed_information(y + 0 * eta, eta, likelihood.link).min()
            for y in RESPONSES[name] + ([] if name == "binomial" else [1e-3, 50.0])
        )
    assert likelihood.is_convex == (lowest > -1e-7)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("eta", [-800.0, -45.0, -9.0, 6.0, 45.0])
def test_tails_are_not_clipped(name, eta):
    with mp.workdps(60), np.errstate(all="ignore"):
        tails = oracle.MEANS[name](mp.mpf(eta))
        small = int(tails[1] < tails[0])
        got = LINKS[name].log_tails(np.array([eta]))
        close(got[small], [float(mp.log(tails[small]))], 1e-13)
        close(got[1 - small], [float(mp.log1p(-tails[small]))], 1e-11, 1e-300)


def test_stirling_gap():
    x = [0.5, 1, 7, 29.9, 30, 1e3, 1e12]
    with mp.workdps(50):
        close(
            stirling_gap(np.array(x)),
            [mp.loggamma(v + 1) - v * mp.log(v) + v for v in map(mp.mpf, x)],
            1e-13,
        )


class Geometric(surefit.Family):
    default_link, means, discrete = "log", (0, np.inf), True

    def natural_parameter(self, mean):
        return np.log(mean / (1 + mean))

    def log_partition(self, theta):
        return -np.log1p(-np.exp(theta))

    def log_base(self, y, dispersion=1.0):
        return 0 * y

    def variance(self, mean):
        return mean * (1 + mean)


def test_a_users_family_fits(frame):
    frame["y"] = np.random.default_rng(0).geometric(1 / (1 + np.exp(frame.x / 2))) - 1
    fit = surefit.fit("y ~ x", frame, family=Geometric())
    family = sm.families.NegativeBinomial(alpha=1.0)
    want = sm.GLM(frame.y, sm.add_constant(frame.x), family=family).fit(tol=1e-14)
    close([*fit.coef, *fit.se], [*want.params, *want.bse], 1e-6)
    close([fit.deviance, fit.loglik], [want.deviance, want.llf])
    assert "geometric family" in str(fit)
