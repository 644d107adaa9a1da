import functools

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from support import close, mixed, oracle

import surefit
from surefit import Cluster, ConvergenceError, DataError, Firth, FormulaError
from surefit.analysis import profile

CHI2 = stats.chi2(1).ppf(0.95)
LIMIT = surefit.Newton(separation="limit")


@pytest.mark.parametrize("chords", [True, False])
@pytest.mark.parametrize(
    ("y", "family", "link"),
    [
        ("flag", "binomial", "logit"),
        ("flag", "binomial", "probit"),
        ("count", "poisson", "identity"),
        ("amount", "gamma", "log"),
    ],
)
def test_profile_bounds_are_exact_roots(y, family, link, chords, frame, monkeypatch):
    if not chords:
        monkeypatch.setattr(profile, "_by_chords", lambda *_: None)
    frame = frame[:40]
    fit, x = surefit.fit(f"{y} ~ z", frame, family=family, link=link), np.c_[np.ones(40), frame.z]
    for j, bounds in enumerate(fit.conf_int(method="profile").to_numpy()):
        assert bounds[0] < fit.coef.iloc[j] < bounds[1]
        for bound in bounds:
            slide = fit.covariance.iloc[j] / fit.se.iloc[j] ** 2
            start = (fit.coef + slide * (bound - fit.coef.iloc[j])).iloc[[1 - j]]
            deviance = oracle.polish(
                x[:, [1 - j]], frame[y], family, link, start, offset=bound * x[:, j]
            )[2]
            close((deviance - fit.deviance) / fit.dispersion, CHI2, 1e-6)


def test_a_profile_does_not_depend_on_a_columns_origin(frame):
    near, far = (
        surefit.fit(f"flag ~ I(k + {t}) + x", frame[:30], family="binomial") for t in (0, 1e9)
    )
    close(far.conf_int(method="profile")[1:], near.conf_int(method="profile")[1:], 1e-6)


def test_a_profile_that_meets_the_boundary():
    data = {"y": [9, 6], "n": [10, 10], "g": ["a", "b"]}
    fit = surefit.fit("y ~ g", data, family="binomial", link="log", trials="n")
    for ratio in np.exp(fit.conf_int(method="profile").iloc[1]):

        def loss(p, ratio=ratio):
            return -2 * stats.binom.logpmf([9, 6], 10, [p, p * ratio]).sum()

        best = optimize.minimize_scalar(
            loss, bounds=(0, min(1, 1 / ratio)), options={"xatol": 1e-12}
        )
        close(best.fun + 2 * fit.loglik, CHI2, 1e-6)


def penalised_rise(x, y, fit, j, value):
    def objective(coef):
        eta = x @ coef
        information = x.T * (special.expit(eta) * special.expit(-eta)) @ x
        return (
            -2 * special.log_expit(np.where(y, eta, -eta)).sum() - np.linalg.slogdet(information)[1]
        )

    def held(rest):
        return objective(np.insert(rest, j, value))

    starts = np.outer([0, 1, 3, 9], np.delete(fit.coef, j))  # there can be several minima
    options = {"method": "Nelder-Mead", "options": {"xatol": 1e-8, "fatol": 1e-11}}
    least = min(optimize.minimize(held, start, **options).fun for start in starts)
    return least - objective(fit.coef.to_numpy())


def test_firth_profiles_and_tests_are_penalised(frame):
    frame = frame[:25].assign(y=frame.x > 0)
    fit = surefit.fit("y ~ x + z", frame, family="binomial", penalty=Firth())
    rise = functools.partial(penalised_rise, np.c_[np.ones(25), frame.x, frame.z], frame.y, fit)
    close([rise(1, bound) for bound in fit.conf_int(method="profile").loc["x"]], [CHI2] * 2, 1e-6)
    close(fit.anova().statistic, [rise(1, 0), rise(2, 0)], 1e-6)


def test_firth_profiles_under_quasi_separation(frame):
    frame = frame[:80].assign(y=(frame.flag == 1) | (frame.k == 4), v=frame.k == 4)
    fit = surefit.fit("y ~ v + x + z", frame, family="binomial", penalty=Firth())
    x = np.c_[np.ones(80), frame.v, frame.x, frame.z]
    for level in 0.9, 0.95, 0.99:
        rises = [
            penalised_rise(x, frame.y, fit, 1, b) for b in fit.conf_int(level, "profile").loc["v"]
        ]
        close(rises, [stats.chi2(1).ppf(level)] * 2, 1e-6)


def test_wald_tests_of_aliased_terms_ignore_their_order(frame):
    frame["first"] = frame.g == "a"
    want = smf.ols("real ~ g", frame).fit(cov_type="HC1", use_t=True).f_test("g[T.b] = g[T.c]")
    for terms in "first + g", "g + first":
        fit = surefit.fit(f"real ~ {terms}", frame, cov="HC1")
        close(
            fit.anova().loc[["first", "g"], ["statistic", "df", "p_value"]],
            [[np.nan, 0, np.nan], [want.fvalue, 1, want.pvalue]],
            nan=True,
        )
        assert np.isinf(fit.vif().gvif).all()


def test_hypotheses_and_comparisons_on_awkward_columns(frame):
    frame = frame.assign(t=1.7e12 + 1e4 * frame.n, year=2000.0 + frame.n * frame.k)
    far = surefit.fit("real ~ t", frame).wald_test(
        "Intercept + 1.7e12*t = 4, Intercept + 1700000010000*t = 4"
    )
    close(
        [far.statistic, far.df],
        [smf.ols("real ~ n", frame).fit().f_test("Intercept = 4, n = 0").fvalue, 2],
        1e-6,
    )
    raw, tame = (surefit.fit(f"real ~ poly(year, 5, raw={raw})", frame) for raw in (True, False))
    line = surefit.fit("real ~ year", frame)
    close(
        surefit.compare(line, raw).statistic, surefit.compare(line, tame).statistic, 1e-6, nan=True
    )


def test_edits_that_keep_the_deviance_are_noticed(frame):
    fit = surefit.fit("real ~ I(x**2)", frame)
    with pytest.raises(DataError, match="values differ"):
        fit.marginal_effects(data=frame.assign(x=-frame.x))
    close(fit.marginal_effects(data=frame[::-1]).estimate, fit.marginal_effects().estimate)


def test_a_claim_free_level_gets_an_upper_bound_and_a_test():
    data = {"y": [4, 6, 0, 0], "g": list("aabb")}
    fit = surefit.fit("y ~ g", data, family="poisson", solver=LIMIT)
    close(
        fit.conf_int(method="profile").loc["g[T.b]"], [-np.inf, np.log(np.expm1(CHI2 / 20))], 1e-8
    )
    close(fit.anova().loc["g", ["statistic", "df"]], [20 * np.log(2), 1])
    close(
        surefit.compare(surefit.fit("y ~ 1", data, family="poisson"), fit).statistic[1:],
        [20 * np.log(2)],
    )
    close(fit.marginal_effects().loc["g[T.b]", ["estimate", "se"]], [-5, 2.5**0.5])


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_anova_counts_only_the_columns_that_are_not_aliased(frame):
    frame = frame[(frame.g != "a") | (frame.h != "v")]
    table = surefit.fit("real ~ g * h", frame).anova()
    small, large = (smf.ols(f"real ~ g {sign} h", frame).fit() for sign in "+*")
    assert table.df.tolist() == [2, 1, 1]
    close(table.loc["g:h", ["statistic", "p_value"]], large.compare_f_test(small)[:2])


def test_everything_uses_the_robust_covariance(frame):
    fit, want = (
        surefit.fit("real ~ x + z", frame, cov="HC3"),
        smf.ols("real ~ x + z", frame).fit(cov_type="HC3", use_t=True),
    )
    close(fit.conf_int(), want.conf_int())
    close([fit.f_statistic, fit.f_p_value], [want.fvalue, want.f_pvalue])
    close(
        fit.predict(frame, interval="confidence").iloc[:, 1:], want.get_prediction(frame).conf_int()
    )
    close(fit.marginal_effects().se, want.bse[1:])
    assert "robust (HC3)" in str(fit) and "Robust F" in str(fit)
    for call in (
        lambda: fit.conf_int(method="profile"),
        lambda: fit.anova("chi2"),
        lambda: surefit.compare(fit, fit),
    ):
        with pytest.raises(FormulaError, match="does not use this fit's standard errors"):
            call()


def test_clusters(frame):
    frame.loc[0, "g"] = None
    fit = surefit.fit("real ~ .", frame[["real", "x", "g"]], cov=Cluster("g"))
    assert fit.nobs == 299 and list(fit.coef.index) == ["Intercept", "x"] and "3 groups" in str(fit)
    close(surefit.fit_arrays(frame.x, frame.real, cov=Cluster(frame.g)).se, fit.se)
    assert fit.evaluate().nobs == 299 and fit.evaluate(frame[["real", "x"]]).nobs == 300
    with pytest.raises(DataError, match="singular"):
        surefit.fit("real ~ x + z + k", frame, cov=Cluster("h")).wald_test("x, z, k")
    with pytest.raises(DataError, match="no variation"):
        surefit.fit("real ~ h", frame, cov=Cluster("h"))
    with pytest.raises(DataError, match="row 5 has leverage 1"):
        surefit.fit("real ~ one", frame.assign(one=frame.index == 5), cov="HC3")


def test_compare_checks_the_rows_and_the_nesting(frame):
    def fit(terms, data=frame, **options):
        return surefit.fit(f"count ~ {terms}", data, family="poisson", **options)

    table = surefit.compare(
        fit("poly(x, 2)"), fit("x"), fit("z + g"), fit("g + offset(z)"), fit("g + k")
    )
    assert table.p_value.notna().tolist() == [False, True, False, True, False]
    for other in frame[1:], frame[::-1], frame.assign(z=frame.z.mask(frame.index == 3)):
        with pytest.raises(DataError, match="different rows"):
            surefit.compare(fit("x"), fit("x + z", other))
    with pytest.raises(DataError, match="weights"):
        surefit.compare(fit("x"), fit("x + z", weights="w"))


def test_hypotheses_take_any_name(frame):
    fit = surefit.fit(
        "real ~ poly(x, 2) + I(z == 1) + I(z - 1) + `a b`:g", frame.assign(**{"a b": frame.w})
    )
    text = "poly(x, 2)[1] = -poly(x, 2)[2] / 2; 3 * (`a b:g[a]` - I(z - 1)) = 1e-1"
    b = fit.coef
    close(
        fit.wald_test(text).table.estimate,
        [b.iloc[1] + b.iloc[2] / 2, 3 * (b["a b:g[a]"] - b["I(z - 1)"]) - 0.1],
    )
    assert fit.wald_test("a b:g[a] = a b:g[b] = a b:g[c], a b:g[a] = a b:g[c]").df == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x * z = 0", "not a linear"),
        ("xx = 0", "did you mean 'x'"),
        ("x = 1, x = 2", "contradict"),
        ("", "not a linear"),
        ("x = x", "not a linear"),
        ("x / 0 = 1", "not a linear"),
    ],
)
def test_bad_hypotheses(text, words, frame):
    with pytest.raises(FormulaError, match=words):
        surefit.fit("real ~ x + z", frame).wald_test(text)


def test_a_loaded_model_takes_data_and_refuses_other_rows(frame, tmp_path):
    fit = surefit.fit("flag ~ x + g", frame, family="binomial")
    fit.save(tmp_path / "m.json")
    loaded, other = surefit.load(tmp_path / "m.json"), frame.assign(g=np.roll(frame.g, 1))
    for name in "anova", "marginal_effects", "influence":
        assert getattr(loaded, name)(data=frame).equals(getattr(fit, name)())
        with pytest.raises(DataError, match="data="):
            getattr(loaded, name)()
        with pytest.raises(DataError, match="not the data"):
            getattr(loaded, name)(data=other)


def test_a_changed_file_is_refused(frame, tmp_path):
    frame.to_csv(path := tmp_path / "data.csv")
    fit = surefit.fit("count ~ x", path, family="poisson")
    frame.assign(count=frame["count"] + (frame.index == 9)).to_csv(path)
    with pytest.raises(DataError, match="not the data"):
        fit.anova()


def test_no_inference_short_of_the_optimum(frame):
    fit = surefit.fit("real ~ x", frame, solver=surefit.GradientDescent(0.01, epochs=2))
    for call in fit.anova, fit.marginal_effects, fit.influence, lambda: fit.wald_test("x"):
        with pytest.raises(ConvergenceError, match="stopped short"):
            call()


def test_on_many_rows():
    frame = mixed(200_000).assign(firm=np.arange(200_000) % 5000)
    formula, family = "count ~ x + z + w + k + n + off", sm.families.Poisson()
    fit = surefit.fit(formula, frame, family="poisson", cov=Cluster("firm"))
    want = smf.glm(formula, frame, family=family).fit(
        cov_type="cluster", cov_kwds={"groups": frame.firm}, tol=1e-12
    )
    close(fit.se, want.bse * np.sqrt((200_000 - 7) / (200_000 - 1)), 1e-6)
    plain = surefit.fit(formula, frame, family="poisson")
    upper = plain.conf_int(method="profile").upper["x"]
    held = smf.glm("count ~ z + w + k + n + off", frame, family=family, offset=upper * frame.x).fit(
        tol=1e-12
    )
    close(held.deviance - plain.deviance, CHI2, 1e-6)
