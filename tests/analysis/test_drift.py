import json
import pickle

import numpy as np
import pandas as pd
import pytest
from support import close
from support.motor import book, frequency
from typer.testing import CliRunner

import surefit
from surefit.cli import app

BOOK = book()
TERMS = "age + cut(power, [80]) + use + lump(make, 100) + (1|town)"


def psi(before, after):
    before, after = (x.value_counts(normalize=True, dropna=False) for x in (before, after))
    before, after = (x.clip(1e-4) for x in before.align(after, fill_value=0))
    return ((after - before) * np.log(after / before)).sum()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    frequency(TERMS).save(path := tmp_path_factory.mktemp("drift") / "m.json")
    return path


def test_the_training_rows_have_not_drifted_though_some_were_incomplete(saved):
    found = surefit.load(saved).drift(BOOK)
    close(found[["psi", "out_of_range", "new_levels"]], 0, atol=1e-5)
    close(found["missing"], [0, 0.04, 0, 0, 0])
    assert found.attrs["prediction_psi"] < 1e-5


def test_each_kind_of_drift_is_measured(saved):
    new = book(2000, 1).drop(columns=["claims", "cost", "years"])
    new["age"] += 8
    new.loc[:99, "power"], new.loc[100:199, "power"], new.loc[:499, "use"] = 900, np.nan, "taxi"
    new.loc[:199, "town"] = 77
    found = surefit.load(saved).drift(new)
    close(found.loc["use", ["psi", "new_levels"]], [psi(BOOK.use, new.use), 0.25], 1e-3)
    close(found.loc["power", ["missing", "out_of_range"]], [new.power.isna().mean(), 0.05])
    close(found.loc["town", "new_levels"], 0.1)
    edges = [-np.inf, *np.quantile(BOOK.age, np.arange(1, 10) / 10, method="nearest"), np.inf]
    close(found.loc["age", "psi"], psi(pd.cut(BOOK.age, edges), pd.cut(new.age, edges)), 1e-2)
    assert found.loc["make", "psi"] < 0.02 < 0.1 < found.attrs["prediction_psi"]


@pytest.mark.parametrize("share", [0.03, 0.5, 0.97])
def test_a_flag_drifts_whichever_value_is_rare(share):
    rng = np.random.default_rng(0)
    rows, new = (pd.DataFrame({"x": 1 * (rng.random(4000) < p), "y": 1.0}) for p in (share, 0.25))
    found = surefit.fit("y ~ x", rows.assign(y=rng.normal(size=4000))).drift(new)
    close(found["psi"], psi(rows.x, new.x), 5e-3)


def test_weights_that_count_rows_and_conditions_shape_the_shares():
    rows = BOOK.assign(n=1 + 5 * (BOOK.use == "business"))
    fit = frequency("use", rows, weights=surefit.Frequency("n"), where="age < 40")
    young = rows[rows.age < 40]
    close(fit.drift(young.loc[young.index.repeat(young.n), ["use"]])["psi"], 0, atol=1e-6)


def test_large_data_is_sketched_when_it_is_fitted(tmp_path):
    rows = book(60_000).sort_values("age")
    rows.to_parquet(path := tmp_path / "rows.parquet")
    fit = frequency("age + use", surefit.scan(path, 7000))
    path.unlink()
    fit.save(tmp_path / "m.json")
    assert surefit.load(tmp_path / "m.json").drift(rows)["psi"].max() < 0.002


def test_neither_a_file_nor_a_pickle_gives_a_row_away(tmp_path):
    rows = BOOK.assign(
        make=BOOK.make.replace("f", "SECRET"), pay=np.linspace(1, 2, 4000) * 987.654321
    )
    fit = frequency("pay + lump(make, 100)", rows)
    fit.save(tmp_path / "m.json")
    sketch = json.loads((tmp_path / "m.json").read_text())["sketch"]["variables"]
    assert not {*sketch["pay"]["breaks"], *sketch["pay"]["bulk"]} & {*rows.pay}
    for held in (tmp_path / "m.json").read_bytes(), pickle.dumps([fit, surefit.table(fit)]):
        assert b"SECRET" not in held and rows.pay[7].tobytes() not in held


def test_a_matrix_or_an_older_file_needs_its_rows(tmp_path):
    x, y = BOOK[["age", "years"]].to_numpy(), BOOK.claims.to_numpy()
    fit = surefit.fit_arrays(x, y)
    assert fit.drift(x + np.array([20, 0]))["psi"].round(2).gt(0).tolist() == [True, False]
    fit.save(tmp_path / "m.json")
    with pytest.raises(surefit.DataError, match="without a sketch"):
        surefit.load(tmp_path / "m.json").drift(x)


def test_the_command(saved, tmp_path):
    BOOK.assign(use="taxi").to_csv(path := tmp_path / "new.csv", index=False)
    result = CliRunner().invoke(app, ["drift", str(saved), str(path), "--json"])
    assert json.loads(result.stdout)["variables"]["use"]["new_levels"] == 1


@pytest.mark.parametrize("size", [150, 3000])
def test_no_whole_income_is_in_the_file(size, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"pay": 10 * rng.lognormal(8, 0.6, size).round() + 3, "y": np.arange(size) % 2}
    )
    surefit.fit("y ~ pay", rows, family="binomial").save(tmp_path / "m.json")
    sketch = json.loads((tmp_path / "m.json").read_text())["sketch"]
    own = sketch["variables"]["pay"]
    assert not {*own["breaks"], *own["bulk"], sketch["base"]["pay"]} & {*rows.pay}


def test_a_fixed_relativity_is_watched_and_listed_without_the_rows(tmp_path):
    frequency("use", BOOK.assign(old=BOOK.age / 97), offset="old").save(tmp_path / "m.json")
    loaded = surefit.load(tmp_path / "m.json")
    listed = loaded.rating_table().loc["old", "relativity"]
    close(listed, np.exp(listed.index.astype(float)))
    assert loaded.drift(BOOK.assign(old=5))["out_of_range"]["old"] == 1


def test_a_constant_offset_needs_no_rows_either(tmp_path):
    rows = BOOK.assign(bad=BOOK.claims > 0, shift=-0.5)
    (fit := surefit.fit("bad ~ use", rows, family="binomial", offset="shift")).save(
        tmp_path / "m.json"
    )
    close(surefit.load(tmp_path / "m.json").rating_table()["points"], fit.rating_table()["points"])


def test_a_small_grouped_table_drifts_as_its_people_do():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(1, 7, 5000), "b": rng.integers(1, 5, 5000), "n": 1})
    rows["y"] = rng.binomial(1, 0.05 * rows.a)
    cells = rows.groupby(["a", "b"], as_index=False).sum()
    new = rows[rows.a <= 2]
    want = surefit.fit("y ~ a + b", rows, family="binomial").drift(new)["psi"]
    got = surefit.fit("y ~ a + b", cells, family="binomial", trials="n").drift(new)["psi"]
    assert want["a"] > 1
    close(got, want, 1e-6)
    shares = surefit.fit("I(y / n) ~ a + b", cells, family="binomial", weights="n")
    close(shares.drift(new)["psi"], want, 1e-6)
