"""Tables over data that is already in memory."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from surefit.arrays import Array, Floats, Integers, column_to_numpy, is_tensor, namespace, to_numpy
from surefit.errors import DataError, count, quote
from surefit.faults import Fault
from surefit.io.columns import Column, Role
from surefit.io.table import Table


def numbered(width: int) -> list[str]:
    """Name columns that have no names."""
    return [f"x{j + 1}" for j in range(width)]


class PandasTable(Table):
    """A pandas frame. Rows go by their index labels."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.is_bare = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
        self.names = numbered(frame.shape[1]) if self.is_bare else [str(x) for x in frame.columns]

    @property
    def pandas_index(self) -> "pd.Index[Any]":
        return self.frame.index

    def by_position(self, names: list[str]) -> Table:
        fits = self.is_bare and len(names) == len(self.names)
        return PandasTable(self.frame.set_axis(names, axis=1)) if fits else self

    @property
    def height(self) -> int:
        return len(self.frame)

    def fetch(self, names: list[str]) -> list[Any]:
        labels = dict(zip(self.names, self.frame.columns, strict=True))
        return [self.frame[labels[name]] for name in names]

    def labels(self, rows: Integers) -> "pd.Index[Any]":
        return self.frame.index[rows]

    def locate(self, row: int) -> str:
        label = self.frame.index[row]
        return f"row {label if isinstance(label, int | np.integer) else quote(label)}"


class LazyTable(Table):
    """A table that learns its height when a column is first fetched."""

    _height: int | None = None

    @property
    def height(self) -> int:
        if self._height is None:
            self.fetch(self.names[:1])
        return self._height or 0


class NarwhalsTable(LazyTable):
    """A polars, Arrow or other frame. Of a lazy one, only the columns used are computed."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.names = frame, frame.collect_schema().names()

    def fetch(self, names: list[str]) -> list[Any]:
        frame = self.selected(names)
        table = (frame.collect() if hasattr(frame, "collect") else frame).to_arrow()
        self._height = table.num_rows
        return self.columns_of(table, names)

    def columns_of(self, table: Any, names: list[str]) -> list[Any]:
        """Take the columns out of an Arrow table that was made from `selected`."""
        import narwhals as nw

        schema, wide = self.frame.collect_schema(), (nw.Int128, nw.UInt128)
        return [
            table[name].cast(pa.decimal256(39)) if isinstance(schema[name], wide) else table[name]
            for name in names
        ]

    def selected(self, names: list[str]) -> Any:
        """Return a frame of these columns, in types that mean the same in Arrow."""
        import narwhals as nw

        # By position: polars would take a name such as "^a$" or "*" for a pattern.
        positions = sorted({self.names.index(name) for name in names}) or [0]
        frame = self.frame.select(nw.nth(*positions))
        casts = [((nw.Int128, nw.UInt128), nw.String)]  # which Arrow has no type for
        # A polars Categorical lists its levels as it met them. Only an Enum declares an order.
        casts += [((nw.Categorical,), nw.String)] if frame.implementation.is_polars() else []  # type: ignore[list-item]
        for k, kind in enumerate(frame.collect_schema().dtypes()):
            for kinds, instead in casts:
                if isinstance(kind, kinds):
                    frame = frame.with_columns(nw.nth(k).cast(instead))
        return frame


class MappingTable(LazyTable):
    """A dict of columns, matched by position."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.columns = {str(name): values for name, values in columns.items()}
        self.names = list(self.columns)
        self._tensors: dict[int, tuple[Floats, Array]] = {}

    @cached_property
    def pandas_index(self) -> "pd.Index[Any] | None":
        return next((x.index for x in self.columns.values() if _is_pandas(x)), None)

    def original(self, values: Floats) -> Array:
        return self._tensors.get(id(values), (None, values))[1]

    def _on_host(self, values: Any) -> Any:
        if not is_tensor(values):
            return values
        tensor = values.detach().double()
        tensor = tensor[:, 0] if tensor.shape[1:] == (1,) else tensor
        host = column_to_numpy(tensor)
        self._tensors[id(host)] = host, tensor
        return host

    def fetch(self, names: list[str]) -> list[Any]:
        columns = [_one_column(self._on_host(self.columns[name]), name) for name in names]
        if self._height is None and columns:
            self._height = len(columns[0])
        for name, values in zip(names, columns, strict=True):
            if len(values) != self._height:
                raise DataError(
                    f"Column {quote(name)} has {count(len(values), 'row')}, but the other "
                    f"columns have {self._height:,}.",
                    [name],
                )
        refuse_misaligned(dict(zip(names, columns, strict=True)), self.pandas_index)
        return columns


def has_categories(data: Any) -> bool:
    """Tell a pandas frame with a categorical column, which a matrix would turn into numbers."""
    kinds = data.dtypes if isinstance(data, pd.DataFrame) else ()
    return any(isinstance(kind, pd.CategoricalDtype) for kind in kinds)


def _is_pandas(values: Any) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame)


def refuse_misaligned(objects: Mapping[str, Any], first: "pd.Index[Any] | None" = None) -> None:
    """Refuse pandas objects whose rows were shuffled apart: matching by position would be wrong."""
    for name, index in ((name, x.index) for name, x in objects.items() if _is_pandas(x)):
        first = index if first is None else first
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all():
            raise DataError(
                f"{quote(name)} has the same index as the other columns, but in another order. "
                "Sort them alike, or pass NumPy arrays to match rows by position.",
                [name],
            )


def _one_column(values: Any, name: str) -> Any:
    shape = getattr(values, "shape", None)
    if shape is not None and len(shape) == 2 and shape[1] == 1:
        return values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asarray(values)[:, 0]
    flat = shape is None or len(shape) == 1
    if (
        not flat
        or isinstance(values, str | bytes | Mapping | set)
        or not hasattr(values, "__len__")
    ):
        raise DataError(f"Column {quote(name)} must be a sequence with one value per row.", [name])
    if isinstance(values, pd.Categorical | pd.Index):
        return pd.Series(values)
    return values.to_arrow() if type(values).__module__.startswith("polars") else values


class ExtendedTable(MappingTable):
    """Another table, with some columns added or replaced."""

    def __init__(self, base: Table, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.base, self._height, self.style = base, base.height, base.style
        self.folds_case = base.folds_case
        self.names = [name for name in base.names if name not in self.columns] + self.names

    @cached_property
    def pandas_index(self) -> "pd.Index[Any] | None":
        own = self.base.pandas_index
        return super().pandas_index if own is None else own

    def by_position(self, names: list[str]) -> Table:
        return ExtendedTable(self.base.by_position(names), self.columns)

    def try_read(self, roles: Mapping[str, Role]) -> dict[str, Column | Fault]:
        added = {name: role for name, role in roles.items() if name in self.columns}
        others = {name: role for name, role in roles.items() if name not in added}
        return self.base.try_read(others) | super().try_read(added)

    def spellings(self, name: str) -> list[str]:
        return [name] if name in self.columns else self.base.spellings(name)

    def labels(self, rows: Integers) -> "pd.Index[Any]":
        return self.base.labels(rows)

    def locate(self, row: int) -> str:
        return self.base.locate(row)


class ArrayTable(MappingTable):
    """An array, sparse matrix or tensor, whose columns are x1, x2, ..., and any other columns."""

    hint = " A matrix has no names, so its columns are x1, x2, and so on. Pass a frame instead."

    def __init__(
        self, matrix: Any, others: Mapping[str, Any] | None = None, names: list[str] | None = None
    ) -> None:
        super().__init__(others or {})
        self.given, self.matrix = matrix, _checked(matrix)
        self._height, width = self.matrix.shape
        self.predictors = names or numbered(width)
        self.names = self.predictors + self.names

    @cached_property
    def pandas_index(self) -> "pd.Index[Any] | None":
        return self.given.index if _is_pandas(self.given) else super().pandas_index

    def by_position(self, names: list[str]) -> Table:
        fits = len(names) == len(self.predictors)
        return ArrayTable(self.given, self.columns, names) if fits else self

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.predictors)}

    @property
    def is_sparse(self) -> bool:
        """Whether `matrix` is in CSR form."""
        return hasattr(self.matrix, "indptr")

    def fetch(self, names: list[str]) -> list[Any]:
        others = [name for name in names if name in self.columns]
        found = dict(zip(others, super().fetch(others), strict=True))
        return [
            found[name] if name in found else self._column(self._positions[name]) for name in names
        ]

    def unfinite_predictors(self) -> list[str]:
        """Name the matrix's columns that hold NaN or infinity."""
        sums = np.asarray(
            to_numpy(self.matrix.sum(axis=0, dtype=namespace(self.matrix).float64))
        ).ravel()
        return [self.predictors[j] for j in np.flatnonzero(~np.isfinite(sums))]

    @cached_property
    def _by_columns(self) -> Any:
        return self.matrix.tocsc()

    def _column(self, j: int) -> Any:
        if self.is_sparse:
            return self._by_columns[:, j : j + 1].toarray()[:, 0]
        return self._on_host(self.matrix[:, j])


def _checked(matrix: Any) -> Any:
    if is_tensor(matrix):
        if matrix.ndim not in (1, 2) or matrix.is_complex() or "strided" not in str(matrix.layout):
            raise DataError("A tensor X must be dense, real and 2-D.")
        return matrix.detach()[:, None] if matrix.ndim == 1 else matrix.detach()
    if hasattr(matrix, "tocsr"):
        from scipy.sparse import csr_array

        matrix = csr_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    elif isinstance(matrix, np.ma.MaskedArray):
        matrix = np.ma.filled(matrix.astype(np.float64), np.nan)
    else:
        try:
            matrix = np.asarray(matrix)
            matrix = matrix.astype(np.float64) if matrix.dtype == object else matrix
        except (TypeError, ValueError) as error:
            raise DataError(f"X must be a rectangular array of numbers: {error}") from None
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"X must be a 2-D array of real numbers, but has {count(matrix.ndim, 'dimension')} and "
            f"type {matrix.dtype}. For text columns, use a formula with surefit.fit."
        )
    return matrix
