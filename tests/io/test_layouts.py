"""Notes below a table, several rows of headings, and numbers with signs."""

import csv
import io
import json
import re

import numpy as np
import openpyxl
import pytest
from support import close, run

import surefit
from surefit import DataError, FormulaError
from surefit.io import delimited

X = np.arange(30) * 1.5
Y = np.arange(30) ** 2 % 17 + X
SLOPE = np.polyfit(X, Y, 1)[0]
ROWS = "".join(f"town {k},{x},{y}\n" for k, (x, y) in enumerate(zip(X, Y, strict=True)))
TABLE = "place,x,y\n" + ROWS


@pytest.fixture(params=["text", "streamed", "workbook"])
def source(request, tmp_path, monkeypatch):
    def source(text, **options):
        path = tmp_path / "data"
        if request.param == "workbook":
            book = openpyxl.Workbook()
            for row in csv.reader(io.StringIO(text)):
                book.active.append(row)
            book.save(path)
        else:
            path.write_text(text, encoding="utf-8")
        return surefit.scan(path, 7 if request.param == "streamed" else None, **options)

    if request.param == "streamed":
        monkeypatch.setattr(delimited, "LARGEST_CHUNK", 100)
        monkeypatch.setattr(delimited, "TAIL", 150)
    return source


def check(data, passed_over):
    fit = surefit.fit("y ~ x", data)
    close(fit.coef["x"], SLOPE)
    assert len(fit.predict(data)) == 30
    assert surefit.describe(data).attrs["passed_over"] == passed_over
    return fit


NOTES = {
    "注：初步核算数。\n资料来源：统计站\n": 2,
    "Source: the census, 2024\n": 1,
    ",,\nData from a database,,\nLast Updated: 07/01/2024,,\n,,\n": 2,
    "\nSpecial value\n:,not available\n": 2,
    '"Notes: these are\nprovisional",,\n': 1,
    "* provisional\n": 1,
    "-----\n(30 rows)\n": 2,
    "1 The figures were revised.\n2 So were these.": 2,
    "All the figures were rounded to the nearest half.\n": 1,
}


@pytest.mark.parametrize("notes", NOTES)
def test_notes_are_passed_over_and_counted(notes, source):
    lines = "1 note line" if NOTES[notes] == 1 else "2 note lines"
    fit = check(source("Towns\n\n" + TABLE + notes), f"1 title line, {lines}")
    assert re.search(rf"Rows\W+30; {NOTES[notes]} lines? of headings or notes", str(fit))


@pytest.mark.parametrize("last", ["town 30", "tow", "Bern", "town 30,4", "\ntown 3", "*Bern,4"])
def test_a_short_last_row_is_no_note(last, tmp_path):
    (path := tmp_path / "t.csv").write_text(TABLE + last)
    with pytest.raises(DataError, match=f"line {32 + last.count(chr(10))} has . field"):
        surefit.fit("y ~ x", path)


@pytest.mark.parametrize("last", ["Bern,,", "Bern,NA,NA", "Note: moved,1,2", "\nBern,1,"])
def test_a_last_row_with_gaps_is_scored(last, source):
    fit = surefit.fit("y ~ x", {"x": X, "y": Y})
    assert len(fit.predict(source(f"{TABLE}{last}\nSource: made up\n"))) == 31


def test_notes_are_counted_in_every_file_and_in_a_saved_model(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(TABLE + "Source: made up\n")
    model = tmp_path / "model"
    fitted = json.loads(run("fit", tmp_path / "*.csv", "y ~ x", "--json", "--save", model).stdout)
    assert fitted["omitted"]["passed_over"] == 2 and "2 lines of" in str(surefit.load(model))
    assert "Passed over: 1 note line" in run("predict", model, tmp_path / "a.csv").stderr
    assert "Passed over: 1 note line" in run("describe", tmp_path / "a.csv").stdout


HEADINGS = {
    'place,x,y\nTown,"How far\naway?",Score\n' + '"{""ImportId"":""a""}",{b},{c}\n': (
        "2 further header rows"
    ),
    "place,x,y\n地区,面积,产量\n没有单位,元,元\n": "2 further header rows",
    "place,x,y\n,km,kg\n": "1 further header row",
    "place,x,y\n,$,-\n": "1 further header row",
    "place,Sizes,\n,x,y\n": "1 further header row",
    ",1,2\nplace,x,y\n": "1 title line",
    "1,2,3\nplace,x,y\n": "1 title line",
}


@pytest.mark.parametrize("head", HEADINGS)
def test_several_rows_of_headings(head, source):
    for header in None, True:
        check(source(head + ROWS, header=header), HEADINGS[head])


@pytest.mark.parametrize(
    "above",
    [
        '"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n',
        "# a long comment on the data\n" * 40,
    ],
)
def test_a_wide_table_below_a_preamble(above, tmp_path):
    rows = [["place", "x", "y", *range(1960, 2020)]]
    rows += [[f"Town {x}, Rep.", x, y, *np.arange(60) / 7] for x, y in zip(X, Y, strict=True)]
    lines = ("".join(f'"{cell}",' for cell in row) + "\n" for row in rows)
    (path := tmp_path / "t.csv").write_text(above + "".join(lines))
    close(surefit.fit("y ~ x", path).coef["x"], SLOPE)


def test_a_row_of_labels_names_the_columns_in_tables(source):
    fit = surefit.fit("y ~ x", source("place,x,y\n地区,面积,产量\n没有单位,元,元\n" + ROWS))
    assert "面积" in fit.table().to_markdown()


@pytest.mark.parametrize(
    "first", ["Bern,absent,absent", "Bern,<1,>99", "Bern,ND,trace", "Bern,km,"]
)
def test_a_first_row_that_could_be_data_is_asked_about(first, source):
    text = f"place,x,y\n{first}\n{ROWS}"
    with pytest.raises(DataError, match="first_row="):
        surefit.fit("y ~ x", source(text))
    check(source(text, first_row=3), "1 further header row")


def test_lines_are_given_by_number(source, tmp_path):
    text = "a,b,c\n\nplace,x,y\nnone,0,0\n" + ROWS
    check(source(text, header=3, first_row=5), "1 title line, 1 further header row")
    assert surefit.fit("x3 ~ x2", source(text, header=False, first_row=5)).nobs == 30
    assert surefit.fit("y ~ x", source(text, header=3)).nobs == 31
    printed = run("fit", tmp_path / "data", "y ~ x", "--header", "3", "--first-row", "5", "--json")
    assert json.loads(printed.stdout)["nobs"] == 30
    with pytest.raises(DataError, match="nothing in or below line 99"):
        surefit.describe(source(text, header=99))
    for options in {"header": 0}, {"header": "ja"}, {"header": 3, "first_row": 3}:
        with pytest.raises(FormulaError, match="line"):
            source(text, **options)


def test_a_wrapped_heading_is_typed_on_one_line(source):
    data = source('place,"Area\n(km2)","粮食\n产量"\n' + ROWS)
    close(surefit.fit("粮食产量 ~ `Area (km2)`", data).coef.iloc[1], SLOPE)


def with_x(cells):
    return "x,y\n" + "".join(f'"{x}",{y}\n' for x, y in zip(cells, Y, strict=True))


AMOUNTS = {
    "percent": lambda x: f"{x}%",
    "german percent": lambda x: f"{x:.1f}\xa0%".replace(".", ","),
    "dollars": lambda x: f"-${-x:,.0f}" if x < 0 else f"${x:,.0f}",
    "accounts": lambda x: f"(£{-x:,.2f})" if x < 0 else f"£ {x:,.2f}",
    "euros": lambda x: f"{x} €",
    "yuan": lambda x: f"{x}元" if x < 900 else f"￥{x}",
}


@pytest.mark.parametrize("form", AMOUNTS)
def test_a_plus_takes_percents_and_money(form, source, tmp_path):
    data = source(with_x(map(AMOUNTS[form], 100 * X - 1200)))
    with pytest.raises(DataError, match=r"works:\s+y ~ I\(\+x\)$"):
        surefit.fit("y ~ x", data)
    surefit.fit("y ~ I(+x)", data).save(tmp_path / "model")
    fit, want = surefit.load(tmp_path / "model"), np.polyval(np.polyfit(X, Y, 1), X)
    close(fit.predict(data), want)
    close(fit.predict({"x": 100 * X - 1200}), want)


@pytest.mark.parametrize("odd", ["0.05", "$5", "(5%)"])
def test_mixed_units_are_refused(odd, source):
    with pytest.raises(DataError, match=rf"{re.escape(odd)}' in (line|row) 31"):
        surefit.fit("y ~ I(+x)", source(with_x([*(f"{x}%" for x in X[:-1]), odd])))


def test_a_model_of_bare_numbers_does_not_guess_what_a_percent_is():
    with pytest.raises(DataError, match="only bare numbers"):
        surefit.fit("y ~ I(+x)", {"x": X / 100, "y": Y}).predict({"x": ["4.5%"]})


@pytest.mark.parametrize("word", ["≥3", "<0.01", "5+", "3及以上", "trace", "ND", "未检出", "none"])
def test_a_text_that_tells_something_is_not_offered_as_missing(word, source):
    data = source(with_x(["1", "2", word] * 10))
    with pytest.raises(DataError, match=r"(?s)drops 10 rows, and biases.*C\(x\)") as caught:
        surefit.fit("y ~ x", data)
    assert "works" not in str(caught.value)
    means = {k: Y[j::3].mean() for j, k in enumerate(["1", "2", word])}
    close(surefit.fit("y ~ 0 + C(x)", data).coef, [means[k] for k in sorted(means)])


def test_marks_that_mean_missing_are_offered_as_such(source):
    with pytest.raises(DataError) as caught:
        surefit.fit("y ~ x", source(with_x([*X[:-3], "缺失", "?", "unknown"])))
    fit = eval(str(caught.value).splitlines()[-1])  # noqa: S307
    close(fit.coef["x"], np.polyfit(X[:-3], Y[:-3], 1)[0])


def test_levels_that_are_nearly_alike_are_merged_as_advised(source):
    data = source(with_x(["Bern", "bern", "Chur"] * 10))
    with pytest.raises(DataError) as caught:
        surefit.fit("y ~ x", data)
    assert "works" not in str(caught.value)
    merged = re.search(r"recode\(.*?\)", str(caught.value))[0]
    close(
        surefit.fit(f"y ~ 0 + {merged}", data).coef,
        [np.delete(Y, np.s_[2::3]).mean(), Y[2::3].mean()],
    )


@pytest.mark.parametrize(("mark", "scale"), [(".", 1), (",", 1000)])
def test_a_doubtful_mark_is_left_to_the_user(mark, scale, tmp_path):
    rows = "".join(f'"{1000 + 2 * x:,.0f}",{2 * y:.0f}\n' for x, y in zip(X, Y, strict=True))
    (path := tmp_path / "t.csv").write_text("x,y\n" + rows)
    with pytest.raises(DataError, match=f"decimal='{mark}'") as caught:
        surefit.fit("y ~ x", path)
    assert "works" not in str(caught.value)
    close(surefit.fit("y ~ x", surefit.scan(path, decimal=mark)).coef["x"], SLOPE * scale)


@pytest.mark.parametrize(
    "last",
    [
        "Maria de los Angeles Fernandez y Garcia,a,1,,",
        "*Li,b,0,,",
        "\nWu,a,1,supp,supp",
        "\nWu,a,1,<1,<1",
    ],
)
def test_a_row_without_its_numbers_is_no_note(last, tmp_path):
    rows = "".join(f"P{k},{'ab'[k % 2]},{'ny'[k % 3 > 0]},{k},{k * k}\n" for k in range(30))
    last = last.replace(",1,", ",y,").replace(",0,", ",n,")
    (tmp_path / "rows.csv").write_text(f"name,g,y,age,score\n{rows}{last}\nZo,b,y,,\n")
    assert surefit.fit("y ~ g", tmp_path / "rows.csv", family="binomial").nobs == 32


def test_a_model_of_percents_scores_no_money(frame):
    fit = surefit.fit("real ~ I(+share)", frame.assign(share=frame.n.astype(str) + "%"))
    assert fit.predict({"share": ["7%"]}) == fit.predict({"share": [7]})
    with pytest.raises(DataError, match=r"is in '\$', but the model was fitted to '%'"):
        fit.predict({"share": ["$7"]})


@pytest.mark.parametrize("label", ["Average", "Median", "SUB-TOTAL", "全国"])
@pytest.mark.parametrize("more", ["", ",Std. Dev.,2.7,22.1\n"])
def test_a_last_row_that_sums_up_the_others_is_refused(label, more, tmp_path):
    rows = "".join(f"{k},P{k},{k},{k * k}\n" for k in range(9))
    (tmp_path / "rows.csv").write_text(f"id,name,x,y\n{rows},{label},4,22.7\n{more}", "utf-8")
    with pytest.raises(DataError, match="totals row"):
        surefit.fit("y ~ x", tmp_path / "rows.csv")
