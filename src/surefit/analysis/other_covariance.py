"""Giving a fit another kind of standard errors, without solving it again."""

from dataclasses import replace
from typing import Any

from surefit.analysis.fit_with_data import FitWithData, require_optimum
from surefit.combinations import Feature, require_combination
from surefit.covariances import errors_for
from surefit.covariances.blocked_clusters import small_blocks
from surefit.covariances.options import by_matched_sets
from surefit.errors import DataError, FormulaError, listing, quote
from surefit.fitting.infer import spanned_cluster
from surefit.fitting.instrument_tests import instrument_tests
from surefit.fitting.request import check_covariance
from surefit.io import Table
from surefit.model.event_study import event_study_of
from surefit.model.fitted import Fitted, Omitted
from surefit.model.origin import fitted_rows
from surefit.model_frame.fingerprint import fingerprint
from surefit.model_frame.prepare import prepare_again
from surefit.model_frame.weights import SAMPLING, Sampling


def with_covariance(fitted: Fitted, table: Table, cov: Any) -> Fitted:
    """Read the rows again, with any new clusters. The estimates stay as they are."""
    require_optimum(fitted, "Another covariance")
    spec = fitted.model.spec
    weights = Sampling(spec.extras.weights) if spec.weighting.kind == SAMPLING else None
    check_covariance(cov, weights, fitted.penalty)
    if spec.fractional and cov in (None, "model") and not weights:
        raise FormulaError("The response is not a whole count, so it needs robust errors.")

    errors = by_matched_sets(errors_for(cov), spec.risk)
    require_combination(spec.design, Feature.REFITTING, *errors.features)
    required = tuple(x for x in spec.extras.group_columns if x in fitted.omitted.missing)
    extras = replace(errors.needing(spec.extras), required=required)
    spec = replace(spec, extras=extras.combining(table))
    read = prepare_again(spec, table)
    gappy = [name for name in read.row_counts.missing if name not in fitted.omitted.missing]
    if gappy and not spec.segment and Omitted.of(read).incomplete > fitted.omitted.incomplete:
        raise DataError(
            f"{listing(gappy)} is missing in some of the fitted rows. Fit again with cov=, which "
            "leaves those rows out.",
            gappy,
        )
    unchecked = replace(fitted, model=replace(fitted.model, spec=spec), fingerprint=None)
    with_data = FitWithData(unchecked, *fitted_rows(unchecked, read), errors)
    equations = with_data.equations
    covariance = equations.completed(errors.estimate(equations))
    spanned = spanned_cluster(equations, covariance)
    model = replace(unchecked.model, covariance=covariance.without_rows(), spanned_cluster=spanned)
    model = replace(model, small_blocks=small_blocks(with_data.sample, covariance, model.kept))
    if model.components:  # the curves' tests depend on it
        _require_same_curves(with_data)
        curves = with_data.penalised.components(covariance).curves
        model = replace(model, components=replace(model.components, curves=curves))
    return replace(
        unchecked,
        model=model,
        fingerprint=fingerprint(read),
        instruments=fitted.instruments and instrument_tests(with_data.two_stages, errors),
        event=event_study_of(model, covariance, with_data.sample, equations),
        omitted=fitted.omitted if spec.segment else Omitted.of(read),
    )


def _require_same_curves(with_data: FitWithData) -> None:
    """Clusters, or overdispersion under robust errors, can change a curve's strength."""
    components, again = with_data.fitted.model.components, with_data.penalised
    assert components
    for number, (curve, columns) in enumerate(
        zip(components.curves, again.posed.curves, strict=True)
    ):
        if abs(again.freedom(number, columns)[0] - curve.edf) > 0.01:
            raise FormulaError(
                f"How smooth {quote(curve.name)} should be depends on the kind of errors, so "
                "these go with other estimates. Fit again with cov=."
            )
