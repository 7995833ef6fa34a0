"""Zarr v3 arrays with one shard a slab, compressed with Blosc-Zstandard and guarded by CRC32C.

Shards are coded here, not by zarr, which takes about twice the time, cannot overwrite a damaged shard,
and reads a missing one as zeros.
"""

import math
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from soilct.errors import RunError
from soilct.io import codecs
from soilct.io.chunks import Piece, Position, Triple, gather, shares
from soilct.io.paths import make_folder, replacing
from soilct_kernels import threads

CHUNK_SIDE = 512
CHUNK_BYTES = 1 << 20
# A shard is written by one more thread for each this many bytes.
WRITE_BYTES = 4 << 20
# The offset and length of a chunk that a shard does not hold.
ABSENT = 2**64 - 1


def read_table(file: IO[bytes], grid: Position) -> np.ndarray:
    """Offset and length of each chunk, from the end of a shard."""
    size = 16 * math.prod(grid) + 4
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return np.frombuffer(codecs.read_sealed(file, size)[0], "<u8").reshape(*grid, 2)


def _token(seals: Iterable[bytes]) -> str:
    return f"{zlib.crc32(b''.join(seals)):08x}"


@dataclass(frozen=True)
class ShardedArray:
    """One resolution of a store. A shard holds `slab` whole slices."""

    path: Path
    shape: Triple
    dtype: np.dtype
    slab: int
    shuffle: str

    @cached_property
    def chunks(self) -> Triple:
        """Chunks of about 1 MB that tile a slice with little padding."""
        rows, columns = (-(-side // -(-side // CHUNK_SIDE)) for side in self.shape[1:])
        depth = 1
        while depth < min(self.slab, self.shape[0]):
            if 2 * depth * rows * columns * self.dtype.itemsize > CHUNK_BYTES:
                break
            depth *= 2
        return depth, rows, columns

    @cached_property
    def grid(self) -> Triple:
        """Chunks along each axis of a shard."""
        depth, rows, columns = self.chunks
        return self.slab // depth, -(-self.shape[1] // rows), -(-self.shape[2] // columns)

    def metadata(self) -> dict[str, Any]:
        """The content of the array's zarr.json."""
        plain, checksum = {"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}
        shard = [count * side for count, side in zip(self.grid, self.chunks, strict=True)]
        sharding = {
            "chunk_shape": list(self.chunks),
            "codecs": [plain, codecs.blosc_metadata(self.dtype, self.shuffle), checksum],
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

    def encode(self, block: np.ndarray, position: Position) -> tuple[bytes, bytes]:
        """One chunk of a slab and its seal; both are empty past the volume's end."""
        part = block[tuple(slice(i * n, (i + 1) * n) for i, n in zip(position, self.chunks, strict=True))]
        if not part.size:
            return b"", b""
        chunk = (np.empty if part.shape == self.chunks else np.zeros)(
            self.chunks, self.dtype.newbyteorder("<")
        )
        chunk[tuple(map(slice, part.shape))] = part
        data = codecs.compress(chunk, self.shuffle)
        return data, codecs.seal(data)

    @contextmanager
    def _shard(self, index: int) -> Iterator[tuple[IO[bytes], np.ndarray]]:
        try:
            with open(self.shard_path(index), "rb", buffering=0) as file:
                yield file, read_table(file, self.grid)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise RunError(f"{self.shard_path(index)} is missing or damaged: {reason}") from error

    def table(self, index: int) -> np.ndarray:
        with self._shard(index) as (_, table):
            return table

    def token(self, index: int) -> str:
        """What `write_shards` returned for this shard, after checking every chunk against its seal."""

        def seals(places: Sequence[list[int]]) -> bytes:
            with self._shard(index) as (file, _):
                return b"".join(codecs.read_sealed(file, length, offset)[1] for offset, length in places)

        places = [place for place in self.table(index).reshape(-1, 2).tolist() if place[0] != ABSENT]
        return _token(threads.map(seals, shares(places)))

    def read(self, corner: Position, out: np.ndarray) -> None:
        """Fill `out` with the box that starts at `corner`."""
        deep, chunks = self.grid[0], self.chunks

        def fill(pieces: Sequence[Piece]) -> None:
            chunk = np.empty(chunks, self.dtype.newbyteorder("<"))
            for index, within in groupby(pieces, lambda piece: piece[0][0] // deep):
                with self._shard(index) as (file, table):
                    for (k, j, i), box, target in within:
                        offset, length = table[k % deep, j, i].tolist()
                        if offset == ABSENT:  # zarr drops a chunk that an edit has left blank.
                            target[...] = 0
                            continue
                        codecs.decompress("blosc", codecs.read_sealed(file, length, offset)[0], chunk)
                        target[...] = chunk[box]

        gather(out, corner, chunks, fill)


def write_shards(index: int, arrays: list[ShardedArray], blocks: list[np.ndarray]) -> str:
    """Replace shard `index` of each array in one step, and return their tokens joined.

    The chunks of all levels share the threads, and the bytes do not depend on the number of threads.
    """

    def write(run: tuple[Path, int, list[tuple[bytes, bytes]]]) -> None:
        path, offset, parts = run
        # A second writer of this slab that finishes first removes our file, and its own stands.
        with suppress(FileNotFoundError), open(path, "r+b") as file:
            file.seek(offset)
            file.writelines(data for part in parts for data in part)

    places = [(level, position) for level, array in enumerate(arrays) for position in np.ndindex(array.grid)]
    encoded = iter(threads.map(lambda place: arrays[place[0]].encode(blocks[place[0]], place[1]), places))
    runs, token = [], ""
    with ExitStack() as stack:
        for array in arrays:
            parts = [next(encoded) for _ in range(math.prod(array.grid))]
            token += _token(seal for _, seal in parts)
            lengths = np.array([len(data) + len(seal) for data, seal in parts], "<u8")
            offsets = [0, *lengths.cumsum().tolist()]
            table = np.stack([np.array(offsets[:-1], "<u8"), lengths], axis=1)
            table[lengths == 0] = ABSENT
            parts.append((table.tobytes(), codecs.seal(table.tobytes())))
            make_folder(array.shard_path(index).parent)
            temporary = stack.enter_context(replacing(array.shard_path(index)))
            temporary.touch()
            for _, group in groupby(
                range(len(parts)), [offset // WRITE_BYTES for offset in offsets].__getitem__
            ):
                members = list(group)
                runs.append((temporary, offsets[members[0]], [parts[i] for i in members]))
        threads.map(write, runs)
    return token
