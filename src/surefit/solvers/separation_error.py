"""Describing a separation in terms of the user's columns and levels."""

import numpy as np
import pandas as pd

from surefit.arrays import Flags, Integers
from surefit.engine.progress import announce
from surefit.engine.rows import Block, Rows
from surefit.errors import SeparationError, count, listing, option, quote, spell
from surefit.families import Binomial, Poisson
from surefit.formula.design import Factor
from surefit.formula.terms import Levels
from surefit.formula.tokens import written
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.linalg.matrix import Dense, Overlay
from surefit.model_frame.frame import ModelFrame, Part
from surefit.solvers.limit import Limit
from surefit.solvers.separating_variables import separating_variables
from surefit.solvers.separation import Separation

SHOWN = 8


def separation_error(
    sample: ModelFrame, limit: Limit, is_penalised: bool = False
) -> SeparationError:
    """Name the columns and levels, count the rows, and give the remedies."""
    announce("Finding the columns that separate")
    design, likelihood = sample.spec.design, sample.spec.likelihood
    variables = [design.variables_of(term) for term in sample.spec.column_terms]
    rows, separation = limit.rows, limit.separation
    if not likelihood.has_classes:
        rows, separation = _with_intercept(sample, separation, variables)
    separating = separating_variables(rows, limit.sides, separation, limit.basis.columns, variables)
    flags, family = limit.separation.rows, likelihood.family
    complete, won = bool(flags.all()), flags.reshape(sample.rows.height, -1)
    flags = np.asarray(won.any(axis=1))
    factors = [
        factor
        for factor in design.factors.values()
        if factor.levels and set(factor.expression.variables) <= set(separating)
    ]
    levels = ""
    if not flags.all() or len(separating) <= len(factors):
        levels = _separated_levels(sample, factors, flags)
    outcome = None
    if isinstance(likelihood, ClassLikelihood):
        outcome = f"the choice between {_pairs(sample, won, likelihood.rivals())}"
    remedies = ["drop or coarsen " + ("that column" if len(separating) == 1 else "one of them")]
    if levels:
        remedies = ["merge each such level with another"]
        if len(factors) == len(separating) == 1 and not likelihood.has_classes:
            remedies += level_remedies(sample, factors[0], None)
    offers_others = not is_penalised  # smooths and random terms take no other penalty or limit
    if offers_others and type(family) in (Binomial, Poisson) and not likelihood.is_bounded:
        remedies.append(f"use {spell('penalty=surefit.Firth()', '--firth')} for finite estimates")
    if likelihood.has_classes:
        how = spell("penalty=surefit.ElasticNet(0.01, l1_ratio=0)", "--alpha 0.01 --l1-ratio 0")
        remedies.append(f"use a ridge penalty, such as {how}")
    elif offers_others and not complete:
        remedies.append(limit_remedy())
    which = rows_among(flags) + levels
    return described_separation(likelihood, separating, won, which, remedies, outcome)


def level_remedies(sample: ModelFrame, factor: Factor, most_rows: int | None) -> list[str]:
    """`most_rows` is the size of the largest separated level, if pooling is to be offered."""
    name = written(factor.expression.variables[0]) if factor.expression.column else None
    if not name:
        return ["pool more of its levels"]
    if sample.spec.segment:  # it takes no random effects, and lump counts the rows of all segments
        return []
    shrink = f"shrink the levels towards each other, with (1|{name}) in its place"
    if most_rows is None:
        return [shrink]
    return [f"pool the small levels, with lump({name}, {most_rows + 1})", shrink]


def rows_among(flags: Flags) -> str:
    """Say how many of the rows are flagged."""
    if flags.all():
        return f"all {len(flags):,} rows"
    return f"{int(flags.sum()):,} of {count(len(flags), 'row')}"


def limit_remedy() -> str:
    how = spell('solver=surefit.Newton(separation="limit")', option("separation", "limit"))
    return f"use {how} to set those rows aside and fit the rest exactly"


def described_separation(
    likelihood: Likelihood,
    names: list[str],
    flags: Flags,
    which: str,
    remedies: list[str],
    outcome: str | None = None,
) -> SeparationError:
    """Word the error. With several classes, `flags` has a row for each row, and its rivals."""
    verb = "predicts" if len(names) == 1 else "together predict"
    if not outcome:
        outcome = "the response" if likelihood.family.takes_trials else "a response of zero"
    error = SeparationError(
        f"No finite estimate exists ({'complete' if flags.all() else 'quasi-complete'} "
        f"separation): {listing(names, 100)} {verb} {outcome} perfectly in {which}. Check that no "
        f"predictor gives away the response. Then {'; or '.join(remedies)}.",
        names,
    )
    error.rows = int(flags.reshape(len(flags), -1).any(axis=1).sum())
    return error


def _pairs(sample: ModelFrame, won: Flags, rivals: Integers) -> str:
    """Name the pairs of classes that are told apart."""
    classes = sample.spec.classes or ()
    own = sample.rows.collect(lambda block: block.response)
    found = {
        tuple(sorted((int(winner), int(rivals[int(winner), k]))))
        for k, flags in enumerate(won.T)
        for winner in np.unique(own[flags])
    }
    pairs = [f"{quote(classes[a])} and {quote(classes[b])}" for a, b in sorted(found)]
    return ", or ".join(pairs[:SHOWN]) + (", and others," if len(pairs) > SHOWN else "")


def _with_intercept(
    sample: ModelFrame, separation: Separation, variables: list[list[str]]
) -> tuple[Rows, Separation]:
    """In `0 + g + x`, write out the constant that g holds, so that g is not blamed for it."""
    design = sample.spec.design
    if design.intercept:
        return sample.rows, separation
    for span in design.spans:
        codings = ((design.factors[text].encoding, reduced) for text, reduced in span.piece)
        if all(encoding.spans_intercept and not reduced for encoding, reduced in codings):
            first, direction = np.array([span.start]), separation.direction.copy()
            direction[span.start + 1 : span.stop] -= direction[span.start]
            variables[span.start] = []

            def constant(block: Block, first: Integers = first) -> Block:
                ones = Dense(0 * block.response[:, None] + 1)
                return block.changed(build=lambda: Overlay(ones, first, block.design))

            return sample.rows.map(constant), Separation(separation.rows, direction)
    return sample.rows, separation


def _subject(factor: Factor) -> str:
    return factor.expression.column or factor.expression.label


def _separated_levels(sample: ModelFrame, factors: list[Factor], flags: Flags) -> str:
    """List the levels, or else their combinations, whose rows are all separated."""

    def cells(part: Part, own: Flags) -> list["pd.Series[int]"]:
        codes = (
            Levels(f.levels or ()).codes(part.frame.evaluate(f.expression).as_labels())
            for f in factors
        )
        return [
            pd.DataFrame(dict(enumerate([own, *(x[part.positions] for x in codes)]))).value_counts()
        ]

    # From here on, one entry stands for all the rows that are alike.
    tally = pd.concat(sample.parts.run(cells, sample.cut(flags)))
    flags, *codes = (tally.index.get_level_values(k).to_numpy() for k in range(len(factors) + 1))
    flags = flags.astype(bool)
    groups = [[k] for k in range(len(factors))]
    groups += [[j, k] for k in range(len(factors)) for j in range(k)] + [list(range(len(factors)))]
    found, unexplained = [], flags.copy()
    for group in filter(None, groups):
        if not unexplained.any():
            break
        cell = np.zeros(len(flags), np.int64)
        for k in group:
            cell = np.unique(cell * factors[k].size + codes[k], return_inverse=True)[1]
        pure = np.bincount(cell, ~flags) == 0
        sizes = np.bincount(cell, tally)
        first = np.unique(cell, return_index=True)[1]
        for number in np.flatnonzero(pure & (np.bincount(cell, unexplained) > 0)):
            parts = [
                f"{quote(_subject(factors[k]))} is "
                + quote((factors[k].levels or ())[codes[k][first[number]]])
                for k in group
            ]
            found.append(f"{' and '.join(parts)} ({count(int(sizes[number]), 'row')})")
        unexplained &= ~pure[cell]
    more = f", and {len(found) - SHOWN:,} more" if len(found) > SHOWN else ""
    return f", where {', or '.join(found[:SHOWN])}{more}" if found else ""
