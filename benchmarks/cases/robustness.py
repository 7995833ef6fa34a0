"""Whether the default labels are right on scans of every kind, and stay so when the soil does."""

import tempfile
from typing import NamedTuple

import numpy as np

import soilct
from benchmarks import changes
from benchmarks.changes import share
from benchmarks.harness import Figure, Skipped, Table, check, real_data, timed
from soilct.labels import ORGANIC
from soilct.phantom.core import Phantom
from soilct.phantom.ranges import random_phantom
from soilct.survey.survey import survey
from soilct_kernels import threads

# No seed from here up was used to develop the survey or the model.
SEED = 20_000
# The porosity that each scan plainly has, in percent. These ranges are model-labelled.
POROSITIES = {
    "soil_core": (1, 4),
    "soil_crop.tif": None,
    "sandy_soil": (25, 40),
    "loose_aggregates.tif": (50, 70),
    **{f"tillage/core{number:02}": None for number in (8, 19, 20, 34, 38, 43)},
    "aggregate/934.png": (0, 15),
    "aggregate/951.png": None,
    "sandstone/images/Sandstone_Versa0050.tif": None,
    "bentheimer/fine.tif": (22, 27),
    "bentheimer/coarse.tif": (22, 27),
    "carbonate_16bit.tif": None,
    "cement.tif": None,
    "ringed_rock.tif": (0, 2),
    "medical_core": None,
}
# The part of each scan that is changed, and whether it is an interior crop.
CHANGED = {
    "soil_crop.tif": (np.s_[:12], True),
    "sandy_soil": (np.s_[:12], True),
    "loose_aggregates.tif": (np.s_[:], True),
    "bentheimer/fine.tif": (np.s_[:12], True),
    "cement.tif": (np.s_[:], True),
    "tillage/core34/z1500.png": (np.s_[:], True),
    "soil_core": (np.s_[:1], False),
    "sandstone/images/Sandstone_Versa0050.tif": (np.s_[:], False),
    "carbonate_16bit.tif": (np.s_[:], False),
    "aggregate/951.png": (np.s_[:], False),
}


class Outcome(NamedTuple):
    """A random phantom's porosity less that of its true soil, and its range likewise, in points."""

    error: float
    low: float
    high: float


def outcome(seed: int) -> Outcome | None:
    """None if the phantom is refused."""
    phantom = random_phantom(seed)
    image, truth = phantom.read(0, phantom.shape[0])
    with tempfile.TemporaryDirectory() as out:
        try:
            summary = soilct.run(image, out, no_measures=True, device="cpu")
        except soilct.InputError:
            return None
    return Outcome(*(100 * each - share(truth) for each in (summary["porosity"], *summary["porosity_range"])))


def _random_phantoms(quick: bool) -> Table:
    seeds = range(SEED, SEED + (10 if quick else 300))
    errors = dict(zip(seeds, threads.map(outcome, seeds), strict=True))
    table = Table(
        "Random phantoms",
        "`random_phantom` draws crops and cores from all the ranges of [the phantoms](core.md#phantoms), "
        "with noise up to 30%. The porosity is compared with that of the true soil, so errors of the outline "
        "count too. A refused phantom counts as not within 2 points. The range is `porosity_range`.",
    )
    for name, kinds in (("all", (True, False)), ("crops", (False,)), ("whole cores", (True,))):
        chosen = [error for seed, error in errors.items() if random_phantom(seed).core in kinds]
        error, low, high = np.array([each for each in chosen if each]).T
        off, judged = np.abs(error), name == "all" and not quick
        table.rows.append(
            {
                "phantoms": f"{len(chosen)}, {name}",
                "within 2 points": Figure(
                    100 * (off <= 2).sum() / len(chosen),
                    "%",
                    "higher",
                    target=95 if judged else None,
                    claim="At least 95% of random phantoms get their porosity within 2 points",
                ),
                "median error": Figure(float(np.median(off)), "points"),
                "worst error": Figure(
                    float(off.max()),
                    "points",
                    target=6 if judged else None,
                    claim="None is more than 6 points off",
                ),
                "refused": Figure(len(chosen) - len(off)),
                "range holds the truth": Figure(
                    100 * np.mean((low <= 0) & (high >= 0)),
                    "%",
                    "higher",
                    target=85 if judged else None,
                    claim="The porosity's range holds the truth on at least 85% of them",
                ),
                "its median width": Figure(
                    float(np.median(high - low)),
                    "points",
                    target=3 if judged else None,
                    claim="Its median width is under 3 points",
                ),
            }
        )
    return table


def _real_scans(quick: bool) -> Table:
    table = Table(
        "Real scans",
        "The default labels of whole scans. None has true ones: the expected ranges are model-labelled, and "
        "catch only gross errors. Sandstone, Bentheimer, carbonate, cement and rock hold no organic matter.",
    )
    for name, expected in list(POROSITIES.items())[3 if quick else 0 :: 7 if quick else 1]:
        volume = soilct.open_volume(real_data(name))
        labels = soilct.segment(volume[:], lone=not volume.contiguous)
        row = {"scan": name, "expected": "{}–{}%".format(*expected) if expected else ""}
        row |= {
            "porosity": Figure(share(labels), "%", None),
            "organic": Figure(share(labels, ORGANIC), "%", None),
        }
        row["frame labelled"] = Figure(100 * np.mean(labels > 0), "%", None)
        if expected:
            row["outside the range"] = Figure(
                abs(share(labels) - np.clip(share(labels), *expected)),
                "points",
                target=0,
                claim="Every real scan's porosity lies in the range that it plainly has",
            )
        table.rows.append(row)
    return table


def _changed(quick: bool) -> Table:
    table = Table(
        "The same soil, changed",
        "How far the porosity moves when a scan is cut into quarters (the worst of four, against the same "
        "voxels of the whole), padded with 0, turned by 5°, or zoomed 2×; and the labels that another gain, "
        "offset and type change.",
    )
    scans = {
        "loam crop": (Phantom((12, 256, 256), SEED, core=False).read(0, 12)[0], True),
        "loose crumbs": (
            Phantom((12, 256, 256), SEED + 1, 0.55, fabric="crumbs", voids=0.3, core=False).read(0, 12)[0],
            True,
        ),
        "core in a tube": (Phantom((12, 256, 256), SEED + 2).read(0, 12)[0], False),
    }
    try:
        for name, (part, interior) in () if quick else CHANGED.items():
            scans[name] = soilct.open_volume(real_data(name))[part], interior
    except Skipped:
        table.method += " The real scans were not there."
    for name, (image, interior) in list(scans.items())[: 1 if quick else None]:
        found = changes.differences(image, interior)
        labels = Figure(
            found.pop("lossless"),
            "%",
            target=0.01,
            claim="Another gain, offset or type changes under 0.01% of the labels",
        )
        claim = "A quarter, padding, a turn or a zoom moves the porosity by at most 1.5 points"
        row = {change: Figure(points, "points", target=1.5, claim=claim) for change, points in found.items()}
        table.rows.append({"scan": name, **row, "gain and offset": labels})
    return table


class Repeated:
    """A deep scan that takes no memory: a few slices, back and forth."""

    def __init__(self, slices: np.ndarray, depth: int) -> None:
        self.shape, self._slices = (depth, *slices.shape[1:]), slices
        self._order = np.pad(np.arange(len(slices)), (0, depth - len(slices)), "symmetric")

    def __getitem__(self, key: tuple) -> np.ndarray:
        return self._slices[self._order[key[0]]][:, *key[1:]]


def _times(quick: bool) -> Table:
    table = Table("The survey's time", "With its checks, on cores in memory, once torch is loaded.")
    core = Phantom((8, 500, 500), SEED).read(0, 8)[0]
    for zoom, depth in ((1, 64),) if quick else ((1, 64), (1, 6450), (3, 6450), (6, 6450)):
        volume = soilct.open_volume(Repeated(core.repeat(zoom, 1).repeat(zoom, 2), depth))
        check(survey(volume, check=True).doubt is None, "the core is trusted")
        seconds = timed(lambda volume=volume: survey(volume, check=True), 3, warm=False)
        table.rows.append({"scan": "×".join(map(str, volume.shape)), "survey": seconds})
    return table


def run(quick: bool) -> list[Table]:
    tables = [_random_phantoms(quick), _changed(quick), _times(quick)]
    try:
        return [_real_scans(quick), *tables]
    except Skipped as reason:
        return [Table("Real scans", f"Skipped: {reason}."), *tables]
