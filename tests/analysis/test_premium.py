import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close
from support.databases import database  # noqa: F401
from support.motor import book, frequency, severity
from typer.testing import CliRunner

import surefit
from surefit import DataError, FormulaError
from surefit.cli import app

BOOK = book()
CLAIMED = BOOK[BOOK.claims > 0]
SEVERITIES = {
    "total": lambda: severity("use"),
    "mean": lambda: severity("use", "mean_cost", CLAIMED, weights="claims"),
    "quotient": lambda: severity("use", "I(cost / maximum(claims, 1))", weights="claims"),
    "chosen": lambda: severity("use", "I(cost / claims)", weights="claims", where="claims > 0"),
}


def outside():
    """The two models in statsmodels."""
    counts = smf.glm(
        "claims ~ age + use", BOOK, family=sm.families.Poisson(), exposure=BOOK.years
    ).fit(tol=1e-13)
    gamma = sm.families.Gamma(sm.families.links.Log())
    costs = smf.glm("mean_cost ~ use", CLAIMED, family=gamma, var_weights=CLAIMED.claims)
    return counts, costs.fit(tol=1e-13)


def expected():
    counts, costs = outside()
    return (counts.fittedvalues * costs.predict(BOOK)).to_numpy()


@pytest.mark.parametrize("kind", SEVERITIES)
def test_each_way_to_write_a_severity_gives_one_premium_against_the_amounts_paid(kind):
    premium, want = SEVERITIES[kind]() * frequency(), expected()
    close(premium.predict(BOOK.drop(columns=["claims", "cost"])), want, 1e-7)
    found = premium.evaluate()
    close([found.nobs, found.actual, found.expected], [4000, BOOK.cost.sum(), want.sum()], 1e-7)
    close(found.rmse, np.sqrt(np.mean((BOOK.cost - want) ** 2)), 1e-7)
    by_rate = BOOK.groupby((want / BOOK.years).round(5))[["years", "cost"]].sum()
    x, y = (np.append(0, by_rate[name].cumsum() / BOOK[name].sum()) for name in by_rate)
    close(found.gini, 1 - 2 * np.trapezoid(y, x), 1e-6)
    close(premium.actual_vs_expected("town")["actual"], BOOK.groupby("town").cost.sum())


def test_a_frequency_as_a_rate_and_a_claim_indicator_have_the_same_amounts_paid():
    rate = surefit.fit(
        "I(claims / years) ~ age + use", BOOK, family="quasipoisson", weights="years"
    )
    found = (rate * SEVERITIES["mean"]()).evaluate()
    close([found.actual, found.expected], [BOOK.cost.sum(), expected().sum()], 1e-7)
    any_claim = surefit.fit("I(claims > 0) ~ use", BOOK, family="binomial")
    found = (any_claim * severity("use", where="claims > 0")).evaluate()
    close([found.actual, found.expected], BOOK.cost.sum(), 1e-7)


def test_repeated_policies_count_as_often():
    rows = BOOK.assign(n=1 + BOOK.index % 3)
    weighted = frequency(rows=rows, weights=surefit.Frequency("n")) * severity()
    repeated = frequency(rows=rows.loc[rows.index.repeat(rows.n)]) * severity()
    got, want = weighted.evaluate(), repeated.evaluate()
    close(
        [got.nobs, got.actual, got.rmse, got.gini], [want.nobs, want.actual, want.rmse, want.gini]
    )
    close(weighted.rebased(1e6).loading, repeated.rebased(1e6).loading)


def test_loadings_and_rebasing():
    premium = frequency() * severity("use")
    for loaded in 1.5 * frequency() * severity("use"), np.float64(3) * premium / 2:
        close(loaded.predict(), 1.5 * expected(), 1e-7)
    close(premium.rebased(5e5, BOOK[:900]).predict(BOOK[:900]).sum(), 5e5)
    close((2 * premium).rebased().predict().sum(), BOOK.cost.sum())


def test_the_table_multiplies_to_the_premium_with_the_two_models_errors():
    premium, (counts, costs) = 1.2 * frequency() * severity("use"), outside()
    table = premium.rating_table()
    ratios = table["relativity"]
    product = ratios.iloc[0] * BOOK.age.map(ratios["age"]) * BOOK.use.map(ratios["use"])
    close(product * BOOK.years, 1.2 * expected(), 1e-7)
    name = "use[T.business]"
    reach = 1.96 * np.hypot(counts.bse[name], costs.bse[name])
    ends = np.exp(counts.params[name] + costs.params[name] + np.array([-reach, reach]))
    close(table.loc[("use", "business"), ["lower", "upper"]].astype(float), ends, 1e-3)
    close(table["actual"]["use"], BOOK.groupby("use").cost.sum())


def test_it_is_saved_pickled_and_streamed(tmp_path):
    premium = 1.1 * frequency("s(age) + use + (1|town)") * severity("cut(age, [30]) + use")
    premium.save(tmp_path / "p.json")
    BOOK.to_csv(tmp_path / "book.csv", index=False)
    for other in surefit.load(tmp_path / "p.json"), pickle.loads(pickle.dumps(premium)):
        close(other.predict(surefit.scan(tmp_path / "book.csv", 700)), premium.predict())
        close(
            other.evaluate(surefit.scan(tmp_path / "book.csv", 700)).gini, premium.evaluate().gini
        )
        own, want = other.rating_table(), premium.rating_table()
        close(own.loc[want.index, "relativity"], want["relativity"])


def test_its_sql(database):  # noqa: F811
    (dialect, run), rows = database, BOOK[:60].drop(columns=["claims", "cost", "mean_cost"])
    premium = 1.1 * frequency() * severity()
    close(run(premium.to_sql(dialect), rows), premium.predict(rows), 1e-10)
    rates = run(premium.to_sql(dialect, exposure=1), rows.drop(columns="years"))
    close(rates, premium.predict(rows, exposure=1), 1e-10)


def test_a_double_lift_against_a_column_is_that_against_its_model():
    premium, old = frequency() * severity(), frequency("use") * severity("1")
    rows = BOOK.assign(amount=old.predict(), rate=old.predict(exposure=1))
    want = premium.lift(against=old, bins=4)
    for name, words in ("amount", "each row's amount"), ("rate", "a rate"):
        found = premium.lift(rows, against=name, bins=4)
        close(found, want, 1e-9)
        assert words in found.attrs["notes"][-1]
    rows.loc[:9, "amount"] = np.nan
    close(premium.lift(rows, against="amount")["actual"].sum(), BOOK.cost[10:].sum())


def test_a_score_in_force_counts_by_its_ranks():
    fit = surefit.fit("I(claims > 0) ~ age + use + C(town)", BOOK, family="binomial")
    rows = BOOK.assign(up=BOOK.age * 10 + 300, down=-np.exp(BOOK.age / 10))
    up, down = (fit.lift(rows, against=name, bins=3) for name in ("up", "down"))
    close(up, down, 1e-9)
    assert "low end" in up.attrs["notes"][-1] and "high end" in down.attrs["notes"][-1]
    assert up["other_rate"].between(0, 1).all()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: frequency() * frequency("use"), "Both models are per unit"),
        (lambda: frequency() * surefit.fit("log(cost) ~ use", CLAIMED), "not predict an amount"),
        (lambda: frequency() * severity() * severity(), "two models"),
        (lambda: frequency() * severity("claims"), "not known when"),
        (lambda: frequency() * severity() * -1, "positive"),
        (lambda: frequency() * severity("1", rows=CLAIMED.assign(v=1e4), exposure="v"), "offset"),
    ],
)
def test_what_is_no_premium_is_refused(make, words):
    with pytest.raises(FormulaError, match=words):
        make()


def test_a_cost_that_could_be_a_total_or_a_mean_is_asked_about():
    premium = frequency() * severity("use", where="claims == 1")
    with pytest.raises(DataError, match="paid="):
        premium.evaluate()
    close(premium.evaluate(paid="cost").actual, BOOK.cost.sum())


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BOOK.assign(old=100 * BOOK.years).to_csv("book.csv", index=False)
    frequency().save("f.json")
    severity().save("s.json")
    words = "premium f.json s.json --book book.csv --total 1e6 --against old --save p.json"
    result = CliRunner().invoke(app, [*words.split(), "--rating-table", "t.xlsx", "--json"])
    close(json.loads(result.stdout)["evaluation"]["expected"], 1e6)
    CliRunner().invoke(app, ["predict", "p.json", "book.csv", "--output", "out.csv"])
    close(pd.read_csv("out.csv").prediction.sum(), 1e6)
    assert "EXP(" in CliRunner().invoke(app, ["sql", "p.json", "--exposure", "1"]).stdout


def test_a_rates_weights_are_its_exposure_even_where_every_rate_is_whole():
    rows = BOOK.assign(years=np.where(BOOK.index % 2, 1, 0.5))
    rate = surefit.fit("I(claims / years) ~ use", rows, family="quasipoisson", weights="years")
    premium = rate * severity("use")
    close([premium.evaluate().actual, premium.rebased().loading], [BOOK.cost.sum(), 1], 1e-7)
    found = premium.lift(rows.assign(own=premium.predict() * rows.years), against="own")
    close(found["other_rate"], found["expected_rate"])


def test_a_refund_or_a_claim_indicator_does_not_change_how_a_premium_in_force_is_read():
    premium = surefit.fit("I(claims > 0) ~ age", BOOK, family="binomial") * severity(
        where="cost > 0"
    )
    found = premium.lift(BOOK.assign(own=premium.predict()), against="own")
    close(found["other_rate"], found["expected_rate"])
    premium = frequency() * severity()
    for exposure, words in (1, "a rate"), (None, "each row's amount"):
        rows = BOOK.assign(own=premium.predict(exposure=exposure))
        rows.loc[:1, "own"] = 0, -5
        assert words in premium.lift(rows, against="own").attrs["notes"][-1]


def test_sampling_weights_give_the_populations_totals():
    rows = BOOK.assign(w=np.where(BOOK.claims, 1, 4.0))
    premium = frequency(rows=rows, weights=surefit.Sampling("w")) * severity()
    found = premium.rebased(4e6, rows).evaluate(rows)
    close([found.expected, found.exposure], [4e6, rows.w @ rows.years])


def test_drift_covers_the_severitys_variables_too():
    found = (frequency() * severity()).drift(BOOK.assign(power=BOOK.power + 50))
    assert list(found.index) == ["age", "use", "power"] and found["psi"].idxmax() == "power"


def test_a_tariff_that_has_the_risks_backwards_is_still_a_tariff():
    premium = frequency() * severity("1")
    note = premium.lift(BOOK.assign(old=1e4 * BOOK.age * BOOK.years), against="old").attrs["notes"]
    assert "each row's amount" in note[-1]
    rows = BOOK.assign(old=10 * BOOK.age)  # as a rate, it could as well be a score
    with pytest.raises(DataError, match="against_as"):
        premium.lift(rows, against="old")
    for kind in "rate", "score":
        found = premium.lift(rows, against="old", against_as=kind)
        assert f"taken for a {kind}" in found.attrs["notes"][-1]


@pytest.mark.parametrize("charged", [lambda x: x + x.mean() / 2, lambda x: x.clip(x.mean())])
def test_a_fee_or_a_minimum_leaves_an_amount_an_amount(charged):
    rows = BOOK.assign(years=np.where(BOOK.index % 9, BOOK.years, 0.003))
    premium = frequency() * severity("use")
    rows["charged"] = charged(premium.predict(rows))
    found = premium.lift(rows, against="charged")
    close(found["other_rate"] @ found["exposure"], rows.charged.sum())


def test_a_total_is_not_put_on_just_the_rows_that_have_a_premium():
    premium, rows = frequency() * severity(), BOOK.assign(age=BOOK.age.where(BOOK.index > 9))
    with pytest.raises(DataError, match="10 rows of the book"):
        premium.rebased(1e6, rows)
    close(np.nansum(premium.rebased(1e6, rows, unseen="nan").predict(rows)), 1e6)


@pytest.mark.parametrize("route", ["where", "streamed", "segment", "absorbed"])
def test_a_frequency_of_some_rows_is_paired_with_the_same_policies(route, tmp_path):
    rows, options = BOOK.assign(is_old=1 * (BOOK.age > 25)), {"where": "age > 25"}
    rows.to_csv(tmp_path / "book.csv", index=False)
    source = surefit.scan(tmp_path / "book.csv", 700) if route == "streamed" else rows
    own = frequency("age | town" if route == "absorbed" else "age", source, **options)
    if route == "segment":
        own = surefit.fit_by("is_old", "claims ~ age", rows, family="poisson", exposure="years")[1]
    premium, old = own * severity(), rows[rows.age > 25]
    close(premium.actual_vs_expected("town")["actual"], old.groupby("town").cost.sum())
    close(premium.evaluate().expected, premium.predict(old).sum())
    close(premium.rebased(1e6).predict(old).sum(), 1e6)


def test_a_double_lift_is_of_the_rows_that_both_models_score():
    found = frequency().lift(against=frequency("power"))
    close(found["actual"].sum(), BOOK.dropna(subset="power").claims.sum())
    assert "160 rows" in found.attrs["notes"][-1]


@pytest.mark.parametrize("weights", [[0.5, 0.75, 1], [1, 2, 3]])
@pytest.mark.parametrize("exposure", ["years", None])
def test_weights_on_a_count_weigh_the_amounts_paid_too(weights, exposure):
    rows = BOOK.assign(w=np.resize(weights, len(BOOK)))
    premium = frequency(rows=rows, weights="w", cov="model", exposure=exposure) * severity("use")
    found = premium.evaluate()
    close([found.actual, found.expected], [rows.w @ rows.cost, rows.w @ premium.predict(rows)])


@pytest.mark.parametrize("weights", [[0.5, 0.75, 1], [1, 2, 3]])
def test_a_severitys_weights_give_the_amounts_paid_only_if_they_are_the_claims(weights):
    rows = BOOK.assign(w=np.resize(weights, len(BOOK)) * BOOK.claims)
    premium = frequency(rows=rows) * severity("use", "mean_cost", rows, weights="w")
    with pytest.raises(DataError, match="not the numbers of claims"):
        premium.evaluate()
    close(premium.evaluate(paid="cost").actual, BOOK.cost.sum())
    capped = surefit.fit("minimum(claims, 2) ~ use", BOOK, family="poisson", exposure="years")
    close((capped * SEVERITIES["mean"]()).evaluate().actual, BOOK.cost.sum())


@pytest.mark.parametrize("terms", ["use", "use + excess", "use + offset(log(excess))"])
@pytest.mark.parametrize(
    ("response", "options"),
    [("cost", {"exposure": "claims"}), ("mean_cost", {"weights": "claims"})],
)
def test_a_severitys_fixed_relativity_is_in_the_table(terms, response, options, tmp_path):
    rows = BOOK.assign(excess=np.where(BOOK.town > 5, 0.7, 1))
    costs = severity("offset(log(excess))", response, rows, **options)
    premium = frequency(terms, rows) * costs
    premium.save(tmp_path / "premium.json")
    policy = {"use": "private", "excess": 0.7}
    for each in premium, surefit.load(tmp_path / "premium.json"):
        table = each.rating_table(at={"excess": [0.7, 1]})["relativity"]
        levels = table.index.get_level_values(-1).astype(str)
        product = table.iloc[0] * table[levels.isin(["private", "0.7"])].prod()
        close(product, premium.predict(policy, exposure=1)[0])


def test_an_exposure_that_was_written_as_an_offset_can_be_set():
    counts = surefit.fit("claims ~ age + use + offset(log(years))", BOOK, family="poisson")
    found = (counts * SEVERITIES["total"]()).predict(BOOK.drop(columns="years"), exposure=2)
    close(found, 2 * expected() / BOOK.years, 1e-7)


def test_the_chance_of_a_claim_under_cloglog_is_measured_against_the_years_at_risk():
    options = {"family": "binomial", "link": "cloglog", "exposure": "years"}
    premium = surefit.fit("I(claims > 0) ~ use", BOOK, **options) * severity(where="claims > 0")
    close(premium.actual_vs_expected("use")["exposure"], BOOK.groupby("use").years.sum())
    found = premium.lift(BOOK.assign(own=premium.predict() / BOOK.years), against="own")
    close(found["other_rate"], found["expected_rate"])
