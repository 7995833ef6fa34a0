"""Zarr v3 arrays with one shard a slab, compressed with Zstandard and guarded by CRC32C.

Shards are coded here, not by zarr, because its writes are neither atomic over a damaged shard nor spread
over our threads, and a missing shard must be an error instead of zeros.
"""

import itertools
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import imagecodecs
import numpy as np

from soilct.errors import RunError
from soilct.io.paths import replacing
from soilct_kernels import threads

Triple = tuple[int, int, int]

CHUNK_SIDE = 512
CHUNK_BYTES = 1 << 20
ZSTD_LEVEL = 1


def _sealed(data: bytes) -> bytes:
    return data + google_crc32c.value(data).to_bytes(4, "little")


def _unsealed(data: bytes) -> bytes:
    body = data[:-4]
    if len(data) <= 4 or google_crc32c.value(body) != int.from_bytes(data[-4:], "little"):
        raise ValueError("its checksum is wrong")
    return body


@dataclass(frozen=True)
class ShardedArray:
    """One resolution of a store. A shard holds `slab` whole slices."""

    path: Path
    shape: Triple
    dtype: np.dtype
    slab: int

    @property
    def chunks(self) -> Triple:
        """Chunks of about 1 MB that tile a slice with little padding."""
        rows, columns = (-(-side // -(-side // CHUNK_SIDE)) for side in self.shape[1:])
        depth = 1
        while depth < min(self.slab, self.shape[0]):
            if 2 * depth * rows * columns * self.dtype.itemsize > CHUNK_BYTES:
                break
            depth *= 2
        return depth, rows, columns

    @property
    def grid(self) -> Triple:
        """Chunks along each axis of a shard."""
        depth, rows, columns = self.chunks
        return self.slab // depth, -(-self.shape[1] // rows), -(-self.shape[2] // columns)

    def metadata(self) -> dict[str, Any]:
        """The content of the array's zarr.json."""
        plain, checksum = {"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}
        zstd = {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}
        shard = [count * side for count, side in zip(self.grid, self.chunks, strict=True)]
        sharding = {
            "chunk_shape": list(self.chunks),
            "codecs": [plain, zstd, checksum],
            "index_codecs": [plain, checksum],
            "index_location": "end",
        }
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": ["z", "y", "x"],
            "attributes": {},
        }

    def shard_path(self, index: int) -> Path:
        return self.path / "c" / str(index) / "0" / "0"

    def write(self, index: int, block: np.ndarray) -> int:
        """Replace a shard in one step, and return its `checksum`."""
        chunks, little = self.chunks, self.dtype.newbyteorder("<")

        def encode(position: tuple[int, ...]) -> bytes:
            part = block[tuple(slice(i * n, (i + 1) * n) for i, n in zip(position, chunks, strict=True))]
            if not part.size:
                return b""
            if part.shape != chunks:
                part = np.pad(part, [(0, n - have) for n, have in zip(chunks, part.shape, strict=True)])
            return _sealed(imagecodecs.zstd_encode(np.ascontiguousarray(part, little), level=ZSTD_LEVEL))

        parts = threads.map(encode, list(np.ndindex(self.grid)))
        lengths = np.array([len(part) for part in parts], "<u8")
        table = np.stack([lengths.cumsum() - lengths, lengths], axis=1).astype("<u8")
        table[lengths == 0] = np.iinfo(np.uint64).max
        target, checksum = self.shard_path(index), 0
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as temporary, open(temporary, "wb") as file:
            for part in [*parts, _sealed(table.tobytes())]:
                file.write(part)
                checksum = zlib.crc32(part, checksum)
        return checksum

    def checksum(self, index: int) -> int:
        """CRC-32 of a shard's file. CRC32C would be blind here, over bytes that end in their own CRC32C."""
        checksum = 0
        with open(self.shard_path(index), "rb") as file:
            while part := file.read(CHUNK_BYTES):
                checksum = zlib.crc32(part, checksum)
        return checksum

    def table(self, index: int) -> np.ndarray:
        """Offset and length of each chunk of a shard."""
        size = 16 * int(np.prod(self.grid)) + 4
        try:
            with open(self.shard_path(index), "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - size))
                return np.frombuffer(_unsealed(file.read()), "<u8").reshape(*self.grid, 2)
        except (OSError, ValueError) as error:
            raise self._damaged(index, error) from error

    def read(self, spans: list[range]) -> np.ndarray:
        """Decode the box given by one range of step 1 for each axis."""
        out = np.empty([len(span) for span in spans], self.dtype)
        if not out.size:
            return out
        chunks, deep, little = self.chunks, self.grid[0], self.dtype.newbyteorder("<")
        shards = range(spans[0].start // self.slab, (spans[0].stop - 1) // self.slab + 1)
        tables = {index: self.table(index) for index in shards}

        def decode(pieces: tuple[tuple[int, slice, slice], ...]) -> None:
            (k, j, i), source, target = zip(*pieces, strict=True)
            offset, length = tables[k // deep][k % deep, j, i].tolist()
            try:
                with open(self.shard_path(k // deep), "rb") as file:
                    file.seek(offset)
                    data = imagecodecs.zstd_decode(_unsealed(file.read(length)))
            except (OSError, ValueError) as error:
                raise self._damaged(k // deep, error) from error
            out[target] = np.frombuffer(data, little).reshape(chunks)[source]

        threads.map(decode, list(itertools.product(*map(overlaps, spans, chunks))))
        return out

    def _damaged(self, index: int, error: Exception) -> RunError:
        reason = getattr(error, "strerror", None) or error
        return RunError(f"{self.shard_path(index)} is missing or damaged: {reason}")


def overlaps(span: range, side: int) -> Iterator[tuple[int, slice, slice]]:
    """Yield each chunk that `span` touches, with the common part in the chunk's and the span's indices."""
    for index in range(span.start // side, (span.stop - 1) // side + 1):
        origin = index * side
        start, stop = max(span.start, origin), min(span.stop, origin + side)
        yield index, slice(start - origin, stop - origin), slice(start - span.start, stop - span.start)
