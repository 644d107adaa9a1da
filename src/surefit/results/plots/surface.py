"""The fitted mean on two predictors, as a heat map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from surefit.arrays import Floats
from surefit.errors import FormulaError, quote
from surefit.formula.design import Design
from surefit.model.grid import Predictors, score_grid
from surefit.model.model import Model
from surefit.model_frame.labels import Labeller
from surefit.results.plots import canvas
from surefit.results.plots.fitted import MOST_LEVELS, held_texts, mean_label, typical_offset
from surefit.wording import listed, say

STEPS = 80
TOO_FAR = 0.08
"""A cell is left blank if no row is within this share of the picture from it."""
TAIL = 0.005
"""The share of the rows that an axis may leave out at each end, if they lie far from the rest."""


def pairs_of(model: Model, legible: Predictors | None = None) -> list[list[str]]:
    """Name the predictors of each surface and each found pair, the most important first.

    Given the predictors, it leaves out those with too many levels to be `legible`.
    """
    design: Design = model.spec.design
    terms = [x.term for x in design.smooths if x.across] + [x for x in design.found_terms if x[1:]]
    if found := model.findings:
        terms.sort(key=lambda term: -found.spreads[design.label(term)])
    pairs = {tuple(design.variables_of(term)): None for term in terms}
    crowded = {x for x, own in legible.levels.items() if len(own) > MOST_LEVELS} if legible else ()
    return [[*names] for names in pairs if len(names) == 2 and not {*names}.intersection(crowded)]


def _axis(predictors: Predictors, name: str) -> tuple[Any, Floats, Floats]:
    """Return the values to predict at, where they are drawn, and each row's place among them."""
    values = predictors.values[name] * 1.0
    if levels := predictors.levels.get(name):
        if len(levels) > MOST_LEVELS:
            raise FormulaError(
                f"{quote(name)} has too many levels to draw. The limit is {MOST_LEVELS}."
            )
        return levels, np.arange(len(levels), dtype=float), np.where(values < 0, np.nan, values)
    least, low, high, most = np.quantile(predictors.known(name), [0, TAIL, 1 - TAIL, 1])
    if most - least < 1.5 * (high - low) or low == high:
        low, high = least, most
    is_whole = high - low < STEPS and not (predictors.known(name) % 1).any()
    grid = np.arange(np.floor(low), high + 1) if is_whole else np.linspace(low, high, STEPS)
    return grid, grid, np.rint((values - grid[0]) / (grid[1] - grid[0] or 1.0))


def draw(model: Model, predictors: Predictors, names: list[str], ax: Axes | None) -> Axes:
    """Any other predictors are held at typical values."""
    if model.spec.likelihood.has_classes:
        raise FormulaError("A surface needs one mean. For several classes, use plot.boundary().")
    if len(set(names := [*map(predictors.named, names)])) != 2:
        raise FormulaError("Name the two predictors of the surface.")
    (x_values, x, x_places), (y_values, y, y_places) = (_axis(predictors, name) for name in names)
    held = {name: predictors.typical(name) for name in predictors.names if name not in names}
    grid: dict[str, Any] = {name: [value] * (len(x) * len(y)) for name, value in held.items()}
    grid |= {names[0]: list(x_values) * len(y), names[1]: [v for v in y_values for _ in x]}
    means = score_grid(model, grid, typical_offset(model, predictors)).means().reshape(len(y), -1)
    ends = [(-0.5, len(each) - 0.5) for each in (y, x)]
    is_known = np.isfinite(x_places + y_places)
    rows = np.histogram2d(y_places[is_known], x_places[is_known], means.shape, ends)[0]
    steps = [
        1.0 if name in predictors.levels else 1 / n
        for name, n in zip(names[::-1], rows.shape, strict=True)
    ]
    means[distance_transform_edt(rows == 0, steps) > TOO_FAR] = np.nan

    ax, labeller = canvas.axes(ax), Labeller(model.spec)
    (title,), font = canvas.lettering([say("risk score") if model.spec.risk else mean_label(model)])
    canvas.make_room(ax, 6.4, 4.4)
    seen = means[(rows > 0) & np.isfinite(means)]  # the colours span the cells that have rows
    span = {"vmin": seen.min(), "vmax": seen.max()} if seen.size else {}
    picture = ax.pcolormesh(x, y, means, cmap="viridis", shading="nearest", rasterized=True, **span)
    ax.figure.colorbar(picture, ax=ax).set_label(title, **font)
    for name, axis in zip(names, (ax.xaxis, ax.yaxis), strict=True):
        if levels := predictors.levels.get(name):
            is_crowded = axis is ax.xaxis and sum(len(str(level)) for level in levels) > 24
            slant = {"rotation": 40, "ha": "right"} if is_crowded else {}
            canvas.ticks(axis, [labeller.level(name, level) for level in levels], **slant)
        elif model.spec.design.roles[name].is_date:
            axis.axis_date()
            dates = ConciseDateFormatter(axis.get_major_locator())  # type: ignore[no-untyped-call]
            axis.set_major_formatter(dates)
        else:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    canvas.label(ax, labeller.column(names[0]), labeller.column(names[1]), say("Fitted mean"))
    conditions = held_texts(model, held)
    blank = say("Blank: no rows nearby") if np.isnan(means).any() else ""
    canvas.subtitle(ax, say("At {}", listed(conditions)) if conditions else "", blank)
    return ax
