"""Finding the rows of one segment in a table that has those of all."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from surefit.engine.parts import Parts
from surefit.errors import DataError, quote
from surefit.formula.terms import Levels
from surefit.io import Level, Role, Table
from surefit.io.files import LARGE_BATCH
from surefit.io.sources import split
from surefit.io.split import SplitTable
from surefit.io.subset import Subset
from surefit.model_frame.spec import ModelSpec


def in_segment(
    tables: Parts[Table], segment: dict[str, Level], roles: Mapping[str, Role]
) -> Parts[Table]:
    """Keep a segment's rows, with the columns that `roles` names."""
    own = tables.map(partial(_own_rows, segment=segment, roles=roles))
    if not (occupied := np.flatnonzero(own.listed(lambda table: table.height)).tolist()):
        key = " and ".join(f"{quote(name)} is {quote(level)}" for name, level in segment.items())
        raise DataError(f"This model is for the rows where {key}, and the data has none.")
    return own.only(occupied)


def training_table(spec: ModelSpec, table: Table) -> Table:
    """Return the rows that a model was given. For one model of a set, they are its segment's."""
    if not spec.segment:
        return table
    roles = dict.fromkeys(spec.segment, Role.LEVELS) | spec.predictor_roles(table)
    if pieces := split(table, len(roles)):
        return _SplitSegment(pieces, spec.segment, roles)
    return _own_rows(table, spec.segment, roles)


def _own_rows(table: Table, segment: dict[str, Level], roles: Mapping[str, Role]) -> Table:
    columns = table.read(roles)
    matches = [Levels((x,)).codes(columns[name].as_labels()) == 0 for name, x in segment.items()]
    return Subset(table, np.flatnonzero(np.logical_and.reduce(matches)), columns)


class _SplitSegment(SplitTable):
    def __init__(
        self, pieces: SplitTable, segment: dict[str, Level], roles: Mapping[str, Role]
    ) -> None:
        self.pieces, self.segment, self.roles = pieces, segment, roles
        self.names, self.folds_case = pieces.names, pieces.folds_case

    def batches(self, names: list[str] | None, cells: int = LARGE_BATCH) -> Iterator[Any]:
        wanted = names and list(dict.fromkeys([*names, *self.roles]))
        for batch in self.pieces.batches(wanted, cells):
            if (own := _own_rows(batch, self.segment, self.roles)).height:
                yield own
