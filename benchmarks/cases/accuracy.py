"""The default run against known labels, with no training and no options."""

import tempfile
from pathlib import Path

import numpy as np

import soilct
from benchmarks import sandstone
from benchmarks.harness import Figure, Skipped, Table, real_data
from benchmarks.reference.phantom import simple_phantom
from soilct.labels import ORGANIC, PORE
from soilct.phantom.core import Phantom

# No seed here was used to develop the survey or the model.
SEED = 7000
COLUMNS = {
    "loam, plastic wall": {"size": 6},
    "clay, PVC wall": {"size": 6, "fabric": "clay", "wall": "pvc", "porosity": 0.1, "gap": 0.05},
    "sand, metal wall": {"size": 5, "fabric": "sand", "wall": "metal", "porosity": 0.35, "circular": True},
    "aggregates, no wall": {"size": 5, "fabric": "aggregates", "wall": "none", "porosity": 0.25},
    "fine loam, plastic wall": {"size": 3},
}
OTHER_COLUMNS = {
    "other make, plastic wall": {"wall": 0.4, "size": 3},
    "other make, wall as grey as soil": {"wall": 1.0, "gap": 0, "size": 3, "porosity": 0.2},
    "other make, metal wall": {"wall": 2.5, "size": 4, "porosity": 0.08},
}


def _labels(source) -> np.ndarray:
    with tempfile.TemporaryDirectory() as out:
        soilct.run(source, out, no_measures=True)
        return soilct.open_volume(Path(out, "phases.ome.zarr"))[:]


def _iou(found, truth, target, claim=None) -> Figure:
    return Figure((found & truth).sum() / (found | truth).sum(), "", "higher", target=target, claim=claim)


def _percent(part, whole, target=None, better="lower") -> Figure:
    return Figure(100 * (part & whole).sum() / whole.sum(), "%", better, target=target)


def _porosity(labels, truth) -> dict:
    found, true = (_percent(each == PORE, each > 0).value for each in (labels, truth))
    return {
        "true porosity": f"{true:.1f}%",
        "found": Figure(found, "%", None),
        "error": Figure(abs(found - true), "points", target=1),
    }


def _cores(quick: bool) -> Table:
    shape = (48, 160, 160) if quick else (96, 288, 288)
    table = Table(
        "Whole-core phantoms",
        f"`soilct.run` on {'×'.join(map(str, shape))} voxels with tilt, cupping, drift, both soil surfaces, "
        "organic matter, and noise at 20% of the contrast between air and matrix. IoU is taken inside the "
        "mask that the run found. Phantoms of other make share no code with those that trained the model.",
    )
    for seed, (name, options) in list(enumerate((COLUMNS | OTHER_COLUMNS).items(), SEED))[
        :: 5 if quick else 1
    ]:
        if name in COLUMNS:
            image, truth = Phantom(shape, seed, organic=0.04, noise=0.2, **options).read(0, shape[0])
        else:
            image, truth = simple_phantom(shape, seed, organic=0.04, cupping=0.1, drift=0.08, **options)
        labels = _labels(image)
        mask = labels > 0
        table.rows.append(
            {
                "phantom": name,
                **_porosity(labels, truth),
                "pore IoU": _iou(labels == PORE, mask & (truth == PORE), 0.85),
                "true organic": f"{_percent(truth == ORGANIC, mask).value:.1f}%",
                "organic found": _percent(labels == ORGANIC, mask, better=None),
                "organic IoU": _iou(labels == ORGANIC, mask & (truth == ORGANIC), None),
                "mask outside": _percent(truth == 0, mask, 0.2),
                "soil kept": _percent(mask, truth > 0, 90, "higher"),
            }
        )
    ours = np.mean([row["organic IoU"].value for row in table.rows if row["phantom"] in COLUMNS])
    claim = "The mean organic IoU of five whole-core phantoms is at least 0.65"
    table.rows.append(
        {"phantom": "mean of our make", "organic IoU": Figure(ours, "", "higher", target=0.65, claim=claim)}
    )
    return table


def _without_organic(quick: bool) -> Table:
    shape = (12, 128, 128) if quick else (32, 256, 256)
    table = Table("Phantoms with no organic matter", f"Interior crops of {'×'.join(map(str, shape))} voxels.")
    cases = [(porosity, noise) for porosity in (0.03, 0.15, 0.4) for noise in (0.1, 0.3)]
    for seed, (porosity, noise) in list(enumerate(cases, SEED + 100))[:: 5 if quick else 1]:
        options = {"porosity": porosity, "noise": noise, "organic": 0}
        own = Phantom(shape, seed, core=False, **options).read(0, shape[0])
        for make, (image, truth) in (("loam", own), ("other make", simple_phantom(shape, seed, **options))):
            labels = _labels(image)
            organic = _percent(labels == ORGANIC, labels > 0, 0.2)
            table.rows.append(
                {"phantom": make, "noise": f"{noise:.0%}", **_porosity(labels, truth), "organic": organic}
            )
    return table


def _sandstone() -> Table:
    table = Table(
        "Sandstone, with no training on it",
        "Each 566² crop is run as a scan of its own. The rock has no organic matter, and its reference masks "
        "look classifier-made. The first three slices were looked at while the phantoms were designed.",
    )
    for slices, names in (("all five", sandstone.SLICES), ("the two never looked at", sandstone.HELD_OUT)):
        for noise, target in (("clean", 0.86), ("noisy", 0.76)):
            images, pores = sandstone.load(names, noise == "noisy")
            labels = np.concatenate([_labels(image) for image in images])
            claim = f"With no training, pore IoU on {noise} sandstone is at least {target}"
            score = _iou(labels == PORE, pores, target, claim if names is sandstone.SLICES else None)
            row = {"slices": slices, "images": noise, "pore IoU": score}
            table.rows.append(row | {"pores called organic": _percent(labels == ORGANIC, pores, 3)})
    return table


def _crop_and_core() -> Table:
    core = _labels(real_data("soil_core"))[:, 1050:1434, 350:734]
    same = _labels(real_data("soil_crop.tif"))[: len(core)] == core
    return Table(
        "A crop against its core",
        "A real core, and an interior crop of it that is run alone and so finds its own grey scale.",
        [{"scan": "soil_crop.tif", "equal labels": Figure(100 * same.mean(), "%", "higher", target=97)}],
    )


def run(quick: bool) -> list[Table]:
    tables = [_cores(quick), _without_organic(quick)]
    try:
        return [*tables, _sandstone(), *([] if quick else [_crop_and_core()])]
    except Skipped as reason:
        return [*tables, Table("Real scans", f"Skipped: {reason}.")]
