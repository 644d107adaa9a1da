"""Actual and expected rates in groups of rows, over bars of their exposure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from surefit.errors import FormulaError
from surefit.results.layout import labels_of
from surefit.results.plots import canvas
from surefit.results.plots.canvas import BLUE, ORANGE
from surefit.wording import say

MOST_GROUPS = 40
NEAR = 1.05


def draw_experience(table: pd.DataFrame, x_label: str, title: str, ax: Axes | None) -> Axes:
    """Of many groups, those with the most exposure are drawn."""
    if len(table) > MOST_GROUPS:
        title = say("{}: the {} largest of {:,}", title, MOST_GROUPS, len(table))
        table = table.iloc[np.sort(np.argsort(-table["exposure"].to_numpy())[:MOST_GROUPS])]
    ax, x = canvas.axes(ax), np.arange(len(table))
    heights = 0.25 * table["exposure"] / table["exposure"].max()
    bars = ax.bar(x, heights, color="#DDDDDD", transform=ax.get_xaxis_transform())
    series = [
        ("actual_rate", "o", "black", say("actual")),
        ("expected_rate", "s-", BLUE, say("expected")),
    ]
    if "other_rate" in table:
        name = table.attrs.get("other") or say("other model")
        scale = table["actual"].sum() / (table["other_rate"] * table["exposure"]).sum()
        if table.attrs.get("other") and not 1 / NEAR < scale < NEAR:  # as a premium with loadings
            table, name = (
                table.assign(other_rate=table["other_rate"] * scale),
                say("{}, rescaled", name),
            )
        series.append(("other_rate", "^--", ORANGE, name))
    entries = [
        (ax.plot(x, table[key].to_numpy(), style, color=colour, ms=5)[0], name)
        for key, style, colour, name in series
    ]
    rates = table[[key for key, *_ in series]].to_numpy()
    reach = np.ptp(rates) or abs(rates.max()) or 1.0
    ax.set_ylim(rates.min() - 0.45 * reach, rates.max() + 0.3 * reach)
    if rates.min() >= 0:
        ax.set_yticks(
            [y for y in ax.get_yticks() if max(0, ax.get_ylim()[0]) <= y <= ax.get_ylim()[1]]
        )
    is_crowded = len("".join(map(str, table.index))) > 45
    slanted = {"rotation": 45, "ha": "right", "fontsize": "small"} if is_crowded else {}
    canvas.ticks(ax.xaxis, [label.text for label in labels_of(table)], **slanted)
    canvas.legend(ax, [*entries, (bars, say("exposure"))], across=True)
    canvas.label(ax, x_label, say("{}, as a rate", table.attrs["outcome"]), title)
    return ax


def draw_lift(table: pd.DataFrame, ax: Axes | None) -> Axes:
    if "other_rate" in table:
        return draw_experience(
            table, say("bin, by the ratio of the two predictions"), say("Double lift"), ax
        )
    return draw_experience(table, say("bin, by the predicted rate"), say("Lift"), ax)


def draw_by_column(table: pd.DataFrame, ax: Axes | None) -> Axes:
    if table.index.nlevels > 1:
        raise FormulaError("This picture is of one column. The table takes two.")
    return draw_experience(table, table.attrs["corner"], say("Actual against expected"), ax)
