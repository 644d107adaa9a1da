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
    from surefit.api import (
        compare,
        correlations,
        describe,
        estimate,
        fit,
        fit_arrays,
        fit_by,
        impute,
        kaplan_meier,
        load,
        pool,
        summarize,
        table,
    )
    from surefit.arrays import namespace
    from surefit.covariances import Cluster, DriscollKraay, NeweyWest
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
    from surefit.io.scan import scan
    from surefit.likelihoods.ordinal import Ordinal
    from surefit.model_frame.weights import Frequency, Sampling
    from surefit.penalties.elastic_net import ElasticNet
    from surefit.penalties.firth import Firth
    from surefit.results.estimate import Estimate
    from surefit.results.fit import Fit
    from surefit.results.fit_set import FitSet
    from surefit.results.imputed import Imputed
    from surefit.results.kaplan_meier import KaplanMeier
    from surefit.results.premium import Premium
    from surefit.solvers.certificate import Certificate
    from surefit.solvers.gradient_descent import GradientDescent
    from surefit.solvers.newton import Newton

__version__ = "0.2.0"

__all__ = [
    "Binomial",
    "Certificate",
    "Cluster",
    "ConvergenceError",
    "DataError",
    "DriscollKraay",
    "ElasticNet",
    "Estimate",
    "Family",
    "Firth",
    "Fit",
    "FitSet",
    "FormulaError",
    "Frequency",
    "Gamma",
    "Gaussian",
    "GradientDescent",
    "Imputed",
    "InverseGaussian",
    "KaplanMeier",
    "Multinomial",
    "NegativeBinomial",
    "NeweyWest",
    "Newton",
    "Ordinal",
    "Poisson",
    "Premium",
    "Quasibinomial",
    "Quasipoisson",
    "Sampling",
    "SeparationError",
    "SurefitError",
    "Tweedie",
    "compare",
    "correlations",
    "describe",
    "estimate",
    "fit",
    "fit_arrays",
    "fit_by",
    "impute",
    "kaplan_meier",
    "load",
    "namespace",
    "pool",
    "scan",
    "summarize",
    "table",
]

# Loaded on first use, so that `surefit --help` need not wait for pandas and SciPy.
_HOMES = ("arrays", "families", "api", "io.scan", "solvers.certificate", "likelihoods")


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"surefit.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'surefit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
