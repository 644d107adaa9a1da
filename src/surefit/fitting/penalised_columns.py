"""Where a model's smooths and random terms are among its coefficients."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.rows import Block
from surefit.formula.terms.smooth import Smooth
from surefit.linalg import NullSpace
from surefit.linalg.matrix import Appended, Grouped, Layout, Matrix, Parallel
from surefit.linalg.scaling import Component, Structure
from surefit.model.components import coefficients_of
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.spec import ModelSpec
from surefit.penalties.differentiable import aliased_columns
from surefit.solvers.aliasing import aliased_among
from surefit.solvers.basis import Basis


class CurveColumns(NamedTuple):
    """One curve of a smooth, and where its coefficients are."""

    name: str
    text: str
    smooth: Smooth
    line: int
    """That of its straight part, which is not penalised."""
    bands: Integers
    """Those of its B-splines."""
    across: Smooth | None = None
    """For a surface, its second axis."""


def curves_of(spec: ModelSpec) -> Iterator[CurveColumns]:
    """Yield each smooth's curves, of which it has one for each level of any `by`."""
    design, shift = spec.design, spec.further_thresholds
    for term in design.smooths:
        line, bands = design.spans_of(term)
        smooth = design.factors[term.curve].encoding
        assert isinstance(smooth, Smooth)
        across = design.states[term.across] if term.across else None
        each = np.arange(bands.start, bands.stop).reshape(line.stop - line.start, -1)
        for k, own in enumerate(each):
            name = design.unpenalised.names[line.start + k]
            yield CurveColumns(
                name, term.curve, smooth, line.start + k + shift, own + shift, across
            )


def is_monotone(spec: ModelSpec) -> bool:
    """Tell whether a curve is constrained. Its likelihood is then that of the free one."""
    return any(curve.smooth.monotone for curve in curves_of(spec))


def unpenalised_part(sample: ModelFrame) -> ModelFrame:
    """Return the rows with only their unpenalised columns."""
    if not sample.spec.design.is_penalised:
        return sample
    spec = replace(sample.spec, design=sample.spec.design.unpenalised)
    rows = sample.rows.map(partial(_restricted, np.arange(spec.width)), spec.width)
    return replace(sample, spec=spec, rows=rows)


def _restricted(columns: Integers, block: Block) -> Block:
    return block.changed(build=lambda: block.design.restricted(columns))


def aliased_beside_lines(spec: ModelSpec, null: NullSpace) -> Integers:
    """Choose the columns to drop: a term that repeats a smooth's straight part goes first."""
    if not null.support[len(spec.names) :].any():
        return aliased_columns(replace(spec, design=spec.design.unpenalised), null)
    return aliased_among(null, np.flatnonzero([bool(term) for term in spec.column_terms]))


def structure_of(sample: ModelFrame, free: Integers) -> Structure:
    """Make a component of each of the smooths' curves, and then of each random term."""
    spec, design, components = sample.spec, sample.spec.design, []
    if curves := list(curves_of(spec)):
        sums = sample.rows.run(_column_sums)
        for term in design.smooths:  # it averages zero over all the rows, in each level of `by`
            own = [curve for curve in curves if curve.text == term.curve]
            totals = np.sum([sums[curve.bands] for curve in own], axis=0)
            smooth, across = own[0].smooth, own[0].across
            if across:
                shapes = smooth.penalised_surfaces(across, totals.reshape(across.size, -1))
            else:
                shapes = smooth.penalised_curves(totals)
            components += [Component(curve.bands[None], shapes) for curve in own]
    components += [Component(coefficients_of(spec, term)) for term in design.random]
    group = design.largest_group
    levels = design.groups[group].size if group else 0
    return Structure(components, free, design.before_largest + spec.further_thresholds, levels)


def _column_sums(block: Block) -> Floats:
    copies = np.ones(len(block.response)) if block.repeats is None else block.repeats
    return block.design.tdot(np.tile(np.asarray(copies, float), block.design.n_predictors or 1))


def with_even_thresholds(basis: Basis, thresholds: int) -> Basis:
    """Return a basis whose replaced columns are the same in each of an ordinal's predictors."""
    derived = {j: each.copy() for j, each in basis.derived.items() if j >= thresholds}
    for each in derived.values():  # a profile holds one threshold, and then none may move
        each[:thresholds] = each[:thresholds].mean() * (basis.columns[thresholds - 1] < thresholds)
    return replace(basis, derived=derived)


def in_basis(basis: Basis, level_scales: Floats | None, design: Matrix) -> Matrix:
    """Put the unpenalised columns in their basis, and scale those of the largest group."""
    if isinstance(design, Parallel):
        shift = design.own - 1
        derived = {j - shift: np.append(-x[0], x[shift + 1 :]) for j, x in basis.derived.items()}
        centre = basis.centre[shift:]
        shared = Basis(np.arange(len(centre)), centre, Layout.separate(len(centre)), derived)
        return design.like(in_basis(shared, level_scales, design.base))
    if not isinstance(design, Appended):
        return basis.applied(design)
    changed = design.with_first(basis.applied)
    if isinstance(changed, Grouped) and level_scales is not None:
        changed.values = changed.values * level_scales[changed.levels]
    return changed
