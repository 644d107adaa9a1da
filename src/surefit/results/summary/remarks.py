"""The summary's notes that are no cautions."""

from collections.abc import Iterator

import numpy as np

from surefit.analysis.evaluation import fitted_groups
from surefit.errors import count, listing
from surefit.model.fitted import Fitted
from surefit.results.summary.estimates import MOST_SHOWN, MOST_SHRUNK


def what_is_measured(fitted: Fitted) -> Iterator[str]:
    """Say what the measures of fit include, and what t allows for."""
    if groups := fitted_groups(fitted.model):
        is_linear = fitted.model.spec.likelihood.is_least_squares
        measure = "R-squared" if is_linear else "The residual deviance"
        yield f"{measure} includes the fitted effects of the groups in {listing(groups)}."
    if np.any(fitted.model.covariance.coefficient_reference().scale < 0.999):
        yield "Maximum likelihood's errors are a little too small, which t and intervals allow for."


def nonzero_count(fitted: Fitted) -> Iterator[str]:
    """Say how many coefficients an elastic net kept, and which are shown."""
    if not fitted.shrinkage:
        return
    size, nonzero = fitted.certificate.columns, fitted.certificate.rank
    if nonzero > MOST_SHRUNK:
        shown = f"; the first {MOST_SHRUNK} are shown"
    elif size > MOST_SHOWN and nonzero < size:
        shown = "; those are shown"
    else:
        shown = ""
    yield f"Not zero: {nonzero:,} of {count(size, 'coefficient')}{shown}."
