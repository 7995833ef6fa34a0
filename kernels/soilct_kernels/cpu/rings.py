"""Counts of set bits in concentric rings, from each row's running count."""

import numpy as np

from soilct_kernels.cpu.bits import ONE, population
from soilct_kernels.cpu.compiling import loop


@loop
def count(
    planes: np.ndarray, position_bits: np.ndarray, side_y: float, side_x: float, counts: np.ndarray
) -> None:
    """A ring's count in a row is that of its outer circle's chord, less that of the chord inside it."""
    masks, depth, height, words = planes.shape
    rings, end = counts.shape[1], 64.0 * words - 1
    before, chords = np.empty(words, np.int64), np.empty((2, rings), np.uint64)
    for z in range(depth):
        area = sum_y = sum_x = 0
        for y in range(height):
            for index in range(words):
                word = planes[0, z, y, index]
                n = population(word)
                area, sum_y, sum_x = area + n, sum_y + n * y, sum_x + n * 64 * index
                for k in range(6):
                    sum_x += population(word & position_bits[k]) << k
        for y in range(height if area else 0):
            centre, down = sum_x / area, abs(y - sum_y / area) * side_y
            first = stop = min(int(down), rings - 1)
            while stop == first or chords[1, stop - 1] - chords[0, stop - 1] < np.uint64(end):
                half = np.sqrt((stop + 1.0 - down) * (stop + 1.0 + down)) / side_x
                half = half if stop < rings - 1 else np.inf
                chords[0, stop] = max(np.floor(centre - half) + 1, 0.0)
                chords[1, stop] = min(np.ceil(centre + half), end)
                stop += 1
            for mask in range(masks):
                total = inner = 0
                for index in range(words):
                    before[index] = total
                    total += population(planes[mask, z, y, index])
                for ring in range(first, stop):
                    within = 0
                    for side in range(2):
                        at, bit = chords[side, ring] >> np.uint64(6), chords[side, ring] & np.uint64(63)
                        within = before[at] + population(planes[mask, z, y, at] & (ONE << bit) - ONE) - within
                    counts[mask, np.uint64(ring)] += within - inner
                    inner = within
                    if within == total:
                        break
