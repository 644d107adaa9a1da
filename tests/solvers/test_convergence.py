"""Awkward but legitimate models reach the optimum, which is found here by other means."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import close

import surefit


def laplace(rows, log_density, free, sd):
    """Return the log-likelihood of a random intercept by Laplace's approximation."""
    total = 0.0
    for _, own in rows.groupby("g"):
        eta = free[0] + free[1] * own.x.to_numpy()
        y = own.y.to_numpy()

        def joint(b, eta=eta, y=y):
            return log_density(y, eta + b).sum() + stats.norm.logpdf(b, 0, sd)

        start = np.log(own.y.mean() + 0.1) - eta.mean()
        mode = optimize.minimize_scalar(lambda b: -joint(b), (start, start + 0.01), tol=1e-12).x
        curvature = -(joint(mode + 1e-4) - 2 * joint(mode) + joint(mode - 1e-4)) / 1e-8
        total += joint(mode) + np.log(2 * np.pi / curvature) / 2
    return total


def groups(seed, size):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(9), size)
    return rng, pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "b": rng.normal(size=9)[g]})


@pytest.mark.parametrize("seed", range(6))
def test_counts_that_vary_widely(seed):
    rng, rows = groups(seed, 7)
    rows["y"] = rng.poisson(np.exp(2 + 0.5 * rows.x + 2 * rows.b) * rng.gamma(0.7, 1 / 0.7, 63))
    fit = surefit.fit("y ~ x + (1|g)", rows, family="negative_binomial")

    def loglik(at):
        def density(y, eta):
            return stats.nbinom.logpmf(y, at[3], at[3] / (at[3] + np.exp(eta)))

        return laplace(rows, density, at[:2], at[2])

    found = np.array([*fit.coef, fit.random_sd.iloc[0], fit.theta])
    close(fit.loglik, loglik(found), 1e-6)
    direction = 0.03 * rng.choice([-1, 1], 4)
    assert max(loglik(found + direction), loglik(found - direction)) < fit.loglik


@pytest.mark.parametrize("noise", [1e-4, 1e-2])
def test_precise_measurements_have_the_errors_of_their_own_regression(noise):
    """With so little noise, the slope's error is that of a model with an effect for each group."""
    rng, rows = groups(1, 8)
    rows["y"] = np.exp(3 + 0.4 * rows.x + rows.b) + 20 * noise * rng.normal(size=72)
    fit = surefit.fit("y ~ x + (1|g)", rows, link="log")
    slopes = fit.predict()[:, None] * np.column_stack([rows.x, np.eye(9)[rows.g]])
    close(fit.se["x"], np.sqrt(fit.dispersion * np.linalg.inv(slopes.T @ slopes)[0, 0]), 2e-3)


def test_one_high_group_does_not_capture_the_slope():
    rng, rows = groups(13, 12)
    rows.loc[106:, "g"] = 9
    effects = 2 * rows.b.clip(None, 0) + 5 * (rows.g == 9)
    rows["y"] = np.exp(1 + 0.4 * rows.x + effects) + 0.01 * rng.normal(size=108)
    fit = surefit.fit("y ~ x + (1|g)", rows, link="log")
    close(fit.coef["x"], 0.4, 5e-3)


def test_a_random_intercept_alone():
    rng, rows = groups(2, 8)
    rows["y"] = rows.b + rng.normal(size=72)
    means = rows.groupby("g").y.mean()
    within = ((rows.y - means[rows.g].to_numpy()) ** 2).sum() / 63
    fit = surefit.fit("y ~ 0 + (1|g)", rows)
    close(fit.random_sd, np.sqrt((means**2).mean() - within / 8), 1e-6)


@pytest.mark.parametrize("size", [1, 2])
def test_a_level_with_too_few_rows_for_a_curve_leaves_the_others_alone(size):
    rng, rows = groups(3, 12)
    rows["f"] = np.where(rows.index < size, "rare", np.where(rows.g % 2, "a", "b"))
    rows["y"] = np.sin(2 * rows.x) + 0.3 * rng.normal(size=108)
    rows = pd.concat([rows, rows[:size].assign(f="a")])  # so that the knots are the same
    formula = "y ~ f + s(x, by=f, k=8)"
    fit, without = (surefit.fit(formula, x) for x in (rows, rows[size:]))
    close(fit.edf.iloc[:2], without.edf, 1e-4)
    close(fit.predict()[:size], rows.y[:size])


@pytest.mark.parametrize("seed", range(4))
def test_absorbed_effects_under_a_link_with_heavy_tails(seed):
    rng, rows = groups(seed, 20)
    rows["x"] = rng.standard_t(2, 180)
    rows["y"] = rng.standard_cauchy(180) < 3 * rows.x + 0.2 * rows.b
    fit = surefit.fit("y ~ x | g", rows, family="binomial", link="cauchit")
    design = np.column_stack([rows.x, np.eye(9)[rows.g]])

    def loss(coef):
        return -stats.cauchy.logcdf(np.where(rows.y, 1, -1) * (design @ coef)).sum()

    # This likelihood can have several maxima, so SciPy starts beside ours.
    ours = np.linalg.lstsq(design, stats.cauchy.ppf(fit.predict()), rcond=None)[0]
    best = optimize.minimize(loss, ours + 1e-3, jac="3-point", tol=1e-10)
    close(fit.coef["x"], best.x[0], 1e-6)
    close(fit.loglik, -best.fun, 1e-9)
