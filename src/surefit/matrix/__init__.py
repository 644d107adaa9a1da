"""A block's design matrix: one class for each way of storing it."""

from surefit.matrix.base import Matrix
from surefit.matrix.bordered import Bordered, Gram
from surefit.matrix.coded import Coded, CompiledCoded
from surefit.matrix.compiled import Columns, CompiledColumns, CompiledDense, is_plain
from surefit.matrix.dense import Dense
from surefit.matrix.exact import Doubled, Sliced, column_sums, magnitudes
from surefit.matrix.overlay import Overlay
from surefit.matrix.sparse import Sparse
from surefit.matrix.stacked import Stacked

__all__ = [
    "Bordered",
    "Coded",
    "Columns",
    "CompiledCoded",
    "CompiledColumns",
    "CompiledDense",
    "Dense",
    "Doubled",
    "Gram",
    "Matrix",
    "Overlay",
    "Sliced",
    "Sparse",
    "Stacked",
    "column_sums",
    "is_plain",
    "magnitudes",
]
