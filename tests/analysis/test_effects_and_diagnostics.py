import formulaic
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime
from support import close, mixed

import surefit
from surefit.engine.rows import HeldRows


def test_plain_effects_match_statsmodels(frame, large_data_path):
    x = frame[["x", "z"]].to_numpy()
    want = sm.Probit(frame.flag, sm.add_constant(x)).fit(disp=0, tol=1e-12).get_margeff()
    close(
        surefit.fit_arrays(x, frame.flag, family="binomial", link="probit")
        .marginal_effects()
        .estimate,
        want.margeff,
        1e-7,
    )
    want = sm.Logit(frame.flag, sm.add_constant(x)).fit(disp=0, tol=1e-12).get_margeff()
    got = surefit.fit_arrays(x, frame.flag, family="binomial").marginal_effects()
    close([got.estimate, got.se], [want.margeff, want.margeff_se], 1e-7)


@pytest.mark.parametrize(
    "terms",
    [
        "x + I(x**2) + smoke * z + g",
        "poly(x, 3) * g + bs(z, df=4, lower_bound=0, upper_bound=4):smoke",
        "0 + g:x + log(z):x + I(smoke * np.abs(x)) + np.maximum(z - 2, 0)",
        "cr(x, df=3, constraints='center') + scale(z):center(x) + smoke + I(g == 'b')",
    ],
)
def test_effects_go_through_every_term(terms, frame):
    frame["smoke"] = (frame.h == "u") * 1
    fit = surefit.fit(f"flag ~ {terms}", frame, family="binomial", weights="w", offset="off")
    spec, got = formulaic.model_matrix(terms, frame).model_spec, fit.marginal_effects()
    h = 1e-5
    cases = {name: ({name: frame[name] + h}, {name: frame[name] - h}, 2 * h) for name in "xz"}
    cases |= {"smoke": ({"smoke": 1}, {"smoke": 0}, 1), "g[T.b]": ({"g": "b"}, {"g": "a"}, 1)}
    for name, (high, low, step) in cases.items():
        designs = [spec.get_model_matrix(frame.assign(**x)).to_numpy(float) for x in (high, low)]

        def effect(coef, designs=designs, step=step):
            above, below = (special.expit(design @ coef + frame.off) for design in designs)
            return np.average(above - below, weights=frame.w) / step

        gradient = approx_fprime(fit.coef.to_numpy(), effect, 1e-4, centered=True).ravel()
        close(got.estimate[name], effect(fit.coef.to_numpy()), 1e-7)
        close(got.se[name], np.sqrt(gradient @ fit.covariance @ gradient), 1e-5)


def test_effects_follow_predict_through_offsets_and_limits(frame):
    frame["count"] *= frame.g != "a"
    options = {"family": "poisson", "exposure": "z", "solver": surefit.Newton(separation="limit")}
    fit = surefit.fit("count ~ g + z + offset(z**2)", frame, **options)
    above, below = (fit.predict(frame.assign(z=frame.z + h)) for h in (1e-6, -1e-6))
    close(fit.marginal_effects().estimate["z"], (above - below).mean() / 2e-6, 1e-7)


def test_a_step_is_not_missed_and_an_empty_cell_is_not_guessed(frame):
    frame = frame[(frame.g != "c") | (frame.h != "v")]
    fit = surefit.fit("real ~ I(x > 0) + g * h", frame)
    effects = fit.marginal_effects()
    close(effects.estimate["x"], fit.coef["I(x > 0)"] * frame.x.between(-1, 0).mean())
    coded = surefit.fit("real ~ I(k == 2)", frame)
    close(coded.marginal_effects().estimate, [coded.coef.iloc[1], 0, 0], 1e-9, 1e-12)
    assert effects.estimate.isna().to_dict() == {
        "x": False,
        "g[T.b]": False,
        "g[T.c]": True,
        "h[T.v]": True,
    }


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ("flag", {"family": "binomial"}),
        ("wins", {"family": "binomial", "trials": "n"}),
        ("count", {"family": "poisson"}),
        ("amount", {"family": "gamma"}),
        ("wald", {"family": "inverse_gaussian", "link": "log"}),
        ("real", {}),
    ],
)
def test_quantile_residuals_are_normal_when_the_model_is_right(y, options):
    frame = mixed(4000)
    frame["wald"] = np.random.default_rng(0).wald(np.exp(0.3 * np.tanh(frame.x)), 3)
    fit = surefit.fit(f"{y} ~ tanh(x) + g + z", frame, **options)
    residuals = fit.residuals("quantile")
    assert stats.kstest(residuals, "norm").pvalue > 0.01 and residuals.equals(
        fit.residuals("quantile")
    )
    if y == "count":
        law = stats.poisson(fit.predict())
        assert stats.norm.cdf(residuals) == pytest.approx(
            law.cdf(frame[y]) - law.pmf(frame[y]) / 2, abs=law.pmf(frame[y]).max() / 2
        )


def test_overdispersion_is_pointed_out_when_plain(frame):
    assert "Overdispersion" not in str(surefit.fit("count ~ x + g", frame, family="poisson"))
    fit = surefit.fit("I(3 * count) ~ x", frame, family="poisson")
    pearson = ((3 * frame["count"] - fit.predict()) ** 2 / fit.predict()).sum()
    close(
        [fit.overdispersion().ratio, fit.overdispersion().p_value],
        [pearson / 298, stats.chi2(298).sf(pearson)],
    )
    assert 'family="quasipoisson"' in str(fit)
    assert "Overdispersion" not in str(
        surefit.fit("I(3 * count) ~ x", frame, family="quasipoisson")
    )


def test_evaluating_a_classifier_on_new_rows(frame):
    fit, new = (
        surefit.fit("I(x + off * 30 > 0) ~ floor(x) + g", frame, family="binomial"),
        mixed(500, 1),
    )
    new.loc[0, "g"] = None
    got, y, p = fit.evaluate(new), (new.x + new.off * 30 > 0)[1:].to_numpy(), fit.predict(new)[1:]
    auc = stats.mannwhitneyu(p[y], p[~y]).statistic / y.sum() / (~y).sum()
    loss, brier = -stats.bernoulli(p).logpmf(y).mean(), np.mean((y - p) ** 2)
    want = {"nobs": 499, "omitted": 1, "deviance": 998 * loss, "rmse": brier**0.5, "auc": auc}
    want |= {"log_loss": loss, "accuracy": np.mean((p > 0.5) == y), "brier": brier}
    close([got.scalars()[name] for name in want], list(want.values()))
    close(got.confusion, stats.contingency.crosstab(y, p > 0.5).count)
    close(got.calibration.weight @ got.calibration[["predicted", "observed"]], [p.sum(), y.sum()])


def test_trials_are_evaluated_as_their_successes_and_failures(frame):
    rows = frame.loc[frame.index.repeat(frame.n)]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows.wins)
    grouped = surefit.fit("wins ~ x", frame, family="binomial", trials="n")
    single = surefit.fit("y ~ x", rows, family="binomial")
    close(
        *([e.log_loss, e.accuracy, e.auc, e.brier] for e in (grouped.evaluate(), single.evaluate()))
    )
    close(grouped.marginal_effects().iloc[:, 1:], single.marginal_effects().iloc[:, 1:], 1e-7)


def test_evaluating_a_regression(frame):
    fit, new = surefit.fit("count ~ x", frame, family="poisson", exposure="n"), mixed(50, 1)
    got, mean = fit.evaluate(new), fit.predict(new)
    close(got.deviance, sm.families.Poisson().deviance(new["count"], mean))
    close(got.rmse, np.sqrt(np.mean((new["count"] - mean) ** 2)))
    assert got.auc is None
    x, y = frame[["x", "z"]].to_numpy(), frame.real
    close(
        surefit.fit_arrays(x, y).evaluate((x, y)).deviance,
        np.linalg.lstsq(sm.add_constant(x), y)[1][0],
    )


def by_prediction(fit, frame, name, level, reference):
    high, low = (fit.predict(frame.assign(**{name: x}), unseen="nan") for x in (level, reference))
    return np.mean(high - low)


@pytest.mark.parametrize("seed", range(12))
def test_an_effect_is_nan_exactly_where_a_needed_prediction_is(seed):
    rng, frame = np.random.default_rng(seed), mixed(400, seed)
    cell = frame.g + frame.k.astype(str)
    empty, eventless = rng.choice(cell.unique(), 2, replace=False)
    frame = frame.assign(flag=frame.flag * (cell != eventless))[cell != empty]
    limit = surefit.Newton(separation="limit")
    fit = surefit.fit("flag ~ g * C(k) + x", frame, family="binomial", solver=limit)
    want = [by_prediction(fit, frame, "g", x, "a") for x in "bc"]
    want += [by_prediction(fit, frame, "k", x, 1) for x in (2, 3, 4)]
    want.append(by_prediction(fit, frame, "x", frame.x + 1e-6, frame.x - 1e-6) / 2e-6)
    effects = fit.marginal_effects()
    close(effects.estimate, want, 1e-6, nan=True)
    assert np.isnan(want).any() and (effects.se.isna() == np.isnan(want)).all()


def test_gaps_that_cancel_in_the_average_are_still_gaps(frame):
    frame = frame.assign(sign=np.resize([-1.0, 1.0], len(frame)))
    fit = surefit.fit("real ~ x + x:sign + twin", frame.assign(twin=frame.x * frame.sign))
    assert np.isnan(fit.marginal_effects().estimate.x)


@pytest.mark.parametrize("term", ["I(p**0.75)", "I(p**0.999)", "sqrt(p)", "p + offset(sqrt(p))"])
def test_an_infinite_slope_is_refused(term, frame):
    frame = frame.assign(p=np.r_[0, frame.z[1:]])
    with pytest.raises(surefit.DataError, match="infinite slope in row 0"):
        surefit.fit(f"real ~ {term}", frame).marginal_effects()
    fit = surefit.fit("real ~ I(p**1.5)", frame)
    close(fit.marginal_effects().estimate, fit.coef.iloc[1] * np.mean(1.5 * frame.p**0.5))


def test_effects_through_bands(frame):
    frame = frame.assign(age=np.resize(np.arange(20, 50), len(frame)))
    fit = surefit.fit("flag ~ C(age // 10) * x", frame, family="binomial")
    effects = fit.marginal_effects()
    assert effects.contrast.tolist() == ["3 vs 2", "4 vs 2", "slope"]
    close(effects.estimate[:2], [by_prediction(fit, frame, "age", x, 20) for x in (30, 40)])
    beyond = surefit.fit("real ~ C(age // 10) + age", frame)  # 49 + 1 is in no band
    assert beyond.marginal_effects().estimate.isna().all()


@pytest.mark.parametrize("penalty", [None, surefit.ElasticNet(0.01)])
def test_more_columns_take_no_more_passes_over_the_whole_design(penalty, monkeypatch):
    passes, run = [], HeldRows.run
    for width in 4, 40:
        x = np.random.default_rng(0).normal(size=(300, width + 1))
        fit = surefit.fit_arrays(x[:, 1:], x[:, 0] > 0, family="binomial", penalty=penalty)
        with monkeypatch.context() as patch:
            patch.setattr(
                HeldRows, "run", lambda rows, task: passes.append(rows.width) or run(rows, task)
            )
            mean = fit.predict()
            close(fit.marginal_effects().estimate, fit.coef[1:] * np.mean(mean * (1 - mean)))
    assert 0 < passes.count(5) == passes.count(41)
