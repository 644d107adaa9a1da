import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import close, mixed, run

import surefit
from surefit import Cluster, DataError, FormulaError, Frequency, Sampling
from surefit.covariances import cluster_sums as clusters
from surefit.model_frame.groups import distinct_rows


@pytest.mark.parametrize("formula", ["real ~ x", "flag ~ x", "count ~ x"])
def test_clustered_tests_use_t_on_the_clusters_less_one(formula, frame):
    family = {"r": "gaussian", "f": "binomial", "c": "poisson"}[formula[0]]
    fit = surefit.fit(formula, frame, family=family, cov=Cluster("n"))
    t, reach = fit.coef / fit.se, stats.t.ppf(0.975, 6)
    close(fit.p_values, 2 * stats.t.sf(abs(t), 6))
    close(fit.conf_int().upper, fit.coef + reach * fit.se)
    close([fit.anova().p_value.x, fit.wald_test("x").p_value], [fit.p_values.x] * 2)
    effects = fit.marginal_effects()
    close(effects.upper, effects.estimate + reach * effects.se)
    close(fit.predict({"x": 0}, "link", interval="confidence").upper, fit.conf_int().upper[:1])
    assert "(7 groups); t on 6 degrees" in str(fit)


def survey():
    """One cluster has only incomplete rows, and some rows have no weight."""
    frame = mixed()
    frame.loc[frame.n == 5, "x"], frame.loc[:20, "z"] = np.nan, 0
    return frame.assign(z=100 * frame.z)


SVYGLM = {
    "weights": ("real", "gaussian", None, 236, [0.0964589899559, 0.0718095547956, 0.143859042567]),
    "strata": (
        "flag",
        "binomial",
        Cluster(strata="g"),
        234,
        [0.192565468222, 0.142484126751, 0.279237355264],
    ),
    "clusters": (
        "count",
        "poisson",
        Cluster("n"),
        5,
        [0.0471962665818, 0.0371291611432, 0.0554215208306],
    ),
    "both": (
        "real",
        "gaussian",
        Cluster("n", strata="g"),
        15,
        [0.119782063491, 0.0458174997211, 0.191401093603],
    ),
}
"""From R's survey package, with nest=TRUE."""


@pytest.mark.parametrize("name", SVYGLM)
def test_sampling_weights_give_svyglms_errors(name, large_data_path, monkeypatch):
    monkeypatch.setattr(clusters, "HELD", 8)
    response, family, cov, df, se = SVYGLM[name]
    fit = surefit.fit(
        f"{response} ~ x + h", survey(), family=family, weights=Sampling("z"), cov=cov
    )
    close(fit.se, se)
    close(fit.p_values, 2 * stats.t.sf(abs(fit.coef / se), df), 1e-7)
    assert np.isnan(fit.aic) and "AIC" not in str(fit)


def test_strata_without_weights():
    fit = surefit.fit("real ~ x + h", survey(), cov=Cluster("n", strata="g"))
    close(fit.se, [0.119676330371, 0.0442490224442, 0.190265301528])


def test_the_scale_of_sampling_weights_changes_nothing(frame):
    frame["claims"] = frame["count"] * frame.k
    one, other = (
        surefit.fit(
            "claims ~ x",
            frame.assign(z=frame.z * k),
            family="negative_binomial",
            weights=Sampling("z"),
        )
        for k in (1e-9, 1e6)
    )
    close(one.table(), other.table(), 1e-8)
    close([one.deviance, one.theta_se], [other.deviance, other.theta_se], 1e-8)
    y, w, mean, step = frame.claims, frame.z, one.predict(), 1e-3
    below, at, above = (
        w * stats.nbinom.logpmf(y, k, k / (k + mean)) for k in one.theta + step * np.arange(-1, 2)
    )
    scores, information = (above - below) / 2 / step, -(above - 2 * at + below).sum() / step**2
    close(one.theta_se, np.sqrt(scores @ scores * 300 / 299) / information, 1e-5)


def test_a_stratum_of_one_cluster_is_named(frame):
    frame.loc[frame.g == "b", "n"] = 5
    with pytest.raises(DataError, match="Stratum 'b' of 'g' has only one cluster of 'n'"):
        surefit.fit("real ~ x", frame, cov=Cluster("n", strata="g"))


@pytest.mark.parametrize(
    ("response", "family", "weights", "kind"),
    [
        ("flag", "binomial", "z", "sampling"),
        ("flag", "binomial", "z * 1e-9", "sampling"),
        ("flag", "binomial", "1 + 11.5 * (1 - flag)", "sampling"),
        ("I(wins / n)", "binomial", "n / 3.1", "sampling"),
        ("count", "poisson", "z * 1e-9", "sampling"),
        ("g", "multinomial", "z", "sampling"),
        ("flag", "binomial", "w", "prior"),
        ("I(wins / n)", "binomial", "n", "prior"),
        ("I(count / z)", "poisson", "z", "prior"),
        ("count", "quasipoisson", "z", "prior"),
        ("real", "gaussian", "z", "prior"),
    ],
)
def test_weights_that_cannot_be_counts_are_sampling_weights(response, family, weights, kind, frame):
    frame["v"] = frame.eval(weights)
    bare = surefit.fit(f"{response} ~ x", frame, family=family, weights="v")
    said = {"weights": Sampling("v")} if kind == "sampling" else {"weights": "v", "cov": "model"}
    close(bare.se, surefit.fit(bare.formula, frame, family=family, **said).se, 0)
    assert bare.to_dict()["weights"] == kind
    assert ("taken as sampling weights" in str(bare)) == (kind == "sampling")


def test_prior_weights_on_request_and_the_advice_for_firth(frame):
    options = {"family": "binomial", "weights": "z"}
    want = smf.glm("flag ~ x", frame, family=sm.families.Binomial(), var_weights=frame.z)
    close(surefit.fit("flag ~ x", frame, cov="model", **options).se, want.fit(tol=1e-14).bse, 1e-7)
    with pytest.raises(FormulaError, match='cov="model"'):
        surefit.fit("flag ~ x", frame, penalty=surefit.Firth(), **options)
    firth = surefit.fit("flag ~ x", frame, penalty=surefit.Firth(), cov="model", **options)
    assert firth.certificate.converged


def test_with_robust_errors_a_count_need_not_be_whole(frame):
    with pytest.raises(DataError, match='cov="HC1"'):
        surefit.fit("amount ~ x", frame, family="poisson")
    fit = surefit.fit("amount ~ x", frame, family="poisson", cov="HC0")
    want = smf.glm("amount ~ x", frame, family=sm.families.Poisson()).fit(cov_type="HC0", tol=1e-14)
    close([fit.coef, fit.se], [want.params, want.bse], 1e-7)
    assert np.isnan(fit.aic) and fit.evaluate(frame).deviance == pytest.approx(fit.deviance)


REPEATED = [
    ("real ~ bs(x, df=6) + poly(z, 2) + scale(off) + cr(n, df=3, constraints='center')", {}),
    *(("real ~ x + g", {"cov": kind}) for kind in ("HC0", "HC1", "HC2", "HC3")),
    ("real ~ x", {"cov": Cluster("n")}),
    ("real ~ x", {"cov": Cluster(strata="g")}),
    ("wins ~ x", {"family": "binomial", "trials": "n"}),
    ("flag ~ x", {"family": "binomial", "penalty": surefit.Firth()}),
    ("amount ~ x", {"family": "gamma"}),
    ("amount ~ x", {"family": surefit.Tweedie(1.5), "exposure": "z"}),
    ("I(count * k) ~ x", {"family": "negative_binomial"}),
    ("g ~ x", {"family": "multinomial", "cov": "HC1"}),
]


@pytest.mark.parametrize(("formula", "options"), REPEATED)
def test_frequencies_are_repeated_rows(formula, options, frame):
    frame["f"] = np.random.default_rng(0).integers(0, 5, len(frame))
    fit = surefit.fit(formula, frame, weights=Frequency("f"), **options)
    want = surefit.fit(formula, frame.loc[frame.index.repeat(frame.f)], **options)
    close(fit.table(), want.table(), 1e-7)
    for name in "nobs", "df_resid", "df_null", "deviance", "null_deviance", "dispersion", "bic":
        close(getattr(fit, name), getattr(want, name), nan=True)
    close(fit.anova(), want.anova(), 1e-6)
    close(fit.marginal_effects().se, want.marginal_effects().se, 1e-7)
    close(fit.influence(), want.influence().groupby(level=0).first(), 1e-7)
    close(fit.residuals(), want.residuals().groupby(level=0).first(), 1e-7)
    close([fit.evaluate().nobs, fit.evaluate().rmse], [want.nobs, want.evaluate().rmse])


def test_cross_validation_deals_out_the_copies(frame):
    net = surefit.ElasticNet(folds=3, steps=10)
    fit = surefit.fit("real ~ x + g", frame, weights=Frequency("k"), penalty=net)
    want = surefit.fit("real ~ x + g", frame.loc[frame.index.repeat(frame.k)], penalty=net)
    close(fit.path, want.path, 1e-5)


def test_a_table_of_counts_may_have_a_level_for_each_row():
    table = pd.DataFrame({"g": [f"level {k}" for k in "abcdefghijklmnopqrstuvwxy"], "f": 3})
    fit = surefit.fit("y ~ g", table.assign(y=range(25)), weights=Frequency("f"))
    assert (fit.nobs, fit.df_resid) == (75, 50)
    with pytest.raises(DataError, match="frequencies must be whole"):
        surefit.fit("y ~ 1", table.assign(y=range(25), f=0.5), weights=Frequency("f"))


def test_arrays_and_the_command_take_a_design(tmp_path):
    rows, want = survey().assign(h=lambda d: 1 * (d.h == "v")), SVYGLM["both"][-1]
    options = {"weights": Sampling(rows.z), "cov": Cluster(rows.n, strata=rows.g)}
    close(surefit.fit_arrays(rows[["x", "h"]].to_numpy(), rows.real, **options).se, want)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--sampling", "z", "--cluster", "n", "--strata", "g", "--json"
    printed = json.loads(run("fit", path, "real ~ x + h", *flags).stdout)
    close(list(printed["se"].values()), want)
    assert printed["errors"]["df"] == 15
    printed = json.loads(run("fit", path, "real ~ h", "--frequency", "k", "--json").stdout)
    assert printed["nobs"] == rows.k.sum()


def test_clusters_whose_first_keys_collide_stay_apart():
    codes, keys = distinct_rows(np.array([[7, 1], [7, 2], [7, 1], [3, 2]]))
    assert len(keys) == 3 and keys[codes].tolist() == [[7, 1], [7, 2], [7, 1], [3, 2]]
