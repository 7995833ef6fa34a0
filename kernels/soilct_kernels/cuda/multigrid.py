"""The products of `soilct_kernels.multigrid` on a GPU."""

from soilct_kernels.backend import Array
from soilct_kernels.cuda.launch import kernel


def product(*arrays: Array) -> None:
    *_, added, scale, out = arrays
    kernel("multigrid.cu", "product").each(
        len(out), *arrays, len(out), min(added.size, 1), min(scale.size, 1)
    )


def add(total: Array, factor: Array, term: Array) -> None:
    total += factor * term
