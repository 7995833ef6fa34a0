"""Open a scan in whatever form it was written."""

import copy
import os
from pathlib import Path
from typing import Any

from soilct.errors import InputError
from soilct.io.memory import ArrayVolume
from soilct.io.series import find_series
from soilct.io.units import parse_voxel_size
from soilct.io.volume import Volume
from soilct.io.zarrs import MARKERS, from_zarr, open_zarr


def open_volume(source: Any, *, voxel_size: Any = None, shape: Any = None, dtype: Any = None) -> Volume:
    from soilct.io import tiff
    from soilct.io.slices import SliceVolume

    if isinstance(source, Volume):
        volume = copy.copy(source) if voxel_size else source
    elif isinstance(source, str | os.PathLike):
        path = Path(source).absolute()
        if any((path / marker).exists() for marker in MARKERS):
            volume = open_zarr(path)
        elif path.is_dir():
            series = find_series(os.listdir(path), path)
            volume = SliceVolume(path, series.names, [path])
            volume.step = series.step
        elif not path.exists():
            raise InputError(f"{source} does not exist.")
        elif path.suffix.lower() in tiff.SUFFIXES:
            volume = tiff.open_stack(path)
        else:
            volume = SliceVolume(path.parent, [path.name], [path])
    elif type(source).__module__.startswith("zarr."):
        volume = from_zarr(source, "The zarr array", [])
    else:
        volume = ArrayVolume(source)
    if voxel_size is not None:
        volume.voxel_size, volume.voxel_size_source = parse_voxel_size(voxel_size), "--voxel-size"
    return volume
