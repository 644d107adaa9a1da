"""Whether a smooth with no `k` needs more knots than it had."""

from dataclasses import replace

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Block
from surefit.fitting.penalised_optimum import PenalisedSolution
from surefit.formula.parsed import Formula
from surefit.formula.syntax import Expression, Learned
from surefit.formula.terms.smooth import KnotLimit
from surefit.formula.tokens import written
from surefit.inference.distributions import upper_p
from surefit.likelihoods.predictors import by_row, times
from surefit.linalg.matrix import Banded, Grouped, Parallel
from surefit.penalties.base import Solution

MOST_KNOTS, OF_A_MARGIN = 320, 40
"""With more, the margins of a surface would draw stripes right across it."""
MOST_COLUMNS, OF_A_SURFACE = 3000, 600
BINS = 8
"""Into how many pieces the residuals between two knots are cut."""


def with_more_knots(formula: Formula, solution: Solution) -> Formula | None:
    """Double the knots of each smooth that uses half of its freedom, or leaves a pattern.

    Where counts vary more than their family allows, a curve uses all the freedom that it is given
    on that noise. Then only a pattern counts, since that is judged against the noise there is.
    For a curve between clusters it is the other way round, as their own effects make a pattern.
    """
    assert isinstance(solution, PenalisedSolution)
    optimum, design = solution.penalised, solution.sample.spec.design
    factors, limited, is_noisy = dict(formula.factors), {}, _is_overdispersed(solution)
    surfaces = (x for x in design.smooths if x.across)
    margins = {f"center({written(name)})" for x in surfaces for name in design.variables_of(x.term)}
    for number, term in enumerate(design.smooths):
        curves = [(k, x) for k, x in enumerate(optimum.posed.curves) if x.text == term.curve]
        own, knots = [optimum.freedom(*each)[0] for each in curves], len(curves[0][1].smooth.knots)
        node = factors[term.curve].node
        assert isinstance(node, Learned)
        limit = node.options.get("k") or KnotLimit()
        most = OF_A_MARGIN if term.line in margins else MOST_KNOTS
        has_room = 2 * knots <= min(most, MOST_COLUMNS / len(own))
        if across := curves[0][1].across:
            columns = len(curves[0][1].bands)
            is_limited = limit == KnotLimit(max(knots, len(across.knots)))
            if is_limited and own[0] > columns / 4 and 4 * columns <= OF_A_SURFACE and not is_noisy:
                factors |= {x: _with_limit(factors[x], 2 * limit.most) for x in term.term}
        elif limit == KnotLimit(knots) and has_room:
            is_clustered = any(k in optimum.posed.strengths.held for k, _ in curves)
            limited[number] = node, knots, own, is_clustered
    patterns = _patterns(solution) if limited else []
    for number, (node, asked, own, is_clustered) in limited.items():
        squares, bins = patterns[sum(4 if x.across else 1 for x in design.smooths[:number])]
        freedom = max(bins - sum(own), 1)
        is_cramped = max(own) > asked / 2 and not is_noisy
        if is_cramped or (upper_p(squares, freedom) < 1e-4 and not is_clustered):
            factors[node.key] = _with_limit(factors[node.key], 2 * asked)
    return None if factors == formula.factors else replace(formula, factors=factors)


def _with_limit(smooth: Expression, most: int) -> Expression:
    node = smooth.node
    assert isinstance(node, Learned)
    return replace(smooth, node=replace(node, options=node.options | {"k": KnotLimit(most)}))


def _is_overdispersed(solution: Solution) -> bool:
    likelihood, pearson = solution.sample.spec.likelihood, solution.measures.pearson
    if likelihood.family.estimates_dispersion or likelihood.has_classes:
        return False
    df = solution.sample.nobs - solution.rank
    return pearson > 1.1 * df and upper_p(pearson, df) < 0.01


def _patterns(solution: PenalisedSolution) -> list[tuple[float, int]]:
    """For each band, return a chi-squared statistic of the scores' sums in narrow bins."""
    sample, coef = solution.with_effects, solution.coef
    rowwise = sample.spec.likelihood.rowwise(sample.rows, coef)
    likelihood, size = rowwise.likelihood, BINS * solution.penalised.structure.width
    dispersion = solution.measures.pearson / max(sample.nobs - solution.rank, 1)
    dispersion = 1.0 if likelihood.has_classes or sample.spec.risk else dispersion

    def task(block: Block) -> Floats:
        design = block.design.base if isinstance(block.design, Parallel) else block.design
        banded = design.left if isinstance(design, Grouped) else design
        assert isinstance(banded, Banded)
        eta = block.predictor(coef)
        score, information = map(block.weigh, likelihood.derivatives(block.response, eta))
        score, information = by_row(score), by_row(times(information, np.ones(1)))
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
        for scores, variances in rowwise.run(sample.rows, task)
        for used in [variances > 0]
    ]
