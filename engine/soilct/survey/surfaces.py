"""The top and the bottom of the soil, as height maps."""

import numpy as np
from scipy import ndimage

from soilct.survey.sample import NODE_STEP, SOLID, Sample

_FEWEST_SLICES = 8


def _without_lid(grey: np.ndarray, section: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Where there is soil. A lid or a base plate is flat, and has none of the soil's pores."""
    values = grey[:, section]
    level = np.median(values, axis=1)
    dark = (values < level[:, None] - (1 - SOLID)).mean(axis=1)
    # Where the scan starts inside it, only another grey tells it from a tight layer of soil.
    distinct = (np.abs(level - np.median(level[body])) > 0.2) | (
        level[0] < SOLID and np.median(dark[body]) > 0.02
    )
    plate = (level > SOLID) & ((distinct & (dark < 0.05 * np.median(dark[body]))) | (level > 1.5))
    at_end = np.logical_and.accumulate(plate | (level < SOLID))
    # Against plastic, the soil's edge is blurred to a lighter grey than against air.
    beyond = level[at_end][-2:].min(initial=SOLID) if at_end.any() else 0
    return (grey > max(SOLID, (1 + beyond) / 2 * (beyond < SOLID))) & ~(plate & at_end)[:, None, None]


def _surface(
    z: np.ndarray, solid: np.ndarray, section: np.ndarray, radius: float, pitch: float
) -> np.ndarray:
    """The first `z` with soil below each node. `radius` is in nodes, which are `pitch` slices apart."""
    first = z[solid.argmax(axis=0)].astype(np.float32)
    known = section & solid.any(axis=0)
    first = first[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]
    # A median passes over the mouths of small pores, and still follows slopes and hollows.
    surface = ndimage.median_filter(first, min(9, 2 * max(1, round(0.08 * radius)) + 1))
    bridged = ndimage.grey_opening(surface, 2 * max(1, round(0.25 * radius)) + 1)
    shaft = surface - bridged > 0.12 * radius * pitch
    return np.where(ndimage.binary_dilation(shaft, iterations=2), bridged, surface)


def find_surfaces(sample: Sample, inside: np.ndarray, step: int, interior: bool) -> np.ndarray:
    """The first and the last slice of soil at each node, (2, rows, columns).

    `inside` (slices, rows, columns) marks the nodes within the outline. An end that the scan cuts off
    gets a surface far beyond it.
    """
    surfaces = np.stack([np.full(inside.shape[1:], far, np.float32) for far in (-1e7, 1e7)])
    section = inside[sample.body].mean(axis=0) > 0.5
    if len(sample.z) < _FEWEST_SLICES or section.sum() < 25:
        return surfaces
    grey, radius = sample.at_nodes(sample.grey), float(np.sqrt(section.sum() / np.pi))
    pitch = NODE_STEP * sample.width / step
    for end, sign in enumerate((1, -1)):
        body = sample.body[::sign]
        solid = _without_lid(grey[::sign], section, body) & inside[::sign]
        cover = solid[:, section].mean(axis=1)
        if not solid[:, section].any() or cover[0] > (0.05 if interior else 0.75) * np.median(cover[body]):
            continue
        if np.median(cover[body]) < 0.3:  # Only a few dense grains stand out.
            continue
        # Pores in the end slice are not a surface: that leaves a wide area bare.
        bare = ndimage.uniform_filter(np.float32(solid[0] | ~section), max(3, round(0.5 * radius))) < 0.02
        if cover[0] < 0.1 or bare.any():
            margin = 0.006 * radius * pitch - 0.7
            surfaces[end] = sign * (_surface(sign * sample.z[::sign], solid, section, radius, pitch) + margin)
    return surfaces


def within_surfaces(clearance: np.ndarray, surfaces: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Make the `clearance` at the nodes of slices `z` negative above the top and below the bottom."""
    depth = z.astype(np.float32)[:, None, None]
    return np.minimum(clearance, np.minimum(depth - surfaces[0], surfaces[1] - depth))
