"""Rating tables multiply to the predictions, and validation agrees with pandas and scikit-learn."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import ROOT, close, run

import surefit

BOOK, NEXT = (ROOT / "examples" / name for name in ("motor.csv", "motor_next.csv"))
FREQUENCY = {"family": "poisson", "exposure": "years"}


@pytest.fixture(scope="module")
def book():
    return pd.read_csv(BOOK)


@pytest.fixture(scope="module")
def frequency():
    return surefit.fit("claims ~ cut(age, [25, 60]) + fill(use)", BOOK, **FREQUENCY)


def test_multiplying_through_the_table_gives_the_predictions(book):
    formula = "claims ~ s(age) + fill(use) * cut(years, [0.5]) + fill(use):power + (1|postcode)"
    rows = book.dropna(subset="power")
    fit = surefit.fit(formula, rows, **FREQUENCY)
    table = fit.rating_table(at={"power": sorted(rows.power.unique())})
    use, band = rows.use.fillna("missing"), np.where(rows.years > 0.5, "over 0.5", "up to 0.5")
    power = rows.power.astype(int).astype(str)
    keys = [
        [""] * len(rows),
        use,
        band,
        use + " × " + band,
        use + " × " + power,
        rows.age,
        rows.postcode,
    ]
    factors = table.index.unique("factor")
    product = rows.years.to_numpy()
    for factor, levels in zip(factors, keys, strict=True):
        own = table.loc[factor]
        product = product * own.relativity[list(levels)].to_numpy()
        close(own[["exposure", "actual"]].sum(), [rows.years.sum(), rows.claims.sum()])
    close(product, fit.predict())


def test_a_scorecard_adds_up(frame):
    fit = surefit.fit("flag ~ g + cut(x, [0])", frame, family="binomial")
    points = fit.rating_table(base_score=500, base_odds=20, double_odds=40).points
    bands = np.where(frame.x > 0, "over 0", "up to 0")
    base, by_group, by_band = (points[factor] for factor in points.index.unique("factor"))
    scores = base.iloc[0] + by_group[frame.g].to_numpy() + by_band[bands].to_numpy()
    chance = fit.predict()
    close(scores, 500 + 40 * np.log2((1 - chance) / chance / 20))


def test_a_table_that_would_not_multiply_is_refused(frame):
    with pytest.raises(surefit.FormulaError, match="log"):
        surefit.fit("real ~ g", frame).rating_table()


def test_actual_against_expected_by_a_column_outside_the_model(frequency):
    rows = pd.read_csv(NEXT).assign(expected=frequency.predict(NEXT))
    want = rows.groupby("make")[["years", "claims", "expected"]].sum()
    table = frequency.actual_vs_expected("make", NEXT)
    close(table.loc[want.index, ["exposure", "actual", "expected"]], want)
    close(table.ratio[want.index], want.claims / want.expected)


def test_lift_and_double_lift(frequency, book):
    other = surefit.fit("claims ~ age + fill(power)", BOOK, **FREQUENCY)
    lift, double = other.lift(bins=5), other.lift(against=frequency, bins=5)
    close(lift.exposure, book.years.sum() / 5, 0.02)
    assert lift.expected_rate.is_monotonic_increasing
    assert (double.expected_rate / double.other_rate).is_monotonic_increasing
    rates = other.predict(exposure=1.0)
    lowest = book.iloc[np.argsort(rates)]
    close(
        lift.actual.iloc[0],
        lowest.claims[lowest.years.cumsum() < lift.exposure.iloc[0] + 1e-6].sum(),
    )


@pytest.mark.parametrize("bins", [0, 2.5, "ten"])
def test_a_lift_needs_a_whole_number_of_bins(frequency, bins):
    with pytest.raises(surefit.FormulaError, match="bins must be a whole number"):
        frequency.lift(bins=bins)


def test_gini_is_the_mean_over_pairs(frequency):
    rows = pd.read_csv(NEXT)[:600]
    rates = frequency.predict(rows, exposure=1.0)
    want = rows.claims @ np.sign(rates[:, None] - rates) @ rows.years
    close(frequency.evaluate(rows).gini, want / rows.claims.sum() / rows.years.sum())


def test_a_classifiers_gini_and_ks(frame):
    fit = surefit.fit("flag ~ x + g", frame, family="binomial")
    found, chance, is_event = fit.evaluate(), fit.predict(), frame.flag == 1
    close(found.gini, 2 * roc_auc_score(is_event, chance) - 1)
    close(found.ks, stats.ks_2samp(chance[is_event], chance[~is_event]).statistic)


def test_the_pictures_show_the_tables(frequency):
    for ax, table in [
        (
            frequency.plot.actual_vs_expected("power", NEXT),
            frequency.actual_vs_expected("power", NEXT),
        ),
        (frequency.plot.lift(bins=3), frequency.lift(bins=3)),
    ]:
        close([line.get_ydata() for line in ax.lines], table[["actual_rate", "expected_rate"]].T)
        bars = [bar for each in ax.figure.axes for bar in each.patches]
        heights = np.array([bar.get_height() for bar in bars])
        close(heights / heights.sum(), table.exposure / table.exposure.sum())


def test_from_the_command_line(frequency, tmp_path):
    sheet, page = tmp_path / "tariff.xlsx", tmp_path / "report.html"
    model = [BOOK, frequency.formula, "--family", "poisson", "--exposure", "years"]
    checks = ["--evaluate", NEXT, "--actual-vs-expected", "make", "--lift", "--report", page]
    record = json.loads(run("fit", *model, *checks, "--rating-table", sheet, "--json").stdout)
    assert record["lift"] and "Zephyr" in json.dumps(record["actual_vs_expected"]["make"])
    numbers = [
        x for row in openpyxl.load_workbook(sheet).active.values for x in row if type(x) is float
    ]
    assert np.isclose(numbers, np.exp(frequency.coef["Intercept"]), 1e-12).any()
    assert "Lift" in page.read_text("utf-8")


@pytest.mark.parametrize("cell", ["a × v", "c × v", "b × u"])
def test_an_empty_cell_has_no_relativity(cell, frame):
    rows = frame[frame.g + " × " + frame.h != cell]
    table = surefit.fit("count ~ g * h", rows, family="poisson").rating_table()
    assert table.index[table.relativity.isna()].tolist() == [("g × h", cell)]


def test_a_column_in_two_factors_has_two_headings(frame):
    table = surefit.fit("count ~ n + cut(n, [8])", frame, family="poisson").rating_table()
    assert table.index.unique("factor").tolist() == ["Base rate", "n", "cut(n, [8])"]


def test_new_levels_among_the_held_out_rows(tmp_path):
    model = [BOOK, "claims ~ make + age", "--family", "poisson", "--evaluate", NEXT, "--lift"]
    assert "--unseen nan" in run("fit", *model).stderr
    table = ["--rating-table", tmp_path / "tariff.csv", "--at", "age=20,40"]
    record = json.loads(run("fit", *model, *table, "--unseen", "nan", "--json").stdout)
    known = pd.read_csv(NEXT).query("make != 'Zephyr'")
    assert record["evaluation"]["nobs"] == len(known)
    assert pd.read_csv(table[1]).level.tolist()[-2:] == ["20", "40"]
    fits = [surefit.fit(f"claims ~ {x}", BOOK, family="poisson") for x in ("age", "age + make")]
    close(
        surefit.compare(*fits, data=NEXT).held_out_deviance,
        [x.evaluate(known).deviance for x in fits],
    )
