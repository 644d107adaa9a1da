import io
import warnings

import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from scipy import stats
from support import close

import surefit
from surefit.results.plots import canvas


def test_the_boundary_is_where_the_chance_is_a_half(frame):
    frame["y"] = np.random.default_rng(0).logistic(size=300) < 4 * (frame.z - 1.5 - frame.x**2)
    fit, mine = surefit.fit("y ~ poly(x, 2) + log(z)", frame, family="binomial"), canvas.blank()
    assert fit.plot(ax=mine) is mine and (mine.get_xlabel(), mine.get_ylabel()) == ("x", "z")
    x, z = mine.collections[-1].get_paths()[0].vertices.T
    close(fit.predict({"x": x, "z": z}), np.full(len(x), 0.5), 0.01)
    assert len(mine.collections[2].get_offsets()) == frame.y.sum()


def test_the_curve_and_its_band(frame):
    ax = surefit.fit("real ~ log(z)", frame).plot()
    z, mean = ax.lines[0].get_data()
    want = smf.ols("real ~ np.log(z)", frame).fit().get_prediction(frame[:200].assign(z=z))
    close(mean, want.predicted_mean)
    band = ax.collections[0].get_paths()[0].vertices
    close(np.unique(band[band[:, 0] == z[50], 1]), want.conf_int()[50])
    close(ax.collections[1].get_offsets(), frame[["z", "real"]])


def test_a_rate_is_drawn_per_unit_of_exposure(frame):
    ax = surefit.fit("count ~ g", frame, family="poisson", exposure="n").plot()
    sums = frame.groupby("g")[["count", "n"]].sum()
    close(ax.lines[0].get_ydata(), sums["count"] / sums.n)
    assert ax.get_ylabel() == "count per unit of n"


def test_histories_overlay(frame):
    solvers = None, surefit.GradientDescent(0.1, epochs=600)
    newton, slow = (surefit.fit("flag ~ x", frame, family="binomial", solver=s) for s in solvers)
    loss, accuracy = newton.plot.history(slow)
    close(loss.lines[1].get_ydata(), slow.history.loss)
    close(accuracy.lines[0].get_ydata(), newton.history.accuracy)


def test_the_likelihood_curve():
    chance, height = (
        surefit.estimate([1, 0, 1, 0, 0, 0, 1, 0, 0, 0], "binomial").plot().lines[0].get_data()
    )
    close(height, stats.binom.pmf(3, 10, chance) / stats.binom.pmf(3, 10, 0.3))


def drawn(frame):
    names = {"a": "_甲", "b": r"$\broken{$", "c": "丙"}
    data = frame.assign(密度=frame.x, 组=frame.g.map(names))
    ax = surefit.fit("real ~ 密度 + 组", data).plot()
    ax.figure.savefig(io.BytesIO())
    return ax


@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(not canvas.cjk_font(), reason="needs a CJK font")
def test_chinese_and_dollar_signs_are_drawn_as_text(frame):
    assert [t.get_text() for t in drawn(frame).get_legend().get_texts()] == [
        r"$\broken{$",
        "_甲",
        "丙",
    ]


def test_without_a_font_one_message_names_one(frame, monkeypatch):
    monkeypatch.setattr(canvas, "cjk_font", lambda: None)
    canvas._ask_for_a_font.cache_clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        drawn(frame), drawn(frame)
    assert ["Noto Sans CJK" in str(warning.message) for warning in caught] == [True]


def test_a_picture_that_does_not_suit_is_refused(frame):
    with pytest.raises(surefit.FormulaError, match="two numeric"):
        surefit.fit("real ~ x", frame).plot.boundary()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_boundaries_lie_where_the_likeliest_of_several_classes_changes(family, frame):
    frame = frame.assign(band=np.digitize(frame.real, frame.real.quantile([0.33, 0.67])))
    fit = surefit.fit("band ~ x + z", frame, family=family)
    ax = fit.plot()
    lines = [each for each in ax.collections if isinstance(each, ContourSet)]
    points = np.concatenate([path.vertices for each in lines for path in each.get_paths()])
    chances = np.sort(fit.predict({"x": points[:, 0], "z": points[:, 1]}), axis=1)
    assert len(lines) == 3 and (chances[:, -1] - chances[:, -2]).max() < 0.002
    dots = [len(each.get_offsets()) for each in ax.collections if each not in lines]
    assert dots == frame.band.value_counts().sort_index().tolist()


def test_a_logic_gate_has_a_boundary_but_two_factors_have_none():
    gate = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 1]}
    options = {"family": "bernoulli", "solver": surefit.GradientDescent(0.5, epochs=50)}
    fit = surefit.fit("y ~ a + b", gate, **options)
    a, b = fit.plot().collections[-1].get_paths()[0].vertices.T
    close(a + b, -fit.coef["Intercept"] / fit.coef["a"], 1e-3)
    with pytest.raises(surefit.FormulaError, match="two numeric predictors"):
        surefit.fit("y ~ C(a) + b", gate, **options).plot.boundary()
