"""A study's sample sheet, as spreadsheets save it."""

import csv
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from soilct.errors import InputError
from soilct.phrases import listed

_MOST_BYTES = 10_000_000
# A heading that sets an option of its core, with a unit or not: "Voxel size (µm)", "voxel_size_um", "air".
_OPTION = re.compile(r"(voxel_?size|air|matrix|top)|(voxel_?size)_[(\[]?([a-zμ]+)[)\]]?")
_NO_NAME = re.compile(r'[/\\:*?"<>|\x00-\x1f]|^\.|\.$')


def column_key(heading: str) -> str:
    """What a heading is known by, whatever its case and spaces."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"\s*([(\[])", r" \1", heading).strip().casefold())


class Core(NamedTuple):
    """A row of the sheet. `cells` are by heading, without those of the core's name."""

    name: str
    line: int
    scan: Path | None
    cells: dict[str, str]


@dataclass(frozen=True)
class Sheet:
    """`decimal_comma` is true where commas do not part the cells, and so may be decimal marks."""

    path: Path
    headings: list[str]
    cores: list[Core]
    decimal_comma: bool

    def heading(self, wanted: str) -> str:
        for heading in self.headings:
            if column_key(heading) == column_key(wanted):
                return heading
        raise InputError(
            f"{self.path} has no column {wanted!r} to group by. It has {listed(self.headings, 20)}"
        )

    def options(self, core: Core) -> dict[str, Any]:
        """What a core's row sets for its run."""
        found = {}
        for heading, text in core.cells.items():
            if text and (named := _OPTION.fullmatch(column_key(heading))):
                if (
                    self.decimal_comma
                    and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text)
                    and named[1] in ("air", "matrix")
                ):
                    raise InputError(
                        f"{heading} {text!r} may be thousands or a fraction: write it without the mark"
                    )
                text = text.replace(",", ".") if self.decimal_comma and text.count(",") == 1 else text
                unit = named[3] if named[3] and text[-1].isdigit() else ""
                found[(named[1] or named[2]).replace("voxelsize", "voxel_size")] = text + unit
        return found


def _table(path: Path) -> tuple[str, list[tuple[int, list[str]]]]:
    """The delimiter, and the numbered rows that are not blank, from the header on."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is too large for a sample sheet")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the sample sheet {path}: {error.strerror}") from error
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save the sheet as 'CSV UTF-8'") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [
                (reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()
            ]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
        for index, (_, row) in enumerate(rows):
            if {"core", "scan"} <= set(map(column_key, row)):
                return delimiter, rows[index:]
    raise InputError(
        f"{path} has no header with the columns core and scan, parted by commas, semicolons or tabs"
    )


def read_sheet(sheet: str | os.PathLike[str]) -> Sheet:
    """Paths in it are relative to its own folder."""
    path = Path(sheet).expanduser().absolute()
    delimiter, ((_, header), *rows) = _table(path)
    keys, cores, seen = list(map(column_key, header)), [], dict[str, int]()
    if twice := [heading for heading, key in zip(header, keys, strict=True) if key and keys.count(key) > 1]:
        raise InputError(f"{path} has the column {twice[0]!r} twice")
    header = [key if key in ("core", "scan") else heading for heading, key in zip(header, keys, strict=True)]
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header: quote any cell with {delimiter!r}"
            )
        cells = {
            heading: cell for heading, cell in zip(header, row + [""] * len(header), strict=False) if heading
        }
        name = cells.pop("core")
        if not name or _NO_NAME.search(name) or len(name.encode()) > 200:
            raise InputError(
                f"{path}, line {line}: the core needs a name that a folder can have, not {name!r}"
            )
        if seen.setdefault(name.casefold(), line) != line:
            raise InputError(
                f"{path} has the core {name!r} twice, in lines {seen[name.casefold()]} and {line}"
            )
        scan = path.parent / os.path.expanduser(cells["scan"].replace("\\", "/")) if cells["scan"] else None
        cores.append(Core(name, line, scan, cells))
    if not cores:
        raise InputError(f"{path} lists no core under its header")
    return Sheet(
        path, [heading for heading in header if heading and heading != "core"], cores, delimiter != ","
    )
