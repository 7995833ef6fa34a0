"""Rock and cement: controls with no organic matter."""

import numpy as np
from scipy import ndimage

from soilct.labels import DENSE, MATRIX, PORE
from soilct.phantom import bodies
from soilct.phantom.fields import Shape, packing, rough_field

_LIMESTONE = 0.45


def rock(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Attenuation (air 0, matrix 1) and phases of cemented grains. Contacts and clay are dark matrix."""
    seed = int(rng.integers(2**32))

    def field(index: int, spacing: float, detail: float = 0.5) -> np.ndarray:
        return rough_field((seed, index), spacing, detail, 0, shape)

    sites, grain = rng.random((11, 11, 11, 4)), rng.uniform(26, 75)
    openness, kind, contact = packing(sites, grain, rng.uniform(0.3, 1.6), 0, shape)
    openness += openness.std() * (rng.uniform(0.3, 0.8) * field(0, grain / 3, rng.uniform(0.2, 0.5)))
    void = openness > np.quantile(openness[:, ::3, ::3], 1 - rng.uniform(0.07, 0.26))
    if rng.random() < 0.3:  # Vugs, where whole grains have dissolved.
        void |= field(5, rng.uniform(20, 45), 0.25) > rng.uniform(0.6, 1.4)
    # Most grains are quartz. Some are brighter, a few are dense, and some have weathered to clay.
    dense, weathered = kind > 1 - rng.uniform(0, 0.04), kind < rng.uniform(0, 0.16)
    grey = np.where(dense, rng.uniform(1.7, 3), 1 + 2.2 * (kind - 0.82).clip(0) * rng.random()).astype(
        np.float32
    )
    width = (field(1, rng.uniform(4, 12)) - rng.uniform(0, 0.8)).clip(0, 1.1)
    grey *= 1 - np.float32(rng.uniform(0.5, 0.95)) * (1.2 * width - contact + 0.3).clip(0, 1) * (width > 0)
    patches = field(2, rng.uniform(6, 16))
    speckle = np.float32(rng.uniform(0.1, 0.36)) * field(3, rng.uniform(1, 2.2), 0.6)
    clay = (np.float32(rng.uniform(0.55, 0.85)) + np.float32(0.16) * field(4, 7) + speckle).clip(0, 1.3)
    grey = np.where(weathered | ((patches > 0.9) & (contact < 5) & ~dense), clay, grey)
    filled = void & (patches > rng.uniform(0.5, 1.6))
    grey[filled] = np.float32(0.8) * clay[filled]
    void &= ~filled
    grey[void] = 0
    # A slit too narrow to resolve is a grain contact.
    resolved = ndimage.maximum_filter(ndimage.minimum_filter(void, (1, 3, 3)), (1, 5, 5)) & void
    labels = np.where(resolved, PORE, np.where(dense & (grey > 1.5), DENSE, MATRIX))
    labels = labels.astype(np.uint8)
    if rng.random() < _LIMESTONE:
        _dissolve(rng, grey, labels)
    return grey, labels


def _dissolve(rng: np.random.Generator, grey: np.ndarray, labels: np.ndarray) -> None:
    """Make limestone of it: patches of fine pores, and microporous grains."""
    seed, shape = int(rng.integers(2**32)), grey.shape
    fine = rough_field((seed, 0), rng.uniform(2, 6), 0.5, 0, shape)
    void = fine + np.float32(0.6) * rough_field((seed, 1), 30, 0, 0, shape) > rng.uniform(1, 2.2)
    grey[void], labels[void] = 0, PORE
    grains = bodies.scatter((seed, 2), bodies.ooids, rng.uniform(12, 50), rng.uniform(0.05, 0.35), 0, shape)
    bodies.paint(grains, rng.standard_normal((32, 32, 32), np.float32), 0, grey, labels)


def cement(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """A plain matrix with round voids, as in mortar and vesicular crusts."""
    seed = int(rng.integers(2**32))
    grey = 1 + np.float32(rng.uniform(0, 0.07)) * rough_field((seed, 0), rng.uniform(1, 6), 0.6, 0, shape)
    labels, table = np.full(shape, MATRIX, np.uint8), rng.standard_normal((32, 32, 32), np.float32)
    populations = [
        (bodies.nodules, (2, 5), 0.02),
        (bodies.filled_bubbles, (2, 9), 0.25),
        (bodies.bubbles, (1.8, 5), 0.15),
        (bodies.bubbles, (4, 14), 0.2),
    ]
    for index, (maker, radii, most) in enumerate(populations, 1):
        found = bodies.scatter(
            (seed, index), maker, rng.uniform(*radii), most * rng.random() ** 1.5, 0, shape
        )
        bodies.paint(found, table, 0, grey, labels)
    return grey, labels
