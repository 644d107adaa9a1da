"""The merged cells of an OpenDocument sheet, which calamine does not report."""

import zipfile
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import Element, fromstring

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Corners: TypeAlias = tuple[tuple[int, int], tuple[int, int]]


def merged_cells(path: Path, sheet: str) -> list[Corners]:
    """Return the first and the last row and column of each range, counted from 0."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"-spanned" not in content:
        return []
    tables = fromstring(content).iter(f"{_TABLE}table")
    table = next(x for x in tables if x.get(f"{_TABLE}name") == sheet)
    found, top = list[Corners](), 0
    for row in table.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            height, width = _number(cell, "rows-spanned"), _number(cell, "columns-spanned")
            if height * width > 1:
                found.append(((top, left), (top + height - 1, left + width - 1)))
            left += _number(cell, "columns-repeated")
        top += _number(row, "rows-repeated")
    return found


def _number(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
