"""Winding tubes of known length among other pores. It shares no code with the product."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from benchmarks.reference.measures import blobs

CLUTTER = ("none", "irregular pores", "packing pores", "cracks", "fragments")


class Tubes(NamedTuple):
    """The whole `mask`, the `tubes` in it, and their length in the unit of the spacing."""

    mask: np.ndarray
    tubes: np.ndarray
    length: float


def _centre_line(rng: np.random.Generator, size: np.ndarray, radius: float) -> np.ndarray:
    """Points half a voxel apart, both ways from a place in the middle, until they leave the box."""
    start, first, halves = rng.uniform(0.25, 0.75, 3) * size, rng.normal(size=3), []
    for way in (first, -first):
        turns = ndimage.gaussian_filter1d(rng.normal(size=(2000, 3)), 6 * radius, axis=0)
        ways = way / np.linalg.norm(way) + 0.3 * (turns - turns[0]) / turns.std()
        points = start + 0.5 * (ways / np.linalg.norm(ways, axis=1, keepdims=True)).cumsum(axis=0)
        halves.append(
            points[: np.append(((points < -0.5) | (points > size - 0.5)).any(axis=1), True).argmax()]
        )
    return np.concatenate([halves[1][::-1], halves[0]])


def _clutter(
    rng: np.random.Generator, kind: str, places: list[np.ndarray], shape: tuple, seed: int
) -> np.ndarray:
    found = np.zeros(shape, bool)
    size = np.array([place.max() for place in places])

    def offsets(centre: np.ndarray) -> list[np.ndarray]:
        return [place - at for place, at in zip(places, centre, strict=True)]

    if kind == "irregular pores":
        return blobs(shape, 0.08, 2, seed)
    if kind == "packing pores":
        cells = np.stack(np.meshgrid(*(np.arange(-7, side + 14, 14) for side in size)), -1).reshape(-1, 3)
        centres = np.rint((cells + rng.uniform(-4, 4, cells.shape)) / (size / np.subtract(shape, 1))).astype(
            int
        )
        found[*centres[((centres >= 0) & (centres < shape)).all(axis=1)].T] = True
        return ndimage.distance_transform_edt(~found, size / np.subtract(shape, 1)) > 9.6
    for _ in range({"none": 0, "cracks": 3, "fragments": 40}[kind]):
        turn, (z, y, x) = np.linalg.qr(rng.normal(size=(3, 3)))[0], offsets(rng.random(3) * size)
        u, v, w = (a * z + b * y + c * x for a, b, c in turn)
        if kind == "cracks":
            found |= np.abs(u + 3 * np.sin(v / 15)) < rng.uniform(1, 2.5)
        else:
            radii = rng.uniform(3, 7) * np.array([rng.uniform(1, 2.5), 1, rng.uniform(0.5, 1)])
            found |= (u / radii[0]) ** 2 + (v / radii[1]) ** 2 + (w / radii[2]) ** 2 < 1
    return found


def tube_phantom(side: int, seed: int, clutter: str, spacing: tuple = (1, 1, 1), count: int = 5) -> Tubes:
    """A cube with tubes of radius 2.5 to 7 voxels, which swell and narrow by a tenth."""
    rng, shape = np.random.default_rng(seed), tuple(round(side / step) for step in spacing)
    places = [
        grid * np.float32(step) for grid, step in zip(np.ogrid[*map(slice, shape)], spacing, strict=True)
    ]
    tubes, length = np.zeros(shape, bool), 0.0
    for radius in rng.uniform(2.5, 7, count):
        points = _centre_line(rng, np.multiply(shape, spacing), radius)
        length += len(points) / 2
        for k, point in enumerate(points):
            own = radius * (1 + 0.1 * np.sin(k / (5 * radius)))
            box = [
                slice(max(int((at - own) / step), 0), int((at + own) / step) + 2)
                for at, step in zip(point, spacing, strict=True)
            ]
            z, y, x = (place.ravel()[part] - at for place, part, at in zip(places, box, point, strict=True))
            tubes[*box] |= z[:, None, None] ** 2 + y[:, None] ** 2 + x**2 < own**2
    return Tubes(tubes | _clutter(rng, clutter, places, shape, seed), tubes, length)
