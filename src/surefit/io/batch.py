"""Some consecutive rows of a table that is read in pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import Flags, Integers
from surefit.io.columns import ValueLabels
from surefit.io.numbers import Style
from surefit.io.table import Table


@dataclass
class Batch(Table):
    """It knows where its rows came from, so that a message can point at one."""

    names: list[str]
    arrays: list[Any]
    lines: Sequence[int] | Integers
    """The number that each row has in its source."""
    source: str = ""
    """Which file or partition that is, if there are several."""
    unit: str = "row"
    style: Style = field(default_factory=Style)
    folds_case: bool = False
    hint: str = ""
    value_labels: dict[str, ValueLabels] = field(default_factory=dict)
    index: "pd.Index[Any] | int" = 0
    """What the user calls the rows, or else how many rows come before them."""
    marks: dict[str, str] | None = None

    def __post_init__(self) -> None:
        lines = self.lines
        if len(lines) and lines[-1] - lines[0] == len(lines) - 1:
            self.lines = range(lines[0], lines[-1] + 1)

    @property
    def height(self) -> int:
        return len(self.lines)

    def fetch(self, names: list[str]) -> list[Any]:
        return [self.arrays[self.names.index(name)] for name in names]

    def labels(self, rows: Integers) -> "pd.Index[Any]":
        return pd.Index(rows + self.index) if isinstance(self.index, int) else self.index[rows]

    def locate(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}" + (f" of {self.source}" if self.source else "")

    def where(self, flags: Flags) -> str:
        # A count would be of this batch alone.
        return self.locate(int(np.argmax(flags))) + (" (and other rows)" if flags.sum() > 1 else "")
