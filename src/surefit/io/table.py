"""Named columns of equal length, read only when a model asks for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import pandas as pd

from surefit.arrays import Array, Floats, Integers
from surefit.engine.threads import map_in_order
from surefit.faults import Fault, or_fault, refuse_faults
from surefit.io.columns import Column, Role
from surefit.io.convert import to_column
from surefit.io.provenance import Provenance


class Table(Provenance, ABC):
    """The user's data, which is never written to."""

    names: list[str]

    @property
    @abstractmethod
    def height(self) -> int:
        """The number of rows."""

    @abstractmethod
    def fetch(self, names: list[str]) -> list[Any]:
        """Return these columns in any form that `convert.to_column` takes."""

    def read(self, roles: Mapping[str, Role]) -> dict[str, Column]:
        """Read some columns, each as its role asks."""
        found = self.try_read(roles)
        refuse_faults(found.values())
        return {name: column for name, column in found.items() if not isinstance(column, Fault)}

    def try_read(self, roles: Mapping[str, Role]) -> dict[str, Column | Fault]:
        """Do the same, with its fault in the place of any column that cannot be read."""
        raw = self.fetch(self.resolve_all(roles))
        jobs = list(zip(raw, roles, roles.values(), strict=True))
        most = math.inf if jobs and self.height > 50_000 else 1
        columns = map_in_order(lambda job: or_fault(to_column, *job, self), jobs, most)
        return dict(zip(roles, columns, strict=True))

    @property
    def pandas_index(self) -> "pd.Index[Any] | None":
        """The index that a pandas Series must agree with to be added as a column."""
        return None

    def by_position(self, names: list[str]) -> "Table":
        """Give these names to the columns, if they have none of their own and are as many."""
        return self

    def original(self, values: Floats) -> Array:
        """Return the user's tensor if these values are its copy in main memory, else them."""
        return values

    def labels(self, rows: Integers) -> "pd.Index[Any]":
        """Return what the user calls these rows."""
        return pd.Index(rows)
