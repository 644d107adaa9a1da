"""The sheet of a workbook that prices one policy, by formulas that read the factors' sheets."""

import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from surefit.analysis.rating import Plan
from surefit.analysis.rating_base import Listing
from surefit.analysis.rating_lookup import Lookup
from surefit.results.office import Pages
from surefit.results.text import printable
from surefit.wording import say

FIRST_ROW = 2
"""Where a factor's list begins, counting from 0."""


class Block(NamedTuple):
    """A factor's sheet, with the columns of its relativities and of any points."""

    name: str
    sheet: str
    axes: list[Listing]
    relativities: int
    points: int | None
    unrounded: int | None


def write_value(page: Any, row: int, column: int, value: Any, style: Any = None) -> None:
    """Write a text, a truth or a number as just that. None and NaN leave the cell empty."""
    if isinstance(value, bool):
        page.write_boolean(row, column, value, style)
    elif isinstance(value, Real) and math.isfinite(value):
        page.write_number(row, column, value, style)
    elif value is None or isinstance(value, Real):
        page.write_blank(row, column, None, style)
    else:
        page.write_string(row, column, printable(str(value)), style)


def _cells(sheet: str, column: int, rows: int) -> str:
    from xlsxwriter.utility import quote_sheetname, xl_range_abs

    cells = xl_range_abs(FIRST_ROW, column, FIRST_ROW + max(rows, 1) - 1, column)
    return f"{quote_sheetname(sheet)}!{cells}"


def add_quote(pages: Pages, page: Any, lookups: Any, blocks: Sequence[Block], plan: Plan) -> None:
    """Fill in the quote, which begins at the base, and the sheet that finds each entry's rows."""
    style, axes = pages.style, list({id(x): x for block in blocks for x in block.axes}.values())
    heading = style(bold=True, bottom=1)
    entries = {x.lookup.entry: plan.base.get(x.lookup.entry) for x in axes}
    exposure = plan.exposure and say("Exposure ({})", plan.exposure)
    entries |= {exposure: 1} if exposure else {}
    page.write_row(0, 0, [say("Fill in"), say("Value")], heading)
    places = {}
    for row, (entry, value) in enumerate(entries.items(), 1):
        own = [x.lookup for x in axes if x.lookup.entry == entry]
        is_text = any(x.kind == "levels" and x.keys and isinstance(x.keys[0], str) for x in own)
        write_value(page, row, 0, entry)
        given = style(
            bg_color="#DDEBF7", border=1, align="right", num_format="@" if is_text else "General"
        )
        write_value(page, row, 1, value, given)
        places[entry] = f"$B${row + 1}"
    found = {}
    for k, axis in enumerate(axes):
        entry = f"{_quoted(page.name)}!{places[axis.lookup.entry]}"
        found[id(axis)] = _add_lookup(lookups, 3 * k, axis, entry, heading)
    first, points = len(entries) + 3, "0" if plan.has_whole_points else "0.0"
    titles = [say("Factor"), say("Relativity"), *[say("Points")] * plan.is_scorecard]
    page.write_row(first - 1, 0, titles, heading)
    for row, block in enumerate(blocks, first):
        write_value(page, row, 0, block.name)
        positions = [found[id(axis)] for axis in block.axes]
        cells = _corners(block, block.relativities, positions)
        formula = "*".join(f"{x}^({share})" if share else x for x, share in cells)
        page.write_formula(row, 1, f"={formula}", style(num_format="#,##0.0000"), "")
        if block.points is not None:
            page.write_formula(row, 2, _points(block, positions), style(num_format=points), "")
    last = first + len(blocks)
    product = "*".join(
        [f"B{row + 1}" for row in range(first, last)] + [places[x] for x in [exposure] if x]
    )
    results = [(say("Prediction"), product, "#,##0.0000")]
    if plan.is_scorecard:
        results = [(say("Chance of the event"), f"1/(1+1/({product}))", "0.00%")]
        results.append((say("Score"), f"SUM(C{first + 1}:C{last})", points))
    for row, (name, formula, shown) in enumerate(results, last + 1):
        page.write_string(row, 0, name, style(bold=True))
        page.write_formula(row, 1, f"={formula}", style(bold=True, num_format=shown), "")
    notes = [say("Leave a value empty where it is missing. An error means that it has no row.")]
    if any(axis.lookup.kind == "numbers" for axis in axes):
        notes.append(say("Between a number's listed values, the logarithm is interpolated."))
    for row, note in enumerate(notes, last + len(results) + 2):
        page.write_string(row, 0, note, style(italic=True))
    page.fit_to_pages(1, 0)
    page.set_column(0, 0, 34)
    page.set_column(1, 2, 18)


def _points(block: Block, rows: list[str]) -> str:
    """Between listed values, whole points are rounded after they are interpolated."""

    def total(column: int | None) -> str:
        cells = _corners(block, column or 0, rows)
        return "+".join(f"{x}*({share})" if share else x for x, share in cells)

    if block.unrounded is None:
        return f"={total(block.points)}"
    is_listed = "+".join(f"MOD({row},1)" for row in rows) + "=0"
    return f"=IF({is_listed},{total(block.points)},INT({total(block.unrounded)}+0.5))"


def _quoted(sheet: str) -> str:
    return _cells(sheet, 0, 1).rpartition("!")[0]


def _add_lookup(page: Any, column: int, axis: Listing, entry: str, heading: Any) -> str:
    """List what an entry may be, and return the cell that has its row, counting from 1."""
    from xlsxwriter.utility import xl_rowcol_to_cell

    lookup = axis.lookup
    write_value(page, 0, column, axis.name, heading)
    page.write_string(0, column + 1, say("Row"), heading)
    write_value(page, 1, column, say("This policy"))
    for k, key in enumerate(lookup.keys):
        write_value(page, FIRST_ROW + k, column, key)
    for k, position in enumerate(lookup.positions):
        page.write_number(FIRST_ROW + k, column + 1, 0 if position is None else position + 1)
    keys = _cells(page.name, column, len(lookup.keys))
    rows = _cells(page.name, column + 1, len(lookup.positions))
    gap = "NA()" if lookup.gap is None else lookup.gap + 1
    page.write_formula(
        1, column + 1, f'=IF({entry}="",{gap},{_row_of(lookup, entry, keys, rows)})', None, ""
    )
    page.set_column(column, column, 18)
    return f"{_quoted(page.name)}!{xl_rowcol_to_cell(1, column + 1, True, True)}"


def _row_of(lookup: Lookup, x: str, keys: str, rows: str) -> str:
    """Between two listed numbers, the row is a fraction."""
    if lookup.kind in ("levels", "bands"):
        below = f"SUMPRODUCT(--({keys}{'<' if lookup.right else '<='}{x}))" if lookup.keys else "0"
        found = f"IF(ISNUMBER({x}),INDEX({rows},1+{below}),0)"
        if lookup.kind == "levels":  # MATCH would ignore case, and take * for a wildcard
            found = f'SUMPRODUCT(EXACT({keys}&"",{x}&"")*{rows})'
        return f"IF({found}=0,{'NA()' if lookup.new is None else lookup.new + 1},{found})"
    value = f"MEDIAN({x},MIN({keys}),MAX({keys}))" if lookup.kind == "knots" else x
    at = f"MATCH({value},{keys},1)"
    low, high = f"INDEX({keys},{at})", f"INDEX({keys},{at}+1)"
    between = f"{at}+IF({value}={low},0,({value}-{low})/({high}-{low}))"
    return f"IF(AND(ISNUMBER({x}),{value}<=MAX({keys})),{between},NA())"


def _corners(block: Block, column: int, rows: list[str]) -> list[tuple[str, str]]:
    """Return the cells around a policy, each with its share, which is empty where there is one."""
    sizes = [len(axis.levels) for axis in block.axes]
    cells, sides = _cells(block.sheet, column, math.prod(sizes)), []
    for axis, row in zip(block.axes, rows, strict=True):
        around = [(f"INT({row})", f"(1-MOD({row},1))"), (f"ROUNDUP({row},0)", f"MOD({row},1)")]
        sides.append([(row, "")] if axis.lookup.kind in ("levels", "bands") else around)
    found = []
    for corner in itertools.product(*sides):
        steps = [f"({at}-1)*{math.prod(sizes[k + 1 :])}" for k, (at, _) in enumerate(corner[:-1])]
        place = "+".join([*steps, corner[-1][0] if corner else "1"])
        found.append((f"INDEX({cells},{place})", "*".join(share for _, share in corner if share)))
    return found
