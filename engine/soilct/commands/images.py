"""The images that `export` makes on the way: the corrected scan, and maps of the measures."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from soilct.commands.labels import open_labels
from soilct.commands.measure import LabelsPass
from soilct.errors import InputError
from soilct.io.opening import open_volume
from soilct.io.run_folder import read_state
from soilct.io.volume import Volume
from soilct.jobs.folder import work_folder
from soilct.jobs.job import Job
from soilct.measures.layout import BlockLayout
from soilct.measures.maps import Map
from soilct.measures.workspace import PHASE
from soilct.stages.survey import SURVEY_FILE
from soilct.survey.result import Survey
from soilct.survey.survey import survey


class CorrectedScan(Volume):
    """Float32, with air at 0 and the matrix at 1, and without cupping, drift, haze or seams."""

    def __init__(self, scan: Volume, found: Survey) -> None:
        super().__init__(scan.name, scan.shape, np.float32, scan.paths)
        self.voxel_size, self.step, self._scan, self._survey = scan.voxel_size, scan.step, scan, found

    def _fill(self, z0: int, out: np.ndarray) -> None:
        out[:] = self._survey.grey(self._scan.read(z0, z0 + len(out)), z0, None)

    @classmethod
    def of_scan(cls, scan: Volume) -> "CorrectedScan":
        (found := survey(scan, check=True)).require_trust()
        return cls(scan, found)

    @classmethod
    def of_run(cls, run: Path, voxel_size: Any) -> "CorrectedScan":
        """The scan as the run saw it. It must still be where it was."""
        state = read_state(run) or {}
        name, given = state["input"]["name"], state.get("options", {})
        try:
            found = Survey.load(work_folder(run, state) / SURVEY_FILE)
            scan = open_volume(name, shape=given.get("shape"), dtype=given.get("dtype"))
        except (InputError, OSError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"--grey needs the scan of {run} and its survey ({error}). Give the scan in place of the run"
            ) from error
        if scan.fingerprint() != state["fingerprints"]["input"]:
            raise InputError(f"{name} has changed since the run. Give the scan in place of the run")
        scan.voxel_size = voxel_size
        return cls(scan, found)


def write_map(
    source: Any, kind: str, near: Path, options: dict[str, Any], write: Callable[[Volume], None]
) -> None:
    """Measure in a temporary folder `near` the output, and hand the map to `write`."""

    class MapPass(LabelsPass):
        outputs = ()

        def run(self, job: Job, layout: BlockLayout) -> None:
            if not (measured := self.counted(job, layout)).voxels[PHASE]:
                raise InputError(f"{source} has no pores, so there is no {kind} to map")
            write(Map(measured, kind))

    request = open_labels("export", source, None, None, None, options | {"device": "cpu"})
    if not request.labels.volume.contiguous:
        raise InputError(f"the slices of {source} are a sampled series, so its 3D maps are undefined")
    with tempfile.TemporaryDirectory(prefix=".soilct-", dir=near) as folder:
        work = MapPass(request)
        request.run("export", folder, work, work.options.parameters())
