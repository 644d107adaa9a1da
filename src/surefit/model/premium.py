"""The product of a frequency and a severity: which is which, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from surefit.errors import FormulaError, option, quote
from surefit.formula.syntax import Operation
from surefit.io import Table
from surefit.model.exposures import without_exposure
from surefit.model.model import Model
from surefit.model.predict_classes import scorer
from surefit.model.scoring import PredictionRequest
from surefit.model.sketch import Sketch
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.spec import ModelSpec

_OTHER_SCALES = ("log", "log1p", "log2", "log10", "sqrt")


def is_count(spec: ModelSpec) -> bool:
    """Tell whether a model is of claims, or of whether there is one, and not of an amount."""
    return spec.likelihood.family.discrete and not (
        spec.fractional and spec.likelihood.family.takes_trials
    )


def require_amounts(spec: ModelSpec) -> None:
    """Refuse a model whose predictions cannot be multiplied."""
    if spec.likelihood.has_classes or spec.risk:
        raise FormulaError(
            f"{quote(spec.formula)} predicts no single mean, so it cannot be part of a premium."
        )
    if isinstance(node := spec.response.node, Operation) and node.operator in _OTHER_SCALES:
        raise FormulaError(
            f"The model of {quote(spec.response.label)} does not predict an amount. For a premium, "
            f"fit the amount itself, with {option('family', 'gamma')} and {option('link', 'log')}."
        )


def per_claim(severity: Model, frequency: ModelSpec, sketch: Sketch | None) -> Model:
    """Return a severity at one claim. An offset is its exposure only if it reads the claims."""
    found, size = exposure_of(severity.spec), frequency.precisions
    claims = [name for name in frequency.response.variables if name != size]
    if used := [name for name in claims if name in severity.in_use.spec.design.variables]:
        raise FormulaError(
            f"The severity reads {quote(used[0])}, which is not known when a policy is priced. "
            "Leave that term out."
        )
    theirs = exposure_of(frequency).name or size
    if found.name and found.name == theirs:
        raise FormulaError(
            f"Both models are per unit of {quote(theirs)}, so their product is no premium. A "
            "severity's exposure is the number of claims."
        )
    if found.column and found.column not in claims and sketch and not sketch.counts_claims:
        raise FormulaError(
            f"A severity's exposure is set to one claim, but {quote(found.column)} is no number of "
            f"claims. To keep it as a factor, write offset(log({found.column})) in the formula."
        )
    is_claims = found.offset and set(found.offset.variables) <= set(claims)
    if found.rivals and set(found.rivals) & set(claims):
        found.require_known()
    if found.column or is_claims:
        return without_exposure(severity)
    return replace(severity, spec=replace(severity.spec, is_per_unit=True))


@dataclass(frozen=True)
class PremiumRequest(PredictionRequest):
    """Its own model is the frequency."""

    severities: Sequence[Model] = ()
    loading: float = 1.0

    def _further_columns(self) -> list[str]:
        specs = (model.in_use.spec for model in self.severities)
        return [name for spec in specs for name in (*spec.design.roles, *spec.offset_columns)]

    def _whole(self, table: Table) -> Any:
        """The two models' errors are taken as independent, on the scale of the logarithm."""
        models = [self.model, *(x if self.interval else x.in_use for x in self.severities)]
        scored = [scorer(model).of(model, table, self.unseen) for model in models]
        self.substituted.append(max(each.substituted for each in scored))
        premium = self.loading * np.prod([each.means() for each in scored], axis=0)
        if not self.interval:
            return premium
        ratio = np.exp(np.hypot.reduce([each.reach(self.level) for each in scored], initial=0))
        rows = table.labels(np.arange(table.height))
        columns = premium, premium / ratio, premium * ratio
        return pd.DataFrame(np.column_stack(columns), rows, self.columns)
