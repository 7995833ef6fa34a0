"""CSV files that people open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable
from typing import Any


def as_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from taking a name for a formula."""
    risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky else value


def csv_text(rows: Iterable[Iterable[Any]], digits: int | None = None, end: str = "\n") -> str:
    """None and NaN are empty cells. Other floats keep all their digits, or so many."""

    def cell(value: Any) -> Any:
        if not isinstance(value, float):
            return as_cell(value)
        return None if math.isnan(value) else f"{value:.{digits}g}" if digits else value

    text = io.StringIO()
    csv.writer(text, lineterminator=end).writerows(map(cell, row) for row in rows)
    return text.getvalue()
