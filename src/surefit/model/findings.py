"""What `auto()` found, beside its tables."""

from dataclasses import dataclass

NOT_LISTED = "The terms that auto() found are not listed, and get no p-values."


@dataclass(frozen=True)
class Findings:
    edf: dict[str, float]
    """Each of its terms' effective degrees of freedom, by the term's label."""
    spreads: dict[str, float]
    """The standard deviation of what each term of the model adds to the linear predictor."""
    give_aways: dict[str, float]
    """The inputs that predict the response almost perfectly alone, with the share explained."""
    dispersion: float
    """That which the strengths and the intervals allow for."""
    distinct: int | None = None
    """The number of distinct rows, if the others were taken for copies of them."""
