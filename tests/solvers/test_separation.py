import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special
from support import close

import surefit
from surefit import DataError, Firth, FormulaError, Newton, SeparationError
from surefit.solvers import separation

LIMIT = Newton(separation="limit")


@pytest.mark.parametrize(
    ("response", "terms", "separating"),
    [
        ("I(x > 0)", "x + z + g", ["x"]),
        ("I(z > 2)", "0 + g + z", ["z"]),
        ("I(x + z > 2)", "x + z + g + off", ["x", "z"]),
        ("I(x**2 > 1)", "poly(x, 2) + z", ["x"]),
        ("I(flag * (g != 'a'))", "x + g + h", ["g"]),
        ("I(flag * (g != 'c'))", "x + g * h", ["g"]),
        ("I(flag * ((g != 'c') | (h != 'u')))", "x + g * h", ["g", "h"]),
        ("I(flag * (g != 'c') * (k != 2))", "x + g + C(k)", ["g", "k"]),
    ],
)
def test_only_the_guilty_columns_are_blamed(response, terms, separating, frame):
    with pytest.raises(SeparationError) as caught:
        surefit.fit(f"{response} ~ {terms}", frame, family="binomial")
    assert caught.value.columns == separating


def test_the_message_names_levels_counts_rows_and_gives_remedies(frame):
    empty = (frame.g == "a") & (frame.h == "v")
    frame.loc[empty, "count"] = 0
    with pytest.raises(SeparationError) as caught:
        surefit.fit("count ~ x + g * h", frame, family="poisson")
    assert caught.value.rows == empty.sum()
    for words in f"'g' is 'a' and 'h' is 'v' ({empty.sum()} rows)", "Firth()", 'separation="limit"':
        assert words in str(caught.value)


def test_an_estimate_that_exists_costs_no_search(frame, monkeypatch):
    monkeypatch.setattr(separation, "free_directions", pytest.fail)
    assert surefit.fit("flag ~ x + g * h", frame, family="binomial").certificate.exists


def test_the_limiting_fit_is_the_fit_to_the_other_rows(frame):
    frame.loc[frame.g == "c", "count"] = 0
    fit = surefit.fit("count ~ g + x", frame, family="poisson", exposure="n", solver=LIMIT)
    rest = frame[frame.g != "c"]
    want = smf.glm("count ~ g + x", rest, family=sm.families.Poisson(), exposure=rest.n).fit(
        tol=1e-13
    )
    assert fit.coef["g[T.c]"] == -np.inf and np.isnan(fit.se["g[T.c]"])
    close(fit.table().loc[want.params.index, ["estimate", "se"]].T, [want.params, want.bse], 1e-7)
    close([fit.deviance, fit.nobs, fit.df_resid], [want.deviance, len(rest), want.df_resid])
    close(fit.predict(frame), want.fittedvalues.reindex(frame.index, fill_value=0))
    close(fit.residuals(), want.resid_deviance, 1e-7)
    assert fit.certificate.separated_rows == 300 - len(rest) and not fit.certificate.exists
    assert f"{300 - len(rest)} set aside as separated" in str(fit)


def test_when_the_reference_level_runs_away_so_do_the_contrasts(frame):
    frame.loc[frame.g == "a", "count"] = 0
    fit = surefit.fit("count ~ g", frame, family="poisson", solver=LIMIT)
    assert fit.coef.tolist() == [-np.inf, np.inf, np.inf]
    close(fit.predict({"g": list("abc")}), frame.groupby("g")["count"].mean())


def test_a_coefficient_with_no_definite_limit_is_unidentified(frame):
    frame.loc[frame.g == "c", "flag"] = 1
    fit = surefit.fit("flag ~ g * x", frame, family="binomial", solver=LIMIT)
    assert fit.coef["g[T.c]"] == np.inf and np.isnan(fit.coef["g[T.c]:x"])
    assert "Unidentified because of separation: 'g[T.c]:x'" in str(fit)
    assert fit.predict({"g": ["c"], "x": [0.1]}) == 1
    with pytest.raises(DataError, match="infinite coefficients"):
        fit.predict({"g": ["c"], "x": [50]})


def test_complete_separation_has_no_limiting_fit(frame):
    with pytest.raises(SeparationError, match="all 300 rows"):
        surefit.fit("I(x > 0) ~ x", frame, family="binomial", solver=LIMIT)


def test_firth_adds_a_half_to_each_cell():
    data = {"g": ["a", "b"], "y": [0, 7], "n": [10, 7]}
    fit = surefit.fit("y ~ 0 + g", data, family="binomial", trials="n", penalty=Firth())
    close(fit.coef, np.log([0.5 / 10.5, 7.5 / 0.5]))
    counts = surefit.fit("y ~ 0 + g", data, family="poisson", exposure="n", penalty=Firth())
    close(counts.coef, np.log([0.5 / 10, 7.5 / 7]))


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("seed", range(8))
def test_firth_maximises_the_penalised_likelihood(seed, link):
    rng = np.random.default_rng(seed)
    x = sm.add_constant(rng.normal(size=(rng.integers(8, 60), 2)))
    sign = np.sign(x[:, 1] + rng.choice([0, 0.3]) * rng.normal(size=len(x)))
    log_mean = special.log_expit if link == "logit" else special.log_ndtr

    def loss(coef):
        eta = x @ coef
        both = log_mean(eta) + log_mean(-eta)
        weights = np.exp(both if link == "logit" else -(eta**2) - both)
        return -log_mean(sign * eta).sum() - np.linalg.slogdet(x.T * weights @ x)[1] / 2

    fit = surefit.fit_arrays(x[:, 1:], sign > 0, family="binomial", link=link, penalty=Firth())
    want = optimize.minimize(loss, np.zeros(3), jac="3-point", options={"gtol": 1e-9})
    close(fit.coef, want.x, 1e-5, 1e-6)


def test_firth_finds_the_higher_of_two_maxima():
    x = np.array([3.4, -5.7, 4.8, 0, -0.5, -0.5, -1.3, 0, 0.6, 0.2, 0.3, -4.9, -3.9, 3.8])
    y, full = np.array([1, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 1]), sm.add_constant(x)

    def loss(coef):
        p = special.expit(full @ coef)
        information = full.T * (p * (1 - p)) @ full
        return -np.log(np.where(y, p, 1 - p)).sum() - np.linalg.slogdet(information)[1] / 2

    want = optimize.brute(loss, [(-2, 2), (0, 6)], Ns=40)
    close(surefit.fit_arrays(x, y, family="binomial", penalty=Firth()).coef, want, 0, 1e-3)


@pytest.mark.parametrize("options", [{}, {"family": "poisson", "link": "identity"}])
def test_firth_is_refused_where_it_does_not_apply(options, frame):
    with pytest.raises(FormulaError, match="Firth"):
        surefit.fit("count ~ x", frame, penalty=Firth(), **options)


def test_many_separated_levels_need_no_linear_program(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"g": rng.integers(0, 1600, 24_000).astype(str), "x": rng.normal(size=24_000)}
    )
    frame["g"], frame["y"] = "g" + frame.g, rng.poisson(0.25, 24_000)
    monkeypatch.setattr("scipy.optimize.linprog", None)
    with pytest.raises(surefit.SeparationError, match=r"(?s)lump\(g.*\(1\|g\)") as caught:
        surefit.fit("y ~ x + g", frame, family="poisson")
    assert caught.value.rows == (frame.groupby("g").y.transform("sum") == 0).sum()
