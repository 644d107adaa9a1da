"""Keeping no label in a codebook that the rest of a model has pooled or withheld."""

from dataclasses import replace

from surefit.formula.syntax import Membership, walk
from surefit.formula.terms.codebook import Codebook
from surefit.formula.terms.preparation import Regrouping
from surefit.io import Level
from surefit.model_frame.spec import ModelSpec


def with_needed_codes(spec: ModelSpec) -> ModelSpec:
    """Return the model with the codes of just the levels that it names, and those of segments."""
    design, whole = spec.design, set(map(Codebook.key, spec.extras.required))
    books = {key: x for key, x in design.states.items() if isinstance(x, Codebook)}
    if not books.keys() - whole:
        return spec
    groupings = *design.absorbed, *design.groups.values()
    expressions = spec.response, *design.expressions, *spec.offsets
    nodes = (node for each in expressions for node in walk(each.node))
    named = set[Level](spec.classes or ()).union(
        *(factor.levels or () for factor in design.factors.values()),
        *(variable.levels for grouping in groupings for variable in grouping.variables),
        *(x.sources for x in design.states.values() if isinstance(x, Regrouping)),
        *(node.texts for node in nodes if isinstance(node, Membership)),
    )
    shorter = {key: book.among(named) for key, book in books.items() if key not in whole}
    return replace(spec, design=replace(design, states=design.states | shorter))
