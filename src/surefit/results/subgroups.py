"""The table of an effect within subgroups, and its layout."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.anova import TITLES
from surefit.analysis.means import exponentiated
from surefit.analysis.subgroups import Subgrouping, counts_time
from surefit.formula.design import Factor
from surefit.io import Level
from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Labeller
from surefit.outputs import writing
from surefit.results import office
from surefit.results.cautions import FEW_CLUSTERS, UNIMPUTED, cautions
from surefit.results.coefficients import (
    counts_events,
    counts_heading,
    counts_text,
    notes_on_rows,
    outcome_name,
    required_ratio_name,
)
from surefit.results.layout import ESTIMATES, one_column
from surefit.results.result_table import ResultTable
from surefit.results.sheet import Layout, Row, Sheet, short_p
from surefit.wording import counted, listed, say

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALL = "all"
"""What stands for both the variable and the level in the rows for the whole sample."""
PICTURES = ".png", ".svg", ".pdf", ".jpg", ".jpeg"


class Names(NamedTuple):
    heading: str
    text: str


@dataclass(frozen=True)
class SubgroupLayout(Layout):
    names: Mapping[tuple[Any, ...], Names]
    arms: Mapping[str, str]
    """The heading of the counts whose columns have each suffix."""
    has_events: bool
    by_time: bool = False

    def lines(self, frame: pd.DataFrame) -> Iterator[tuple[Row, int | None]]:
        """Yield each row of the sheet, with its position in the frame unless it is a heading."""
        heading, cells = "", one_column(frame)[1]
        for k, (key, row) in enumerate(zip(frame.index, frame.to_dict("records"), strict=True)):
            own = self.names[key]
            if own.heading and own.heading != heading:
                blanks = [""] * (len(self.arms) + 2)
                yield Row([own.heading, *blanks, short_p(row["p_interaction"])]), None
            heading = own.heading
            counts = (
                counts_text(row[f"n{x}"], row.get(f"events{x}", 0), self.has_events)
                for x in self.arms
            )
            yield Row([own.text, *counts, cells[k], short_p(row["p_value"]), ""], bool(heading)), k

    def sheet(self, frame: pd.DataFrame) -> Sheet | None:
        counts = [x + arm for arm in self.arms for x in ("n", "events")[: 1 + self.has_events]]
        is_whole = {*ESTIMATES, *counts, "p_interaction"} <= {*frame}
        if not (is_whole and len(frame) and all(key in self.names for key in frame.index)):
            return None
        tests = [one_column(frame)[0], say("p-value"), say("p for interaction")]
        rows = [row for row, _ in self.lines(frame)]
        sheet = Sheet([say("Subgroup"), *self.arms.values(), *tests], rows)
        if len(self.arms) > 1:
            sheet.spanners = [
                ("", 1),
                (counts_heading(self.has_events, self.by_time), 2),
                *[("", 1)] * 3,
            ]
        return sheet


class SubgroupTable(ResultTable):
    """What `Fit.subgroups` returns."""

    @property
    def _constructor(self) -> Any:
        return SubgroupTable

    def plot(self, ax: "Axes | None" = None) -> "Axes":  # type: ignore[override]
        """Draw the forest plot.

        Args:
            ax: The Axes to draw on. By default there is a new figure.

        Returns:
            The Axes.

        Example:
            >>> fit = surefit.fit("stroke ~ treatment", "examples/cohort.csv", family="binomial")
            >>> fit.subgroups("treatment", ["sex"]).plot().get_xscale()
            'log'
        """
        from surefit.results.plots.forest import draw_subgroups

        return draw_subgroups(self, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table as any other, or the forest plot as .png, .svg, .pdf or .jpg.

        Args:
            path: The file. A Word document gets both.

        Example:
            >>> fit = surefit.fit("stroke ~ treatment", "examples/cohort.csv", family="binomial")
            >>> fit.subgroups("treatment", ["sex"]).save("subgroups.docx")
        """
        if (ending := Path(path).suffix.lower()) not in (*PICTURES, ".docx"):
            return super().save(path)
        from surefit.results.plots import canvas

        if ending != ".docx":
            return canvas.write(path, self.inputs, self.plot)
        picture = canvas.as_png(self.plot(canvas.blank()), canvas.PRINT_DPI)
        with writing(path, self.inputs) as draft:
            office.write_word(self.sheet(), draft, picture)


def subgroup_frame(
    fitted: Fitted, exposure: Factor, found: Sequence[Subgrouping], level: float, exponentiate: bool
) -> pd.DataFrame:
    """Join the subgroupings' rows, and say what they mean."""
    labeller, has_events = Labeller(fitted.model.spec), counts_events(fitted)
    has_several = len(exposure.levels or ()) > 2
    tables, names = [], {}
    for each in found:
        own, factor = Labeller(each.fitted.model.spec), each.factor
        variable = (factor.expression.column or factor.expression.label) if factor else ALL
        variable = f"C({ALL})" if factor and variable == ALL else variable
        for subgroup, arm in zip(each.table["subgroup"], each.table["arm"], strict=True):
            key: tuple[Level, ...] = (variable, (factor.levels or ())[subgroup] if factor else ALL)
            text = own.column_of(factor, subgroup) if factor else say("Overall")
            if has_several:
                key += ((exposure.levels or ())[arm],)
                text = say("{}: {}", text, labeller.column_of(exposure, arm))
            names[key] = Names(own.factor(factor) if factor else "", text)
        why = say("Not estimable: in one of its arms, a subgroup has no rows or only one outcome.")
        reasons = np.where(each.table["is_known"], "", why)
        lone = say("Not shown: a subgroup has too few clusters for its error to be measured.")
        reasons = np.where(each.table.get("is_lone", False), lone, reasons)
        table = each.table.drop(columns=["is_lone", "clusters"], errors="ignore")
        tables.append(table.assign(p_interaction=each.test.p_value, reason=reasons))
    frame = pd.concat(tables).drop(columns=["subgroup", "arm", "is_known"])
    levels = ["variable", "level", *["arm"] * has_several]
    frame.index = pd.MultiIndex.from_tuples(list(names), names=levels)
    unwanted = [] if has_events else ["events", "events_reference"]
    frame = frame.drop(columns=unwanted + ["reason"] * (not any(frame["reason"])), errors="ignore")
    if exponentiate:
        frame = frame.assign(**exponentiated({name: frame[name].to_numpy() for name in ESTIMATES}))
    by_time = counts_time(fitted.model.spec)
    arms = (
        _arms(exposure, labeller)
        if "n_reference" in frame
        else {"": counts_heading(has_events, by_time)}
    )
    is_per_unit = not exposure.levels and "n_reference" not in frame
    comparison = _comparison(exposure, labeller, is_per_unit)
    frame.attrs |= {
        "layout": SubgroupLayout(names, arms, has_events, by_time),
        "ratio": required_ratio_name(fitted) if exponentiate else None,
        "level": level,
        "outcome": outcome_name(labeller),
        "exposure": comparison,
        "notes": list(_notes(fitted, exposure, comparison, found)),
        "cautions": _cautions(found),
    }
    return frame


def _arms(exposure: Factor, labeller: Labeller) -> dict[str, str]:
    if not exposure.levels:
        return {
            "": f"{labeller.factor(exposure)} = 1",
            "_reference": f"{labeller.factor(exposure)} = 0",
        }
    (first, *others), reference = exposure.kept(reduced=True), exposure.reference
    own = say("This level") if others else labeller.column_of(exposure, first)
    texts = {"": own, "_reference": labeller.column_of(exposure, reference)}
    name = labeller.factor(exposure)
    return {arm: f"{name} = {x}" if x.isdigit() else x for arm, x in texts.items()}


def _comparison(exposure: Factor, labeller: Labeller, is_per_unit: bool) -> str:
    name = labeller.factor(exposure)
    if not exposure.levels:
        return (
            say("{}, per unit", name) if is_per_unit else say("{}: {}", name, say("{} vs {}", 1, 0))
        )
    others = listed(labeller.column_of(exposure, k) for k in exposure.kept(reduced=True))
    reference = labeller.column_of(exposure, exposure.reference)
    return say("{}: {}", name, say("{} vs {}", others, reference))


def _notes(
    fitted: Fitted, exposure: Factor, comparison: str, found: Sequence[Subgrouping]
) -> Iterator[str]:
    labeller, design = Labeller(fitted.model.spec), fitted.model.spec.design
    yield say("Outcome: {}.", outcome_name(labeller))
    yield say("Effect of {}.", comparison)
    if others := [x for x in design.variables if x not in exposure.expression.variables]:
        yield say("Adjusted for {}.", listed(map(labeller.column, others)))
    yield from notes_on_rows(fitted, labeller)
    if fitted.copies:
        yield say("The counts are means over the imputed copies.")
    tests = listed(say(TITLES[name]) for name in dict.fromkeys(x.test_name for x in found[1:]))
    yield say(
        "Each variable has a model with its interaction. The {} of those are not adjusted for "
        "their number.",
        tests,
    )
    for each in found[1:]:
        name = Labeller(each.fitted.model.spec).factor(each.factor) if each.factor else ""
        if (lost := each.fitted.omitted.incomplete - fitted.omitted.incomplete) > 0:
            yield say("In no subgroup, for lack of {}: {}.", name, counted(lost, "row"))
        fewest = each.table["clusters"].min() if "clusters" in each.table else math.inf
        covariance = each.fitted.model.covariance
        if 1 < fewest < min(FEW_CLUSTERS, covariance.fewest_clusters) and (
            "variant" not in covariance.settings
        ):
            yield say(
                "A subgroup of {} has only {} clusters, so its interval tends to be too short.",
                name,
                int(fewest),
            )
        if math.isnan(each.test.p_value):
            yield say("{}: {}", name, say("No test: {}.", say(each.test.reason)))


def _cautions(found: Sequence[Subgrouping]) -> tuple[Any, ...]:
    """Those of the fit, and any of a new kind. Some aliasing is expected, and shows in the rows."""
    first = cautions(found[0].fitted)
    known = {"aliased columns", "separation", *(caution.topic for caution in first)}
    later = [x for each in found[1:] for x in cautions(each.fitted)]
    kinds = {x.topic: x for x in reversed(later) if x.topic not in known}
    return (*dict.fromkeys([*first, *kinds.values(), *(x for x in later if x.topic == UNIMPUTED)]),)
