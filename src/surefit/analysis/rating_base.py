"""Choosing a rating table's base cell, and making every block of the table relative to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from surefit.analysis.rating_lookup import Lookup
from surefit.arrays import Flags, Floats, Integers


class Axis(NamedTuple):
    """One of the things by which a block of the table is looked up."""

    kind: Literal["factor", "grid", "group", "number"]
    key: str
    """A factor's or a random group's text in the formula, or a number's column. A grid is a
    number of `auto()`, which each term lists at its own knots.
    """
    is_severity: bool = False
    """In a premium, whether the frequency has no axis like it."""


class Listing(NamedTuple):
    """An axis as the table lists it."""

    name: str
    levels: list[Any]
    lookup: Lookup
    codes: Integers | None
    """Each training row's position among `levels`, where the rows are at hand."""
    reference: int | None = None


@dataclass
class Cells:
    """A block of the table. Arrays have an entry for each cell, the last axis varying fastest."""

    sizes: dict[Axis, int]
    totals: dict[str, Floats]
    eta: Floats
    """The logarithms of the relativities."""
    gradient: Any
    """A sparse matrix of their derivatives in the coefficients."""
    undetermined: Flags
    points: Floats | None = None
    unrounded: Floats | None = None
    """Whole points, and the same before they were rounded."""
    reach: Floats | None = None
    """Half the width of the intervals for `eta`."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(self.sizes)

    def owners(self, lower: "Cells") -> Integers:
        """Return the cell that each of these is in, of a block with no other axes than theirs."""
        places, owners = positions_in(self.sizes), np.zeros(len(self.eta), np.intp)
        for axis, size in lower.sizes.items():
            owners = owners * size + places[axis]
        return owners

    def take_up(self, lower: "Cells") -> None:
        """Move all of a block with fewer axes into this one."""
        owners = self.owners(lower)
        self.eta, self.gradient = (
            self.eta + lower.eta[owners],
            self.gradient + lower.gradient[owners],
        )
        lower.eta, lower.gradient = np.zeros_like(lower.eta), 0 * lower.gradient

    def hand_down(self, lower: "Cells", base: Mapping[Axis, int], averaged: bool) -> None:
        """Move into a block with fewer axes the values at the base of the others, or their mean."""
        owners, shares = self.owners(lower), np.ones(len(self.eta))
        for axis, places in positions_in(self.sizes).items():
            shares *= axis in lower.sizes or places == base[axis]
        if averaged:
            sizes = np.bincount(owners, exposure := self.totals["exposure"])[owners]
            np.divide(exposure, sizes, out=shares, where=sizes > 0)
        used = np.flatnonzero(shares)
        mean = sparse.csr_array((shares[used], (owners[used], used)), (len(lower.eta), len(shares)))
        eta = mean @ np.where(np.isnan(self.eta), 0.0, self.eta)  # a gap may leave a cell none
        gradient = mean @ self.gradient
        lower.eta, lower.gradient = lower.eta + eta, lower.gradient + gradient
        self.eta, self.gradient = self.eta - eta[owners], self.gradient - gradient[owners]


def positions_in(sizes: Mapping[Axis, int]) -> dict[Axis, Integers]:
    """For each axis, return every cell's position among its levels."""
    places = np.indices([*sizes.values()]).reshape(len(sizes), math.prod(sizes.values()))
    return dict(zip(sizes, places, strict=True))


def base_cell(listings: Mapping[Axis, Listing], exposure: Floats) -> dict[Axis, int]:
    """Choose a level of each axis, in their order, so that some exposure has them all.

    Each is the reference, or for a number the value with the most exposure. If the levels chosen
    so far leave that one no exposure, it is the one that they leave the most.
    """
    base, remaining = {}, exposure
    for axis, (_, levels, _, codes, reference) in listings.items():
        assert codes is not None
        wanted = np.bincount(codes, exposure).argmax() if reference is None else reference
        left = np.bincount(codes, remaining, len(levels))
        base[axis] = int(wanted if left[wanted] > 0 else left.argmax())
        remaining = remaining * (codes == base[axis])
    return base


def rebase(blocks: Sequence[Cells], base: Mapping[Axis, int], base_block: Cells) -> None:
    """Make each block's relativity 1 in the base cell. No product of relativities changes.

    An interaction also becomes 1 wherever one of its axes is at the base, so that the blocks of
    its parts are those at the base. Where numbers interact and leave cells empty, that would be
    an extrapolation, and so the parts get the averages over the exposure.
    """
    by_order = sorted(blocks, key=lambda block: -len(block.axes))
    for block in by_order:
        parts = [other for other in by_order if set(other.axes) < set(block.axes)]
        numbers = sum(axis.kind == "number" for axis in block.axes)
        averaged = numbers > 1 and not np.all(block.totals.get("exposure", True))
        for part in parts if averaged else ():
            block.take_up(part)
        for part in parts:
            block.hand_down(part, base, averaged)
        block.hand_down(base_block, base, averaged=False)
