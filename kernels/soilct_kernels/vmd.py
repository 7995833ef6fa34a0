"""2D variational mode decomposition (2D-VMD) and multi-mode low-frequency reconstruction (MMLFR).

Every step of 2D-VMD multiplies the image's spectrum by a real, even gain. The iteration therefore runs
on the gains alone, over the half-plane of a real FFT, between one forward and one inverse transform.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from soilct_kernels import threads
from soilct_kernels.backend import Array, array_module, on_device, to_host
from soilct_kernels.checks import check_number

MAX_MODES = 32
# The largest amplitude is scaled to this, and those below _FLOOR are dropped. Sums of squares then
# neither overflow float32 nor meet its slow denormals.
_PEAK, _FLOOR = 2.0**30, 2.0**-5


@dataclass(frozen=True)
class MmlfrParameters:
    """Parameters of 2D-VMD, and of the choice among its modes.

    Attributes
    ----------
    modes : int
        Number of modes, K. The first stays centred on frequency 0.
    alpha : float
        Bandwidth penalty, for frequencies in cycles per pixel. Larger values smooth more.
    tau : float
        Step of the dual ascent. With 0 the modes need not add up to the image, which leaves noise out.
    iterations : int
        Most iterations.
    tol : float
        An image stops once the relative squared changes of its modes add up to less than this.
    window : float
        Half-width of the low-frequency window, in cycles per pixel.
    threshold : float
        A mode is kept if more than this share of its energy lies in the window.
    seed : int or None
        Seed of random starting centres. None starts them on a fixed fan.
    """

    modes: int = 2
    alpha: float = 250.0
    tau: float = 0.0
    iterations: int = 99
    tol: float = 1e-3
    window: float = 0.125
    threshold: float = 0.3
    seed: int | None = None

    def __post_init__(self) -> None:
        check_number("modes", self.modes, 1, MAX_MODES, kind=Integral)
        check_number("alpha", self.alpha, 0, 1e12)
        check_number("tau", self.tau, 0, 2)
        check_number("iterations", self.iterations, 1, 1_000_000, kind=Integral)
        check_number("tol", self.tol, 0, 1e12)
        check_number("window", self.window, 0, 0.5)
        check_number("threshold", self.threshold, 0, 1)
        if self.seed is not None:
            check_number("seed", self.seed, 0, math.inf, kind=Integral)


DEFAULT = MmlfrParameters()
PAPER = MmlfrParameters(modes=5, alpha=5000.0, tau=0.25, iterations=99, tol=5e-6)


class Decomposition(NamedTuple):
    """Modes (..., K, H, W), their centres (..., K, 2) in (y, x) cycles per pixel, the share of each
    one's energy in the low-frequency window (..., K), and the iterations that each image took (...)."""

    modes: Array
    centres: Array
    energy_ratios: Array
    iterations: Array


def starting_centres(modes: int, seed: int | None = None) -> np.ndarray:
    """Return (K, 2) centres: zero, then a fixed fan or, given a seed, random points of the half-plane."""
    if seed is None:
        angles = 0.1 + np.pi * np.arange(modes - 1) / max(modes - 1, 1)
        others = 0.25 * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    else:
        others = np.random.default_rng(seed).uniform((0, -0.5), (0.5, 0.5), (modes - 1, 2))
    return np.concatenate([np.zeros((1, 2)), others])


def vmd2d(images: Array, parameters: MmlfrParameters = PAPER, init: Array = None) -> Decomposition:
    """Decompose each of `images` (..., H, W) whole. `init` (K, 2) replaces the starting centres."""

    def decompose(batch: Array) -> tuple[Array, ...]:
        spectrum, gains, *rest = _solve(batch, parameters, start)
        return _inverse(gains * spectrum[:, None], batch.shape[1:]), *rest

    start = _start(parameters, init)
    return Decomposition(*_in_batches(decompose, images, parameters))


def mmlfr(images: Array, parameters: MmlfrParameters = DEFAULT) -> Array:
    """Return the sum of the low-frequency modes of each of `images` (..., H, W), as float32."""

    def reconstruct(batch: Array) -> tuple[Array, ...]:
        spectrum, gains, _, ratios, _ = _solve(batch, parameters, start)
        kept = (ratios > parameters.threshold)[:, :, None, None]
        gain = gains[:, 0] * kept[:, 0]
        for k in range(1, parameters.modes):
            gain += gains[:, k] * kept[:, k]
        del gains
        spectrum *= gain
        return (_inverse(spectrum, batch.shape[1:]),)

    start = _start(parameters, None)
    return _in_batches(reconstruct, images, parameters)[0]


def image_memory(shape: tuple[int, int], parameters: MmlfrParameters) -> int:
    """Return the peak bytes that `mmlfr` needs to work on one image, beside its input and output."""
    return shape[0] * (shape[1] // 2 + 1) * 4 * (parameters.modes + 12)


def _start(parameters: MmlfrParameters, init: Array) -> np.ndarray:
    start = starting_centres(parameters.modes, parameters.seed) if init is None else to_host(init)
    if start.shape != (parameters.modes, 2) or not (np.abs(start) <= 1).all():
        raise ValueError(f"init must be {parameters.modes} rows of (y, x) frequencies in cycles per pixel")
    start = start.astype(np.float32, order="C")
    start[0] = 0
    return start


def _in_batches(
    work: Callable[[Array], tuple[Array, ...]], images: Array, parameters: MmlfrParameters
) -> list[Array]:
    """Gather the outputs of `work` over float32 batches: lone images on the CPU, many on a GPU."""
    if images.ndim < 2 or images.size == 0:
        raise ValueError(f"images must have the shape (..., H, W) and not be empty, not {images.shape}")
    xp, leading, shape = array_module(images), images.shape[:-2], images.shape[-2:]
    stack = images.reshape(-1, *shape)
    size, side_by_side = _loops(images).batching(shape, image_memory(shape, parameters))
    outputs: dict[int, Array] = {}

    def run(first: int) -> None:
        results = work(stack[first : first + size].astype(np.float32, copy=False))
        for index, result in enumerate(results):
            if size >= len(stack):
                outputs[index] = result
                continue
            if index not in outputs:
                outputs.setdefault(index, xp.empty((len(stack), *result.shape[1:]), result.dtype))
            outputs[index][first : first + size] = result

    if side_by_side:
        threads.map(run, range(0, len(stack), size))
    else:
        for first in range(0, len(stack), size):
            run(first)
    return [output.reshape((*leading, *output.shape[1:])) for _, output in sorted(outputs.items())]


def _loops(array: Array) -> Any:
    if on_device(array):
        from soilct_kernels.cuda import vmd as cuda_loops

        return cuda_loops
    from soilct_kernels.cpu import vmd as cpu_loops

    return cpu_loops


def _inverse(spectrum: Array, shape: tuple[int, int]) -> Array:
    return _loops(spectrum).irfft2(spectrum, shape)


def _solve(batch: Array, parameters: MmlfrParameters, start: np.ndarray) -> tuple[Array, ...]:
    """Return the spectrum, gains, centres, energy ratios and iterations of each image."""
    xp, loops, (height, width) = array_module(batch), _loops(batch), batch.shape[1:]
    spectrum = loops.rfft2(batch)
    # The Nyquist frequency has no sign, so it belongs to no mode.
    if height % 2 == 0:
        spectrum[:, height // 2] = 0
    if width % 2 == 0:
        spectrum[:, :, -1] = 0
    power = xp.abs(spectrum)
    power /= xp.maximum(power.max(axis=(1, 2), keepdims=True), np.float32(1e-30))
    power *= power > _FLOOR / _PEAK
    power *= _PEAK
    power *= power
    power[:, :, 0] *= 0.5  # Every other column also stands for its mirror image.

    y, x = np.fft.fftfreq(height), np.fft.rfftfreq(width)
    p = parameters
    gains, centres, energies, iterations = loops.iterate(
        power, y.astype(np.float32), x.astype(np.float32), start, p.alpha, p.tau, p.iterations, p.tol
    )

    columns, positive = int((x <= p.window).sum()), int(((y >= 0) & (y <= p.window)).sum())
    negative = int(((y < 0) & (y >= -p.window)).sum())
    inside = xp.zeros_like(energies)
    for rows in (slice(0, positive), slice(height - negative, height)):
        low = gains[:, :, rows, :columns]
        inside += (low * low * power[:, None, rows, :columns]).sum(axis=(2, 3))
    ratios = xp.minimum(inside / xp.maximum(energies, np.float32(1e-30)), np.float32(1))
    return spectrum, gains, centres, ratios, iterations
