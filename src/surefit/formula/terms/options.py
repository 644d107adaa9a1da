"""Checking the arguments of a function that learns from the rows."""

from typing import Any


class Unsuitable(Exception):
    """The data cannot support the function as it was called."""

    is_fatal = False
    """Otherwise the function of a constant becomes a column of zeros."""


class BadOption(Exception):
    """An argument of the function makes no sense."""


def real_option(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadOption(f"{name} must be a number")
    return float(value)


def whole_option(name: str, value: Any, least: int, most: int) -> int:
    if not (real_option(name, value).is_integer() and least <= value <= most):
        raise BadOption(f"{name} must be a whole number from {least} to {most}")
    return int(value)
