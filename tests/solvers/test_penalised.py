"""Smooths and random terms, against R's packages and against formulas on dense matrices."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import close
from support.clinics import clinics

import surefit
from surefit.io import as_table
from surefit.linalg import border
from surefit.linalg.matrix import CompiledBanded, banded
from surefit.model.predict import Scored
from surefit.solvers.laplace import criterion, search

R = json.loads(Path(__file__).with_name("penalised.json").read_text())
POISSON, GAMMA = {"family": "poisson", "exposure": "t"}, {"family": "gamma", "link": "log"}
LAPLACE = surefit.Newton(quadrature=1)
CASES = {
    "slopes": ("real ~ z + g + (1 + z|a) + (1|b)", {"weights": "w"}),
    "nested": ("real ~ z + g + (1|area/a)", {}),
    "apart": ("real ~ z + (1 + z||a)", {}),
    "logistic": ("flag ~ z + (1|a) + (1|b)", {"family": "binomial"}),
    "probit": ("flag ~ z + (1|a)", {"family": "binomial", "link": "probit", "solver": LAPLACE}),
    "poisson": ("count ~ z + (z|a)", POISSON),
    "theta": ("count ~ z + (1|a)", {"family": "negative_binomial", "exposure": "t"}),
    "gamma": ("amount ~ z + (1|a)", GAMMA),
    "tweedie": ("total ~ z + (1|a)", {"family": surefit.Tweedie()}),
    "curves": ("real ~ g + s(x, by=g, k=7)", {"weights": "w"}),
    "poisson curve": ("count ~ z + s(x, k=8) + (1|a)", POISSON),
    "gamma curve": ("amount ~ z + s(x, k=8)", GAMMA | {"weights": "w"}),
    "quasi curve": ("count ~ z + s(x, k=8)", {"family": "quasipoisson"}),
    "theta curve": ("count ~ z + s(x, k=8)", {"family": "negative_binomial"}),
    "tweedie curve": ("total ~ z + s(x, k=8)", {"family": "tweedie"}),
    "power": ("total ~ z + g", {"family": surefit.Tweedie()}),
    "natural": ("real ~ ns(x, df=4)", {}),
}


def link_se(fit, rows):
    return Scored.of(fit._fitted.model, as_table(rows)).se


def assert_like_r(name):
    (formula, options), data = CASES[name], clinics()
    fit = surefit.fit(formula, data, **options)
    plain = surefit.fit("real ~ 1", data, **options) if "unrestricted" in R[name] else None
    special = {
        "p": lambda: fit.p_values,
        "sd": lambda: np.sort(fit.random_sd),
        "predict": lambda: fit.predict(data[:5]),
        "link_se": lambda: link_se(fit, data[:5]),
        "extra": lambda: fit.theta or fit.power,
        "anova": lambda: fit.anova().p_value,
        "unrestricted": lambda: surefit.compare(plain, fit).loglik.iloc[1],
    }
    for key, want in R[name].items():
        got = np.atleast_1d(special[key]() if key in special else getattr(fit, key))
        if key in ("p", "anova"):
            close(np.log(got), np.log(want), 2e-3, 1e-4)
        else:
            close(got, want, 1e-3 if key == "se" else 2e-4, 1e-6)
    assert fit.certificate.distance < 1e-4
    return fit


@pytest.mark.parametrize("name", CASES)
def test_against_r(name):
    assert_like_r(name)


@pytest.mark.parametrize("name", ["slopes", "logistic", "curves", "poisson curve"])
def test_the_kernels_give_the_same(name, large_data_path, monkeypatch):
    used = []
    for owner, method in (CompiledBanded, "gram"), (border.Pattern, "gram"):
        real = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *x, real=real: used.append(x[0]) or real(*x))
    monkeypatch.setattr(border.Pattern, "_uses_kernels", property(lambda x: bool(x.levels)))
    monkeypatch.setattr("surefit.solvers.laplace.passes.FULL_ENTRIES", 0)
    assert_like_r(name)
    if "curve" in name:
        assert any(isinstance(each, CompiledBanded) for each in used)
    else:
        assert all(x.compiled and len(x.columns) < x.levels * x.width for x in used)


@pytest.mark.parametrize("name", ["slopes", "poisson curve"])
def test_nothing_need_be_written_out(name, monkeypatch):
    monkeypatch.setattr(banded, "WRITTEN_ENTRIES", 0)
    monkeypatch.setattr("surefit.solvers.laplace.passes.FULL_ENTRIES", 0)
    assert_like_r(name)


def test_the_shortcuts_for_many_rows_lead_to_the_same_answer(monkeypatch):
    data, formula = clinics(8000), "count ~ z + s(x, k=8)"
    want, corrected, real = surefit.fit(formula, data, **POISSON), [], search._corrected
    monkeypatch.setattr("surefit.fitting.penalised.SAMPLE", 500)
    for module in criterion, search:
        monkeypatch.setattr(module, "SMALL", 500)
    monkeypatch.setattr(search, "_corrected", lambda *x: corrected.append(x) or real(*x))
    got = surefit.fit(formula, data, **POISSON)
    assert corrected
    close([*got.coef, *got.se, *got.edf], [*want.coef, *want.se, *want.edf], 1e-5)


def dense_reml(data, sd, correlation, other, sigma):
    """Minus twice the restricted log-likelihood of real ~ z + (1 + z|a) + (1|b), and its parts."""
    x, y = np.c_[np.ones(len(data)), data.z], data.real.to_numpy()
    same_a, same_b = (data[name].to_numpy()[:, None] == data[name].to_numpy() for name in "ab")
    within = np.outer(sd, sd) * [[1, correlation], [correlation, 1]]
    signal = x @ within @ x.T * same_a + other**2 * same_b
    inverse = np.linalg.inv(signal + sigma**2 * np.eye(len(y)))
    covariance = np.linalg.inv(x.T @ inverse @ x)
    projection = inverse - inverse @ x @ covariance @ x.T @ inverse
    volume = np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(covariance)[1]
    value = y @ projection @ y - volume + (len(y) - 2) * np.log(2 * np.pi)
    return value, covariance, projection


@pytest.mark.parametrize("seed", range(6))
def test_random_problems_against_dense_formulas(seed):
    data, formula = clinics(120, seed), "real ~ z + (1 + z|a) + (1|b)"
    data["z"] = data.z * 10.0 ** (seed - 2) + 3 * 10.0 ** (seed - 2)
    fit = surefit.fit(formula, data)
    sd, sigma = fit.random_sd.to_numpy(), fit.dispersion**0.5
    at = np.array([*sd[:2], np.nan_to_num(fit.random_correlations.item()), sd[2], sigma])
    value, covariance, projection = dense_reml(data, at[:2], *at[2:])
    close(-2 * fit.loglik, value, 1e-9)
    close(fit.covariance, covariance, 1e-7)
    close(fit.predict(), data.real - sigma**2 * projection @ data.real, 1e-7, 1e-9)
    hat = 1 - sigma**2 * projection.diagonal()
    close(fit.influence().hat, hat, 1e-7)
    close(link_se(fit, data) ** 2, sigma**2 * hat, 1e-7)
    close(fit.df_resid, len(data) - hat.sum())
    for move in np.random.default_rng(0).normal(0, 0.01, (20, 5)):
        near = at * (1 + move)
        assert dense_reml(data, near[:2], near[2].clip(-1, 1), *near[3:])[0] > value - 1e-8


def test_profile_intervals_against_dense_formulas():
    data = clinics(150)
    fit = surefit.fit("real ~ z + (1 + z|a) + (1|b)", data)
    table = fit.random_table()
    assert list(table.kind) == ["sd", "sd", "correlation", "sd", "sd"]
    limits = [(0, 9), (0, 9), (-1, 1), (0, 9), (0.1, 9)]
    for k, end in (0, "upper"), (3, "upper"), (4, "lower"), (1, "lower"), (2, "lower"):
        held = [(table[end].iloc[k],) * 2 if j == k else each for j, each in enumerate(limits)]
        least = optimize.minimize(
            lambda p: dense_reml(data, p[:2], *p[2:])[0], table.estimate, bounds=held
        )
        rise = least.fun + 2 * fit.loglik
        if held[k][0] in limits[k]:
            assert rise < stats.chi2.ppf(0.95, 1)
        else:
            close(rise, stats.chi2.ppf(0.95, 1), 2e-3)


def test_a_balanced_design_has_closed_forms():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(8, 5)) + rng.normal(0, 2, (8, 1))
    fit = surefit.fit("y ~ 1 + (1|g)", {"y": y.ravel(), "g": np.arange(40) // 5})
    within, between = y.var(axis=1, ddof=1).mean(), 5 * y.mean(axis=1).var(ddof=1)
    close(fit.random_sd**2, (between - within) / 5, 1e-5)
    close(fit.p_values, stats.ttest_1samp(y.mean(axis=1), 0).pvalue, 1e-3)
    effects, trust = fit.group_effects("g"), 1 - within / between
    close(effects.effect, trust * (y.mean(axis=1) - y.mean()), 1e-5)
    close(effects.se**2, (between - within) / 5 * (1 - trust * 7 / 8), 1e-5)
    assert list(effects.rows) == [5] * 8
    new = fit.predict({"g": [99]}, interval="prediction")
    close(new.prediction, y.mean())
    variance = between / 40 + (between - within) / 5 + within
    # Satterthwaite's rule for the sum of the two variances, which is between / 5 + 4 within / 5.
    df = variance**2 / ((between / 5) ** 2 / 7 + (0.8 * within) ** 2 / 32)
    close(new.upper - y.mean(), stats.t.ppf(0.975, df) * variance**0.5, 1e-2)


def test_a_variance_of_zero_is_a_result():
    fit = surefit.fit("y ~ (1|g)", {"y": [1, 5, 2, 4.1, 3, 3.2], "g": list("aabbcc")})
    assert fit.random_sd.item() == 0 and "estimated as zero" in str(fit)
    assert fit.random_table().lower.iloc[0] == 0


def test_a_frequency_is_a_repeated_row():
    data, formula = clinics(200), "amount ~ s(x, k=6) + (1|b)"
    got = surefit.fit(formula, data, weights=surefit.Frequency("w"), **GAMMA)
    want = surefit.fit(formula, data.loc[data.index.repeat(data.w)], **GAMMA)
    close(*([*x.coef, *x.se, *x.edf, *x.random_sd, x.aic] for x in (got, want)), 1e-5)


def test_units_and_origins_do_not_matter():
    data, formula = clinics(), "flag ~ s(x, k=6) + z + (1 + z|a)"
    moved = data.assign(x=1.7e9 + 1e4 * data.x, z=2000 + data.z / 10)
    plain, other = (surefit.fit(formula, rows, family="binomial") for rows in (data, moved))
    close(other.predict(), plain.predict(), 1e-5)
    close(link_se(other, moved), link_se(plain, data), 1e-5)


def test_the_basis_grows_until_it_no_longer_limits_the_fit():
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    for waves, knots in (1, 20), (25, 160):
        truth = np.sin(2 * np.pi * waves * x)
        fit = surefit.fit("y ~ s(x)", {"x": x, "y": truth + rng.normal(0, 1, 3000)})
        assert fit.to_dict()["smooths"]["s(x)"]["knots"] >= knots
        assert np.std(fit.predict() - truth) < 0.2
    assert len(surefit.fit("y ~ s(x)", {"x": np.arange(40) % 4, "y": x[:40]}).edf) == 1


def test_a_smooth_carries_on_as_a_line():
    fit = surefit.fit("real ~ s(x)", clinics())
    close(np.diff(fit.predict({"x": [-30, -20, -10, 0]}), 2), 0, 0, 1e-9)
    close(np.diff(fit.predict({"x": [6, 16, 26, 36]}), 2), 0, 0, 1e-9)


@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
@pytest.mark.parametrize(("response", "options"), [("real", {}), ("count", {"family": "poisson"})])
def test_a_monotone_smooth(way, sign, response, options):
    data, grid = clinics(), {"x": np.linspace(-1, 7, 400), "a": [0] * 400}
    free, held = (
        surefit.fit(f"{response} ~ s(x, k=10{more}) + (1|a)", data, **options)
        for more in ("", f", monotone='{way}'")
    )
    assert (sign * np.diff(free.predict(grid))).min() < -1e-3
    assert (sign * np.diff(held.predict(grid))).min() > -1e-10
    assert held.edf.item() < free.edf.item() and held.deviance > free.deviance


def test_a_constraint_that_holds_anyway_changes_nothing():
    data = clinics().assign(y=lambda rows: rows["real"] + 3 * rows.x)
    free, held = (surefit.fit(f"y ~ s(x, k=8{x})", data) for x in ("", ", monotone='up'"))
    close(held.predict(), free.predict())
    close(held.edf, free.edf)


def test_intervals_cover_as_often_as_they_say():
    rng, x, group = np.random.default_rng(0), np.linspace(0, 1, 96), np.arange(96) % 8
    curve, level = [], []
    for _ in range(150):
        effects, treated = rng.normal(0, 0.6, 8)[group], group < 4
        truth = np.sin(5 * x) + 0.5 * treated + effects
        rows = {"x": x, "g": group, "arm": treated * 1, "y": truth + rng.normal(0, 0.5, 96)}
        fit = surefit.fit("y ~ arm + s(x, k=8) + (1|g)", rows)
        band, (low, high) = fit.predict(interval="confidence"), fit.conf_int().loc["arm"]
        curve.append(((band.lower < truth) & (truth < band.upper)).mean())
        level.append(low < 0.5 < high)
    assert 0.93 < np.mean(curve) < 0.975 and 0.91 < np.mean(level) < 0.99


def test_a_term_that_a_smooth_repeats_is_aliased():
    fit = surefit.fit("real ~ x + s(x, k=6)", clinics())
    assert np.isnan(fit.coef["x"]) and "Aliased: 'x'" in str(fit)
    close(fit.predict(), surefit.fit("real ~ s(x, k=6)", clinics()).predict(), 1e-6)


def test_separation_in_the_unpenalised_part_is_found():
    data = clinics().eval("y = count * (g != 'q')")
    with pytest.raises(surefit.SeparationError, match="(?s)'g' is 'q'.*Merge each") as caught:
        surefit.fit("y ~ g + s(x) + (1|a)", data, family="poisson")
    assert "Firth" not in str(caught.value) and caught.value.columns == ["g"]
    assert surefit.fit("y ~ s(x) + (1|g) + (1|a)", data, family="poisson").certificate.converged


def test_compare_refits_only_where_it_must():
    data = clinics()
    small, slope, more = (
        surefit.fit(f"real ~ z + {terms}", data) for terms in ("(1|a)", "(z|a)", "g + (z|a)")
    )
    same = surefit.compare(small, slope)
    assert same.attrs["method"] == "REML" and same.df.iloc[1] == 2
    close(same.statistic.iloc[1], 2 * (slope.loglik - small.loglik))
    other = surefit.compare(slope, more)
    assert other.attrs["method"] == "maximum likelihood" and other.loglik.iloc[0] > slope.loglik
    line, curve = (surefit.fit(f"real ~ {x} + (1|a)", data) for x in ("x", "s(x)"))
    test = surefit.compare(line, curve).iloc[1]
    assert test.df == 1 and test.statistic > 10
    close(test.p_value, stats.chi2.sf(test.statistic, 1) / 2)


def test_effects_are_about_the_population():
    fit = surefit.fit("real ~ z + (1 + z|a)", clinics())
    close(fit.marginal_effects().se, fit.se[["z"]])
    smooth, data = surefit.fit("count ~ s(x)", clinics(), family="poisson"), clinics()
    slopes = [smooth.predict(data.assign(x=data.x + h)).mean() for h in (-1e-5, 1e-5)]
    close(smooth.marginal_effects().estimate, np.diff(slopes) / 2e-5, 1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("real ~ s(x):g", {}, "cannot be part of an interaction"),
        ("real ~ s(x, z, real)", {}, "more variables are not offered"),
        ("real ~ s(a, bs='re')", {}, r"write \(1\|group\)"),
        ("real ~ s(x, by=z)", {}, "by= takes a factor"),
        ("real ~ s(w, k=9)", {}, "only 3 different values"),
        ("real ~ s(flag)", {}, "three different values"),
        ("real ~ (1|a + b)", {}, "one group after its bar"),
        ("real ~ (1|a) + (z|a)", {}, "in two random terms"),
        ("real ~ (1|t)", {}, "cannot be told from the residual"),
        ("real ~ (1|I(0 * a))", {}, "only one level"),
        ("real ~ C(b) + (1|b)", {}, "span the random term"),
        ("real ~ (1|a) + (1|I(2 * a))", {}, "group the rows alike"),
        ("real ~ (z + I(2 * z)|a)", {}, "repeats the others"),
        ("area ~ z + (1|a)", {}, "all but exactly"),
        ("I(2 * x) ~ s(x)", {}, "fit the response exactly"),
        ("w ~ (1|a) + s(x)", {"family": "negative_binomial"}, "Theta has no finite estimate"),
        ("amount ~ z", {"family": "tweedie"}, "rises towards 2"),
    ],
)
def test_what_has_no_answer_names_its_cause(formula, options, words):
    with pytest.raises(surefit.SurefitError, match=words):
        surefit.fit(formula, clinics(), **options)


def test_a_dot_leaves_out_smooths_and_groups():
    fit = surefit.fit("real ~ . + s(x) + (1|a)", clinics()[["real", "x", "z", "a"]])
    assert list(fit.coef.index) == ["Intercept", "z"]


def test_the_power_is_the_same_for_totals_and_for_weighted_rates():
    data = clinics()
    for more in "", " + (1|a)":
        total = surefit.fit(f"total ~ z{more}", data, family="tweedie", exposure="t")
        rate = surefit.fit(f"I(total / t) ~ z{more}", data, family="tweedie", weights="t")
        close(
            [total.power, total.power_se, *total.coef],
            [rate.power, rate.power_se, *rate.coef],
            1e-3,
        )
    assert pd.notna(total.aic)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
def test_the_tweedie_series(power):
    y, family = np.array([0, 0.01, 1, 40]), surefit.Tweedie(power)
    for dispersion in 0.05, 1.0, 30.0:
        rate, shape = y[1:] ** (2 - power) / dispersion / (2 - power), (2 - power) / (power - 1)
        counts = np.arange(1, 3000)[:, None]
        terms = stats.poisson.logpmf(counts, rate)
        terms += stats.gamma.logpdf(y[1:], counts * shape, scale=y[1:] / rate / shape)
        want = np.append(0, np.logaddexp.reduce(terms))
        close(family.log_peak(y, dispersion + 0 * y), want, 1e-9, 1e-10)
