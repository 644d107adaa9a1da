import io

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from support import close, mixed, run

import surefit


def choices(rows=400, seed=0):
    frame, rng = mixed(rows, seed), np.random.default_rng(seed + 1)
    utility = np.outer(frame.x, [0, 1, -0.5, 0.2]) + np.outer(frame.h == "u", [0, 0, 1, -1])
    pick = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    return frame.assign(y=np.array(["bus", "car", "rail", "walk"])[pick], code=pick)


def fitted(formula="y ~ x + g + h", frame=None, **options):
    return surefit.fit(
        formula, choices() if frame is None else frame, family="multinomial", **options
    )


def reference(fit, frame, **options):
    model = sm.MNLogit(frame.code.to_numpy(), fit.design_matrix().to_numpy())
    return model.fit(disp=0, tol=1e-13, **options)


@pytest.mark.parametrize("route", ["memory", "kernels", "scan", "descent"])
def test_agrees_with_statsmodels(route, request, tmp_path):
    frame, options = choices(), {"solver": surefit.GradientDescent()} if route == "descent" else {}
    if route == "kernels":
        request.getfixturevalue("large_data_path")
    frame.to_csv(path := tmp_path / "rows.csv")
    fit = fitted(frame=surefit.scan(path, 70) if route == "scan" else frame, **options)
    want = reference(fit, frame)
    close(fit.coef, want.params.T.ravel(), 1e-6, 1e-7)
    close(fit.se, want.bse.T.ravel(), 1e-6)
    close(
        [fit.loglik, fit.null_deviance, fit.aic, fit.bic],
        [want.llf, -2 * want.llnull, want.aic, want.bic],
        1e-7,
    )
    close(fit.predict(), want.predict(), 1e-6)
    assert list(fit.coef.index[[0, 6]]) == ["car:Intercept", "rail:x"]
    close(fit.history.accuracy.iloc[-1], (want.predict().argmax(1) == frame.code).mean())


def test_two_classes_are_logistic_regression_in_every_respect(frame):
    options = {"formula": "h ~ x * g + z", "data": frame, "weights": "w"}
    got, want = (surefit.fit(family=family, **options) for family in ("multinomial", "binomial"))
    close(got.table(), want.table(), 1e-7)
    close(got.anova(), want.anova(), 1e-7)
    close(got.vif(), want.vif(), 1e-7)
    close(got.influence(), abs(want.influence()), 1e-7)
    close(
        got.predict(interval="confidence").iloc[:, 1::2], want.predict(interval="confidence"), 1e-7
    )
    close(got.marginal_effects().iloc[4:, 1:], want.marginal_effects().iloc[:, 1:], 1e-6)
    close(got.residuals("pearson"), abs(want.residuals("pearson")), 1e-7)


def test_robust_errors_effects_tests_and_profiles():
    frame = choices()
    fit = fitted("y ~ x + z")
    want = reference(fit, frame)
    scores, bread = want.model.score_obs(want.params.T.ravel()), want.cov_params()
    sums = pd.DataFrame(scores).groupby(frame.n).sum().to_numpy()
    close(fitted("y ~ x + z", cov="HC0").covariance, bread @ scores.T @ scores @ bread, 1e-6)
    close(
        fitted("y ~ x + z", cov=surefit.Cluster("n")).covariance,
        bread @ sums.T @ sums @ bread * 7 / 6,
        1e-6,
    )
    effects = want.get_margeff()
    close(fit.marginal_effects().estimate, effects.margeff.T.ravel(), 1e-6)
    close(fit.marginal_effects().se, effects.margeff_se.T.ravel(), 1e-5)
    change = 2 * (want.llf - reference(small := fitted("y ~ z"), frame).llf)
    close(fit.anova().loc["x"], [change, 3, stats.chi2(3).sf(change)], 1e-6)
    close(surefit.compare(small, fit).statistic.iloc[1], change, 1e-7)
    bound, others = fit.conf_int(method="profile").loc["car:x", "upper"], np.delete(fit.coef, 1)
    best = optimize.minimize(
        lambda b: -want.model.loglike(np.insert(b, 1, bound)), others, tol=1e-10
    )
    close(2 * (want.llf + best.fun), stats.chi2(1).ppf(0.95), 1e-6)
    assert "rail:g[a] (reference)" in fitted().table(exponentiate=True).index
    assert fit.wald_test("car:x = rail:x").df == 1


def test_awkward_columns_change_nothing_else():
    frame = choices().eval("stamp = 1.7e9 + 64 * x").eval("near = x + 1e-7 * z")
    want = fitted("y ~ x + z")
    for formula in "y ~ stamp + z", "y ~ x + near", "y ~ x + z + I(x - z)":
        got = fitted(formula, frame)
        close(got.deviance, want.deviance, 1e-9)
        close(got.predict(), want.predict(), 1e-6)
    assert got.coef.isna().sum() == 3
    moved = fitted('C(y, reference="rail") ~ x + z')
    assert moved.classes == ["rail", "bus", "car", "walk"]
    close(moved.predict()[:, [1, 2, 0, 3]], want.predict(), 1e-8)


@pytest.mark.parametrize("block_rows", [None, 90])
def test_separation_names_the_columns_and_the_classes(block_rows, tmp_path):
    def refusal(frame, formula):
        frame.to_csv(tmp_path / "rows.csv")
        with pytest.raises(surefit.SeparationError) as caught:
            fitted(formula, surefit.scan(tmp_path / "rows.csv", block_rows))
        return caught.value

    frame = choices()
    error = refusal(frame.assign(z=frame.z + 5 * (frame.y == "car")), "y ~ x + z")
    assert error.columns == ["z"] and "'bus' and 'car', or 'car' and 'rail'" in str(error)
    error = refusal(frame[(frame.g != "b") | (frame.y != "bus")], "y ~ x + g + h")
    assert error.columns == ["g"] and "'g' is 'b'" in str(error) and "ElasticNet" in str(error)


@pytest.mark.parametrize("seed", range(60))
def test_separation_agrees_with_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-2, 3, (int(rng.integers(8, 30)), 2)).astype(float)
    y = np.append(
        [0, 1, 2], (x[3:] @ rng.normal(size=(2, 3)) + rng.gumbel(size=(len(x) - 3, 3))).argmax(1)
    )
    ones = np.column_stack([np.ones(len(x)), x])
    wins = [
        np.kron(np.eye(3)[c] - np.eye(3)[k], row)[3:]
        for row, c in zip(ones, y, strict=True)
        for k in range(3)
    ]
    best = optimize.linprog(-np.sum(wins, 0), -np.array(wins), np.zeros(len(wins)), bounds=(-1, 1))
    if best.fun < -1e-7:
        with pytest.raises(surefit.SeparationError):
            surefit.fit_arrays(x, y, family="multinomial")
    else:
        chances = surefit.fit_arrays(x, y, family="multinomial").predict(x)
        close(ones.T @ (np.eye(3)[y] - chances), np.zeros((3, 3)), 0, 1e-9)


def test_saving_scoring_sql_and_evaluation(tmp_path, blank_pictures):
    frame, fit = choices(), fitted("y ~ bs(x, df=4) + g")
    new = choices(20, 5)
    new.loc[0, "x"], new.loc[1, "g"] = np.nan, "new"
    fit.save(model := tmp_path / "model.json")
    want = fit.predict(new, unseen="nan")
    assert np.array_equal(surefit.load(model).predict(new, unseen="nan"), want, equal_nan=True)
    assert str(surefit.load(model)) == str(fit) and np.isnan(want[:2]).all()
    close(duckdb.sql(f"SELECT {fit.to_sql()} FROM new").df(), want, 1e-10, nan=True)
    close(special.softmax(np.pad(fit.predict(new[2:], "link"), [(0, 0), (1, 0)]), 1), want[2:])
    new.to_csv(tmp_path / "new.csv")
    scored = pd.read_csv(
        io.StringIO(run("predict", model, tmp_path / "new.csv", "--unseen=nan").stdout)
    )
    close(scored[[f"prediction_{name}" for name in fit.classes]], want, nan=True)
    labels, result = fit.predict(kind="class"), fit.evaluate()
    assert (
        result.confusion.to_numpy().tolist()
        == pd.crosstab(frame.y, labels)
        .reindex(columns=fit.classes, fill_value=0)
        .to_numpy()
        .tolist()
    )
    close([result.log_loss, result.accuracy], [-fit.loglik / 400, (labels == frame.y).mean()])
    fit.report(tmp_path / "report.html")
    assert "Not shown" not in (tmp_path / "report.html").read_text()


def test_torch():
    torch = pytest.importorskip("torch")
    fit, want = fitted(device=torch.device("cpu"), cov="HC1"), fitted(cov="HC1")
    close(fit.table(), want.table(), 1e-8)
    close(
        fit.to_torch()(torch.tensor(fit.design_matrix().to_numpy())).detach(), want.predict(), 1e-8
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("real ~ x", {}, "at most 100 classes"),
        ("I(k / 2) ~ x", {}, "labels or whole numbers"),
        ("I(x > 99) ~ z", {}, "one class only"),
        ("y ~ x", {"offset": "off"}, "no offset"),
        ("y ~ x", {"link": "probit"}, "only the logit"),
        ("y ~ x", {"cov": "HC3"}, "use HC0 or HC1"),
        ("y ~ x", {"penalty": surefit.Firth()}, "binomial and poisson"),
    ],
)
def test_what_makes_no_sense_is_refused(formula, options, message):
    with pytest.raises(surefit.SurefitError, match=message):
        fitted(formula, **options)
