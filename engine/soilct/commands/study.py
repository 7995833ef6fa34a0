"""`soilct study`: every core of a sample sheet, run alike, and their groups compared."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soilct.commands import config
from soilct.commands.run import run
from soilct.errors import InputError, Occupied, RunError
from soilct.io.paths import absolute, make_folder, resolved, write_file
from soilct.io.results import Results
from soilct.io.sheet import Sheet, read_sheet
from soilct.jobs.job import Job, open_job
from soilct.jobs.records import Record
from soilct.report.columns import as_table
from soilct.report.study import Study
from soilct.report.wording import command_line
from soilct.spreadsheet import csv_text
from soilct.stages.roi import RoiOptions
from soilct.unet.spec import fingerprint

RUNS, FIGURES, CORES, GROUPS, PAGE = "runs", "figures", "cores.csv", "groups.csv", "study.html"


@dataclass
class _CoreTask:
    """A whole run for each core. Its record holds the `error`, if there is one."""

    sheet: Sheet
    folder: Path
    options: dict[str, Any]

    def read(self, index: int) -> None:
        return None

    def compute(self, index: int, data: None) -> str | None:
        core = self.sheet.cores[index]
        try:
            if core.scan is None:
                raise InputError("its cell under scan is empty")
            run(core.scan, self.folder / core.name, **self.options | self.sheet.options(core))
        except (InputError, RunError, OSError, MemoryError) as error:
            # Here --overwrite would redo every core.
            cause = (
                f"{error.fact}: delete that folder to redo it" if isinstance(error, Occupied) else str(error)
            )
            return f"line {core.line} of {self.sheet.path.name}: {cause or 'out of memory'}"
        return None

    def write(self, index: int, error: str | None) -> Record:
        return {"error": error}


def study(
    sheet: str | os.PathLike[str], out: str | os.PathLike[str], *, group: Any = (), **options: Any
) -> dict[str, Any]:
    """Run every core of a sample sheet alike, and compare their groups. Calling it again resumes.

    Parameters
    ----------
    sheet : path
        A CSV file with the columns `core` and `scan`, and any others. Its paths are relative to it.
        The columns `voxel_size`, `air`, `matrix` and `top` set those options for a core.
    out : path
        A new or empty folder, or a study to resume.
    group : str or list of str
        The columns whose values make the groups.
    **options
        Those of `run`. With `workers` or a `scheduler`, each worker takes a whole core at a time.

    Returns
    -------
    dict
        The rows of `cores.csv` as "cores" and of `groups.csv` as "groups", the "warnings", and under
        "failed" the error of each core that has no result. Such a core stops no other.

    Examples
    --------
    >>> study("cores.csv", "trial/", group="tillage", depth="5mm:45mm")["groups"][0]  # doctest: +SKIP
    """
    options, folder, listed = config.gather(options), absolute(out), read_sheet(sheet)
    by = list(dict.fromkeys(map(listed.heading, [group] if isinstance(group, str) else group or ())))
    settings, typed = config.settle(options), config.as_typed(options)
    config.wanted(options)
    scans = [core.scan for core in listed.cores if core.scan]
    if holder := next((scan for scan in scans if resolved(folder).is_relative_to(resolved(scan))), None):
        raise InputError(f"The output {folder} lies inside the input {holder}. Choose a path outside it.")
    # The runs themselves take up a change in any other option.
    fixed = {name: value for name, value in settings.parameters().items() if name != "pfcm"}
    identity = {
        "command": "study",
        "parameters": fixed | RoiOptions.of(options).typed() | {"core": typed.get("core", "auto")},
        "fingerprints": {"model": fingerprint(settings.model)} if settings.spec else {},
    }
    execution, shown = (
        {name: options.pop(name, None) for name in config.EXECUTION},
        not options.get("quiet", True),
    )
    with open_job(
        folder,
        identity,
        overwrite=options.pop("overwrite", False),
        progress=shown,
        inputs=[listed.path, *scans],
        outputs={"study": (RUNS, FIGURES, CORES, GROUPS, PAGE)},
        **execution,
    ) as job:
        resources = job.resources
        own = {
            "device": execution["device"],
            "max_memory": resources.memory if resources.workers else execution["max_memory"],
        }
        task = _CoreTask(
            listed, folder / RUNS, options | own | {"quiet": not shown or bool(resources.workers)}
        )
        records = job.records("cores", len(listed.cores), keep=False, key=os.urandom(8).hex())
        job.run_tasks("cores", task, records, overlap=0)
        errors = {
            core.name: error
            for core, record in zip(listed.cores, records, strict=True)
            if (error := record["error"])
        }
        runs = {
            core.name: Results.read(task.folder / core.name)
            for core in listed.cores
            if core.name not in errors
        }
        found = Study(listed, by, runs, errors)
        command = command_line(["soilct", "study", listed.path.name, "OUT"], {"group": by} | typed)
        with job.passing("", (CORES, GROUPS, PAGE)):
            job.once("tables", lambda: _write(job, found, command), lambda _: False)
        for message in (*(f"{name} is left out: {error}" for name, error in errors.items()), *found.doubts):
            job.say(f"warning: {message}")
    return {"cores": found.cores, "groups": found.groups, "warnings": found.doubts, "failed": errors}


def _write(job: Job, found: Study, command: str) -> None:
    job.write_text(CORES, csv_text(as_table(found.cores)))
    job.write_text(GROUPS, csv_text(as_table(found.groups)))
    job.write_text(PAGE, found.page(resolved(job.out), command))
    make_folder(job.out / FIGURES)
    files, earlier = found.figures(), job.folder.state.get("figures", ())
    for path in (job.out / FIGURES).iterdir():
        if path.name in earlier and path.name not in files:
            path.unlink()
    job.folder.save(figures=list(files))
    for name, content in files.items():
        write_file(job.out / FIGURES / name, content)
