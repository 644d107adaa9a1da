"""The solve step of a model with smooths or random terms."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.progress import listening
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError
from surefit.fitting.absorbed_smooths import AbsorbedSmooths
from surefit.fitting.marginal import level_weights
from surefit.fitting.penalised_checks import Checks
from surefit.fitting.penalised_columns import (
    aliased_beside_lines,
    curves_of,
    in_basis,
    structure_of,
    unpenalised_part,
    with_even_thresholds,
)
from surefit.likelihoods import Likelihood
from surefit.linalg.border import Pattern
from surefit.linalg.mixed_system import Indefinite
from surefit.linalg.scaling import Structure
from surefit.linalg.sparse_cholesky import TooMuchFill
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.rounding import stored_rounding
from surefit.penalties.differentiable import out_of_range
from surefit.solvers.basis import Basis, OutOfRange
from surefit.solvers.laplace.criterion import Criterion
from surefit.solvers.laplace.passes import Variant, pattern_of, working_model
from surefit.solvers.laplace.quadrature import Quadrature, Unsettled, first_nodes, settled
from surefit.solvers.laplace.search import (
    Estimate,
    Extra,
    NoMode,
    OutOfBounds,
    approach,
    estimate,
    minimised_from,
)
from surefit.solvers.laplace.strengths import CollinearSlopes, Strengths
from surefit.solvers.limit import set_aside
from surefit.solvers.newton import Problem, Separated, maximise
from surefit.solvers.separated_levels import refuse_separated_levels
from surefit.solvers.separation_error import separation_error
from surefit.solvers.start import cold_start
from surefit.solvers.sums import Curvature

SAMPLE = 20_000
"""The rows in a sample that stands in for large data, in the first steps."""
LAST_TURN = 1e-6
"""How far the last turn with absorbed effects may move a typical row."""


class PenalisedModel:
    """A model with smooths or random terms, ready for the search for their strengths.

    Each penalised block of columns is a component. They are numbered with the smooths' curves
    first, and then the random terms. Only the `columns` of the unpenalised part are used, and a
    `start` for them may be given.
    """

    def __init__(
        self,
        sample: ModelFrame,
        budget: int,
        columns: Integers | None = None,
        start: Floats | None = None,
    ) -> None:
        self.budget, self.design = budget, sample.spec.design
        self.curves, self.level_weights = list(curves_of(sample.spec)), level_weights(sample)
        self.held_dispersions: dict[int, float] = {}
        """For each curve whose strength is held, the dispersion at which it was estimated."""
        likelihood, self.absorbed = at_start(sample.spec.likelihood), None
        if self.design.absorbed:
            self.absorbed = AbsorbedSmooths(sample, likelihood, budget, columns)
            self.sample, straight = self.absorbed.used, self.absorbed.optimum
            self.basis, start = straight.basis, self._padded(straight.working)
            self.rows = self.partialled(start, Variant(likelihood), Curvature.STEERING)
            self.absorbed.require_variation()
        else:
            self.sample = sample
            self.basis, start = fit_unpenalised(sample, budget, columns, start)
            self.rows, start = self._in_basis(sample.rows), self._padded(start)
        structure = structure_of(self.sample, self.basis.columns)
        self.checks = Checks(self.sample, structure, budget)
        self._begin(structure, likelihood, start)

    def _begin(self, structure: Structure, likelihood: Likelihood, start: Floats) -> None:
        """Measure the `first` working model, and take the `strengths`' scales from it."""
        try:
            pattern = pattern_of(self.rows, structure)
        except TooMuchFill:
            raise self.design.too_entangled() from None
        is_large = self.rows.height > 10 * SAMPLE
        if is_large and not (self.design.random or self.absorbed or likelihood.is_least_squares):
            start = self._fit_a_sample(structure, pattern, start)
        self.first = working_model(self.rows, pattern, likelihood, start, Curvature.STEERING)
        if self.design.random and self.design.intercept and not likelihood.is_convex:
            self._ignore_a_captured_fit(pattern, likelihood)
        dispersion = self.sample.dispersion(self.first.pearson, 0)
        self.checks.require_noise(self.first)
        try:
            self.strengths = Strengths.of(structure, self.first, dispersion)
        except CollinearSlopes as error:
            raise self.checks.collinear_slopes(error.number) from None
        if any(smooth.by for smooth in self.design.smooths):
            self.strengths = self._without_idle_curves(self.strengths)
        self.checks.require_directions(self.strengths)

    def _without_idle_curves(self, strengths: Strengths) -> Strengths:
        """Hold straight the curve of a level whose few rows its line fits exactly anyway."""
        scaling = strengths.scaling(np.full(strengths.size, 1.0))
        system = self.first.system(scaling)
        inverse, whitenings = system.inverse(held=False), list(strengths.whitenings)
        for number in range(len(self.curves)):
            if inverse.edf_of(number) < 1e-11:
                whitenings[number] = 0 * whitenings[number]
        return replace(strengths, whitenings=whitenings)

    def _ignore_a_captured_fit(self, pattern: Pattern, likelihood: Likelihood) -> None:
        """Start from a constant if, without the groups, the slopes have bent to a few high rows.

        The other rows then have almost no weight, and the search would never find their groups.
        """
        plain = unpenalised_part(self.sample).rows
        constant = self._padded(cold_start(plain, likelihood, self.basis, True))
        flat = working_model(self.rows, pattern, likelihood, constant, Curvature.STEERING)
        ours, level = (x.information.blocks[0, 0] for x in (self.first, flat))
        if np.median(ours / level.clip(1e-300)) < 1e-4:
            self.first = flat

    def _fit_a_sample(self, structure: Structure, pattern: Pattern, start: Floats) -> Floats:
        """Return curves that save a few passes over all the rows."""
        rows = self._in_basis(self.sample.rows.spread(2 * SAMPLE)).keep()
        likelihood = at_start(self.sample.spec.likelihood)
        model = working_model(rows, pattern, likelihood, start, Curvature.STEERING)
        criterion = Criterion(
            rows,
            likelihood,
            nobs=rows.height,
            strengths=Strengths.of(structure, model, 1.0),
            is_restricted=True,
            searches_dispersion=False,
            budget=20,
        )
        with suppress(NoMode, Indefinite), listening(None):
            coef = approach(criterion, model, lambda _: None)[0].mode.coef
            return start if likelihood.is_bounded else coef
        return start

    # The working coefficients, and the design's

    def _padded(self, unpenalised: Floats) -> Floats:
        return np.pad(unpenalised, (0, self.sample.spec.width - len(unpenalised)))

    @property
    def level_scales(self) -> Floats | None:
        """A level's weight multiplies its prior, which is the same as dividing its columns."""
        return None if self.level_weights is None else self.level_weights**-0.5

    def raw(self, working: Floats) -> Floats:
        """Return the design's coefficients. A matrix of them may end before the largest group."""
        size, width = len(self.basis.centre), self.design.before_largest
        raw = np.concatenate([self.basis.to_raw(working[:size]), working[size:]])
        if self.level_scales is not None and raw.ndim == 1:
            by_level = raw[width + self.sample.spec.further_thresholds :]
            by_level *= np.resize(self.level_scales, len(by_level))
        return raw

    def _in_basis(self, rows: Rows) -> Rows:
        changed = partial(in_basis, self.basis, self.level_scales)

        def change(block: Block) -> Block:
            return block.changed(build=lambda: changed(block.design))

        return rows.map(change).keep() if rows.height <= SAMPLE else rows.map(change)

    def partialled(self, working: Floats, variant: Variant, curvature: Curvature) -> Rows:
        """Return the rows with the absorbed effects that go with these coefficients."""
        assert self.absorbed
        rows = self.absorbed.partialled(self.raw(working), variant, curvature)
        return self._in_basis(rows) if self.basis.derived else rows

    # The search

    def estimate(
        self, is_restricted: bool, dispersion: float | None = None, nodes: int | None = 1
    ) -> Estimate:
        """Find the strengths, or raise an error that says why they have no estimate.

        A `dispersion` stands in for Pearson's. A Tweedie power needs the likelihood's own, so that
        is estimated first, and is then held while the strengths are found again. With `nodes` of
        None, they are added until the estimates settle.
        """
        likelihood = self.sample.spec.likelihood
        unknown, has_dispersion = likelihood.unknown, likelihood.family.estimates_dispersion
        if nodes != 1:
            self.checks.require_repeats()
        first = nodes or first_nodes(self.sample.nobs, self.strengths.structure.levels)
        criterion = self.criterion(is_restricted, bool(unknown) and has_dispersion, first)
        found = self.minimised(criterion, dispersion, adds_nodes=nodes is None)
        if not unknown:
            return found
        log_extra = criterion.log_extra(found.minimum.point.x)
        se_of_log = float(np.linalg.norm(found.minimum.root[criterion.extra_at]))
        if has_dispersion:
            at_power, reweighed = criterion.variant(log_extra)
            held = replace(self.criterion(is_restricted), likelihood=at_power, reweighed=reweighed)
            found = self.minimised(held, dispersion)
        return replace(found, extra=Extra(math.exp(log_extra), se_of_log))

    def criterion(
        self, is_restricted: bool, searches_dispersion: bool = False, nodes: int = 1
    ) -> Criterion:
        return (Criterion if nodes == 1 else Quadrature)(
            self.rows,
            self.sample.spec.likelihood,
            self.sample.nobs,
            self.strengths,
            is_restricted,
            searches_dispersion,
            self.budget,
            nodes=nodes,
            absorbed=self.absorbed.rank if self.absorbed else 0,
            level_weights=self.level_weights,
        )

    def minimised(
        self, criterion: Criterion, dispersion: float | None = None, adds_nodes: bool = False
    ) -> Estimate:
        """Search one criterion, and check that its minimum is an estimate."""
        watch = partial(self.checks.watch, criterion)
        try:
            found = estimate(criterion, self.first, watch, dispersion)
            if adds_nodes:
                found = settled(found, watch)
            if self.absorbed and not criterion.likelihood.is_least_squares:
                found = self._by_turns(found, not criterion.takes_pearson or bool(dispersion))
        except Unsettled as error:
            raise self.checks.unsettled(error) from None
        except (NoMode, Indefinite):
            raise self.checks.no_mode() from None
        except OutOfBounds as ended:
            raise ended.error from None
        self.checks.require_estimate(found)
        return found

    def _by_turns(self, found: Estimate, is_settled: bool) -> Estimate:
        """Renew the absorbed effects, and search again from there, until nothing moves."""
        for _ in range(self.budget):
            criterion, point = found.criterion, found.minimum.point
            variant = criterion.variant(criterion.log_extra(point.x))
            rows = self.partialled(point.mode.coef, variant, Curvature.STEERING)
            criterion = replace(criterion, rows=rows)
            if not (start := criterion.exact(point.x, point)):
                break
            watch = partial(self.checks.watch, criterion)
            found = minimised_from(criterion, start, found.minimum.hessian, watch, is_settled)
            if found.minimum.point.mode.distance_from(point.mode) <= LAST_TURN:
                return found
        raise NoMode


def fit_unpenalised(
    sample: ModelFrame, budget: int, columns: Integers | None, start: Floats | None
) -> tuple[Basis, Floats]:
    """Fit the unpenalised columns, and return their basis and working coefficients.

    The penalised coefficients cannot run away, so these alone decide rank and existence.
    """
    plain = unpenalised_part(sample)
    spec, rows = plain.spec, plain.rows
    if not (spec.width if columns is None else len(columns)):
        return Basis(np.arange(0), np.zeros(spec.width), spec.layout), np.zeros(spec.width)
    problem = Problem(
        rows,
        at_start(spec.likelihood),
        spec.has_intercepts_among(columns),
        columns,
        choose_aliased=partial(aliased_beside_lines, sample.spec),
        start=start,
        rounding=partial(stored_rounding, plain),
    )
    if columns is None:
        refuse_separated_levels(plain, problem)
    found = None
    if rows.height > 4 * SAMPLE:  # if a sample has an estimate and full rank, so have all rows
        with suppress(Separated, ConvergenceError, OutOfRange), listening(None):
            found = maximise(replace(problem, rows=rows.spread(SAMPLE)), 12)
    try:
        found = found if found and not found.basis.null else maximise(problem, budget)
    except OutOfRange as error:
        raise out_of_range(plain, error) from None
    except Separated as separated:
        limit = set_aside(problem, separated, budget)
        raise separation_error(plain, limit) from None
    if not spec.likelihood.has_classes:
        return found.basis, found.working
    basis = with_even_thresholds(found.basis, spec.likelihood.n_predictors)
    return basis, basis.from_raw(found.coef)


def at_start(likelihood: Likelihood) -> Likelihood:
    """Give any extra parameter its first value."""
    return likelihood.unknown.at(1.0) if likelihood.unknown else likelihood
