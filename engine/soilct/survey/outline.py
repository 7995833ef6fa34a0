"""Where the soil is: a network's view of coarse slices, made consistent along z."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage, special

from soilct.labels import AIR, CONTAINER, KINDS, SOIL
from soilct.survey.fields import Lattice, Sampled
from soilct.survey.references import reference_points
from soilct.survey.sample import Sample, extent
from soilct_kernels import threads

SIDE = 160
# What is given up at the rim, which is blurred and disturbed by sampling: of the radius, and in cells.
_MARGIN, _LEAST_MARGIN = 0.012, 0.7
# So many times as much is given up at a surface, and along a wall, where pores cannot be told from the gap.
_AT_AN_END, _AT_A_WALL = 0.6, 1.4
# The probability of soil is raised to this power, so that the outline retreats where it is unsure.
_DOUBT = 2
# Clearance is kept up to this many cells.
_FAR = 4
# Along z, the outline passes over gaps of up to this share of the radius.
_BRIDGED = {"column": 2.0, "no wall": 0.35, "interior": 2.0}
# A scan is all soil from this probability on, since cutting soil away is the worse mistake; or from
# this mean over the eight ways to turn it, which one synthetic core in a thousand comes near.
_INTERIOR, _INTERIOR_EVERY_WAY = 0.4, 0.17
# So is a scan whose largest body is fewer voxels across than this: that is a grain, and no sample.
_LEAST_SAMPLE = 28
# Of the usual cover of soil: an end slice with less lies at a surface, and a slice with more is below it,
# once the cover grows by less than `_LEVEL` from slice to slice.
_BARE, _COVERED, _LEVEL = {"column": 0.6, "no wall": 0.6, "interior": 0.1}, 0.9, 0.01
# And once its solid grows by less than this.
_FILLING = 0.08
# What lies past a slice with less than this is a lid, a plate or litter.
_EMPTY = {"column": 0.3, "no wall": 0.3, "interior": 0.1}
# Air that is narrower than this many cells is a gap, and not the open air round a tube.
_OPEN = 7
# A surface passes over the mouths of pores that are narrower than twice this share of the radius.
_SHAFT = 0.12
# A hull lies about so many cells beyond a smooth outline. Soil within this share of its radius from the wall
# fills its tube. A body with less than this share of the largest is a crumb, and no column.
_ROUGH, _GAP, _CRUMB = 1.6, 0.15, 0.2
_CORNERS = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)])
# Air is measured from so many cells, if they differ by this share of the range of greys.
_AIR_CELLS, _NOISELESS = 50, 1e-4
# A sample that spans less of the frame than this is looked at again, with this much room round it.
_SMALL, _ROOM = 0.45, 1.4


@dataclass
class Outline:
    """`clearance` is positive in the soil. `air` is the grey round the soil in each slice, or NaN.

    `inverted` is the log odds that air is the brighter. `references` are those of `reference_points`.
    """

    kind: str
    clearance: Sampled
    air: np.ndarray
    inverted: float
    references: np.ndarray | None = None

    @property
    def inside(self) -> np.ndarray:
        return self.clearance.values > 0

    def describe(self, step: int) -> dict[str, Any]:
        z, pitch, inside = self.clearance.z, self.clearance.lattice.pitch, self.inside
        area = inside.sum(axis=(1, 2))
        full = np.flatnonzero(area >= 0.5 * area.max())
        ends = {
            name: None if area[end] >= 0.75 * area.max() else float(z[full[end]])
            for name, end in (("top", 0), ("bottom", -1))
        }
        if self.kind == "interior":
            return {"kind": self.kind, **ends}
        body = np.flatnonzero(area >= 0.9 * np.median(area[full]))
        centres = pitch * np.array([ndimage.center_of_mass(inside[k]) for k in body])
        slope = np.hypot(*np.polyfit(z[body] * step, centres, 1)[0]) if len(body) > 4 else 0
        diameter = 2 * pitch * math.sqrt(np.median(area[body]) / math.pi)
        return {
            "kind": self.kind,
            "diameter_voxels": diameter,
            "tilt_degrees": math.degrees(math.atan(slope)),
            **ends,
        }


def _read(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probabilities of the regions (slices, 3, SIDE, SIDE) and of soil being present, and the numbers."""
    from soilct.unet.survey_network import read_outline

    maps, numbers = read_outline(grey)
    return special.softmax(maps[:, :3], axis=1), special.expit(maps[:, 3]), numbers


def _clearance(soil: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The distance in cells inside the soil's edge. The edge of the data is no edge of the soil."""
    if not known.all():
        soil = soil[
            tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))
        ]
    inside = soil > 0.5
    if inside.all() or not inside.any():
        return np.full(soil.shape, _FAR if inside.all() else -_FAR, np.float32)
    distance = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    distance = np.where(np.abs(distance) > 1, distance - 0.5 * np.sign(distance), 1.5 * (soil - 0.5))
    return ndimage.gaussian_filter(np.float32(distance), 0.6).clip(-_FAR, _FAR)


def _hulls(region: np.ndarray, wall: np.ndarray | None = None) -> np.ndarray:
    """The distance in cells inside the convex hull of each large body, or of each that lines the `wall`."""
    from scipy import spatial

    bodies, depth = ndimage.label(region)[0], np.full(region.shape, -_FAR, np.float32)
    areas, rims = np.bincount(bodies.ravel())[1:], bodies * ~ndimage.binary_erosion(region)
    cells = np.indices(region.shape, np.float32).reshape(2, -1)
    for body in np.flatnonzero(areas > _CRUMB * areas.max(initial=0)):
        rim = np.argwhere(rims == body + 1)
        hull = spatial.ConvexHull((rim[:, None] + _CORNERS).reshape(-1, 2))
        if wall is not None:
            gaps = spatial.KDTree(np.argwhere(wall)).query(hull.points[hull.vertices])[0]
            if np.median(gaps) > _GAP * math.sqrt(hull.volume / math.pi):
                continue
        sides = hull.equations.astype(np.float32)
        depth = np.maximum(depth, -(sides[:, :2] @ cells + sides[:, 2:]).max(axis=0).reshape(region.shape))
    return depth


def _along_z(clearance: np.ndarray, depth: np.ndarray, reach: float) -> np.ndarray:
    """Drop what one slice alone shows, and close over cracks and the mouths of pores."""
    index, near = np.arange(len(depth)), np.diff(depth) <= reach
    before, after = index - np.append(False, near), index + np.append(near, False)
    low, high = (
        np.minimum(clearance[before], clearance[after]),
        np.maximum(clearance[before], clearance[after]),
    )
    clearance = clearance.clip(low, high)
    sides = [
        (np.searchsorted(depth, z - reach / 2), np.searchsorted(depth, z + reach / 2, "right")) for z in depth
    ]
    return np.stack(
        [
            np.minimum(clearance[a : k + 1].max(axis=0), clearance[k:b].max(axis=0))
            for k, (a, b) in enumerate(sides)
        ]
    )


def _cover(section: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The share of each slice's cross-section that holds soil, as a share of the usual one."""
    cover = ((present > 0.5) & section).sum(axis=(1, 2)) / np.maximum(section.sum(axis=(1, 2)), 1)
    return cover / max(np.median(cover[cover >= 0.5 * cover.max()]), 1e-6)


def _within_wall(regions: np.ndarray, known: np.ndarray, bare: np.ndarray) -> np.ndarray:
    """The distance in cells inside the wall's inner face.

    A wall is equally thick everywhere. So where soil of the same grey hides that face, it is known from the
    rest of the slice, or from the `bare` slices past the soil's ends.
    """

    def measure(k: int) -> tuple[np.ndarray, float]:
        air = ndimage.label(ndimage.minimum_filter((regions[k, AIR] > 0.5) | ~known[k], _OPEN))[0]
        outside = np.isin(air, [air[0], air[-1], air[:, 0], air[:, -1]]) & (air > 0)
        if not outside.any():
            return np.full(air.shape, np.inf), 0
        tube = ~ndimage.maximum_filter(outside, _OPEN)
        depth = ndimage.distance_transform_edt(tube | (_hulls(tube) > _ROUGH))
        rings = np.ceil(depth).astype(np.intp).ravel()
        wall = (np.bincount(rings, regions[k, CONTAINER].ravel()) / np.maximum(np.bincount(rings), 1))[1:]
        # The first ring is blurred with the air.
        return depth - 0.5, wall[: 1 + np.append(wall[1:] < 0.2, True).argmax()].sum()

    depths, thickness = map(np.array, zip(*threads.map(measure, range(len(known))), strict=True))
    # A cap is thicker than the wall, so the thinner of the bare slices count.
    plain = np.quantile(thickness[bare], 0.25) if bare.any() else 0
    return (depths - max(np.median(thickness), plain)).astype(np.float32)


def _solid(grey: np.ndarray, soil: np.ndarray, air: np.ndarray) -> np.ndarray:
    """Where the grey is nearer to the usual one of the `soil` than to that of the `air`, if both are seen."""
    if not (soil.any() and air.any()):
        return np.ones(grey.shape, bool)
    half = (np.median(grey[soil]) + np.median(grey[air])) / 2
    return ndimage.uniform_filter(np.nan_to_num(grey, nan=half), (1, 3, 3)) >= half


def _below_surfaces(section: np.ndarray, present: np.ndarray, solid: np.ndarray, kind: str) -> np.ndarray:
    """The probability of lying between the soil's two surfaces, in slices whose cross-`section` is known.

    In a lone slice, a wide pore looks like a hollow of the surface. So only an end of the scan that is
    much barer than the rest has a surface, and that reaches no further than the first full slice.
    The soil starts where it is `solid`, and not in the blur before that.
    """
    covers, below = _cover(section, present), np.ones_like(present)
    solids = _cover(np.broadcast_to(section.any(axis=0), section.shape), solid & section)
    reach = 2 * round(_SHAFT * np.sqrt(section.sum(axis=(1, 2)).max() / np.pi)) + 1
    for way in (1, -1):
        cover = covers[::way]
        if cover[0] < _BARE[kind]:
            full = int(((cover >= _COVERED) & (np.diff(cover, append=0) < _LEVEL)).argmax())
            full += int((np.diff(solids[::way][full:], append=0) < _FILLING).argmax())
            found = np.where(section & solid, present, 0)[::way][:full]
            found[: 1 + np.flatnonzero(cover[:full] < _EMPTY[kind]).max(initial=-1)] = 0
            below[::way][:full] = ndimage.grey_closing(np.maximum.accumulate(found), (1, reach, reach))
    return below


def _air(grey: np.ndarray, around: np.ndarray) -> float:
    """The grey round the soil. Without noise it is padding or clipped, and tells nothing of air."""
    if around.sum() < _AIR_CELLS:
        return np.nan
    least = _NOISELESS * (np.nanmax(grey) - np.median(grey[around]))
    constant = around & (ndimage.morphological_gradient(np.nan_to_num(grey), 3) <= least)
    # Nothing is darker than clipped air. Padding with the grey of air lies within the air's noise.
    if constant.any() and (grey[around] < grey[constant].min() - least).sum() >= _AIR_CELLS:
        around = around & ~constant
    low, middle, high = np.quantile(grey[around], [0.25, 0.5, 0.75])
    return middle if high - low > least else np.nan


def _is_interior(grey: np.ndarray, areas: np.ndarray, kinds: np.ndarray) -> bool:
    """The network is sure of a sample from every side. Of an odd crop, it is not."""
    from soilct.unet.survey_network import read_every_way

    if special.softmax(kinds)[0] >= _INTERIOR:
        return True
    full = np.flatnonzero(areas >= areas.max() / 2)
    some = grey[np.unique(full[(len(full) * np.array([1, 3, 5])) // 6])]
    return special.softmax(read_every_way(some)[:, :3], axis=1)[:, 0].mean() >= _INTERIOR_EVERY_WAY


def find_outline(sample: Sample) -> Outline:
    lattice = Lattice.over(sample.box, SIDE)
    grey = sample.on(lattice)
    regions, present, numbers = _read(grey)
    bodies = (regions[:, SOIL] > 0.5) & ~np.isnan(grey)
    areas = bodies.sum(axis=(1, 2))
    seen, fullest = bodies.any(axis=0), ndimage.label(bodies[areas.argmax()])[0]
    across = lattice.pitch * math.sqrt(np.bincount(fullest.ravel())[1:].max(initial=0) * 4 / math.pi)
    is_interior = across < _LEAST_SAMPLE or _is_interior(grey, areas, numbers[:3])
    kind = "interior" if is_interior else KINDS[numbers[:3].argmax()]
    beyond = np.zeros((SIDE, SIDE), bool)
    if kind != "interior" and np.ptp(box := extent(seen), axis=1).max() < _SMALL * SIDE:
        half = max(_ROOM * np.ptp(box, axis=1).max(), _SMALL * SIDE / 2) / 2
        box = box.mean(axis=1, keepdims=True) + np.array([-half, half])
        lattice = Lattice.over(np.array(lattice.origin)[:, None] + lattice.pitch * (box - 0.5) + 0.5, SIDE)
        grey = sample.on(lattice)
        regions, present, _ = _read(grey)
        # The outermost cells stand for all that this view leaves out.
        beyond[[0, -1]] = beyond[:, [0, -1]] = True
    known = ~np.isnan(grey)
    soil = np.ones_like(present) if kind == "interior" else regions[:, SOIL] ** _DOUBT
    if kind == "column":
        # Soil fills its tube, so the pores and cracks that reach its side are part of it.
        walls = (regions[:, CONTAINER] > 0.5) & known
        hulls = threads.map(lambda k: _hulls((soil[k] > 0.5) & known[k], walls[k]), range(len(soil)))
        soil = np.maximum(soil, (np.array(hulls) - _ROUGH).clip(0, 1))
    section = (soil > 0.5) & known
    solid = _solid(grey, section & (present > 0.5), (regions[:, AIR] > 0.9) & known)
    soil = np.minimum(soil, _below_surfaces(section, present, solid, kind))
    clearance = np.stack(threads.map(lambda k: _clearance(soil[k], known[k]), range(len(soil))))
    if kind == "column":
        bare = section.any(axis=(1, 2)) & (_cover(section, present) < _EMPTY[kind])
        clearance = np.minimum(clearance, _within_wall(regions, known, bare).clip(-_FAR))
    radius = math.sqrt(((clearance > 0) & known).sum(axis=(1, 2)).max() / math.pi)
    cells_per_slice = sample.volume.step / lattice.pitch
    found = Sampled(
        sample.z, lattice, _along_z(clearance, sample.z * cells_per_slice, _BRIDGED[kind] * radius)
    )
    margin = max(_MARGIN * radius, _LEAST_MARGIN, 0.5 / lattice.pitch)
    shifted = [found.planes(sample.z + way * _AT_AN_END * margin / cells_per_slice) for way in (-1, 1)]
    rim = np.float32(min(margin * (_AT_A_WALL if kind == "column" else 1), _FAR - 1))
    found.values = np.minimum(found.values - rim, np.minimum(*shifted))
    found.values[:, beyond] = -_FAR
    around = (regions[:, AIR] > 0.9) & known & (found.values < -2)
    air = [_air(*each) for each in zip(grey, around, strict=True)]
    # Along the ridge, since a thin wall is blurred with what lies on either side.
    ridge = np.maximum(0.9 * ndimage.maximum_filter(regions[:, CONTAINER], (1, 3, 3)), 0.5)
    wall = (regions[:, CONTAINER] > ridge) & known & (found.values < 0)
    points = reference_points(lattice, found.values > 0, around & np.isfinite(air)[:, None, None], wall)
    return Outline(kind, found, np.array(air), float(numbers[3]), None if kind == "interior" else points)
