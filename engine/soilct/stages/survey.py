"""The survey pass: finds the soil and the grey scale, and leaves them in a file."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import import_module

from soilct.io.run_folder import REFUSAL
from soilct.jobs.job import Job
from soilct.stages.previews.glimpses import write_preview
from soilct.stages.request import RunPass, SurveyedScan
from soilct.stages.roi import Roi, locate
from soilct.survey.result import Survey
from soilct.survey.survey import survey_memory

SURVEY_FILE = "survey"


class SurveyPass(RunPass):
    """A scan that cannot be trusted is refused, with a picture."""

    name = "survey"
    _located: Sequence[Roi | None] = ()

    def memory(self, choice: None) -> int:
        return survey_memory(self.volume.shape, self.volume.dtype) + self.volume.read_memory

    @cached_property
    def _found(self) -> Survey:
        # torch loads while the first slices are read. A failure shows again where it is needed.
        with ThreadPoolExecutor(1, "soilct-import") as loader:
            loader.submit(import_module, "soilct.unet.networks")
            return self.request.survey()

    def _roi(self, survey: Survey) -> Roi | None:
        if not self._located:
            volume = self.volume
            self._located = [
                locate(self.request.roi, volume, lambda z: survey.mask(volume.read(z, z + 1), z)[0])
            ]
        return self._located[0]

    def vet(self, replacing: bool) -> None:
        """A doubt gets its picture in the folder, unless that would cost a run's results."""
        if not self._found.doubt:
            self._roi(self._found)
        elif replacing:
            self._found.require_trust()

    def run(self, job: Job, choice: None) -> SurveyedScan:
        scan = SurveyedScan(self.volume, self.request.mask, job.folder.work / SURVEY_FILE)

        def checksum() -> int | None:
            return zlib.crc32(scan.survey_path.read_bytes()) if scan.survey_path.is_file() else None

        def work() -> int | None:
            found = self._found
            del self._found
            if found.doubt:
                write_preview(picture := job.output(REFUSAL), self.volume, found, self.settings)
                found.require_trust(picture)
            found.save(scan.survey_path)
            for note in found.notes:
                job.say(note)
            return checksum()

        job.once(self.name, work, lambda stored: stored == checksum(), repeatable=True)
        scan.roi = self._roi(scan.survey)
        return scan
