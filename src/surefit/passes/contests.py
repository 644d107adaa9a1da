"""A multinomial model's rows as contests, of each row's class against each of the others.

The classes are separated exactly when a logistic model is in which the row's own class wins every
contest. So that model is what the search for a separation works on.
"""

import numpy as np

from surefit.arrays import Integers, Selection, to_numpy
from surefit.matrix import Dense, Stacked
from surefit.passes.rows import Block, HeldRows, block_rows_for


def rivals(own: Integers, numbers: Integers) -> Integers:
    """Return the class that has each number among those other than `own`."""
    return numbers + (numbers >= own)


def contests(rows: HeldRows, lines: int) -> HeldRows:
    """Return `lines` rows for each row, whose linear predictor is the winner's less the loser's."""
    height, width = rows.height * lines, rows.width

    def fetch(selection: Selection) -> Block:
        chosen = (
            np.arange(*selection.indices(height)) if isinstance(selection, slice) else selection
        )

        def build() -> Dense:
            block, each = rows.take(chosen // lines).whole(), np.arange(len(chosen))
            assert isinstance(block.design, Stacked)
            x = to_numpy(block.design.base.dot(np.eye(width // lines)))
            own, values = (
                to_numpy(block.response).astype(int),
                np.zeros((len(x), lines + 1, x.shape[1])),
            )
            values[each, own], values[each, rivals(own, chosen % lines)] = x, -x
            return Dense(values[:, 1:].reshape(len(x), width))

        return Block(build, np.ones(len(chosen)))

    return HeldRows(fetch, height, width, width, block_rows_for(height, width, width))
