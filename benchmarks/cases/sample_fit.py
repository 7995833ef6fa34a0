"""PFCM as a run fits it, on a sample, beside a fit on all the run's solids."""

import tempfile
from pathlib import Path

import numpy as np

import soilct
from benchmarks.harness import Figure, Skipped, Table, real_data
from soilct.commands.config import settle
from soilct.labels import PORE
from soilct.phantom.core import Phantom
from soilct.stages.dual import fit_solids
from soilct.survey.survey import survey
from soilct_kernels import dual
from soilct_kernels.dual_labels import NEAR


def compare(image: np.ndarray) -> dict[str, Figure]:
    with tempfile.TemporaryDirectory() as out:
        summary = soilct.run(image, out, no_measures=True, device="cpu")
        phases = soilct.open_volume(Path(out, "phases.ome.zarr"))[:]
    found = survey(soilct.open_volume(image))
    solids = dual.histograms(found.levels(image, 0), phases > PORE, pooled=True)
    fit = fit_solids(found, settle({}), solids)
    apart = np.abs(found.level_to_raw(fit.centres[0]) - summary["dual"]["centres"]).max()
    whole = 100 * solids[fit.table == NEAR].sum() / summary["voxels"]["soil"]
    return {
        "centres apart": Figure(100 * apart / (found.matrix - found.air), "%"),
        "cSOCR, whole fit": Figure(whole, "%", None),
        "cSOCR apart": Figure(abs(100 * summary["csocr"]["total"] - whole), "points"),
    }


def run(quick: bool) -> list[Table]:
    table = Table(
        "PFCM on a sample, against the whole",
        "How far the run's fit lies from one on all voxels that it did not label pore. The centres' "
        "distance is a share of the contrast between air and matrix.",
    )
    shape = (48, 160, 160) if quick else (128, 320, 320)
    scans = {
        "loam core": Phantom(shape, 50_000).read(0, shape[0])[0],
        "noisy sand": Phantom(shape, 50_001, 0.35, fabric="sand", noise=0.25, core=False).read(0, shape[0])[
            0
        ],
    }
    try:
        for name in () if quick else ("soil_core", "soil_crop.tif", "sandy_soil", "loose_aggregates.tif"):
            scans[name] = soilct.open_volume(real_data(name))[:]
    except Skipped:
        table.method += " The real scans were not there."
    table.rows += [{"scan": name, **compare(image)} for name, image in scans.items()]
    return [table]
