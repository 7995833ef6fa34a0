"""Zarr v2 and v3 arrays and OME-Zarr images."""

import contextlib
import functools
import itertools
import math
import os
import tempfile
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from soilct.errors import InputError, RunError
from soilct.io.chunks import overlaps
from soilct.io.store import Store
from soilct.io.units import VoxelSize, micrometres, plausible
from soilct.io.volume import Volume, reading, stamp
from soilct_kernels import threads

MARKERS = ("zarr.json", ".zarray", ".zgroup")
# Decoded voxels held at once. A thicker layer of chunks goes through a temporary file.
LAYER_BYTES = 128 << 20
LAYERS_KEPT = 2
MOST_FILES = 100_000


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in MARKERS)


def _files(folder: Path) -> Iterator[Path]:
    """The files of an array in a fixed order, as many as can be listed in a few seconds."""

    def walk() -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            folders.sort()
            yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))

    return itertools.islice(walk(), MOST_FILES)


class StoreVolume(Volume):
    """A store that soilct wrote, read without zarr."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.path, store.shape, store.dtype, [store.path])
        self.store, self.step = store, store.step
        if store.voxel_size:
            self.voxel_size, self.voxel_size_source = store.voxel_size, "OME-Zarr metadata"

    @property
    def read_memory(self) -> int:
        return threads.count() * (4 << 20)

    def _fill(self, z0: int, out: np.ndarray) -> None:
        try:
            self.store.read(z0, z0 + len(out), out=out)
        except RunError as error:
            raise InputError(str(error)) from error

    def check(self) -> None:
        try:
            self.store.check()
        except RunError as error:
            raise InputError(str(error)) from error

    def _stamps(self) -> list[Any]:
        return [stamp(file) for file in _files(self.store.path / "0")]


class _Layers:
    """The layers of chunks that were decoded last, so that consecutive slabs do not decode them again."""

    def __init__(self, key: str) -> None:
        self.key, self.lock = key, threading.Lock()
        self.kept: OrderedDict[int, np.ndarray | IO[bytes]] = OrderedDict()

    def trim(self, count: int) -> None:
        while len(self.kept) > count:
            if not isinstance(layer := self.kept.popitem(last=False)[1], np.ndarray):
                layer.close()

    def __del__(self) -> None:
        self.trim(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_layers, (self.key,)


@functools.lru_cache(maxsize=2)
def _shared_layers(key: str) -> _Layers:
    """A worker unpickles the volume for each task, and all those copies share their layers."""
    return _Layers(key)


class ZarrVolume(Volume):
    """Any zarr array. `axes` are the positions of z (None if there is none), y and x among its axes."""

    def __init__(
        self, array: Any, name: object, paths: list[Path], axes: tuple[int | None, int, int]
    ) -> None:
        shape = tuple(1 if axis is None else array.shape[axis] for axis in axes)
        super().__init__(name, shape, array.dtype, paths)
        self._array, self._axes = array, axes
        self._chunks = tuple(
            1 if axis is None else min(array.chunks[axis], array.shape[axis]) for axis in axes
        )
        self._layers = _Layers(uuid.uuid4().hex)

    @property
    def read_memory(self) -> int:
        layer = min(self._chunks[0] * self.slice_bytes, LAYER_BYTES)
        return (LAYERS_KEPT + 2) * layer + 2 * math.prod(self._chunks) * self.dtype.itemsize

    def _box(self, *box: slice) -> np.ndarray:
        """Decode a (z, y, x) box."""
        parts = dict(zip(self._axes, box, strict=True))
        with reading(self.name):
            data = self._array[tuple(parts.get(axis, 0) for axis in range(self._array.ndim))]
        order = np.argsort(np.argsort([axis for axis in self._axes if axis is not None]))
        data = np.ascontiguousarray(data.transpose(order), self.dtype)
        return data.reshape(-1, *data.shape[-2:])

    def _decode_layer(self, index: int) -> np.ndarray | IO[bytes]:
        depth, rows, columns = self._chunks
        span, (_, height, width) = slice(index * depth, (index + 1) * depth), self.shape
        if depth * self.slice_bytes <= LAYER_BYTES:
            return self._box(span, slice(None), slice(None))
        # Whole chunks are decoded in bands, and put in slice order in the file.
        fit = max(1, LAYER_BYTES // (depth * rows * columns * self.dtype.itemsize))
        across = -(-width // columns)
        rows, columns = rows * max(1, fit // across), columns * min(fit, across)
        try:
            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            for y in range(0, height, rows):
                for x in range(0, width, columns):
                    for z, image in enumerate(self._box(span, slice(y, y + rows), slice(x, x + columns))):
                        for j, run in enumerate([image] if columns >= width else image):
                            file.seek(((z * height + y + j) * width + x) * self.dtype.itemsize)
                            if file.write(run.data) != run.nbytes:
                                raise OSError(0, "the disk is full")
        except OSError as error:
            raise RunError(
                f"Could not unpack the deep chunks of {self.name} in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with more room."
            ) from error
        return file

    def _fill(self, z0: int, out: np.ndarray) -> None:
        depth, z1 = self._chunks[0], z0 + len(out)
        aligned = z0 % depth == 0 and (z1 % depth == 0 or z1 == len(self))
        if aligned and z0 // depth not in self._layers.kept:
            out[...] = self._box(slice(z0, z1), slice(None), slice(None))
            return
        kept = self._layers.kept
        with self._layers.lock:
            for index, source, target in overlaps(range(z0, z1), depth):
                if index not in kept:
                    self._layers.trim(LAYERS_KEPT - 1)
                    kept[index] = self._decode_layer(index)
                kept.move_to_end(index)
                layer = kept[index]
                if isinstance(layer, np.ndarray):
                    out[target] = layer[source]
                else:
                    layer.seek(source.start * self.slice_bytes)
                    for image in out[target]:
                        layer.readinto(image.data)  # type: ignore[attr-defined]

    def _corner(self) -> np.ndarray:
        """Part of the last chunk. A whole slice could cost the whole array."""
        return self._box(slice(-1, None), slice(-16, None), slice(-16, None))

    def _chunk_files(self) -> Iterator[Path]:
        return _files(self.paths[0] / self._array.path) if self.paths else iter(())

    def check(self) -> None:
        for file in self._chunk_files():
            if stamp(file)[0] == 0:
                raise InputError(f"{file} is truncated: it is empty.")
        self._corner()

    def _stamps(self) -> list[Any]:
        return [stamp(file) for file in self._chunk_files()]

    def _samples(self) -> Iterator[np.ndarray]:
        return iter([self._corner()]) if self.paths else super()._samples()


def _axes(shape: tuple[int, ...], names: list[str] | None, name: object) -> tuple[int | None, int, int]:
    """Find z, y and x by their names if they have them, else by position."""
    names = [str(axis).lower() for axis in names or []]
    if len(names) == len(shape) and {"y", "x"} <= set(names):
        y, x = names.index("y"), names.index("x")
    else:
        names, y, x = [""] * len(shape), len(shape) - 2, len(shape) - 1
    rest = [
        axis for axis, side in enumerate(shape) if axis not in (y, x) and (side != 1 or names[axis] == "z")
    ]
    if y < 0 or len(rest) > 1 or any(names[axis] in ("t", "c") for axis in rest):
        raise InputError(
            f"{name} has shape {shape}. Expected z, y and x, with one time point and one channel."
        )
    return (rest[0] if rest else None), y, x


def _ome_voxel_size(multiscale: dict[str, Any], axes: tuple[int | None, int, int]) -> VoxelSize | None:
    scale = np.ones(len(multiscale.get("axes", [])))
    for owner in (multiscale["datasets"][0], multiscale):
        for transform in owner.get("coordinateTransformations") or []:
            if transform["type"] == "scale":
                scale = scale * transform["scale"]
    used = [axes[2] if axis is None else axis for axis in axes]
    if not scale.size or (scale[used] == 1).all():
        return None
    described = [multiscale["axes"][axis] for axis in used]
    units = [micrometres(axis.get("unit")) if isinstance(axis, dict) else None for axis in described]
    return plausible([size * (unit or 0) for size, unit in zip(scale[used], units, strict=True)])


def _multiscale(group: Any) -> dict[str, Any] | None:
    attributes = group.attrs.asdict()
    return (attributes.get("ome", attributes).get("multiscales") or [None])[0]


def _from_node(
    node: Any, name: object, paths: list[Path], multiscale: dict[str, Any] | None = None
) -> Volume:
    """Open a zarr array, an OME-Zarr image, or a group that holds one of them."""
    with reading(name):
        while not hasattr(node, "shape"):
            if multiscale := _multiscale(node):
                node = node[multiscale["datasets"][0]["path"]]
                continue
            members = sorted(key for key in node if key not in ("OME", "labels"))
            if len(members) != 1:
                found = ", ".join(members[:6]) or "nothing"
                raise InputError(f"{name} is a zarr group that holds {found}. Give the path of one array.")
            node = node[members[0]]
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        if multiscale and "axes" in multiscale:
            names = [axis["name"] if isinstance(axis, dict) else axis for axis in multiscale["axes"]]
        axes = _axes(node.shape, names, name)
        volume = ZarrVolume(node, name, paths, axes)
        if multiscale and (size := _ome_voxel_size(multiscale, axes)):
            volume.voxel_size, volume.voxel_size_source = size, "OME-Zarr metadata"
    return volume


def from_library(node: Any) -> Volume:
    """Open a zarr array or group that a program hands over."""
    root = getattr(node.store, "root", None)
    paths = [root.absolute()] if isinstance(root, Path) else []
    return _from_node(node, root or "The zarr array", paths)


def open_zarr(path: Path) -> Volume:
    with contextlib.suppress(InputError):
        return StoreVolume(Store(path))
    import zarr

    def node(folder: Path) -> Any:
        return zarr.open(zarr.storage.LocalStore(folder, read_only=True), mode="r")

    with reading(path):
        # One level of a pyramid has its axes and scale in the group above it.
        if is_zarr(path.parent) and (multiscale := _multiscale(parent := node(path.parent))):
            for dataset in multiscale["datasets"]:
                if dataset["path"] == path.name:
                    return _from_node(
                        parent[path.name], path, [path.parent], multiscale | {"datasets": [dataset]}
                    )
        return _from_node(node(path), path, [path])
