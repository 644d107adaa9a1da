"""`surefit describe`."""

import json
from dataclasses import replace
from typing import Any

import surefit
from surefit.cli import options
from surefit.cli.console import reporting
from surefit.engine.progress import progress

EXAMPLES = """\b
Examples:
  surefit describe houses.csv
  surefit describe survey.xlsx --sheet 2024 --missing -99
"""


@options.with_flag_groups
def command(
    data: options.Data, reading: options.ReadingFlags, as_json: options.Json = False
) -> None:
    """Show how each column of a file is read, and any problem with it."""
    with reporting():
        from surefit.results.record import strict
        from surefit.results.text import grid, printable

        source = replace(reading.scan(data), automatic=True)
        with progress():
            described = surefit.describe(source)
        columns = described.to_dict("index")
        if as_json:
            return print(json.dumps(strict(columns), indent=2))
        cells = [["Column", "Type", "Missing", "Levels", "Values"]]
        cells += [_cells(str(name), row) for name, row in columns.items()]
        problems = [printable(row["problem"]) for row in columns.values() if row["problem"]]
        passed = [f"Passed over: {x}." for x in [described.attrs["passed_over"]] if x]
        print("\n\n".join(["\n".join(grid(cells, left=(0, 1, 4))), *passed, *problems]))


def _cells(name: str, row: dict[Any, Any]) -> list[str]:
    kind = f"{row['type']} (!)" if row["problem"] else row["type"]
    counts = ["" if row[key] is None else f"{row[key]:,}" for key in ("missing", "levels")]
    values = row["values"] if len(row["values"]) <= 60 else row["values"][:57] + "..."
    return [name, kind, *counts, values]
