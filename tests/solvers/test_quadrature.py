"""Binomial models with one random effect, against SciPy's integrals, and ML for linear ones."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from support import close

import surefit

FORMULA = "y ~ x + (1|g)"
MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta.clip(None, 50))),
}
GRID = np.linspace(-8, 8, 801)


def visits(seed, sd=2.5, groups=60, size=4):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size)
    x, other = rng.normal(size=(2, len(g)))
    eta = -0.5 + x + sd * rng.normal(size=groups)[g]
    return pd.DataFrame(
        {"g": g, "x": x, "other": other, "y": 1 * (rng.logistic(size=len(g)) < eta)}
    )


def loglik(at, rows, link="logit", slope=1.0):
    """Integrate each group's likelihood by the trapezoid rule, at an intercept, slope and SD."""
    eta = (at[0] + at[1] * rows.x).to_numpy()[:, None] + at[2] * np.outer(slope, GRID)
    mean = MEANS[link](eta)
    chances = np.where(rows.y.to_numpy()[:, None], mean, 1 - mean)
    joint = chances.reshape(rows.g.nunique(), -1, len(GRID)).prod(axis=1) * stats.norm.pdf(GRID)
    return np.log(integrate.trapezoid(joint, GRID)).sum()


def estimates(fit):
    return np.array([*fit.coef, fit.random_sd.iloc[0]])


@pytest.mark.parametrize("link", MEANS)
@pytest.mark.parametrize("seed", range(2))
def test_the_default_maximises_the_exact_likelihood(link, seed):
    rows = visits(seed)
    fit = surefit.fit(FORMULA, rows, family="binomial", link=link)
    assert fit.certificate.method == "quadrature"
    found = estimates(fit)
    assert fit.loglik == pytest.approx(loglik(found, rows, link), abs=1e-4)
    covariance = np.linalg.inv(-approx_hess(found, loglik, args=(rows, link)))
    errors = np.sqrt(covariance.diagonal())
    close(fit.se, errors[:2], 1e-3)
    step = covariance @ approx_fprime(found, loglik, args=(rows, link), centered=True)
    assert abs(step / errors).max() < 2e-4


def test_a_lone_random_slope():
    rows = visits(2)
    rows["y"] = 1 * (np.random.default_rng(0).logistic(size=240) < rows.other * (rows.g % 5 - 2))
    fit = surefit.fit("y ~ x + (0 + other|g)", rows, family="binomial")
    best = optimize.minimize(lambda at: -loglik(at, rows, slope=rows.other), [0, 0, 1])
    assert estimates(fit) == pytest.approx(best.x, abs=2e-4)


@pytest.mark.parametrize("nodes", [1, 2, 5])
def test_a_given_number_of_nodes_maximises_that_approximation(nodes):
    rows = visits(3)
    y, x = (rows[name].to_numpy().reshape(60, 4) for name in "yx")
    standard, weights = np.polynomial.hermite_e.hermegauss(nodes)

    def approximation(at):
        eta, sd, mode = at[0] + at[1] * x, at[2], np.zeros(60)
        for _ in range(200):
            mean = special.expit(eta + sd * mode[:, None])
            curvature = 1 + sd**2 * (mean * (1 - mean)).sum(axis=1)
            mode += (sd * (y - mean).sum(axis=1) - mode) / curvature / 3
        effects = mode + standard[:, None] / np.sqrt(curvature)
        joint = special.expit((2 * y - 1) * (eta + sd * effects[:, :, None])).prod(axis=2)
        joint *= stats.norm.pdf(effects) / np.sqrt(curvature)
        return np.log((weights * np.exp(standard**2 / 2)) @ joint).sum()

    fit = surefit.fit(FORMULA, rows, family="binomial", solver=surefit.Newton(quadrature=nodes))
    close(fit.loglik, approximation(estimates(fit)), 1e-8)
    assert abs(approx_fprime(estimates(fit), approximation, centered=True)).max() < 1e-4


def test_trials_and_frequencies_count_as_their_rows():
    rows = visits(4, size=8).assign(x=lambda d: np.sign(d.x))
    whole = surefit.fit(FORMULA, rows, family="binomial")
    totals = rows.groupby(["g", "x"]).y.agg(y="sum", n="size").reset_index()
    counts = rows.groupby(["g", "x", "y"]).size().rename("n").reset_index()
    for fit in (
        surefit.fit(FORMULA, totals, family="binomial", trials="n"),
        surefit.fit(FORMULA, counts, family="binomial", weights=surefit.Frequency("n")),
    ):
        close(estimates(fit), estimates(whole), 1e-5)


def test_the_interval_of_the_sd_profiles_the_exact_likelihood():
    rows = visits(0)
    fit = surefit.fit(FORMULA, rows, family="binomial")
    for sd in fit.random_table().iloc[0][["lower", "upper"]]:
        best = optimize.minimize(lambda at, sd=sd: -loglik([*at, sd], rows), fit.coef)
        close(2 * (fit.loglik + best.fun), stats.chi2.isf(0.05, 1), 1e-3)


def test_models_are_compared_in_one_approximation():
    rows, laplace = visits(5), surefit.Newton(quadrature=1)
    small, large, rough_small, rough_large = (
        surefit.fit(formula, rows, family="binomial", solver=solver)
        for solver in (None, laplace)
        for formula in (FORMULA, "y ~ x + other + (1|g)")
    )
    assert abs(small.loglik - rough_small.loglik) > 0.5
    close(surefit.compare(small, large).loglik, [small.loglik, large.loglik], 1e-6)
    table = surefit.compare(small, rough_large)
    close(table.loglik, [rough_small.loglik, rough_large.loglik])
    assert "all are compared in Laplace's" in table.attrs["notes"][-1]


def test_the_nodes_are_shown_and_saved(tmp_path):
    solver = surefit.Newton(quadrature=9)
    surefit.fit(FORMULA, visits(0), family="binomial", solver=solver).save(tmp_path / "m.json")
    assert "adaptive quadrature with 9 nodes" in str(surefit.load(tmp_path / "m.json").summary())


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_a_linear_mixed_model_by_maximum_likelihood():
    rows = visits(6, groups=12).assign(y=lambda d: d.other + d.x + d.g % 4)
    solver = surefit.Newton(reml=False)
    fit = surefit.fit(FORMULA, rows, solver=solver)
    theirs = smf.mixedlm("y ~ x", rows, groups="g").fit(reml=False, gtol=1e-10)
    close(fit.loglik, theirs.llf)
    close(estimates(fit), [*theirs.fe_params, np.sqrt(theirs.cov_re.iloc[0, 0])], 1e-5)
    table = surefit.compare(fit, surefit.fit("y ~ x + (1|g) + (0 + x|g)", rows))
    assert table.attrs["method"] == "maximum likelihood"
    close(table.loglik.iloc[0], theirs.llf)


def test_maximum_likelihood_has_the_exact_tests_of_a_balanced_design():
    rows = visits(7, groups=8).assign(a=lambda d: d.g % 2, step=lambda d: d.index % 4)
    rows["y"] = rows.x + 3 * (rows.g // 2)
    fit = surefit.fit("y ~ a + step + (1|g)", rows, solver=surefit.Newton(reml=False))
    within = smf.ols("y ~ step + C(g)", rows).fit()
    between = smf.ols("y ~ a", rows.groupby("g").mean()).fit()
    close(fit.p_values[["a", "step"]], [between.pvalues["a"], within.pvalues["step"]], 1e-3)


def test_an_upper_bound_far_from_an_estimate_of_zero():
    rows = visits(8, groups=30).assign(y=lambda d: 1 * d.index.isin([5, 77]))
    fit = surefit.fit(FORMULA, rows, family="binomial")
    sd = fit.random_table()["upper"].iloc[0]
    best = optimize.minimize(lambda at: -loglik([*at, sd], rows), [-2 * sd - 3, 0])
    close(2 * (fit.loglik + best.fun), stats.chi2.isf(0.05, 1), 1e-3)


def test_a_table_keeps_approximations_apart():
    rows = visits(0)
    exact, rough = (
        surefit.fit(FORMULA, rows, family="binomial", solver=surefit.Newton(quadrature=nodes))
        for nodes in (None, 2)
    )
    assert "different approximations" in str(surefit.table(exact, rough))
    assert str(surefit.table(rough, crude=True)).count(f"{np.exp(rough.coef['x']):.2f}") == 2


def test_a_variance_that_laplace_makes_up_is_refused():
    rng, g = np.random.default_rng(0), np.arange(2000) // 4
    rows = pd.DataFrame({"g": g, "h": g // 10, "x": rng.normal(size=2000)})
    rows["y"] = 1 * (rng.random(2000) < 0.01)
    both, laplace = f"{FORMULA} + (1|h)", surefit.Newton(quadrature=1)
    with pytest.raises(surefit.ConvergenceError, match="Laplace's approximation fails for 'g'"):
        surefit.fit(both, rows, family="binomial")
    exact = surefit.fit(FORMULA, rows, family="binomial")
    asked_for = surefit.fit(both, rows, family="binomial", solver=laplace)
    assert exact.random_sd.iloc[0] < 2 < 4 < asked_for.random_sd.iloc[0]
    with pytest.raises(surefit.ConvergenceError, match="overstates"):
        surefit.compare(exact, asked_for)


def test_a_variance_that_the_data_cannot_show_is_refused():
    with pytest.raises(surefit.DataError, match="has one binary response"):
        surefit.fit(FORMULA, visits(0, size=1), family="binomial")
    rows = visits(0, groups=12).assign(y=lambda d: d.g % 2)
    with pytest.raises(surefit.ConvergenceError, match="Intercept.g"):
        surefit.fit(FORMULA, rows, family="binomial")


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("y ~ x + (x|g)", "binomial", {"quadrature": 5}, "several random effects"),
        ("y ~ s(x) + (1|g)", "binomial", {"quadrature": 5}, "with smooths"),
        (FORMULA, "negative_binomial", {"quadrature": 5}, "dispersion or theta"),
        (FORMULA, "binomial", {"quadrature": 0}, "from 1 to 500"),
        (FORMULA, "binomial", {"reml": True}, "REML is for linear"),
        ("y ~ s(x)", "gaussian", {"reml": False}, "Smooths are fitted by REML"),
    ],
)
def test_refusals(formula, family, options, message):
    with pytest.raises(surefit.FormulaError, match=message):
        surefit.fit(formula, visits(0), family=family, solver=surefit.Newton(**options))
