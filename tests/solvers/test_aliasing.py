import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close

import surefit


def panel(seed=0):
    rng = np.random.default_rng(seed)
    person, year = np.arange(40).repeat(6), np.tile(np.arange(6), 40)
    rows = pd.DataFrame({"person": person, "year": year, "x": rng.normal(size=240)})
    rows["school"] = rng.integers(8, 20, 40)[person]
    rows["age"] = rng.integers(20, 50, 40)[person] + year
    rows["region"] = rng.choice(list("abc"), 40)[person]
    rows["y"] = rows.x + rng.normal(size=40)[person] + rng.normal(size=240)
    return rows.assign(count=rng.poisson(np.exp(2 + rows.y / 9)))


@pytest.mark.parametrize(
    ("terms", "spanned"),
    [
        ("school + x + C(person)", ["school"]),
        ("region + x + C(person)", ["region[T.b]", "region[T.c]"]),
        ("age + x + C(person) + C(year)", ["age"]),
        ("school * x + C(person)", ["school"]),
        ("poly(age, 2) + x + C(person) + C(year)", ["poly(age, 2)[1]"]),
        ("x + I(school - x) + C(person)", ["I(school - x)"]),
        ("0 + I(1e9 + school) + x + C(person)", ["I(1000000000.0 + school)"]),
    ],
)
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_relabelling_a_factor_changes_no_number(terms, spanned, response, family):
    rows = panel()
    relabelled = rows.assign(person=np.random.default_rng(1).permutation(40)[rows.person])
    one, other = (
        surefit.fit(f"{response} ~ {terms}", x, family=family) for x in (rows, relabelled)
    )
    assert list(one.coef.index[one.coef.isna()]) == spanned
    numbers = [name for name in one.coef.index if "person" not in name and name != "Intercept"]
    close(one.table().loc[numbers], other.table().loc[numbers], 1e-6, nan=True)
    close(one.predict(rows), other.predict(relabelled), 1e-6)


def test_the_rest_is_the_fit_without_the_spanned_term():
    fit, want = (
        surefit.fit("y ~ school + x + C(person)", panel()),
        smf.ols("y ~ x + C(person)", panel()).fit(),
    )
    close([fit.coef[want.params.index], fit.se[want.params.index]], [want.params, want.bse])
    assert "'school' duplicates a combination of 'Intercept', 'C(person)'." in str(fit)
    assert fit.anova().df.tolist() == [0, 1, 38]
    assert np.isnan(fit.predict(panel()[:1].assign(school=99), unseen="nan")).all()


def test_firths_tests_do_not_depend_on_the_order():
    fit = surefit.fit(
        "count ~ school + C(person)", panel()[:48], family="poisson", penalty=surefit.Firth()
    )
    assert fit.anova().df.tolist() == [0, 6]


def test_a_main_effect_is_not_dropped_for_its_own_interaction(frame):
    frame.loc[frame.g == "a", "x"] = 0.0
    coef = surefit.fit("real ~ x * g", frame).coef
    assert list(coef.index[coef.isna()]) == ["x:g[T.c]"]


@pytest.mark.parametrize(
    "term", ["c", "t", "C(c)", "scale(c)", "poly(c, 2)", "bs(c, df=4)", "cr(c, df=3)", "t:x"]
)
def test_a_constant_column_is_aliased(term, frame, tmp_path, blank_pictures):
    frame = frame.assign(c=7.1, t="same")
    surefit.fit(f"real ~ {term} + x", frame).save(tmp_path / "m.json")
    fit, want = surefit.load(tmp_path / "m.json"), smf.ols("real ~ x", frame).fit()
    close(fit.coef.dropna(), want.params)
    close(fit.predict(frame), want.fittedvalues)
    assert fit.coef.isna().sum() == 1 and "Aliased" in str(fit)
    assert np.isnan(fit.predict(frame[:1].assign(c=8, t="new"), unseen="nan")).all()
    fit.report(tmp_path / "r.html", frame)
