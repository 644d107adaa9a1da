"""One column of any library, turned into numbers or labels by the same rules."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from surefit.data.columns import Column, Labels, Level, Numbers, Role, whole_where_possible
from surefit.errors import DataError, quote

if TYPE_CHECKING:
    from surefit.data.table import Table


def to_column(values: Any, name: str, role: Role, table: "Table") -> Column:
    """Convert a NumPy, pandas or Arrow column, without a copy where it is plain numbers."""
    column = _typed(values, name)
    if role is Role.TEXT:
        labels = column.as_labels() if isinstance(column, Numbers) else column
        return labels.renamed([str(whole_where_possible([level])[0]) for level in labels.levels])
    if role is Role.NUMBER and isinstance(column, Labels):
        words = column.spread([isinstance(level, str) for level in column.levels], False)
        if words.any():
            word = column.levels[column.codes[np.argmax(words)]]
            raise DataError(
                f"Column {quote(name)} must hold numbers, but has the text {quote(word)} in "
                f"{table.where(words)}.",
                [name],
            )
        numbers = [np.nan if isinstance(level, str) else level for level in column.levels]
        return Numbers(column.spread(numbers, np.nan, np.float64))
    return column


def _typed(values: Any, name: str) -> Column:
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype):
        return _declared(values.array.codes, values.dtype.categories.tolist())  # type: ignore[attr-defined]
    if isinstance(values, np.ma.MaskedArray):
        values = pa.array(values.data, mask=np.ma.getmaskarray(values))
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        array = np.asarray(values)
        plain = dtype.isnative and (dtype.kind != "f" or dtype.itemsize in (4, 8))
        return Numbers(array if plain else array.astype(np.float64), dtype.kind == "b")
    if isinstance(dtype, pd.SparseDtype):
        return _typed(values.sparse.to_dense(), name)
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            raise DataError(
                f"Column {quote(name)} holds a mix of types, or values that are neither real "
                "numbers nor text. Convert it to one of those.",
                [name],
            ) from None
    return _from_arrow(values, name)


def _declared(codes: Any, categories: list[Any]) -> Labels:
    levels: list[Level] = categories
    if not all(isinstance(level, int | float) for level in categories):
        levels = [str(level) for level in categories]
    return Labels(codes, categories, declared=True).renamed(levels)


def _from_arrow(values: Any, name: str) -> Column:
    kind, types = values.type, pa.types
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if types.is_dictionary(kind):
        codes = values.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return _declared(codes, values.dictionary.to_pylist())
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        encoded = pc.dictionary_encode(values.cast(pa.large_string()))
        return Labels(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist())
    if types.is_integer(kind) or types.is_floating(kind):
        return _typed(values.to_numpy(zero_copy_only=False), name)
    if types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return Numbers(numbers, types.is_boolean(kind))
    if types.is_temporal(kind):
        raise DataError(
            f"Column {quote(name)} holds dates or times. Turn them into a number, such as days "
            "since a start date, or into a category, such as the month.",
            [name],
        )
    raise DataError(f"Column {quote(name)} has type {kind}, and not numbers or text.", [name])
