"""The CPU loops of `soilct_kernels.scores`."""

from itertools import product

import numpy as np

from soilct_kernels.cpu.compiling import loop

# Rows whose channels stay in cache together.
_BAND = 64


def interleave(planes: list[np.ndarray], images: np.ndarray) -> None:
    count, height, _ = planes[0].shape
    bits = images.view(f"u{images.itemsize}")
    for index, y in product(range(count), range(0, height, _BAND)):
        band = np.array([plane[index, y : y + _BAND] for plane in planes], np.float32)
        _transpose(band, bits[index, y:])


@loop
def _transpose(band: np.ndarray, image: np.ndarray) -> None:
    """`image` takes the leading bits of each float32, rounded to even."""
    channels, height, width = band.shape
    bits = band.view(np.uint32)
    for y in range(height):
        out = image[y].ravel()
        for channel in range(channels):
            values, row = band[channel, y], bits[channel, y]
            for x in range(width):
                values[x] -= np.float32(1)
            for x in range(width * (image.itemsize == 2)):
                row[x] = np.uint32(row[x] + np.uint32(0x7FFF) + (row[x] >> 16 & 1)) >> 16
            for x in range(width):
                out[np.uint64(x * channels + channel)] = row[x]


def best_labels(scores: np.ndarray, labels: np.ndarray, names: int, not_finite: int) -> None:
    rows = scores.reshape(*scores.shape[:2], -1).view(f"u{scores.itemsize}")
    _best(rows, labels.view(np.uint16), scores.shape[4] // 4, names, np.uint8(not_finite))


@loop
def _best(scores: np.ndarray, pairs: np.ndarray, classes: int, names: int, not_finite: np.uint8) -> None:
    """Every score is compared with those of the later classes, since that fills the machine's vectors.

    Only the results at the first class are used. `names` holds a byte for each class.
    """
    slices, width, length = pairs.shape[1], pairs.shape[3], scores.shape[2] - 4 * (classes - 1)
    best = np.empty(length, np.uint8)
    found, last = best.view(np.uint16), classes - 1
    k1, k2, k3 = min(1, last), min(2, last), min(3, last)
    n0, n1, n2, n3 = np.uint8(names), np.uint8(names >> 8), np.uint8(names >> 16), np.uint8(names >> 24)
    bits = np.empty(scores.shape[2], np.uint32)
    s0 = bits.view(np.float32)
    s1, s2, s3 = s0[4 * k1 :], s0[4 * k2 :], s0[4 * k3 :]
    for image in range(len(scores)):
        for y in range(scores.shape[1]):
            row = scores[image, y]
            for i in range(len(row)):
                bits[i] = np.uint32(row[i]) << 32 - 8 * scores.itemsize
            for i in range(length):
                a, b, c, d = s0[i], s1[i], s2[i], s3[i]
                first, second = n1 if b > a else n0, n3 if d > c else n2
                name, total = second if max(c, d) > max(a, b) else first, (a + b) + (c + d)
                best[i] = name if total - total == 0 else not_finite
            for z in range(slices):
                upper, lower = pairs[image, z, 2 * y], pairs[image, z, 2 * y + 1]
                for x in range(width):
                    at = np.uint64((x * slices + z) * 2 * classes)
                    upper[x], lower[x] = found[at], found[at + np.uint64(1)]
