"""The job of `soilct denoise`."""

import math
import os
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from soilct import config
from soilct.errors import InputError
from soilct.io.paths import check_output
from soilct.io.tiff import SUFFIXES as TIFF_SUFFIXES
from soilct.runner.admission import require_disk, require_memory
from soilct.runner.crew import Crew
from soilct.runner.folder import absolute
from soilct.runner.job import open_job
from soilct.runner.plan import fastest
from soilct.runner.request import describe_input, execution, identity, open_source
from soilct.stages import denoise

# Float32 voxels hardly compress, and the pyramid adds a seventh.
_DISK_BYTES_PER_VOXEL = 4


def denoise_scan(source: Any, out: str | os.PathLike[str], modes: bool = False, **options: Any) -> None:
    """Write a scan's MMLFR image as the OME-Zarr store `out`. With `modes`, each mode is a store in it."""
    options, folder = config.gather(options), absolute(out)
    if folder.suffix.lower() in TIFF_SUFFIXES:
        raise InputError(
            f"denoise writes OME-Zarr: give a name such as {folder.stem}.ome.zarr, then export that"
        )
    parameters, tiling = config.mmlfr_settings(options)
    volume = open_source(source, options)
    check_output(folder, volume)
    volume.check()
    names = [None, *(f"mode_{k + 1}.ome.zarr" for k in range(parameters.modes * modes))]
    need = partial(denoise.memory, volume, parameters, tiling, len(names))

    def admit(crew: Crew) -> str | None:
        require_memory(fastest(need, crew, volume.shape)[1], crew, volume)
        return require_disk(_DISK_BYTES_PER_VOXEL * len(names) * math.prod(volume.shape), folder)

    settings = {"mmlfr": asdict(parameters), "tiling": tiling, "modes": modes}
    with open_job(
        folder, identity("denoise", volume, settings), admit=admit, **execution(options, volume)
    ) as job:
        if not job.finished:
            job.folder.save(input=describe_input(volume))
        stores = [job.store(name, volume, np.float32) for name in names]
        pace = fastest(need, job.crew, volume.shape)[0]
        task = denoise.DenoiseTask(volume, parameters, tiling, stores, pace)
        job.run_pass("denoise", task, stores[0].slabs, keep=True, overlap=pace.overlap)
