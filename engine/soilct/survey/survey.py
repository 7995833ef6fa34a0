"""Surveys a scan from a bounded sample of its slices."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from soilct.errors import InputError
from soilct.io.volume import Volume
from soilct.survey import sample as sampling
from soilct.survey import windows
from soilct.survey.fields import Nodes
from soilct.survey.outline import Outline, find_outline
from soilct.survey.result import Survey, check_mask, read_mask
from soilct.survey.sample import Sample
from soilct.survey.scale import Scale, find_scale
from soilct.survey.shading import find_shading
from soilct.survey.surfaces import find_surfaces, within_surfaces
from soilct_kernels import threads
from soilct_kernels.histogram import LEVELS

# Corrected grey is binned over this range, with air at 0 and matrix at 1.
_BINNED = (-2, 6)


def survey_memory(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """Bytes that `survey` holds at its peak."""
    pixels, slices = math.prod(shape[1:]), min(shape[0], sampling.SLICES + 2 * sampling.END_SLICES)
    cells = slices * pixels // sampling.bin_width(shape) ** 2
    reading = min(threads.count(), slices) * pixels * (3 * np.dtype(dtype).itemsize + 2)
    return 20 * cells + max(reading, 50 * min(windows.PIXELS, slices * pixels)) + 10_000_000


def _drawn_nodes(mask: Volume, volume: Volume, sample: Sample, nodes: Nodes) -> np.ndarray:
    check_mask(mask, volume)
    at = np.ix_(*(nodes.positions(len(cells)).astype(int) for cells in sample.nodes))
    inside = np.stack(threads.map(lambda z: read_mask(mask, z, z + 1)[0][at], sample.z))
    if not inside.any():
        raise InputError(f"the core mask {mask.name} marks no soil, or too little to survey: soil is above 0")
    return inside


def _overridden(scale: Scale, air: float | None, matrix: float | None) -> Scale:
    if air is not None:
        scale = replace(scale, air=air, air_source="given")
    if matrix is not None:
        scale = replace(scale, matrix=matrix)
    if scale.air >= scale.matrix:
        raise InputError(f"air ({scale.air:g}) must be darker than the matrix ({scale.matrix:g}): give both")
    return scale


def _bins(sample: Sample, dtype: np.dtype, scale: Scale, correct: bool) -> tuple[float, float]:
    if correct:
        low, high = (scale.air + grey * (scale.matrix - scale.air) for grey in _BINNED)
        return low, (high - low) / LEVELS
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        return float(np.iinfo(dtype).min), 1.0
    return sample.low, (sample.high - sample.low) / (LEVELS - 1)


def _warnings(scale: Scale, own: Scale, found: dict[str, Any]) -> list[str]:
    contrast = scale.matrix - scale.air
    doubts = {
        "No pore or air was found to set the grey scale by, so its contrast is assumed. "
        "Give --air if it is known.": scale.air_source == "assumed",
        f"Noise is {scale.noise / contrast:.0%} of the contrast between air and matrix, "
        "so small pores are lost.": scale.noise > 0.35 * contrast,
        f"The matrix's grey varies by {found['cupping'] + found['drift']:.0%} of the contrast, "
        "which is more than is usual for cupping and drift.": found["cupping"] + found["drift"] > 0.45,
        f"--matrix is {scale.matrix:g}, but the matrix of this scan lies near {own.matrix:.5g}.": abs(
            own.matrix - scale.matrix
        )
        > 0.2 * contrast,
    }
    return [message for message, holds in doubts.items() if holds]


def _described(outline: Outline, sample: Sample, step: int) -> dict[str, Any]:
    lean = np.hypot(*(outline.axis[-1] - outline.axis[0])) * sample.width
    return {
        "kind": "column" if outline.walled else "no wall",
        "diameter_voxels": 2 * outline.radius * sample.width,
        "tilt_degrees": math.degrees(math.atan2(lean, max(1, np.ptp(sample.z)) * step)),
    }


def survey(
    volume: Volume,
    *,
    core: str | Volume = "auto",
    air: float | None = None,
    matrix: float | None = None,
    correct: bool = True,
) -> Survey:
    """Find the soil and the grey scale.

    Parameters
    ----------
    core : "auto", "none" or Volume
        With "none", every voxel is labelled, but the scale still comes from the soil alone.
    air, matrix : float, optional
        Raw values that replace those found.
    correct : bool
        Remove cupping and drift.
    """
    sample = Sample.read(volume)
    if sample is None:
        raise InputError(f"{volume.name} is blank: no slice that was sampled has two different grey values")
    nodes = Nodes(sample.z, (sample.width - 1) / 2, sampling.NODE_STEP * sample.width)
    outline, fields = find_outline(sample), {}
    shape: dict[str, Any]
    if isinstance(core, Volume):
        inside, shape = _drawn_nodes(core, volume, sample, nodes), {"kind": "mask"}
    else:
        clearance = outline.clearance(sample) if outline else np.ones_like(sample.at_nodes(sample.cells))
        surfaces = find_surfaces(sample, clearance > 0, volume.step, interior=outline is None)
        inside = within_surfaces(clearance, surfaces, sample.z) > 0
        top, bottom = (float(np.median(end)) if abs(end).max() < 1e7 else None for end in surfaces)
        shape = _described(outline, sample, volume.step) if outline else {"kind": "interior"}
        shape |= {"top": top, "bottom": bottom}
        if core == "none":
            shape = {"kind": "none"}
        elif outline or top is not None or bottom is not None:
            fields = {"clearance": clearance, "surfaces": surfaces}
    inside &= np.isfinite(sample.at_nodes(sample.cells))
    if not inside.any():
        raise InputError(f"no soil was found in {volume.name}. Give a mask with --core")

    shading = find_shading(sample, outline, inside) if correct else np.zeros(inside.shape, np.float32)
    stacks, soil, offsets = windows.read_windows(volume, sample, nodes, inside, shading)
    own = find_scale(stacks, soil, offsets, outline.air if outline else None)
    scale = _overridden(own, air, matrix)
    if shading.any():
        limit = 0.6 * (scale.matrix - scale.air)
        fields["shading"] = shading = shading.clip(-limit, limit)
    middle = int(inside.sum(axis=(1, 2)).argmax())
    ranges = {"cupping": shading[middle][inside[middle]], "drift": shading[:, inside[middle]].mean(axis=1)}
    found: dict[str, Any] = {
        name: float(np.ptp(v)) / (scale.matrix - scale.air) for name, v in ranges.items()
    }
    return Survey(
        scale,
        _bins(sample, volume.dtype, scale, correct),
        nodes,
        fields,
        found | {"core": shape},
        _warnings(scale, own, found),
        core if isinstance(core, Volume) else None,
    )
