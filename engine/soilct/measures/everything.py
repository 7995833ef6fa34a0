"""The measures that `--all-measures` adds to a finished measurement."""

from typing import Any

import numpy as np

from soilct.io.run_folder import OBJECTS
from soilct.measures import curves, objects, tally
from soilct.measures.distances import Nearness
from soilct.measures.pores import Measurement
from soilct.measures.tubes import find_tubes
from soilct.measures.workspace import PHASE, SOIL, TUBULAR
from soilct.spreadsheet import csv_text

ROOTS = TUBULAR["organic"]


def measure_everything(measured: Measurement, end: int) -> dict[str, Any]:
    """Add the curves to its values, write `objects.csv`, and return the tubes. The soil drains from `end`."""
    job, space, values, soil = measured.job, measured.space, measured.values, measured.voxels[SOIL]
    values |= dict.fromkeys(("by_diameter", "drainage"))
    found: dict[str, Any] = dict.fromkeys(TUBULAR.values())
    rows = []
    if values["soil_volume"] is not None:
        if measured.voxels[PHASE]:
            _curves(measured, end)
        masks = [name for name in TUBULAR if name in measured.voxels]
        found |= find_tubes(job, space, masks, measured.spacing, soil)
        if roots := found[ROOTS]:
            counts = tally.total(Nearness(space, [SOIL], ROOTS).run(job) if roots["share"] else [], SOIL)
            roots["distance"] = measured.lengths(counts, "distances from the soil to a root")
        rows = [
            [*row, values["units"]["length"]]
            for row in objects.list_objects(job, space, masks, measured.spacing)
        ]
    job.write_text(OBJECTS, csv_text([objects.COLUMNS, *rows], digits=7))
    return found


def _curves(measured: Measurement, end: int) -> None:
    job, space, values, soil = measured.job, measured.space, measured.values, measured.voxels[SOIL]
    steps = curves.Steps.up_to(space, int(np.flatnonzero(measured.radii)[-1]))
    diameters = steps.diameters * float(measured.voxel)
    found = curves.by_diameter(job, space, steps, measured.radii, measured.deepest, soil)
    values["by_diameter"] = {"diameters": diameters.tolist(), **found}
    if measured.deepest:
        suction = (curves.SUCTION_TIMES_DIAMETER / diameters).tolist()
        values["drainage"] = {
            "diameters": diameters.tolist(),
            "suction_hpa": suction if measured.labels.volume.voxel_size else None,
            "air_filled_porosity": (
                curves.drained_voxels(job, space, steps, measured.deepest, end) / soil
            ).tolist(),
        }
