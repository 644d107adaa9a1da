"""A positive definite matrix, such as X'WX, that has been factored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.linalg.root import Root


@dataclass(frozen=True)
class LinearSystem(ABC):
    """A factored information matrix. It is blind to the columns' units, and knows its accuracy."""

    root: Root
    """A root of the inverse."""
    amplification: float
    """The largest column norm of the unit-free root. Rounding errors grow by its square."""
    log_determinant: float

    def solve(self, vector: Floats) -> Floats:
        """Return the inverse times a vector."""
        return self.root.times(self.root.after(vector))

    def widened(self, columns: Integers, width: int) -> Self:
        """Return the system for vectors of this `width`, of which just the `columns` count."""
        dense = np.zeros((width, self.root.dense.shape[1]))
        dense[columns] = self.root.dense
        return replace(
            self, root=replace(self.root, dense=dense, positions=columns[self.root.positions])
        )

    def random_direction(self) -> Floats:
        """Return a fixed vector that has about one standard error in every direction."""
        return self.root.times(np.random.default_rng(0).uniform(1, 2, self.root.width))

    @staticmethod
    @abstractmethod
    def condition_number(root: Root, columns: Integers) -> float:
        """Return that of a design with unit columns, given such a root for its `columns`."""
