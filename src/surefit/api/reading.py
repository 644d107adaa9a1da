"""Reading without fitting: the columns of some data, or a saved model."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from surefit.engine.threads import engine
from surefit.fitting.segments import SegmentFits
from surefit.io import as_table
from surefit.io.describe import describe_table
from surefit.io.scan import Scan
from surefit.io.sources import as_source
from surefit.results.fit import Fit
from surefit.results.fit_set import FitSet
from surefit.results.premium import Premium
from surefit.results.result_table import ResultTable
from surefit.results.saved.read import SavedPremium, read_model


def describe(data: Any) -> pd.DataFrame:
    """Show how each column is read, before any model is fitted.

    Args:
        data: Anything that `fit` takes.

    Returns:
        A row for each column, with its `type`, the number of `missing` values, the `lowest` and
        `highest` of numbers, the number of `levels` with the first few as `values`, and any
        `problem` that would stop it from being a predictor. Its `attrs["passed_over"]` counts
        the titles, further header rows and notes of a file.

    Example:
        >>> import surefit
        >>> rows = {"rent": [900, None, 1250], "city": ["Bern", "Basel", "Bern"]}
        >>> surefit.describe(rows)[["type", "missing", "values"]]
                type  missing           values
        rent  number        1      900 to 1250
        city    text        0  'Basel', 'Bern'
    """
    with engine():
        data = as_source(data)
        frame = describe_table(table := as_table(data))
    frame.attrs["passed_over"] = str(table.passed_over)
    return ResultTable.of(frame, data.inputs if isinstance(data, Scan) else ())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `Fit.save` wrote. The file is checked, and nothing in it is run.

    Args:
        path: The JSON file.

    Returns:
        The `Fit`, `FitSet` or `Premium`, without its training rows.

    Example:
        >>> fit = surefit.fit("income ~ age + education", "examples/anes96.csv")
        >>> fit.save("model.json")
        >>> surefit.load("model.json").formula
        'income ~ age + education'
    """
    with np.errstate(all="ignore"):
        saved = read_model(path)
    file = os.path.abspath(os.path.expanduser(path))
    if isinstance(saved, SavedPremium):
        return Premium(tuple(map(Fit, saved.fits)), saved.loading, file)
    if not isinstance(saved, SegmentFits):
        return Fit(saved, None, *filter(None, [file]))
    first = next(iter(saved.fits.values()))
    shared_spec = replace(first.model.spec, segment={})
    return FitSet(saved, shared_spec, file=file)
