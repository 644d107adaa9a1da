"""The summary of a fit, as text and as HTML."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from surefit.analysis.diagnostics import overdispersion
from surefit.errors import count, in_formula, listing, option, quote
from surefit.likelihoods import ClassLikelihood
from surefit.model.fitted import Fitted
from surefit.model_frame.spec import ModelSpec
from surefit.results.components import component_notes, random_cells, smooth_cells
from surefit.results.markup import html_table, html_text
from surefit.results.sheet import Sheet
from surefit.results.text import aligned_numbers, grid, number, p_value, printable, stars
from surefit.solvers.gradient_descent import Run

LEGEND = "Signif. codes: *** 0.001, ** 0.01, * 0.05, . 0.1"
NOTES_SHOWN = 12
MOST_SHOWN = 30
"""Of more coefficients than this, an elastic net shows only those that are not zero."""
MOST_SHRUNK = 200
SHORT_GROUPS = 50


class Summary(str):
    """Text that prints as it is, and shows as a table in a notebook."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarise(fitted: Fitted) -> Summary:
    """Write the summary."""
    top = [*lost_rows(fitted), title(fitted), *description(fitted)]
    table = coefficient_cells(fitted)
    legend = [LEGEND] if np.any(fitted.p_values < 0.1) else []
    bottom = [*goodness(fitted), *notes(fitted), f"Certificate: {fitted.certificate}"]
    tables = [(table, (0, max(len(table[0]) - 1, 5))), (smooth_cells(fitted.model), (0, 6))]
    tables = [each for k, each in enumerate(tables) if each[0][1:] or not k]
    lines = [*map(printable, top), *(x for each in tables for x in ("", *grid(*each))), *legend, ""]
    if (random := random_cells(fitted.model))[1:]:
        tables.append((random, (0, 3)))
        lines += [*grid(*tables[-1]), ""]
    summary = Summary("\n".join([*lines, *map(printable, bottom)]))
    summary.html = (
        f"<div><p><strong>{html_text(top[0])}</strong><br>{_html_lines(top[1:])}</p>"
        f"{''.join(html_table(Sheet.of(cells)) for cells, _ in tables)}"
        f"<p>{_html_lines(legend + bottom)}</p></div>"
    )
    return summary


def _html_lines(lines: list[str]) -> str:
    return "<br>".join(html_text(line) for line in lines)


def lost_rows(fitted: Fitted) -> Iterator[str]:
    """Speak first if gaps have cost most of the rows."""
    omitted, spec = fitted.omitted, fitted.model.spec
    names = [name for name in omitted.missing if name in spec.design.variables]
    height = omitted.incomplete + omitted.weightless + fitted.statistics.nobs
    if names and omitted.incomplete > height / 2:
        how = "fill(.)" if len(names) > 3 else " and ".join(f"fill({in_formula(x)})" for x in names)
        yield (
            f"Missing values dropped {omitted.incomplete:,} of the {height:,} rows "
            f"({omitted.incomplete / height:.0%}). To keep them, write {how} in the formula."
        )


def title(fitted: Fitted) -> str:
    """Name the kind of model."""
    likelihood = fitted.model.spec.likelihood
    parts = f"{likelihood.family.name} family", f"{likelihood.link.name} link", fitted.penalty.title
    design = fitted.model.spec.design
    kinds = []
    if design.smooths:
        kinds.append("smooths")
    if design.random:
        kinds.append("random effects")
    beside = f" with {' and '.join(kinds)}" if kinds else ""
    return f"{likelihood.title}{beside} ({', '.join(filter(None, parts))})"


def description(fitted: Fitted) -> Iterator[str]:
    """Say what was modelled, and on which rows."""
    spec, omitted = fitted.model.spec, fitted.omitted
    yield f"Formula: {' '.join(spec.formula.split())}"
    if spec.segment:
        yield f"Segment: {', '.join(f'{quote(k)} is {quote(x)}' for k, x in spec.segment.items())}"
    if spec.classes and isinstance(spec.likelihood, ClassLikelihood):
        yield f"Classes: {spec.likelihood.describe(spec.classes)}"
    elif spec.classes and spec.classes not in ((0, 1), (False, True)):
        failure, success = map(quote, spec.classes)
        yield f"Event:   {spec.response.label} is {success} (against {failure})"
    if jobs := spec.extras.numbers:
        nouns = {} if spec.precisions else {"weights": f"{spec.weighting.kind} weights"}
        named = (f"{nouns.get(job, job)} {quote(name)}" for job, name in jobs.items())
        yield f"With:    {', '.join(named)}"
    rows = f"Rows:    {fitted.statistics.nobs:,}"
    if omitted.incomplete:
        columns = ", ".join(f"{name}: {lacking:,}" for name, lacking in omitted.missing.items())
        rows += f"; {omitted.incomplete:,} dropped for missing values ({columns})"
    if omitted.weightless:
        rows += f"; {omitted.weightless:,} left out for zero weight"
        rows += "" if spec.extras.exposure is None else " or exposure"
    separated, effects = fitted.certificate.separated_rows, fitted.model.absorbed
    if effects and effects.summary.single_rows:
        rows += f"; {effects.summary.single_rows:,} set aside in groups of one row"
    if effects and (eventless := effects.summary.eventless_rows):
        what = "one outcome only" if spec.likelihood.family.classifies else "no events"
        rows += f"; {eventless:,} set aside in groups with {what}"
        separated -= eventless
    if separated:
        rows += f"; {separated:,} set aside as separated"
    yield rows
    if effects:
        sizes = (
            f"{quote(name)} ({count(n, 'level')})" for name, n in fitted.absorbed_levels.items()
        )
        bound = "" if effects.summary.is_rank_exact else "at most "
        yield f"Effects: {', '.join(sizes)}; absorbed, using {bound}{effects.summary.rank:,} DF"
    if fitted.model.covariance.is_robust:
        yield f"Errors:  {fitted.model.covariance.heading()}"
    if components := fitted.model.components:
        how = "" if spec.likelihood.is_least_squares else ", in Laplace's approximation"
        yield f"Method:  {components.method}{how}"
    if run := fitted.run:
        yield from _training(fitted, run)
    if net := fitted.shrinkage:
        kind = {1.0: "lasso", 0.0: "ridge"}.get(net.l1_ratio, f"l1_ratio {net.l1_ratio:g}")
        yield f"Penalty: {kind}, alpha {net.alpha:.4g}" + (
            " on unscaled columns" if not net.standardize else ""
        )
        if cv := net.validation:
            rule = "the least" if cv.rule == "min" else "one standard error from the least"
            yield f"Chosen:  at {rule} held-out deviance, in {cv.folds} folds"
            if net.alpha == net.alphas[-1]:
                yield "         That is the smallest alpha on the path: the penalty does not help."


def _training(fitted: Fitted, run: Run) -> Iterator[str]:
    certificate = fitted.certificate
    size = f"{count(certificate.rank, 'parameter')}, {count(certificate.iterations, 'epoch')}"
    batches = f", batches of {run.batch_size:,}" if run.batch_size else ""
    settings = f"learning rate {run.learning_rate:.3g}, momentum {run.momentum:.3g}{batches}"
    yield f"Solver:  gradient descent on {size}; {settings}"
    accuracy = "" if math.isnan(run.accuracy) else f", accuracy {run.accuracy:.4g}"
    yield f"Loss:    {run.loss:.6g}{accuracy}"
    if not run.converged:
        yield ""
        yield (
            f"NOT CONVERGED: the optimum has loss {run.best_loss:.6g}, and is "
            f"{run.distance:.3g} standard errors from here."
        )
        yield "These are not the maximum-likelihood estimates, so they have no standard errors."
        yield "Allow more epochs, or leave the solver's settings to surefit."


def coefficient_cells(fitted: Fitted) -> list[list[str]]:
    """Return the coefficient table as text, with its heading."""
    model, size = fitted.model, len(fitted.model.coef)
    if not fitted.penalty.has_standard_errors:
        shown = np.flatnonzero(model.coef) if size > MOST_SHOWN else np.arange(size)
        names = [model.spec.names[j] for j in shown[:MOST_SHRUNK]]
        values = model.coef[shown[:MOST_SHRUNK]]
        texts = (
            text if x else "0" for text, x in zip(aligned_numbers(values), values, strict=True)
        )
        return [["", "Estimate"], *map(list, zip(names, texts, strict=True))]
    letter = "z" if math.isinf(model.df) else "t"
    coef = np.where(abs(fitted.z) < 1e-12, 0.0, model.coef)  # zero, but for rounding
    both = aligned_numbers([*coef, *model.se])
    statistics = [f"{z:z.3f}" if abs(z) < 1e6 else number(z, 3) for z in fitted.z]
    if not fitted.certificate.converged:
        return [["", "Value"], *map(list, zip(model.spec.names, both, strict=False))]
    p = fitted.p_values
    columns = [both[:size], both[size:], statistics, map(p_value, p), map(stars, p)]
    heading = ["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""]
    if isinstance(each := model.covariance.coefficient_df(), np.ndarray):
        heading.insert(3, "DF")
        columns.insert(
            2, ["" if math.isnan(z) else f"{df:.1f}" for df, z in zip(each, fitted.z, strict=True)]
        )
    return [heading, *map(list, zip(model.spec.names, *columns, strict=True))]


def goodness(fitted: Fitted) -> Iterator[str]:
    """Report the deviances, or for least squares the residual error, R squared and F."""
    s, likelihood = fitted.statistics, fitted.model.spec.likelihood
    if not fitted.penalty.has_standard_errors:
        share = f"{s.r_squared:.1%}" if math.isfinite(s.r_squared) else "none"
        explained = f"{share} explained"
        yield f"Deviance: {number(s.deviance)}, from a null {number(s.null_deviance)} ({explained})"
    elif likelihood.is_least_squares:
        sigma = number(math.sqrt(s.dispersion))
        yield f"Residual standard error: {sigma} on {count(s.df_resid, 'degree')} of freedom"
        if s.df_model:
            about = "" if fitted.model.spec.design.has_constant else " (about zero: no intercept)"
            plain, adjusted = number(s.r_squared, 4), number(s.adj_r_squared, 4)
            within = f", within: {number(s.within_r_squared, 4)}" if fitted.model.absorbed else ""
            yield f"R-squared{about}: {plain}, adjusted: {adjusted}{within}"
        if len(fitted.slopes) and fitted.certificate.converged and not fitted.model.components:
            kind = "Robust F" if fitted.model.covariance.is_robust else "F"
            f, p = fitted.overall_test
            freedom = f"{len(fitted.slopes):,} and {fitted.model.df:,.10g} DF"
            yield f"{kind}-statistic: {number(f, 4)} on {freedom}, p-value: {p_value(p)}"
    else:
        null, residual = grid([[number(s.null_deviance)], [number(s.deviance)]], left=())
        yield f"Null deviance:     {null} on {count(s.df_null, 'degree')} of freedom"
        yield f"Residual deviance: {residual} on {count(s.df_resid, 'degree')} of freedom"
        if likelihood.family.estimates_dispersion:
            own = fitted.model.components
            kind = own.method if own and (s.theta_se or not own.curves) else "Pearson"
            yield f"Dispersion ({kind}): {number(s.dispersion)}"
    for name, value in likelihood.family.parameters.items():
        how = f"standard error {number(s.theta_se, 3)}" if s.theta_se else "given"
        how = "estimated" if s.theta_se and not fitted.penalty.has_standard_errors else how
        yield f"{name.capitalize()}: {number(value)} ({how})"
    if fitted.penalty.has_standard_errors and not math.isnan(s.loglik):
        components = fitted.model.components
        is_reml = components and components.method == "REML" and not components.curves
        yield (
            f"{'REML log' if is_reml else 'Log'}-likelihood: {number(s.loglik)}, AIC: "
            f"{number(s.aic)}, BIC: {number(s.bic)}"
        )


def _by_term(names: list[str], spec: ModelSpec) -> list[str]:
    """Name a term in place of more than three of its columns."""
    design = spec.design.unpenalised
    terms = dict(zip(design.names, design.column_terms, strict=True))
    terms |= zip(spec.names, spec.column_terms, strict=True)
    sizes = Counter(terms[name] for name in names)
    shown = (spec.design.label(terms[x]) if sizes[terms[x]] > 3 else x for x in names)
    return list(dict.fromkeys(shown))


def notes(fitted: Fitted) -> Iterator[str]:
    """Explain the gaps in the table."""
    model, statistics = fitted.model, fitted.statistics
    if fitted.shrinkage:
        size, nonzero = fitted.certificate.columns, fitted.certificate.rank
        hidden = size > MOST_SHOWN and (nonzero < size or nonzero > MOST_SHRUNK)
        which = "those" if nonzero <= MOST_SHRUNK else f"the first {MOST_SHRUNK}"
        shown = f"; {which} are shown" if hidden else ""
        yield f"Not zero: {nonzero:,} of {count(size, 'coefficient')}{shown}."
    if not fitted.penalty.has_standard_errors:
        yield "Penalised estimates are biased, so they have no standard errors or p-values."
        return
    if model.spec.weighting.inferred:
        yield (
            f"The weights {quote(model.spec.extras.weights)} are not whole and do not make the "
            "response whole, so they cannot be counts. They were taken as sampling weights. For "
            f"prior weights, as in R's glm, pass {option('cov', 'model')}."
        )
    duplicates = list(model.duplicates().items())
    for name, others in duplicates[:NOTES_SHOWN]:
        if spanning := model.absorbed and model.absorbed.summary.spanned_by.get(name):
            beside = f", with {listing(_by_term(others, model.spec))}" if others else ""
            effects = f"the effects of {listing(spanning)}{beside}"
            yield f"Aliased: {quote(name)} is spanned by {effects}."
        elif model.absorbed and not others:
            yield f"Aliased: {quote(name)} is constant in the rows used."
        elif not others:
            yield f"Aliased: {quote(name)} is zero in every row used."
        elif others == ["Intercept"]:
            yield f"Aliased: {quote(name)} is constant, so it duplicates 'Intercept'."
        else:
            mix = "a combination of " if len(others) > 1 else ""
            shown = listing(_by_term(others, model.spec))
            yield f"Aliased: {quote(name)} duplicates {mix}{shown}."
    if len(duplicates) > NOTES_SHOWN:
        yield f"Aliased: {len(duplicates) - NOTES_SHOWN:,} more columns, shown as NA."
    yield from component_notes(model)
    if model.absorbed and (rows := _short_groups(fitted)):
        yield (
            f"Biased: the groups have only {rows:.3g} rows on average. With an effect for each, a "
            "binary model's estimates are too far from zero, by a share of roughly one over that "
            "number, however many groups there are. A linear model has no such bias."
        )
    if model.recession or (model.absorbed and model.absorbed.cone):
        names = np.array(model.spec.names)
        lost = [name for name in names[np.isnan(model.coef)] if name not in dict(duplicates)]
        if np.isinf(model.coef).any():
            yield f"Infinite because of separation: {listing(names[np.isinf(model.coef)])}."
        if lost:
            yield f"Unidentified because of separation: {listing(lost)}."
    spread, family = overdispersion(fitted), model.spec.likelihood.family
    allows_for_it = family.estimates_dispersion or model.covariance.is_robust
    if spread and spread.is_plain and not allows_for_it:
        choices = [family.quasi] + (["negative_binomial"] if family.name == "poisson" else [])
        remedies = [option("family", name) for name in choices if name]
        remedies += [] if model.components else [option("cov", "HC3")]
        yield (
            f"Overdispersion: the variance is {spread.ratio:.3g} times the {family.name} one, so "
            f"these standard errors are too small. Use {' or '.join(remedies) or 'another family'}."
        )
    if not statistics.df_resid:
        yield "The model is saturated: it has one coefficient for each row."
    elif statistics.deviance <= 1e-26 * statistics.null_deviance:
        yield "The fit is perfect, up to rounding."


def _short_groups(fitted: Fitted) -> float | None:
    """Return the rows per absorbed level of a binary model, if they are few."""
    size = fitted.statistics.nobs / max(fitted.absorbed_levels.values())
    return size if fitted.model.spec.likelihood.family.classifies and size < SHORT_GROUPS else None
