"""The sections of a report. Each yields pieces of HTML."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from surefit.analysis import diagnostics, experience, proportional_hazards, proportional_odds
from surefit.analysis.anova import TITLES, anova
from surefit.analysis.effects import marginal_effects
from surefit.analysis.evaluation import SCALARS, evaluate, evaluate_copies
from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.proportional_odds import proportional_odds_test, takes_the_test
from surefit.analysis.variance_profile import variance_table
from surefit.combinations import Feature, goes_with
from surefit.model.contributions import spans_by_term, spreads_of
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.model.model import Model
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.labels import Labeller, is_curve
from surefit.results import answers
from surefit.results.coefficients import OF_ROWS, Bounds, coefficient_table, shows_ratios
from surefit.results.components import random_cells, smooth_cells
from surefit.results.event_study import event_frame
from surefit.results.findings import finding_remarks, importance_frame
from surefit.results.frames import confusion_cells
from surefit.results.group_effects import group_labels
from surefit.results.instruments import tests_frame
from surefit.results.plots import boundary, forest, importance, paths, surface, training
from surefit.results.plots import diagnostics as residual_plots
from surefit.results.plots import fitted as overlays
from surefit.results.plots.event_study import draw_study
from surefit.results.plots.experience import draw_by_column, draw_lift
from surefit.results.plots.hazards import changing_effect
from surefit.results.plots.levels import caterpillar
from surefit.results.plots.ratios import draw_against
from surefit.results.report import page
from surefit.results.report.variables import lumped, variables_sheet
from surefit.results.summary.estimates import MOST_SHOWN, MOST_SHRUNK
from surefit.results.summary.remarks import nonzero_count, what_is_measured
from surefit.results.summary.statistics import goodness_of_fit
from surefit.wording import say

MOST_PROFILED = 5000
MOST_SURFACES = 4
MOST_CURVES = 8
MOST_EFFECTS = 60
NOT_THE_TREND = (
    "The line of an instrumented variable is its effect, which the dots need not follow."
)
OF_ONE_COPY = "This is of the first imputed copy."


def variables(predictors: Predictors, is_imputed: bool) -> Iterator[str]:
    if predictors.names:
        if is_imputed:
            yield page.note(say(OF_ONE_COPY))
        if predictors.sample.spec.follow_up[1:]:
            yield page.note(say(OF_ROWS))
        yield page.table(variables_sheet(predictors, Labeller(predictors.sample.spec)))


def coefficients(fitted: Fitted, level: float, bounds: Bounds) -> Iterator[str]:
    table = coefficient_table(fitted, level, shows_ratios(fitted), bounds)
    if fitted.shrinkage and len(table) > MOST_SHOWN:
        names = np.array(fitted.model.spec.names)[fitted.model.coef != 0]
        table = table[table.index.isin(names[:MOST_SHRUNK])]
    if event := fitted.model.spec.design.event:  # its cells have a section of their own
        table = table[~table.index.str.startswith(event.key)]
        if table.empty:
            return
    if fitted.has_errors:
        kind = (
            say("Profile-likelihood intervals and Wald tests")
            if bounds
            else say("Wald intervals and tests")
        )
        yield page.note(say("{}. Standard errors are {}.", kind, fitted.model.covariance))
    yield page.table(table)
    yield from map(page.paragraph, nonzero_count(fitted))
    labels = table.attrs["labels"]
    pairs = zip(fitted.model.spec.names, fitted.model.spec.column_terms, strict=True)
    if any(term and not labels[name].is_curve for name, term in pairs):
        draw = partial(forest.forest, fitted, None, level, bounds)
        yield page.picture(draw, forest.height_for(fitted), 6.4)


def event_study(fitted: Fitted, level: float) -> Iterator[str]:
    if fitted.event:
        yield page.picture(partial(draw_study, fitted, False, level), 4.2, 6.4)
        for pooled in False, True:
            table = event_frame(fitted, pooled, level, False)
            table.attrs["notes"] *= pooled
            yield page.table(table)


def instruments(fitted: Fitted) -> Iterator[str]:
    if fitted.instruments:
        yield page.table(tests_frame(fitted))


def components(fitted: Fitted, with_data: FitWithData | None, level: float) -> Iterator[str]:
    model = fitted.model
    yield from (
        page.table(cells) for cells in (smooth_cells(model), random_cells(model)) if cells[1:]
    )
    if not model.spec.design.random:
        return
    if with_data and with_data.sample.rows.height <= MOST_PROFILED:
        yield page.note(
            say("Standard deviations and correlations, with {:.0%} profile intervals.", level)
        )
        yield page.table(variance_table(with_data, level))
    yield page.gallery([partial(caterpillar, model, x, None, level) for x in group_labels(model)])


def penalty(fitted: Fitted) -> Iterator[str]:
    if net := fitted.shrinkage:
        pictures = [paths.path] + ([paths.cross_validation] if net.validation else [])
        yield page.gallery([partial(draw, fitted) for draw in pictures])


def tests(fitted: Fitted, copies: Sequence[FitWithData]) -> Iterator[str]:
    if fitted.penalty.has_standard_errors and len(table := anova(fitted, lambda: copies[0], None)):
        kind = say(TITLES[table.attrs["test"]])
        kind = say("penalised {}", kind) if fitted.penalty.name else kind
        yield page.note(
            say("Type II {}: each term after all the others that do not contain it.", kind)
        )
        yield page.table(answers.of_terms(fitted, table))


def effects(fitted: Fitted, copies: Sequence[FitWithData], level: float) -> Iterator[str]:
    if not goes_with(fitted.model.spec.design, Feature.MARGINAL_EFFECTS):
        return
    predictors = Predictors(copies[0].whole)
    size = sum(max(len(predictors.levels.get(name, ())) - 1, 1) for name in predictors.names)
    if size > MOST_EFFECTS:
        yield page.note(say("Not shown: there are {:,}. marginal_effects() lists them.", size))
    elif size:
        yield page.note(say("The change in the predicted mean, averaged over the rows."))
        yield page.table(answers.of_effects(fitted, marginal_effects(copies, level)))


def curves(fitted: Fitted, predictors: Predictors, level: float) -> Iterator[str]:
    """Draw each predictor's curve: splines and smooths first, since the table cannot show them."""
    model, design = fitted.model, fitted.model.spec.design
    curved = {x for f in design.factors.values() if is_curve(f) for x in f.expression.variables}
    names = [name for name in predictors.names if overlays.is_legible(predictors, name, None)]
    pooled = lumped(design)
    names = [x for x in names if not pooled.keys() & {x, overlays.partner(predictors, x)}]
    if model.findings or len(names) > MOST_CURVES:
        names = _by_importance(model, predictors.sample, names)
    if not model.findings:
        names.sort(key=lambda name: name not in curved)
    if model.spec.risk:
        yield from _ratio_curves(fitted, predictors, [x for x in names if x in curved], level)
        return
    n_shown = max(MOST_CURVES, len(curved))
    drawings: list[Callable[[Axes], object]] = [
        partial(overlays.curve, model, predictors, name, overlays.partner(predictors, name), level)
        for name in names[:n_shown]
    ]
    pairs = surface.pairs_of(model, predictors)
    if not model.spec.likelihood.has_classes:
        drawings += [partial(surface.draw, model, predictors, x) for x in pairs[:MOST_SURFACES]]
    if boundary.suits(fitted, predictors):
        drawings.insert(0, partial(boundary.draw, model, predictors))
    if fitted.run:
        drawings.append(partial(training.history, [(training.run_name(fitted), fitted)], None))
    if len(predictors.names) > 1:
        note = say(
            "Each predictor in turn, with the others at their median or commonest level. Grey "
            "dots are the data in bins, adjusted for the others, and marks show where the rows "
            "are."
        )
        if len(names) > n_shown:
            note += say(" The {} most important are shown.", n_shown)
        yield page.note(note)
    if drawings and fitted.instruments:
        yield page.note(say(NOT_THE_TREND))
    if drawings:
        yield page.gallery(drawings)


def _by_importance(model: Model, sample: ModelFrame, names: list[str]) -> list[str]:
    """Return those of some predictors that have an effect, the most important first."""
    design, variances = model.spec.design, Counter[str]()
    effects = model.absorbed.offsets if model.absorbed else None
    spreads = (
        model.findings.spreads if model.findings else spreads_of(sample, model.finite, effects)
    )
    for label, (span, *_) in spans_by_term(design).items():
        square: Any = spreads.get(label, 0.0) ** 2
        variances.update(dict.fromkeys(design.variables_of(span.term), square))
    return [name for name, _ in (+variances).most_common() if name in names]


def found_terms(fitted: Fitted) -> Iterator[str]:
    if found := fitted.model.findings:
        table = importance_frame(fitted.model, found.spreads)
        yield page.gallery([partial(importance.draw, table)])
        yield page.table(table[table["share"] > 0])
        yield from map(page.note, finding_remarks(fitted.model))


def _ratio_curves(
    fitted: Fitted, predictors: Predictors, names: list[str], level: float
) -> Iterator[str]:
    """A partial likelihood has no mean to draw, and its straight lines are in the table."""
    if fitted.has_errors and (numbers := [x for x in names if x not in predictors.levels]):
        pairs = ((x, overlays.partner(predictors, x)) for x in numbers)
        yield page.gallery(
            [partial(draw_against, fitted, predictors, *pair, "median", level) for pair in pairs]
        )


def goodness(
    fitted: Fitted, copies: Sequence[FitWithData], held_out: ModelFrame | None
) -> Iterator[str]:
    yield from map(page.paragraph, (*goodness_of_fit(fitted), *what_is_measured(fitted)))
    found = {say("Training rows"): evaluate_copies(copies)} if copies else {}
    if held_out:
        found[say("Held-out rows")] = evaluate(fitted.model, held_out, "nan")
    name, evaluation = list(found.items())[-1]
    if evaluation.confusion is None and evaluation.gini is None and not held_out:
        return
    if not held_out:
        yield page.note(
            say("These describe the training rows, so new rows will usually do somewhat worse.")
        )
    elif weightless := held_out.row_counts.complete - held_out.rows.height:
        yield page.note(say("Of the held-out rows, {:,} have a weight of zero.", weightless))
    if held_out and (lost := evaluation.omitted - weightless):
        yield page.note(
            say(
                "Of the held-out rows, {:,} lack a value or have a new level, and are left out.",
                lost,
            )
        )
    measures = pd.DataFrame([each.scalars() for each in found.values()], list(found))
    yield page.table(measures[[x for x in SCALARS if x in measures and x != "omitted"]])
    if evaluation.note:
        yield page.note(evaluation.note)
    if evaluation.confusion is not None:
        yield page.note(say("{}, by the likeliest class:", name))
        yield page.table(confusion_cells(evaluation.confusion))
    if evaluation.roc is not None:
        yield page.gallery(
            [partial(draw, evaluation) for draw in (residual_plots.roc, residual_plots.calibration)]
        )


def validation(fitted: Fitted, rows: ModelFrame, is_held_out: bool) -> Iterator[str]:
    """Show the lift, and actual against expected, for a model of rates or chances.

    On the training rows a factor's totals agree by construction, so factors are left out.
    """
    model = fitted.model
    likelihood = model.spec.likelihood
    if likelihood.has_classes or likelihood.family.means[0] != 0 or model.spec.risk:
        return
    found, design = Experience.of(model, rows, "nan"), model.spec.design
    lift = answers.of_experience(fitted, experience.lift(found, 10, None), is_lift=True)
    if fitted.copies and not is_held_out:
        yield page.note(say(OF_ONE_COPY))
    yield page.note(
        say("On the held-out rows, in bins of equal exposure.")
        if is_held_out
        else say("On the training rows, in bins of equal exposure.")
    )
    yield page.table(lift)
    coded = {x.expression.column for x in design.factors.values() if x.levels}
    names = [name for name in design.variables if is_held_out or name not in coded]
    names = [name for name in names if name not in lumped(design)]
    if len(names) >= MOST_CURVES:
        names = _by_importance(model, rows, names)

    def by_column(name: str, ax: Axes) -> None:
        table = experience.by_columns(found, rows, [name], 10)
        draw_by_column(answers.of_experience(fitted, table), ax)

    drawings = [partial(by_column, name) for name in names[: MOST_CURVES - 1]]
    yield page.gallery([partial(draw_lift, lift), *drawings])


def _hazards(whole: Fitted, copies: Sequence[FitWithData]) -> Iterator[str]:
    model = whole.model
    if not (model.baseline and whole.has_errors and len(model.free)):
        return
    yield page.note(
        say("{}. A small p-value speaks against the model.", say(proportional_hazards.TITLE))
    )
    yield page.table(
        answers.of_terms(whole, proportional_hazards.proportional_hazards_test(copies))
    )
    drift = proportional_hazards.Drift(copies[0])
    labels = Labeller(model.spec).coefficients()
    names = [x for j in model.kept if not labels[x := model.spec.names[j]].is_curve]
    if names:
        yield page.gallery([partial(changing_effect, drift, x, 0.95) for x in names[:MOST_CURVES]])


def checks(whole: Fitted, copies: Sequence[FitWithData]) -> Iterator[str]:
    if whole.copies:
        yield page.note(say(OF_ONE_COPY))
    with_data = copies[0]
    fitted, design = with_data.fitted, with_data.sample.spec.design
    if not (fitted.statistics.df_resid and fitted.statistics.dispersion > 0):
        yield page.note(say("Not shown: the fit is saturated or perfect, so it has no residuals."))
        return
    pictures = [residual_plots.leverage] if fitted.has_errors and not design.auto else []
    if design.is_conditioned:
        yield from _hazards(whole, copies)
        pictures = [residual_plots.residuals]
    elif fitted.instruments:  # its residuals have a trend wherever the instruments were needed
        pictures = [residual_plots.qq]
    elif not fitted.model.spec.likelihood.has_classes:
        yield page.note(
            say("If the model is right, the residuals show no trend and follow the Q-Q line.")
        )
        pictures = [residual_plots.residuals, residual_plots.qq, *pictures]
    yield page.gallery([partial(draw, with_data) for draw in pictures])
    if takes_the_test(fitted) and fitted.has_errors:
        yield page.note(
            say("{}. A small p-value speaks against the model.", say(proportional_odds.TITLE))
        )
        table = proportional_odds_test(fitted, lambda: with_data)
        yield page.table(answers.of_terms(fitted, table))
    has_several_terms = len(design.terms) - design.intercept > 1 and not design.auto
    if design.has_constant and has_several_terms and fitted.penalty.has_standard_errors:
        table = diagnostics.variance_inflation(fitted, lambda: with_data)
        yield page.note(
            say("Collinearity: the last column is how much the other terms widen a term's errors.")
        )
        yield page.table(answers.of_terms(fitted, table))
