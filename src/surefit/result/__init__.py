"""The objects that users get back."""

from surefit.result.estimate import Estimate
from surefit.result.fit import Fit

__all__ = ["Estimate", "Fit"]
