"""One table of many runs, a row for each core, as CSV and HTML."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from soilct.errors import InputError
from soilct.io.paths import require_replaceable, resolved, write_file
from soilct.io.results import Results
from soilct.io.run_folder import REPORT, read_state
from soilct.io.units import format_voxel_size
from soilct.phrases import counted
from soilct.report import columns
from soilct.report.rendering import template
from soilct.report.wording import NAMES, UNDEFINED, number, percent, percent_range, quantity
from soilct.spreadsheet import csv_text

# The most columns that fit a printed page.
_WIDEST = 8


def core_names(folders: Sequence[Path]) -> list[str]:
    """Name each run by as many of its path's last parts as tell them all apart."""
    paths = [Path(os.path.abspath(folder)).parts for folder in folders]
    length = next(n for n in range(1, max(map(len, paths)) + 1) if len({p[-n:] for p in paths}) == len(paths))
    return [Path(*parts[-length:]).as_posix() for parts in paths]


def link(run: Results, home: Path) -> str | None:
    """The address of a run's report, from a page in `home`."""
    target = run.folder.resolve() / REPORT
    if run.state["command"] != "run":
        return None
    if target.anchor != home.anchor:
        return target.as_uri()
    return "./" + quote(os.fsencode(Path(os.path.relpath(target, home)).as_posix()))


def _cells(run: Results) -> dict[tuple[str, str], str]:
    """The text of each section and heading."""
    cells, given = {}, run.state["parameters"]
    for column, each in columns.numbers(run).items():
        cells[each.section, each.heading] = (
            quantity(each.value, each.shown_in) if each.unit else "not measured"
        )
        if column == "porosity":
            cells[each.section, "Likely range"] = percent_range(run.value("porosity_range"))
    size = run.value("voxel_size_um")
    made = {
        "Method": NAMES.get(given.get("method"), run.state["command"]),
        "Voxel": format_voxel_size(size).removesuffix(" (z, y, x)") if size else "unknown",
        **{
            level.title(): number(run.value(f"survey.{level}"), 4)
            + " (given)" * (given.get(level) is not None)
            for level in ("air", "matrix")
        },
        "Noise": percent(run.value("survey.noise")),
        "Outline": run.value("survey.core.kind") or UNDEFINED,
        "Region": columns.region_of(run) or "whole",
    }
    return cells | {("How each was made", heading): text for heading, text in made.items()}


def page_parts(names: Sequence[str], runs: Sequence[Results], home: Path) -> dict[str, Any]:
    """The `tables` and `warnings` that the macros of the same names take."""
    cells, tables, warnings = list(map(_cells, runs)), [], dict[str, list[str]]()
    keys = list(dict.fromkeys(key for each in cells for key in each))
    for section in sorted({section for section, _ in keys}, key=[section for section, _ in keys].index):
        own = [key for key in keys if key[0] == section]
        if len(own) > _WIDEST and all(each.get(key) == "not measured" for each in cells for key in own):
            continue
        width = -(-len(own) // -(-len(own) // _WIDEST))
        for first in range(0, len(own), width):
            part = own[first : first + width]
            rows = [
                (name, link(run, home), [each.get(key, "not measured") for key in part])
                for name, run, each in zip(names, runs, cells, strict=True)
            ]
            tables.append((section + ", continued" * bool(first), [heading for _, heading in part], rows))
    for name, run in zip(names, runs, strict=True):
        for warning in run.summary.get("warnings", ()):
            warnings.setdefault(warning, []).append(name)
    return {"tables": tables, "warnings": warnings}


def write_table(runs: Sequence[Results], out: Path, overwrite: bool = False) -> list[Path]:
    """Write `out` with the endings .csv and .html, and return both. Other content there needs `overwrite`."""
    if out.is_dir():
        out = out / "cores"
    stem = out.stem if out.suffix.lower() in (".csv", ".html") else out.name
    names, home = core_names([run.folder for run in runs]), resolved(out.parent)
    page = template("table.html").render(
        title=counted(len(runs), "core"),
        cores=names,
        doubt=columns.doubt(runs),
        **page_parts(names, runs, home),
    )
    texts = {
        ".csv": csv_text(columns.as_table(list(map(columns.row, names, runs))), end="\r\n"),
        ".html": page,
    }
    files = {out.with_name(stem + end): text.encode(errors="backslashreplace") for end, text in texts.items()}
    if not home.is_dir():
        raise InputError(f"there is no folder {out.parent} to write the table in")
    # Nothing in a table tells it from a user's own, so --overwrite replaces any file but a run's.
    results = (read_state(home) or {}).get("outputs", ())
    require_replaceable(files, lambda path: path.name not in results and path.is_file(), overwrite=True)
    others = [path for path, content in files.items() if path.exists() and path.read_bytes() != content]
    require_replaceable(others, lambda _: True, overwrite)
    for path, content in files.items():
        write_file(path, content)
    return list(files)
