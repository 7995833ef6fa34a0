"""How a job's passes fit into its memory, and how much disk they take."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from soilct.io.store import slab_depth
from soilct.measures.layout import measure_disk, measure_memory
from soilct.report.page import report_memory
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
_DISK_BYTES_PER_VOXEL = 0.5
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
