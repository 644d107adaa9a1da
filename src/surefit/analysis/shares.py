"""Counting rows in a few bands or levels of each variable, coarsely enough to be handed on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surefit.analysis.rating_levels import round_quantiles
from surefit.arrays import Floats
from surefit.formula.design import Design
from surefit.formula.frame import Frame
from surefit.formula.gaps import GapRules
from surefit.formula.pooling import Pool
from surefit.formula.ranges import extremes_of, ranges_of
from surefit.formula.syntax import Category, Name, Prepared, walk
from surefit.formula.terms import Levels
from surefit.formula.terms.bands import Bands
from surefit.io import Column, Level, Numbers, Role, Table
from surefit.model.grid import only_used_as_levels
from surefit.model.sketch import Shares
from surefit.model_frame.spec import ModelSpec
from surefit.model_frame.weights import PRIOR

BANDS, FEWEST_ROWS, LEAST_SHARE, DECIMALS = 10, 20, 0.01, 4
MOST_WRITTEN_OUT = 20_000


class Counts(NamedTuple):
    """One variable's rows. They merge by `+`."""

    by_band: Floats
    outside: float
    unnamed: float


def frame_of(
    spec: ModelSpec, table: Table, names: list[str], numbers: Sequence[str] = ()
) -> tuple[Frame, Floats]:
    """Read some predictors and numbers with all their gaps, and what each row counts for."""
    sizes = [x for x in size_columns(spec) if table.has(x)]
    roles = dict.fromkeys([*sizes, *numbers], Role.NUMBER) | {
        name: spec.design.roles.get(name, Role.NUMBER) for name in names
    }
    frame = Frame(table, roles, spec.design.states, GapRules(frozenset(roles)))
    frame.lenient = True
    weights = np.prod([np.ones(table.height), *map(frame.numbers, sizes)], axis=0)
    return frame, np.nan_to_num(weights, posinf=0).clip(0)


def size_columns(spec: ModelSpec) -> list[str]:
    """Name those that say how many of the population a row stands for."""
    are_precisions = spec.weighting.kind == PRIOR and not spec.likelihood.family.takes_trials
    weights = None if are_precisions else spec.extras.weights
    return [name for name in (weights, spec.extras.trials) if name]


def named_levels(design: Design, name: str) -> Levels | None:
    """Return the levels of a column that the model lists, or None if it lists none."""
    if pool := Pool.of(design, name):
        return Levels(pool.named)
    found: list[Level] = []
    for grouping in (*design.absorbed_constants, *design.groups.values()):
        for expression, levels in zip(grouping.expressions, grouping.variables, strict=True):
            found += levels.levels if expression.column == name else ()
    for expression in (x for x in design.expressions if name in x.variables):
        if expression.column == name and expression.text in design.factors:
            found += design.factors[expression.text].levels or ()
        for node in (x for x in walk(expression.node) if isinstance(x, Prepared)):
            operand = node.operand.operand if isinstance(node.operand, Category) else node.operand
            if operand == Name(name):
                found += getattr(design.states.get(node.key), "sources", ())
    return Levels(tuple(dict.fromkeys(found))) if found else None


def shares_of(
    design: Design, name: str, column: Column, weights: Floats, are_counts: bool
) -> Shares:
    """Choose a training column's bands or levels, and give their shares."""
    known = named_levels(design, name)
    is_coded = known and (name in only_used_as_levels(design) or name not in design.fixed_variables)
    if isinstance(column, Numbers) and not (is_coded or column.boolean):
        extremes = {name: extremes_of(column, None)}
        found = banded(np.asarray(column.values, float), weights, are_counts)
        found = replace(found, range=(ranges_of(extremes) | design.ranges).get(name))
    else:
        found = Shares([], levels=_common_levels(column, known, weights))
    counts = counted(found, column, known, weights)
    unnamed = round(counts.unnamed / float(weights.sum()), DECIMALS)
    return replace(found, shares=_rounded(counts.by_band), unnamed=unnamed)


def banded(values: Floats, weights: Floats, are_counts: bool) -> Shares:
    """Cut at rounded deciles, or in a small table at fewer places."""
    is_known = np.isfinite(values) & (weights > 0)
    known, breaks, bulk = values[is_known], np.empty(0), None
    if are_counts and (weights[is_known] > 1).any():  # as if the rows were written out
        size = int(min(weights[is_known].sum(), MOST_WRITTEN_OUT))
        each = (np.arange(size) + 0.5) / size
        known = np.quantile(known, each, method="inverted_cdf", weights=weights[is_known])
    if (bands := min(BANDS, len(known) // FEWEST_ROWS)) > 1 and known.min() < known.max():
        tail = max(0.005, FEWEST_ROWS / 4 / len(known))
        shares = np.array([tail, *np.arange(1, bands) / bands, 1 - tail])
        rounded = round_quantiles(known, shares).tolist()
        low, high, top = rounded[0], rounded[-1], known.max()
        inner = rounded[1:-1] + [x for x in (low, high) if np.mean(known == x) > 1 / bands]
        # A break at a common greatest value would leave nothing above it.
        next_highest = known[known < top].max()
        is_common = np.count_nonzero(known == next_highest) >= FEWEST_ROWS / 4
        breaks = np.unique(
            [x for x in inner if x < top] + [next_highest] * int(top in inner and is_common)
        )
        bulk = (low, high) if low < high else None
    elif bands > 1:  # a constant
        breaks = known[:1]
    found = Shares([], breaks.tolist(), bulk=bulk, is_whole=not (known % 1).any())
    return replace(found, shares=_rounded(counted(found, Numbers(values), None, weights).by_band))


def _common_levels(column: Column, known: Levels | None, weights: Floats) -> list[Level]:
    """A level is named if it is common, and either the model names it or it has many rows."""
    labels = column.as_labels()
    size = len(labels.levels) + 1
    rows, totals = (np.bincount(labels.codes + 1, x, size)[1:] for x in (None, weights))
    common = np.flatnonzero(totals >= LEAST_SHARE * weights.sum()).tolist()
    if known:
        return sorted(filter(known.has, (labels.levels[k] for k in common)), key=str)
    return sorted((labels.levels[k] for k in common if rows[k] >= FEWEST_ROWS), key=str)


def counted(shares: Shares, column: Column, known: Levels | None, weights: Floats) -> Counts:
    """Total some rows in the bands or levels of the training rows."""
    outside = unnamed = 0.0
    if shares.breaks is not None:
        assert isinstance(column, Numbers)
        values, size = np.asarray(column.values, float), len(shares.breaks)
        codes = np.where(
            np.isnan(values), size + 1, Bands(tuple(shares.breaks), True).codes(values)
        )
        low, high = shares.range or (-np.inf, np.inf)
        outside = float(weights @ ((values < low) | (values > high)))
    else:
        labels, size = column.as_labels(), len(shares.levels or ())
        codes = Levels(tuple(shares.levels or ())).codes(labels)
        codes = np.where(labels.codes < 0, size + 1, np.where(codes < 0, size, codes))
    if known:
        labels = column.as_labels()
        unnamed = float(weights @ ((known.codes(labels) < 0) & (labels.codes >= 0)))
    return Counts(np.bincount(codes, weights, size + 2).astype(float), outside, unnamed)


def _rounded(totals: Floats) -> list[float]:
    return list((totals / totals.sum()).round(DECIMALS).tolist())
