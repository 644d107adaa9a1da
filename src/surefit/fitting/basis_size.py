"""Whether a smooth with no `k` needs more knots than it had."""

from dataclasses import replace

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Block
from surefit.formula.parser import Formula
from surefit.formula.syntax import Learned
from surefit.formula.terms.smooth import FIRST_KNOTS, AtMost
from surefit.inference.distributions import upper_p
from surefit.linalg.matrix import Banded, Grouped
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame

MOST_KNOTS = 320
MOST_COLUMNS = 3000
BINS = 8
"""Into how many pieces the residuals between two knots are cut."""


def with_more_knots(formula: Formula, fitted: Fitted, sample: ModelFrame) -> Formula | None:
    """Double the knots of each smooth that uses half of its freedom, or leaves a pattern.

    Where counts vary more than their family allows, a curve uses all the freedom that it is given
    on that noise. Then only a pattern counts, since that is judged against the noise there is.
    """
    design, components = fitted.model.spec.design, fitted.model.components
    assert components
    curves, factors, limited = iter(components.curves), dict(formula.factors), {}
    for number, term in enumerate(design.smooths):
        own = [next(curves) for _ in range(design.factors[term.by].size if term.by else 1)]
        node = factors[term.curve].node
        assert isinstance(node, Learned)
        asked = node.options.get("k") or AtMost(FIRST_KNOTS)
        has_room = 2 * asked <= min(MOST_KNOTS, MOST_COLUMNS / len(own))
        if isinstance(asked, AtMost) and own[0].knots == asked and has_room:
            limited[number] = node, asked, own
    patterns = _patterns(fitted, sample) if limited else []
    is_noisy = _is_overdispersed(fitted)
    for number, (node, asked, own) in limited.items():
        squares, bins = patterns[number]
        freedom = max(bins - sum(curve.edf for curve in own), 1)
        is_cramped = max(curve.edf for curve in own) > asked / 2 and not is_noisy
        if is_cramped or upper_p(squares, freedom) < 1e-4:
            larger = replace(node, options=node.options | {"k": AtMost(2 * asked)})
            factors[node.key] = replace(factors[node.key], node=larger)
    return None if factors == formula.factors else replace(formula, factors=factors)


def _is_overdispersed(fitted: Fitted) -> bool:
    s = fitted.statistics
    if fitted.model.spec.likelihood.family.estimates_dispersion:
        return False
    return s.pearson > 1.1 * s.df_resid and upper_p(s.pearson, s.df_resid) < 0.01


def _patterns(fitted: Fitted, sample: ModelFrame) -> list[tuple[float, int]]:
    """For each smooth, return a chi-squared statistic of the scores' sums in narrow bins."""
    model, statistics = fitted.model, fitted.statistics
    coef, likelihood = model.finite, model.spec.likelihood
    size = BINS * model.covariance.root.height
    dispersion = statistics.pearson / max(statistics.df_resid, 1)

    def task(block: Block) -> Floats:
        banded = block.design.left if isinstance(block.design, Grouped) else block.design
        assert isinstance(banded, Banded)
        eta = block.predictor(coef)
        score, information = map(block.weigh, likelihood.derivatives(block.response, eta))
        # With the observed squares in the variance, one rare event cannot make a pattern.
        squares = score**2 if block.repeats is None else score**2 / block.repeats
        variance = (dispersion * information + squares) / 2
        sums = []
        for first, values in zip(banded.firsts, banded.values, strict=True):
            bins = (BINS * (first + values @ np.arange(4.0))).astype(np.intp)
            sums.append([np.bincount(bins, each, size) for each in (score, variance)])
        return np.array(sums)

    return [
        (float((scores[used] ** 2 / variances[used]).sum()), int(used.sum()))
        for scores, variances in sample.rows.run(task)
        for used in [variances > 0]
    ]
