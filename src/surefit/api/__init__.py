"""The functions that users call, and the classes that they take and return.

`surefit/__init__.py` looks its names up here when they are first used.
"""

from surefit.api.arrays import estimate, fit_arrays
from surefit.api.comparing import compare, table
from surefit.api.describing import correlations, summarize
from surefit.api.fitting import fit, fit_by
from surefit.api.imputing import impute, pool
from surefit.api.reading import describe, load
from surefit.api.survival import kaplan_meier
from surefit.covariances import Cluster, DriscollKraay, NeweyWest
from surefit.model_frame.weights import Frequency, Sampling
from surefit.penalties.elastic_net import ElasticNet
from surefit.penalties.firth import Firth
from surefit.results.estimate import Estimate
from surefit.results.fit import Fit
from surefit.results.fit_set import FitSet
from surefit.results.imputed import Imputed
from surefit.results.kaplan_meier import KaplanMeier
from surefit.results.premium import Premium
from surefit.solvers.gradient_descent import GradientDescent
from surefit.solvers.newton import Newton

__all__ = [
    "Cluster",
    "DriscollKraay",
    "ElasticNet",
    "Estimate",
    "Firth",
    "Fit",
    "FitSet",
    "Frequency",
    "GradientDescent",
    "Imputed",
    "KaplanMeier",
    "NeweyWest",
    "Newton",
    "Premium",
    "Sampling",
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
    "pool",
    "summarize",
    "table",
]
