"""A model of several classes as a logistic one, of each row's class against each of its rivals.

The classes are separated exactly when that logistic model is, with the row's own class winning
every time. So that model is what the search for a separation works on.
"""

import numpy as np

from surefit.arrays import Integers, Selection, to_numpy
from surefit.engine.rows import Block, HeldRows, block_rows_for
from surefit.likelihoods import ClassLikelihood
from surefit.linalg.matrix import Dense, Parallel, Stacked


def pairwise_logit(rows: HeldRows, likelihood: ClassLikelihood) -> HeldRows:
    """Return a row for each row and rival, whose predictor is the contrast between the two."""
    contrasts, width = likelihood.contrasts(), rows.width
    rivals = contrasts.shape[1]
    height = rows.height * rivals

    def fetch(selection: Selection) -> Block:
        chosen: Integers
        if isinstance(selection, slice):
            chosen = np.arange(*selection.indices(height))
        else:
            chosen = selection

        def build() -> Dense:
            block = rows.take(chosen // rivals).whole()
            assert isinstance(block.design, Stacked | Parallel)
            base, layout = block.design.base, block.design.layout
            x = to_numpy(base.dot(np.eye(base.width)))
            own = contrasts[to_numpy(block.response).astype(int), chosen % rivals]
            return Dense(x[:, layout.columns] * (own @ layout.signs))

        return Block(build, np.ones(len(chosen)))

    return HeldRows(fetch, height, width, width, block_rows_for(height, width, width))
