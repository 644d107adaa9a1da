"""Fitting arrays: a matrix of predictors, or a single sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from surefit.api.fitting import fit
from surefit.covariances import Cluster
from surefit.errors import DataError
from surefit.families import Family
from surefit.formula.tokens import written
from surefit.inference.estimate import estimate_mean
from surefit.io import ArrayTable, Table, as_table
from surefit.io.frames import has_categories
from surefit.io.sources import with_columns
from surefit.likelihoods import likelihood_for
from surefit.model_frame.weights import Frequency, Sampling
from surefit.options import CovarianceName, FamilyName, LinkName
from surefit.penalties.elastic_net import ElasticNet
from surefit.penalties.firth import Firth
from surefit.results.estimate import Estimate
from surefit.results.fit import Fit
from surefit.solvers.gradient_descent import GradientDescent
from surefit.solvers.newton import Newton


def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    family: FamilyName | Family = "gaussian",
    link: LinkName | None = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    cov: CovarianceName | Cluster | None = None,
    penalty: Firth | ElasticNet | None = None,
    solver: Newton | GradientDescent | None = None,
    device: Any = None,
) -> Fit:
    """Fit `y` on the columns of a matrix, which is not copied.

    Args:
        X: An array, a sparse matrix, a tensor or a frame. Its columns are named x1, x2, ..., unless
            it is a frame with names of its own.
        y: The response, with one value for each row.
        intercept: Whether to add a constant column.
        family: As for `fit`.
        link: As for `fit`.
        weights: An array of prior weights, or `Sampling(array)` or `Frequency(array)`.
        offset: An array that is added to the linear predictor.
        exposure: An array whose logarithm is added to the linear predictor.
        trials: An array of totals, where a binomial response counts successes.
        cov: As for `fit`, with arrays of labels in a `Cluster`.
        penalty: As for `fit`.
        solver: As for `fit`.
        device: As for `fit`.

    Returns:
        The fitted model.

    Example:
        >>> surefit.fit_arrays([[0.0], [1.0], [2.0], [3.0]], [1, 3, 4, 8]).coef.round(2).to_dict()
        {'Intercept': 0.7, 'x1': 2.2}
    """
    table = _table_of_predictors(X)
    if not table.names and not intercept:
        raise DataError("X has no columns and there is no intercept, so nothing can be fitted.")
    added: dict[str, Any] = {}

    def column(job: str, values: Any) -> Any:
        """Give an array a name that X lacks. Text is already the name of a column of X."""
        if isinstance(values, str | None) and job != "y":
            return values
        name = f"({job})" if table.has(job) else job
        added[name] = values
        return name

    response = written(column("y", y))
    offset = column("offset", offset)
    exposure = column("exposure", exposure)
    trials = column("trials", trials)
    if isinstance(weights, Sampling | Frequency):
        weights = replace(weights, column=column("weights", weights.column))
    else:
        weights = column("weights", weights)
    if isinstance(cov, Cluster):
        cov = cov.with_names(column)
    if isinstance(penalty, ElasticNet):
        penalty = replace(penalty, groups=column("groups", penalty.groups))
        if penalty.has_own_folds:
            penalty = replace(penalty, folds=column("folds", penalty.folds))
    return fit(
        f"{response} ~ ." if intercept else f"{response} ~ 0 + .",
        with_columns(table, added),
        family=family,
        link=link,
        weights=weights,
        offset=offset,
        exposure=exposure,
        trials=trials,
        cov=cov,
        penalty=penalty,
        solver=solver,
        device=device,
    )


def _table_of_predictors(X: Any) -> Table:
    names = getattr(X, "column_names", getattr(X, "columns", None))
    named = names is not None and all(isinstance(name, str) for name in names)
    if not named and has_categories(X):
        return as_table(X.set_axis(range(X.shape[1]), axis=1))
    return as_table(X) if named else ArrayTable(X)


def estimate(sample: Any, family: FamilyName | Family, trials: Any = None) -> Estimate:
    """Estimate the mean of one distribution by maximum likelihood.

    Args:
        sample: The observed values, or a single one.
        family: Their distribution.
        trials: For the binomial family, the totals of which `sample` counts the successes. The mean
            is then the probability of success.

    Returns:
        The estimate, with its standard error and intervals.

    Example:
        >>> surefit.estimate(7, "binomial", trials=10).mean
        0.7
    """
    with np.errstate(all="ignore"):
        return Estimate(**vars(estimate_mean(sample, likelihood_for(family).family, trials)))
