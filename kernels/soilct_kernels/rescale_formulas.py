"""The arithmetic of fields kept at nodes, and of grey correction, written once for both devices."""

from typing import Any

from numpy import float32 as f32
from numpy import int32

type Real = Any
type Whole = Any


def locate(pixel: Whole, origin: Real, pitch: Real, nodes: Whole) -> tuple[Whole, Real]:
    """Return the node before a pixel, and how far the pixel lies from it towards the next.

    Beyond the last nodes, a field keeps their values.
    """
    position = min(max((f32(pixel) - origin) / pitch, f32(0)), f32(nodes - 1))
    node = int32(min(position, f32(nodes - 2)))
    return node, position - f32(node)


def between(first: Real, second: Real, share: Real) -> Real:
    return first + (second - first) * share


def is_finite(value: Real) -> bool:
    return value - value == f32(0)


def shows_soil(value: Real, following: Real, plain_low: Real, plain_high: Real) -> bool:
    """Tell whether two neighbouring voxels prove that their slice is not blank."""
    return value < following or value > following or (plain_low < value and value < plain_high)


def on_scale(value: Real, zero: Real, unit: Real, air: Real, matrix: Real) -> Real:
    """Return a raw value with air at 0 and matrix at 1. Those two are counted in `unit`s from `zero`."""
    return ((value - zero) / unit - air) / (matrix - air)


def stretched(grey: Real, gain: Real, offset: Real, low: Real, high: Real) -> Real:
    """Return `gain * grey + offset`, cut to a range. NaN becomes `low`."""
    value = gain * grey + offset
    return high if value > high else value if value > low else low
