"""The tables, figures and page of a study."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from soilct import __version__
from soilct.io.previews import Previews
from soilct.io.results import Results
from soilct.io.run_folder import PREVIEWS
from soilct.io.sheet import Sheet, column_key
from soilct.labels import MATRIX, PHASES
from soilct.phrases import counted, listed
from soilct.report import columns, groups, study_charts, table
from soilct.report.charts import Chart
from soilct.report.paper import figure_files
from soilct.report.rendering import template
from soilct.report.wording import NAMES, UNDEFINED, number, quantity
from soilct.spreadsheet import csv_text
from soilct.stages.previews import pictures

_EVERY_CORE = "all"
# What the page draws, beside all of the tubes and the flow. The others are in its table and in `groups.csv`.
_DRAWN = ("porosity", "organic", "percolating_porosity", "gamma", "mean_diameter", "critical_diameter")
_DRAWN_SECTIONS = ("Biopores and roots", "Flow")


@dataclass
class Study:
    """A sheet whose cores are grouped `by` some of its headings. Each core has a run, or else an error."""

    sheet: Sheet
    by: Sequence[str]
    runs: dict[str, Results]
    errors: dict[str, str]

    @cached_property
    def members(self) -> dict[tuple[str, ...], list[str]]:
        """The cores with results in each group. Case and spaces part none, and a blank cell is in none."""
        spelt, found = dict[tuple[str, str], str](), dict[tuple[str, ...], list[str]]()
        for core in self.sheet.cores:
            key = tuple(
                spelt.setdefault((name, " ".join(core.cells[name].casefold().split())), core.cells[name])
                for name in self.by
            )
            if all(key):
                found.setdefault(key, []).extend([core.name] * (core.name in self.runs))
        return found

    @cached_property
    def _numbers(self) -> dict[str, dict[str, columns.Number]]:
        """Each column's numbers by core, where they are defined."""
        found: dict[str, dict[str, columns.Number]] = {}
        for name, run in self.runs.items():
            for column, each in columns.numbers(run).items():
                if each.value is not None:
                    found.setdefault(column, {})[name] = each
        return found

    @cached_property
    def measures(self) -> dict[str, columns.Number]:
        """One number of each column that all cores have in the same unit."""
        alike = {
            column: each
            for column, each in self._numbers.items()
            if len({n.unit for n in each.values()}) == 1
        }
        return {column: next(iter(each.values())) for column, each in alike.items()}

    def _values(self, column: str, factor: float = 1) -> dict[tuple[str, ...], dict[str, float]]:
        found = self._numbers[column]
        return {
            key: {name: found[name].value * factor for name in names if name in found}
            for key, names in self.members.items()
        }

    @cached_property
    def doubts(self) -> list[str]:
        grouped = {name for names in self.members.values() for name in names}
        doubts = [columns.doubt(list(self.runs.values()))]
        if ungrouped := [name for name in self.runs if name not in grouped]:
            doubts.append(
                f"These cores have a blank cell to group by, and are in no group: {listed(ungrouped)}."
            )
        if mixed := [column for column in self._numbers if column not in self.measures]:
            doubts.append(f"Only some cores have a voxel size, so these have no statistics: {listed(mixed)}.")
        return [doubt for doubt in doubts if doubt]

    @cached_property
    def cores(self) -> list[dict[str, Any]]:
        """The rows of `cores.csv`. A sheet's column that has the name of a result's starts with `sheet_`."""
        results = {name: columns.row(name, run) for name, run in self.runs.items()}
        taken = {"error", *(column for row in results.values() for column in row)} - {"scan"}
        names = list(
            dict.fromkeys(
                column for row in results.values() for column in row if column not in ("core", "scan")
            )
        )
        return [
            {"core": core.name}
            | {
                "sheet_" * (column_key(heading) in taken) + heading: cell
                for heading, cell in core.cells.items()
            }
            | {column: results.get(core.name, {}).get(column) for column in names}
            | {"error": self.errors.get(core.name)}
            for core in self.sheet.cores
        ]

    @cached_property
    def groups(self) -> list[dict[str, Any]]:
        """The rows of `groups.csv`, one for each measure and group."""
        rows = []
        for column, like in self.measures.items():
            values = {key: list(each.values()) for key, each in self._values(column).items()}
            test, p = groups.compare(list(values.values()))
            for key, each in values.items():
                found = {
                    "measure": column,
                    "unit": like.unit,
                    **groups.estimate(each)._asdict(),
                    "test": test,
                    "p_value": p,
                }
                found = {name: None if value != value else value for name, value in found.items()}
                named = {
                    "sheet_" * (name in (*found, "group")) + name: cell
                    for name, cell in zip(self.by, key, strict=True)
                }
                rows.append({"group": _name(key), **named, **found})
        return rows

    @cached_property
    def _points(self) -> dict[str, Chart | None]:
        found = {}
        for column, like in self.measures.items():
            if column in _DRAWN or like.section in _DRAWN_SECTIONS:
                values = {
                    _name(key): each for key, each in self._values(column, like.shown_in.factor).items()
                }
                found[column] = study_charts.points(like.heading, like.shown_in.name, values)
        return found

    @cached_property
    def _curves(self) -> dict[str, Chart | None]:
        return study_charts.curves(
            {_name(key): {name: self.runs[name] for name in names} for key, names in self.members.items()}
        )

    def figures(self) -> dict[str, bytes]:
        """Each chart's files, by name."""
        files: dict[str, bytes] = {}
        for name, drawn in (self._points | self._curves).items():
            if drawn:
                forms = figure_files(drawn) | {"csv": csv_text(drawn.table()).encode()}
                files |= {f"{name}.{ending}": content for ending, content in forms.items()}
        return files

    def _statistics(self) -> list[tuple[str, list[list[str]], str]]:
        by_measure: dict[str, list[dict[str, Any]]] = {}
        for row in self.groups:
            by_measure.setdefault(row["measure"], []).append(row)

        def cells(row: dict[str, Any]) -> list[str]:
            unit = self.measures[row["measure"]].shown_in
            mean, sd, high = (quantity(row[name], unit) for name in ("mean", "sd", "ci_high"))
            interval = UNDEFINED if high == UNDEFINED else f"{number(row['ci_low'] * unit.factor)} to {high}"
            return [row["group"], str(row["n"]), mean, sd, interval]

        return [
            (
                self.measures[column].heading,
                list(map(cells, rows)),
                number(rows[0]["p_value"], 2) if len(rows) > 1 else "",
            )
            for column, rows in by_measure.items()
        ]

    def page(self, home: Path, command: str) -> str:
        group_of = {name: _name(key) if key else "" for key, names in self.members.items() for name in names}
        slices = {name: _labelled_slice(run) for name, run in self.runs.items()}
        ends = {
            end: [name for name, run in self.runs.items() if run.value("surface.end") == end]
            for end in ("first", "last")
        }
        taken = [
            f"the scan's {end} end for {'every core' if len(names) == len(self.runs) else listed(names)}"
            for end, names in ends.items()
            if names
        ]
        return template("study.html").render(
            title=self.sheet.path.name,
            grouping=" and ".join(self.by),
            counts=f"{counted(len(self.runs), 'core')} in {counted(len(self.members), 'group')}",
            failed=self.errors,
            doubts=self.doubts,
            points=self._points.values(),
            statistics=self._statistics(),
            test=groups.LIMITS,
            curves=self._curves.values(),
            has_sizes=bool(self._curves["pore_sizes"]),
            surfaces=f"The surface was taken to lie at {', and at '.join(taken)}." if taken else "",
            keys=[(NAMES[name], colour) for phase, (name, colour) in PHASES.items() if phase != MATRIX],
            gallery=[
                (name, table.link(self.runs[name], home), group_of.get(name), *each)
                for name, each in slices.items()
                if each
            ],
            version=__version__,
            command=command,
            **table.page_parts(list(self.runs), list(self.runs.values()), home),
        )


def _name(key: tuple[str, ...]) -> str:
    return ", ".join(key) or _EVERY_CORE


def _labelled_slice(run: Results) -> tuple[int, str] | None:
    """The number of a slice from the middle of the soil, and its picture as base64."""
    previews = Previews.load(run.folder / PREVIEWS)
    if "tile" not in previews.index:
        return None
    frame = min(
        previews.index["frames"], key=lambda each: abs(each["z"] - previews.index["tile"]["origin"][0])
    )
    phases = pictures.phases(pictures.inflated(previews.blobs[frame["labels"]], frame["size"]))
    tinted = pictures.tinted(pictures.from_jpeg(previews.blobs[frame["grey"]]), phases, PHASES)
    return frame["z"], base64.b64encode(pictures.jpeg(tinted).data).decode()
