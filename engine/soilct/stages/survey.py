"""The survey pass: one task that finds the soil and the grey scale, and leaves them in a file."""

import zlib
from dataclasses import dataclass

from soilct.config import Settings
from soilct.io.volume import Volume
from soilct.runner.records import Record
from soilct.stages.slab import Scan
from soilct.survey.survey import Survey, survey


@dataclass
class SurveyTask:
    scan: Scan
    core: str | Volume
    settings: Settings

    def read(self, index: int) -> None:
        """The survey picks its own slices."""

    def compute(self, index: int, data: None) -> Survey:
        settings = self.settings
        # The dual-segmentation paper clusters the images as they are.
        correct = settings.spec.corrected if settings.spec else settings.preset is None
        return survey(
            self.scan.volume, core=self.core, air=settings.air, matrix=settings.matrix, correct=correct
        )

    def write(self, index: int, result: Survey) -> Record:
        result.save(self.scan.survey_path)
        return {"checksum": zlib.crc32(self.scan.survey_path.read_bytes())}

    def verify(self, index: int, record: Record) -> bool:
        path = self.scan.survey_path
        return path.is_file() and zlib.crc32(path.read_bytes()) == record["checksum"]
