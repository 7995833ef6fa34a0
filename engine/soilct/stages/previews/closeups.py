"""Views at full resolution: a few whole slices, and the thickest body of each minor phase."""

from typing import Any

import numpy as np

from soilct.io.previews import Previews
from soilct.io.store import Store
from soilct.labels import MATRIX, PHASES
from soilct.stages.previews import pictures
from soilct.stages.previews.slabs import MOST_BYTES, window
from soilct.stages.request import SurveyedScan
from soilct_kernels import threads

# The shares of the soil's depth at which slices are shown, and the most of one that is, round the soil.
_DEPTHS, _WIDEST, _BODY_SIDE = (0.5, 0.15, 0.85), 3072, 512
# The greys that 8 bits span, with air 0 and matrix 1. Pictures of up to so many pixels lose nothing more.
_RANGE, _LOSSLESS = (-0.6, 2.6), 600_000
_AROUND = 24
# Whole slices are left out, the middle one last, until the rest take no more than this share of the bytes.
_MOST_SHARE = 0.6


def _bodies(previews: Previews) -> dict[str, np.ndarray]:
    """The innermost voxel of each minor phase's largest body, as the coarse block shows it."""
    found = {}
    for block in previews.index["blocks"][:1]:
        codes = pictures.inflated(previews.blobs[block["labels"]], block["size"])
        for phase, (name, _) in PHASES.items():
            if phase != MATRIX and (mask := pictures.phases(codes) == phase).any():
                # Specks are eroded away, until the next step would leave nothing.
                while (inner := _eroded(mask)).any() and not inner.all():
                    mask = inner
                places = np.argwhere(mask)
                found[name] = block["origin"] + block["step"] * places[len(places) // 2]
    return found


def _eroded(mask: np.ndarray) -> np.ndarray:
    inner = mask.copy()
    for axis in np.flatnonzero(np.array(mask.shape) > 2):
        lines, kept = np.moveaxis(mask, axis, 0), np.moveaxis(inner, axis, 0)
        kept[1:] &= lines[:-1]
        kept[:-1] &= lines[1:]
    return inner


def add_closeups(previews: Previews, scan: SurveyedScan, phases: Store, full: list[int]) -> None:
    """The whole slices are chosen from those that are `full` of soil."""
    volume, survey = scan.volume, scan.survey
    spans = survey.spans(volume.shape[1:])
    whole = [((span.start + span.stop) / 2, min(len(span) + 2 * _AROUND, _WIDEST)) for span in spans]
    views: list[tuple[str, int, Any]] = [
        ("slice", z, whole) for z in dict.fromkeys(full[int(share * len(full))] for share in _DEPTHS)
    ]
    views += [
        (name, int(z), [(at, _BODY_SIDE) for at in place]) for name, (z, *place) in _bodies(previews).items()
    ]
    greys = [survey.air + grey * (survey.matrix - survey.air) for grey in _RANGE]
    black, white = (0, 255) if volume.dtype == np.uint8 else greys

    def cut(index: int) -> dict[str, Any]:
        kind, z, sides = views[index]
        box = [window(at, side, length) for (at, side), length in zip(sides, volume.shape[1:], strict=True)]
        rows, columns = (slice(span.start, span.stop) for span in box)
        # Half a step more makes the shades round to the nearest.
        half = (white - black) / 510
        shades = pictures.shades(volume.read(z, z + 1)[0, rows, columns], black - half, white - half)
        is_exact, labels = shades.size <= _LOSSLESS, phases.read(z, z + 1, rows=rows, columns=columns)[0]
        return {
            "kind": kind,
            "z": z,
            "origin": [span.start for span in box],
            "size": shades.shape,
            "range": [black, white],
            "exact": is_exact and volume.dtype == np.uint8,
            "grey": (pictures.png if is_exact else pictures.jpeg)(shades),
            "labels": pictures.deflated(pictures.codes(labels, np.minimum(labels, 1))),
        }

    cuts = threads.map(cut, range(len(views)))
    while sum(len(view["grey"]) + len(view["labels"]) for view in cuts) > _MOST_SHARE * MOST_BYTES:
        del cuts[max(sum(view["kind"] == "slice" for view in cuts) - 1, 0)]
    previews.index["closeups"] = [
        view | {part: previews.add(f"closeup{index}_{part}", view[part]) for part in ("grey", "labels")}
        for index, view in enumerate(cuts)
    ]
