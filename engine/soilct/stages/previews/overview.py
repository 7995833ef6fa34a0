"""One picture of what the survey found: the outline and labels of a few slices, and the histogram."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from soilct import colours
from soilct.io.paths import replacing
from soilct.labels import MATRIX, OUTSIDE, PHASES
from soilct.stages.previews import pictures
from soilct.survey.result import Survey

_PANEL_INCHES, _DPI, _BINS = 4.4, 110, 160
_MARK = {"Software": "soilct preview"}


class Glimpse(NamedTuple):
    """A slice: its `raw` values and `mask` at every `stride`th voxel, and the labels of a `window` of it."""

    name: str
    raw: np.ndarray
    mask: np.ndarray
    stride: int
    window: tuple[slice, slice]
    detail: np.ndarray
    phases: np.ndarray


def _tinted(shades: np.ndarray, phases: np.ndarray) -> np.ndarray:
    return pictures.tinted(shades, phases, PHASES | {OUTSIDE: ("outside", colours.VERMILLION)})


def _draw_slice(whole: Any, detail: Any, glimpse: Glimpse, limits: tuple[float, float]) -> None:
    (rows, columns), stride = glimpse.window, glimpse.stride
    y, x = (stride * np.arange(side) for side in glimpse.raw.shape)
    box = (-stride / 2, x[-1] + stride / 2, y[-1] + stride / 2, -stride / 2)
    whole.imshow(_tinted(pictures.shades(glimpse.raw, *limits), glimpse.mask * np.uint8(MATRIX)), extent=box)
    box = (columns.start - 0.5, columns.stop - 0.5, rows.stop - 0.5, rows.start - 0.5)
    detail.imshow(_tinted(pictures.shades(glimpse.detail, *limits), glimpse.phases), extent=box)
    if glimpse.detail.size < 0.9 * glimpse.raw.size * stride**2:
        whole.plot(np.take(box, [0, 1, 1, 0, 0]), np.take(box, [2, 2, 3, 3, 2]), color="white", linewidth=0.8)
    counts = np.bincount(glimpse.phases.ravel(), minlength=len(PHASES) + 1)
    shares = counts / max(1, int(counts[1:].sum()))
    whole.set_title(glimpse.name, fontsize=10, parse_math=False)
    detail.set_title(
        ", ".join(f"{name} {shares[phase]:.1%}" for phase, (name, _) in PHASES.items()), fontsize=9
    )


def _draw_histogram(axes: Any, values: np.ndarray, survey: Survey) -> None:
    contrast = survey.matrix - survey.air
    low, high = np.quantile(values, [0.001, 0.999]) if len(values) else (survey.air, survey.matrix)
    low, high = min(low, survey.air) - 0.1 * contrast, max(high, survey.matrix) + 0.1 * contrast
    width = (high - low) / _BINS
    if values.dtype.kind != "f":
        low, width = np.floor(low) - 0.5, np.ceil(width)
    axes.hist(
        values,
        np.arange(low, high + width, width),
        color=colours.css(colours.GREY),
        log=True,
        histtype="stepfilled",
    )
    for name, level, error, colour in (
        ("air", survey.air, survey.scale.air_error, colours.BLUE),
        ("matrix", survey.matrix, survey.scale.matrix_error, colours.BLACK),
    ):
        axes.axvline(level, color=colours.css(colour), label=f"{name} {level:.5g}")
        axes.axvspan(
            level - error * contrast, level + error * contrast, color=colours.css(colour), alpha=0.15
        )
    axes.set(xlabel="The soil's grey values, in the scan's own units", ylabel="Voxels", xlim=(low, high))
    axes.legend()


def write_overview(path: Path, survey: Survey, glimpses: Sequence[Glimpse], title: str) -> None:
    """Write the picture as PNG, under the survey's doubt if it has one."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    count, contrast = len(glimpses), survey.matrix - survey.air
    shape = (3, count) if count > 1 else (2, 2)
    figure = Figure((_PANEL_INCHES * max(count, 2), _PANEL_INCHES * (shape[0] - 0.25)), layout="constrained")
    grid = figure.add_gridspec(*shape, height_ratios=[*[1] * (shape[0] - 1), 0.5])
    black, white = (survey.air + contrast * grey for grey in pictures.WINDOW)
    for index, glimpse in enumerate(glimpses):
        places = (grid[0, index], grid[1, index] if count > 1 else grid[0, 1])
        whole, detail = map(figure.add_subplot, places)
        _draw_slice(whole, detail, glimpse, (black, white))
    values = np.concatenate([glimpse.raw[glimpse.mask] for glimpse in glimpses])
    _draw_histogram(figure.add_subplot(grid[-1, :]), values, survey)
    keys = [(name, colour) for phase, (name, colour) in PHASES.items() if phase != MATRIX]
    handles = [
        Patch(color=colours.css(colour), label=name)
        for name, colour in [*keys, ("outside", colours.VERMILLION)]
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    figure.suptitle(fill(survey.doubt or title, 52 * max(count, 2)), fontsize=10, parse_math=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=_DPI, format="png", metadata=_MARK, pil_kwargs={"compress_level": 1})


def is_overview(path: Path) -> bool:
    """Tell whether `write_overview` wrote this file."""
    try:
        with Image.open(path) as picture:
            return _MARK.items() <= picture.info.items()
    except OSError:
        return False
