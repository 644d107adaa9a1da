"""Design matrices, and linear algebra on the small matrices that passes return."""

from surefit.linalg.cone import Cone
from surefit.linalg.dense_system import DenseSystem
from surefit.linalg.eliminated_system import EliminatedSystem
from surefit.linalg.matrix import Bordered, Gram
from surefit.linalg.nullspace import NOISE, NullSpace
from surefit.linalg.root import Root
from surefit.linalg.sweep import Sweep, sweep
from surefit.linalg.system import LinearSystem

__all__ = ["NOISE", "Cone", "LinearSystem", "NullSpace", "Root", "Sweep", "factorise", "sweep"]


def factorise(gram: Gram) -> LinearSystem | None:
    """Factor a symmetric matrix in the way that suits it. Return None unless it is definite."""
    return EliminatedSystem.of(gram) if isinstance(gram, Bordered) else DenseSystem.of(gram)
