"""A run's `report.html`."""

import base64
import os
from pathlib import Path, PurePath

from markupsafe import Markup

from soilct.errors import InputError
from soilct.io.paths import replacing
from soilct.labels import SUBREGIONS
from soilct.report import archive, colours, figures
from soilct.report.rendering import template
from soilct.report.results import Results
from soilct.report.viewer import viewer

NAME = "report.html"
_LOST = (
    f"{archive.NAME} is missing, damaged or from another release: "
    "delete it and repeat the run's command to make it again."
)


def report_memory(shape: tuple[int, ...]) -> int:
    """Bytes that joining the previews, and then `write_report`, hold at most."""
    return 40_000_000 + 800 * shape[0]


def write_report(folder: str | os.PathLike[str]) -> Path:
    """Build the page from what a run keeps in its folder, and return its path. The scan is not needed."""
    results = Results.read(Path(folder))
    slices, previews = results.slices(), archive.Previews.load(results.folder / archive.NAME)
    if not previews.index and (results.folder / NAME).exists():
        raise InputError(f"{results.folder / NAME} was kept, as a new one would have no pictures. {_LOST}")
    charts = figures.by_slice(results, slices)
    if pores := results.summary.get("pores"):
        charts |= figures.of_measures(pores)
    if histogram := previews.index.get("histogram"):
        charts |= figures.of_grey(histogram)
    model = results.state.get("model")
    page = template(NAME).stream(
        lost=f"No pictures. {_LOST}",
        title=results.scan,
        run=results.state,
        model=model and PurePath(model["path"]).name,
        seconds={name: f"{time:.2f}" for name, time in results.state["seconds"].items() if name != "report"},
        summary=results.summary,
        pores=pores,
        figure=charts.get,
        least_soil=figures.LEAST_SOIL,
        viewer=previews.index and viewer(results, slices, previews.index),
        tile=previews.index.get("tile"),
        subregions=SUBREGIONS,
        csocr=colours.CSOCR,
        encoded=lambda name: Markup(base64.b64encode(previews.blobs[name]).decode()),
    )
    with replacing(results.folder / NAME) as temporary, open(temporary, "wb") as file:
        page.dump(file, "utf-8", "backslashreplace")
    return results.folder / NAME
