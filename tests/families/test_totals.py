"""Totals over an exposure are fitted as their means, weighted by the exposure."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import close

import surefit

PEERS = {
    "gamma": sm.families.Gamma,
    "inverse_gaussian": sm.families.InverseGaussian,
    "gaussian": sm.families.Gaussian,
}
each_family = pytest.mark.parametrize("family", PEERS)


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"n": rng.integers(1, 7, 150), "g": rng.choice(list("abc"), 150)})
    rows["x"] = rng.normal(size=150)
    return rows.assign(total=rng.gamma(4 * rows.n, np.exp(0.2 * rows.x)), thousandths=1000 * rows.n)


def fit_totals(formula, rows, family, exposure="n", **options):
    return surefit.fit(formula, rows, family=family, link="log", exposure=exposure, **options)


def law_of_totals(family, means, n, dispersion):
    """The distribution of a sum of n amounts."""
    if family == "gamma":
        return stats.gamma(n / dispersion, scale=means * dispersion / n)
    if family == "gaussian":
        return stats.norm(means, np.sqrt(n * dispersion))
    return stats.invgauss(means * dispersion / n**2, scale=n**2 / dispersion)


@each_family
def test_totals_balance(family, claims, tmp_path):
    fit_totals("total ~ g", claims, family).save(tmp_path / "model.json")
    table = surefit.load(tmp_path / "model.json").rating_table(claims)
    close(table.expected["g"], claims.groupby("g").total.sum())
    close(table.exposure["g"], claims.groupby("g").n.sum())


@each_family
def test_totals_are_weighted_means(family, claims):
    fit, peer = fit_totals("total ~ x", claims, family), PEERS[family](sm.families.links.Log())
    want = smf.glm("I(total / n) ~ x", claims, family=peer, var_weights=claims.n).fit(tol=1e-14)
    close(fit.coef, want.params, 1e-7)
    close(fit.se, want.bse, 1e-7)
    close([fit.dispersion, fit.deviance], [want.scale, want.deviance], 1e-7)
    close(fit.residuals("pearson"), want.resid_pearson, atol=1e-7)
    close(fit.residuals("deviance"), want.resid_deviance, atol=1e-7)


@each_family
@pytest.mark.parametrize("exposure", ["n", "thousandths"])
def test_the_likelihood_is_that_of_the_totals_in_any_unit(family, exposure, claims):
    fit, n = fit_totals("total ~ x", claims, family, exposure), claims[exposure]
    law = law_of_totals(family, fit.predict(), n, fit.deviance / fit.nobs)
    close(fit.loglik, law.logpdf(claims.total).sum())
    net = fit_totals("total ~ x", claims, family, exposure, penalty=surefit.ElasticNet(1e-14))
    close(net.loglik, fit.loglik, 1e-7)


@each_family
def test_quantile_residuals_of_totals(family, claims):
    fit = fit_totals("total ~ x", claims, family)
    law = law_of_totals(family, fit.predict(), claims.n, fit.dispersion)
    close(fit.residuals("quantile"), stats.norm.ppf(law.cdf(claims.total)), atol=1e-8)


@each_family
def test_a_total_of_no_amounts_is_left_out(family, claims):
    rows = pd.concat([claims, claims.assign(n=0, total=0.0)])
    fit = fit_totals("total ~ 1", rows, family)
    close([np.exp(fit.coef.iloc[0]), fit.nobs], [claims.total.sum() / claims.n.sum(), 150])


def test_a_prediction_interval_grows_with_the_exposure(claims):
    fit = fit_totals("total ~ 1", claims, "gaussian")
    band = fit.predict({"n": [1, 9]}, interval="prediction")
    variances = fit.dispersion * np.array([1, 9]) * (1 + np.array([1, 9]) / claims.n.sum())
    close(band.upper - band.prediction, stats.t.ppf(0.975, 149) * np.sqrt(variances))
