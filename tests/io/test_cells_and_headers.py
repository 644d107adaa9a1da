"""Missing marks, headers and totals rows in text files."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, run

import surefit
from surefit import DataError


@pytest.fixture
def gappy(frame):
    return frame[["real", "x", "g"]].assign(g=frame.g.where(frame.k > 1))


def as_r_writes(frame, path):
    text = frame.to_csv(na_rep="NA", quoting=csv.QUOTE_NONNUMERIC, index_label="")
    path.write_text(text.replace('"NA"', "NA").replace("Namibia", "NA"))
    return path


USES = [
    ("real ~ g", {}),
    ("real ~ C(g, reference='b')", {}),
    ("real ~ I(g == 'a')", {}),
    ("I(g == 'a') ~ x", {"family": "binomial"}),
    ("g ~ x", {"family": "multinomial"}),
    ("real ~ x", {"cov": surefit.Cluster("g")}),
]


@pytest.mark.parametrize("block_rows", [None, 40])
@pytest.mark.parametrize(("formula", "options"), USES)
def test_missing_means_missing_however_the_column_is_used(
    formula, options, block_rows, gappy, tmp_path
):
    def fit(path, **reading):
        return surefit.fit(formula, surefit.scan(path, block_rows, **reading), **options)

    gappy.to_csv(bare := tmp_path / "bare.csv", na_rep="NA")
    want, kept = (surefit.fit(formula, x, **options) for x in (gappy.dropna(), gappy.fillna("NA")))
    for got in fit(as_r_writes(gappy, tmp_path / "r.csv")), fit(bare, missing="NA"):
        close(got.table(), want.table(), 1e-8)
        close(got.residuals(), want.residuals(), 1e-8)
    with pytest.raises(DataError, match="missing='NA'.*keep='NA'"):
        fit(bare)
    close(fit(bare, keep="NA").table(), kept.table(), 1e-8)
    for model, rows in (want, gappy), (kept, gappy.fillna("NA")):  # new rows follow the model
        close(model.predict(surefit.scan(bare, block_rows)), model.predict(rows), nan=True)


def test_a_quoted_na_is_not_a_bare_one(gappy, tmp_path):
    path = as_r_writes(gappy.replace("a", "Namibia"), tmp_path / "r.csv")
    fit = surefit.fit("real ~ g", surefit.scan(path, keep="NA"))
    close(fit.coef, smf.ols("real ~ g", gappy).fit().params)
    fit.save(tmp_path / "m.json")
    scored = list(csv.DictReader(run("predict", tmp_path / "m.json", path).stdout.splitlines()))
    assert [row["g"] for row in scored] == gappy.g.fillna("NA").replace("a", "NA").tolist()
    assert [not row["prediction"] for row in scored] == gappy.g.isna().tolist()


def test_a_numeric_mark_is_missing_in_any_spelling_and_format(frame, tmp_path):
    frame.loc[:9, "x"] = -999
    frame.to_csv(tmp_path / "a.csv"), frame.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert surefit.fit("real ~ x", surefit.scan(path, missing=-999)).nobs == 290


HEADERS = {
    "M,0.45,15\nF,0.53,9\nM,0.35,7\nI,0.33,7\n": False,
    "39, State-gov, 77516\n50, Private, 83311\n38, State-gov, 215646\n": False,
    "A11 6 A34 1169\nA12 48 A32 5951\nA14 12 A34 2096\n": False,
    "?,a,1\n2,b,5\n3,a,4\n": False,
    "2024-01-01,5\n2024-01-02,6\n2024-01-03,8\n": False,
    "p,x,s\ne,x,s\ne,b,y\np,x,y\n": False,
    "chevelle,18,8,307\nskylark,15,8,350\nrebel,16,8,304\n": False,
    "2001,1999\n2003,1998\n2002,1997\n": False,
    "class,shape,male\ne,x,male\ne,b,female\np,x,male\n": True,
    "town,2019,2020\na,5,6\nb,7,8\nc,1,3\n": True,
    "2019,2020\n5,6\n7,8\n1,3\n": True,
    "id,1,2\n1,5,6\n2,7,8\n3,1,3\n": True,
    "0,1,2\n0.5,1,2\n0.7,3,1\n0.1,2,2\n": None,
    ",0,1\n0,0.5,1\n1,0.7,3\n2,0.1,2\n": None,
    "subject,5,10,20\nAnn,1,12,3\nBo,7,2,40\nCy,3,3,3\n": None,
}


@pytest.mark.parametrize("text", HEADERS)
def test_a_header_is_told_from_data_or_asked_about(text, tmp_path):
    def is_header(**options):
        source = surefit.scan(tmp_path / "t", **options)
        rows = len(surefit.fit("y ~ 1", {"y": [1, 2]}).predict(source))
        return rows == text.count("\n") - 1

    (tmp_path / "t").write_text(text)
    assert is_header(header="yes") and not is_header(header=False)
    if HEADERS[text] is not None:
        assert is_header() == HEADERS[text]
        return
    with pytest.raises(DataError, match="could be names or data.*header='yes'"):
        is_header()


@pytest.mark.parametrize("seed", range(8))
def test_a_level_called_total_is_data(seed, frame, tmp_path):
    rows = frame.replace({"h": {"u": "Total", "v": "Partial"}}).sample(40, random_state=seed)
    rows[["h", "flag", "real"]].to_csv(tmp_path / "t.csv", index=False)
    assert surefit.fit("real ~ h + flag", surefit.scan(tmp_path / "t.csv", 7)).nobs == 40


def test_a_lone_total_can_be_kept(tmp_path):
    pd.DataFrame({"g": ["a", "b", "Total"], "y": [1, 2, 6]}).to_csv(path := tmp_path / "t.csv")
    refused = run("fit", path, "y ~ 1")
    assert refused.exit_code == 2 and "--keep Total" in refused.stderr
    assert json.loads(run("fit", path, "y ~ 1", "--keep", "Total", "--json").stdout)["nobs"] == 3


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounded_shares_are_taken_with_their_totals(decimals, frame):
    frame = frame.assign(share=np.round(frame.wins / frame.n, decimals))
    fit = surefit.fit("share ~ x", frame, family="logistic", weights="n")
    close(fit.se, surefit.fit("wins ~ x", frame, family="binomial", trials="n").se, 0.01)
    frame.loc[0, ["share", "n"]] = 0.5, 3
    with pytest.raises(DataError, match="whole count"):
        surefit.fit("share ~ x", frame, family="binomial", weights="n")
