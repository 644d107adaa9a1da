"""Each column of a table as it is read: its type, what it lacks, its values, and any fault."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surefit.engine.merge import Peak
from surefit.engine.parts import Parts
from surefit.errors import listing, quote
from surefit.faults import Fault, or_fault
from surefit.io.columns import Column, Numbers, Role, Seen
from surefit.io.data_checks import check_column
from surefit.io.infer_types import typed_parts
from surefit.io.table import Table
from surefit.io.text import DATES

COLUMNS = ["type", "missing", "lowest", "highest", "levels", "values", "problem"]


def describe_table(table: Table) -> pd.DataFrame:
    """Return a row for each column that has a name."""
    names = [name for name in dict.fromkeys(table.names) if name]
    single = [name for name in names if len(table.spellings(name)) == 1]
    rows = _described(table, single, Role.AUTO)
    # A column that cannot be read in the usual way is shown just as it is typed.
    unread = {name: row for name, row in rows.items() if "missing" not in row}
    for name, row in _described(table, list(unread), Role.MARKED).items():
        rows[name] = {"type": "other"} | row | unread[name]
    for name in set(names) - set(single):
        rows[name] = {
            "type": "other",
            "problem": f"Several columns are called {quote(name)}. Rename all but one.",
        }
    frame = pd.DataFrame([rows[name] for name in names], names, COLUMNS)
    frame[["values", "problem"]] = (
        frame[["values", "problem"]]
        .map(lambda x: x.replace("\n ", "") if isinstance(x, str) else "")
        .astype(str)
    )
    return frame.astype({"missing": "Int64", "levels": "Int64", "lowest": float, "highest": float})


def _described(table: Table, names: list[str], role: Role) -> dict[str, dict[str, Any]]:
    if not names:
        return {}
    roles = dict.fromkeys(names, role)
    parts = typed_parts(table, roles, ()).map(lambda part: part.try_read(roles))
    return {name: _row(name, parts) for name in names}


def _row(name: str, parts: Parts[dict[str, Any]]) -> dict[str, Any]:
    faults = parts.run(lambda columns: [x for x in [columns[name]] if isinstance(x, Fault)])
    if faults:
        problem = {"problem": f"{faults[0].problem} {faults[0].advice}"}
        return problem | {"type": "date or time"} if faults[0].cause == DATES else problem
    height, missing, below, above, kinds = parts.run(lambda columns: _facts(columns[name]))
    (kind, found), row = kinds[0], dict[str, Any](missing=missing)
    if kind == "number" and missing < height:
        row |= {"lowest": -float(below), "highest": float(above)}
        row["values"] = " to ".join(f"{x:.6g}" if x % 1 else f"{x:.15g}" for x in (-below, above))
    elif kind != "number":
        found = or_fault(parts.run, lambda columns: columns[name].as_labels().seen(None, name))
    if isinstance(found, Seen):
        row |= {"levels": len(found.levels), "values": listing(found.ordered(), 5)}
    if kind != "true or false" and not isinstance(found, Fault):
        found = check_column(name, found, partial(_numbers, parts, name), height)
    if np.isinf([row.get("lowest", 0), row.get("highest", 0)]).any():
        row["problem"] = (
            f"Column {quote(name)} holds an infinite value. Correct it, or mark it as missing."
        )
    if isinstance(found, Fault):
        row["problem"] = f"{found.problem} {found.advice}"
    return row | {"type": kind if missing < height else "empty"}


def _facts(column: Column) -> tuple[int, int, Peak, Peak, list[tuple[str, Any]]]:
    flags = column.missing()
    missing = 0 if flags is None else int(flags.sum())
    if not isinstance(column, Numbers):
        kind = "category" if column.declared and column.levels else "text"
        return len(column.codes), missing, Peak(0), Peak(0), [(kind, None)]
    values = np.asarray(column.values, np.float64)
    below, above = (Peak(np.fmax.reduce(x, initial=-np.inf)) for x in (-values, values))
    kind = "true or false" if column.boolean else "number"
    return len(values), missing, below, above, [(kind, column.ambiguity)]


def _numbers(parts: Parts[dict[str, Any]], name: str) -> Parts[Any]:
    return parts.map(lambda columns: np.asarray(columns[name].values, np.float64))
