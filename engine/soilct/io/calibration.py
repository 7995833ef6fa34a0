"""The voxel size that a TIFF states about itself, unless it is a placeholder."""

from typing import Any
from xml.etree import ElementTree

from soilct.io.units import format_voxel_size, micrometres, plausible
from soilct.io.volume import Volume

# What soilct's own TIFFs carry in their Software tag.
SOFTWARE = "soilct"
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


def _is_for_printing(pixel: float) -> bool:
    """Tell whether a pixel size is a round number of dots per inch, such as 72 or 300, and not of µm."""
    dpi = round(25_400 / pixel)
    is_round = any(dpi % factor == 0 for factor in (10, 12, 25)) and dpi % 127 != 0
    return is_round and dpi <= 2400 and abs(25_400 / pixel - dpi) < 0.03


def calibrate(volume: Volume, tiff: Any) -> None:
    """Give `volume` the TIFF's own voxel size, if it has a real one."""
    try:
        (z, y, x), source = _stated(tiff)
    except (ValueError, TypeError, ArithmeticError, ElementTree.ParseError):
        volume.notes.append("The calibration in the TIFF cannot be read.")
        return
    if not y or not x:
        return
    stated = [z or x, y, x]
    size = plausible([value * (micrometres(unit) or 0) for value, unit in stated])
    if not size:
        return
    if all(value == 1 for value, _ in stated) and tiff.pages.first.software != SOFTWARE:
        if x[1] not in ("inch", "cm"):
            volume.notes.append(
                f"The TIFF's pixels of 1×1 {x[1]} look like a placeholder. If not, pass --voxel-size."
            )
        return
    if (source == "TIFF resolution" or x[1] in ("inch", "cm")) and _is_for_printing(size[2]):
        return
    volume.voxel_size, volume.voxel_size_source = size, source
    if not z and len(volume) > 1:
        if tiff.is_imagej and tiff.pages.is_multipage:
            volume.notes.append(
                f"The stack states no slice spacing, which ImageJ shows as 1 {x[1]}. It is taken to equal "
                "the pixel size; if it does not, pass --voxel-size."
            )
        volume.voxel_size_source += (
            f" (pixels of {format_voxel_size(size[2:])}; slice spacing taken as equal)"
        )
