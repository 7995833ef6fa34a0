"""The voxel size that a TIFF states about itself, unless it is a placeholder."""

from typing import Any
from xml.etree import ElementTree

from soilct.io.units import format_voxel_size, micrometres, plausible
from soilct.io.volume import Volume

# Dots per inch that drawing and printing programs write into every file.
PLACEHOLDER_DPI = (72, 75, 90, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600, 1200)
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}

# The value and the unit along z, y and x; None where the file does not say.
Stated = list[tuple[float, object] | None]


def _ome(tiff: Any) -> Stated:
    pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
    found = {} if pixels is None else pixels.attrib
    keys = [f"PhysicalSize{axis}" for axis in "ZYX"]
    return [(float(found[key]), found.get(f"{key}Unit", "um")) if key in found else None for key in keys]


def _resolution(tiff: Any, unit: object) -> Stated:
    stated: Stated = []
    for tag in ("YResolution", "XResolution"):
        pixels, length = tiff.pages.first.tags.valueof(tag, (0, 0))
        stated.append((length / pixels, unit) if pixels else None)
    return stated


def _imagej(tiff: Any) -> Stated:
    described = tiff.imagej_metadata
    unit = described.get("unit")
    depth = (float(described["spacing"]), described.get("zunit", unit)) if "spacing" in described else None
    return [depth, _resolution(tiff, described.get("yunit", unit))[0], _resolution(tiff, unit)[1]]


def _stated(tiff: Any) -> tuple[Stated, str]:
    if tiff.is_ome:
        return _ome(tiff), "OME-TIFF metadata"
    if tiff.is_imagej and "unit" in tiff.imagej_metadata:
        return _imagej(tiff), "ImageJ calibration"
    unit = _RESOLUTION_UNITS.get(tiff.pages.first.tags.valueof("ResolutionUnit"))
    return [None, *_resolution(tiff, unit)], "TIFF resolution"


def calibrate(volume: Volume, tiff: Any) -> None:
    """Give `volume` the TIFF's own voxel size, if it has a real one."""
    try:
        (z, y, x), source = _stated(tiff)
    except (ValueError, TypeError, ElementTree.ParseError):
        volume.notes.append("The calibration in the TIFF cannot be read.")
        return
    if not y or not x:
        return
    stated = [z or x, y, x]
    size = plausible([value * (micrometres(unit) or 0) for value, unit in stated])
    if not size or all(value == 1 for value, _ in stated):
        return
    dpi = 25_400 / size[2]
    printed = source == "TIFF resolution" or x[1] == "inch"
    if printed and any(abs(dpi / usual - 1) < 5e-4 for usual in PLACEHOLDER_DPI):
        return
    volume.voxel_size, volume.voxel_size_source = size, source
    if not z and len(volume) > 1:
        volume.voxel_size_source += (
            f" (pixels of {format_voxel_size(size[2:])}; slice spacing taken as equal)"
        )
