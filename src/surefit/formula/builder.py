"""Building any block of a formula's design matrix on demand. X as a whole never exists."""

import itertools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Floats, Integers, Selection
from surefit.engine.threads import map_and_merge, map_in_order
from surefit.formula.design import Design, Span
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.smooth import Smooth
from surefit.io.lazy_columns import Cursor, LazyColumn
from surefit.linalg.matrix import (
    Banded,
    Coded,
    Columns,
    CompiledBanded,
    CompiledCoded,
    CompiledColumns,
    CompiledTables,
    Dense,
    Grouped,
    Matrix,
    Overlay,
    Place,
    Tables,
    is_plain,
)

Product: TypeAlias = list[tuple[str, int]]
"""Factors to multiply, each with which of its columns to take."""

COMPILED_FROM = 3_000_000
"""Stored entries from which the compiled kernels repay the time that Numba takes to load."""
LOADED_FROM = 150_000
"""Those from which they are quicker, where an earlier fit has loaded them."""

MANY_PASSES = 16
"""About how many times more passes a search for strengths takes, or a cross-validated path."""

MANY_LEVELS = 200
"""From this many, and half of all the columns, a factor is eliminated and not factored."""
KEPT_ENTRIES = 50_000_000
"""Up to this size codes and a spline's columns are computed once, not in every pass."""


@dataclass(frozen=True)
class Builder:
    """Makes the matrix for a selection of the table's rows."""

    build: Callable[[Selection], Matrix]
    stored: int
    """About how many entries each row stores."""
    compiled: bool = False
    in_place: bool = False
    """Whether a run of rows is read where it lies."""
    cached: Integers | None = None
    """Rows that are much quicker to build than others, if there are any."""


def repays_compiling(entries: int, passes: int = 1, is_whole: bool = True) -> bool:
    """Tell whether a fit should use the kernels. `passes` is against a plain fit's number.

    The parts of a table must agree, so for them it does not matter what their process has loaded.
    """
    are_loaded = is_whole and "surefit.linalg.kernels.machine" in sys.modules
    return entries * passes >= COMPILED_FROM or (are_loaded and entries >= LOADED_FROM)


def formula_builder(
    design: Design,
    values: dict[str, Any],
    height: int,
    total: int = 0,
    derivative_of: str | None = None,
    passes: int = 1,
) -> Builder:
    """Return the builder of a design's blocks.

    `values` holds each factor's codes or numbers, for `height` rows out of a fit's `total`.
    The factor `derivative_of` gives the slopes of its columns in their place.
    """
    plan = _Plan(design)
    compiled = _needs_kernels(design, plan, max(height, total), passes, height >= total)
    values, deferred = _transformed(design, values, height, derivative_of)
    # Looking the codes up costs as much as using them, so do it once where memory allows.
    kept = plan.index(values, height) if 0 < height * len(plan.slots) <= KEPT_ENTRIES else None
    bare = _bare_columns(design, plan, values, height) if compiled else None
    cached = next((x.cursor.cached for x in values.values() if isinstance(x, LazyColumn)), None)

    # Let go of the values that no block will read.
    slot_products = [product for _, product in plan.slots]
    products = [*slot_products, *plan.grouped, *([] if bare else plan.dense)]
    needed = {text for product in products for text, _ in product}
    needed |= {text for span in plan.bands for text, _ in span.piece}
    positions = _positions(design, plan.axes, values, height)
    if kept is None:
        needed |= {text for lookups, _ in plan.slots for text, _ in lookups}
    if plan.grouped:
        needed.add(str(design.largest_group))
    values = {text: values[text] for text in needed}
    categorical = {text for text, factor in design.factors.items() if factor.levels}

    def build(selection: Selection) -> Matrix:
        parts = {text: each[selection] for text, each in values.items()}
        parts |= {text: expand(parts[text]) for text, expand in deferred.items()}
        size = len(range(height)[selection] if isinstance(selection, slice) else selection)
        matrix = dense_and_coded(selection, parts, size)
        if plan.bands:
            matrix = _with_bands(matrix, design, plan.bands, parts, derivative_of, compiled)
        if plan.tables:
            kind = CompiledTables if compiled else Tables
            matrix = kind(matrix, positions(selection), plan.tables)
        if plan.grouped and (group := design.largest_group):
            lines = _multiplied(plan.grouped, parts, categorical, size)
            matrix = Grouped.of(matrix, parts[group], lines, design.groups[group].size)
        return matrix

    def dense_and_coded(selection: Selection, parts: dict[str, Any], size: int) -> Matrix:
        top: Dense
        if bare:
            top = CompiledColumns(bare.rows(selection), plan.intercept)
        else:
            lines = _multiplied(plan.dense, parts, categorical, size)
            if compiled:
                top = CompiledColumns(Columns(lines, 0, size), plan.intercept)
            else:
                top = Dense(lines.T, plan.intercept)
        if not plan.slots:
            return top
        index = (plan.index(parts, size) if kept is None else kept[selection]).T
        entries = None  # which stands for ones
        if any(slot_products):
            entries = _multiplied(slot_products, parts, categorical, size)
        rest = Coded(index, entries, plan.width)
        if compiled:
            rest = CompiledCoded(index, entries, plan.width, plan.large)
        return Overlay(top, plan.positions, rest) if top.width else rest

    in_place = bool(bare) and not (plan.bands or plan.tables)
    return Builder(build, plan.stored, compiled, in_place, cached)


def _needs_kernels(design: Design, plan: "_Plan", height: int, passes: int, is_whole: bool) -> bool:
    if plan.large and plan.width > 1500:
        return True  # only the kernels eliminate a large factor, which would cost its cube
    if design.is_penalised:
        return repays_compiling(height * plan.stored, MANY_PASSES, is_whole)
    coded = len(plan.slots) + len(design.absorbed)
    return repays_compiling(height * (len(plan.dense) + 4 * coded), passes, is_whole)


def _transformed(
    design: Design, values: dict[str, Any], height: int, derivative_of: str | None
) -> tuple[dict[str, Any], dict[str, Callable[[Any], Any]]]:
    """Apply the transforms whose columns are small enough to keep.

    Return the values, and the other transforms, which each block must apply for itself.
    """
    values = dict(values)
    deferred: dict[str, Callable[[Any], Any]] = {}
    for text, factor in design.factors.items():
        transform = factor.transform
        if transform and not (isinstance(transform, Smooth) or factor.is_auto):
            expand = transform.slopes if text == derivative_of else transform.apply
            if height * factor.size <= KEPT_ENTRIES:
                values[text] = expand(values[text])
            else:
                deferred[text] = expand
    return values, deferred


def _positions(
    design: Design, axes: list[str], values: dict[str, Any], height: int
) -> Callable[[Selection], Floats]:
    """Return what places some rows along the axes of `auto()`'s tables."""
    pairs = [(design.factors[text].encoding, values[text]) for text in axes]

    def located(selection: Selection, pair: tuple[Any, Any]) -> Floats:
        encoding, own = pair[0], pair[1][selection]
        return encoding.positions(own) if isinstance(encoding, Grid) else own.clip(0).astype(float)

    if height * len(axes) > KEPT_ENTRIES:
        return lambda selection: np.array([located(selection, pair) for pair in pairs])
    most = math.inf if height > 50_000 else 1
    kept = np.array(map_in_order(partial(located, slice(None)), pairs, most))
    return lambda selection: kept[:, selection]


def _multiplied(
    products: list[Product], parts: dict[str, Any], categorical: set[str], size: int
) -> Floats:
    """Return a line for each product, from the factors' values in a block of `size` rows."""
    out = np.empty((len(products), size))
    for line, product in zip(out, products, strict=True):
        for number, (text, k) in enumerate(product):
            part = parts[text]
            if text in categorical:
                part = part == k
            elif part.ndim == 2:
                part = part[:, k]
            line[:] = line * part if number else part
        if not product:
            line[:] = 1.0
    return out


def _with_bands(
    left: Matrix,
    design: Design,
    spans: list[Span],
    parts: dict[str, Any],
    derivative_of: str | None,
    compiled: bool,
) -> Matrix:
    """Append the smooths' B-splines to a matrix."""

    def band_of(text: str) -> tuple[Integers, Floats]:
        smooth = design.factors[text].encoding
        assert isinstance(smooth, Smooth)
        return smooth.band(parts[text], text == derivative_of, compiled)

    firsts: list[Any] = []
    values: list[Floats] = []
    for span in spans:
        text, *other = span.term
        (first, band), size = band_of(text), design.factors[text].size
        first += span.start
        if other and not design.factors[other[0]].levels:  # a surface has four bands
            row, shares = band_of(other[0])
            firsts += [first + size * (row + k) for k in range(4)]
            values += [band * shares[:, [k]] for k in range(4)]
        else:
            firsts.append(first + size * parts[other[0]].astype(np.int32) if other else first)
            values.append(band)
    return (CompiledBanded if compiled else Banded)(left, firsts, values, spans[-1].stop)


@dataclass(frozen=True)
class _LazyColumns:
    """Columns that are decoded from a file as a block asks for them."""

    cursor: Cursor
    numbers: list[int]

    def rows(self, selection: Selection) -> Columns:
        lines = self.cursor.read(selection)
        return Columns([np.ascontiguousarray(lines[k]) for k in self.numbers], 0, len(lines[0]))


def _bare_columns(
    design: Design, plan: "_Plan", values: dict[str, Any], height: int
) -> Columns | _LazyColumns | None:
    """Return the dense columns, if each is just a column of the data that the kernels can read."""
    factors = [design.factors[text] for product in plan.dense for text, _ in product]
    if len(factors) > len(plan.dense) or any(f.levels or f.transform for f in factors):
        return None
    arrays = [values[product[0][0]] for product in plan.dense]
    if arrays and all(isinstance(array, LazyColumn) for array in arrays):
        return _LazyColumns(arrays[0].cursor, [array.number for array in arrays])
    return Columns(arrays, 0, height) if all(map(is_plain, arrays)) else None


class _Plan:
    """Sorts the design's columns into dense ones and slots of a coded matrix.

    A slot has at most one entry in each row. It is a lookup for each of its categories, which
    together give the entry's column, and the product that gives its value. The dense and coded
    columns are `width` in all. After them come the smooths' `bands` and the largest random group,
    or the `tables` of `auto()`.
    """

    def __init__(self, design: Design) -> None:
        self.dense: list[Product] = []
        self.slots: list[tuple[list[tuple[str, Integers]], Product]] = []
        self.large: tuple[int, range] | None = None
        self.bands: list[Span] = []
        self.grouped: list[Product] = []
        self.axes: list[str] = []
        self.tables: list[Place] = []
        spans = []
        for span in design.spans:
            if design.is_found(span.term):
                self._add_table(design, span)
            elif span.group and span.group == design.largest_group:
                self.grouped += _products(design, span)
            elif span.piece and isinstance(design.factors[span.piece[0][0]].encoding, Smooth):
                self.bands.append(span)
            else:
                spans.append(span)
        self.width = spans[-1].stop if spans else 0
        self.intercept = design.intercept
        positions: list[int] = []
        for span in spans:
            if span.group:
                self._add_random_slots(design, span, span.group)
                continue
            factors = [(design.factors[text], reduced) for text, reduced in span.piece]
            # With a single level in use there is one column anyway, and dense is the faster.
            if math.prod(f.size - reduced for f, reduced in factors if f.levels) > 1:
                slot, own = len(self.slots), range(span.start, span.stop)
                self._add_slots(design, span)
                if len(self.slots) == slot + 1 and len(own) >= max(MANY_LEVELS, self.width / 2):
                    self.large = slot, own
                continue
            positions += range(span.start, span.stop)
            self.dense += filter(None, _products(design, span))
        self.positions = np.array(positions, np.intp)

    @property
    def stored(self) -> int:
        """How many entries each row stores."""
        tables = 4 * (len(self.bands) + len(self.tables))
        return len(self.dense) + len(self.slots) + tables + len(self.grouped)

    def index(self, codes: dict[str, Any], height: int) -> Integers:
        """Return each row's column in each slot."""
        index = np.empty((height, len(self.slots)), np.int32)

        def fill(start: int) -> None:
            rows = slice(start, start + 65_536)  # in pieces that stay in cache
            for slot, (lookups, _) in enumerate(self.slots):
                parts = [lookup.take(codes[text][rows]) for text, lookup in lookups]
                index[rows, slot] = np.minimum(sum(parts), self.width) if parts[1:] else parts[0]

        map_and_merge(fill, range(0, max(height, 1), 65_536))
        return index

    def _add_table(self, design: Design, span: Span) -> None:
        self.axes += [text for text in span.term if text not in self.axes]
        axes = ((self.axes.index(text), design.factors[text].size) for text in span.term)
        self.tables.append(Place(span.start, *itertools.chain(*axes)))

    def _add_random_slots(self, design: Design, span: Span, group: str) -> None:
        size = design.groups[group].size
        for k, product in enumerate(_products(design, span)):
            lookup = np.append(span.start + k * size + np.arange(size), self.width)
            self.slots.append(([(group, lookup.astype(np.int32))], product))

    def _add_slots(self, design: Design, span: Span) -> None:
        # A row's column is the sum of one lookup per category. `width` stands for no column.
        lookups, numeric, stride = [], [], 1
        for text, reduced in span.piece:
            factor = design.factors[text]
            kept = factor.kept(reduced)
            if factor.levels:
                lookup = np.full(factor.size + 1, self.width, np.int32)
                lookup[kept] = stride * np.arange(len(kept))
                lookups.append((text, lookup))
            else:
                numeric.append([(text, k, stride * place) for place, k in enumerate(kept)])
            stride *= len(kept)
        for choice in itertools.product(*numeric):
            start = span.start + sum(shift for _, _, shift in choice)
            first = lookups[0][0], np.minimum(lookups[0][1] + start, self.width)
            self.slots.append(([first, *lookups[1:]], [(text, k) for text, k, _ in choice]))


def _products(design: Design, span: Span) -> list[Product]:
    texts = [text for text, _ in span.piece]
    return [list(zip(texts, cell, strict=True)) for cell in design.cells(span)]
