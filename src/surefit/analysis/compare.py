"""Comparing models of the same rows."""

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
    tests = [(math.nan,) * 3]
    for pair in itertools.pairwise(analysed):
        small, large = sorted(
            pair, key=lambda x: _size(x.fitted) + bool(x.fitted.statistics.theta_se)
        )
        if adds_theta(small.fitted, large.fitted):
            result = boundary_test(small.fitted.statistics, large.fitted.statistics)
            tests.append(result if is_nested(small, large) else tests[0])
            continue
        kin = [f for f in fits if kind_of(f) == kind_of(large.fitted)]
        largest = max(kin, key=_size)
        chosen = choose("test", default_test(largest) if test is None else test, ["chi2", "F"])
        fewer, more = small.fitted.statistics, large.fitted.statistics
        result = deviance_test(
            2 * (more.loglik - fewer.loglik) if more.theta_se else fewer.deviance - more.deviance,
            _size(large.fitted) - _size(small.fitted),
            chosen,
            largest,
        )
        tests.append(result if is_nested(small, large) else tests[0])
    names = ["df_resid", "deviance", "loglik", "aic", "bic"]
    rows = [
        [*(getattr(f.statistics, n) for n in names), *t] for f, t in zip(fits, tests, strict=True)
    ]
    return pd.DataFrame(rows, [f.model.spec.formula for f in fits], names + COLUMNS)


def compare_held_out(
    fits: Sequence[Fitted],
    training: Sequence[FitWithData | None],
    held_out: Sequence[ModelFrame],
    test: str | None,
) -> pd.DataFrame:
    """Measure the predictions. Any models compare so, and those that can are also tested."""
    scores = [evaluate(x.model, rows, "nan") for x, rows in zip(fits, held_out, strict=True)]
    if len(sizes := {score.nobs for score in scores}) > 1:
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
        if None not in (values := [getattr(score, name) for score in scores]):
            table[f"held_out_{name}"] = values
    if (
        len(
            {
                (
                    x.model.spec.likelihood.family.name,
                    str(x.model.spec.likelihood.family.parameters),
                )
                for x in fits
            }
        )
        > 1
    ):
        table["held_out_deviance"] = math.nan  # each family's deviance is on a scale of its own
    return table


def _size(fitted: Fitted) -> int:
    effects = fitted.model.absorbed
    return len(fitted.model.identified) + (effects.summary.rank if effects else 0)


def _require_same_rows(first: FitWithData, other: FitWithData, number: int) -> None:
    def response(with_data: FitWithData) -> Floats:
        return with_data.whole.rows.collect(lambda block: block.response)

    sizes = first.whole.rows.height, other.whole.rows.height
    lacking = first.whole.row_counts.missing | other.whole.row_counts.missing
    advice = (
        " Drop the rows that lack a value for any of the models, and fit again." if lacking else ""
    )
    if first.fitted.model.absorbed or other.fitted.model.absorbed:
        advice += " Absorbed effects set aside the groups that have one row or no events."
    same_table = first.whole.row_counts.height == other.whole.row_counts.height
    if sizes[0] != sizes[1] or (
        same_table and (first.whole.positions != other.whole.positions).any()
    ):
        raise DataError(
            f"Models 1 and {number} were fitted to different rows "
            f"({sizes[0]:,} and {sizes[1]:,}).{advice}",
            lacking,
        )
    if not (
        first.whole.nobs == other.whole.nobs
        and np.allclose(response(first), response(other), 1e-12, 0)
        and np.allclose(prior_weights(first.whole.rows), prior_weights(other.whole.rows), 1e-12, 0)
    ):
        raise DataError(
            f"Models 1 and {number} were fitted to different rows, responses or weights, so their "
            "likelihoods do not compare."
        )
    if len({with_data.whole.spec.likelihood.family.discrete for with_data in (first, other)}) > 1:
        raise DataError(
            f"Of models 1 and {number}, one is of counts and one is not, so they do not compare."
        )
