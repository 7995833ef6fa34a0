"""The set-up that all jobs share: their inputs, their identity, and the refusal of what cannot fit."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from soilct.commands import config
from soilct.errors import InputError
from soilct.io.opening import open_volume
from soilct.io.paths import absolute, check_output
from soilct.io.series import FORMATS
from soilct.io.store import slab_depth
from soilct.io.volume import Volume
from soilct.jobs.job import open_job
from soilct.jobs.limits import require_disk, require_memory, require_readable
from soilct.jobs.passes import Pass, Plan, plan, run_passes
from soilct.jobs.resources import Resources


def open_source(source: Any, options: dict[str, Any]) -> Volume:
    volume = open_volume(source, **{name: options.get(name) for name in config.OPENING})
    require_readable(volume, options.get("max_memory"))
    return volume


def store_folder(out: Any, command: str) -> Path:
    """The path of a job that writes one store."""
    folder = absolute(out)
    if folder.suffix.lower() in FORMATS:
        raise InputError(
            f"{command} writes OME-Zarr: give a name such as {folder.stem}.ome.zarr. "
            "For TIFF, use `soilct export` on that"
        )
    return folder


def run_job(
    command: str,
    out: Any,
    passes: Sequence[Pass],
    options: dict[str, Any],
    volume: Volume,
    parameters: dict[str, Any],
    *,
    inputs: dict[str, Volume | None] | None = None,
    fingerprints: dict[str, str] | None = None,
    facts: dict[str, Any] | None = None,
    loaded: Callable[[Resources], int] = lambda resources: 0,
    probe: Callable[[], None] | None = None,
) -> list[str]:
    """Run or resume the passes of a job on `volume` in the folder `out`. Return warnings of edited stores.

    Parameters
    ----------
    options : dict
        Gathered options, of which those for the device, memory and workers count here.
    parameters, inputs, fingerprints
        All that the results depend on: JSON values; what is read, by default `volume`; and any other file.
    facts : dict
        More for `run.json`.
    loaded : callable
        The bytes that libraries will add to a process.
    probe : callable
        As for `device.why_no_gpu`.
    """
    named = {name: each for name, each in ({"input": volume} if inputs is None else inputs).items() if each}
    folder, volumes = absolute(out), list(named.values())
    check_output(folder, *volumes)
    paths = [path for each in volumes for path in each.paths]
    for each in volumes:
        require_readable(each, options.get("max_memory"))
        each.check()
    execution = {name: options.get(name) for name in config.EXECUTION}
    on_workers = execution["workers"] is not None or execution["scheduler"] is not None
    if on_workers and not all(each.paths for each in volumes):
        raise InputError("workers read the scan from disk: save the array as TIFF or zarr, and give its path")
    identity = {
        "command": command,
        "parameters": parameters | {"voxel_size": volume.voxel_size, "slab": slab_depth(volume.shape)},
        "fingerprints": {name: each.fingerprint() for name, each in named.items()} | (fingerprints or {}),
    }

    def admit(resources: Resources) -> str | None:
        planned = plan(passes, resources, loaded(resources))
        require_memory(planned.memory, resources, volume)
        plans.append(planned)
        return require_disk(planned.disk, planned.least_disk, folder)

    def vet(replacing: bool) -> None:
        for each in (each for each in passes if type(each).vet is not Pass.vet):
            start = time.perf_counter()
            each.vet(replacing)
            vetting[each.name] = time.perf_counter() - start

    plans: list[Plan] = []
    vetting: dict[str, float] = {}
    with open_job(
        folder,
        identity,
        revisable={name for each in passes for name in each.parameters},
        overwrite=options.get("overwrite", False),
        progress=not options.get("quiet", True),
        inputs=paths,
        admit=admit,
        vet=vet,
        outputs={each.name: each.outputs for each in passes},
        probe=probe,
        **execution,
    ) as job:
        described = {
            "name": volume.name,
            "shape": volume.shape,
            "dtype": volume.dtype.name,
            "step": volume.step,
        }
        job.facts = {"input": described, "reads": list(map(str, paths)), **(facts or {})}
        if not job.finished:
            job.add_seconds("seconds", vetting)
            job.folder.save(**job.facts)
            for note in volume.notes:
                job.say(note)
        run_passes(job, passes, plans[0])
    return job.edits
