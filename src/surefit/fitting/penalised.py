"""The solve step of a model with smooths or random terms."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.progress import listening
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError, DataError, SurefitError, listing, quote
from surefit.formula.design import Design
from surefit.formula.terms.smooth import Smooth
from surefit.likelihoods import Likelihood
from surefit.linalg import NullSpace
from surefit.linalg.border import Pattern
from surefit.linalg.matrix import Appended
from surefit.linalg.mixed_system import Indefinite
from surefit.linalg.scaling import Component, Structure
from surefit.linalg.sparse_cholesky import TooMuchFill
from surefit.model.components import columns_of, sd_names
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.rounding import stored_rounding
from surefit.penalties.differentiable import aliased_columns, out_of_range
from surefit.solvers.aliasing import aliased_among
from surefit.solvers.basis import Basis, OutOfRange
from surefit.solvers.laplace.criterion import Criterion, Point
from surefit.solvers.laplace.passes import pattern_of, working_model
from surefit.solvers.laplace.quadrature import (
    Quadrature,
    Unsettled,
    first_nodes,
    settled,
)
from surefit.solvers.laplace.search import Estimate, Extra, NoMode, OutOfBounds, approach, estimate
from surefit.solvers.laplace.strengths import CollinearSlopes, Strengths
from surefit.solvers.limit import set_aside
from surefit.solvers.newton import Problem, Separated, explain, maximise
from surefit.solvers.objective import Stop
from surefit.solvers.separated_levels import refuse_separated_levels
from surefit.solvers.separation_error import separation_error
from surefit.solvers.start import cold_start
from surefit.solvers.sums import Curvature

SAMPLE = 20_000
"""The rows in a sample that stands in for large data, in the first steps."""


class CurveColumns(NamedTuple):
    """One curve of a smooth, and where it is in the design."""

    name: str
    text: str
    smooth: Smooth
    line: int
    """The column of its straight part, which is not penalised."""
    bands: Integers
    """The columns of its B-splines."""


def curves_of(design: Design) -> Iterator[CurveColumns]:
    """Yield each smooth's curves, of which it has one for each level of any `by`."""
    for term in design.smooths:
        line, bands = design.spans_of(term)
        smooth = design.factors[term.curve].encoding
        assert isinstance(smooth, Smooth)
        for k, own in enumerate(np.arange(bands.start, bands.stop).reshape(-1, smooth.size)):
            name = design.unpenalised.names[line.start + k]
            yield CurveColumns(name, term.curve, smooth, line.start + k, own)


def unpenalised_part(sample: ModelFrame) -> ModelFrame:
    """Return the rows with only their unpenalised columns."""
    if not sample.spec.design.is_penalised:
        return sample
    design = sample.spec.design.unpenalised
    rows = sample.rows.map(partial(_restricted, np.arange(design.width)), design.width)
    return replace(sample, spec=replace(sample.spec, design=design), rows=rows)


class PenalisedModel:
    """A model with smooths or random terms, ready for the search for their strengths.

    Each penalised block of columns is a component. They are numbered with the smooths' curves
    first, and then the random terms.
    """

    def __init__(self, sample: ModelFrame, budget: int) -> None:
        self.sample, self.budget, self.design = sample, budget, sample.spec.design
        self.curves = list(curves_of(self.design))
        self.basis, start = self._fit_unpenalised()
        structure = self._structure()
        self.rows = self._in_basis(sample.rows)
        likelihood = _at_start(sample.spec.likelihood)
        start = np.pad(start, (0, self.design.width - len(start)))
        try:
            pattern = pattern_of(self.rows, structure)
        except TooMuchFill:
            raise self.design.too_entangled() from None
        is_large = self.rows.height > 10 * SAMPLE
        if is_large and not (self.design.random or likelihood.is_least_squares):
            start = self._fit_a_sample(structure, pattern, start)
        self.first = working_model(self.rows, pattern, likelihood, start, Curvature.STEERING)
        if self.design.random and self.design.intercept and not likelihood.is_convex:
            self._ignore_a_captured_fit(pattern, likelihood)
        dispersion = sample.dispersion(self.first.pearson, 0)
        self._require_noise(structure)
        try:
            self.strengths = Strengths.of(structure, self.first, dispersion)
        except CollinearSlopes as error:
            name, columns = self._named(error.number)
            raise DataError(
                f"In the random term {quote(name)}, a slope is constant or repeats the others. "
                "Leave it out.",
                columns,
            ) from None
        if any(smooth.by for smooth in self.design.smooths):
            self.strengths = self._without_idle_curves(self.strengths)

    def _without_idle_curves(self, strengths: Strengths) -> Strengths:
        """Hold straight the curve of a level whose few rows its line fits exactly anyway."""
        structure = strengths.structure
        scaling = strengths.scaling(np.full(strengths.size, 1.0))
        system = self.first.system(scaling)
        shrinkage, whitenings = system.inverse(held=False).shrinkage(), list(strengths.whitenings)
        for number in range(len(self.curves)):
            if structure.components[number].copies - shrinkage[number] < 1e-11:
                whitenings[number] = 0 * whitenings[number]
        return replace(strengths, whitenings=whitenings)

    def _fit_unpenalised(self) -> tuple[Basis, Floats]:
        """Fit the unpenalised columns, and return their basis and working coefficients.

        The penalised coefficients cannot run away, so these alone decide rank and existence.
        """
        plain = unpenalised_part(self.sample)
        spec, design, rows = plain.spec, plain.spec.design, plain.rows
        if not design.width:
            return Basis(np.arange(0), np.empty(0), plain.spec.layout), np.empty(0)
        likelihood = _at_start(spec.likelihood)
        choose_aliased = partial(self._aliased, plain)
        problem = Problem(
            rows,
            likelihood,
            design.intercept,
            choose_aliased=choose_aliased,
            rounding=partial(stored_rounding, plain),
        )
        refuse_separated_levels(plain, problem)
        if rows.height > 4 * SAMPLE:  # if a sample has an estimate and full rank, so have all rows
            with suppress(Separated, ConvergenceError, OutOfRange), listening(None):
                found = maximise(replace(problem, rows=rows.spread(SAMPLE)), 12)
                if not found.basis.null:
                    return found.basis, found.working
        try:
            found = maximise(problem, self.budget)
        except OutOfRange as error:
            raise out_of_range(plain, error) from None
        except Separated as separated:
            limit = set_aside(problem, separated, self.budget)
            raise separation_error(plain, limit) from None
        return found.basis, found.working

    def _ignore_a_captured_fit(self, pattern: Pattern, likelihood: Likelihood) -> None:
        """Start from a constant if, without the groups, the slopes have bent to a few high rows.

        The other rows then have almost no weight, and the search would never find their groups.
        """
        plain = unpenalised_part(self.sample).rows
        constant = cold_start(plain, likelihood, self.basis, True)
        constant = np.pad(constant, (0, self.design.width - len(constant)))
        flat = working_model(self.rows, pattern, likelihood, constant, Curvature.STEERING)
        ours, level = (x.information.blocks[0, 0] for x in (self.first, flat))
        if np.median(ours / level.clip(1e-300)) < 1e-4:
            self.first = flat

    def _fit_a_sample(self, structure: Structure, pattern: Pattern, start: Floats) -> Floats:
        """Return curves that save a few passes over all the rows."""
        rows = self._in_basis(self.sample.rows.spread(2 * SAMPLE)).keep()
        likelihood = _at_start(self.sample.spec.likelihood)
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

    def _aliased(self, plain: ModelFrame, null: NullSpace) -> Integers:
        """Choose the columns to drop: a term that repeats a smooth's straight part goes first."""
        if not null.support[self.design.listed :].any():
            return aliased_columns(plain.spec, null)
        return aliased_among(null, np.arange(self.design.intercept, self.design.listed))

    def _in_basis(self, rows: Rows) -> Rows:
        basis = self.basis

        def change(block: Block) -> Block:
            def build() -> Appended:
                assert isinstance(block.design, Appended)
                return block.design.with_first(basis.applied)

            return block.changed(build=build)

        return rows.map(change).keep() if rows.height <= SAMPLE else rows.map(change)

    def _structure(self) -> Structure:
        design, components = self.design, []
        if self.curves:  # a smooth averages zero over all the rows, also in each level of `by`
            sums = self.sample.rows.run(lambda b: b.design.tdot(_copies(b)))
            for term in design.smooths:
                own = [curve for curve in self.curves if curve.text == term.curve]
                curves = own[0].smooth.penalised_curves(
                    np.sum([sums[curve.bands] for curve in own], axis=0)
                )
                components += [Component(curve.bands[None], curves) for curve in own]
        components += [Component(columns_of(design, term)) for term in design.random]
        group = design.largest_group
        levels = design.groups[group].size if group else 0
        return Structure(components, self.basis.columns, design.before_largest, levels)

    def _named(self, number: int) -> tuple[str, list[str]]:
        """Return a component's name, and the columns of the data that it reads."""
        design = self.design
        if number < len(self.curves):
            return self.curves[number].name, design.variables_of((self.curves[number].text,))
        term = design.random[number - len(self.curves)]
        return " + ".join(sd_names(design, term)), design.groups[term.group].columns

    def _require_noise(self, structure: Structure) -> None:
        sample, family = self.sample, self.sample.spec.likelihood.family
        if not family.estimates_dispersion:
            return
        if not self.first.pearson > 1e-26 * self.first.total_information or sample.nobs <= len(
            structure.free
        ):
            raise DataError(
                "The unpenalised terms fit the response exactly, so no noise is left against which "
                "to judge a smooth or a random term. Leave those out."
            )
        for number, each in enumerate(structure.components):
            if each.curves is None and each.columns.size >= sample.nobs:
                name, columns = self._named(number)
                raise DataError(
                    f"The random term {quote(name)} has {each.columns.size:,} effects for "
                    f"{sample.nobs:,} rows, so it cannot be told from the residual noise. Use a "
                    "coarser group, or fewer slopes.",
                    columns,
                )

    def _require_repeats(self) -> None:
        """One binary response cannot show how alike a group's responses are."""
        sample = self.sample
        if (
            sample.nobs > self.strengths.structure.levels
            or not sample.spec.likelihood.family.takes_trials
        ):
            return
        if (
            sample.rows.run(lambda block: block.weigh(np.ones(len(block.response))).sum())
            <= sample.nobs
        ):
            name, columns = self._named(0)
            raise DataError(
                f"Each level of the random term {quote(name)} has one binary response, so the "
                "data cannot show its variance. Leave it out, or use a coarser group.",
                columns,
            )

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
            self._require_repeats()
        first = nodes or first_nodes(self.sample.nobs, self.strengths.structure.levels)
        criterion = self.criterion(is_restricted, bool(unknown) and has_dispersion, first)
        found = self.minimised(criterion, dispersion, adds_nodes=nodes is None)
        if not unknown:
            return found
        log_extra = criterion.log_extra(found.minimum.point.x)
        se_of_log = float(np.linalg.norm(found.minimum.root[criterion.extra_at]))
        if has_dispersion:
            rows, likelihood = criterion.posed(log_extra)
            at_power = replace(self.criterion(is_restricted), rows=rows, likelihood=likelihood)
            found = self.minimised(at_power, dispersion)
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
        )

    def minimised(
        self, criterion: Criterion, dispersion: float | None = None, adds_nodes: bool = False
    ) -> Estimate:
        """Search one criterion, and check that its minimum is an estimate."""
        try:
            found = estimate(criterion, self.first, partial(self._watch, criterion), dispersion)
            if adds_nodes:
                found = settled(found, partial(self._watch, criterion))
        except Unsettled as error:
            name, columns = self._named(0)
            raise ConvergenceError(
                f"The standard deviation of {quote(name)} has no estimate that can be trusted. It "
                f"has reached {error.sd:.3g}, at which the group all but decides the response, and "
                f"it still changes with {error.nodes:,} nodes of quadrature. Without the random "
                "term, errors clustered by that group give the effects in the population, which "
                "are smaller than those within a group.",
                columns,
            ) from None
        except (NoMode, Indefinite):
            raise self.no_mode() from None
        except OutOfBounds as ended:
            raise ended.error from None
        minimum = found.minimum
        if unknown := criterion.likelihood.unknown:
            se_of_log = np.linalg.norm(minimum.root[criterion.extra_at])
            if se_of_log > 30:
                raise ConvergenceError(unknown.no_estimate(minimum.point.x[criterion.extra_at] > 0))
        self._require_identified(found)
        if not minimum.is_reached:
            sizes = [abs(minimum.point.x[place]).max() for place in self.strengths.places]
            raise self._runaway(int(np.argmax(sizes))) if max(sizes) > 9 else self.no_mode()
        return found

    def no_mode(self) -> SurefitError:
        """Return the error for a penalised deviance whose minimum was not found."""
        likelihood = self.sample.spec.likelihood
        if self.budget <= 20:
            return ConvergenceError(explain(Stop.BUDGET, likelihood, self.budget))
        link, family = likelihood.link.name, likelihood.family
        message = "The search for the strengths of the smooths and random terms found no optimum."
        if likelihood.is_bounded:
            message += f" Under the {link} link the means must stay in the {family.name} range."
        elif not likelihood.is_convex:
            message += (
                f" Under the {link} link the {family.name} likelihood need not have one peak."
            )
        return ConvergenceError(
            f"{message} Terms of a fixed size need no such search: ns(x, df=4) for a curve, or "
            "C(group) for effects that are not shrunk."
        )

    def _watch(self, criterion: Criterion, point: Point) -> None:
        """End the search once a parameter has run out of its range."""
        if (
            criterion.is_restricted
            and point.inverse
            and abs(point.x[: criterion.extra_at]).max() > 3
        ):
            self._require_unspanned(point, point.inverse.shrinkage())
        for number, place in enumerate(self.strengths.places):
            if abs(point.x[place]).max() > self.strengths.ranges[number] + 11:
                raise OutOfBounds(self._runaway(number))
        if unknown := criterion.likelihood.unknown:
            bottom, top = map(math.log, unknown.search_range(1.0))
            log_extra = criterion.log_extra(point.x)
            if not bottom < log_extra < top:
                raise OutOfBounds(ConvergenceError(unknown.no_estimate(log_extra > 0)))

    def _runaway(self, number: int) -> SurefitError:
        name, columns = self._named(number)
        advice = "Give it a smaller k" if number < len(self.curves) else "Use a coarser group"
        return ConvergenceError(
            f"The strength of {quote(name)} has no estimate, because that term can fit the "
            "response all but exactly. Check that it does not give the response away. "
            f"{advice}, or leave it out.",
            columns,
        )

    def _require_unspanned(self, point: Point, shrinkage: list[float]) -> None:
        """Under REML, a term that the others span has no degrees of freedom at any variance."""
        for number, each in enumerate(self.strengths.structure.components):
            size = abs(point.x[self.strengths.places[number]]).max()
            if each.curves is None and size > 0.1 and each.columns.size - shrinkage[number] < 1e-6:
                name, columns = self._named(number)
                raise DataError(
                    f"The other terms span the random term {quote(name)}, so its variance has no "
                    "estimate. Keep that factor as a fixed term or as a random one, and not both.",
                    columns,
                )

    def _require_identified(self, found: Estimate) -> None:
        """Refuse a random term whose variance could be anything."""
        point, first = found.minimum.point, len(self.curves)
        if found.criterion.is_restricted:
            self._require_unspanned(point, point.mode.system.inverse(held=False).shrinkage())
        scalars = {}  # the terms with one variance that is not zero, by its parameter
        for number, each in list(enumerate(self.strengths.structure.components))[first:]:
            place = self.strengths.places[number]
            if each.dimension == 1 and point.x[place].any():
                scalars[place.start] = number
        # The criterion is flat along a direction that trades one term's variance for another's.
        hessian = found.minimum.hessian[np.ix_(list(scalars), list(scalars))]
        scales = abs(hessian.diagonal()).clip(1e-12) ** -0.5
        values, vectors = np.linalg.eigh(hessian * np.outer(scales, scales))
        if len(scalars) > 1 and abs(values[0]) < 3e-4:
            flattest = zip(scalars.values(), vectors[:, 0], strict=True)
            alike = [self._named(number) for number, part in flattest if abs(part) > 0.2]
            raise DataError(
                f"The random terms {listing(name for name, _ in alike)} group the rows alike, so "
                "only the sum of their variances can be estimated. Keep one of them.",
                [name for _, columns in alike for name in columns],
            )


def _at_start(likelihood: Likelihood) -> Likelihood:
    """Give any extra parameter its first value."""
    return likelihood.unknown.at(1.0) if likelihood.unknown else likelihood


def _restricted(columns: Integers, block: Block) -> Block:
    return block.changed(build=lambda: block.design.restricted(columns))


def _copies(block: Block) -> Floats:
    """Return how many rows each row stands for."""
    if block.repeats is None:
        return np.ones(len(block.response))
    return np.asarray(block.repeats, float)
