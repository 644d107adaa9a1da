"""A premium against the amounts that were paid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surefit.analysis.experience import TOTALS, Experience
from surefit.arrays import Floats
from surefit.errors import DataError, option, quote
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.frame import is_lenient
from surefit.formula.syntax import Expression
from surefit.io import Role, Table
from surefit.model.model import Model
from surefit.model.predict_classes import scorer
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.prepare import prepare_again
from surefit.model_frame.spec import ModelSpec
from surefit.model_frame.weights import SAMPLING, Weighting


@dataclass(frozen=True)
class PremiumEvaluation:
    """The totals and means are weighted as the frequency's rows are."""

    nobs: int
    omitted: int
    """Rows left out for a missing value, a zero weight or exposure, or a missing prediction."""
    exposure: float
    actual: float
    expected: float
    ratio: float
    """Of the amount paid to the premium: the loss ratio."""
    rmse: float
    gini: float
    """That of the Lorenz curve of the amounts paid, in order of the premium's rate."""


class Book(NamedTuple):
    """The same rows for each model, with the amounts paid and the premiums."""

    samples: list[ModelFrame]
    experience: Experience

    @classmethod
    def of(cls, sample: ModelFrame, experience: Experience, loading: float) -> "Book":
        """Take one model's rows. Sampling weights get back their scale, which totals need."""
        scale = sample.spec.weighting.divisor
        totals = {name: scale * getattr(experience, name) for name in (*TOTALS, "policies")}
        totals["expected"] *= loading
        return cls([sample], replace(experience, **totals))

    def times(self, severity: Model, paid: "Paid", table: Table, unseen: str) -> "Book":
        """Turn the claims into amounts. The `severity` is at one claim."""
        (first,), rows = self.samples, _policies(severity, table, unseen, paid.roles)
        is_shared = np.isin(first.positions, rows.positions)
        rows = rows.where(np.isin(rows.positions, first.positions))
        if not is_shared.any():
            raise DataError("No row has both a frequency and a severity.")
        task = partial(_amounts, severity, paid.expressions, is_lenient(unseen))
        means, amounts, *counts = rows.collect(task).T
        own = self.experience.at(is_shared)
        claims = own.actual / own.policies
        if counts and not _are_claims(counts[0], claims):
            raise DataError(
                f"The severity's weights {quote(paid.counts)} are not the numbers of claims, so "
                f"they do not give the totals paid. Name that column with {option('paid')}."
            )
        if paid.is_per_claim is None and claims.max() > 1.5:
            raise DataError(
                f"{quote(paid.amount.label)} could be a row's total or its mean for one claim. "
                f"Name the column of the totals paid with {option('paid')}."
            )
        amounts = amounts * (counts[0] if counts else claims if paid.is_per_claim else 1.0)
        amounts = np.where(~np.isfinite(amounts) & (claims == 0), 0.0, amounts)
        own = replace(own, actual=own.policies * amounts, expected=own.expected * means)
        own = own.only(np.isfinite(amounts) & np.isfinite(means) & (own.exposure > 0))
        if not own.exposure.any():
            raise DataError("No row has both an amount paid and a premium.")
        return Book([first.where(is_shared), rows], own)

    def evaluation(self) -> PremiumEvaluation:
        own, is_used = self.experience, self.experience.exposure > 0
        exposure, actual, expected = (
            float(x.sum()) for x in (own.exposure, own.actual, own.expected)
        )
        weights, first = own.policies[is_used], self.samples[0]
        rmse = math.sqrt(
            ((own.actual - own.expected)[is_used] ** 2 / weights).sum() / weights.sum()
        )
        nobs, omitted = first.where(is_used).nobs, first.row_counts.chosen - int(is_used.sum())
        return PremiumEvaluation(
            nobs, omitted, exposure, actual, expected, actual / expected, rmse, own.gini()
        )


class Paid(NamedTuple):
    """Where the amounts paid are."""

    amount: Expression
    is_per_claim: bool | None
    """None where the severity does not tell."""
    counts: str | None
    """The severity's own column for the number of claims, if it has one and the rows do too."""
    roles: dict[str, Role]

    @classmethod
    def of(
        cls, severity: ModelSpec, frequency: ModelSpec, table: Table, column: str | None
    ) -> "Paid":
        """Without a `column` of totals, they follow from the severity's response."""
        if column is not None:
            table.resolve_all([column])
            return cls(column_expression(column), False, None, {column: Role.AMOUNT})
        response, roles = severity.response, dict(severity.response_roles)
        for name in (x for x in roles if not table.has(x)):
            raise DataError(
                f"The rows need {quote(name)} too. Or name the column of the totals paid with "
                f"{option('paid')}.",
                [name],
            )
        found = exposure_of(severity)
        if found.column or found.name in frequency.response.variables:
            return cls(response, False, None, roles)
        counts = severity.extras.weights if severity.weighting.kind != SAMPLING else None
        counts = None if counts == frequency.extras.weights else counts
        if counts and table.has(counts):
            return cls(response, True, counts, {counts: Role.NUMBER} | roles)
        reads_claims = set(response.variables) & set(frequency.response.variables)
        return cls(response, True if counts or reads_claims else None, None, roles)

    @property
    def expressions(self) -> list[Expression]:
        return [self.amount, *map(column_expression, filter(None, [self.counts]))]


def _are_claims(counts: Floats, claims: Floats) -> bool:
    """The frequency's `claims` may be capped, or only say whether there was any."""
    counts, claims = counts[np.isfinite(counts)], claims[np.isfinite(counts)].round(6)
    is_capped = claims == claims.max(initial=0)
    return bool(np.where(is_capped, (counts >= claims) & (counts % 1 == 0), counts == claims).all())


def _policies(model: Model, table: Table, unseen: str, further: dict[str, Role]) -> ModelFrame:
    """Read every row that a severity can price, whether or not it has a claim."""
    spec = replace(
        model.spec.without_instruments,
        response=Expression("(one)", "(one)", 1.0),
        response_roles={},
        classes=None,
        extras=Extras(offset=model.spec.extras.offset),
        weighting=Weighting(),
    )
    return model.with_effects(prepare_again(spec, table, unseen, further))


def _amounts(model: Model, expressions: Sequence[Expression], lenient: bool, part: Part) -> Floats:
    """Return each row's severity, and then the expressions' values, which need not be finite."""
    if not part.rows.height:
        return np.empty((0, 1 + len(expressions)))
    frame = part.frame.changed({})
    frame.counted = np.zeros(frame.table.height, bool)
    means = scorer(model)(model, part.frame.table, part.rows, lenient).means()
    return np.column_stack([means, *map(frame.numbers, expressions)])[part.positions]
