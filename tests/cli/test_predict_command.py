import csv
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import close, mixed, run

import surefit
from surefit.io import files


@pytest.fixture
def fit(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "SMALL_BATCH", 2000)
    frame.to_csv("data.csv", index=False)
    assert not run(
        "fit", "data.csv", "h ~ x + g", "--family", "binomial", "--save", "m.json"
    ).stderr
    return surefit.fit("h ~ x + g", frame, family="binomial")


def test_columns_stay_as_they_were_but_formulas_stay_text(fit):
    cells = [
        "007",
        "1.50",
        " pad ",
        "-5",
        "-1,5",
        "-",
        "a\rb",
        'q"',
        "=1+1",
        "+A1",
        "@x",
        "-2+3",
        " =1",
    ]
    rows = [["=h", "x", "g", "prediction"], *([cell, "0.50", "a", ""] for cell in cells)]
    rows[1][1] = ""
    with open("new.csv", "w", newline="") as stream:
        csv.writer(stream, quoting=csv.QUOTE_ALL).writerows(rows)
    run("predict", "m.json", "new.csv", "--output", "out.csv")
    with open("out.csv", newline="") as stream:
        head, *got = csv.reader(stream)
    assert head == ["'=h", "x", "g", "prediction", "prediction_2"]
    assert [row[0] for row in got] == cells[:8] + ["'" + cell for cell in cells[8:]]
    assert got[0][4] == "" and got[1][1] == "0.50"
    close(float(got[1][4]), fit.predict({"x": 0.5, "g": "a"})[0])
    run("predict", "m.json", "new.csv", "--output", "out.parquet")
    assert pd.read_parquet("out.parquet")["=h"].tolist() == cells


def test_parquet_keeps_its_types_and_gains_intervals(fit, frame):
    frame = frame.assign(day=pd.Timestamp("2024-01-05"), g=frame.g.astype("category"))
    frame.to_parquet("new.parquet")
    run(
        "predict",
        "m.json",
        "new.parquet",
        "--interval",
        "confidence",
        "--level",
        0.8,
        "--output",
        "o.parquet",
    )
    got = pd.read_parquet("o.parquet")
    assert got[list(frame)].equals(pd.read_parquet("new.parquet"))
    close(
        got[["prediction", "lower", "upper"]], fit.predict(frame, interval="confidence", level=0.8)
    )


def test_standard_input_to_standard_output(fit, frame):
    done = run(
        "predict", "m.json", "-", "--kind", "class", input=frame.to_csv(sep=";", decimal=",")
    )
    assert (
        pd.read_csv(io.StringIO(done.stdout)).prediction.tolist()
        == fit.predict(kind="class").tolist()
    )
    assert run("predict", "m.json", "-", input="x,g\n").stdout == "x,g,prediction\n"
    assert "Rows:    300" in run("fit", "-", "real ~ x", input=frame.to_csv()).stdout


def test_unseen_levels_are_counted_over_the_whole_file(fit, frame, tmp_path):
    frame.loc[[5, 299], "g"] = ["q", "r"]
    frame.to_csv("new.csv", index=False)
    done = run("predict", "m.json", "new.csv", "--output", "out.csv")
    assert done.exit_code == 2 and "2 rows: 'q', 'r', first in line 7" in done.stderr
    assert len(list(tmp_path.iterdir())) == 3
    lenient = pd.read_csv(
        io.StringIO(run("predict", "m.json", "new.csv", "--unseen", "nan").stdout)
    )
    assert np.flatnonzero(lenient.prediction.isna()).tolist() == [5, 299]


@pytest.mark.parametrize(
    "words",
    [
        "predict m.json data.csv --output ./data.csv",
        "predict m.json data.csv --output m.json",
        "fit data.csv real~x --save data.csv",
    ],
)
def test_no_output_overwrites_an_input(words, fit):
    done = run(*words.split())
    assert done.exit_code == 2 and "is an input" in done.stderr


def test_memory_does_not_grow_with_the_file(fit):
    peaks = []
    for rows in 5_000, 20_000:
        mixed(rows).to_csv("new.csv")
        tracemalloc.start()
        assert not run("predict", "m.json", "new.csv", "--output", "out.csv").exit_code
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_sql(fit):
    assert run("sql", "m.json", "--dialect", "sqlite").stdout == fit.to_sql("sqlite") + "\n"
    assert "did you mean 'postgres'" in run("sql", "m.json", "--dialect", "postgress").stderr


def test_rows_scored_as_the_reference_are_counted(fit, frame):
    frame.loc[[5, 299], "g"] = ["q", "r"]
    frame.to_csv("new.csv", index=False)
    done = run("predict", "m.json", "new.csv", "--unseen", "reference")
    assert "2 rows" in done.stderr
    want = fit.predict(frame.replace({"g": {"q": "a", "r": "a"}}))
    close(pd.read_csv(io.StringIO(done.stdout)).prediction, want)


def test_a_rate_needs_no_exposure_column(fit, frame):
    run(
        "fit", "data.csv", "count ~ 1", "--family", "poisson", "--exposure", "z", "--save", "p.json"
    )
    frame[["x"]].to_csv("new.csv", index=False)
    done = run("predict", "p.json", "new.csv", "--exposure", 1)
    close(pd.read_csv(io.StringIO(done.stdout)).prediction, frame["count"].sum() / frame.z.sum())
