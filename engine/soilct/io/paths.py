"""Where output may go, and how it appears there whole or not at all."""

import errno
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from soilct.errors import InputError, Occupied
from soilct.phrases import listed

if TYPE_CHECKING:
    from soilct.io.volume import Volume


# Internal names are short, since Windows limits a path to 260 characters.
PARTIAL, _UNIQUE = ".part", "[0-9a-f]" * 8
# What file managers leave in any folder that they have shown.
_LITTER = (".ds_store", "thumbs.db", "desktop.ini", ".directory")


def is_litter(name: str) -> bool:
    return name.lower() in _LITTER or name.startswith("._")


def visible_entries(folder: Path) -> list[Path]:
    """What a user would see in a folder, if there is one."""
    return sorted(path for path in folder.glob("[!.]*") if not is_litter(path.name))


def resolved(path: str | os.PathLike[str]) -> Path:
    """Return a path without its links."""
    try:
        os.stat(path)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise InputError(f"Cannot use {path}: {error.strerror}.") from None
    return Path(os.path.realpath(path))


def absolute(out: str | os.PathLike[str]) -> Path:
    """Return the output path that a user named."""
    if not isinstance(out, str | os.PathLike) or not os.fspath(out).strip():
        raise InputError(f"the output must be the path of a folder, not {out!r}")
    resolved(path := Path(os.path.expanduser(out)).absolute())
    return path


def check_output(out: str | os.PathLike[str], *volumes: "Volume") -> None:
    """Refuse an output path that is an input, lies inside one, or holds one."""
    target = resolved(out)
    for path in (path for volume in volumes for path in volume.paths):
        source = path.resolve()
        if target.is_relative_to(source):
            raise InputError(f"The output {out} lies inside the input {path}. Choose a path outside it.")
        if source.is_relative_to(target):
            raise InputError(f"The output {out} holds the input {path}. Choose a folder of its own.")


def require_folder(path: Path) -> None:
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} is a file: give a new or empty folder for the output")


def require_replaceable(
    paths: Iterable[Path], is_ours: Callable[[Path], bool], overwrite: bool, held: str = "is already there"
) -> None:
    """The rule of every command: it replaces only what soilct wrote, and that only with `overwrite`."""
    taken = [path for path in paths if os.path.lexists(path)]
    if foreign := [str(path) for path in taken if not is_ours(path)]:
        raise InputError(
            f"soilct did not write {listed(foreign)}, or it has been changed since: give another name"
        )
    if taken and not overwrite:
        raise Occupied(f"{taken[0]} {held}")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_partial(target: Path, staging: Path | None = None) -> None:
    """Remove what killed writers of `target` left behind."""
    for stale in (staging or target.parent).glob(f".{glob.escape(target.name)}.{_UNIQUE}{PARTIAL}"):
        stale.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk, where the system can tell."""
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """Make a folder with its parents, so that they outlast a crash."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _sync(path.parent)


@contextmanager
def replacing(target: Path, staging: Path | None = None, synced: bool = True) -> Iterator[Path]:
    """Yield a path for a new file, which takes the place of `target` once it is complete and on the disk.

    It lies in `staging`, by default beside the target. Of two writers of the same content, both succeed.
    A file that is checked before each use, and can be made again, need not be `synced`.
    """
    temporary = (staging or target.parent) / f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}"
    try:
        yield temporary
        try:
            if synced:
                _sync(temporary)
            os.replace(temporary, target)
            if synced:
                _sync(target.parent)
        except FileNotFoundError:
            if not target.exists():
                raise
        remove_partial(target, staging)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(target: Path, content: str | bytes, staging: Path | None = None) -> None:
    """Write a file whole or not at all."""
    with replacing(target, staging) as temporary:
        temporary.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )
