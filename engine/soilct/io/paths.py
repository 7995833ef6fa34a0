"""Where output may go, and how it appears there whole or not at all."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from soilct.errors import InputError

if TYPE_CHECKING:
    from soilct.io.volume import Volume


def check_output(out: str | os.PathLike[str], volume: "Volume") -> None:
    """Refuse an output path that is the input, lies inside it, or holds it."""
    target = Path(out).resolve()
    for path in volume.paths:
        source = path.resolve()
        if target.is_relative_to(source):
            raise InputError(f"The output {out} lies inside the input {path}. Choose a path outside it.")
        if source.is_relative_to(target):
            raise InputError(f"The output {out} holds the input {path}. Choose a folder of its own.")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_partial(target: Path) -> None:
    """Remove what killed writers of `target` left behind."""
    for stale in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 32}.part"):
        stale.unlink(missing_ok=True)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path for a new file, which takes the place of `target` once it is complete.

    Of two writers of the same content, both succeed.
    """
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex}.part")
    try:
        yield temporary
        try:
            temporary.replace(target)
        except FileNotFoundError:
            if not target.exists():
                raise
        remove_partial(target)
    finally:
        temporary.unlink(missing_ok=True)
