"""Voxels stored one after another in a file: raw volumes, `.vol` files and uncompressed TIFF stacks."""

import math
from pathlib import Path

import numpy as np

from soilct.errors import InputError
from soilct.io.volume import Volume, describe, reading, stamp
from soilct_kernels import threads

PIECE_BYTES = 4 << 20


class RawVolume(Volume):
    """Read with positioned reads, because mapped pages would count as the job's memory."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int = 0) -> None:
        super().__init__(path, shape, dtype, [path])
        self._offset, self._swapped = offset, not dtype.isnative

    def _fill(self, z0: int, out: np.ndarray) -> None:
        z1 = z0 + len(out)
        flat, piece = out.reshape(-1), PIECE_BYTES // self.dtype.itemsize

        def fill(start: int) -> None:
            part = flat[start : start + piece]
            with reading(self.name), open(self.paths[0], "rb") as file:
                file.seek(self._offset + z0 * self.slice_bytes + start * self.dtype.itemsize)
                if file.readinto(part.data) != part.nbytes:
                    raise InputError(f"{self.name} is truncated: it ends before slice {z1 - 1}.")
            if self._swapped:
                # A cast is vectorised, and `byteswap` is not.
                part[:] = part.view(self.dtype.newbyteorder())

        threads.map(fill, range(0, flat.size, piece))


def open_raw(path: Path, shape: tuple[int, ...], dtype: np.dtype, told_by: str, offset: int = 0) -> RawVolume:
    """Open a file whose length must be exactly what `told_by`, a header or the options, says."""
    volume = RawVolume(path, shape, dtype, offset)
    expected, size = offset + math.prod(shape) * dtype.itemsize, stamp(path)[0]
    if size != expected:
        cause = "The file is truncated, or the" if size < expected else "The"
        raise InputError(
            f"{path} has {size:,} bytes, but {describe(shape, dtype)} (from {told_by}) needs {expected:,}. "
            f"{cause} shape or type is wrong."
        )
    return volume
