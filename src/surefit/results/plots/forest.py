"""Estimates with their intervals, one beneath another, as their table lists them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from surefit.model.fitted import Fitted
from surefit.model_frame.selection import chosen_coefficients
from surefit.results.cautions import cautions
from surefit.results.coefficients import Bounds, coefficient_table, shows_ratios
from surefit.results.layout import REFERENCE, labels_of
from surefit.results.plots import canvas, event_study
from surefit.results.plots.canvas import BLUE, GREY

MOST = 40


def height_for(fitted: Fitted) -> float:
    """Return the inches that the rows need."""
    design = fitted.model.spec.design
    others = 2 * sum(bool(factor.levels) for factor in design.factors.values())
    return inches_for(
        min(len(fitted.model.coef) + others * fitted.model.spec.likelihood.df_per_row, MOST)
    )


def inches_for(rows: int) -> float:
    return max(2.4, 1.1 + 0.24 * rows)


def forest(
    fitted: Fitted,
    exponentiate: bool | None,
    level: float,
    bounds: Bounds,
    ax: Axes | None,
    keep: str | Sequence[str] | None = None,
) -> Axes:
    """Draw ratios where `shows_ratios` says so. Of many coefficients, draw the clearest."""
    if exponentiate is None:
        exponentiate = shows_ratios(fitted)
    table = coefficient_table(fitted, level, exponentiate, bounds)
    table.attrs["cautions"] = cautions(fitted)
    spec, labels = fitted.model.spec, table.attrs["labels"]
    pairs = zip(spec.names, spec.column_terms, strict=True)
    hidden = [name for name, term in pairs if not term or labels[name].is_curve]
    rows = table if table.index.isin(hidden).all() else table.drop(hidden, errors="ignore")
    title = f"Estimates with {level:.0%} {'profile intervals' if bounds else 'intervals'}"
    if not fitted.certificate.converged:
        title = "Not converged"
    if net := fitted.shrinkage:
        title = "Penalised estimates"
        sizes = dict(zip(net.paths, net.costs, strict=True))
        coef = pd.Series(fitted.model.coef, spec.names)
        rows = rows.assign(statistic=coef * pd.Series(sizes, dtype=float))
    if keep is not None:
        columns = chosen_coefficients(spec, [keep] if isinstance(keep, str) else list(keep))
        if periods := event_study.periods_of(spec, columns):
            ax = event_study.draw(table, spec, periods, title, ax)
            canvas.subtitle(ax, canvas.caution_line(table.attrs["cautions"]))
            return ax
        rows = table.loc[[spec.names[j] for j in columns if spec.names[j] in table.index]]
    elif len(rows) > MOST:
        title += f": the {MOST} clearest of {len(rows):,}"
        strength = np.nan_to_num(abs(rows["statistic"].to_numpy()))
        rows = rows.iloc[np.sort(np.argsort(-strength)[:MOST])]
    return draw_rows(rows, title, ax)


def draw_rows(table: pd.DataFrame, title: str, ax: Axes | None) -> Axes:
    """Draw any table of estimates. A heading has a line of its own, and a reference is hollow."""
    ratio, previous = table.attrs.get("ratio"), ""
    names, places, headings = list[str](), list[int](), list[int]()
    estimate = table["estimate"].to_numpy()
    drawable = np.isfinite(np.log(estimate) if ratio else estimate)
    for name, label, value, shown in zip(
        table.index, labels_of(table), estimate, drawable, strict=True
    ):
        if label.heading and label.heading != previous:
            headings.append(len(names))
            names.append(label.heading)
        previous, text = label.heading, str(name) if label.is_curve else label.text
        if str(name).endswith(REFERENCE) and label.reference is not None:
            text = label.reference + REFERENCE
        places.append(len(names))
        headings += [] if label.heading else [len(names)]
        names.append(
            text + ("" if shown else " (no estimate)" if math.isnan(value) else " (off the scale)")
        )
    ax, y = canvas.axes(ax, inches_for(len(names))), np.array(places)
    tested = table["se"].notna().to_numpy() & drawable
    if table.attrs.get("has_tests", True):
        ax.axvline(float(bool(ratio)), color=GREY, linewidth=0.8)
    ax.hlines(y[tested], table["lower"][tested], table["upper"][tested], colors=BLUE, linewidth=1.8)
    ax.plot(estimate[tested], y[tested], "o", color=BLUE)
    ax.plot(estimate[drawable & ~tested], y[drawable & ~tested], "o", color=BLUE, mfc="white")
    if ratio:
        canvas.log_x(ax)
    canvas.ticks(ax.yaxis, names, fontsize="small")
    ax.tick_params(axis="y", length=0)
    for k in headings if len(headings) < len(names) else ():
        ax.get_yticklabels()[k].set_fontweight("bold")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    what = (ratio or table.attrs.get("estimate", "coefficient")).lower()
    canvas.label(ax, f"{what} for {table.attrs['outcome']}", "", title)
    add_subtitle(ax, table)
    return ax


def add_subtitle(ax: Axes, table: pd.DataFrame) -> None:
    """Say what a table's estimates are of and why any is lacking, and name the fit's cautions."""
    cautions = canvas.caution_line(table.attrs.get("cautions", ()))
    reasons = list(dict.fromkeys(filter(None, table.get("reason", ()))))
    canvas.subtitle(ax, *table.attrs.get("estimand", ()), *reasons[:1], cautions)
