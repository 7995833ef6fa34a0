"""Checks of parameters."""

from numbers import Integral, Real
from typing import Any


def check_number(name: str, value: Any, low: float, high: float, *, kind: type = Real) -> None:
    """Raise ValueError unless `value` is a number of this kind from `low` to `high`."""
    is_number: bool = isinstance(value, kind) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        noun = "a whole number" if kind is Integral else "a number"
        raise ValueError(f"{name} must be {noun} from {low:g} to {high:g}, not {value!r}")
