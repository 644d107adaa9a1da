"""The figures from R are those of `ordinal::clm`."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from support import VOTERS, close, run

import surefit

PARTY = 'C(party, levels=["Democrat", "Independent", "Republican"])'
IN_R = {
    "logit": (
        [2.4793895167060, 4.7395757489856, 0.5406628290425, -0.0087138100772, 3.0693365951648],
        [0.1456205137152, 0.1628863220494, 0.0300871993691, 0.0021602066022, 0.0959722994835],
        -3035.9015277,
    ),
    "probit": (
        [1.6596691513405, 2.9008406746369, 0.3242638945641, -0.0046470539811, 1.7359159653013],
        [0.0841569892050, 0.0910205738305, 0.0171033564037, 0.0012628994897, 0.0506833785746],
        -3021.4855628,
    ),
    "cloglog": (
        [1.325586419468, 2.586148534987, 0.340627218302, -0.003747550061, 1.881022728587],
        [0.0854938548551, 0.0923237880669, 0.0180461408856, 0.0013268629567, 0.0596327656571],
        -3091.182937,
    ),
}


@pytest.fixture(scope="module")
def voters():
    return pd.read_csv(VOTERS)


@pytest.fixture(scope="module")
def fit(voters):
    return surefit.fit(f"{PARTY} ~ ideology + age", voters, family="ordinal")


def chances(thresholds, eta):
    """`eta` has a column for each threshold, or one for all."""
    below = special.expit(np.asarray(thresholds) - eta)
    return np.diff(below, prepend=0, append=1)


@pytest.mark.parametrize("link", IN_R)
def test_agrees_with_r(link, voters):
    formula = f"{PARTY} ~ ideology + age + vote + offset(income / 50)"
    fit = surefit.fit(formula, voters, family="ordinal", link=link, weights="education")
    for got, want in zip((fit.coef, fit.se, fit.loglik), IN_R[link], strict=True):
        close(got, want, 1e-8)
    assert list(fit.coef.index[:2]) == ["Democrat|Independent", "Independent|Republican"]
    assert fit.certificate.exists and fit.certificate.convex


def test_tests_and_intervals_agree_with_r(fit):
    close(fit.anova().statistic, [365.3172918634, 3.6325300254], 1e-8)
    bounds = [[0.847837167571, 1.07451504393193], [-0.015688130917, 0.00021824392328]]
    close(fit.conf_int(method="profile")[2:], bounds, 1e-6, 1e-8)
    got = fit.predict({"ideology": [3], "age": [50]}, interval="confidence").iloc[0]
    close(got[:3], [0.67258847311, 0.22477020948, 0.10264131741], 1e-7)
    close(got[3:6], [0.62661073091, 0.19449356628, 0.082060726607], 1e-7)
    close(got[6:], [0.71547541387, 0.25824893808, 0.12766559951], 1e-7)


def test_two_classes_are_logistic_regression(voters):
    formula = 'C(vote, levels=["Clinton", "Dole"]) ~ age + ideology'
    got, want = (surefit.fit(formula, voters, family=x) for x in ("ordinal", "binomial"))
    close(got.coef, want.coef * [-1, 1, 1])
    close([*got.se, got.deviance, got.null_deviance], [*want.se, want.deviance, want.null_deviance])


def test_effects_are_slopes_of_the_probabilities(fit, voters):
    x = voters[["ideology", "age"]].to_numpy(float)

    def effect(coef):
        eta = (x @ coef[2:])[:, None]
        density = stats.logistic.pdf(coef[:2] - eta).mean(axis=0)
        return -coef[3] * np.diff(density, prepend=0, append=0)

    got, coef = fit.marginal_effects().filter(like=":age", axis=0), fit.coef.to_numpy()
    gradients = approx_fprime(coef, effect, centered=True)
    close(got.estimate, effect(coef))
    close(got.se, np.sqrt(np.diag(gradients @ fit.covariance @ gradients.T)), 1e-6)


def test_the_score_test_of_proportional_odds(fit, voters):
    x = voters[["ideology", "age"]].to_numpy(float) / [1, 10]
    y = pd.Categorical(voters.party).codes

    def loglik(coef):
        return np.log(chances(coef[:2], x @ coef[2:].reshape(2, 2))[np.arange(len(y)), y]).sum()

    at = np.append(fit.coef[:2], np.repeat(fit.coef[2:] * [1, 10], 2))
    score = approx_fprime(at, loglik, centered=True)
    want = score @ np.linalg.solve(-approx_hess(at, loglik), score)
    close(fit.proportional_odds_test().loc["All terms"], [want, 2, stats.chi2(2).sf(want)], 1e-4)


def test_an_ordered_categorical_gives_the_order(voters, fit):
    backwards = pd.Categorical(voters.party, ["Republican", "Independent", "Democrat"], True)
    got = surefit.fit("party ~ ideology + age", voters.assign(party=backwards), family="ordinal")
    close(got.coef, -fit.coef.to_numpy()[[1, 0, 2, 3]])


@pytest.mark.parametrize("kind", [str, "category"])
def test_plain_text_is_refused_with_advice_that_works(kind, voters):
    data = voters.astype({"party": kind})
    with pytest.raises(surefit.DataError, match="in order") as caught:
        surefit.fit("party ~ age", data, family="ordinal")
    response = str(caught.value).partition("Write ")[2].partition(" ~")[0]
    with pytest.raises(surefit.FormulaError):  # as it is, it must not fit the alphabet's order
        surefit.fit(f"{response} ~ age", data, family="ordinal")
    order = "'Democrat', 'Independent', 'Republican'"
    response = response.replace("'lowest', ..., 'highest'", order)
    assert surefit.fit(f"{response} ~ age", data, family="ordinal").nobs == len(data)


def test_separation_names_its_variable(frame):
    frame["top"] = (frame.k == 4) & (frame.x > 1)
    with pytest.raises(surefit.SeparationError) as caught:
        surefit.fit("k ~ z + top", frame, family="ordinal")
    assert (caught.value.columns, caught.value.rows) == (["top"], frame.top.sum())


def test_a_level_wholly_in_a_middle_class_is_not_separated(frame):
    frame["middle"] = (frame.k == 2) & (frame.x > 1)
    assert surefit.fit("k ~ z + middle", frame, family="ordinal").certificate.exists


def test_a_lasso_meets_its_optimality_conditions(voters):
    lasso = surefit.ElasticNet(0.02, standardize=False)
    fit = surefit.fit("ideology ~ age + income + tv_days", voters, family="ordinal", penalty=lasso)
    x, y = voters[["age", "income", "tv_days"]].to_numpy(float), voters.ideology - 1

    def mean_loglik(coef):
        return np.log(chances(coef[:6], (x @ coef[6:])[:, None])[np.arange(len(y)), y]).mean()

    coef = fit.coef.to_numpy()
    score, active = approx_fprime(coef, mean_loglik, 1e-6, centered=True), coef[6:] != 0
    close(score[:6], 0, atol=1e-8)
    close(score[6:][active], 0.02 * np.sign(coef[6:][active]), 1e-5)
    assert (abs(score[6:][~active]) <= 0.02).all()


def test_gradient_descent_reaches_the_same_answer(fit, voters):
    got = surefit.fit(fit.formula, voters, family="ordinal", solver=surefit.GradientDescent())
    close(got.coef, fit.coef, 1e-6)


def test_the_command(tmp_path, blank_pictures):
    flags = ["--exponentiate", "--diagnostics", "--effects", "--report", tmp_path / "r.html"]
    result = run("fit", VOTERS, f"{PARTY} ~ ideology + age", "--family", "ordinal", *flags)
    assert "'Democrat' < 'Independent' < 'Republican'" in result.stdout
    assert "Odds ratio" in result.stdout and "All terms" in result.stdout
    assert "same at every threshold" in (tmp_path / "r.html").read_text(encoding="utf-8")
