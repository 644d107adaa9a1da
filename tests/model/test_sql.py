"""The SQL is run in real databases. PostgreSQL's address is in SUREFIT_TEST_POSTGRES."""

import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from scipy import special
from support import close, models

import surefit
from surefit.formula.functions import ELEMENTWISE
from surefit.model.sql.dialect import Dialect


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    dialect, address = request.param, os.environ.get("SUREFIT_TEST_POSTGRES")
    if dialect == "postgres" and not address:
        pytest.skip("needs a PostgreSQL server")
    connect = {"duckdb": duckdb.connect, "sqlite": sqlite3.connect, "postgres": psycopg.connect}
    connection = connect[dialect](address if dialect == "postgres" else ":memory:")

    def run(expression, frame):
        frame = frame.assign(position=range(len(frame)))
        kinds = {"f": "DOUBLE PRECISION", "i": "INTEGER", "b": "BOOLEAN"}
        columns = [
            f'"{n.replace(chr(34), chr(34) * 2)}" {kinds.get(frame[n].dtype.kind, "TEXT")}'
            for n in frame
        ]
        cursor, marks = connection.cursor(), ["%s" if dialect == "postgres" else "?"] * len(columns)
        cursor.execute(f"CREATE TEMP TABLE t ({', '.join(columns)})")
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        cursor.executemany(f"INSERT INTO t VALUES ({', '.join(marks)})", rows)
        values = cursor.execute(f"SELECT {expression} FROM t ORDER BY position").fetchall()
        cursor.execute("DROP TABLE t")
        assert not any(x != x for row in values for x in row), "NaN in place of NULL"
        table = np.array(values, float)
        return table[:, 0] if table.shape[1] == 1 else table

    yield dialect, run
    connection.close()


def assert_reproduces(fit, frame, database):
    dialect, run = database
    close(run(fit.to_sql(dialect), frame), fit.predict(frame, unseen="nan"), 1e-10)


@pytest.mark.parametrize("name", models.MODELS)
def test_it_reproduces_predict(name, database):
    assert_reproduces(models.fitted(name), models.new_rows(), database)


ARGUMENTS = {1: "z / 4", 2: "z, x", 3: "x > 0, z, 2.5"}
TERMS = [f"{name}({ARGUMENTS[size]})" for name, (_, size) in ELEMENTWISE.items()]
TERMS += [
    "I(k / n)",
    "I(-x % 2)",
    "I(n // -3)",
    "I(x ** 3)",
    "I(z ** -2)",
    "I(~(x > 0) | (k == 2))",
]
TERMS += [
    "I(k // 0.1)",
    "I(1 < z < 2)",
    "I(k in [1, 3])",
    "I(x - -1)",
    "log1p(z * 1e-9)",
    "expm1(z * 1e-9)",
]


def test_every_function_and_operator(database):
    new = models.new_rows()[["x", "z", "k", "n"]][:20]
    new.loc[16:17, "z"], new.loc[18, "n"] = [-8.0, 0.0], 0  # where some are not defined
    for term in TERMS:
        assert_reproduces(surefit.fit(f"real ~ 0 + {term}", models.data()), new, database)


def test_levels_are_tidied_as_predict_does(database):
    data = pd.DataFrame(
        {
            "y": range(6),
            "g": ["a\xa0b", "c\t", "d\u3000"] * 2,
            "day": pd.to_datetime(["2024-01-01", "2024-01-02"] * 3),
        }
    )
    (dialect, run), fit = database, surefit.fit("y ~ g + C(day)", data)
    close(run(fit.to_sql(dialect), data.assign(day=data.day.map(str))), fit.predict())


def test_the_normal_distribution_far_into_its_tails(database):
    (dialect, run), eta = database, np.linspace(-37, 9, 200)
    close(run(Dialect(dialect).normal_cdf("x"), pd.DataFrame({"x": eta})), special.ndtr(eta), 1e-11)


def test_extreme_rows_do_not_abort_the_query(database):
    dialect, run = database
    for name in "firth", "probit", "cloglog":
        new = pd.DataFrame({"x": [-1e6, 1e6], "g": "a"})
        fit = models.fitted(name)
        close(run(fit.to_sql(dialect), new), fit.predict(new), 0, 1e-300)


def test_a_wide_model_and_an_empty_cell(database, frame):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.integers(0, 9, (1300, 1101))).add_prefix("v")
    assert_reproduces(surefit.fit("v0 ~ .", wide), wide[:2], database)
    fit = surefit.fit("real ~ g * h", frame[(frame.g != "a") | (frame.h != "v")])
    assert_reproduces(fit, frame[:30], database)


def test_sqlite_does_not_turn_text_or_a_missing_column_into_zero(frame):
    fit, connection = surefit.fit("real ~ x", frame), sqlite3.connect(":memory:")
    query = f"SELECT {fit.to_sql('sqlite')} FROM "
    got = connection.execute(query + "(SELECT '' AS x UNION ALL SELECT '1.5')").fetchall()
    assert got == [(None,), (pytest.approx(fit.predict({"x": 1.5})[0]),)]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        connection.execute(query + "(SELECT 1 AS z)")
