"""What a table says about a core: one list for the CSV files, the pages and a study's statistics."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from soilct.io.results import Results
from soilct.report.wording import UNITS, Unit, flow_unit, size_classes


class Number(NamedTuple):
    """A measure of a core. `unit` is as in the summary, and None if it was not measured."""

    section: str
    heading: str
    value: Any
    unit: str | None

    @property
    def shown_in(self) -> Unit:
        return (flow_unit if self.section == "Flow" else UNITS.__getitem__)(self.unit or "1")


SHARES, PORES = "Shares of the soil", "Pores"
# The CSV's column, the summary's key, and the page's heading.
_SHARES = (
    ("porosity", "porosity", "Porosity"),
    ("organic", "fractions.organic", "Organic matter"),
    ("matrix", "fractions.matrix", "Matrix"),
    ("dense", "fractions.dense", "Dense mineral"),
    ("csocr", "csocr.total", "cSOCR"),
    ("csocr_near", "csocr.near", "cSOCR near"),
    ("csocr_away", "csocr.away", "cSOCR away"),
)
_PORES = {
    "clusters": "Pore clusters",
    "gamma": "Γ",
    "euler": "Euler number",
    "percolating_porosity": "Percolating porosity",
    "mean_diameter": "Mean diameter",
    "critical_diameter": "Critical diameter",
    "surface_area": "Surface area",
    "specific_surface_area": "Specific surface",
    "soil_volume": "Soil volume",
}
_TUBES = {"share": "share", "length_density": "length density", "mean_diameter": "diameter"}
_FLOW = {
    "tortuosity_factor": "Tortuosity factor",
    "relative_diffusivity": "Relative diffusivity",
    "permeability": "Permeability",
    "hydraulic_conductivity": "Hydraulic conductivity",
}


def numbers(run: Results) -> dict[str, Number]:
    """Its measures by column. The shares and the pores' are always there."""
    units = run.value("pores.units") or {}
    found = {column: Number(SHARES, heading, run.value(key), "share") for column, key, heading in _SHARES}
    found |= {
        key: Number(PORES, heading, run.value(f"pores.{key}"), units.get(key))
        for key, heading in _PORES.items()
    }
    for column, (heading, share) in size_classes(run.value("pores")).items():
        found[column] = Number("Porosity by pore diameter", heading, share, "share")
    if "roots" in run.summary:
        for kind in ("biopore", "root"):
            for key, heading in _TUBES.items():
                value, unit = run.value(f"{kind}s.{key}"), units.get(key, "share")
                found[f"{kind}_{key}"] = Number(
                    "Biopores and roots", f"{kind.title()} {heading}", value, unit
                )
        found["root_distance"] = Number(
            "Biopores and roots", "Distance to a root", run.value("roots.distance.mean"), units["length"]
        )
    if flow := run.value("flow"):
        found |= {
            key: Number("Flow", heading, flow[key], flow["units"][key]) for key, heading in _FLOW.items()
        }
    return found


def region_of(run: Results) -> str:
    return " ".join(f"{name} {value}" for name, value in (run.value("region.options") or {}).items())


def row(name: str, run: Results) -> dict[str, Any]:
    """Its row of a CSV file. Columns that later releases added come after the first ones."""
    values, given, size = (
        {key: each.value for key, each in numbers(run).items()},
        run.state["parameters"],
        run.value("voxel_size_um"),
    )
    first = {column: values.pop(column) for column in (*(column for column, *_ in _SHARES), *_PORES)}
    low, high = run.value("porosity_range") or (None, None)
    return {
        "core": name,
        "scan": run.scan,
        **first,
        "porosity_low_synthetic": low,
        "porosity_high_synthetic": high,
        "length_unit": run.value("pores.units.length") or (run.value("flow") and ("um" if size else "voxel")),
        **dict(zip(("voxel_z_um", "voxel_y_um", "voxel_x_um"), size or [None] * 3, strict=True)),
        **dict(zip(("slices", "rows", "columns"), run.state["input"]["shape"], strict=True)),
        "soil_voxels": run.value("voxels.soil"),
        "method": given.get("method", run.state["command"]),
        "preset": given.get("preset"),
        "soilct": run.state["soilct"],
        "warnings": " ".join(run.summary.get("warnings", ())),
        "grey_air": run.value("survey.air"),
        "grey_matrix": run.value("survey.matrix"),
        "air_source": run.value("survey.air_source"),
        "matrix_source": run.value("survey") and ("found" if given["matrix"] is None else "given"),
        "noise": run.value("survey.noise"),
        "outline": run.value("survey.core.kind"),
        "region": region_of(run),
        "surface_end": run.value("surface.end"),
        "surface_slice": run.value("surface.slice"),
        **values,
        **({f"flow_{key}": run.value(f"flow.{key}") for key in ("axis", "bin")} if run.value("flow") else {}),
    }


def as_table(rows: Sequence[dict[str, Any]]) -> list[list[Any]]:
    """A header of all the rows' columns, and the rows under it."""
    header = list(dict.fromkeys(column for each in rows for column in each))
    return [header, *([each.get(column) for column in header] for each in rows)]


def doubt(runs: Sequence[Results]) -> str | None:
    """Say what makes the runs hard to compare, if anything does."""
    apart = ("voxel_size", "slab", "core", "air", "matrix", "region", "top", "size_classes")
    aspects = {
        "method or parameters": lambda run: {
            name: value for name, value in run.state["parameters"].items() if name not in apart
        },
        "model": lambda run: run.state["fingerprints"].get("model"),
        "voxel size": lambda run: run.summary["voxel_size_um"],
        "the grey values that were set by hand": lambda run: list(
            map(run.state["parameters"].get, ("air", "matrix"))
        ),
        "how the soil was outlined": lambda run: run.state["parameters"].get("core"),
        "region of interest": region_of,
        "the flow's axis or bin": lambda run: (run.value("flow.axis") or "z", run.value("flow.bin") or 1),
        "version of soilct": lambda run: run.state["soilct"],
    }
    differing = [name for name, of in aspects.items() if any(of(run) != of(runs[0]) for run in runs)]
    return (
        f"The runs differ in {', and in '.join(differing)}. That can change every number."
        if differing
        else None
    )
