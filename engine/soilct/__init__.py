"""Raw X-ray CT scans of soil cores to labelled voxels and publishable numbers."""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

# Names load on first use, so that importing the package stays instant.
_HOMES = {
    "run": "soilct.commands.run",
    "open_volume": "soilct.io.opening",
    "vmd2d": "soilct.commands.arrays",
    "mmlfr": "soilct.commands.arrays",
    "dual_segment": "soilct.commands.arrays",
    "segment": "soilct.commands.segment",
    "measure": "soilct.commands.measure",
    "flow": "soilct.commands.flow",
    "study": "soilct.commands.study",
    "InputError": "soilct.errors",
    "RunError": "soilct.errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'soilct' has no attribute {name!r}")
    import_module("soilct.process").choose_caches()
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
