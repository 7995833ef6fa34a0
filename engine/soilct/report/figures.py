"""The charts of a run's page. Each is None where the run has nothing to draw."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from soilct import colours
from soilct.io.results import Results
from soilct.labels import PHASES, SUBREGIONS
from soilct.report.charts import Chart, ChartSeries, chart
from soilct.report.wording import MILLIMETRES, NAMES, UNITS, Unit

# Shares of a sliver of soil, at the core's ends, swing too widely to draw.
LEAST_SOIL = 0.1
# Near a surface, blur with the air beyond it lowers the density.
_WHOLE = 0.6
# Rings are joined until each holds this share of the soil. A histogram has at most so many bins.
_LEAST_RING, _MOST_BINS = 0.01, 48
_PHASES = [name for name, _ in PHASES.values()]
_MINOR = [name for name in _PHASES if name != "matrix"]
_REGIONS = ("pore", "gravel", "solid", "csocr")
_METHODS = ("kmeans", "fcm", "otsu")
SOIL_SHARE = "Share of the soil (%)"


def _series(name: str, x: ArrayLike, y: ArrayLike, factor: float = 1) -> ChartSeries:
    colour, dashes = colours.LINES[name]
    return ChartSeries(NAMES[name], colours.css(colour), x, np.array(y, float) * factor, dashes)


def depths(results: Results, slices: dict[str, np.ndarray]) -> tuple[np.ndarray, str]:
    """Return the depth of each slice below the surface, and the name of that axis."""
    unit = MILLIMETRES if results.summary["voxel_size_um"] else UNITS["voxel"]
    return slices["below_surface"] * unit.factor, f"Depth ({unit.name})"


def by_slice(results: Results, slices: dict[str, np.ndarray]) -> dict[str, Chart | None]:
    slices = {
        name: column[slice(*results.value("region.slices") or [None])] for name, column in slices.items()
    }
    depth, axis = depths(results, slices)
    soil = slices["soil_voxels"]
    drawn = np.where(soil >= LEAST_SOIL * soil.max(), 1, np.nan)

    def draw(title: str, names: Iterable[str], column: str = "{}") -> Chart | None:
        factor, label = (1, "NU") if column.startswith("nu_") else (100, SOIL_SHARE)
        present = [name for name in names if column.format(name) in slices]
        series = [_series(name, depth, slices[column.format(name)] * drawn, factor) for name in present]
        return chart(title, series, axis, label)

    _, height, width = results.state["input"]["shape"]
    area = ChartSeries("Soil", colours.css(colours.BLACK), depth, 100 * soil / (height * width))
    density = area._replace(
        y=slices.get("relative_density", np.nan) * np.where(soil >= _WHOLE * soil.max(), 1, np.nan)
    )
    return {
        "density": chart("Relative density by depth", [density], axis, "Relative density"),
        "depth": draw("Phases by depth", _MINOR),
        "soil": chart("Soil in each slice", [area], axis, "Share of the slice (%)"),
        "phases_nu": draw("NU of the phases", _PHASES, "nu_{}"),
        "regions": draw("Shares of the regions", _REGIONS),
        "regions_nu": draw("NU of the regions", _REGIONS, "nu_{}"),
        "csocr": draw("cSOCR near and away from pores", ("csocr_near", "csocr_away")),
        "csocr_nu": draw("NU of cSOCR", ("csocr",), "nu_{}"),
        "methods": draw("Pores by each method", _METHODS, "pore_{}"),
        "methods_nu": draw("NU of the pores by each method", _METHODS, "nu_pore_{}"),
    }


def _widened(diameters: dict[str, Any] | None) -> dict[str, Any] | None:
    """Bins of an even number of voxels. Most spheres have a whole radius, so odd bins would be lean."""
    if not diameters:
        return None
    shares, voxel = diameters["shares"], diameters["edges"][1]
    width = 2 * -(-len(shares) // (2 * _MOST_BINS))
    sums = np.add.reduceat(shares, range(0, len(shares), width)).tolist()
    return {"edges": width * voxel * np.arange(len(sums) + 1), "shares": sums}


def _joined(soil: np.ndarray) -> list[int]:
    """The first of each group of rings that hold enough soil to show a share."""
    starts, least = [0], _LEAST_RING * soil.sum()
    for ring in range(1, len(soil)):
        if min(soil[starts[-1] : ring].sum(), soil[ring:].sum()) >= least:
            starts.append(ring)
    return starts


def of_measures(pores: dict[str, Any]) -> dict[str, Chart | None]:
    length, volume = (UNITS[pores["units"][kind]] for kind in ("length", "volume"))

    def histograms(parts: dict[str, Any], unit: Unit, key: str = "shares") -> list[ChartSeries]:
        return [
            _series(name, np.multiply(part["edges"], unit.factor), part[key], 100 if key == "shares" else 1)
            for name, part in parts.items()
            if part and part[key]
        ]

    diameters, distances = (
        histograms(parts, length)
        for parts in ({"pore": _widened(pores["diameters"])}, pores["distance_to_pore"])
    )
    shares, counts = (histograms(pores["sizes"], volume, key) for key in ("shares", "counts"))
    across, share = f"Volume ({volume.name})", "Share of the class (%)"
    charts = {
        "diameters": chart(
            "Pore diameters", diameters, f"Diameter ({length.name})", "Share of the pores (%)"
        ),
        "distances": chart("Distance to the nearest pore", distances, f"Distance ({length.name})", share),
        "cluster_counts": chart("Clusters by size", counts, across, "Clusters", log_x=True, log_y=True),
        "cluster_shares": chart("Volume by cluster size", shares, across, share, log_x=True),
    }
    if charts["diameters"]:
        charts["diameters"].mark(pores["mean_diameter"], "mean")
    if rings := pores["by_radius"]:
        unit = MILLIMETRES if pores["units"]["length"] == "um" else length
        edges = np.multiply(rings["edges"], unit.factor)
        soil = np.array(rings.get("soil_voxels", np.diff(edges**2)), float)
        starts = _joined(soil)
        middles = np.add.reduceat(soil * (edges[1:] + edges[:-1]) / 2, starts) / np.add.reduceat(soil, starts)
        series = [
            _series(
                name,
                middles,
                np.add.reduceat(np.nan_to_num(np.array(shares, float)) * soil, starts)
                / np.add.reduceat(soil, starts),
                100,
            )
            for name in _MINOR
            if (shares := rings["shares"].get(name))
        ]
        charts["radius"] = chart(
            "Phases by radius", series, f"Distance from the axis ({unit.name})", SOIL_SHARE
        )
    return charts


def drainage_axis(drainage: dict[str, Any]) -> tuple[list[float], str]:
    if drainage["suction_hpa"]:
        return drainage["suction_hpa"], "Suction (hPa)"
    return drainage["diameters"], "Diameter that drains (voxels)"


def of_function(summary: dict[str, Any]) -> dict[str, Chart | None]:
    pores, charts = summary["pores"], {}
    length = UNITS[pores["units"]["length"]].name
    if drainage := pores.get("drainage"):
        x, axis = drainage_axis(drainage)
        drained = _series("pore", x, drainage["air_filled_porosity"], 100)._replace(name="Filled with air")
        charts["drainage"] = chart("Drainage", [drained], axis, SOIL_SHARE, log_x=True)
    if kept := pores.get("by_diameter"):
        x, axis = kept["diameters"], f"Smallest diameter kept ({length})"
        through = _series("csocr", x, kept["percolating_porosity"], 100)._replace(name="Percolating")
        for key, title, series, y in (
            ("porosity", "Porosity", [_series("pore", x, kept["porosity"], 100), through], SOIL_SHARE),
            ("gamma", "Connection probability", [_series("pore", x, kept["gamma"])], "Γ"),
            ("euler", "Euler number", [_series("pore", x, kept["euler"])], "Euler number"),
        ):
            charts[f"kept_{key}"] = chart(f"{title} of the wider pores", series, axis, y, log_x=True)
    if distance := (summary.get("roots") or {}).get("distance"):
        soil = _series("organic", distance["edges"], distance["shares"], 100)._replace(name="Soil")
        charts["root_distance"] = chart(
            "Distance to the nearest root", [soil], f"Distance ({length})", SOIL_SHARE
        )
    return charts


def of_grey(histogram: dict[str, Any]) -> dict[str, Chart | None]:
    edges = histogram["edges"]
    shares = dict(zip(_PHASES, histogram["shares"], strict=True))
    series = [_series(name, edges, part, 100) for name, part in shares.items() if any(part)]
    charts = {}
    for name, title in (("grey", "Grey values of each phase"), ("grey_log", "The same, on a log scale")):
        charts[name] = drawn = chart(
            title, series, "Grey (air 0, matrix 1)", SOIL_SHARE, log_y=name != "grey"
        )
        if drawn is None:
            continue
        drawn.mark(0, "air")
        drawn.mark(1, "matrix")
        pixels, start = drawn.x(edges).tolist(), 0
        for label, bins in itertools.groupby(histogram["subregions"] or ()):
            stop = start + len(list(bins))
            drawn.bands.append((pixels[start], pixels[stop], colours.css(SUBREGIONS[label][1])))
            start = stop
    return charts
