"""The functions that users call."""

import itertools
import os
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from surefit import limits
from surefit.analysis.compare import compare as compare_studies
from surefit.data import ArrayTable, Table, as_table
from surefit.data.frames import has_categories
from surefit.data.sources import as_source, with_columns
from surefit.data.table import Names
from surefit.errors import DataError, FormulaError, SurefitError, choose, option, spell
from surefit.families import Family, Likelihood
from surefit.formula.design import Design
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.parser import Formula, parse
from surefit.formula.tokens import tokenize, written
from surefit.inference.covariance import KINDS, Cluster
from surefit.inference.estimate import estimate_mean
from surefit.model.penalised import train_penalised
from surefit.model.storage import read_model
from surefit.model.training import train
from surefit.passes.device import placed
from surefit.passes.intake import Specification, learn_sample
from surefit.passes.weights import FREQUENCY, PRIOR, SAMPLING, Frequency, Sampling
from surefit.present.result_table import ResultTable
from surefit.result import Estimate, Fit
from surefit.runners.progress import announce
from surefit.runners.threads import engine
from surefit.solve.elastic_net import ElasticNet
from surefit.solve.firth import Firth
from surefit.solve.gradient_descent import GradientDescent
from surefit.solve.newton import Newton

_UNNAMED = re.compile(r"|__index_level_\d+__")
"""An index, as CSV and Parquet files hold one, is no part of `.`."""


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
    likelihood = Likelihood.of(family, link)
    _check_options(likelihood, weights, cov, penalty, solver)
    net, solver = penalty if isinstance(penalty, ElasticNet) else None, solver or Newton()
    kind = PRIOR if cov == "model" else None
    if isinstance(weights, Sampling | Frequency):
        kind, weights = SAMPLING if isinstance(weights, Sampling) else FREQUENCY, weights.column
    groups = (cov.column, cov.strata) if isinstance(cov, Cluster) else (net and net.groups, None)
    extras = Extras(weights, offset, exposure, trials, *groups)
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula must be text such as "y ~ x", and not {type(formula).__name__}. It '
            "comes first, and the data second."
        )
    announce("Reading the data")
    data = as_source(data)
    table, place = placed(as_table(data), device)

    jobs = tuple(extras.given.values())
    parsed = _wide_formula(formula, table, jobs, bool(net)) or _parse(
        formula, Names(tuple(table.names), table.folds_case, table.hint), jobs
    )

    robust = cov not in (None, "model")
    asked = Specification(formula, parsed, extras, likelihood, kind, robust, bool(net))

    def attempt(trust_matrix: bool) -> Fit:
        sample = learn_sample(asked, table, place, trust_matrix)
        if net and isinstance(solver, Newton):
            return Fit(train_penalised(sample, net, solver.max_iterations), data)
        hc = cov if isinstance(cov, str) and robust else None
        return Fit(train(sample, isinstance(penalty, Firth), solver, hc), data)

    with engine():
        try:
            return attempt(trust_matrix=True)
        except SurefitError:
            if not (isinstance(table, ArrayTable) and table.unfinite_predictors()):
                raise
        return attempt(trust_matrix=False)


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


@lru_cache(maxsize=16)
def _parse(formula: str, names: Names, jobs: tuple[str, ...]) -> Formula:
    """Parse against a table's names. A loop of small fits would otherwise spend its time here."""

    def others(taken: list[str]) -> list[str]:
        used = {names.resolve(name) for name in (*taken, *jobs)}
        # A column is spelled as elsewhere in the formula, so that `. - AGE` takes out `age`.
        words = (
            token.text
            for token, following in itertools.pairwise(tokenize(formula))
            if token.kind in ("name", "quoted") and not following.is_operator("(", "=")
        )
        spelled = {found[0]: word for word in words if len(found := names.spellings(word)) == 1}
        rest = (name for name in names.names if name not in used and not _UNNAMED.fullmatch(name))
        return [spelled.get(name, name) for name in rest]

    parsed = parse(formula, others)
    for name in parsed.mentioned:
        names.resolve(name)
    return parsed
