"""Which entries matter outside the largest random group, when other groups have many levels too.

Two of their levels meet only if some level of the largest group meets both. The free and smooth
columns are few, and are taken to meet everything.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from surefit import limits
from surefit.arrays import Floats, Integers
from surefit.linalg.border import Pattern
from surefit.linalg.matrix import Matrix
from surefit.linalg.matrix.banded import contiguous_entries
from surefit.linalg.scaling import Structure
from surefit.linalg.sparse_cholesky import Elimination, TooMuchFill, least_degree_first

SPARSE_FROM = 400
"""From this many effects outside the largest group, a sparse factor repays loading the kernels."""


def has_many_effects(structure: Structure) -> bool:
    """Tell whether the groups other than the largest have that many."""
    return sum(structure.components[k].columns.size for k in structure.other_groups) >= SPARSE_FROM


class Effects:
    """The block among the other groups' effects, and where it lies in the whole `square`.

    The lines of a random term have the same entries. So its rows of the block can be shaped with a
    line for each, and multiplied by the term's factor.
    """

    def __init__(self, structure: Structure, border: Pattern) -> None:
        self.numbers = structure.other_groups
        terms = [structure.components[k].columns for k in self.numbers]
        self.columns: Integers = np.concatenate([each.ravel() for each in terms])
        self.dense_columns = np.setdiff1d(np.arange(structure.width), self.columns)
        self.rows = np.r_[tuple(structure.places[k] for k in self.numbers)]
        """Where the effects are in the spherical vector."""
        self.dense_rows = np.setdiff1d(np.arange(structure.size), self.rows)
        if len(self.columns) * len(self.dense_columns) > limits.FACTOR_ENTRIES:
            raise TooMuchFill

        alike = _alike(terms)
        meets = border.matrix(np.ones(len(border.columns), bool))[:, self.columns] @ alike
        met = _meetings(meets, alike)
        self.block = Pattern.of(met, True)
        self.plan = Elimination.of(met, least_degree_first(met, meets))
        rows, columns = self.block.rows, self.block.columns
        self.mirror, self.diagonal = self.block.mirror, np.flatnonzero(rows == columns)
        self.in_factor = self.plan.places(rows, columns)
        ends = self.block.starts[np.cumsum([0, *(each.size for each in terms)])]
        self.spans = list(map(slice, ends[:-1], ends[1:]))

        rows, columns = self.columns[rows], self.columns[columns]
        every = np.arange(structure.width)
        dense, other = (x.ravel() for x in np.meshgrid(self.dense_columns, every, indexing="ij"))
        at = np.r_[rows, dense, other], np.r_[columns, other, dense]
        self.square = Pattern.of(sparse.csr_array((np.ones(len(at[0]), bool), at)), True)
        self.in_square = self.square.positions(rows, columns[None])[0]
        self.dense_in_square = self.square.starts[self.dense_columns, None] + every
        """The dense columns' whole rows."""

    def lines(self, entries: Floats, factors: list[Floats]) -> list[Floats]:
        """Return each term's rows of the block, with a line for each of a level's effects."""
        pairs = zip(self.spans, factors, strict=True)
        return [entries[span].reshape(len(factor), -1) for span, factor in pairs]

    def times(self, entries: Floats, factors: list[Floats]) -> Floats:
        """Return a symmetric block times the transpose of a factor for each level."""
        pairs = zip(factors, self.lines(entries, factors), strict=True)
        return np.concatenate([np.dot(x, lines).ravel() for x, lines in pairs]).take(self.mirror)


def _alike(terms: list[Integers]) -> Any:
    """Return which effects are of the same level of the same term."""
    firsts = np.cumsum([0, *(each.shape[1] for each in terms)])
    pairs = zip(firsts[:-1], terms, strict=True)
    levels = np.concatenate([first + np.indices(each.shape)[1].ravel() for first, each in pairs])
    size = len(levels)
    same = sparse.csr_array((np.ones(size, bool), levels, np.arange(size + 1)))
    return sparse.csr_array(same @ same.T)


def _meetings(border: Any, alike: Any) -> Any:
    """Return which effects meet, given those that each level of the largest group meets."""
    size = border.shape[1]
    across, parts, total = border.T.tocsr(), [], 0
    # A few rows at a time, so that a refusal comes before the memory is spent.
    at_most = (across @ np.diff(border.indptr).astype(np.int64)).clip(max=size).cumsum()
    cuts = np.flatnonzero(np.diff(at_most // (limits.FACTOR_ENTRIES / 8))) + 1
    for start, stop in pairwise([0, *cuts, size]):
        parts.append(across[start:stop] @ border + alike[start:stop])
        total += parts[-1].nnz
        if total > 2 * limits.FACTOR_ENTRIES:
            raise TooMuchFill
    return sparse.csr_array(sparse.vstack(parts, format="csr"))


@dataclass(frozen=True)
class SparsePattern(Pattern):
    """A matrix among the other columns is then just a line of the entries that `square` has."""

    square: Pattern
    effects: Effects | None = None
    """A pass over the rows has no use for it, so it is not sent to other processes."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SparsePattern, (self.starts, self.columns, self.width, self.compiled, self.square)

    @cached_property
    def _arrays(self) -> tuple[Integers, ...]:
        """The square, the border, and the border's entries column by column with their levels."""
        order = np.argsort(self.columns, kind="stable")
        ends = np.append(0, np.bincount(self.columns, minlength=self.width).cumsum())
        by_column = np.column_stack([order, self.rows[order]]).astype(np.int32)
        return self.square.starts, self.square.columns, self.starts, self.columns, ends, by_column

    def _mirrored(self, lower: Floats) -> Floats:
        return lower.take(self.square.in_lower_triangle)

    def gram(self, data: Floats) -> Floats:
        from surefit.linalg.kernels.square import lower_border_gram

        return self._mirrored(lower_border_gram(*self._arrays, np.ascontiguousarray(data)))

    def times(self, data: Floats, square: Floats) -> Floats:
        from surefit.linalg.kernels.square import border_times

        return np.asarray(border_times(*self._arrays, np.ascontiguousarray(data), square))

    def rest_times(self, rest: Floats, values: Floats) -> Floats:
        return np.asarray(self.square.matrix(rest) @ values)

    def rest_at(self, rest: Floats, rows: Integers, columns: Integers) -> Floats:
        rows, columns = np.broadcast_arrays(rows, columns)
        return rest[self.square.positions(rows.ravel(), columns.reshape(1, -1))].reshape(rows.shape)

    def rest_gram(self, left: Matrix, weights: Floats) -> Floats:
        from surefit.linalg.kernels.square import lower_gram

        given = *contiguous_entries(left), np.ascontiguousarray(weights)
        return self._mirrored(lower_gram(self.square.starts, self.square.columns, *given))

    def rest_forms(self, left: Matrix, rest: Floats, compiled: bool) -> Floats:
        from surefit.linalg.kernels.square import quadratic_forms

        square = self.square.starts, self.square.columns
        return np.asarray(quadratic_forms(*square, *contiguous_entries(left), rest))


def quickest_pattern(border: Pattern, structure: Structure) -> Pattern:
    """Return a sparse one around a border, unless the effects are few or most of them meet."""
    if not (has_many_effects(structure) and (border.is_thin or border.width > limits.COLUMNS)):
        return border
    effects = Effects(structure, border)
    return SparsePattern(border.starts, border.columns, border.width, True, effects.square, effects)
