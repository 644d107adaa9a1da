"""What a model is, apart from its estimates."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from surefit.arrays import Integers
from surefit.formula.condition import with_condition
from surefit.formula.design import Design
from surefit.formula.extras import Extras
from surefit.formula.frame import is_whole_matrix
from surefit.formula.gaps import GapRules
from surefit.formula.labelled_codes import CodeUses
from surefit.formula.panel import in_time
from surefit.formula.parsed import Term
from surefit.formula.risk import Risk
from surefit.formula.syntax import Expression
from surefit.io import ArrayTable, Level, Role, Table
from surefit.likelihoods import Likelihood
from surefit.linalg.matrix import Layout
from surefit.model_frame.weights import PRIOR, SAMPLING, Weighting


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to turn a table into a model's rows again."""

    formula: str
    response: Expression
    response_roles: dict[str, Role]
    design: Design
    offsets: list[Expression]
    extras: Extras
    likelihood: Likelihood
    classes: tuple[Level, ...] | None
    weighting: Weighting = field(default_factory=Weighting)
    fractional: bool = False
    """Whether the family is for whole counts and the response is not, as robust errors allow."""
    titles: dict[str, str] = field(default_factory=dict)
    """The variable labels that the file gave to some columns."""
    segment: dict[str, Level] = field(default_factory=dict)
    """For one model of a set, the values that its rows have in some columns."""
    passed_over: int = 0
    """The lines below a file's names that were taken for further headings or for notes."""
    risk: Risk | None = None
    """For a partial likelihood. Its columns are among the `response_roles`."""
    is_per_unit: bool = False
    """Whether its exposure has been set, so that every offset which is left is a relativity."""

    @property
    def follow_up(self) -> tuple[Expression, ...]:
        """For Cox's model, any start and the stop."""
        return self.risk.times if self.risk else ()

    @property
    def outcome_expressions(self) -> list[Expression]:
        """What only a fit reads, and no prediction."""
        return [self.response, *(self.risk.expressions if self.risk else ())]

    @property
    def is_pseudolikelihood(self) -> bool:
        """Whether the family only supplies the estimating equations, so that AIC has no meaning."""
        return self.fractional or self.weighting.kind == SAMPLING or bool(self.design.instruments)

    @property
    def precisions(self) -> str | None:
        """The column of weights, if they are of the kind that divides a row's variance."""
        return self.extras.weights if self.weighting.kind == PRIOR else None

    @cached_property
    def layout(self) -> Layout:
        """How the coefficients belong to the design's columns."""
        return self.likelihood.layout(self.design.listed)

    @property
    def whole_layout(self) -> Layout:
        """The same with the penalised coefficients."""
        return self.likelihood.layout(self.design.width)

    @property
    def width(self) -> int:
        """How many coefficients there are, with the penalised ones."""
        return len(self.layout.columns) + self.design.width - self.design.listed

    @property
    def further_thresholds(self) -> int:
        """How much later an ordinal model's other coefficients come than their columns."""
        return len(self.layout.columns) - self.design.listed

    def has_intercepts_among(self, columns: Integers | None) -> bool:
        """Tell whether some coefficients, or else all, include each predictor's constant."""
        positions = [intercept.position for intercept in self.layout.intercepts]
        return self.design.intercept and (columns is None or set(positions) <= set(columns))

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return self.likelihood.coefficient_names(self.design.names, self.classes or ())

    @cached_property
    def column_terms(self) -> list[Term]:
        """The term to which each coefficient belongs."""
        return [self.design.column_terms[j] for j in self.layout.columns.tolist()]

    @cached_property
    def untestable(self) -> list[int]:
        """The coefficients of terms whose bands the response chose."""
        if not (chosen := set(self.design.chosen_factors)):
            return []
        return [j for j, term in enumerate(self.column_terms) if chosen.intersection(term)]

    def variables_of(self, columns: Iterable[int]) -> list[str]:
        """Return the data columns behind some coefficients."""
        lines = self.design.unpenalised.column_terms if self.design.smooths else []
        terms = self.column_terms + lines[self.design.listed :]
        return [name for j in columns for name in self.design.variables_of(terms[j])]

    @property
    def is_of_all_columns(self) -> bool:
        """Whether the formula is just a dot, as it is for `fit_arrays`."""
        return "".join(self.formula.split()).endswith(("~.", "~0+."))

    @property
    def has_offset(self) -> bool:
        """Whether anything is added to the linear predictor."""
        return bool(self.offsets) or bool(self.extras.given.keys() & {"offset", "exposure"})

    @property
    def offset_columns(self) -> list[str]:
        """The data columns that the offsets and the exposure read."""
        names = [name for offset in self.offsets for name in offset.variables]
        return [*names, *filter(None, [self.extras.offset, self.extras.exposure])]

    @cached_property
    def gap_rules(self) -> GapRules:
        """Which gaps the formula handles, so that a row counts in spite of them."""
        expressions = [*self.outcome_expressions, *self.design.expressions, *self.offsets]
        return GapRules.of(expressions, self.extras.beside({}))

    @cached_property
    def predictor_gap_rules(self) -> GapRules:
        """The same for a prediction, which does not need what only the response does."""
        return GapRules.of([*self.design.expressions, *self.offsets], self.extras.beside({}))

    @cached_property
    def code_uses(self) -> CodeUses:
        """What the fitted model does with its columns."""
        factors = [factor.expression for factor in self.design.factors.values()]
        uses = code_uses(self.response, [*factors, *self.offsets], self.extras, self.likelihood)
        return replace(uses, is_fitted=True)

    @property
    def without_instruments(self) -> "ModelSpec":
        """The model as predictions need it."""
        if not self.design.instruments:
            return self
        return replace(self, design=replace(self.design, instruments=None))

    @property
    def columns_read(self) -> list[str]:
        """Every column that a fit reads."""
        read = self.extras.beside(self.response_roles | self.design.with_instruments.roles)
        return list(with_condition(read, self.extras.condition))

    def in_time(self, table: Table) -> Table:
        """Return a table with any lags that the model reads, made from that table's own rows."""
        if not (panel := self.extras.panel):
            return table
        return in_time(table, panel, [x for x in self.columns_read if x != panel.period])

    def predictor_roles(self, table: Table) -> dict[str, Role]:
        """Return the columns to read for the linear predictor."""
        roles = dict(self.design.roles)
        if isinstance(table, ArrayTable) and is_whole_matrix(self.design, table):
            roles = dict.fromkeys(table.unfinite_predictors(), Role.NUMBER)
        extras = (self.extras.offset, self.extras.exposure)
        return roles | {x: Role.NUMBER for x in extras if x is not None and x not in roles}


def code_uses(
    response: Expression,
    others: list[Expression],
    extras: Extras,
    likelihood: Likelihood,
    products: Container[str] = (),
) -> CodeUses:
    """Gather what decides which labelled codes a model may be given."""
    family, numbers = likelihood.family, list(extras.numbers.values())
    if family.name == "multinomial" and response.column:
        return CodeUses(others, numbers, products=products)
    are_classes = family.categorical or (family.takes_trials and extras.trials is None)
    return CodeUses([response, *others], numbers, response, are_classes, products)
