"""What each term adds to a row, and SQL at a given exposure."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close, mixed, models, run

import surefit


def test_each_term_is_its_columns_times_their_coefficients():
    rows, formula = mixed(), "count ~ g + x + x:z"
    model = smf.glm(formula, rows, exposure=rows.n, family=sm.families.Poisson()).fit()
    parts = model.model.exog * model.params.to_numpy()
    found = surefit.fit(formula, rows, family="poisson", exposure="n").predict(rows, "terms")
    assert list(found) == ["Intercept", "g", "x", "x:z", "(offset)"]
    want = parts[:, 0], parts[:, 1] + parts[:, 2], parts[:, 3], parts[:, 4], np.log(rows.n)
    close(found, np.column_stack(want), 1e-7, 1e-12)


@pytest.mark.parametrize("name", models.MODELS)
def test_they_add_up_to_the_link(name):
    fit, new = models.fitted(name), models.new_rows()
    if fit._fitted.model.spec.likelihood.has_classes:
        with pytest.raises(surefit.FormulaError, match="one linear predictor"):
            fit.predict(new, "terms")
        return
    link, found = (fit.predict(new, kind, unseen="nan") for kind in ("link", "terms"))
    want = np.where(np.isinf(link), np.nan, link)
    close(found.to_numpy().sum(axis=1), want, 1e-8, 1e-9, nan=True)


def test_a_matrix_and_the_command(tmp_path):
    rows = mixed()
    x, penalty = rows[["x", "z", "off"]].to_numpy(), surefit.ElasticNet(0.1)
    lasso = surefit.fit_arrays(x, rows.real, penalty=penalty)
    close(lasso.predict(x, "terms").sum(axis=1), lasso.predict(x))
    fit = surefit.fit("real ~ x + g", rows)
    fit.save(tmp_path / "m.json")
    rows.to_csv(tmp_path / "d.csv", index=False)
    shown = run("predict", tmp_path / "m.json", tmp_path / "d.csv", "--kind", "terms").stdout
    close(pd.read_csv(io.StringIO(shown))["term_x"], fit.coef["x"] * rows.x)


@pytest.mark.parametrize("formula", ["count ~ x + offset(off)", "count ~ x | g"])
def test_sql_at_a_given_exposure_needs_no_such_column(formula, database):
    rows, (dialect, query) = mixed(), database
    options = {"family": "poisson", "exposure": "n"}
    for fit in surefit.fit(formula, rows, **options), surefit.fit_by("h", formula, rows, **options):
        for exposure in 1, 0.5:
            found = query(fit.to_sql(dialect, exposure=exposure), rows.drop(columns="n"))
            close(found, fit.predict(rows) / rows.n * exposure)
