"""`surefit predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import surefit
from surefit.cli import options
from surefit.cli.console import exact_stdout, reporting
from surefit.engine.progress import progress
from surefit.errors import FormulaError, count
from surefit.outputs import check_output, writing

EXAMPLES = """\b
Examples:
  surefit predict model.json new.csv --output scored.csv
  surefit predict model.json new.xlsx --interval confidence --output scored.parquet
  gunzip -c new.csv.gz | surefit predict model.json - --kind class --unseen nan
"""


def command(
    model: options.Model,
    data: options.Data,
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A .csv or .parquet file; else CSV is printed."),
    ] = None,
    kind: Annotated[str, typer.Option(metavar="mean|link|class", help="What to predict.")] = "mean",
    interval: Annotated[
        str | None,
        typer.Option(metavar="confidence|prediction", help="Add lower and upper bounds."),
    ] = None,
    level: Annotated[float, typer.Option(metavar="SHARE", help="The interval's coverage.")] = 0.95,
    unseen: Annotated[
        str,
        typer.Option(
            metavar="error|nan|reference", help="What to do with a level the model lacks."
        ),
    ] = "error",
    exposure: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="In place of that column: 1 gives rates.")
    ] = None,
    offset: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="The same for the offset.")
    ] = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    keep: options.Keep = None,
    header: options.Header = None,
) -> None:
    """Add a saved model's predictions to a file's rows."""
    with reporting():
        from surefit.io.fileset import FileSet
        from surefit.results import tables

        suffix = Path(output or "").suffix.lower()
        if output:
            check_output(output, [model, data])
            if suffix not in ("", ".csv", ".txt", ".parquet"):
                raise FormulaError("--output takes a file that ends in .csv or .parquet.")
        fit = surefit.load(model)
        source = surefit.scan(
            data,
            encoding=encoding,
            separator=separator,
            decimal=options.word(decimal),
            sheet=sheet,
            missing=missing or (),
            keep=keep or (),
            header=options.word(header),
        )
        if output:
            check_output(output, source.files)
        file = FileSet(source)
        supplied = {
            job: x for job, x in [("exposure", exposure), ("offset", offset)] if x is not None
        }
        batches = _scored(fit._request(kind, interval, level, unseen), fit.classes, file, supplied)
        if not output:
            return tables.write_csv(batches, exact_stdout())
        with progress(), writing(output) as draft:
            if suffix == ".parquet":
                return tables.write_parquet(batches, draft)
            # Excel takes a file without a byte-order mark for the local code page.
            plain = (
                getattr(file.first, "encoding", "utf-8" if not file.style.from_file else "")
                == "utf-8"
            )
            with draft.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as stream:
                tables.write_csv(batches, stream)


def _scored(request: Any, classes: Any, file: Any, supplied: dict[str, float]) -> Iterator[Any]:
    import numpy as np
    import pyarrow as pa

    from surefit.engine.progress import announce
    from surefit.engine.threads import engine
    from surefit.io.files import SMALL_BATCH
    from surefit.model.scoring import each_batch

    def score(batch: Any) -> Any:
        with engine():
            return request.answer(batch, supplied)

    columns, unscored = request.columns, 0
    for batch, result in each_batch(file.batches(None, SMALL_BATCH), score):
        added = dict(zip(columns, np.asarray(result).reshape(-1, len(columns)).T, strict=True))
        labels = pa.array(classes or [0, 1]).type if request.kind == "class" else None
        arrays = [pa.array(added[name], labels, from_pandas=True) for name in added]
        unscored += arrays[0].null_count
        suffix = next(
            s
            for s in ("", *(f"_{k}" for k in range(2, len(file.names) + 3)))
            if not any(file.has(n + s) for n in added)
        )
        names = [*file.names, *(n + suffix for n in added)]
        cells = [
            _as_shown(batch, *column) for column in zip(batch.names, batch.arrays, strict=True)
        ]
        yield pa.Table.from_arrays(cells + arrays, names).combine_chunks()
        if batch.height:
            announce(f"Scored up to {batch.locate(batch.height - 1)}")
    if substituted := sum(request.substituted):
        typer.echo(
            f"A new level was scored as the reference in {count(substituted, 'row')}.", err=True
        )
    if unscored:
        typer.echo(f"There is no prediction for {count(unscored, 'row')}.", err=True)


def _as_shown(batch: Any, name: str, cells: Any) -> Any:
    """Write a column back as its own program shows it: with its labels, or with R's bare NA."""
    import pyarrow as pa

    labels = batch.value_labels.get(name)
    if labels and labels.names and not labels.ambiguity:
        return pa.array(map(labels.names.get, cells.to_pylist()), pa.string())
    return cells.fill_null("NA") if batch.style.from_file and cells.type == pa.string() else cells
