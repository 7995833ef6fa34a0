"""Arrays as the bytes that the page shows."""

from collections.abc import Sequence

import imagecodecs
import numpy as np

from soilct.labels import MATRIX, Legend

# Black and white, on the scale with air 0 and matrix 1.
WINDOW = (-0.25, 1.85)
_TINT = 0.45


def shades(image: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map grey values to uint8. NaN is black."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(image, black, dtype=np.promote_types(image.dtype, np.float32))
        scaled *= 255 / (white - black) if white != black else 0
    return np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled).astype(np.uint8)


def coloured(labels: np.ndarray, legend: Legend) -> np.ndarray:
    """Return RGB, with white for the labels that the legend lacks."""
    palette = np.full((256, 3), 255, np.uint8)
    palette[list(legend)] = [colour for _, colour in legend.values()]
    return palette[labels]


def tinted(grey: np.ndarray, phases: np.ndarray, legend: Legend) -> np.ndarray:
    """Return RGB shades under the legend's colours. The matrix stays plain."""
    under = grey[..., None].astype(np.float32)
    is_tinted = np.isin(phases, [phase for phase in legend if phase != MATRIX])[..., None]
    return (under + _TINT * is_tinted * (coloured(phases, legend) - under)).astype(np.uint8)


def from_jpeg(blob: np.ndarray) -> np.ndarray:
    return imagecodecs.jpeg8_decode(blob)


def jpeg(image: np.ndarray) -> np.ndarray:
    quality = 90 if image.size <= 300**2 else 78  # Small pictures are shown enlarged.
    return np.frombuffer(imagecodecs.jpeg8_encode(np.ascontiguousarray(image), level=quality), np.uint8)


def png(image: np.ndarray) -> np.ndarray:
    plain = imagecodecs.PNG.FILTER.NONE
    return np.frombuffer(imagecodecs.png_encode(np.ascontiguousarray(image), level=2, filter=plain), np.uint8)


def codes(phases: np.ndarray, dual: np.ndarray) -> np.ndarray:
    """Put both labels of a voxel into one byte: the phase above, the dual label below."""
    return np.ascontiguousarray(phases) * np.uint8(16) + dual


def phases(codes: np.ndarray) -> np.ndarray:
    return codes >> 4


def deflated(array: np.ndarray) -> np.ndarray:
    """Compress to the zlib format, which browsers decode."""
    return np.frombuffer(imagecodecs.deflate_encode(np.ascontiguousarray(array), level=1), np.uint8)


def inflated(blob: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.frombuffer(imagecodecs.zlib_decode(blob), np.uint8).reshape(shape)
