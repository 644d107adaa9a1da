"""Choosing coefficients by any name that a user knows them by."""

from collections.abc import Sequence

from surefit.errors import FormulaError, unknown
from surefit.model_frame.labels import plain, spellings
from surefit.model_frame.spec import ModelSpec


def _by_name(spec: ModelSpec) -> dict[str, list[int]]:
    """A column of the data stands for every term that reads it, unless it is a coefficient too."""
    by_column: dict[str, list[int]] = {}
    for j, term in enumerate(spec.column_terms):
        for name in spec.design.variables_of(term):
            by_column.setdefault(name, []).append(j)
    return spellings(spec) | by_column | {name: [j] for j, name in enumerate(spec.names)}


def named_coefficients(spec: ModelSpec, name: str) -> list[int]:
    """Return the coefficients that belong to a name: their own, a term's or a data column's."""
    by_name = _by_name(spec)
    if found := by_name.get(name):
        return found
    by_plain_name = {plain(x): own for x, own in by_name.items()}
    return by_plain_name.get(plain(str(name)), [])


def chosen_coefficients(spec: ModelSpec, wanted: Sequence[str]) -> list[int]:
    """Return the coefficients of several names, in their order. An unknown name is refused."""
    chosen: list[int] = []
    for name in wanted:
        if not (found := named_coefficients(spec, name)):
            raise FormulaError(unknown("coefficient, term or column", name, spec.names))
        chosen += found
    if not chosen:
        raise FormulaError("keep= needs at least one name.")
    return list(dict.fromkeys(chosen))
