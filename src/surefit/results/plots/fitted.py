"""The data, with the model drawn over it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from surefit.analysis.population import Population
from surefit.arrays import Array, Floats, to_numpy
from surefit.engine.rows import Block
from surefit.errors import DataError, FormulaError, listing, quote
from surefit.io import Level
from surefit.io.dates import date_text
from surefit.model.grid import Predictors, score_grid
from surefit.model.model import Model
from surefit.model.tally import Tally
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.labels import Labeller
from surefit.results.plots import canvas
from surefit.results.plots.canvas import COLOURS, DASHES, GREY, MARKERS
from surefit.wording import listed, say

MOST_LEVELS = 40


def has_curves(predictors: Predictors) -> bool:
    """Tell whether one or two predictors have few enough levels to be drawn as curves."""
    name, by = choose_axes(predictors, None, None)
    return is_legible(predictors, name, by)


def is_legible(predictors: Predictors, name: str, by: str | None) -> bool:
    sizes = {each: len(levels) for each, levels in predictors.levels.items()}
    return sizes.get(name, 0) <= MOST_LEVELS and sizes.get(by or "", 0) <= len(COLOURS)


def partner(predictors: Predictors, name: str) -> str | None:
    """Return a predictor that interacts with this one, if there is one that can be drawn."""
    design = predictors.sample.spec.design
    terms = design.terms + [smooth.term for smooth in design.smooths]
    together = (names for term in terms if name in (names := design.variables_of(term)))
    others = (other for names in together for other in names if other != name)
    return next((other for other in others if is_legible(predictors, name, other)), None)


def curve(
    model: Model,
    predictors: Predictors,
    name: str | None,
    by: str | None,
    level: float,
    ax: Axes | None,
) -> Axes:
    """Draw the mean against one predictor, with its band, holding any others at typical values."""
    classes = model.spec.classes if model.spec.likelihood.has_classes else None
    if classes and by:
        raise FormulaError(
            f"Each class has a curve already, so there is none for each {quote(by)}. The "
            "chances by both are in means(..., by=)."
        )
    name, by = choose_axes(predictors, name, by)
    by = None if classes else by  # each class has a curve
    if not is_legible(predictors, name, by) or len(classes or ()) > len(COLOURS):
        raise FormulaError(
            f"Too many levels to draw: the limit is {MOST_LEVELS} along the axis, and "
            f"{len(COLOURS)} curves."
        )
    ax = canvas.axes(ax)
    held = {x: predictors.typical(x) for x in predictors.names if x not in (name, by)}
    levels = predictors.levels.get(name)
    x = np.arange(len(levels)) if levels else predictors.span(name)
    groups = predictors.examples(by) if by else list(classes or [None])
    offset, entries = typical_offset(model, predictors), []
    population, labeller = Population(model, held=frozenset()), Labeller(model.spec)
    for k, group in enumerate(groups):
        constants = held | {by: group} if by else held
        grid: dict[str, Any] = {other: [value] * len(x) for other, value in constants.items()}
        scored = score_grid(model, grid | {name: levels or x}, offset)
        mean, (low, high) = scored.means(), scored.band(level)
        if classes:
            mean, low, high = mean[:, k], low[:, k], high[:, k]
        if levels:
            at = x + 0.5 * (k + 0.5) / len(groups) - 0.25
            ax.vlines(at, low, high, colors="black", linewidth=2, zorder=3)
            (line,) = ax.plot(at, mean, MARKERS[k], color=COLOURS[k], mec="black", ms=8, zorder=3)
        else:
            dashes = "-" if population.depends_on_variances else DASHES[k % 4]
            ax.fill_between(x, low, high, color=COLOURS[k], alpha=0.2, linewidth=0)
            (line,) = ax.plot(x, mean, dashes, color=COLOURS[k], linewidth=2, zorder=3)
        entries.append(
            (line, labeller.level(by or model.spec.response, _distinct_text(group, groups)))
        )
        if population.depends_on_variances:
            outcome = model.spec.likelihood.outcomes(classes or ())[k if classes else 0]
            loadings = scored.new_level_loadings(bare=True)
            means = population.of(outcome).means_by_row(scored.eta.T, loadings)
            if levels:
                ax.plot(at, means, "_", color=COLOURS[k], ms=18, mew=2, zorder=4)
            else:
                ax.plot(x, means, ":", color=COLOURS[k], linewidth=2, zorder=3)
    if not any(np.isfinite(line.get_ydata()).any() for line, _ in entries):
        raise DataError(
            f"There is no curve for {quote(name)}: it is collinear with other predictors, so it "
            "cannot vary while they are held.",
            [name],
        )
    # With others held fixed, the points would not belong to the curve.
    if not (held or classes or model.absorbed):
        _observations(ax, predictors, name, by if by in predictors.levels else None)
    elif not levels:
        rug(ax, predictors.known(name), predictors.known_tally(name))
        if not (classes or by):
            _adjusted_bins(ax, model, predictors, name, x, scored.eta)
    if levels:
        _level_ticks(ax, [labeller.level(name, level) for level in levels])
    elif model.spec.design.roles[name].is_date:
        canvas.date_x(ax)
    if by or classes:
        column = by or model.spec.response.column or say("class")
        canvas.legend(ax, entries, labeller.column(column))
    style, remark = say("Bars") if levels else say("Dotted"), ""
    if not (classes or predictors.is_known(name).all()):
        at_gap = {x: [value] * len(groups) for x, value in (held | {name: None}).items()}
        means = score_grid(model, at_gap | ({by: groups} if by else {}), offset).means()
        if np.isfinite(means).all():
            remark = say("Where it is missing: {}", listed(f"{x:.3g}" for x in means))
    _label_curve(ax, population, name, held, level, style, remark)
    return ax


def _level_ticks(ax: Axes, levels: list[str]) -> None:
    is_crowded = sum(len(str(level)) for level in levels) > 50
    slant = {"rotation": 40, "ha": "right"} if is_crowded else {}
    canvas.ticks(ax.xaxis, levels, **slant)
    ax.set_xlim(-0.6, len(levels) - 0.4)


def _label_curve(
    ax: Axes,
    population: Population,
    name: str,
    held: dict[str, Level],
    level: float,
    style: str,
    remark: str,
) -> None:
    """Name the axes, and say at which values the other predictors are held."""
    model = population.fitted
    title_of = Labeller(model.spec).column
    title, band = say("Fitted mean"), ""
    if np.isfinite(model.se).any():
        if model.absorbed:  # the effects' own errors are not known, and cancel from a difference
            band = say("Band: {:.0%} interval of the difference from the average row", level)
        elif model.spanned_cluster:
            band = say(
                "No interval: clustering cannot measure the error of each cluster's own effect"
            )
        else:
            title = say("Fitted mean with {:.0%} interval", level)
    canvas.label(ax, title_of(name), mean_label(model), title)
    conditions = held_texts(model, held)
    if population.depends_on_variances:
        conditions.append(say("a group whose effects are zero"))
        band = say("{}: the population's mean, over all groups", style)
    elif model.absorbed or model.spec.design.random:
        conditions.append(say("the average group"))
    canvas.subtitle(ax, say("At {}", listed(conditions)) if conditions else "", band, remark)


def held_texts(model: Model, held: dict[str, Level]) -> list[str]:
    """Say at which value each of some predictors is held."""
    labeller, roles = Labeller(model.spec), model.spec.design.roles

    def text(name: str, value: Level) -> str:
        if roles[name].is_date:
            return date_text(float(value))
        return labeller.level(name, _distinct_text(value, [value]))

    return [f"{labeller.column(name)} = {text(name, value)}" for name, value in held.items()]


def _adjusted_bins(
    ax: Axes, model: Model, predictors: Predictors, name: str, x: Array, eta: Floats
) -> None:
    """Show the data in bins: each lies off the curve by as much as its rows lie off their fit."""
    likelihood, coef, values = model.spec.likelihood, model.finite, predictors.values[name]

    def task(block: Block) -> Floats:
        derivatives = likelihood.derivatives(block.response, block.predictor(coef))
        return np.stack([to_numpy(block.weigh(each)) for each in derivatives], 1)

    score, information = predictors.sample.rows.collect(task)[~np.isnan(values)].T
    values, tally = predictors.known(name), predictors.known_tally(name)
    bins = tally.bins(values, 3, 25)
    centres = tally.means_by(bins, values)
    shifts = np.bincount(bins, score) / np.bincount(bins, information)
    along = np.interp(centres, x, eta)
    if model.findings:  # its curve may vary much within a bin
        along = tally.means_by(bins, np.interp(values, x, eta))
    heights = likelihood.link.mean(along + shifts)
    ax.scatter(centres, heights, s=18, color=GREY, linewidths=0, zorder=4)


def rug(ax: Axes, values: Floats, tally: Tally) -> None:
    """Mark along the axis where the rows are."""
    marks = tally.quantiles(values, np.linspace(0, 1, min(tally.size, 300)), nearest=True)
    ax.vlines(marks, 0, 0.025, GREY, alpha=0.35, linewidth=0.8, transform=ax.get_xaxis_transform())


def _distinct_text(value: Any, values: list[Any]) -> Any:
    """Write a number with four digits, or as many more as tell it from the other values."""
    if not isinstance(value, float):
        return value
    for digits in range(4, 17):
        if len({f"{x:.{digits}g}" for x in values}) == len(values):
            return f"{value:.{digits}g}"
    return f"{value:.17g}"


def choose_axes(predictors: Predictors, name: str | None, by: str | None) -> tuple[str, str | None]:
    """Return the predictor along the axis and the one that divides the curves, if not given."""
    numbers = [x for x in predictors.names if x not in predictors.levels]
    factors = [x for x in predictors.names if x in predictors.levels]
    names = numbers + sorted(factors, key=lambda x: len(predictors.levels[x]), reverse=True)
    design = predictors.sample.spec.design
    if name is None and len(names) > 2 and design.smooths:
        name = design.variables_of(design.smooths[0].term)[0]
    if name is not None and by is None:  # curves by a factor are drawn together
        pairs = (design.variables_of(smooth.term) for smooth in design.smooths if smooth.by)
        by = next(
            (x[-1] for x in pairs if x[0] == name and is_legible(predictors, name, x[-1])), None
        )
    if name is None:
        if not 0 < len(names) <= 2:
            raise FormulaError(
                f"Say which predictor to draw. The model has {listing(names) or 'none'}."
            )
        rest = [other for other in names if other != by] or names
        name, by = rest[0], by or (rest[1] if len(rest) > 1 else None)
    if by == name:
        raise FormulaError(f"{quote(name)} is along the axis, so it cannot also divide the curves.")
    return predictors.named(name), by and predictors.named(by)


def _observations(ax: Axes, predictors: Predictors, name: str, by: str | None) -> None:
    """Draw the rows themselves, which are jittered if the axis has levels."""
    sample = predictors.sample
    rows = canvas.shown(sample.rows.height)
    some = sample.rows.take(rows)
    y = some.collect(lambda block: block.response)
    x = predictors.values[name][rows] * 1.0
    y = y / exposure_of(sample.spec).of_rows(sample)[rows]
    groups = predictors.values[by][rows] if by else np.zeros(len(rows), int)
    if name in predictors.levels:
        x[x < 0] = np.nan
        number = len(predictors.levels[by]) if by else 1
        x += 0.5 * (groups + np.random.default_rng(0).uniform(0.15, 0.85, len(x))) / number - 0.25
    weights = predictors.tally.weights[rows]
    for k in np.unique(groups):
        style = canvas.dots(len(rows), COLOURS[k] if by else GREY, MARKERS[k])
        style = canvas.sized(style, weights[groups == k], weights.mean())
        ax.scatter(x[groups == k], y[groups == k], **style)


def typical_offset(model: Model, predictors: Predictors) -> float:
    """A rate is drawn for one unit of exposure. Any other offset is held at its median."""
    sample = predictors.sample
    if not sample.spec.has_offset:
        return 0.0
    offsets: Floats = sample.rows.collect(lambda block: block.offset)
    if model.absorbed:  # the fitted rows have their effects there too
        offsets = offsets - sample.rows.absorbed().dot(model.absorbed.offsets)
    offsets = offsets - np.log(exposure_of(sample.spec).of_rows(sample))
    return float(predictors.tally.quantiles(offsets, 0.5))


def mean_label(model: Model) -> str:
    spec = model.spec
    name, trials = Labeller(spec).response, spec.extras.trials
    if spec.likelihood.has_classes:
        return say("probability")
    if spec.classes:
        return f"P({name} = {Labeller(spec).level(spec.response, spec.classes[1])})"
    if unit := exposure_of(spec).name:
        return say("{} per unit of {}", name, unit)
    return f"{name} / {trials}" if trials else name
