"""The coefficients with their intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from surefit.model.fitted import Fitted
from surefit.results.coefficients import Bounds, coefficient_table, ratio_name
from surefit.results.plots import canvas, event_study
from surefit.results.plots.canvas import BLUE, GREY
from surefit.results.selection import chosen_coefficients

MOST = 40


def height_for(fitted: Fitted) -> float:
    """Return the inches that the rows need."""
    design = fitted.model.spec.design
    references = sum(bool(factor.levels) for factor in design.factors.values())
    return max(
        2.4,
        1.1
        + 0.24
        * min(len(fitted.model.coef) + references * fitted.model.spec.likelihood.df_per_row, MOST),
    )


def forest(
    fitted: Fitted,
    exponentiate: bool | None,
    level: float,
    bounds: Bounds,
    ax: Axes | None,
    keep: str | Sequence[str] | None = None,
) -> Axes:
    """Draw ratios where the link gives them. Of many coefficients, draw the clearest."""
    if exponentiate is None:
        exponentiate = ratio_name(fitted.model.spec) is not None
    table = coefficient_table(fitted, level, exponentiate, bounds)
    spec = fitted.model.spec
    constants = [name for name, term in zip(spec.names, spec.column_terms, strict=True) if not term]
    rows = table if table.index.isin(constants).all() else table.drop(constants, errors="ignore")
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
            return event_study.draw(table, spec, periods, title, ax)
        rows = table.loc[[spec.names[j] for j in columns if spec.names[j] in table.index]]
    elif len(rows) > MOST:
        title += f": the {MOST} clearest of {len(rows):,}"
        rows = rows.iloc[
            np.sort(np.argsort(-np.nan_to_num(abs(rows["statistic"].to_numpy())))[:MOST])
        ]
    ax, y = (
        canvas.axes(ax, height_for(fitted) if keep is None else max(2.4, 1.1 + 0.24 * len(rows))),
        np.arange(len(rows)),
    )
    estimate = rows["estimate"].to_numpy()
    tested = rows["se"].notna().to_numpy()
    drawable = np.isfinite(np.log(estimate) if exponentiate else estimate)
    tested = tested & drawable
    ax.axvline(float(exponentiate), color=GREY, linewidth=0.8)
    ax.hlines(y[tested], rows["lower"][tested], rows["upper"][tested], colors=BLUE, linewidth=1.8)
    ax.plot(estimate[tested], y[tested], "o", color=BLUE)
    ax.plot(estimate[drawable & ~tested], y[drawable & ~tested], "o", color=BLUE, mfc="white")
    if exponentiate:
        canvas.log_x(ax)
    names = [
        name + ("" if shown else " (no estimate)" if np.isnan(value) else " (off the scale)")
        for name, shown, value in zip(rows.index, drawable, estimate, strict=True)
    ]
    canvas.ticks(ax.yaxis, names, fontsize="small")
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    canvas.label(ax, (table.attrs["ratio"] or "coefficient").lower(), "", title)
    return ax
