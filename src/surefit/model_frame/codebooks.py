"""Learning the codes behind value labels, and keeping no label that a model pools or withholds."""

from collections.abc import Sequence
from dataclasses import replace

from surefit.engine.parts import Parts
from surefit.formula.frame import Frame
from surefit.formula.syntax import Membership, walk
from surefit.formula.terms.codebook import Codebook
from surefit.formula.terms.preparation import Regrouping
from surefit.io import Level
from surefit.io.columns import ValueLabels
from surefit.model_frame.spec import ModelSpec


def learn_codebooks(frames: Parts[Frame], names: Sequence[str]) -> dict[str, Codebook]:
    """Return a state for each of these columns that has value labels in some file."""

    def labels(frame: Frame) -> tuple[list[ValueLabels], ...]:
        return tuple([x] if (x := frame.table.value_labels_of(name)) else [] for name in names)

    found = zip(names, frames.run(labels), strict=True)
    return {Codebook.key(name): Codebook.of(files) for name, files in found if files}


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
    roles = spec.response_roles | design.roles
    texts = {Codebook.key(name) for name, role in roles.items() if role.is_text}
    shorter = {
        key: books[key].among(named if key in texts else set()) for key in books.keys() - whole
    }
    states = {key: x for key, x in (design.states | shorter).items() if x != Codebook()}
    return replace(spec, design=replace(design, states=states))
