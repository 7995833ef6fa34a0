"""The previews pass: joins the slabs' views, and shows every step of the method on one tile."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from soilct import colours
from soilct.io.previews import Previews, previews_memory
from soilct.io.run_folder import DUAL_STORE, PHASES_STORE, PREVIEWS
from soilct.io.store import Store
from soilct.jobs.batching import Batching
from soilct.jobs.job import Job
from soilct.labels import SUBREGIONS
from soilct.stages.dual import row_step
from soilct.stages.label_passes import DualResult
from soilct.stages.pores import StageOne, fit_methods, thresholded_levels
from soilct.stages.previews import pictures
from soilct.stages.previews.closeups import add_closeups
from soilct.stages.previews.histogram import FEW_LEVELS, binned
from soilct.stages.previews.slabs import fit_budget, gather, window
from soilct.stages.request import SlabPass, SurveyedScan
from soilct.stages.settings import RunSettings
from soilct_kernels import dual, vmd
from soilct_kernels.backend import Array, to_host
from soilct_kernels.denoise import PAPER_TILE

_TILE = 288
_DISK_BYTES = 2_000_000


def save_previews(
    path: Path,
    records: Iterable[dict[str, Any]],
    scan: SurveyedScan,
    settings: RunSettings,
    *,
    histogram: np.ndarray,
    table: np.ndarray | None,
    thresholds: dict[str, int] | None,
    xp: Any = np,
) -> None:
    """Write the file of previews into a run's folder, after its dual pass.

    Parameters
    ----------
    records
        The dual pass's records in order, which hold what `slab_previews` returned.
    histogram : (phases, levels) array
    table, thresholds
        PFCM's table and each stage-one method's threshold, or None where each slice has its own.
    xp
        The array module that the run computed with, whose kernels are compiled already.
    """
    shape = scan.volume.shape
    previews = gather(records, shape, scan.slices)
    previews.index["histogram"] = binned(_without_comb(histogram, scan), table, scan.survey.level_to_grey)
    frames = previews.index["frames"]
    if most := max(frame["soil"] for frame in frames):
        full = [frame for frame in frames if frame["soil"] >= most / 2]
        frame = min(full, key=lambda frame: abs(frame["z"] - shape[0] // 2))
        z, side = frame["z"], PAPER_TILE if settings.tiling == "paper" else _TILE
        spans = [window(at, side, length) for at, length in zip(frame["centre"], shape[1:], strict=True)]
        rows, columns = (slice(span.start, span.stop) for span in spans)

        raw = xp.asarray(scan.volume.read(z, z + 1))
        mask = scan.survey.mask(raw, z)
        grey = xp.ascontiguousarray(scan.survey.grey(raw, z, mask)[0, rows, columns])
        levels = thresholded_levels(scan.survey, settings, raw, z, mask)
        if thresholds is None:
            counts = dual.histograms(levels, mask)
            thresholds = dict(
                zip(dual.METHODS, fit_methods(scan.survey, settings, counts)[0][0].tolist(), strict=True)
            )
        seen, soil = (to_host(image[0, rows, columns]) for image in (levels, mask))
        labels = Store(path.with_name(DUAL_STORE)).read(z, z + 1, rows=rows, columns=columns)[0]
        previews.index["tile"] = {
            "origin": [z, rows.start, columns.start],
            "size": labels.shape,
            "grey": previews.add("tile", _grey(to_host(grey))),
            "mmlfr": settings.mmlfr and _modes(previews, grey, settings.mmlfr),
            "edges": _edges(previews, [soil & (seen < thresholds[method]) for method in dual.METHODS]),
            "subregions": previews.add("subregions", pictures.png(pictures.coloured(labels, SUBREGIONS))),
            "csocr": previews.add("csocr", pictures.png(pictures.coloured(labels, colours.CSOCR_TILE))),
        }
        add_closeups(previews, scan, Store(path.with_name(PHASES_STORE)), [each["z"] for each in full])
    fit_budget(previews)
    previews.save(path)


def _without_comb(histogram: np.ndarray, scan: SurveyedScan) -> np.ndarray:
    """Spread each level over the usual step between the scan's own greys, which correction only blurs."""
    from scipy import ndimage

    z = scan.slices[len(scan.slices) // 2]
    steps = np.diff(np.unique(scan.volume.read(z, z + 1)[0, :: row_step(scan.volume.shape)]).astype(float))
    steps = steps[np.isfinite(steps)]
    width = int(np.median(steps) / scan.survey.bins[1]) if len(steps) > FEW_LEVELS else 1
    return ndimage.uniform_filter1d(histogram.astype(float), width).round(6) if width > 1 else histogram


def _grey(image: np.ndarray, black_and_white: tuple[float, float] = pictures.WINDOW) -> np.ndarray:
    return pictures.jpeg(pictures.shades(image, *black_and_white))


def _modes(previews: Previews, grey: Array, parameters: vmd.MmlfrParameters) -> dict[str, Any]:
    modes, centres, ratios, iterations = map(to_host, vmd.vmd2d(grey, parameters))
    kept, described = ratios > parameters.threshold, []
    for k, mode in enumerate(modes):
        spread = float(mode.std())
        picture = _grey(mode, (-3 * spread, 3 * spread)) if k else _grey(mode)
        described.append(
            {
                "picture": previews.add(f"mode{k}", picture),
                "centre": centres[k].tolist(),
                "ratio": float(ratios[k]),
                "kept": bool(kept[k]),
                "spread": spread,
            }
        )
    result = previews.add("denoised", _grey(modes[kept].sum(axis=0)))
    return {"modes": described, "result": result, "iterations": int(iterations)}


def _edges(previews: Previews, pores: list[np.ndarray]) -> dict[str, str]:
    """Draw the paper's overlay, and each method's edges alone on a clear background."""
    overlay = dual.edge_overlay(*pores)
    images = {"all": overlay}
    for channel, method in enumerate(dual.METHODS):
        images[method] = np.zeros((*overlay.shape[:2], 4), np.uint8)
        images[method][..., [channel, 3]] = overlay[..., channel, None]
    return {name: previews.add(f"edges_{name}", pictures.png(image)) for name, image in images.items()}


class PreviewsPass(SlabPass):
    name, inputs, outputs = "previews", ("survey", "sample", "dual"), (PREVIEWS,)

    def slab_memory(self, batching: Batching) -> int:
        return previews_memory(self.volume.shape)

    def disk(self) -> int:
        return _DISK_BYTES

    def run(
        self,
        job: Job,
        batching: Batching,
        scan: SurveyedScan,
        sample: StageOne | None,
        divided: DualResult,
    ) -> None:
        save = partial(
            save_previews,
            job.output(PREVIEWS),
            divided.records,
            scan,
            self.settings,
            histogram=divided.by_phase,
            table=None if divided.fit is None else divided.fit.table,
            thresholds=sample.by_method() if sample else None,
            # With workers, this process may have no GPU.
            xp=np if job.resources.workers else batching.xp,
        )
        job.once(self.name, lambda: batching.compute(save))
