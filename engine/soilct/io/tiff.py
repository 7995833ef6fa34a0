"""TIFF stacks and pages: plain, BigTIFF, ImageJ and OME."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from soilct.errors import InputError
from soilct.io.calibration import calibrate
from soilct.io.raw import RawVolume
from soilct.io.volume import Volume, checked_shape, describe, grey_dtype, reading, to_grey
from soilct_kernels import threads

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".tf2")

Layout = tuple[tuple[int, int], np.dtype]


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
        page.asarray(out=out[...], maxworkers=1)
    else:
        image = page.asarray(maxworkers=1)
        out[...] = to_grey(np.moveaxis(image, 0, -1) if page.axes[0] == "S" else image, name)


class PagedVolume(Volume):
    """A stack with one page a slice, found at `offsets` in the file."""

    def __init__(self, path: Path, layout: Layout, offsets: list[int]) -> None:
        super().__init__(path, (len(offsets), *layout[0]), layout[1], [path])
        self._offsets = np.array(offsets, np.int64)

    @property
    def read_memory(self) -> int:
        return 4 * self.slice_bytes * threads.count()

    def _page(self, tiff: Any, z: int) -> Any:
        tiff.filehandle.seek(int(self._offsets[z]))
        page, name = tifffile.TiffPage(tiff, index=z), f"Page {z + 1} of {self.name}"
        if (layout := page_layout(page, name)) != (self.shape[1:], self.dtype):
            raise InputError(
                f"{name} is {describe(*layout)}, but the first is {describe(self.shape[1:], self.dtype)}."
            )
        return page

    def _fill(self, z0: int, out: np.ndarray) -> None:
        z1, hands = z0 + len(out), min(threads.count(), len(out))

        def fill(first: int) -> None:
            with open_tiff(self.paths[0]) as tiff:
                for z in range(z0 + first, z1, hands):
                    with reading(name := f"page {z + 1} of {self.name}"):
                        read_page(self._page(tiff, z), out[z - z0], name.replace("p", "P", 1))

        threads.map(fill, range(hands))

    def check(self) -> None:
        with open_tiff(self.paths[0]) as tiff:
            for z in range(len(self)):
                self._page(tiff, z)
        super().check()


class PlanarVolume(Volume):
    """Three or four slices that tifffile, by its default, stored as the colour planes of one page."""

    @property
    def read_memory(self) -> int:
        return 2 * len(self) * self.slice_bytes

    def _fill(self, z0: int, out: np.ndarray) -> None:
        with open_tiff(self.paths[0]) as tiff:
            out[...] = tiff.pages.first.asarray()[z0 : z0 + len(out)]


def _page_offsets(tiff: Any, path: Path) -> list[int]:
    """Follow the chain of pages. Unlike tifffile, do not take a broken chain for a shorter stack."""
    form, file = tiff.tiff, tiff.filehandle
    offsets: dict[int, None] = {}
    offset = tiff.pages.first.offset
    try:
        while offset and offset not in offsets:
            offsets[offset] = None
            file.seek(min(offset, file.size))
            (tags,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
            file.seek(min(offset + form.tagnosize + tags * form.tagsize, file.size))
            (offset,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))
    except struct.error:
        raise InputError(f"{path} is truncated: it ends after page {len(offsets) - 1}.") from None
    if offset:
        raise InputError(f"{path} is damaged: its pages form a loop.")
    return list(offsets)


def declared_slices(tiff: Any) -> int:
    """How many slices ImageJ's or tifffile's description promises; 1 if there is none."""
    first = tiff.pages.first
    if tiff.is_imagej:
        return int(tiff.imagej_metadata.get("images", 1))
    if first.shaped_description:
        shape = tifffile.tifffile.shaped_description_metadata(first.shaped_description)["shape"]
        return math.prod(shape) // first.size
    return 1


def open_stack(path: Path) -> Volume:
    with open_tiff(path) as tiff:
        volume = _stack(tiff, path)
        calibrate(volume, tiff)
    return volume


def _stack(tiff: Any, path: Path) -> Volume:
    first = tiff.pages.first
    layout, declared = page_layout(first, path), declared_slices(tiff)
    checked_shape((declared, *layout[0]), path)
    offsets = _page_offsets(tiff, path)
    stored = first.dtype.newbyteorder(tiff.byteorder)
    plain = first.is_contiguous and first.predictor == 1 and first.fillorder == 1
    plain = plain and first.samplesperpixel == 1 and first.dtype == layout[1]
    # ImageJ writes a single page entry for a stack over 4 GB, with the slices one after another.
    unlisted = len(offsets) == 1 < declared and plain
    if declared > len(offsets) and not (
        unlisted and first.dataoffsets[0] + declared * first.nbytes <= tiff.filehandle.size
    ):
        raise InputError(f"{path} is truncated: it should hold {declared} slices.")
    if tiff.is_ome and len(tiff.series) > 1:
        raise InputError(f"{path} holds {len(tiff.series)} images. Save the one to analyse by itself.")

    if declared > 1 or tiff.is_ome:
        series = tiff.series[0]
        leading = {
            axis: side for axis, side in zip(series.axes, series.shape, strict=True) if axis not in "YXS"
        }
        if sum(side > 1 for side in series.shape[: series.axes.index("Y")]) > 1 + (first.axes[0] == "S"):
            raise InputError(
                f"{path} has axes {series.axes} {series.shape}. Expected one channel and one time."
            )
        depth = math.prod(leading.values())
        if tiff.is_ome and depth > len(offsets):
            raise InputError(
                f"{path} holds {len(offsets)} of its {depth} slices. If the others are in files beside it, "
                "give their folder; otherwise it is truncated."
            )
        whole = len(tiff.series) == 1 and (unlisted or depth == len(offsets))
        if plain and whole and series.dataoffset is not None:
            return RawVolume(path, (depth, *layout[0]), stored, series.dataoffset)
    if len(offsets) == 1 and first.axes == "SYX" and (tiff.is_shaped or first.photometric != 2):
        return PlanarVolume(path, first.shape, layout[1], [path])
    if len(offsets) > 1 and tiff.pages[len(offsets) - 1].aspage().is_reduced:
        offsets = [page.offset for page in tiff.pages if not page.aspage().is_reduced]
    return PagedVolume(path, layout, offsets)
