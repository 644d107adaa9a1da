"""A number that enters the design as it is."""

from dataclasses import dataclass

from surefit.formula.terms.base import Encoding


@dataclass(frozen=True)
class Number(Encoding):
    """One column, with nothing to learn."""

    kind = "number"

    @property
    def size(self) -> int:
        return 1

    def suffix(self, column: int, reduced: bool) -> str:
        return ""

    def is_valid(self) -> bool:
        return True
