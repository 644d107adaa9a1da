"""What follows from the strengths of a model's smooths and random terms, once they are found."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import rq, solve_triangular

from surefit.arrays import Array, Floats, Integers
from surefit.covariances import Covariance
from surefit.errors import DataError
from surefit.families import Tweedie
from surefit.fitting.curve_tests import flatness_test
from surefit.fitting.penalised import LAST_TURN, PenalisedModel
from surefit.fitting.penalised_columns import CurveColumns
from surefit.fitting.power import sample_at
from surefit.formula.terms.grouping import Grouping
from surefit.inference.statistics import Statistics, log_likelihood
from surefit.inference.totals import loglik_of_totals
from surefit.linalg import Root
from surefit.linalg.dense_system import DenseSystem
from surefit.model.components import Components, Curve, RandomEffects, uncentring
from surefit.model_frame.frame import ModelFrame, Part
from surefit.penalties.base import Solution
from surefit.solvers import sums
from surefit.solvers.certificate import Certificate
from surefit.solvers.dispersion import greatest_loglik
from surefit.solvers.laplace.monotone import constrained
from surefit.solvers.laplace.search import Estimate
from surefit.solvers.loss import Loss
from surefit.solvers.objective import NoProgress
from surefit.solvers.optimum import Checkpoint
from surefit.solvers.sums import Curvature
from surefit.solvers.within import with_effects


@dataclass(frozen=True, kw_only=True)
class PenalisedSolution(Solution):
    penalised: "PenalisedOptimum"

    @property
    def rank(self) -> float:
        return self.penalised.rank

    @property
    def trace(self) -> list[Checkpoint]:
        return [Checkpoint(self.certificate.iterations, self.measures.deviance, math.nan)]


class PenalisedOptimum:
    """The mode at the estimated strengths, and the information there."""

    def __init__(self, posed: PenalisedModel, found: Estimate) -> None:
        self.posed, self.found, self.design = posed, found, posed.design
        self.point, self.mode = found.minimum.point, found.minimum.point.mode
        self.structure, self.sample = posed.strengths.structure, posed.sample
        self.extra_se, self.effects, criterion = None, None, found.criterion
        if extra := found.extra:
            parameter = posed.sample.spec.likelihood.unknown
            assert parameter
            self.sample = sample_at(posed.sample, parameter, extra.value)
            self.extra_se = parameter.slope(extra.value) * extra.se_of_log
        log_extra = criterion.log_extra(self.point.x)
        self.variant = criterion.variant(log_extra)
        self.blocked = np.empty((self.mode.system.root.shape[1], 0))
        """The directions in which monotone smooths are held by their constraints."""
        if len(rises := self._rises()):
            self._constrain(rises)
        self.coef, fitted = posed.raw(self.mode.coef), self.sample.rows
        if posed.absorbed:
            rows = posed.partialled(self.mode.coef, self.variant, Curvature.EXPECTED)
            criterion, self.effects = replace(criterion, rows=rows), posed.absorbed.effects()
            fitted = fitted.map(with_effects(self.effects.offsets))
        self.rows = criterion.posed(log_extra)[0]
        """With the design that the mode's coefficients multiply."""
        self.system = criterion.system_for_errors(self.point.x, self.mode)
        self.inverse = self.system.inverse(held=False)
        self.measures = sums.measure(fitted, self.variant.likelihood, self.coef)

    def _constrain(self, rises: Floats) -> None:
        """Hold the monotone smooths to their direction, by turns with any absorbed effects."""
        posed, criterion, free = self.posed, self.found.criterion, self.mode
        for _ in range(posed.budget):
            (rows, likelihood), before = (
                criterion.posed(criterion.log_extra(self.point.x)),
                self.mode,
            )
            try:
                self.mode, self.blocked = constrained(rows, likelihood, free, rises, posed.budget)
            except NoProgress:
                break
            if not posed.absorbed or self.mode.distance_from(before) <= LAST_TURN:
                return
            rows = posed.partialled(self.mode.coef, self.variant, Curvature.STEERING)
            criterion = replace(criterion, rows=rows)
        raise posed.checks.no_mode()

    def _information(self, columns: Integers) -> Floats:
        return self.system.pattern.rest_at(self.system.information.rest, columns[:, None], columns)

    def _rises(self) -> Floats:
        """Return the differences of B-spline coefficients that may not be negative."""
        rises = [np.empty((0, self.structure.width))]
        # Under the inverse links, the mean rises as the linear predictor falls.
        rising = "down" if self.sample.spec.likelihood.link.is_decreasing else "up"
        for curve in self.posed.curves:
            if curve.smooth.monotone:
                knots = np.pad(curve.smooth.knots, 3, mode="edge")
                own = np.zeros((curve.smooth.size - 1, self.structure.width))
                own[:, curve.bands] = np.diff(np.eye(curve.smooth.size), axis=0)
                own[:, curve.line] = (knots[4:-1] - knots[1:-4]) / 3
                rises.append(own if curve.smooth.monotone == rising else -own)
        every, size = np.vstack(rises), len(self.posed.basis.centre)
        every[:, :size] = every[:, :size] @ self.posed.basis.to_raw(np.eye(size))
        return every

    # Degrees of freedom

    @cached_property
    def _lost(self) -> Floats:
        """What constraints take from each spherical coefficient's degrees of freedom."""
        root, dense = self.mode.system.root, self.mode.system.remainder.dense_rows
        directions = root @ self.blocked
        duals = np.zeros_like(directions)
        if self.blocked.size:
            duals[dense] = solve_triangular(root[dense], self.blocked, trans="T")
        duals[: self.structure.penalised] -= directions[: self.structure.penalised]
        return np.asarray((directions * duals).sum(axis=1))

    @cached_property
    def _shrinkage(self) -> list[float]:
        return self.inverse.shrinkage()

    @cached_property
    def rank(self) -> float:
        """The effective degrees of freedom of the whole model."""
        edf = self.structure.length - sum(self._shrinkage) - float(self._lost.sum())
        return edf + self.found.criterion.absorbed

    @cached_property
    def dispersion(self) -> float:
        """The search's own, except that with smooths it is Pearson's at the final curves.

        Where the search left rows out of their random effects, its own is kept in any case.
        """
        if self.design.smooths and not (self.design.random and self.found.criterion.takes_pearson):
            return self.sample.dispersion(self.measures.pearson, self.rank)
        return self.point.dispersion

    def freedom(self, number: int, curve: CurveColumns) -> tuple[float, float]:
        """Return a curve's degrees of freedom, and the larger ones that allow for its bias."""
        structure, place, root = self.structure, self.structure.places[number], self.system.root
        line = structure.penalised + np.flatnonzero(structure.free == curve.line)
        own = np.append(np.arange(place.start, place.stop), line)
        most = len(own) - float(self._lost[own].sum())
        squared_shrinkage = float(((root[place] @ root[: structure.penalised].T) ** 2).sum())
        return max(most - self._shrinkage[number], 0.0), most - squared_shrinkage

    @cached_property
    def exact_free_root(self) -> Floats | None:
        """Under maximum likelihood, the exact Hessian's root, relative to the information's."""
        criterion = self.found.criterion
        if not (criterion.held and len(criterion.held[0])):
            return None
        exact = criterion.held[1] @ self.found.minimum.root[criterion.held_at :]
        inner = self.system.free_root * math.sqrt(self.dispersion)
        return np.asarray(solve_triangular(inner, exact))

    # The parts of the fit

    def components(self, covariance: Covariance) -> Components:
        criterion, curves = self.found.criterion, enumerate(self.posed.curves)
        random = range(len(self.posed.curves), len(self.structure.components))
        return Components(
            "REML" if criterion.is_restricted else "maximum likelihood",
            criterion.whole_value(self.point),
            tuple(self._curve(number, curve, covariance) for number, curve in curves),
            tuple(map(self._random_effects, random)),
            criterion.nodes,
            self.found.has_enough_nodes,
        )

    def _curve(self, number: int, curve: CurveColumns, covariance: Covariance) -> Curve:
        edf, reference_df = self.freedom(number, curve)
        gram = self._information(np.append(curve.bands, curve.line))
        test, knots = (
            flatness_test(curve, self.coef, covariance, gram, reference_df),
            len(curve.smooth.knots),
        )
        return Curve(
            curve.name, knots, edf, test.statistic, int(test.df), test.p_value, test.df_denominator
        )

    def _random_effects(self, number: int) -> RandomEffects:
        term = self.design.random[number - len(self.posed.curves)]
        change, each = uncentring(self.design, term), self.structure.components[number]
        if self.structure.is_largest[number]:
            lines, weights = self.structure.lines(number), self.posed.level_weights
            inverse = self.inverse if weights is None else self.system.inverse(False, weights)
            blocks = inverse.parts.blocks[lines, lines] / (1.0 if weights is None else weights)
        else:
            rest = self.inverse.parts.rest
            blocks = self.system.pattern.rest_at(rest, each.columns[:, None], each.columns)
        variances = np.einsum("jk,kml,jm->jl", change, blocks, change) * self.dispersion
        root = change @ self.system.scaling.factors[number] * math.sqrt(self.point.dispersion)
        rows = self.sample.parts.run(partial(_rows_by_level, self.design.groups[term.group]))
        return RandomEffects(root, np.sqrt(variances.clip(0)), np.rint(rows).astype(np.int64))

    def adjusted(self, statistics: Statistics) -> Statistics:
        """Change those that differ from an ordinary model's."""
        if not self.design.smooths:  # the likelihood is marginal, so the effects are no parameters
            loglik, parameters = marginal_likelihood(self.sample, self.found)
            return replace(
                statistics, dispersion=self.dispersion, loglik=loglik, parameters=parameters
            )
        has_likelihood = self.extra_se or math.isfinite(statistics.loglik)
        if has_likelihood and self.found.criterion.takes_pearson:
            statistics = replace(statistics, loglik=_loglik(self.sample, statistics.deviance))
        if self.effects and self.variant.likelihood.is_least_squares:
            statistics = replace(statistics, within_deviance=self.mode.model.at(0 * self.coef)[0])
        # Having estimated the strengths makes the curves vary more, which AIC must pay for.
        moves = self.found.slopes.mode.T @ self.found.minimum.root
        bands = np.concatenate([np.append(x.bands, x.line) for x in self.posed.curves])
        information = self._information(bands)
        added = float((moves[bands] * (information @ moves[bands])).sum()) / self.dispersion
        freedoms = (self.freedom(*each) for each in enumerate(self.posed.curves))
        most = sum(reference_df - edf for edf, reference_df in freedoms)
        return replace(statistics, parameters=statistics.parameters + min(added, most))

    def _certificate(self) -> Certificate:
        minimum, basis = self.found.minimum, self.posed.basis
        # An inner step is taken after it is measured, and leaves about its square.
        is_exact = self.sample.spec.likelihood.is_least_squares
        size = math.sqrt(self.mode.model.total_information * self.point.dispersion)
        free = self.system.root[:, self.system.remainder.first_free :]
        free_part = Root(self.system.scaling.times(free)[: len(basis.centre)])
        triangle = rq(basis.raw_root(free_part).dense[basis.columns], mode="r")
        return Certificate(
            converged=True,
            distance=minimum.distance + (0.0 if is_exact else self.mode.decrement / size),
            iterations=minimum.steps,
            rank=len(basis.columns),
            columns=len(basis.centre),
            condition_number=DenseSystem.condition_number(Root(triangle), np.arange(len(triangle))),
            exists=True,
            convex=False,
            separated_rows=self.effects.summary.eventless_rows if self.effects else 0,
            method="laplace" if self.found.criterion.nodes == 1 else "quadrature",
        )

    def solution(self) -> PenalisedSolution:
        sample, aliased = self.sample, self.posed.basis.null
        if sample.spec.likelihood.family.estimates_dispersion and sample.nobs - self.rank < 0.01:
            raise DataError(
                f"The smooths and random terms pass through all {sample.nobs:,} rows, so no noise "
                "is left to estimate. Use fewer of them, or a smaller k."
            )
        return PenalisedSolution(
            sample,
            self.coef,
            self.measures,
            self._certificate(),
            Loss.of(sample.rows.coarse(), sample.spec.likelihood),
            aliased=aliased and aliased.padded(len(self.coef)),
            absorbed=self.effects,
            extra_se=self.extra_se,
            penalised=self,
        )


def marginal_likelihood(sample: ModelFrame, found: Estimate) -> tuple[float, int]:
    """Return the log-likelihood with the penalised terms integrated out, and its parameters.

    Where the strengths are for Pearson's dispersion, it is taken at the likelihood's own, as it is
    without those terms. So the two agree when the variances are zero.
    """
    criterion, point, family = found.criterion, found.minimum.point, sample.spec.likelihood.family
    parameters = len(criterion.strengths.structure.free) + criterion.strengths.size
    parameters += bool(found.extra) + family.estimates_dispersion
    if not criterion.takes_pearson:
        is_proper = family.has_likelihood and not sample.spec.is_pseudolikelihood
        return -point.value / 2 if is_proper else math.nan, parameters
    log_determinant = point.mode.system.log_determinant(held=True)
    return _loglik(sample, point.mode.penalised_deviance) - log_determinant / 2, parameters


def _loglik(sample: ModelFrame, deviance: float) -> float:
    likelihood = sample.spec.likelihood
    if isinstance(likelihood.family, Tweedie):
        return greatest_loglik(sample.rows, likelihood, deviance, sample.nobs)
    if sample.spec.weighting.exposure_power:
        return loglik_of_totals(sample, deviance)
    return log_likelihood(sample, deviance, Loss.of(sample.rows.coarse(), likelihood))


def _rows_by_level(grouping: Grouping, part: Part) -> Array:
    frame, rows = part.frame, part.positions
    codes = frame.levels_of(grouping)[rows]
    repeats = None if frame.repeats is None else frame.repeats[rows]
    return np.bincount(codes, repeats, grouping.size).astype(float)
