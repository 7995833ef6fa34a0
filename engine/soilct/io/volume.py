"""What every form of scan looks like once it is open."""

import hashlib
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from soilct.errors import InputError, RunError
from soilct.io.chunks import destination
from soilct.io.units import VoxelSize
from soilct.labels import Legend

MAX_SIDE = 32_768
MAX_DEPTH = 1_000_000
MAX_VOXELS = 10**13
FINGERPRINT_SLICES = 5

# The size and type of a slice.
SliceFormat = tuple[tuple[int, ...], np.dtype]


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Name the file in whatever a decoder raises: on damaged input they raise all kinds of errors."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
        raise InputError(f"Cannot read {name}: it is truncated or damaged ({error}).") from error


def describe(shape: tuple[int, ...], dtype: DTypeLike | None = None) -> str:
    return "×".join(map(str, shape)) + ("" if dtype is None else f" {np.dtype(dtype).name}")


def checked_shape(shape: tuple[int, ...], name: object) -> tuple[int, int, int]:
    """Return (z, y, x), after dropping leading axes of length one; refuse empty and absurd sizes."""
    full = tuple(map(int, shape))
    leading = [side for side in full[:-2] if side != 1]
    if len(full) < 2 or len(leading) > 1:
        raise InputError(f"{name} has shape {full}. Expected one grey slice (y, x) or a stack (z, y, x).")
    z, y, x = (*(leading or [1]), *full[-2:])
    if min(z, y, x) < 1:
        raise InputError(f"{name} is empty: its shape is {describe((z, y, x))}.")
    if max(y, x) > MAX_SIDE or z > MAX_DEPTH or z * y * x > MAX_VOXELS:
        raise InputError(
            f"{name} claims {describe((z, y, x))} voxels. The limit is {MAX_SIDE:,} along a slice's side, "
            f"{MAX_DEPTH:,} slices and {MAX_VOXELS:.0e} voxels."
        )
    return z, y, x


def grey_dtype(dtype: DTypeLike, name: object) -> np.dtype:
    """The native type in which voxels stored as `dtype` are returned."""
    stored = np.dtype(dtype).newbyteorder("=")
    if stored.kind not in "buif":
        raise InputError(f"{name} holds {stored} values, not grey values.")
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(stored.name, stored.name))


class Volume:
    """A lazy, read-only (z, y, x) scan. Index it like an array, or `read` slabs from any thread.

    Attributes
    ----------
    shape, dtype
        The type is in native byte order.
    voxel_size : tuple of float or None
        (z, y, x) in µm; `voxel_size_source` says where it came from.
    step : int
        1, or the interval between the slice numbers of a sampled series.
    legend : dict or None
        Name and colour of each value, for labels that soilct wrote.
    notes : list of str
        What a user should know about how the input was read. Those among `doubts` too may change results.
    exported : dict
        For a stack from `soilct export`: its "source", its "class", and the file of its "outline".
    paths : list of Path
        The files and folders it lives in; empty for arrays.
    read_memory : int
        Bytes that reading holds beyond the slab that it returns.
    """

    ndim = 3
    # Whether NaN is how the format's padding is read, and so nothing to warn of.
    is_padded = False

    def __init__(self, name: object, shape: tuple[int, ...], dtype: DTypeLike, paths: list[Path]) -> None:
        self.name = str(name)
        self.shape = checked_shape(shape, name)
        self.dtype = grey_dtype(dtype, name)
        self.paths = paths
        self.voxel_size: VoxelSize | None = None
        self.voxel_size_source: str | None = None
        self.step = 1
        self.legend: Legend | None = None
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.exported: dict[str, str] = {}

    def doubt(self, note: str) -> None:
        self.notes.append(note)
        self.doubts.append(note)

    @property
    def contiguous(self) -> bool:
        """False for a sampled series, whose slices are not neighbours."""
        return self.step == 1

    @property
    def spacing(self) -> tuple[float, ...]:
        """The voxel's sides in the unit of results: µm, or voxels if its size is unknown."""
        return tuple(self.voxel_size or (1.0, 1.0, 1.0))

    @property
    def slice_bytes(self) -> int:
        return self.shape[1] * self.shape[2] * self.dtype.itemsize

    @property
    def read_memory(self) -> int:
        return 0

    def _fill(self, z0: int, out: np.ndarray) -> None:
        raise NotImplementedError

    def read(self, z0: int, z1: int, *, out: np.ndarray | None = None) -> np.ndarray:
        """Return slices z0 to z1, cut to the volume's depth, in a new array or the first slices of `out`."""
        z0, z1 = max(int(z0), 0), min(int(z1), self.shape[0])
        out = destination(out, (max(z1 - z0, 0), *self.shape[1:]), self.dtype)
        if len(out):
            self._fill(z0, out)
        return out

    def slice_name(self, z: int) -> str:
        """What to call slice z in a message."""
        return f"slice {z}"

    def check(self) -> None:
        """Raise InputError for what would fail later, such as a truncated file, mostly from headers."""
        for z in {len(self) // 2, len(self) - 1}:
            self.read(z, z + 1)

    def require(self, layout: SliceFormat, name: object, first: str) -> None:
        """Refuse the slice `name` unless it has the size and type of the `first`."""
        if layout != (expected := (self.shape[1:], self.dtype)):
            raise InputError(f"{name} is {describe(*layout)}, but {first} is {describe(*expected)}.")

    def _stamps(self) -> list[Any]:
        """Cheap facts that change when the content does."""
        return [stamp(path) for path in self.paths[:1]]

    def _samples(self) -> Iterator[np.ndarray]:
        """A few slices of a file; all those of an array, which has no time of change."""
        count = FINGERPRINT_SLICES if self.paths else len(self)
        for z in sorted(set(np.linspace(0, len(self) - 1, count).round().astype(int))):
            yield self.read(z, z + 1)

    def fingerprint(self) -> str:
        """A quick digest of the shape and type, each file's size and time of change, and some voxels."""
        digest = hashlib.sha256(repr((self.shape, self.dtype.name, self.step, self._stamps())).encode())
        for sample in self._samples():
            digest.update(sample.data)
        return digest.hexdigest()[:32]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = key if isinstance(key, tuple) else (key,)
        if not keys or keys[0] is Ellipsis:
            keys = keys[1:] if len(keys) == 4 else (slice(None), *keys)
        first, rest = keys[0], keys[1:]
        if not isinstance(first, slice):
            if np.ndim(first):
                return np.stack([self[(z, *rest)] for z in np.arange(len(self))[first]])
            z = range(len(self))[operator.index(first)]
            return self.read(z, z + 1)[(0, *rest)]
        span, within = range(len(self))[first], (slice(None), *rest)
        if span.step == 1 and not rest:
            return self.read(span.start, span.stop)
        # Crop a few slices at a time, so that a section through a whole core needs little memory.
        batch = max(1, (64 << 20) // self.slice_bytes) if span.step == 1 else 1
        parts = [
            self.read(z, z + len(span[i * batch :][:batch]))[within].copy()
            for i, z in enumerate(span[::batch])
        ]
        return np.concatenate(parts or [self.read(0, 0)[within]])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(0, len(self)), dtype)

    def __repr__(self) -> str:
        return f"<Volume {self.name!r}: {describe(self.shape, self.dtype)}, voxel size {self.voxel_size}>"


def stamp(path: Path) -> tuple[int, int]:
    with reading(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns
