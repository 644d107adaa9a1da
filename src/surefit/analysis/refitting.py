"""Other models of a fit's own rows, with its weights, offsets, family and kind of errors."""

from collections.abc import Sequence
from dataclasses import replace

from surefit.covariances import errors_behind
from surefit.errors import FormulaError
from surefit.fitting.copies import fit_copies
from surefit.fitting.request import Request
from surefit.formula.names import parse_for
from surefit.formula.parsed import Formula
from surefit.io import Table
from surefit.io.names import Names
from surefit.likelihoods import likelihood_for
from surefit.model.fitted import Fitted
from surefit.model.pooling import pool_fits
from surefit.model_frame.prepare import ModelRequest
from surefit.model_frame.spec import ModelSpec
from surefit.penalties import NoPenalty
from surefit.solvers.newton import Newton


class Refitter:
    """`tables` holds the fit's data, or for a pooled fit that of each copy."""

    def __init__(self, fitted: Fitted, tables: Sequence[Table], what: str) -> None:
        spec = fitted.model.spec
        if spec.segment:
            raise FormulaError(
                f"{what} are not offered for one model of a set. Fit its rows with where=."
            )
        self.fitted, self.tables, self.names = fitted, tables, Names.of(tables[0])
        self.formula = parse_for(spec.formula, self.names, spec.extras.taken)

    def of_another_response(self, text: str) -> Fitted:
        """Fit a formula with another response, which takes no offset."""
        spec = self.fitted.model.spec
        formula = parse_for(text, self.names, spec.extras.taken)
        extras = replace(spec.extras, offset=None)
        return self.together(self.each(formula, spec=replace(spec, formula=text, extras=extras)))

    def fit(self, formula: Formula) -> Fitted:
        return self.together(self.each(formula))

    def together(self, copies: Sequence[Fitted]) -> Fitted:
        return pool_fits(copies, self.fitted.imputation) if copies[1:] else copies[0]

    def each(
        self, formula: Formula, may_separate: bool = False, spec: ModelSpec | None = None
    ) -> list[Fitted]:
        """Fit each copy."""
        return fit_copies(self.request(formula, may_separate, spec), self.tables)

    def request(
        self, formula: Formula, may_separate: bool = False, spec: ModelSpec | None = None
    ) -> Request:
        """Ask for such a fit. A row that the fit left out for a missing value stays out.

        With `may_separate`, they may be limiting fits, where the family has those.
        """
        fitted = (self.fitted.copies or [self.fitted])[0]
        model = fitted.model
        read: set[str | None] = {*model.spec.design.with_instruments.roles}
        if spec:
            read = read | {*spec.response_roles, model.spec.extras.offset}
        spec, gappy = spec or model.spec, (name for name in fitted.omitted.missing if name in read)
        extras = replace(spec.extras, required=(*spec.extras.required, *gappy))
        likelihood = spec.likelihood
        if fitted.statistics.extra_se:
            likelihood = likelihood_for(type(likelihood.family)(), likelihood.link.name)
        penalty = fitted.penalty if fitted.penalty.has_standard_errors else NoPenalty()
        is_limiting = (
            may_separate and not (likelihood.has_classes or spec.risk)
        ) or fitted.certificate.separated_rows
        method = Newton(separation="limit" if is_limiting and not penalty.name else "error")
        if model.components:
            method = model.components.solver
        asked = ModelRequest(
            text=spec.formula,
            formula=formula,
            extras=extras,
            likelihood=likelihood,
            weights=spec.weighting.kind,
            robust=model.covariance.is_robust,
            allows_wide=False,
        )
        return Request(asked, penalty, method, errors_behind(model.covariance), None)
