"""The pass of diffusion and flow, for a run's labels or for any others."""

from dataclasses import replace
from typing import Any

from soilct import device as devices
from soilct.errors import InputError, RunError
from soilct.jobs.job import Job
from soilct.jobs.passes import Pass
from soilct.measures.flow import FlowOptions, measure_flow, require_room
from soilct.measures.source import Labels
from soilct.stages.label_passes import Segmented, run_labels
from soilct.stages.request import Request, SurveyedScan


def solve_flow(job: Job, labels: Labels, slices: range, options: FlowOptions) -> dict[str, Any]:
    """It is solved in this process, which with workers may have no GPU."""
    resources = job.resources
    device = "cpu" if resources.workers else job.device
    room = resources.limit - resources.idle if not resources.remote else resources.room
    require_room(labels, slices, options, room)
    try:
        return measure_flow(labels, slices, options, devices.module(device), room)
    except MemoryError as error:
        raise RunError(
            f"the flow does not fit the memory of the {device}: give a larger --bin, or a region"
        ) from error


class RunFlowPass(Pass):
    """A later run without `--flow` keeps its result."""

    name, inputs, parameters = "flow", ("survey", "segment"), ("voxel_size",)

    def __init__(self, request: Request) -> None:
        self.options = request.flow

    def run(self, job: Job, choice: None, scan: SurveyedScan, segmented: Segmented) -> dict[str, Any] | None:
        def is_same(found: dict[str, Any] | None) -> bool:
            return found is not None and FlowOptions.of(found) == options

        kept = job.recall(self.name)
        if (options := self.options) is None or is_same(kept):
            return kept
        if job.edits:
            raise InputError(f"the flow would mix edited labels with the run's own. {job.edits[0]}")
        labels = replace(run_labels(segmented.task), dual=None)
        return job.once(self.name, lambda: solve_flow(job, labels, scan.slices, options), is_same)
