"""Arrays that a program hands over: NumPy, CuPy, torch, or anything that slices like them."""

from typing import Any

import numpy as np

from soilct.errors import InputError
from soilct.io.colour import to_grey
from soilct.io.volume import Volume
from soilct_kernels.backend import to_host


def _on_host(part: Any) -> np.ndarray:
    if hasattr(part, "detach"):
        part = part.detach().cpu()
        if "bfloat16" in str(part.dtype):
            part = part.float()
    return to_host(part)


class ArrayVolume(Volume):
    """The array is neither copied whole nor changed."""

    def __init__(self, array: Any) -> None:
        shape = tuple(array.shape)
        self._rgb = len(shape) == 4 and shape[-1] in (1, 3, 4)
        if len(shape) < 2 or 0 in shape:
            raise InputError(f"The array has shape {shape}. Expected one slice (y, x) or a stack (z, y, x).")
        dtype = _on_host(array[(slice(1),) * len(shape)]).dtype
        super().__init__("The array", shape[:-1] if self._rgb else shape, dtype, [])
        self._array, self._leading = array, shape[: -3 if self._rgb else -2]

    def _fill(self, z0: int, out: np.ndarray) -> None:
        z1 = z0 + len(out)
        part = _on_host(self._array[(*(0 if side == 1 else slice(z0, z1) for side in self._leading), ...)])
        if self._rgb:
            part = to_grey(part, self.name)
        out[...] = part
