"""`surefit drift`."""

import json
from dataclasses import replace

import surefit
from surefit.cli import options
from surefit.cli.console import reporting
from surefit.engine.progress import progress
from surefit.errors import FormulaError

EXAMPLES = """\b
Example:
  surefit drift scorecard.json next_month.csv --output drift.xlsx
"""


@options.with_flag_groups
def command(
    model: options.Model,
    data: options.Data,
    *,
    output: options.Output = None,
    as_json: options.Json = False,
    words: options.WordFlags,
    reading: options.ReadingFlags,
) -> None:
    """Show how far a file's rows have moved from those that a saved model was fitted to."""
    with reporting(), words.in_force():
        from surefit.results.record import strict

        if isinstance(fit := surefit.load(model), surefit.FitSet):
            raise FormulaError("Drift is for one model, and a set keeps no shares of its rows.")
        with progress():
            table = fit.drift(replace(reading.scan(data), automatic=True))
        if output:
            table.save(output)
        record = {
            "variables": table.to_dict("index"),
            "prediction_psi": table.attrs["prediction_psi"],
        }
        print(json.dumps(strict(record), indent=2) if as_json else table.sheet())
