"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import re
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from support import close

import surefit
from surefit import DataError
from surefit.io import delimited

FORMULA = "price ~ área + city + sold"


@pytest.fixture
def homes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": rng.uniform(900, 25_000, 40).round(2),
            "área": rng.normal(0, 30, 40).round(1),
            "city": rng.choice(["São Paulo", "Zürich", "Genève, Rive"], 40),
            "sold": rng.random(40) < 0.5,
            "note": rng.choice(["", "fine"], 40),
        }
    )
    frame.loc[3, "área"] = np.nan
    return frame


@pytest.fixture(params=["whole", "line by line"])
def write(request, tmp_path, monkeypatch):
    """Write a file, to be read in one chunk or in the smallest."""
    if request.param != "whole":
        monkeypatch.setattr(delimited, "LARGEST_CHUNK", 300)
        monkeypatch.setattr(delimited, "TAIL", 200)

    def write(content):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def inserted(frame, at, line):
    lines = text(frame).splitlines(keepends=True)
    return "".join([*lines[:at], line + "\n", *lines[at:]])


def with_prices(frame, form, **options):
    return text(frame.assign(price=frame.price.map(form)), **options)


def workbook(sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def cells(frame):
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


SAME = {
    "utf-8 with a mark": lambda f: text(f).encode("utf-8-sig"),
    "utf-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "windows-1252": lambda f: text(f).encode("cp1252"),
    "crlf": lambda f: text(f).replace("\n", "\r\n"),
    "cr": lambda f: text(f).replace("\n", "\r"),
    "mixed line ends": lambda f: text(f).replace("\n", "\r\n", 9).rstrip(),
    "tabs": lambda f: text(f, sep="\t"),
    "pipes": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" ", na_rep="NA", quoting=2).replace('" ', '"    '),
    "r row names": lambda f: f.to_csv(sep=" ", na_rep="NA", quoting=2, index_label=False),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands": lambda f: with_prices(f, "{:,.2f}".format),
    "german thousands": lambda f: with_prices(
        f, lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")), sep=";", decimal=","
    ),
    "minus signs": lambda f: text(f).replace("-", "−"),
    "wide digits": lambda f: text(f).replace("1", "１"),
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "title": lambda f: "Sales, 2024\n\n" + text(f),
    "padded title": lambda f: "Sales,,,,\nExported,2024,,,\n,,,,\n" + text(f),
    "wide title": lambda f: "Report,Sales,a,b,c\n\n" + text(f),
    "address": lambda f: text(f.replace("fine", "Acme\n12, High St, Leeds, UK, x")),
    "an average rating": lambda f: text(changed(f, "note", 39, "Average")),
    "group names": lambda f: "Money,Size,Place,,\n" + text(f),
    "separator line": lambda f: "sep=;\n" + text(f, sep=";"),
    "empty rows": lambda f: inserted(f, 5, "\n   \n,,,,") + ",,,,\n\n",
    "bare separators": lambda f: inserted(f, 5, ",,,,"),
    "trailing separators": lambda f: text(f).replace("\n", ",\n"),
    "index column": lambda f: f.to_csv(),
    "spaces around": lambda f: text(f.assign(city=" " + f.city + " ").add_suffix(" ")),
    "space after separator": lambda f: re.sub(r",(?! R)", ", ", text(f)),
    "letter case": lambda f: text(f.rename(columns=str.upper)).replace("True", "TRUE"),
    "decomposed accents": lambda f: unicodedata.normalize("NFD", text(f)),
    "line break in a note": lambda f: text(f.replace("fine", "so\nso, so")),
    "workbook": lambda f: workbook({"a": [["Sales"], [], *cells(f)], "notes": [["hello"]]}),
    "offset workbook": lambda f: workbook({"a": [[None, *row] for row in cells(f)]}),
    "parquet": lambda f: f.to_parquet(),
    **{m: lambda f, m=m: text(f, na_rep=m) for m in ("NA", "n/a", "NaN", "#N/A", "null", " ")},
}


@pytest.mark.parametrize("form", SAME)
def test_it_gives_the_clean_result(form, homes, write):
    path, want = write(SAME[form](homes)), surefit.fit(FORMULA, homes)
    got = surefit.fit(FORMULA, path)
    assert str(got) == str(want) and got.coef.equals(want.coef)
    close(want.predict(surefit.scan(path, block_rows=7)), want.predict(homes), 0, nan=True)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["价格", "是", "否"]),
        ("gb18030", ["y", "男", "女"]),
        ("cp1251", ["цена", "Москва", "Казань"]),
        ("cp1250", ["y", "Łódź", "Gdańsk"]),
        ("utf-8", ["y", "a", "é"]),
    ],
)
def test_encodings_of_files_that_are_nearly_all_digits(encoding, names, write, monkeypatch):
    monkeypatch.setattr(delimited, "LARGEST_CHUNK", max(delimited.LARGEST_CHUNK, 30_000))
    frame = pd.DataFrame({names[0]: np.arange(60_000) / 7, "g": "z"})
    frame.loc[59_990:, "g"] = names[1:] * 5
    fit = surefit.fit(f"{names[0]} ~ 0 + g", write(text(frame).encode(encoding)))
    assert list(fit.coef.index) == [f"g[{level}]" for level in sorted(["z", *names[1:]])]


@pytest.mark.parametrize("separator", [",", "\t", "   ", ";"])
def test_a_first_row_of_numbers_is_data(separator, frame, write):
    lines = (
        separator.join(map(repr, row)) for row in frame[["x", "z", "real"]].to_numpy().tolist()
    )
    fit = surefit.fit("x3 ~ x1 + x2", write("\n".join(lines)))
    assert fit.nobs == 300
    close(fit.coef, surefit.fit("real ~ x + z", frame).coef, 0)


def changed(frame, column, row, value):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


BAD_CONTENTS = {
    "dirty cell": (lambda f: changed(f, "price", 5, "12o4"), "'price' has '12o4' in WHERE"),
    "none": (lambda f: changed(f, "área", 5, "None"), "'área' has 'None' in WHERE"),
    "error cell": (lambda f: changed(f, "área", 5, "#DIV/0!"), "#DIV/0!' in WHERE"),
    "infinity": (lambda f: changed(f, "área", 5, "inf"), "inf in WHERE"),
    "other decimal mark": (
        lambda f: changed(f.assign(área=1.001 + f.index / 100).round(3), "área", 5, "3,5"),
        "'3,5'|decimals or",
    ),
    "stray thousands mark": (lambda f: changed(f, "área", 5, "3,125"), "'3,125' in WHERE"),
    "placeholders": (lambda f: f.assign(área=["-", "-", "-", "1.5", "2"] * 8), "'-' in"),
    "rupees": (lambda f: f.assign(área=f.price.map("₹{}".format)), "unit"),
    "stata dates": (lambda f: f.assign(área=["01jan2020", "02feb2020"] * 20), "date"),
    "units row": (lambda f: changed(f, "área", 0, "m²"), "row of units"),
    "units": (lambda f: f.assign(área=f.área.map("{} m²".format, na_action="ignore")), "unit"),
    "brackets": (lambda f: changed(f, "área", 5, "(3.5)"), r"'\(3.5\)' in WHERE"),
    "thousands": (lambda f: f.assign(price=f.price.map("{:,.0f}".format)), "thousands"),
    "dates": (lambda f: f.assign(área=[f"{d % 28 + 1}/01/2024" for d in range(40)]), "date"),
    "compact times": (
        lambda f: f.assign(área=[f"201410{d % 20 + 10}T000000" for d in range(40)]),
        "date",
    ),
    "months": (lambda f: f.assign(área=["Mar-21", "21-Apr", "May 2021", "2021年6月"] * 10), "date"),
    "accounts": (
        lambda f: f.assign(city=[f"{k + 7590}-V{chr(65 + k % 26)}VEG" for k in range(40)]),
        "like an ID",
    ),
    "chinese dates": (lambda f: f.assign(área="2024年1月5日"), "date"),
    "text ids": (lambda f: f.assign(city=[f"P{k}" for k in range(40)]), "like an ID"),
    "padded codes": (lambda f: f.assign(área=["01234", "00501"] * 20), "leading zeros"),
    "case": (lambda f: changed(f, "city", 5, "zürich"), "'zürich'.*only by case"),
    "punctuation": (lambda f: changed(f, "city", 5, "São-Paulo."), "only by case, spaces or punc"),
    "totals label": (lambda f: changed(f, "city", 39, "合计"), "totals row"),
}


@pytest.mark.parametrize("form", BAD_CONTENTS)
def test_contents_are_refused_in_files_and_frames_alike(form, homes, write):
    change, words = BAD_CONTENTS[form]
    for data, where in (change(homes), "row 5"), (write(text(change(homes))), "line 7"):
        if form.startswith("totals") and where == "row 5":  # rows in memory are data
            assert surefit.fit("price ~ área + city", data).nobs == 39
            continue
        with pytest.raises(DataError, match=words.replace("WHERE", where)):
            surefit.fit("price ~ área + city", data)


BAD_FILES = {
    "short row": (lambda f: inserted(f, 5, "1,2"), "ragged: line 6 has 2 fields where 5"),
    "long row": (lambda f: inserted(f, 5, "1,5,2,Zürich,True,"), "line 6 has 6 fields"),
    "duplicates": (lambda f: text(f.rename(columns={"note": "city"})), "duplicate"),
    "two cases": (lambda f: text(f.rename(columns={"note": "City", "city": "CITY"})), "duplicate"),
    "unused totals label": (lambda f: text(f) + "9,9,Zürich,True,Total\n", "Line 42.*totals row"),
    "totals then a note": (
        lambda f: text(f[["note", *f.columns[:4]]]) + "合计,9,9,Zürich,True\n注,,,,\n",
        "Line 42.*totals row",
    ),
    "spliced rows": (
        lambda f: inserted(f, 5, '1,2,"Zürich,True,\n3,4,"Bern",True,'),
        "never closed",
    ),
    "ditto marks": (lambda f: inserted(f, 5, '1,2,",True,\n3,4,",True,'), "never closed"),
    "open quote": (lambda f: inserted(f, 5, '1,2,Zürich,True,"5 inch'), "line 6.*never closed"),
    "level or missing": (lambda f: text(changed(f, "city", 5, "NA")), "'NA' in line 7.*missing="),
    "points for thousands": (
        lambda f: with_prices(f, lambda x: f"{x:,.0f}".replace(",", "."), sep=";", decimal=","),
        "decimals or for thousands",
    ),
    "empty": (lambda f: "", "empty"),
    "header only": (lambda f: text(f[:0]), "no rows"),
    "binary": (lambda f: bytes(range(256)) * 9, "Cannot read"),
    "cut gzip": (lambda f: gzip.compress(text(f).encode())[:200], "Cannot read"),
    "cut workbook": (lambda f: workbook({"a": cells(f)})[:900], "Cannot read"),
    "cut parquet": (lambda f: f.to_parquet()[:900], "Cannot read"),
    "other sheet": (lambda f: workbook({"notes": [["hi"]], "a": cells(f)}), "sheet=.*'a'"),
    "endless line": (lambda f: "a" * 5_000_000, "limit"),
}


@pytest.mark.parametrize("form", BAD_FILES)
def test_bad_files_name_the_cause(form, homes, write):
    change, words = BAD_FILES[form]
    with pytest.raises(DataError, match=words):
        surefit.fit(FORMULA, write(change(homes)))


@pytest.mark.parametrize(
    "levels",
    [
        ["NA", "EU"],
        ["007", "07", "7"],
        ["1.1", "1.10"],
        ["a", "A"],
        ["1", "2", "3+"],
        ["2024-01-05", "x"],
    ],
)
def test_c_takes_levels_as_typed(levels, frame, write):
    frame["g"] = levels * (300 // len(levels))
    path = write(text(frame))
    fit = surefit.fit("real ~ 0 + C(g)", surefit.scan(path, keep="NA"))
    assert list(fit.coef.index) == [f"C(g)[{level}]" for level in sorted(levels)]
    close(fit.predict(path), frame.groupby("g").real.transform("mean"))


@pytest.mark.parametrize(
    "levels",
    [
        ["None", "Mild"],
        ["A", "A+", "A-"],
        ["<5", ">5"],
        ["1-5", "15+"],
        ["10mg", "20mg"],
        [f"{month}月" for month in range(1, 13)],
        ["<$10k", "$10k-$20k", "$20k+"],
        ["C", "C#", "C++"],
        ["Decile 10", "Market 21"],
    ],
)
def test_ordinary_levels_are_kept(levels, frame, write):
    frame["g"] = levels * (300 // len(levels))
    assert len(surefit.fit("real ~ g", write(text(frame))).coef) == len(levels)


def test_in_a_frame_text_was_chosen(frame):
    assert "g[T.NA]" in surefit.fit("real ~ g", frame.replace({"g": {"a": "NA", "b": "EU"}})).coef
    with pytest.raises(DataError, match=r"stored as text.*C\(k\)"):
        surefit.fit("real ~ k", frame.astype({"k": str}))
    close(surefit.fit("real ~ x", frame.astype(str)).coef, surefit.fit("real ~ x", frame).coef)


def test_long_integers_stay_distinct_levels():
    data = pl.DataFrame({"y": np.arange(7.0), "g": [None] + [2**53, 2**53 + 1, 2**53 + 2] * 2})
    close(surefit.fit("y ~ C(g)", data).predict(data), [np.nan] + [2.5, 3.5, 4.5] * 2, nan=True)


def test_an_id_column_and_a_response_coded_1_and_2(frame):
    with pytest.raises(DataError, match="'编号'.*like an ID"):
        surefit.fit("real ~ .", frame[["real", "x"]].assign(编号=range(300)))
    with pytest.raises(DataError, match=r"1 and 2.*I\(status == 2\)"):
        surefit.fit("status ~ x", frame.assign(status=frame.flag + 1), family="binomial")


def test_options_override(homes, write):
    whole = homes.assign(price=homes.price.round())
    want = surefit.fit(FORMULA, whole).coef
    for content, options in [
        (with_prices(whole, "{:,.0f}".format), {"decimal": "."}),
        (text(whole, sep="^"), {"separator": "^"}),
        (text(whole).encode("mac_roman"), {"encoding": "mac_roman"}),
        (text(whole).encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (text(whole, na_rep="-999"), {"missing": "-999"}),
        (workbook({"notes": [["hi"]], "a": cells(whole)}), {"sheet": "a"}),
    ]:
        assert surefit.fit(FORMULA, surefit.scan(write(content), **options)).coef.equals(want)
    assert surefit.fit(FORMULA, io.StringIO(text(whole))).coef.equals(want)


def test_a_missing_mark_in_new_rows_gives_nan(homes, write):
    got = surefit.fit(FORMULA, homes).predict(write(text(changed(homes, "city", 5, "NA"))))
    assert np.flatnonzero(np.isnan(got)).tolist() == [3, 5]


def test_one_column_with_spaces_and_gaps(homes, write):
    fit, new = surefit.fit("price ~ city", homes), pd.DataFrame({"city": ["São Paulo", None] * 3})
    close(fit.predict(write(text(new))), fit.predict(new), nan=True)
    line = surefit.fit("price ~ área", homes)
    close(
        line.predict(write("área\n1,5\n\n3,5\n\n")),
        line.predict({"área": [1.5, None, 3.5]}),
        nan=True,
    )


def test_float32_levels_match_their_decimals():
    fit = surefit.fit("y ~ C(f)", {"y": [1, 2, 3, 6], "f": np.float32([0.1, 0.2] * 2)})
    close(fit.predict({"f": [0.1, 0.2]}), [2, 4])


def test_damage_to_a_file_only_ever_gives_our_errors(homes, write):
    rng, clean, fitted = np.random.default_rng(0), text(homes[:12]).encode(), 0
    for _ in range(150):
        content = bytearray(clean)
        for at in rng.integers(len(clean), size=2):
            content[at] = rng.choice(list(b'",;\t \r\n\0\xff1a'))
        try:
            fitted += surefit.fit("price ~ área", write(content)).nobs > 0
        except surefit.SurefitError:
            continue
    assert fitted > 10
