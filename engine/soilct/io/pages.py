"""The quick way through uncompressed TIFF pages that are laid out like the first one of their scan.

Parsing a page with tifffile holds the GIL for longer than reading a small slice takes. Here only the tags
that decide the layout are compared. Any page that differs or fails is left to tifffile.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from soilct.io.colour import palette_greys

# Size, bits, compression, colours, fill order, samples, strips, planes, predictor, palette, tiles, format.
_LAYOUT_TAGS = (256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 320, 322, 323, 339, 32997)
# The tags of the strips' offsets and lengths.
_STRIPS = (273, 279)
_INTEGERS = {3: "H", 4: "I", 16: "Q"}

Tags = dict[int, tuple[int, int, bytes]]


def open_pages(path: Path) -> IO[bytes]:
    """Tags lie here and there, so Python's usual buffer would read 128 KiB for each page's."""
    return open(path, "rb", buffering=8192)


class Directories:
    """Reads the lists of tags in files that start with the bytes `magic`."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self.magic = file.read(4)
        self.order: Literal["<", ">"] = ">" if self.magic[:2] == b"MM" else "<"
        big = 43 in self.magic[2:]
        forms = ("Q", "HHQ8s", "Q") if big else ("H", "HHI4s", "I")
        self._count, self._entry, self._pointer = (self.order + form for form in forms)

    def first(self, file: IO[bytes]) -> int:
        """The offset of a file's first page, or 0 if the file is of another kind."""
        head = file.read(16)
        if len(head) < 16 or head[:4] != self.magic:
            return 0
        return struct.unpack_from(self._pointer, head, struct.calcsize(self._pointer))[0]

    def entries(self, file: IO[bytes], offset: int) -> tuple[bytes, int]:
        """A page's undecoded tags and the offset of the next page. Raises struct.error if cut short."""
        file.seek(min(offset, 1 << 40))
        (count,) = struct.unpack(self._count, file.read(struct.calcsize(self._count)))
        entries = file.read(min(count, 1 << 16) * struct.calcsize(self._entry))
        return entries, struct.unpack(self._pointer, file.read(struct.calcsize(self._pointer)))[0]

    def goes_on(self, file: IO[bytes], offset: int) -> bool:
        """Tell whether the page at `offset` is not a whole, last one."""
        try:
            return self.entries(file, offset)[1] != 0
        except struct.error:
            return True

    def tags(self, file: IO[bytes], offset: int) -> tuple[Tags, int]:
        entries, following = self.entries(file, offset)
        return {entry[0]: entry[1:] for entry in struct.iter_unpack(self._entry, entries)}, following

    def value(self, file: IO[bytes], kind: int, count: int, field: bytes) -> bytes:
        """The bytes of an integer tag, which lie elsewhere if they do not fit its field."""
        size = min(count, 1 << 22) * struct.calcsize(self.order + _INTEGERS[kind])
        if size <= len(field):
            return field[:size]
        file.seek(min(struct.unpack(self._pointer, field)[0], 1 << 40))
        return file.read(size)

    def integers(self, file: IO[bytes], kind: int, count: int, field: bytes) -> tuple[int, ...]:
        return struct.unpack(f"{self.order}{count}{_INTEGERS[kind]}", self.value(file, kind, count, field))

    def layout(self, file: IO[bytes], tags: Tags) -> list[object]:
        found = map(tags.get, _LAYOUT_TAGS)
        return [self.value(file, *tag) if tag and tag[1] > 1 else tag for tag in found]


def page_greys(page: Any) -> np.ndarray | None:
    """The value of each index of a page with a palette; None if its voxels are their values."""
    if page.photometric != 3 or page.dtype != np.uint8 or (palette := page.colormap) is None:
        return None
    return palette_greys((palette.T >> 8 * (palette.max() > 255)).astype(np.uint8))


class PageReader:
    """Reads pages like tifffile's `page`, or declines them all unless that is plain grey in strips."""

    def __init__(self, page: Any, dtype: np.dtype) -> None:
        file = page.parent.filehandle
        self._directories = Directories(file)
        self._stored = dtype.newbyteorder(self._directories.order)
        self._bytes, self._count = page.nbytes, len(page.dataoffsets)
        grey = page.axes == "YX" and page.photometric < 4 and page_greys(page) is None
        whole = page.dtype == dtype and page.bitspersample == 8 * dtype.itemsize and page.fillorder == 1
        self._layout = None
        if grey and whole and page.compression == page.predictor == 1 and not page.is_tiled:
            with suppress(struct.error, KeyError):
                self._layout = self._directories.layout(file, self._directories.tags(file, page.offset)[0])

    @property
    def memory(self) -> int:
        """Bytes that reading one page holds beside its slice."""
        return 3 * self._bytes if self._layout is None else 0

    def locate(self, file: IO[bytes], offset: int | None = None) -> int | None:
        """Where the voxels of the page at `offset` start. By default the file must hold just one slice."""
        if self._layout is None:
            return None
        try:
            tags, following = self._directories.tags(file, offset or self._directories.first(file) or 1 << 40)
            if self._directories.layout(file, tags) != self._layout:
                return None
            places = [tags[code] for code in _STRIPS]
            if any(count != self._count for _, count, _ in places):
                return None
            starts, lengths = (self._directories.integers(file, *place) for place in places)
        except (struct.error, KeyError):
            return None
        ends = tuple(map(int.__add__, starts, lengths))
        beyond = os.fstat(file.fileno()).st_size - max(ends)
        if beyond < 0 or 0 in lengths or (offset is None and (following or beyond >= self._bytes)):
            return None
        return starts[0] if starts[1:] == ends[:-1] and sum(lengths) == self._bytes else None

    def read(self, file: IO[bytes], out: np.ndarray, offset: int | None = None) -> bool:
        """Fill the slice `out` with the page, or return False."""
        if not (start := self.locate(file, offset)):
            return False
        file.seek(start)
        if file.readinto(out.data) != out.nbytes:  # type: ignore[attr-defined]
            return False
        if not self._stored.isnative:
            out.reshape(-1)[:] = out.reshape(-1).view(self._stored)
        return True
