"""TIFF stacks and pages: plain, BigTIFF, ImageJ and OME."""

import json
import logging
import math
import struct
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from soilct.errors import InputError
from soilct.io.calibration import calibrate, ome_pixels
from soilct.io.chunks import shares
from soilct.io.colour import to_grey
from soilct.io.pages import Directories, PageReader, open_pages, page_greys
from soilct.io.raw import RawVolume
from soilct.io.series import FORMATS
from soilct.io.volume import SliceFormat, Volume, checked_shape, describe, grey_dtype, reading
from soilct_kernels import threads

SUFFIXES = tuple(suffix for suffix, kind in FORMATS.items() if kind == "TIFF")
_WHITE_IS_ZERO, _RGB = 0, 2
# More planes than this are slices, even if a writer calls them channels.
_MOST_CHANNELS = 7


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    # Its complaints about damage would reach the terminal beside ours, unless the program logs them.
    if not tifffile.logger().handlers:
        tifffile.logger().addHandler(logging.NullHandler())
    with reading(path), tifffile.TiffFile(path, mode="rb", _multifile=False) as tiff:
        if not tiff.pages:
            raise InputError(f"{path} is truncated: it holds no image.")
        yield tiff


def _page_at(tiff: Any, offset: int) -> Any:
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index=1)


def page_layout(page: Any, name: object) -> SliceFormat:
    """Size and type of a page, whose data must lie within the file."""
    checked_shape((page.imagelength, page.imagewidth), name)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends, default=math.inf) > page.parent.filehandle.size:
        raise InputError(f"{name} is truncated: its data run past the end of the file.")
    if page.dtype is None:
        raise InputError(f"{name} has a sample format that cannot be read.")
    return (page.imagelength, page.imagewidth), grey_dtype(page.dtype, name)


def _is_bilevel_negative(page: Any) -> bool:
    return page.dtype == bool and page.photometric == _WHITE_IS_ZERO


def _shows_zero_white(page: Any) -> bool:
    """tifffile marks its own booleans as WhiteIsZero, and yet means True as 1."""
    first = page.parent.pages.first
    return _is_bilevel_negative(page) and not (first.software.startswith("tifffile") or first.is_shaped)


def describe_tiff(volume: Volume, tiff: Any) -> None:
    """Give `volume` what the file states about itself."""
    calibrate(volume, tiff)
    if _is_bilevel_negative(page := tiff.pages.first):
        meaning = "white, which it stores as 0" if _shows_zero_white(page) else "True, as tifffile writes it"
        volume.notes.append(
            f"The TIFF has one bit a pixel and is marked WhiteIsZero. The value 1 is {meaning}."
        )


def read_page(page: Any, out: np.ndarray, name: object) -> None:
    """Decode a page of the same size and type as `out`."""
    if page.shape == out.shape and page.dtype == out.dtype:
        page.asarray(out=out[...], maxworkers=threads.available())
    else:
        image = page.asarray(maxworkers=threads.available())
        planes = np.moveaxis(image, 0, -1) if page.axes[0] == "S" else image
        out[...] = image if image.ndim == 2 else to_grey(planes, name)
    if (greys := page_greys(page)) is not None:
        out[...] = greys.take(out, mode="clip")
    if _shows_zero_white(page):
        out ^= 1


def _declared_sides(tiff: Any) -> list[int]:
    """The lengths of the axes before y, as the file's description promises them."""
    first = tiff.pages.first
    if tiff.is_ome:
        # tifffile would first list every plane that is promised.
        pixels = ome_pixels(tiff)[0]
        time, depth, channels = (int(pixels.get(f"Size{axis}", 1)) for axis in "TZC")
        if len({each.get("FileName") for each in pixels.findall(".//{*}UUID")}) > 1:
            return [1]  # The planes lie in several files.
        return [time, depth, max(channels // first.samplesperpixel, 1)]
    if tiff.is_imagej:
        described = tiff.imagej_metadata
        sides = [int(described.get(axis, 1)) for axis in ("frames", "slices", "channels")]
        return sides if math.prod(sides) == described.get("images") else [int(described.get("images", 1))]
    if described := first.shaped_description:
        shape = tiff.shaped_metadata[0]["shape"] if described[0] != "{" else json.loads(described)["shape"]
        depth = math.prod(shape) // first.size
        return shape[: -first.ndim] if math.prod(shape[: -first.ndim]) == depth else [depth]
    return []


def _channels(tiff: Any) -> tuple[int, bool]:
    """How many channels are declared, and whether on purpose: some writers call any third axis so."""
    if tiff.is_ome:
        named = [each.get("Name") for each in ome_pixels(tiff)[0].findall("{*}Channel")]
        return _declared_sides(tiff)[-1], any(named)
    if tiff.is_imagej:
        described = tiff.imagej_metadata
        count = int(described.get("channels", 1))
        is_shown = described.get("mode") in ("composite", "color") or bool({"Labels", "LUTs"} & {*described})
        return count, is_shown and count <= _MOST_CHANNELS
    described = json.loads(text) if (text := tiff.pages.first.shaped_description or "")[:1] == "{" else {}
    return dict(zip(described.get("axes", ""), described.get("shape", ()), strict=False)).get("C", 1), True


def holds_unlisted(tiff: Any) -> bool:
    """Tell whether slices follow the only page entry, as in ImageJ's stacks over 4 GB."""
    if tiff.is_ome or tiff.pages.is_multipage:
        return False
    return (depth := math.prod(_declared_sides(tiff))) > 1 and _run_start(tiff, depth) is not None


def _run_start(tiff: Any, depth: int) -> int | None:
    """Where the voxels start, if the file holds just these slices, unencoded and one after another."""
    first = tiff.pages.first
    stored = first.is_contiguous and first.predictor == 1 and first.fillorder == 1
    grey = first.samplesperpixel == 1 and first.dtype == grey_dtype(first.dtype, "")
    if not (stored and grey and page_greys(first) is None):
        return None
    if first.dataoffsets[0] + depth * first.nbytes > tiff.filehandle.size:
        return None
    series, *others = tiff.series
    # Where more was appended and then cut off, the last whole page still points to it.
    if not tiff.is_imagej and Directories(tiff.filehandle).goes_on(tiff.filehandle, tiff.pages[-1].offset):
        return None
    return series.dataoffset if not others and series.size == depth * first.size else None


class PagedVolume(Volume):
    """A stack with one page a slice, found at `offsets` in the file."""

    def __init__(self, path: Path, first: Any, offsets: list[int]) -> None:
        shape, dtype = page_layout(first, path)
        super().__init__(path, (len(offsets), *shape), dtype, [path])
        self._offsets, self._reader = offsets, PageReader(first, dtype)

    @property
    def read_memory(self) -> int:
        return self._reader.memory * min(threads.count(), len(self))

    def _visit(self, pages: Sequence[int], out: np.ndarray | None = None) -> None:
        """Check consecutive pages, and read them into `out` if it is given."""
        with reading(self.name), open_pages(self.paths[0]) as file, ExitStack() as stack:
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
                    page = _page_at(tiff, offset)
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
    with open_pages(path) as file:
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
        channels, is_meant = _channels(tiff)
        if channels > 1 and is_meant:
            raise InputError(
                f"{path} has {channels} channels. Expected one channel and one time point. If they are "
                "slices, save them as such: tifffile needs metadata={'axes': 'ZYX'}."
            )
        volume = _stack(tiff, path)
        describe_tiff(volume, tiff)
    if 1 < channels <= _MOST_CHANNELS:
        volume.doubt(
            f"The TIFF calls its {channels} planes channels, but names none. They are read as slices."
        )
    return volume


def _stack(tiff: Any, path: Path) -> Volume:
    first = tiff.pages.first
    (shape, dtype), sides = page_layout(first, path), _declared_sides(tiff)
    if tiff.is_ome and len(ome_pixels(tiff)) > 1:
        raise InputError(f"{path} holds {len(ome_pixels(tiff))} images. Save the one to analyse by itself.")
    # The one axis beside y and x is z, whatever it is called: few writers name it.
    if sum(side > 1 for side in sides) > 1:
        raise InputError(f"{path} is {describe((*sides, *shape))}. Expected one channel and one time point.")
    depth = checked_shape((max(math.prod(sides), 1), *shape), path)[0]
    if depth > 1 and (start := _run_start(tiff, depth)) is not None:
        return RawVolume(path, (depth, *shape), dtype.newbyteorder(tiff.byteorder), start)
    offsets = _page_offsets(tiff, path)
    ends = (first, _page_at(tiff, offsets[-1]))
    # A stack of colour pages declares its depth. Appended slabs declare that of the first alone.
    is_planar = any(page.axes == "SYX" for page in ends) and (first.axes != "SYX" or depth == 1)
    if is_planar and (tiff.is_shaped or (len(offsets) == 1 and first.photometric != _RGB)):
        planes = PlanarVolume(path, [_page_at(tiff, offset) for offset in offsets])
        if any(page.photometric != _RGB for page in ends) or not planes.is_grey_as_rgb():
            planes.notes.append("The planes of its pages are read as slices.")
            return planes
    if depth > len(offsets):
        raise InputError(f"{path} is truncated: it holds fewer than its {depth} slices.")
    if len(offsets) > 1 and (first.is_reduced or _page_at(tiff, offsets[-1]).is_reduced):
        # Thumbnails and the levels of a pyramid. Some writers mark every page as one.
        pages = [_page_at(tiff, offset) for offset in offsets]
        full = [page for page in pages if not page.is_reduced] or pages
        first, offsets = full[0], [page.offset for page in full]
    return PagedVolume(path, first, offsets)


class PlanarVolume(Volume):
    """Slabs of three or four slices, which tifffile by its default stores as the colour planes of a page."""

    def __init__(self, path: Path, pages: list[Any]) -> None:
        counts = [page.shape[0] if page.axes == "SYX" else 1 for page in pages]
        shape, dtype = page_layout(pages[0], path)
        super().__init__(path, (sum(counts), *shape), dtype, [path])
        for number, page in enumerate(pages, 1):
            self.require(page_layout(page, name := f"{path}, page {number},"), name, "the first page")
        self._offsets, self._starts = [page.offset for page in pages], np.cumsum([0, *counts]).tolist()

    @property
    def read_memory(self) -> int:
        return 2 * max(np.diff(self._starts).tolist()) * self.slice_bytes

    def is_grey_as_rgb(self) -> bool:
        """Tell whether each page is one image after all, by the middle one."""
        planes = self.read(start := self._starts[len(self._offsets) // 2], start + 3)
        return bool((planes == planes[0]).all())

    def _fill(self, z0: int, out: np.ndarray) -> None:
        with open_tiff(self.paths[0]) as tiff:
            for index in range(bisect(self._starts, z0) - 1, bisect(self._starts, z0 + len(out) - 1)):
                planes = _page_at(tiff, self._offsets[index]).asarray().reshape(-1, *self.shape[1:])
                part = planes[max(z0 - self._starts[index], 0) : z0 + len(out) - self._starts[index]]
                out[max(self._starts[index] - z0, 0) :][: len(part)] = part
