"""A fit with absorbed effects must equal the fit with a dummy for every level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support import close
from support.panels import chain, panel, with_dummies

import surefit
from surefit.linalg.levels.schur import SchurComplement
from surefit.linalg.levels.schur_by_rows import SchurByRows
from surefit.solvers import level_system

LIMIT = surefit.Newton(separation="limit")
FACTORS = [
    "unit",
    "unit + firm",
    "year + firm + unit",
    "unit + firm:year",
    "firm:g + year:g + unit",
]
FAMILIES = [
    ("real", {}),
    ("real", {"weights": "z", "offset": "w"}),
    ("real", {"weights": surefit.Frequency("w")}),
    ("count", {"family": "poisson", "exposure": "z"}),
    ("count", {"family": surefit.NegativeBinomial(2)}),
    ("flag", {"family": "binomial"}),
    ("flag", {"family": "binomial", "link": "probit", "weights": "w"}),
    ("amount", {"family": "gamma", "link": "log"}),
    ("amount", {"family": "gamma"}),
]


@pytest.fixture(params=["factored", "written", "implicit"])
def method(request, monkeypatch):
    """Force each way of solving for the effects, and check that it was taken."""
    factored, factorise = [], level_system.LevelSystem._factorise
    monkeypatch.setattr(
        level_system.LevelSystem, "_factorise", lambda x: factored.append(factorise(x))
    )
    if request.param != "factored":
        monkeypatch.setattr(level_system, "FACTORED_AT_ONCE", 0)
        monkeypatch.setattr(SchurComplement, "is_cheap_to_write", request.param == "written")
    yield
    assert bool(factored) == (request.param == "factored")


def assert_like_dummies(formula, data, **options):
    got = surefit.fit(formula, data, solver=LIMIT, **options)
    want = surefit.fit(with_dummies(formula), data, solver=LIMIT, **options)
    names = got.coef.index
    close(got.coef, want.coef[names], 1e-8, 1e-10, nan=True)
    close(got.se, want.se[names], 1e-7, nan=True)
    close(got.deviance, want.deviance, 1e-8)
    assert got.df_resid == want.df_resid
    assert got.certificate.separated_rows == want.certificate.separated_rows
    assert got.certificate.distance < 1e-5
    close(got.predict(), want.predict(), 1e-7, 1e-9)
    return got, want


@pytest.mark.parametrize("seed", range(90))
def test_random_panels(seed):
    response, options = FAMILIES[seed % len(FAMILIES)]
    data = panel(seed, rows=[240, 150][seed % 2], islands=1 + seed % 4)
    formula = f"{response} ~ x + z | {FACTORS[seed % 5]}"
    if seed != 59:
        assert_like_dummies(formula, data, **options)
        return
    for each in formula, with_dummies(formula):  # this seed separates every row
        with pytest.raises(surefit.SeparationError, match=r"\(complete separation"):
            surefit.fit(each, data, solver=LIMIT, **options)


@pytest.mark.parametrize("factors", FACTORS[1:])
@pytest.mark.parametrize(("response", "options"), [FAMILIES[1], FAMILIES[3], FAMILIES[5]])
def test_every_method_of_solving(factors, response, options, method, large_data_path):
    data, formula = panel(1, rows=500, islands=3), f"{response} ~ x + z:h | {factors}"
    data["h"] = data.index % 2
    got = surefit.fit(formula, data, solver=LIMIT, **options)
    want = surefit.fit(with_dummies(formula), data, solver=LIMIT, **options)
    close(got.coef, want.coef[got.coef.index], 1e-8)
    close(got.se, want.se[got.coef.index], 2e-6)
    assert got.df_resid == want.df_resid


def test_levels_that_seldom_meet_twice_are_solved_from_the_rows(monkeypatch, large_data_path):
    by_rows, start = [], SchurByRows.__init__
    monkeypatch.setattr(SchurByRows, "__init__", lambda *given: by_rows.append(start(*given)))
    monkeypatch.setattr(level_system, "FACTORED_AT_ONCE", 0)
    monkeypatch.setattr(SchurComplement, "is_cheap_to_write", False)
    assert_like_dummies("count ~ x | unit + firm:year", panel(1, rows=500), family="poisson")
    assert by_rows


def test_agrees_with_statsmodels():
    data = panel(0, rows=900)
    got = surefit.fit("count ~ x + g | unit + year", data, family="poisson")
    family = sm.families.Poisson()
    want = sm.GLM.from_formula("count ~ x + g + C(unit) + C(year)", data, family=family).fit(
        tol=1e-13
    )
    close(got.coef, want.params[got.coef.index], 1e-8)
    close(got.se, want.bse[got.coef.index], 1e-6)
    close([got.aic, got.null_deviance], [want.aic, want.null_deviance])


def test_a_barely_connected_chain_is_factored_and_exact(monkeypatch):
    factored, factorise = [], level_system.LevelSystem._factorise
    monkeypatch.setattr(
        level_system.LevelSystem, "_factorise", lambda x: factored.append(factorise(x))
    )
    data = chain(0, firms=4000)
    data["spanned"] = np.sin(data.person) + data.firm**2 / 1e3
    fit = surefit.fit("y ~ spanned + x | person + firm", data)
    rows = np.arange(len(data))
    dummies = [sparse.csr_array((1.0 + 0 * rows, (rows, data[x]))) for x in ("person", "firm")]
    design = sparse.hstack([dummies[0], dummies[1][:, 1:], data[["x"]].to_numpy()], "csc")
    want = np.zeros(design.shape[1])
    for _ in range(3):
        want += spsolve(design.T @ design, design.T @ (data.y - design @ want))
    close(fit.coef, [np.nan, want[-1]], 1e-10, nan=True)
    close(fit.predict(), design @ want, 0, 1e-7)
    assert factored and fit.certificate.distance < 1e-6
    assert "'spanned' is spanned by the effects of 'person', 'firm'" in str(fit)


def test_spanned_columns_are_named_with_their_factors(method):
    data = panel(2, islands=2)
    data = data.assign(school=data.unit % 7 * 0.1, one=0.3, age=data.year - data.unit * 1.1)
    data["mixed"] = 1e9 + 3 * data.x + data.firm**2
    fit = surefit.fit("real ~ x + school + age + one + mixed | year + firm + unit", data)
    want = surefit.fit("real ~ x + C(year) + C(firm) + C(unit)", data)
    close(fit.coef, [want.coef["x"], *[np.nan] * 4], nan=True)
    spanning = {"school": ["unit"], "age": ["year", "unit"], "mixed": ["firm"]}
    assert fit.to_dict()["absorbed"]["spanned_by"] == spanning
    assert "'one' is constant" in str(fit) and "of 'firm', with 'x'" in str(fit)
    close(fit.predict(), want.predict(), 1e-6)
    with pytest.raises(surefit.DataError, match="which the absorbed effects span"):
        fit.predict(data.assign(school=data.school + 1))


@pytest.mark.parametrize("response", ["real", "count"])
def test_timestamps_and_nearly_spanned_columns(response):
    data = panel(3, rows=600)
    data["time"] = 1.7e9 + data.index * 60.0
    data["near"] = data.unit**2 + 1e-5 * data.z
    formula = f"{response} ~ time + near + x + I(x + 1e-6 * w) | unit + firm"
    options = {"family": "poisson" if response == "count" else "gaussian", "solver": LIMIT}
    got, want = (surefit.fit(each, data, **options) for each in (formula, with_dummies(formula)))
    close((got.coef - want.coef[got.coef.index]) / got.se, 0, atol=1e-6)
    close(got.se, want.se[got.coef.index], 1e-6)


def test_there_may_be_more_levels_than_rows_and_no_columns():
    data = panel(4, rows=200, units=150)
    data["job"] = np.where(data.unit < 12, 0, data.index)
    assert data.unit.nunique() + data.job.nunique() > len(data)
    fit = surefit.fit("real ~ 1 | unit + job", data)
    few = data[data.job == 0]
    close(fit.deviance, ((few.real - few.groupby("unit").real.transform("mean")) ** 2).sum())
    close(fit.predict()[data.job > 0], data.real[data.job > 0])
    assert fit.coef.empty and "groups of one row" in str(fit)


def test_rows_that_say_nothing_are_counted_apart():
    data = pd.DataFrame({"unit": list("aaabbbccde"), "y": [1, 0, 3, 2, 5, 1, 0, 0, 4, 0]})
    fit = surefit.fit("y ~ x | unit", data.assign(x=np.arange(10) % 3), family="poisson")
    assert (fit.nobs, fit.certificate.separated_rows) == (6, 3)
    assert "1 set aside in groups of one row; 3 set aside in groups with no events" in str(fit)
    close(fit.predict()[6:], [0, 0, 4, 0])
    assert fit.group_effects("unit").effect[["c", "e"]].tolist() == [-np.inf] * 2


def test_theta_is_estimated_with_the_effects():
    data = panel(5, rows=900)
    got, want = assert_like_dummies("count ~ x | unit + year", data, family="negative_binomial")
    close([got.theta, got.theta_se], [want.theta, want.theta_se], 1e-7)


def separated(kind):
    data = panel(6, rows=500)
    if kind == "column":
        data["rare"] = (data["count"] == 0) & (data.z > 2.5)
    elif (
        kind == "with factors"
    ):  # it differs from a sum of two effects only where there is no event
        data["rare"] = np.sin(data.unit) + data.firm**2 + ((data["count"] == 0) & (data.z > 2.5))
    else:  # two islands, joined only by rows without events
        data["firm"] += 10 * (data.unit % 2)
        data.loc[data.index[(data["count"] == 0) & (data.unit % 2 == 0)][:5], "firm"] = 10
        data["rare"] = data.z
    return data


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("column", ["rare"]),
        ("with factors", ["rare", "unit", "firm"]),
        ("factors", ["unit", "firm"]),
    ],
)
def test_other_separation_is_an_error_or_the_limiting_fit(kind, columns):
    data, formula = separated(kind), "count ~ x + rare | unit + firm"
    with pytest.raises(surefit.SeparationError, match='separation="limit"') as caught:
        surefit.fit(formula, data, family="poisson")
    assert caught.value.columns == columns
    got = surefit.fit(formula, data, family="poisson", solver=LIMIT)
    want = surefit.fit(with_dummies(formula), data, family="poisson", solver=LIMIT)
    close(got.coef["x"], want.coef["x"], 1e-8)
    close(got.se["x"], want.se["x"], 1e-7)
    assert (got.coef.iloc[1] == -np.inf) == (kind != "factors")
    assert got.certificate.separated_rows == want.certificate.separated_rows
    close(got.predict(), want.predict(), 1e-7)
    close(got.residuals(), want.residuals()[got.residuals().index], 1e-6, 1e-8)


def test_complete_separation():
    data = panel(7)
    with pytest.raises(surefit.SeparationError, match="complete separation.*'x' predicts"):
        surefit.fit("I(x > 0) ~ x + z | unit", data, family="binomial")


def test_a_binary_model_on_short_groups_says_that_it_is_biased():
    assert "Biased" in str(surefit.fit("flag ~ x | unit", panel(8), family="binomial"))
    assert "Biased" not in str(surefit.fit("flag ~ x | g", panel(8), family="binomial"))


def test_redundancy_that_no_connected_set_shows():
    data = panel(9, rows=600).assign(born=lambda d: 1950 + d.unit % 9)
    data["age"] = data.year - data.born
    assert_like_dummies("real ~ x | age + year + born", data)
