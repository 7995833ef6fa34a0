"""A scan stored as one image file a slice."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from soilct.errors import InputError
from soilct.io import tiff
from soilct.io.chunks import shares
from soilct.io.pages import PageReader, open_pages
from soilct.io.volume import SliceFormat, Volume, describe, reading, stamp
from soilct.phrases import listed
from soilct_kernels import threads


class SliceVolume(Volume):
    """The files `names` in `folder`, in order. A subclass reads their format."""

    def __init__(self, folder: Path, names: list[str], layout: SliceFormat, paths: list[Path]) -> None:
        self._folder, self.names = folder, names
        name = folder if len(names) > 1 else folder / names[0]
        super().__init__(name, (len(names), *layout[0]), layout[1], paths)

    def _layout(self, path: Path) -> SliceFormat:
        """Size and type of a slice from its header, after making sure that the file is whole."""
        raise NotImplementedError

    def _load(self, path: Path, out: np.ndarray) -> None:
        raise NotImplementedError

    def slice_name(self, z: int) -> str:
        return self.names[z]

    def _fill(self, z0: int, out: np.ndarray) -> None:
        def load(indices: Sequence[int]) -> None:
            for i in indices:
                self._load(self._folder / self.names[z0 + i], out[i])

        threads.map(load, shares(range(len(out)), 2))

    def check(self) -> None:
        layouts, faults = {}, {}

        def inspect(names: Sequence[str]) -> None:
            for name in names:
                try:
                    layouts[name] = self._layout(self._folder / name)
                except InputError as error:
                    faults[name] = str(error)

        threads.map(inspect, shares(self.names))
        if faults:
            first, *others = (name for name in self.names if name in faults)
            raise InputError(faults[first] + (f" Also unreadable: {listed(others)}." if others else ""))
        usual = Counter(map(layouts.__getitem__, self.names)).most_common(1)[0][0]
        if odd := [f"{name} is {describe(*layouts[name])}" for name in self.names if layouts[name] != usual]:
            raise InputError(f"The slices in {self._folder} are {describe(*usual)}, but {listed(odd)}.")
        super().check()

    def _stamps(self) -> list[Any]:
        return [(name, stamp(self._folder / name)) for name in self.names]


class PictureSlices(SliceVolume):
    def __init__(self, folder: Path, names: list[str], paths: list[Path]) -> None:
        super().__init__(folder, names, self._layout(folder / names[0]), paths)
        if names[0].lower().endswith((".jpg", ".jpeg")):
            self.notes.append("JPEG is lossy, and its blocks can pass for structure. Prefer TIFF or PNG.")

    @property
    def read_memory(self) -> int:
        return 4 * self.slice_bytes * min(threads.count(), len(self))

    def _layout(self, path: Path) -> SliceFormat:
        from soilct.io import pictures

        return pictures.layout(path)

    def _load(self, path: Path, out: np.ndarray) -> None:
        from soilct.io import pictures

        image = pictures.read(path)
        self.require((image.shape, image.dtype), path, self.names[0])
        out[...] = image


class TiffSlices(SliceVolume):
    def __init__(self, folder: Path, names: list[str], paths: list[Path]) -> None:
        with tiff.open_tiff(first := folder / names[0]) as file:
            super().__init__(folder, names, _slice_layout(file, first), paths)
            self._reader = PageReader(file.pages.first, self.dtype)
            tiff.describe_tiff(self, file)

    @property
    def read_memory(self) -> int:
        return self._reader.memory * min(threads.count(), len(self))

    def _layout(self, path: Path) -> SliceFormat:
        with reading(path), open_pages(path) as stream:
            if self._reader.locate(stream):
                return self.shape[1:], self.dtype
        with tiff.open_tiff(path) as file:
            return _slice_layout(file, path)

    def _load(self, path: Path, out: np.ndarray) -> None:
        with reading(path), open_pages(path) as stream:
            if self._reader.read(stream, out):
                return
        with tiff.open_tiff(path) as file:
            self.require(_slice_layout(file, path), path, self.names[0])
            tiff.read_page(file.pages.first, out, path)


def _slice_layout(file: Any, path: Path) -> SliceFormat:
    layout = tiff.page_layout(file.pages.first, path)
    if tiff.holds_unlisted(file) or (file.pages.is_multipage and not file.pages[1].is_reduced):
        raise InputError(f"{path} is a stack, not one slice. Give the path of one stack by itself.")
    return layout
