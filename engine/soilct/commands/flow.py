"""The job of `soilct flow`."""

import os
from dataclasses import asdict, replace
from typing import Any

from soilct.commands.labels import LabelsRequest, open_labels
from soilct.errors import InputError
from soilct.io.run_folder import SUMMARY
from soilct.jobs.job import Job
from soilct.jobs.passes import Pass
from soilct.jobs.resources import Resources
from soilct.measures.flow import FlowOptions, require_room
from soilct.stages.flow import solve_flow
from soilct.stages.summary import write_summary


def flow(
    source: Any,
    out: str | os.PathLike[str],
    *,
    phase: int | None = None,
    zero: str | None = None,
    core: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Find the tortuosity factor and the permeability of a label volume's pores.

    Parameters
    ----------
    source, out, phase, zero, core
        As for `measure`.
    **options
        The other options of `soilct flow`, such as `axis`, `bin` and `depth`, with underscores.

    Returns
    -------
    dict
        The content of `summary.json`.

    Raises
    ------
    InputError
        If the input or an option is wrong, or the pores cannot fit the memory.
    RunError
        If the solution does not converge.

    Examples
    --------
    >>> flow("results/", "flow/", depth="5mm:25mm", bin=2)["flow"]["permeability"]  # doctest: +SKIP
    """
    if {"workers", "scheduler"} & {name for name, value in options.items() if value is not None}:
        raise InputError("flow is solved in one process, so it takes no workers")
    request = open_labels("flow", source, phase, zero, core, options, "axis", "bin")
    request = replace(request, labels=replace(request.labels, dual=None))
    work = _FlowPass(request)
    return request.run("flow", out, work, asdict(work.options))


class _FlowPass(Pass):
    name, parameters, outputs = "flow", ("voxel_size",), (SUMMARY,)

    def __init__(self, request: LabelsRequest) -> None:
        self.request, self.options, self._room = request, FlowOptions.of(request.options), 0

    def choices(self, resources: Resources) -> list[None]:
        self._room = resources.room
        return [None]

    def vet(self, replacing: bool) -> None:
        require_room(self.request.labels, self.request.slices, self.options, self._room)

    def run(self, job: Job, choice: None) -> None:
        request = self.request

        def work() -> None:
            found = solve_flow(job, request.labels, request.slices, self.options)
            for note in found["notes"]:
                job.say(note)
            region = request.roi and request.roi.describe(request.region)
            write_summary(
                job, {"porosity": found["porosity"], **request.describe(), "region": region, "flow": found}
            )

        job.once(self.name, work)
