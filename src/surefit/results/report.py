"""One self-contained HTML page about a fit."""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from surefit.analysis import diagnostics, proportional_odds
from surefit.analysis.anova import TITLES, anova
from surefit.analysis.effects import marginal_effects
from surefit.analysis.evaluation import Evaluation, evaluate
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.proportional_odds import proportional_odds_test, shares_slopes
from surefit.analysis.variance_profile import variance_table
from surefit.engine.progress import announce
from surefit.errors import SurefitError, count
from surefit.model.fitted import Fitted
from surefit.model.grid import Predictors
from surefit.results import summary
from surefit.results.coefficients import Bounds, coefficient_table, ratio_name
from surefit.results.components import random_cells, smooth_cells
from surefit.results.frames import confusion_cells, frame_cells
from surefit.results.group_effects import group_labels
from surefit.results.markup import html_table, html_text
from surefit.results.plots import canvas, forest, paths, training
from surefit.results.plots import diagnostics as checks
from surefit.results.plots import fitted as overlays
from surefit.results.plots.levels import caterpillar
from surefit.results.text import number

MOST_PROFILED = 5000
MOST_CURVES = 8
MOST_EFFECTS = 60
_MEASURES = ("log_loss", "accuracy", "auc", "brier")
_VOUCHES = "This vouches for the arithmetic. Whether the model suits the data is another matter."
_STYLE = """
body { font: 15px/1.5 system-ui, "Noto Sans CJK SC", "Microsoft YaHei", sans-serif; color: #1a1a1a;
  background: white; max-width: 58em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 1.8em 0 .4em; break-after: avoid }
p, ul { margin: .4em 0 } .note { color: #555; font-size: .9em; break-after: avoid }
table { border-collapse: collapse; margin: .6em 0; font-variant-numeric: tabular-nums;
  border-top: 2px solid; border-bottom: 2px solid }
th, td { padding: .15em .7em; text-align: right } td, thead th { white-space: nowrap }
thead th { border-bottom: 1px solid } thead th:first-child { text-align: left }
tbody th { font-weight: normal; min-width: 7em } table, tr, img { break-inside: avoid }
.wide { overflow-x: auto }
.pictures img { width: 49.5%; vertical-align: top; margin-bottom: 1em } img { max-width: 100% }
@media screen and (max-width: 40em) { .pictures img { width: 100% } }
@media print { body { font-size: 10pt; max-width: none; margin: 0 } .wide { overflow: visible } }
@page { margin: 18mm }
"""


def report(with_data: FitWithData, level: float, bounds: Bounds) -> str:
    """Write the page. It has no scripts, and its policy forbids any request."""
    fitted = with_data.fitted
    evaluation = evaluate(fitted.model, with_data.whole, "nan")
    sections: dict[str, Callable[[], Iterator[str]]] = {
        "Is this the answer?": lambda: map(_paragraph, plain_certificate(fitted)),
        "Coefficients": partial(_coefficients, fitted, level, bounds),
        "Smooths and random terms": partial(_components, with_data, level),
        "The penalty": partial(_penalty, fitted),
        "Tests of the terms": partial(_tests, with_data),
        "Average marginal effects": partial(_effects, with_data, level),
        "The fitted model": partial(_curves, with_data, level),
        "Goodness of fit": partial(_goodness, fitted, evaluation),
        "Diagnostics": partial(_diagnostics, with_data),
    }
    model = (line.split(":", 1) for line in summary.description(fitted) if ":" in line[:9])
    parts = [f"<h1>{html_text(summary.title(fitted))}</h1>"]
    parts += [f"<p><strong>{key}:</strong> {html_text(text.strip())}</p>" for key, text in model]
    for heading, write in sections.items():
        announce(f"Writing the report: {heading.lower()}")
        body: list[str] = []
        try:
            body.extend(write())
        except SurefitError as error:
            body.append(_note(f"Not shown: {error}"))
        parts += [f"<h2>{heading}</h2>", *body] if body else []
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<link rel="icon" href="data:,">\n'
        f"<title>{html_text(fitted.model.spec.formula)}</title>\n"
        f"<style>{_STYLE}</style>\n</head>\n<body>\n" + "\n".join(parts) + "\n</body>\n</html>\n"
    )


def plain_certificate(fitted: Fitted) -> Iterator[str]:
    """Put the certificate in words."""
    c = fitted.certificate
    goal = "penalised likelihood" if fitted.penalty.name else "likelihood"
    if not c.converged:
        yield f"No. Training stopped {c.distance:.3g} standard errors short of the optimum."
    elif c.separated_rows and fitted.model.absorbed and not fitted.model.absorbed.cone:
        yield (
            f"Yes. Some groups ({count(c.separated_rows, 'row')}) have an infinite effect, and say "
            "nothing about the coefficients. These estimates are exact for the other rows."
        )
    elif c.separated_rows:
        yield (
            f"In the limit. The model can predict {count(c.separated_rows, 'row')} perfectly, so "
            "some coefficients have no finite estimate. The rest are exact for the other rows."
        )
    elif c.convex:
        yield f"Yes. These estimates maximise the {goal}, and it has no other peak."
    else:
        yield f"These estimates are at the highest peak found. This {goal} may have others."
    if c.converged and c.distance >= 0:
        yield f"They are within {max(c.distance, 1e-15):.0e} standard errors of that optimum."
    if c.kkt is not None:
        yield f"The conditions for that optimum hold to {max(c.kkt, 1e-16):.0e} for every column."
        yield _VOUCHES
        return
    aliased = len(fitted.model.duplicates())
    repeats = f"{aliased:,} of the {c.columns:,} columns only repeat others, and have no estimate."
    digits = "That is high, so extra precision was used." if c.condition_number > 1e8 else ""
    yield (
        f"{repeats if aliased else 'No column repeats the others.'} The condition number is "
        f"{number(c.condition_number, 3)}. {digits}"
    )
    yield _VOUCHES


def _paragraph(text: str) -> str:
    return f"<p>{html_text(text)}</p>"


def _note(text: str) -> str:
    return f'<p class="note">{html_text(text)}</p>'


def _table(cells: list[list[str]]) -> str:
    return f'<div class="wide">{html_table(cells)}</div>'


def _picture(draw: Callable[[Axes], object], height: float = 3.6, width: float = 5.0) -> str:
    ax, stream = canvas.blank(height, width), io.BytesIO()
    draw(ax)
    ax.figure.savefig(stream, format="png", dpi=170)  # type: ignore[union-attr]
    words = html_text(
        f"{ax.get_title('left')}: {ax.get_ylabel() or 'terms'} against {ax.get_xlabel()}"
    )
    data = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="{words}" width="{round(width * 92)}" src="data:image/png;base64,{data}">'


def _gallery(drawings: list[Callable[[Axes], object]]) -> str:
    pictures, notes = [], []
    for draw in drawings:
        try:
            pictures.append(_picture(draw))
        except SurefitError as error:
            notes.append(_note(str(error)))
    return f'<div class="pictures">{"".join(pictures)}</div>{"".join(notes)}'


def _coefficients(fitted: Fitted, level: float, bounds: Bounds) -> Iterator[str]:
    if not fitted.penalty.has_standard_errors:
        yield _table(summary.coefficient_cells(fitted))
    else:
        kind = "Profile-likelihood intervals and Wald" if bounds else "Wald intervals and"
        yield _note(f"{kind} tests. Standard errors are {fitted.model.covariance}.")
        for exponentiate in (False, True) if ratio_name(fitted.model.spec) else (False,):
            yield _table(coefficient_table(fitted, level, exponentiate, bounds).cells())
    yield from map(_paragraph, summary.notes(fitted))
    yield _picture(
        partial(forest.forest, fitted, None, level, bounds), forest.height_for(fitted), 6.4
    )


def _components(with_data: FitWithData, level: float) -> Iterator[str]:
    model = with_data.fitted.model
    yield from (_table(cells) for cells in (smooth_cells(model), random_cells(model)) if cells[1:])
    if not model.spec.design.random:
        return
    if with_data.sample.rows.height <= MOST_PROFILED:
        yield _note(f"Standard deviations and correlations, with {level:.0%} profile intervals.")
        yield _table(frame_cells(variance_table(with_data, level), "Term"))
    yield _gallery([partial(caterpillar, model, x, None, level) for x in group_labels(model)])


def _penalty(fitted: Fitted) -> Iterator[str]:
    if net := fitted.shrinkage:
        pictures = [paths.path] + ([paths.cross_validation] if net.validation else [])
        yield _gallery([partial(draw, fitted) for draw in pictures])


def _tests(with_data: FitWithData) -> Iterator[str]:
    fitted = with_data.fitted
    if fitted.penalty.has_standard_errors and len(table := anova(fitted, lambda: with_data, None)):
        kind = ("penalised " if fitted.penalty.name else "") + TITLES[table.attrs["test"]]
        yield _note(f"Type II {kind}: each term after all the others that do not contain it.")
        yield _table(frame_cells(table, "Term"))


def _effects(with_data: FitWithData, level: float) -> Iterator[str]:
    predictors = Predictors(with_data.whole)
    if (
        size := sum(max(len(predictors.levels.get(n, ())) - 1, 1) for n in predictors.names)
    ) > MOST_EFFECTS:
        yield _note(f"Not shown: there are {size:,}. marginal_effects() lists them.")
    elif size:
        table = marginal_effects(with_data, level).drop(columns="statistic")
        bare = not with_data.fitted.penalty.has_standard_errors
        table = table[["contrast", "estimate"]] if bare else table
        intervals = "" if bare else f", with {level:.0%} intervals"
        yield _note(f"The change in the predicted mean, averaged over the rows{intervals}.")
        yield _table(frame_cells(table, "Predictor"))


def _curves(with_data: FitWithData, level: float) -> Iterator[str]:
    fitted, sample = with_data.fitted, with_data.whole
    model, predictors = fitted.model, Predictors(sample)
    names = [name for name in predictors.names if overlays.is_legible(predictors, name, None)]
    drawings: list[Callable[[Axes], object]] = [
        partial(overlays.curve, model, predictors, name, overlays.partner(predictors, name), level)
        for name in names[:MOST_CURVES]
    ]
    if overlays.has_boundary(model, predictors):
        drawings.insert(0, partial(overlays.boundary, model, predictors))
    if fitted.run:
        drawings.append(partial(training.history, [(training.run_name(fitted), fitted)], None))
    if len(predictors.names) > 1:
        some = f" The first {MOST_CURVES} are shown." if len(names) > MOST_CURVES else ""
        yield _note(
            f"Each predictor in turn, with the others at their median or commonest level.{some}"
        )
    if drawings:
        yield _gallery(drawings)


def _goodness(fitted: Fitted, evaluation: Evaluation) -> Iterator[str]:
    yield from map(_paragraph, summary.goodness(fitted))
    if evaluation.confusion is not None:
        yield _note("These describe the training rows, so new rows will usually do somewhat worse.")
        measures = {
            name: value for name, value in evaluation.scalars().items() if name in _MEASURES
        }
        yield _table(frame_cells(pd.DataFrame(measures, ["Training rows"])))
        yield _table(confusion_cells(evaluation.confusion))
    if evaluation.roc is not None:
        yield _gallery([partial(checks.roc, evaluation), partial(checks.calibration, evaluation)])


def _diagnostics(with_data: FitWithData) -> Iterator[str]:
    fitted, design = with_data.fitted, with_data.sample.spec.design
    if not (fitted.statistics.df_resid and fitted.statistics.dispersion > 0):
        yield _note("Not shown: the fit is saturated or perfect, so it has no residuals.")
        return
    pictures = [checks.leverage] if fitted.has_errors else []
    if not fitted.model.spec.likelihood.has_classes:
        yield _note("If the model is right, the residuals show no trend and follow the Q-Q line.")
        pictures = [checks.residuals, checks.qq, *pictures]
    yield _gallery([partial(draw, with_data) for draw in pictures])
    if shares_slopes(fitted) and fitted.has_errors and not fitted.model.covariance.is_robust:
        yield _note(f"{proportional_odds.TITLE}. A small p-value speaks against the model.")
        yield _table(frame_cells(proportional_odds_test(fitted, lambda: with_data), "Term"))
    if (
        design.has_constant
        and len(design.terms) - design.intercept > 1
        and fitted.penalty.has_standard_errors
    ):
        table = diagnostics.variance_inflation(fitted, lambda: with_data)
        yield _note(
            "Collinearity: the last column is how much the other terms widen a term's errors."
        )
        yield _table(frame_cells(table, "Term"))
