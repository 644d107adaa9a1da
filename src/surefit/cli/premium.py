"""`surefit premium`."""

import json
import math
from dataclasses import asdict, replace
from typing import Annotated, Any

import surefit
from surefit.cli import choices, options
from surefit.cli.console import reporting
from surefit.cli.options import flag, records, switch, word
from surefit.engine.progress import progress
from surefit.engine.scope import scope
from surefit.errors import FormulaError
from surefit.outputs import check_output

EXAMPLES = """\b
Examples:
  surefit premium frequency.json severity.json --loading 1.25 --save premium.json
  surefit premium premium.json --book book.csv --total 3e6 --rating-table tariff.xlsx
  surefit premium premium.json --book next_year.csv --against premium_in_force
"""


@options.with_flag_groups
def command(
    models: options.Models,
    *,
    loading: Annotated[float, flag("NUMBER", "Multiply the premium by this.")] = 1.0,
    book: Annotated[str | None, flag("FILE", "Measure it against these rows' claims.")] = None,
    total: Annotated[float | None, flag("AMOUNT", "Rebase it to this total for them.")] = None,
    paid: Annotated[str | None, flag("COLUMN", "Their total costs; else as the severity.")] = None,
    lift: Annotated[bool, switch("--lift", "Add a lift table of them.")] = False,
    against: Annotated[str | None, flag("COLUMN", "Make it a double lift against this.")] = None,
    against_as: Annotated[str | None, flag("amount|rate|score", "What that column is.")] = None,
    unseen: Annotated[str, flag("error|nan|reference", "For their new levels.")] = "error",
    rating_table: Annotated[
        str | None, flag("FILE", "Write the tariff, as .xlsx or the like.")
    ] = None,
    at: Annotated[list[str] | None, flag("COLUMN=A,B", "Values to list. Repeatable.")] = None,
    save: Annotated[str | None, flag("FILE", "Save the premium as JSON.")] = None,
    as_json: options.Json = False,
    words: options.WordFlags,
    reading: options.ReadingFlags,
) -> None:
    """Multiply a saved frequency and severity into one premium."""
    with reporting(), words.in_force(), progress(), scope():
        import pandas as pd

        from surefit.results.layout import sheet_of
        from surefit.results.record import strict
        from surefit.wording import say

        if not book and (total is not None or paid or lift or against):
            raise FormulaError("--total, --paid, --lift and --against go with --book.")
        for path in filter(None, [save, rating_table]):
            check_output(path, [*models, *filter(None, [book])])
        parts = list(options.loaded(models))
        if any(isinstance(part, surefit.FitSet) for part in parts):
            raise FormulaError("A premium is of single models, and not of a set of them.")
        premium: Any = math.prod(parts, start=loading)
        rows = replace(reading.scan(book), automatic=True) if book else None
        measuring = {"paid": paid, "unseen": word(unseen)}
        if total is not None:
            premium = premium.rebased(total, rows, unseen=word(unseen))
        texts = [str(premium)]
        record = {"formulas": [fit.formula for fit in premium.fits], "loading": premium.loading}
        if rows:
            record["evaluation"] = asdict(premium.evaluate(rows, **measuring))
            texts.append(
                f"{say('Evaluation')}\n{sheet_of(pd.DataFrame([record['evaluation']], ['']))}"
            )
        if lift or against or against_as:
            table = premium.lift(rows, against=against, against_as=against_as, **measuring)
            record["lift"] = records(table)
            texts.append(f"{say('Lift')}\n{table.sheet()}")
        if rating_table:
            premium.rating_table(rows, at=choices.set_values(at), paid=paid).save(rating_table)
        if save:
            premium.save(save)
        print(json.dumps(strict(record), indent=2) if as_json else "\n\n".join(texts))
