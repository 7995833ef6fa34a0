"""What a run wrote, read back."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from soilct.errors import InputError
from soilct.io.run_folder import SLICES, STATE, SUMMARY, read_state
from soilct.io.volume import reading
from soilct.labels import PHASES

_COLUMNS = ("slice", "depth_um", "soil_voxels", *(name for name, _ in PHASES.values()), "csocr")
_KEYS = {
    "run": ("fractions", "csocr", "voxels", "dual", "stage_one", "survey", "warnings"),
    "measure": ("fractions", "csocr", "voxels", "pores"),
    "flow": ("flow",),
}
COMMANDS = tuple(_KEYS)


@dataclass(frozen=True)
class Results:
    """A run's folder, with the content of its `run.json` and `summary.json`."""

    folder: Path
    state: dict[str, Any]
    summary: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, commands: Collection[str] = ("run",)) -> "Results":
        state = read_state(folder)
        if state is None:
            why = f"it holds no {STATE} from soilct" if folder.is_dir() else "there is no such folder"
            raise InputError(f"{folder} is not a run: {why}")
        if state.get("command") not in commands:
            raise InputError(f"{folder} comes from `soilct {state.get('command')}`, not from `soilct run`")
        with reading(folder / SUMMARY):
            summary = json.loads((folder / SUMMARY).read_bytes())
            for key in _KEYS[state["command"]]:
                if key not in summary:
                    raise ValueError(f"it lacks {key}")
        return cls(folder, state, summary)

    def value(self, key: str) -> Any:
        """Return the summary's value at a dotted key, or None."""
        part: Any = self.summary
        for name in key.split("."):
            part = part and part.get(name)
        return part

    @property
    def scan(self) -> str:
        """The last part of the input's path, or the last two of a glob."""
        path = PurePath(self.state["input"]["name"])
        return f"{path.parent.name}/{path.name}".lstrip("/") if "*" in path.name else path.name or str(path)

    def slices(self) -> dict[str, np.ndarray]:
        """Return the numeric columns of `slices.csv`, with NaN where a value is undefined."""
        path = self.folder / SLICES
        with reading(path), open(path, encoding="utf-8-sig") as file:
            header = file.readline().strip().split(",")
            if missing := [name for name in _COLUMNS if name not in header]:
                raise ValueError(f"it has no column {missing[0]}")
            columns = [index for index, name in enumerate(header) if name != "flag"]
            values = np.loadtxt(
                file, delimiter=",", usecols=columns, converters=lambda cell: float(cell or "nan"), ndmin=2
            )
            if len(values) != self.state["input"]["shape"][0]:
                raise ValueError("it does not hold one row a slice")
        found = {header[index]: column for index, column in zip(columns, values.T, strict=True)}
        # A run that found no surface counts from its first slice.
        first = (
            found["depth_um"]
            if self.summary["voxel_size_um"]
            else found["slice"] * self.state["input"]["step"]
        )
        return {"below_surface": first} | found
