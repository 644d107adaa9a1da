"""A model for a given exposure, such as one year or one claim, which then needs no column."""

import math
from dataclasses import replace

from surefit.formula.syntax import Expression
from surefit.io import Role
from surefit.model.model import Model
from surefit.model_frame.exposure import exposure_of


def without_exposure(model: Model, multiple: float = 1.0) -> Model:
    """Return the model of one unit of exposure, or of some `multiple` of that."""
    spec = model.spec
    found, extras, offsets = exposure_of(spec), replace(spec.extras, exposure=None), spec.offsets
    if found.offset:
        offsets, extras = list(found.fixed), replace(extras, offset=None)
        read = [name for x in (*spec.design.expressions, *offsets) for name in x.variables]
        roles = {name: spec.design.roles.get(name, Role.NUMBER) for name in read}
        spec = replace(spec, design=replace(spec.design, roles=roles))
    if multiple != 1:
        offsets = [*offsets, Expression("exposure", "exposure", math.log(multiple))]
    return replace(model, spec=replace(spec, extras=extras, offsets=offsets, is_per_unit=True))
