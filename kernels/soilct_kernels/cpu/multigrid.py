"""The loops of `soilct_kernels.multigrid`: its set-up, and its products on the CPU."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from soilct_kernels import threads
from soilct_kernels.cpu.compiling import loop
from soilct_kernels.cpu.components import flatten, unite

# Fewer rows are not worth a thread.
_ROWS = 1 << 15


def _in_parts(work: Callable[..., None], rows: int, *arguments: Any) -> None:
    if (count := min(threads.available(), rows // _ROWS)) < 2:
        work(0, rows, *arguments)
    else:
        threads.map(
            lambda ends: work(*ends, *arguments), pairwise(rows * k // count for k in range(count + 1))
        )


def product(*arrays: np.ndarray) -> None:
    _in_parts(_product, len(arrays[-1]), *arrays)


def add(total: np.ndarray, factor: float, term: np.ndarray) -> None:
    _in_parts(_add, len(total), total, factor, term)


@loop
def _product(
    first: int,
    end: int,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    added: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(np.uint64(first), np.uint64(end)):
        total = added[row] if added.size else 0.0
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])):
            total += weights[at] * x[np.uint32(columns[at])]
        out[row] = total * scale[row] if scale.size else total


@loop
def _add(first: int, end: int, total: np.ndarray, factor: float, term: np.ndarray) -> None:
    for row in range(np.uint64(first), np.uint64(end)):
        total[row] += factor * term[row]


@loop
def compress(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    found: np.ndarray,
    sums: np.ndarray,
) -> None:
    for k in range(rows.size):
        starts[rows[k] + 1] += (rows[k] >= 0) & (columns[k] >= 0)
    total = 0
    for row in range(1, starts.size):
        starts[row], total = total, total + starts[row]
    # Each start runs on to its row's end, where it is the start of the next.
    for k in range(rows.size):
        if rows[k] >= 0 and columns[k] >= 0:
            at = starts[rows[k] + 1]
            found[at], sums[at], starts[rows[k] + 1] = columns[k], weights[k], at + 1
    read = kept = 0
    for row in range(1, starts.size):
        for at in range(read, starts[row]):
            column, weight, same = found[at], sums[at], starts[row - 1]
            while same < kept and found[same] != column:
                same += 1
            found[same], sums[same] = column, weight + sums[same] if same < kept else weight
            kept += same == kept
        read, starts[row] = starts[row], kept


@loop
def orient(
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
    is_black: np.ndarray,
    place: np.ndarray,
    reds: np.ndarray,
    blacks: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Number each link's ends among those of their colour, and add its weight to both."""
    for k in range(first.size):
        red, black = (second[k], first[k]) if is_black[first[k]] else (first[k], second[k])
        reds[k], blacks[k] = place[red], place[black]
        diagonal[red] += weights[k]
        diagonal[black] += weights[k]


@loop
def aggregate(blocks: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Number the connected parts of blocks, and return a node of each."""
    parent, leaders, count = np.empty(groups.size, np.uint32), np.empty(groups.size, np.int32), 0
    for node in range(groups.size):
        parent[node], groups[node] = node, -1
    for k in range(first.size):
        a, b = first[k], second[k]
        groups[a] = groups[b] = 0
        if (blocks[0, a] == blocks[0, b]) & (blocks[1, a] == blocks[1, b]) & (blocks[2, a] == blocks[2, b]):
            unite(parent, np.uint32(a), np.uint32(b))
    flatten(parent)
    for node in range(groups.size):
        if groups[node] == 0 and parent[node] == node:
            groups[node], leaders[count], count = count, node, count + 1
        groups[node] = groups[parent[node]]
    return leaders[:count]


@loop
def cross_links(
    groups: np.ndarray, first: np.ndarray, second: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> None:
    """The aggregates at each link's ends, or -1 for a link within one."""
    for k in range(first.size):
        a, b = groups[first[k]], groups[second[k]]
        lower[k], upper[k] = -1 if a == b else min(a, b), max(a, b)
