"""The formats that colleagues send."""

import bz2
import gzip
import io
import pickle
import re
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from pyarrow import feather, parquet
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


def old_stata(path, encoding, words, version=114):
    """Put a name, a variable label, two value labels and two strings into a code page."""
    raw = [word.encode(encoding) for word in words]
    holders = [chr(74 + k) * len(x) for k, x in enumerate(raw)]
    name, title, *levels = holders
    rows = pd.DataFrame({"y": np.arange(12.0) ** 2, name: np.int8([0, 1] * 6)})
    rows.assign(s=np.repeat(levels[2:], 6)).to_stata(
        path,
        version=version,
        write_index=False,
        variable_labels={name: title},
        value_labels={name: dict(enumerate(levels[:2]))},
    )
    content = path.read_bytes()
    for holder, word in zip(holders, raw, strict=True):
        content = content.replace(holder.encode(), word)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("version", [114, 117])
@pytest.mark.parametrize(
    ("encoding", "is_named", "words"),
    [
        ("gbk", False, "户口 户籍类型 农村 城镇 东部 西部"),
        ("cp1252", False, "région Région_née côté forêt Genève Zürich"),
        ("euc-kr", True, "성별 응답자 남자 여자 부산 서울"),
        ("ms932", True, "性別 回答者 男性 女性 大阪 東京"),
    ],
)
def test_old_stata_files_are_in_a_code_page(encoding, is_named, words, version, tmp_path):
    name, title, _, second, _, last = words = words.split()
    path = old_stata(tmp_path / "a.dta", encoding, words, version)
    fit = surefit.fit(
        f"y ~ {name} + s", surefit.scan(path, encoding=encoding if is_named else None)
    )
    assert list(fit.coef.index[1:]) == [f"{name}[T.{second}]", f"s[T.{last}]"]
    assert title.replace("_", r"\_") in fit.table().to_markdown()


def test_files_in_unicode_and_in_a_code_page_are_read_together(tmp_path):
    for encoding in "gbk", "utf-8", "utf-16":
        (tmp_path / encoding).write_text("y,g\n1,农村\n2,城镇\n4,农村\n", encoding=encoding)
    assert list(surefit.fit("y ~ 0 + g", tmp_path / "*").coef.index) == ["g[农村]", "g[城镇]"]


def test_spss_text_that_ends_within_a_character(tmp_path):
    rows = pd.DataFrame({"y": [1.0, 2, 4, 8], "g": ["北京XY", "上海"] * 2})
    pyreadstat.write_sav(rows, str(path := tmp_path / "a.sav"), column_labels=["", "城市XY"])
    path.write_bytes(path.read_bytes().replace(b"XY", "市".encode()[:2]))
    assert list(surefit.fit("y ~ 0 + g", path).coef.index) == ["g[上海]", "g[北京]"]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_a_stata_file_that_is_cut_in_its_labels_is_refused(version, tmp_path):
    path = old_stata(
        tmp_path / "a.dta", "ascii", ["group", "Title", "low", "high", "east", "west"], version
    )
    content = path.read_bytes()
    for lost in range(1, 70, 4):
        path.write_bytes(content[:-lost])
        with pytest.raises(DataError, match="cut short"):
            surefit.describe(path)


@pytest.mark.parametrize(
    ("kind", "form", "values", "levels"),
    [
        ("sav", "TIME8", [3600, 90_000], ["1 day, 1:00:00", "1:00:00"]),
        ("sav", "TIME8", [3600, 7200], ["01:00:00", "02:00:00"]),
        ("sav", "DATE11", [86_400, 13_798_425_600], ["1582-10-15", "2020-01-15"]),
        ("dta", "%td", [0, 366, 99_999_999], ["1960-01-01", "1961-01-01"]),
        ("dta", "%tc", [1000, 86_460_000], ["1960-01-01 00:00:01", "1960-01-02 00:01:00"]),
        ("xport", "YYMMDD10.", [-1, 31], ["1959-12-31", "1960-02-01"]),
    ],
)
def test_dates_and_durations(kind, form, values, levels, tmp_path):
    rows = pd.DataFrame({"y": np.arange(12.0), "t": np.resize(values, 12).astype(float)})
    getattr(pyreadstat, f"write_{kind}")(rows, str(tmp_path / "a"), variable_format={"t": form})
    fit = surefit.fit("y ~ 0 + C(t)", tmp_path / "a")
    assert list(fit.coef.index) == [f"C(t)[{level}]" for level in levels]


def test_a_portable_file_and_an_opendocument_sheet(frame, tmp_path):
    rows = frame[["real", "x"]].round(3)
    pyreadstat.write_por(rows, str(tmp_path / "a.por"))
    cells = [[f'"string"><text:p>{name}</text:p>' for name in rows]]
    cells += [[f'"float" office:value="{x}">' for x in row] for row in rows.to_numpy()]
    cell = "<table:table-cell office:value-type={}</table:table-cell>".format
    table = "".join(f"<table:table-row>{''.join(map(cell, x))}</table:table-row>" for x in cells)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="A">{table}</table:table>')
    for path in tmp_path.iterdir():
        close(surefit.fit("real ~ x", path).coef, smf.ols("real ~ x", rows).fit().params)


def test_a_duration_that_no_calendar_holds_is_located(tmp_path):
    book = openpyxl.Workbook()
    for row in ["y", "time"], [1, 0.5], [2, 13_800_138_000]:
        book.active.append(row)
    book.active["B3"].number_format = "[h]:mm"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="row 3 .* duration"):
        surefit.fit("y ~ 1", tmp_path / "a.xlsx")


def test_a_dictionary_gives_the_order_of_levels_only_where_it_was_declared(tmp_path):
    arm = pa.DictionaryArray.from_arrays([2, 1, 0] * 2, ["placebo", "low", "high"])
    table, path = pa.table({"y": np.arange(6.0), "arm": arm}), tmp_path / "a"
    from_polars = pl.DataFrame(table[1:].to_pydict()).cast({"arm": pl.Categorical})
    for write, reference in [
        (partial(parquet.write_table, table), "placebo"),
        (partial(feather.write_feather, table), "placebo"),
        (partial(parquet.write_table, table[1:], use_dictionary=False), "high"),
        (from_polars.write_parquet, "high"),
        (from_polars.write_ipc, "high"),
    ]:
        write(path)
        assert surefit.fit("y ~ 0 + arm", path).coef.index[0] == f"arm[{reference}]"


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_of_versions_is_refused(log, frame, tmp_path):
    for name in log, "data/a":
        (tmp_path / name).parent.mkdir()
    (tmp_path / log).write_text("{}")
    frame.to_parquet(tmp_path / "data/a.parquet")
    for path in tmp_path, tmp_path / "data/*.parquet":
        with pytest.raises(DataError, match="deleted or replaced"):
            surefit.fit("real ~ x", path)


@pytest.mark.parametrize("write", ["to_parquet", "to_feather", "to_excel", "to_stata"])
def test_damage_to_a_typed_file_only_ever_gives_our_errors(write, frame, tmp_path):
    getattr(frame[["real", "g"]][:9].astype({"g": "category"}), write)(path := tmp_path / "a.xlsx")
    rng, clean, refused = np.random.default_rng(0), path.read_bytes(), 0
    for at in rng.integers(len(clean), size=40):
        path.write_bytes(clean[:at] + b"\xfe" + clean[at + 1 :])
        try:
            surefit.fit("real ~ g", path)
        except DataError:
            refused += 1
    assert refused


def test_merged_cells_in_opendocument(tmp_path):
    def row(*cells):
        return f"<t:table-row>{''.join(cells)}</t:table-row>"

    word = '<t:table-cell o:value-type="string" {}><x:p>{}</x:p></t:table-cell>'.format
    number = '<t:table-cell o:value-type="float" o:value="{}"/>'.format
    rows = row(word("", "y"), word("", "g"))
    for level, first, second in ("a", 1, 2), ("b", 5, 8):
        rows += row(number(first), word('t:number-rows-spanned="2"', level))
        rows += row(number(second), "<t:covered-table-cell/>")
    space = 'xmlns:{0}="urn:oasis:names:tc:opendocument:xmlns:{0}:1.0"'.format
    content = (
        f"<o:document-content {space('office')} {space('table')} {space('text')}><o:body>"
        f'<o:spreadsheet><t:table t:name="A">{rows}</t:table></o:spreadsheet></o:body>'
        "</o:document-content>"
    )
    prefixes = {"o": "office", "t": "table", "x": "text"}
    content = re.sub(r"(?<=[< /])([otx]):", lambda found: f"{prefixes[found[1]]}:", content)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest {space('manifest')}/>")
        archive.writestr("content.xml", content)
    close(surefit.fit("y ~ 0 + g", tmp_path / "a.ods").coef, [1.5, 6.5])
