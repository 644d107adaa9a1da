import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close

import surefit
from surefit import DataError, FormulaError


def test_gaussian_intervals(frame):
    fit = surefit.fit("real ~ x + g", frame, weights="w")
    want = (
        smf.wls("real ~ x + g", frame, weights=frame.w).fit().get_prediction(frame, weights=frame.w)
    )
    for interval in "confidence", "prediction":
        got = fit.predict(frame, interval=interval, level=0.9)
        close(got[["lower", "upper"]], want.conf_int(obs=interval == "prediction", alpha=0.1))


def test_logistic_intervals_links_and_classes(frame):
    fit = surefit.fit("h ~ x + z", frame, family="binomial")
    data = frame.assign(y=(frame.h == "v") * 1)
    want = smf.glm("y ~ x + z", data, family=sm.families.Binomial()).fit(tol=1e-13).get_prediction()
    close(fit.predict(interval="confidence").T, [want.predicted_mean, *want.conf_int().T], 1e-7)
    close(
        fit.predict(kind="link", interval="confidence").iloc[:, 1:], want.linpred.conf_int(), 1e-6
    )
    frame.loc[0, "x"] = np.nan
    assert fit.predict(frame, "class").tolist() == [
        None,
        *np.where(want.predicted_mean > 0.5, "v", "u")[1:],
    ]
    with pytest.raises(FormulaError, match="gaussian"):
        fit.predict(frame, interval="prediction")


def test_an_interval_never_crosses_the_pole_of_the_inverse_link(frame):
    fit = surefit.fit("amount ~ z", frame[:20], family="gamma")
    got = fit.predict({"z": [2, 40 * np.sign(fit.coef["z"])]}, interval="confidence")
    assert (got.lower > 0).all() and (got.lower < got.prediction).all() and got.upper[1] == np.inf


def test_rows_keep_their_order_and_count(frame):
    fit = surefit.fit("real ~ x + C(k)", frame)
    new = frame[["k", "z", "x"]][::-1].astype({"k": float})
    new.iloc[0, 0] = np.nan
    close(fit.predict(new), [np.nan, *fit.predict()[-2::-1]], nan=True)
    assert fit.predict(new, interval="confidence").index.equals(new.index)
    assert fit.predict(new[:0]).shape == (0,) and np.isnan(fit.predict(new.assign(x=None))).all()
    with pytest.raises(DataError, match="Unknown column 'x'"):
        fit.predict(new[["k"]])


@pytest.mark.parametrize(
    ("term", "want"),
    [
        ("bs(x, df=5)", [-4.56775220695, 0.596887958466, -1.40120595305]),
        ("cr(x, df=4)", [-0.373981124208, 0.645913595872, 4.30473031226]),
    ],
)
def test_splines_extrapolate_as_rs_do(term, want):
    # From R 4.2, with splines::bs(x, df = 5) and splines::ns(x, df = 3).
    x = np.arange(1.0, 21)
    close(
        surefit.fit(f"y ~ {term}", {"x": x, "y": np.sin(x / 3)}).predict({"x": [-5, 7.5, 30]}), want
    )


@pytest.mark.parametrize(
    ("formula", "family", "x"),
    [
        ("count ~ x", "poisson", 1e5),
        ("real ~ I(x / 1e9)", "gaussian", 1e308),
        ("g ~ I(x / 1e9)", "multinomial", 1e308),
    ],
)
def test_a_prediction_that_overflows_cannot_be_judged(formula, family, x, frame):
    fit, rows = surefit.fit(formula, frame, family=family), {"x": [0, x]}
    with pytest.raises(surefit.DataError, match="row 1 overflows"):
        fit.predict(rows)
    found = fit.predict(rows, unseen="nan", interval="confidence")
    assert found.iloc[0].notna().all() and found.iloc[1].isna().all()
