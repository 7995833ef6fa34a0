"""The loops of `soilct_kernels.tubes`. Points are (z, y, x) in voxels of the finest side."""

import math
from typing import Any

import numpy as np

from soilct_kernels.cpu.bits import ONE, trailing_zeros
from soilct_kernels.cpu.compiling import helper, loop

REACH, LEVELS_PER_VOXEL = 192, 64
# The least radius, and that up to which every second voxel along each axis is a seed.
_THINNEST, _SEEDED = 1.5, 1.8
# Stations each way from a seed, those of them that are painted, and the most open ones in a row.
_STATIONS, _PAINTED, _GAP = 12, 3, 3
# A ray that runs for this many radii is open. A closed section has at most so many of those.
_RAYS, _OPEN, _MOST_OPEN = 12, 1.5, 2
# A tube has this many closed sections, less so many for each end that the image cuts off.
_LEAST_CLOSED, _CUT = 11, 4
# Less for an end that leaves the image at a slant, and so has at least so many rays of its last section cut.
_SLANTED, _LEAVING = 2, 4
# Its least share of closed sections, how much their radii may vary, and how straight its least length is.
_CLOSED_SHARE, _VARIATION, _STRAIGHT = 0.65, 0.16, 0.8
_STEP = 0.5

_ANGLES = np.arange(_RAYS) * 2 * np.pi / _RAYS
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)
# Directions spread over a hemisphere.
_UP, _ROUND = (np.arange(32) + 0.5) / 32, np.arange(32) * np.pi * (3 - 5**0.5)
_AXES = np.stack([_UP, np.sqrt(1 - _UP**2) * np.sin(_ROUND), np.sqrt(1 - _UP**2) * np.cos(_ROUND)], axis=1)

Point = tuple[float, float, float]
# The planes, their first slice, the width, the first and last slice in reach, and 1 / the voxel's sides.
Mask = tuple[np.ndarray, int, int, int, int, Point]


@helper
def _moved(point: Point, way: Point, length: float) -> Point:
    return point[0] + length * way[0], point[1] + length * way[1], point[2] + length * way[2]


@helper
def _dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _unit(way: Point) -> Point:
    return _moved((0.0, 0.0, 0.0), way, 1 / math.sqrt(_dot(way, way) + 1e-30))


@helper
def _ray(mask: Mask, point: Point, way: Point, most: float, step: float = _STEP) -> float:
    """How far the mask runs, up to `most`. It is negative if the image ends first."""
    planes, first, width, low, high, scale = mask
    at = point[0] * scale[0] + 0.5, point[1] * scale[1] + 0.5, point[2] * scale[2] + 0.5
    stride, length = (way[0] * scale[0], way[1] * scale[1], way[2] * scale[2]), 0.0
    while length < most:
        at = z, y, x = _moved(at, stride, step)
        if (z < low) | (z >= high + 1) | (y < 0) | (y >= planes.shape[1]) | (x < 0) | (x >= width):
            return -length - step / 2
        if (
            not planes[np.uint64(int(z) - first), np.uint64(int(y)), np.uint64(int(x) >> 6)]
            >> np.uint64(int(x) & 63)
            & ONE
        ):
            return length + step / 2
        length += step
    return most


@loop
def _centred(mask: Mask, point: Point, most: float) -> tuple[Point, float]:
    """The middle of the chords along the axes, and half the shortest, which is at most `most`."""
    radius = most
    for way in ((0.0, 0.0, 1.0), (0.0, 1.0, 0.0), (1.0, 0.0, 0.0)):
        ahead = abs(_ray(mask, point, way, 2 * most))
        behind = abs(_ray(mask, point, (-way[0], -way[1], -way[2]), 2 * most - ahead))
        if ahead + behind < 2 * most:
            point, radius = _moved(point, way, (ahead - behind) / 2), min(radius, (ahead + behind) / 2)
    return point, radius


@loop
def _longest(mask: Mask, point: Point, most: float, weights: np.ndarray) -> Point:
    """The main direction of the chords through a point."""
    for k in range(len(_AXES)):
        z, y, x = _AXES[k, 0], _AXES[k, 1], _AXES[k, 2]
        ahead = abs(_ray(mask, point, (z, y, x), most, most / 8))
        weights[k] = min(ahead, abs(_ray(mask, point, (-z, -y, -x), ahead, most / 8))) ** 4
    best = weights.argmax()
    way = _AXES[best, 0], _AXES[best, 1], _AXES[best, 2]
    for _ in range(3):
        total = 0.0, 0.0, 0.0
        for k in range(len(_AXES)):
            axis = _AXES[k, 0], _AXES[k, 1], _AXES[k, 2]
            total = _moved(total, axis, weights[k] * _dot(axis, way))
        way = _unit(total)
    return way


@loop
def _section(
    mask: Mask, point: Point, way: Point, radius: float, lengths: np.ndarray
) -> tuple[Point, float, float, int, int]:
    """A section across `way`: its middle, its radius by area, one that holds it, its open and its cut rays.

    An open ray counts as the `radius` that was expected, so that a junction does not pull the line aside.
    """
    u = _unit((way[1], -way[0], 0.0) if abs(way[2]) < 0.7 else (0.0, way[2], -way[1]))
    v = way[1] * u[2] - way[2] * u[1], way[2] * u[0] - way[0] * u[2], way[0] * u[1] - way[1] * u[0]
    middle, squares, longest, opened, cut, most = point, 0.0, 0.0, 0, 0, _OPEN * radius + _STEP
    for k in range(_RAYS):
        across = _moved(_moved((0.0, 0.0, 0.0), u, _COS[k]), v, _SIN[k])
        length = _ray(mask, point, across, most)
        # Where the image ends, the tube is taken to go on as expected.
        lengths[k], cut = max(-length, radius) if length < 0 else length, cut + (length < 0)
        length = radius if lengths[k] >= most else abs(length)
        middle = _moved(middle, across, 2 * length / _RAYS)
        squares += (radius if lengths[k] >= most else lengths[k]) ** 2
    for k in range(_RAYS // 2):
        most = min(most, _OPEN * (lengths[k] + lengths[k + _RAYS // 2]) / 2 + _STEP)
    for k in range(_RAYS):
        opened, longest = opened + (lengths[k] >= most), max(longest, lengths[k] * (lengths[k] < most))
    # A section that is both cut and open may be a crack's.
    own, opened = math.sqrt(squares / _RAYS), _RAYS if cut > _RAYS // 2 or (cut and opened) else opened
    return middle, own, min(longest, 1.05 * radius if opened else 1.3 * own), opened, cut


@loop
def _follow(
    mask: Mask, point: Point, way: Point, radius: float, stations: np.ndarray, scratch: np.ndarray
) -> tuple[int, int]:
    """Fill rows of (point, reach, radius or 0 if open). Return how many count, and how many a cut excuses."""
    count, leaves = 0, False
    for index in range(len(stations)):
        step = max(radius, 2.0)
        free = _ray(mask, point, way, step)
        if free < step:
            return count, _CUT if free < 0 and count == index else _SLANTED * leaves
        ahead = _section(mask, _moved(point, way, step), way, radius, scratch)[0]
        ahead, own, longest, opened, cut = _section(mask, ahead, way, radius, scratch)
        if own < 0.6 * radius or index - count >= _GAP:
            break
        if opened <= _MOST_OPEN:
            count, radius, leaves = index + 1, radius + 0.3 * (own - radius), cut >= _LEAVING
        point, way = ahead, _unit(_moved(way, _unit(_moved(ahead, point, -1.0)), 2.0))
        stations[index, 0], stations[index, 1], stations[index, 2] = point
        stations[index, 3], stations[index, 4] = longest, own * (opened <= _MOST_OPEN)
    return count, _SLANTED * leaves


@helper
def _apart(a: np.ndarray, b: np.ndarray) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@loop
def _tube(
    mask: Mask, point: Point, most: float, stations: np.ndarray, scratch: np.ndarray
) -> tuple[int, int]:
    """Track from a seed, if the mask is thinner there than `most`. Return the rows of a tube, or none."""
    point, radius = _centred(mask, point, most)
    if radius >= most or radius < _THINNEST / 2:
        return 0, 0
    point, radius = _centred(mask, point, 2 * radius + 1)
    way, longest, opened = _longest(mask, point, 4 * radius + 2, scratch), 0.0, 0
    # The shortest chord may cross the tube at a slant, and the first section is taken off its middle.
    point, own, _, _, _ = _section(mask, point, way, 1.25 * radius, scratch)
    point, radius, longest, opened, _ = _section(mask, point, way, own, scratch)
    if opened > _MOST_OPEN or radius**3 * mask[5][0] * mask[5][1] * mask[5][2] < _THINNEST**3:
        return 0, 0
    seed = stations[_STATIONS]
    seed[0], seed[1], seed[2] = point
    seed[3], seed[4] = longest, radius
    ahead, cut_ahead = _follow(mask, point, way, radius, stations[_STATIONS + 1 :], scratch)
    behind, cut_behind = _follow(
        mask, point, (-way[0], -way[1], -way[2]), radius, stations[_STATIONS - 1 :: -1], scratch
    )
    first, end = _STATIONS - behind, _STATIONS + ahead + 1
    closed, total, squares = 0, 0.0, 0.0
    for own in stations[first:end, 4]:
        closed, total, squares = closed + (own > 0), total + own, squares + own * own
    is_long = closed >= max(_LEAST_CLOSED - cut_ahead - cut_behind, _CLOSED_SHARE * (end - first))
    stretch = _STRAIGHT * min(end - first - 1, _LEAST_CLOSED) * max(total / closed, 2.0)
    is_long &= _apart(stations[first], stations[end - 1]) > stretch
    return (first, end) if is_long and squares * closed < (1 + _VARIATION**2) * total**2 else (0, 0)


@helper
def _chance(z: int, y: int, x: int) -> float:
    """A number from 0 to 1 that is a voxel's own."""
    mixed = np.uint64((z << 40) + (y << 20) + x + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return (float(mixed >> np.uint64(32)) + 1) / 2**32


@loop
def track(planes: np.ndarray, first: int, width: int, start: int, stop: int, sides: Point, out: Any) -> int:
    """Return the number of segments, of which `out` holds as many as fit."""
    count, scale = 0, (1 / sides[0], 1 / sides[1], 1 / sides[2])
    stations, scratch = np.empty((2 * _STATIONS + 1, 5)), np.empty(len(_AXES))
    seeded = _SEEDED * (sides[0] * sides[1] * sides[2]) ** (1 / 3)
    for z in range(start + start % 2, stop, 2):
        mask = planes, first, width, max(z - REACH, first), min(z + REACH, first + len(planes) - 1), scale
        for y in range(0, planes.shape[1], 2):
            for index in range(planes.shape[2]):
                word = planes[z - first, y, index] & np.uint64(0x5555555555555555)
                while word:
                    x = 64 * index + trailing_zeros(word)
                    word &= word - ONE
                    # Thick tubes get as many seeds for each diameter of their length as thin ones.
                    most = min(seeded / np.cbrt(_chance(z, y, x)), REACH)
                    low, end = _tube(
                        mask, (z * sides[0], y * sides[1], x * sides[2]), most, stations, scratch
                    )
                    for k in range(max(low, _STATIONS - _PAINTED), min(end - 1, _STATIONS + _PAINTED)):
                        if count < len(out):
                            _segment(
                                stations[max(k - 2, low) : min(k + 4, end)],
                                stations[k],
                                stations[k + 1],
                                out[count],
                            )
                        count += 1
    return count


@loop
def _segment(near: np.ndarray, start: np.ndarray, stop: np.ndarray, out: Any) -> None:
    closed, squares = 0, 0.0
    for radius in near[:, 4]:
        closed, squares = closed + (radius > 0), squares + radius * radius
    for axis in range(3):
        out.start[axis], out.stop[axis] = start[axis], stop[axis]
    out.reach, out.radius = max(start[3], stop[3]) + _STEP, math.sqrt(squares / max(closed, 1))


@loop
def paint(
    segments: Any, planes: np.ndarray, first: int, sides: Point, levels: np.ndarray, counts: np.ndarray
) -> None:
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for segment in segments:
        for axis in range(3):
            ends, least = (segment.start[axis], segment.stop[axis]), first if axis == 0 else 0
            low[axis] = max(math.ceil((min(ends) - segment.reach) / sides[axis]), least)
            high[axis] = min(
                math.floor((max(ends) + segment.reach) / sides[axis]) + 1, least + levels.shape[axis]
            )
        start = float(segment.start[0]), float(segment.start[1]), float(segment.start[2])
        way = _moved((float(segment.stop[0]), float(segment.stop[1]), float(segment.stop[2])), start, -1.0)
        level, inverse = np.uint16(segment.radius * LEVELS_PER_VOXEL + 0.5), 1 / (_dot(way, way) + 1e-9)
        for z in range(low[0], high[0]):
            for y in range(low[1], high[1]):
                row, count, words = levels[z - first, y], counts[z - first, y], planes[z - first, y]
                for x in range(low[2], high[2]):
                    if words[x >> 6] >> np.uint64(x & 63) & ONE:
                        offset = _moved((z * sides[0], y * sides[1], x * sides[2]), start, -1.0)
                        aside = _moved(offset, way, -min(max(_dot(offset, way) * inverse, 0.0), 1.0))
                        if _dot(aside, aside) < segment.reach**2:
                            row[x], count[x] = row[x] + level, count[x] + 1
