"""A rating table as a workbook to hand over: a sheet for each factor, and one that prices a policy.

Users' text is only ever written as text. The formulas are ours, and refer to it by its cells.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
from rich.cells import cell_len

from surefit.analysis.rating import Plan
from surefit.analysis.rating_base import Listing
from surefit.analysis.rating_levels import cell_names
from surefit.results.layout import heading_of
from surefit.results.office import Pages
from surefit.results.quote import FIRST_ROW, Block, add_quote, write_value
from surefit.results.text import printable
from surefit.wording import Phrase, say

MOST_FACTORS, MOST_DRAWN, MOST_LINES, MOST_GRID_COLUMNS = 250, 200, 12, 250
BLUE, LIGHT_BLUE, GREY, PALE = "#0072B2", "#8FC1E3", "#BFBFBF", "#FFF2CC"
_FORMATS = {
    "exposure": "#,##0.0",
    "actual": "#,##0.0",
    "expected": "#,##0.0",
    "points": "0.0",
    "unrounded": "0.00",
}


def suits(plan: Plan, table: pd.DataFrame) -> bool:
    """Tell whether a table still has the rows that were planned, in their order."""
    is_whole = table.index.equals(plan.index) and "relativity" in table
    return is_whole and len(plan.blocks) <= MOST_FACTORS + 1


def add_tariff(pages: Pages, table: pd.DataFrame) -> None:
    """Add the quote, and after it each factor's sheet."""
    plan: Plan = table.attrs["plan"]
    quote, lookups = (pages.add(say(x)) for x in ("Quote", "Lookups"))
    blocks, start = [], 0
    for k, (name, axes) in enumerate(plan.blocks):
        rows = table.iloc[start : start + math.prod(len(x.levels) for x in axes)]
        if plan.unrounded and any(x.lookup.kind in ("numbers", "knots") for x in axes):
            rows = rows.assign(unrounded=plan.unrounded[k])
        sheet = _FactorSheet(
            pages, say(name) if isinstance(name, Phrase) else name, axes, rows, plan
        )
        blocks.append(sheet.write())
        start += len(rows)
    add_quote(pages, quote, lookups, blocks, plan)


class _Column(NamedTuple):
    key: str
    heading: str
    values: Sequence[Any]


class _FactorSheet:
    def __init__(
        self, pages: Pages, name: str, axes: list[Listing], rows: pd.DataFrame, plan: Plan
    ) -> None:
        self.pages, self.name, self.axes, self.rows, self.plan = pages, name, axes, rows, plan
        self.page = pages.add(name)
        self.levels = [_shown(axis, plan) for axis in axes]
        self.columns = list(self._columns())
        self.places = {column.key: k for k, column in enumerate(self.columns)}
        self.is_thin = rows["thin"].tolist() if "thin" in rows else [False] * len(rows)

    def _columns(self) -> Iterator[_Column]:
        """The levels, with the bounds of any bands, come before the numbers."""
        cells = list(itertools.product(*(range(len(x)) for x in self.levels)))
        for k, (axis, levels) in enumerate(zip(self.axes, self.levels, strict=True)):
            yield _Column(f"level{k}", axis.name, [levels[cell[k]] for cell in cells])
            for heading, bounds in _bounds(axis):
                yield _Column(f"{heading}{k}", heading, [bounds[cell[k]] for cell in cells])
        first = [x for x in ("relativity", "points", "lower", "upper") if x in self.rows]
        for key in dict.fromkeys([*first, *map(str, self.rows)]):
            values = self.rows[key].tolist()
            values = [say("thin") if x else None for x in values] if key == "thin" else values
            yield _Column(key, heading_of(key), values)

    def write(self) -> Block:
        page, style = self.page, self.pages.style
        page.write_string(0, 0, printable(self.name), style(bold=True, font_size=13))
        for k, (key, heading, values) in enumerate(self.columns):
            is_level = key.startswith("level")
            side = "left" if is_level else "right"
            page.write_string(
                FIRST_ROW - 1, k, printable(heading), style(bold=True, bottom=1, align=side)
            )
            longest = max(cell_len(str(x)) for x in (heading, *(values[:500] if is_level else ())))
            page.set_column(k, k, min(max(longest + 3, 13 if key in _FORMATS else 11), 45))
            for row, value in enumerate(values):
                is_lacking = key in ("relativity", "points") and math.isnan(value)
                own = self._style(key, value, self.is_thin[row], side)
                write_value(page, FIRST_ROW + row, k, say("none") if is_lacking else value, own)
        page.freeze_panes(FIRST_ROW, 0)
        page.set_landscape()
        page.fit_to_pages(1, 0)
        right = len(self.columns) + 1
        if len(self.axes) == 1:
            self._draw_factor(right)
        elif self.axes and len(self.levels[-1]) <= MOST_GRID_COLUMNS:
            self._draw_grid(right)
        return Block(
            self.name,
            page.name,
            self.axes,
            self.places["relativity"],
            self.places.get("points"),
            self.places.get("unrounded"),
        )

    def _style(self, key: str, value: Any, is_thin: bool, side: str) -> Any:
        shown = _FORMATS.get(key, "General")
        if key == "points" and self.plan.has_whole_points:
            shown = "0"
        elif key in ("relativity", "lower", "upper", "frequency", "severity"):
            shown = "0.000E+00" if 0 < value < 0.01 or value > 1e9 else "#,##0.0000"
        marked = {"bg_color": PALE, "italic": True} if is_thin else {}
        return self.pages.style(num_format=shown, align=side, **marked)

    def _draw_factor(self, right: int) -> None:
        """Draw the relativities with their limits, over bars of the exposure."""
        rows, lookup = self.rows[:MOST_DRAWN], self.axes[0].lookup
        is_curve = lookup.kind != "levels" and not (lookup.kind == "bands" and lookup.gap)
        chart = self.pages.book.add_chart({"type": "line"})
        keys = ["points"] if "points" in rows else ["relativity", "lower", "upper"]
        for key in (x for x in keys if x in rows):
            colour, shape = (BLUE, "circle") if key == keys[0] else (LIGHT_BLUE, "long_dash")
            paint = {"fill": {"color": colour}, "border": {"color": colour}}
            marker = {"type": shape, "size": 7 if len(rows) < 40 else 3, **paint}
            line = {"color": colour, "width": 2 if key == keys[0] else 1}
            look: Any = {"line": line} if is_curve else {"line": {"none": True}, "marker": marker}
            chart.add_series(self._series(key, len(rows)) | look)
        # A thin cell's limits must not squeeze the others out of sight.
        highest = min(2 * rows["relativity"].max(), rows.get("upper", rows["relativity"]).max())
        top = {"max": float(f"{1.1 * highest:.2g}")} if math.isfinite(highest) else {}
        chart.set_y_axis(_axis(keys[0]) | ({} if "points" in rows else {"min": 0} | top))
        chart.set_x_axis({"label_position": "low"})
        if "exposure" in rows:
            bars = self.pages.book.add_chart({"type": "column"})
            look = {"y2_axis": True, "gap": 40, "fill": {"color": GREY, "transparency": 50}}
            bars.add_series(self._series("exposure", len(rows)) | look)
            ends = {"min": 0, "max": float(f"{4 * rows['exposure'].max():.1g}")}
            bars.set_y2_axis({"name": heading_of("exposure"), "num_format": "General"} | ends)
            chart.combine(bars)
        self._place(chart, 0, right)

    def _series(self, key: str, rows: int) -> dict[str, Any]:
        def cells(column: int) -> list[Any]:
            return [self.page.name, FIRST_ROW, column, FIRST_ROW + rows - 1, column]

        return {"name": heading_of(key), "categories": cells(0), "values": cells(self.places[key])}

    def _draw_grid(self, right: int) -> None:
        """Set the last axis across, and the others down. The cells refer to the list."""
        from xlsxwriter.utility import xl_rowcol_to_cell

        page, style, (*down, across) = self.page, self.pages.style, self.levels
        key = "points" if "points" in self.places else "relativity"
        names, values = cell_names(down, {})[0], self.rows[key].tolist()
        page.write_string(0, right, f"{heading_of(key)}: {printable(self.name)}", style(bold=True))
        for j, level in enumerate(across):
            write_value(
                page, FIRST_ROW - 1, right + 1 + j, level, style(bold=True, bottom=1, align="right")
            )
        page.set_column(
            right, right + len(across), max(11, *(len(str(x)) + 2 for x in (*names, *across)))
        )
        for k, value in enumerate(values):
            i, j = divmod(k, len(across))
            write_value(page, FIRST_ROW + i, right, names[i], style(bold=True, align="left"))
            if not math.isnan(value):
                formula = "=" + xl_rowcol_to_cell(FIRST_ROW + k, self.places[key])
                own = self._style(key, value, self.is_thin[k], "right")
                page.write_formula(FIRST_ROW + i, right + 1 + j, formula, own, value)
        chart, last = self.pages.book.add_chart({"type": "line"}), FIRST_ROW + len(names) - 1
        for j in range(right + 1, right + 1 + len(across))[:: math.ceil(len(across) / MOST_LINES)]:
            chart.add_series(
                {
                    "name": [page.name, FIRST_ROW - 1, j],
                    "categories": [page.name, FIRST_ROW, right, last, right],
                    "values": [page.name, FIRST_ROW, j, last, j],
                    "line": {"width": 1.5},
                }
            )
        chart.set_y_axis(_axis(key))
        self._place(chart, last + 2, right)

    def _place(self, chart: Any, row: int, column: int) -> None:
        chart.set_title({"name": [self.page.name, 0, 0], "name_font": {"size": 12}})
        chart.set_legend({"position": "bottom"})
        chart.set_size({"width": 640, "height": 380})
        self.page.insert_chart(max(row, FIRST_ROW), column, chart)


def _axis(key: str) -> dict[str, Any]:
    grid = {"visible": True, "line": {"color": "#EEEEEE"}}
    return {"name": heading_of(key), "num_format": "0.0#", "major_gridlines": grid}


def _shown(axis: Listing, plan: Plan) -> list[Any]:
    """Return an axis's levels in the reader's words. Numbers stay numbers."""
    return [say("missing") if x is None else plan.words.get(x, x) for x in axis.levels]


def _bounds(axis: Listing) -> Iterator[tuple[str, list[float | None]]]:
    """Yield the lower and the upper bounds of bands. One that is open or pooled has none."""
    lookup = axis.lookup
    if lookup.kind != "bands":
        return
    headings = (say("Over"), say("Up to")) if lookup.right else (say("From"), say("Under"))
    for heading, ends in zip(headings, ([None, *lookup.keys], [*lookup.keys, None]), strict=True):
        own = [k for k in lookup.positions if list(lookup.positions).count(k) == 1]
        by_level = {k: end for k, end in zip(lookup.positions, ends, strict=True) if k in own}
        yield heading, [by_level.get(k) for k in range(len(axis.levels))]
