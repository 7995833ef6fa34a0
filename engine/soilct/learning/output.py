"""Folders of tiles and draft masks. A file that someone has changed is never replaced."""

import io
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import tifffile

from soilct.errors import InputError
from soilct.io.paths import check_output, require_folder, require_replaceable, visible_entries
from soilct.io.series import image_format
from soilct.io.tiff import open_tiff
from soilct.io.volume import Volume

# A private TIFF tag, which image viewers skip and do not save again.
_ARRAYS_TAG = 65_111


def _seal(image: np.ndarray) -> str:
    return f"soilct {zlib.crc32(np.ascontiguousarray(image).data):08x}"


def write_image(path: Path, image: np.ndarray, **arrays: np.ndarray | str | int) -> None:
    """Write an 8-bit TIFF, which carries `arrays` out of sight."""
    tags = []
    if arrays:
        np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
        tags.append((_ARRAYS_TAG, 7, None, packed.getvalue(), True))
    compression = None if arrays else "zlib"
    tifffile.imwrite(
        path, image, software=_seal(image), metadata=None, extratags=tags, compression=compression
    )


def _is_untouched(page: tifffile.TiffPage) -> bool:
    return page.software.startswith("soilct ") and page.software == _seal(page.asarray())


@contextmanager
def carried_arrays(volume: Volume) -> Iterator[dict[str, np.ndarray]]:
    """The arrays that `write_image` put into this file. They are dropped once its pixels have changed."""
    if len(volume) > 1 or image_format(volume.name) != "TIFF":
        yield {}
        return
    with open_tiff(Path(volume.name)) as file:
        page = file.pages.first
        carries = _ARRAYS_TAG in page.tags and _is_untouched(page)
        yield np.load(io.BytesIO(page.tags[_ARRAYS_TAG].value)) if carries else {}


def _is_ours(path: Path) -> bool:
    with suppress(InputError), open_tiff(path) as file:
        return _is_untouched(file.pages.first)
    return False


def _replaceable(out: Path, overwrite: bool) -> list[Path]:
    require_folder(out)
    old = visible_entries(out)
    require_replaceable(old, _is_ours, overwrite)
    return old


@contextmanager
def new_folder(out: Path, inputs: Iterable[Volume], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder, whose files replace those of `out` if the block succeeds."""
    check_output(out, *inputs)
    _replaceable(out, overwrite)
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out)
    except (PermissionError, NotADirectoryError) as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from error
    try:
        with staging as folder:
            yield Path(folder)
            for path in _replaceable(out, overwrite):
                path.unlink()
            for path in Path(folder).iterdir():
                path.rename(out / path.name)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()
