"""What a run is asked to do, and what its passes share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from soilct.io.store import slab_depth
from soilct.io.volume import Volume
from soilct.jobs.batching import Batching, batchings
from soilct.jobs.conveyor import PickledAsFields
from soilct.jobs.passes import Pass
from soilct.jobs.resources import Resources
from soilct.measures.flow import FlowOptions
from soilct.measures.options import MeasureOptions
from soilct.stages.roi import Roi, RoiOptions
from soilct.stages.settings import RunSettings
from soilct.survey.result import Survey
from soilct.survey.survey import survey
from soilct.unet.spec import SURVEYED
from soilct_kernels.backend import Array


@dataclass(frozen=True)
class Request:
    """`core` is "auto", "none" or the user's mask. `measures` and `flow` are None unless wanted."""

    volume: Volume
    core: str | Volume
    settings: RunSettings
    measures: MeasureOptions | None = None
    roi: RoiOptions = RoiOptions()
    flow: FlowOptions | None = None

    @property
    def mask(self) -> Volume | None:
        return None if isinstance(self.core, str) else self.core

    @property
    def volumes(self) -> list[Volume]:
        return [self.volume] if self.mask is None else [self.volume, self.mask]

    def survey(self) -> Survey:
        settings = self.settings
        # The dual-segmentation paper clusters the images as they are, so its labels owe nothing to the scale.
        as_they_are = settings.spec is None and settings.preset is not None
        correct = settings.spec.corrected if settings.spec else not as_they_are
        given = {"air": settings.air, "matrix": settings.matrix}
        levels = settings.spec.levels if settings.spec else SURVEYED
        return survey(
            self.volume, core=self.core, **given, levels=levels, correct=correct, check=not as_they_are
        )


@dataclass
class SurveyedScan(PickledAsFields):
    """A volume, the user's core mask if any, the file of their survey, and the region of interest."""

    volume: Volume
    core: Volume | None
    survey_path: Path
    roi: Roi | None = None

    @property
    def slices(self) -> range:
        return self.roi.slices if self.roi else range(len(self.volume))

    def cut(self, labels: Array, z0: int) -> Array:
        return self.roi.cut(labels, z0) if self.roi else labels

    @cached_property
    def survey(self) -> Survey:
        return Survey.load(self.survey_path, core=self.core)


class RunPass(Pass):
    """A pass of `soilct run`."""

    def __init__(self, request: Request) -> None:
        self.request, self.volume, self.settings = request, request.volume, request.settings


class SlabPass(RunPass):
    """One that works through the scan a slab at a time."""

    def choices(self, resources: Resources) -> Iterable[Batching]:
        return batchings(resources, self.volume.shape)

    def slab_memory(self, batching: Batching) -> int:
        raise NotImplementedError

    def memory(self, choice: Batching) -> int:
        # A user's mask is read beside the slices that it covers.
        mask = self.request.mask
        beside = mask.read_memory + slab_depth(self.volume.shape) * mask.slice_bytes if mask else 0
        return self.slab_memory(choice) + beside
