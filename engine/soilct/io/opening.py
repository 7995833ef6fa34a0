"""Open a scan in whatever form it was written."""

import copy
import fnmatch
import glob
import os
from pathlib import Path
from typing import Any

from soilct.errors import InputError
from soilct.io import series, sidecars
from soilct.io.memory import ArrayVolume
from soilct.io.raw import open_raw
from soilct.io.scanners import Headers
from soilct.io.units import parse_dtype, parse_shape, parse_voxel_size
from soilct.io.volume import Volume, checked_shape, describe, reading
from soilct.io.zarrs import MARKERS, from_library, is_zarr, open_zarr
from soilct.runner.folder import check_finished

_UNSUPPORTED = (
    ".jpg",
    ".jpeg",
    ".dcm",
    ".nii",
    ".nrrd",
    ".mha",
    ".mhd",
    ".h5",
    ".npy",
    ".txm",
    ".gz",
    ".zip",
)


def open_volume(source: Any, *, voxel_size: Any = None, shape: Any = None, dtype: Any = None) -> Volume:
    """Open a scan without reading its voxels.

    Parameters
    ----------
    source : path or array
        A folder or glob of TIFF, PNG or BMP slices; a TIFF stack; zarr or OME-Zarr; a `.vol` file or its
        `.pcr` or `.vgi`; a raw file; or a NumPy, CuPy, torch or zarr array. Files are only ever read.
    voxel_size : str, float or (z, y, x), optional
        Such as ``"32um"``; numbers are in µm. By default it comes from the scanner's header beside the
        scan, else from the file's own calibration, else it is None.
    shape, dtype : optional
        (z, y, x) and type of a raw file, such as ``"300,676,676"`` and ``"uint16"``.

    Returns
    -------
    Volume
        Has `shape` (z, y, x), `dtype` and `voxel_size` (z, y, x) in µm, and slices like an array.

    Raises
    ------
    InputError
        If the input is missing, damaged or ambiguous. The message names the file and the cause.

    Examples
    --------
    >>> import numpy as np
    >>> volume = open_volume(np.zeros((4, 40, 50), "uint16"), voxel_size="0.032mm")
    >>> volume.voxel_size, volume[1:3].shape
    ((32.0, 32.0, 32.0), (2, 40, 50))
    """
    size = None if voxel_size is None else parse_voxel_size(voxel_size)
    shape = None if shape is None else checked_shape(parse_shape(shape), "--shape")
    dtype = None if dtype is None else parse_dtype(dtype)
    if isinstance(source, Volume):
        volume = source if size is None else copy.copy(source)
    elif isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise InputError("The input path is empty.")
        with reading(source):
            volume, headers = _open_path(Path(source).expanduser().absolute(), shape, dtype)
        if headers and size is None:
            headers.calibrate(volume)
    elif type(source).__module__.startswith("zarr."):
        volume = from_library(source)
    elif hasattr(source, "shape"):
        volume = ArrayVolume(source)
    else:
        raise InputError(f"Expected a path or an array, not {type(source).__name__}.")
    if shape not in (None, volume.shape) or (dtype is not None and dtype.name != volume.dtype.name):
        raise InputError(
            f"{volume.name} says that it is {describe(volume.shape, volume.dtype)}. "
            "--shape and --dtype are for raw files: leave them out."
        )
    if size is not None:
        volume.voxel_size, volume.voxel_size_source = size, "--voxel-size"
    return volume


def _open_path(path: Path, shape: Any, dtype: Any) -> tuple[Volume, Headers | None]:
    if not path.exists():
        return _open_pattern(path)
    if path.name in MARKERS:
        path = path.parent
    if is_zarr(path):
        check_finished(path)
        return open_zarr(path), None
    if path.is_dir():
        return _open_folder(path, Headers(path), shape, dtype)
    if not path.is_file():
        raise InputError(f"{path} is not a regular file.")
    if path.suffix.lower() in sidecars.SUFFIXES:
        headers = Headers(path.parent, chosen=path)
        if described := headers.described_file():
            return _open_file(described, headers, shape, dtype), headers
        return _open_folder(path.parent, headers, shape, dtype)
    headers = Headers(path.parent)
    headers.narrow(path.name, strictly=True)
    return _open_file(path, headers, shape, dtype), headers


def _open_file(path: Path, headers: Headers, shape: Any, dtype: Any) -> Volume:
    from soilct.io import tiff

    suffix = path.suffix.lower()
    if suffix in tiff.SUFFIXES:
        return tiff.open_stack(path)
    if suffix in series.SUFFIXES:
        return _open_slices(path.parent, [path.name], [path], headers)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{path}: {suffix} files are not supported. Save the scan as TIFF or raw.")
    if shape is not None and dtype is not None:
        return open_raw(path, shape, dtype, "--shape and --dtype")
    header = headers.layout_header()
    if header is None:
        raise InputError(
            f"{path} has no .pcr or .vgi header beside it. If it is a raw volume, give both --shape Z,Y,X "
            "and --dtype."
        )
    layout = header.layout()
    volume = open_raw(path, layout.shape, layout.dtype, header.path.name, layout.offset)
    if "1" in header.get("file1", "Mirror"):
        volume.notes.append(f"{header.path.name} shows the volume mirrored; it is read as stored.")
    return volume


def _open_folder(folder: Path, headers: Headers, shape: Any, dtype: Any) -> tuple[Volume, Headers]:
    names = headers.names
    volumes = [name for name in names if name.lower().endswith(".vol") and not name.startswith(".")]
    if len(volumes) > 1:
        raise InputError(f"{folder} holds more than one volume: {series.listed(volumes)}. Give one of them.")
    if volumes:
        # GE and Nikon keep the projections in the same folder.
        headers.narrow(volumes[0])
        volume = _open_file(folder / volumes[0], headers, shape, dtype)
        volume.notes.append(f"Of the files in the folder, {volumes[0]} is the scan.")
        volume.paths.append(folder)
        return volume, headers
    check_finished(folder)
    return _open_slices(folder, names, [folder], headers), headers


def _open_pattern(pattern: Path) -> tuple[Volume, Headers]:
    if not glob.has_magic(str(pattern)):
        raise InputError(f"{pattern} does not exist.")
    if pattern.parent.is_dir():
        # Brackets in the folder's own name are not part of the pattern, and `*.tif` also means `*.TIF`.
        names = os.listdir(pattern.parent)
        matching = [name for name in names if fnmatch.fnmatchcase(name.lower(), pattern.name.lower())]
        files = [pattern.parent / name for name in matching]
    else:
        files = [Path(name) for name in glob.glob(str(pattern))]
    folders = sorted({str(file.parent) for file in files})
    if not files:
        raise InputError(f"{pattern} does not exist, and no file matches it as a pattern.")
    if len(folders) > 1:
        raise InputError(f"{pattern} matches files in several folders: {series.listed(folders)}. Choose one.")
    headers = Headers(files[0].parent)
    return _open_slices(files[0].parent, [file.name for file in files], files, headers), headers


def _open_slices(folder: Path, names: list[str], paths: list[Path], headers: Headers) -> Volume:
    from soilct.io import tiff
    from soilct.io.slices import SliceVolume

    found = series.find_series(names, folder, headers.reconstruction_prefixes())
    first = folder / found.names[0]
    headers.narrow(first.name)
    volume: Volume
    if len(found.names) == 1 and first.suffix.lower() in tiff.SUFFIXES:
        volume = tiff.open_stack(first)
        volume.paths += [path for path in paths if path != first]
    else:
        volume = SliceVolume(folder, found.names, paths)
    headers.refuse_projections(volume, first.name)
    volume.step = found.step
    if skipped := [name for name in found.skipped if Path(name).suffix.lower() not in sidecars.SUFFIXES]:
        volume.notes.append(f"Skipped as not slices of this scan: {series.listed(skipped, 20)}.")
    if found.step > 1:
        volume.notes.append(
            f"The slice numbers go up by {found.step}: this is a sampled series, and its slices are not "
            "treated as neighbours."
        )
    return volume
