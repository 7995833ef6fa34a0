"""The summary pass: `summary.json` and `slices.csv`."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from soilct.io.run_folder import SLICES, SUMMARY
from soilct.jobs.job import Job
from soilct.labels import PHASES
from soilct.phrases import listed
from soilct.stages.label_passes import DualResult, Segmented
from soilct.stages.pores import StageOne
from soilct.stages.request import RunPass, SurveyedScan
from soilct.stages.roi import place
from soilct.stages.tables import PAIRS, Columns, Tables
from soilct.stages.uncertainty import porosity_range
from soilct.unet.spec import SHIPPED
from soilct_kernels.dual import METHODS

NO_VOXEL_SIZE = "The voxel size is unknown, so lengths are in voxels. Give it with --voxel-size."
RANGE_NOTE = (
    "The porosity's range was calibrated on synthetic soil, where it holds the truth about 6 times in 7. "
    "It leaves out pores that are finer than the voxels."
)
_MUCH_ORGANIC = 0.15


def _plain(columns: Columns) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else float(value) for name, value in columns.items()}


def summarise(tables: Tables, by_phase: np.ndarray) -> dict[str, Any]:
    """Return everything but the 3D measures."""
    volume, survey, totals = tables.scan.volume, tables.scan.survey, tables.totals
    fractions, non_uniformity = map(_plain, tables.phases(whole=True))
    regions, regions_non_uniformity = map(_plain, tables.regions(whole=True))
    fit, methods = _plain(tables.fits(whole=True)), _plain(tables.methods(whole=True))
    counts = tables.counts.sum(axis=0).tolist()
    porosity = fractions["pore"]
    is_calibrated = porosity is not None and tables.settings.model == SHIPPED.absolute()
    summary = {
        "porosity": porosity,
        "porosity_range": porosity_range(porosity or 0, survey, by_phase) if is_calibrated else None,
        "fractions": fractions,
        "csocr": {"total": regions["csocr"], "near": regions["csocr_near"], "away": regions["csocr_away"]},
        "voxel_size_um": volume.voxel_size and list(volume.voxel_size),
        "voxel_size_source": volume.voxel_size_source,
        "voxels": {
            "total": math.prod(volume.shape),
            "soil": sum(counts[1:]),
            **{
                name: counts[phase] if phase in tables.settings.phases else None
                for phase, (name, _) in PHASES.items()
            },
            "not_finite": totals.not_finite,
        },
        "non_uniformity": non_uniformity,
        "dual": {
            "fit": tables.settings.fit,
            "centres": [fit["centre_dark"], fit["centre_bright"]],
            "alpha": fit["alpha"],
            "shares": regions,
            "non_uniformity": regions_non_uniformity,
        },
        "stage_one": {
            **{
                method: {
                    "threshold": methods[f"threshold_{method}"],
                    "porosity": methods[f"pore_{method}"],
                    "non_uniformity": methods[f"nu_pore_{method}"],
                }
                for method in METHODS
            },
            "agreement": {f"{first}_{second}": methods[f"iou_{first}_{second}"] for first, second in PAIRS},
            "slices": tables.stage_one.slices,
        },
        "survey": survey.describe(),
        "density_reference": tables.density_reference,
        "blank_slices": totals.blank,
        "notes": [
            *(note for note in volume.notes if note not in volume.doubts),
            *survey.notes,
            *([RANGE_NOTE] if is_calibrated else []),
        ],
    }
    return summary | {
        "warnings": [*volume.doubts, *survey.warnings, *_implausible(summary), *_irregular(tables)]
    }


def _implausible(summary: dict[str, Any]) -> Iterator[str]:
    porosity, organic = summary["porosity"], summary["fractions"]["organic"]
    if porosity is None:
        yield "No soil was found, so every share is undefined."
        return
    if organic is not None and organic > _MUCH_ORGANIC:
        yield f"{organic:.0%} of the soil is labelled organic. Water and clay can have the same grey."


def _irregular(tables: Tables) -> Iterator[str]:
    volume, totals = tables.scan.volume, tables.totals
    if totals.blank:
        names = listed([volume.slice_name(z) for z in totals.blank])
        yield f"Blank slices got label 0: {names}."
    if totals.not_finite and not volume.is_padded:
        yield f"Voxels that are NaN or infinite got label 0: {totals.not_finite:,} of them."
    if len({(each["device"], each["precision"]) for each in totals.networks}) > 1:
        yield "The network ran on different kinds of hardware, so a repeat may differ in a few labels."
    if volume.voxel_size is None:
        yield NO_VOXEL_SIZE


def write_summary(job: Job, summary: dict[str, Any]) -> None:
    job.write_text(SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")


class SummaryPass(RunPass):
    name, inputs, outputs = (
        "summary",
        ("survey", "sample", "segment", "dual", "measures", "flow"),
        (SLICES, SUMMARY),
    )
    parameters = ("voxel_size", "top")

    def run(
        self,
        job: Job,
        choice: None,
        scan: SurveyedScan,
        sample: StageOne | None,
        segmented: Segmented,
        divided: DualResult,
        measures: dict[str, Any] | None,
        flow: dict[str, Any] | None,
    ) -> None:
        def work() -> None:
            tables = Tables(
                scan, self.settings, segmented.totals, divided.records.prefetched(), sample, divided.fit
            )
            surface, placed = place(self.request.roi, scan.roi, tables.soil)
            summary = (
                summarise(tables, divided.by_phase)
                | placed
                | (measures or {})
                | ({"flow": flow} if flow else {})
            )
            job.write_text(SLICES, tables.csv(surface))
            write_summary(job, summary)
            for warning in summary["warnings"]:
                job.say(f"warning: {warning}")

        job.once(self.name, work)
