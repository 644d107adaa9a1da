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


def command(
    data: options.Data,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    keep: options.Keep = None,
    header: options.Header = None,
    as_json: options.Json = False,
) -> None:
    """Show how each column of a file is read, and any problem with it."""
    with reporting():
        from surefit.results.record import strict
        from surefit.results.text import grid, printable

        dialect: dict[str, Any] = {
            "encoding": encoding,
            "separator": separator,
            "decimal": decimal,
            "sheet": sheet,
        }
        source = surefit.scan(
            data,
            None,
            **dialect,
            missing=missing or (),
            keep=keep or (),
            header=options.word(header),
        )
        with progress():
            table = surefit.describe(replace(source, automatic=True))
        columns = table.to_dict("index")
        if as_json:
            return print(json.dumps(strict(columns), indent=2))
        cells = [["Column", "Type", "Missing", "Levels", "Values"]]
        for name, row in columns.items():
            counts = ("" if row[key] is None else f"{row[key]:,}" for key in ("missing", "levels"))
            values = row["values"] if len(row["values"]) <= 60 else row["values"][:57] + "..."
            cells.append(
                [str(name), row["type"] + (" (!)" if row["problem"] else ""), *counts, values]
            )
        problems = [printable(row["problem"]) for row in columns.values() if row["problem"]]
        print("\n\n".join(["\n".join(grid(cells, left=(0, 1, 4))), *problems]))
