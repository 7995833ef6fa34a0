"""What `soilct info` says about a scan."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from soilct import config
from soilct.errors import InputError
from soilct.io.volume import describe as describe_shape
from soilct.runner.admission import require_memory
from soilct.runner.allocation import show_bytes
from soilct.runner.crew import local_crew
from soilct.runner.plan import plan_run
from soilct.runner.request import Request


def describe(source: Any, **options: Any) -> Iterator[tuple[str, str]]:
    """Yield named lines. What is known comes first, so that it is shown even if the scan is damaged."""
    options = config.gather(options)
    request = Request.open(source, options)
    volume = request.volume
    yield "input", volume.name
    yield "shape", f"{describe_shape(volume.shape)} (z, y, x)"
    yield "type", f"{volume.dtype.name}, {show_bytes(math.prod(volume.shape) * volume.dtype.itemsize)}"
    if volume.voxel_size is None:
        yield "voxel size", "unknown: lengths will be in voxels. Give it with --voxel-size"
    else:
        size = " × ".join(f"{side:.7g}" for side in volume.voxel_size)
        yield "voxel size", f"{size} µm, from {volume.voxel_size_source}"
    for each in request.volumes:
        each.check()
    for note in volume.notes:
        yield "note", note

    crew = local_crew(options.get("device"), options.get("max_memory"), options.get("workers"))
    plan, leanest = plan_run(request, crew), plan_run(request, replace(crew, memory=0))
    yield "runs on", crew.describe()
    expected, least = (show_bytes(crew.limit_for(each.memory)) for each in (plan, leanest))
    yield "memory", f"at most {expected}; the least that works is --max-memory {least}"
    yield "disk", f"up to about {show_bytes(plan.disk)}"
    try:
        require_memory(plan.memory, crew, volume)
    except InputError as error:
        yield "problems", str(error)
    else:
        yield "problems", "none found"
