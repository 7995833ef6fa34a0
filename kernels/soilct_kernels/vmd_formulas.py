"""The arithmetic of 2D-VMD in its gain form, written once for both devices.

numba compiles these functions for the CPU, and `python -m tests.gpu.transpile` turns them into
`cuda/vmd_formulas.cuh`. The transpiler takes float32 scalars, and no calls other than casts.
"""

from typing import Any

from numpy import float32 as f32

Real = Any

# What a sweep adds up for each mode, in the order that `update_mode` returns the terms.
ENERGY, ORIENTED, MOMENT_Y, MOMENT_X, CHANGE = range(5)
SUMS = 5


def start_residual(total: Real, multiplier: Real) -> Real:
    """Return the gain that no mode has taken, given the sum of the modes' gains."""
    return f32(1) - total - f32(0.5) * multiplier


def update_mode(
    gain: Real, residual: Real, power: Real, y: Real, x: Real, centre_y: Real, centre_x: Real, alpha: Real
) -> tuple[Real, Real, Real, Real, Real, Real, Real]:
    """Return a mode's new gain at frequency (y, x), the new residual, and the bin's terms of the sums."""
    side = y * centre_y + x * centre_x
    # A bin also stands for its mirror image: take the one on the centre's side.
    near_y = -y if side < f32(0) else y
    near_x = -x if side < f32(0) else x
    dy = near_y - centre_y
    dx = near_x - centre_x
    spare = residual + gain
    updated = spare / (f32(1) + alpha * (dy * dy + dx * dx))
    energy = power * updated * updated
    oriented = f32(0) if side == f32(0) else energy
    step = updated - gain
    return (
        updated,
        spare - updated,
        energy,
        oriented,
        oriented * near_y,
        oriented * near_x,
        power * step * step,
    )


def update_multiplier(multiplier: Real, residual: Real, tau: Real) -> Real:
    """Take a step of dual ascent."""
    return multiplier - tau * (residual + f32(0.5) * multiplier)


def update_centre(centre: Real, moment: Real, energy: Real, oriented: Real) -> Real:
    """Return one coordinate of a mode's centre of power. A mode with no power stays where it is."""
    return f32(2) * moment / (energy + oriented) if energy > f32(0) else centre


def relative_change(change: Real, previous_energy: Real) -> Real:
    """Return a mode's term of the stopping rule."""
    return change / previous_energy if previous_energy > f32(0) else change
