"""Compressors and checksums of zarr chunks. All release the GIL and write into the caller's memory."""

from typing import IO, Any

import google_crc32c
import imagecodecs
import numpy as np

COMPRESSORS = ("blosc", "zstd", "gzip", "zlib")
_BLOCK_BYTES = 1 << 18
_SHUFFLES = {"shuffle": 1, "bitshuffle": 2}


def blosc_metadata(dtype: np.dtype, shuffle: str) -> dict[str, Any]:
    """What `compress` does, as a zarr v3 codec."""
    settings = {"cname": "zstd", "clevel": 1, "shuffle": shuffle, "blocksize": _BLOCK_BYTES}
    return {"name": "blosc", "configuration": settings | {"typesize": dtype.itemsize}}


def compress(chunk: np.ndarray, shuffle: str) -> bytes:
    return imagecodecs.blosc_encode(
        chunk,
        1,
        compressor="zstd",
        shuffle=_SHUFFLES[shuffle],
        typesize=chunk.itemsize,
        blocksize=_BLOCK_BYTES,
        numthreads=1,
    )


def check_length(compressor: str | None, head: bytes, length: int, decoded: int) -> None:
    """Raise ValueError if a chunk that starts with `head` cannot be whole. Blosc would read past its end."""
    if compressor is None and length != decoded:
        raise ValueError(f"a chunk has {length} bytes instead of {decoded}")
    if compressor == "blosc" and length < max(16, int.from_bytes(head[12:16], "little")):
        raise ValueError("a chunk is cut short")


def decompress(compressor: str | None, data: bytes, out: np.ndarray) -> None:
    """Fill the C-contiguous `out` exactly, or raise ValueError."""
    flat = out.reshape(-1).view(np.uint8)
    check_length(compressor, data[:16], len(data), len(flat))
    if compressor is None:
        flat[:] = np.frombuffer(data, np.uint8)
        return
    options = {"numthreads": 1} if compressor == "blosc" else {}
    try:
        length = len(getattr(imagecodecs, f"{compressor}_decode")(data, out=flat, **options))
    except RuntimeError as error:
        raise ValueError(str(error)) from error
    if length != len(flat):
        raise ValueError("a chunk is cut short")


def seal(data: bytes) -> bytes:
    """The CRC32C that follows `data` in a file."""
    return google_crc32c.value(data).to_bytes(4, "little")


def read_sealed(file: IO[bytes], length: int, offset: int | None = None) -> tuple[bytes, bytes]:
    """Read data and the seal that ends them, or raise ValueError if they do not match."""
    if offset is not None:
        file.seek(offset)
    data, found = file.read(max(length - 4, 0)), file.read(4)
    if not data or seal(data) != found:
        raise ValueError("its checksum is wrong")
    return data, found
