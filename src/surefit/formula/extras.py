"""The columns that have a job outside the formula."""

from dataclasses import dataclass

from surefit.errors import FormulaError, option
from surefit.io import Role


@dataclass(frozen=True)
class Extras:
    """The names of the columns passed beside the formula."""

    weights: str | None = None
    offset: str | None = None
    exposure: str | None = None
    trials: str | None = None
    cluster: str | None = None
    strata: str | None = None

    def __post_init__(self) -> None:
        for job, name in self.given.items():
            if not isinstance(name, str):
                raise FormulaError(
                    f"{option(job)} takes the name of a column, and not {type(name).__name__}. "
                    "Add the values to the data, or use fit_arrays."
                )

    @property
    def given(self) -> dict[str, str]:
        """The column for each job that has one."""
        return {job: name for job, name in vars(self).items() if name is not None}

    @property
    def numbers(self) -> dict[str, str]:
        """The jobs of the columns that hold numbers. The others only group the rows."""
        return {job: name for job, name in self.given.items() if job not in ("cluster", "strata")}

    def beside(self, roles: dict[str, Role]) -> dict[str, Role]:
        """Add these columns to the ones that a formula reads."""
        merged = dict(roles)
        for name in self.numbers.values():
            merged[name] = Role.NUMBER.together_with(merged.get(name, Role.NUMBER))
        groups = [name for name in (self.cluster, self.strata) if name is not None]
        return dict.fromkeys(groups, Role.LEVELS) | merged
