"""How the user asks for clustered standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from surefit.errors import FormulaError, choose

MOST_WAYS = 4


@dataclass(frozen=True, init=False, repr=False)
class Cluster:
    """Standard errors that allow any correlation among rows with the same value in a column.

    Tests and intervals use t on the number of clusters less the number of strata, or less one.

    Args:
        column: The column that names each row's cluster. Without it each row is its own. For
            `fit_arrays`, this and the others are arrays of labels.
        *others: Further columns, for clustering in several ways.
        kind: `"CR1"` is the usual estimate. With few clusters, use `"CR2"`, which has
            Satterthwaite's degrees of freedom, or the more cautious jackknife `"CR3"`.
        strata: The column that names the strata of a survey, within which clusters were drawn.

    Example:
        >>> rows = {"y": [1, 2, 4, 7, 8, 9], "firm": list("aabbcc")}
        >>> surefit.fit("y ~ 1", rows, cov=surefit.Cluster("firm")).p_values.round(3).tolist()
        [0.126]
    """

    column: Any
    others: tuple[Any, ...]
    kind: str
    strata: Any

    def __init__(
        self,
        column: Any = None,
        *others: Any,
        kind: Literal["CR1", "CR2", "CR3"] = "CR1",
        strata: Any = None,
    ) -> None:
        choose("kind of clustered errors", kind, ["CR1", "CR2", "CR3"])
        if column is None and (strata is None or others):
            raise FormulaError("Cluster needs a column, or strata=.")
        if len(others) >= MOST_WAYS:
            raise FormulaError(f"Errors can be clustered in at most {MOST_WAYS} ways.")
        if others and kind != "CR1":
            raise FormulaError(f"{kind} is not offered for clusters in several ways.")
        if strata is not None and (others or kind != "CR1"):
            raise FormulaError("With strata, there is one column of clusters, and only CR1.")
        vars(self).update(column=column, others=others, kind=kind, strata=strata)

    def __repr__(self) -> str:
        words = [repr(each) for each in (self.column, *self.others)]
        if self.kind != "CR1":
            words.append(f"kind={self.kind!r}")
        if self.strata is not None:
            words.append(f"strata={self.strata!r}")
        return f"Cluster({', '.join(words)})"

    def with_names(self, name: Callable[[str, Any], Any]) -> "Cluster":
        """Return it with each array replaced by the name of a column that holds it."""
        others = (name(f"cluster {k}", each) for k, each in enumerate(self.others, 2))
        kind: Any = self.kind
        return Cluster(
            name("cluster", self.column), *others, kind=kind, strata=name("strata", self.strata)
        )
