"""The test of overdispersion keeps its size on sparse counts, and still finds the real thing."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close

import surefit
from surefit.inference import statistics

POISSON = {"family": "poisson"}


def uneven(r, mixing=1.0):
    x, t = r.normal(size=400), np.exp(r.normal(-1, 3, 400)).clip(0, 20)
    y = r.poisson(0.3 * t * np.exp(0.3 * x) * mixing)
    return pd.DataFrame({"x": x, "t": t, "y": y, "g": np.arange(400) // 4})


def rare_successes(r):
    x, m = r.normal(size=400), r.integers(1, 8, 400)
    return {"x": x, "m": m, "y": r.binomial(m, 1 / (1 + np.exp(3 - 1.5 * x)))}


@pytest.mark.parametrize(
    ("make", "formula", "options"),
    [
        (uneven, "y ~ x + offset(log(t))", POISSON),
        (rare_successes, "y ~ x", {"family": "binomial", "trials": "m"}),
    ],
)
def test_sparse_counts_keep_the_size(make, formula, options):
    """Pearson's chi-squared rejects about a fifth of these."""
    fits = [surefit.fit(formula, make(np.random.default_rng(k)), **options) for k in range(120)]
    assert 0.01 < np.mean([fit.overdispersion().p_value < 0.05 for fit in fits]) < 0.1
    assert not any(fit.to_dict()["cautions"] for fit in fits)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g", "y ~ x + (1|g)"])
def test_one_event_on_a_tiny_exposure_is_no_alarm(formula):
    rows = uneven(np.random.default_rng(1))
    rows.loc[rows.groupby("g").y.transform("sum").idxmax() + 1, ["t", "y"]] = 1e-5, 1
    fit = surefit.fit(formula, rows, exposure="t", **POISSON)
    assert fit.overdispersion().ratio > 10 and fit.overdispersion().p_value > 0.01
    assert "Overdispersion" not in str(fit)


def test_real_overdispersion_is_found_on_uneven_exposure():
    r = np.random.default_rng(2)
    fit = surefit.fit("y ~ x", uneven(r, r.gamma(0.5, 2, 400)), exposure="t", **POISSON)
    assert "Overdispersion" in str(fit)


@pytest.mark.parametrize("formula", ["dead ~ x + offset(log(t))", "I(dead / t) ~ x"])
def test_deaths_with_person_time_are_refused(formula):
    r = np.random.default_rng(3)
    life = r.exponential(size=500)
    rows = {"x": r.normal(size=500), "dead": 1 * (life < 2), "t": np.minimum(life, 2)}
    fit = surefit.fit(formula, rows, weights="t" if "/" in formula else None, **POISSON)
    assert "Overdispersion" not in str(fit)
    with pytest.raises(surefit.FormulaError, match="more than one event"):
        fit.overdispersion()


@pytest.mark.parametrize("weights", ["count", surefit.Frequency("count")])
def test_a_table_of_counts_is_its_rows(weights):
    r = np.random.default_rng(4)
    rows = pd.DataFrame({"x": r.integers(0, 2, 300), "y": r.poisson(0.7, 300)})
    got = surefit.fit("y ~ x", rows.value_counts().reset_index(), weights=weights, **POISSON)
    want = surefit.fit("y ~ x", rows, **POISSON).overdispersion()
    close([got.overdispersion().ratio, got.overdispersion().p_value], [want.ratio, want.p_value])


def test_large_counts_with_exposure_tend_to_pearsons_test():
    r = np.random.default_rng(5)
    rows = {"t": (t := r.uniform(1, 3, 30)), "y": r.poisson(1e5 * t)}
    found = surefit.fit("y ~ 1", rows, exposure="t", **POISSON).overdispersion()
    close(found.p_value, stats.chisquare(rows["y"], t * rows["y"].sum() / t.sum()).pvalue, 1e-2)


def test_a_large_fit_makes_the_test_when_asked(monkeypatch):
    rows = uneven(np.random.default_rng(0))
    want = surefit.fit("y ~ x | g", rows, exposure="t", **POISSON).overdispersion()
    monkeypatch.setattr(statistics, "ALWAYS_MEASURED", 0)
    fit = surefit.fit("y ~ x | g", rows, exposure="t", **POISSON)
    assert fit._fitted.statistics.excess is None
    close(fit.overdispersion().p_value, want.p_value)
