"""The solve step of a model with `auto()`."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.covariances import Covariance
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError, DataError
from surefit.fitting.auto_design import found_design, give_aways, ids_of_copies, scales_of
from surefit.fitting.auto_errors import covariance_of
from surefit.fitting.class_weights import balanced, class_shift, unweighted
from surefit.fitting.penalised import fit_unpenalised
from surefit.fitting.penalised_columns import in_basis
from surefit.fitting.power import estimate_power, sample_at
from surefit.fitting.request import Request
from surefit.fitting.theta import estimate_theta
from surefit.formula.auto import AutoCall
from surefit.formula.auto_inputs import input_of
from surefit.likelihoods import Likelihood
from surefit.linalg.dense_system import DenseSystem
from surefit.linalg.matrix import Tables
from surefit.linalg.mixed_system import Indefinite
from surefit.model.contributions import spans_by_term, spreads_of
from surefit.model.findings import Findings
from surefit.model_frame.copies import Cells, counted_rows, is_binary
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.weights import SAMPLING
from surefit.penalties.base import Refitted, Solution, Solver
from surefit.solvers import sums
from surefit.solvers.auto.adjustment import Adjustment
from surefit.solvers.auto.mode import KEPT_POSITIONS
from surefit.solvers.auto.search import Search, first_terms
from surefit.solvers.auto.strengths import Noise
from surefit.solvers.auto.working import Predictor, WorkingModel, spread_of
from surefit.solvers.basis import Basis
from surefit.solvers.certificate import Certificate, in_standard_errors
from surefit.solvers.loss import Loss
from surefit.solvers.newton import Newton, explain
from surefit.solvers.objective import NoProgress, Stop, is_finite
from surefit.solvers.optimum import Checkpoint
from surefit.solvers.sums import Curvature

CEILING = 100.0
"""The largest variance of a component on a log or logit scale, which separated data reaches."""
RECENTRINGS = 20
_SCALE_FREE = ("log", "logit", "probit", "cloglog", "cauchit", "loglog")


@dataclass(frozen=True, kw_only=True)
class AutoSolution(Solution):
    """Its `sample` has the design that was found."""

    findings: Findings
    covariance: Covariance
    freedom: float

    @property
    def rank(self) -> float:
        return self.freedom

    @property
    def trace(self) -> list[Checkpoint]:
        return [Checkpoint(self.certificate.iterations, self.measures.deviance, math.nan)]


def solve_auto(sample: ModelFrame, request: Request) -> AutoSolution:
    """Search for the terms of a `sample` whose design has each input at its finest."""
    call, method, likelihood = request.model.formula.auto, request.method, sample.spec.likelihood
    assert call and isinstance(method, Newton)
    posed = _Posed(sample, call, method.max_iterations)
    try:
        return posed.solution(posed.searched(method.max_iterations), request)
    except (NoProgress, Indefinite) as failure:
        reason = (
            Stop.BOUNDARY if likelihood.is_bounded else getattr(failure, "reason", Stop.STALLED)
        )
        raise ConvergenceError(explain(reason, likelihood, method.max_iterations)) from None


class _FixedMeans(Solver):
    """Lets an extra parameter be estimated at the means that the search has reached."""

    def __init__(self, rows: Rows, at: Predictor) -> None:
        self.fit = Refitted([(rows.map(at.coarsening, len(at.coef)), at.coef)])

    def refit(self, likelihood: Likelihood) -> Refitted:
        return self.fit

    def solve(self, likelihood: Likelihood) -> Solution:
        raise NotImplementedError


class _Posed:
    """The search's rows, which have the ordinary terms' own fit, `origin`, as an offset."""

    def __init__(self, sample: ModelFrame, call: AutoCall, budget: int) -> None:
        self.given, self.call, self.parameter = sample, call, sample.spec.likelihood.unknown
        self.extra_se: float | None = None
        self.sample = sample_at(sample, self.parameter, 1.0) if self.parameter else sample
        self.copied = Cells.of(sample).copies()
        self.distinct, self.copies = self.copied[:2] if self.copied else (sample.nobs, 1.0)
        self.shift = class_shift(sample) if self.distinct >= sample.rows.height else None
        is_survey = sample.spec.weighting.kind == SAMPLING
        self.are_uneven = is_survey or bool(self.copied and np.ptp(self.copied.units))
        if self.shift:
            self.distinct, self.copies, self.are_uneven = sample.rows.height, 1.0, False
        self.ids = [] if self.copies == 1 else ids_of_copies(sample, call, self.distinct)
        searched = sample.mapped(partial(unweighted, self.shift)) if self.shift else sample
        self.basis, self.origin = fit_unpenalised(searched, budget, None, None)
        terms = first_terms(scales_of(searched), self.basis.columns, len(self.origin), self.ids)
        if terms.dense_columns > limits.COLUMNS:
            raise DataError(
                f"auto() would need over {limits.COLUMNS:,} columns, the limit. Give it fewer, or "
                "use fill(.) with an elastic net."
            )
        self.first = terms

    def rows_of(self, sample: ModelFrame) -> Rows:
        rows = counted_rows(sample)
        if self.shift:
            rows = rows.map(partial(unweighted, self.shift))
        elif self.copied:
            rows = rows.map(self.copied.counted_once)
        rows = rows.map(partial(_from_origin, self.basis, self.origin))
        return rows.keep() if rows.height * rows.stored <= 4 * KEPT_POSITIONS else rows

    def searched(self, budget: int) -> Search:
        spec, rows = self.sample.spec, self.rows_of(self.sample)
        rising = "down" if spec.likelihood.link.is_decreasing else "up"
        inputs = [input_of(spec.design.factors[text]).text for (text,) in spec.design.found_terms]
        ways = {f"days({x})": way for x, way in self.call.monotone} | dict(self.call.monotone)
        directions = {j: 1 if ways[x] == rising else -1 for j, x in enumerate(inputs) if x in ways}
        pairs = math.inf if self.call.pairs is None else self.call.pairs
        search = Search(rows, spec.likelihood, self.first, self._noise(rows), pairs, directions)
        if self.parameter:
            self._estimate_parameter(search)
        search.grow()
        if self.parameter:
            self._estimate_parameter(search, is_last=True)
        search.settle(budget)
        return search

    def _noise(self, rows: Rows, is_settled: bool = False) -> Noise:
        """Allow for counts that vary more than their family says, or noise would be fitted."""
        likelihood = self.sample.spec.likelihood
        is_free = likelihood.family.estimates_dispersion or (self.parameter and not is_settled)
        least, is_uneven = self.copies, self.are_uneven
        if is_uneven and not is_free:  # weights by class make it far less than their mean
            least = min(least, spread_of(rows, likelihood))
        if is_free:
            null = sums.evaluate(rows, likelihood, np.zeros(rows.width), Curvature.NONE).pearson
            least = max(1e-12 * null / self.sample.nobs, 1e-250)
        is_known = not (is_free or is_uneven) and is_binary(self.sample)
        ceiling = CEILING if likelihood.link.name in _SCALE_FREE else math.inf
        return Noise(self.distinct, least, is_known, ceiling)

    def _estimate_parameter(self, search: Search, is_last: bool = False) -> None:
        """Estimate theta or the power, and then the strengths again at that value."""
        parameter, at = self.parameter, search.mode.predictor
        assert parameter
        if self.sample.spec.likelihood.family.estimates_dispersion:
            self.sample, self.extra_se, _ = estimate_power(
                self.given, parameter, lambda sample: _FixedMeans(self.rows_of(sample), at)
            )
        else:
            likelihood, self.extra_se = estimate_theta(parameter, _FixedMeans(search.rows, at))
            self.sample = self.given.with_likelihood(likelihood)
        search.rows, search.likelihood = self.rows_of(self.sample), self.sample.spec.likelihood
        search.noise = self._noise(search.rows, is_last)
        search.refit(search.terms, {}, revives=False)

    def solution(self, search: Search, request: Request) -> AutoSolution:
        terms, listed, mode = search.terms, len(self.origin), search.mode
        design = found_design(self.sample.spec.design, terms, search.copies, self.ids)
        at_mode, for_errors = search.systems()
        is_survey = self.sample.spec.weighting.kind == SAMPLING
        adjusted = Adjustment.of(search, at_mode.model, self.are_uneven)
        coef = terms.expanded(mode.coef + mode.step + (adjusted.shift if adjusted else 0.0))
        coef = _made_monotone(search, at_mode.model, coef)
        coef = _recentred(search, at_mode.model, coef) if adjusted else coef
        coef[:listed] = self.basis.to_raw(coef[:listed] + self.origin)
        found = self.sample.mapped(terms.coarsening)
        found = replace(
            found,
            spec=replace(found.spec, design=design),
            rows=self.sample.rows.map(terms.coarsening, design.width),
        )
        likelihood = found.spec.likelihood
        coef = balanced(found, coef) if self.shift else coef
        measures, freedoms = sums.measure(found.rows, likelihood, coef), at_mode.freedoms
        rank, dispersion = float(freedoms.sum()), search.strengths.dispersion
        if likelihood.family.estimates_dispersion and not (is_survey or self.shift):
            each = found.dispersion(measures.pearson, rank * found.nobs / self.distinct)
            dispersion = max(self.copies * each, search.noise.least)
        labels = [*spans_by_term(design)][-len(terms.inputs) :]
        places = zip(labels, terms.coefficients[1:], strict=True)
        findings = Findings(
            {label: max(float(freedoms[place].sum()), 0.0) for label, place in places},
            spreads_of(found, coef),
            give_aways(self.sample.spec, search),
            dispersion,
            self.distinct if self.copied else None,
        )
        meat = None
        if is_survey or request.errors.is_robust or self.are_uneven:
            meat = WorkingModel.of(search.rows, likelihood, terms, mode.predictor, of_squares=True)
        free = np.arange(len(terms.free))
        factor = DenseSystem.of(at_mode.model.information[np.ix_(free, free)])
        certificate = Certificate(
            converged=True,
            distance=in_standard_errors(mode.decrement, math.sqrt(dispersion)),
            iterations=search.rounds,
            rank=len(free),
            columns=listed,
            condition_number=factor.condition_number(factor.root, free) if factor else math.inf,
            exists=True,
            convex=False,
            method="auto",
        )
        return AutoSolution(
            found,
            coef,
            measures,
            certificate,
            Loss.of(found.rows.coarse(), likelihood),
            aliased=self.basis.null and self.basis.null.padded(len(coef)),
            extra_se=self.extra_se,
            findings=findings,
            covariance=covariance_of(
                found, for_errors, adjusted, self.basis, dispersion, rank, meat, request.errors
            ),
            freedom=rank,
        )


def _made_monotone(search: Search, model: WorkingModel, coef: Floats) -> Floats:
    """Mend what rounding, or the adjustment of the ordinary coefficients, has turned."""
    terms, coef = search.terms, coef.copy()
    for term, place in zip(terms.tabled, terms.columns[1:], strict=False):
        if way := search.directions.get(term.inputs[0]):
            from scipy.optimize import isotonic_regression

            own = slice(place.start, place.start + len(term.axes[0].entries))
            weights = model.gram[own, own].sum(axis=1) + 1e-12 * model.total_information
            coef[own] = isotonic_regression(coef[own], weights=weights, increasing=way > 0).x
    return coef


def _recentred(search: Search, model: WorkingModel, coef: Floats) -> Floats:
    """Solve for the intercept again, so that the fitted total is kept."""
    coef = coef.copy()
    for _ in range(RECENTRINGS):
        point = sums.evaluate(search.mode.rows, search.likelihood, coef, Curvature.NONE)
        if not is_finite(point):
            raise NoProgress(Stop.BOUNDARY)
        coef[0] += (step := point.gradient[0] / model.information[0, 0])
        if abs(step * point.gradient[0]) < 1e-16 * point.deviance:
            break
    return coef


def _from_origin(basis: Basis, origin: Floats, block: Block) -> Block:
    design = in_basis(basis, None, block.design)
    assert isinstance(design, Tables)
    start = design.left.dot(origin)
    return block.changed(
        build=lambda: design, offset=start if block.offset is None else start + block.offset
    )
