"""The charts of a study: each core as a point, and curves by group."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from soilct import colours
from soilct.io.results import Results
from soilct.report.charts import Chart, ChartSeries, chart
from soilct.report.figures import LEAST_SOIL, SOIL_SHARE, drainage_axis
from soilct.report.groups import estimate
from soilct.report.wording import MILLIMETRES, UNITS

# Each group's cores by name.
Groups = Mapping[str, Mapping[str, Any]]
Curve = tuple[np.ndarray, np.ndarray]
_DEPTH_BINS, _GRID = 40, 60


def _look(index: int) -> tuple[str, str]:
    colour, dashes = colours.GROUPS[index % len(colours.GROUPS)]
    return colours.css(colour), dashes


def points(title: str, unit: str, groups: Groups) -> Chart | None:
    """Each core's value, and beside them the group's mean with its confidence interval."""
    series, black = [], colours.css(colours.BLACK)
    for index, (group, values) in enumerate(groups.items()):
        x, found = (
            index - 0.12 + np.linspace(-0.12, 0.12, len(values) + 2)[1:-1],
            estimate(list(values.values())),
        )
        own = ChartSeries(group, _look(index)[0], x, list(values.values()), "", "points", list(values), False)
        interval = [found.ci_low, found.mean, found.ci_high]
        names = ["95% interval, low", "mean", "95% interval, high"]
        series += [own, ChartSeries(group, black, [index + 0.15] * 3, interval, "", "interval", names, False)]
    return chart(title, series, "", f"{title} ({unit})" if unit else title, categories=list(groups))


def _by_group(
    title: str,
    axes: tuple[str, str],
    groups: Groups,
    curve: Callable[[Results], Curve | None],
    log_x: bool = False,
) -> Chart | None:
    series = []
    for index, (group, runs) in enumerate(groups.items()):
        colour, dashes = _look(index)
        found = {name: each for name, run in runs.items() if (each := curve(run)) and len(each[0])}
        series += [
            ChartSeries(name, colour, x, y, style="faint", key=False) for name, (x, y) in found.items()
        ]
        if found:
            places = np.unique(np.concatenate([x for x, _ in found.values()]))
            places = places[:: -(-len(places) // _GRID)]
            mean = np.mean([np.interp(places, x, y, np.nan, np.nan) for x, y in found.values()], axis=0)
            series.append(ChartSeries(group, colour, places, mean, dashes))
    return chart(title, series, *axes, log_x=log_x)


def curves(groups: Groups) -> dict[str, Chart | None]:
    """Lengths are in voxels unless every core has a voxel size."""
    runs: Sequence[Results] = [run for each in groups.values() for run in each.values()]
    is_metric = all(run.summary["voxel_size_um"] for run in runs)
    length, depth = (UNITS["um"], MILLIMETRES) if is_metric else (UNITS["voxel"],) * 2
    tables = {run.folder: run.slices() for run in runs}

    def scale(run: Results) -> float:
        return 1 if is_metric else 1 / min(run.summary["voxel_size_um"] or [1])

    def soil_depths(run: Results) -> tuple[np.ndarray, np.ndarray]:
        soil = tables[run.folder]["soil_voxels"]
        kept = (soil > 0) & (soil >= LEAST_SOIL * soil.max())
        return kept, tables[run.folder]["below_surface"][kept] * scale(run) * depth.factor

    width = max((np.ptp(at) for _, at in map(soil_depths, runs) if len(at)), default=0) / _DEPTH_BINS or 1

    def profile(column: str, factor: float) -> Callable[[Results], Curve]:
        def binned(run: Results) -> Curve:
            (kept, at), table = soil_depths(run), tables[run.folder]
            bins, soil = np.unique(at // width, return_inverse=True)[1], table["soil_voxels"][kept]
            x, y = (
                np.bincount(bins, soil * each) / np.bincount(bins, soil) for each in (at, table[column][kept])
            )
            return x, factor * y

        return binned

    def sizes(run: Results) -> Curve | None:
        if not (found := run.value("pores.diameters")):
            return None
        wider = np.append(np.cumsum(found["shares"][::-1])[::-1], [0, 0])[2::2]
        return (2 + 2 * np.arange(len(wider))) * found["edges"][1] * scale(run), 100 * run.summary[
            "porosity"
        ] * wider

    def drained(run: Results) -> Curve | None:
        if not (found := run.value("pores.drainage")):
            return None
        x = np.array(drainage_axis(found)[0]) if is_metric else np.multiply(found["diameters"], scale(run))
        return np.sort(x), 100 * np.array(found["air_filled_porosity"])[x.argsort()]

    down, across = f"Depth below the surface ({depth.name})", f"Pore diameter ({length.name})"
    return {
        "porosity_by_depth": _by_group(
            "Porosity by depth", (down, "Porosity (%)"), groups, profile("pore", 100)
        ),
        "organic_by_depth": _by_group(
            "Organic matter by depth", (down, "Organic matter (%)"), groups, profile("organic", 100)
        ),
        "density_by_depth": _by_group(
            "Relative density by depth", (down, "Relative density"), groups, profile("relative_density", 1)
        ),
        "pore_sizes": _by_group("Pores at least this wide", (across, SOIL_SHARE), groups, sizes, True),
        "drainage": _by_group(
            "Drainage",
            ("Suction (hPa)" if is_metric else across, "Air-filled porosity (%)"),
            groups,
            drained,
            True,
        ),
    }
