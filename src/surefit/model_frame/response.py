"""Checking the response and the weights against the family."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surefit import limits
from surefit.arrays import Flags, Floats
from surefit.engine.merge import Peak
from surefit.errors import DataError, FormulaError, listing, option, quote, spell
from surefit.families import Family
from surefit.faults import Fault
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.formula.syntax import Expression, Prepared, coding_of
from surefit.formula.terms import States
from surefit.formula.terms.codebook import Codebook, codebook_of
from surefit.formula.terms.levels import ordered_levels, reference_of
from surefit.formula.tokens import written
from surefit.io import Column, Labels, Level, Numbers
from surefit.io.columns import Seen
from surefit.io.spellings import number_in, positions_by_spelling
from surefit.io.values import first_distinct
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.likelihoods.partial import Cox
from surefit.likelihoods.partial.families import ConditionalBinomial
from surefit.model_frame.status import (
    event_last,
    labelled_status,
    numbered_status,
    require_telling_name,
)
from surefit.model_frame.weights import FREQUENCY, PRIOR

ROUNDING = 1e-3
"""How far a share times its weight may be from a whole number, as in R."""

SAMPLE = "the sample"
"""What `estimate` calls its response. There is no formula then, and there are no weights."""


class Response(NamedTuple):
    """For every row of the table. A binomial response is the share of successes."""

    values: Floats
    weights: Floats | None
    trials: Floats | None
    """What turns `values` into whole counts, where they are not that already."""


class RespondingFrame(Frame):
    """A frame that has read its weights, and then its response."""

    weights: Floats | None
    response: Response


def read_weights(frame: Frame, extras: Extras, family: Family, kind: str | None) -> Floats | None:
    """Return the weights times the trials, and stop counting the rows where that is zero."""
    if extras.trials is not None and not family.takes_trials:
        raise FormulaError(
            f"{option('trials')} is for the binomial families, not {family.name}. For counts over "
            f"a time or a population, use {option('exposure')}."
        )
    product = None
    for name, noun in (extras.weights, "weights"), (extras.trials, "trials"):
        if name is not None:
            values = frame.numbers(name)
            frame.refuse(values < 0, values, name, f"{noun} cannot be negative.")
            frame.refuse_extreme(values, name)
            if noun == "trials" and family.quasi:
                frame.refuse(_fractional(values), values, name, "trials must be whole numbers.")
            if noun == "weights" and kind == FREQUENCY:
                other = spell("weights=surefit.Sampling(column)", "--sampling")
                advice = f"frequencies must be whole numbers. For survey weights, use {other}."
                frame.refuse(_not_counts(values), values, name, advice)
            product = values if product is None else product * values
            if noun == "weights" and (values == 0).any():
                frame.exclude(values == 0)
    return product


class ResponseSummary(NamedTuple):
    """What must be known of all the rows before the response is read in any. It merges."""

    seen: Seen | None
    """The labels, unless it holds numbers."""
    boolean: int = 0
    beyond_binary: int = 0
    fractional: int = 0
    fractional_weights: int = 0
    fractional_totals: int = 0
    """Whether the response times the weights is not a whole count either."""
    last_place: Peak = Peak(-1.0)
    """Minus the unit of the last decimal that any share or rate has."""
    largest_gap: Peak = Peak(0.0)
    """The furthest that any of them is from a whole count over its weight."""
    codes: Sequence[float] = ()
    """A few of the values of a binomial response that is not 0 or 1."""

    @property
    def are_totals_whole(self) -> bool:
        """Whether the response times the weights is a count, up to how the response was rounded."""
        rounded = self.fractional and self.largest_gap <= -0.500001 * self.last_place
        return bool(rounded or not self.fractional_totals)

    def has_sampling_weights(self, family: Family) -> bool:
        """Tell whether the weights can be neither counts of rows nor the exposures of a rate."""
        if family.estimates_dispersion or not self.fractional_weights:
            return False
        # A share's successes and failures are both whole only if its weight is.
        return bool(family.classifies or not family.takes_rates or not self.are_totals_whole)

    def is_whole(self, family: Family, kind: str) -> bool:
        """Tell whether the response is a count, or a rate that its prior weights make one."""
        rates = kind == PRIOR and family.takes_rates
        return not self.fractional or (rates and self.are_totals_whole)


def _column(frame: Frame, expression: Expression, extras: Extras, family: Family) -> Column:
    column = frame.evaluate(expression)
    if isinstance(column, Numbers):
        return column.as_labels() if family.categorical else column
    wants_classes = family.categorical or (family.takes_trials and extras.trials is None)
    if frame.are_scores(expression.node):
        return replace(column, ranked=True) if wants_classes else Numbers(frame.numbers(expression))
    return column


def summarise_response(
    frame: Frame, expression: Expression, extras: Extras, family: Family
) -> ResponseSummary:
    """Look over the response."""
    column = _column(frame, expression, extras, family)
    anywhere = frame.any_counted
    weights = None if extras.weights is None else frame.numbers(extras.weights)
    uneven = False
    if weights is not None and not family.estimates_dispersion:
        uneven = anywhere(weights, _not_counts)
    if isinstance(column, Labels):
        return ResponseSummary(
            column.seen(frame.counted, expression.label), fractional_weights=uneven
        )
    if not family.discrete or extras.trials is not None:
        return ResponseSummary(None, fractional_weights=uneven, fractional_totals=uneven)
    y = np.asarray(column.values)
    beyond = not family.takes_trials or anywhere(y, lambda x: (x != 0) & (x != 1))
    fractional = beyond and y.dtype.kind == "f" and anywhere(y, _fractional)
    totals = fractional
    if weights is not None:
        totals = anywhere(y * weights, lambda x: _not_counts(x, ROUNDING))
    summary = ResponseSummary(None, column.boolean, beyond, fractional, uneven, totals, codes=[])
    if family.takes_trials and not beyond:  # another part of the rows may yet hold a 2
        present = [code for code in (0.0, 1.0) if anywhere(y, partial(np.equal, code))]
        summary = summary._replace(codes=present)
    elif family.takes_trials:
        summary = summary._replace(codes=first_distinct(frame.among_counted(y), 3).tolist())
    if isinstance(family, Cox) and summary.codes == [1.0]:  # the rows left out may tell 1 from 2
        summary = summary._replace(
            codes=[1.0, *[2.0] * bool((y == 2).any() and not (y == 0).any())]
        )
    if weights is not None and (fractional or totals):
        y, weights = frame.among_counted(y), frame.among_counted(weights)
        # Rounding cannot account for a count of less than one, as tiny weights give.
        gaps = abs(y - np.maximum(np.rint(y * weights), y > 0) / weights)
        return summary._replace(
            last_place=Peak(-_last_place(y)), largest_gap=Peak(gaps.max(initial=0))
        )
    return summary._replace(largest_gap=Peak(math.inf if totals else 0))


def _last_place(values: Floats) -> float:
    """Return the unit to which some numbers were rounded: 0.01 for two decimals, or 0 for none."""
    units = (10.0**-k for k in range(1, 9))
    return next((unit for unit in units if not _fractional(values / unit, 1e-6).any()), 0.0)


def classes_of(
    summary: ResponseSummary,
    expression: Expression,
    extras: Extras,
    likelihood: Likelihood,
    states: States,
) -> tuple[Level, ...] | None:
    """Return the response's classes, with the reference, or failure, first."""
    family, codebook = (
        likelihood.family,
        codebook_of(states, next(iter(expression.variables), None)),
    )
    if summary.seen and isinstance(likelihood, ClassLikelihood):
        return _several_classes(expression, summary.seen, likelihood, codebook)
    if summary.seen and isinstance(family, Cox):
        levels = ordered_levels(expression, summary.seen, codebook)
        are_coded = summary.seen.ranked or not isinstance(levels[0], str)
        if not (isinstance(levels[0], str) or coding_of(expression.node).is_chosen):
            return numbered_status(expression, [*map(float, levels)])
        return labelled_status(
            expression, levels, reference_of(expression, levels, codebook), are_coded
        )
    if isinstance(family, Cox):
        if not summary.boolean:
            return numbered_status(expression, summary.codes)
        require_telling_name(expression, (False, True))
    if summary.seen:
        return _two_classes(expression, summary.seen, extras, family, codebook)
    if family.takes_trials and extras.trials is None and not summary.beyond_binary:
        return (False, True) if summary.boolean else (0, 1)
    return None


def read_response(
    frame: Frame,
    expression: Expression,
    extras: Extras,
    family: Family,
    weights: Floats | None,
    summary: ResponseSummary,
    classes: tuple[Level, ...] | None,
    kind: str,
) -> Response:
    """Read the response. When the rows are new, `classes` are the fitted model's."""
    column = _column(frame, expression, extras, family)
    is_strange = isinstance(family, Cox) and summary.beyond_binary
    if classes and (
        classes != (0, 1) or is_strange
    ):  # numbers that were categories in training are so again
        column = column.as_labels()
    if isinstance(column, Labels):
        assert classes
        known = positions_by_spelling(classes)
        y = column.spread([known.get(x, np.nan) for x in column.levels], np.nan, np.float64)
        if (strange := frame.flagged(np.isnan(y))) is not None:
            raise DataError(
                f"The response {quote(expression.label)} is {listing(column.present(strange))} in "
                f"{frame.table.where(strange)}, but the model's classes are {listing(classes)}.",
                expression.variables,
            )
        return Response(y, weights, None)
    y = np.asarray(column.values, np.float64)
    if extras.trials is not None:
        return _out_of_trials(frame, expression, y, extras.trials, family, weights)
    if family.takes_trials and not summary.beyond_binary:
        return Response(y, weights, None)
    alone = expression.label == SAMPLE
    codes = sorted(set(summary.codes))
    if len(codes) == 2 and not (alone or summary.fractional) and expression.column:
        raise _two_codes(expression, codes).error()
    if extras.exposure is not None and not family.closed:  # a total of no amounts is 0
        set_aside_unexposed(frame, extras.exposure, y)
    if family.means != (-math.inf, math.inf):  # it is known to be finite
        frame.refuse(~family.in_support(y), y, expression, _support_advice(family, expression))
    frame.refuse_extreme(y, expression)
    are_rates = summary.fractional and kind == PRIOR
    return Response(y, weights, weights if are_rates else None)


def refuse_fractions(frame: Frame, expression: Expression, family: Family, found: Response) -> None:
    """Refuse a response that should be a whole count. Its `trials` may make it one."""
    y, _, totals = found
    if totals is not None and family.takes_rates:
        bad = _not_counts(y * totals, ROUNDING)
    else:
        bad = _fractional(y)
    frame.refuse(bad, y, expression, _whole_advice(family, expression.label == SAMPLE))


def set_aside_unexposed(frame: Frame, name: str, y: Floats) -> None:
    """Stop counting the rows of zero exposure. They tell nothing, unless they are impossible."""
    exposure = frame.numbers(name)
    if (unexposed := frame.flagged(exposure == 0)) is not None:
        advice = "an exposure must be positive where the response is. Correct or drop such rows."
        frame.refuse(unexposed & (y != 0), exposure, name, advice)
        frame.exclude(unexposed)


def _fractional(values: Floats, tolerance: float = 1e-7) -> Flags:
    gap = np.rint(values)
    gap -= values
    return np.abs(gap, out=gap) > tolerance


def _not_counts(values: Floats, tolerance: float = 1e-7) -> Flags:
    """Flag the fractions, among which are values that are merely tiny."""
    return _fractional(values, tolerance) | ((values > 0) & (values < 0.5))


def _several_classes(
    expression: Expression, seen: Seen, likelihood: ClassLikelihood, codebook: Codebook
) -> tuple[Level, ...]:
    levels = ordered_levels(expression, seen, codebook)
    name = quote(expression.label)
    if len(levels) < 2:
        problem = f"The response {name} has one class only, {listing(levels)}: a fit needs two."
    elif len(levels) > limits.CLASSES:
        problem = (
            f"The response {name} has {len(levels):,} different values ({listing(levels, 4)}), but "
            f"the {likelihood.family.name} family takes at most {limits.CLASSES} classes."
        )
    else:
        is_listed = bool(coding_of(expression.node).levels)
        is_declared = seen.ranked and seen.order is not None
        is_ordered = is_listed or is_declared or not isinstance(levels[0], str)
        text = written(expression.column) if expression.column else expression.text
        try:
            return tuple(
                likelihood.arranged(
                    levels, reference_of(expression, levels, codebook), is_ordered, text
                )
            )
        except DataError as error:
            problem = str(error)
    raise DataError(problem, expression.variables)


def _two_classes(
    expression: Expression, seen: Seen, extras: Extras, family: Family, codebook: Codebook
) -> tuple[Level, Level]:
    levels, name = ordered_levels(expression, seen, codebook), quote(expression.label)
    if not family.takes_trials or extras.trials is not None:
        problem = f"The response {name} holds labels ({listing(levels, 4)})."
        advice = "It must hold numbers."
        if len(levels) == 2 and extras.trials is None:
            advice += (
                f" For a logistic model, use {option('family', 'binomial')}. To keep this family, "
                f"say which class counts as 1: I({expression.text} == 'class') ~ ..."
            )
            stand_in = f"I({{}} == {str(levels[1])!r})"
            raise Fault(
                expression.variables[0], "The response", problem, advice, stand_in=stand_in
            ).error()
        if 2 < len(levels) <= limits.CLASSES and extras.trials is None:
            advice += (
                f" For classes with no order, use {option('family', 'multinomial')}, and for ones "
                f"with an order, {option('family', 'ordinal')}."
            )
        if seen.ranked and expression.column:
            advice += f" If they have codes, I(+{expression.text}) takes those as amounts."
        raise DataError(f"{problem} {advice}", expression.variables)
    if len(levels) == 1:
        problem = f"The response {name} has one class only, {listing(levels)}: a fit needs both."
    elif len(levels) > 2:
        problem = (
            f"The response {name} has {len(levels):,} classes ({listing(levels)}), but a binomial "
            f"model has two. Mark as missing any that stands for no answer. To keep them all, use "
            f"{option('family', 'multinomial')}. To model one against all the rest, write "
            f"I({expression.text} == 'class') ~ ..."
        )
    else:
        failure = reference_of(expression, levels, codebook)
        if isinstance(family, ConditionalBinomial):
            are_coded = seen.ranked or not isinstance(levels[0], str)
            return event_last(expression, levels, failure, are_coded, "I({}) ~ ...")
        if _is_recoded(expression):  # 1 is the event, or else it is as if the data held the names
            ranks = [(x == "1", x != "0", number_in(str(x)) or 0.0, str(x)) for x in levels]
            failure = ranks.index(min(ranks))
        return levels[failure], levels[1 - failure]
    raise DataError(problem, expression.variables)


def _is_recoded(expression: Expression) -> bool:
    node = expression.node
    return (
        isinstance(node, Prepared) and node.function == "recode" and not coding_of(node).is_chosen
    )


def _out_of_trials(
    frame: Frame,
    expression: Expression,
    y: Floats,
    name: str,
    family: Family,
    weights: Floats | None,
) -> Response:
    trials = frame.numbers(name)
    advice = f"successes must lie between 0 and the trials in {quote(name)}."
    frame.refuse((y < 0) | (y > trials), y, expression, advice)
    if family.quasi:
        advice = (
            f"with {option('trials')} it must be a whole count. For a proportion, pass the totals "
            f"as {option('weights')} instead."
        )
        frame.refuse(_fractional(y), y, expression, advice)
    if (trials == 0).any():
        frame.exclude(trials == 0)
    return Response(y / trials, weights, trials)


def _two_codes(expression: Expression, codes: list[float]) -> Fault:
    first, second = (f"{code:.15g}" for code in codes)
    problem = (
        f"The response {quote(expression.label)} is coded {first} and {second}, but a binomial "
        "response must lie between 0 and 1."
    )
    advice = (
        f"Say which is the event: I({expression.text} == {first}) ~ ... or I({expression.text} == "
        f"{second}) ~ ... For counts of successes, give the totals with {option('trials')}."
    )
    return Fault(
        str(expression.column), "The response", problem, advice, stand_in=f"I({{}} == {second})"
    )


def _support_advice(family: Family, expression: Expression) -> str:
    low, high = family.means
    if family.takes_trials:
        recode = f"say which is the event: I({expression.text} == code) ~ ..."
        recode = "recode them as 0 and 1" if expression.label == SAMPLE else recode
        return (
            f"a {family.name} response must lie between 0 and 1. For counts of successes, give "
            f"the totals with {option('trials')}. For codes, mark as missing any that stands for "
            f"no answer, and {recode}"
        )
    if (low, high) == (0, np.inf):
        zeros = "" if family.closed else ", such as tweedie for amounts with zeros"
        bound = "cannot be negative" if family.closed else "must be above 0"
        return (
            f"a response of the {family.name} family {bound}. Check it, or choose another "
            f"family{zeros}."
        )
    return f"a response of the {family.name} family must lie between {low:g} and {high:g}."


def _whole_advice(family: Family, alone: bool) -> str:
    share = "a proportion, give its totals" if family.takes_trials else "a rate, give its exposure"
    first = "Use"
    if family.takes_rates and not alone:
        first = f"For {share} as {option('weights')}. Otherwise use"
    robust = "" if alone else f", or robust errors: {option('cov', 'HC1')}"
    return (
        f"a {family.name} response is a whole count. {first} {option('family', family.quasi)}"
        f"{robust}."
    )


def off_the_edges(frame: Frame, y: Floats, family: Family) -> tuple[int, ...]:
    """Tell, for each end of the family's range, whether some response is not on it."""
    return tuple(
        int(math.isinf(x) or frame.any_counted(y, partial(np.not_equal, x))) for x in family.means
    )


def refuse_one_class(off: tuple[int, ...], expression: Expression, family: Family) -> None:
    """Refuse a response that sits on one end of its range throughout."""
    if isinstance(family, Cox):
        if off[0]:
            return
        raise DataError(
            f"There are no events: by {quote(expression.label)}, every row used is censored.",
            expression.variables,
        )
    for edge, elsewhere in zip(family.means, off, strict=True):
        if not elsewhere:
            kind = "has one class only" if family.takes_trials else "has nothing to explain"
            raise DataError(
                f"The response {quote(expression.label)} {kind}: it is {edge:g} in every row used. "
                "Check the rows that were kept.",
                expression.variables,
            )
