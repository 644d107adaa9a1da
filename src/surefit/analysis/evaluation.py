"""How well a model predicts some rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import averaging_weights, prior_weights
from surefit.arrays import Floats
from surefit.errors import DataError, quote
from surefit.formula.frame import is_lenient
from surefit.io import ArrayTable, Level, Table
from surefit.likelihoods import ClassLikelihood
from surefit.likelihoods.predictors import by_row
from surefit.model.model import Model
from surefit.model.predict import check_columns
from surefit.model.predict_classes import scorer
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.prepare import prepare_again

BINS = 10
SCALARS = (
    "nobs",
    "omitted",
    "deviance",
    "rmse",
    "log_loss",
    "accuracy",
    "auc",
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
    rmse: float
    log_loss: float | None = None
    accuracy: float | None = None
    auc: float | None = None
    brier: float | None = None
    gini: float | None = None
    """For a classifier 2 AUC - 1. For counts and amounts, that of the ordered Lorenz curve."""
    ks: float | None = None
    """The largest gap between the two classes' distributions of predictions."""
    confusion: pd.DataFrame | None = field(default=None, repr=False)
    """Actual classes down, and those predicted at threshold 0.5 across."""
    calibration: pd.DataFrame | None = field(default=None, repr=False)
    """The predicted and observed share of events, in up to ten bins of about equal weight."""
    roc: pd.DataFrame | None = field(default=None, repr=False)

    def scalars(self) -> dict[str, float]:
        """Return the single numbers that apply."""
        return {name: value for name in SCALARS if (value := getattr(self, name)) is not None}


def new_rows(model: Model, table: Table, unseen: str, further: Sequence[str] = ()) -> ModelFrame:
    """Read rows that have the response. They need no cluster."""
    spec = model.spec
    check_columns(spec, table)
    for name in filter(None, (*spec.response_roles, spec.extras.weights)):
        if not table.has(name):
            how = " For a matrix, pass (X, y)." if isinstance(table, ArrayTable) else ""
            raise DataError(
                f"To evaluate this model, the rows need {quote(name)} too.{how}", [name]
            )
    spec = replace(
        spec, extras=replace(spec.extras, cluster=None, other_clusters=(), strata=None, required=())
    )
    return model.with_effects(prepare_again(spec, table, unseen, further))


def evaluate(model: Model, sample: ModelFrame, unseen: str) -> Evaluation:
    """Score the rows."""
    likelihood, lenient = model.spec.likelihood, is_lenient(unseen)

    def outcomes_in(part: Part) -> list[tuple[Floats, ...]]:
        if not part.rows.height:
            return []
        scored = scorer(model)(model, part.frame.table, part.rows, lenient)
        at = part.positions
        y = part.rows.collect(lambda block: block.response)
        mean = scored.means()[at]
        known = ~np.isnan(by_row(mean.T))
        repeats = np.ones(len(y)) if part.frame.repeats is None else part.frame.repeats[at]
        weights = prior_weights(part.rows), averaging_weights(part.rows, model.spec), repeats
        return [tuple(x[known] for x in (y, *weights, mean, scored.eta[at]))]

    found = sample.parts.run(outcomes_in)
    if not sum(len(each[0]) for each in found):
        raise DataError("No row has both a response and a prediction.")
    y, weights, shares, repeats, mean, eta = map(np.concatenate, zip(*found, strict=True))
    counts = round(repeats.sum()), sample.row_counts.height - len(y)
    if isinstance(likelihood, ClassLikelihood):
        deviance = float(weights @ likelihood.unit_deviance(y, eta.T))
        seen, classes = likelihood.indicators(y), list(model.spec.classes or ())
        confusion = (seen * weights) @ likelihood.indicators(mean.argmax(axis=1)).T
        brier = float(weights @ by_row((seen - mean.T) ** 2) / weights.sum())
        return Evaluation(
            *(*counts, deviance, math.sqrt(brier)),
            log_loss=float(deviance / (2 * weights.sum())),
            accuracy=float(confusion.trace() / weights.sum()),
            brier=brier,
            confusion=_confusion(confusion, classes),
        )

    def deviances(y: Floats) -> Floats:  # a limiting fit is certain, so exactly right or wrong
        each = likelihood.unit_deviance(y, eta)
        return np.where(np.isinf(eta), np.where(y == mean, 0.0, math.inf), each)

    total = weights.sum()
    basics = (
        *counts,
        float(weights @ deviances(y)),
        math.sqrt(shares @ (y - mean) ** 2 / shares.sum()),
    )
    if not likelihood.family.takes_trials:
        is_amount = likelihood.family.means[0] == 0 and y.any()
        return Evaluation(
            *basics, gini=Experience.of(model, sample, unseen).gini() if is_amount else None
        )
    # A row of several trials counts as its successes and its failures.
    outcomes = np.array([weights * (1 - y), weights * y])
    losses = sum(n[n > 0] @ deviances(0 * y + k)[n > 0] for k, n in enumerate(outcomes))
    confusion = outcomes @ np.array([mean <= 0.5, mean > 0.5], float).T
    classes = list(model.spec.classes or (0, 1))
    order = np.argsort(eta * (-1 if likelihood.link.is_decreasing else 1), kind="stable")
    ties = np.flatnonzero(np.append(True, eta[order][1:] != eta[order][:-1]))
    failures, successes = np.add.reduceat(outcomes[:, order], ties, axis=1)
    roc = _roc(mean[order][ties], failures, successes)
    return Evaluation(
        *basics,
        log_loss=float(losses / (2 * total)),
        accuracy=float(confusion.trace() / total),
        auc=(auc := float(np.trapezoid(roc.true_positive_rate, roc.false_positive_rate))),
        gini=2 * auc - 1,
        ks=float(abs(roc.true_positive_rate - roc.false_positive_rate).max()),
        brier=float((outcomes[0] @ mean**2 + outcomes[1] @ (1 - mean) ** 2) / total),
        confusion=_confusion(confusion, classes),
        calibration=_calibration(mean[order][ties], failures + successes, successes),
        roc=roc,
    )


def _confusion(counts: Floats, classes: list[Level]) -> pd.DataFrame:
    actual, predicted = (pd.Index(classes, name=name) for name in ("actual", "predicted"))
    return pd.DataFrame(counts if (counts % 1).any() else counts.astype(int), actual, predicted)


def _roc(chances: Floats, failures: Floats, successes: Floats) -> pd.DataFrame:
    def rate(counts: Floats) -> Floats:
        return np.append(0.0, np.cumsum(counts[::-1]) / counts.sum())

    columns = {"false_positive_rate": rate(failures), "true_positive_rate": rate(successes)}
    return pd.DataFrame({"threshold": np.append(np.inf, chances[::-1]), **columns})


def _calibration(chances: Floats, weights: Floats, successes: Floats) -> pd.DataFrame:
    bins = np.unique(
        ((weights.cumsum() - weights / 2) / weights.sum() * BINS).astype(int), return_inverse=True
    )[1]
    sizes = np.bincount(bins, weights)
    shares = [np.bincount(bins, part) / sizes for part in (chances * weights, successes)]
    return pd.DataFrame({"predicted": shares[0], "observed": shares[1], "weight": sizes})
