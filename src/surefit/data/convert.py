"""One column of any library, turned into numbers or labels by the same rules."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from surefit.data.columns import Column, Labels, Level, Numbers, Role, whole_where_possible
from surefit.data.numbers import tidy
from surefit.data.text import from_text
from surefit.errors import DataError, in_formula, quote

if TYPE_CHECKING:
    from surefit.data.table import Table


def to_column(values: Any, name: str, role: Role, table: "Table") -> Column:
    """Convert a NumPy, pandas or Arrow column, without a copy where it is plain numbers."""
    column = column_or_text(values, name, role, table)
    return column if isinstance(column, Numbers | Labels) else from_text(column, name, role, table)


def column_or_text(values: Any, name: str, role: Role, table: "Table") -> Any:
    """Like `to_column`, but return a column of text as it is, in an Arrow array."""
    if isinstance(values, Numbers | Labels):
        return values
    column = _typed(values, name, role)
    if not isinstance(column, Numbers | Labels):
        return column
    if role is Role.TEXT:
        return as_text(column)
    if role in (Role.NUMBER, Role.FLAG) and isinstance(column, Labels):
        if column.has_text:
            texts = pa.array([*map(str, column.levels), ""]).take(
                column.codes.astype(int) % (len(column.levels) + 1)
            )
            return texts
        return Numbers(column.spread(column.levels, np.nan, np.float64))
    return column


def as_text(column: Column) -> Labels:
    """Name each value by its text."""
    labels = column.as_labels()
    if all(isinstance(level, str) for level in labels.levels):
        return labels
    return labels.renamed([str(whole_where_possible([level])[0]) for level in labels.levels])


def _typed(values: Any, name: str, role: Role) -> Any:
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype):
        return _declared(values.array.codes, values.dtype.categories.tolist())  # type: ignore[attr-defined]
    if isinstance(values, np.ma.MaskedArray):
        values = pa.array(values.data, mask=np.ma.getmaskarray(values))
    dtype, as_levels = getattr(values, "dtype", None), role in (Role.LEVELS, Role.TEXT)
    if isinstance(dtype, np.dtype) and dtype.kind in ("bf" if as_levels else "biuf"):
        array = np.asarray(values)
        plain = dtype.isnative and (dtype.kind != "f" or dtype.itemsize in (4, 8))
        return Numbers(array if plain else array.astype(np.float64), dtype.kind == "b")
    if isinstance(dtype, pd.SparseDtype):
        return _typed(values.sparse.to_dense(), name, role)
    values = _arrow(values, name)
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        codes = values.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return _declared(codes, values.dictionary.to_pylist())
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return values.cast(pa.large_string()) if types.is_string_view(kind) else values
    if as_levels and (types.is_temporal(kind) or _too_long_for_floats(values)):
        encoded = pc.dictionary_encode(values)
        texts = [str(level).removesuffix(" 00:00:00") for level in encoded.dictionary.to_pylist()]
        return Labels(encoded.indices.fill_null(-1).to_numpy(), list(texts))
    if types.is_integer(kind) or types.is_floating(kind):
        return _typed(values.to_numpy(zero_copy_only=False), name, Role.NUMBER)
    if types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        exact = values.cast(pa.string()) if types.is_decimal(kind) else values
        return Numbers(
            exact.cast(pa.float64()).to_numpy(zero_copy_only=False), types.is_boolean(kind)
        )
    if types.is_temporal(kind):
        raise DataError(
            f"Column {quote(name)} holds dates or times. Turn them into a number, such as days "
            f"since a start. To take each as a level, write C({in_formula(name)}).",
            [name],
        )
    raise DataError(f"Column {quote(name)} has type {kind}, and not numbers or text.", [name])


def _too_long_for_floats(values: Any) -> bool:
    ends = pc.min_max(values).as_py().values() if pa.types.is_integer(values.type) else ()
    return any(abs(end or 0) >= 10**15 for end in ends)


def _arrow(values: Any, name: str) -> Any:
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        cells = [None if pd.isna(x) is True else x for x in values]
        if not all(x is None or isinstance(x, str | int | float | np.number) for x in cells):
            raise DataError(
                f"Column {quote(name)} holds values that are neither real numbers nor text.", [name]
            ) from None
        # Numbers among text, as a spreadsheet with one dirty cell gives.
        values = pa.array(
            [x if x is None else str(x).encode(errors="replace") for x in cells], pa.string()
        )
    if isinstance(values, pa.ChunkedArray) and values.type not in (pa.string(), pa.large_string()):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def _declared(codes: Any, categories: list[Any]) -> Labels:
    levels: list[Level | None] = categories
    if not all(isinstance(level, int | float) and abs(level) < 1e15 for level in categories):
        levels = [None if level is None else tidy(str(level)) or None for level in categories]
    return Labels(codes, categories, declared=True).renamed(levels)
