"""TIFF stacks and pages: plain, BigTIFF, ImageJ and OME."""

import logging
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from soilct.errors import InputError
from soilct.io.calibration import calibrate
from soilct.io.chunks import shares
from soilct.io.colour import through_palette, to_grey
from soilct.io.pages import Directories, PageReader
from soilct.io.raw import RawVolume
from soilct.io.series import FORMATS
from soilct.io.volume import Layout, Volume, checked_shape, grey_dtype, reading
from soilct_kernels import threads

SUFFIXES = tuple(suffix for suffix, kind in FORMATS.items() if kind == "TIFF")


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    # Its complaints about damage would reach the terminal beside ours, unless the program logs them.
    if not tifffile.logger().handlers:
        tifffile.logger().addHandler(logging.NullHandler())
    with reading(path), tifffile.TiffFile(path, mode="rb", _multifile=False) as tiff:
        if not tiff.pages:
            raise InputError(f"{path} is truncated: it holds no image.")
        yield tiff


def page_layout(page: Any, name: object) -> Layout:
    """Size and type of a page, whose data must lie within the file."""
    checked_shape((page.imagelength, page.imagewidth), name)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends, default=math.inf) > page.parent.filehandle.size:
        raise InputError(f"{name} is truncated: its data run past the end of the file.")
    if page.dtype is None:
        raise InputError(f"{name} has a sample format that cannot be read.")
    return (page.imagelength, page.imagewidth), grey_dtype(page.dtype, name)


def read_page(page: Any, out: np.ndarray, name: object) -> None:
    """Decode a page of the same size and type as `out`."""
    if page.shape == out.shape and page.dtype == out.dtype:
        page.asarray(out=out[...], maxworkers=threads.available())
    else:
        image = page.asarray(maxworkers=threads.available())
        planes = np.moveaxis(image, 0, -1) if page.axes[0] == "S" else image
        out[...] = image if image.ndim == 2 else to_grey(planes, name)
    if page.photometric == 3 and out.dtype == np.uint8 and (palette := page.colormap) is not None:
        out[...] = through_palette(out, (palette.T >> 8 * (palette.max() > 255)).astype(np.uint8))


def declared_slices(tiff: Any) -> int:
    """How many slices ImageJ's or tifffile's description promises; 1 if there is none."""
    first = tiff.pages.first
    if tiff.is_imagej:
        return int(tiff.imagej_metadata.get("images", 1))
    if first.shaped_description:
        shape = tifffile.tifffile.shaped_description_metadata(first.shaped_description)["shape"]
        return math.prod(shape) // first.size
    return 1


def holds_unlisted(tiff: Any) -> bool:
    """Tell whether slices follow the only page entry, as in ImageJ's stacks over 4 GB."""
    first, declared = tiff.pages.first, declared_slices(tiff)
    room = tiff.filehandle.size - first.dataoffsets[0]
    return (
        declared > 1 and not tiff.pages.is_multipage and _is_plain(first) and declared * first.nbytes <= room
    )


def _is_plain(page: Any) -> bool:
    """Tell whether the bytes of a page are its voxels."""
    stored = page.is_contiguous and page.predictor == 1 and page.fillorder == 1
    return stored and page.samplesperpixel == 1 and page.dtype == grey_dtype(page.dtype, "")


class PagedVolume(Volume):
    """A stack with one page a slice, found at `offsets` in the file."""

    def __init__(self, path: Path, first: Any, offsets: list[int]) -> None:
        shape, dtype = page_layout(first, path)
        super().__init__(path, (len(offsets), *shape), dtype, [path])
        self._offsets, self._reader = offsets, PageReader(first, dtype)

    @property
    def read_memory(self) -> int:
        return 4 * self.slice_bytes * threads.count()

    def _visit(self, pages: Sequence[int], out: np.ndarray | None = None) -> None:
        """Check consecutive pages, and read them into `out` if it is given."""
        with reading(self.name), open(self.paths[0], "rb") as file, ExitStack() as stack:
            tiff = None
            for i, z in enumerate(pages):
                offset = self._offsets[z]
                if (
                    self._reader.locate(file, offset)
                    if out is None
                    else self._reader.read(file, out[i], offset)
                ):
                    continue
                tiff = tiff or stack.enter_context(open_tiff(self.paths[0]))
                with reading(name := f"{self.name}, page {z + 1},"):
                    tiff.filehandle.seek(offset)
                    page = tifffile.TiffPage(tiff, index=z)
                    self.require(page_layout(page, name), name, "the first page")
                    if out is not None:
                        read_page(page, out[i], name)

    def _fill(self, z0: int, out: np.ndarray) -> None:
        runs = shares(range(z0, z0 + len(out)))
        threads.map(lambda pages: self._visit(pages, out[pages[0] - z0 :]), runs)

    def check(self) -> None:
        self._visit(range(len(self)))
        super().check()


def _page_offsets(tiff: Any, path: Path) -> list[int]:
    """Follow the chain of pages. Unlike tifffile, do not take a broken chain for a shorter stack."""
    offsets: dict[int, None] = {}
    offset = tiff.pages.first.offset
    with open(path, "rb") as file:
        directories = Directories(file)
        try:
            while offset and offset not in offsets:
                offsets[offset] = None
                offset = directories.entries(file, offset)[1]
        except struct.error:
            raise InputError(f"{path} is truncated: it ends after page {len(offsets) - 1}.") from None
    if offset:
        raise InputError(f"{path} is damaged: its pages form a loop.")
    return list(offsets)


def open_stack(path: Path) -> Volume:
    with open_tiff(path) as tiff:
        volume = _stack(tiff, path)
        calibrate(volume, tiff)
    return volume


def _series_depth(tiff: Any, path: Path) -> int:
    """The length of the one axis beside y and x, whatever it is called: few writers say that it is z."""
    if tiff.is_ome and len(tiff.series) > 1:
        raise InputError(f"{path} holds {len(tiff.series)} images. Save the one to analyse by itself.")
    series = tiff.series[0]
    depths = [side for side in series.shape[: -tiff.pages.first.ndim] if side > 1]
    if len(depths) > 1:
        raise InputError(f"{path} has axes {series.axes} {series.shape}. Expected one channel and one time.")
    return math.prod(depths)


def _stack(tiff: Any, path: Path) -> Volume:
    first = tiff.pages.first
    (shape, dtype), declared = page_layout(first, path), declared_slices(tiff)
    checked_shape((max(declared, 1), *shape), path)
    offsets, unlisted = _page_offsets(tiff, path), holds_unlisted(tiff)
    if declared > len(offsets) and not unlisted:
        raise InputError(f"{path} is truncated: it should hold {declared} slices.")
    if declared > 1 or tiff.is_ome:
        depth = _series_depth(tiff, path)
        if tiff.is_ome and depth > len(offsets):
            raise InputError(
                f"{path} holds {len(offsets)} of its {depth} slices. If the others are in files beside it, "
                "give their folder; otherwise it is truncated."
            )
        whole = unlisted or (depth == len(offsets) and first.photometric != 3)
        if whole and _is_plain(first) and (start := tiff.series[0].dataoffset) is not None:
            return RawVolume(path, (depth, *shape), dtype.newbyteorder(tiff.byteorder), start)
    if len(offsets) == 1 and first.axes == "SYX" and (tiff.is_shaped or first.photometric != 2):
        planes = PlanarVolume(path, first.shape, dtype, [path])
        if first.photometric != 2 or not planes.is_one_image():
            planes.notes.append(f"The {len(planes)} planes of its one page are read as slices.")
            return planes
    if len(offsets) > 1 and (first.is_reduced or tiff.pages[len(offsets) - 1].aspage().is_reduced):
        # Thumbnails and the levels of a pyramid. Some writers mark every page as one.
        pages = [page.aspage() for page in tiff.pages]
        full = [page for page in pages if not page.is_reduced] or pages
        first, offsets = full[0], [page.offset for page in full]
    return PagedVolume(path, first, offsets)


class PlanarVolume(Volume):
    """Three or four slices that tifffile, by its default, stored as the colour planes of one page."""

    @property
    def read_memory(self) -> int:
        return 2 * len(self) * self.slice_bytes

    def is_one_image(self) -> bool:
        """Tell whether this is grey saved as RGB after all."""
        planes = self.read(0, 3)
        return bool((planes == planes[0]).all())

    def _fill(self, z0: int, out: np.ndarray) -> None:
        with open_tiff(self.paths[0]) as tiff:
            out[...] = tiff.pages.first.asarray()[z0 : z0 + len(out)]
