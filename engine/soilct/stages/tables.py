"""A run's shares and non-uniformities, for each slice and for the whole, from its passes' moments."""

import itertools
from collections.abc import Iterable

import numpy as np

from soilct.jobs.records import Record
from soilct.labels import PHASES, PORE, SUBREGIONS
from soilct.spreadsheet import csv_text
from soilct.stages import pores
from soilct.stages.density import relative_density
from soilct.stages.request import SurveyedScan
from soilct.stages.segment import SegmentTotals
from soilct.stages.settings import RunSettings
from soilct.stages.surface import Surface
from soilct_kernels import dual
from soilct_kernels.dual_labels import AWAY, LEFT, NEAR, PORE_REGION, RIGHT, TYPICAL

# The paper's four regions, and then each sub-region, as the dual labels that they hold.
REGIONS = {
    "pore": [PORE_REGION],
    "gravel": [TYPICAL[0], RIGHT[0]],
    "solid": [TYPICAL[1], LEFT[1], RIGHT[1]],
    "csocr": [NEAR, AWAY],
} | {name: [label] for label, (name, _) in SUBREGIONS.items()}
PAIRS = list(itertools.combinations(dual.METHODS, 2))

# NaN stands for undefined.
Columns = dict[str, np.ndarray]


def statistics(moments: np.ndarray, classes: dict[str, list[int]]) -> tuple[Columns, Columns]:
    """Return each class's share of the soil and its non-uniformity, from (..., labels, 3) moments."""
    moments = moments.astype(np.float64)
    soil = moments[..., 1:, :].sum(axis=-2)
    count = np.where(soil[..., 0] > 0, soil[..., 0], np.nan)
    shares, non_uniformity = {}, {}
    for name, labels in classes.items():
        part = moments[..., labels, :].sum(axis=-2)
        rest = np.delete(moments, [0, *labels], axis=-2).sum(axis=-2)
        defined = np.where(bool(labels), count, np.nan)
        shares[name] = part[..., 0] / defined
        non_uniformity[name] = dual.non_uniformity(np.stack([0 * part, part, rest], -2))[..., 1] + 0 * defined
    return shares, non_uniformity


class Tables:
    """Every method takes `whole`: True gives one value for the volume, False one for each slice."""

    def __init__(
        self,
        scan: SurveyedScan,
        settings: RunSettings,
        totals: SegmentTotals,
        dual_records: Iterable[Record],
        sample: pores.StageOne | None,
        fit: dual.Fit | None,
    ) -> None:
        stage_one = totals.stage_one or sample
        assert stage_one is not None
        self.scan, self.settings, self.totals, self.stage_one = scan, settings, totals, stage_one
        names = ("phases", "subregions", "greys", *(("centres", "alpha") if fit is None else ()))
        rows = [[record[name] for name in names] for record in dual_records]
        self._phases, self._subregions, greys, *own_fits = map(np.concatenate, zip(*rows, strict=True))
        self.counts = self._phases[..., 0]
        self.soil = self.counts[:, 1:].sum(axis=1)
        self.density, self.density_reference = relative_density(greys, self.soil, scan.survey)
        centres, alpha = own_fits if fit is None else (fit.centres, fit.alpha)
        fitted = self.counts[:, PORE + 1 :].any(axis=1 if fit is None else None)
        raw = np.asarray(scan.survey.level_to_raw(centres), float)
        columns = {"centre_dark": raw[:, 0], "centre_bright": raw[:, 1], "alpha": alpha}
        self._fits = {name: np.where(fitted, column, np.nan) for name, column in columns.items()}

    def phases(self, whole: bool) -> tuple[Columns, Columns]:
        classes = {name: [phase] * (phase in self.settings.phases) for phase, (name, _) in PHASES.items()}
        return statistics(_pooled(self._phases, whole), classes)

    def regions(self, whole: bool) -> tuple[Columns, Columns]:
        return statistics(_pooled(self._subregions, whole), REGIONS)

    def fits(self, whole: bool) -> Columns:
        return {name: _median(column, whole) for name, column in self._fits.items()}

    def methods(self, whole: bool) -> Columns:
        """Compare the classical methods. Their pores are nested, so an IoU is a ratio of counts."""
        thresholds, moments = self.stage_one.thresholds, self.stage_one.moments
        columns, counts = {}, {}
        for index, method in enumerate(dual.METHODS):
            shares, non_uniformity = statistics(_pooled(moments[:, index], whole), {"pore": [PORE]})
            raw = pores.threshold_to_raw(self.scan.survey, self.settings, thresholds[:, index])
            columns[f"pore_{method}"], columns[f"nu_pore_{method}"] = shares["pore"], non_uniformity["pore"]
            columns[f"threshold_{method}"] = _median(np.where(thresholds[:, index] > 0, raw, np.nan), whole)
            counts[method] = moments[:, index, PORE, 0]
        for first, second in PAIRS:
            both, either = (
                _pooled(f(counts[first], counts[second]), whole) for f in (np.minimum, np.maximum)
            )
            columns[f"iou_{first}_{second}"] = np.where(either > 0, both / np.maximum(either, 1), np.nan)
        return columns

    def csv(self, surface: Surface) -> str:
        volume, soil = self.scan.volume, self.soil
        z = np.arange(len(soil))
        spacing = volume.voxel_size[0] * volume.step if volume.voxel_size else np.nan
        flags = np.where(np.isin(z, self.totals.blank), "blank", np.where(soil > 0, "", "no_soil"))
        columns = {"slice": z, "depth_um": z * spacing, "soil_voxels": soil, "flag": flags}
        phases, regions = self.phases(whole=False), self.regions(whole=False)
        columns |= phases[0] | regions[0]
        columns |= {f"nu_{name}": column for name, column in (phases[1] | regions[1]).items()}
        if self.settings.fit == "slice":
            columns |= self.fits(whole=False)
        if self.totals.stage_one:
            columns |= self.methods(whole=False)
        columns |= {"below_surface": surface.depths(volume), "relative_density": self.density}
        return csv_text([columns, *zip(*(column.tolist() for column in columns.values()), strict=True)], 9)


def _pooled(rows: np.ndarray, whole: bool) -> np.ndarray:
    # A whole core's sums of squares overflow int64.
    return rows.sum(axis=0, dtype=np.float64) if whole else rows


def _median(column: np.ndarray, whole: bool) -> np.ndarray:
    defined = column[~np.isnan(column)]
    return np.asarray(np.median(defined) if defined.size else np.nan) if whole else column
