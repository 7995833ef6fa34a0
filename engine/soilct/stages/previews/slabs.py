"""Small views of the scan and its labels, cut from each slab while a run has it in memory.

They are frames for the slider, two vertical sections, and two blocks for the 3D views. Their size is
bounded for any volume, and they depend on the volume's shape alone, not on how it is cut into slabs.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from soilct.io.previews import Previews
from soilct.stages.previews import pictures

FRAME_SIDE, DETAIL_SIDE, SECTION_DEPTH, CUBE_SIDE = 700, 256, 1200, 112
MOST_FRAMES, FRAME_PIXELS, BLOCK_VOXELS = 64, 10_000_000, 1_800_000
# Base64 adds a third, and the page's text and charts take less than a megabyte.
MOST_BYTES = 10_000_000
_PREFIX = "preview_"


class PreviewLayout(NamedTuple):
    """What is kept of a volume. Frames and sections shrink by `step`. Blocks are (z, y, x) ranges."""

    step: int
    frames: list[int]
    section: range
    blocks: dict[str, tuple[range, ...]]


def window(centre: float, side: int, length: int) -> range:
    """Return `side` indices round `centre`, moved or cut to lie within `length`."""
    start = max(min(round(centre - side / 2), length - side), 0)
    return range(start, min(start + side, length))


def _every(step: int, length: int) -> range:
    return range(min(step // 2, (length - 1) // 2), length, step)


@lru_cache(maxsize=4)
def layout(shape: tuple[int, ...], slices: range | None = None) -> PreviewLayout:
    """Frames and blocks keep to the `slices` of a region of interest."""
    slices = slices or range(shape[0])
    part = depth, height, width = len(slices), *shape[1:]
    step = -(-max(height, width) // FRAME_SIDE)
    pixels = -(-height // step) * -(-width // step) + (step > 1) * DETAIL_SIDE**2
    count = min(depth, MOST_FRAMES, FRAME_PIXELS // pixels)
    frames = [slices[(2 * index + 1) * depth // (2 * count)] for index in range(count)]
    coarse = next(s for s in itertools.count(1) if math.prod(-(-n // s) for n in part) <= BLOCK_VOXELS)
    blocks = {"whole": tuple(_every(coarse, side) for side in part)}
    if coarse > 1:
        blocks["centre"] = tuple(window(side / 2, CUBE_SIDE, side) for side in part)
    blocks = {name: (slices[_slice(z)], y, x) for name, (z, y, x) in blocks.items()}
    return PreviewLayout(step, frames, _every(-(-shape[0] // SECTION_DEPTH), shape[0]), blocks)


def _slice(span: range, origin: int = 0) -> slice:
    """Index a range in an array that starts at `origin`."""
    first = span.start if span.start >= origin else origin + (span.start - origin) % span.step
    return slice(first - origin, max(span.stop - origin, 0), span.step)


def _averaged(image: np.ndarray, step: int, axes: tuple[int, ...]) -> np.ndarray:
    for axis in axes if step > 1 else ():
        lines = np.moveaxis(image, axis, 0)
        total = lines[::step].astype(np.promote_types(image.dtype, np.float32))
        counts = np.ones((len(total), 1), np.float32)
        for offset in range(1, step):
            part = lines[offset::step]
            with np.errstate(over="ignore", invalid="ignore"):
                total[: len(part)] += part
            counts[: len(part)] += 1
        image = np.moveaxis(total / counts, 0, axis)
    return image


def _sampled(labels: np.ndarray, step: int, axes: tuple[int, ...]) -> np.ndarray:
    """Take the middle voxel of each block that `_averaged` averages."""
    for axis in axes if step > 1 else ():
        labels = labels.take(np.arange(0, labels.shape[axis], step) + step // 2, axis, mode="clip")
    return labels


def slab_previews(
    raw: np.ndarray,
    phases: np.ndarray,
    dual: np.ndarray,
    start: int,
    shape: tuple[int, ...],
    air: float,
    matrix: float,
    slices: range | None = None,
) -> dict[str, np.ndarray]:
    """Return the part of the previews that lies in a slab from slice `start`, for its record."""
    plan, found = layout(shape, slices), {}
    black, white = (air + grey * (matrix - air) for grey in pictures.WINDOW)

    def cut(key: Any, step: int, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        grey = pictures.shades(_averaged(raw[key], step, axes), black, white)
        return grey, pictures.codes(_sampled(phases[key], step, axes), _sampled(dual[key], step, axes))

    for z in plan.frames:
        if not start <= z < start + len(raw):
            continue
        views = {"frame": cut(z - start, plan.step, (0, 1))}
        soil = views["frame"][1] > 0
        rows, columns = (np.count_nonzero(soil, axis=axis) for axis in (1, 0))
        centre = [plan.step * _median(counts) for counts in (rows, columns)]
        if plan.step > 1:
            box = [_slice(window(at, DETAIL_SIDE, side)) for at, side in zip(centre, shape[1:], strict=True)]
            views["detail"] = cut((z - start, *box), 1, ())
        for kind, (grey, labels) in views.items():
            found[f"{kind}{z}_grey"] = pictures.jpeg(grey)
            found[f"{kind}{z}_labels"] = pictures.deflated(labels)
        found["places"] = np.array([*found.get("places", ()), (z, rows.sum(), *centre)], np.int64)

    depths, everything = _slice(plan.section, start), slice(None)
    for name, key in (("xz", (depths, shape[1] // 2)), ("yz", (depths, everything, shape[2] // 2))):
        found[f"{name}_grey"], found[f"{name}_labels"] = cut(key, plan.step, (1,))
    for name, (along, *others) in plan.blocks.items():
        block = (_slice(along, start), *map(_slice, others))
        found[name] = pictures.codes(phases[block], dual[block])
    return {_PREFIX + name: array for name, array in found.items() if array.size}


def _median(counts: np.ndarray) -> int:
    """Return the position that halves the counts, or the middle if there are none."""
    return int(np.searchsorted(counts.cumsum(), counts.sum() / 2)) if counts.any() else len(counts) // 2


def _round_the_soil(block: np.ndarray) -> tuple[slice, ...]:
    found = [np.flatnonzero(block.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(at[0], at[-1] + 1) if len(at) else slice(0, 0) for at in found)


def gather(
    records: Iterable[dict[str, Any]], shape: tuple[int, ...], slices: range | None = None
) -> Previews:
    """Join the slabs' parts, given in order."""
    parts = defaultdict(list)
    for record in records:
        for name, array in record.items():
            if name.startswith(_PREFIX):
                parts[name.removeprefix(_PREFIX)].append(array)
    joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    plan, previews = layout(shape, slices), Previews()

    def view(name: str, size: Iterable[int], **more: Any) -> dict[str, Any]:
        blobs = {
            part: previews.add(f"{name}_{part}", joined[f"{name}_{part}"]) for part in ("grey", "labels")
        }
        return {"size": list(size), **blobs, **more}

    frames, sections, blocks = [], [], []
    for z, soil, *centre in joined["places"].tolist():
        frame = view(
            f"frame{z}", (-(-side // plan.step) for side in shape[1:]), z=z, soil=soil, centre=centre
        )
        if plan.step > 1:
            box = [window(at, DETAIL_SIDE, side) for at, side in zip(centre, shape[1:], strict=True)]
            frame["detail"] = view(f"detail{z}", map(len, box), origin=[span.start for span in box])
        frames.append(frame)
    for name, axis in (("xz", 1), ("yz", 2)) if shape[0] > 1 else ():
        size = joined[f"{name}_grey"].shape
        joined[f"{name}_grey"] = pictures.jpeg(joined[f"{name}_grey"])
        joined[f"{name}_labels"] = pictures.deflated(joined[f"{name}_labels"])
        sections.append(view(name, size, axis=axis, at=shape[axis] // 2))
    for name, spans in plan.blocks.items():
        if (block := joined[name][cut := _round_the_soil(joined[name])]).size:
            blob, origin = (
                previews.add(name, pictures.deflated(block)),
                [span[part.start] for span, part in zip(spans, cut, strict=True)],
            )
            blocks.append(
                {"name": name, "labels": blob, "size": block.shape, "step": spans[0].step, "origin": origin}
            )
    previews.index = {
        "shape": shape,
        "step": plan.step,
        "frames": frames,
        "sections": sections,
        "blocks": blocks,
    }
    return previews


def fit_budget(previews: Previews) -> None:
    """Thin the frames evenly until all fits. Only labels as random as noise need it."""
    frames = previews.index["frames"]

    def names(frame: dict[str, Any]) -> list[str]:
        views = (frame, frame["detail"]) if "detail" in frame else (frame,)
        return [view[part] for view in views for part in ("grey", "labels")]

    for count in range(len(frames), 0, -1):
        kept = [frames[(2 * index + 1) * len(frames) // (2 * count)] for index in range(count)]
        dropped = {name for frame in frames if frame not in kept for name in names(frame)}
        blobs = {name: blob for name, blob in previews.blobs.items() if name not in dropped}
        if sum(map(len, blobs.values())) <= MOST_BYTES:
            break
    previews.index["frames"], previews.blobs = kept, blobs
