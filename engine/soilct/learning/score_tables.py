"""The result of an evaluation as a table, for a terminal or a spreadsheet."""

import csv
import io
from typing import Any

from soilct.learning.metrics import METRICS, TOLERANCES
from soilct.spreadsheet import as_cell

_HEADINGS = ("IoU", "Dice", "Pixel accuracy", *(f"Boundary F1 {reach} px" for reach in TOLERANCES))


def _rows(result: dict[str, Any], images: bool = True) -> list[list[Any]]:
    rows = [
        [image["image"], name, *scores.values()]
        for image in (result["images"] if images else ())
        for name, scores in image["classes"].items()
    ]
    return rows + [
        [kind, name, *scores.values()]
        for name, summary in result["classes"].items()
        for kind, scores in summary.items()
    ]


def as_text(result: dict[str, Any], most_images: int = 50) -> str:
    """A table for a terminal. It lists the images if they are few."""
    count = len(result["images"])
    table = [["Image", "Class", *_HEADINGS]] + [
        [image, name, *("-" if value is None else f"{value:.4f}" for value in values)]
        for image, name, *values in _rows(result, count <= most_images)
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if count > most_images:
        lines.append(f"For the scores of each of the {count} images, give --csv or --json")
    return "\n".join([*lines, ""])


def as_csv(result: dict[str, Any]) -> str:
    rows = [map(as_cell, row) for row in _rows(result)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([["image", "class", *METRICS], *rows])
    return text.getvalue()
