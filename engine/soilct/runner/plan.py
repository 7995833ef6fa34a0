"""How a job's passes fit into its memory and onto its disk, decided before anything is written."""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from soilct.errors import InputError
from soilct.io.store import slab_depth
from soilct.io.volume import Volume, describe
from soilct.measures.layout import measure_disk, measure_memory
from soilct.report.page import report_memory
from soilct.runner.allocation import show_bytes
from soilct.runner.crew import Crew
from soilct.runner.job import TASK_SHARE
from soilct.runner.request import Request
from soilct.stages import dual, pores, segment
from soilct.stages.slab import Pace
from soilct.survey.survey import survey_memory

# What torch and its kernels add to a process, for as long as it lives.
_TORCH_BYTES = {"cpu": 260_000_000, "cuda": 1_300_000_000}
# A thread takes small slices a few at a time.
_PIECE_VOXELS, _MOST_PIECE = 1 << 19, 8
# Both stores with their pyramids, for a noisy scan that is all soil. Clean scans compress further.
_DISK_BYTES_PER_VOXEL, _LEAST_DISK_SHARE = 0.5, 0.25
_REPORT_DISK_BYTES = 4_000_000

Need = Callable[[Pace], int]


def paces(crew: Crew, shape: tuple[int, ...]) -> Iterator[Pace]:
    """Yield the ways to work through a slab, from the fastest to the leanest."""
    slab = slab_depth(shape)
    if crew.device == "cuda":
        # The device's own memory is found by trial: see `Pace.compute`.
        yield from (Pace("cuda", crew.threads, slab, slab, overlap) for overlap in (True, False))
        return
    piece = min(max(_PIECE_VOXELS // math.prod(shape[1:]), 1), _MOST_PIECE, slab)
    for threads in range(crew.threads, 0, -1):
        for overlap in (True, False) if threads == crew.threads else (False,):
            batch = slab
            while batch >= min(threads, slab):
                yield Pace("cpu", threads, piece, batch, overlap)
                batch //= 2


def fastest(need: Need, crew: Crew, shape: tuple[int, ...], loaded: int = 0) -> tuple[Pace, int]:
    """Return the first pace that fits beside `loaded` bytes, else the leanest, and the bytes it needs."""
    for pace in paces(crew, shape):
        if need(pace) + loaded <= crew.room:
            break
    return pace, need(pace) + loaded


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


@dataclass(frozen=True)
class Plan:
    """The pace of each pass of a run. `memory` is the most that one process adds, `loaded` included."""

    sample: Pace
    segment: Pace
    dual: Pace
    loaded: int
    memory: int
    disk: int


def plan_run(request: Request, crew: Crew) -> Plan:
    volume, mask, settings = request.volume, request.mask, request.settings
    loaded = _TORCH_BYTES[crew.device] if settings.spec else 0
    # A user's mask is read beside the slices that it covers.
    beside = loaded + (mask.read_memory + slab_depth(volume.shape) * mask.slice_bytes if mask else 0)
    passes = [
        fastest(partial(stage.memory, volume, settings), crew, volume.shape, beside)
        for stage in (pores, segment, dual)
    ]
    needs = [need for _, need in passes]
    needs.append(loaded + survey_memory(volume.shape, volume.dtype) + volume.read_memory)
    needs.append(loaded + report_memory(volume.shape))
    disk = _REPORT_DISK_BYTES + round(_DISK_BYTES_PER_VOXEL * math.prod(volume.shape))
    if request.measures:
        needs.append(loaded + math.ceil(measure_memory(volume.shape) / TASK_SHARE))
        disk += measure_disk(volume.shape)
    return Plan(passes[0][0], passes[1][0], passes[2][0], loaded, max(needs), disk)
