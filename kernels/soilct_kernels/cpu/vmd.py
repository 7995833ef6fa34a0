"""The 2D-VMD iteration for one image.

A sweep takes the bins in blocks that fit the first-level cache, and passes over a block once per mode.
Each pass is a plain vector loop, whatever the number of modes. Sums are kept per block and added in a
fixed order, so the result does not depend on how the blocks are shared among threads.
"""

from typing import Any

import numpy as np
import scipy.fft
from numba import njit

from soilct_kernels import threads, vmd_formulas
from soilct_kernels.backend import Array
from soilct_kernels.vmd_formulas import CHANGE, ENERGY, MOMENT_X, MOMENT_Y, ORIENTED, SUMS

BLOCK = 1024
# From this many bins on, the threads share one image.
SHARED_BINS = 1 << 18
_PADDING = 64

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_vectorised = njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)
_start_residual = _vectorised(vmd_formulas.start_residual)
_update_mode = _vectorised(vmd_formulas.update_mode)
_update_multiplier = _vectorised(vmd_formulas.update_multiplier)
_update_centre = _vectorised(vmd_formulas.update_centre)
_relative_change = _vectorised(vmd_formulas.relative_change)


def batching(shape: tuple[int, int], image_bytes: int) -> tuple[int, bool]:
    """Return the images in a batch, and whether batches run side by side."""
    return 1, not _is_shared(shape)


def rfft2(images: Array) -> Array:
    return scipy.fft.rfft2(images, workers=_fft_threads(images.shape[-2:]))


def irfft2(spectrum: Array, shape: tuple[int, int]) -> Array:
    """Invert `rfft2`, spoiling `spectrum`."""
    workers = _fft_threads(shape)
    columns = scipy.fft.ifft(spectrum, axis=-2, overwrite_x=True, workers=workers)
    return scipy.fft.irfft(columns, shape[1], overwrite_x=True, workers=workers)


def _is_shared(shape: tuple[int, int]) -> bool:
    return shape[0] * (shape[1] // 2 + 1) >= SHARED_BINS


def _fft_threads(shape: tuple[int, int]) -> int:
    return threads.available() if _is_shared(shape) else 1


def iterate(
    power: Array, y: Array, x: Array, start: Array, alpha: float, tau: float, limit: int, tol: float
) -> tuple[Array, Array, Array, Array]:
    """Return gains (1, K, rows, columns), centres, energies and iterations for power (1, rows, columns)."""
    modes, bins = len(start), power.size
    # Planes: the gains, the multiplier, and the bins' power and frequencies. Padding has no power.
    state = _aligned_zeros(modes + 4, -(-bins // _PADDING) * _PADDING)
    planes = state[:, :bins].reshape(-1, len(y), len(x))
    planes[-3], planes[-2], planes[-1] = power[0], y[:, None], x
    centres, energies = start.copy(), np.zeros(modes, np.float32)
    sums = np.empty((-(-bins // BLOCK), modes, SUMS), np.float32)
    solve = _solve if bins < SHARED_BINS else _solve_shared
    done = solve(state, centres, energies, sums, np.float32(alpha), np.float32(tau), limit, np.float32(tol))
    return planes[None, :modes], centres[None], energies[None], np.array([done], np.int32)


def _aligned_zeros(planes: int, length: int) -> Array:
    buffer = np.zeros(planes * length + 16, np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + planes * length].reshape(planes, length)


@njit(**_OPTIONS)
def _solve(
    state: Array, centres: Array, energies: Array, sums: Array, alpha: Any, tau: Any, limit: int, tol: Any
) -> int:
    for done in range(1, limit + 1):
        _sweep(state, centres, sums, alpha, tau, np.int64(0), len(sums), done % 2 == 0)
        if _advance(sums, centres, energies) < tol and done > 1:
            return done
    return limit


def _solve_shared(
    state: Array, centres: Array, energies: Array, sums: Array, alpha: Any, tau: Any, limit: int, tol: Any
) -> int:
    edges = np.linspace(0, len(sums), threads.available() + 1).astype(int).tolist()

    def sweep(part: int) -> None:
        _sweep(state, centres, sums, alpha, tau, edges[part], edges[part + 1], done % 2 == 0)

    for done in range(1, limit + 1):
        threads.map(sweep, range(len(edges) - 1))
        if _advance(sums, centres, energies) < tol and done > 1:
            return done
    return limit


@_vectorised
def _sweep(
    state: Array, centres: Array, sums: Array, alpha: Any, tau: Any, first: int, last: int, backwards: bool
) -> None:
    """Update blocks `first` to `last`. Turning round after each sweep finds the latest ones in cache."""
    modes = len(centres)
    residual = np.empty(BLOCK, np.float32)
    for step in range(first, last):
        block = first + last - 1 - step if backwards else step
        low, high = block * BLOCK, min((block + 1) * BLOCK, state.shape[1])
        size = high - low
        multiplier, power = state[modes, low:high], state[modes + 1, low:high]
        y, x = state[modes + 2, low:high], state[modes + 3, low:high]
        for i in range(size):
            residual[i] = _start_residual(np.float32(0), multiplier[i])
        for k in range(modes):
            gain = state[k, low:high]
            for i in range(size):
                residual[i] -= gain[i]
        for k in range(modes):
            gain, centre_y, centre_x = state[k, low:high], centres[k, 0], centres[k, 1]
            energy = oriented = moment_y = moment_x = change = np.float32(0)
            for i in range(size):
                terms = _update_mode(gain[i], residual[i], power[i], y[i], x[i], centre_y, centre_x, alpha)
                gain[i], residual[i] = terms[0], terms[1]
                energy += terms[2]
                oriented += terms[3]
                moment_y += terms[4]
                moment_x += terms[5]
                change += terms[6]
            out = sums[block, k]
            out[0], out[1], out[2], out[3], out[4] = energy, oriented, moment_y, moment_x, change
        if tau != 0:
            for i in range(size):
                multiplier[i] = _update_multiplier(multiplier[i], residual[i], tau)


@njit(**_OPTIONS)
def _advance(sums: Array, centres: Array, energies: Array) -> float:
    """Move the centres, record the energies and return the measure of change."""
    totals = np.zeros(sums.shape[1:])
    for block in range(len(sums)):
        for k in range(len(centres)):
            for term in range(SUMS):
                totals[k, term] += sums[block, k, term]
    change = 0.0
    for k in range(len(centres)):
        total = totals[k]
        change += _relative_change(total[CHANGE], energies[k])
        energies[k] = total[ENERGY]
        if k > 0:
            centres[k, 0] = _update_centre(centres[k, 0], total[MOMENT_Y], total[ENERGY], total[ORIENTED])
            centres[k, 1] = _update_centre(centres[k, 1], total[MOMENT_X], total[ENERGY], total[ORIENTED])
    return change
