"""The summary of a fit, as text and as HTML."""

import numpy as np
from rich.cells import cell_len

from surefit.model.fitted import Fitted
from surefit.results.cautions import MOSTLY_MISSING, NOT_CONVERGED, WEAK, cautions
from surefit.results.components import random_cells, smooth_cells
from surefit.results.event_study import SIZES, trend_lines
from surefit.results.findings import finding_cells, finding_remarks
from surefit.results.instruments import summary_lines
from surefit.results.markup import html_table, html_text
from surefit.results.sheet import Sheet
from surefit.results.summary.estimates import coefficient_cells
from surefit.results.summary.heading import facts, title
from surefit.results.summary.remarks import nonzero_count, what_is_measured
from surefit.results.summary.statistics import goodness_of_fit
from surefit.results.text import grid, printable
from surefit.wording import say

LEGEND = "Signif. codes: *** 0.001, ** 0.01, * 0.05, . 0.1"


class Summary(str):
    """Text that prints as it is, and shows as a table in a notebook."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarise(fitted: Fitted) -> Summary:
    """Write the summary."""
    found = cautions(fitted)
    top = [*(x.text for x in found if x.topic == MOSTLY_MISSING), title(fitted)]
    top += [_aligned(say("{}:", say(label))) + text for label, text in facts(fitted)]
    if warning := [x.text for x in found if x.topic in (NOT_CONVERGED, WEAK)]:
        top += ["", *warning]
    legend = [say(LEGEND)] if np.any(fitted.p_values < 0.1) else []
    bottom = [
        *goodness_of_fit(fitted),
        *summary_lines(fitted),
        *trend_lines(fitted),
        *[say(SIZES)] * bool(fitted.event and fitted.event.sizes),
        *what_is_measured(fitted),
        *nonzero_count(fitted),
        *finding_remarks(fitted.model),
    ]
    bottom += [x.text for x in found if x.topic not in (MOSTLY_MISSING, NOT_CONVERGED, WEAK)]
    bottom.append(say("Certificate: {}", fitted.certificate))
    coefficients = coefficient_cells(fitted)
    smooths, random = smooth_cells(fitted.model), random_cells(fitted.model)

    # Each table's first row is its heading. Its names and its stars are aligned to the left.
    tables = [coefficients]
    stars_column = max(len(coefficients[0]) - 1, 5)
    lines = [*map(printable, top), "", *grid(coefficients, left=(0, stars_column))]
    if len(smooths) > 1:
        tables.append(smooths)
        lines += ["", *grid(smooths, left=(0, 6))]
    lines += [*legend, ""]
    if len(found_terms := finding_cells(fitted.model)) > 1:
        tables.append(found_terms)
        lines += [*grid(found_terms, left=(0, 4)), ""]
    if len(random) > 1:
        tables.append(random)
        lines += [*grid(random, left=(0, 3)), ""]
    lines += map(printable, bottom)

    summary = Summary("\n".join(lines))
    summary.html = (
        f"<div><p><strong>{html_text(top[0])}</strong><br>{_html_lines(top[1:])}</p>"
        f"{''.join(html_table(Sheet.of(cells)) for cells in tables)}"
        f"<p>{_html_lines(legend + bottom)}</p></div>"
    )
    return summary


def _aligned(label: str) -> str:
    return label + " " * max(9 - cell_len(label), 1)


def _html_lines(lines: list[str]) -> str:
    return "<br>".join(html_text(line) for line in lines)
