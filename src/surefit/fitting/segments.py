"""One model for each segment of the rows, from one reading and one design."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.parts import Whole
from surefit.engine.progress import announce, listening
from surefit.engine.threads import map_in_order
from surefit.errors import DataError, FormulaError, SurefitError, count, listing
from surefit.fitting.pipeline import fit_prepared
from surefit.fitting.request import Request
from surefit.formula.expressions import column_expression
from surefit.formula.learning import learn_grouping
from surefit.formula.terms.grouping import Grouping
from surefit.io import Table
from surefit.likelihoods import ClassLikelihood
from surefit.linalg.matrix import Dense, Matrix
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame, Part, RowCounts
from surefit.model_frame.prepare import prepare
from surefit.model_frame.weights import PRIOR
from surefit.solvers.many import MOST_STEPS, Stack, solve_many
from surefit.solvers.newton import Newton
from surefit.solvers.sums import class_shares

TOGETHER_FROM = 200
"""From this many segments, fitting them in step repays the time that the kernels take to load."""
CHUNK_ROWS = 30_000


@dataclass
class SegmentFits:
    """`coef` and `se` have a row for each segment.

    One fitted in step becomes a `Fitted` on demand.
    """

    grouping: Grouping
    coef: Floats
    se: Floats
    nobs: Integers
    errors: dict[int, SurefitError]
    fits: dict[int, Fitted]
    fitter: "SegmentFitter | None" = None

    def fitted(self, number: int) -> Fitted:
        if number in self.errors:
            raise self.errors[number]
        if number not in self.fits:
            assert self.fitter
            self.fits[number] = self.fitter.fit_one(number)
        return self.fits[number]

    def add(self, number: int, fitted: Fitted) -> None:
        """A coefficient that stands in for an aliased one would not line up, so it is NaN too."""
        model, self.fits[number] = fitted.model, fitted
        is_tied: Any = False
        if model.aliased:
            is_tied = np.asarray(model.aliased.support.any(axis=1))[: len(model.coef)]
        self.coef[number], self.se[number] = (
            np.where(is_tied, np.nan, x) for x in (model.coef, model.se)
        )
        self.nobs[number] = fitted.statistics.nobs

    @classmethod
    def empty(cls, grouping: Grouping, width: int) -> "SegmentFits":
        coef, se = np.full((2, grouping.size, width), np.nan)
        return cls(grouping, coef, se, np.zeros(grouping.size, np.int64), {}, {})


def fit_segments(request: Request, table: Table) -> SegmentFits:
    """The segments' columns are the request's `required` ones."""
    formula = request.model.formula
    if formula.absorbed or formula.random:
        raise FormulaError(
            "A model for each segment is not offered with absorbed or random effects. Write "
            "C(group), "
            "or fit one model in which the terms interact with the segment."
        )
    fitter = SegmentFitter(prepare(request.model, table, request.device, False), request)
    found = replace(
        SegmentFits.empty(fitter.grouping, len(fitter.sample.spec.names)), fitter=fitter
    )
    found.nobs[:] = np.diff(fitter.starts)
    remaining = np.flatnonzero(~fitter.fit_in_step(found)).tolist()
    for done, number in enumerate(remaining, 1):
        announce(f"Fitting segment {done:,} of {len(remaining):,}")
        try:
            with listening(None):
                found.add(number, fitter.fit_one(number))
        except FormulaError:  # it is about the model, and so the same for every segment
            raise
        except SurefitError as error:
            found.errors[number] = error.with_traceback(None)
    return found


def _codes(part: Part, grouping: Grouping) -> Integers:
    return grouping.codes([part.frame.evaluate(each) for each in grouping.expressions])


class SegmentFitter:
    def __init__(self, sample: ModelFrame, request: Request) -> None:
        self.sample, self.request = sample, request
        columns = tuple(map(column_expression, request.model.extras.required))
        self.grouping = grouping = learn_grouping(
            sample.parts.map(lambda part: part.frame), columns
        )
        self.codes = sample.collect(lambda part: _codes(part, grouping)[part.positions])
        self.order = np.argsort(self.codes, kind="stable")
        self.starts = np.append(0, np.bincount(self.codes, minlength=grouping.size).cumsum())

    @cached_property
    def _row_counts(self) -> tuple[Any, dict[str, Any]]:
        """By segment, its rows and those that are complete, and each column's gaps."""
        grouping, names = self.grouping, list(self.sample.row_counts.missing)

        def tally(part: Part) -> Any:
            codes, frame = _codes(part, grouping) + 1, part.frame
            gaps = (frame.missing.get(name, 0 * codes) for name in names)
            return np.array(
                [
                    np.bincount(codes, x, grouping.size + 1)[1:]
                    for x in (None, frame.complete, *gaps)
                ],
                np.int64,
            )

        counts = self.sample.parts.run(tally)
        return counts[:2].T.tolist(), dict(zip(names, counts[2:].tolist(), strict=True))

    @cached_property
    def _keys(self) -> list[Any]:
        return self.grouping.index().tolist()

    def fit_one(self, number: int) -> Fitted:
        sample, positions = self.sample, self.order[self.starts[number] : self.starts[number + 1]]
        if isinstance(sample.parts, Whole):
            parts = sample.parts.map(lambda part: part.take(positions))
            some = replace(sample, parts=parts, rows=sample.rows.take(positions))
        else:
            some = sample.where(self.codes == number)
        if some.rows.is_small:
            some = replace(some, rows=some.rows.keep())
        if some.nobs < sample.spec.design.listed and not self.request.penalty.allows_wide:
            raise DataError(
                f"It has {count(some.nobs, 'row')} for "
                f"{count(sample.spec.design.listed, 'column')}."
            )
        _require_every_class(some)
        key, (sizes, gaps) = self._keys[number], self._row_counts
        segment = dict(
            zip(self.grouping.columns, key if isinstance(key, tuple) else (key,), strict=True)
        )
        missing = Counter({name: own[number] for name, own in gaps.items() if own[number]})
        counts = RowCounts(sizes[number][0], sizes[number][1], len(positions), missing)
        some = replace(some, spec=replace(sample.spec, segment=segment), row_counts=counts)
        return fit_prepared(some, self.request, None)

    @property
    def _is_plain(self) -> bool:
        request, spec, rows = self.request, self.sample.spec, self.sample.rows
        likelihood, method = spec.likelihood, request.method
        if request.penalty.name or request.model.robust or request.device:
            return False
        if likelihood.unknown or likelihood.has_classes or spec.design.is_penalised:
            return False
        if likelihood.is_bounded or not likelihood.is_convex or spec.weighting.kind != PRIOR:
            return False
        if not isinstance(method, Newton) or method.max_iterations <= MOST_STEPS:
            return False
        fits_in_memory = rows.width <= 40 and rows.height * rows.width <= 2e8
        return fits_in_memory and self.grouping.size >= TOGETHER_FROM

    def fit_in_step(self, found: SegmentFits) -> Any:
        """Fill in the segments that are plain, and flag them."""
        if not self._is_plain:
            return np.zeros(self.grouping.size, bool)
        spec, rows, starts = self.sample.spec, self.sample.rows, self.starts
        blocks = rows.run(lambda b: [(_lines(b.design), b.response, b.weights, b.offset)])
        arrays = [None if own[0] is None else np.hstack(own) for own in zip(*blocks, strict=True)]

        def solve(segments: tuple[int, int]) -> Any:
            own = starts[segments[0] : segments[1] + 1]
            chosen = self.order[own[0] : own[-1]]
            taken: list[Any] = [None if x is None else x.take(chosen, axis=-1) for x in arrays]
            stack = Stack(taken[0], own - own[0], *taken[1:])
            with np.errstate(all="ignore"):
                return solve_many(stack, spec.likelihood, spec.design.intercept)

        cuts = np.unique(
            np.append(
                np.searchsorted(starts, np.arange(0, rows.height, CHUNK_ROWS)), len(starts) - 1
            )
        )
        solved = map_in_order(solve, list(itertools.pairwise(cuts.tolist())))
        is_certain, coef, se, pearson = map(np.concatenate, zip(*solved, strict=True))
        is_certain &= found.nobs > rows.width
        if spec.likelihood.family.estimates_dispersion:
            se *= np.sqrt(pearson / (found.nobs - rows.width))[:, None]
            is_certain &= (se > 1e-9 * abs(coef)).all(axis=1)  # a perfect fit needs more care
        found.coef[is_certain], found.se[is_certain] = coef[is_certain], se[is_certain]
        return is_certain


def _require_every_class(segment: ModelFrame) -> None:
    likelihood, classes = segment.spec.likelihood, segment.spec.classes
    if classes and isinstance(likelihood, ClassLikelihood):
        shares = class_shares(segment.rows, likelihood)
        if absent := [name for name, share in zip(classes, shares, strict=True) if not share]:
            raise DataError(f"It has no row of class {listing(absent)}. Merge the rare classes.")


def _lines(design: Matrix) -> Floats:
    """Return a line for each column, with its entries side by side in memory."""
    lines = design.lines() if isinstance(design, Dense) else design.columns_written()
    return np.ascontiguousarray(lines)
