"""Saying what the rows and numbers of an analysis mean, so that its table can be laid out."""

import pandas as pd

from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Label, Labeller
from surefit.results.coefficients import outcome_name, required_ratio_name

_ADJUSTMENTS = {
    "holm": "p-values are adjusted by Holm's method, and intervals by Bonferroni's.",
    "tukey": "p-values and intervals are adjusted by Tukey's method.",
}


def of_terms(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Describe a table that has a row for each term."""
    table.attrs |= {"corner": "Term", "labels": Labeller(fitted.model.spec, {}).terms()}
    return table


def _averaged(fitted: Fitted, table: pd.DataFrame, corner: str | None = None) -> pd.DataFrame:
    """Add what all averages of predictions share. By default, `corner` is the variable set."""
    labeller = Labeller(fitted.model.spec, {})
    notes = [f"Outcome: {outcome_name(labeller)}."]
    if held := table.attrs["held"]:
        notes.append(f"With {', '.join(f'{labeller.column(k)} at {x}' for k, x in held.items())}.")
    table.attrs |= {
        "corner": corner or labeller.column(str(table.index.names[-1])),
        "titles": {name: labeller.column(str(name)) for name in table.index.names if name},
        "outcome": outcome_name(labeller),
        "notes": notes,
        "bare": not fitted.has_errors,
    }
    return table


def of_means(fitted: Fitted, table: pd.DataFrame, scale: str, exponentiate: bool) -> pd.DataFrame:
    """Describe adjusted means. Their tests are hidden, since zero is seldom the hypothesis."""
    name = "Adjusted mean" if scale == "response" else "Mean linear predictor"
    table.attrs |= {
        "has_tests": False,
        "estimate": f"exp({name.lower()})" if exponentiate else name,
    }
    return _averaged(fitted, table)


def of_contrasts(
    fitted: Fitted, table: pd.DataFrame, scale: str, exponentiate: bool, adjust: str | None
) -> pd.DataFrame:
    """Describe contrasts between adjusted means."""
    _averaged(fitted, table)
    if exponentiate:
        table.attrs["ratio"] = required_ratio_name(fitted)
    elif scale == "ratio":
        is_risk = fitted.model.spec.likelihood.family.classifies or fitted.statistics.is_binary
        table.attrs["ratio"] = "Risk ratio" if is_risk else "Ratio of means"
    is_plain = scale == "difference"
    table.attrs["estimate"] = "Difference" if is_plain else "Difference on the link scale"
    if adjust:
        table.attrs["notes"].append(_ADJUSTMENTS[adjust])
    return table


def of_effects(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Describe average marginal effects."""
    labeller = Labeller(fitted.model.spec, {})
    labels = {}
    factors = fitted.model.spec.design.factors.values()
    coded = {x.expression.label: labeller.factor(x) for x in factors if x.levels}
    for name, contrast in zip(table.index.get_level_values(-1), table["contrast"], strict=True):
        first = contrast.partition(" vs ")[0]
        variable = name.removesuffix(f"[T.{first}]")
        variable = coded.get(variable) or labeller.column(variable)
        labels[name] = Label(contrast, variable) if " vs " in contrast else Label(variable)
    table.attrs |= {"labels": labels, "estimate": "Average effect"}
    return _averaged(fitted, table, "Predictor")


def of_experience(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Describe a table of actual against expected, or of lift."""
    labeller = Labeller(fitted.model.spec, {})
    table.attrs |= {
        "corner": labeller.column(str(table.index.name)),
        "outcome": outcome_name(labeller),
    }
    return table
