"""The summary's notes: why the table has gaps, and what may make it misleading."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from surefit.analysis.diagnostics import overdispersion
from surefit.errors import count, listing, option, quote
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.model_frame.spec import ModelSpec
from surefit.results.components import component_notes
from surefit.results.summary.estimates import MOST_SHOWN, MOST_SHRUNK

MOST_ALIASES = 12
SHORT_GROUPS = 50
"""With fewer rows than this for each absorbed level, a binary model's bias is mentioned."""


def notes(fitted: Fitted) -> Iterator[str]:
    """Yield the notes that apply to this fit."""
    model, statistics = fitted.model, fitted.statistics
    if fitted.shrinkage:
        yield _nonzero_count(fitted)
    if not fitted.penalty.has_standard_errors:
        yield "Penalised estimates are biased, so they have no standard errors or p-values."
        return
    if model.spec.weighting.inferred:
        yield (
            f"The weights {quote(model.spec.extras.weights)} are not whole and do not make the "
            "response whole, so they cannot be counts. They were taken as sampling weights. For "
            f"prior weights, as in R's glm, pass {option('cov', 'model')}."
        )
    duplicates = model.duplicates()
    for name, others in list(duplicates.items())[:MOST_ALIASES]:
        yield f"Aliased: {quote(name)} {_why_aliased(model, name, others)}."
    if len(duplicates) > MOST_ALIASES:
        yield f"Aliased: {len(duplicates) - MOST_ALIASES:,} more columns, shown as NA."
    yield from component_notes(model)
    yield from _short_groups(fitted)
    if model.recession or (model.absorbed and model.absorbed.cone):
        names = np.array(model.spec.names)
        if np.isinf(model.coef).any():
            yield f"Infinite because of separation: {listing(names[np.isinf(model.coef)])}."
        if lost := [name for name in names[np.isnan(model.coef)] if name not in duplicates]:
            yield f"Unidentified because of separation: {listing(lost)}."
    yield from _overdispersion(fitted)
    if not statistics.df_resid:
        yield "The model is saturated: it has one coefficient for each row."
    elif statistics.deviance <= 1e-26 * statistics.null_deviance:
        yield "The fit is perfect, up to rounding."


def _nonzero_count(fitted: Fitted) -> str:
    size, nonzero = fitted.certificate.columns, fitted.certificate.rank
    if nonzero > MOST_SHRUNK:
        shown = f"; the first {MOST_SHRUNK} are shown"
    elif size > MOST_SHOWN and nonzero < size:
        shown = "; those are shown"
    else:
        shown = ""
    return f"Not zero: {nonzero:,} of {count(size, 'coefficient')}{shown}."


def _why_aliased(model: Model, name: str, others: list[str]) -> str:
    """Explain an aliased column, given the other columns that it is a combination of."""
    sources = listing(_by_term(others, model.spec))
    if model.absorbed:
        if factors := model.absorbed.summary.spanned_by.get(name):
            beside = f", with {sources}" if others else ""
            return f"is spanned by the effects of {listing(factors)}{beside}"
        if not others:
            return "is constant in the rows used"
    if not others:
        return "is zero in every row used"
    if others == ["Intercept"]:
        return "is constant, so it duplicates 'Intercept'"
    return f"duplicates a combination of {sources}" if len(others) > 1 else f"duplicates {sources}"


def _by_term(names: list[str], spec: ModelSpec) -> list[str]:
    """Name a term in place of more than three of its columns."""
    design = spec.design.unpenalised
    terms = dict(zip(design.names, design.column_terms, strict=True))
    terms |= zip(spec.names, spec.column_terms, strict=True)
    sizes = Counter(terms[name] for name in names)
    shown = (spec.design.label(terms[x]) if sizes[terms[x]] > 3 else x for x in names)
    return list(dict.fromkeys(shown))


def _short_groups(fitted: Fitted) -> Iterator[str]:
    if not (fitted.model.absorbed and fitted.model.spec.likelihood.family.classifies):
        return
    rows = fitted.statistics.nobs / max(fitted.absorbed_levels.values())
    if rows < SHORT_GROUPS:
        yield (
            f"Biased: the groups have only {rows:.3g} rows on average. With an effect for each, a "
            "binary model's estimates are too far from zero, by a share of roughly one over that "
            "number, however many groups there are. A linear model has no such bias."
        )


def _overdispersion(fitted: Fitted) -> Iterator[str]:
    model, family = fitted.model, fitted.model.spec.likelihood.family
    spread = overdispersion(fitted)
    allows_for_it = family.estimates_dispersion or model.covariance.is_robust
    if allows_for_it or not (spread and spread.is_plain):
        return
    remedies = []
    if family.quasi:
        remedies.append(option("family", family.quasi))
    if family.name == "poisson":
        remedies.append(option("family", "negative_binomial"))
    if not model.components:
        remedies.append(option("cov", "HC3"))
    yield (
        f"Overdispersion: the variance is {spread.ratio:.3g} times the {family.name} one, so "
        f"these standard errors are too small. Use {' or '.join(remedies) or 'another family'}."
    )
