"""Relative density by depth: the soil's mean grey above that of air, as a share of its average."""

import numpy as np

from soilct.survey.result import Survey

# A reference counts if this share of the soil's slices has it. A wall must stand so far out from the air.
_MOST_SLICES, _LEAST_WALL = 0.8, 0.2


def _smoothed(greys: np.ndarray, has_soil: np.ndarray) -> np.ndarray | None:
    """A running median, which keeps the steps of a stitched scan. None if the reference is seldom seen."""
    from scipy import ndimage

    seen = np.flatnonzero(np.isfinite(greys) & has_soil)
    if len(seen) < max(_MOST_SLICES * has_soil.sum(), 1):
        return None
    # About a straight line, which a median would flatten at the ends.
    line = np.polyval(np.polyfit(seen, greys[seen], min(len(seen) - 1, 1)), seen)
    smooth = line + ndimage.median_filter(greys[seen] - line, 2 * max(len(seen) // 100, 5) + 1, mode="mirror")
    return np.interp(np.arange(len(greys)), seen, smooth)


def relative_density(greys: np.ndarray, voxels: np.ndarray, survey: Survey) -> tuple[np.ndarray, str]:
    """Each slice's density, from the raw greys (slices, 3) of its soil, air and wall, and its soil `voxels`.

    Also names what the drift was taken from. The survey's own correction would flatten a real gradient.
    """
    has_soil = np.isfinite(greys[:, 0]) & (voxels > 0)
    air, wall = (_smoothed(greys[:, kind], has_soil) for kind in (1, 2))
    density, source = greys[:, 0] - (survey.air if air is None else air), "none" if air is None else "air"
    if (
        air is not None
        and wall is not None
        and (wall - air).min() > _LEAST_WALL * (survey.matrix - survey.air)
    ):
        density, source = density / (wall - air), "wall and air"
    mean = np.average(density[has_soil], weights=voxels[has_soil]) if has_soil.any() else 0
    return np.where(has_soil, density / (mean if mean > 0 else np.nan), np.nan), source
