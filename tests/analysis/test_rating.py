"""What is exposure and what is a fixed relativity, and which cell is the base of a tariff."""

import pickle
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import close

import surefit


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"g": rng.choice(list("abc"), 600), "h": rng.choice(list("uv"), 600)})
    rows["bonus"], rows["year"] = rng.integers(0, 20, 600), rng.integers(2015, 2020, 600)
    rows["rel"], rows["years"] = rng.choice([0.8, 1.5], 600), rng.uniform(0.1, 1, 600)
    rows["y"] = rng.poisson(2 * rows.years * np.exp(0.06 * rows.bonus))
    return rows.assign(log_years=np.log(rows.years), prior=0.06 * rows.bonus, one=1)


def poisson(terms, rows, **options):
    return surefit.fit(f"y ~ {terms}", rows, family="poisson", **options)


def multiplied(table, rows):
    """Look up each row in every factor of the table."""
    product = table.relativity.iloc[0]
    for factor in table.index.unique("factor")[1:]:
        columns = rows[factor.removesuffix(" (fixed)").split(" × ")].astype(str)
        relativities = table.relativity[factor].rename(str)
        product = product * relativities[columns.agg(" × ".join, axis=1)].to_numpy()
    return product


@pytest.mark.parametrize(
    ("terms", "options", "exposure"),
    [
        ("g + offset(0.06 * bonus)", {"exposure": "years"}, "years"),
        ("g + offset(log(rel))", {"exposure": "years", "offset": "prior"}, "years"),
        ("g + offset(0.06 * bonus) + offset(log(years))", {}, "years"),
        ("g + offset(log(years) + 0.06 * bonus - 1)", {}, "years"),
        ("g + offset(0.06 * bonus)", {"offset": "log_years"}, "years"),
        ("g + offset(0.06 * bonus)", {}, "one"),
        ("bonus + offset(0.06 * bonus * (h == 'u')) + offset(0.1 * bonus)", {}, "one"),
        ("g + offset(0.06 * year)", {"exposure": "years"}, "years"),
    ],
)
def test_a_fixed_relativity_is_a_factor_and_not_exposure(terms, options, exposure, book):
    fit, exposure = poisson(terms, book, **options), book[exposure]
    table, rates = fit.rating_table(), (fit.predict() / exposure).to_numpy()
    close(multiplied(table, book), rates)
    assert 0.1 < table.relativity.iloc[0] < 10
    totals = [x.exposure.sum() for x in (table[:1], fit.lift(), fit.actual_vs_expected("g"))]
    close(totals, exposure.sum())
    pairs = book.y @ np.sign(np.round(rates[:, None] - rates, 10)) @ exposure
    close(fit.evaluate().gini, pairs / book.y.sum() / exposure.sum())


def test_fixed_relativities_are_listed_as_given(book):
    fit = poisson("g + offset(log(rel))", book, exposure="years")
    close(fit.rating_table().relativity["rel"], [0.8, 1.5])
    close(fit.rating_table(at={"rel": [1, 2]}).relativity["rel"], [1, 2])


def test_a_scorecard_has_points_for_its_offset(book):
    fit = surefit.fit("I(y > 1) ~ g", book, family="binomial", offset="prior")
    close(multiplied(fit.rating_table(), book), np.exp(fit.predict(kind="link")))


@pytest.mark.parametrize("offsets", ["log(years)) + offset(log(rel)", "log(years * rel)"])
def test_an_unclear_exposure_is_asked_for(offsets, book):
    fit = poisson(f"g + offset({offsets})", book)
    found = pickle.loads(pickle.dumps(fit.evaluate()))
    close(found.scalars()["deviance"], fit.deviance)
    assert "exposure=" in repr(found)
    by_column = lambda: fit.actual_vs_expected("g")  # noqa: E731
    for ask in fit.lift, fit.rating_table, by_column, lambda: found.gini:
        with pytest.raises(surefit.FormulaError, match=r"'years', 'rel'.*exposure="):
            ask()


def test_a_curve_is_a_rate_at_the_typical_fixed_relativity(book):
    fit = poisson("year + offset(log(years) + 0.06 * bonus)", book)
    ax = fit.plot.curve("year")
    x, y = ax.lines[0].get_data()
    close(y, fit.predict(pd.DataFrame({"year": x, "years": 1, "bonus": book.bonus.median()})))
    assert ax.get_ylabel() == "y per unit of years"


@pytest.mark.parametrize(
    "terms", ["g + h", "g * h", "0 + g:h", "g * year", "g * h * year", "g + bonus * year"]
)
def test_the_base_is_a_cell_with_exposure(terms, book):
    rows = book[(book.g != "a") | (book.h != "u")]
    fit = poisson(terms, rows, exposure="years")
    table, rates = fit.rating_table(), fit.predict(exposure=1)
    close(multiplied(table, rows), rates)
    assert np.isclose(rates, table.relativity.iloc[0], 1e-9).any()
    assert table.relativity[1:][table.exposure[1:] > 0].between(0.1, 10).all()


def test_numbers_that_interact_along_a_narrow_band():
    rng = np.random.default_rng(4)
    east = rng.uniform(0, 4, 3000)
    rows = {"east": east, "north": rng.normal(-east, 0.1), "y": rng.poisson(0.2, 3000)}
    fit = poisson("ns(east, df=3) * ns(north, df=3)", rows)
    table = fit.rating_table()
    assert 0.1 < table.relativity.iloc[0] < 0.4
    cells = table.loc["east × north"].query("exposure > 5").index.str.split(" × ")
    listed = pd.DataFrame(cells.tolist(), columns=["east", "north"])
    own = table.rename(index=str)
    close(multiplied(own, listed), fit.predict(listed.astype(float)))
    assert table.relativity[["east", "north"]].between(0.3, 3).all()


@pytest.mark.parametrize("height", [100, 600])
def test_listed_values_are_short(height, book):
    table = poisson("log(years)", book[:height]).rating_table()
    shown = [row.cells[0] for row in table.sheet().rows[2:]]
    assert max(map(len, shown)) <= 8 and len(set(shown)) == len(shown)
    close(np.array(shown, float), table.loc["years"].index.astype(float), 1e-3)


@pytest.mark.parametrize("unit", [1e5, 1e13])
def test_small_rates_keep_their_digits(unit, book, tmp_path):
    fit = poisson("g", book.assign(insured=book.years * unit), exposure="insured")
    table, own = fit.rating_table(), book[book.g == "a"]
    want = own.y.sum() / own.years.sum() / unit
    close(float(re.search(r"Base rate(?: +\| +(\S+)){4}", table.to_markdown())[1]), want, 5e-4)
    close(float(fit.actual_vs_expected("g").sheet().rows[0].cells[4]), want, 0.05)
    table.save(tmp_path / "tariff.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "tariff.xlsx").active["E2"]
    assert cell.number_format == ("0.00000000" if unit == 1e5 else "0.000E+00")
