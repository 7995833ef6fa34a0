"""Examples for learning the outline: coarse slices of whole scans, with what is soil, air and container."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from soilct.labels import AIR, CONTAINER, KINDS, SOIL
from soilct.phantom import scanner
from soilct.phantom.artefacts import Noises
from soilct.phantom.ranges import log_uniform, sometimes
from soilct.phantom.sections import Section, resampled, smooth_pattern

SIDE = 160
INVERTED = 0.1
_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) - np.float32((SIDE - 1) / 2)


class Scene(NamedTuple):
    """`grey` (n, SIDE, SIDE) is NaN where there is no data. `kind` is an index into `KINDS`.

    `regions` are those of the soil's whole cross-section, also in a slice at or past its end. Where the soil
    is really `present` is told apart from that.
    """

    grey: np.ndarray
    regions: np.ndarray
    present: np.ndarray
    kind: int
    inverted: bool


@dataclass
class _Layout:
    """Shapes as depths: each pixel's distance inside the shape. `parts` are the container's, with greys."""

    soil: np.ndarray
    parts: list[tuple[np.ndarray, float]] = field(default_factory=list)
    radius: float = SIDE / 2
    centre: tuple[float, float] = (0, 0)


def _cover(depth: np.ndarray) -> np.ndarray:
    return (depth + 0.5).clip(0, 1)


def _turned(angle: float, centre: Any = (0, 0)) -> tuple[np.ndarray, np.ndarray]:
    y, x = _Y - float(centre[0]), _X - float(centre[1])
    return y * math.cos(angle) + x * math.sin(angle), x * math.cos(angle) - y * math.sin(angle)


def _distance(rng: np.random.Generator, centre: Any, oval: float, square: bool) -> np.ndarray:
    u, v = _turned(rng.uniform(0, math.pi) * (not square or rng.random() < 0.6), centre)
    u, v = np.abs(u) * (1 + oval), np.abs(v) * (1 - oval)
    power = log_uniform(rng, 4, 16) if square else 2
    return (
        ((u / SIDE + 1e-2) ** power + (v / SIDE + 1e-2) ** power) ** (1 / power) * SIDE
        if square
        else np.hypot(u, v)
    )


def _wall_grey(rng: np.random.Generator) -> float:
    low, high = ((0.1, 0.65), (0.65, 1.25), (1.25, 4))[rng.choice(3, p=[0.5, 0.3, 0.2])]
    return rng.uniform(low, high)


def _lumps(rng: np.random.Generator, count: int, reach: float) -> np.ndarray:
    """Lobed aggregates within about `reach` of the centre."""
    depth = np.full((SIDE, SIDE), -99, np.float32)
    for _ in range(count):
        radius = reach * (rng.uniform(0.15, 0.9) if count == 1 else rng.uniform(0.1, 0.85 / count**0.5))
        centre = rng.uniform(-1, 1, 2) * max(0.75 * (reach - radius), 4)
        rough = sum(
            rng.uniform(0, size) * radius * smooth_pattern(rng, depth.shape, max(2.5, spacing * radius))
            for size, spacing in ((0.3, 0.6), (0.12, 0.25), (0.03, 0.08))
        )
        depth = np.maximum(depth, radius + rough - _distance(rng, centre, rng.uniform(0, 0.3), False))
    return depth


def _core(
    rng: np.random.Generator, centre: tuple[float, float], radius: float, walled: bool, firm: bool
) -> _Layout:
    square = rng.random() < 0.1
    distance = _distance(
        rng, centre, rng.uniform(0, 0.03) + sometimes(rng, 0.4 if square else 0.05, 0, 0.25), square
    )
    radius *= 0.85 if square else 1
    side = _turned(rng.uniform(0, 2 * math.pi), centre)[0] / radius
    gap = radius * (sometimes(rng, 0.7, 0, 0.07) + sometimes(rng, 0.15 * firm, 0, 0.25))
    gap = gap * (0.5 + rng.uniform(0, 0.8) * side).clip(0, 1)
    gap += radius * sometimes(rng, 0.4, 0, 0.03) * smooth_pattern(rng, side.shape, log_uniform(rng, 3, 25))
    layout = _Layout(radius - distance - gap.clip(0), [], radius, centre)
    if firm and rng.random() < 0.07:  # A split core.
        layout.soil = np.minimum(layout.soil, radius * (side + rng.uniform(0, 0.5)))
    for _ in range(rng.choice([1, 2, 3], p=[0.75, 0.18, 0.07]) if walled else 0):
        thickness = max(0.7, layout.radius * log_uniform(rng, 0.015, 0.22))
        layout.parts.append((thickness / 2 - np.abs(distance - radius - thickness / 2), _wall_grey(rng)))
        radius += thickness + sometimes(rng, 0.5, 0, 0.15) * layout.radius
        distance = distance + sometimes(rng, 0.3, 0, 1.5) * smooth_pattern(rng, side.shape, 20)
    return layout


def _holders(rng: np.random.Generator, layout: _Layout) -> None:
    """Foam, tape, rods and tables beside the sample. They are drawn first, so they lie behind it."""
    for _ in range(rng.choice([0, 1, 2, 3], p=[0.7, 0.15, 0.1, 0.05])):
        u, v = _turned(rng.uniform(0, 2 * math.pi), layout.centre)
        u, width, shape = u - layout.radius * rng.uniform(1.05, 1.4), log_uniform(rng, 1, 9), rng.integers(4)
        if shape == 0:
            depth, grey = width - np.hypot(u - width, v), _wall_grey(rng)
        elif shape == 1:
            bent = u - width / 2 - rng.uniform(-0.006, 0.003) * v * v
            depth, grey = (
                np.minimum(width / 2 - np.abs(bent), rng.uniform(10, 120) - np.abs(v)),
                _wall_grey(rng),
            )
        else:
            foam = smooth_pattern(rng, u.shape, log_uniform(rng, 1.5, 15)) + rng.uniform(-0.5, 2.5)
            reach = layout.radius * rng.uniform(1.05, 1.6) - np.hypot(*_turned(0, layout.centre))
            depth, grey = np.minimum(3 * foam, reach), rng.uniform(0.05, 0.35)
        layout.parts.insert(0, (depth, grey))


def _layout(rng: np.random.Generator, kind: str, firm: bool) -> _Layout:
    """Loose soil fills its tube. Only `firm` soil may stand well clear of it."""
    if kind == "interior":
        return _Layout(np.full((SIDE, SIDE), 99, np.float32))
    walled, chance = kind == "column", rng.random()
    if chance < 0.12:
        count, turn, ring = int(rng.choice([2, 2, 3, 4])), rng.uniform(0, 2 * math.pi), rng.uniform(30, 46)
        angles = turn + 2 * math.pi * np.arange(count) / count
        radius = min(ring * math.sin(math.pi / count), 86 - ring) * rng.uniform(0.65, 0.9 if walled else 0.98)
        cores = [_core(rng, (ring * math.sin(a), ring * math.cos(a)), radius, walled, firm) for a in angles]
        parts = [part for core in cores for part in core.parts]
        layout = _Layout(np.max([core.soil for core in cores], axis=0), parts, ring + radius)
    elif not walled and chance < 0.68:
        layout = _Layout(_lumps(rng, int(rng.choice([1, 1, 1, 2, 3, 4, 6])), 80), radius=70)
    else:
        radius = rng.uniform(*((52, 78), (24, 55), (76, 96))[rng.choice(3, p=[0.65, 0.17, 0.18])])
        centre = rng.normal(0, 2 + 0.2 * abs(70 - radius) + sometimes(rng, 0.1, 0, 20), 2)
        layout = _core(rng, (centre[0], centre[1]), radius, walled, firm)
        if walled and firm and chance > 0.93:  # Aggregates in a vial.
            layout.soil = np.minimum(layout.soil, _lumps(rng, int(rng.integers(1, 3)), radius))
    _holders(rng, layout)
    return layout


def _texture(rng: np.random.Generator, section: Section, zoom: float) -> np.ndarray:
    """Soil with `zoom` of the section's pixels to a pixel. Wider views are a patchwork of it."""
    grey: np.ndarray = section.grey.astype(np.float32)
    width = 1 << max(0, int(math.log2(zoom) + 0.3))
    while len(grey) > len(section.grey) // width:
        grey = (grey[::2, ::2] + grey[1::2, ::2] + grey[::2, 1::2] + grey[1::2, 1::2]) / 4
    at = np.stack(_turned(rng.uniform(0, 2 * math.pi))) * (zoom / width)
    last = len(grey) - 1
    if zoom > 1.3:
        tile = ((at // (0.7 * last)) % 8).astype(np.intp)
        at += rng.uniform(0, 2 * last, (2, 8, 8)).astype(np.float32)[:, tile[0], tile[1]]
    at += last / 2 + rng.uniform(-1, 1, (2, 1, 1)) * max(0, last / 2 - 80 * zoom)
    return ndimage.map_coordinates(grey, last - np.abs(at % (2 * last) - last), order=1)


def _field_of_view(rng: np.random.Generator, kind: str) -> np.ndarray:
    """Where there is data. A survey crops to it, and centres it on a square."""
    chance, half = rng.random(), SIDE / 2
    if rng.random() < (0.5 if kind == "interior" else 0.25):
        return np.hypot(_Y, _X) < half * (1 + sometimes(rng, 0.2, 0, 0.15))
    if chance < 0.08:
        angle = rng.uniform(0, math.pi / 4)
        reach = half if rng.random() < 0.6 else half / (math.sin(angle) + math.cos(angle))
        return np.abs(_turned(angle)).max(axis=0) < reach
    if chance < 0.12:
        return smooth_pattern(rng, _Y.shape, 60) + 1.2 > np.hypot(_Y, _X) / half
    if chance < 0.35:
        return np.abs((_Y, _X)[rng.integers(2)]) < half * rng.uniform(0.12 if kind == "interior" else 0.6, 1)
    return np.ones(_Y.shape, bool)


class _Ground:
    """Soil that fills the frame. It may be a patchwork of two fabrics, and hold wide air spaces."""

    def __init__(self, rng: np.random.Generator, sections: Sequence[Section], kind: str) -> None:
        # Nothing but a tube holds loose soil together.
        loosest = rng.uniform(0.2, 0.45) if kind == "no wall" else 1
        loosest = 0.015 if rng.random() < (0.25 if kind == "interior" else 0.15) else loosest
        picks = (sections[index] for index in rng.integers(len(sections), size=200))
        fitting = (pick for pick in picks if pick.porosity <= loosest)
        self.section, self.other = next(fitting, sections[0]), next(fitting, sections[0])
        finest = 0.15 if kind == "interior" else 0.55
        self.zoom = log_uniform(rng, finest, 3) if rng.random() < 0.62 else rng.uniform(3, 12)
        self.rng, self.firm = rng, self.section.porosity < 0.25
        # Some tight samples have no grain at all, and differ from a lid only by their grey.
        self.plain = loosest < 0.1 and rng.random() < 0.4
        self.patches = sometimes(rng, 0.5, 0, 0.16) * rng.random()
        self.mixed, self.other_grey = (
            rng.random() < (0.45 if kind == "interior" else 0.25),
            rng.uniform(0.6, 1.2),
        )
        self.faint = log_uniform(rng, 0.15, 1) if kind == "interior" and rng.random() < 0.35 else 1
        self.shells = rng.integers(1, 7) if rng.random() < (0.3 if kind == "interior" else 0.08) else 0
        self.disturbed = sometimes(rng, 0.25 * (kind == "column"), 1, 9)
        self.voids = sometimes(rng, 0.3 * (kind != "no wall" and not self.firm), 0.2, 1.4)

    def slice(self, layout: _Layout) -> np.ndarray:
        rng, shape = self.rng, _Y.shape
        soil = _texture(rng, self.section, self.zoom)
        if self.plain:
            mottle = smooth_pattern(rng, shape, 4 / min(self.zoom, 1))
            return 1 + self.faint * ((soil - 1.3).clip(0) + np.float32(0.03) * mottle)
        if self.mixed or self.disturbed:
            pattern = smooth_pattern(rng, shape, log_uniform(rng, 8, 50)) + 0.2 * smooth_pattern(
                rng, shape, 3
            )
            depth = 8 * (pattern - rng.uniform(0, 1.2) if rng.random() < 0.7 else 0.15 - np.abs(pattern))
            if self.disturbed:
                depth = self.disturbed * (1 + 0.7 * pattern) - layout.soil
            grey = max(self.other_grey, 0.8) if self.disturbed else self.other_grey
            soil += _cover(depth) * (grey * _texture(rng, self.other, self.zoom * rng.uniform(1, 3)) - soil)
        for _ in range(self.shells):
            # Concretions, fossils and burrows, with a lining or a gap round them.
            depth = rng.uniform(6, 35) - _distance(
                rng, rng.uniform(-70, 70, 2), rng.uniform(0, 0.4), rng.random() < 0.2
            )
            soil *= 1 + rng.uniform(-0.5, 0.2) * _cover(depth)
            soil *= 1 + rng.uniform(-0.9, 0.3) * _cover(rng.uniform(0.3, 2) - np.abs(depth))
        if self.voids:
            pattern = smooth_pattern(rng, shape, log_uniform(rng, 12, 50)) + 0.4 * smooth_pattern(
                rng, shape, 4
            )
            soil *= _cover(6 * (self.voids - pattern + soil.clip(0, 1) / 2))
        soil *= 1 + self.patches * smooth_pattern(rng, shape, log_uniform(rng, 6, 40))
        return 1 + self.faint * (soil - 1)


class _Scanner:
    """What a scanner adds to every slice of one scan."""

    def __init__(
        self, rng: np.random.Generator, noises: Noises, layout: _Layout, zoom: float, ringed: bool
    ) -> None:
        self.rng, (sigma, self.noise) = rng, noises[int(rng.integers(len(noises)))]
        self.level = (0.005 + 0.4 * rng.random() ** 1.6) / max(1, 1.3 * sigma) / max(1, zoom)
        self.grain = zoom if zoom < 1 and rng.random() < 0.6 else 1
        radius = np.hypot(*_turned(0, rng.normal(0, 2 + sometimes(rng, 0.25, 0, 40), 2)))
        outwards = np.minimum(radius / layout.radius, 1.15) ** rng.choice([2, 2, 4, 8])
        self.gain = 1 + (rng.uniform(-0.05, 0.25) + sometimes(rng, 0.2, -0.4, 0.3)) * (outwards - 0.5)
        self.haze = sometimes(rng, 0.4, -0.15, 0.3) * outwards
        self.haze += sometimes(rng, 0.4, 0, 0.05) * smooth_pattern(rng, _Y.shape, 50)
        self.haze += sometimes(rng, 0.3, 0, 0.35) * (layout.soil / 6 + 0.5).clip(0, 1)
        key = (int(rng.integers(2**32)),)
        self.rings = (
            (rng.random() < 0.4)
            * log_uniform(rng, 0.005, 0.1)
            * scanner.rings(key, radius / log_uniform(rng, 0.7, 8))
        )
        for _ in range(rng.integers(1, 4) * ringed):
            # Where a detector's modules meet, a broad ring or a step.
            across = (radius - rng.uniform(10, 78)) / log_uniform(rng, 0.7, 5)
            shape = np.exp(-np.minimum(across**2, 30)) if rng.random() < 0.6 else np.tanh(across) / 2
            self.rings += rng.uniform(-0.18, 0.1) * shape
        # A sample that is wider than the field of view leaves a dome or a bowl, and a bright or dark rim.
        edge = np.hypot(_Y, _X) / (SIDE / 2)
        self.rings += sometimes(rng, 0.7 if ringed else 0.1, -0.35, 0.2) * np.minimum(
            edge, 1.2
        ) ** rng.uniform(1, 3)
        self.rings += sometimes(rng, 0.3, -0.3, 0.3) * np.minimum(edge, 1) ** log_uniform(rng, 8, 60)
        self.fringes, self.scatter = sometimes(rng, 0.2, 0.2, 2) / max(1, zoom), sometimes(rng, 0.3, 0, 0.3)

    def image(self, grey: np.ndarray, blur: float) -> np.ndarray:
        grey = scanner.add_fringes(grey[None], self.fringes - self.scatter, 1 + blur + 10 * self.scatter)[0]
        grey = (grey + self.haze * (1 - grey).clip(0, 1)) * self.gain + self.rings
        at = (self.rng.integers(200) + self.grain * np.arange(SIDE) for _ in range(2))
        return grey + self.level * resampled(self.noise[self.rng.integers(len(self.noise))], *at)


def draw_scene(rng: np.random.Generator, sections: Sequence[Section], noises: Noises, count: int) -> Scene:
    """`count` slices of one scan. The first lies within the soil. The others may lie at or past an end."""
    kind = KINDS[rng.choice(3, p=[0.42, 0.36, 0.22])]
    ground = _Ground(rng, sections, kind)
    layout, known = _layout(rng, kind, ground.firm), _field_of_view(rng, kind)
    # Rings show most, and look most like a wall, where tight rock fills the field of view.
    ringed = rng.random() < (
        0.6 if kind == "interior" and (ground.section.porosity < 0.03 or ground.faint < 1) else 0.2
    )
    machine, blur = (
        _Scanner(rng, noises, layout, ground.zoom, ringed),
        ground.section.blur / ground.zoom * (ground.zoom < 2),
    )
    machine.level *= ground.faint
    container, walls = np.zeros(_Y.shape, np.float32), np.zeros(_Y.shape, np.float32)
    for depth, shade in layout.parts:
        share = _cover(depth)
        container, walls = container + (shade - container) * share, np.maximum(walls, share)
    images, regions, present = [], [], []
    for index in range(count):
        place = rng.choice(4, p=[0.5, 0.25, 0.15, 0.1]) if index else 0
        if index and kind == "interior" and rng.random() < 0.5:
            place, ground.section = 0, sections[int(rng.integers(len(sections)))]
        inside, behind, wall = _cover(layout.soil), container, walls
        if place == 1:
            # The surface cuts the slice at a shallow angle, so its edge is soft.
            height = smooth_pattern(rng, _Y.shape, log_uniform(rng, 8, 60)) + rng.uniform(-1.5, 1.5)
            height += rng.uniform(0, 0.4) * smooth_pattern(rng, _Y.shape, 5)
            inside = inside * (0.5 + 0.5 * np.tanh(height * log_uniform(rng, 0.7, 8)))
        elif place > 1:
            inside = np.zeros_like(inside)
        if place == 3:
            lid = _cover(layout.soil + rng.uniform(0, 8))
            shade = (
                _wall_grey(rng)
                if not ground.plain
                else rng.choice(np.array([rng.uniform(0.1, 0.7), rng.uniform(1.4, 4)]))
            )
            behind, wall = container + (shade - container) * lid, np.maximum(walls, lid)
        plain, share = scanner.blur(np.stack([behind * (1 - inside) + inside, inside]), blur, 0)
        grey = machine.image(plain + (ground.slice(layout) - 1) * share, blur)
        seam = sometimes(rng, 0.25 * (index > 0 and not ground.plain), -0.3, 0.3)
        images.append(grey * rng.uniform(0.92, 1.08) + seam)
        present.append(inside > 0.5)
        # With no wall to go by, the cross-section is what the slice shows.
        section, wall = (present[-1], wall) if kind == "no wall" else (layout.soil > 0, walls)
        regions.append(np.where(section, SOIL, np.where(wall > 0.5, CONTAINER, AIR)))
    grey, truth = np.array(images, np.float32), np.array(regions, np.uint8)
    floor = 0.12 - rng.exponential(0.12) if rng.random() < 0.3 else -np.inf
    grey = grey.clip(floor, 1.15 + rng.exponential(0.5) if rng.random() < 0.35 else None)
    if kind != "interior" and rng.random() < 0.07:
        # The surroundings were masked out, or clipped to one value, and so count as padding.
        known = known & (np.maximum(layout.soil, 9 * walls - 4.5) > -rng.uniform(0, 4))
    elif floor > -1 and rng.random() < 0.25 and not known[::8, ::8].all():
        # Padding with the value of clipped air may pass for it.
        grey[:, ~known], truth[:, ~known], known = floor, AIR, known | True
        kind = "no wall" if kind == "interior" else kind
    elif (specks := sometimes(rng, 0.3 * (floor > 0), 0, 1.5)) and kind != "interior":
        known = known & ((layout.soil > -2) | (walls > 0) | (smooth_pattern(rng, _Y.shape, 6) > specks))
    grey[:, ~known] = np.nan
    kind = "interior" if ((truth[0] == SOIL) | ~known).all() else kind
    inverted = bool(rng.random() < INVERTED)
    return Scene(-grey if inverted else grey, truth, np.array(present), KINDS.index(kind), inverted)
