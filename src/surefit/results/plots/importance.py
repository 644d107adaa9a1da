"""Each term's share of the prediction, as bars."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from surefit.results.plots import canvas
from surefit.wording import say

MOST_DRAWN = 20


def draw(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """`table` is from `importance`."""
    shown, labels = table[table["share"] > 0].head(MOST_DRAWN)[::-1], table.attrs["labels"]
    ax = canvas.axes(ax, max(2.6, 1.1 + 0.22 * len(shown)))
    ax.barh(range(len(shown)), shown["share"], color=canvas.BLUE)
    names = [labels[name].text if name in labels else name for name in shown.index]
    canvas.ticks(ax.yaxis, names, fontsize="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    canvas.label(ax, say("share of the terms' variance"), "", say("Importance of the terms"))
    if (more := int((table["share"] > 0).sum()) - len(shown)) > 0:
        canvas.subtitle(ax, say("Not shown: {:,} smaller ones", more))
    return ax
