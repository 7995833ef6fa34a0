"""The one way from raw slices to what a network sees: masked, corrected, and among their neighbours."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from soilct.errors import RunError
from soilct.jobs.batching import Batching
from soilct.stages.settings import RunSettings
from soilct.survey.result import Survey
from soilct.unet import spec as model_file
from soilct.unet.spec import LONE, Stacking
from soilct_kernels.backend import Array, array_module, to_host

if TYPE_CHECKING:
    from soilct.unet.inference import Segmenter


class Corrected(NamedTuple):
    """Neighbouring slices `z` that all have soil, or all have none, with their `mask`.

    `grey` holds all slices that their labels depend on, and `depths` says which each is. Past an end of
    the scan or a slice with no soil, the nearest slice stands in. Both arrays are soon reused.
    """

    z: range
    grey: Array
    mask: Array
    depths: np.ndarray
    has_soil: bool


def window_depth(stacking: Stacking, batch: int) -> int:
    """The slices that are held corrected at one time."""
    return len(stacking.seen(range(batch)))


def corrected_slices(
    survey: Survey, raw: Array, first: int, own: range, stacking: Stacking, batching: Batching
) -> Iterator[Corrected]:
    """Slide a window through the slices `own` of `raw`, which starts at `first`, correcting each once."""
    xp, context, needed = array_module(raw), stacking.context, stacking.seen(own)
    shape = (min(window_depth(stacking, batching.batch), len(needed)), *raw.shape[1:])
    grey, mask, size = xp.empty(shape, np.float32), xp.zeros(shape, bool), shape[0] - 2 * context
    ready, end = max(first, needed.start), min(first + len(raw), needed.stop)

    def correct(piece: slice) -> None:
        part, place = (
            raw[piece.start - first : piece.stop - first],
            slice(piece.start - origin, piece.stop - origin),
        )
        mask[place] = survey.mask(part, piece.start)
        grey[place] = survey.grey(part, piece.start, mask[place])

    for origin in range(needed.start, own.stop - context, size):
        start, stop = max(origin + context, own.start), min(origin + context + size, own.stop)
        for kept in range(2 * context if origin > needed.start else 0):
            grey[kept], mask[kept] = grey[kept + size], mask[kept + size]
        batching.each(correct, ready, min(origin + len(grey), end))
        ready, high = min(origin + len(grey), end), max(origin, first)
        soils = to_host(mask[high - origin : ready - origin].any(axis=(1, 2))).tolist()
        for has_soil, alike in itertools.groupby(soils):
            low, high = high, high + len(list(alike))
            if z := range(max(low, start), min(high, stop)):
                wanted = np.array(stacking.seen(z))
                depths, seen = wanted.clip(low, high - 1), grey[wanted[0] - origin : wanted[-1] + 1 - origin]
                displaced = {at: seen[at].copy() for at in np.flatnonzero(depths != wanted).tolist()}
                for at in displaced:
                    seen[at] = grey[int(depths[at]) - origin]
                yield Corrected(z, seen, mask[z.start - origin : z.stop - origin], depths, has_soil)
                for at, plane in displaced.items():
                    seen[at] = plane


def make_segmenter(
    settings: RunSettings, fingerprint: str | None, device: str, *geometry: Any
) -> "Segmenter":
    """A run's model, for slices of this `geometry`. It must still have the run's `fingerprint`."""
    from soilct.unet.inference import Segmenter
    from soilct.unet.model import Model

    model = Model.load(settings.model)
    if model_file.fingerprint(settings.model) != fingerprint:
        raise RunError(f"the model {settings.model} changed during the run")
    return Segmenter(model, device, *geometry)


def label_slices(
    segmenter: "Segmenter",
    survey: Survey,
    raw: Array,
    first: int,
    own: range,
    stacking: Stacking,
    batching: Batching,
) -> Array:
    """The phases of the slices `own`. The `stacking` is the model's, or else `LONE`."""
    phases = array_module(raw).zeros((len(own), *raw.shape[1:]), np.uint8)
    for z, grey, mask, _, has_soil in corrected_slices(survey, raw, first, own, stacking, batching):
        if has_soil:
            found = segmenter.phases(grey, mask, stacking == LONE, z.start)
            phases[z.start - own.start : z.stop - own.start] = found
    return phases
