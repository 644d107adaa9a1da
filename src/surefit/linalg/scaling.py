"""The map T from spherical coefficients, whose penalty is their squared length, to the design's.

A variance of zero is then just a zero in T, and nothing is infinite. The spherical vector holds the
penalised coefficients outside the largest group, the free ones, and last the largest group's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Floats, Integers


@dataclass(frozen=True)
class Component:
    """Some coefficients that share a covariance: a random term, or one curve of a smooth."""

    columns: Integers
    """The design's columns, with a line for each of a level's coefficients."""
    curves: Floats | None = None
    """For a smooth, what its spherical coefficients stand for."""

    @property
    def dimension(self) -> int:
        return len(self.columns)

    @property
    def copies(self) -> int:
        return int((self.columns if self.curves is None else self.curves).shape[1])

    @cached_property
    def _span(self) -> slice | None:
        """The same columns, if they are side by side and so need no copying."""
        span = slice(first := int(self.columns[0, 0]), first + self.columns.size)
        return span if np.array_equal(self.columns, [np.arange(span.start, span.stop)]) else None

    def gathered(self, rows: Floats) -> Floats:
        """Take a matrix with a row for each design column to one for each of its coefficients."""
        own = rows[None, self._span] if self._span else rows[self.columns]
        return own if self.curves is None else self.curves.T @ own


@dataclass(frozen=True)
class Structure:
    """Which columns are penalised together. Those from `width` on are the largest group's."""

    components: Sequence[Component]
    free: Integers
    width: int
    levels: int

    @property
    def random_columns(self) -> list[Integers]:
        """The columns of each component that is a random term."""
        return [each.columns for each in self.components if each.curves is None]

    @cached_property
    def is_largest(self) -> list[bool]:
        return [bool(each.columns[0, 0] >= self.width) for each in self.components]

    @cached_property
    def other_groups(self) -> list[int]:
        """The components that are random terms outside the largest group."""
        pairs = enumerate(zip(self.components, self.is_largest, strict=True))
        return [k for k, (each, largest) in pairs if each.curves is None and not largest]

    @cached_property
    def penalised(self) -> int:
        """How many spherical coefficients come before the free ones."""
        pairs = zip(self.components, self.is_largest, strict=True)
        return sum(each.dimension * each.copies for each, largest in pairs if not largest)

    @cached_property
    def size(self) -> int:
        """How many come before the largest group's."""
        return self.penalised + len(self.free)

    @cached_property
    def places(self) -> list[slice]:
        """Where each component is in the spherical vector."""
        starts, places = {False: 0, True: self.size}, []
        for each, largest in zip(self.components, self.is_largest, strict=True):
            places.append(slice(starts[largest], starts[largest] + each.dimension * each.copies))
            starts[largest] = places[-1].stop
        return places

    @cached_property
    def length(self) -> int:
        return max(self.size, *(place.stop for place in self.places))

    def lines(self, number: int) -> slice:
        """Tell which of a level's coefficients in the largest group are a component's."""
        place = self.places[number]
        return slice(
            (place.start - self.size) // self.levels, (place.stop - self.size) // self.levels
        )

    def penalised_part(self, spherical: Floats) -> Floats:
        part = spherical.copy()
        part[self.penalised : self.size] = 0.0
        return part


class Scaling:
    """T. Each component has a square factor, which is a root of its covariance."""

    def __init__(
        self, structure: Structure, factors: Sequence[Floats], huge: Mapping[int, Floats]
    ) -> None:
        self.structure, self.factors = structure, factors
        self.huge = huge
        """For each random term whose variance dwarfs the noise, A @ F @ inv(F.T @ A @ F + I).

        F is its factor, and A a typical level's information. A derivative in its effects is then a
        tiny difference of large numbers, but F.T times that derivative is known by other means.
        This matrix takes the discrepancy to a correction.
        """
        parts = list(zip(structure.components, structure.places, factors, strict=True))
        self._all = parts
        self._others = [
            x for x, large in zip(parts, structure.is_largest, strict=True) if not large
        ]
        size = (structure.length - structure.size) // max(structure.levels, 1)
        self.largest = np.zeros((size, size))
        """The factor for each level of the largest group."""
        for number in np.flatnonzero(structure.is_largest).tolist():
            self.largest[structure.lines(number), structure.lines(number)] = factors[number]

    def times(self, spherical: Floats) -> Floats:
        """Return T times a vector or a matrix, which may end before the largest group."""
        s, rows = self.structure, _as_matrix(spherical)
        out = np.zeros((s.width + len(rows) - s.size, rows.shape[1]))
        out[s.free] = rows[s.penalised : s.size]
        for each, place, factor in self._all if len(rows) > s.size else self._others:
            scaled = factor @ rows[place].reshape(len(factor), -1)
            own = scaled.reshape(len(factor), each.copies, rows.shape[1])
            out[each.columns] = own if each.curves is None else each.curves @ own
        return out.reshape(len(out), *spherical.shape[1:])

    def transposed(self, values: Floats) -> Floats:
        """Return T.T times a vector or a matrix, without the largest group."""
        s, rows = self.structure, _as_matrix(values)
        out = np.empty((s.size, rows.shape[1]))
        out[s.penalised :] = rows[s.free]
        for each, place, factor in self._others:
            own = factor.T @ each.gathered(rows).reshape(len(factor), -1)
            out[place] = own.reshape(out[place].shape)
        return out.reshape(s.size, *values.shape[1:])

    def balanced(self, gradient: Floats, spherical: Floats) -> Floats:
        """Take the rounding out of the log-likelihood's gradient at the mode, in place."""
        for number, correction in self.huge.items():
            each, place, factor = self._all[number]
            pull = spherical[place].reshape(each.columns.shape)
            gradient[each.columns] += correction @ (pull - factor.T @ gradient[each.columns])
        return gradient

    def slopes(self, left: Floats, right: Floats) -> list[Floats]:
        """Differentiate the trace of left.T @ T @ right in each factor. They have columns."""
        slopes = []
        for each, place, factor in self._all:
            if place.stop > len(right):  # they end before the largest group
                slopes.append(np.zeros_like(factor))
                continue
            size = len(factor)
            slopes.append(each.gathered(left).reshape(size, -1) @ right[place].reshape(size, -1).T)
        return slopes


def _as_matrix(values: Floats) -> Floats:
    return values[:, None] if values.ndim == 1 else values
