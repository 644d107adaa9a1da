"""Saying what the rows and numbers of an analysis mean, so that its table can be laid out."""

from collections.abc import Iterator

import pandas as pd

from surefit.errors import count, quote
from surefit.model.fitted import Fitted
from surefit.model_frame.exposure import exposure_of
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
    notes += _estimand_notes(fitted, table)
    table.attrs |= {
        "corner": corner or labeller.column(str(table.index.names[-1])),
        "titles": {name: labeller.column(str(name)) for name in table.index.names if name},
        "outcome": outcome_name(labeller),
        "notes": notes,
        "bare": not fitted.has_errors,
    }
    return table


def _estimand_notes(fitted: Fitted, table: pd.DataFrame) -> Iterator[str]:
    """Say what the averages are over, where that is not simply the rows."""
    groups, exposure = table.attrs["groups"], _exposure_column(fitted)
    if averaged := [quote(label) for label, is_held in groups.items() if not is_held]:
        yield f"For the population: averaged over the distribution of {' and '.join(averaged)}."
    if held := [quote(label) for label, is_held in groups.items() if is_held]:
        yield f"Each level of {' and '.join(held)} has its own effect, with its uncertainty."
    if exposure and exposure not in table.attrs["set"]:
        yield f"Each row keeps its own {quote(exposure)}. For rates, set that to 1."
    if (effects := fitted.model.absorbed) and (
        aside := effects.summary.single_rows + fitted.certificate.separated_rows
    ):
        yield (
            f"Over the {count(fitted.statistics.nobs, 'fitted row')}, without the {aside:,} that "
            "were set aside."
        )


def _exposure_column(fitted: Fitted) -> str | None:
    """Return the column that a mean is proportional to, if there is one."""
    exposure = exposure_of(fitted.model.spec)
    is_a_column = exposure.column or exposure.name in fitted.model.spec.design.roles
    return exposure.name if is_a_column else None


def _logged(fitted: Fitted, table: pd.DataFrame) -> None:
    """Name the outcome by what is inside its logarithm."""
    response = fitted.model.spec.response
    function, _, inside = table.attrs["outcome"][:-1].partition("(")
    name = f"1 + {inside}" if function == "log1p" else inside or response.label
    table.attrs["outcome"], table.attrs["notes"][0] = name, f"Outcome: {name}."


def of_means(fitted: Fitted, table: pd.DataFrame, scale: str, exponentiate: bool) -> pd.DataFrame:
    """Describe adjusted means. Their tests are hidden, since zero is seldom the hypothesis."""
    _averaged(fitted, table)
    if table.attrs["is_geometric"]:
        name = "Geometric mean"
        _logged(fitted, table)
    elif scale == "link":
        name = "exp(mean linear predictor)" if exponentiate else "Mean linear predictor"
    elif table.attrs["held"].get(_exposure_column(fitted)) == 1:
        name = "Adjusted rate"
    else:
        name = "Adjusted mean"
    table.attrs |= {"has_tests": False, "estimate": name}
    return table


def _ratio_of_means(fitted: Fitted) -> str:
    spec = fitted.model.spec
    if spec.likelihood.family.classifies:
        return "Risk ratio"
    if spec.likelihood.link.name == "log" and exposure_of(spec).name:
        return required_ratio_name(fitted)
    return "Risk ratio" if fitted.statistics.is_binary else "Ratio of means"


def of_contrasts(
    fitted: Fitted, table: pd.DataFrame, scale: str, exponentiate: bool, adjust: str | None
) -> pd.DataFrame:
    """Describe contrasts between adjusted means."""
    _averaged(fitted, table)
    if table.attrs["is_geometric"]:
        table.attrs["ratio"] = "Ratio of geometric means"
        _logged(fitted, table)
    elif exponentiate:
        table.attrs["ratio"] = required_ratio_name(fitted)
    elif scale == "ratio":
        table.attrs["ratio"] = _ratio_of_means(fitted)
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
