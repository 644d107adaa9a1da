"""Rows and columns are matched as the user means them, or refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close

import surefit
from surefit import DataError

NEED_THE_ROWS = ["predict", "design_matrix", "residuals", "influence", "anova", "evaluate"]
NEED_THE_ROWS += ["marginal_effects", "plot"]


@pytest.mark.parametrize("method", NEED_THE_ROWS)
def test_every_method_notices_changed_training_data(method, frame):
    matrix = frame[["x", "z"]].to_numpy(copy=True)
    fits = surefit.fit("count ~ x", frame, family="poisson"), surefit.fit_arrays(matrix, frame.real)
    frame["x"] *= 100
    matrix *= 100
    for fit in fits[: 1 if method == "anova" else 2]:
        with pytest.raises(DataError, match="not the data that the model was fitted to"):
            getattr(fit, method)()


def test_a_reordered_series_is_never_taken_by_position(frame):
    x, shuffled = frame[["x"]], frame.z.sort_values()
    fit = surefit.fit("count ~ x", frame, family="poisson", exposure="z")
    plain = surefit.fit_arrays(x, frame.real)
    for call in (
        lambda: fit.predict(exposure=shuffled),
        lambda: fit.predict(x, exposure=shuffled),
        lambda: fit.predict({"x": frame.x}, exposure=shuffled),
        lambda: fit.evaluate({"x": frame.x, "z": shuffled, "count": frame["count"]}),
        lambda: plain.evaluate((x, shuffled)),
        lambda: surefit.fit_arrays(frame.x, shuffled),
        lambda: surefit.fit_arrays(x.to_numpy(), frame.real, weights=surefit.Sampling(shuffled)),
        lambda: surefit.fit("y ~ .", (x, shuffled)),
    ):
        with pytest.raises(DataError, match="in another order"):
            call()
    close(fit.predict(exposure=frame.z), fit.predict(), 0)


def test_one_column_never_stands_in_for_two(frame, tmp_path):
    frame = frame.assign(X=frame.z, REAL=frame.k)
    frame[["x", "real"]].to_csv(path := tmp_path / "lacking.csv", index=False)
    for data in path, surefit.scan(path, 50):
        with pytest.raises(DataError, match="only 'x'. Add 'X'"):
            surefit.fit("real ~ x + X", frame).predict(data)
        with pytest.raises(DataError, match="only 'real'. Add 'REAL'"):
            surefit.fit("real ~ REAL", frame).evaluate(data)


def test_a_dot_follows_the_formulas_spelling(frame, tmp_path):
    frame[["x", "z", "real"]].to_csv(path := tmp_path / "rows.csv", index=False)
    assert list(surefit.fit("REAL ~ . - Z + I(X**2)", path).coef.index) == [
        "Intercept",
        "X",
        "I(X ** 2)",
    ]


@pytest.mark.parametrize("names", [["x2", "x1"], ["a", "b"]])
def test_a_bare_matrix_goes_by_position(names, frame):
    rows, want = frame[["x", "z"]].set_axis(names, axis=1), smf.ols("real ~ x + z", frame).fit()
    fit = surefit.fit_arrays(rows, frame.real)
    for new in rows.to_numpy(), pd.DataFrame(rows.to_numpy()), rows[names[::-1]]:
        close(fit.predict(new), want.fittedvalues)
    close(fit.evaluate((rows.to_numpy(), frame.real)).deviance, want.ssr)
    with pytest.raises(DataError, match="3 columns, but the model has 2"):
        fit.predict(np.ones((2, 3)))


def test_a_few_rows_of_a_wide_lasso_take_little_memory():
    x = np.random.default_rng(0).normal(size=(20, 12_000))
    fit = surefit.fit_arrays(x, x[:, 0], penalty=surefit.ElasticNet(0.5))
    tracemalloc.start()
    design, covariance = fit.design_matrix(x[:2]), fit.covariance
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    close(design, np.column_stack([[1, 1], x[:2]]), 0)
    assert covariance.shape == (12_001, 12_001) and peak < 50e6
