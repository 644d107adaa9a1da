import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from support import close
from support.motor import book, frequency
from typer.testing import CliRunner

import surefit
from surefit import FormulaError
from surefit.cli import app

ROWS = book().assign(bad=lambda x: x.claims > 0, id=range(4000))
FORMULA = "bad ~ age + I(age**2) + fill(cut(power, [42, 120])) + use + C(town) + make"


@pytest.fixture(scope="module")
def fit():
    return surefit.fit(FORMULA, ROWS, family="binomial")


def test_points_add_up_to_the_scaled_odds(fit):
    chances = fit.predict()
    scale = {"base_score": 500, "base_odds": 10, "double_odds": 40}
    close(
        fit.predict(kind="points", **scale).sum(axis=1), 500 + 40 * np.log2((1 / chances - 1) / 10)
    )
    assert fit.predict(ROWS[:2].assign(age=np.nan), "points").isna().all(axis=None)


@pytest.mark.parametrize("whole_points", [False, True])
def test_they_are_the_rating_tables_points_even_where_its_base_moved(fit, whole_points, tmp_path):
    table = fit.rating_table(whole_points=whole_points)
    assert any("would have no exposure" in note for note in table.attrs["notes"])
    fit.save(tmp_path / "m.json")
    points = surefit.load(tmp_path / "m.json").predict(ROWS, "points", whole_points=whole_points)
    listed = table["points"]
    close(points["Base"], listed.iloc[0])
    close(points["age"] + points["I(age ** 2)"], ROWS.age.map(listed["age"]), 1e-9, 1e-9)
    for term, name in ("use", "use"), ("C(town)", "town"), ("make", "make"):
        close(points[term], ROWS[name].map(listed[name]), 1e-9, 1e-9)
    assert (points % 1 == 0).all(axis=None) == whole_points


def test_reasons_are_the_variables_furthest_above_their_mean(fit):
    terms = fit.predict(kind="terms").drop(columns="Intercept")
    terms["age"] += terms.pop("I(age ** 2)")
    terms.columns = ["age", "power", "use", "town", "make"]
    costs = (terms - terms.mean())[:300]
    want = [[*row[row > 0].nlargest(3).index, "", "", ""][:3] for _, row in costs.iterrows()]
    assert fit.reasons(ROWS[:300], 3).fillna("").to_numpy().tolist() == want


def test_reasons_do_not_depend_on_units_references_or_exposure():
    first = frequency("age + use").reasons(ROWS[:200].drop(columns="years"))
    second = frequency('I(100 - age / 12) + C(use, reference="private")').reasons(ROWS[:200])
    assert first.equals(second)


def rows_of(dialect, query, rows):
    if dialect == "duckdb":
        return duckdb.connect().register("new rows", rows).execute(query).df()
    if dialect == "sqlite":
        rows.to_sql("new rows", connection := sqlite3.connect(":memory:"))
        return pd.read_sql(query, connection)
    if not (address := os.environ.get("SUREFIT_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server")
    with psycopg.connect(address) as connection:
        kinds = ", ".join(f'"{x}" {"TEXT" if x in ("use", "make") else "FLOAT8"}' for x in rows)
        connection.execute(f'CREATE TEMP TABLE "new rows" ({kinds})')
        values = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
        marks = ", ".join(["%s"] * rows.shape[1])
        connection.cursor().executemany(f'INSERT INTO "new rows" VALUES ({marks})', values)
        found = connection.execute(query)
        return pd.DataFrame(found.fetchall(), columns=[x.name for x in found.description])


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_queries_give_the_same(fit, dialect):
    rows = ROWS[:80].drop(columns="bad")
    rows.loc[3, "use"], rows.loc[5, "age"] = "new", np.nan

    def run(kind, **options):
        query = fit.to_query(kind, "new rows", dialect, keys="id", **options)
        return rows_of(dialect, query, rows).set_index("id").sort_index()

    close(run("terms").astype(float), fit.predict(rows, "terms", unseen="nan"), 1e-12, nan=True)
    points = fit.predict(rows, "points", unseen="nan", whole_points=True)
    points["score"] = points.sum(axis=1, skipna=False)
    close(run("points", whole_points=True).astype(float), points, 0, nan=True)
    labels = {"age": "Driver's age"}
    found, want = run("reasons", labels=labels), fit.reasons(rows, unseen="nan", labels=labels)
    assert found.fillna("").to_numpy().tolist() == want.fillna("").to_numpy().tolist()


def test_the_command(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit.save("m.json")
    ROWS[:50].to_csv("new.csv", index=False)
    for words in "points --whole-points --output p.csv", "reasons --top 2 --output r.csv":
        result = CliRunner().invoke(app, f"predict m.json new.csv --kind {words}".split())
        assert result.exit_code == 0 and "no prediction" not in result.output
    close(
        pd.read_csv("p.csv").score, fit.predict(ROWS[:50], "points", whole_points=True).sum(axis=1)
    )
    want = fit.reasons(ROWS[:50], 2).fillna("")
    assert pd.read_csv("r.csv").reason_2.fillna("").tolist() == want.reason_2.tolist()
    query = CliRunner().invoke(app, ["sql", "m.json", "--kind", "reasons", "--table", "t"]).stdout
    assert query.strip() == fit.to_query("reasons", "t")


def test_points_need_log_odds():
    with pytest.raises(FormulaError, match="logit link"):
        frequency().predict(ROWS, "points")
    with pytest.raises(FormulaError, match="goes with"):
        frequency().predict(ROWS, whole_points=True)


def test_the_reasons_of_an_interaction_do_not_depend_on_its_coding(frame):
    def reasons(reference, rows):
        formula = f"flag ~ z + C(g, reference='{reference}') * x + h * x"
        return surefit.fit(formula, rows, family="binomial").reasons(rows, top=2)

    found = reasons("a", frame)
    assert found.equals(reasons("c", frame.assign(x=frame.x + 3)))
    assert set(found.stack().dropna()) == {
        "z",
        "g \N{MULTIPLICATION SIGN} x \N{MULTIPLICATION SIGN} h",
    }


def test_a_scorecard_names_an_event_that_is_a_word(frame):
    frame["status"] = np.where(frame.flag, "bad", "good")
    fit = surefit.fit("status ~ g", frame, family="binomial")
    for table in fit.rating_table(), fit.weights_of_evidence():
        assert table.attrs["notes"][0] == "Outcome: status = good."


@pytest.mark.filterwarnings("error")
def test_the_query_of_a_polynomial_gives_no_warning(frame):
    assert "SELECT" in surefit.fit("real ~ poly(x, 2)", frame).to_query("terms", "t")
