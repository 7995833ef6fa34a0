"""What is the network's own to get right, beside the first release's network on the same survey."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

import soilct
from benchmarks.changes import share
from benchmarks.harness import Figure, Skipped, Table, real_data
from benchmarks.releases import first_model
from soilct.labels import ORGANIC, PORE
from soilct.phantom import scanner
from soilct.phantom.cracks import cut_cracks
from soilct.phantom.soil import Soil
from soilct.survey.survey import survey
from soilct.unet.inference import Segmenter
from soilct.unet.model import Model

# No seed from here up was used to develop the model.
SEED = 30_000
WITHOUT_ORGANIC = (
    "cement.tif",
    "carbonate_16bit.tif",
    "ringed_rock.tif",
    "bentheimer/fine.tif",
    "bentheimer/coarse.tif",
    "sandstone/images/Sandstone_Versa0050.tif",
)
# The organic matter that each scan plainly has, in percent. These ranges are model-labelled.
WITH_ORGANIC = {
    "soil_core": (2, 5),
    "sandy_soil": (1, 5),
    "loose_aggregates.tif": (3, 8),
    "tillage/core43/z0000.png": (0, 8),
}


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return (first & second).sum() / max((first | second).sum(), 1)


def label_grey(grey: np.ndarray, model: Path | None) -> np.ndarray:
    """The phases of a whole volume that has air 0 and matrix 1 already."""
    segmenter = Segmenter(Model.load(model), "cpu", grey.shape[1:])
    seen = np.clip(segmenter.spec.stacking.seen(range(len(grey))), 0, len(grey) - 1)
    return segmenter.phases(grey[seen], np.ones(grey.shape, bool))


def cracked(seed: int, blur: float, noise: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tight soil with thin cracks: its grey, its phases, and the cracks' aperture."""
    edge, rng = scanner.margin(blur), np.random.default_rng(seed)
    grey, phases = Soil(seed, "loam", 4, 0.04, 0.02, 0.01).read(0, (16 + 2 * edge, 192, 192))
    aperture = cut_cracks(rng, grey, phases)
    grey = scanner.blur(grey, blur, blur)
    grey += np.float32(noise) * scanner.noise((seed, 1), 0.6, 0.4, 0, grey.shape)
    return grey, phases[edge:-edge], aperture[edge:-edge]


def crack_scores(model: Path | None, seeds: range, blur: float, noise: float) -> tuple[float, float]:
    """The recall of cracks one to two voxels wide, and the precision of all pores."""
    greys, phases, apertures = zip(*(cracked(seed, blur, noise) for seed in seeds), strict=True)
    found, aperture = np.array([label_grey(grey, model) == PORE for grey in greys]), np.array(apertures)
    return found[(aperture >= 1) & (aperture <= 2)].mean(), (np.array(phases)[found] == PORE).mean()


def cut_both_ways(image: np.ndarray, model: Path | None) -> dict[int, float]:
    """The IoU of each phase with itself when the same grey volume is sliced along y."""
    found = survey(soilct.open_volume(image))
    grey = found.grey(image, 0, np.ones(image.shape, bool))
    across, along = label_grey(grey, model), label_grey(grey.swapaxes(0, 1), model).swapaxes(0, 1)
    return {phase: iou(across == phase, along == phase) for phase in (PORE, ORGANIC)}


def rows(models: dict[str, Path | None], quick: bool) -> list[dict]:
    found = []

    def add(
        check: str,
        measure: Callable[[Path | None], float],
        unit: str = "",
        better: str | None = "higher",
        target: float | None = None,
        claim: str | None = None,
    ) -> None:
        cells = {
            name: Figure(float(measure(path)), unit, better, target=None if path else target, claim=claim)
            for name, path in models.items()
        }
        found.append({"check": check, **cells})

    def real(name: str) -> np.ndarray:
        return soilct.open_volume(real_data(name))[:]

    for blur, noise in ((0.7, 0.1), (1.2, 0.15))[: 1 if quick else 2]:
        scores = {
            path: crack_scores(path, range(SEED, SEED + (1 if quick else 6)), blur, noise)
            for path in models.values()
        }
        for index, what in enumerate(
            ("Recall of cracks 1 to 2 voxels wide", "Precision of the pores beside them")
        ):
            add(
                f"{what}, blur {blur}, noise {noise:.0%}",
                lambda path, scores=scores, index=index: scores[path][index],
            )
    try:
        for name in WITHOUT_ORGANIC[: 1 if quick else None]:
            add(
                f"Organic in {name}",
                lambda path, name=name: share(soilct.segment(real(name), path), ORGANIC),
                "%",
                "lower",
                0.3,
                "A real scan with no organic matter gets at most 0.3%",
            )
        for name, (low, high) in () if quick else WITH_ORGANIC.items():
            add(
                f"Organic in {name}, expected {low}–{high}%",
                lambda path, name=name: share(soilct.segment(real(name), path), ORGANIC),
                "%",
                None,
            )
        for name in () if quick else ("sandy_soil", "soil_crop.tif"):
            ious = {path: cut_both_ways(real(name), path) for path in models.values()}
            for phase, what, target in ((PORE, "Pore", 0.87), (ORGANIC, "Organic", 0.8)):
                add(
                    f"{what} IoU of {name}, cut the other way",
                    lambda path, ious=ious, phase=phase: ious[path][phase],
                    target=target,
                    claim=f"Cut the other way, {what.lower()} labels keep an IoU of at least {target}",
                )
        if not quick:
            zoomed = ndimage.zoom(np.float32(real("sandy_soil")[24:32]), 3, order=1)
            add(
                "Organic in 8 slices of sandy_soil, zoomed 3×",
                lambda path: share(soilct.segment(zoomed, path), ORGANIC),
                "%",
                None,
            )
            add(
                "The same, not zoomed",
                lambda path: share(soilct.segment(real("sandy_soil")[24:32], path), ORGANIC),
                "%",
                None,
            )
    except Skipped:
        found.append({"check": "The real scans were not there"})
    return found


def run(quick: bool) -> list[Table]:
    models = ({"0.1.0's network": first_model()} if first_model() else {}) | {"shipped": None}
    method = (
        "Both networks get today's outline and grey scale. The cracks are cut into a tight loam that is "
        "on its true scale. The first six real scans hold no organic matter, and the expected ranges of the "
        "others are model-labelled. All of these scans were looked at while the phantoms were designed."
    )
    return [Table("Cracks, organic matter and consistency", method, rows(models, quick))]
