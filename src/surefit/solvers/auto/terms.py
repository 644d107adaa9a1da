"""The terms that the search has reached: their tables, waves and priors."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Integers
from surefit.engine.rows import Block
from surefit.linalg.matrix import Matrix, Place, Tables
from surefit.solvers.auto.scales import Axis, Scale

Inputs: TypeAlias = tuple[int, ...]
"""The one or two inputs of a term."""
Component: TypeAlias = tuple[Inputs, str]
"""A part of a term's prior, which has a variance of its own. With no inputs, all terms share it."""

DECAYS = {"smooth": -4.0, "rough": -2.0, "white": 0.0}
"""The power of its frequency that a wave's variance goes as: a spline, a random walk, and noise."""


class Resolution(NamedTuple):
    """How many knots or levels each of a term's axes has, and after which of its knots it jumps."""

    lengths: tuple[int, ...]
    jumps: tuple[int, ...] = ()


def pair_shapes(first: Axis, second: Axis) -> dict[str, Floats]:
    """Return the variances of a pair's waves, with the first axis's varying fastest."""
    products = np.outer(second.frequencies, first.frequencies).ravel()
    kinds = DECAYS if products.max() > 1 else ["white"]
    return {kind: products ** DECAYS[kind] for kind in kinds}


class Term(NamedTuple):
    inputs: Inputs
    axes: tuple[Axis, ...]
    waves: Floats
    """Their values in each cell of its table."""
    shapes: dict[Component, Floats]
    """The waves' variances, for each component at a variance of 1."""

    @classmethod
    def of(cls, scales: Sequence[Scale], inputs: Inputs, resolution: Resolution) -> "Term":
        lengths = zip(inputs, resolution.lengths, strict=True)
        axis, *other = axes = tuple(scales[j].axis(k, resolution.jumps) for j, k in lengths)
        if other:
            shapes = {(inputs, kind): x for kind, x in pair_shapes(*axes).items()}
            return cls(inputs, axes, np.asarray(np.kron(other[0].waves, axis.waves)), shapes)
        if scales[inputs[0]].knots is None:
            shapes = {(inputs, "white"): axis.frequencies, ((), "line"): 2 * axis.frequencies}
            return cls(inputs, axes, axis.waves, shapes)
        is_gap, jumps = axis.ranks == 0, axis.steps.shape[1]

        def shape(of_waves: Any = 0.0, of_line: float = 0.0, of_steps: float = 0.0) -> Floats:
            return np.r_[of_waves * np.ones(len(is_gap)), of_line, [of_steps] * jumps]

        bends = ~is_gap * (len(axis.entries) > 2)
        shapes = {(inputs, kind): shape(bends * axis.frequencies**x) for kind, x in DECAYS.items()}
        shapes |= {
            (inputs, "line"): shape(of_line=1),
            (inputs, "gaps"): shape(is_gap),
            (inputs, "jumps"): shape(of_steps=1),
            ((), "line"): shape(2 * is_gap, 1),
            ((), "rough"): shapes[inputs, "rough"],
        }
        waves = np.column_stack([axis.waves, axis.line, axis.steps])
        return cls(inputs, axes, waves, {name: x for name, x in shapes.items() if x.any()})


@dataclass(frozen=True)
class Coarsening:
    """Makes the design of some terms from that of the inputs at their finest."""

    sources: list[int]
    maps: list[Floats]
    places: list[Place]

    def of(self, finest: Matrix) -> Tables:
        assert isinstance(finest, Tables)
        return type(finest)(finest.left, finest.moved_along(self.sources, self.maps), self.places)

    def __call__(self, block: Block) -> Block:
        return block.changed(build=lambda: self.of(block.design))


@dataclass(frozen=True)
class Terms:
    """Their design has the ordinary columns, the `tabled` terms, and then the `large` factors.

    The coefficients that are solved for are those of the `free` columns, the sizes of the waves,
    and the large factors' effects.
    """

    scales: Sequence[Scale]
    resolutions: Mapping[Inputs, Resolution]
    large: Sequence[int]
    """The factors whose levels are too many to be part of a dense matrix."""
    free: Integers
    listed: int
    """The number of ordinary columns, with any that are aliased."""

    @cached_property
    def tabled(self) -> list[Term]:
        return [Term.of(self.scales, *each) for each in self.resolutions.items()]

    @property
    def inputs(self) -> list[Inputs]:
        return [*self.resolutions, *((j,) for j in self.large)]

    @cached_property
    def _bases(self) -> list[Floats]:
        return [np.eye(self.listed)[:, self.free], *(term.waves for term in self.tabled)]

    def _spans(self, axis: int) -> list[slice]:
        sizes = [x.shape[axis] for x in self._bases] + [self.scales[j].length for j in self.large]
        return list(itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *sizes]).tolist())))

    @cached_property
    def columns(self) -> list[slice]:
        """Where the ordinary columns are in the design, and then those of each term."""
        return self._spans(0)

    @cached_property
    def coefficients(self) -> list[slice]:
        """Where their coefficients are."""
        return self._spans(1)

    @property
    def dense_columns(self) -> int:
        return int(self.columns[len(self.tabled)].stop)

    @property
    def dense_coefficients(self) -> int:
        return int(self.coefficients[len(self.tabled)].stop)

    @property
    def size(self) -> int:
        return int(self.coefficients[-1].stop)

    def _blocks(self) -> Iterator[tuple[Floats, slice, slice]]:
        return zip(self._bases, self.columns, self.coefficients, strict=False)

    def expanded(self, coef: Floats) -> Floats:
        """Return the design's coefficients, for a vector or a matrix."""
        own = [basis @ coef[place] for basis, _, place in self._blocks()]
        return np.concatenate([*own, coef[self.dense_coefficients :]])

    def reduced(self, sums: Floats) -> Floats:
        """Apply the transpose of `expanded`."""
        own = [basis.T @ sums[place] for basis, place, _ in self._blocks()]
        return np.concatenate([*own, sums[self.dense_columns :]])

    def reduced_gram(self, gram: Floats) -> Floats:
        return self.reduced(self.reduced(gram).T)

    @cached_property
    def coarsening(self) -> Coarsening:
        maps = {
            id(x): (j, x.places) for t in self.tabled for j, x in zip(t.inputs, t.axes, strict=True)
        }
        numbers = {key: k for k, key in enumerate(maps)}
        axes = [[n for x in term.axes for n in (numbers[id(x)], x.size)] for term in self.tabled]
        axes += [[k, self.scales[j].length] for k, j in enumerate(self.large, len(maps))]
        found = [*maps.values(), *((j, np.arange(self.scales[j].length * 1.0)) for j in self.large)]
        places = [Place(x.start, *own) for x, own in zip(self.columns[1:], axes, strict=True)]
        return Coarsening([j for j, _ in found], [own for _, own in found], places)

    @property
    def are_plain(self) -> list[bool]:
        """Flag the components that are one input's line, gaps or levels."""
        return [
            len(x) == 1 and (kind in ("line", "gaps") or self.scales[x[0]].knots is None)
            for x, kind in self.prior[0]
        ]

    @cached_property
    def prior(self) -> tuple[list[Component], Any]:
        """The components, and the sparse matrix that takes their variances to the coefficients'."""
        every = [term.shapes for term in self.tabled]
        every += [{((j,), "white"): np.ones(self.scales[j].length)} for j in self.large]
        numbers: dict[Component, int] = {}
        entries = [
            (
                x,
                np.arange(place.start, place.stop),
                [numbers.setdefault(name, len(numbers))] * len(x),
            )
            for place, shapes in zip(self.coefficients[1:], every, strict=True)
            for name, x in shapes.items()
        ]
        values, *at = map(np.concatenate, zip(*entries, strict=True))
        return [*numbers], sparse.csc_array((values, tuple(at)), (self.size, len(numbers)))
