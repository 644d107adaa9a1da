"""One variable's effect within the levels of others, with a test of each interaction.

Each subgrouping has a model of its own: the fitted one, with that factor and its interaction.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from surefit.analysis.anova import ADDS_NOTHING, default_test, wald_of
from surefit.analysis.compare import compare
from surefit.analysis.fit_with_data import FitWithData, require_optimum
from surefit.analysis.level_counts import counts_by_level
from surefit.analysis.own_clusters import rest_on_own_clusters
from surefit.analysis.refitting import Refitter
from surefit.arrays import Flags, Floats, Integers
from surefit.combinations import Feature, require_combination
from surefit.engine.progress import announce, listening
from surefit.errors import (
    DataError,
    FormulaError,
    SeparationError,
    SurefitError,
    option,
    quote,
    unknown,
)
from surefit.fitting.pipeline import fit_prepared
from surefit.formula.design import Design, Factor
from surefit.formula.expressions import parse_factor
from surefit.formula.names import expression_for
from surefit.formula.parsed import Formula
from surefit.formula.syntax import Category, Expression
from surefit.inference.distributions import Reference, Test
from surefit.inference.rubin import pooled, pooled_p_values
from surefit.io import Table
from surefit.model.fitted import Fitted
from surefit.model.origin import training_sample
from surefit.model.pooling import can_be_pooled
from surefit.model_frame.cluster_counts import clusters_by_factor, values_of_factor
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.groups import distinct_rows
from surefit.model_frame.prepare import prepare
from surefit.model_frame.spec import ModelSpec

MOST_SUBGROUPS = 30


@dataclass(frozen=True)
class Subgrouping:
    """The rows of the table that come from one model. Without a `factor`, they are for all rows."""

    fitted: Fitted
    factor: Factor | None
    table: pd.DataFrame
    """It has a row for each `subgroup` and `arm`, which are positions among the levels."""
    test: Test
    test_name: str = ""


def exposure_in(fitted: Fitted, variable: str) -> Factor:
    """Find the factor whose effect is wanted, which must be one term of the model."""
    require_optimum(fitted, "An effect in subgroups")
    require_combination(design := fitted.model.spec.design, Feature.REFITTING)
    if fitted.model.spec.likelihood.is_stacked:
        raise FormulaError(
            "Subgroups are not offered for the multinomial family, in which each class has an "
            "effect of its own. Fit the interaction, and use contrasts with by=."
        )
    texts = [variable] if variable in design.factors else design.factors_reading.get(variable)
    if not texts:
        raise FormulaError(unknown("predictor", variable, design.variables))
    factor, terms = design.factors[texts[0]], [x.term for x in design.spans if not x.group]
    names = set(factor.expression.variables)
    reading = {term for term in terms if names.intersection(design.variables_of(term))}
    if reading != {(texts[0],)} or not (factor.levels or factor.size == 1):
        raise FormulaError(
            f"{quote(variable)} has no single effect here, since it is in an interaction, a curve "
            "or several terms. Give subgroups a model in which it is one term, or for this one "
            "use contrasts with by=."
        )
    if factor.levels and len(factor.levels) < 2:
        raise FormulaError(f"{quote(variable)} has just one band or level, so it has no effect.")
    if not design.has_constant:
        raise FormulaError("An effect in subgroups needs a model with an intercept.")
    return factor


def subgroupings(
    fitted: Fitted, tables: Sequence[Table], exposure: Factor, by: Sequence[str], level: float
) -> Iterator[Subgrouping]:
    """Yield the effect in all the rows, and then those within each of `by`."""
    if not (by := list(dict.fromkeys(by))):
        raise FormulaError(f"Name the columns that make the subgroups, with {option('by')}.")
    refitter, text = Refitter(fitted, tables, "Subgroups"), exposure.expression.text
    table = _effects(_with_rows(fitted.copies or [fitted], tables), text, None, level)
    yield Subgrouping(fitted, None, table, Test.none(""))
    for number, name in enumerate(by, 1):
        announce(f"Fitting the subgroups of variable {number} of {len(by)}")
        group = _as_factor(expression_for(name, refitter.names), fitted.model.spec.design)
        if set(group.variables) & set(exposure.expression.variables):
            raise FormulaError(f"{quote(name)} is the variable whose effect is wanted.")
        if _is_instrumented(group, refitter.formula):
            raise FormulaError(
                f"{quote(name)} is instrumented or an instrument, so within its subgroups the "
                "instruments would not hold."
            )
        try:
            with listening(None):
                yield _within(refitter, text, group, level)
        except SurefitError as error:
            error.args = (f"In the subgroups of {quote(name)}: {error}",)
            raise


def _is_instrumented(group: Expression, formula: Formula) -> bool:
    def variables(terms: Iterable[tuple[str, ...]]) -> set[str]:
        return {x for term in terms for text in term for x in formula.factors[text].variables}

    beyond = variables(formula.instrumented + formula.instruments) - variables(formula.controls)
    return not beyond.isdisjoint(group.variables)


def _as_factor(expression: Expression, design: Design) -> Expression:
    """Use the model's own factor of a column if it has one, so that the order is the same."""
    for factor in design.factors.values():
        own = factor.expression
        is_same = own.text == expression.text or (own.column and own.column == expression.column)
        if factor.levels and is_same:
            return own
    if isinstance(expression.node, Category):
        return expression
    return replace(parse_factor(f"C({expression.text})"), label=expression.label)


def _with_terms(formula: Formula, group: Expression, *terms: tuple[str, ...]) -> Formula:
    added = [term for term in terms if term not in formula.terms]
    controls, formula = (
        formula.controls,
        replace(formula, factors=formula.factors | {group.text: group}),
    )
    if not (instrumented := [term for term in added if term[:1] in formula.instrumented]):
        return formula.with_terms(controls + added)
    crossed = tuple((*term, group.text) for term in formula.instruments if group.text not in term)
    return replace(
        formula,
        instrumented=(*formula.instrumented, *instrumented),
        instruments=tuple(dict.fromkeys(formula.instruments + crossed)),
    ).with_terms(controls)


def _with_rows(copies: Sequence[Fitted], tables: Sequence[Table]) -> list[FitWithData]:
    pairs = zip(copies, tables, strict=True)
    return [FitWithData(copy, *training_sample(copy, table)) for copy, table in pairs]


def _fitted(refitter: Refitter, formula: Formula, *texts: str) -> list[FitWithData]:
    """Fit each copy. Cox's model reaches its limit by leaving out the cells with no events."""
    try:
        return _with_rows(refitter.each(formula, may_separate=True), refitter.tables)
    except SeparationError:
        if not refitter.fitted.model.spec.risk:
            raise
    request, copies = refitter.request(formula), []
    for table in refitter.tables:
        whole = prepare(request.model, table, None, trust_matrix=False)
        cells, events = _cells(whole, *texts), whole.rows.collect(lambda block: block.response)
        sample = whole.where(np.bincount(cells, events)[cells] > 0)
        copies.append(FitWithData(fit_prepared(sample, request, None), sample, whole))
    return copies


def _lacks_cells(copy: FitWithData) -> bool:
    return bool(copy.fitted.statistics.risk) and copy.sample.nobs < copy.whole.nobs


def _cells(sample: ModelFrame, *texts: str) -> Integers:
    """Number the rows' combinations of some factors. A number counts if it has two values."""
    found = {x: np.unique(values_of_factor(sample, x), return_inverse=True) for x in texts}
    factors = sample.spec.design.factors
    codes = [own for x, (values, own) in found.items() if factors[x].levels or len(values) <= 2]
    return distinct_rows(np.column_stack(codes))[0]


def _within(refitter: Refitter, text: str, group: Expression, level: float) -> Subgrouping:
    """A subgroup with no events in an arm has no finite effect, and leaves the others exact."""
    main = _with_terms(refitter.formula, group, (group.text,))
    small = _fitted(refitter, main, group.text)
    factor = small[0].fitted.model.spec.design.factors[group.text]
    if factor.size > MOST_SUBGROUPS:
        raise DataError(
            f"It has {factor.size:,} values, and the limit is {MOST_SUBGROUPS}. Make bands of a "
            "number, as in cut(age, [65])."
        )
    copies = _fitted(refitter, _with_terms(main, group, (text, group.text)), group.text, text)
    each, table = [copy.fitted for copy in copies], _effects(copies, text, group.text, level)
    if copies[0].sample.spec.extras.clusters:
        table["clusters"] = clusters_by_factor(copies[0].sample, group.text).min(axis=0)[
            table["subgroup"]
        ]
    if (is_hidden := _lack_clusters(copies[0], table, text, group.text)).any():
        table.loc[is_hidden, ["estimate", "se", "statistic", "p_value", "lower", "upper"]] = np.nan
        test = Test.none("a subgroup has too few clusters", 0)
        return Subgrouping(each[0], factor, table.assign(is_lone=is_hidden), test, "wald")
    if each[1:] and can_be_pooled(each) and not any(map(_lacks_cells, copies)):
        large = refitter.together(each)
        test = wald_of(large, _columns(large, text, group.text), np.arange(0))
        return Subgrouping(large, factor, table, test, "wald")
    pairs = zip(small, copies, strict=True)
    tests, names = zip(*(_interaction(*pair, text, group.text) for pair in pairs), strict=True)
    test = next((x for x in tests if math.isnan(x.p_value)), tests[0])
    if each[1:] and not math.isnan(test.p_value):
        test = pooled_p_values(np.array([x.p_value for x in tests]), int(test.df))
    return Subgrouping(each[0], factor, table, test, names[0])


def _lack_clusters(copy: FitWithData, table: pd.DataFrame, text: str, group: str) -> Flags:
    """Flag the rows whose clusters' scores add up to zero, and so give no error."""
    if not copy.sample.spec.extras.clusters:
        return np.zeros(1, bool)
    weights = _weights(copy.fitted, text, group)[table["subgroup"], table["arm"]]
    are_settled = rest_on_own_clusters(copy, weights) & table["is_known"].to_numpy()
    return np.asarray((table["clusters"] == 1) | are_settled)


def _interaction(small: FitWithData, copy: FitWithData, *term: str) -> tuple[Test, str]:
    """Return one copy's test of the interaction, and its name."""
    large = copy.fitted
    if default_test(large) == "wald" or not large.penalty.is_comparable:
        if _lacks_cells(copy):
            return Test.none("a subgroup has no events in one of its arms", 0), "wald"
        return wald_of(large, _columns(large, *term), np.arange(0), copy.covariance), "wald"
    if _lacks_cells(copy):
        idle = int(_cells(small.sample, *term).max() - _cells(copy.sample, *term).max())
        df = round(large.statistics.rank - small.fitted.statistics.rank) + idle
        change = max(small.fitted.statistics.deviance - large.statistics.deviance, 0.0)
        test = Test.of(change, df, Reference(math.inf)) if df else Test.none(ADDS_NOTHING)
        return test, "chi2"
    row = compare([small, copy], None).iloc[-1]
    test = Test(row["statistic"], row["df"], row.get("df_denominator", math.inf), row["p_value"])
    reason = ADDS_NOTHING if math.isnan(test.p_value) else ""
    return test._replace(reason=reason), default_test(large)


def _columns(fitted: Fitted, *term: str) -> Integers:
    return np.flatnonzero([own == term for own in fitted.model.spec.column_terms])


def _weights(fitted: Fitted, text: str, group: str | None) -> Floats:
    """Return, by subgroup and arm, the weights that make its effect of the coefficients."""
    design = fitted.model.spec.design
    exposure, sizes = design.factors[text], design.factors[group].size if group else 1
    weights = np.zeros((sizes, exposure.size, len(fitted.model.coef)))
    for span in design.listed_spans:
        if span.term in ((text,), (text, group)):
            for j, cell in enumerate(design.cells(span), span.start):
                at = dict(zip(dict(span.piece), cell, strict=True))
                subgroups = at.get(group or "", slice(None))
                weights[subgroups, at[text], j + fitted.model.spec.further_thresholds] = 1.0
    return weights


def counts_time(spec: ModelSpec) -> bool:
    """With starts and stops, a row may be part of a subject, so the time at risk is counted."""
    return len(spec.follow_up) == 2


def _effects(
    copies: Sequence[FitWithData], text: str, group: str | None, level: float
) -> pd.DataFrame:
    fitted = copies[0].fitted
    exposure = fitted.model.spec.design.factors[text]
    arms = exposure.kept(reduced=bool(exposure.levels))
    by_cell = _weights(fitted, text, group)[:, arms]
    weights, models = by_cell.reshape(-1, by_cell.shape[-1]), [x.fitted.model for x in copies]
    is_known = np.array([all(model.is_estimable(row) for model in models) for row in weights])
    estimands = [
        copy.covariance.of_functions(weights @ model.finite[: len(model.coef)], weights)
        for copy, model in zip(copies, models, strict=True)
    ]
    table = pd.DataFrame(pooled(estimands, max(fitted.statistics.df_resid, 1)).columns(level))
    table[~is_known] = np.nan
    table["subgroup"] = np.repeat(range(len(by_cell)), len(arms))
    table["arm"] = np.tile(arms, len(by_cell))
    table["is_known"] = is_known
    samples, groups = [copy.whole for copy in copies], [group] if group else []
    by_time = counts_time(fitted.model.spec)
    if (counts := counts_by_level(samples, [*groups, text], by_time)) is None:
        totals = np.reshape(counts_by_level(samples, groups, by_time), (2, -1))  # type: ignore[arg-type]
        return table.assign(n=totals[0], events=totals[1])
    counts = counts.reshape(2, len(by_cell), -1)
    own = counts[:, table["subgroup"], table["arm"] if exposure.levels else 1]
    reference = counts[:, table["subgroup"], exposure.reference]
    return table.assign(
        n=own[0], events=own[1], n_reference=reference[0], events_reference=reference[1]
    )
