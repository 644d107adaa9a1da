"""A block's design matrix: one class for each way of storing it."""

from surefit.matrix.base import Matrix
from surefit.matrix.coded import Coded, CompiledCoded
from surefit.matrix.dense import CompiledDense, Dense
from surefit.matrix.exact import Doubled, Sliced, column_sums, magnitudes
from surefit.matrix.overlay import Overlay
from surefit.matrix.sparse import Sparse

__all__ = [
    "Coded",
    "CompiledCoded",
    "CompiledDense",
    "Dense",
    "Doubled",
    "Matrix",
    "Overlay",
    "Sliced",
    "Sparse",
    "column_sums",
    "magnitudes",
]
