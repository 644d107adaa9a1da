"""Noticing rows that are copies of each other, and so are not separate evidence.

Rows with the same predictors are usual where those are few and discrete, but then their responses
differ. Where they all but never do, or every row comes in the same multiple, the rows were
duplicated, resampled or weighted by class.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import pdtr

from surefit.arrays import Flags, Floats, Integers
from surefit.engine.rows import Block, Rows
from surefit.likelihoods.predictors import by_row
from surefit.model_frame.chance_agreement import expected_mixed
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.groups import scattered

FEWEST_REPEATED, SMALL_CELL, OUTNUMBERING = 5, 5, 5
FEWEST_CELLS = 50
"""With fewer, the predictors may simply decide a response that has few values."""
SURPRISE = 10.0
"""Minus the logarithm of the chance that the repeated rows agree, beyond which they are copies."""
OF_EXPECTED = 0.01, 0.3
"""The share of the mixed cells that chance gives which copies may have.

The second is for small cells or a continuous response, where few original rows can coincide.
"""
FEW_OUTCOMES, RARELY = 50, 0.001
"""With so few, the cells must also be purer than others of a like risk are with this chance."""
UNEXPLAINED = 0.7
"""That is asked only where the risk cuts the expected mixed cells to less than this share."""
CELLS_BY_LEVEL = 5
"""Large cells that are no more than this for each level are a tariff's, which has no noise."""


class Copies(NamedTuple):
    distinct: int
    each: float
    """How many copies there are of a row, on average over the response's variation."""
    kinds: Integers
    """The sorted keys of the rows that differ in their predictors or their response."""
    units: Floats
    """How many copies there are of each of those."""

    def of(self, keys: Integers) -> Floats:
        """Return the number of copies of each of some kinds of row."""
        at = np.searchsorted(self.kinds, keys).clip(0, len(self.kinds) - 1)
        return np.where(self.kinds[at] == keys, self.units[at], self.each)

    def counted_once(self, block: Block) -> Block:
        """Divide each row's repeats by its own number of copies."""
        units = self.of(_kind_keys(_cell_keys(block), block.response))
        return block.changed(
            weights=block.weigh(np.ones(len(units))), repeats=_counts(block) / units
        )


def _counts(block: Block) -> Floats:
    return np.ones(len(block.response)) if block.repeats is None else block.repeats


def _cell_keys(block: Block) -> Integers:
    mixture = np.random.default_rng(0).uniform(1, 2, block.design.width)
    sums = np.ascontiguousarray(by_row(block.predictor(mixture)))
    return sums.view(np.int64) >> 12  # equal sums may differ by an ulp


def _kind_keys(cell_keys: Integers, response: Floats) -> Integers:
    return scattered(cell_keys) + np.asarray(response + 0.0).view(np.int64)


class _Kinds(NamedTuple):
    """The cells' sizes, the distinct responses, and then entries for each response in a cell."""

    sizes: Floats
    outcomes: Floats
    cells: Integers
    codes: Integers
    classes: Integers
    counts: Floats


class Cells(NamedTuple):
    """The sets of rows that have the same predictors."""

    keys: Integers
    of_rows: Integers
    response: Floats
    counts: Floats
    """How many rows each row stands for."""
    levels: int
    """How many the design's factors have in all."""
    terms: Callable[[], Iterator[Floats]]
    """Yields for each term a number for each row, which tells the term's value there."""
    without_offset: "Cells | None" = None
    """The same rows in cells that ignore any offset.

    Only survivors share the full time at risk, so with it their cells are pure without any copying.
    """

    @classmethod
    def of(cls, sample: ModelFrame) -> "Cells":
        def task(block: Block) -> Floats:  # the keys have 52 bits, which a float holds
            blocks = [block] if block.offset is None else [block, block.changed(offset=None)]
            return np.column_stack([block.response, _counts(block), *map(_cell_keys, blocks)])

        response, counts, *each = counted_rows(sample).coarse().collect(task).T
        levels, cells = sum(len(x.levels or ()) for x in sample.spec.design.factors.values()), None
        for own in reversed(each):
            keys, of_rows = np.unique(own.astype(np.int64), return_inverse=True)
            cells = cls(
                keys, of_rows, response, counts, levels, partial(_term_values, sample), cells
            )
        assert cells
        return cells

    def originals(self, copies: Copies) -> Integers:
        """Number the distinct rows. Those of one kind are interchangeable, so take them in turn."""
        kinds = _kind_keys(self.keys[self.of_rows], self.response)
        before = pd.Series(self.counts).groupby(kinds).cumsum().to_numpy() - self.counts
        turns = np.floor(before / copies.of(kinds) + 1e-9).astype(np.int64)
        return np.asarray(pd.factorize(scattered(kinds) + turns)[0])

    def copies(self) -> Copies | None:
        if not (found := self._kinds()):
            return None
        _, outcomes, cells, codes, classes, counts = found
        if self._are_pure(found):
            is_mixed = (np.bincount(cells) > 1)[cells] & (len(outcomes) == 2)
            units = _own_units(counts, classes, is_mixed)
        else:
            units = _common_units(counts, classes)
        if (units <= 1).all():
            return None
        squares = counts * (outcomes[codes] - np.average(outcomes[codes], weights=counts)) ** 2
        each = float(np.average(units, weights=squares + 1e-300))
        keys = _kind_keys(self.keys[cells], outcomes[codes])
        return Copies(round((counts / units).sum()), each, np.sort(keys), units[np.argsort(keys)])

    def _kinds(self) -> _Kinds | None:
        """Return None where there are too few cells, or repeated ones, to judge by."""
        sizes = np.bincount(self.of_rows, self.counts).astype(float)
        if np.count_nonzero(sizes > 1) < FEWEST_REPEATED:
            return None
        outcomes, codes = np.unique(self.response, return_inverse=True)
        if 2 * len(outcomes) < len(sizes) < FEWEST_CELLS:
            return None
        kinds, of_rows = np.unique(self.of_rows * len(outcomes) + codes, return_inverse=True)
        cells, codes = np.divmod(kinds, len(outcomes))
        counts = np.bincount(of_rows, self.counts).astype(float)
        classes = codes if len(outcomes) == 2 else np.zeros(len(kinds), int)
        return _Kinds(sizes, outcomes, cells, codes, classes, counts)

    def _are_pure(self, kinds: _Kinds) -> bool:
        """Tell whether a cell's rows agree more often than distinct ones would."""
        sizes, outcomes, cells, codes, classes, counts = kinds
        is_tariff = np.median(sizes) > SMALL_CELL and len(sizes) <= CELLS_BY_LEVEL * self.levels
        if is_tariff or not _are_purer_than_chance(sizes, cells, codes, classes, counts):
            return False
        if len(outcomes) <= FEW_OUTCOMES and not self._are_purer_than_their_like(
            cells, codes, sizes
        ):
            return False
        if not (wider := self.without_offset):
            return True
        theirs = wider._kinds()
        return theirs is not None and wider._are_pure(theirs)

    def _are_purer_than_their_like(self, cells: Integers, codes: Integers, sizes: Floats) -> bool:
        firsts = np.unique(self.of_rows, return_index=True)[1]
        expected = expected_mixed((x[firsts] for x in self.terms()), cells, codes, sizes)
        if expected > expected_mixed((), cells, codes, sizes) * UNEXPLAINED:
            return True
        mixed = np.count_nonzero(np.bincount(cells) > 1)
        return bool(mixed <= OF_EXPECTED[1] * expected and pdtr(mixed, expected) < RARELY)


def _term_values(sample: ModelFrame) -> Iterator[Floats]:
    def task(coef: Floats, block: Block) -> Floats:
        return np.asarray(by_row(block.dot(coef))).round(9)

    rows, columns = sample.rows.coarse(), sample.spec.whole_layout.columns
    mixture = np.random.default_rng(0).uniform(1, 2, len(columns))
    for span in sample.spec.design.spans:
        yield rows.collect(partial(task, mixture * (span.start <= columns) * (columns < span.stop)))


def _are_purer_than_chance(
    sizes: Floats, cells: Integers, codes: Integers, classes: Integers, counts: Floats
) -> bool:
    """Take the cells' sizes. The others have an entry for each response that occurs in a cell."""
    # A group that never has the event would look copied beside the other rows. So those count only
    # if most of a class's cells repeat, as after oversampling, or if no cell is large.
    repeats = sizes[cells] > 1
    is_whole_class = (np.bincount(classes, repeats) > np.bincount(classes) / 2).any()
    shares = np.bincount(codes, counts * (is_whole_class | (sizes.max() <= SMALL_CELL) | repeats))
    shares = shares / shares.sum()
    surprise = -(counts[repeats] - 1).clip(0) @ np.log(shares[codes[repeats]])
    repeated, numbers = np.unique(sizes[sizes > 1], return_counts=True)
    expected = numbers @ (1 - (np.sort(shares)[-20:] ** repeated[:, None]).sum(axis=1))
    mixed = np.count_nonzero(np.bincount(cells) > 1)
    is_sparse = np.median(sizes) <= 2 or len(shares) > len(sizes) / 2
    return bool(surprise >= SURPRISE and mixed <= OF_EXPECTED[int(is_sparse)] * expected)


def _own_units(counts: Floats, classes: Integers, is_mixed: Flags) -> Floats:
    """Each kind of row is one original, unless many were alike before they were copied.

    Those, such as rows with nothing but gaps, have both responses, or far outnumber other copies.
    """
    units = counts.copy()
    for own in (classes == k for k in np.unique(classes)):
        repeated = counts[own & (counts > 1)]
        most = OUTNUMBERING * np.quantile(repeated, 0.95, method="lower") if len(repeated) else 1
        are_alike = own & (is_mixed | (counts > most))
        units[are_alike] = counts[are_alike].clip(max=np.median(counts[own]))
    return units


def _common_units(counts: Floats, classes: Integers) -> Floats:
    """Take the count of each kind of row. Those of a class may all be multiples of one number."""
    units = np.ones(len(counts))
    for own in (classes == k for k in np.unique(classes)):
        multiples = counts[own] / (unit := counts[own].min())
        is_usual = np.count_nonzero(multiples == 1) >= 2 * FEWEST_REPEATED
        units[own] = unit if is_usual and np.allclose(multiples, multiples.round(), 0, 1e-6) else 1
    # A class of just large cells shows no unit of its own, but may all be in the other's.
    multiples = counts[units == 1] / units.max()
    if len(multiples) >= 2 * FEWEST_REPEATED and np.allclose(multiples, multiples.round(), 0, 1e-6):
        units[:] = units.max()
    return units


def counted_rows(sample: ModelFrame) -> Rows:
    """Return the rows, in which a binary one's prior weight counts its repeats."""
    if sample.spec.precisions and is_binary(sample):
        return sample.rows.map(lambda block: block.changed(repeats=block.weights))
    return sample.rows


def is_binary(sample: ModelFrame) -> bool:
    def others(block: Block) -> int:
        return int(((block.response != 0) & (block.response != 1)).any())

    return sample.spec.likelihood.family.takes_trials and not sample.rows.coarse().run(others)
