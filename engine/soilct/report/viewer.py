"""What the page's scripts need: the previews, where they lie in the scan, and how to colour them."""

from typing import Any

import numpy as np

from soilct import colours
from soilct.io.results import Results
from soilct.labels import MATRIX, PHASES, SUBREGIONS, Legend
from soilct.report.wording import MILLIMETRES, NAMES, number, percent, quantity
from soilct.stages.previews import pictures


def _classes(legend: Legend, of_phases: bool) -> list[dict[str, Any]]:
    """List each class with the codes of `pictures.codes` that belong to it."""
    phases, dual = np.mgrid[1 : len(PHASES) + 1, 1 : len(SUBREGIONS) + 1].astype(np.uint8)
    codes, labels = pictures.codes(phases, dual), phases if of_phases else dual
    return [
        {
            "key": name,
            "name": NAMES[name],
            "colour": colour,
            "hatched": colour in colours.HATCHED,
            "codes": codes[labels == label].tolist(),
        }
        for label, (name, colour) in legend.items()
    ]


def viewer(results: Results, slices: dict[str, np.ndarray], index: dict[str, Any]) -> dict[str, Any]:
    fractions, size = results.summary["fractions"], results.summary["voxel_size_um"]
    found = {label: entry for label, entry in PHASES.items() if fractions[entry[0]] is not None}
    layers = {
        "phases": _classes({label: entry for label, entry in found.items() if label != MATRIX}, True),
        "csocr": _classes(colours.CSOCR, False),
        "subregions": _classes(SUBREGIONS, False),
    }

    def described(frame: dict[str, Any]) -> dict[str, Any]:
        z = frame["z"]
        place = f"Slice {number(z)}" + (
            f", {quantity(slices['below_surface'][z], MILLIMETRES)} deep" if size else ""
        )
        shares = [percent(slices[name][z]) for name in (*(name for name, _ in found.values()), "csocr")]
        return frame | {"place": place, "shares": shares}

    neighbours = results.state["input"]["step"] == 1 and index["shape"][0] > 1
    frames, (sections, blocks) = (
        index["frames"],
        (index[part] * neighbours for part in ("sections", "blocks")),
    )
    closeups = index.get("closeups", [])
    views = [
        *frames,
        *(frame["detail"] for frame in frames if "detail" in frame),
        *sections,
        *blocks,
        *closeups,
    ]
    start = index["tile"]["origin"][0] if "tile" in index else 0
    solids = [each for each in layers["phases"] if each["key"] != "dense"] + layers["csocr"][1:]
    return {
        "shape": index["shape"],
        "step": index["step"],
        "spacing": size or [1, 1, 1],
        "frames": [described(frame) for frame in frames],
        "first": int(np.argmin([abs(frame["z"] - start) for frame in frames])),
        "sections": sections,
        "blocks": blocks,
        "closeups": closeups,
        **{level: results.summary["survey"][level] for level in ("air", "matrix")},
        "blobs": [view[part] for view in views for part in ("grey", "labels") if part in view],
        "readings": [NAMES[name] for name, _ in found.values()] + [NAMES["csocr"]],
        "layers": layers,
        "solids": solids,
        "outline": colours.YELLOW,
    }
