"""What a model file says about itself. Reading it needs no torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from soilct.errors import InputError
from soilct.labels import PHASES
from soilct_kernels import vmd

SHIPPED = Path(__file__).with_name("weights.safetensors")
FORMAT = 1


@dataclass(frozen=True)
class ModelSpec:
    """A network's shape, classes and preprocessing.

    `classes` holds the phase number of each logit. The input channels are the raw slice with `context`
    neighbours on each side, then its MMLFR image, as far as `inputs` names them. `corrected` is False for a
    model that was trained on slices with their cupping and drift left in. `widths` are the channels at
    each level of the compact network.
    """

    architecture: Literal["compact", "paper"] = "compact"
    classes: tuple[int, ...] = tuple(PHASES)
    context: int = 2
    inputs: tuple[str, ...] = ("raw", "mmlfr")
    mmlfr: vmd.MmlfrParameters = vmd.DEFAULT
    tiling: Literal["overlap", "paper"] = "overlap"
    scale: float = 1.0
    corrected: bool = True
    widths: tuple[int, ...] = (32, 48, 64, 96)
    notes: dict[str, Any] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        valid = {
            "architecture": self.architecture in ("compact", "paper"),
            "classes": len(set(self.classes)) == len(self.classes) > 1 and set(self.classes) <= set(PHASES),
            "context": self.context in range(9),
            "inputs": bool(self.inputs) and set(self.inputs) <= {"raw", "mmlfr"},
            "widths": len(self.widths) == 4 and all(width in range(1, 513) for width in self.widths),
            "tiling": self.tiling in ("overlap", "paper"),
            "scale": self.scale == 1 or (self.architecture == "paper" and 0.1 <= self.scale < 1),
        }
        for name, ok in valid.items():
            if not ok:
                raise InputError(f"a model cannot have {name} = {getattr(self, name)!r}")

    @property
    def channels(self) -> int:
        return ("raw" in self.inputs) * (2 * self.context + 1) + ("mmlfr" in self.inputs)

    def metadata(self) -> dict[str, str]:
        return {"soilct": json.dumps({"format": FORMAT, **asdict(self)})}


def model_path(path: str | Path | None) -> Path:
    """The model file that `path` names; None names the shipped one."""
    found = SHIPPED if path is None else Path(path)
    if not found.is_file():
        raise InputError(f"there is no model file at {found}")
    return found


def read_spec(path: str | Path | None = None) -> ModelSpec:
    path = model_path(path)
    try:
        with safe_open(path, framework="numpy") as file:
            fields = json.loads((file.metadata() or {})["soilct"])
        version = fields.pop("format")
        if version == FORMAT:
            fields["mmlfr"] = vmd.MmlfrParameters(**fields["mmlfr"])
            fields |= {
                name: tuple(fields[name]) for name in ("classes", "inputs", "widths") if name in fields
            }
            return ModelSpec(**fields)
    except (SafetensorError, OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a model written by `soilct train` ({error})") from error
    raise InputError(f"{path} has model format {version}; this release reads format {FORMAT}. Upgrade soilct")


def fingerprint(path: str | Path | None = None) -> str:
    """SHA-256 of a model file."""
    with model_path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
