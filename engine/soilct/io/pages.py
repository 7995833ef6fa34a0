"""The quick way through TIFF pages that are laid out like the first one of their scan.

Parsing a page with tifffile holds the GIL for longer than reading a small slice takes. Here only the tags
that decide the layout are compared. Any page that differs or fails is left to tifffile.
"""

import math
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, Literal

import imagecodecs
import numpy as np
import tifffile

from soilct.io.chunks import shares
from soilct.io.colour import palette_greys, to_grey
from soilct_kernels import threads

# Size, bits, compression, colours, fill order, samples, strips, planes, predictor, palette, tiles, format.
_LAYOUT_TAGS = (256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 320, 322, 323, 339, 32997)
# The tags of the offsets and the lengths.
_STRIPS, _TILES = (273, 279), (324, 325)
_INTEGERS = {3: "H", 4: "I", 16: "Q"}
# None, LZW, Deflate (twice), PackBits, LZMA and Zstandard.
_COMPRESSIONS = (1, 5, 8, 32946, 32773, 34925, 50000)

Tags = dict[int, tuple[int, int, bytes]]
Segments = list[tuple[int, int]]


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
    """Reads pages like tifffile's `page`, or declines them all if that one is unusual."""

    def __init__(self, page: Any, dtype: np.dtype) -> None:
        file = page.parent.filehandle
        self._directories = Directories(file)
        self._stored = dtype.newbyteorder(self._directories.order)
        self._tiled, self._bytes = page.is_tiled, page.nbytes
        self._segment, self._count = page.chunks, len(page.dataoffsets)
        self._compression, self._predictor = int(page.compression), int(page.predictor)
        self._shape = page.shape
        grey = page.axes in ("YX", "YXS") and page.photometric < 4 and page_greys(page) is None
        whole = page.dtype == dtype and page.bitspersample == 8 * dtype.itemsize and page.fillorder == 1
        coded = self._compression in _COMPRESSIONS and self._predictor in (1, 3 if dtype.kind == "f" else 2)
        self._layout = None
        if grey and whole and coded and self._count == math.prod(page.chunked):
            with suppress(struct.error, KeyError):
                self._layout = self._directories.layout(file, self._directories.tags(file, page.offset)[0])

    @property
    def memory(self) -> int:
        """Bytes that reading one page holds beside its slice."""
        if self._layout is None:
            return 3 * self._bytes
        # Colour takes the whole page, and as much again to compare its samples.
        colour = 2 * (len(self._shape) > 2)
        return self._bytes * ((self._compression != 1 or self._tiled) + colour + (self._predictor == 3))

    def locate(self, file: IO[bytes], offset: int | None = None) -> Segments | None:
        """Where the data of the page at `offset` lie. By default the file must hold just one slice."""
        if self._layout is None:
            return None
        try:
            tags, following = self._directories.tags(file, offset or self._directories.first(file) or 1 << 40)
            if self._directories.layout(file, tags) != self._layout:
                return None
            places = [tags[code] for code in (_TILES if self._tiled else _STRIPS)]
            if any(count != self._count for _, count, _ in places):
                return None
            starts, lengths = (self._directories.integers(file, *place) for place in places)
        except (struct.error, KeyError):
            return None
        ends = tuple(map(int.__add__, starts, lengths))
        beyond = os.fstat(file.fileno()).st_size - max(ends)
        if beyond < 0 or 0 in lengths or (offset is None and (following or beyond >= self._bytes)):
            return None
        if self._compression != 1 or self._tiled:
            return list(zip(starts, lengths, strict=True))
        in_one_run = starts[1:] == ends[:-1] and sum(lengths) == self._bytes
        return [(starts[0], self._bytes)] if in_one_run else None

    def read(self, file: IO[bytes], out: np.ndarray, offset: int | None = None) -> bool:
        """Fill the slice `out` with the page, or return False."""
        segments = self.locate(file, offset)
        if segments is None:
            return False
        image = out if out.shape == self._shape else np.empty(self._shape, out.dtype)
        try:
            self._decode(file, segments, image)
            if image is not out:
                out[...] = to_grey(image, "")
        except (RuntimeError, ValueError):
            return False
        return True

    def _decode(self, file: IO[bytes], segments: Segments, out: np.ndarray) -> None:
        if self._compression == 1 and not self._tiled:
            file.seek(segments[0][0])
            if file.readinto(out.data) != out.nbytes:  # type: ignore[attr-defined]
                raise ValueError("the file has shrunk")
            self._finish(out)
            return
        packed = []
        for start, length in segments:
            file.seek(start)
            packed.append(file.read(length))
        decode = self._tiles if self._tiled else self._strips
        threads.map(lambda indices: decode(packed, indices, out), shares(range(self._count)))

    def _strips(self, packed: list[bytes], indices: Sequence[int], out: np.ndarray) -> None:
        rows = self._segment[0]
        for index in indices:
            self._decompress(packed[index], out[index * rows : (index + 1) * rows])
        self._finish(out[indices[0] * rows : (indices[-1] + 1) * rows])

    def _tiles(self, packed: list[bytes], indices: Sequence[int], out: np.ndarray) -> None:
        tile, (rows, columns) = np.empty(self._segment, out.dtype), self._segment[:2]
        for index in indices:
            j, i = divmod(index, -(-out.shape[1] // columns))
            self._decompress(packed[index], tile)
            self._finish(tile)
            target = out[j * rows : (j + 1) * rows, i * columns : (i + 1) * columns]
            target[...] = tile[: target.shape[0], : target.shape[1]]

    def _decompress(self, data: bytes, out: np.ndarray) -> None:
        flat = out.reshape(-1).view(np.uint8)
        if self._compression == 1:
            flat[:] = np.frombuffer(data, np.uint8)
        elif len(tifffile.TIFF.DECOMPRESSORS[self._compression](data, out=flat)) != len(flat):
            raise ValueError("a segment is cut short")

    def _finish(self, rows: np.ndarray) -> None:
        """Undo the byte order and the predictor. That of floats has a byte order of its own."""
        if self._predictor == 3:
            rows[...] = imagecodecs.floatpred_decode(rows, axis=1 - rows.ndim)
            return
        if not self._stored.isnative:
            rows.reshape(-1)[:] = rows.reshape(-1).view(self._stored)
        if self._predictor == 2:
            imagecodecs.delta_decode(rows, axis=1 - rows.ndim, out=rows)
