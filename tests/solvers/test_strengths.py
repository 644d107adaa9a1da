"""Noise must not look like a group's effect or a curve, and a constraint means what it says."""

import numpy as np
import pandas as pd
import pytest
from support import close

import surefit


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "tweedie", "quasipoisson"])
def test_long_tails_earn_no_credibility(family):
    rng = np.random.default_rng(1)
    y = rng.lognormal(0, 1.2, 3000)
    if family in ("tweedie", "quasipoisson"):
        y *= rng.random(3000) < 0.4
    rows = {"y": y, "zone": rng.integers(0, 100, 3000), "x": rng.random(3000)}
    mixed, smooth = (
        surefit.fit(f"y ~ {x}", rows, family=family, link="log") for x in ("(1|zone)", "s(x)")
    )
    # By chance, the variance of 100 means of 30 rows has this standard error.
    by_chance = y.var() / y.mean() ** 2 / 30 * np.sqrt(2 / 100)
    assert mixed.random_sd.item() ** 2 < 2 * by_chance and smooth.edf.item() < 4
    close(smooth.dispersion, (smooth.residuals("pearson") ** 2).sum() / smooth.df_resid)


def totals(rng, mean):
    """Tweedie's, with a power of 1.5 and a dispersion of 20, so nine in ten are zero."""
    return rng.gamma(rng.poisson(np.sqrt(mean) / 10), 10 * np.sqrt(mean))


SMALL_GROUPS = {
    "totals": (surefit.Tweedie(1.5), 5, 0.0, 20, totals),
    "rare events": ("quasipoisson", 4, 0.0, 1, lambda rng, mean: rng.poisson(mean / 10)),
    "long tails": (
        "gamma",
        3,
        0.0,
        np.e - 1,
        lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
    ),
    "tiny amounts": ("gamma", 2, 0.0, 3, lambda rng, mean: rng.gamma(1 / 3, 3 * mean)),
    "wald": ("inverse_gaussian", 6, 0.4, 0.5, lambda rng, mean: rng.wald(mean, 2)),
}


@pytest.mark.parametrize("name", SMALL_GROUPS)
def test_small_groups_do_not_absorb_the_dispersion(name):
    family, size, sd, dispersion, draw = SMALL_GROUPS[name]
    rng, zone, found = np.random.default_rng(0), np.arange(600).repeat(size), []
    for _ in range(3):
        y = draw(rng, rng.lognormal(0, sd, 600)[zone])
        fit = surefit.fit("y ~ (1|zone)", {"y": y, "zone": zone}, family=family, link="log")
        found.append([fit.random_sd.item(), fit.dispersion])
    estimated_sd, estimated_dispersion = np.median(found, axis=0)
    by_chance = (dispersion / y.mean() / size + sd**2) * np.sqrt(2 / 600)
    assert abs(estimated_sd**2 - sd**2) < 3 * by_chance
    close(estimated_dispersion, dispersion, 0.2)
    assert "Dispersion (Pearson)" in str(fit)


def test_one_extreme_level_of_one_row_does_not_hide_the_groups():
    rng = np.random.default_rng(13)
    g = np.repeat(np.arange(150), rng.choice((1, 1, 2, 3), 150))
    x = rng.normal(size=len(g))
    y = rng.gamma(100, np.exp(0.3 * x + rng.normal(size=150)[g]) / 100)
    fit = surefit.fit("y ~ x + (1|g)", {"g": g, "x": x, "y": y}, family="gamma", link="log")
    close([fit.dispersion, fit.random_sd.item()], [0.00956, 1.028], 0.05)  # glmmTMB's


@pytest.mark.parametrize("family", ["gamma", "quasipoisson"])
def test_without_variance_the_dispersion_is_that_of_the_plain_model(family):
    rows = {"y": np.tile([1.0, 2.0, 9.0], 20) + np.arange(60) / 99, "zone": np.arange(60) // 3}
    plain, mixed = (
        surefit.fit(x, rows, family=family, link="log") for x in ("y ~ 1", "y ~ (1|zone)")
    )
    assert mixed.random_sd.item() == 0
    close(mixed.dispersion, plain.dispersion, 1e-6)


def test_extra_variance_earns_no_knots():
    rng, day = np.random.default_rng(3), np.arange(1500) // 10
    y = rng.poisson(100 * np.exp(np.cos(day / 30)) * rng.gamma(5, 0.2, 1500))
    assert surefit.fit("y ~ s(day)", {"y": y, "day": day}, family="poisson").edf.item() < 20
    y = rng.poisson(100 * np.exp(np.cos(day / 2)) * rng.gamma(5, 0.2, 1500))
    assert surefit.fit("y ~ s(day)", {"y": y, "day": day}, family="poisson").edf.item() > 30


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
def test_monotone_is_about_the_mean(family, way, sign):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    rows = {"x": x, "y": rng.gamma(30, (2 + sign * x) / 30)}
    fit = surefit.fit(f"y ~ s(x, k=5, monotone='{way}')", rows, family=family)
    close(fit.predict({"x": [-0.7, 0.7]}), 2 + sign * np.array([-0.7, 0.7]), 0.1)


@pytest.mark.parametrize("more", ["", ", monotone='up'"])
def test_a_curves_test_counts_repeated_rows(more):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.uniform(0, 6, 90), "n": rng.integers(1, 5, 90)})
    data["y"] = rng.poisson(np.exp(np.sin(data.x) + 0.2 * data.x))
    formula = f"y ~ s(x, k=8{more})"
    got = surefit.fit(formula, data, family="poisson", weights=surefit.Frequency("n"))
    want = surefit.fit(formula, data.loc[data.index.repeat(data.n)], family="poisson")
    close(got.anova().statistic, want.anova().statistic, 1e-6)
