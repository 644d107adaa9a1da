"""Counting the predictions that the training rows say little about."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from surefit.arrays import Flags
from surefit.errors import count, quote
from surefit.formula.design import Design
from surefit.formula.frame import Frame
from surefit.formula.gaps import GapRules
from surefit.formula.ranges import Range, is_far_outside
from surefit.io import Table


@dataclass
class Extrapolations:
    """How many scored rows so far had a new level of each random group, or a far-out number."""

    new_levels: Counter[str] = field(default_factory=Counter)
    far_outside: Counter[tuple[str, Range]] = field(default_factory=Counter)

    def add(self, design: Design, table: Table, scored: Flags) -> None:
        """Count among the rows of a table that got a prediction."""
        ranges = {x: design.ranges[x] for x in design.variables if x in design.ranges}
        names = [*ranges, *(name for each in design.groups.values() for name in each.columns)]
        if not (names and scored.any()):
            return
        frame = Frame(
            table,
            {name: design.roles[name] for name in names},
            design.states,
            GapRules(frozenset(names)),
        )
        frame.counted = scored
        for grouping in design.groups.values():
            codes = frame.levels_of(grouping)
            self.new_levels[grouping.label] += int(np.count_nonzero(scored & (codes < 0)))
        for name, ends in ranges.items():
            values = np.asarray(getattr(frame.columns[name], "values", np.nan), float)
            is_far = scored & is_far_outside(values, *ends)
            self.far_outside[name, ends] += int(np.count_nonzero(is_far))

    def remarks(self) -> list[str]:
        """Return a sentence for each group and each column that had any."""
        remarks = [
            f"{quote(label)} has a new level in {count(rows, 'row')}, scored with no random effect."
            for label, rows in (+self.new_levels).items()
        ]
        for (name, (low, high)), rows in (+self.far_outside).items():
            remarks.append(
                f"{quote(name)} is far outside its training range, about {low:.15g} to "
                f"{high:.15g}, in {count(rows, 'row')}."
            )
        return remarks
