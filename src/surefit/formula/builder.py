"""Building any block of the design matrix on demand. X as a whole never exists."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Floats, Integers, Selection, is_tensor, occurrences
from surefit.engine.threads import map_and_merge
from surefit.formula.design import Design, Span
from surefit.formula.terms.smooth import Smooth
from surefit.io import ArrayTable
from surefit.io.lazy_columns import Cursor, LazyColumn
from surefit.linalg.matrix import (
    Banded,
    Coded,
    Columns,
    CompiledBanded,
    CompiledCoded,
    CompiledColumns,
    CompiledDense,
    CompiledSparse,
    Dense,
    Grouped,
    Matrix,
    Overlay,
    Sparse,
    is_plain,
)

Product: TypeAlias = list[tuple[str, int]]
"""Factors to multiply, each with which of its columns to take."""

COMPILED_FROM = 3_000_000
"""Stored entries from which the compiled kernels repay the time that Numba takes to load."""

MANY_LEVELS = 200
"""From this many, and half of all the columns, a factor is eliminated and not factored."""
KEPT_ENTRIES = 50_000_000
"""Up to this size codes and a spline's columns are computed once, not in every pass."""


@dataclass(frozen=True)
class Builder:
    """Makes the matrix for a selection of the table's rows."""

    build: Callable[[Selection], Matrix]
    stored: int
    compiled: bool = False
    in_place: bool = False
    """Whether a run of rows is read where it lies."""
    cached: Integers | None = None
    """Rows that are much quicker to build than others, if there are any."""


def formula_builder(
    design: Design,
    values: dict[str, Any],
    height: int,
    total: int = 0,
    derivative_of: str | None = None,
) -> Builder:
    """`values` holds each factor's codes or numbers, for `height` rows out of a fit's `total`.

    The factor `derivative_of` gives the slopes of its columns in their place.
    """
    plan = _Plan(design)
    stored = len(plan.dense) + len(plan.slots) + 4 * len(plan.bands) + len(plan.grouped)
    entries = len(plan.dense) + 4 * (len(plan.slots) + len(design.absorbed))
    entries = 16 * stored if design.is_penalised else entries  # these take many more passes
    # Only the kernels eliminate a large factor, which would otherwise cost its cube to factor.
    compiled = max(height, total) * entries >= COMPILED_FROM or bool(
        plan.large and plan.width > 1500
    )
    values, deferred = dict(values), {}
    for text, factor in design.factors.items():
        if (transform := factor.transform) and not isinstance(transform, Smooth):
            expand = transform.slopes if text == derivative_of else transform.apply
            if height * factor.size <= KEPT_ENTRIES:
                values[text] = expand(values[text])
            else:
                deferred[text] = expand
    # Looking the codes up costs as much as using them, so do it once where memory allows.
    kept = plan.index(values, height) if 0 < height * len(plan.slots) <= KEPT_ENTRIES else None
    bare = _bare_columns(design, plan, values, height) if compiled else None
    coded = [product for _, product in plan.slots]
    needed = {text for product in (*coded, *([] if bare else plan.dense)) for text, _ in product}
    needed |= {text for lookups, _ in plan.slots if kept is None for text, _ in lookups}
    needed |= {text for span in plan.bands for text, _ in span.piece}
    if plan.grouped:
        needed |= {str(design.largest_group), *(text for x in plan.grouped for text, _ in x)}
    cached = next((x.cursor.cached for x in values.values() if isinstance(x, LazyColumn)), None)
    values = {text: values[text] for text in needed}
    levels = {text for text, factor in design.factors.items() if factor.levels}
    intercept, width = plan.intercept, plan.width

    def build(selection: Selection) -> Matrix:
        parts = {text: each[selection] for text, each in values.items()}
        parts |= {text: expand(parts[text]) for text, expand in deferred.items()}
        size = len(range(height)[selection] if isinstance(selection, slice) else selection)

        def multiply(products: list[Product]) -> Floats:
            out = np.empty((len(products), size))
            for line, product in zip(out, products, strict=True):
                for number, (text, k) in enumerate(product):
                    part = parts[text]
                    if text in levels:
                        part = part == k
                    elif part.ndim == 2:
                        part = part[:, k]
                    line[:] = line * part if number else part
                if not product:
                    line[:] = 1.0
            return out

        matrix = ordinary(selection, parts, multiply, size)
        if plan.bands:
            matrix = _with_bands(matrix, design, plan.bands, parts, derivative_of, compiled)
        if plan.grouped and (group := design.largest_group):
            matrix = Grouped.of(
                matrix, parts[group], multiply(plan.grouped), design.groups[group].size
            )
        return matrix

    def ordinary(
        selection: Selection,
        parts: dict[str, Any],
        multiply: Callable[[list[Product]], Floats],
        size: int,
    ) -> Matrix:
        if compiled:
            columns = bare.rows(selection) if bare else Columns(multiply(plan.dense), 0, size)
            top: Dense = CompiledColumns(columns, intercept)
        else:
            top = Dense(multiply(plan.dense).T, intercept)
        if not plan.slots:
            return top
        index = (plan.index(parts, size) if kept is None else kept[selection]).T
        entries = multiply(coded) if any(coded) else None
        rest: Matrix = Coded(index, entries, width)
        if compiled:
            rest = CompiledCoded(index, entries, width, plan.large)
        return Overlay(top, plan.positions, rest) if top.width else rest

    return Builder(build, stored, compiled, bool(bare) and not plan.bands, cached)


def _with_bands(
    left: Matrix,
    design: Design,
    spans: list[Span],
    parts: dict[str, Any],
    derivative_of: str | None,
    compiled: bool,
) -> Matrix:
    firsts, values = [], []
    for span in spans:
        text, *by = span.term
        smooth = design.factors[text].encoding
        assert isinstance(smooth, Smooth)
        first, band = smooth.band(parts[text], text == derivative_of, compiled)
        first += span.start
        if by:
            first += smooth.size * parts[by[0]].astype(np.int32)
        firsts.append(first)
        values.append(band)
    return (CompiledBanded if compiled else Banded)(left, firsts, values, spans[-1].stop)


@dataclass(frozen=True)
class _LazyColumns:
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

    After those, which are `width` in all, come the smooths' `bands` and the largest group's
    columns.
    """

    def __init__(self, design: Design) -> None:
        self.dense: list[Product] = []
        self.slots: list[tuple[list[tuple[str, Integers]], Product]] = []
        self.large: tuple[int, range] | None = None
        self.bands: list[Span] = []
        self.grouped: list[Product] = []
        spans = []
        for span in design.spans:
            if span.group and span.group == design.largest_group:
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


def array_builder(table: ArrayTable, intercept: bool) -> Builder:
    """Read blocks straight from the user's matrix."""
    matrix = table.matrix
    height, width = matrix.shape
    compiled = (matrix.nnz if table.is_sparse else height * width) >= COMPILED_FROM
    by_columns = compiled and isinstance(matrix, np.ndarray) and not matrix.flags.c_contiguous
    columns = Columns(matrix.T, 0, height) if by_columns and is_plain(matrix.T) else None

    def build_dense(selection: Selection) -> Matrix:
        if is_tensor(matrix):
            return Dense(matrix[selection], intercept)
        if columns:
            return CompiledColumns(columns.rows(selection), intercept)
        gather = matrix.flags.c_contiguous and not isinstance(selection, slice)
        block = matrix.take(selection, axis=0) if gather else matrix[selection]
        if not compiled:
            return Dense(np.asarray(block, np.float64), intercept)
        if abs(block.strides[0]) < abs(block.strides[1]):
            lines = np.require(block.T, np.float64, ["C", "A"])
            return CompiledColumns(Columns(lines, 0, len(block)), intercept)
        return CompiledDense(np.require(block, np.float64, ["C", "A"]), intercept)

    # A column that is mostly filled, such as a date, is written out so that it can be centred.
    filled: Any = (
        np.flatnonzero(occurrences(matrix.indices[: matrix.nnz], width) > height / 2)
        if table.is_sparse and intercept
        else []
    )
    positions = np.append(0, np.add(filled, 1)).astype(np.intp)

    def build_sparse(selection: Selection) -> Matrix:
        data, columns, starts = _sparse_rows(matrix, selection)
        parts = data.astype(np.float64, copy=False), columns + intercept, starts
        block = type(matrix)(parts, shape=(len(starts) - 1, width + intercept))
        rest = (CompiledSparse if compiled else Sparse)(block)
        top = block[:, positions[1:]].toarray() if len(filled) else np.empty((rest.height, 0))
        return Overlay(Dense(top, intercept=True), positions, rest) if intercept else rest

    if table.is_sparse:
        return Builder(build_sparse, 1 + matrix.nnz // max(height, 1), compiled)
    return Builder(build_dense, width, compiled, compiled and (bool(columns) or is_plain(matrix)))


def _sparse_rows(matrix: Any, selection: Selection) -> tuple[Any, Any, Any]:
    """Return some rows in CSR form. A run of them is not copied, as SciPy would."""
    if not isinstance(selection, slice):
        matrix, selection = matrix[selection], slice(None)
    start, stop, _ = selection.indices(matrix.shape[0])
    starts = matrix.indptr[start : stop + 1]
    entries = slice(starts[0], starts[-1])
    return matrix.data[entries], matrix.indices[entries], starts - starts[0]
