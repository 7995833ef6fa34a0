"""The refusal of a job that cannot fit, before anything is written."""

import shutil
from contextlib import suppress
from pathlib import Path

from soilct.errors import InputError
from soilct.io.volume import Volume, describe
from soilct.runner.allocation import show_bytes
from soilct.runner.crew import Crew

# A result may compress to this share of its expected size.
_LEAST_DISK_SHARE = 0.25


def require_memory(work: int, crew: Crew, volume: Volume) -> None:
    """Refuse a job whose processes each need `work` bytes and do not have them."""
    if work > crew.room:
        fewer = ", or use fewer --workers" * (crew.workers > 1 and not crew.remote)
        raise InputError(
            f"slices of {describe(volume.shape[1:], volume.dtype)} need at least "
            f"{show_bytes(crew.limit_for(work))} of memory, but the limit is {show_bytes(crew.limit)} "
            f"({crew.limit_source}). Allow more{fewer}"
        )


def free_disk(out: Path) -> int:
    """Return the bytes free for a job in `out`, counting what it has already written there."""
    existing = next(path for path in (out, *out.parents) if path.exists())
    written = 0
    for path in out.rglob("*"):
        with suppress(OSError):  # A job that is running there may just have renamed it.
            written += path.lstat().st_size
    return shutil.disk_usage(existing).free + written


def require_disk(expected: int, out: Path, least_share: float = _LEAST_DISK_SHARE) -> str | None:
    """Refuse a job that cannot fit however well it compresses. Return a warning if it may not fit."""
    free = free_disk(out)
    message = f"{out} has {show_bytes(free)} of disk free, and this run needs about {show_bytes(expected)}"
    if free < least_share * expected:
        raise InputError(message)
    return message if free < expected else None
