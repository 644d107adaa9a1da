"""Files and frames, turned into typed and checked columns."""

from surefit.data.columns import Column, Labels, Level, Numbers, Role
from surefit.data.frames import ArrayTable
from surefit.data.sources import as_table
from surefit.data.table import Table

__all__ = ["ArrayTable", "Column", "Labels", "Level", "Numbers", "Role", "Table", "as_table"]
