"""A chart as a figure for a paper: one column wide, in vector formats, with text that stays text."""

import io
from typing import Any

import numpy as np

from soilct.report.charts import Chart

FORMATS = ("pdf", "svg")
_INCHES = (3.5, 2.7)
_STYLE = {
    "font.size": 8,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "soilct",
    "text.parse_math": False,
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def figure_files(chart: Chart) -> dict[str, bytes]:
    """The content of each of `FORMATS`."""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure, keys = Figure(_INCHES, layout="constrained"), dict[str, Any]()
        axes = figure.add_subplot(xlabel=chart.x.label, ylabel=chart.y.label)
        for series, *_ in chart.lines:
            x, y, dashes = np.array(series.x, float), np.array(series.y, float), series.dashes.split()
            look: Any = {
                "points": {"linestyle": "", "marker": "o", "markersize": 3.5},
                "interval": {"linewidth": 1, "marker": "_", "markersize": 9, "markevery": [1]},
                "faint": {"linewidth": 0.6, "alpha": 0.35},
            }.get(series.style, {"linewidth": 1.3, "dashes": [float(each) / 1.5 for each in dashes]})
            (drawn,) = axes.plot(x, y, color=series.colour, **look)
            keys |= {series.name: drawn} if series.key else {}
        if chart.x.log:
            axes.set_xscale("log")
            axes.xaxis.set(
                major_locator=ticker.LogLocator(subs=(1, 2, 5)), minor_formatter=ticker.NullFormatter()
            )
            axes.xaxis.set_major_formatter("{x:g}")
        if chart.categories:
            slanted = {"rotation": 30, "ha": "right"} if sum(map(len, chart.categories)) > 36 else {}
            axes.set_xticks(range(len(chart.categories)), chart.categories, **slanted)
            axes.set_xlim(chart.x.low, chart.x.high)
        axes.set_ylim(chart.y.low, chart.y.high)
        axes.spines[["top", "right"]].set_visible(False)
        if keys:
            axes.legend(keys.values(), keys, frameon=False)
        files = {ending: io.BytesIO() for ending in FORMATS}
        for ending, file in files.items():
            figure.savefig(file, format=ending, metadata=_UNDATED[ending])
    return {ending: file.getvalue() for ending, file in files.items()}
