"""Choosing coefficients by any name that a user knows them by."""

from collections.abc import Sequence

from surefit.errors import FormulaError, unknown
from surefit.model_frame.spec import ModelSpec


def chosen_coefficients(spec: ModelSpec, wanted: Sequence[str]) -> list[int]:
    """Each name is a coefficient, a term or a column of the data. Their order is kept."""
    design, by_name = spec.design, dict[str, list[int]]()
    for j, term in enumerate(spec.column_terms):
        for name in design.variables_of(term):
            by_name.setdefault(name, []).append(j)
    by_term: dict[str, list[int]] = {}
    for j, term in enumerate(spec.column_terms):
        by_term.setdefault(design.label(term), []).append(j)
    by_name |= by_term | {name: [j] for j, name in enumerate(spec.names)}
    known = {_plain(name): columns for name, columns in by_name.items()}
    chosen: list[int] = []
    for name in wanted:
        if not (found := by_name.get(name) or known.get(_plain(str(name)))):
            raise FormulaError(unknown("coefficient, term or column", name, list(by_name)))
        chosen += found
    if not chosen:
        raise FormulaError("keep= needs at least one name.")
    return list(dict.fromkeys(chosen))


def _plain(name: str) -> str:
    """A formula's spaces and quotes are not kept as they were typed."""
    return "".join(name.replace('"', "'").replace("`", "").split())
