"""Building any block of the design matrix on demand. X as a whole never exists."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Floats, Integers, Selection, is_tensor
from surefit.data import ArrayTable, Column, Labels, Numbers
from surefit.data.parked import Parked
from surefit.formula.design import Design, Factor, Span
from surefit.matrix import Coded, CompiledCoded, CompiledDense, Dense, Matrix, Overlay, Sparse

Product: TypeAlias = list[tuple[str, int]]
"""Factors to multiply, each with which of its columns to take."""

COMPILED_FROM = 3_000_000
"""Stored entries from which the compiled kernels repay the time that Numba takes to load."""

KEPT_ENTRIES = 50_000_000
"""Up to this size codes and a spline's columns are computed once, not in every pass."""


@dataclass(frozen=True)
class Builder:
    """Makes the matrix for a selection of the table's rows."""

    build: Callable[[Selection], Matrix]
    stored: int
    handy: Integers | None = None
    """Rows that are much quicker to build than others, if there are any."""


def codes_for(factor: Factor, column: Column) -> tuple[Integers, Labels]:
    """Return each row's position among the factor's levels: -1 if it is missing or unseen."""
    labels = column.as_labels() if isinstance(column, Numbers) else column
    position = {level: k for k, level in enumerate(factor.levels or ())}
    positions = [position.get(level, -1) for level in labels.levels]
    if positions == list(range(len(positions))):
        return labels.codes, labels
    return labels.spread(positions, -1, np.int16), labels


def formula_builder(design: Design, values: dict[str, Any], height: int, total: int = 0) -> Builder:
    """`values` holds each factor's codes or numbers, for `height` rows out of a fit's `total`."""
    plan = _Plan(design)
    compiled = max(height, total) * (len(plan.dense) + 4 * len(plan.slots)) >= COMPILED_FROM
    dense, coded = (CompiledDense, CompiledCoded) if compiled else (Dense, Coded)
    values, deferred = dict(values), {}
    for text, factor in design.factors.items():
        if factor.transform and height * factor.size <= KEPT_ENTRIES:
            values[text] = factor.transform.apply(values[text])
        elif factor.transform:
            deferred[text] = factor.transform

    # Looking the codes up costs as much as using them, so do it once where memory allows.
    kept = plan.index(values, height) if 0 < height * len(plan.slots) <= KEPT_ENTRIES else None

    def build(selection: Selection) -> Matrix:
        parts = {text: each[selection] for text, each in values.items()}
        parts |= {text: transform.apply(parts[text]) for text, transform in deferred.items()}
        size = len(range(height)[selection] if isinstance(selection, slice) else selection)

        def multiply(products: list[Product]) -> Floats:
            out = np.empty((len(products), size))
            for line, product in zip(out, products, strict=True):
                for number, (text, k) in enumerate(product):
                    part = parts[text]
                    if design.factors[text].levels:
                        part = part == k
                    elif part.ndim == 2:
                        part = part[:, k]
                    line[:] = line * part if number else part
                if not product:
                    line[:] = 1.0
            return out

        top = dense(multiply(plan.dense).T, design.intercept)
        if not plan.slots:
            return top
        index = (plan.index(parts, size) if kept is None else kept[selection]).T
        products = [product for _, product in plan.slots]
        rest = coded(index, multiply(products) if any(products) else None, design.width)
        return Overlay(top, plan.positions, rest) if top.width else rest

    handy = next((x.cursor.handy for x in values.values() if isinstance(x, Parked)), None)
    return Builder(build, len(plan.dense) + len(plan.slots), handy)


class _Plan:
    """Sorts the design's columns into dense ones and slots of a coded matrix."""

    def __init__(self, design: Design) -> None:
        self.width = design.width
        self.dense: list[Product] = []
        self.slots: list[tuple[list[tuple[str, Integers]], Product]] = []
        positions: list[int] = []
        for span in design.spans:
            factors = [(design.factors[text], reduced) for text, reduced in span.piece]
            # With a single level in use there is one column anyway, and dense is the faster.
            if math.prod(f.size - reduced for f, reduced in factors if f.levels) > 1:
                self._add_slots(design, span)
                continue
            positions += range(span.start, span.stop)
            texts = [text for text, _ in span.piece]
            self.dense += [list(zip(texts, c, strict=True)) for c in design.cells(span) if c]
        self.positions = np.array(positions, np.intp)

    def index(self, codes: dict[str, Any], height: int) -> Integers:
        """Return each row's column in each slot."""
        index = np.empty((height, len(self.slots)), np.int32)
        for start in range(0, height, 16_384):  # in pieces that stay in cache
            rows = slice(start, start + 16_384)
            for slot, (lookups, _) in enumerate(self.slots):
                parts = [lookup.take(codes[text][rows]) for text, lookup in lookups]
                index[rows, slot] = np.minimum(sum(parts), self.width) if parts[1:] else parts[0]
        return index

    def _add_slots(self, design: Design, span: Span) -> None:
        # A row's column is the sum of one lookup per category. `width` stands for no column.
        lookups, numeric, stride = [], [], 1
        for text, reduced in span.piece:
            factor = design.factors[text]
            kept = factor.kept(reduced)
            if factor.levels:
                lookup = np.full(factor.size + 1, design.width, np.int32)
                lookup[kept] = stride * np.arange(len(kept))
                lookups.append((text, lookup))
            else:
                numeric.append([(text, k, stride * place) for place, k in enumerate(kept)])
            stride *= len(kept)
        for choice in itertools.product(*numeric):
            start = span.start + sum(shift for _, _, shift in choice)
            first = lookups[0][0], np.minimum(lookups[0][1] + start, design.width)
            self.slots.append(([first, *lookups[1:]], [(text, k) for text, k, _ in choice]))


def array_builder(table: ArrayTable, intercept: bool) -> Builder:
    """Read blocks straight from the user's matrix."""
    matrix = table.matrix
    height, width = matrix.shape
    dense = CompiledDense if height * width >= COMPILED_FROM else Dense

    def build_dense(selection: Selection) -> Matrix:
        if is_tensor(matrix):
            return Dense(matrix[selection], intercept)
        gather = matrix.flags.c_contiguous and not isinstance(selection, slice)
        block = matrix.take(selection, axis=0) if gather else matrix[selection]
        if not (block.dtype == np.float64 and block.flags.c_contiguous and block.flags.aligned):
            block = block.astype(np.float64, order="K")
        return dense(block, intercept)

    def build_sparse(selection: Selection) -> Matrix:
        block = matrix[selection]
        parts = np.asarray(block.data, np.float64), block.indices + intercept, block.indptr
        rest = Sparse(type(block)(parts, shape=(block.shape[0], width + intercept)))
        ones = Dense(np.empty((rest.height, 0)), intercept=True)
        return Overlay(ones, np.zeros(1, np.intp), rest) if intercept else rest

    if table.is_sparse:
        return Builder(build_sparse, 1 + matrix.nnz // max(height, 1))
    return Builder(build_dense, width)
