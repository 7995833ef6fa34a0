"""The labelled sandstone slices, cropped to the inside of the plug.

The scan is by Sreenivas Bhattiprolu (bnsreenu/python_for_microscopists, MIT). Its masks look
classifier-made, so they are a reference and not the truth.
"""

import imagecodecs
import numpy as np
import tifffile
from scipy import ndimage

from benchmarks.harness import real_data

TRAINING = ("0000", "0050", "0100")
HELD_OUT = ("0150", "0200")
SLICES = TRAINING + HELD_OUT
CROP = np.s_[230:796, 215:781]
PORE_COLOUR = (0, 0, 255)
NOISE_BLUR, NOISE_LEVELS = 0.6, 40.0


def load(names=SLICES, noisy=False):
    """Images (n, 566, 566), uint8 or float32 if noisy, and the reference pores as booleans.

    The slices are 50 apart, so they are not neighbours. Each has its own fixed noise.
    """
    folder = real_data("sandstone")
    images, pores = [], []
    for name in names:
        image = tifffile.imread(folder / "images" / f"Sandstone_Versa{name}.tif")[CROP]
        colours = imagecodecs.imread(folder / "masks" / f"Sandstone_Versa{name}.png")[CROP]
        images.append(_with_noise(image, seed=int(name)) if noisy else image)
        pores.append((colours == PORE_COLOUR).all(axis=-1))
    return np.stack(images), np.stack(pores)


def _with_noise(image, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(image.shape), NOISE_BLUR)
    return (image + noise * (NOISE_LEVELS / noise.std())).astype(np.float32)
