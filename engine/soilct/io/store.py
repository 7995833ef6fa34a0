"""OME-Zarr 0.5 stores that are written a slab at a time."""

import json
import os
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from soilct.errors import InputError, RunError
from soilct.io.chunks import Triple, destination
from soilct.io.paths import make_folder, write_file
from soilct.io.shards import ShardedArray, write_shards
from soilct.labels import Legend
from soilct_kernels import threads

COARSEST_SIDE = 256
_BAND_PIXELS = 1 << 16


def slab_depth(shape: tuple[int, ...]) -> int:
    """Slices in a slab: 16 for a whole core's slices, up to 64 for small ones, fewer past 4096²."""
    area = shape[-2] * shape[-1]
    fitting = (depth for depth in (64, 32, 16, 8, 4, 2) if depth * area <= 1 << (24 if depth > 16 else 28))
    return next(fitting, 1)


def _factors(shape: Triple, slab: int) -> list[Triple]:
    """Reduction along (z, y, x) at each level. No level mixes slabs, so a slab owns its shards."""
    factors = [(1, 1, 1)]
    while max(shape[1:]) > COARSEST_SIDE * factors[-1][1]:
        factor = 2 * factors[-1][1]
        factors.append((min(factor, slab) if shape[0] > 1 else 1, factor, factor))
    return factors


def _levels(path: Path, shape: Triple, dtype: np.dtype, slab: int, shuffle: str) -> list[ShardedArray]:
    return [
        ShardedArray(
            path / str(i),
            (-(-shape[0] // z), -(-shape[1] // y), -(-shape[2] // x)),
            dtype,
            slab // z,
            shuffle,
        )
        for i, (z, y, x) in enumerate(_factors(shape, slab))
    ]


def _halved(block: np.ndarray, step: int) -> np.ndarray:
    """Average over 2×2 pixels and `step` slices, which is 1 or 2."""
    out = np.empty([-(-n // s) for n, s in zip(block.shape, (step, 2, 2), strict=True)], block.dtype)
    band = max(1, _BAND_PIXELS // out.shape[2])

    def average(corner: tuple[int, int]) -> None:
        z, y = corner
        part = block[z * step : (z + 1) * step, 2 * y : 2 * (y + band)]
        total = np.add(part[0], part[-1], dtype=np.promote_types(block.dtype, np.float32))
        if total.shape[0] % 2 or total.shape[1] % 2:
            total = np.pad(total, [(0, side % 2) for side in total.shape], mode="edge")
        total = total[::2] + total[1::2]
        mean = (total[:, ::2] + total[:, 1::2]) / 8
        out[z, y : y + band] = mean if block.dtype.kind == "f" else np.rint(mean)

    threads.map(average, product(range(len(out)), range(0, out.shape[1], band)))
    return out


def _ome(factors: list[Triple], voxel_size: Any, step: int, legend: Legend | None) -> dict[str, Any]:
    name, size = (
        "scan" if legend is None else "labels",
        np.array(voxel_size or (1.0, 1.0, 1.0)) * (step, 1, 1),
    )
    unit = {"unit": "micrometer"} if voxel_size else {}
    datasets = []
    for level, factor in enumerate(np.array(factors)):
        shift = size * (factor - 1) / 2 if legend is None else np.zeros(3)
        transforms = [
            {"type": "scale", "scale": (size * factor).tolist()},
            {"type": "translation", "translation": shift.tolist()},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    axes = [{"name": axis, "type": "space", **unit} for axis in "zyx"]
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"name": name, "axes": axes, "datasets": datasets}],
    }
    if legend is not None:
        ome["image-label"] = {
            "colors": [{"label-value": value, "rgba": [*rgb, 255]} for value, (_, rgb) in legend.items()],
            "properties": [{"label-value": value, "name": label} for value, (label, _) in legend.items()],
        }
    return ome


class Store:
    """A (z, y, x) volume with its pyramid. Any number of processes may write different slabs at once.

    Attributes
    ----------
    slab, slabs : int
        Slices in a slab, and the number of slabs.
    levels : int
        Resolutions in the pyramid; `factors[level]` is the reduction along (z, y, x).
    voxel_size : tuple of float or None
        (z, y, x) in µm.
    legend : dict or None
        Name and colour of each label; None for grey values.
    step : int
        1, or the interval of a sampled series, whose slices lie so many voxels apart.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        try:
            attributes = json.loads((self.path / "zarr.json").read_bytes())["attributes"]
            own, ome = attributes["soilct"], attributes["ome"]
            first = json.loads((self.path / "0" / "zarr.json").read_bytes())
            self.shape: Triple = tuple(first["shape"])
            self.dtype = np.dtype(first["data_type"])
            self.slab: int = own["slab"]
            self.step: int = own["step"]
            self.factors = _factors(self.shape, self.slab)
            shuffle = first["codecs"][0]["configuration"]["codecs"][1]["configuration"]["shuffle"]
            self._arrays = _levels(self.path, self.shape, self.dtype, self.slab, shuffle)
            if first != self._arrays[0].metadata():
                raise ValueError("another program rewrote it")
            scale = ome["multiscales"][0]
            z, y, x = scale["datasets"][0]["coordinateTransformations"][0]["scale"]
            z = float(f"{z / own.get('step_in_scale', 1):.12g}")
            self.voxel_size = (z, y, x) if scale["axes"][0].get("unit") == "micrometer" else None
            self.legend: Legend | None = None
            if labels := ome.get("image-label"):
                self.legend = {
                    colour["label-value"]: (label["name"], tuple(colour["rgba"][:3]))
                    for colour, label in zip(labels["colors"], labels["properties"], strict=True)
                }
        except (OSError, LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise InputError(f"{path} is not a store that soilct wrote ({error}).") from error
        self.slabs = -(-self.shape[0] // self.slab)
        self.levels = len(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path,)

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        shape: tuple[int, ...],
        dtype: DTypeLike,
        *,
        slab: int,
        voxel_size: tuple[float, ...] | None = None,
        legend: Legend | None = None,
        step: int = 1,
    ) -> "Store":
        """Write the metadata. Slabs that are already there are kept, so a resumed run may call it again."""
        if slab < 1 or slab & (slab - 1):
            raise ValueError(f"slab must be a power of two, not {slab}")
        path, (z, y, x) = Path(path), map(int, shape)
        ome = _ome(_factors((z, y, x), slab), voxel_size, step, legend)
        # Labels leave most bits clear, and sorted by bit they compress in half the time.
        shuffle = "shuffle" if legend is None else "bitshuffle"
        levels = _levels(path, (z, y, x), np.dtype(dtype).newbyteorder("="), slab, shuffle)
        documents = {array.path: array.metadata() for array in levels}
        attributes = {"ome": ome, "soilct": {"slab": slab, "step": step, "step_in_scale": step}}
        documents[path] = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        try:
            for folder, document in documents.items():
                make_folder(folder)
                target, content = folder / "zarr.json", json.dumps(document, indent=1).encode()
                if not target.is_file() or target.read_bytes() != content:
                    write_file(target, content)
        except OSError as error:
            raise RunError(f"Could not write {path}: {error.strerror}") from error
        return cls(path)

    @staticmethod
    def write_memory(shape: tuple[int, ...], dtype: DTypeLike, slab: int) -> int:
        """Bytes that `write` holds beyond the block: the shards if nothing compresses, and the pyramid."""
        area, size = shape[-2] * shape[-1], np.dtype(dtype).itemsize
        return int(1.35 * min(slab, shape[0]) * area * size) + threads.count() * (3 << 20)

    def span(self, index: int) -> tuple[int, int]:
        """First slice of a slab, and the one after its last."""
        return index * self.slab, min((index + 1) * self.slab, self.shape[0])

    def level_shape(self, level: int) -> Triple:
        return self._arrays[level].shape

    def write(self, index: int, block: np.ndarray) -> str:
        """Write slab `index` at every level, replacing whatever is there, and return a token for `verify`."""
        z0, z1 = self.span(index)
        if index < 0 or block.shape != (z1 - z0, *self.shape[1:]) or block.dtype != self.dtype:
            raise ValueError(f"{block.shape} {block.dtype} is not slab {index} of {self.shape} {self.dtype}")
        blocks = [block]
        for finer, (z, y, x) in pairwise(self.factors):
            # A mean of labels would be another label.
            blocks.append(_halved(blocks[-1], z // finer[0]) if self.legend is None else block[::z, ::y, ::x])
        try:
            return write_shards(index, self._arrays, blocks)
        except OSError as error:
            raise RunError(f"Could not write {self.path}: {error.strerror}") from error

    def verify(self, index: int, token: str) -> bool:
        """Tell whether every shard of a slab still holds the bytes that `write` put there."""
        try:
            return token == "".join(array.token(index) for array in self._arrays)
        except RunError:
            return False

    def is_edited(self, index: int, token: str) -> bool:
        """Tell whether another program has written a slab: its full resolution is sound, but not ours."""
        try:
            return not token.startswith(self._arrays[0].token(index))
        except RunError:
            return False

    def lacks(self, index: int) -> bool:
        """Tell whether a slab's full resolution is missing: lost, or deleted by zarr for being all 0."""
        return not self._arrays[0].shard_path(index).exists()

    def fill_gap(self, index: int) -> None:
        """Write a slab's missing full resolution as zeros."""
        z0, z1 = self.span(index)
        write_shards(index, self._arrays[:1], [np.zeros((z1 - z0, *self.shape[1:]), self.dtype)])

    def check(self) -> None:
        """Raise RunError if a full-resolution shard is missing or cut short."""
        threads.map(self._arrays[0].table, range(self.slabs))

    def read(
        self,
        z0: int,
        z1: int,
        level: int = 0,
        *,
        rows: slice = slice(None),
        columns: slice = slice(None),
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """Read slices z0 to z1 of a level, in that level's indices, decoding only the chunks in the box.

        With `out`, the result is its first slices. A missing or damaged shard raises RunError.
        """
        array = self._arrays[level]
        box = (slice(max(z0, 0), max(z1, 0)), rows, columns)
        spans = [range(side)[part] for side, part in zip(array.shape, box, strict=True)]
        if any(span.step != 1 for span in spans):
            raise ValueError("rows and columns take no step")
        out = destination(out, [len(span) for span in spans], self.dtype)
        array.read(tuple(span.start for span in spans), out)
        return out

    def array(self, level: int = 0) -> Any:
        """Open a level as a read-only zarr array."""
        import zarr

        return zarr.open_array(self._arrays[level].path, mode="r")
