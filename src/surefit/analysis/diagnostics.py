"""Checks on a fit: residuals, influence, collinearity and overdispersion."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth

from surefit.analysis import martingale
from surefit.analysis.fit_with_data import FitWithData, require_optimum
from surefit.arrays import Array, Floats, Integers, to_numpy
from surefit.combinations import Feature, require_combination
from surefit.covariances import Covariance
from surefit.covariances.model_based import ModelBased
from surefit.covariances.sandwich import FULL_LEVERAGE
from surefit.engine.rows import Block, Rows
from surefit.errors import FormulaError, choose
from surefit.families import (
    Binomial,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
)
from surefit.fitting.penalised_columns import curves_of
from surefit.inference.distributions import upper_p
from surefit.inference.overdispersion import (
    MATTERS,
    ExcessVariance,
    excess_variance,
    has_excess_test,
)
from surefit.inference.residuals import KINDS, block_residuals
from surefit.linalg.matrix import Matrix
from surefit.model.fitted import Fitted
from surefit.model_frame.spec import ModelSpec


def residuals(with_data: FitWithData, kind: str, seed: int = 0) -> Floats:
    """Return the fitted rows' residuals."""
    model = with_data.fitted.model
    rows = with_data.sample.rows.map(Block.single)
    choose("kind of residual", kind, [*KINDS, "quantile", "martingale"])
    if model.spec.risk:
        return martingale.residuals(with_data, kind)
    if kind == "martingale":
        raise FormulaError("Martingale residuals are for a model with Surv() or strata().")
    if kind == "quantile":
        return quantile_residuals(with_data, seed)
    likelihood = model.spec.likelihood
    return rows.collect(lambda b: block_residuals(b, likelihood, b.predictor(model.finite), kind))


def has_distribution(spec: ModelSpec) -> bool:
    """Tell whether quantile residuals can be computed."""
    family = spec.likelihood.family
    kinds = Binomial | Poisson | NegativeBinomial | Gaussian | Gamma | InverseGaussian
    return family.has_likelihood and not spec.fractional and isinstance(family, kinds)


def quantile_residuals(with_data: FitWithData, seed: int, copies: Integers | None = None) -> Floats:
    """Dunn and Smyth's: the normal quantile of each response, drawn within a count's own step.

    `copies` lists the rows to give them for. A row that is listed twice has two draws.
    """
    from scipy import special, stats

    spec, rows = with_data.sample.spec, with_data.sample.rows
    likelihood, weighted = spec.likelihood, spec.precisions is not None
    family = likelihood.family
    dispersion = with_data.fitted.statistics.dispersion
    coef = with_data.fitted.model.finite
    if not has_distribution(spec):
        what = "a response that is not whole" if spec.fractional else family.name
        raise FormulaError(f"Quantile residuals need a distribution function, which {what} lacks.")

    def task(block: Block) -> Floats:
        eta = block.predictor(coef)
        y, mean = map(to_numpy, (block.response, likelihood.link.mean(eta)))
        spread = dispersion / (to_numpy(block.weights) if weighted else 1.0)
        size = 1.0 if block.trials is None else to_numpy(block.trials)
        if not weighted:  # prior weights hold the exposure's part already
            spread = spread / size**spec.weighting.exposure_power
        if isinstance(family, Gaussian):
            return np.asarray((y - mean) / np.sqrt(spread))
        if theta := isinstance(family, NegativeBinomial) and family.theta:
            law = stats.nbinom(theta, theta / (theta + mean))
        elif family.discrete:
            y = np.rint(y * size)
            if family.takes_trials:
                law = stats.binom(np.rint(size), mean)
            else:
                law = stats.poisson(size * mean)
        elif isinstance(family, Gamma):
            law = stats.gamma(1 / spread, scale=mean * spread)
        else:
            law = stats.invgauss(mean * spread, scale=1 / spread)
        step = law.pmf(y) if family.discrete else 0 * y
        return np.stack([law.cdf(y - family.discrete), step, law.sf(y)], 1)

    found: Floats = rows.collect(task)[slice(None) if copies is None else copies]
    if isinstance(family, Gaussian):
        return found
    (below, step, above), draw = found.T, np.random.default_rng(seed).random(len(found))
    # Each tail from its own side, so that far-out rows keep their digits.
    below, above = below + draw * step, above + (1 - draw) * step
    return np.where(below < above, special.ndtri(below), -special.ndtri(above))


def influence(with_data: FitWithData) -> dict[str, Floats]:
    """Return R's hatvalues, cooks.distance and rstandard."""
    require_optimum(with_data.fitted, "Influence")
    require_combination(with_data.sample.spec.design, Feature.INFLUENCE)
    model, statistics = with_data.fitted.model, with_data.fitted.statistics
    if model.spec.risk:
        return martingale.influence(with_data)
    if (likelihood := model.spec.likelihood).has_classes:
        return _class_influence(with_data)
    rows, working, of_rows = _with_variances(with_data)

    def task(block: Block) -> Floats:
        eta = block.predictor(working)
        information = block.weigh(likelihood.derivatives(block.response, eta)[1])
        parts = [block_residuals(block, likelihood, eta, kind) for kind in ("deviance", "pearson")]
        return np.stack([to_numpy(x) for x in (information, of_rows(block.design), *parts)], 1)

    information, variances, deviance, pearson = rows.map(Block.single).collect(task).T
    if with_data.within:
        variances = variances + with_data.within.variances(rows, "Influence")
    hat = information * variances
    hat[hat > FULL_LEVERAGE] = 1.0
    free = np.where(hat < 1, 1 - hat, np.nan)
    scale = np.sqrt(statistics.dispersion * free)
    return {
        "hat": hat,
        "cooks": (pearson / scale) ** 2 * hat / (free * statistics.rank),
        "std_deviance": deviance / scale,
        "std_pearson": pearson / scale,
    }


def _with_variances(with_data: FitWithData) -> tuple[Rows, Floats, Callable[[Matrix], Array]]:
    """Return rows, their coefficients, and what gives their predictors' variances at dispersion 1.

    Any absorbed effects are partialled out.
    """
    model, dispersion = with_data.fitted.model, with_data.fitted.statistics.dispersion
    if not model.components:
        solver, factor = with_data.at_optimum
        return solver.bound, solver.working, ModelBased(factor.root, math.inf).of_predictors
    rows, of_rows = with_data.sample.rows, with_data.model_based.of_predictors
    if model.absorbed:
        assert with_data.equations.within
        rows = with_data.equations.within.bind(rows)
    return rows, model.finite, lambda design: of_rows(design) / dispersion


def _class_influence(with_data: FitWithData) -> dict[str, Floats]:
    """Each row has a block of the hat matrix, whose trace is its leverage."""
    rows, working, of_rows = _with_variances(with_data)
    rank, likelihood = with_data.fitted.statistics.rank, with_data.sample.spec.likelihood

    def task(block: Block) -> Floats:
        eta = block.predictor(working)
        derivatives = likelihood.derivatives(block.response, eta)
        score, information = (to_numpy(block.weigh(x)).T for x in derivatives)
        covariance = to_numpy(of_rows(block.design)).T
        hat = information @ covariance
        left_out = np.linalg.solve(np.eye(len(eta)) * (1 + 1e-15) - hat, score[..., None])[..., 0]
        cooks = np.einsum("nj,njk,nk->n", left_out, covariance, left_out) / rank
        free = np.sqrt(1 - (trace := np.einsum("nkk->n", hat)) / len(eta))
        parts = [block_residuals(block, likelihood, eta, kind) for kind in ("deviance", "pearson")]
        return np.stack([trace, cooks, *(to_numpy(x) / free for x in parts)], 1)

    names = "hat", "cooks", "std_deviance", "std_pearson"
    return dict(zip(names, rows.map(Block.single).collect(task).T, strict=True))


def mean_inflation(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Average the tables of the imputed copies, of which there may be just one."""
    table = tables[0]
    for name in ("gvif", "adjusted") * (len(tables) > 1):
        table[name] = np.mean([each[name] for each in tables], axis=0)
    return table


def variance_inflation(fitted: Fitted, with_data: Callable[[], FitWithData]) -> pd.DataFrame:
    """Return Fox and Monette's generalized VIF for each term, from the model-based covariance."""
    require_optimum(fitted, "A VIF")
    model, design = fitted.model, fitted.model.spec.design
    require_combination(design, Feature.REFITTING)
    if not design.has_constant:
        raise FormulaError("A VIF measures variation about the mean, so it needs an intercept.")
    covariance = model.covariance
    if covariance.is_robust or not fitted.statistics.dispersion > 0:
        covariance = with_data().model_based
    terms = model.spec.column_terms
    slopes = np.array([j for j in model.kept if terms[j]], int)
    root = covariance.of_coefficients(model.finite, slopes).root
    root = root / np.linalg.norm(root, axis=1, keepdims=True)
    inverse = np.linalg.pinv(_given_the_curves(model.spec, covariance, root), 0.0).T
    tied = {terms[j] for j in _tied_columns(fitted) if j < len(terms)}
    rows = {}
    for term in filter(None, design.terms):
        own = np.array([terms[j] == term for j in slopes], bool)
        df = int(own.sum())
        if term in tied or not df:
            rows[design.label(term)] = np.inf, df, np.inf
            continue
        volume = sum(np.log(np.linalg.svd(x[own], compute_uv=False)).sum() for x in (root, inverse))
        rows[design.label(term)] = np.exp(2 * volume), df, np.exp(volume / df)
    return pd.DataFrame(list(rows.values()), list(rows), ["gvif", "df", "adjusted"])


def _given_the_curves(spec: ModelSpec, covariance: Covariance, root: Floats) -> Floats:
    """Return what is left of some errors once the smooths are known, so that they count too."""
    columns = [j for curve in curves_of(spec) for j in (curve.line, *curve.bands)]
    if not columns:
        return root
    rows = covariance.root.rows(np.array(columns))
    axes = orth((rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)).T, 1e-10)
    return np.asarray(root - root @ axes @ axes.T)


def _tied_columns(fitted: Fitted) -> list[int]:
    """Return the columns in an exact collinearity. A column of zeros is tied to nothing."""
    if not (aliased := fitted.model.aliased):
        return []
    support = aliased.support
    return np.flatnonzero(support[:, support.sum(axis=0) > 1].any(axis=1)).tolist()


@dataclass(frozen=True)
class Overdispersion:
    """Pearson's statistic over its degrees of freedom, and a test of the family's variance.

    The test gives little weight to tiny expected counts, which can make the ratio anything.
    """

    ratio: float
    p_value: float


def overdispersion(
    fitted: Fitted, with_data: Callable[[], FitWithData] | None = None
) -> Overdispersion:
    """Return it for counts, or say why it cannot be measured.

    `with_data` gives the rows, for a fit that did not make the test itself.
    """
    s, spec = fitted.statistics, fitted.model.spec
    if reason := _not_measurable(fitted):
        raise FormulaError(reason)
    if not s.excess and with_data and has_excess_test(spec):
        found = excess_variance(with_data().sample, fitted.model.finite, s.rank, s.pearson)
    else:
        found = _excess(fitted)
    if math.isnan(found.p_value):
        raise FormulaError(_SINGLE_EVENTS)
    return Overdispersion(found.pearson_ratio, found.p_value)


def plain_overdispersion(fitted: Fitted) -> ExcessVariance | None:
    """Return the excess of variance, if it is both beyond doubt and large enough to matter."""
    if _not_measurable(fitted):
        return None
    found = _excess(fitted)
    matters = found.ratio > MATTERS and found.pearson_ratio > MATTERS
    return found if matters and found.p_value < 0.001 else None


def _excess(fitted: Fitted) -> ExcessVariance:
    """A user's own family, and a file that lacks the better test, have Pearson's."""
    s = fitted.statistics
    ratio = s.pearson / s.df_resid
    return s.excess or ExcessVariance(ratio, ratio, upper_p(s.pearson, s.df_resid))


_SINGLE_EVENTS = (
    "Overdispersion cannot be measured on single trials, or where no row has more than one event, "
    "as with deaths and person-time. If some rows share a risk, cluster the errors by their group."
)


def _not_measurable(fitted: Fitted) -> str | None:
    if fitted.model.findings:
        return "auto() allows for overdispersion itself, and its summary gives any that it found."
    spec, s = fitted.model.spec, fitted.statistics
    is_of_counts = spec.likelihood.family.discrete and not (
        spec.likelihood.has_classes or spec.risk
    )
    if not (is_of_counts and fitted.has_errors) or spec.is_pseudolikelihood:
        return (
            "Overdispersion is measured at the optimum of a model of counts, or of successes in "
            "several trials, without sampling weights."
        )
    if spec.classes or (s.is_binary and not s.trials and not s.excess):
        return _SINGLE_EVENTS
    if s.events is None and s.mean_response is not None:
        return (
            "Overdispersion is measured on whole counts. The dispersion of other responses depends "
            "on their unit."
        )
    if not s.df_resid > 0:
        return "Overdispersion cannot be measured in a saturated model, which has no residuals."
    return None
