"""Tables in Word and LaTeX, and users' text in every export."""

import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pytest
from docx.enum.section import WD_ORIENT

import surefit
from surefit.results.latex_text import latex_text

SPELLED = [
    "می\u200cروم",
    "👩\u200d⚕\ufe0f",
    "ශ්\u200dරී",
    "ไม่\u200bใช่",
    "כן\u200f (1)",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
]
HIDDEN = "\ufffe\uffff\ud800\x00\x0b\x1b\x9b\u2028\u202e\u2066\u200b\ufeff\U000e0041"
SYMBOLS = [
    "≥65 ≤18 ≠ ≈ ± × ÷ − – — … ∞ √ → ↑ ∑ ∈ ′ ″ ‰ ° · • † § ™ № € £ ¥ ✓",
    "αβ γδ εζ ηθ ικ λμ νξ οπ ρς στ υφ χψ ω ΑΒ ΓΔ ΕΖ ΗΘ ΙΚ ΛΜ ΝΞ ΟΠ ΡΣ ΤΥ ΦΧ ΨΩ µg ∆ \u2126",
    "kg/m² 10⁻³ CO₂ xᵢ 1⅓ ½ Ⅳ ① ℃ ㎡ ㎍ ﬁ 5\u2009000 5\u202f% a\xa0b （a，b）＜５％ ～ ＼",
    "Łódź Wałęsa Þór Đà «é» „ß“ e\u0301 Hawaiʻi ș ğ ő Auf\u200clage Kranken\xadhaus",
    "& % $ # _ { } \\ ~ ^ < > | [ ] *",
]


def table_of(labels):
    levels = np.resize([f"g{k}" for k in range(len(labels))], 40)
    fit = surefit.fit("y ~ 0 + g", {"y": np.sin(np.arange(40)), "g": levels})
    return fit.table(labels=dict(zip(fit.coef.index, labels, strict=True)))


def texts_of(table, folder):
    table.save(folder / "t.docx"), table.save(folder / "t.xlsx")
    word = [row.cells[0].text for row in docx.Document(folder / "t.docx").tables[0].rows]
    excel = [cell.value or "" for cell in openpyxl.load_workbook(folder / "t.xlsx").active["A"]]
    markup = table.to_html(), table.to_markdown().replace("\\\\", "\\")
    return " ".join(word), " ".join(excel), str(table.sheet()), *markup


def test_the_invisible_characters_of_scripts_and_emoji_are_kept(tmp_path):
    for text in texts_of(table_of(SPELLED), tmp_path):
        assert [label for label in SPELLED if label not in text] == []
    fit = surefit.fit("y ~ g", {"y": [1, 2, 3, 5], "g": ["a", SPELLED[0]] * 2})
    assert SPELLED[0] in [label.get_text() for label in fit.plot().get_xticklabels()]


def test_other_invisible_characters_are_shown_by_their_codes(tmp_path):
    labels = [f"a{char}b" for char in HIDDEN]
    for text in texts_of(table_of(labels), tmp_path):
        assert [label for label in labels if ascii(label)[1:-1] not in text] == []


@pytest.mark.parametrize(("models", "is_turned"), [(1, False), (4, True), (10, True)])
def test_a_word_page_holds_its_table_in_legible_type(models, is_turned, frame, tmp_path):
    surefit.table(*[surefit.fit("real ~ x", frame)] * models).save(tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    page, width = document.sections[0], sum(x.width for x in document.tables[0].columns)
    assert (page.orientation == WD_ORIENT.LANDSCAPE) is is_turned
    assert (page.page_width > page.page_height) is is_turned
    assert width < 1.001 * (page.page_width - page.left_margin - page.right_margin)
    assert document.styles["Normal"].font.size.pt >= 7


def test_more_columns_than_word_can_open_are_refused(frame, tmp_path):
    table = surefit.table(*[surefit.fit("real ~ x", frame)] * 63, style="economics")
    with pytest.raises(surefit.DataError, match="may have 63 columns, and this has 64"):
        table.save(tmp_path / "t.docx")


def test_symbols_become_commands_and_words_in_other_alphabets_do_not():
    assert latex_text("≥3 μg CO₂ 1⅓") == r"$\geq$3 $\mu$g CO$_2$ 1$\frac{1}{3}$"
    assert latex_text("＼input（a）") == r"\textbackslash{}input(a)"
    for words in "年龄（岁）", "Αθήνα", "возраст", SPELLED[0]:
        assert latex_text(words) == words


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_pdflatex_compiles_the_symbols(frame, tmp_path):
    fit = surefit.fit("real ~ cut(x, [0]) * z", frame)
    tables = table_of(SYMBOLS), surefit.table(fit, fit, style="economics"), fit.anova()
    body = "\n\n".join(table.to_latex() for table in tables)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + body + r"\end{document}", encoding="utf-8")
    words = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")
