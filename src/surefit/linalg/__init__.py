"""Linear algebra on the small matrices that passes return."""

from surefit.linalg.cholesky import Cholesky, largest_singular_value
from surefit.linalg.cone import Cone
from surefit.linalg.nullspace import NOISE, NullSpace
from surefit.linalg.sweep import Sweep, sweep

__all__ = ["NOISE", "Cholesky", "Cone", "NullSpace", "Sweep", "largest_singular_value", "sweep"]
