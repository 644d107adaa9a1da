"""Sheets in Word and Excel. Users' text is written as text, so it can never run as a formula."""

import functools
import io
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from surefit.errors import DataError
from surefit.results.sheet import Sheet
from surefit.results.text import printable

MOST_WORD_ROWS = 5000
MOST_WORD_COLUMNS = 63
"""Word itself allows no more."""
MOST_EXCEL_ROWS = 1_000_000
LONGEST_TITLE = 27
"""A worksheet's name may have 31 characters, and may need a number after it."""

POINTS = 10
CHARACTER, MARGIN, WIDEST_PAGE = 0.177, 2.0, 55.8
"""In centimetres: a digit at that size, the page's margins, and the widest page that Word has."""
MARGINS, PADDING, INDENT, LONGEST_NAME = 0.38, 0.45, 0.35, 7.0
"""A cell's own two margins, those with a little room, and the longest name that is not wrapped."""
SLACK = 1.25
"""Word sets gaps between Chinese and Latin letters, so such columns are wider if there is room."""


def write_word(sheet: Sheet | None, path: Path, picture: bytes | None = None) -> None:
    """Write a table with a journal's three rules, a PNG picture, or one beneath the other."""
    import docx
    from docx.oxml.ns import qn
    from docx.shared import Cm, Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    section, style = document.sections[0], document.styles["Normal"]
    section.left_margin = section.right_margin = Cm(MARGIN)
    style.font.name, style.font.size = "Times New Roman", Pt(POINTS)
    style.element.rPr.rFonts.set(qn("w:eastAsia"), "SimSun")
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1)
    style.paragraph_format.line_spacing = 1
    if sheet:
        _add_table(document, sheet)
    if picture:
        shape = document.add_picture(io.BytesIO(picture))
        document.paragraphs[-1].paragraph_format.space_before = Pt(18 if sheet else 0)
        page = int(section.page_width or 0), int(section.page_height or 0)
        height = page[1] - (section.top_margin or 0) - (section.bottom_margin or 0) - Cm(1)
        room = (page[0] - 2 * Cm(MARGIN)) / shape.width, height / shape.height
        scale = min(1.0, *room)
        shape.width, shape.height = int(shape.width * scale), int(shape.height * scale)
    document.save(str(path))


def _width(text: str, is_bold: bool = False) -> float:
    """Return the centimetres that a text takes, from the font's own widths for kinds of letter."""

    def digits(char: str) -> float:
        if char in " .,:;()[]/|'!-fijlrt":
            return 0.67
        if char in "%@mwMW" or cell_len(char) > 1:
            return 2.0
        return 1.0 if char.isascii() and (char.islower() or char.isdigit()) else 1.45

    return CHARACTER * sum(map(digits, text)) * (1.12 if is_bold else 1.0)


def _column_widths(sheet: Sheet, is_tight: bool) -> list[float]:
    """A number is never wrapped. In a tight table, a heading is wrapped between its words."""

    def heading(text: str) -> float:
        words = text.split() if is_tight else [text]
        return max((_width(word, is_bold=True) for word in words), default=0.0)

    widths = []
    for k, text in enumerate(sheet.heading):
        cells = (_width(row.cells[k]) + INDENT * (row.is_indented and not k) for row in sheet.rows)
        longest = min(max(cells, default=0.0), LONGEST_NAME if k < sheet.text_columns else 9.0)
        widths.append(max(longest, min(heading(text), 9.0)) + PADDING)
    start = 0
    for text, size in sheet.spanners:
        lacking = max(min(heading(text), 9.0) + PADDING - sum(widths[start : start + size]), 0.0)
        widths[start : start + size] = [x + lacking / size for x in widths[start : start + size]]
        start += size
    return widths


def _add_table(document: Any, sheet: Sheet) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH as Align
    from docx.oxml import OxmlElement
    from docx.shared import Cm, Pt

    _check_size(sheet, MOST_WORD_ROWS, "Word")
    if len(sheet.heading) > MOST_WORD_COLUMNS:
        raise DataError(
            f"A table for Word may have {MOST_WORD_COLUMNS} columns, and this has "
            f"{len(sheet.heading):,}. Write it for Excel, or as CSV."
        )
    section, style = document.sections[0], document.styles["Normal"]
    widths = _column_widths(sheet, is_tight=False)
    if sum(widths) + 2 * MARGIN > section.page_width.cm:
        widths = _column_widths(sheet, is_tight=True)
    if sheet.language != "en":
        room = (section.page_width.cm - 2 * MARGIN) / sum(widths)
        widths = [x * min(max(room, 1.0), SLACK) for x in widths]
    scale = _fit_page(section, sum(widths))
    # The cells' margins do not shrink with the type.
    text_scale = min(
        (scale * x - MARGINS) / (x - MARGINS) for x in widths if x > 2 * PADDING or x == max(widths)
    )
    style.font.size = Pt(max(math.floor(2 * POINTS * text_scale) / 2, 1))
    table = document.add_table(0, len(sheet.heading))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Cm(scale * width)

    def add(texts: list[str], rules: Mapping[str, int], is_bold: bool = False) -> Any:
        cells = table.add_row().cells
        for k, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            if text:  # cells that are merged keep a paragraph for each run
                paragraph.add_run(printable(text)).bold = is_bold
            paragraph.alignment = Align.LEFT if k < sheet.text_columns else Align.RIGHT
            _draw_rules(cell, rules)
        return cells

    if sheet.spanners:
        cells, start = add([""] * len(widths), {"top": 12}), 0
        for text, size in sheet.spanners:
            paragraph = cells[start].merge(cells[start + size - 1]).paragraphs[0]
            paragraph.add_run(printable(text)).bold = True
            paragraph.alignment = Align.CENTER if size > 1 else Align.RIGHT
            start += size
    add(sheet.heading, {"bottom": 6} if sheet.spanners else {"top": 12, "bottom": 6}, is_bold=True)
    for heading in table.rows:  # they are repeated on each page
        heading._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    for number, row in enumerate(sheet.rows, 1):
        rules = {"top": 6 * row.has_rule, "bottom": 12 * (number == len(sheet.rows))}
        cells = add(row.cells, {side: size for side, size in rules.items() if size})
        cells[0].paragraphs[0].paragraph_format.left_indent = Cm(INDENT * scale * row.is_indented)
    if sheet.notes:
        notes = document.add_paragraph().add_run(printable(sheet.paragraph))
        notes.font.size = min(style.font.size, Pt(9))


def _fit_page(section: Any, width: float) -> float:
    """Make the page hold a table of this many centimetres. Return the scale to set that at.

    The page is turned if the table would shrink by over 10%, and widened if by over 20%.
    """
    from docx.enum.section import WD_ORIENT
    from docx.shared import Cm

    if 0.9 * width + 2 * MARGIN > section.page_width.cm:
        wanted = Cm(min(0.8 * width + 2 * MARGIN, WIDEST_PAGE))
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
        section.page_width = max(section.page_width, wanted)
    return min(1.0, (section.page_width.cm - 2 * MARGIN) / width)


def _draw_rules(cell: Any, rules: Mapping[str, int]) -> None:
    """python-docx has no call for a cell's borders. Their sizes are in eighths of a point."""
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    if rules:
        sides = "".join(f'<w:{side} w:val="single" w:sz="{size}"/>' for side, size in rules.items())
        cell._tc.get_or_add_tcPr().append(
            parse_xml(f"<w:tcBorders {nsdecls('w')}>{sides}</w:tcBorders>")
        )


class Pages:
    """A workbook that is being written."""

    def __init__(self, book: Any) -> None:
        self.book = book
        self.style: Any = functools.cache(lambda **settings: book.add_format(settings))

    def add(self, title: str) -> Any:
        """Add a worksheet, under as much of a title as Excel allows and no other has."""
        stem = re.sub(r"[\[\]:*?/\\']", " ", printable(title))[:LONGEST_TITLE].strip() or "_"
        taken = {"history", *(page.name.lower() for page in self.book.worksheets())}
        names = itertools.chain([stem], (f"{stem} {k}" for k in itertools.count(2)))
        return self.book.add_worksheet(next(x for x in names if x.lower() not in taken))


@contextmanager
def workbook(sheet: Sheet, path: Path) -> Iterator[Pages]:
    """Begin a workbook with a table. Numbers keep all their digits, and are only shown rounded."""
    import xlsxwriter

    _check_size(sheet, MOST_EXCEL_ROWS, "Excel")
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        pages = Pages(book)
        _fill(pages.add("Table"), sheet, pages.style)
        yield pages


def _fill(page: Any, sheet: Sheet, style: Any) -> None:
    line, start, widths = int(bool(sheet.spanners)), 0, sheet.widths
    for text, size in sheet.spanners:
        for k in range(size):
            page.write_string(
                0, start + k, "" if k else printable(text), style(bold=True, align="center_across")
            )
        start += size
    for k, (text, width) in enumerate(zip(sheet.heading, widths, strict=True)):
        side = "left" if k < sheet.text_columns else "right"
        page.write_string(line, k, printable(text), style(bold=True, bottom=1, align=side))
        page.set_column(k, k, width)
    page.freeze_panes(line + 1, 0)
    page.fit_to_pages(1, 0)
    for at, row in enumerate(sheet.rows, line + 1):
        for k, text in enumerate(row.cells):
            value, rule = (row.numbers or {}).get(k, math.nan), int(row.has_rule)
            if math.isfinite(value):
                digits, has_exponent, _ = text.partition("e")
                shown = "0." + "0" * len(digits.partition(".")[2])
                shown = shown.ljust(3, "0") + "E+00" if has_exponent else shown
                page.write_number(at, k, value, style(num_format=shown.rstrip("."), top=rule))
            else:
                side = "left" if k < sheet.text_columns else "right"
                indent = int(row.is_indented and not k)
                page.write_string(
                    at, k, printable(text), style(align=side, indent=indent, top=rule)
                )
    for at, note in enumerate(sheet.headed_notes, line + len(sheet.rows) + 2):
        wrapped = style(text_wrap=True, valign="top")
        if len(widths) > 1:
            page.merge_range(at, 0, at, len(widths) - 1, "", wrapped)
        page.set_row(at, 15 * math.ceil(1.1 * cell_len(note) / sum(widths)))
        page.write_string(at, 0, printable(note), wrapped)


def _check_size(sheet: Sheet, most: int, program: str) -> None:
    if len(sheet.rows) > most:
        raise DataError(
            f"A table for {program} may have {most:,} rows, and this has {len(sheet.rows):,}. "
            "Write it as CSV."
        )
