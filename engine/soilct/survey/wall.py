"""The inner face of a tube, from slices unrolled into rays."""

import numpy as np
from scipy import ndimage

RAYS = 256
ANGLES = np.arange(RAYS) * (2 * np.pi / RAYS)
# Plastic that is darker than this is never mistaken for soil, so need not be found.
_OPAQUE = 0.3
_THICKEST = 0.3
_MOST_SLICES = 16
# Off-centre, oval and slightly dented circles.
_HARMONICS = np.stack([np.ones(RAYS), *(wave(k * ANGLES) for k in (1, 2, 3) for wave in (np.sin, np.cos))], 1)


def last_above(rays: np.ndarray, level: float) -> np.ndarray:
    """The radius at which each ray last falls through `level`, or 0. Rays end in air."""
    above = rays > level
    last = np.minimum(rays.shape[-1] - 1 - above[..., ::-1].argmax(axis=-1), rays.shape[-1] - 2)[..., None]
    inner, outer = (np.take_along_axis(rays, last + step, axis=-1)[..., 0] for step in (0, 1))
    return (last[..., 0] + ((inner - level) / np.maximum(inner - outer, 1e-6)).clip(0, 1)) * above.any(
        axis=-1
    )


def round_fit(radii: np.ndarray, usable: np.ndarray) -> np.ndarray | None:
    """A smooth ring through the usable radii, if most of them lie on one."""
    if usable.mean() < 0.3:
        return None
    weights = usable * (np.abs(radii - np.median(radii[usable])) < 0.2 * np.median(radii[usable]))
    for tolerance in (8, 4, 2, 1, 1):
        weighted = _HARMONICS.T * weights
        ring = _HARMONICS @ np.linalg.solve(weighted @ _HARMONICS + 1e-6 * np.eye(7), weighted @ radii)
        weights = usable / (1 + ((radii - ring) / tolerance) ** 4)
    return ring if np.mean(np.abs(radii - ring)[usable] < 0.6 + 0.005 * ring.mean()) > 0.7 else None


def _thickness(layers: np.ndarray) -> float:
    """How deep the wall reaches in `layers` (samples, depth), which go inwards in half cells. 0 if none."""
    span, soil = 3, layers.shape[1] * 3 // 4
    if soil < 4 * span:
        return 0

    def across(values: np.ndarray) -> np.ndarray:
        change = np.zeros_like(values)
        change[..., span:-span] = values[..., 2 * span :] - values[..., : -2 * span]
        return change

    # A face that is there at most angles. The first few layers are the outer face itself.
    step = np.abs(np.median(across(layers), axis=0))[:soil]
    peaks = (step > 0.14) & (step == ndimage.maximum_filter1d(step, 2 * span + 1))
    faces = [depth for depth in np.flatnonzero(peaks) if depth > span + 1]
    found = faces[-1] + 2 + 2 * (step[faces[-1]] > 0.8) if faces else 0

    # A wall with the grey of soil still lacks its pores, so the first of them mark its end.
    uneven = ((layers - np.median(layers, axis=0)) ** 2).clip(0, 0.5).mean(axis=0)
    start = 5 + int(uneven[5 : 3 * span].argmin())
    uneven[:start] = uneven[start]
    typical = np.median(uneven[soil:])
    risen = np.flatnonzero(uneven[:soil] > uneven[start] + 0.3 * (typical - uneven[start]))
    noise = 1.48 * np.median(np.abs(layers[:, start] - np.median(layers[:, start])))
    is_even = uneven[start] < min(2 * noise**2 + 1e-3, 0.01)
    if is_even and typical > 1.8 * uneven[start] + 5e-4 and len(risen):
        rise = across(uneven)[risen[0] : risen[0] + span]
        if rise.max() > 0.35 * (typical - uneven[start]):
            found = max(found, risen[0] + rise.argmax() + 1)
    return found / 2


def inner_face(rays: np.ndarray, reach: np.ndarray, z: np.ndarray, body: np.ndarray) -> np.ndarray | None:
    """The radius (slices, rays) inside which there is no wall, or None without one.

    `rays` is (slices, rays, radius) on the rough scale, and `reach` is where each ray leaves the image.
    """
    chosen = np.flatnonzero(body)
    chosen = np.unique(chosen[np.linspace(0, len(chosen) - 1, _MOST_SLICES).round().astype(int)])
    # A faint wall or holder has no clear outline at the first level, and is below the second.
    for level in (_OPAQUE, 2 * _OPAQUE):
        outer = last_above(rays[chosen], level)
        usable = (outer > 0) & (outer < reach[chosen] - 1.5)
        fits = {k: round_fit(*found) for k, *found in zip(chosen, outer, usable, strict=True)}
        rings = {k: ring for k, ring in fits.items() if ring is not None}
        if 2 * len(rings) < len(chosen):
            continue
        depths = np.arange(0, _THICKEST / 0.75 * np.median(list(rings.values())), 0.5)
        layers = []
        for k, ring in rings.items():
            seen = np.flatnonzero(ring < reach[k] - 1)
            at = np.broadcast_arrays(seen[:, None], ring[seen, None] - depths)
            layers.append(ndimage.map_coordinates(rays[k], at, order=1))
        if thickness := _thickness(np.concatenate(layers)):
            known = np.array(list(rings.values())).T
            return np.stack([np.interp(z, z[list(rings)], radii) for radii in known], axis=1) - thickness
    return None
