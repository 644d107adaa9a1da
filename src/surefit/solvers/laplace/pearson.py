"""The dispersion at which a model of amounts, or a quasi model, has its strengths estimated.

It is Pearson's. But a small group's effect follows its one large claim, and a few such rows carry
most of Pearson's statistic. At the fitted effects the dispersion would be too small, which would
make the effects larger, and the dispersion smaller again. So each row is set against what the other
rows predict for it, as in the leave-one-out form of Laplace's approximation.
"""

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.rows import Block
from surefit.families.links import LINKS
from surefit.likelihoods import Likelihood
from surefit.linalg.mixed_system import Inverse
from surefit.solvers.laplace.criterion import Criterion, Point
from surefit.solvers.laplace.passes import predictor_variances
from surefit.solvers.sums import measure

FEW_ROWS = 10
"""With fewer rows than this to a level, Pearson's statistic alone cannot tell noise from groups."""
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def pearson_dispersion(criterion: Criterion, point: Point) -> float:
    """Return the dispersion that a point implies. At the estimate, that is the point's own."""
    mode, structure = point.mode, criterion.strengths.structure

    def residual_df(inverse: Inverse, size: int) -> float:
        return max(criterion.nobs - size + sum(inverse.shrinkage()), 1e-9)

    df = residual_df(criterion.system_for_errors(point.x, mode).inverse(False), structure.length)
    random = [each.columns for each in structure.components if each.curves is None]
    if not random:
        return mode.model.pearson / df
    effects = mode.system.inverse(held=True)
    if_the_rest_were_known = residual_df(effects, structure.length - len(structure.free))
    left_out = point.dispersion * _left_out_ratio(criterion, point, effects)
    left_out *= if_the_rest_were_known / df
    is_quasi = criterion.likelihood.family.discrete
    if is_quasi or criterion.nobs >= FEW_ROWS * max(columns.size for columns in random):
        return left_out
    return max(left_out, _floor(criterion, point, random))


def _left_out_ratio(criterion: Criterion, point: Point, effects: Inverse) -> float:
    """Return sum(k r^2 / T) / sum(k), which is 1 at the right dispersion.

    Here r is a row's distance from the mean that the others predict, T is the variance of r, and k
    is the share of T that is noise. For least squares, and in any family whose effects have no
    variance, this gives Pearson's statistic over its degrees of freedom.
    """
    rows, likelihood = criterion.posed(criterion.log_extra(point.x))
    model, dispersion, parts = point.mode.model, point.dispersion, effects.parts
    compiled = rows.compiled

    def task(block: Block) -> Floats:
        y, eta = block.response, block.predictor(model.coef)
        copies = np.ones(len(y)) if block.repeats is None else block.repeats
        weights = block.weigh(np.ones(len(y))) / copies
        fitted = predictor_variances(block.design, model.pattern, parts, compiled)
        leverages = fitted * weights * likelihood.observed_information(y, eta)
        variances = fitted / (1 - leverages).clip(1e-9)
        shift = -variances * weights * likelihood.derivatives(y, eta)[0]
        mean, of_mean, of_family = _moments(likelihood, eta, shift, dispersion * variances)
        noise = dispersion * of_family / weights
        total = of_mean + noise
        shares = copies * noise / total
        return np.array([shares @ ((y - mean) ** 2 / total), shares.sum()])

    observed, expected = rows.run(task)
    return float(observed / expected)


def _moments(
    likelihood: Likelihood, eta: Floats, shift: Floats, variances: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each mean's expectation and variance, and the expected variance function.

    The linear predictor is normal. That is carried to the log or logit scale, on which every value
    is a valid mean.
    """
    link, scale = likelihood.link, LINKS["logit" if likelihood.means[1] == 1 else "log"]
    centre, sd = eta + shift, np.sqrt(variances.clip(0))
    if link.name != scale.name:
        centre = scale.link(link.mean(eta))
        stretch = link.slope(eta) / scale.slope(centre)
        centre, sd = centre + stretch * shift, stretch * sd
    typical, (first, second, of_family) = scale.mean(centre), np.zeros((3, len(eta)))
    for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True):
        mean = scale.mean(centre + node * sd)
        first += weight * (mean - typical)
        second += weight * (mean - typical) ** 2
        of_family += weight * likelihood.family.variance(mean)
    return typical + first, second - first**2, of_family


def _floor(criterion: Criterion, point: Point, random: list[Integers]) -> float:
    """Return the likelihood's own dispersion, or Pearson's without the effects if that is less.

    So the variances of small groups are no larger than maximum likelihood would make them.
    """
    mode, coef = point.mode, point.mode.model.coef.copy()
    for columns in random:
        coef[columns] = 0.0
    rows, likelihood = criterion.posed(criterion.log_extra(point.x))
    df = criterion.nobs - len(criterion.strengths.structure.free)
    without_effects = measure(rows, likelihood, coef).pearson / df
    return min(
        mode.penalised_deviance / criterion.deviance_df(point.x, point.dispersion), without_effects
    )
