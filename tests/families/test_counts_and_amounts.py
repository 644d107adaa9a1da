"""The negative binomial and Tweedie families."""

import mpmath as mp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from support import close, mixed, run

import surefit
from surefit.families import LINKS
from surefit.families.special import digamma_gaps

MEANS = np.array([0.15, 0.4, 0.85])


def claims(seed=0, rows=300, theta=1.5):
    frame, rng = mixed(rows, seed), np.random.default_rng(seed)
    mean = np.exp(0.5 + 0.4 * frame.x) * frame.z
    frame["y"] = rng.poisson(mean * rng.gamma(theta, 1 / theta, rows))
    frame["cost"] = rng.gamma(2 * frame.y + 1e-300, 50) * (frame.y > 0)
    return frame


@pytest.mark.parametrize("family", [surefit.NegativeBinomial(2.5), surefit.Tweedie(1.3)], ids=repr)
@pytest.mark.parametrize("link", ["log", "identity", "sqrt", "inverse"])
def test_derivatives_match_finite_differences(family, link):
    link, y, h = LINKS[link], np.array([0.0, 3.0, 1.0]), 1e-6
    eta = link.link(MEANS)
    score = family.derivatives(y, eta, link)[0]
    close(
        score,
        (family.unit_deviance(y, eta - h, link) - family.unit_deviance(y, eta + h, link)) / (4 * h),
        1e-6,
    )
    observed = (
        family.derivatives(y, eta - h, link)[0] - family.derivatives(y, eta + h, link)[0]
    ) / (2 * h)
    close(family.observed_information(y, eta, link), observed, 1e-6, 1e-7)
    close(family.derivatives(y, eta, link)[1], link.slope(eta) ** 2 / family.variance(MEANS))


def test_the_exponential_forms_are_the_distributions():
    y = np.array([0.0, 3.0, 1.0])
    close(
        surefit.NegativeBinomial(2.5).log_prob(y, MEANS),
        stats.nbinom(2.5, 2.5 / (2.5 + MEANS)).logpmf(y),
    )
    power, dispersion, counts = 1.3, 0.7, np.arange(1, 200)[:, None]
    rate = MEANS ** (2 - power) / (dispersion * (2 - power))
    sizes = stats.gamma(
        counts * (2 - power) / (power - 1), scale=dispersion * (power - 1) * MEANS ** (power - 1)
    )
    density = np.where(
        y > 0, (stats.poisson(rate).pmf(counts) * sizes.pdf(y)).sum(0), np.exp(-rate)
    )
    close(surefit.Tweedie(power).log_prob(y, MEANS, dispersion), np.log(density))


def test_digamma_gaps():
    x = [1e-6, 0.3, 1, 9.5, 1e3, 1e9]
    with mp.workdps(50):
        want = [[mp.psi(0, v) - mp.log(v), mp.psi(1, v) - 1 / v] for v in map(mp.mpf, x)]
    close(np.transpose(digamma_gaps(np.array(x))), want, 1e-13)


@pytest.mark.parametrize("seed", range(6))
def test_theta_maximises_scipys_likelihood(seed, request):
    if seed % 2:
        request.getfixturevalue("large_data_path")
    frame = claims(seed, theta=[0.1, 1.5, 12][seed % 3])
    fit = surefit.fit("y ~ x + h", frame, family="negative_binomial", exposure="z", weights="w")
    x = fit.design_matrix().to_numpy()

    def loglik(point):
        mean, theta = np.exp(x @ point[:-1]) * frame.z, point[-1]
        return frame.w @ stats.nbinom(theta, theta / (theta + mean)).logpmf(frame.y)

    at, sizes = np.append(fit.coef, fit.theta), np.append(fit.se, fit.theta_se)
    close(fit.loglik, loglik(at), 1e-12)
    close(fit.aic, 8 - 2 * fit.loglik)
    close([loglik(at + h) - loglik(at - h) for h in 1e-4 * np.diag(sizes)], [0] * 4, 0, 5e-11)
    step = np.append(0 * fit.coef, 0.01 * fit.theta_se)
    close(2 * loglik(at) - loglik(at + step) - loglik(at - step), 1e-4, 1e-3)
    given = sm.families.NegativeBinomial(alpha=1 / fit.theta)
    want = sm.GLM(frame.y, x, given, exposure=frame.z, var_weights=frame.w).fit(tol=1e-14)
    close([*fit.se, fit.deviance], [*want.bse, want.deviance], 1e-6)


def test_a_huge_count_that_is_fitted_exactly_does_not_hide_the_overdispersion():
    frame = claims().assign(lone=0.0)
    frame.loc[0, ["y", "lone"]] = 10**7, 1.0
    got = surefit.fit("y ~ x + lone", frame, family="negative_binomial")
    close(got.theta, surefit.fit("y ~ x", frame[1:], family="negative_binomial").theta, 0.02)


def test_counts_without_overdispersion_are_sent_to_the_poisson_family(frame):
    with pytest.raises(surefit.ConvergenceError, match='family="poisson"'):
        surefit.fit("wins ~ n", frame, family="negative_binomial")


def test_estimated_thetas_compare_by_their_likelihoods_and_given_ones_do_not_mix():
    frame = claims()
    small, large = (surefit.fit(f, frame, family="negative_binomial") for f in ("y ~ 1", "y ~ x"))
    close(surefit.compare(small, large).statistic.iloc[1], 2 * (large.loglik - small.loglik))
    fixed = surefit.fit("y ~ 1", frame, family=surefit.NegativeBinomial(9))
    assert np.isnan(surefit.compare(fixed, large).statistic.iloc[1])
    assert fixed.theta == 9 and fixed.theta_se is None and fixed.aic == 2 - 2 * fixed.loglik


def test_quantile_residuals_are_normal_and_profiles_hold_theta():
    fit = surefit.fit("y ~ x", frame := claims(rows=3000), family="negative_binomial", exposure="z")
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.05
    family = sm.families.NegativeBinomial(alpha=1 / fit.theta)

    def rise(slope):
        model = sm.GLM(frame.y, np.ones(3000), family, slope * frame.x, exposure=frame.z)
        return model.fit(tol=1e-13).deviance - fit.deviance - stats.chi2(1).ppf(0.95)

    close(fit.conf_int(method="profile").upper["x"], optimize.brentq(rise, fit.coef["x"], 1), 1e-6)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
def test_tweedie_agrees_with_statsmodels(power):
    frame = claims()
    fit = surefit.fit("cost ~ x + g", frame, family=surefit.Tweedie(power), weights="w")
    family = sm.families.Tweedie(var_power=power)
    want = sm.GLM(frame.cost, fit.design_matrix(), family, var_weights=frame.w).fit(tol=1e-14)
    close([*fit.coef, *fit.se], [*want.params, *want.bse], 1e-6)
    close([fit.deviance, fit.dispersion], [want.deviance, want.scale], 1e-7)
    assert (frame.cost == 0).any() and fit.certificate.exists and np.isnan(fit.aic)


@pytest.mark.parametrize("family", ["negative_binomial", surefit.Tweedie(1.5)], ids=str)
def test_a_level_of_zeros_is_a_separation_with_a_limit(family):
    frame = claims()
    frame.loc[frame.g == "c", "y"] = 0
    with pytest.raises(surefit.SeparationError, match="'g' is 'c'"):
        surefit.fit("y ~ x + g", frame, family=family)
    limit = surefit.fit(
        "y ~ x + g", frame, family=family, solver=surefit.Newton(separation="limit")
    )
    rest = surefit.fit("y ~ x + g", frame[frame.g != "c"], family=family)
    close(limit.coef, [*rest.coef, -np.inf], 1e-8)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("y~x --family negative_binomial", "standard error"),
        ("y~x --family negative_binomial --theta 2", "Theta: 2 (given)"),
        ("cost~x --family tweedie --power 1.4", "Power: 1.4"),
        ("cost~x --family tweedie", "(standard error"),
        ("cost~x --family tweedie --power 2", "between 1 and 2"),
        ("cost~x --power 1.5", "--power is for --family tweedie"),
        ("cost~x --family negative_binomial --weights w", "whole count"),
        ("cost~x --family gamma", "such as tweedie"),
    ],
)
def test_the_command(words, expected, tmp_path):
    claims().to_csv(tmp_path / "claims.csv")
    assert expected in run("fit", tmp_path / "claims.csv", *words.split()).output


@pytest.mark.parametrize("penalty", [None, surefit.ElasticNet(0.01)])
def test_a_tweedie_total_is_its_rate_weighted_by_the_exposure(penalty, frame):
    frame = frame.assign(total=frame.amount * frame.flag, wz=frame.w * frame.z)
    options = {"family": surefit.Tweedie(1.6), "penalty": penalty}
    fit = surefit.fit("total ~ x + g", frame, weights="w", exposure="z", **options)
    rate = surefit.fit("I(total / z) ~ x + g", frame, weights="wz", **options)
    close([fit.coef, fit.se], [rate.coef, rate.se], 1e-8, nan=True)
    close([fit.deviance, fit.null_deviance], [rate.deviance, rate.null_deviance])
    close(fit.predict(), rate.predict() * frame.z)
    close(fit.residuals("pearson"), rate.residuals("pearson"))
    errors = frame.total - fit.predict()
    close(fit.evaluate(frame).rmse, np.sqrt(np.average(errors**2, weights=frame.w)))
    slope = fit.coef.x * np.average(fit.predict(), weights=frame.w)
    close(fit.marginal_effects().estimate.x, slope)


@pytest.mark.parametrize("family", ["poisson", surefit.Tweedie(1.5)])
def test_zero_exposure_predicts_zero_and_teaches_nothing(family, frame):
    frame.loc[:9, ["z", "count"]] = 0
    fit, want = (
        surefit.fit("count ~ x", x, family=family, exposure="z") for x in (frame, frame[10:])
    )
    close(fit.table(), want.table())
    assert "10 left out for zero weight or exposure" in str(fit)
    close(fit.predict(frame[:10], interval="confidence"), np.zeros((10, 3)))
    close(fit.evaluate(frame).deviance, want.deviance)
    with pytest.raises(surefit.DataError, match="'z' is 0 in row 0"):
        surefit.fit("count ~ x", frame.assign(count=1), family=family, exposure="z")
