"""Loops over the set bits of flat bit planes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from soilct_kernels.cpu.compiling import helper, loop

ONE = np.uint64(1)


def _counting(count: Callable[[Any, Any], Any]) -> Any:
    """A function for loops that counts bits of a word with one of LLVM's instructions."""

    def typed(context: Any, word: Any) -> Any:
        return types.int64(types.uint64), lambda context, builder, signature, given: count(builder, given[0])

    return intrinsic(typed)


_NOT_POISON = ir.IntType(1)(0)
population = _counting(lambda builder, word: builder.ctpop(word))
leading_zeros = _counting(lambda builder, word: builder.ctlz(word, _NOT_POISON))
trailing_zeros = _counting(lambda builder, word: builder.cttz(word, _NOT_POISON))


@helper
def lowest(index: int, word: np.uint64) -> np.uint64:
    """Position in the plane of the lowest set bit of word number `index`."""
    return np.uint64(64 * index) + np.uint64(trailing_zeros(word))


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
def fill(values: np.ndarray, planes: np.ndarray, value: int) -> None:
    for index in range(planes.size):
        word = planes[index]
        while word:
            values[lowest(index, word)] = value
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
            kept |= np.uint64(value >= least) << np.uint64(trailing_zeros(word))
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
def histogram_of_listed(listed: np.ndarray, counts: np.ndarray) -> None:
    for value in listed:
        counts[value] += 1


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


@loop
def cells(planes: np.ndarray, out: np.ndarray) -> None:
    n = 0
    for z, y, index in np.ndindex(planes.shape):
        word = planes[z, y, index]
        while word:
            out[0, n], out[1, n], out[2, n], n = z, y, lowest(index, word), n + 1
            word &= word - ONE


@loop
def find(
    planes: np.ndarray, before: np.ndarray, places: np.ndarray, dz: int, dy: int, dx: int, out: np.ndarray
) -> None:
    for n in range(out.size):
        z, y, x, out[n] = places[0, n] + dz, places[1, n] + dy, places[2, n] + dx, -1
        if 0 <= z < planes.shape[0] and 0 <= y < planes.shape[1] and x >= 0:
            word, bit = planes[z, y, x >> 6], ONE << np.uint64(x & 63)
            if word & bit:
                out[n] = before[z, y, x >> 6] + population(word & bit - ONE)
