"""The arithmetic of 2D-VMD in its gain form, written once for both devices.

numba compiles these functions for the CPU, and `python -m tests.gpu.transpile` turns them into
`cuda/vmd_formulas.cuh`. The transpiler takes float32 scalars, and no calls other than casts.
"""

from typing import Any

from numpy import float32 as f32

type Real = Any
type Whole = Any

# What a sweep adds up for each mode. ORIENTED is the energy off the dividing line, and the moments are
# that energy's about the centre.
ENERGY, ORIENTED, MOMENT_Y, MOMENT_X, CHANGE = range(5)
SUMS = 5


def is_nyquist(index: Whole, length: Whole) -> bool:
    """The Nyquist frequency has no sign, so it belongs to no mode."""
    return index + index == length


def power_scale(peak: Real) -> Real:
    """Return the factor that takes the largest amplitude to 2**30, where no sum of squares overflows."""
    return f32(1073741824) / (peak if peak > f32(1e-28) else f32(1e-28))


def bin_power(real: Real, imaginary: Real, scale: Real, column: Whole) -> Real:
    """Return the power that a bin stands for: outside the first column, its mirror image's too.

    Powers far below rounding are dropped, since their products would be slow denormals.
    """
    power = (real * scale) * (real * scale) + (imaginary * scale) * (imaginary * scale)
    return f32(0) if power < f32(1e-3) else f32(0.5) * power if column == 0 else power


def start_residual(total: Real, multiplier: Real) -> Real:
    """Return the gain that no mode has taken, given the sum of the modes' gains."""
    return f32(1) - total - f32(0.5) * multiplier


def fold(y: Real, x: Real, centre_y: Real, centre_x: Real) -> tuple[Real, Real, bool]:
    """A bin also stands for its mirror image: return the offset from a centre of the one on its side.

    The flag is false on the dividing line, where the two pull equally and so not at all.
    """
    side = y * centre_y + x * centre_x
    sign = f32(-1) if side < f32(0) else f32(1)
    return sign * y - centre_y, sign * x - centre_x, side != f32(0)


def update_mode(
    gain: Real, residual: Real, power: Real, dy: Real, dx: Real, alpha: Real
) -> tuple[Real, Real, Real, Real]:
    """Return a mode's new gain at an offset from its centre, the new residual, its energy and its change."""
    spare = residual + gain
    updated = spare / (f32(1) + alpha * (dy * dy + dx * dx))
    step = updated - gain
    return updated, spare - updated, power * updated * updated, power * step * step


def ascend(multiplier: Real, residual: Real, tau: Real) -> tuple[Real, Real]:
    """Return the multiplier and the residual after a step of dual ascent."""
    step = tau * (residual + f32(0.5) * multiplier)
    return multiplier - step, residual + f32(0.5) * step


def update_centre(centre: Real, moment: Real, energy: Real, oriented: Real) -> Real:
    """Return one coordinate of a mode's centre of power. A mode with no power stays where it is."""
    return f32(2) * (moment + centre * oriented) / (energy + oriented) if energy > f32(0) else centre


def relative_change(change: Real, previous_energy: Real) -> Real:
    """Return a mode's term of the stopping rule."""
    return change / previous_energy if previous_energy > f32(0) else change


def energy_ratio(inside: Real, energy: Real) -> Real:
    """Return a mode's share of energy in the window, or 0 if it has none."""
    return f32(0) if energy == f32(0) else inside / energy if inside < energy else f32(1)
