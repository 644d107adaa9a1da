"""`cut`, `fill`, `lump` and `recode` give the model that pandas and statsmodels give by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, models

import surefit


def by_hand(formula, frame):
    return smf.ols(formula, frame).fit()


@pytest.mark.parametrize("right", [True, False])
def test_bands_are_closed_as_in_pandas(right, frame):
    fit = surefit.fit(f"real ~ cut(n, [6, 9], right={right})", frame)
    frame["band"] = pd.cut(frame.n, [-np.inf, 6, 9, np.inf], right=right)
    close(fit.coef, by_hand("real ~ band", frame).params)
    assert fit.coef.index[-1].endswith("[T.over 9]" if right else "[T.9 and over]")
    close(fit.predict({"n": [-1e9, 1e9]}), [fit.coef.iloc[0], fit.coef.iloc[[0, 2]].sum()])


def test_quantiles_are_those_of_the_training_rows(frame):
    fit = surefit.fit("real ~ cut(x, quantiles=4)", frame)
    want = by_hand("real ~ band", frame.assign(band=pd.qcut(frame.x, 4)))
    close(fit.coef, want.params)
    close(fit.predict(frame[:3]), want.fittedvalues[:3])


def test_gaps_become_a_level_or_the_mean_and_an_indicator():
    frame = models.data()
    fit = surefit.fit("real ~ fill(gappy) + fill(spotty)", frame)
    filled = frame.assign(
        lacks=frame.gappy.isna(),
        gappy=frame.gappy.fillna(frame.gappy.mean()),
        spotty=frame.spotty.fillna("z"),
    )
    want = by_hand("real ~ gappy + lacks + spotty", filled)
    assert fit.nobs == len(frame)
    close(np.sort(fit.coef), np.sort(want.params))
    close(fit.predict(frame), want.fittedvalues)
    everything = surefit.fit("real ~ fill(.)", frame[["real", "gappy", "spotty"]])
    close(everything.predict(frame), want.fittedvalues)


def test_rare_and_new_levels_are_pooled(frame):
    frame["make"] = frame.g.where(frame.index >= 20, frame.index.astype(str) + "x")
    fit = surefit.fit("real ~ lump(make, 5)", frame)
    means = frame.real.groupby(frame.g.where(frame.index >= 20, "other")).mean()
    close(fit.predict({"make": ["b", "3x", "never seen"]}), means[["b", "other", "other"]])


def test_levels_are_regrouped(frame):
    fit = surefit.fit("real ~ recode(g, {'a': 'ends', 'c': 'ends'})", frame)
    means = frame.real.groupby(frame.g == "b").mean()
    close(fit.predict({"g": ["a", "b", "c"]}), means.to_numpy()[[0, 1, 0]])


def test_the_largest_level_is_by_exposure(frame):
    rarest = frame.g.value_counts().idxmin()
    frame["years"] = np.where(frame.g == rarest, 5.0, 1.0)
    formula = "count ~ C(g, reference=largest)"
    for exposure, reference in [("years", rarest), (None, frame.g.mode()[0])]:
        fit = surefit.fit(formula, frame, family="poisson", exposure=exposure)
        assert {name[-2] for name in fit.coef.index[1:]} == set("abc") - {reference}


def test_a_model_that_lost_most_rows_leads_with_that(frame, tmp_path):
    frame.loc[:120, "x"] = frame.loc[200:, "z"] = np.nan
    fit = surefit.fit("real ~ x + z", frame)
    assert "fill(" in str(fit).partition("Estimate")[0]
    fit.report(tmp_path / "report.html")
    assert "fill(" in (tmp_path / "report.html").read_text("utf-8").partition("<table")[0]


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("cut(x, [2, 1])", "must rise"),
        ("cut(x, 5)", "quantiles="),
        ("lump(g)", "fewest rows"),
        ("lump(g, 9999)", "no level has"),
        ("recode(g, {'q': 'r'})", "none of those"),
    ],
)
def test_mistakes_are_named(term, words, frame):
    with pytest.raises(surefit.SurefitError, match=words):
        surefit.fit(f"real ~ {term}", frame)
