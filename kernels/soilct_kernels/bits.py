"""Masks as bit planes: one bit a voxel, in rows of 64-bit words.

A row always ends in at least one spare bit, which is clear. A plane can therefore be read as one flat
string of bits in which rows never touch. Arrays that go with a plane have the same padded width.
"""

import numpy as np

from soilct_kernels.backend import Array, array_module, on_device, to_host
from soilct_kernels.cpu import bits as loops


def words(width: int) -> int:
    """Return the number of words in a row of `width` voxels."""
    return width // 64 + 1


def pack(mask: np.ndarray) -> np.ndarray:
    """Pack the last axis of a boolean array into uint64 words."""
    width = mask.shape[-1]
    packed = np.zeros((*mask.shape[:-1], 8 * words(width)), np.uint8)
    packed[..., : (width + 7) // 8] = np.packbits(mask, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(planes: Array) -> Array:
    """Return the bits as uint8, with the spare ones."""
    xp = array_module(planes)
    flat = xp.ascontiguousarray(planes).reshape(-1).view(xp.uint8)
    return xp.unpackbits(flat, bitorder="little").reshape(*planes.shape[:-1], 64 * planes.shape[-1])


def gather(values: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Return the values at the set bits, in order."""
    out = np.empty(int(np.bitwise_count(plane).sum()), values.dtype)
    loops.gather(values.reshape(-1), plane.reshape(-1), out)
    return out


def select(plane: np.ndarray, values: np.ndarray, least: int) -> np.ndarray:
    """Keep the set bits whose value, as `gather` lists them, is at least `least`."""
    out = np.empty_like(plane)
    loops.select(plane.reshape(-1), values, least, out.reshape(-1))
    return out


def histogram(values: Array, plane: Array, counts: np.ndarray) -> None:
    """Add the uint16 values at the set bits to `counts`, which is on the host and has a bin for each."""
    if on_device(values):
        chosen = values[unpack(plane) != 0]
        if chosen.size:
            counts += to_host(array_module(values).bincount(chosen, minlength=len(counts)))
    else:
        loops.histogram(values.reshape(-1), plane.reshape(-1), counts)


def first_hits(plane: np.ndarray, pending: np.ndarray, out: np.ndarray, value: int) -> bool:
    """Write `value` where a `pending` column is set in `plane`, and clear it. Tell whether any is left."""
    return bool(loops.first_hits(plane.reshape(-1), pending.reshape(-1), out.reshape(-1), value))
