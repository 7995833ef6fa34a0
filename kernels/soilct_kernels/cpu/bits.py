"""Loops over the set bits of flat bit planes."""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from soilct_kernels.cpu.compiling import helper, loop

ONE = np.uint64(1)


@intrinsic
def population(context: Any, word: Any) -> Any:
    """The number of set bits of a word."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )


@helper
def lowest(index: int, word: np.uint64) -> np.uint64:
    """Position in the plane of the lowest set bit of word number `index`."""
    return np.uint64(64 * index) + trailing_zeros(word)


@loop
def move(values: np.ndarray, planes: np.ndarray, listed: np.ndarray, gathering: bool) -> None:
    n = np.uint64(0)
    for index in range(planes.size):
        word = planes[index]
        while word:
            if gathering:
                listed[n] = values[lowest(index, word)]
            else:
                values[lowest(index, word)] = listed[n]
            n += ONE
            word &= word - ONE


@loop
def select(
    planes: np.ndarray, listed: np.ndarray, least: int, out: np.ndarray, values: np.ndarray
) -> np.uint64:
    n = count = np.uint64(0)
    for index in range(planes.size):
        word, kept = planes[index], np.uint64(0)
        while word:
            values[count] = value = listed[n]
            kept |= np.uint64(value >= least) << trailing_zeros(word)
            count += np.uint64(value >= least)
            n += ONE
            word &= word - ONE
        out[index] = kept
    return count


@loop
def histogram(values: np.ndarray, planes: np.ndarray, counts: np.ndarray) -> None:
    for index in range(planes.size):
        word = planes[index]
        while word:
            counts[values[lowest(index, word)]] += 1
            word &= word - ONE


@loop
def first_hits(plane: np.ndarray, pending: np.ndarray, out: np.ndarray, value: int) -> bool:
    left = np.uint64(0)
    for index in range(plane.size):
        word = plane[index] & pending[index]
        pending[index] ^= word
        left |= pending[index]
        while word:
            out[lowest(index, word)] = value
            word &= word - ONE
    return bool(left)
