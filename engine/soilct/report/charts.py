"""Series of numbers as the paths and ticks of an SVG chart. `templates/parts.html` draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from soilct.report.wording import number, power_of_ten
from soilct.spreadsheet import as_cell

WIDTH, HEIGHT = 520, 270
LEFT, RIGHT, TOP, BOTTOM = 72, 504, 20, 226
_MOST_POINTS, _STEPS = 900, 6
# About how many pixels a letter takes.
_LETTER = 7


class ChartSeries(NamedTuple):
    """With one more `x` than `y`, a series is a histogram. NaN and None leave gaps.

    A "faint" `style` is a thin line, "points" are not joined, and an "interval" is a mean between its bounds.
    `labels` name each point. Only a series with a `key` is in the legend.
    """

    name: str
    colour: str
    x: ArrayLike
    y: ArrayLike
    dashes: str = ""
    style: str = "line"
    labels: Sequence[str] = ()
    key: bool = True


class Line(NamedTuple):
    series: ChartSeries
    path: str
    filled: bool
    dots: str


class ChartAxis:
    """A range that holds `values`, laid between two pixels. It grows to round numbers unless `tight`."""

    def __init__(
        self, label: str, values: np.ndarray, pixels: tuple[int, int], log: bool = False, tight: bool = False
    ) -> None:
        self.label, self.pixels, self.log = label, pixels, log
        low, high = float(values.min()), float(values.max())
        least = float(tight and (values % 1 == 0).all())  # There is no slice 0.5.
        if log:
            high = math.ceil(math.log10(high))
            low = math.ceil(math.log10(low)) - 1
            step: float = -(-(high - low) // _STEPS)
        else:
            if high == low:
                low, high = (low - 0.5, high + 0.5) if tight else (0, 1)
            decade = 10 ** math.floor(math.log10((high - low) / _STEPS))
            step = next(
                decade * times for times in (1, 2, 5, 10) if _STEPS * decade * times >= 0.999 * (high - low)
            )
            step = max(step, least)
            if not tight:
                low, high = math.floor(low / step) * step, math.ceil(high / step - 1e-9) * step
        self.low, self.high = low, high
        ticks = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        self.ticks = [(float(self(10.0**t if log else t)), self._name(t)) for t in ticks.tolist()]

    def _name(self, tick: float) -> str:
        if self.log:
            return f"{10.0**tick:g}" if abs(tick) < 4 else power_of_ten(round(tick))
        return (number(tick, 2) if 0 < abs(tick) < 1e-4 else f"{tick + 0:,.10g}").replace("-", "−")

    def __call__(self, values: ArrayLike) -> np.ndarray:
        """Return the pixels of values. Those beyond the range lie on its ends."""
        scaled = np.log10(np.maximum(values, 1e-300)) if self.log else np.asarray(values, float)
        first, last = self.pixels
        return (first + ((scaled - self.low) / (self.high - self.low)).clip(0, 1) * (last - first)).round(1)


@dataclass
class Chart:
    """`marks` are vertical lines: (pixel, name). `bands` colour the top edge: (left, right, colour)."""

    title: str
    x: ChartAxis
    y: ChartAxis
    lines: list[Line]
    marks: list[tuple[float, str]] = field(default_factory=list)
    bands: list[tuple[float, float, str]] = field(default_factory=list)
    categories: Sequence[str] = ()

    @property
    def legend(self) -> list[tuple[float, float, ChartSeries]]:
        """Each key's place, in rows below the chart."""
        places, x, y = list[tuple[float, float, ChartSeries]](), LEFT, HEIGHT + 12
        for series in (line.series for line in self.lines if line.series.key):
            width = 48 + _LETTER * len(series.name)
            x, y = (LEFT, y + 17) if x + width > WIDTH and x > LEFT else (x, y)
            places.append((x, y, series))
            x += width
        return places

    @property
    def header(self) -> list[str]:
        binned = any(line.filled for line in self.lines)
        across = [f"{self.x.label}, {end}" for end in ("from", "to")] if binned else [self.x.label or "Item"]
        return ["Series", *across, self.y.label]

    def table(self) -> list[list[Any]]:
        """Its numbers, a row for each point or bin, under a header."""
        rows: list[list[Any]] = [self.header]
        for series, _, filled, _ in self.lines:
            x, y = (np.array(part, float).tolist() for part in (series.x, series.y))
            places = zip(series.labels or x, *[x[1:]] * filled, strict=False)
            rows += [[series.name, *place, value] for place, value in zip(places, y, strict=False)]
        return rows

    def numbers(self) -> dict[str, Any]:
        """What `charts.js` needs. A series with the `x` of the one before leaves it out."""
        series, last = [], None
        for each, _, filled, _ in self.lines:
            x, y = (_rounded(part) for part in (each.x, each.y))
            names = {"name": each.name, "cell": as_cell(each.name), "labels": list(map(as_cell, each.labels))}
            series.append(names | {"x": None if x == last else x, "y": y, "binned": filled})
            last = x
        axes = [
            {name: getattr(axis, name) for name in ("low", "high", "log", "pixels")}
            for axis in (self.x, self.y)
        ]
        return {"header": self.header, "axes": axes, "series": series, "apart": bool(self.categories)}

    def mark(self, value: float | None, name: str) -> None:
        if value is not None and self.x.low <= value <= self.x.high:
            self.marks.append((float(self.x(value)), name))


def _rounded(values: ArrayLike) -> list[float | None]:
    return [
        float(f"{value:.6g}") if math.isfinite(value) else None for value in np.array(values, float).tolist()
    ]


def chart(
    title: str,
    series: Iterable[ChartSeries],
    x: str,
    y: str,
    *,
    log_x: bool = False,
    log_y: bool = False,
    categories: Sequence[str] = (),
) -> Chart | None:
    """Lay out the series that have a defined value, or return None if none has.

    `x` and `y` name the axes. `categories` name the places 0, 1, 2... along x.
    """
    shown = []
    for each in series:
        xs, ys = np.array(each.x, float), np.array(each.y, float)
        if (ys > 0 if log_y else np.isfinite(ys)).any():
            shown.append((each, xs, ys))
    if not shown:
        return None
    heights = np.concatenate([ys for *_, ys in shown])
    heights = heights[heights > 0] if log_y else np.append(heights[np.isfinite(heights)], 0)
    across = ChartAxis(x, np.concatenate([xs for _, xs, _ in shown]), (LEFT, RIGHT), log_x, tight=True)
    if categories:
        across = ChartAxis(x, np.array([-0.5, len(categories) - 0.5]), (LEFT, RIGHT), tight=True)
        room = max((RIGHT - LEFT) // (_LETTER * len(categories)), 2)
        across.ticks = [
            (float(across(at)), name if len(name) <= room else f"{name[: room - 1]}…")
            for at, name in enumerate(categories)
        ]
    up = ChartAxis(y, heights, (BOTTOM, TOP), log_y)
    lines = [_line(each, across(xs), up(ys)) for each, xs, ys in shown]
    return Chart(title, across, up, lines, categories=categories)


def _line(series: ChartSeries, x: np.ndarray, y: np.ndarray) -> Line:
    if len(x) > len(y):
        path = "M" + _points(np.repeat(x, 2), [BOTTOM, *np.repeat(np.nan_to_num(y, nan=BOTTOM), 2), BOTTOM])
        return Line(series, path, True, "")
    if series.style == "points":
        return Line(
            series, "", False, "".join(f"M{a:g} {b:g}h0" for a, b in zip(x, y, strict=True) if b == b)
        )
    if len(x) > _MOST_POINTS:
        kept = _extremes(y)
        x, y = x[kept], y[kept]
    ends = np.flatnonzero(np.diff(np.isfinite(y), prepend=False, append=False)).reshape(-1, 2)
    path = "".join("M" + _points(x[a:b], y[a:b]) for a, b in ends if b - a > 1)
    if series.style == "interval":
        return Line(series, path + f"M{x[1] - 9:g} {y[1]:g}h18" * bool(y[1] == y[1]), False, "")
    dotted = [
        index
        for a, b in ends
        if b - a == 1 or (len(x) <= 12 and series.style == "line")
        for index in range(a, b)
    ]
    return Line(series, path, False, "".join(f"M{x[index]:g} {y[index]:g}h0" for index in dotted))


def _extremes(y: np.ndarray) -> np.ndarray:
    """Return where each stretch is lowest, highest and first undefined, so that one odd slice still shows."""
    width = -(-2 * len(y) // _MOST_POINTS)
    stretches = np.pad(y, (0, -len(y) % width), mode="edge").reshape(-1, width)
    gaps = np.isnan(stretches)
    picks = [np.where(gaps, np.inf, sign * stretches).argmin(axis=1) for sign in (1, -1)]
    picks.append(np.where(gaps.any(axis=1), gaps.argmax(axis=1), picks[0]))
    return np.unique(np.add(picks, width * np.arange(len(stretches))))


def _points(x: np.ndarray, y: np.ndarray | Sequence[float]) -> str:
    return " ".join(f"{value:g}" for value in np.stack([x, y], axis=1).ravel().tolist())
