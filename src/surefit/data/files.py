"""CSV and Parquet files."""

from pathlib import Path

import pyarrow as pa

from surefit.errors import DataError, quote


def read_file(path: Path) -> pa.Table:
    """Read a whole file."""
    from pyarrow import csv, parquet

    try:
        if path.suffix.lower() == ".parquet":
            return parquet.read_table(path)
        return csv.read_csv(path, convert_options=csv.ConvertOptions(strings_can_be_null=True))
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot read {quote(path, 200)}: {error}") from None
