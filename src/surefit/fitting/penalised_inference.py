"""The infer step of a model with smooths or random terms."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import rq, solve_triangular

from surefit.arrays import Array, Floats, Integers
from surefit.covariances.bayesian import Bayesian, LargestGroup
from surefit.covariances.equations import residual_df
from surefit.covariances.other_groups import OtherGroups
from surefit.errors import DataError
from surefit.families import Tweedie
from surefit.fitting.penalised import CurveColumns, PenalisedModel
from surefit.fitting.power import sample_at
from surefit.fitting.variance_errors import satterthwaite, variance_errors
from surefit.formula.terms.grouping import Grouping
from surefit.inference.distributions import Reference, Test
from surefit.inference.statistics import Statistics, log_likelihood, statistics_of, with_excess
from surefit.inference.totals import loglik_of_totals
from surefit.linalg import NullSpace, Root
from surefit.linalg.dense_system import DenseSystem
from surefit.linalg.remainder import SparseRemainder
from surefit.model.components import Components, Curve, RandomEffects, uncentring
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model
from surefit.model_frame.fingerprint import fingerprint
from surefit.model_frame.frame import ModelFrame, Part
from surefit.penalties import NoPenalty
from surefit.solvers import sums
from surefit.solvers.certificate import Certificate
from surefit.solvers.dispersion import greatest_loglik
from surefit.solvers.laplace.monotone import constrained
from surefit.solvers.laplace.search import Estimate
from surefit.solvers.loss import Loss
from surefit.solvers.objective import NoProgress
from surefit.solvers.optimum import Checkpoint


class PenalisedFit:
    """Turns the estimated strengths into a `Fitted`, from the mode and the information there."""

    def __init__(self, posed: PenalisedModel, found: Estimate) -> None:
        self.posed, self.found, self.design = posed, found, posed.design
        self.point = found.minimum.point
        self.structure = posed.strengths.structure
        self.sample = posed.sample
        self.extra_se = None
        criterion = found.criterion
        if extra := found.extra:
            parameter = posed.sample.spec.likelihood.unknown
            assert parameter
            self.sample = sample_at(posed.sample, parameter, extra.value)
            self.extra_se = parameter.slope(extra.value) * extra.se_of_log
        rows, likelihood = criterion.posed(criterion.log_extra(self.point.x))
        self.mode = self.point.mode
        self.blocked = np.empty((self.mode.system.root.shape[1], 0))
        """The directions in which monotone smooths are held by their constraints."""
        rises = self._rises()
        if len(rises):
            budget = posed.budget
            try:
                self.mode, self.blocked = constrained(rows, likelihood, self.mode, rises, budget)
            except NoProgress:
                raise posed.no_mode() from None
        self.system = criterion.system_for_errors(self.point.x, self.mode)
        self.inverse = self.system.inverse(held=False)
        self._first_free = self.system.remainder.first_free
        self.coef = self._raw(self.mode.coef)
        self.measures = sums.measure(self.sample.rows, likelihood, self.coef)

    def _raw(self, working: Floats) -> Floats:
        size = len(self.posed.basis.centre)
        return np.concatenate([self.posed.basis.to_raw(working[:size]), working[size:]])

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
    def edf(self) -> float:
        return self.structure.length - sum(self._shrinkage) - float(self._lost.sum())

    @cached_property
    def dispersion(self) -> float:
        """The search's own, except that with smooths it is Pearson's at the final curves.

        Where the search left rows out of their random effects, its own is kept in any case.
        """
        if self.design.smooths and not (self.design.random and self.found.criterion.takes_pearson):
            return self.sample.dispersion(self.measures.pearson, self.edf)
        return self.point.dispersion

    def _curve(self, number: int, curve: CurveColumns) -> tuple[Curve, float]:
        """Return a curve's summary, and the larger degrees of freedom that allow for its bias."""
        structure, place = self.structure, self.structure.places[number]
        line = structure.penalised + np.flatnonzero(structure.free == curve.line)
        own = np.append(np.arange(place.start, place.stop), line)
        lost = float(self._lost[own].sum())
        edf = len(own) - self._shrinkage[number] - lost
        root = self.system.root
        squared_shrinkage = float(((root[place] @ root[: structure.penalised].T) ** 2).sum())
        reference_df = len(own) - squared_shrinkage - lost
        wald, df = self._wald(curve, reference_df)
        if wald < 1e-20:  # a constraint holds the curve flat, and this is only rounding
            wald = 0.0
        reference = Reference(self._denominator_df(curve))
        test = Test.of(wald, df, reference) if df else Test.none("its level has one row", 0)
        test = test.as_f() if self.covariance.uses_t else test
        knots, edf = len(curve.smooth.knots), max(edf, 0.0)
        summary = Curve(
            curve.name, knots, edf, test.statistic, df, test.p_value, test.df_denominator
        )
        return summary, reference_df

    def _denominator_df(self, curve: CurveColumns) -> float:
        """A curve of something that varies between groups has the df of its straight part."""
        if not (estimated := self.covariance.satterthwaite):
            return self.covariance.df
        return float(estimated.each(self._root[[curve.line], self._first_free :]).df[0])

    def _wald(self, curve: CurveColumns, reference_df: float) -> tuple[float, int]:
        """Return Wood's statistic and its rank.

        That is Wald's for the curve's values at the rows, in the directions that it has used.
        """
        columns = np.append(curve.bands, curve.line)
        gram = self._information(columns)
        sizes = np.sqrt(abs(gram.diagonal())).clip(1e-150)
        sums = gram[:, :-1].sum(axis=1)  # the B-splines add up to 1, so this takes out the mean
        gram = gram - np.outer(sums, sums) / max(sums[:-1].sum(), 1e-300)
        values, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
        at_rows = (axes * np.sqrt(values.clip(0))).T * sizes
        directions, spread, _ = np.linalg.svd(at_rows @ self._root[columns], full_matrices=False)
        rank = int((spread > 1e-7 * spread[0]).sum())
        df = min(max(math.ceil(reference_df - 0.05), 1), rank)
        white = directions[:, :df].T @ (at_rows @ self.mode.coef[columns]) / spread[:df]
        return float(white @ white), df

    # The covariance

    @cached_property
    def _exact_free_root(self) -> Floats | None:
        """Under maximum likelihood, the exact Hessian's root, relative to the information's."""
        criterion = self.found.criterion
        if not (criterion.held and len(criterion.held[0])):
            return None
        exact = criterion.held[1] @ self.found.minimum.root[criterion.held_at :]
        inner = self.system.free_root * math.sqrt(self.dispersion)
        return np.asarray(solve_triangular(inner, exact))

    @cached_property
    def _root(self) -> Floats:
        """The dense columns of a root of the coefficients' covariance, in the working basis."""
        root, first = self.system.root * math.sqrt(self.dispersion), self._first_free
        if (exact := self._exact_free_root) is not None:
            root[:, first:] = root[:, first:] @ np.linalg.cholesky(exact @ exact.T)
        return self.system.scaling.times(root)

    def _free_errors(self) -> Floats | None:
        """Return that root's last columns as orthonormal combinations of the Hessian's root's."""
        if (exact := self._exact_free_root) is None:
            return None
        return np.asarray(solve_triangular(np.linalg.cholesky(exact @ exact.T), exact, lower=True))

    @cached_property
    def covariance(self) -> Bayesian:
        system, design, largest = self.system, self.design, None
        size, first = len(self.posed.basis.centre), self._first_free
        if self.structure.levels:
            largest = LargestGroup(
                system.effect_roots * math.sqrt(self.dispersion),
                system.pattern.starts,
                system.pattern.columns,
                system.by_entry(system.effect_roots, system.coupling),
                self._root[:size, first:],
            )
        root = Root(np.ascontiguousarray(self._raw(self._root)))
        df = residual_df(self.sample, self.edf)
        errors = variance_errors(self.found, self._free_errors()) if design.random else None
        estimated, others = satterthwaite(self.found, df), None
        if isinstance(system.remainder, SparseRemainder):
            others = OtherGroups.of(system.remainder, self.dispersion)
        return Bayesian(root, df, design.listed, largest, estimated, errors, others)

    def _random_effects(self, number: int) -> RandomEffects:
        term = self.design.random[number - len(self.posed.curves)]
        change, each = uncentring(self.design, term), self.structure.components[number]
        if self.structure.is_largest[number]:
            lines = self.structure.lines(number)
            blocks = self.inverse.parts.blocks[lines, lines]
        else:
            rest = self.inverse.parts.rest
            blocks = self.system.pattern.rest_at(rest, each.columns[:, None], each.columns)
        variances = np.einsum("jk,kml,jm->jl", change, blocks, change) * self.dispersion
        root = change @ self.system.scaling.factors[number] * math.sqrt(self.point.dispersion)
        rows = self.sample.parts.run(partial(_rows_by_level, self.design.groups[term.group]))
        return RandomEffects(root, np.sqrt(variances.clip(0)), np.rint(rows).astype(np.int64))

    # The whole

    def _statistics(self, loss: Loss, most_added: float) -> Statistics:
        statistics = statistics_of(self.sample, self.measures, self.edf, loss, self.extra_se)
        statistics = with_excess(statistics, self.sample, self.coef)
        if not self.design.smooths:  # the likelihood is marginal, so the effects are no parameters
            loglik, parameters = marginal_likelihood(self.sample, self.found)
            return replace(
                statistics, dispersion=self.dispersion, loglik=loglik, parameters=parameters
            )
        has_likelihood = self.extra_se or math.isfinite(statistics.loglik)
        if has_likelihood and self.found.criterion.takes_pearson:
            statistics = replace(statistics, loglik=_loglik(self.sample, statistics.deviance))
        # Having estimated the strengths makes the curves vary more, which AIC must pay for.
        moves = self.found.slopes.mode.T @ self.found.minimum.root
        bands = np.concatenate([np.append(x.bands, x.line) for x in self.posed.curves])
        information = self._information(bands)
        added = float((moves[bands] * (information @ moves[bands])).sum()) / self.dispersion
        return replace(statistics, parameters=statistics.parameters + min(added, most_added))

    def _certificate(self) -> Certificate:
        minimum, basis = self.found.minimum, self.posed.basis
        # An inner step is taken after it is measured, and leaves about its square.
        is_exact = self.sample.spec.likelihood.is_least_squares
        size = math.sqrt(self.mode.model.total_information * self.point.dispersion)
        free_part = Root(self._root[: len(basis.centre), self._first_free :])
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
            method="laplace" if self.found.criterion.nodes == 1 else "quadrature",
        )

    def fitted(self) -> Fitted:
        sample, criterion = self.sample, self.found.criterion
        if sample.spec.likelihood.family.estimates_dispersion and sample.nobs - self.edf < 0.01:
            raise DataError(
                f"The smooths and random terms pass through all {sample.nobs:,} rows, so no noise "
                "is left to estimate. Use fewer of them, or a smaller k."
            )
        curves = [self._curve(*each) for each in enumerate(self.posed.curves)]
        random = range(len(curves), len(self.structure.components))
        components = Components(
            "REML" if criterion.is_restricted else "maximum likelihood",
            criterion.whole_value(self.point),
            tuple(curve for curve, _ in curves),
            tuple(map(self._random_effects, random)),
            criterion.nodes,
            self.found.has_enough_nodes,
        )
        aliased = self.posed.basis.null
        if aliased:  # the penalised columns have no part in it
            padding = 0, len(self.coef) - len(self.posed.basis.centre)
            vectors = np.pad(aliased.vectors, [padding, (0, 0)])
            rounding = None if aliased.rounding is None else np.pad(aliased.rounding, padding)
            aliased = NullSpace(aliased.columns, vectors, np.pad(aliased.sizes, padding), rounding)
        loss = Loss.of(sample.rows.coarse(), sample.spec.likelihood)
        return Fitted(
            Model(sample.spec, self.coef, self.covariance, aliased, components=components),
            self._statistics(loss, sum(reference_df - curve.edf for curve, reference_df in curves)),
            self._certificate(),
            Omitted.of(sample),
            NoPenalty(),
            [loss.progress(Checkpoint(self.found.minimum.steps, self.measures.deviance, math.nan))],
            fingerprint=fingerprint(sample),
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
        return -point.value / 2 if family.has_likelihood else math.nan, parameters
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
