"""Opens the labels that `measure`, `flow` and the maps of `export` work on."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from soilct.commands import config
from soilct.commands.jobs import open_source, run_job
from soilct.errors import InputError
from soilct.io.opening import open_image, open_volume
from soilct.io.paths import absolute
from soilct.io.run_folder import DUAL_STORE, PHASES_STORE, is_run, read_summary
from soilct.io.volume import Volume
from soilct.jobs.passes import Pass
from soilct.labels import SOIL_CLASS
from soilct.measures.interpretation import explain, interpret
from soilct.measures.source import Labels
from soilct.stages.roi import Roi, RoiOptions, locate
from soilct.stages.summary import NO_VOXEL_SIZE
from soilct.survey.region import open_core
from soilct_kernels import bits

_OPTIONS = (*config.OPENING, *config.EXECUTION, *config.REGION, "overwrite", "quiet")


@dataclass(frozen=True)
class LabelsRequest:
    """The labels within their region of interest, and the gathered options."""

    labels: Labels
    region: RoiOptions
    roi: Roi | None
    options: dict[str, Any]

    @property
    def slices(self) -> range:
        return self.roi.slices if self.roi else range(len(self.labels.volume))

    def run(self, command: str, out: Any, work: Pass, parameters: dict[str, Any]) -> dict[str, Any]:
        """Run or resume a job of one pass, and return its summary."""
        labels, folder = self.labels, absolute(out)
        reading = {"phase": labels.phase, "zero": "outside" if labels.zero_is_outside else "solid"}
        parameters = reading | self.region.parameters(labels.volume) | parameters
        inputs = {"input": labels.volume, "core": labels.core, "dual": labels.dual}
        run_job(command, folder, [work], self.options, labels.volume, parameters, inputs=inputs)
        return read_summary(folder)

    def describe(self) -> dict[str, Any]:
        """What every summary of these labels says."""
        volume = self.labels.volume
        return {
            "phase": self.labels.phase,
            "voxel_size_um": volume.voxel_size and list(volume.voxel_size),
            "voxel_size_source": volume.voxel_size_source,
            "notes": [explain(self.labels), *volume.notes, *[NO_VOXEL_SIZE] * (volume.voxel_size is None)],
        }


def open_labels(
    command: str,
    source: Any,
    phase: int | None,
    zero: str | None,
    core: Any,
    options: dict[str, Any],
    *more: str,
) -> LabelsRequest:
    """`more` are the options that the command has beside the usual ones."""
    if unknown := options.keys() - {*_OPTIONS, *more}:
        raise InputError(f"{command} has no option {min(unknown)!r}")
    options, dual = config.gather(options), None
    if isinstance(source, str | os.PathLike) and is_run(run := absolute(source)):
        source, dual, summary = run / PHASES_STORE, open_volume(run / DUAL_STORE), read_summary(run)
        if summary.get("surface", {}).get("source") == "given":
            options.setdefault("top", summary["surface"]["end"])
        if summary.get("region") and (cut := {"depth", "margin"} & options.keys()):
            raise InputError(
                f"{run} holds only a region, so --{min(cut)} would not count from the soil's own edge"
            )
    volume, region = open_source(source, options), RoiOptions.of(options)
    region.parameters(volume)
    mask = open_core(_own_outline(volume) if core is None else core, volume)
    labels = replace(interpret(volume, phase, zero), core=mask if isinstance(mask, Volume) else None)

    def soil(z: int) -> np.ndarray:
        return bits.unpack(labels.pack(**labels.read(range(z, z + 1)))[0][0], volume.shape[2])

    roi = locate(region, volume, soil)
    return LabelsRequest(replace(labels, dual=dual, region=roi.mask if roi else None), region, roi, options)


def _own_outline(volume: Volume) -> Volume | None:
    """An exported mask is 0 both outside the soil and in its solid, so it names its outline."""
    if "outline" not in volume.exported:
        return None
    path = volume.paths[0].with_name(unquote(volume.exported["outline"]).rpartition("/")[2])
    # It may have been renamed along with the mask.
    for candidate in (path, *sorted(path.parent.glob("*soil*.[tT][iI][fF]*"))):
        with suppress(InputError):
            outline = open_image(candidate)
            if (outline.exported.get("source"), outline.exported.get("class")) == (
                volume.exported["source"],
                SOIL_CLASS,
            ):
                volume.notes.append(f"The soil's outline is taken from {candidate.name}.")
                return outline
    raise InputError(
        f"{volume.name} was exported with the outline of its soil, {path.name}, which is not beside it. "
        "Give a mask with --core, or --core none to count the whole frame as soil"
    )
