"""Inputs for the kernels' benchmarks."""

from functools import cache

import numpy as np

from soilct.phantom.core import Phantom

_BLOCK = (8, 512, 512)


@cache
def _block() -> np.ndarray:
    return Phantom(_BLOCK, seed=5, core=False, noise=0.2, cupping=0, drift=0).read(0, _BLOCK[0])[0]


def slices(count: int, side: int, xp=np):
    """Return uint16 slices (count, side, side) of a noisy phantom, mirrored to fill them."""
    z, y = (
        xp.asarray(np.pad(np.arange(have), (0, need), "symmetric")[:need])
        for have, need in ((_BLOCK[0], count), (_BLOCK[1], side))
    )
    return xp.asarray(_block()).take(y, axis=1).take(y, axis=2).take(z, axis=0)


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """Return the root mean square of the difference, over the standard deviation of `expected`."""
    return float(np.sqrt(np.mean((found - expected) ** 2)) / expected.std())
