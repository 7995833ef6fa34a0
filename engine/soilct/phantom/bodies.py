"""Roots, biopores, fragments, stones and nodules: all are bent, rough, layered ellipsoids."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from soilct.labels import DENSE, MATRIX, ORGANIC, PORE
from soilct_kernels.cpu.compiling import loose_loop

# Radii are shares of the body's own: a core within `core_end`, a skin beyond `skin_start`, and air from
# the surface out to `gap_end`. Greys are on the scale of air 0 and matrix 1.
BODY = np.dtype(
    [
        ("centre", "f8", 3),
        ("axes", "f8", (3, 3)),
        ("radii", "f8", 3),
        ("facets", "f8", (8, 3)),
        ("label", "u1"),
        *((name, "f8") for name in ("bend", "waves", "rough", "grey", "core_end", "core_grey")),
        *((name, "f8") for name in ("skin_start", "skin_grey", "gap_end", "texture", "cell", "streak")),
    ],
    align=True,
)
Range = tuple[float, float]
Maker = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def _bodies(
    rng: np.random.Generator, radius: np.ndarray, label: int, length: Range, flat: Range
) -> np.ndarray:
    count = len(radius)
    bodies = np.zeros(count, BODY)
    bodies["axes"] = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    stretch = [rng.uniform(*length, count), np.ones(count), rng.uniform(*flat, count)]
    bodies["radii"] = np.maximum(radius[:, None] * np.stack(stretch, axis=1), 0.9)
    bodies["label"], bodies["skin_start"], bodies["gap_end"] = label, 1, 1
    bodies["cell"], bodies["streak"] = rng.uniform(1.5, 4.5, count), 1
    return bodies


def _draw(rng: np.random.Generator, bodies: np.ndarray, chance: float = 1, **ranges: Range) -> None:
    """Give each body, with that chance, fields drawn from their ranges."""
    chosen = rng.random(len(bodies)) < chance
    for name, limits in ranges.items():
        bodies[name][chosen] = rng.uniform(*limits, chosen.sum())


def _facet(rng: np.random.Generator, bodies: np.ndarray, chance: float) -> None:
    normals = rng.normal(size=bodies["facets"].shape)
    normals *= rng.uniform(1.1, 1.7, (len(bodies), 8, 1)) / np.linalg.norm(normals, axis=2, keepdims=True)
    bodies["facets"] = normals * (rng.random((len(bodies), 1, 1)) < chance)


def roots(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    bodies = _bodies(rng, radius, ORGANIC, (5, 12), (0.75, 1))
    _draw(rng, bodies, bend=(0, 1), waves=(2, 7), rough=(0, 0.05), grey=(0.25, 0.58), texture=(0, 0.07))
    _draw(rng, bodies, streak=(3, 12))
    _draw(rng, bodies, 0.4, core_end=(0.2, 0.5), core_grey=(0.3, 0.65))
    _draw(rng, bodies, 0.25, gap_end=(1.1, 1.5))
    # Thick roots often have an airy cortex between a denser stele and skin.
    airy = (radius > 7) & (rng.random(len(bodies)) < 0.6)
    thick = bodies[airy]
    _draw(
        rng, thick, grey=(0.05, 0.28), texture=(0.025, 0.12), skin_start=(0.55, 0.92), skin_grey=(0.18, 0.55)
    )
    _draw(rng, thick, 0.9, core_end=(0.2, 0.45), core_grey=(0.22, 0.6))
    thick["gap_end"][rng.random(len(thick)) < 0.6] = 1
    bodies[airy] = thick
    return bodies


def fragments(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    bodies = _bodies(rng, radius, ORGANIC, (1, 3), (0.4, 1))
    _draw(rng, bodies, grey=(0.25, 0.6))
    _draw(rng, bodies, 0.6, bend=(0, 0.5), waves=(1, 4), rough=(0, 0.2))
    _draw(rng, bodies, 0.7, texture=(0.02, 0.15), streak=(1, 6))
    _draw(rng, bodies, 0.2, gap_end=(1.1, 1.5))
    _facet(rng, bodies, 0.4)
    return bodies


def biopores(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    bodies = _bodies(rng, radius, PORE, (4, 12), (0.7, 1))
    _draw(rng, bodies, bend=(0, 1.2), waves=(2, 7))
    _draw(rng, bodies, 0.7, rough=(0, 0.2))
    return bodies


def vughs(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    bodies = _bodies(rng, radius, PORE, (1, 2.5), (0.4, 1))
    _draw(rng, bodies, 0.7, bend=(0, 0.6), waves=(1, 5), rough=(0.05, 0.3))
    _facet(rng, bodies, 0.4)
    return bodies


def bubbles(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    """Vesicles. Near its pole, one is a disc with the grey of organic matter."""
    return _bodies(rng, radius, PORE, (1, 1.15), (0.9, 1))


def filled_bubbles(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    """Voids that hold water or loose precipitate. Only their shape tells them from organic matter."""
    bodies = bubbles(rng, radius)
    _draw(rng, bodies, grey=(0.1, 0.8), texture=(0, 0.06))
    _draw(rng, bodies, 0.3, core_end=(0.3, 0.7), core_grey=(0.1, 0.8))
    bodies["core_grey"] = np.where(bodies["grey"] < 0.5, bodies["core_grey"].clip(0, 0.45), bodies["grey"])
    bodies["label"] = np.where(bodies["grey"] < 0.5, PORE, MATRIX)
    return bodies


def ooids(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    """Grains and fossils of limestone, whose pores are too fine to resolve, often in a denser shell."""
    bodies = _bodies(rng, radius, MATRIX, (1, 2.5), (0.6, 1))
    _draw(rng, bodies, grey=(0.3, 0.9), rough=(0, 0.06), texture=(0.01, 0.2), cell=(1, 2.5))
    _draw(rng, bodies, 0.6, skin_start=(0.75, 0.93), skin_grey=(0.6, 1.1))
    _draw(rng, bodies, 0.4, core_end=(0.3, 0.7), core_grey=(0.4, 1.05))
    _draw(rng, bodies, 0.4, gap_end=(1.04, 1.2))
    return bodies


def stones(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    """Quartz and feldspar: as dense as the matrix or a little denser, and part of it."""
    bodies = _bodies(rng, radius, MATRIX, (1, 1.8), (0.6, 1))
    _draw(rng, bodies, grey=(0.92, 1.28), rough=(0, 0.07))
    _draw(rng, bodies, 0.15, gap_end=(1.05, 1.25))
    _facet(rng, bodies, 0.8)
    return bodies


def clods(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    """Aggregates that lie among finer crumbs: rough, speckled, and often with air round them."""
    bodies = _bodies(rng, radius, MATRIX, (1, 1.7), (0.6, 1))
    _draw(rng, bodies, grey=(0.9, 1.1), rough=(0.02, 0.14), texture=(0.02, 0.18), cell=(1.2, 3))
    _draw(rng, bodies, 0.5, gap_end=(1.04, 1.2))
    _facet(rng, bodies, 0.6)
    return bodies


def nodules(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    bodies = _bodies(rng, radius, DENSE, (1, 1.6), (0.7, 1))
    bodies["grey"] = 1.45 + rng.exponential(0.45, len(bodies))
    _draw(rng, bodies, 0.6, rough=(0, 0.15), texture=(0, 0.15))
    _draw(rng, bodies, 0.25, core_end=(0.4, 0.8), core_grey=(1.25, 1.8))
    _facet(rng, bodies, 0.4)
    return bodies


def scatter(
    key: tuple[int, ...], maker: Maker, radius: float, share: float, z0: int, shape: tuple
) -> np.ndarray:
    """The bodies that may reach a slab, when bodies of about `radius` fill `share` of all space."""
    if share <= 0:
        return np.zeros(0, BODY)

    def make(rng: np.random.Generator, count: int) -> np.ndarray:
        return maker(rng, radius * np.exp(rng.uniform(-0.8, 0.45, count)))

    typical = make(np.random.default_rng(key), 64)
    faceted = np.where(typical["facets"].any(axis=(1, 2)), 0.65, 1)
    volume = 4.19 * (typical["radii"].prod(axis=1) * faceted).mean()
    reach = 2 * typical["radii"].max()
    height, width = shape[1] + 2 * reach, shape[2] + 2 * reach
    found = []
    for layer in range(math.floor(z0 / reach) - 1, math.floor((z0 + shape[0]) / reach) + 2):
        rng = np.random.default_rng([*key, layer % 2**32, 1])
        count = rng.poisson(-math.log1p(-share) * reach * height * width / volume)
        if count:
            bodies = make(rng, count)
            bodies["centre"] = rng.random((count, 3)) * (reach, height, width) + (
                layer * reach,
                -reach,
                -reach,
            )
            found.append(bodies)
    return np.concatenate(found) if found else np.zeros(0, BODY)


@loose_loop
def _texture(table: np.ndarray, u: float, v: float, w: float) -> float:
    """Trilinear look-up in a periodic 32³ table of noise."""
    total = 0.0
    i, j, k = math.floor(u), math.floor(v), math.floor(w)
    for corner in range(8):
        a, b, c = i + (corner >> 2), j + (corner >> 1 & 1), k + (corner & 1)
        total += table[a & 31, b & 31, c & 31] * (1 - abs(u - a)) * (1 - abs(v - b)) * (1 - abs(w - c))
    return 1.8 * total


@loose_loop
def paint(bodies: np.ndarray, table: np.ndarray, z0: int, grey: np.ndarray, labels: np.ndarray) -> None:
    """Draw `bodies` in order into the slab that starts at slice `z0`."""
    for body in bodies:
        axes, radii, centre = body["axes"], body["radii"], body["centre"]
        outer = body["gap_end"] * (1 + 2 * body["rough"])
        bounds = (outer * radii[0], (outer + body["bend"]) * radii[1], outer * radii[2])
        extent = np.sqrt((axes[0] * bounds[0]) ** 2 + (axes[1] * bounds[1]) ** 2 + (axes[2] * bounds[2]) ** 2)
        extent *= 1.2
        shift, cell, lump = (centre[1] * 7.3) % 32, body["cell"], max(1.5, 0.5 * radii[1])
        for z in range(
            max(z0, int(centre[0] - extent[0])), min(z0 + len(grey), int(centre[0] + extent[0]) + 2)
        ):
            for y in range(
                max(0, int(centre[1] - extent[1])), min(grey.shape[1], int(centre[1] + extent[1]) + 2)
            ):
                dz, dy = z - centre[0], y - centre[1]
                left, right = int(centre[2] - extent[2]), int(centre[2] + extent[2]) + 2
                for x in range(max(0, left), min(grey.shape[2], right)):
                    dx = x - centre[2]
                    u = axes[0, 0] * dz + axes[0, 1] * dy + axes[0, 2] * dx
                    v = axes[1, 0] * dz + axes[1, 1] * dy + axes[1, 2] * dx
                    w = axes[2, 0] * dz + axes[2, 1] * dy + axes[2, 2] * dx
                    if abs(u) > bounds[0] or abs(v) > bounds[1] or abs(w) > bounds[2]:
                        continue
                    a, c = u / radii[0], w / radii[2]
                    b = v / radii[1] - body["bend"] * math.sin(body["waves"] * a + shift)
                    r = math.sqrt(a * a + b * b + c * c)
                    if r > outer:
                        continue
                    for facet in body["facets"]:
                        r = max(r, facet[0] * a + facet[1] * b + facet[2] * c)
                    if body["rough"] > 0:
                        bump = _texture(table, u / lump + shift, v / lump, w / lump)
                        bump += 0.5 * _texture(table, 2.7 * u / lump, 2.7 * v / lump + shift, 2.7 * w / lump)
                        r /= 1 + body["rough"] * min(2.0, max(-2.0, bump))
                    if r > 1:
                        # The body rests against one side of its cavity.
                        if r < 1 + (body["gap_end"] - 1) * min(1.0, 0.6 + 0.8 * c):
                            grey[z - z0, y, x], labels[z - z0, y, x] = 0, PORE
                        continue
                    value = body["core_grey"] if r < body["core_end"] else body["grey"]
                    if r > body["skin_start"]:
                        value += (body["skin_grey"] - value) * min(
                            1.0, 2 * (r - body["skin_start"]) / (1 - body["skin_start"])
                        )
                    if body["texture"] > 0:
                        along = u / (cell * body["streak"]) + shift
                        value += body["texture"] * _texture(table, along, b * radii[1] / cell, w / cell)
                    grey[z - z0, y, x], labels[z - z0, y, x] = max(0.0, value), body["label"]
