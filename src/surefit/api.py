"""The functions that users call."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from surefit import limits
from surefit.analysis.compare import compare as compare_studies
from surefit.arrays import Torch
from surefit.errors import DataError, FormulaError, SurefitError, choose, option, spell
from surefit.families import Family, Likelihood
from surefit.faults import FaultyColumns, refuse_faults
from surefit.formula.design import Design
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.names import parse_for
from surefit.formula.parser import Formula
from surefit.formula.tokens import written
from surefit.inference.covariance import KINDS, Cluster
from surefit.inference.estimate import estimate_mean
from surefit.io import ArrayTable, Table, as_table
from surefit.io.describe import describe_table
from surefit.io.frames import has_categories
from surefit.io.scan import Scan
from surefit.io.sources import as_source, with_columns
from surefit.io.table import Names
from surefit.model.fitted import Fitted
from surefit.model.penalised import train_penalised
from surefit.model.storage import read_model
from surefit.model.training import train
from surefit.passes.device import placed
from surefit.passes.intake import Specification, learn_sample
from surefit.passes.sample import Sample
from surefit.passes.weights import FREQUENCY, PRIOR, SAMPLING, Frequency, Sampling
from surefit.present.result_table import ResultTable
from surefit.result import Estimate, Fit
from surefit.runners.progress import announce
from surefit.runners.threads import engine
from surefit.solve.elastic_net import ElasticNet
from surefit.solve.firth import Firth
from surefit.solve.gradient_descent import GradientDescent
from surefit.solve.newton import Newton
from surefit.suggestions import Call, with_every_fault


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    weights: str | Sampling | Frequency | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    trials: str | None = None,
    cov: str | Cluster | None = None,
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

    Raises:
        FormulaError: The formula or an option makes no sense.
        DataError: The data cannot be read or does not suit the model.
        SeparationError: No finite estimate exists.
        ConvergenceError: No optimum was reached.
    """
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ x", and not {type(formula).__name__}. It '
            "comes first, and the data second."
        )
    options: dict[str, Any] = {"family": family, "link": link, "weights": weights, "offset": offset}
    options |= {"exposure": exposure, "trials": trials, "cov": cov, "penalty": penalty}
    options |= {"solver": solver, "device": device}
    _check_options(Likelihood.of(family, link), weights, cov, penalty, solver)
    announce("Reading the data")
    call = Call(formula, as_source(data), options)
    asked, table, place = _specified(call)
    with engine():
        try:
            return Fit(_fitted(call, asked, table, place), call.data)
        except FaultyColumns as error:
            if isinstance(data, Table):  # there is no formula of the user's to rewrite
                raise
            raise with_every_fault(error, call, asked.formula, _rehearse) from None


def _specified(call: Call) -> tuple[Specification, Table, Torch | None]:
    """Open the data, and parse the formula against its names."""
    given = call.options
    weights, cov, penalty = given["weights"], given["cov"], given["penalty"]
    net, kind = isinstance(penalty, ElasticNet), PRIOR if cov == "model" else None
    if isinstance(weights, Sampling | Frequency):
        kind, weights = SAMPLING if isinstance(weights, Sampling) else FREQUENCY, weights.column
    groups = (
        (cov.column, cov.strata)
        if isinstance(cov, Cluster)
        else (penalty.groups if net else None, None)
    )
    extras = Extras(weights, given["offset"], given["exposure"], given["trials"], *groups)
    table, place = placed(as_table(call.data), given["device"])
    jobs = tuple(extras.given.values())
    names = Names(tuple(table.names), table.folds_case, table.hint, tuple(table.index_names))
    parsed = _wide_formula(call.formula, table, jobs, net) or parse_for(call.formula, names, jobs)
    likelihood, robust = Likelihood.of(given["family"], given["link"]), cov not in (None, "model")
    return Specification(call.formula, parsed, extras, likelihood, kind, robust, net), table, place


def _fitted(call: Call, asked: Specification, table: Table, place: Torch | None) -> Fitted:
    try:
        return _trained(call, learn_sample(asked, table, place, trust_matrix=True))
    except SurefitError:
        if not (isinstance(table, ArrayTable) and table.unfinite_predictors()):
            raise
    return _trained(call, learn_sample(asked, table, place, trust_matrix=False))


def _trained(call: Call, sample: Sample) -> Fitted:
    cov, penalty, solver = (
        call.options["cov"],
        call.options["penalty"],
        call.options["solver"] or Newton(),
    )
    if isinstance(penalty, ElasticNet):
        return train_penalised(sample, penalty, solver.max_iterations)
    return train(sample, isinstance(penalty, Firth), solver, cov if cov in KINDS else None)


def _rehearse(call: Call) -> None:
    """Check that a call works. The model itself is fitted only where that is quick."""
    announce("Looking for further problems")
    asked, table, place = _specified(call)
    sample = learn_sample(asked, table, place, trust_matrix=False)
    refuse_faults(sample.census.mostly_missing(sample.recipe.design.variables))
    is_quick = sample.rows.height * sample.rows.width**2 < 2e9
    if is_quick and not (asked.penalised or isinstance(call.options["solver"], GradientDescent)):
        _trained(call, sample)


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
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    **options: Any,
) -> Fit:
    """Fit `y` on the columns of `X`, an array, sparse matrix or tensor, which is not copied.

    The columns are named x1, x2, ..., unless `X` is a frame with names of its own. `weights`,
    `offset`, `exposure` and `trials` are arrays. The other options are those of `fit`.
    """
    wrapper = type(weights) if isinstance(weights, Sampling | Frequency) else None
    jobs = {"offset": offset, "exposure": exposure, "trials": trials}
    jobs["weights"] = weights.column if wrapper else weights
    if isinstance(cov := options.get("cov"), Cluster):
        jobs |= {"cluster": cov.column, "strata": cov.strata}
    if isinstance(net := options.get("penalty"), ElasticNet):
        jobs["groups"] = net.groups
    # A name, and not an array, refers to a column of X.
    columns = {"y": y} | {job: x for job, x in jobs.items() if not isinstance(x, str | None)}
    table = _table_of_predictors(X)
    # A frame may have a column called "y" or "weights" among its predictors.
    names = {job: job if not table.has(job) else f"({job})" for job in columns}
    if not table.names and not intercept:
        raise DataError("X has no columns and there is no intercept, so nothing can be fitted.")
    table = with_columns(table, {names[job]: values for job, values in columns.items()})
    formula = f"{written(names.pop('y'))} ~ {'' if intercept else '0 + '}."
    jobs |= names
    if isinstance(cov, Cluster):
        options["cov"] = Cluster(jobs.pop("cluster"), strata=jobs.pop("strata"))
    if isinstance(net, ElasticNet):
        options["penalty"] = replace(net, groups=jobs.pop("groups"))
    if wrapper:
        jobs["weights"] = wrapper(jobs["weights"])
    options |= jobs
    return fit(formula, table, **options)


def compare(*fits: Fit, test: str | None = None, data: Any = None) -> pd.DataFrame:
    """Compare models of the same rows by AIC and BIC, and test each against the one before it.

    The test is NaN where neither model contains the other. `test` is `"chi2"` or `"F"`; by default
    F where the dispersion is estimated. `data` is for models that were loaded.
    """
    if len(fits) < 2 or not all(isinstance(each, Fit) for each in fits):
        raise FormulaError("compare takes two fits or more, as in compare(small, large).")
    with engine():
        data = as_source(data)
        table = compare_studies([each._study(data) for each in fits], test)
    return ResultTable.of(table, [path for each in fits for path in each._inputs(data)])


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. The file is checked, and nothing in it is run."""
    with np.errstate(all="ignore"):
        return Fit(read_model(path), model_file=os.path.abspath(os.path.expanduser(path)))


def estimate(sample: Any, family: str | Family, trials: Any = None) -> Estimate:
    """Estimate the mean of one distribution by maximum likelihood.

    For the binomial family, `trials` makes `sample` counts of successes, and the mean is the
    probability of success.
    """
    with np.errstate(all="ignore"):
        return Estimate(**vars(estimate_mean(sample, Likelihood.of(family).family, trials)))


def _table_of_predictors(X: Any) -> Table:
    names = getattr(X, "column_names", getattr(X, "columns", None))
    named = names is not None and all(isinstance(name, str) for name in names)
    if not named and has_categories(X):
        return as_table(X.set_axis(range(X.shape[1]), axis=1))
    return as_table(X) if named else ArrayTable(X)


def _check_options(
    likelihood: Likelihood, weights: Any, cov: Any, penalty: Any, solver: Any
) -> None:
    if isinstance(cov, str) and cov.lower().startswith("cluster"):
        how = spell("cov=surefit.Cluster(column)", "--cluster COLUMN")
        raise FormulaError(f"To cluster, name the column: {how}.")
    if not isinstance(cov, Cluster | None):
        choose("covariance", cov, [*KINDS, "model"])
    if isinstance(weights, Sampling | Frequency) and weights.column is None:
        raise FormulaError(f"{type(weights).__name__} needs a column.")
    if cov == "model" and isinstance(weights, Sampling):
        raise FormulaError(
            f"Model-based errors do not hold with sampling weights. Drop {option('cov', 'model')}."
        )
    _check_type("penalty", penalty, Firth, ElasticNet)
    _check_type("solver", solver, Newton, GradientDescent)
    if isinstance(penalty, Firth):
        penalty.check(likelihood)
    if penalty and cov not in (None, "model"):
        raise FormulaError("Robust standard errors are not defined for a fit with a penalty.")
    if penalty and isinstance(solver, GradientDescent):
        raise FormulaError("A penalty needs the Hessian, so it takes the Newton solver.")


def _wide_formula(
    text: str, table: Table, jobs: tuple[str, ...], penalised: bool
) -> Formula | None:
    """Stand in for the parser where a matrix has more columns than a formula may have terms."""
    if not isinstance(table, ArrayTable) or len(table.predictors) < limits.COLUMNS:
        return None
    if len(table.predictors) > limits.MATRIX_COLUMNS or not penalised:
        raise DataError(
            f"X has {len(table.predictors):,} columns. The limit is {limits.COLUMNS:,} with the "
            f"intercept, or {limits.MATRIX_COLUMNS:,} with penalty=surefit.ElasticNet()."
        )
    if text not in ("y ~ .", "y ~ 0 + .") or set(table.columns) != {"y", *jobs}:
        return None
    design = Design.of_columns(tuple(table.predictors), intercept=text == "y ~ .")
    factors = {name: factor.expression for name, factor in design.factors.items()}
    return Formula(column_expression("y"), design.terms, factors, [], [])


def _check_type(name: str, value: object, *kinds: type) -> None:
    if value is not None and not isinstance(value, kinds):
        choices = " or ".join(f"surefit.{kind.__name__}()" for kind in kinds)
        raise FormulaError(f"{name}= takes {choices}, and not {value!r}.")
