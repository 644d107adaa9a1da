"""Files and frames, turned into typed and checked columns."""

from surefit.io.columns import Column, Labels, Level, Numbers, Role
from surefit.io.frames import ArrayTable
from surefit.io.sources import as_table
from surefit.io.table import Table

__all__ = ["ArrayTable", "Column", "Labels", "Level", "Numbers", "Role", "Table", "as_table"]
