import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close
from support.motor import book, frequency, severity

import surefit

BOOK = book()
PRICES = np.random.default_rng(0).lognormal(0, 1, 4000)
TERMS = "fill(cut(power, [80, 120])) * use + lump(make, 100) + s(age) + (1|town)"


def sheets_of(path):
    frames = pd.read_excel(path, sheet_name=None, header=1, keep_default_na=False, na_values=[""])
    return {name: x for name, x in frames.items() if "Relativity" in x}


def test_the_cells_alone_price_every_policy(tmp_path):
    premium = 1.3 * frequency(TERMS) * severity("cut(age, [30], right=False) + use")
    premium.rating_table().save(tmp_path / "t.xlsx")
    sheets, rows = sheets_of(tmp_path / "t.xlsx"), BOOK[:200]

    def ratio(name, row):
        sheet = sheets[name].dropna(subset="Relativity")
        is_own = np.ones(len(sheet), bool)
        if "Over" in sheet:
            is_inside = ~(row.power <= sheet["Over"]) & ~(row.power > sheet["Up to"])
            is_gap = sheet["power"] == "missing"
            is_own &= is_gap if np.isnan(row.power) else is_inside & ~is_gap
        elif "From" in sheet:
            is_own &= ~(row.age < sheet["From"]) & ~(row.age >= sheet["Under"])
        for column in {"use", "make", "town", "age"} & {*sheet} - {"age" * ("From" in sheet)}:
            is_own &= sheet[column] == (row[column] if row[column] in {*sheet[column]} else "other")
        (found,) = sheet["Relativity"][is_own]
        return found

    prices = [row.years * np.prod([ratio(x, row) for x in sheets]) for _, row in rows.iterrows()]
    close(prices, premium.predict(rows), 1e-12)
    pages = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert all(len(pages[name]._charts) == 1 for name in sheets if name != "Base rate")
    assert pages["power × use"]["P3"].value.startswith("=")  # the grid refers to the list


def quoted(path, policies, tmp_path):
    """Fill in the quote for each policy, and have LibreOffice compute it."""
    for k, policy in enumerate(policies):
        pages = openpyxl.load_workbook(path)
        for name, cell in pages["Quote"].iter_rows(2, 1 + len(policy), max_col=2):
            cell.value = policy[name.value.removeprefix("Exposure (").removesuffix(")")]
        pages.save(tmp_path / f"q{k}.xlsx")
    names = [f"q{k}.xlsx" for k in range(len(policies))]
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "out", *names]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    pages = (openpyxl.load_workbook(tmp_path / "out" / x, data_only=True)["Quote"] for x in names)
    return [{row[0]: row[1] for row in page.iter_rows(values_only=True)} for page in pages]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_the_quotes_formulas_price_a_policy_and_score_an_applicant(tmp_path):
    usual = {"power": 80, "use": "Private*", "make": "b", "age": 31, "town": 3, "years": 0.5}
    others = {"power": None, "make": "new", "town": 99}, {"power": 200, "use": "private", "age": 59}
    policies = [usual, *(usual | x for x in others)]
    premium = 1.3 * frequency(TERMS) * severity("cut(age, [31], right=False)")
    premium.rating_table().save(tmp_path / "t.xlsx")
    *found, unknown = quoted(tmp_path / "t.xlsx", [*policies, usual | {"use": "P*"}], tmp_path)
    close([x["Prediction"] for x in found], premium.predict(policies), 1e-12)
    assert unknown["Prediction"] == "#N/A"
    fit = surefit.fit("I(claims > 0) ~ age * use + auto(power)", BOOK, family="binomial")
    fit.rating_table(whole_points=True).save(tmp_path / "s.xlsx")
    rows = [{"age": 30.5, "use": "business", "power": x} for x in (None, 77.7, 900)]
    found = quoted(tmp_path / "s.xlsx", rows, tmp_path)
    close([x["Chance of the event"] for x in found], fit.predict(rows), 1e-12)
    fit = surefit.fit(
        "I(claims > 0) ~ I(age / 5) + cost", BOOK.assign(cost=PRICES), family="binomial"
    )
    fit.rating_table(whole_points=True).save(tmp_path / "s.xlsx")
    rows = [{"age": 18.3 + 4.1 * k, "cost": PRICES[k]} for k in range(10)]
    scores = [x["Score"] for x in quoted(tmp_path / "s.xlsx", rows, tmp_path)]
    assert scores == fit.predict(rows, "points", whole_points=True).sum(axis=1).tolist()


@pytest.mark.parametrize("term", ["s(price)", "log(price)", "minimum(price, 6)", "log(price):use"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_long_tail_is_listed_finely_enough_to_interpolate(term, is_loaded, tmp_path):
    rows = BOOK.assign(price=PRICES, claims=BOOK.claims * (1 + (PRICES > 2)))
    (fit := frequency(term, rows)).save(tmp_path / "m.json")
    table = (surefit.load(tmp_path / "m.json") if is_loaded else fit).rating_table()["relativity"]
    listed = table.iloc[1:].dropna().droplevel(0)
    if ":" in term:
        listed = listed[listed.index.str.endswith("business")].rename(lambda x: x.split(" ")[0])
    values, prices = listed.index.astype(float), np.sort(PRICES)[30:-1]
    found = table.iloc[0] * np.exp(np.interp(prices, values, np.log(listed)))
    close(found, fit.predict(pd.DataFrame({"price": prices, "use": "business"}), exposure=1), 0.004)


def test_intervals_are_those_of_the_contrasts_with_the_base():
    table = frequency("age + use * C(town < 6)").rating_table()
    rows = BOOK.assign(near=BOOK.town < 6)
    formula = "claims ~ age + use * near"
    outside = smf.glm(formula, rows, family=sm.families.Poisson(), exposure=rows.years).fit(
        tol=1e-13
    )
    ends = np.exp(outside.conf_int())
    limits = table[["lower", "upper"]].to_numpy()
    for name in ends.index.drop(["Intercept", "age"]):
        assert np.isclose(limits, ends.loc[name], rtol=1e-6).all(axis=1).any(), name
    ages = table.loc["age"]
    close(ages.loc[ages["relativity"].eq(1).idxmax() - 2, "lower"], ends.loc["age", 1] ** -2, 1e-6)


def test_thin_cells_are_marked(tmp_path):
    table = frequency("make", BOOK[:1500]).rating_table()
    assert list(table.index[table["thin"]]) == [("make", "e"), ("make", "f")]
    assert str(table.sheet()).count("  thin") == 2
    table.save(tmp_path / "t.xlsx")
    assert (
        sheets_of(tmp_path / "t.xlsx")["make"]["Thin"].notna().tolist() == [False] * 4 + [True] * 2
    )


@pytest.mark.parametrize(
    "terms", [TERMS, "age * use + C(town) + cut(power, [42]) + make", "auto(age, power, use)"]
)
def test_a_loaded_model_gives_the_same_relativities_without_its_rows(terms, tmp_path):
    (fit := frequency(terms)).save(tmp_path / "m.json")
    own, want = surefit.load(tmp_path / "m.json").rating_table(), fit.rating_table()
    assert list(own) == ["relativity", "lower", "upper"]
    shared = want.index.intersection(own.index)
    assert len(shared) > 0.3 * len(want)
    close(own.loc[shared], want.loc[shared, list(own)], 1e-9, nan=True)
    own.save(tmp_path / "t.xlsx")


def test_users_text_stays_text_and_sheets_get_lawful_names(tmp_path):
    name = "=cmd|'/c calc'!A0 [a very long name indeed]"
    rows = BOOK.assign(**{name: BOOK.use.replace("private", "=1+1"), "Quote": BOOK.make})
    frequency(f"`{name}` + Quote", rows).rating_table(language="zh").save(tmp_path / "t.xlsx")
    pages = openpyxl.load_workbook(tmp_path / "t.xlsx")
    cells = [cell for page in pages for row in page.iter_rows() for cell in row]
    assert {x.data_type for x in cells if x.value in (name, "=1+1")} == {"s"}
    assert pages.sheetnames[:3] == ["Table", "报价", "查找表"] and len(pages.sheetnames) == 6


def test_part_of_a_table_is_just_a_table(tmp_path):
    frequency().rating_table().head(5).save(tmp_path / "t.xlsx")
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").sheetnames == ["Table"]
