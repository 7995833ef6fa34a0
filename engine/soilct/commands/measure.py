"""The job of `soilct measure`."""

import math
import os
from typing import Any

from soilct.commands.labels import LabelsRequest, open_labels
from soilct.io.run_folder import SUMMARY, read_summary
from soilct.jobs.job import Job
from soilct.labels import PHASES
from soilct.measures.layout import BlockLayout
from soilct.measures.options import MeasureOptions
from soilct.measures.packing import Packing
from soilct.measures.pores import Measurement
from soilct.measures.source import CSOCR
from soilct.measures.workspace import PHASE, SOIL, Workspace
from soilct.stages.measures import MeasuresPass
from soilct.stages.roi import place
from soilct.stages.summary import write_summary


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
        What the label 0 is. It is needed for a mask of only 0 and 1, and where 0 lies among other labels.
    core : path or array, optional
        A mask, of the same shape or of one slice, that is 0 outside the soil. For a mask from
        `soilct export` it is by default the outline beside it, and "none" is the whole frame.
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
    request = open_labels("measure", source, phase, zero, core, options, "all_measures", "size_classes")
    request.options["device"] = "cpu"
    work = LabelsPass(request)
    work.options.edges(request.labels.volume)
    return request.run("measure", out, work, work.options.parameters())


class LabelsPass(MeasuresPass):
    outputs: tuple[str, ...] = (SUMMARY,)
    least_disk_share = 0.05

    def __init__(self, request: LabelsRequest) -> None:
        reading = sum(each.read_memory for each in request.labels.volumes)
        super().__init__(request.labels.volume, reading, MeasureOptions.of(request.options), request.region)
        self.request = request

    def counted(self, job: Job, layout: BlockLayout) -> Measurement:
        labels = self.request.labels
        return Measurement(job, Packing(Workspace.of(job, layout, labels.spacing), labels), self.options)

    def run(self, job: Job, layout: BlockLayout) -> None:
        job.once(
            self.name,
            lambda: write_summary(job, self._summary(job, layout)),
            lambda _: self.is_enough(job, read_summary(job.out)),
        )

    def _summary(self, job: Job, layout: BlockLayout) -> dict[str, Any]:
        labels, roi, described = self.request.labels, self.request.roi, self.request.describe()
        for note in described["notes"]:
            if note not in labels.volume.notes:
                job.say(note)
        measurement = self.counted(job, layout)
        found, voxels = self.measure(measurement, roi), measurement.voxels
        for note in found["pores"]["notes"]:
            job.say(note)
        shares = {name: count / voxels[SOIL] if voxels[SOIL] else None for name, count in voxels.items()}
        return {
            "porosity": shares[PHASE],
            "fractions": {
                name: shares[labels.mask_of(name)] if name in labels.classes else None
                for name, _ in PHASES.values()
            },
            "csocr": {"total": shares.get(CSOCR)},
            "voxels": {"total": math.prod(labels.volume.shape), "soil": voxels[SOIL], "phase": voxels[PHASE]},
            **described,
            **place(self.region, roi, measurement.by_slice[SOIL])[1],
            **found,
        }
