"""Rows in several parts, on disk or on a cluster. A pass runs in each part, and merges."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Array, Flags, Integers, namespace
from surefit.engine.parts import Parts
from surefit.engine.rows import Block, HeldRows, Rows, T

Change: TypeAlias = Callable[[HeldRows], HeldRows]

FEW_ROWS = 2000
"""A sample of up to this size is brought here. A larger one stays where its rows are."""
GATHERED_ENTRIES = 8_000_000


def _changed(rows: HeldRows, changes: tuple[Change, ...]) -> HeldRows:
    for change in changes:
        rows = change(rows)
    return rows


def _sampled(rows: HeldRows, plan: tuple[int, int]) -> HeldRows:
    """Copy a sample out, unless it is the one that is at hand already."""
    some = rows.spread(*plan)
    if rows.cached is not None and len(rows.cached) / 2 < some.height <= len(rows.cached):
        return some
    return HeldRows.of(some.whole(), rows.stored, rows.compiled)


def joined(blocks: list[Block]) -> Block:
    """Set some blocks of one design beneath each other."""
    first, *rest = (block.design for block in blocks)
    vectors = zip(*(block.vectors for block in blocks), strict=True)
    whole = (None if x[0] is None else namespace(x[0]).concatenate(x) for x in vectors)
    return Block(partial(first.above, rest), *whole)


@dataclass(frozen=True)
class SplitRows(Rows):
    """No part is empty."""

    parts: Parts[HeldRows]
    heights: list[int]
    width: int
    stored: int
    compiled: bool
    is_decoded: bool = False
    changes: tuple[Change, ...] = ()
    """What is done to each part as a pass reaches it. None of them adds, drops or moves a row."""

    @classmethod
    def of(cls, parts: Parts[HeldRows]) -> "SplitRows":
        """Some of the `parts` may be empty."""
        shapes = parts.listed(lambda x: (x.height, x.width, x.stored, x.compiled, x.is_decoded))
        filled = [k for k, shape in enumerate(shapes) if shape[0]]
        return cls(parts.only(filled), [shapes[k][0] for k in filled], *shapes[0][1:])

    @cached_property
    def _ends(self) -> list[int]:
        return [0, *itertools.accumulate(self.heights)]

    @property
    def height(self) -> int:  # type: ignore[override]
        return self._ends[-1]

    def _cut(self, values: Any) -> list[Any]:
        return [values[start:stop] for start, stop in itertools.pairwise(self._ends)]

    def run(self, task: Callable[[Block], T]) -> T:
        changes = self.changes
        return self.parts.run(lambda rows: _changed(rows, changes).run(task))

    def run_beside(self, values: Any, task: Callable[[Block, Array], T]) -> T:
        changes = self.changes
        return self.parts.run(
            lambda rows, own: _changed(rows, changes).run_beside(own, task), self._cut(values)
        )

    def each(self, change: Change) -> "SplitRows":
        """Return these rows with every part changed as it is read."""
        return replace(self, changes=(*self.changes, change))

    def map(self, change: Callable[[Block], Block], width: int | None = None) -> Rows:
        changed = self.each(partial(HeldRows.map, change=change, width=width))
        return changed if width is None else replace(changed, width=width)

    def attach(self, compute: Callable[[Block], T], change: Callable[[Block, T], Block]) -> Rows:
        changes = self.changes
        parts = self.parts.map(lambda rows: _changed(rows, changes).attach(compute, change))
        return replace(self, parts=parts, changes=())

    def rebuilt(self, change: Change) -> Rows:
        changes = (*self.changes, change)
        return SplitRows.of(self.parts.map(lambda rows: _changed(rows, changes)))

    def coarse(self) -> Rows:
        return self.each(HeldRows.coarse)

    def _some(
        self, choose: Callable[..., HeldRows], each: list[Any], sizes: list[int]
    ) -> "SplitRows":
        filled = [k for k, size in enumerate(sizes) if size]
        parts = self.parts.only(filled).map(choose, [each[k] for k in filled]) if filled else None
        return replace(self, parts=parts or self.parts, heights=[sizes[k] for k in filled])

    def take(self, positions: Integers) -> "SplitRows":
        cuts = np.searchsorted(positions, self._ends)
        spans = zip(cuts, cuts[1:], self._ends, strict=False)
        own = [positions[first:stop] - start for first, stop, start in spans]
        return self._some(HeldRows.take, own, list(map(len, own)))

    def where(self, flags: Flags) -> Rows:
        own = self._cut(flags)
        return self._some(
            lambda rows, bits: rows.take(np.flatnonzero(np.unpackbits(bits))),
            list(map(np.packbits, own)),
            [int(np.count_nonzero(each)) for each in own],
        )

    def spread(self, size: int) -> Rows:
        if size >= self.height and self.height > FEW_ROWS:
            return self
        shares = np.diff(np.array(self._ends) * min(size, self.height) // self.height).tolist()
        plans = [(share, seed) for seed, share in enumerate(shares)]
        sample = self._some(_sampled, plans, shares)
        if size <= FEW_ROWS:
            return sample._gathered()
        return replace(sample, heights=sample.parts.listed(lambda rows: rows.height))

    def _gathered(self) -> HeldRows:
        block = joined(self.parts.listed(lambda rows: rows.whole().built()))
        return _changed(HeldRows.of(block, self.stored), self.changes)

    def blocks_one_by_one(self) -> Iterator[Block]:
        """Bring each part here in turn, as one block."""
        changes = self.changes
        for number in range(len(self.parts)):
            part = self.parts.only([number])
            yield from part.listed(lambda rows: _changed(rows, changes).whole().built())

    def batches(self, order: Integers, size: int) -> Iterator[Rows]:
        # A pass for each small batch would take for ever, so fetch many batches at a time.
        together = GATHERED_ENTRIES // (self.stored + 4) // size
        step = size * max(together, 1)
        for start in range(0, len(order), step):
            positions, places = np.unique(order[start : start + step], return_inverse=True)
            some = self.take(positions)
            yield from some._gathered().batches(places, size) if together else [some]
