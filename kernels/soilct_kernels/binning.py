"""Grey values of any type as uint16 levels."""

import math

import numpy as np

from soilct_kernels import threads
from soilct_kernels.backend import Array, array_module, on_device, to_host
from soilct_kernels.histogram import LEVELS

# Values this many times the bulk's width away from it mark missing data. They would leave it one level.
_WILD = 1000
_SAMPLE = 1 << 14
_CPU_CHUNK, _GPU_CHUNK = 1 << 17, 1 << 26


def to_levels(values: Array, inside: Array = None) -> tuple[Array, Array, float, float]:
    """Return the levels, `inside` less missing data, and the offset and step from levels to values.

    Integers that span few enough values keep a level each. Other data is binned over its range.
    """
    xp = array_module(values)
    if np.can_cast(values.dtype, np.uint16):
        return values.astype(np.uint16, copy=False), inside, 0.0, 1.0
    flat = values.reshape(-1)
    used = flat if inside is None else values[inside]
    low, high = (float(used.min()), float(used.max())) if used.size else (0.0, 0.0)
    if not math.isfinite(low) or not math.isfinite(high):
        return to_levels(values, xp.isfinite(values) if inside is None else xp.isfinite(values) & inside)

    step = 1.0
    if low < high and (values.dtype.kind == "f" or high - low >= LEVELS):
        sample = to_host(used[:: used.size // _SAMPLE | 1])
        dark, bright = np.quantile(sample, [0.001, 0.999], method="nearest").tolist()
        floor, ceiling = dark - _WILD * (bright - dark), bright + _WILD * (bright - dark)
        if dark < bright and (low < floor or high > ceiling):
            tame = (values >= np.float64(floor)) & (values <= np.float64(ceiling))
            return to_levels(values, tame if inside is None else tame & inside)
        step = max(high / (LEVELS - 1) - low / (LEVELS - 1), 1e-300)

    ordinary = 1e-30 < step < 1e30 and np.can_cast(values.dtype, np.float32)
    levels = xp.empty(values.size, np.uint16)
    size = _GPU_CHUNK if on_device(values) else _CPU_CHUNK

    def fill(first: int) -> None:
        grey = flat[first : first + size].astype(np.float32 if ordinary else np.float64)
        # What is not finite is outside, and may take any level.
        with np.errstate(invalid="ignore", over="ignore"):
            grey -= low
            grey /= step
            levels[first : first + size] = xp.rint(xp.clip(grey, 0, LEVELS - 1, out=grey), out=grey)

    list((map if on_device(values) else threads.map)(fill, range(0, values.size, size)))
    return levels.reshape(values.shape), inside, low, step
