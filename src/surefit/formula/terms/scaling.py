"""Centring and scaling a number."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.formula.terms.base import Transform
from surefit.formula.terms.options import BadOption, Unsuitable, real_option, whole_option
from surefit.io.values import Values
from surefit.sql.arithmetic import Arithmetic


@dataclass(frozen=True)
class Affine(Transform):
    """(x - center) / scale."""

    center: float
    scale: float

    kind = "affine"

    @classmethod
    def centred(cls, x: Values) -> "Affine":
        return cls.learn(x, scale=False)

    @classmethod
    def learn(cls, x: Values, center: Any = True, scale: Any = True, ddof: Any = 1) -> "Affine":
        if isinstance(center, bool):
            middle = x.mean if center else 0.0
        else:
            middle = real_option("center", center)
        if scale is True:
            if x.low == x.high == (x.low if center is True else middle):
                raise Unsuitable("it is constant, so has no scale")
            freedom = x.size - whole_option("ddof", ddof, 0, 1)
            peak = max(x.high - middle, middle - x.low)
            squares = x.total(lambda part: ((part - middle) / peak) ** 2)
            return cls(middle, float(peak * np.sqrt(squares / freedom)))
        if scale is not False and not real_option("scale", scale):
            raise BadOption("scale must not be 0")
        return cls(middle, float(scale or 1))

    def apply(self, x: Floats) -> Floats:
        return (x - self.center) / self.scale

    def is_valid(self) -> bool:
        return math.isfinite(self.center) and 0 < abs(self.scale) < math.inf

    def sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        return sql.divide(sql.add([x, -self.center]), self.scale / float(coef[0]))
