"""Saying what the rows and numbers of an analysis mean, so that its table can be laid out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from surefit.errors import option
from surefit.model.fitted import Fitted
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.labels import Label, Labeller
from surefit.results.coefficients import notes_on_rows, outcome_name, required_ratio_name
from surefit.wording import all_of, counted, listed, quoted, say

_ADJUSTMENTS = {
    "holm": "p-values are adjusted by Holm's method, and intervals by Bonferroni's.",
    "tukey": "p-values and intervals are adjusted by Tukey's method.",
}


def of_terms(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Describe a table that has a row for each term."""
    labeller = Labeller(fitted.model.spec)
    labels = table.attrs.get("labels", {}) | labeller.terms()
    table.attrs |= {"corner": say("Term"), "has_terms": True, "labels": labels}
    table.attrs["notes"] = [*table.attrs.get("notes", ()), *notes_on_rows(fitted, labeller)]
    return table


def _averaged(
    fitted: Fitted, table: pd.DataFrame, scale: str = "response", corner: str | None = None
) -> pd.DataFrame:
    """Add what all averages of predictions share. By default, `corner` is the variable set."""
    labeller, estimand = Labeller(fitted.model.spec), []
    if held := table.attrs["held"]:
        values = (
            say("{} at {}", labeller.column(k), labeller.level(k, x)) for k, x in held.items()
        )
        estimand.append(say("With {}.", listed(values)))
    if table.attrs.get("time") is not None:
        estimand.append(say("Survival to time {}.", f"{table.attrs['time']:,.15g}"))
        first, last = (f"{x:,.6g}" for x in table.attrs["begins"])
        if first != last:
            estimand.append(say("From each stratum's first entry, at {} to {}.", first, last))
        elif first != "0":
            estimand.append(say("From the first entry, at {}.", first))
        if size := table.attrs["first_rows"]:
            held_on = "Over the first rows of {:,} subjects, with their values held from then on."
            estimand.append(say(held_on, size))
    estimand += _notes_on_groups(fitted, table, scale)
    meaning = [*estimand, *_notes_on_averaging(fitted, table)]
    table.attrs |= {
        "corner": corner or labeller.column(str(table.index.names[-1])),
        "titles": {name: labeller.column(str(name)) for name in table.index.names if name},
        "levels": {
            (name, level): labeller.level(str(name), level)
            for name in table.index.names[:-1]
            for level in table.index.unique(name)
        },
        "outcome": outcome_name(labeller),
        "estimand": estimand,
        "meaning": meaning,
        "notes": [
            say("Outcome: {}.", outcome_name(labeller)),
            *notes_on_rows(fitted, labeller),
            *meaning,
        ],
        "bare": not fitted.has_errors,
    }
    return table


def _notes_on_groups(fitted: Fitted, table: pd.DataFrame, scale: str) -> Iterator[str]:
    """Say whose random effects the averages have."""
    groups = table.attrs["groups"]
    if averaged := [label for label, is_held in groups.items() if not is_held]:
        if scale == "link" and fitted.model.spec.likelihood.link.name != "identity":
            yield say("Within a typical level of {}, and not for the population.", all_of(averaged))
        else:
            yield say("For the population: averaged over the distribution of {}.", all_of(averaged))
    if held := [label for label, is_held in groups.items() if is_held]:
        yield say("Each level of {} has its own effect, with its uncertainty.", all_of(held))
    if group := table.attrs["seen_only"]:
        yield say(
            "Each subgroup has only the levels of {} that were seen in it. To compare the same "
            "ones, give {} in {}.",
            quoted(group),
            all_of(table.attrs["by"]),
            option("at"),
        )
    if traits := table.attrs["traits"]:
        yield say("The level that is named keeps its own {}.", all_of(traits))


def _notes_on_averaging(fitted: Fitted, table: pd.DataFrame) -> Iterator[str]:
    """Say what the averages are over, where that is not simply the rows."""
    spec, named = fitted.model.spec, table.attrs["set"]
    has_weights = spec.extras.weights is not None or spec.extras.trials is not None
    once = say("has the mean weight of its rows") if has_weights else say("counts once")
    if group := table.attrs["counted_once"]:
        yield say("Each {} {}, however many rows it has.", quoted(group), once)
    for time, group in table.attrs.get("times", {}).items():
        yield say("For the effect of {}, each {} {}.", quoted(time), quoted(group), once)
    if unused := [x for x in table.attrs["by"] if x not in spec.design.roles | spec.response_roles]:
        yield say(
            "The model has no term in {}, so the subgroups differ only in their other predictors.",
            all_of(unused),
        )
    if (exposure := _exposure_column(fitted)) and exposure not in table.attrs["traits"]:
        if exposure not in named:
            yield say(
                "Each row keeps its own {}. For rates, set that to one value.", quoted(exposure)
            )
        elif spec.extras.weights is None and not table.attrs["counted_once"]:
            yield say("Every row counts the same, whatever {} it had.", quoted(exposure))
    if (effects := fitted.model.absorbed) and (
        aside := effects.summary.single_rows + fitted.certificate.separated_rows
    ):
        yield say(
            "Over the {}, without the {:,} that were set aside.",
            counted(fitted.statistics.nobs, "fitted row"),
            aside,
        )


def _exposure_column(fitted: Fitted) -> str | None:
    """Return the column that the exposure is made from, if there is just one."""
    exposure = exposure_of(fitted.model.spec)
    columns = exposure.offset.variables if exposure.offset else [exposure.column]
    return columns[0] if len(columns) == 1 else None


def _logged(fitted: Fitted, table: pd.DataFrame) -> None:
    """Name the outcome by what is inside its logarithm."""
    response = fitted.model.spec.response
    function, _, inside = table.attrs["outcome"][:-1].partition("(")
    name = f"1 + {inside}" if function == "log1p" else inside or response.label
    table.attrs["outcome"], table.attrs["notes"][0] = name, say("Outcome: {}.", name)


def of_means(fitted: Fitted, table: pd.DataFrame, scale: str, exponentiate: bool) -> pd.DataFrame:
    """Describe adjusted means. Their tests are hidden, since zero is seldom the hypothesis."""
    _averaged(fitted, table, scale)
    labeller, variable = Labeller(fitted.model.spec), str(table.index.names[-1])
    table.attrs["labels"] = {x: Label(labeller.level(variable, x)) for x in table.index.unique(-1)}
    if table.attrs["is_geometric"]:
        name = "Geometric mean"
        _logged(fitted, table)
    elif scale == "link":
        name = "exp(mean linear predictor)" if exponentiate else "Mean linear predictor"
    elif fitted.model.baseline:
        name = "Adjusted survival"
    elif _exposure_column(fitted) in table.attrs["held"]:
        name = "Adjusted rate"
    else:
        name = "Adjusted mean"
    table.attrs |= {"has_tests": False, "estimate": name}
    return _without_chosen_tests(fitted, table, [variable] * len(table))


def _without_chosen_tests(fitted: Fitted, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Withhold the tests of the rows that are about a column whose terms the response chose."""
    design = fitted.model.spec.design
    chosen = {
        name
        for term in (*design.found_terms, tuple(design.chosen_factors))
        for name in design.variables_of(term)
    }
    if any(is_chosen := [name in chosen for name in names]):
        table.loc[is_chosen, ["statistic", "p_value"]] = np.nan
        table.attrs["notes"].append(say("Terms that were found from the data get no p-values."))
        table.attrs["has_tests"] = table.attrs.get("has_tests", True) and not all(is_chosen)
    return table


def _ratio_of_means(fitted: Fitted) -> str:
    spec = fitted.model.spec
    if spec.follow_up:
        return "Ratio of survival"
    if spec.likelihood.family.classifies:
        return "Risk ratio"
    if spec.likelihood.link.name == "log" and exposure_of(spec).name:
        return required_ratio_name(fitted)
    return "Risk ratio" if fitted.statistics.is_binary else "Ratio of means"


def of_contrasts(
    fitted: Fitted, table: pd.DataFrame, scale: str, exponentiate: bool, adjust: str | None
) -> pd.DataFrame:
    """Describe contrasts between adjusted means."""
    _averaged(fitted, table, scale)
    labeller, variable = Labeller(fitted.model.spec), str(table.index.names[-1])
    table.attrs["labels"] = {
        name: Label(say("{} vs {}", *(labeller.level(variable, level) for level in pair)))
        for name, pair in table.attrs.pop("pairs").items()
    }
    if table.attrs["is_geometric"]:
        table.attrs["ratio"] = "Ratio of geometric means"
        _logged(fitted, table)
    elif exponentiate:
        table.attrs["ratio"] = required_ratio_name(fitted)
    elif scale == "ratio":
        table.attrs["ratio"] = _ratio_of_means(fitted)
    is_plain = scale == "difference"
    table.attrs["estimate"] = "Difference" if is_plain else "Difference on the link scale"
    if is_plain and fitted.model.baseline:
        table.attrs["estimate"] = "Difference in survival"
    if adjust:
        table.attrs["notes"].append(say(_ADJUSTMENTS[adjust]))
        table.attrs["estimand"].append(say(_ADJUSTMENTS[adjust]))
    return _without_chosen_tests(fitted, table, [variable] * len(table))


def of_effects(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Describe average marginal effects."""
    spec = fitted.model.spec
    labeller, labels, variables = Labeller(spec), {}, {}
    coded = {x.expression.label: x for x in spec.design.factors.values() if x.levels}
    prefixes = [outcome.prefix for outcome in spec.likelihood.outcomes(spec.classes or ())]
    for name, contrast in zip(table.index.get_level_values(-1), table["contrast"], strict=True):
        prefix = max((x for x in prefixes if name.startswith(x)), key=len)
        levels = contrast.split(" vs ", 1)
        own = name.removeprefix(prefix).removesuffix(f"[T.{levels[0]}]")
        factor = coded.get(own)
        variables[name] = factor.expression.variables[0] if factor else own
        title = labeller.factor(factor) if factor else labeller.column(own)
        title = (
            say("{}: {}", labeller.level(spec.response, prefix[:-1]), title) if prefix else title
        )
        texts = [labeller.level(factor.expression if factor else own, x) for x in levels]
        labels[name] = Label(say("{} vs {}", *texts), title) if levels[1:] else Label(title)
    table.attrs |= {"labels": labels, "variables": variables, "estimate": "Average effect"}
    names = [variables[name] for name in table.index.get_level_values(-1)]
    return _without_chosen_tests(fitted, _averaged(fitted, table, corner=say("Predictor")), names)


def of_experience(fitted: Fitted, table: pd.DataFrame, is_lift: bool = False) -> pd.DataFrame:
    """Describe a table of actual against expected, or of lift."""
    labeller, own_words = Labeller(fitted.model.spec), table.attrs.pop("own_words", {})
    *outer, name = map(str, table.index.names)
    *outer_texts, texts = (
        {x: labeller.level(str(column), own_words.get(x, x)) for x in table.index.unique(k)}
        for k, column in enumerate(table.index.names)
    )
    for column, own in zip(outer, outer_texts, strict=True):
        table.attrs["titles"] = {column: labeller.column(column)}
        table.attrs["levels"] = {(column, x): text for x, text in own.items()}
    table.attrs |= {
        "corner": say("bin") if is_lift else labeller.column(name),
        "labels": {x: Label(text) for x, text in texts.items()},
        "outcome": outcome_name(labeller),
    }
    return table


def with_event(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Name the event if it is a word, since that could as well be "good" as "bad"."""
    spec = fitted.model.spec
    if any(isinstance(x, str) for x in spec.classes or ()):
        note = say("Outcome: {}.", outcome_name(Labeller(spec)))
        table.attrs["notes"] = [note, *table.attrs.get("notes", ())]
    return table
