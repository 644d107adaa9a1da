import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy
from support import close

import surefit
from surefit import FormulaError


def loans(seed=0, rows=5000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.integers(0, 10, rows), "z": rng.normal(size=rows)})
    frame["y"] = rng.binomial(1, expit(-2 + 0.25 * frame.x + 0.8 * (frame.x == 3)))
    return frame


def breaks_of(fit):
    states = fit._fitted.model.spec.design.states.values()
    return next(list(x.breaks) for x in states if hasattr(x, "breaks"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("monotone", "charge"), [(None, 8), ("up", 4), (True, 4)])
def test_the_bands_are_the_best_of_all_that_are_allowed(seed, monotone, charge):
    rows = loans(seed)
    totals = rows.groupby("x").y.agg(["size", "sum"]).to_numpy()

    def cost(breaks):
        n, events = np.add.reduceat(totals, [0, *(k + 1 for k in breaks)]).T
        if n.min() < 600 or (monotone and (np.diff(events / n) <= 0).any()):
            return np.inf
        deviance = -2 * (xlogy(events, events / n) + xlogy(n - events, 1 - events / n)).sum()
        return deviance + (8 + charge * (len(breaks) - 1) if breaks else 0)

    every = (x for k in range(9) for x in itertools.combinations(range(9), k))
    formula = f"y ~ cut(x, auto=True, monotone={monotone!r}, least=0.12)"
    assert breaks_of(surefit.fit(formula, rows, family="binomial")) == list(min(every, key=cost))


def test_order_repeats_trials_and_parts_change_nothing(tmp_path):
    rows, formula = loans(), "y ~ cut(x, auto=True)"
    rows.to_parquet(tmp_path / "rows.parquet")
    cells = rows[["x", "y"]].value_counts().reset_index()
    fits = [
        surefit.fit(formula, data, family="binomial", **options)
        for data, options in [
            (rows, {}),
            (rows[::-1], {}),
            (surefit.scan(tmp_path / "rows.parquet", 700), {}),
            (cells, {"weights": surefit.Frequency("count")}),
            (rows.groupby("x").y.agg(y="sum", n="size").reset_index(), {"trials": "n"}),
        ]
    ]
    assert len({tuple(breaks_of(fit)) for fit in fits}) == 1 < len(breaks_of(fits[0]))


def test_a_rate_is_banded_over_its_exposure_and_an_amount_in_any_unit():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(0, 100, 20_000)})
    rows["years"] = np.where(rows.x > 70, 0.2, 1)
    rows["n"] = rng.poisson(rows.years * np.where(rows.x > 30, 0.6, 0.3))
    found = breaks_of(
        surefit.fit("n ~ cut(x, auto=True)", rows, family="poisson", exposure="years")
    )
    assert found == [pytest.approx(30, abs=1.5)]
    rows["y"] = (rows.x > 30) + rng.normal(size=20_000)
    each = [breaks_of(surefit.fit(f"I(y * {k}) ~ cut(x, auto=True)", rows)) for k in (1e-6, 1e6)]
    assert each[0] == each[1] and pytest.approx(30, abs=1.5) in each[0]


def test_noise_mostly_gets_one_band_and_says_so():
    fits = [
        surefit.fit("y ~ cut(z, auto=True)", loans(k, 1000), family="binomial") for k in range(20)
    ]
    flat = [fit for fit in fits if not breaks_of(fit)]
    assert len(flat) >= 13 and "No bands were found" in str(flat[0])
    close(flat[0].predict({"z": [-9, 9]}), expit(flat[0].coef.iloc[0]))


def test_no_route_gives_chosen_bands_a_p_value(tmp_path):
    rows = loans()
    surefit.fit("y ~ cut(x, auto=True) + z", rows, family="binomial").save(tmp_path / "m.json")
    fit = surefit.load(tmp_path / "m.json")
    for table in fit.table(), fit.anova(data=rows), fit.marginal_effects(data=rows):
        assert list(table["p_value"].dropna().index.drop("Intercept", errors="ignore")) == ["z"]
    assert fit.contrasts("x", data=rows)["p_value"].isna().all()
    with pytest.raises(FormulaError, match="chose the bands"):
        fit.wald_test(f"{fit.coef.index[1]} = 0")
    pair = [surefit.fit(f"y ~ z{x}", rows, family="binomial") for x in ("", "+ cut(x, auto=True)")]
    assert surefit.compare(*pair)["p_value"].isna().all()
    assert np.isnan(surefit.fit("y ~ cut(x, auto=True)", rows).f_p_value)


def test_weights_of_evidence_are_minus_the_log_odds_against_the_average():
    rows = loans().assign(x=lambda x: x.x.where(x.index % 10 > 0))
    fit = surefit.fit("y ~ fill(cut(x, auto=True, monotone='up'))", rows, family="binomial")
    bands = pd.cut(rows.x, [-1, *breaks_of(fit), 10], labels=False).fillna(99)
    shares = pd.crosstab(bands, rows.y, normalize="columns")
    woe, table = np.log(shares[0] / shares[1]), fit.weights_of_evidence()
    close(table["woe"], woe)
    close(table.attrs["information_values"]["x"], (shares[0] - shares[1]) @ woe)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("[1], auto=True", "or auto=True"),
        ("quantiles=3, monotone='up'", "go with auto=True"),
        ("auto=True, monotone='rising'", "monotone= takes"),
        ("auto=True, least=0", "least= takes"),
    ],
)
def test_a_wrong_call_says_what_to_write(call, words):
    with pytest.raises(FormulaError, match=words):
        surefit.fit(f"y ~ cut(x, {call})", loans())


def test_another_factor_of_grouped_rows_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.integers(0, 30, 60_000), "grade": rng.integers(0, 4, 60_000)})
    rows["y"] = rng.binomial(1, expit(-3 + 0.03 * rows.x + rows.grade))
    cells = rows.groupby(["x", "grade"]).y.agg(y="sum", n="size").reset_index()
    each = ((rows, None), (cells, "n"))
    fits = [surefit.fit("y ~ cut(x, auto=True)", x, family="binomial", trials=n) for x, n in each]
    assert breaks_of(fits[0]) == breaks_of(fits[1]) and len(breaks_of(fits[0])) > 2


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_what_an_offset_explains_makes_no_bands(family):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.integers(0, 20, 30_000)}).assign(old=lambda x: -3 + x.x / 10)
    eta = rows.old + 0.7 * (rows.x > 4)
    rows["y"] = rng.binomial(1, expit(eta)) if family == "binomial" else rng.normal(eta)
    found = breaks_of(surefit.fit("y ~ cut(x, auto=True) + offset(old)", rows, family=family))
    # Events are compared with the offset's as a ratio, which one odds ratio does not keep constant.
    assert found[0] == 4 and len(found) <= 1 + (family == "binomial")


def test_the_weights_of_a_share_are_its_trials():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.integers(0, 30, 1500), "g": rng.integers(0, 3, 1500), "n": 1})
    rows["y"] = rng.logistic(size=1500) < 0.7 * (rows.x > 14) + 1.5 * rows.g - 2
    cells = rows.groupby(["x", "g"], as_index=False).sum()
    want = surefit.fit("y ~ cut(x, auto=True)", rows, family="binomial").coef
    got = surefit.fit("I(y / n) ~ cut(x, auto=True)", cells, family="binomial", weights="n").coef
    assert len(want) > 1 and list(got.index) == list(want.index)
    close(got, want, 1e-6)
