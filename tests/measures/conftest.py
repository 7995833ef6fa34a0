import csv
import itertools

import numpy as np
import pytest

from soilct.io.opening import open_volume
from soilct.jobs.job import open_job
from soilct.measures import layout
from soilct.measures.everything import measure_everything
from soilct.measures.options import MeasureOptions
from soilct.measures.packing import Packing
from soilct.measures.pores import Measurement
from soilct.measures.source import Labels
from soilct.measures.workspace import Workspace

CLASSES = {"pore": 1, "organic": 2, "matrix": 3, "dense": 4}


@pytest.fixture
def measured(tmp_path, monkeypatch):
    """Measure phase numbers, or a boolean pore mask, with the volume cut in a given way.

    With the `end` that drains, it takes all measures.
    """
    numbers = itertools.count()

    def measure(labels, spacing=None, block=8, chunk=2, threads=2, lanes=1, dual=None, end=None):
        labels = np.where(labels, 1, 3).astype(np.uint8) if labels.dtype == bool else labels
        volume = open_volume(labels, voxel_size=spacing)
        monkeypatch.setattr(layout, "_CHUNK_VOXELS", chunk * layout._padded_area(volume.shape))
        source = Labels(volume, 1, CLASSES, dual=None if dual is None else open_volume(dual))
        with open_job(tmp_path / f"job{next(numbers)}", {"command": "measure"}, device="cpu") as job:
            cut = layout.BlockLayout(volume.shape, block, threads, lanes)
            space = Workspace.of(job, cut, volume.spacing)
            measurement = Measurement(job, Packing(space, source), MeasureOptions(end is not None))
            found = measurement.finish()
            if end is not None:
                found |= measure_everything(measurement, end)
                found["objects"] = list(csv.DictReader((job.out / "objects.csv").read_text().splitlines()))
            return found

    return measure
