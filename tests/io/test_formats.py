"""The formats that colleagues send."""

import bz2
import gzip
import io
import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from support import close, run

import surefit
from surefit import DataError

LABELS = {1: "none", 2: "school", 3: "college", 4: "advanced"}


def labelled(kind, frame, path, labels=LABELS):
    """Write k with its labels, and with a missing code in the first ten rows."""
    rows = frame[["real", "x", "k", "g"]].astype({"k": object})
    if kind == "dta":
        rows.loc[:9, "k"] = "a"
        pyreadstat.write_dta(
            rows, path, variable_value_labels={"k": labels}, missing_user_values={"k": ["a"]}
        )
    else:
        rows.loc[:9, "k"] = 99
        options = {
            "variable_value_labels": {"k": labels | {99: "refused"}},
            "missing_ranges": {"k": [99]},
        }
        pyreadstat.write_sav(rows.astype({"k": float}), path, compress=kind == "zsav", **options)
    return path


@pytest.mark.parametrize("block_rows", [None, 3])
@pytest.mark.parametrize("kind", ["dta", "sav", "zsav"])
def test_value_labels_are_levels_and_missing_codes_are_missing(kind, block_rows, frame, tmp_path):
    source = surefit.scan(labelled(kind, frame[:60], str(tmp_path / "data")), block_rows)
    fit = surefit.fit("real ~ K + g + I(K > 2):x", source)
    want = smf.ols("real ~ C(k) + g + I(1 * (k > 2)):x", frame[10:60]).fit()
    assert list(fit.coef.index[1:4]) == ["K[T.school]", "K[T.college]", "K[T.advanced]"]
    close(fit.coef, want.params)
    close(fit.predict(source)[10:], want.fittedvalues)
    close(surefit.fit("I(+k) ~ x", source).coef, smf.ols("k ~ x", frame[10:60]).fit().params)


def test_labels_for_only_some_values_leave_the_type_open(frame, tmp_path):
    path = labelled("sav", frame, str(tmp_path / "data"), {4: "do not know"})
    with pytest.raises(DataError, match=r"(?s)do not know' for 4"):
        surefit.fit("real ~ k", path)
    assert surefit.fit("real ~ C(k)", path).coef.index[-1] == "C(k)[T.do not know]"
    rest = frame[10:].query("k < 4")
    close(
        surefit.fit("real ~ k", surefit.scan(path, missing=4)).coef,
        smf.ols("real ~ k", rest).fit().params,
    )


WRITERS = {
    "old stata": lambda rows, path: rows.to_stata(path, version=114, write_index=False),
    "sas transport": lambda rows, path: pyreadstat.write_xport(rows.astype({"g": str}), str(path)),
    "feather": lambda rows, path: rows.to_feather(path),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_typed_file_fits_scores_and_is_refused_when_cut(kind, frame, tmp_path):
    rows = frame[["real", "x", "g"]].astype({"g": "category"})
    WRITERS[kind](rows, path := tmp_path / "data")
    want = smf.ols("real ~ x + g", frame).fit()
    assert not run("fit", path, "real ~ .", "--save", tmp_path / "m.json").exit_code
    scored = pd.read_csv(io.StringIO(run("predict", tmp_path / "m.json", path).stdout))
    close(scored.prediction, want.fittedvalues)
    assert scored.g.tolist() == frame.g.tolist()
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(DataError, match="Cannot read"):
        surefit.fit("real ~ .", path)


@pytest.mark.parametrize("block_rows", [None, 50])
@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_categories_stay_declared_and_the_index_stays_out(write, block_rows, frame, tmp_path):
    rows = frame[["real", "k", "g", "z"]].astype(
        {"k": "category", "g": pd.CategoricalDtype([*"cab"])}
    )
    getattr(rows.set_index("z"), write)(tmp_path / "data")
    fit = surefit.fit("real ~ .", surefit.scan(tmp_path / "data", block_rows))
    want = smf.ols("real ~ k + g", rows).fit().params
    assert list(fit.coef.index) == list(want.index)
    close(fit.coef, want)


@pytest.mark.parametrize("block_rows", [None, 300])
@pytest.mark.parametrize("below", ["", "*/*/*.parquet", "**/*"])
def test_a_folder_of_parquet_has_its_partition_columns(
    below, block_rows, frame, tmp_path, monkeypatch
):
    monkeypatch.setattr("surefit.io.fileset.SCANNED_IN_MEMORY", 0)
    rows = frame[["real", "x", "k", "g"]].replace({"g": {"a": "北 京/a=b", "c": None}})
    rows.to_parquet(folder := tmp_path / "run=1", partition_cols=["k", "g"])
    (folder / "_SUCCESS").touch()
    fit = surefit.fit("real ~ .", surefit.scan(folder / below, block_rows))
    want = smf.ols("real ~ x + k + g", rows).fit().params
    close(fit.coef[want.index], want)
    assert len(fit.coef) == len(want) and len(surefit.fit("x ~ 1", rows).predict(folder)) == 300


def test_merged_cells_hold_their_value(tmp_path):
    sheet = openpyxl.Workbook().active
    rows = [["Trial"], ["site", "Sizes"], [None, "y", "before", "after"]]
    rows += [["north", 1, 5], [None, 3, 1, 2], [None, 2, 4, 1], ["south", 7, 3, 3], [None, 9, 2, 8]]
    for row in [*rows, ["Source: made up"]]:
        sheet.append(row)
    for cells in "A1:D1", "A2:A3", "B2:D2", "A4:A6", "A7:A8", "C4:D4", "A9:D9":
        sheet.merge_cells(cells)
    sheet.parent.save(tmp_path / "t.xlsx")
    clean = {"y": [1, 3, 2, 7, 9], "site": ["north"] * 3 + ["south"] * 2, "after": [5, 2, 1, 3, 8]}
    close(
        surefit.fit("y ~ site + after", tmp_path / "t.xlsx").coef,
        smf.ols("y ~ site + after", clean).fit().params,
    )


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "y\n1\n")
    return stream.getvalue()


FOREIGN = {
    "an RDS file": gzip.compress(b"X\n\0\0\0\3\0\4\2\2"),
    "an RData file": gzip.compress(b"RDX3\nX\n\0\0\0\3"),
    "bzip2": bz2.compress(b"y\n1\n"),
    "a Python pickle": pickle.dumps({"y": [1]}),
    "a zip archive": zipped(),
    "JSON": b'[{"y": 1}, {"y": 2}]',
    "a binary file": np.arange(500.0).tobytes(),
}


@pytest.mark.parametrize("what", FOREIGN)
def test_any_other_file_is_called_what_it_is(what, tmp_path):
    (tmp_path / "data.csv").write_bytes(FOREIGN[what])
    with pytest.raises(DataError, match=what):
        surefit.fit("y ~ 1", tmp_path / "data.csv")


@pytest.mark.parametrize("block_rows", [None, 7])
def test_a_stata_float_keeps_its_own_precision(block_rows, frame, tmp_path):
    rows = frame[["real"]].assign(dose=np.resize(np.float32([0.1, 0.2, 0.3, np.nan]), 300))
    rows.to_stata(tmp_path / "a.dta", write_index=False)
    fit = surefit.fit("real ~ C(dose)", surefit.scan(tmp_path / "a.dta", block_rows))
    assert list(fit.coef.index) == ["Intercept", "C(dose)[T.0.2]", "C(dose)[T.0.3]"]
