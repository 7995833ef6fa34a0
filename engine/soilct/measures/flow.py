"""Diffusion and flow through the pores of a label volume, which are held in memory."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from soilct.allocation import show_bytes
from soilct.errors import InputError, RunError
from soilct.io.volume import Volume
from soilct.measures.source import Labels
from soilct.measures.surfaces import usual_area
from soilct_kernels import bits, threads, transport

AXES = ("z", "y", "x")
# Hydraulic conductivity in cm/day for each µm² of permeability, for water at 20 °C.
_CONDUCTIVITY = 1e-12 * 998.2 * 9.80665 / 1.0016e-3 * 8.64e6
# The end faces lie where the soil has this share of its usual cross-section.
_FULL = 0.9
# Peak bytes for each pore voxel, and for each voxel. Clusters are found in at most so many bits.
PORE_BYTES, _VOXEL_BYTES, _MOST_BITS = 1000, 1, 2**31 - 1
_SAMPLED, _READ_VOXELS = 9, 1 << 24
RESOLUTION_NOTE = "Pores below the resolution carry no flow here, so a real soil may conduct far more."


@dataclass(frozen=True)
class FlowOptions:
    """Along which of `AXES`, and in blocks of how many voxels a side."""

    axis: str = "z"
    bin: int = 1

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        if (found := cls(**{name: options[name] for name in ("axis", "bin") if name in options})).bin < 1:
            raise InputError(f"--bin must be a whole number of at least 1, not {found.bin}")
        return found


class _Box(NamedTuple):
    """Binned bit planes of the pores, and the soil's area in each layer along each axis."""

    pores: np.ndarray
    areas: list[np.ndarray]


def _binned(planes: np.ndarray, width: int, side: int) -> np.ndarray:
    """Each block takes its majority. A tie goes to one of its voxels, so that shares stay unbiased."""
    mask = bits.unpack(planes, width)
    if side == 1:
        return mask
    count = mask[: len(mask) // side * side, : mask.shape[1] // side * side, : width // side * side]
    corner = count[::side, ::side, ::side]
    for axis in range(3):
        lines = count.swapaxes(0, axis)
        count = reduce(
            np.add, (lines[k::side] for k in range(1, side)), lines[::side].astype(np.uint32)
        ).swapaxes(0, axis)
    return 2 * count + corner > side**3


def _read(labels: Labels, slices: range, side: int) -> _Box:
    height, width = labels.volume.shape[1:]
    step = side * max(_READ_VOXELS // (side * height * width * threads.count()), 1)

    def part(z: int) -> tuple[np.ndarray, ...]:
        planes = labels.pack(**labels.read(range(z, min(z + step, slices.stop))))
        soil, pores = (_binned(each, width, side) for each in planes[:2])
        rows = soil.sum(axis=2)
        return bits.pack(pores & soil), rows.sum(axis=1), rows.sum(axis=0), soil.sum(axis=(0, 1))

    pores, z, y, x = zip(*threads.map(part, slices[::step]), strict=True)
    return _Box(np.concatenate(pores), [np.concatenate(z), np.sum(y, axis=0), np.sum(x, axis=0)])


def require_neighbours(volume: Volume, slices: int) -> None:
    if not volume.contiguous or slices == 1:
        raise InputError(
            f"flow needs neighbouring slices, and {volume.name} is one slice or a sampled series"
        )


def require_room(labels: Labels, slices: range, options: FlowOptions, room: int) -> None:
    """Refuse what cannot be solved, or not in `room` bytes, from a look at a few slices."""
    volume = labels.volume
    shape = len(slices), *volume.shape[1:]
    require_neighbours(volume, len(slices))
    if options.bin > min(shape) // 2 + (options.bin == 1):
        raise InputError(f"--bin {options.bin} is too coarse for {' × '.join(map(str, shape))} voxels")
    sampled = {slices[(2 * k + 1) * len(slices) // (2 * _SAMPLED)] for k in range(_SAMPLED)}
    pores = np.mean(
        threads.map(lambda z: bits.count(labels.pack(**labels.read(range(z, z + 1)))[1]).sum(), sampled)
    )
    _require_room(shape, float(pores) * shape[0] / options.bin**3, options.bin, room)


def _require_room(shape: tuple[int, ...], pores: float, side: int, room: int) -> None:
    """`pores` are counted in blocks of this `side`, and `shape` in voxels."""
    size = shape[0] // side * (shape[1] // side + 1) * (shape[2] // side // 64 + 1) * 64
    needed = PORE_BYTES * pores + _VOXEL_BYTES * size
    if (excess := max(needed / max(room, 1), size / _MOST_BITS)) > 1:
        coarser, fewer = math.ceil(side * (1.1 * excess) ** (1 / 3)), int(shape[0] / (1.1 * excess))
        why = f"needs about {show_bytes(needed)} of memory, and has {show_bytes(max(room, 0))}"
        why = why if needed > room else "spans more than 2³¹ voxels"
        region = f", or a region of {fewer:,} slices with --slices" if fewer > 1 else ""
        raise InputError(
            f"flow through about {pores:,.0f} pore voxels {why}. "
            f"Give --bin {coarser}{region}, or a narrower one with --diameter"
        )


def _cropped(box: _Box, axis: int) -> tuple[np.ndarray, list[range]]:
    """The pores within the soil's bounds, and between flat end faces that are nearly whole."""
    spans = []
    for each, areas in enumerate(box.areas):
        least = _FULL * usual_area(areas) if each == axis else 1
        first, last = np.flatnonzero(areas >= least)[[0, -1]].tolist()
        spans.append(range(first, last + 1))
    z, y, x = (slice(span.start, span.stop) for span in spans)
    return np.array([bits.pack(bits.unpack(plane, x.stop)[:, x]) for plane in box.pores[z, y]]), spans


def measure_flow(labels: Labels, slices: range, options: FlowOptions, xp: Any, room: int) -> dict[str, Any]:
    """The `flow` of a summary."""
    volume, side, axis = labels.volume, options.bin, AXES.index(options.axis)
    box = _read(labels, slices, side)
    if not box.areas[0].any():
        raise InputError(f"{volume.name} has no soil" + f" that fills a block of --bin {side}" * (side > 1))
    planes, spans = _cropped(box, axis)
    soil, width, length = int(box.areas[axis][spans[axis]].sum()), len(spans[2]), len(spans[axis])
    del box
    porosity, joined = int(bits.count(planes).sum()) / soil, transport.through_pores(planes, width, axis)
    count, unit = int(bits.count(joined).sum()), "um" if volume.voxel_size else "voxel"
    _require_room(tuple(side * len(span) for span in spans), count, side, room)

    diffusivity, permeability, residuals, notes = 0.0, 0.0, None, [RESOLUTION_NOTE]
    if count:
        # Lengths near 1 keep all weights well within float32.
        spacing, block = np.divide(volume.spacing, min(volume.spacing)), side * min(volume.spacing)
        pores = transport.Pores(joined, width, axis, spacing.tolist())
        found = {"diffusion": pores.diffusion(xp), "stokes": pores.stokes(xp)}
        residuals = {name: each.residual for name, each in found.items()}
        if not all(each <= transport.TOLERANCE for each in residuals.values()):
            raise RunError(
                f"the flow did not converge: its residuals are {residuals}. Try another region or --bin"
            )
        length_over_area = float((length * spacing[axis]) ** 2 / (soil * spacing.prod()))
        diffusivity = found["diffusion"].value * length_over_area
        permeability = found["stokes"].value * length_over_area * block**2
    else:
        notes.append(
            f"No face-connected path of pores joins the two ends along {options.axis}, so nothing passes."
        )
    if not (drags := math.isfinite(permeability)):
        notes.append("There is no solid to hold the water back, so the permeability is undefined.")
    starts = (slices.start, 0, 0)
    return {
        "tortuosity_factor": porosity / diffusivity if count else None,
        "relative_diffusivity": diffusivity,
        "permeability": permeability if drags else None,
        "hydraulic_conductivity": permeability * _CONDUCTIVITY
        if drags and (volume.voxel_size or not count)
        else None,
        "units": {
            "tortuosity_factor": "1",
            "relative_diffusivity": "1",
            "permeability": f"{unit}^2",
            "hydraulic_conductivity": "cm/day",
        },
        "axis": options.axis,
        "bin": side,
        "box": [
            [at + side * span.start, at + side * span.stop] for at, span in zip(starts, spans, strict=True)
        ],
        "porosity": porosity,
        "connected_porosity": count / soil,
        "residuals": residuals,
        "notes": notes,
    }
