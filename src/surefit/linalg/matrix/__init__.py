"""A block's design matrix: one class for each way of storing it."""

from surefit.linalg.matrix.appended import Appended, Grouped
from surefit.linalg.matrix.banded import Banded, CompiledBanded
from surefit.linalg.matrix.base import Matrix
from surefit.linalg.matrix.bordered import Bordered, Gram
from surefit.linalg.matrix.coded import Coded, CompiledCoded
from surefit.linalg.matrix.compiled import Columns, CompiledColumns, CompiledDense, is_plain
from surefit.linalg.matrix.dense import Dense
from surefit.linalg.matrix.exact import Doubled, Sliced, column_sums, magnitudes
from surefit.linalg.matrix.layout import Layout
from surefit.linalg.matrix.overlay import Overlay
from surefit.linalg.matrix.parallel import Parallel
from surefit.linalg.matrix.sparse import CompiledSparse, Sparse
from surefit.linalg.matrix.stacked import Stacked
from surefit.linalg.matrix.tables import CompiledTables, Place, Tables

__all__ = [
    "Appended",
    "Banded",
    "Bordered",
    "Coded",
    "Columns",
    "CompiledBanded",
    "CompiledCoded",
    "CompiledColumns",
    "CompiledDense",
    "CompiledSparse",
    "CompiledTables",
    "Dense",
    "Doubled",
    "Gram",
    "Grouped",
    "Layout",
    "Matrix",
    "Overlay",
    "Parallel",
    "Place",
    "Sliced",
    "Sparse",
    "Stacked",
    "Tables",
    "column_sums",
    "is_plain",
    "magnitudes",
]
