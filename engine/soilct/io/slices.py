"""A scan stored as one image file a slice."""

import struct
from collections import Counter
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from soilct.errors import InputError
from soilct.io import tiff
from soilct.io.calibration import calibrate
from soilct.io.series import listed
from soilct.io.volume import Volume, checked_shape, describe, reading, stamp, to_grey
from soilct_kernels import threads


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in tiff.SUFFIXES


def _only_page(file: Any, path: Path) -> Any:
    if file.pages.is_multipage and not file.pages[1].is_reduced:
        raise InputError(f"{path} is a stack, not one slice. Give the path of one stack by itself.")
    return file.pages.first


def _layout(path: Path) -> tiff.Layout:
    """Size and type of a slice from its header, after making sure that the file is whole."""
    if _is_tiff(path):
        with tiff.open_tiff(path) as file:
            return tiff.page_layout(_only_page(file, path), path)
    size = stamp(path)[0]
    with reading(path), open(path, "rb") as stream:
        head = stream.read(32)
        if head.startswith(b"\x89PNG"):
            width, height, bits = struct.unpack_from(">IIB", head, 16)
            stream.seek(max(0, size - 1024))
            whole = b"IEND\xaeB`\x82" in stream.read()
        elif head.startswith(b"BM"):
            start, _, width, height, _, depth = struct.unpack_from("<IIiiHH", head, 10)
            height, bits = abs(height), 8
            whole = size >= start + height * 4 * -(-width * depth // 32)
        else:
            raise InputError(f"{path} is empty, or not a PNG or BMP image.")
    checked_shape((height, width), path)
    if not whole:
        raise InputError(f"{path} is truncated.")
    return (height, width), np.dtype("uint16" if bits == 16 else "uint8")


class SliceVolume(Volume):
    """The files `names` in `folder`, in order."""

    def __init__(self, folder: Path, names: list[str], paths: list[Path]) -> None:
        self._folder, self.names = folder, names
        first = folder / names[0]
        shape, dtype = _layout(first)
        super().__init__(folder if len(names) > 1 else first, (len(names), *shape), dtype, paths)
        if _is_tiff(first):
            with tiff.open_tiff(first) as file:
                calibrate(self, file)

    @property
    def read_memory(self) -> int:
        return 4 * self.slice_bytes * threads.count()

    def slice_name(self, z: int) -> str:
        return self.names[z]

    def _require(self, path: Path, layout: tiff.Layout) -> None:
        if layout != (self.shape[1:], self.dtype):
            expected = describe(self.shape[1:], self.dtype)
            raise InputError(f"{path} is {describe(*layout)}, but {self.names[0]} is {expected}.")

    def _fill(self, z0: int, out: np.ndarray) -> None:
        z1 = z0 + len(out)

        def fill(z: int) -> None:
            path = self._folder / self.names[z]
            if _is_tiff(path):
                with tiff.open_tiff(path) as file:
                    page = _only_page(file, path)
                    self._require(path, tiff.page_layout(page, path))
                    tiff.read_page(page, out[z - z0], path)
                return
            self._require(path, _layout(path))
            with reading(path):
                data = path.read_bytes()
                decode = imagecodecs.bmp_decode if data.startswith(b"BM") else imagecodecs.png_decode
                out[z - z0] = to_grey(decode(data), path)

        threads.map(fill, range(z0, z1))

    def check(self) -> None:
        layouts = threads.map(_layout, [self._folder / name for name in self.names])
        usual = Counter(layouts).most_common(1)[0][0]
        odd = [
            f"{name} is {describe(*own)}"
            for name, own in zip(self.names, layouts, strict=True)
            if own != usual
        ]
        if odd:
            raise InputError(f"The slices in {self._folder} are {describe(*usual)}, but {listed(odd)}.")
        super().check()

    def _stamps(self) -> list[Any]:
        return [(name, stamp(self._folder / name)) for name in self.names]
