"""Cells for CSV files that people open in a spreadsheet."""

from typing import Any


def as_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from taking a name for a formula."""
    risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky else value
