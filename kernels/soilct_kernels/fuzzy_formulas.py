"""The arithmetic of FCM and PFCM, written once for both devices like that of `vmd_formulas`."""

from typing import Any

from numpy import float64 as f64

Double = Any


def squared_distance(value: Double, centre: Double) -> Double:
    """Never 0, so that a value on a centre belongs to it with no division by zero."""
    return (value - centre) * (value - centre) + f64(1e-20)


def closeness(squared: Double, nearest: Double, m: Double) -> Double:
    """Return the membership before it is normalised. Relative to the nearest centre, it cannot overflow."""
    ratio = nearest / squared
    return ratio if m == f64(2) else ratio ** (f64(1) / (m - f64(1)))


def influence(
    membership: Double, squared: Double, gamma: Double, a: Double, b: Double, m: Double, eta: Double
) -> Double:
    """Return a value's weight in a centre. With b = 0, PFCM is FCM."""
    fuzzy = membership * membership if m == f64(2) else membership**m
    far = b * squared / gamma
    typicality = f64(1) / (f64(1) + (far if eta == f64(2) else far ** (f64(1) / (eta - f64(1)))))
    return a * fuzzy + b * (typicality * typicality if eta == f64(2) else typicality**eta)


def weighted_mean(total: Double, mass: Double, otherwise: Double) -> Double:
    return total / mass if mass > f64(0) else otherwise
