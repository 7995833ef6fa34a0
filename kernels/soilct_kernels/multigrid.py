"""Solves networks of conductances between the face neighbours of a lattice, on the CPU or a GPU.

The nodes have the two colours of a chessboard, and links join only unlike ones. So the red nodes are
eliminated, and conjugate gradients run on the black. The preconditioner is a K-cycle of aggregation multigrid
(Notay, 2010) with red-black smoothing. An aggregate is a connected part of a 2×2×2 block, so that a coarse
network joins no pores that are apart, and has the same two colours. The set-up is on the host.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from soilct_kernels import threads
from soilct_kernels.backend import Array, array_module, loops
from soilct_kernels.cpu import multigrid as host

_DIRECT_NODES, _MOST_STEPS = 300, 400
# A coarse network takes two steps if it has shrunk so many times since the last that did.
_SHRUNK = 3


class Matrix(NamedTuple):
    """Compressed rows."""

    starts: Array
    columns: Array
    weights: Array

    @classmethod
    def of(cls, count: int, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Self:
        """From int32 places and float32 weights. Repeats add up, and a negative row or column is left out."""
        starts, found, sums = np.zeros(count + 1, np.int64), np.empty_like(columns), np.empty_like(weights)
        host.compress(rows, columns, weights, starts, found, sums)
        found.resize(starts[-1], refcheck=False)
        sums.resize(starts[-1], refcheck=False)
        return cls(starts, found, sums)

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def on(self, xp: Any) -> "Matrix":
        return Matrix(*map(xp.asarray, self))

    def times(self, x: Array, add: Array = None, scale: Array = None) -> Array:
        """Return `scale * (add + self @ x)`, in float64."""
        out = array_module(x).empty(len(self.starts) - 1, np.float64)
        if len(out):
            loops(x, "multigrid").product(
                *self, x, x[:0] if add is None else add, x[:0] if scale is None else scale, out
            )
        return out


class Network(NamedTuple):
    """Nodes at int32 `cells` (3, n), each with a conductance to the `ground`, and links between them."""

    cells: np.ndarray
    ground: np.ndarray
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray


def conjugate_gradients(
    direction: Callable[[Array], tuple[Array, Array]], residual: Array, target: float, most: int = _MOST_STEPS
) -> Array:
    """Flexible CG from 0, until the absolute `residual` sums to `target`, or for `most` steps.

    `direction` gives the preconditioned residual and its product with the matrix. With a target of 0,
    nothing waits for a GPU.
    """
    xp, last = array_module(residual), None
    x, residual = xp.zeros_like(residual), residual.copy()
    for _ in range(most):
        if target and not float(xp.abs(residual).sum()) > target:
            break
        z, product = direction(residual)
        if last:
            share = -z.dot(last[1]) / last[2]
            _add(z, share, last[0])
            _add(product, share, last[1])
        last = z, product, z.dot(product) + 1e-300
        step = z.dot(residual) / last[2]
        _add(x, step, z)
        _add(residual, -step, product)
    return x


def _add(total: Array, factor: Array, term: Array) -> None:
    loops(total, "multigrid").add(total, factor, term)


class Solver:
    """Finds the potentials at which a network's nodes take given currents, on the device of `xp`."""

    def __init__(self, network: Network, xp: Any, above: float = np.inf) -> None:
        cells, ground, first, second, weights = network
        is_black = (cells[0] ^ cells[1] ^ cells[2]) & 1 > 0
        red, black = (np.flatnonzero(is_black == colour).astype(np.int32) for colour in (False, True))
        place, diagonal = np.empty(len(ground), np.int32), ground.astype(np.float64)
        place[red], place[black] = np.arange(len(red)), np.arange(len(black))
        reds, blacks = np.empty((2, len(first)), np.int32)
        host.orient(first, second, weights, is_black, place, reds, blacks, diagonal)
        self._red, self._black = xp.asarray(red), xp.asarray(black)
        self._of_red, self._of_black = xp.asarray(1 / diagonal[red]), xp.asarray(1 / diagonal[black])
        self._steps = 1 + (_SHRUNK * len(ground) <= above)
        self._inverse = self._coarse = None
        wanted = [(len(red), reds, blacks), (len(black), blacks, reds)]
        if len(ground) <= _DIRECT_NODES:
            dense = np.diag(diagonal)
            np.subtract.at(dense, (np.r_[first, second], np.r_[second, first]), np.r_[weights, weights])
            self._inverse = xp.asarray(np.linalg.inv(dense))
        elif len(first):
            groups, coarse = _coarsened(network)
            ends = groups[red][reds]
            wanted += [(len(coarse.ground), ends, blacks), (len(black), blacks, ends)]
        matrices = threads.map(lambda parts: Matrix.of(*parts, weights), wanted)
        self._to_red, self._to_black, *self._transfers = (matrix.on(xp) for matrix in matrices)
        del matrices, wanted, reds, blacks
        if self._transfers:
            self._coarse = Solver(coarse, xp, len(ground) if self._steps > 1 else above)

    def _cycle(self, residual: Array) -> tuple[Array, Array]:
        z, load = self._of_black * residual, residual.copy()
        if self._coarse:
            down, up = self._transfers
            load = up.times(self._coarse.solve(down.times(z)), residual)
            z = self._of_black * load
        _add(load, -1.0, self._to_black.times(self._to_red.times(z, scale=self._of_red)))
        return z, load

    def solve(self, currents: Array, target: float = 0) -> Array:
        """Leave currents that sum to `target` in absolute value unexplained. With 0, take a step or two."""
        if self._inverse is not None:
            return self._inverse @ currents
        red, x = currents[self._red], array_module(currents).empty_like(currents)
        reduced = self._to_black.times(self._of_red * red, currents[self._black])
        x[self._black] = black = conjugate_gradients(
            self._cycle, reduced, target, _MOST_STEPS if target else self._steps
        )
        x[self._red] = self._to_red.times(black, red, self._of_red)
        return x

    def currents(self, x: Array) -> Array:
        """What the nodes take at these potentials."""
        red, black, found = x[self._red], x[self._black], array_module(x).empty_like(x)
        found[self._red] = red / self._of_red - self._to_red.times(black)
        found[self._black] = black / self._of_black - self._to_black.times(red)
        return found


def _coarsened(network: Network) -> tuple[np.ndarray, Network]:
    """Each node's aggregate, and their network. A node with no link is solved already, and has none: -1."""
    cells, ground, first, second, weights = network
    blocks, groups = cells >> 1, np.empty(len(ground), np.int32)
    leaders = host.aggregate(blocks, first, second, groups)
    lower, upper = np.empty((2, len(first)), np.int32)
    host.cross_links(groups, first, second, lower, upper)
    links, sums = Matrix.of(len(leaders), lower, upper, weights), np.bincount(groups + 1, ground)[1:]
    return groups, Network(
        np.ascontiguousarray(blocks[:, leaders]), sums, links.rows, links.columns, links.weights
    )
