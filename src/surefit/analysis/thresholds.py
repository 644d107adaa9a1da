"""What a classifier does at each cut-off."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from surefit.analysis.evaluation import Evaluation, checked_threshold, is_above
from surefit.arrays import Floats
from surefit.errors import FormulaError
from surefit.wording import say

SHARES = np.r_[0.01, 0.02, np.arange(1, 20) / 20]
"""About which shares of the rows the default thresholds flag."""


def threshold_table(found: Evaluation, at: float | Sequence[float] | None) -> pd.DataFrame:
    """Return a row for each threshold. A row is flagged if its predicted chance is above it."""
    if found.roc is None or found.confusion is None:
        raise FormulaError("Thresholds are for the binomial family, without strata().")
    chances, false_rates, true_rates = found.roc.to_numpy().T
    failures, successes = found.confusion.to_numpy().sum(axis=1)
    caught = np.nan_to_num(true_rates) * successes
    flagged = caught + np.nan_to_num(false_rates) * failures
    total = failures + successes
    if at is None:
        thresholds = _round_thresholds(chances[1:], flagged[1:] / total)
    else:
        thresholds = np.unique([*map(checked_threshold, np.ravel(np.array(at, object)))])
    k = [np.count_nonzero(is_above(chances[1:], x)) for x in thresholds]
    table = pd.DataFrame(
        {
            "threshold": thresholds,
            "sensitivity": true_rates[k],
            "specificity": 1 - false_rates[k],
            "precision": caught[k] / np.where(flagged[k] > 0, flagged[k], np.nan),
            "flagged": flagged[k] / total,
        }
    )
    table.attrs["decimals"] = dict.fromkeys(table, 3)
    table.attrs["significant"] = {"threshold": 2}
    note = say("A row is flagged if its predicted chance is above the threshold.")
    table.attrs["notes"] = [note, *filter(None, [found.note])]
    return table


def _round_thresholds(chances: Floats, shares: Floats) -> Floats:
    """Take falling chances, and the share of the rows at or above each."""
    near = chances[np.searchsorted(shares, SHARES).clip(max=len(chances) - 1)]
    ends = np.array([float(f"{x:.2g}") for x in np.minimum(near, 1 - near)])
    return np.unique([0.5, *np.where(near > 0.5, (1 - ends).round(15), ends)])
