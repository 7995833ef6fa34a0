"""Steady diffusion and Stokes flow through face-connected pores, from one end of a box to the other.

The potential is 1 on the first end face and 0 on the last. The box's other sides are mirrors: nothing crosses
them, and they do not drag. Each result comes from the dissipated power, whose error is of second order.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from soilct_kernels import bits, threads
from soilct_kernels.backend import Array, to_host
from soilct_kernels.components import Runs
from soilct_kernels.multigrid import Matrix, Network, Solver, conjugate_gradients

# The residual at which a solution stands: all voxels' imbalances in sum, as a share of what flows through.
TOLERANCE = 1e-3
_ROUNDS, _PRESSURE_STEPS = 12, 100
# What one round of Stokes flow may take off the residual, and what its velocities leave of their force.
_ROUND, _VELOCITY = 1e-3, 1e-3


class Conductance(NamedTuple):
    """What flows through for a unit difference, at unit diffusivity or viscosity, and its `residual`."""

    value: float
    residual: float


def through_pores(planes: np.ndarray, width: int, axis: int) -> np.ndarray:
    """The bit planes of the face-connected clusters that touch both ends along an axis."""
    found = Runs.of(planes, faces_only=True)
    joins = np.ones(len(found.sizes), bool)
    for end in (0, -1):
        marks = np.zeros_like(planes)
        if axis == 2:
            marks[:] = bits.pack(np.arange(width) == range(width)[end])
        else:
            marks.swapaxes(0, axis)[end] = ~np.uint64(0)
        joins &= found.count(marks) > 0
    return found.planes(joins)


class _Faces(NamedTuple):
    """The open faces across one axis, each at the cell after it, with the pores on its sides or -1."""

    cells: np.ndarray
    before: np.ndarray
    after: np.ndarray


class Pores:
    """The pores of bit planes that all join both ends along `axis`. Lengths are in the unit of `spacing`."""

    def __init__(self, planes: np.ndarray, width: int, axis: int, spacing: Sequence[float]) -> None:
        self.shape, self.axis, self.spacing = (*planes.shape[:2], width), axis, np.array(spacing, float)
        self.volume, self._places = math.prod(spacing), bits.Places(planes)
        self.cells = self._places.cells()
        self.faces = threads.map(self._faces, range(3))

    def _faces(self, axis: int) -> _Faces:
        before, along = self._places.find(self.cells, axis, -1), self.cells[axis]
        after = np.flatnonzero((before >= 0) | ((along == 0) & (axis == self.axis))).astype(np.int32)
        faces = _Faces(self.cells.take(after, axis=1), before[after], after)
        if axis != self.axis:
            return faces
        last = np.flatnonzero(along == self.shape[axis] - 1).astype(np.int32)
        outlet = _Faces(
            self.cells[:, last] + np.eye(3, dtype=np.int32)[:, axis, None], last, np.full_like(last, -1)
        )
        return _Faces(*(np.concatenate(parts, axis=-1) for parts in zip(faces, outlet, strict=True)))

    def _network(self, conductances: Sequence[np.ndarray]) -> tuple[Network, np.ndarray]:
        """The pores, joined through faces that have these conductances, and the currents from the inlet."""
        ground, inlet = np.zeros((2, self.cells.shape[1]))
        (_, before, after), own = self.faces[self.axis], conductances[self.axis]
        inlet[after[before < 0]], ground[before[after < 0]] = own[before < 0], own[after < 0]
        inner = [(faces.before >= 0) & (faces.after >= 0) for faces in self.faces]
        links = zip(
            *((*faces[1:], each) for faces, each in zip(self.faces, conductances, strict=True)), strict=True
        )
        joined = (
            np.concatenate([part[kept] for part, kept in zip(parts, inner, strict=True)]) for parts in links
        )
        return Network(self.cells, ground + inlet, *joined), inlet

    def _at_an_end(self, axis: int) -> np.ndarray:
        return (self.faces[axis].before < 0) | (self.faces[axis].after < 0)

    def _linear(self, xp: Any) -> Array:
        return xp.asarray(1 - (self.cells[self.axis] + 0.5) / self.shape[self.axis])

    def diffusion(self, xp: Any = np) -> Conductance:
        """Laplace's equation. An end face lies half a voxel from the middle of its pore."""
        conductances = [
            np.float32(self.volume / side**2) * (np.float32(1) + self._at_an_end(axis))
            for axis, side in enumerate(self.spacing)
        ]
        network, inlet = self._network(conductances)
        solver, inlet = Solver(network, xp), xp.asarray(inlet)
        del network, conductances

        def state(x: Array) -> tuple[Array, float]:
            residual = inlet - solver.currents(x)
            return residual, float(inlet.dot(1 - x) - residual.dot(x))

        return _settled(self._linear(xp), state, solver.solve)

    def _viscous(self, axis: int, offset: int) -> Network:
        """The network of the velocities across an axis, on a staggered grid, numbered from `offset`."""
        cells, places = self.faces[axis].cells, bits.Places.of(self.faces[axis].cells, np.add(self.shape, 1))
        # An end face has half a cell.
        share, ground, links = (
            np.float32(1) - np.float32(0.5) * self._at_an_end(axis),
            np.zeros(cells.shape[1]),
            [],
        )
        own = np.empty(cells.shape[1], np.int32)
        own[places.find(cells, 0, 0)] = np.arange(len(own))
        sides = [
            self.cells.take(np.where(a < 0, b, a), axis=1)
            for a, b in (self.faces[axis][1:], self.faces[axis][:0:-1])
        ]
        for other, way in product(range(3), (-1, 1)):
            weight = np.float32(self.volume / self.spacing[other] ** 2) * (
                np.ones_like(share) if other == axis else share
            )
            near, at = places.find(cells, other, way), cells[other] + way
            # Beside a solid voxel the wall is half a voxel away, and a closed face is a whole one away.
            solid = 0 if other == axis else sum(self._places.find(side, other, way) < 0 for side in sides)
            in_box = (at >= 0) & (at < self.shape[other] + (other == axis))
            ground += weight * (1 + solid / 2) * ((near < 0) & in_box)
            if way > 0:
                linked = np.flatnonzero(near >= 0).astype(np.int32)
                links.append((linked + offset, own[near[linked]] + offset, weight[linked]))
        return Network(cells, ground, *map(np.concatenate, zip(*links, strict=True)))

    def stokes(self, xp: Any = np) -> Conductance:
        """Conjugate gradients on the pressure's Schur complement.

        That is like the identity over short distances, and over long ones like Darcy's law, with each face's
        velocity under a unit force for its permeability. The preconditioner is the sum of the two inverses.
        It is infinite if no wall drags.
        """
        offsets = np.cumsum([0, *(len(faces.after) for faces in self.faces)]).tolist()
        parts = threads.map(lambda axis: self._viscous(axis, offsets[axis]), range(3))
        if not parts[self.axis].ground.any():
            return Conductance(math.inf, 0)
        viscous = Solver(Network(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))), xp)
        del parts
        areas = np.repeat(np.float32(self.volume / self.spacing), np.diff(offsets))
        before, after = (np.concatenate([faces[side] for faces in self.faces]) for side in (1, 2))
        entries = np.tile(np.arange(len(areas), dtype=np.int32), 2), np.r_[before, after]
        push = Matrix.of(len(areas), *entries, np.r_[areas, -areas]).on(xp)
        gather = Matrix.of(self.cells.shape[1], *entries[::-1], np.r_[areas, -areas]).on(xp)
        inlet, shares = (
            xp.asarray(areas * (before < 0), np.float64),
            np.where((before < 0) | (after < 0), 0.5, 1),
        )
        del entries, before, after

        def velocities(force: Array, left: float = _VELOCITY) -> Array:
            return viscous.solve(force, left * float(xp.abs(force).sum()))

        mobility = np.abs(to_host(velocities(xp.asarray(shares), 0.05))) * areas**2 / shares
        network, currents = self._network(np.split(mobility.astype(np.float32), offsets[1:3]))
        darcy, velocity = Solver(network, xp), xp.zeros(len(areas))
        del network, mobility, shares

        def direction(residual: Array) -> tuple[Array, Array]:
            z = residual / self.volume + darcy.solve(residual)
            return z, gather.times(velocities(push.times(z)))

        def state(pressure: Array) -> tuple[Array, float]:
            force = push.times(pressure, inlet)
            velocity[:] += viscous.solve(
                force - viscous.currents(velocity), 1e-7 * float(xp.abs(force).sum())
            )
            return -gather.times(velocity), float(velocity.dot(force))

        def improve(residual: Array, target: float) -> Array:
            least = _ROUND * float(xp.abs(residual).sum())
            return conjugate_gradients(direction, residual, max(target, least), _PRESSURE_STEPS)

        start = self._linear(xp)
        excess = xp.asarray(currents) - darcy.currents(start)
        return _settled(start + darcy.solve(excess, 1e-3 * float(xp.abs(excess).sum())), state, improve)


def _settled(
    x: Array, state: Callable[[Array], tuple[Array, float]], improve: Callable[[Array, float], Array]
) -> Conductance:
    """Improve potentials until their `state`, the true residual and the power, meets the tolerance."""
    for rounds_left in range(_ROUNDS, -1, -1):
        residual, power = state(x)
        found = Conductance(power, float(abs(residual).sum()) / power if power > 0 else math.inf)
        if found.residual <= TOLERANCE or not rounds_left or not power > 0:
            break
        x += improve(residual, TOLERANCE * power / 2)
    return found
