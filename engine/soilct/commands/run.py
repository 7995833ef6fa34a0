"""`soilct run`: survey, segment, dual segmentation, measures and report."""

import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from soilct.commands import config
from soilct.commands.jobs import open_source, run_job
from soilct.io.paths import absolute
from soilct.io.run_folder import read_summary
from soilct.jobs.passes import Pass
from soilct.jobs.resources import Resources
from soilct.measures.flow import require_neighbours
from soilct.measures.options import MeasureOptions
from soilct.report.page import ReportPass
from soilct.stages.flow import RunFlowPass
from soilct.stages.label_passes import DualPass, SegmentPass
from soilct.stages.measures import RunMeasuresPass
from soilct.stages.previews.tile import PreviewsPass
from soilct.stages.request import Request
from soilct.stages.roi import RoiOptions
from soilct.stages.sample import SamplePass
from soilct.stages.solids import SolidsPass
from soilct.stages.summary import SummaryPass
from soilct.stages.survey import SurveyPass
from soilct.survey.region import open_core
from soilct.unet import spec
from soilct.unet.tiles import torch_memory

_PASSES = (
    SurveyPass,
    SamplePass,
    SolidsPass,
    SegmentPass,
    DualPass,
    RunMeasuresPass,
    RunFlowPass,
    SummaryPass,
    PreviewsPass,
    ReportPass,
)


def open_request(source: Any, options: dict[str, Any]) -> Request:
    """Open the inputs that gathered options name."""
    settings, volume = config.settle(options), open_source(source, options)
    (measures, flow), region = config.wanted(options), RoiOptions.of(options)
    region.parameters(volume)
    if measures:
        measures.edges(volume)
    if flow:
        require_neighbours(volume, len(volume))
    return Request(volume, open_core(options.get("core"), volume), settings, measures, region, flow)


def passes_of(request: Request) -> list[Pass]:
    return [kind(request) for kind in _PASSES]


def loaded_memory(request: Request, resources: Resources) -> int:
    """What torch adds to a process. A classical method needs it only for the survey, which no worker does."""
    if request.settings.spec:
        return torch_memory(resources.device, "torch" in sys.modules and not resources.workers)
    return 0 if resources.workers else torch_memory("cpu", "torch" in sys.modules)


def _try_network() -> None:
    from soilct.unet.inference import try_gpu

    try_gpu()


def gpu_probe(request: Request) -> Callable[[], None] | None:
    return _try_network if request.settings.spec else None


def run(source: Any, out: str | os.PathLike[str], **options: Any) -> dict[str, Any]:
    """Label a scan, measure it and write a report. Calling it again resumes.

    Parameters
    ----------
    source : path or array
        Anything that `soilct.open_volume` takes.
    out : path
        A new or empty folder, or a run to resume.
    **options
        Those of `soilct run`, with underscores. `core` may also be an array, and `scheduler` a Dask
        client. `quiet=False` shows progress.

    Returns
    -------
    dict
        The content of `summary.json`.

    Raises
    ------
    InputError
        If the input or an option is wrong, the run cannot fit, or its labels could not be trusted.
    RunError
        If the run could not finish, as on a full disk. The same call resumes it.

    Examples
    --------
    >>> run("scan/", "results/", voxel_size="32um", max_memory="4GB")["porosity"]  # doctest: +SKIP
    """
    options, folder = config.gather(options), absolute(out)
    request = open_request(source, options)
    settings, fingerprints, facts = request.settings, {}, dict[str, Any]()
    parameters = settings.parameters() | {"core": request.core if request.mask is None else "mask"}
    parameters |= request.roi.parameters(request.volume) | (request.measures or MeasureOptions()).parameters()
    if settings.spec:
        parameters["precision"] = os.environ.get("SOILCT_PRECISION") or "auto"
        fingerprints["model"] = spec.fingerprint(settings.model)
        described = {name: value for name, value in asdict(settings.spec).items() if name != "notes"}
        facts["model"] = {"path": str(settings.model), **described}
    facts |= {"folder": folder.name, "options": config.as_typed(options, request.volume.voxel_size)}
    edits = run_job(
        "run",
        folder,
        passes_of(request),
        options,
        request.volume,
        parameters,
        inputs={"input": request.volume, "core": request.mask},
        fingerprints=fingerprints,
        facts=facts,
        loaded=lambda resources: loaded_memory(request, resources),
        probe=gpu_probe(request),
    )
    summary = read_summary(folder)
    return summary | {"warnings": [*summary["warnings"], *edits]}
