"""How well a model predicts some rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.auc import delong
from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.arrays import Flags, Floats, Integers
from surefit.errors import DataError, FormulaError, quote
from surefit.formula.extras import Extras
from surefit.formula.frame import is_lenient
from surefit.inference.concordance import concordance_of
from surefit.inference.estimand import Estimand
from surefit.inference.rubin import pooled
from surefit.inference.statistics import averaging_weights, prior_weights
from surefit.io import ArrayTable, Level, Table
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.likelihoods.predictors import by_row
from surefit.model.model import Model
from surefit.model.predict import Scored, check_columns
from surefit.model.predict_classes import scorer
from surefit.model.tally import weights_per_trial
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.groups import cluster_keys, scattered
from surefit.model_frame.prepare import prepare_again
from surefit.model_frame.weights import SAMPLING
from surefit.wording import say, some_of

BINS = 10
ROUNDING = 1e-11
"""Linear predictors that differ by less than this share of their size are ties."""
SCALARS = (
    "nobs",
    "omitted",
    "deviance",
    "concordance",
    "rmse",
    "log_loss",
    "accuracy",
    "auc",
    "auc_lower",
    "auc_upper",
    "brier",
    "gini",
    "ks",
)


@dataclass(frozen=True)
class Evaluation:
    """Means are weighted by the prior weights. The measures after `rmse` are for classifiers."""

    nobs: int
    omitted: int
    """Rows left out for a missing value, a zero weight, or a missing prediction."""
    deviance: float
    rmse: float | None
    log_loss: float | None = None
    accuracy: float | None = None
    auc: float | None = None
    brier: float | None = None
    gini: float | None = None
    """For a classifier 2 AUC - 1. For counts and amounts, that of the ordered Lorenz curve."""
    ks: float | None = None
    """The largest gap between the two classes' distributions of predictions."""
    confusion: pd.DataFrame | None = field(default=None, repr=False)
    """Actual classes down, and those predicted at the threshold across."""
    calibration: pd.DataFrame | None = field(default=None, repr=False)
    """The predicted and observed share of events, in up to ten bins of about equal weight."""
    roc: pd.DataFrame | None = field(default=None, repr=False)
    effective_sizes: Floats | None = field(default=None, repr=False, compare=False)
    """The trials that each bin of `calibration` is worth: under sampling weights, Kish's number."""
    note: str | None = None
    """Says so if the predictions use the fitted effects of random or absorbed groups."""
    auc_se: float | None = None
    auc_lower: float | None = None
    auc_upper: float | None = None
    """DeLong's interval. It allows for clusters, and is None if the rows lack the model's own."""
    level: float = 0.95
    captions: tuple[str, ...] = field(default=(), repr=False)
    """The note in fewer words, for a picture."""
    area: Estimand | None = field(default=None, repr=False, compare=False)
    concordance: float | None = None
    """For a partial likelihood, whose deviance too is within these rows' own sets."""

    def noting(self, note: str, caption: str) -> "Evaluation":
        notes = say(" ").join(filter(None, [self.note, note]))
        return replace(self, note=notes, captions=(*self.captions, caption))

    def with_area(self, area: Estimand, level: float) -> "Evaluation":
        found = {name: float(x[0]) for name, x in area.columns(level).items()}
        lower, upper = np.clip([found["lower"], found["upper"]], 0, 1).tolist()
        return replace(
            self, auc_se=found["se"], auc_lower=lower, auc_upper=upper, level=level, area=area
        )

    def scalars(self) -> dict[str, float]:
        """Return the single numbers that apply."""
        return {name: value for name in SCALARS if (value := getattr(self, name)) is not None}


class WithoutGini(Evaluation):
    """Every measure but the Gini coefficient, which raises the question that stands in its way."""

    _question: str

    def __init__(self, evaluation: Evaluation, question: str) -> None:
        vars(self).update(vars(evaluation), gini=None, _question=question)

    def __getattribute__(self, name: str) -> Any:
        if name == "gini":
            raise FormulaError(self._question)
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return f"{self._rest()!r}\nThere is no Gini coefficient. {self._question}"

    def scalars(self) -> dict[str, float]:
        return self._rest().scalars()

    def _rest(self) -> Evaluation:
        return Evaluation(**{x.name: vars(self)[x.name] for x in fields(Evaluation)})


def fitted_groups(model: Model) -> list[str]:
    """Name the absorbed and random factors, whose levels' fitted effects are in the predictions."""
    design = model.spec.design
    return [each.label for each in (*design.absorbed, *design.groups.values())]


def new_rows(model: Model, table: Table, unseen: str, further: Sequence[str] = ()) -> ModelFrame:
    """Read rows that have the response. They need no cluster, and need not meet `where=`."""
    spec = model.spec.without_instruments
    check_columns(spec, table)
    for name in filter(None, (*spec.response_roles, spec.extras.weights)):
        if not table.has(name):
            how = " For a matrix, pass (X, y)." if isinstance(table, ArrayTable) else ""
            raise DataError(
                f"To evaluate this model, the rows need {quote(name)} too.{how}", [name]
            )
    extras = Extras(**spec.extras.numbers)  # type: ignore[arg-type]
    spec = replace(spec, extras=extras)
    further = [*further, *filter(table.has, _cluster_columns(model))]
    return model.with_effects(prepare_again(spec, table, unseen, further))


class _Outcomes(NamedTuple):
    """The rows that have both a response and a prediction."""

    y: Floats
    prior_weights: Floats
    averaging_weights: Floats
    repeats: Floats
    sampling_weights: Floats
    """Ones, under other kinds of weights."""
    mean: Floats
    eta: Floats
    clusters: Integers
    """Zeros, if the rows have none."""


def evaluate_copies(
    copies: Sequence[FitWithData], level: float = 0.95, threshold: float = 0.5
) -> Evaluation:
    """Measure a fit on its own rows. For a pooled one, average the measures of its copies."""
    return averaged(
        [evaluate(x.fitted.model, x.whole, "nan", level, threshold) for x in copies], level
    )


def averaged(each: Sequence[Evaluation], level: float) -> Evaluation:
    """Combine the measures of some imputed copies, of which there may be just one."""
    first, *others = each
    if not others:
        return first
    means: dict[Any, Any] = pd.DataFrame([x.scalars() for x in each]).mean().to_dict()
    means |= {name: round(means[name]) for name in ("nobs", "omitted")}
    note = say(
        "The measures are means over the imputed copies. Any tables and curves are of the first."
    )
    found = replace(first, **means).noting(note, say("The curve is of the first imputed copy"))
    areas = [x.area for x in each if x.area]
    return found.with_area(pooled(areas, math.inf), level) if areas else found


def checked_threshold(threshold: Any) -> float:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise FormulaError(f"A threshold is a chance from 0 to 1, and not {quote(threshold)}.")
    return float(threshold)


def is_above(chances: Floats, threshold: float) -> Flags:
    """A chance that equals the threshold but for rounding is not above it."""
    return chances > threshold * (1 + 2 * ROUNDING * (1 - threshold))


def evaluate(
    model: Model, sample: ModelFrame, unseen: str, level: float = 0.95, threshold: float = 0.5
) -> Evaluation:
    """Score the rows, and give the measures that suit the family."""
    found = _measures(model, sample, unseen, checked_threshold(threshold))
    if threshold != 0.5:
        if found.roc is None:
            raise FormulaError("A threshold is for the binomial family, without strata().")
        note = say("The accuracy and the confusion are at a threshold of {:g}.", threshold)
        found = replace(found, note=note)
    found = found.with_area(found.area, level) if found.area else found
    if (where := model.spec.extras.where) and not sample.spec.extras.where:
        note = say(
            "The model is of rows where {}. These measures are of all the rows given.", where
        )
        found = found.noting(note, say("On all the rows given, and not only where {}", where))
    if not (groups := fitted_groups(model)):
        return found
    note = say(
        "These measures include the fitted effects of the groups in {}, for every row in a fitted "
        "group. New groups are predicted without those.",
        some_of(groups),
    )
    for table in found.confusion, found.calibration, found.roc:
        if table is not None:
            table.attrs["notes"] = [note]
    return found.noting(note, say("The predictions include the groups' fitted effects"))


def _of_risk_scores(model: Model, sample: ModelFrame, unseen: str) -> Evaluation:
    def is_scored(part: Part) -> Flags:
        scored = Scored(model, part.frame.table, part.rows, is_lenient(unseen))
        return np.isfinite(scored.eta[part.positions])

    known = sample.collect(is_scored)
    sample = sample if known.all() else sample.where(known)
    if not (known.any() and sample.rows.run(lambda block: float(block.response.sum()))):
        raise DataError("No row has both an event and a prediction.")
    deviance = sample.spec.likelihood.rowwise(sample.rows, model.finite).deviance
    omitted, found = (
        sample.row_counts.chosen - sample.rows.height,
        concordance_of(sample, model.finite, False),
    )
    return Evaluation(sample.nobs, omitted, deviance, None, concordance=found.value)


def _measures(model: Model, sample: ModelFrame, unseen: str, threshold: float) -> Evaluation:
    if model.spec.risk:
        return _of_risk_scores(model, sample, unseen)
    likelihood = model.spec.likelihood
    by_part = sample.parts.run(partial(_outcomes, model=model, lenient=is_lenient(unseen)))
    if not any(len(each.y) for each in by_part):
        raise DataError("No row has both a response and a prediction.")
    rows = _Outcomes(*map(np.concatenate, zip(*by_part, strict=True)))
    nobs = round(rows.repeats.sum())
    omitted = sample.row_counts.chosen - len(rows.y)
    if isinstance(likelihood, ClassLikelihood):
        return _of_several_classes(rows, likelihood, list(model.spec.classes or ()), nobs, omitted)
    deviance = float(rows.prior_weights @ _deviances(rows, likelihood, rows.y))
    shares = rows.averaging_weights
    rmse = math.sqrt(shares @ (rows.y - rows.mean) ** 2 / shares.sum())
    basics = Evaluation(nobs, omitted, deviance, rmse)
    if likelihood.family.takes_trials:
        return _of_two_classes(basics, rows, model, threshold)
    is_count_or_amount = likelihood.family.means[0] == 0
    if is_count_or_amount and rows.y.any():
        experience = Experience.of(model, sample, unseen)
        question = experience.meaning.question
        return replace(
            basics, gini=experience.gini(), note=question and say("No Gini. {}", say(question))
        )
    return basics


def _outcomes(part: Part, model: Model, lenient: bool) -> list[_Outcomes]:
    """Return a list of one, so that the parts merge by `+`."""
    if not part.rows.height:
        return []
    scored = scorer(model)(model, part.frame.table, part.rows, lenient)
    at = part.positions
    y = part.rows.collect(lambda block: block.response)
    mean = scored.means()[at]
    known = ~np.isnan(by_row(mean.T))
    repeats = np.ones(len(y)) if part.frame.repeats is None else part.frame.repeats[at]
    weights, shares = prior_weights(part.rows), averaging_weights(part.rows, model.spec)
    sampling = np.ones(len(y))
    if model.spec.weighting.kind == SAMPLING:
        sampling = part.rows.collect(weights_per_trial)
    clusters = np.zeros(len(y), np.int64)
    names = _cluster_columns(model)
    for name in names if part.frame.columns.keys() >= set(names) else ():
        clusters = scattered(clusters) + cluster_keys(part.frame.columns[name])[at]
    columns = y, weights, shares, repeats, sampling, mean, scored.eta[at], clusters
    return [_Outcomes(*(x[known] for x in columns))]


def _cluster_columns(model: Model) -> list[str]:
    """Name those of the model's clusters, or else of its random group with the fewest levels."""
    extras, groups = model.spec.extras, model.spec.design.groups.values()
    if extras.cluster is not None:
        return extras.columns_of(extras.cluster, extras.strata)
    return min(groups, key=lambda each: each.size).columns if groups else []


def _deviances(rows: _Outcomes, likelihood: Likelihood, y: Floats) -> Floats:
    """Return each row's deviance at this response."""
    finite = likelihood.unit_deviance(y, rows.eta)
    # A limiting fit is certain, so it is exactly right or infinitely wrong.
    return np.where(np.isinf(rows.eta), np.where(y == rows.mean, 0.0, math.inf), finite)


def _of_several_classes(
    rows: _Outcomes, likelihood: ClassLikelihood, classes: list[Level], nobs: int, omitted: int
) -> Evaluation:
    weights, total = rows.prior_weights, rows.prior_weights.sum()
    deviance = float(weights @ likelihood.unit_deviance(rows.y, rows.eta.T))
    actual = likelihood.indicators(rows.y)
    predicted = likelihood.indicators(rows.mean.argmax(axis=1))
    confusion = (actual * weights) @ predicted.T
    brier = float(weights @ by_row((actual - rows.mean.T) ** 2) / total)
    return Evaluation(
        nobs=nobs,
        omitted=omitted,
        deviance=deviance,
        rmse=math.sqrt(brier),
        log_loss=float(deviance / (2 * total)),
        accuracy=float(confusion.trace() / total),
        brier=brier,
        confusion=_confusion(confusion, classes),
    )


def _of_two_classes(
    basics: Evaluation, rows: _Outcomes, model: Model, threshold: float
) -> Evaluation:
    """Add a classifier's measures. A row of several trials counts as its successes and failures."""
    likelihood, classes = model.spec.likelihood, list(model.spec.classes or (0, 1))
    y, weights, mean, eta = rows.y, rows.prior_weights, rows.mean, rows.eta
    total = weights.sum()
    counts = np.array([weights * (1 - y), weights * y])
    losses = 0.0
    for outcome, own in enumerate(counts):
        losses += own[own > 0] @ _deviances(rows, likelihood, 0 * y + outcome)[own > 0]
    is_likely = is_above(mean, threshold)
    confusion = counts @ np.array([~is_likely, is_likely], float).T

    # Sort by the predicted chance, and pool the rows that tie.
    order = np.argsort(-eta if likelihood.link.is_decreasing else eta, kind="stable")
    starts = _starts_of_ties(eta[order], likelihood)
    failures, successes = np.add.reduceat(counts[:, order], starts, axis=1)
    chances = mean[order][starts]
    squares = np.add.reduceat((weights * rows.sampling_weights)[order], starts)
    calibration, sizes = _calibration(chances, failures + successes, successes, squares)
    roc = _roc(chances, failures, successes)
    ranks = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(y)))
    clusters = rows.clusters[order] if _cluster_columns(model) else None
    area = delong(counts[:, order], ranks, rows.sampling_weights[order], clusters)
    auc = float(area.values[0])
    return replace(
        basics,
        log_loss=float(losses / (2 * total)),
        accuracy=float(confusion.trace() / total),
        auc=auc,
        gini=2 * auc - 1,
        ks=float(abs(roc.true_positive_rate - roc.false_positive_rate).max()),
        brier=float((counts[0] @ mean**2 + counts[1] @ (1 - mean) ** 2) / total),
        confusion=_confusion(confusion, classes),
        calibration=calibration,
        effective_sizes=sizes,
        roc=roc,
        area=area if np.isfinite(area.root).all() else None,
    )


def _starts_of_ties(eta: Floats, likelihood: Likelihood) -> Integers:
    """Find where sorted linear predictors move on by more than their rounding."""
    finite = np.where(np.isfinite(eta), eta, 0.0)
    noise = ROUNDING * (abs(finite) + likelihood.unit(finite))
    moves = (abs(np.diff(finite)) > noise[1:]) | (np.diff(np.isinf(eta) * np.sign(eta)) != 0)
    return np.flatnonzero(np.append(True, moves))


def _confusion(counts: Floats, classes: list[Level]) -> pd.DataFrame:
    actual, predicted = (pd.Index(classes, name=name) for name in ("actual", "predicted"))
    return pd.DataFrame(counts if (counts % 1).any() else counts.astype(int), actual, predicted)


def _roc(chances: Floats, failures: Floats, successes: Floats) -> pd.DataFrame:
    def rate(counts: Floats) -> Floats:
        return np.append(0.0, np.cumsum(counts[::-1]) / counts.sum())

    columns = {"false_positive_rate": rate(failures), "true_positive_rate": rate(successes)}
    return pd.DataFrame({"threshold": np.append(np.inf, chances[::-1]), **columns})


def _calibration(
    chances: Floats, weights: Floats, successes: Floats, squares: Floats
) -> tuple[pd.DataFrame, Floats]:
    """Return the bins, and their effective sizes. `squares` are of the trials' sampling weights."""
    middles = (weights.cumsum() - weights / 2) / weights.sum()
    _, bins = np.unique((middles * BINS).astype(int), return_inverse=True)
    sizes = np.bincount(bins, weights)
    predicted = np.bincount(bins, chances * weights) / sizes
    observed = np.bincount(bins, successes) / sizes
    table = pd.DataFrame({"predicted": predicted, "observed": observed, "weight": sizes})
    return table, sizes**2 / np.bincount(bins, squares)
