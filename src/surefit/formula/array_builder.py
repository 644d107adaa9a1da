"""Reading blocks of the design straight from a user's matrix: dense, sparse or a tensor."""

from typing import Any

import numpy as np

from surefit.arrays import Selection, is_tensor, occurrences
from surefit.formula.builder import Builder, repays_compiling
from surefit.io import ArrayTable
from surefit.linalg.matrix import (
    Columns,
    CompiledColumns,
    CompiledDense,
    CompiledSparse,
    Dense,
    Matrix,
    Overlay,
    Sparse,
    is_plain,
)


def array_builder(table: ArrayTable, intercept: bool) -> Builder:
    """Return the builder for a design that is the table's whole matrix, after any intercept."""
    if table.is_sparse:
        return _sparse_builder(table.matrix, intercept)
    return _dense_builder(table.matrix, intercept)


def _dense_builder(matrix: Any, intercept: bool) -> Builder:
    height, width = matrix.shape
    compiled = repays_compiling(height * width)
    by_columns = compiled and isinstance(matrix, np.ndarray) and not matrix.flags.c_contiguous
    columns = Columns(matrix.T, 0, height) if by_columns and is_plain(matrix.T) else None

    def build(selection: Selection) -> Matrix:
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

    in_place = compiled and (bool(columns) or is_plain(matrix))
    return Builder(build, width, compiled, in_place)


def _sparse_builder(matrix: Any, intercept: bool) -> Builder:
    height, width = matrix.shape
    compiled = repays_compiling(matrix.nnz)
    # A column that is mostly filled, such as a date, is written out so that it can be centred.
    filled = np.arange(0)
    if intercept:
        counts = occurrences(matrix.indices[: matrix.nnz], width)
        filled = 1 + np.flatnonzero(counts > height / 2)
    positions = np.append(0, filled).astype(np.intp)

    def build(selection: Selection) -> Matrix:
        data, columns, starts = _sparse_rows(matrix, selection)
        parts = data.astype(np.float64, copy=False), columns + intercept, starts
        block = type(matrix)(parts, shape=(len(starts) - 1, width + intercept))
        rest = CompiledSparse(block) if compiled else Sparse(block)
        if not intercept:
            return rest
        top = block[:, filled].toarray() if len(filled) else np.empty((rest.height, 0))
        return Overlay(Dense(top, intercept=True), positions, rest)

    return Builder(build, 1 + matrix.nnz // max(height, 1), compiled)


def _sparse_rows(matrix: Any, selection: Selection) -> tuple[Any, Any, Any]:
    """Return some rows in CSR form. A run of them is not copied, as SciPy would."""
    if not isinstance(selection, slice):
        matrix, selection = matrix[selection], slice(None)
    start, stop, _ = selection.indices(matrix.shape[0])
    starts = matrix.indptr[start : stop + 1]
    entries = slice(starts[0], starts[-1])
    return matrix.data[entries], matrix.indices[entries], starts - starts[0]
