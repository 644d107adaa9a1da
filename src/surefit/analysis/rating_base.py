"""Choosing a rating table's base cell, and making every block of the table relative to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Integers


class Axis(NamedTuple):
    """One of the things by which a block of the table is looked up."""

    kind: Literal["factor", "grid", "group", "number"]
    key: str
    """A factor's or a random group's text in the formula, or a number's column. A grid is a
    number of `auto()`, which each term lists at its own knots.
    """


class Listing(NamedTuple):
    """An axis as the table lists it."""

    name: str
    levels: list[Any]
    codes: Integers
    """Each training row's position among `levels`."""
    reference: int | None = None


@dataclass
class Cells:
    """A block of the table. Each array has a dimension for each of its axes."""

    axes: tuple[Axis, ...]
    totals: dict[str, Floats]
    eta: Floats
    """The logarithms of the relativities."""
    undetermined: Flags

    def spread(self, lower: "Cells") -> Floats:
        """Shape the `eta` of a block with fewer axes so that it can be added to this one's."""
        order = [lower.axes.index(axis) for axis in self.axes if axis in lower.axes]
        return np.expand_dims(lower.eta.transpose(order), self._beyond(lower))

    def _beyond(self, lower: "Cells") -> tuple[int, ...]:
        return tuple(k for k, axis in enumerate(self.axes) if axis not in lower.axes)

    def hand_down(self, lower: "Cells", base: Mapping[Axis, int], averaged: bool) -> None:
        """Move into a block with fewer axes the values at the base of the others, or their mean."""
        beyond = self._beyond(lower)
        margin = known = np.where(np.isnan(self.eta), 0.0, self.eta)  # a gap may leave a cell none
        for k in beyond:
            margin = margin.take([base[self.axes[k]]], k)
        if averaged:
            exposure = self.totals["exposure"]
            sums, sizes = (x.sum(beyond, keepdims=True) for x in (exposure * known, exposure))
            margin = np.divide(sums, sizes, out=margin.copy(), where=sizes > 0)
        own = [axis for axis in self.axes if axis in lower.axes]
        lower.eta = lower.eta + margin.squeeze(beyond).transpose([*map(own.index, lower.axes)])
        self.eta = self.eta - margin


def base_cell(listings: Mapping[Axis, Listing], exposure: Floats) -> dict[Axis, int]:
    """Choose a level of each axis, in their order, so that some exposure has them all.

    Each is the reference, or for a number the value with the most exposure. If the levels chosen
    so far leave that one no exposure, it is the one that they leave the most.
    """
    base, remaining = {}, exposure
    for axis, (_, levels, codes, reference) in listings.items():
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
        averaged = numbers > 1 and not block.totals["exposure"].all()
        for part in parts if averaged else ():
            block.eta, part.eta = block.eta + block.spread(part), np.zeros_like(part.eta)
        for part in parts:
            block.hand_down(part, base, averaged)
        block.hand_down(base_block, base, averaged=False)
