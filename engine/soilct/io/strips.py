"""The quick way through TIFF pages that are laid out like the first one of their scan.

Parsing a page with tifffile holds the GIL for longer than reading a small slice takes. Here only the tags
that decide the layout are compared. Any page that differs or fails is left to tifffile.
"""

import os
import struct
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import tifffile
from imagecodecs import delta_decode

from soilct.io.chunks import shares
from soilct_kernels import threads

# Size, bits, compression, photometric, fill order, samples, rows per strip, predictor, tiles, format, depth.
_LAYOUT_TAGS = (256, 257, 258, 259, 262, 266, 277, 278, 317, 322, 339, 32997)
_OFFSETS, _BYTE_COUNTS = 273, 279
_INTEGERS = {3: "H", 4: "I", 16: "Q"}
# None, LZW, Deflate (twice), PackBits, LZMA and Zstandard.
_COMPRESSIONS = (1, 5, 8, 32946, 32773, 34925, 50000)

Tags = dict[int, tuple[int, int, bytes]]
Strips = list[tuple[int, int]]


class Directories:
    """Reads the lists of tags in files that start with the bytes `magic`."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self.magic = file.read(4)
        self.order, big = ">" if self.magic[:2] == b"MM" else "<", 43 in self.magic[2:]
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

    def tags(self, file: IO[bytes], offset: int) -> tuple[Tags, int]:
        entries, following = self.entries(file, offset)
        return {entry[0]: entry[1:] for entry in struct.iter_unpack(self._entry, entries)}, following

    def integers(self, file: IO[bytes], kind: int, count: int, value: bytes) -> tuple[int, ...]:
        form = f"{self.order}{count}{_INTEGERS[kind]}"
        if struct.calcsize(form) > len(value):
            file.seek(min(struct.unpack(self._pointer, value)[0], 1 << 40))
            value = file.read(struct.calcsize(form))
        return struct.unpack_from(form, value)


class StripReader:
    """Reads pages like tifffile's `page`, if that is grey and in strips. Otherwise it declines them all."""

    def __init__(self, page: Any, dtype: np.dtype) -> None:
        file = page.parent.filehandle
        self._directories = Directories(file)
        self._stored = dtype.newbyteorder(self._directories.order)
        self._rows, self._count = page.rowsperstrip, len(page.dataoffsets)
        self._compression, self._predicted = int(page.compression), page.predictor == 2
        self._bytes = page.nbytes
        grey = page.ndim == 2 and page.photometric in (0, 1) and page.fillorder == 1
        whole = page.dtype == dtype and page.bitspersample == 8 * dtype.itemsize
        coded = self._compression in _COMPRESSIONS and page.predictor <= 1 + (dtype.kind != "f")
        in_strips = not page.is_tiled and self._count == -(-page.imagelength // max(self._rows, 1))
        tags = (
            self._directories.tags(file, page.offset)[0] if grey and whole and coded and in_strips else None
        )
        self._layout = tags and [tags.get(code) for code in _LAYOUT_TAGS]

    def locate(self, file: IO[bytes], offset: int | None = None) -> Strips | None:
        """Where the data of the page at `offset` lie. By default the file must hold just one slice."""
        if self._layout is None:
            return None
        try:
            tags, following = self._directories.tags(file, offset or self._directories.first(file) or 1 << 40)
            if [tags.get(code) for code in _LAYOUT_TAGS] != self._layout:
                return None
            if not tags[_OFFSETS][1] == tags[_BYTE_COUNTS][1] == self._count:
                return None
            starts, lengths = (
                self._directories.integers(file, *tags[code]) for code in (_OFFSETS, _BYTE_COUNTS)
            )
        except (struct.error, KeyError):
            return None
        ends = tuple(map(int.__add__, starts, lengths))
        beyond = os.fstat(file.fileno()).st_size - max(ends)
        if beyond < 0 or 0 in lengths or (offset is None and (following or beyond >= self._bytes)):
            return None
        if self._compression != 1:
            return list(zip(starts, lengths, strict=True))
        in_one_run = starts[1:] == ends[:-1] and sum(lengths) == self._bytes
        return [(starts[0], self._bytes)] if in_one_run else None

    def read(self, file: IO[bytes], out: np.ndarray, offset: int | None = None) -> bool:
        """Fill the slice `out` with the page, or return False."""
        strips = self.locate(file, offset)
        if strips is None:
            return False
        if self._compression == 1:
            file.seek(strips[0][0])
            if file.readinto(out.data) != out.nbytes:  # type: ignore[attr-defined]
                return False
            self._finish(out)
            return True
        packed = []
        for start, length in strips:
            file.seek(start)
            packed.append(file.read(length))
        decompress, flat = tifffile.TIFF.DECOMPRESSORS[self._compression], out.reshape(-1).view(np.uint8)
        size = self._rows * out[0].nbytes

        def decode(indices: Sequence[int]) -> bool:
            for index in indices:
                part = flat[index * size : (index + 1) * size]
                if len(decompress(packed[index], out=part)) != len(part):
                    return False
            self._finish(out[indices[0] * self._rows : (indices[-1] + 1) * self._rows])
            return True

        try:
            return all(threads.map(decode, shares(range(self._count))))
        except (RuntimeError, ValueError):
            return False

    def _finish(self, rows: np.ndarray) -> None:
        if not self._stored.isnative:
            rows.reshape(-1)[:] = rows.reshape(-1).view(self._stored)
        if self._predicted:
            delta_decode(rows, axis=-1, out=rows)
