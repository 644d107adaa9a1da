"""One model for each segment, against statsmodels and against a fit of each segment alone."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close, mixed, run

import surefit
from surefit.fitting import segments


@pytest.fixture
def rows():
    """Segment 3 is separated, and segment 4 lacks a level."""
    frame = mixed(600).assign(segment=np.arange(600) % 6)
    frame.loc[frame.segment == 3, "flag"] = (frame.x > 0) * 1
    frame.loc[(frame.segment == 4) & (frame.g == "c"), "g"] = "a"
    return frame


@pytest.fixture(params=["one by one", "in step"])
def in_step(request, monkeypatch):
    monkeypatch.setattr(segments, "TOGETHER_FROM", 2 if request.param == "in step" else 200)
    return request.param == "in step"


@pytest.mark.parametrize(
    ("response", "options", "family"),
    [
        ("flag", {"family": "binomial"}, sm.families.Binomial()),
        (
            "flag",
            {"family": "binomial", "link": "probit"},
            sm.families.Binomial(sm.families.links.Probit()),
        ),
        ("count", {"family": "poisson", "exposure": "z"}, sm.families.Poisson()),
        ("real", {"weights": "w"}, sm.families.Gaussian()),
        ("amount", {"family": "gamma", "link": "log"}, sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_each_segment_is_its_own_fit(response, options, family, rows, in_step):
    fits = surefit.fit_by("segment", f"{response} ~ g + x", rows, **options)
    assert (0 not in fits._segments.fits) == in_step
    assert list(fits.errors) == ([3] if response == "flag" else [])
    for segment in 0, 1, 4, 5:
        own = rows[rows.segment == segment]
        more = {"exposure": own.z} if "exposure" in options else {}
        more |= {"var_weights": own.w} if "weights" in options else {}
        want = smf.glm(f"{response} ~ g + x", own, family=family, **more).fit(
            tol=0, rtol=1e-15, maxiter=40
        )
        close(fits.coef.loc[segment, want.params.index], want.params, 1e-7)
        close(fits.se.loc[segment, want.params.index], want.bse, 1e-7)
        close(fits.predict(own), want.fittedvalues, 1e-7)
        close(fits[segment].coef, fits.coef.loc[segment], nan=True)
        assert fits[segment].certificate.converged
    assert np.isnan(fits.coef.loc[4, "g[T.c]"])


def test_a_segment_without_a_model(rows):
    fits = surefit.fit_by("segment", "flag ~ x", rows, family="binomial")
    assert "Not fitted: 1 segment" in str(fits) and fits.coef.loc[3].isna().all()
    with pytest.raises(surefit.SeparationError):
        fits[3]
    with pytest.raises(surefit.DataError, match="no model for"):
        fits.predict(rows)
    assert (np.isnan(fits.predict(rows, unseen="nan")) == (rows.segment == 3)).all()


def test_the_set_is_saved_as_one(rows, in_step, tmp_path):
    fits = surefit.fit_by(["h", "segment"], "flag ~ x", rows, family="binomial")
    fits.save(tmp_path / "set.json")
    for copy in surefit.load(tmp_path / "set.json"), pickle.loads(pickle.dumps(fits)):
        close(copy.predict(rows, unseen="nan"), fits.predict(rows, unseen="nan"), nan=True)
        close(copy.se, fits.se, nan=True)
        assert {k: type(x) for k, x in copy.errors.items()} == dict.fromkeys(
            [("u", 3), ("v", 3)], surefit.SeparationError
        )
        assert str(copy["u", 1]) == str(fits["u", 1])


def test_a_segments_fit_has_its_own_rows(rows, tmp_path):
    rows.to_parquet(tmp_path / "rows.parquet")
    alone = surefit.fit("real ~ x + h", rows[rows.segment == 2], cov="HC1")
    for source in rows, surefit.scan(tmp_path / "rows.parquet", 250):
        fit = surefit.fit_by("segment", "real ~ x + h", source, cov="HC1")[2]
        close(fit.se, alone.se)
        close(fit.residuals(), alone.residuals())
        close(fit.means("h"), alone.means("h"))
        close(fit.evaluate().rmse, alone.evaluate().rmse)


def test_from_the_command_line(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows.to_csv("rows.csv", index=False)
    done = run("fit", "rows.csv", "real ~ 1", "--by", "g", "--save", "set.json", "--json")
    means = rows.groupby("g").real.mean()
    close([x["coef"]["Intercept"] for x in json.loads(done.stdout)["segments"]], means)
    scored = pd.read_csv(io.StringIO(run("predict", "set.json", "rows.csv").stdout))
    close(scored.prediction, means[rows.g])


def test_a_segment_that_lacks_a_class_and_rows_that_lack_a_segment(rows):
    rows["segment"] = rows.segment.mask(rows.index < 7)
    fits = surefit.fit_by("segment", "g ~ x", rows, family="multinomial")
    assert list(fits.errors) == [4] and "no row of class 'c'" in str(fits.errors[4])
    assert "593 (7 more have missing values)" in str(fits)


def test_a_segment_that_lacks_the_reference_names_no_false_contrast(rows):
    rows = rows[(rows.segment != 1) | (rows.g != "a")]
    fit, own = surefit.fit_by("segment", "real ~ g + x", rows)[1], rows[rows.segment == 1]
    assert fit.table().estimate.isna().tolist() == [True, True, True, False]
    want = smf.ols("real ~ g + x", own).fit()
    close(fit.coef["x"], want.params["x"])
    close(fit.contrasts("g", at=["b", "c"]).estimate, want.params["g[T.c]"])
    assert "g[T.b]" in str(fit) and fit.anova().df.tolist() == [1, 1]
