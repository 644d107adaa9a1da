"""The points, lines and bars of each picture, beside numbers from other libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.metrics import roc_curve
from sklearn.model_selection import PredefinedSplit
from support import close

import surefit
from surefit.results.plots import canvas


def dots(ax, number=0):
    return np.asarray(ax.collections[number].get_offsets()).T


def ends(bars, axis):
    return np.array(bars.get_segments())[:, :, axis]


def names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.fixture
def least_squares(frame):
    return surefit.fit("real ~ x + g", frame), smf.ols("real ~ x + g", frame).fit()


@pytest.fixture
def logistic(frame):
    want = smf.glm("flag ~ x + z + g", frame, family=sm.families.Binomial()).fit(tol=1e-13)
    return surefit.fit("flag ~ x + z + g", frame, family="binomial"), want


def test_residuals_against_fitted_values(least_squares):
    fit, want = least_squares
    close(dots(fit.plot.residuals()), [want.fittedvalues, want.resid / want.resid.std(ddof=0)])


def test_a_counts_residual_lies_within_its_step_of_the_distribution(frame):
    ax = surefit.fit("count ~ x", frame, family="poisson").plot.residuals()
    eta, residuals = dots(ax)
    mean = smf.poisson("count ~ x", frame).fit(disp=0).predict()
    close(np.exp(eta), mean, 1e-6)
    below, through = (stats.poisson.cdf(frame["count"] - k, mean) for k in (1, 0))
    assert ((below <= stats.norm.cdf(residuals)) & (stats.norm.cdf(residuals) <= through)).all()


def test_the_normal_quantiles(least_squares):
    fit, want = least_squares
    expected = stats.norm.ppf((np.arange(300) + 0.5) / 300)
    close(dots(fit.plot.qq()), [expected, np.sort(want.resid / want.resid.std(ddof=0))])


def test_leverage_marks_the_largest_cooks_distances(logistic):
    fit, want = logistic
    ax, influence = fit.plot.leverage(), want.get_influence()
    points = np.array([influence.hat_matrix_diag, influence.resid_studentized])
    close(dots(ax), points, 1e-6)
    close(dots(ax, 1), points[:, np.argsort(-influence.cooks_distance[0])[:3]], 1e-6)


def test_the_roc_curve(logistic, frame):
    fit, want = logistic
    x, y, _ = roc_curve(frame.flag, want.fittedvalues, drop_intermediate=False)
    close(fit.plot.roc().lines[1].get_data(), [x, y], atol=1e-12)


def test_calibration_has_wilsons_intervals(logistic, frame):
    fit, want = logistic
    ax, order = fit.plot.calibration(), np.argsort(want.fittedvalues.to_numpy())
    predicted, events = (
        x.to_numpy()[order].reshape(10, 30) for x in (want.fittedvalues, frame.flag)
    )
    close(ax.lines[1].get_data(), [predicted.mean(axis=1), events.mean(axis=1)], 1e-6)
    wilson = sm.stats.proportion_confint(events.sum(axis=1), 30, method="wilson")
    close(ends(ax.collections[0], 1).T, wilson)


def test_odds_ratios_and_their_intervals(logistic):
    fit, want = logistic
    ax = fit.plot.coefficients()
    bars = np.vstack([ends(x, 0) for x in ax.collections if hasattr(x, "get_segments")])
    close(np.sort(bars, axis=0), np.sort(np.exp(want.conf_int()[1:]), axis=0), 1e-6)
    assert ax.get_xscale() == "log"


def test_marginal_effects_and_their_intervals(frame):
    ax = surefit.fit("flag ~ x + z", frame, family="binomial").plot.marginal_effects()
    want = smf.logit("flag ~ x + z", frame).fit(disp=0).get_margeff()
    close(ends(ax.collections[0], 0), want.conf_int(), 1e-6)


def test_adjusted_means_and_their_intervals(least_squares, frame):
    fit, want = least_squares
    ax = fit.plot.means("g")
    at = want.get_prediction(frame[:3].assign(x=frame.x.mean(), g=list("abc")))
    close(ax.lines[0].get_ydata(), at.predicted_mean)
    close(ends(ax.collections[0], 1), at.conf_int())
    assert names(ax.xaxis) == list("abc")


def test_actual_and_expected_rates_over_their_exposure(frame):
    ax = surefit.fit("count ~ x", frame, family="poisson", exposure="n").plot.actual_vs_expected(
        "g"
    )
    want = smf.glm("count ~ x", frame, family=sm.families.Poisson(), exposure=frame.n).fit()
    sums = frame.assign(fitted=want.fittedvalues).groupby("g")[["count", "fitted", "n"]].sum()
    close([x.get_ydata() for x in ax.lines], [sums["count"] / sums.n, sums.fitted / sums.n], 1e-6)
    heights = np.array([bar.get_height() for bar in ax.patches])
    close(heights / heights.sum(), sums.n / sums.n.sum())


def test_each_terms_share_of_the_variance(least_squares, frame):
    fit, want = least_squares
    levels = frame.g.map({"a": 0, "b": want.params["g[T.b]"], "c": want.params["g[T.c]"]})
    variances = {"x": (want.params["x"] * frame.x).var(), "g": levels.var()}
    ax = fit.plot.importance()
    shares = [variances[name] / sum(variances.values()) for name in names(ax.yaxis)]
    close([bar.get_width() for bar in ax.patches], shares)


def test_random_effects_in_order_of_size(frame):
    frame["real"] += np.sin(frame.n)
    ax = surefit.fit("real ~ x + (1|n)", frame).plot.group_effects()
    found = smf.mixedlm("real ~ x", frame, groups="n").fit(method="powell", ftol=1e-13)
    want = sorted((own.iloc[0], str(level)) for level, own in found.random_effects.items())
    close(ax.lines[-1].get_xdata(), [effect for effect, _ in want], 1e-4)
    assert names(ax.yaxis) == [level for _, level in want]


def test_the_lassos_path_and_its_held_out_error(frame):
    frame["fold"] = frame.index % 5
    penalty = surefit.ElasticNet("cv", folds="fold", standardize=False)
    fit, x = surefit.fit("real ~ x + z", frame, penalty=penalty), frame[["x", "z"]]
    lines = fit.plot.path().lines[:2]
    alphas = np.array(lines[0].get_xdata())
    _, coefs, _ = lasso_path(x - x.mean(), frame.real, alphas=alphas, tol=1e-12)
    drawn = np.sort([line.get_ydata() for line in lines], axis=0)
    close(drawn, np.sort(coefs, axis=0), 1e-5, 1e-7)
    want = LassoCV(alphas=alphas, cv=PredefinedSplit(frame.fold), tol=1e-12).fit(x, frame.real)
    ax = fit.plot.cv()
    close(ax.lines[0].get_ydata(), want.mse_path_.mean(axis=1), 1e-4)
    assert ax.lines[1].get_xdata()[0] == pytest.approx(want.alpha_)


def test_a_ratios_axis_has_ticks_on_both_sides_of_one():
    ax = canvas.blank()
    ax.set_xlim(0.55, 2.1)
    canvas.log_axis(ax)
    close([x for x in ax.get_xticks() if 0.55 < x < 2.1], [0.7, 1, 1.5, 2])
