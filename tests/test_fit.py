"""The public results, against statsmodels, SciPy and closed forms."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import close, oracle

import surefit
from surefit import ConvergenceError, DataError, FormulaError
from surefit.penalties import PENALTIES, Penalty
from surefit.penalties.differentiable import SmoothSolver

RESPONSES = {
    "gaussian": ("real", ["identity", "log", "inverse", "sqrt"]),
    "binomial": ("flag", ["logit", "probit", "cloglog", "cauchit", "log", "identity"]),
    "poisson": ("count", ["log", "identity", "sqrt"]),
    "gamma": ("amount", ["inverse", "log", "identity"]),
    "inverse_gaussian": ("amount", ["inverse_squared", "inverse", "log"]),
}
PAIRS = [(family, link) for family, (_, links) in RESPONSES.items() for link in links]


def test_one_predictor_in_closed_form(frame):
    x, y = frame.x, frame.real
    slope = ((x - x.mean()) * (y - y.mean())).sum() / ((x - x.mean()) ** 2).sum()
    fit = surefit.fit("real ~ x", frame)
    close(fit.coef, [y.mean() - slope * x.mean(), slope], 1e-13)
    assert fit.certificate.iterations == 0


@pytest.mark.parametrize("terms", ["x + z + g", "0 + x + z"])
def test_least_squares_statistics(terms, frame):
    fit = surefit.fit(f"real ~ {terms}", frame, weights="w")
    want = smf.wls(f"real ~ {terms}", frame, weights=frame.w).fit()
    names = fit.coef.index
    columns = [want.params, want.bse, want.tvalues, want.pvalues, *want.conf_int(0.1).T.to_numpy()]
    close(fit.table(0.9), pd.DataFrame(np.transpose(columns), want.params.index).loc[names], 1e-8)
    close(fit.covariance, want.cov_params().loc[names, names])
    close(
        [fit.r_squared, fit.adj_r_squared, fit.f_statistic, fit.f_p_value, fit.loglik, fit.aic],
        [want.rsquared, want.rsquared_adj, want.fvalue, want.f_pvalue, want.llf, want.aic + 2],
    )
    close(fit.bic, want.bic + np.log(len(frame)))


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_families_and_links_against_80_digits(family, link, large, frame, request):
    if large:
        request.getfixturevalue("large_data_path")
    frame, y = frame[:90], RESPONSES[family][0]
    fit = surefit.fit(f"{y} ~ z + g", frame, family=family, link=link, weights="w", offset="off")
    x = np.column_stack([np.ones(90), frame.z, frame.g == "b", frame.g == "c"])
    coef, se, deviance = oracle.polish(x, frame[y], family, link, fit.coef, frame.w, frame.off)
    close([*fit.coef, *fit.se, fit.deviance], [*coef, *se, deviance])
    null = surefit.fit(f"{y} ~ 1", frame, family=family, link=link, weights="w", offset="off")
    want = oracle.polish(x[:, :1], frame[y], family, link, null.coef, frame.w, frame.off)[2]
    close(fit.null_deviance, want)


@pytest.mark.parametrize(
    ("family", "theirs"), [("binomial", sm.families.Binomial), ("poisson", sm.families.Poisson)]
)
def test_likelihood_residuals_and_predictions(family, theirs, frame):
    formula = f"{RESPONSES[family][0]} ~ x + z"
    fit = surefit.fit(formula, frame, family=family)
    want = smf.glm(formula, frame, family=theirs()).fit(tol=1e-13)
    close([fit.loglik, fit.aic, fit.bic], [want.llf, want.aic, want.bic_llf])
    close([fit.null_deviance, *fit.p_values], [want.null_deviance, *want.pvalues], 1e-5)
    close(fit.predict(), want.fittedvalues)
    for kind in "deviance", "pearson", "response", "working":
        close(fit.residuals(kind), getattr(want, f"resid_{kind}"), 1e-8)
    assert fit.r_squared is None


def test_a_falling_link_keeps_the_residuals_signs(frame):
    fit = surefit.fit("amount ~ x", frame, family="gamma")
    close(fit.residuals("pearson"), frame.amount / fit.predict() - 1)
    shape = len(frame) / fit.deviance
    close(fit.loglik, stats.gamma(shape, scale=fit.predict() / shape).logpdf(frame.amount).sum())


def test_every_form_of_binomial_response(frame):
    frame = frame.assign(yes=frame.flag == 1, word=frame.flag.map({0: "否", 1: "是"}))
    want = surefit.fit("flag ~ x", frame, family="binomial").coef
    for response, sign in ("yes", 1), ("word", 1), ("I(word == '否')", -1), ("C(flag)", 1):
        close(surefit.fit(f"{response} ~ x", frame, family="binomial").coef, sign * want)
    counts = surefit.fit("wins ~ x", frame, family="binomial", trials="n")
    shares = surefit.fit("I(wins / n) ~ x", frame, family="binomial", weights="n")
    close(counts.loglik, stats.binom(frame.n, counts.predict()).logpmf(frame.wins).sum())
    close([*shares.coef, *shares.se, shares.loglik], [*counts.coef, *counts.se, counts.loglik])


def test_every_form_of_exposure(frame):
    frame["log_n"] = np.log(frame.n)
    want = smf.glm("count ~ x", frame, family=sm.families.Poisson(), exposure=frame.n).fit()
    for formula, options in [
        ("count ~ x", {"exposure": "n"}),
        ("count ~ x", {"offset": "log_n"}),
        ("count ~ x + offset(log(n))", {}),
        ("I(count / n) ~ x", {"weights": "n"}),
    ]:
        fit = surefit.fit(formula, frame, family="poisson", **options)
        close([*fit.coef, fit.deviance, fit.loglik], [*want.params, want.deviance, want.llf], 1e-7)
        if "weights" not in options:
            close(fit.predict(frame), want.fittedvalues, 1e-7)
            with pytest.raises(DataError, match="'(log_)?n'"):
                fit.predict(frame[["x"]])
    fit = surefit.fit_arrays(frame.x, frame["count"], family="poisson", exposure=frame.n)
    close(fit.predict(frame.x, exposure=frame.n), want.fittedvalues, 1e-7)


@pytest.mark.parametrize(("family", "y"), [("poisson", "count"), ("binomial", "flag")])
def test_quasi_families_scale_the_errors(family, y, frame):
    plain, quasi = (surefit.fit(f"{y} ~ x", frame, family=q + family) for q in ("", "quasi"))
    dispersion = (plain.residuals("pearson") ** 2).sum() / 298
    close(quasi.se, plain.se * dispersion**0.5)
    close(quasi.p_values, 2 * stats.t(298).sf(abs(quasi.coef / quasi.se)))
    assert np.isnan(quasi.aic)


def test_zero_weights_count_for_nothing(frame):
    junk = frame[:5].assign(w=0.0, amount=-1.0, x=np.inf)
    fits = [
        surefit.fit("amount ~ x", d, family="gamma", weights="w")
        for d in (pd.concat([junk, frame]), frame)
    ]
    close(*([*f.coef, *f.se, f.bic, f.nobs] for f in fits))


@pytest.mark.parametrize(
    ("formula", "options", "change", "error", "words"),
    [
        ("real ~ amont", {}, {}, DataError, "did you mean 'amount'"),
        ("real ~ x", {"family": "binomal"}, {}, FormulaError, "did you mean 'binomial'"),
        ("real ~ x", {"link": "loggit"}, {}, FormulaError, "did you mean 'logit'"),
        ("real ~ x", {"weights": [1]}, {}, FormulaError, "name of a column"),
        ("real ~ x", {"exposure": "n"}, {}, FormulaError, "offset="),
        ("real ~ x", {"trials": "n"}, {}, FormulaError, "binomial"),
        ("real ~ x", {"solver": "irls"}, {}, FormulaError, "Newton"),
        ("real ~ x", {"weights": "w"}, {"w": -2}, DataError, "'w' is -2 in row 4"),
        ("real ~ x", {}, {"x": np.inf}, DataError, "'x' holds inf in row 4"),
        ("real ~ x", {}, {"real": np.inf}, DataError, "'real' holds inf in row 4"),
        ("real ~ x", {}, {"x": 1e200}, DataError, "'x' are outside"),
        ("real ~ x", {}, {"real": 1e160}, DataError, "in row 4.*accepted sizes"),
        ("real ~ x", {"weights": "w"}, {"w": 1e300}, DataError, "accepted sizes"),
        ("I(real * 1e-170) ~ x", {}, {}, DataError, "accepted sizes"),
        ("real ~ I(x * 1e-200)", {}, {}, DataError, "outside the accepted"),
        ("amount ~ x", {"family": "gamma"}, {"amount": 0}, DataError, "0 in row 4.*above 0"),
        ("count ~ x", {"family": "poisson"}, {"count": -1}, DataError, "negative"),
        ("amount ~ x", {"family": "poisson"}, {}, DataError, "quasipoisson"),
        ("count ~ x", {"family": "poisson", "exposure": "n"}, {"n": 0}, DataError, "positive"),
        ("wins ~ x", {"family": "binomial"}, {}, DataError, "trials="),
        ("wins ~ x", {"family": "binomial", "trials": "n"}, {"wins": 99}, DataError, "99 in row 4"),
        ("I(wins / n) ~ x", {"family": "binomial"}, {}, DataError, "weights="),
        ("I(z > 0) ~ x", {"family": "binomial"}, {}, DataError, "one class"),
        ("g ~ x", {"family": "binomial"}, {}, DataError, "3 classes"),
        ("h ~ x", {}, {}, DataError, 'family="binomial"'),
    ],
)
def test_bad_input_names_the_cause(formula, options, change, error, words, frame):
    for name, value in change.items():
        frame.loc[4, name] = value
    with pytest.raises(error, match=words) as caught:
        surefit.fit(formula, frame, **options)
    assert set(change) <= set(caught.value.columns)


def test_an_exposure_given_to_predict_leaves_the_predictors_alone(frame):
    fit = surefit.fit("count ~ log(n)", frame, family="poisson", exposure="n")
    close(fit.predict(frame, exposure=1), fit.predict(frame) / frame.n)
    with pytest.raises(DataError, match="another order"):
        fit.predict(frame, exposure=frame.n[::-1])


def test_single_rows_can_be_predicted(frame):
    fit = surefit.fit("real ~ x + g", frame)
    for row in frame.iloc[3], frame.iloc[3].to_dict(), frame[3:4].to_dict("records"):
        close(fit.predict(row), fit.predict()[3:4])


def test_no_rows(frame):
    with pytest.raises(DataError, match="no rows"):
        surefit.fit("real ~ x", frame[:0])
    with pytest.raises(DataError, match="'x' lacks 300"):
        surefit.fit("real ~ x", frame.assign(x=np.nan))


def test_a_fit_that_did_not_converge_is_an_error(frame):
    with pytest.raises(ConvergenceError, match="1 iteration"):
        surefit.fit("count ~ x", frame, family="poisson", solver=surefit.Newton(max_iterations=1))


def test_a_fit_cannot_be_changed(frame):
    fit = surefit.fit("real ~ x", frame)
    coef, table = fit.coef, fit.table()
    coef.iloc[0] = table.iloc[0, 0] = 0.0
    assert fit.coef.iloc[0] != 0
    with pytest.raises(AttributeError):
        fit.deviance = 0


def test_changed_data_is_refused(frame):
    fit = surefit.fit("real ~ x", frame)
    frame.loc[0, "x"] += 1e-3
    with pytest.raises(DataError, match="not the data"):
        fit.residuals()


def test_a_small_fit_loads_nothing_heavy():
    code = (
        "import sys, surefit\n"
        "print(surefit.fit('y ~ x', {'y': [0, 1, 0, 1], 'x': [1, 2, 3, 4]}, family='binomial'))\n"
        "heavy = 'numba matplotlib scipy.stats scipy.optimize torch'.split()\n"
        "sys.exit(' '.join(name for name in heavy if name in sys.modules) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_frame_of_predictors_with_a_text_response_predicts(frame):
    fit = surefit.fit_arrays(frame[["x", "g"]], frame.h, family="binomial", weights=frame.w)
    want = surefit.fit("h ~ x + g", frame, family="binomial", weights="w")
    close(fit.predict(frame[["x", "g"]]), want.predict())


def test_a_new_penalty_offers_no_inference_until_it_says_so(frame, monkeypatch, tmp_path):
    @dataclass(frozen=True)
    class Jeffreys(Penalty):
        name, title = "jeffreys", "Jeffreys prior"
        smooth_term = surefit.Firth.smooth_term

        def solver(self, sample, method):
            return SmoothSolver(sample, method, self.smooth_term)

    monkeypatch.setitem(PENALTIES, "jeffreys", Jeffreys)
    fit, firth = (
        surefit.fit("flag ~ x", frame, family="binomial", penalty=penalty)
        for penalty in (Jeffreys(), surefit.Firth())
    )
    close(fit.coef, firth.coef)
    assert fit.se.isna().all() and "no standard errors" in str(fit)
    with pytest.raises(surefit.FormulaError, match="does not hold under the Jeffreys prior"):
        fit.anova()
    fit.save(tmp_path / "m.json")
    assert str(surefit.load(tmp_path / "m.json")) == str(fit)


def test_a_ridge_of_ones_own_has_its_closed_form(frame, monkeypatch):
    class Ridge(Penalty):
        name, title = "plain ridge", "ridge penalty"

        def smooth_term(self, at):
            return 40 * at.coef @ at.coef, at.in_basis(80 * at.coef)

        def solver(self, sample, method):
            return SmoothSolver(sample, method, self.smooth_term)

    monkeypatch.setitem(PENALTIES, Ridge.name, Ridge)
    fit = surefit.fit("real ~ x + z + g", frame, penalty=Ridge())
    x = fit.design_matrix().to_numpy()
    close(fit.coef, np.linalg.solve(x.T @ x + 40 * np.eye(x.shape[1]), x.T @ frame.real), 1e-7)
