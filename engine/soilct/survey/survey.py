"""Surveys a scan from a bounded sample of its slices."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from soilct.errors import InputError
from soilct.io.volume import Volume
from soilct.survey import outline as outlines
from soilct.survey import sample as sampling
from soilct.survey import windows
from soilct.survey.checks import find_doubt
from soilct.survey.fields import Lattice, Sampled
from soilct.survey.outline import Outline, find_outline
from soilct.survey.padding import Padding
from soilct.survey.region import Region, read_mask
from soilct.survey.result import Survey
from soilct.survey.sample import Sample
from soilct.survey.scale import LEAST_CONTRAST, Greys, GreyScale, find_greys, noise_of
from soilct.unet.spec import SURVEYED
from soilct_kernels import threads
from soilct_kernels.histogram import LEVELS

# Corrected grey is binned over this range, with air at 0 and matrix at 1.
_BINNED = (-2, 6)
# Nodes along a side of the fields of air and matrix, and at least along z.
_NODES, _DEPTHS = 48, 41


def survey_memory(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """Bytes that `survey` holds at its peak, beside torch."""
    pixels = math.prod(shape[1:])
    slices = min(shape[0], sampling.SLICES + sampling.PROBES + sampling.ROUNDS * sampling.ADDED)
    cells = slices * (4 * pixels // sampling.bin_width(shape) ** 2 + 10 * outlines.SIDE**2)
    voxel = np.dtype(dtype).itemsize
    reading = pixels * max(
        min(threads.count(), slices) * (2 * voxel + 8), min(sampling.PROBES, slices) * (2 * voxel + 1) + 12
    )
    count = min(windows.COUNT, slices * math.prod(-(-side // windows.SIDE) for side in shape[1:]))
    return cells + max(reading, 70 * slices * outlines.SIDE**2, 70 * count * windows.SIDE**2) + 20_000_000


def _drawn(mask: Volume, sample: Sample) -> Outline:
    """A user's mask as an outline. It tells nothing of the air round the soil."""
    lattice = Lattice.over(sample.box, outlines.SIDE)
    at = np.ix_(
        *(
            np.rint(nodes).astype(int).clip(0, n - 1)
            for nodes, n in zip(lattice.positions, mask.shape[1:], strict=True)
        )
    )
    inside = np.stack(threads.map(lambda z: read_mask(mask, z, z + 1)[0][at], sample.z))
    if not inside.any():
        raise InputError(f"the core mask {mask.name} marks no soil, or too little to survey: soil is above 0")
    clearance = Sampled(sample.z, lattice, inside - np.float32(0.5))
    return Outline("mask", clearance, np.full(len(inside), np.nan), 0)


def _shading(sample: Sample, greys: Greys, soil: Sampled) -> tuple[list[Sampled], np.ndarray]:
    """The fields of air and matrix at nodes, in the sample's grey, and each node's share of the soil."""
    frame, lattice = greys.matrix.frame, Lattice.over(sample.box, _NODES)
    ends = [end for step in frame.steps for end in step.ends]
    z = np.unique([*np.linspace(*frame.ends, _DEPTHS).round(), *ends])
    y, x = lattice.positions
    fields = [
        Sampled(z, lattice, level.at(z[:, None, None], y[:, None], x)) for level in (greys.air, greys.matrix)
    ]
    inside = soil.planes(z)[:, soil.lattice.nearest(y, 0)[:, None], soil.lattice.nearest(x, 1)] > 0
    weights = (inside + 1e-9) * (np.gradient(z) if len(z) > 1 else np.ones(1))[:, None, None]
    return fields, weights / weights.sum()


def _overridden(scale: GreyScale, air: float | None, matrix: float | None) -> GreyScale:
    given = scale
    if air is not None:
        given = replace(given, air=air, air_source="given", air_error=0.0)
    if matrix is not None:
        given = replace(given, matrix=matrix, matrix_error=0.0)
    if given.air >= given.matrix:
        raise InputError(f"air ({given.air:g}) must be darker than the matrix ({given.matrix:g}): give both")
    contrast = scale.matrix - scale.air
    levels = (given.air - scale.air) / contrast, (given.matrix - scale.air) / contrast
    return replace(given, noise=scale.noise * contrast / (given.matrix - given.air), levels=levels)


def _bins(sample: Sample, scale: GreyScale, correct: bool) -> tuple[float, float]:
    dtype = sample.volume.dtype
    if correct:
        low, high = (scale.air + grey * (scale.matrix - scale.air) for grey in _BINNED)
        return low, (high - low) / LEVELS
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        return float(np.iinfo(dtype).min), 1.0
    extremes = [cells.extremes for cells in sample.slices.values()]
    return float(np.min(extremes)), float(np.ptp(extremes)) / (LEVELS - 1)


def _warnings(scale: GreyScale, own: GreyScale) -> list[str]:
    warnings = []
    if scale.air_source == "assumed":
        warnings.append(
            "No pore or air was found to set the grey scale by, so its contrast is assumed. "
            "Give --air if it is known."
        )
    if scale.noise > 0.35:
        warnings.append(
            f"Noise is {scale.noise:.0%} of the contrast between air and matrix, so small pores are lost."
        )
    if abs(own.matrix - scale.matrix) > 0.2 * (scale.matrix - scale.air):
        warnings.append(
            f"--matrix is {scale.matrix:g}, but the matrix of this scan lies near {own.matrix:.5g}."
        )
    return warnings


def _ranges(matrix: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """How far the matrix's grey ranges across the soil, and along it."""
    middle = int(weights.sum(axis=(1, 2)).argmax())
    inside = weights[middle] > 0.5 * weights[middle].max()
    return {
        "cupping": float(np.ptp(matrix[middle][inside])),
        "drift": float(np.ptp(matrix[:, inside].mean(axis=1))),
    }


def survey(
    volume: Volume,
    *,
    core: str | Volume = "auto",
    air: float | None = None,
    matrix: float | None = None,
    levels: tuple[float, float] = SURVEYED,
    correct: bool = True,
    check: bool = False,
) -> Survey:
    """Find the soil and the grey scale.

    Parameters
    ----------
    core : "auto", "none" or Volume
        With "none", every voxel is labelled, but the scale still comes from the soil alone.
    air, matrix : float, optional
        Raw values that replace those found.
    levels : (float, float)
        A model's air and matrix, where those found are 0 and 1. They stand in for values not given.
    correct : bool
        Remove cupping, drift, haze and the steps of a stitched scan.
    check : bool
        Label a few windows, and set the result's `doubt` if they cannot be trusted. Not if `air` is given.
    """
    sample = Sample.read(volume)
    if sample is None:
        raise InputError(f"{volume.name} is blank: no slice that was sampled has two different grey values")
    drawn = core if isinstance(core, Volume) else None
    outline = find_outline(sample) if drawn is None else _drawn(drawn, sample)
    clearance = outline.clearance
    region = Region(None if drawn is not None or outline.inside.all() else clearance, sample.padding, drawn)
    coarse = np.where(outline.inside, sample.on(clearance.lattice), np.nan)
    soil = Sampled(clearance.z, clearance.lattice, np.where(np.isnan(coarse), -1, 1).astype(np.float32))
    seen = (
        windows.read_windows(sample, soil.z, soil.lattice, coarse, region.mask)
        if soil.values.max() > 0
        else None
    )
    if seen is None or not len(seen.grey):
        raise InputError(f"no soil was found in {volume.name}. Give a mask with --core")

    greys = find_greys(sample, soil, seen, outline.air)
    fields, weights = _shading(sample, greys, soil)
    means = [float((field.values * weights).sum()) for field in fields]
    means[0] = min(means[0], means[1] - 1e-6)
    own_air, own_matrix = sample.to_raw(means).tolist()
    own = GreyScale(own_air, own_matrix, noise_of(greys.flat), greys.air_source, *greys.errors)
    air, matrix = (
        own_air + level * (own_matrix - own_air) if raw is None and level != usual else raw
        for raw, level, usual in zip((air, matrix), levels, SURVEYED, strict=True)
    )
    scale = _overridden(own, air, matrix)
    contrast, shading = (scale.matrix - scale.air) / sample.unit, {}
    found: dict[str, Any] = {"cupping": 0.0, "drift": 0.0, "seams": []}
    if correct:
        low, high = (
            (level - sample.zero) / sample.unit + (field.values.astype(np.float64) - mean)
            for level, field, mean in zip((scale.air, scale.matrix), fields, means, strict=True)
        )
        low = np.minimum(low, high - LEAST_CONTRAST * contrast)
        shading = {
            name: replace(fields[0], values=grey.astype(np.float32))
            for name, grey in (("air", low), ("matrix", high))
        }
        seams = zip(greys.matrix.frame.steps, greys.matrix.steps, strict=True)
        found = _ranges(high / contrast, weights) | {
            "seams": sorted(math.ceil(step.middle) for step, rise in seams if rise)
        }

    found["core"] = {"kind": "mask"} if drawn is not None else outline.describe(volume.step)
    if core != "auto":
        region = Region(None, Padding(), drawn)
        found["core"] = {"kind": "none" if drawn is None else "mask"}
    found["padding"] = list(region.padding.values)
    notes = [
        f"Constant regions of the value {value:g} at the border were taken for padding, and got label 0. "
        "If they are air within the soil, give --core none or a mask."
        for value in region.padding.values
    ]
    doubt = find_doubt(sample, outline, greys, seen.even, own) if check and air is None else None
    references = {} if outline.references is None else {"depths": clearance.z, "points": outline.references}
    bins, warnings = _bins(sample, scale, correct), _warnings(scale, own)
    return Survey(
        scale, bins, region, shading, found, warnings, notes, references, doubt, (sample.zero, sample.unit)
    )
