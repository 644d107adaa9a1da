"""The SQL in PostgreSQL databases of several encodings, made on SUREFIT_TEST_POSTGRES's server."""

import os
import secrets
import unicodedata

import numpy as np
import pandas as pd
import psycopg
import pytest
from support import close

import surefit

ADDRESS = os.environ.get("SUREFIT_TEST_POSTGRES")
pytestmark = pytest.mark.skipif(not ADDRESS, reason="needs a PostgreSQL server")

CASES = [  # the database's encoding, the client's, some letters, and a space that it has
    ("UTF8", "UTF8", "é你\x85€\uff21😀", "\u3000"),
    ("LATIN1", "UTF8", "éàÂ\x85ÿ", "\xa0"),
    ("WIN1252", "UTF8", "é€…šà", "\xa0"),
    ("WIN866", "UTF8", "аЁЕяё", "\xa0"),
    ("EUC_CN", "UTF8", "啊一座阿中", "\u3000"),
    ("EUC_KR", "UTF8", "가나힘中남", "\u3000"),
    ("EUC_JP", "UTF8", "がパ亜一ア", "\u3000"),
    ("SQL_ASCII", "UTF8", "à你\x85…é", "\u3000"),
    ("SQL_ASCII", "GBK", "啊一座阿中", "\t"),
]


@pytest.fixture
def connect():
    name = f"surefit_{secrets.token_hex(4)}"
    with psycopg.connect(ADDRESS, autocommit=True) as server:

        def to_new_database(encoding, client):
            server.execute(
                f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
            )
            # SQL_ASCII stores the client's bytes as they are.
            sent = "SQL_ASCII" if encoding == "SQL_ASCII" else client
            return psycopg.connect(ADDRESS, dbname=name, client_encoding=sent)

        yield to_new_database
        server.execute(f"DROP DATABASE IF EXISTS {name}")


@pytest.mark.parametrize(("encoding", "client", "letters", "space"), CASES)
def test_any_encoding_that_holds_the_levels_scores_them(encoding, client, letters, space, connect):
    few = [
        "a",
        "a b",
        'q"\\',
        "L*\tb",
        *(f"{k}{x}".replace("\x85", "\x85a") for k, x in enumerate(letters)),
    ]
    many = few + [f"{letters[k % 5]}n{k}".replace("\x85", "a\x85") for k in range(110)]
    name = f"g{letters[0]}"
    rows = pd.DataFrame({name: many * 2, "y": np.random.default_rng(0).normal(size=2 * len(many))})
    new = [*many, *(space + x + space for x in few), "new", "", None]
    new += ["a\xa0b"] * (space == "\xa0")
    if client == "UTF8" and encoding in ("UTF8", "SQL_ASCII"):
        new += [unicodedata.normalize("NFD", x) for x in few]
    with connect(encoding, client) as database:
        database.execute(f'CREATE TABLE t (k INTEGER, "{name}" TEXT)'.encode(client))
        values = ", ".join(
            f"({k}, {f'$${x}$$' if x is not None else 'NULL'})" for k, x in enumerate(new)
        )
        database.execute(f"INSERT INTO t VALUES {values}".encode(client))
        for levels, term in (few, name), (many, name), (few, f"fill({name})"):
            fit = surefit.fit(f"y ~ {term}", rows[rows[name].isin(levels)])
            query = f"SELECT {fit.to_sql('postgres', all_levels=True)} FROM t ORDER BY k"
            got = np.array(database.execute(query.encode(client)).fetchall(), float)[:, 0]
            close(got, fit.predict({name: new}, unseen="nan"), 1e-10, nan=True)


def test_a_model_of_text_can_define_a_generated_column(frame):
    fit = surefit.fit("real ~ g", frame)
    with psycopg.connect(ADDRESS) as database:
        column = f"p DOUBLE PRECISION GENERATED ALWAYS AS ({fit.to_sql('postgres')}) STORED"
        database.execute(f"CREATE TEMP TABLE t (g TEXT, {column})")
        (got,) = database.execute("INSERT INTO t VALUES (' b') RETURNING p").fetchone()
    close(got, frame.real[frame.g == "b"].mean())
