"""The job of `soilct measure`."""

import json
import math
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from soilct import config
from soilct.errors import InputError
from soilct.io.opening import open_volume
from soilct.io.paths import check_output
from soilct.labels import PHASES
from soilct.measures.layout import measure_disk, measure_memory
from soilct.measures.meaning import explain, interpret
from soilct.measures.pores import Measurement
from soilct.measures.source import CSOCR, Labels
from soilct.measures.workspace import PHASE, SOIL
from soilct.runner.admission import require_disk, require_memory
from soilct.runner.crew import Crew
from soilct.runner.folder import absolute, read_state
from soilct.runner.job import TASK_SHARE, Job, open_job
from soilct.runner.request import describe_input, execution, identity, open_mask, open_source

_SUMMARY = "summary.json"
_OPTIONS = (*config.OPENING, *config.EXECUTION, "overwrite", "quiet")


def measure(
    source: Any,
    out: str | os.PathLike[str],
    *,
    phase: int | None = None,
    zero: str | None = None,
    core: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Measure the pores of a label volume of any size. Calling it again resumes.

    Parameters
    ----------
    source : path or array
        Anything that `soilct.open_volume` takes, or the folder of a run.
    out : path
        A new or empty folder, or a job to resume.
    phase : int, optional
        The label to measure. By default it is 1, or 255 in a mask of 0 and 255.
    zero : "solid" or "outside", optional
        What the label 0 is. A mask of only 0 and 1 needs it.
    core : path or array, optional
        A mask, of the same shape or of one slice, that is 0 outside the soil.
    **options
        The other options of `soilct measure`, with underscores.

    Returns
    -------
    dict
        The content of `summary.json`.

    Examples
    --------
    >>> measure("pores.tif", "results/", zero="solid", voxel_size="32um")["pores"]["gamma"]  # doctest: +SKIP
    """
    if unknown := options.keys() - {*_OPTIONS}:
        raise InputError(f"measure has no option {min(unknown)!r}")
    options, folder = config.gather(options), absolute(out)
    labels = _open(source, phase, zero, core, options)
    volume = labels.volume
    for each in labels.volumes:
        check_output(folder, each)
        each.check()

    def admit(crew: Crew) -> str | None:
        task = measure_memory(volume.shape) + sum(each.read_memory for each in labels.volumes)
        require_memory(math.ceil(task / TASK_SHARE), crew, volume)
        return require_disk(measure_disk(volume.shape), folder, least_share=0.05)

    parameters = {"phase": labels.phase, "zero": "outside" if labels.zero_is_outside else "solid"}
    others = {
        name: each and each.fingerprint() for name, each in (("core", labels.core), ("dual", labels.dual))
    }
    known_as = identity("measure", volume, parameters, **{name: each or "" for name, each in others.items()})
    with open_job(folder, known_as, admit=admit, **execution(options, *labels.volumes)) as job:
        if job.finished:
            with suppress(FileNotFoundError, ValueError):
                return dict(json.loads((job.out / _SUMMARY).read_bytes()))
        job.folder.save(input=describe_input(volume))
        summary = _summarise(job, labels)
        job.write_text(_SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")
        return summary


def _open(source: Any, phase: int | None, zero: str | None, core: Any, options: dict[str, Any]) -> Labels:
    dual = None
    if isinstance(source, str | os.PathLike) and (read_state(absolute(source)) or {}).get("command") == "run":
        source, dual = absolute(source) / "phases.ome.zarr", open_volume(absolute(source) / "dual.ome.zarr")
    volume = open_source(source, options)
    mask = None if core is None or config.is_core_word(core) else open_mask(core, volume)
    labels = interpret(volume, phase, zero.strip().lower() if isinstance(zero, str) else zero)
    return replace(labels, core=mask, dual=dual)


def _summarise(job: Job, labels: Labels) -> dict[str, Any]:
    volume, notes = labels.volume, [explain(labels), *labels.volume.notes]
    if volume.voxel_size is None:
        notes.append("The voxel size is unknown, so lengths are in voxels. Give it with --voxel-size.")
    for note in notes:
        job.say(note)
    measurement = Measurement(job, labels)
    pores, voxels = measurement.finish(), measurement.voxels
    for note in pores["notes"]:
        job.say(note)
    shares = {name: count / voxels[SOIL] if voxels[SOIL] else None for name, count in voxels.items()}
    return {
        "phase": labels.phase,
        "porosity": shares[PHASE],
        "fractions": {
            name: shares[labels.mask_of(name)] if name in labels.classes else None
            for name, _ in PHASES.values()
        },
        "csocr": {"total": shares.get(CSOCR)},
        "voxel_size_um": volume.voxel_size and list(volume.voxel_size),
        "voxel_size_source": volume.voxel_size_source,
        "voxels": {"total": math.prod(volume.shape), "soil": voxels[SOIL], "phase": voxels[PHASE]},
        "notes": notes,
        "pores": pores,
    }
