"""A bounded sample of a scan: binned copies of slices spread through its depth."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import ndimage

from soilct.io.volume import Volume
from soilct_kernels import threads

SIDE = 400
SLICES = 32
# Slices added where the soil begins, and again where it ends.
END_SLICES = 14
# Fields over the volume are kept at every so many cells.
NODE_STEP = 3
# On the rough scale, plastic and organic matter lie below this grey, and mineral soil above it.
SOLID = 0.62


def bin_width(shape: tuple[int, ...]) -> int:
    """Pixels along the side of a cell."""
    return max(1, min(math.ceil(max(shape[-2:]) / SIDE), min(shape[-2:]) // 8))


def binned(image: np.ndarray, width: int) -> np.ndarray:
    """Block means of the finite values, NaN where there are none."""
    rows, columns = (side // width for side in image.shape)

    def mean(values: np.ndarray) -> np.ndarray:
        bands = values[: rows * width].reshape(rows, width, -1).sum(axis=1, dtype=np.float32)
        parts = (bands[:, i : columns * width : width] for i in range(width))
        return reduce(np.add, parts) / np.float32(width**2)

    with np.errstate(invalid="ignore", over="ignore"):
        cells = mean(image)
        if np.isfinite(cells).all():
            return cells
        finite = np.abs(image) < 1e30
        return mean(np.where(finite, image, 0)) / mean(finite)


def corners(images: np.ndarray, share: float = 0) -> list[np.ndarray]:
    """The four corner boxes, each `share` of the image's sides."""
    rows, columns = (max(1, round(share * side)) for side in images.shape[-2:])
    return [
        images[..., y, x] for y in (np.s_[:rows], np.s_[-rows:]) for x in (np.s_[:columns], np.s_[-columns:])
    ]


def ellipse(shape: tuple[int, ...], share: float) -> np.ndarray:
    """The inscribed ellipse, shrunk to `share` of its size."""
    y, x = (np.linspace(-1, 1, side) for side in shape)
    return y[:, None] ** 2 + x**2 <= share**2


@dataclass
class Sample:
    """Slices `z` of a scan as `cells` of `width` pixels. Blank slices are left out.

    `low` and `high` are the extremes of the finite voxels.
    """

    z: np.ndarray
    cells: np.ndarray
    width: int
    low: float
    high: float

    @classmethod
    def read(cls, volume: Volume) -> Self | None:
        """Sample evenly, then closely round the ends of the soil. None if every slice tried is blank."""
        depth, width = volume.shape[0], bin_width(volume.shape)
        seen: dict[int, tuple[np.ndarray, float, float]] = {}

        def look(z: int) -> None:
            image = volume.read(z, z + 1)[0]
            finite = image[np.abs(image) < 1e30] if image.dtype.kind == "f" else image
            if finite.size and (low := finite.min()) < (high := finite.max()):
                seen[z] = binned(image, width), float(low), float(high)

        def add(*spans: tuple[int, int, int]) -> Self | None:
            wanted = {round(z) for span in spans for z in np.linspace(*span)}
            threads.map(look, sorted(wanted - set(seen)))
            if not seen:
                return None
            cells, lows, highs = zip(*(seen[z] for z in sorted(seen)), strict=True)
            return cls(np.array(sorted(seen)), np.stack(cells), width, min(lows), max(highs))

        sample = add((0, depth - 1, SLICES)) or add((0, depth - 1, 2 * SLICES + 1))
        if sample is None or depth <= SLICES:
            return sample
        occupied, body = np.flatnonzero(sample.cover > 0.02 * sample.cover.max()), np.flatnonzero(sample.body)
        if not len(occupied):
            return sample
        z = np.concatenate([[0], sample.z, [depth - 1]])
        ends = (z[occupied[0]], z[body[0] + 1]), (z[body[-1] + 1], z[occupied[-1] + 2])
        return add(*((first, last, END_SLICES) for first, last in ends if first < last)) or sample

    @cached_property
    def padding(self) -> np.ndarray:
        """Cells beyond the field of view: those that hold the corners' value in every slice."""
        cells = self.cells
        value = np.sort([corner.item() for corner in corners(cells[0])])[2]
        same = (np.isnan(cells) if np.isnan(value) else cells == value).all(axis=0)
        regions = ndimage.label(same)[0]
        touched = [corner.item() for corner in corners(regions) if corner.item()]
        padding = np.isin(regions, touched)
        rest = cells[:, ~padding][:, ::7]
        if len(touched) < 3 or padding.mean() < 0.005 or not np.isfinite(rest).any():
            return np.zeros_like(same)
        # Without noise, the matrix of an interior crop can fill its corners too.
        if value > np.nanquantile(rest, 0.1) and padding[ellipse(padding.shape, 0.8)].any():
            return np.zeros_like(same)
        widened = ndimage.binary_dilation(padding)
        return padding if widened.all() else widened

    @cached_property
    def _coarse(self) -> np.ndarray:
        """The slices at about a quarter of the cells' resolution, with little noise left. NaN is no data."""
        width = max(1, min(4, min(self.cells.shape[1:]) // 24))
        return np.stack([binned(np.where(self.padding, np.nan, image), width) for image in self.cells])

    @cached_property
    def rough_scale(self) -> tuple[float, float]:
        """First guesses at air and matrix: the darkest places, and the middle of whatever is bright."""
        coarse = self._coarse
        air, bright = np.nanquantile(coarse, [0.004, 0.98]) if np.isfinite(coarse).any() else (0, 0)
        levels = []
        for image in coarse:
            rows, columns = np.nonzero(image > air + 0.3 * (bright - air))
            if len(rows) > 0.003 * image.size:
                y, x = (np.sort(at)[[len(at) // 50, -1 - len(at) // 50]] for at in (rows, columns))
                middle = image[tuple(slice(a + (b - a) // 4, b - (b - a) // 4 + 1) for a, b in (y, x))]
                middle = np.sort(middle[np.isfinite(middle)])
                levels += list(middle[int(0.7 * len(middle)) :][:1])
        heights = np.array(levels) - air
        if not len(heights) or heights.max() <= 0:
            return self.low, self.high
        return float(air), float(air + np.median(heights[heights > 0.3 * heights.max()]))

    def _rough(self, images: np.ndarray) -> np.ndarray:
        air, matrix = self.rough_scale
        images = images.clip(air - 3 * (matrix - air), air + 6 * (matrix - air))
        return np.nan_to_num((images - np.float32(air)) / np.float32(matrix - air), copy=False)

    @cached_property
    def grey(self) -> np.ndarray:
        """The cells on the rough scale, lightly smoothed, with air wherever there is no data."""
        grey = self._rough(self.cells)
        grey[:, self.padding] = 0
        threads.map(lambda image: ndimage.gaussian_filter(image, 0.7, output=image, radius=1), grey)
        return grey

    @cached_property
    def solid(self) -> np.ndarray:
        """Where the coarse slices hold soil or a dense wall."""
        return self._rough(self._coarse) > SOLID

    @cached_property
    def cover(self) -> np.ndarray:
        """Each slice's solid area, less that of an empty tube."""
        cover = self.solid.mean(axis=(1, 2))
        return cover - (cover.min() if cover.min() < 0.4 * cover.max() else 0)

    @cached_property
    def body(self) -> np.ndarray:
        """Which slices lie well inside the soil."""
        inside = self.cover >= 0.5 * self.cover.max()
        full = np.flatnonzero(self.cover >= 0.93 * np.median(self.cover[inside]))
        inside[: full[0]] = inside[full[-1] + 1 :] = False
        return inside

    @property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of cells at which fields are kept."""
        rows, columns = (np.arange(0, side, NODE_STEP) for side in self.cells.shape[1:])
        return rows, columns

    def at_nodes(self, cells: np.ndarray) -> np.ndarray:
        return cells[..., ::NODE_STEP, ::NODE_STEP]
