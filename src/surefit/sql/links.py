"""The inverse links in SQL."""

import math

from surefit import limits
from surefit.sql.arithmetic import Arithmetic


def inverse_link_sql(sql: Arithmetic, link: str, eta: str) -> str:
    """Write the mean, for a linear predictor that is finite and within the link's domain."""

    def inverse(x: str) -> str:
        return sql.when(f"ABS({x}) > {sql.number(1 / limits.PREDICTION)}", f"(1 / {x})")

    means = {
        "identity": lambda: eta,
        "log": lambda: sql.clamped_exp(eta),
        "logit": lambda: f"(1 / (1 + {sql.clamped_exp(f'- {eta}')}))",
        "probit": lambda: sql.normal_cdf(eta),
        "cloglog": lambda: sql.let(f"(- {sql.clamped_exp(eta)})", lambda x: f"- {sql.expm1(x)}"),
        "cauchit": lambda: f"(ATAN2(1, - {eta}) / {sql.number(math.pi)})",
        "inverse": lambda: sql.using([eta], inverse),
        "inverse_squared": lambda: f"(1 / SQRT({eta}))",
        "sqrt": lambda: f"POWER({sql.bounded(eta, 1e-160)}, 2)",
    }
    return means[link]()
