"""The launch of `fuzzy.cu`."""

from typing import Any

from soilct_kernels.backend import Array
from soilct_kernels.cuda.launch import kernel


def settle(values: Array, weights: Array, centres: Array, *others: Any) -> None:
    fits, nodes = values.shape
    kernel("fuzzy.cu", "settle", CLASSES=centres.shape[1])(fits, values, weights, centres, *others, nodes)
