"""Lengths, shapes and types, as people type them and as headers state them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from soilct.errors import InputError

# (z, y, x) in µm.
VoxelSize = tuple[float, float, float]

SMALLEST_UM, LARGEST_UM = 1e-4, 1e5

_MICROMETRES = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    # Case folding turns the micro sign into this Greek mu.
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
    **dict.fromkeys(("inch", "inches"), 25_400.0),
}
_LENGTH = re.compile(
    r"(?:([xyz])\s*[=:]\s*)?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*([a-wμ]*)((?:[\s,;×*]|x(?!\s*[=:]))*)"
)
_ONE_LENGTH = re.compile(
    r"(?:((?:[0-9]{1,15}\.?[0-9]{0,17}|\.[0-9]{1,17})(?:e[-+]?[0-9]{1,2})?)\s*([a-zμ]*))?"
)
_VOXELS = ("voxel", "voxels", "vox", "vx", "pixel", "pixels", "px")
_USAGE = "Give one length with its unit, such as 32um or 0.032mm, or three as z,y,x: 64,32,32um."
_TYPE_NAMES = {
    "u8": "uint8",
    "u16": "uint16",
    "i8": "int8",
    "i16": "int16",
    "f32": "float32",
    "f64": "float64",
}
_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")


def micrometres(unit: object) -> float | None:
    """The length of a named unit in µm, or None if it is not a unit of length."""
    # ImageJ escapes what is not ASCII.
    name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), str(unit)).strip().casefold()
    return _MICROMETRES.get(name) or (
        _MICROMETRES.get(name[:-1]) if len(name) > 5 and name[-1] == "s" else None
    )


def plausible(sizes: Sequence[float]) -> VoxelSize | None:
    """One or three lengths in µm as a voxel size, or None if no scan could have them."""
    if len(sizes) not in (1, 3) or not all(SMALLEST_UM <= size <= LARGEST_UM for size in sizes):
        return None
    # Rounding makes 0.032 mm and 32 µm the same number.
    z, y, x = (float(f"{size:.9g}") for size in list(sizes) * (3 // len(sizes)))
    return z, y, x


def _typed_lengths(value: str) -> list[float]:
    """The lengths in a typed voxel size, in µm and in the order z, y, x."""
    text = unicodedata.normalize("NFKC", value).strip(" \t\r\n()[]").casefold()
    parts = _LENGTH.findall(text) if len(text) < 200 else []
    axes, numbers, units, gaps = zip(*parts, strict=True) if parts else ((), (), (), ())
    named = any(axes)
    if len(parts) not in (1, 3) or _LENGTH.sub("", text) or (named and sorted(axes) != ["x", "y", "z"]):
        comma = " Write decimals with a point." if "," in text else ""
        raise InputError(f"Cannot read the voxel size {value!r}. {_USAGE}{comma}")
    scales = [scale for unit in units if (scale := micrometres(unit or units[-1]))]
    if len(scales) < len(units):
        raise InputError(f"The voxel size {value!r} needs a unit: nm, um, mm or cm. {_USAGE}")
    sizes = [float(f"{float(number) * scale:.9g}") for number, scale in zip(numbers, scales, strict=True)]
    if named:
        return [sizes[axes.index(axis)] for axis in "zyx"]
    if len(sizes) == 1 or sizes[1] == sizes[2]:
        return sizes
    # Papers write 32×32×64 with the slice spacing last, and arrays have it first. Pixels are rarely oblong.
    product, square_first = bool(set("x×*") & set(gaps[0])), sizes[0] == sizes[1]
    if product and square_first:
        return sizes[::-1]
    if product or square_first:
        raise InputError(
            f"Which length in the voxel size {value!r} is the slice spacing? Name the axes, as in "
            f"x={sizes[0]:g},y={sizes[1]:g},z={sizes[2]:g}um."
        )
    return sizes


def parse_voxel_size(value: Any) -> VoxelSize:
    """Read `32um`, `0.032 mm`, `64,32,32um` (z, y, x) or `x=32,y=32,z=64um`. Plain numbers are in µm."""
    if isinstance(value, str):
        sizes = _typed_lengths(value)
    else:
        try:
            sizes = [] if isinstance(value, bool) else np.asarray(value, float).ravel().tolist()
        except (TypeError, ValueError):
            raise InputError(f"Cannot read the voxel size {value!r}. {_USAGE}") from None
    if size := plausible(sizes):
        return size
    raise InputError(f"The voxel size {value!r} is not one or three lengths from 0.1 nm to 10 cm. {_USAGE}")


class Length(NamedTuple):
    """In µm if it `is_physical`, and otherwise in voxels of the finest side."""

    value: float
    is_physical: bool

    def size(self, spacing: Sequence[float]) -> float:
        """In the unit of a volume's `spacing`."""
        return self.value * (1 if self.is_physical else min(spacing))

    def __str__(self) -> str:
        return f"{self.value / 1000:.9g}mm" if self.is_physical else f"{self.value:.9g}voxels"


def parse_lengths(value: Any, flag: str, example: str, separator: str) -> list[Length | None]:
    """Read lengths such as `5mm:4.5cm`, `5:45mm` or `20voxels`. An empty place gives None."""
    parts = re.split(separator, value.strip(" ()[]")) if isinstance(value, str) else value
    parts = [
        "" if part is None else str(part) for part in (parts if isinstance(parts, list | tuple) else [parts])
    ]
    found = [_ONE_LENGTH.fullmatch(unicodedata.normalize("NFKC", part).strip().casefold()) for part in parts]
    if not all(found):
        comma = " Write decimals with a point." if "," in str(value) and "," not in separator else ""
        raise InputError(f"Cannot read {flag} {value!r}. Write it like {example}.{comma}")
    pairs = [each.groups() for each in found if each]
    lengths: list[Length | None] = []
    for number, unit in pairs:
        unit = unit or next((unit for _, unit in pairs[::-1] if unit), "")
        scale = 1 if unit in _VOXELS else micrometres(unit)
        if number and scale is None and float(number):
            raise InputError(f"{flag} {value!r} needs a unit: um, mm, cm or voxels, as in {example}.")
        size = float(f"{float(number or 0) * (scale or 0):.9g}")
        lengths.append(Length(size, bool(size) and unit not in _VOXELS) if number else None)
    return lengths


def format_voxel_size(size: Sequence[float]) -> str:
    if len(set(size)) == 1:
        return f"{size[0]:.7g} µm"
    return " × ".join(f"{side:.7g}" for side in size) + " µm (z, y, x)"


def parse_shape(value: Any) -> tuple[int, ...]:
    """Read `300,676,676` or `300x676x676` (z, y, x), or a sequence of integers."""
    parts = (
        re.split(r"[\s,;xX×*]+", value.strip().strip(" ()[],")) if isinstance(value, str) else np.ravel(value)
    )
    if len(parts) not in (2, 3) or not all(re.fullmatch("[0-9]{1,30}", str(part)) for part in parts):
        raise InputError(
            f"Cannot read the shape {value!r}. Give slices, rows and columns, such as 300,676,676."
        )
    return tuple(map(int, parts))


def parse_dtype(value: Any) -> np.dtype:
    """Read `uint16`, `uint16be`, `>u2` or a NumPy type. Little-endian unless it says otherwise."""
    try:
        if isinstance(value, str):
            named = re.fullmatch(r"([<>]?)([a-z]{1,6}[0-9]{1,2})[-_ ]?(be|le|)", value.strip().lower())
            if not named:
                raise TypeError
            dtype = np.dtype(_TYPE_NAMES.get(named[2], named[2]) if named[2][0] in "uif" else "O")
            dtype = dtype.newbyteorder(">" if named[1] == ">" or named[3] == "be" else "<")
        else:
            dtype = np.dtype(value)
        if dtype.name in _TYPES:
            return dtype
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"Cannot read the type {value!r}. Use {', '.join(_TYPES)}; add 'be' for big-endian: uint16be."
    )
