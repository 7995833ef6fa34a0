"""The histogram of labels by ring."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy")
def count(labels: np.ndarray, outside: int, side_y: float, side_x: float, counts: np.ndarray) -> None:
    height, width = labels.shape
    area = sum_y = sum_x = 0
    for y in range(height):
        for x in range(width):
            soil = labels[y, x] != outside
            area += soil
            sum_y += soil * y
            sum_x += soil * x
    if not area:
        return
    across, ring = np.empty(width, np.float32), np.empty(width, np.uint32)
    for x in range(width):
        across[x] = ((x - sum_x / area) * side_x) ** 2
    last = np.float32(counts.shape[1] - 1)
    for y in range(height):
        down = np.float32(((y - sum_y / area) * side_y) ** 2)
        for x in range(width):
            ring[x] = np.int32(min(np.sqrt(down + across[x]), last))
        for x in range(width):
            counts[labels[y, x], ring[x]] += 1
