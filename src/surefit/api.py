"""The functions that users call."""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from surefit.analysis.compare import compare as compare_fits
from surefit.analysis.compare import compare_held_out
from surefit.analysis.crude import crude_fits
from surefit.analysis.scenarios import names_of
from surefit.covariances import Cluster
from surefit.engine.progress import announce, progress
from surefit.engine.threads import engine
from surefit.errors import DataError, FormulaError
from surefit.families import Family
from surefit.faults import FaultyColumns, refuse_faults
from surefit.fitting.pipeline import fit_prepared, fit_table
from surefit.fitting.request import check_options, requested
from surefit.fitting.segments import SegmentFits, fit_segments
from surefit.formula.tokens import written
from surefit.inference.estimate import estimate_mean
from surefit.io import ArrayTable, Table, as_table
from surefit.io.describe import describe_table
from surefit.io.frames import has_categories
from surefit.io.scan import Scan
from surefit.io.sources import as_source, with_columns
from surefit.likelihoods import likelihood_for
from surefit.model_frame.prepare import prepare
from surefit.model_frame.weights import Frequency, Sampling
from surefit.options import CovarianceName, FamilyName, LinkName
from surefit.penalties.elastic_net import ElasticNet
from surefit.penalties.firth import Firth
from surefit.results.estimate import Estimate
from surefit.results.fit import Fit
from surefit.results.fit_set import FitSet
from surefit.results.result_table import ResultTable
from surefit.results.saved.read import read_model
from surefit.results.side_by_side import Column, Style, side_by_side
from surefit.solvers.gradient_descent import GradientDescent
from surefit.solvers.newton import Newton
from surefit.suggestions import Call, with_every_fault


def fit(
    formula: str,
    data: Any,
    *,
    family: FamilyName | Family = "gaussian",
    link: LinkName | None = None,
    weights: str | Sampling | Frequency | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    trials: str | None = None,
    cov: CovarianceName | Cluster | None = None,
    penalty: Firth | ElasticNet | None = None,
    solver: Newton | GradientDescent | None = None,
    device: Any = None,
) -> Fit:
    """Fit a linear or generalized linear model by maximum likelihood.

    Args:
        formula: Such as `"y ~ x + log(z) + group"`.
        data: A path or pattern; a pandas, polars, Arrow or Dask frame; or a dict of columns.
        family: The response's distribution, by name or as a `Family`.
        link: The link's name. The default is R's.
        weights: The column of prior weights, or `Sampling(column)` or `Frequency(column)`.
        offset: A column that is added to the linear predictor.
        exposure: A column whose logarithm is added to the linear predictor.
        trials: The column of totals, where a binomial response counts successes.
        cov: `"HC0"` to `"HC3"`, or `Cluster(column)`, for robust standard errors.
            `"model"` insists on model-based ones, and so takes any bare weights as prior weights.
        penalty: `Firth()` or `ElasticNet(...)`.
        solver: `Newton(...)`, the default, or `GradientDescent(...)`.
        device: `"cuda"` or a `torch.device` to run in PyTorch there, or `"auto"`.

    Returns:
        The fitted model. Printing it shows the summary.

    Raises:
        FormulaError: The formula or an option makes no sense.
        DataError: The data cannot be read or does not suit the model.
        SeparationError: No finite estimate exists.
        ConvergenceError: No optimum was reached.

    Example:
        >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
        >>> fit.coef.round(3).to_dict()["party[T.Republican]"]
        5.447
        >>> fit.certificate.converged
        True
    """
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ x", and not {type(formula).__name__}. It '
            "comes first, and the data second."
        )
    options: dict[str, Any] = {"family": family, "link": link, "weights": weights, "offset": offset}
    options |= {"exposure": exposure, "trials": trials, "cov": cov, "penalty": penalty}
    options |= {"solver": solver, "device": device}
    check_options(likelihood_for(family, link), weights, cov, penalty, solver)
    announce("Reading the data")
    call = Call(formula, as_source(data), options)
    request, table = requested(call.formula, call.data, call.options)
    is_slow = isinstance(penalty, ElasticNet) and penalty.validates
    with engine(), progress() if is_slow else nullcontext():
        try:
            return Fit(fit_table(request, table), call.data)
        except FaultyColumns as error:
            if isinstance(data, Table):  # there is no formula of the user's to rewrite
                raise
            raise with_every_fault(error, call, request.model.formula, _rehearse) from None


def fit_by(by: str | Sequence[str], formula: str, data: Any, **options: Any) -> FitSet:
    """Fit one model for each segment of the rows.

    The levels, knots and bands are learned from all the rows, so that the coefficients line up. A
    segment that cannot be fitted is listed with its error, and does not stop the others.

    Args:
        by: The column, or several, whose values make the segments.
        formula: As for `fit`.
        data: As for `fit`.
        **options: Those of `fit`.

    Returns:
        The models, with `coef` and `se` as segments by coefficients.

    Example:
        >>> fits = surefit.fit_by("party", "income ~ age", "examples/anes96.csv")
        >>> fits.coef.shape
        (3, 2)
    """
    given = inspect.signature(fit).bind(formula, data, **options)
    given.apply_defaults()
    settings: dict[str, Any] = given.kwargs | {"by": names_of(by)}
    if not (settings["by"] and isinstance(formula, str)):
        raise FormulaError(
            'fit_by takes a column, a formula and the data: fit_by("g", "y ~ x", data).'
        )
    likelihood = likelihood_for(settings["family"], settings["link"])
    check_options(likelihood, *(settings[key] for key in ("weights", "cov", "penalty", "solver")))
    request, opened = requested(formula, data := as_source(data), settings)
    with engine(), progress():
        found = fit_segments(request, opened)
    assert found.fitter
    return FitSet(found, found.fitter.sample.spec, data)


def _rehearse(call: Call) -> None:
    """Check that a call works. The model itself is fitted only where that is quick."""
    announce("Looking for further problems")
    request, table = requested(call.formula, call.data, call.options)
    sample = prepare(request.model, table, request.device, trust_matrix=False)
    refuse_faults(sample.row_counts.mostly_missing(sample.spec.design.variables))
    is_small = sample.rows.height * sample.rows.width**2 < 2e9
    if is_small and request.penalty.has_standard_errors and isinstance(request.method, Newton):
        fit_prepared(sample, request, table)


def describe(data: Any) -> pd.DataFrame:
    """Show how each column is read, before any model is fitted.

    Args:
        data: Anything that `fit` takes.

    Returns:
        A row for each column, with its `type`, the number of `missing` values, the `lowest` and
        `highest` of numbers, the number of `levels` with the first few as `values`, and any
        `problem` that would stop it from being a predictor.

    Example:
        >>> import surefit
        >>> rows = {"rent": [900, None, 1250], "city": ["Bern", "Basel", "Bern"]}
        >>> surefit.describe(rows)[["type", "missing", "values"]]
                type  missing           values
        rent  number        1      900 to 1250
        city    text        0  'Basel', 'Bern'
    """
    with engine():
        frame = describe_table(as_table(data := as_source(data)))
    return ResultTable.of(frame, data.inputs if isinstance(data, Scan) else ())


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


def compare(*fits: Fit, test: Literal["chi2", "F"] | None = None, data: Any = None) -> ResultTable:
    """Compare models of the same rows by AIC and BIC, and test each against the one before it.

    Args:
        *fits: Two fits or more.
        test: `"chi2"` or `"F"`. The default is F where the dispersion is estimated.
        data: Held-out rows, on which the predictions are measured too. Loaded models may be given
            their training rows instead, which the tests need.

    Returns:
        A row for each model. Its test is NaN where neither model contains the other.

    Example:
        >>> small = surefit.fit("income ~ age", "examples/anes96.csv")
        >>> large = surefit.fit("income ~ age + education", "examples/anes96.csv")
        >>> surefit.compare(small, large)[["aic", "statistic"]].round(1)
                                     aic  statistic
        income ~ age              6053.0        NaN
        income ~ age + education  5919.2      145.6
    """
    if len(fits) < 2 or not all(isinstance(each, Fit) for each in fits):
        raise FormulaError("compare takes two fits or more, as in compare(small, large).")
    with engine():
        data = as_source(data)
        training, held_out = zip(*(each._training_and_held_out(data) for each in fits), strict=True)
        if any(rows is not None for rows in held_out):
            rows = [
                x if x is not None else y.whole for x, y in zip(held_out, training, strict=True)
            ]
            frame = compare_held_out([each._fitted for each in fits], training, rows, test)
        else:
            frame = compare_fits(training, test)
    frame.attrs["corner"] = "Model"
    return ResultTable.of(frame, [path for each in fits for path in each._inputs(data)])


def table(
    *fits: Fit,
    style: Literal["journal", "economics"] = "journal",
    names: Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    crude: bool = False,
    exponentiate: bool | None = None,
    level: float = 0.95,
    data: Any = None,
) -> ResultTable:
    """Set some models side by side, ready for a paper.

    Args:
        *fits: One fit or more.
        style: `"journal"` gives each estimate with its interval and p-value. `"economics"` sets it
            over its standard error, with stars.
        names: The columns' headings.
        keep: The coefficients, terms or variables to show, in order. By default, all of them.
        drop: Those to leave out.
        labels: Other words for some variables, terms or coefficients.
        digits: The decimals. By default, enough to show the errors.
        crude: Whether to add, before the others, each of the last model's variables fitted alone.
        exponentiate: Whether to give ratios. By default a journal's table does, where it can.
        level: The coverage of the intervals.
        data: The training rows, which a loaded model needs for `crude`.

    Returns:
        A table of texts, which prints as it is, and has `save` and the other exports.

    Example:
        >>> fit = surefit.fit("vote ~ age + party", "examples/anes96.csv", family="binomial")
        >>> surefit.table(fit, crude=True).save("table.docx")
    """
    if not (fits and all(isinstance(each, Fit) for each in fits)):
        raise FormulaError("table takes one fit or more, as in table(small, large).")
    if names is None:
        pattern = "Model {}" if style == "journal" else "({})"
        names = (
            ["Adjusted"]
            if crude and len(fits) == 1
            else [pattern.format(k + 1) for k in range(len(fits))]
        )
    if isinstance(names, str) or len(names) != len(fits):
        raise FormulaError(f"Give a list with one name for each of the {len(fits)} models.")
    kept = None if keep is None else names_of(keep)
    chosen = Style(style, kept, names_of(drop), labels or {}, digits, level, exponentiate)
    with engine():
        columns = [
            Column(str(name), [x._fitted], chosen) for name, x in zip(names, fits, strict=True)
        ]
        if crude:
            last, data = fits[-1], as_source(data)
            last._with_data(data)  # the rows must not have changed
            if alone := list(crude_fits(last._fitted, last._table(data))):
                columns.insert(0, Column("Crude", alone, chosen, is_crude=True))
        frame = side_by_side(columns, chosen)
    return ResultTable.of(frame, [path for each in fits for path in each._inputs(data)])


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `Fit.save` wrote. The file is checked, and nothing in it is run.

    Args:
        path: The JSON file.

    Returns:
        The `Fit`, or the `FitSet` if a set was saved, without its training rows.

    Example:
        >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
        >>> fit.save("model.json")
        >>> surefit.load("model.json").formula
        'income ~ age + education'
    """
    with np.errstate(all="ignore"):
        found, file = read_model(path), os.path.abspath(os.path.expanduser(path))
    if isinstance(found, SegmentFits):
        return FitSet(
            found, replace(next(iter(found.fits.values())).model.spec, segment={}), file=file
        )
    return Fit(found, model_file=file)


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


def _table_of_predictors(X: Any) -> Table:
    names = getattr(X, "column_names", getattr(X, "columns", None))
    named = names is not None and all(isinstance(name, str) for name in names)
    if not named and has_categories(X):
        return as_table(X.set_axis(range(X.shape[1]), axis=1))
    return as_table(X) if named else ArrayTable(X)
