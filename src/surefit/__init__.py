"""Linear, logistic and generalized linear models: the exact answer, or an error that says why."""

import importlib
from typing import TYPE_CHECKING, Any

from surefit.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    SeparationError,
    SurefitError,
)

if TYPE_CHECKING:
    from surefit.api import compare, describe, estimate, fit, fit_arrays, load
    from surefit.arrays import namespace
    from surefit.families import (
        Binomial,
        Family,
        Gamma,
        Gaussian,
        InverseGaussian,
        Multinomial,
        NegativeBinomial,
        Poisson,
        Quasibinomial,
        Quasipoisson,
        Tweedie,
    )
    from surefit.inference.covariance import Cluster
    from surefit.io.scan import scan
    from surefit.passes.weights import Frequency, Sampling
    from surefit.result import Estimate, Fit
    from surefit.solve.certificate import Certificate
    from surefit.solve.elastic_net import ElasticNet
    from surefit.solve.firth import Firth
    from surefit.solve.gradient_descent import GradientDescent
    from surefit.solve.newton import Newton

__version__ = "0.1.0"

__all__ = [
    "Binomial",
    "Certificate",
    "Cluster",
    "ConvergenceError",
    "DataError",
    "ElasticNet",
    "Estimate",
    "Family",
    "Firth",
    "Fit",
    "FormulaError",
    "Frequency",
    "Gamma",
    "Gaussian",
    "GradientDescent",
    "InverseGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Newton",
    "Poisson",
    "Quasibinomial",
    "Quasipoisson",
    "Sampling",
    "SeparationError",
    "SurefitError",
    "Tweedie",
    "compare",
    "describe",
    "estimate",
    "fit",
    "fit_arrays",
    "load",
    "namespace",
    "scan",
]

# Loaded on first use, so that `surefit --help` need not wait for pandas and SciPy.
_HOMES = ("arrays", "families", "api", "io.scan", "solve.certificate")


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"surefit.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'surefit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
