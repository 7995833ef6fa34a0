"""Grey values from images that were saved as RGB or with a palette."""

import numpy as np

from soilct.errors import InputError


def to_grey(image: np.ndarray, name: object) -> np.ndarray:
    """Drop the last axis of grey saved as RGB, or with alpha; refuse real colour."""
    grey = image[..., 0]
    for channel in (1, 2) if image.shape[-1] > 2 else ():
        if not np.array_equal(grey, image[..., channel], equal_nan=image.dtype.kind == "f"):
            raise InputError(f"{name} is a colour image. Use the grey slices that the scanner wrote.")
    return grey


def through_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The values of an 8-bit image with a palette of (red, green, blue) rows.

    Programs that shrink files list the greys in any order, so a grey palette holds the values. A coloured
    or inverted one is a viewer's look-up table, and the values are the indices.
    """
    greys, ramp = palette[:, 0], np.arange(256)
    if (palette != greys[:, None]).any() or any(np.array_equal(greys, each) for each in (ramp, ramp[::-1])):
        return indices
    return greys.take(indices, mode="clip")
