"""The side of the soil: its axis, and its radius at each angle of each sampled slice."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from soilct.survey.sample import SOLID, Sample, corners, ellipse
from soilct.survey.wall import ANGLES, RAYS, inner_face, last_above, round_fit
from soilct_kernels import threads

# The outline passes over hollows that a ball of this share of the radius cannot enter.
_BALL = 0.35
# The share of the radius that is given up, since the rim is blurred and disturbed by sampling.
_MARGIN = 0.01


@dataclass
class Outline:
    """In cells: the `axis` (slices, 2) and the soil's `radii` (slices, rays). `air` is the grey round it."""

    axis: np.ndarray
    radii: np.ndarray
    radius: float
    walled: bool
    air: float | None

    def offsets(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each node's distance from the axis in y and in x, to broadcast to (slices, rows, columns)."""
        y, x = ((at - self.axis[:, i, None]).astype(np.float32) for i, at in enumerate(sample.nodes))
        return y[:, :, None], x[:, None, :]

    def clearance(self, sample: Sample) -> np.ndarray:
        """How far each node lies inside the outline."""

        def measure(k: int) -> np.ndarray:
            turn = np.arctan2(y[k], x[k]) * np.float32(RAYS / (2 * np.pi)) + RAYS
            ray, radii = turn.astype(np.intp), np.tile(self.radii[k], 2)
            return radii[ray] + (turn - ray) * np.diff(radii)[ray] - np.sqrt(y[k] ** 2 + x[k] ** 2)

        y, x = self.offsets(sample)
        return np.array(threads.map(measure, range(len(y))), np.float32)


def _is_interior(sample: Sample) -> bool:
    """An interior crop has soil in its corners. A pore may fill one or two, but only in a few slices."""
    padding, solid = sample.padding, sample.solid[sample.body]
    if min(padding.shape) < 24 or not solid.any():
        return True
    if all(corners(padding)) and not padding[ellipse(padding.shape, 0.9)].any():
        return False
    empty = {share: sum(box.mean() < 0.02 for box in corners(solid, share)) for share in (0.08, 0.2)}
    return empty[0.08] < 3 and empty[0.2] < 2


def _axis(sample: Sample) -> np.ndarray:
    """A straight line through the middle of the body."""
    z, solid = sample.z[sample.body], sample.solid[sample.body]
    lines = []
    for side, profiles in zip(sample.cells.shape[1:], (solid.sum(axis=2), solid.sum(axis=1)), strict=True):
        share = profiles.cumsum(axis=1) / np.maximum(profiles.sum(axis=1, keepdims=True), 1)
        middle = ((share < 0.01).sum(axis=1) + (share < 0.99).sum(axis=1) + 1) / 2
        middle = middle * (side // profiles.shape[1]) - 0.5
        slope = np.polyfit(z, middle, 1)[0] if len(z) > 4 else 0
        lines.append((np.median(middle - slope * z) + slope * sample.z).clip(0, side - 1))
    return np.stack(lines, axis=1)


def _unroll(sample: Sample, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rays (slices, rays, radius), smoothed along arcs, and the radius at which each leaves the image."""
    directions = np.stack([np.sin(ANGLES), np.cos(ANGLES)]) + 1e-9
    edges = np.where(directions > 0, np.array(sample.cells.shape[1:])[:, None] - 1, 0)
    reach = ((edges - axis[:, :, None]) / directions).min(axis=1)
    steps = directions[:, :, None] * np.arange(int(reach.max()) + 3)
    grey, rays = sample.grey, np.empty((len(axis), *steps.shape[1:]), np.float32)
    arc = max(1.2, 500 / min(grey.shape[1:]) / sample.width)

    def cast(k: int) -> None:
        ndimage.map_coordinates(grey[k], steps + axis[k, :, None, None], rays[k], order=1)
        ndimage.gaussian_filter1d(rays[k], arc, axis=0, output=rays[k], mode="wrap", truncate=2)

    threads.map(cast, range(len(axis)))
    return rays, reach


def _air_outside(sample: Sample, rays: np.ndarray, reach: np.ndarray, edge: np.ndarray) -> float | None:
    """The grey of the darkest wide thing beyond the soil, if that is not padding."""
    radius = np.arange(rays.shape[2])
    values = rays[(radius > edge[..., None] + 2) & (radius < reach[..., None] - 2) & (np.abs(rays) > 1e-3)]
    if len(values) < 2 * RAYS * len(rays):
        return None
    darkest = float(np.quantile(values, 0.1))
    air, matrix = sample.rough_scale
    return (
        air + (matrix - air) * float(np.median(values[values <= darkest + 0.15])) if darkest < 0.2 else None
    )


def _closed(edge: np.ndarray, radius: float, spacing: float) -> np.ndarray:
    """Carry the `edge` (slices, rays) over the mouths of pores. Slices are `spacing` cells apart."""
    turn = np.arange(-RAYS // 8, RAYS // 8 + 1) * (2 * np.pi / RAYS)
    ball = -(turn[None] ** 2) * radius * (1 + 1 / _BALL) / 2
    edge = ndimage.grey_dilation(edge, structure=ball, mode="wrap")
    edge = ndimage.grey_closing(
        edge, (3 + 2 * min(3, int(0.4 * _BALL * radius / spacing)), 1), mode="nearest"
    )
    return ndimage.grey_erosion(edge, structure=ball, mode="wrap")


def _may_be_pores(edge: np.ndarray, reach: np.ndarray) -> bool:
    """In a few slices, pores alone can empty the corners. Then the soil meets the frame, and is not round."""
    edge, reach = edge[len(edge) // 2], reach[len(reach) // 2]
    cut = edge > reach - 2
    return bool(cut.mean() > 0.1) and (
        (cut.mean() > 0.4 and edge.max() < 64) or round_fit(edge, ~cut) is None
    )


def find_outline(sample: Sample) -> Outline | None:
    """Trace the soil inside any wall and gap. None for an interior crop."""
    if _is_interior(sample):
        return None
    axis, body = _axis(sample), sample.body
    rays, reach = _unroll(sample, axis)
    face = inner_face(rays, reach, sample.z, body)
    soil = rays if face is None else rays * (np.arange(rays.shape[2]) < face[..., None])
    edge = ndimage.median_filter(last_above(soil, SOLID), (1, 3), mode="wrap")
    if face is None and sample.padding.any():
        # Soil that fills the field of view ends where that does, also at its pores.
        beyond = last_above(np.abs(rays), 0.02) - edge
        if (blur := np.quantile(beyond[body], 0.3)) < 3.2:
            edge += np.maximum(beyond - blur, 0) * body[:, None]
    radius = float(np.quantile(edge[body], 0.6))
    # A few dense grains in a crop with no pores are not a sample in air.
    filled = sample.solid[body].mean() * sample.padding.size
    is_grain = face is None and radius * sample.width < 24 and filled < 0.3 * sample.padding.size
    if is_grain or radius * sample.width < 8 or filled < 0.2 * np.pi * radius**2:
        return None
    margin = max(_MARGIN * radius, 0.5 / sample.width)
    if face is not None:
        edge = np.where(edge > face - 1, face + margin, edge)
    edge = _closed(edge, radius, float(np.median(np.diff(sample.z[body], prepend=-1e9))) / sample.width)
    radii = np.where(edge > reach - 0.5, reach + 1.5, edge - margin)
    if face is not None:
        radii = np.minimum(radii, face - 0.5 * _MARGIN * radius)
    area = np.pi * (radii[body].max(axis=0) ** 2).mean()
    if area > 0.93 * sample.padding.size and not sample.padding.any():
        return None
    depth = np.ptp(sample.z[body]) / sample.width
    is_small = radius * sample.width < (24 if face is None else 18)
    if depth < 0.7 * radius and (is_small or (face is None and _may_be_pores(edge[body], reach[body]))):
        return None
    few = np.flatnonzero(body)[:: max(1, body.sum() // 4)]
    air = _air_outside(sample, rays[few], reach[few], edge[few])
    return Outline(axis, radii, radius, face is not None, air)
