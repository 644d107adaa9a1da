"""One model's part of a rating table: a block of relativities for each set of axes."""

import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from surefit.analysis.rating_base import Axis, Cells, Listing, positions_in, rebase
from surefit.analysis.rating_listing import Lister
from surefit.analysis.scenarios import value_of
from surefit.arrays import Floats, Integers
from surefit.covariances import Covariance
from surefit.errors import DataError, quote
from surefit.formula.builder import formula_builder
from surefit.formula.design import Design, Span
from surefit.formula.frame import Frame
from surefit.formula.gaps import GapRules
from surefit.formula.parsed import Term
from surefit.formula.syntax import Expression
from surefit.inference.distributions import critical_value
from surefit.io import Role, as_table
from surefit.linalg.matrix import Matrix
from surefit.model.contributions import spans_by_term
from surefit.model.model import Model
from surefit.model.points import Points
from surefit.model.sketch import Sketch
from surefit.model_frame.exposure import exposure_of, total_of
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.labels import TIMES

MOST_CELLS = 1_000_000
MOST_DERIVATIVES = 30_000_000
"""A table gets no intervals if one of its blocks has more cells times coefficients than this."""
FAR = math.log(10)
"""Fixed relativities that are all further than this from 1 are scaled like the estimated ones."""


@dataclass(frozen=True)
class Source:
    """A model with what is known of its rows."""

    model: Model
    sample: ModelFrame | None
    sketch: Sketch | None
    covariance: Covariance | None = None
    """Without it there are no intervals."""


def _spans_by_axes(design: Design, terms: Container[Term]) -> dict[tuple[Axis, ...], list[Span]]:
    """Gather the terms that read the same factors and numbers, in any order. Groups come last."""
    gathered: dict[tuple[Axis, ...], list[Span]] = {}
    for span in sorted((x for x in design.spans if x.term in terms), key=lambda x: bool(x.group)):
        axes = tuple(dict.fromkeys(_axes(design, span)))
        as_first_seen = next((known for known in gathered if set(known) == set(axes)), axes)
        gathered.setdefault(as_first_seen, []).append(span)
    return gathered


def _axes(design: Design, span: Span) -> Iterator[Axis]:
    for text, _ in span.piece:
        factor = design.factors[text]
        if factor.levels:
            yield Axis("factor", text)
        elif factor.is_auto:
            yield Axis("grid", text)
        else:
            yield from (Axis("number", name) for name in factor.expression.variables)
    if span.group:
        yield Axis("group", span.group)


class Blocks:
    """Each block has `eta`, its log relativities, and the totals of `by_row` in its cells."""

    def __init__(self, source: Source, by_row: Mapping[str, Floats], at: Mapping[str, Any]) -> None:
        self.model, self.covariance, self.by_row = source.model, source.covariance, by_row
        self.design, summands = self.model.spec.design, dict[tuple[Axis, ...], list[Expression]]()
        for summand in exposure_of(self.model.spec).fixed:
            axes = tuple(Axis("number", name) for name in sorted(summand.variables))
            summands.setdefault(axes, []).append(summand)
        in_offsets = {axis.key for axes in summands for axis in axes}
        self.lister = Lister(
            self.model.spec, source.sample, source.sketch, at, in_offsets, self._curves
        )
        self.summands = summands
        self.spans = _spans_by_axes(
            self.design, {x.term for x in self.model.in_use.spec.design.spans}
        )
        axes = tuple(dict.fromkeys(axis for axes in (*self.spans, *summands) for axis in axes))
        self.listings: dict[Axis, Listing] = {axis: self.lister.listing(axis) for axis in axes}

    def compute(self, points: Points) -> None:
        """Make the base, the estimated blocks and the fixed ones. Whole points are by the term."""
        estimated = {axes: self._estimated(axes, x, points) for axes, x in self.spans.items()}
        fixed = {axes: self._given(axes, x, points) for axes, x in self.summands.items()}
        self.base = self._cells((), 0.0)
        for constant in (x.pop(()) for x in (estimated, fixed) if () in x):
            self.base.take_up(constant)
        self.base.points = np.array([points.of_base(self.base.eta[0])])
        self.estimated, self.fixed = list(estimated.values()), list(fixed.values())
        self.scaled = [block for block in self.fixed if _is_far_from_one(block)]

    @property
    def every(self) -> list[Cells]:
        return [self.base, *self.estimated, *self.fixed]

    @property
    def movable(self) -> list[Cells]:
        """A random term's relativities are credibility's, against 1 for a new level."""
        return [x for x in self.estimated if all(axis.kind != "group" for axis in x.axes)]

    def rebase(self, base: Mapping[Axis, int], level: float) -> None:
        """Make the blocks relative to a cell, and then give them their intervals."""
        rebase(self.movable, base, self.base)
        for block in self.scaled:
            rebase([block], base, self.base)
        if not (covariance := self.covariance):
            return
        for block in self.base, *self.movable:
            reach = []
            for start in range(0, len(block.eta), 256):
                gradient = block.gradient[start : start + 256].toarray()
                gradient[abs(gradient) < 1e-13] = 0.0
                found = covariance.of_functions(np.zeros(len(gradient)), gradient).columns(level)
                is_known = [*map(self.model.is_estimable, gradient)] if self.model.aliased else True
                upper = np.where(gradient.any(axis=1), found["upper"], 0.0)
                reach.append(np.where(is_known, upper, np.nan))
            block.reach = np.concatenate(reach)
        effects = self.model.components.random if self.model.components else ()
        for term, own in zip(self.design.random, effects, strict=True):
            for block in self.estimated:
                if block.axes == (Axis("group", term.group),) and term.terms == ((),):
                    errors = np.append(own.errors[0], own.sd[0])
                    block.reach = critical_value(level, math.inf) * errors

    def at_base(self, base: Mapping[Axis, int]) -> dict[str, float]:
        """Return what each term adds to the linear predictor in one cell."""
        found = {}
        for label, spans in spans_by_term(self.design).items():
            axes = {axis for span in spans for axis in _axes(self.design, span)}
            if axes and axes <= base.keys():
                matrix, columns = self._design_of(spans, {x: np.array([base[x]]) for x in axes})
                found[label] = float(np.nan_to_num(matrix.dot(self.model.finite[columns])[0]))
        return found

    def _curves(self, column: str, values: Floats) -> Floats:
        """Return what a number adds in each term. In an interaction, that is where it adds most."""
        axis, design = Axis("number", column), self.design
        frame = self._frame_with({column: values})
        curves = [total_of(frame, self.summands.get((axis,), []))]
        for span in (x for axes, own in self.spans.items() if axis in axes for x in own):
            for k, (text, _) in enumerate(span.piece if not span.group else ()):
                factor = design.factors[text]
                if factor.expression.variables == [column] and not factor.levels:
                    x = frame.numbers(factor.expression)
                    basis = factor.transform.apply(x) if factor.transform else x
                    coef = np.moveaxis(design.unfolded(span, self.model.finite), k, 0)
                    coef = coef.reshape(factor.size, -1)
                    largest = coef[:, np.square(coef).sum(axis=0).argmax()]
                    curves.append(basis.reshape(len(values), -1) @ largest)
        return np.column_stack(curves)

    def _cells(self, axes: tuple[Axis, ...], eta: Any) -> Cells:
        """Total the rows in each cell, which is a combination of one level of each axis."""
        sizes = {axis: len(self.listings[axis].levels) for axis in axes}
        if (size := math.prod(sizes.values())) > MOST_CELLS:
            name = TIMES.join(self.listings[axis].name for axis in axes)
            raise DataError(
                f"{quote(name)} has over {MOST_CELLS:,} cells. Band its numbers with cut()."
            )
        cell_of_row: Any = np.zeros(len(self.by_row.get("exposure", ())), np.intp)
        for axis in axes if self.by_row else ():
            cell_of_row = cell_of_row * sizes[axis] + self.listings[axis].codes
        totals: Any = {name: np.bincount(cell_of_row, x, size) for name, x in self.by_row.items()}
        gradient = sparse.csr_array((size, len(self.model.finite)))
        return Cells(sizes, totals, np.full(size, eta, float), gradient, np.zeros(size, bool))

    def _estimated(self, axes: tuple[Axis, ...], spans: list[Span], points: Points) -> Cells:
        block, coef = self._cells(axes, self.model.finite[0]), self.model.finite
        if not axes:
            block.gradient = sparse.eye_array(1, len(coef), format="csr")
            return block
        positions = positions_in(block.sizes)
        matrix, columns = self._design_of(spans, positions)
        block.eta = np.asarray(matrix.dot(coef[columns]))
        if self.covariance and all(axis.kind != "group" for axis in axes):
            if len(block.eta) * len(columns) > MOST_DERIVATIVES:
                self.covariance = None
            else:
                own = sparse.csr_array(np.nan_to_num(matrix.dot(np.eye(len(columns)))))
                block.gradient = own @ sparse.eye_array(len(coef), format="csr")[columns]
        if points.whole_points:
            block.points, block.unrounded = np.zeros((2, len(block.eta)))
            for label, term in spans_by_term(self.design).items():
                is_own = np.zeros(len(coef), bool)
                for span in (x for x in term if x in spans):
                    is_own[span.start : span.stop] = True
                if is_own.any():
                    log_odds = matrix.dot((coef * is_own)[columns])
                    block.points += points.of_term(label, log_odds)
                    block.unrounded += points.unrounded(label, log_odds)
        if aliased := self.model.aliased:
            # Whether a cell without rows is determined depends on the lower terms too.
            lower = [x for x in self.design.spans if set(_axes(self.design, x)) <= set(axes)]
            values, noise = aliased.probe(*self._design_of(lower, positions))
            is_reached: Any = (abs(values) > noise).any(axis=1)
            if self.by_row:
                block.undetermined = is_reached & (block.totals["exposure"] == 0)
            else:  # what every cell lacks is made up by another block
                block.undetermined = is_reached & (len(axes) > 1) & (not is_reached.all())
        block.undetermined |= np.isinf(block.eta)
        return block

    def _given(self, axes: tuple[Axis, ...], summands: list[Expression], points: Points) -> Cells:
        """Compute fixed relativities. A cell in which the offset has no value gets none."""
        block = self._cells(axes, 0.0)
        block.eta = total_of(self._frame_of(positions_in(block.sizes)), summands)
        block.undetermined = ~np.isfinite(block.eta)
        block.points, block.unrounded = (
            x("", block.eta) for x in (points.of_term, points.unrounded)
        )
        return block

    def _frame_of(self, cells: Mapping[Axis, Integers]) -> Frame:
        """Return a row for each cell, with the values of its numbers."""
        numbers: dict[str, Any] = {
            axis.key: [value_of(self.listings[axis].levels[code]) for code in codes]
            for axis, codes in cells.items()
            if axis.kind == "number"
        }
        return self._frame_with(numbers)

    def _frame_with(self, numbers: dict[str, Any]) -> Frame:
        roles = {name: self.design.roles.get(name, Role.NUMBER) for name in numbers}
        for name in (name for name, role in roles.items() if role.is_date):
            numbers[name] = np.array(numbers[name], float).astype("M8[D]")
        table = as_table(numbers or {"": [0.0]})  # a constant needs one row
        frame = Frame(table, roles, self.design.states, GapRules(frozenset(numbers)))
        frame.lenient = True
        return frame

    def _design_of(
        self, spans: list[Span], cells: Mapping[Axis, Integers]
    ) -> tuple[Matrix, Integers]:
        """Return some spans' columns with a row for each cell, and which columns those are.

        For each axis, `cells` holds every cell's position among that axis's levels.
        """
        spans = sorted(spans, key=lambda span: span.start)
        design = self.design.part(spans)
        n_cells = len(next(iter(cells.values())))
        values: dict[str, Any] = {x.key: codes for x, codes in cells.items() if x.kind != "number"}
        for text, grouping in design.groups.items():  # the last level, "(new)", has no effect
            values[text] = np.where(values[text] < grouping.size, values[text], -1)
        for axis, codes in cells.items():
            if axis.kind == "grid":
                values[axis.key] = np.array(self.listings[axis].levels, float)[codes]
        if len(values) < len(cells):
            frame = self._frame_of(cells)
            texts = {text for span in spans for text, _ in span.piece} - values.keys()
            values |= {text: frame.numbers(design.factors[text].expression) for text in texts}
        values = {text: np.zeros(n_cells) for text in design.factors} | values
        matrix = formula_builder(design, values, n_cells).build(slice(0, n_cells))
        return matrix, np.concatenate([np.arange(span.start, span.stop) for span in spans])


def _is_far_from_one(block: Cells) -> bool:
    occurring = block.eta[(block.totals.get("exposure", 1) > 0) & ~block.undetermined]
    return bool(occurring.size and (occurring.min() > FAR or occurring.max() < -FAR))
