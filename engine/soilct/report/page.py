"""A run's `report.html`."""

import base64
import os
from pathlib import Path, PurePath

from markupsafe import Markup

from soilct import colours
from soilct.errors import InputError
from soilct.io.paths import replacing
from soilct.io.previews import Previews, previews_memory
from soilct.io.results import Results
from soilct.io.run_folder import PREVIEWS, REPORT
from soilct.jobs.job import Job
from soilct.labels import SUBREGIONS
from soilct.report import figures, wording
from soilct.report.rendering import template
from soilct.report.viewer import viewer
from soilct.stages.request import RunPass
from soilct.unet.spec import SHIPPED

_DISK_BYTES = 2_000_000
_LOST = (
    f"{PREVIEWS} is missing, damaged or from another release: "
    "delete it and repeat the run's command to make it again."
)


def write_report(folder: str | os.PathLike[str]) -> Path:
    """Build the page from what a run keeps in its folder, and return its path. The scan is not needed."""
    results = Results.read(Path(folder))
    slices, previews = results.slices(), Previews.load(results.folder / PREVIEWS)
    if not previews.index and (results.folder / REPORT).exists():
        raise InputError(f"{results.folder / REPORT} was kept, as a new one would have no pictures. {_LOST}")
    charts = figures.by_slice(results, slices)
    if pores := results.summary.get("pores"):
        charts |= figures.of_measures(pores) | figures.of_function(results.summary)
    if histogram := previews.index.get("histogram"):
        charts |= figures.of_grey(histogram)
    model = results.state.get("model")
    page = template(REPORT).stream(
        lost=f"No pictures. {_LOST}",
        title=results.scan,
        run=results.state,
        model=model and PurePath(model["path"]).name,
        seconds={name: f"{time:.2f}" for name, time in results.state["seconds"].items() if name != "report"},
        summary=results.summary,
        is_shipped=model and PurePath(model["path"]).parts[-3:] == SHIPPED.parts[-3:],
        region=wording.region_words(results.value("region")),
        surface=wording.surface_words(results.value("surface")),
        classes=wording.size_classes(pores).values(),
        command="options" in results.state
        and wording.command_line(["soilct", "run", "SCAN", "OUT"], results.state["options"]),
        pores=pores,
        figure=charts.get,
        least_soil=figures.LEAST_SOIL,
        viewer=previews.index and viewer(results, slices, previews.index),
        tile=previews.index.get("tile"),
        subregions=SUBREGIONS,
        csocr=colours.CSOCR,
        encoded=lambda name: Markup(base64.b64encode(previews.blobs[name]).decode()),
    )
    with replacing(results.folder / REPORT) as temporary, open(temporary, "wb") as file:
        page.dump(file, "utf-8", "backslashreplace")
    return results.folder / REPORT


class ReportPass(RunPass):
    name, inputs, outputs = "report", ("summary", "previews"), (REPORT,)

    def memory(self, choice: None) -> int:
        return previews_memory(self.volume.shape)

    def disk(self) -> int:
        return _DISK_BYTES

    def run(self, job: Job, *_: None) -> None:
        def work() -> None:
            job.record_versions()
            write_report(job.out)

        job.once(self.name, work)
