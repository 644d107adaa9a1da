"""`surefit predict`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import surefit
from surefit.cli import options
from surefit.cli.console import exact_stdout, reporting
from surefit.cli.options import flag
from surefit.engine.progress import progress
from surefit.errors import FormulaError, count, quote
from surefit.outputs import check_output, writing
from surefit.wording import worded

EXAMPLES = """\b
Examples:
  surefit predict model.json new.csv --output scored.csv
  surefit predict model.json new.xlsx --interval confidence --output scored.parquet
  surefit predict model.json new.csv.gz --kind class --unseen nan
  surefit predict model.json patients.csv --kind survival --times 12,24
  surefit predict scorecard.json applicants.csv --kind points --whole-points
"""


@options.with_flag_groups
def command(
    model: options.Model,
    data: options.Data,
    *,
    output: Annotated[
        str | None, flag("FILE", "A .csv or .parquet file; else CSV is printed.")
    ] = None,
    kind: Annotated[
        str, flag("NAME", "mean, link, class, survival, terms, points or reasons.")
    ] = "mean",
    times: Annotated[str | None, flag("A,B", "For survival.")] = None,
    interval: Annotated[
        str | None, flag("confidence|prediction", "Add lower and upper bounds.")
    ] = None,
    level: Annotated[float, flag("SHARE", "The interval's coverage.")] = 0.95,
    unseen: Annotated[
        str, flag("error|nan|reference", "What to do with a level the model lacks.")
    ] = "error",
    exposure: Annotated[
        float | None, flag("NUMBER", "In place of that column: 1 gives rates.")
    ] = None,
    offset: Annotated[float | None, flag("NUMBER", "The same for the offset.")] = None,
    top: Annotated[int, flag("N", "How many reasons.")] = 4,
    label: Annotated[list[str] | None, flag("NAME=TEXT", "A reason's words. Repeatable.")] = None,
    scale: options.ScaleFlags,
    reading: options.ReadingFlags,
) -> None:
    """Add a saved model's predictions to a file's rows."""
    with reporting():
        from surefit.io.fileset import FileSet
        from surefit.model.scoring import supplied_columns
        from surefit.results import tables

        suffix = Path(output or "").suffix.lower()
        if output:
            check_output(output, [model, data])
            if suffix not in ("", ".csv", ".txt", ".parquet"):
                raise FormulaError("--output takes a file that ends in .csv or .parquet.")
        fit = surefit.load(model)
        source = reading.scan(data)
        if output:
            check_output(output, source.files)
        file = FileSet(source)
        if kind == "reasons" and not (interval or times or scale.given):
            with worded(labels=options.assignments("--label", label)):
                request = options.one_model(fit, "--kind reasons")._reasons_request(top, unseen)
        else:
            asked = kind, interval, level, unseen, options.numbers("--times", times)
            if scale.given:
                request = options.one_model(fit, "A scale")._request(*asked, scale.given)
            else:
                request = fit._request(*asked)
        batches = _scored(
            request, getattr(fit, "classes", None), file, supplied_columns(offset, exposure)
        )
        if not output:
            return tables.write_csv(batches, exact_stdout())
        with progress(), writing(output) as draft:
            if suffix == ".parquet":
                return tables.write_parquet(batches, draft)
            with draft.open("w", encoding=_csv_encoding(file), newline="") as stream:
                tables.write_csv(batches, stream)


def _csv_encoding(file: Any) -> str:
    """Add a byte-order mark, unless the input is plain UTF-8.

    Excel takes a file without the mark for the local code page.
    """
    assumed = "" if file.style.from_file else "utf-8"
    encoding = getattr(file.first, "encoding", assumed)
    return "utf-8" if encoding == "utf-8" else "utf-8-sig"


def _scored(request: Any, classes: Any, file: Any, supplied: dict[str, float]) -> Iterator[Any]:
    """Yield each batch of the file as an Arrow table, with the predictions as its last columns."""
    import numpy as np
    import pyarrow as pa

    from surefit.engine.progress import announce
    from surefit.engine.threads import engine
    from surefit.model.contributions import plain_names
    from surefit.model.extrapolation import Extrapolations
    from surefit.model.scoring import each_batch
    from surefit.results.text import printable

    def score(pair: tuple[Any, Any], request: Any = request) -> Any:
        with engine():
            return request.answer(pair[1], supplied)

    columns, arrow_type = request.columns, None
    if request.reasons or request.kind == "class":
        arrow_type = pa.string() if request.reasons else pa.array(classes or [0, 1]).type
    elif request.is_by_term:  # which would have the names of the file's own columns
        labels = replace(request, model=request.model.in_use).columns
        columns = [f"term_{label}" for label in labels]
        if request.kind == "points":
            columns = [*plain_names("points", request.model.spec.design, labels), "score"]
    unscored, extrapolations = 0, Extrapolations()
    for (batch, rows), result in each_batch(_batches(request.model.spec, file), score):
        if request.kind == "points":
            result = np.column_stack([result, np.asarray(result).sum(axis=1)])
        predictions = np.asarray(result).reshape(-1, len(columns))
        added = [pa.array(values, arrow_type, from_pandas=True) for values in predictions.T]
        is_scored = added[0].is_valid().to_numpy(zero_copy_only=False)
        if request.reasons:  # a row may have a prediction, and nothing against it
            is_scored = np.isfinite(
                score((batch, rows), replace(request, kind="link", reasons=None, substituted=[]))
            )
        unscored += int((~is_scored).sum())
        with engine():
            extrapolations.add(request.design_for(rows), rows, is_scored)
        names = [*file.names, *_unused_names(columns, file)]
        originals = zip(batch.names, batch.arrays, strict=True)
        cells = [_as_shown(batch, name, values) for name, values in originals]
        yield pa.Table.from_arrays(cells + added, names).combine_chunks()
        if batch.height:
            announce(f"Scored up to {batch.locate(batch.height - 1)}")
    if any(passed := file.passed_over):
        typer.echo(f"Passed over: {passed}.", err=True)
    if substituted := sum(request.substituted):
        rows = count(substituted, "row")
        typer.echo(f"A new level was scored as the reference in {rows}.", err=True)
    for remark in extrapolations.remarks():
        typer.echo(printable(remark), err=True)
    if unscored:
        typer.echo(f"There is no prediction for {count(unscored, 'row')}.", err=True)
        for grouping in request.model.spec.design.absorbed_constants:
            if grouping.withholds:
                remark = (
                    f"{quote(grouping.label)} has none at a level that is new or was set aside."
                )
                typer.echo(printable(remark), err=True)


def _batches(spec: Any, file: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each batch, and the same rows with any lags, which may come from other batches."""
    import numpy as np

    from surefit.io.completed import Gathered, Rows
    from surefit.io.files import SMALL_BATCH

    whole, done = spec.in_time(file), 0
    shifted = None if whole is file else Gathered(whole)
    for batch in file.batches(None, SMALL_BATCH):
        yield batch, Rows(shifted, done + np.arange(batch.height)) if shifted else batch
        done += batch.height


def _unused_names(names: list[str], file: Any) -> list[str]:
    """Add _2, _3 or the like to all the names, if the file already has any of them."""
    unused, number = names, 1
    while any(file.has(name) for name in unused):
        number += 1
        unused = [f"{name}_{number}" for name in names]
    return unused


def _as_shown(batch: Any, name: str, cells: Any) -> Any:
    """Write a column back as its own program shows it: with its labels, or with R's bare NA."""
    import pyarrow as pa

    labels = batch.value_labels.get(name)
    if labels and labels.names and not labels.ambiguity:
        return pa.array(map(labels.names.get, cells.to_pylist()), pa.string())
    return cells.fill_null("NA") if batch.style.from_file and cells.type == pa.string() else cells
