"""Numbers and names as a reader sees them."""

import math
import shlex
from itertools import pairwise
from typing import Any, NamedTuple

from soilct.phrases import counted
from soilct.presets import flag

UNDEFINED = "undefined"
NAMES = {
    "pore": "Pore",
    "organic": "Organic matter",
    "matrix": "Matrix",
    "dense": "Dense mineral",
    "gravel": "Gravel",
    "solid": "Solid",
    "csocr": "cSOCR",
    "csocr_near": "cSOCR near a pore",
    "csocr_away": "cSOCR away from pores",
    "gravel_typical": "Gravel, typical",
    "gravel_right": "Gravel, right tail",
    "solid_typical": "Solid, typical",
    "solid_left": "Solid, left tail",
    "solid_right": "Solid, right tail",
    "unet": "UNet",
    "kmeans": "k-means",
    "fcm": "FCM",
    "otsu": "Otsu",
}


class Unit(NamedTuple):
    """The unit in which a quantity is shown, and the factor to it from the summary's."""

    name: str
    factor: float = 1.0


# Pores are told in µm, and cores in mm.
UNITS = {
    "um": Unit("µm"),
    "um^2": Unit("mm²", 1e-6),
    "um^3": Unit("mm³", 1e-9),
    "um^-1": Unit("mm⁻¹", 1e3),
    "um^-2": Unit("cm/cm³", 1e8),
    "voxel": Unit("voxels"),
    "voxel^-2": Unit("voxel⁻²"),
    "voxel^2": Unit("voxel²"),
    "voxel^3": Unit("voxel³"),
    "voxel^-1": Unit("voxel⁻¹"),
    "cm/day": Unit("cm/day"),
    "share": Unit("%", 100),
    "count": Unit(""),
    "1": Unit(""),
}
MILLIMETRES = Unit("mm", 1e-3)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(_SUPERSCRIPTS)


def number(value: Any, digits: int = 3) -> str:
    """Write a count in full, and anything else to at least `digits` significant digits."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if isinstance(value, int) or value == 0:
        text = f"{int(value):,}"
    else:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        text = f"{value:,.{max(digits - 1 - int(exponent), 0)}f}"
        if not -4 <= int(exponent) <= 8:
            text = f"{mantissa}×{power_of_ten(int(exponent))}"
    return text.replace("-", "−")


def quantity(value: Any, unit: str | Unit) -> str:
    """Write a value of the summary with its unit."""
    name, factor = UNITS[unit] if isinstance(unit, str) else unit
    text = number(value if value is None or factor == 1 else value * factor)
    return f"{text}\N{NO-BREAK SPACE}{name}" if name and text != UNDEFINED else text


def flow_unit(name: str) -> Unit:
    """A permeability is told in µm², unlike an area."""
    return Unit("µm²") if name == "um^2" else UNITS[name]


def size_classes(pores: dict[str, Any] | None) -> dict[str, tuple[str, float]]:
    """Each class of pore diameters under its column's name, with its heading and its share of the soil."""
    if not (classes := (pores or {}).get("size_classes")):
        return {}
    edges, unit = [f"{edge:g}" for edge in classes["edges"]], (pores or {})["units"]["length"]
    names = [f"under {edges[0]}", *(f"{low} to {high}" for low, high in pairwise(edges)), f"from {edges[-1]}"]
    return {
        f"porosity {name} {unit}".replace(" ", "_"): (f"{name.capitalize()} {UNITS[unit].name}", share)
        for name, share in zip(names, classes["porosity"], strict=True)
    }


def region_words(region: dict[str, Any] | None) -> str:
    phrases = {
        "depth": "the depth {} below the surface",
        "margin": "all but a margin of {} at the side",
        "diameter": "a central cylinder {} across",
    }
    if not region:
        return ""
    parts = [
        phrases[name].format(value.replace(":", " to "))
        for name, value in region["options"].items()
        if name in phrases
    ]
    return ", ".join([*parts, f"in slices {region['slices'][0]} to {region['slices'][1] - 1}"])


def surface_words(surface: dict[str, Any] | None) -> str:
    if not surface:
        return "Depth counts from the scan's first slice."
    how = {
        "given": "as --top said",
        "found": "as the soil's ends show",
        "assumed": "by assumption; --top changes it",
    }
    return (
        f"Depth counts from the soil's surface at slice {surface['slice']}, which was taken to lie at the "
        f"{surface['end']} end of the scan, {how[surface['source']]}."
    )


def command_line(words: list[str], options: dict[str, Any]) -> str:
    """A command with these options, quoted for a shell."""
    for name, value in options.items():
        for each in value if name == "group" else [value]:
            words += [flag(name)] if each is True else [f"{flag(name)}={each}"] * (each is not False)
    return shlex.join(words)


def percent(share: Any) -> str:
    return quantity(share, "share")


def percent_range(ends: list[float] | None) -> str:
    return f"{number(100 * ends[0])} to {percent(ends[1])}" if ends else UNDEFINED


def plain(value: Any) -> str:
    """Write a JSON value, such as a parameter."""
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {plain(each)}" for name, each in value.items())
    if isinstance(value, list):
        return "(" + ", ".join(map(plain, value)) + ")" if value else "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def scale_bar(pixels: int, size: float | None) -> tuple[float, str]:
    """Return a round length near a fifth of a picture's width: its percentage of that width, and its name."""
    width = pixels * (size or 1)
    decade = 10 ** math.floor(math.log10(width / 4))
    length = max(decade * times for times in (1, 2, 5) if decade * times <= width / 4 or times == 1)
    if size is None:
        length = max(length, 1)
        return 100 * length / width, counted(length, "voxel")
    return 100 * length / width, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
