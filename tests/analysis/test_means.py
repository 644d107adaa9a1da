"""Means and contrasts, against averaged predictions, statsmodels and SciPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.genmod import families
from statsmodels.stats.multitest import multipletests
from support import close, models
from support.clinics import clinics

import surefit


def by_delta_method(reference, function):
    """The value of a function of statsmodels' coefficients, and its error by differences."""
    coef = reference.params.to_numpy()
    slopes = np.array([function(coef + h) - function(coef - h) for h in 1e-6 * np.eye(len(coef))])
    return function(coef), np.sqrt(slopes @ reference.cov_params() @ slopes) / 2e-6


@pytest.mark.parametrize("scale", ["difference", "ratio", "link"])
def test_contrasts_in_subgroups_by_the_delta_method(scale):
    data, formula = clinics(), "flag ~ g * z + x"
    reference = smf.glm(formula, data, family=families.Binomial()).fit(tol=1e-12)
    got = surefit.fit(formula, data, family="binomial").contrasts(
        "z", by="g", at=[0, 2], scale=scale
    )
    assert list(got.index) == [(level, "2 vs 0") for level in "pqr"]

    def contrast(coef, rows):
        def mean(z):
            x = np.c_[rows.g == rows.g, rows.g == "q", rows.g == "r"] * 1.0
            eta = np.c_[x, z * x, rows.x] @ coef
            return (eta if scale == "link" else 1 / (1 + np.exp(-eta))).mean()

        return mean(2) / mean(0) if scale == "ratio" else mean(2) - mean(0)

    for (_, rows), (_, row) in zip(data.groupby("g"), got.iterrows(), strict=True):
        close(
            [row.estimate, row.se],
            by_delta_method(reference, lambda b, r=rows: contrast(b, r)),
            1e-6,
        )
    if scale == "ratio":
        close(got.statistic, np.log(got.estimate) * got.estimate / got.se)


@pytest.mark.parametrize(
    "name",
    ["splines", "exposure", "absorbed counts", "smooth", "mixed", "lasso", "ordinal", "classes"],
)
def test_a_mean_is_an_average_of_predictions(name):
    fit, data = models.fitted(name), models.data()
    if name == "absorbed counts":
        data = data.loc[fit.residuals().index]
    weights = None
    if name == "mixed":  # under the identity link, the population is a new level of every group
        weights, data = data.w, data.assign(g="new", n=0)
    got = fit.means("x", at=[-1, 0.5]).estimate.to_numpy()
    want = [np.average(fit.predict(data.assign(x=x)), 0, weights) for x in (-1, 0.5)]
    close(got, np.transpose(want).ravel())


def test_with_absorbed_effects_the_errors_are_those_of_dummies():
    got, want = (
        surefit.fit(f"count ~ g + z {terms}", clinics(), family="poisson", cov="HC1")
        for terms in ("| b", "+ C(b)")
    )
    close(got.means("g"), want.means("g"), 1e-6)
    close(got.contrasts("g", scale="ratio"), want.contrasts("g", scale="ratio"), 1e-6)


def test_on_the_link_scale_a_contrast_is_a_coefficient():
    fit = surefit.fit("real ~ C(g, reference='q') + z + (1|a)", clinics())
    got = fit.contrasts("g")
    assert list(got.index) == ["p vs q", "r vs q"]
    close(got, fit.table().iloc[1:3], 1e-7)
    fit = surefit.fit("flag ~ g + z", clinics(), family="binomial")
    odds = fit.contrasts("g", scale="link", exponentiate=True)
    close(odds, fit.table(exponentiate=True).iloc[2:4])
    assert "Odds ratio" in odds.to_markdown()


def test_adjustments():
    data = clinics(90)
    fit = surefit.fit("real ~ C(b)", data)
    want = stats.tukey_hsd(*(rows.real for _, rows in data.groupby("b")))
    pairs = np.triu_indices(7, 1)[::-1]
    tukey = fit.contrasts("b", pairs="all", adjust="tukey")
    close(tukey.p_value, want.pvalue[pairs], 1e-6)
    close(tukey.lower, want.confidence_interval().low[pairs], 1e-6)
    plain, holm = (fit.contrasts("b", pairs="all", adjust=x) for x in (None, "holm"))
    close(holm.p_value, multipletests(plain.p_value, method="holm")[1])


def test_subgroups_need_not_be_in_the_model(tmp_path):
    data = clinics().assign(side=lambda x: np.where(x.x > 3, "late", None))
    data.loc[data.x < 1, "side"] = "early"
    data.to_csv(tmp_path / "rows.csv", index=False)
    fit = surefit.fit("count ~ z + x", surefit.scan(tmp_path / "rows.csv", 100), family="poisson")
    got = fit.means("z", by="side", at=[1])
    want = pd.Series(fit.predict(data.assign(z=1))).groupby(data.side).mean()
    assert list(got.index) == [("early", 1), ("late", 1)]
    close(got.estimate, want)


def test_effects_in_subgroups_and_at_values():
    fit, data = surefit.fit("flag ~ g * z + x", clinics(), family="binomial"), clinics()
    got = fit.marginal_effects(by="g", at={"x": [1, 5]})
    for level, x in ("p", 1), ("r", 5):
        rows = data[data.g == level].assign(x=x)
        above, below = (fit.predict(rows.assign(z=rows.z + h)).mean() for h in (1e-5, -1e-5))
        close(got.estimate[level, x, "z"], (above - below) / 2e-5, 1e-7)


def test_what_is_not_estimable_is_nan_with_the_reason():
    data = clinics().query("not (g == 'r' and b == 2)")
    got = surefit.fit("real ~ g * C(b)", data).means("g", by="b")
    assert list(got.index[got.estimate.isna()]) == [(2, "r")]
    assert "g[T.r]:C(b)[T.2]" in got.reason[2, "r"] and "Not estimable" in got.to_markdown()
    undefined = surefit.fit("real ~ log(x)", data).means("x", at=[-1, 1])
    assert (
        list(undefined.estimate.isna()) == [True, False] and "not defined" in undefined.reason[-1]
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"variable": "gg"}, "did you mean 'g'"),
        ({"variable": "g", "at": ["p", "s"]}, "level 's'"),
        ({"variable": "z", "at": ["low", "high"]}, "is a number"),
        ({"variable": "z", "at": [1]}, "two values"),
        ({"variable": "g", "by": "g"}, "no subgroups"),
        ({"variable": "g", "by": "x"}, "too many for subgroups"),
        ({"variable": "g", "by": "nowhere"}, "nowhere"),
        ({"variable": "g", "adjust": "tukey"}, "pairs="),
        ({"variable": "g", "exponentiate": True}, "link scale"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(surefit.SurefitError, match=words):
        surefit.fit("real ~ g + z", clinics()).contrasts(**options)


def test_poisson_against_the_negative_binomial():
    small, large = (
        surefit.fit("count ~ z", clinics(80), family=x) for x in ("poisson", "negative_binomial")
    )
    change = 2 * (large.loglik - small.loglik)
    close(surefit.compare(large, small).iloc[1, -3:], [change, 1, stats.chi2.sf(change, 1) / 2])


def test_comparing_on_held_out_rows():
    data, held_out = clinics(), clinics(200, 1)
    plain, lasso = (
        surefit.fit("real ~ z + g", data, penalty=x) for x in (None, surefit.ElasticNet(0.1))
    )
    want = [((fit.predict(held_out) - held_out.real) ** 2).sum() for fit in (plain, lasso)]
    close(surefit.compare(plain, lasso, data=held_out).held_out_deviance, want)
    both = surefit.compare(surefit.fit("real ~ z", data), plain, data=held_out)
    assert both.p_value.iloc[1] < 1 and list(both.held_out_nobs) == [200, 200]


@pytest.mark.parametrize(
    "text",
    [
        "C(g, reference='q')[T.r]",
        'C(g,reference="q")[T.r] = 0',
        "g[T.r]",
        "g[r] = g[q]",
        "g: r",
        "C(g)[r] - C(g, reference='q')[q] (reference)",
    ],
)
def test_a_hypothesis_takes_any_spelling(text):
    fit = surefit.fit('real ~ C(g, reference="q") * z + ns(x, df=3)', clinics())
    close(fit.wald_test(text).p_value, fit.p_values["C(g, reference='q')[T.r]"])


def test_a_hypothesis_may_name_a_whole_term():
    fit = surefit.fit('real ~ C(g, reference="q") * z + ns(x, df=3)', clinics())
    tests = fit.anova().p_value
    for text in "ns(x,df=3)", "x (spline) = 0", "x":
        close(fit.wald_test(text).p_value, tests["ns(x, df=3)"])
    for text in "g:z", "g × z", "z:g[T.p], z:g[T.r]":
        close(fit.wald_test(text).p_value, tests.iloc[-1])


def test_an_ordinal_contrast_is_the_tables_odds_ratio(frame):
    fit = surefit.fit("k ~ h + x", frame, family="ordinal")
    ratios = fit.contrasts("h", scale="link", exponentiate=True).estimate
    close(ratios, np.exp(fit.coef["h[T.v]"]))


@pytest.mark.parametrize(("terms", "words"), [("+ (1|g)", "random term"), ("| g", "is absorbed")])
def test_a_group_cannot_be_set_and_points_to_its_effects(terms, words, frame):
    fit = surefit.fit(f"real ~ x {terms}", frame)
    for call in [fit.plot.curve] + [fit.means, fit.contrasts] * (terms == "| g"):
        with pytest.raises(surefit.FormulaError, match=f"{words}.*group_effects"):
            call("g")
