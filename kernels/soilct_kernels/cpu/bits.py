"""Loops over the set bits of flat bit planes."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

ONE = np.uint64(1)


@njit(cache=True, nogil=True)
def lowest(index: int, word: np.uint64) -> np.uint64:
    """Position in the plane of the lowest set bit of word number `index`."""
    return np.uint64(64 * index) + trailing_zeros(word)


@njit(cache=True, nogil=True)
def gather(values: np.ndarray, plane: np.ndarray, out: np.ndarray) -> None:
    n = np.uint64(0)
    for index in range(plane.size):
        word = plane[index]
        while word:
            out[n] = values[lowest(index, word)]
            n += ONE
            word &= word - ONE


@njit(cache=True, nogil=True)
def select(plane: np.ndarray, values: np.ndarray, least: int, out: np.ndarray) -> None:
    n = np.uint64(0)
    for index in range(plane.size):
        word, kept = plane[index], np.uint64(0)
        while word:
            kept |= np.uint64(values[n] >= least) << trailing_zeros(word)
            n += ONE
            word &= word - ONE
        out[index] = kept


@njit(cache=True, nogil=True)
def histogram(values: np.ndarray, plane: np.ndarray, counts: np.ndarray) -> None:
    for index in range(plane.size):
        word = plane[index]
        while word:
            counts[values[lowest(index, word)]] += 1
            word &= word - ONE


@njit(cache=True, nogil=True)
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
