"""Counts of set bits inside concentric circles, from each row's running count."""

import numpy as np
from numba import njit

from soilct_kernels.cpu.bits import ONE, population


@njit(cache=True, nogil=True, error_model="numpy")
def count_within(
    planes: np.ndarray, position_bits: np.ndarray, side_y: float, side_x: float, within: np.ndarray
) -> None:
    masks, depth, height, words = planes.shape
    rings = within.shape[1]
    before, chords = np.empty(words, np.int64), np.empty((2, rings), np.uint64)
    for z in range(depth):
        area = sum_y = sum_x = 0
        for y in range(height):
            for index in range(words):
                word = planes[0, z, y, index]
                count = np.int64(population(word))
                area, sum_y, sum_x = area + count, sum_y + count * y, sum_x + count * 64 * index
                for k in range(6):
                    sum_x += np.int64(population(word & position_bits[k])) << k
        for y in range(height if area else 0):
            centre, down = sum_x / area, abs(y - sum_y / area) * side_y
            first = min(int(down), rings - 1)
            for ring in range(first, rings):
                half = (
                    np.sqrt((ring + 1.0 - down) * (ring + 1.0 + down)) / side_x
                    if ring < rings - 1
                    else np.inf
                )
                chords[0, ring] = max(np.floor(centre - half) + 1, 0.0)
                chords[1, ring] = min(np.ceil(centre + half), 64.0 * words - 1)
            for mask in range(masks):
                row, total = planes[mask, z, y], 0
                for index in range(words):
                    before[index] = total
                    total += np.int64(population(row[index]))
                for ring in range(first, rings if total else 0):
                    for side in range(2):
                        at, bit = chords[side, ring] >> np.uint64(6), chords[side, ring] & np.uint64(63)
                        count = before[at] + np.int64(population(row[at] & (ONE << bit) - ONE))
                        within[mask, ring] += count if side else -count
