"""Tables, reports and pictures use the weights, keep the cautions, and say what they measure."""

import re

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from support import close

import surefit
from surefit.model.grid import Predictors
from surefit.model_frame.labels import Labeller
from surefit.results.plots import canvas
from surefit.results.report.variables import variables_sheet


@pytest.fixture(scope="module")
def rows():
    r = np.random.default_rng(0)
    x, g = r.uniform(1, 9, 120), np.arange(120) // 6
    frame = pd.DataFrame({"x": x, "g": g, "z": r.normal(size=120), "arm": r.choice([*"abc"], 120)})
    frame["n"] = np.where(frame.arm == "c", 5, 1) * np.ceil(x / 3).astype(int)
    frame["y"] = x**-2 * np.exp(r.normal(size=20)[g] / 4 + r.normal(size=120) / 10)
    frame["flag"] = 1 * (frame.z > r.logistic(size=120))
    frame["count"], frame["wins"] = r.poisson(3, 120), r.binomial(frame.n, 0.4)
    frame["euros"] = r.gamma(2, 500, 120)
    return frame


def variables(fit):
    predictors = Predictors(fit._with_data(None).whole)
    return variables_sheet(predictors, Labeller(predictors.sample.spec)).cells()[1:]


def notes(table):
    return " ".join(table.sheet().notes)


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def test_frequency_weights_show_what_repeated_rows_do(rows):
    model, long = (
        {"formula": "count ~ x + arm", "family": "poisson"},
        rows.loc[rows.index.repeat(rows.n)],
    )
    fit, want = (
        surefit.fit(data=rows, weights=surefit.Frequency("n"), **model),
        surefit.fit(data=long, **model),
    )
    assert variables(fit) == variables(want)
    assert variables(fit)[0][1] == f"{long.x.mean():.2f} ({long.x.std():.2f})"
    close(fit.means("x").index, np.quantile(long.x, [0.25, 0.5, 0.75], method="nearest"))
    for name in "qq", "residuals":
        ours, theirs = (getattr(each.plot, name)(ax=canvas.blank()) for each in (fit, want))
        close(np.sort(points(ours), 0), np.sort(points(theirs), 0), 1e-6, 1e-9)
    ours, theirs = (each.plot.curve("x", ax=canvas.blank()) for each in (fit, want))
    close(ours.collections[-1].get_offsets(), theirs.collections[-1].get_offsets(), 1e-6)
    assert ours.texts[0].get_text() == "At arm = c"
    held = fit.plot.curve("arm", ax=canvas.blank()).texts[0].get_text()
    assert held == f"At x = {long.x.median():.4g}"


def test_trials_are_described_as_single_trials(rows):
    fit = surefit.fit("wins ~ x + arm", rows, family="binomial", trials="n")
    single = surefit.fit("flag ~ x + arm", rows.loc[rows.index.repeat(rows.n)], family="binomial")
    assert variables(fit) == variables(single)


def test_a_survey_has_weighted_shares_beside_unweighted_counts(rows):
    fit = surefit.fit(
        "flag ~ arm", rows.assign(n=rows.n * 1e3), family="binomial", weights=surefit.Sampling("n")
    )
    own = rows.arm == "c"
    assert variables(fit)[-1][1] == f"{own.sum()} ({np.average(own, weights=rows.n):.1%})"
    table = surefit.table(fit).iloc[:, 0]
    assert table["Events"] == str(rows.flag.sum())
    assert table["Weighted share of events"] == f"{np.average(rows.flag, weights=rows.n):.1%}"
    want = []
    for _, each in rows.groupby("arm"):
        size = each.n.sum() ** 2 / (each.n**2).sum()
        share = np.average(each.flag, weights=each.n)
        want.append(proportion_confint(share * size, size, method="wilson"))
    bars = fit.plot.calibration(ax=canvas.blank()).collections[0].get_segments()
    close(sorted(tuple(bar[:, 1]) for bar in bars), sorted(want))


def test_sampling_weights_place_residuals_but_do_not_scale_them(rows):
    fit = surefit.fit("z ~ x", rows, weights=surefit.Sampling("n"))
    ordered = rows.assign(e=rows.z - fit.predict()).sort_values("e")
    x, y = points(fit.plot.qq(ax=canvas.blank())).T
    close(x, stats.norm.ppf((ordered.n.cumsum() - ordered.n / 2) / rows.n.sum()))
    close(y, ordered.e / np.sqrt(np.average(ordered.e**2, weights=ordered.n)))


def test_a_caution_reaches_every_export(rows, tmp_path):
    fit = surefit.fit("I(5 * count) ~ arm + z + I(2 * z)", rows, family="poisson")
    aliased, spread = fit.to_dict()["cautions"]
    assert aliased.startswith("Aliased") and aliased in str(fit) and spread in str(fit)
    for table in fit.table(), fit.anova(), fit.means("arm"), fit.contrasts("arm"):
        assert aliased in notes(table) and spread in notes(table)
    table = surefit.table(fit, surefit.fit("count ~ arm", rows, family="poisson"))
    for text in table.to_latex(), table.to_html(), table.to_markdown():
        assert "Model 1: Overdispersion" in text
    table.save(tmp_path / "t.docx")
    table.save(tmp_path / "t.xlsx")
    assert spread in docx.Document(tmp_path / "t.docx").paragraphs[-1].text
    assert spread in list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)[-1][0]
    assert "overdispersion" in fit.plot.coefficients(ax=canvas.blank()).texts[-1].get_text()


@pytest.mark.parametrize(
    ("formula", "options", "cov", "takes_cr2"),
    [
        ("y ~ x", {}, ["g"], True),
        ("y ~ x | arm", {}, ["g"], True),
        ("y ~ x", {"weights": surefit.Sampling("n")}, ["g"], True),
        ("y ~ x", {"weights": surefit.Frequency("n")}, ["g"], True),
        ("y ~ x", {}, ["g", "arm"], False),
        ("arm ~ x", {"family": "multinomial"}, ["g"], False),
    ],
)
def test_few_clusters_are_sent_to_cr2_only_where_it_is_offered(
    rows, formula, options, cov, takes_cr2
):
    fit = surefit.fit(formula, rows, cov=surefit.Cluster(*cov), **options)
    assert "Few clusters" in notes(fit.table()) and ("CR2" in str(fit)) == takes_cr2
    if takes_cr2:
        assert "Few clusters" not in str(fit.with_cov(surefit.Cluster(*cov, kind="CR2")))
    else:
        with pytest.raises(surefit.FormulaError, match="not offered"):
            fit.with_cov(surefit.Cluster(*cov, kind="CR2"))


def test_many_trials_in_short_groups_are_not_called_biased(rows):
    many = rows.assign(n=rows.n + 50)
    assert "Biased" not in str(surefit.fit("wins ~ x | g", many, family="binomial", trials="n"))


@pytest.mark.parametrize(
    ("y", "options"), [("log(y)", {}), ("y", {"family": "gamma", "link": "log"})]
)
def test_an_elasticity_stays_a_slope(rows, y, options):
    fit, without = (surefit.fit(f"{y} ~ {x}arm", rows, **options) for x in ("log(x) + ", ""))
    table = surefit.table(without, fit)
    assert float(table.loc["log(x)"].iloc[2].split()[0]) == pytest.approx(-2, abs=0.1)
    assert "Estimate" in table.columns[0] and "elasticity" in notes(table)
    assert fit.plot.coefficients(ax=canvas.blank()).get_xscale() == "linear"
    assert "Ratio" in surefit.table(without).columns[0]
    assert "e = 2.72" in notes(surefit.table(fit, exponentiate=True))


@pytest.mark.parametrize(
    ("y", "family", "is_count"),
    [
        ("euros", "quasipoisson", False),
        ("I(euros / 1e4)", "quasipoisson", False),
        ("whole", "poisson", False),
        ("I(3 * count)", "quasipoisson", True),
    ],
)
def test_amounts_are_not_events(rows, y, family, is_count):
    table = surefit.table(
        surefit.fit(f"{y} ~ z", rows.assign(whole=rows.euros.round()), family=family)
    )
    assert ("Events" in table.index) == is_count
    assert table.columns[0].startswith("Rate ratio" if is_count else "Ratio of means")


def test_an_ordinal_cloglog_model_explains_its_hazard_ratio(rows):
    fit = surefit.fit("I(flag + (z > 1)) ~ x", rows, family="ordinal", link="cloglog")
    with pytest.raises(surefit.FormulaError, match=r"exp\(-coefficient\)"):
        fit.table(exponentiate=True)


def test_aics_stand_side_by_side_only_on_one_scale(rows):
    def fit(formula, data=rows, **options):
        return surefit.fit(formula, data, **options)

    plain, mixed = fit("y ~ x"), fit("y ~ x + (1|g)")
    counts, marginal = (fit(f"count ~ x{more}", family="poisson") for more in ("", " + (1|g)"))
    for pair, reason in [
        ((plain, fit("log(y) ~ x")), "outcomes"),
        ((plain, fit("y ~ x", weights="n")), "weights"),
        ((fit("y ~ x", rows[:60]), fit("y ~ x", rows[60:], family="gamma")), "rows"),
        ((counts, fit("count ~ x")), "densities"),
        ((plain, mixed), "REML"),
        ((mixed, fit("y ~ z + (1|g)")), "REML"),
        ((mixed, fit("y ~ s(x, k=5) + (1|g)")), "conditional"),
        ((fit("count ~ x | g", family="poisson"), marginal), "conditional"),
    ]:
        table = surefit.table(*pair)
        assert "AIC" not in table.index and reason in notes(table).partition("AIC is not shown")[2]
    for pair in [
        (plain, fit("y ~ z | g")),
        (plain, fit("y ~ x", family="gamma", link="log")),
        (mixed, fit("y ~ x + (1|arm)")),
        (counts, marginal),
    ]:
        assert list(surefit.table(*pair).loc["AIC"][::2]) == [f"{x.aic:.1f}" for x in pair]


@pytest.mark.parametrize("formula", ["flag ~ z + (1|g)", "flag ~ z | g"])
def test_measures_say_that_they_use_the_groups_effects(rows, formula):
    fit = surefit.fit(formula, rows, family="binomial")
    picture = fit.plot.roc(ax=canvas.blank()).texts[0].get_text()
    for text in str(fit), notes(surefit.table(fit)), fit.evaluate().note, picture:
        assert "fitted effects" in text
    ax = fit.plot.curve("z", ax=canvas.blank())
    is_of_difference = "difference from the average row" in ax.texts[0].get_text()
    assert is_of_difference == (" | " in formula) != ("interval" in ax.get_title("left"))


def test_rounding_breaks_no_ties(rows):
    noisy = rows.assign(o=1e-15 * rows.flag)
    found = surefit.fit("flag ~ offset(o)", noisy, family="binomial").evaluate()
    assert (found.auc, found.ks, len(found.roc), found.note) == (0.5, 0, 2, None)


def test_a_report_keeps_cautions_and_no_pooled_names(rows, tmp_path):
    named = rows.assign(job=rows.arm.mask(rows.index % 9 == 0, "Bishop " + rows.g.astype(str)))
    fit = surefit.fit("flag ~ lump(job, 10) | g", named, family="binomial")
    fit.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.count("Biased") == 1 and "These measures include the fitted effects" in page
    assert "Bishop" not in page


def test_a_report_draws_the_predictors_that_matter_most(tmp_path):
    rng = np.random.default_rng(0)
    wide = {f"v{j}": rng.normal(size=200) for j in range(10)}
    wide["y"] = sum(j * wide[f"v{j}"] for j in range(10)) + rng.normal(size=200)
    surefit.fit("y ~ .", wide).report(tmp_path / "r.html")
    drawn = re.findall(r"against (v\d)", (tmp_path / "r.html").read_text("utf-8"))
    assert drawn == [f"v{j}" for j in range(9, 1, -1)]


def test_a_curve_says_what_a_gap_gives():
    fit = surefit.fit("y ~ fill(x)", {"x": [1, 2, 3, 4, None, None], "y": [1, 3, 2, 4, 7, 8]})
    ax = fit.plot.curve("x")
    assert any("Where it is missing: 7.5" in text.get_text() for text in ax.texts)
    pyplot.close(ax.figure)


def test_a_report_tells_rows_of_no_weight_from_incomplete_ones(rows, tmp_path):
    new = rows.assign(n=rows.n.mask(rows.index < 7, 0), x=rows.x.mask(rows.index > 116))
    surefit.fit("y ~ x", rows, weights="n").report(tmp_path / "r.html", new)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "7 have a weight of zero" in page and "3 lack a value" in page
