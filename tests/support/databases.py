"""Real databases to run SQL in. PostgreSQL's address is in SUREFIT_TEST_POSTGRES."""

import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest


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
        kinds["M"] = "TEXT" if dialect == "sqlite" else "TIMESTAMP"
        types = {
            n: "REAL" if x == "float32" else kinds.get(x.kind, "TEXT")
            for n, x in frame.dtypes.items()
        }
        columns = [f'"{n.replace(chr(34), chr(34) * 2)}" {kind}' for n, kind in types.items()]
        cursor, marks = connection.cursor(), ["%s" if dialect == "postgres" else "?"] * len(columns)
        cursor.execute(f"CREATE TEMP TABLE t ({', '.join(columns)})")
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        rows = [[str(x) if isinstance(x, pd.Timestamp) else x for x in row] for row in rows]
        tuples = ", ".join([f"({', '.join(marks)})"] * len(rows))
        cursor.execute(f"INSERT INTO t VALUES {tuples}", [x for row in rows for x in row])
        values = cursor.execute(f"SELECT {expression} FROM t ORDER BY position").fetchall()
        cursor.execute("DROP TABLE t")
        assert not any(x != x for row in values for x in row), "NaN in place of NULL"
        table = np.array(values, float)
        return table[:, 0] if table.shape[1] == 1 else table

    yield dialect, run
    connection.close()
