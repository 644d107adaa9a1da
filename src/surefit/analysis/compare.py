"""Comparing models of the same rows."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from surefit.analysis.anova import COLUMNS, default_test, deviance_test
from surefit.analysis.compare_penalised import compare_penalised
from surefit.analysis.evaluation import evaluate
from surefit.analysis.fit_with_data import FitWithData, prior_weights, require_likelihood
from surefit.analysis.nesting import adds_theta, boundary_test, is_nested, kind_of
from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, choose, listing
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame

_NO_TEST = math.nan, math.nan, math.nan


def compare(analysed: Sequence[FitWithData], test: str | None) -> pd.DataFrame:
    """Test each model against the one before it, where one of the two contains the other."""
    fits = [with_data.fitted for with_data in analysed]
    for fitted in (each for each in fits if not each.model.components):
        require_likelihood(fitted, "A comparison", "Use wald_test on the larger model.")
        if not fitted.penalty.is_comparable:
            raise FormulaError(
                f"Under {fitted.penalty.title}, each fit has an objective of its own, so they do "
                "not compare. Use anova."
            )
    for number, with_data in enumerate(analysed[1:], 2):
        _require_same_rows(analysed[0], with_data, number)
    if any(fitted.model.components for fitted in fits):
        return compare_penalised(analysed, test)
    tests = [_NO_TEST]
    tests += [_test_pair(pair, fits, test) for pair in itertools.pairwise(analysed)]
    names = ["df_resid", "deviance", "loglik", "aic", "bic"]
    rows = []
    for fitted, result in zip(fits, tests, strict=True):
        rows.append([*(getattr(fitted.statistics, name) for name in names), *result])
    return pd.DataFrame(rows, [fitted.model.spec.formula for fitted in fits], names + COLUMNS)


def _test_pair(
    pair: Sequence[FitWithData], fits: Sequence[Fitted], test: str | None
) -> tuple[float, float, float]:
    """Test the smaller of two models against the larger. The dispersion is the largest fit's."""
    small, large = sorted(pair, key=lambda x: _size(x.fitted) + bool(x.fitted.statistics.theta_se))
    fewer, more = small.fitted.statistics, large.fitted.statistics
    if adds_theta(small.fitted, large.fitted):
        result = boundary_test(fewer, more)
    else:
        largest = max((each for each in fits if kind_of(each) == kind_of(large.fitted)), key=_size)
        chosen = choose("test", default_test(largest) if test is None else test, ["chi2", "F"])
        gain = 2 * (more.loglik - fewer.loglik) if more.theta_se else fewer.deviance - more.deviance
        result = deviance_test(gain, _size(large.fitted) - _size(small.fitted), chosen, largest)
    return result if is_nested(small, large) else _NO_TEST


def compare_held_out(
    fits: Sequence[Fitted],
    training: Sequence[FitWithData | None],
    held_out: Sequence[ModelFrame],
    test: str | None,
) -> pd.DataFrame:
    """Measure the predictions on the rows that every model can read, and test those that can be."""
    common = functools.reduce(np.intersect1d, (rows.positions for rows in held_out))
    held_out = [rows.where(np.isin(rows.positions, common)) for rows in held_out]
    scores = [evaluate(x.model, rows, "nan") for x, rows in zip(fits, held_out, strict=True)]
    sizes = {score.nobs for score in scores}
    if len(sizes) > 1:
        raise DataError(
            f"The models can score different numbers of these rows ({listing(sorted(sizes))}), so "
            "their measures do not compare. Drop the rows with gaps or new levels."
        )
    table = pd.DataFrame(index=[x.model.spec.formula for x in fits])
    analysed = [each for each in training if each]
    is_plain = all(x.penalty.is_comparable and not x.model.covariance.is_robust for x in fits)
    if is_plain and len(analysed) == len(fits):
        table = compare(analysed, test)
    for name in "nobs", "deviance", "rmse", "log_loss", "auc":
        values = [getattr(score, name) for score in scores]
        if None not in values:
            table[f"held_out_{name}"] = values
    families = [fitted.model.spec.likelihood.family for fitted in fits]
    if len({(family.name, str(family.parameters)) for family in families}) > 1:
        table["held_out_deviance"] = math.nan  # each family's deviance is on a scale of its own
    return table


def _size(fitted: Fitted) -> int:
    effects = fitted.model.absorbed
    return len(fitted.model.identified) + (effects.summary.rank if effects else 0)


def _require_same_rows(first: FitWithData, other: FitWithData, number: int) -> None:
    """Refuse a model whose likelihood does not compare with the first's. `number` is its place."""

    def response(sample: ModelFrame) -> Floats:
        return sample.rows.collect(lambda block: block.response)

    a, b = first.whole, other.whole
    is_same_table = a.row_counts.height == b.row_counts.height
    if a.rows.height != b.rows.height or (is_same_table and (a.positions != b.positions).any()):
        lacking = a.row_counts.missing | b.row_counts.missing
        advice = ""
        if lacking:
            advice += " Drop the rows that lack a value for any of the models, and fit again."
        if first.fitted.model.absorbed or other.fitted.model.absorbed:
            advice += " Absorbed effects set aside the groups that have one row or no events."
        raise DataError(
            f"Models 1 and {number} were fitted to different rows "
            f"({a.rows.height:,} and {b.rows.height:,}).{advice}",
            lacking,
        )
    has_same_values = (
        a.nobs == b.nobs
        and np.allclose(response(a), response(b), 1e-12, 0)
        and np.allclose(prior_weights(a.rows), prior_weights(b.rows), 1e-12, 0)
    )
    if not has_same_values:
        raise DataError(
            f"Models 1 and {number} were fitted to different rows, responses or weights, so their "
            "likelihoods do not compare."
        )
    if a.spec.likelihood.family.discrete != b.spec.likelihood.family.discrete:
        raise DataError(
            f"Of models 1 and {number}, one is of counts and one is not, so they do not compare."
        )
