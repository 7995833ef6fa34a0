"""A few windows at full resolution, placed where the soil is darkest, since pores may be rare."""

import itertools

import numpy as np

from soilct.io.volume import Volume
from soilct.survey.fields import Nodes
from soilct.survey.sample import Sample
from soilct_kernels import threads

SIDE = 192
PIXELS = 1_200_000


def _places(
    sample: Sample, nodes: Nodes, inside: np.ndarray, shape: tuple[int, ...]
) -> list[tuple[int, ...]]:
    """The sample index and corner of each window: half the darkest, and half spread evenly."""
    sides = [min(side, SIDE) for side in shape[1:]]
    grey = np.where(inside, sample.at_nodes(sample.grey), np.float32(np.inf))
    starts = [
        np.linspace(0, n - side, -(-n // side)).astype(int) for n, side in zip(shape[1:], sides, strict=True)
    ]
    found = []
    for y, x in itertools.product(*starts):
        rows, columns = (
            np.searchsorted(nodes.y, [y, y + sides[0]]),
            np.searchsorted(nodes.x, [x, x + sides[1]]),
        )
        box = grey[:, slice(*rows), slice(*columns)].reshape(len(grey), -1)
        darkness = np.sort(box, axis=1)[:, : max(1, box.shape[1] // 50)].mean(axis=1)
        cover = np.isfinite(box).mean(axis=1)
        found += [(darkness[k], cover[k], k, y, x) for k in np.flatnonzero(cover)]
    best = max(cover for _, cover, *_ in found)
    found = sorted((place for place in found if place[1] >= 0.4 * best), key=lambda place: place[2:])
    count = max(1, PIXELS // (sides[0] * sides[1]) // 2)
    spread = [found[i] for i in np.linspace(0, len(found) - 1, count).astype(int)]
    return sorted({place[2:] for place in [*sorted(found)[:count], *spread]})


def read_windows(
    volume: Volume, sample: Sample, nodes: Nodes, inside: np.ndarray, shading: np.ndarray
) -> list[np.ndarray]:
    """The windows' raw values as float32, which of them are soil, and their shading."""
    places = _places(sample, nodes, inside, volume.shape)

    def cut(k: int) -> list[tuple[np.ndarray, ...]]:
        image, windows = volume.read(sample.z[k], sample.z[k] + 1)[0], []
        for y, x in (place[1:] for place in places if place[0] == k):
            raw = image[y : y + SIDE, x : x + SIDE].astype(np.float32)
            at = y + np.arange(raw.shape[0]), x + np.arange(raw.shape[1])
            soil, offsets = nodes.voxels(np.stack([inside[k], shading[k]]), *at)
            windows.append((raw, (soil > 0.99) & (np.abs(raw) < 1e30), offsets))
        return windows

    windows = itertools.chain.from_iterable(threads.map(cut, sorted({place[0] for place in places})))
    return [np.stack(part) for part in zip(*windows, strict=True)]
