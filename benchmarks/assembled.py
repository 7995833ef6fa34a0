"""`python -m benchmarks.assembled threshold|forest SCAN.tif TRUTH.tif OUT.tif`: what a user would assemble.

Each labels the scan, saves the labels, and takes the pore measures from the usual libraries.
"""

import sys

import numpy as np
import tifffile
from scipy import ndimage
from skimage import feature, filters

from benchmarks import measure_peers
from soilct_kernels import threads

PAINTED = 5000


def threshold(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """A Gaussian, then one of Otsu's thresholds for two or three classes."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), 1)
    cuts = [filters.threshold_otsu(smooth), *filters.threshold_multiotsu(smooth[::4], 3)]
    # The user looks, and takes the best of the three for the pores.
    best = min(cuts, key=lambda cut: np.count_nonzero((smooth[::8] < cut) != (truth[::8] == 1)))
    return np.where(smooth < best, np.uint8(1), np.uint8(3))


def forest(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """As in ilastik. The voxels that a user would paint have their true labels."""
    from sklearn.ensemble import RandomForestClassifier

    cores = threads.count()
    features = feature.multiscale_basic_features(
        image.astype(np.float32), sigma_min=0.7, sigma_max=3, num_sigma=3
    )
    features = features.reshape(image.size, -1)
    painted = np.random.default_rng(0).choice(image.size, PAINTED, replace=False)
    model = RandomForestClassifier(40, max_depth=10, n_jobs=cores, random_state=0)
    model.fit(features[painted], truth.ravel()[painted])
    return np.concatenate([model.predict(part) for part in np.array_split(features, 16)]).reshape(image.shape)


if __name__ == "__main__":
    method, scan, known, out = sys.argv[1:]
    labels = {"threshold": threshold, "forest": forest}[method](tifffile.imread(scan), tifffile.imread(known))
    tifffile.imwrite(out, labels)
    measure_peers.main(out, f"{out}.json")
