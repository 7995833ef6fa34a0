"""A few windows at full resolution, placed where the soil is darkest, since pores may be rare."""

import itertools

import numpy as np
from scipy import ndimage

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
    # The first and last slices lack a neighbour, and those near a surface are unlike the rest.
    area = inside.sum(axis=(1, 2))
    usable, found = area >= 0.5 * area.max(), []
    if usable.sum() > 4:
        usable[np.flatnonzero(usable)[[0, -1]]] = False
    for y, x in itertools.product(*starts):
        rows, columns = (
            nodes.nearest(np.array(ends), 1 << 30) for ends in ((y, y + sides[0]), (x, x + sides[1]))
        )
        box = grey[:, rows[0] : rows[1] + 1, columns[0] : columns[1] + 1].reshape(len(grey), -1)
        darkness = np.sort(box, axis=1)[:, : max(1, box.shape[1] // 50)].mean(axis=1)
        cover = np.isfinite(box).mean(axis=1) * usable
        found += [(darkness[k], cover[k], k, y, x) for k in np.flatnonzero(cover).tolist()]
    best = max(cover for _, cover, *_ in found)
    found = sorted((place for place in found if place[1] >= 0.4 * best), key=lambda place: place[2:])
    count = max(1, PIXELS // (sides[0] * sides[1]) // 2)
    spread = [found[i] for i in np.linspace(0, len(found) - 1, count).astype(int)]
    return sorted({place[2:] for place in [*sorted(found)[:count], *spread]})


def read_windows(
    volume: Volume, sample: Sample, nodes: Nodes, inside: np.ndarray, shading: np.ndarray
) -> list[np.ndarray]:
    """The windows' raw values with their neighbours in z, which of them are soil, and their shading."""
    places = _places(sample, nodes, inside, volume.shape)

    def cut(k: int) -> list[tuple[np.ndarray, ...]]:
        windows: list[tuple[np.ndarray, ...]] = []
        z, soil = sample.z[k], ndimage.minimum_filter(inside[k], 3)
        soil = soil if soil.sum() > 0.3 * inside[k].sum() else inside[k]
        images = volume.read(z - 1, z + 2) if volume.contiguous and 0 < z < len(volume) - 1 else None
        if images is None or not (np.ptp(images[:, ::16], axis=(1, 2)) > 0).all():
            images = np.broadcast_to(volume.read(z, z + 1), (3, *volume.shape[1:]))
        for y, x in (place[1:] for place in places if place[0] == k):
            raw = images[:, y : y + SIDE, x : x + SIDE].astype(np.float32)
            spans = zip((y, x), raw.shape[1:], inside.shape[1:], strict=True)
            at = np.ix_(*(nodes.nearest(start + np.arange(side), count) for start, side, count in spans))
            windows.append((raw, soil[at] & (np.abs(raw) < 1e30).all(axis=0), shading[k][at]))
        return windows

    windows = itertools.chain.from_iterable(threads.map(cut, sorted({place[0] for place in places})))
    return [np.stack(part) for part in zip(*windows, strict=True)]
