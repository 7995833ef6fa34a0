"""Reading scans and writing stores, beside tifffile, Pillow and zarr used directly."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from PIL import Image
from scipy import ndimage

from benchmarks.harness import Figure, Table, check, ratio, timed
from soilct import open_volume
from soilct.io.store import Store
from soilct.labels import PHASES
from soilct_kernels import threads

SLAB = 16
# The least share of the direct reader's speed.
TARGET = 0.8

# Opens the input, and returns what reads the slices z0 to z1 from it.
Opener = Callable[[], Callable[[int, int], np.ndarray]]


def _scan(depth: int, side: int) -> np.ndarray:
    """16-bit texture with noise, which compresses as little as a real scan does."""
    random = np.random.default_rng(0)
    texture = 20_000 + 40_000 * ndimage.gaussian_filter(random.standard_normal((side + depth, side)), 4)
    return np.stack(
        [
            texture[z : z + side].astype("u2") + random.integers(0, 900, (side, side), "u2")
            for z in range(depth)
        ]
    )


def _tiff_folder(path: Path, data: np.ndarray, **options: Any) -> Opener:
    path.mkdir()
    for z, image in enumerate(data):
        tifffile.imwrite(path / f"s{z:04}.tif", image, **options)

    def opener() -> Any:
        files = sorted(path.iterdir())
        return lambda z0, z1: tifffile.imread(files[z0:z1], ioworkers=threads.count())

    return opener


def _png_folder(path: Path, data: np.ndarray) -> Opener:
    path.mkdir()
    threads.map(
        lambda z: Image.fromarray(data[z]).save(path / f"s{z:04}.png", compress_level=1), range(len(data))
    )

    def opener() -> Any:
        files = sorted(path.iterdir())
        return lambda z0, z1: np.stack([np.asarray(Image.open(file)) for file in files[z0:z1]])

    return opener


def _tiff_stack(path: Path, data: np.ndarray, **options: Any) -> Opener:
    tifffile.imwrite(path, data, **options)

    def read(z0: int, z1: int) -> np.ndarray:
        with tifffile.TiffFile(path) as file:
            whole = z1 - z0 == len(data)
            return file.asarray(key=None if whole else range(z0, z1), maxworkers=threads.count())

    return lambda: read


def _zarr_opener(path: Path) -> Any:
    array = zarr.open_array(path, mode="r")
    return lambda z0, z1: array[z0:z1]


def _zarr(path: Path, data: np.ndarray, **options: Any) -> Opener:
    zarr.create_array(path, data=data, **options)
    return partial(_zarr_opener, path)


def _written(path: Path, data: np.ndarray, **options: Any) -> Store:
    store = Store.create(path, data.shape, data.dtype, slab=SLAB, **options)
    for index in range(store.slabs):
        store.write(index, data[slice(*store.span(index))])
    return store


def _store(path: Path, data: np.ndarray) -> Opener:
    return partial(_zarr_opener, _written(path, data).path / "0")


def _forms(data: np.ndarray) -> Iterator[tuple[str, str, np.ndarray, Callable[..., Opener]]]:
    """Name, file name, voxels and writer. The slow codecs get fewer slices."""
    small, few = data.reshape(-1, 128, 128)[:1024], data[: max(len(data) // 4, SLAB)]
    yield "TIFF slices", "slices", data, _tiff_folder
    yield "TIFF slices, 128²", "slices", small, _tiff_folder
    yield "TIFF slices, LZW", "slices", few, partial(_tiff_folder, compression="lzw", rowsperstrip=8)
    yield "PNG slices", "slices", few, _png_folder
    yield "TIFF stack", "stack.tif", data, _tiff_stack
    yield "ImageJ stack, big-endian", "stack.tif", data, partial(_tiff_stack, imagej=True, byteorder=">")
    yield "TIFF stack, Deflate", "stack.tif", few, partial(_tiff_stack, compression="zlib", predictor=True)
    yield "TIFF stack, tiles", "stack.tif", few, partial(_tiff_stack, compression="zstd", tile=(256, 256))
    yield "zarr 3, a slice a chunk", "a.zarr", data, partial(_zarr, chunks=(1, *data.shape[1:]))
    yield "zarr 2, 64³ chunks", "a.zarr", data, partial(_zarr, chunks=(64, 64, 64), zarr_format=2)
    yield (
        "zarr 3, 32³ chunks in shards",
        "a.zarr",
        data[:32],
        partial(_zarr, chunks=(32,) * 3, shards=(32, 256, 256)),
    )
    yield "soilct's store", "a.zarr", data, _store


def _in_slabs(opener: Opener, depth: int, slab: int) -> None:
    read = opener()
    for z in range(0, depth, slab):
        read(z, min(z + slab, depth))


def _rate(data: np.ndarray, time: Figure) -> Figure:
    rate = data.nbytes / time.value / 1e6
    return Figure(rate, "MB/s", "higher", spread=time.spread and rate * time.spread / time.value)


def _reading(folder: Path, scan: np.ndarray, repeats: int) -> Table:
    table = Table(
        "Reading a scan",
        f"Open and read 16-bit slices of {scan.shape[1]}² from the page cache, whole and in slabs of {SLAB}, "
        f"on {threads.count()} threads. The direct reader is tifffile with as many workers, zarr, or Pillow.",
    )
    for name, file, data, write in _forms(scan):
        (folder / "form").mkdir()
        theirs = write(path := folder / "form" / file, data)
        check(np.array_equal(open_volume(path)[:], data), f"soilct reads {name}")
        check(np.array_equal(theirs()(0, len(data)), data), f"the direct reader reads {name}")
        row: dict[str, Any] = {"form": name}
        for way, slab in (("whole", len(data)), ("slabs", SLAB)):
            direct, ours = (
                timed(partial(_in_slabs, opener, len(data), slab), repeats, warm=False)
                for opener in (theirs, lambda path=path: open_volume(path).read)
            )
            row |= {
                f"{way}: direct": _rate(data, direct),
                f"{way}: soilct": _rate(data, ours),
                f"{way}: ratio": ratio(direct, ours, TARGET),
            }
        table.rows.append(row)
        shutil.rmtree(folder / "form")
    return table


def _writing(folder: Path, scan: np.ndarray, repeats: int) -> Table:
    table = Table(
        "Writing a store",
        "soilct writes all levels of the pyramid. zarr writes only the full resolution, with the same "
        "shards and codecs.",
    )
    phases = np.digitize(scan, [17_500, 18_000, 25_000]).astype("u1")
    for name, data, legend in (("labels", phases, PHASES), ("16-bit grey", scan, None)):
        store = _written(folder / name, data, legend=legend)
        array = zarr.open_array(store.path / "0", mode="r+")

        def direct(array: Any = array, data: np.ndarray = data) -> None:
            for z in range(0, len(data), SLAB):
                array[z : z + SLAB] = data[z : z + SLAB]

        theirs = timed(direct, repeats, warm=False)
        ours = timed(partial(_written, store.path, data, legend=legend), repeats, warm=False)
        check(np.array_equal(array[:], data), f"zarr reads the {name} that soilct wrote")
        table.rows.append(
            {
                "voxels": name,
                "zarr": _rate(data, theirs),
                "soilct": _rate(data, ours),
                "ratio": ratio(theirs, ours),
            }
        )
    return table


def run(quick: bool) -> list[Table]:
    scan, repeats = (_scan(64, 384), 3) if quick else (_scan(64, 1024), 5)
    with tempfile.TemporaryDirectory() as folder:
        return [_reading(Path(folder), scan, repeats), _writing(Path(folder), scan, repeats)]
