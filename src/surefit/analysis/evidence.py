"""Weights of evidence and information values, by which a scorecard's factors are screened."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surefit.analysis.experience import Experience
from surefit.arrays import Integers
from surefit.errors import FormulaError
from surefit.formula.design import Factor
from surefit.formula.terms import Levels
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.labels import Label, Labeller
from surefit.wording import listed, say


def weights_of_evidence(sample: ModelFrame, experience: Experience) -> pd.DataFrame:
    """Compare each level's share of the rows without the event with its share of those with it."""
    spec, labeller = sample.spec, Labeller(sample.spec)
    factors = [x for x in spec.design.factors.values() if x.levels]
    factors = [
        x for x in factors if not x.is_auto or (x.expression.text,) in spec.design.found_terms
    ]
    if not (spec.likelihood.family.takes_trials and factors):
        raise FormulaError(
            "Weights of evidence are for the factors of a binomial model. Band its numbers by "
            "cut(x, auto=True). For other families, see actual against expected."
        )
    tables, labels = {}, dict[Any, Label]()
    for factor in factors:
        codes = sample.collect(partial(_codes, factor=factor))
        totals = experience.totals(codes % (factor.size + 1), factor.size + 1)
        rows, events = totals["exposure"][:-1], totals["actual"][:-1]
        with_event, without = events / events.sum(), (rows - events) / (rows - events).sum()
        woe = np.log(without / with_event)
        parts = {"rate": events / rows, "woe": woe, "iv": (without - with_event) * woe}
        name = labeller.factor(factor)
        name = factor.expression.label if name in tables else name
        index = pd.Index(factor.levels or (), dtype="object")
        tables[name] = pd.DataFrame({"rows": rows, "events": events} | parts, index)[rows > 0]
        labels |= {x: Label(labeller.level(factor.expression, x)) for x in index}
    table = pd.concat(tables, names=["factor", "level"])
    values = {name: float(own["iv"].sum()) for name, own in tables.items()}
    values = dict(sorted(values.items(), key=lambda pair: -pair[1]))
    notes = [
        say("A weight of evidence is positive where the event is rarer than on average."),
        say("Information values: {}.", listed(f"{name} {x:.3f}" for name, x in values.items())),
    ]
    table.attrs = {
        "information_values": values,
        "notes": notes,
        "titles": {"factor": ""},
        "corner": say("Factor"),
        "headings": {"woe": "WoE", "iv": "IV"},
        "decimals": {"rate": 3, "woe": 3, "iv": 3},
        "labels": labels,
    }
    return table


def _codes(part: Part, factor: Factor) -> Integers:
    labels = part.frame.evaluate(factor.expression).as_labels()
    return np.asarray(Levels(factor.levels or ()).codes(labels)[part.positions], np.intp)
