"""The names in a job's folder, and its `run.json`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from soilct.errors import InputError
from soilct.io.paths import resolved

FORMAT, FORMAT_VERSION = "soilct-run", 1
STATE, PRIVATE, LOG = "run.json", ".soilct", "run.log"
SPARE_STATE = "spare.json"
PHASES_STORE, DUAL_STORE = "phases.ome.zarr", "dual.ome.zarr"
SUMMARY, SLICES, PREVIEWS, REPORT = "summary.json", "slices.csv", "previews.npz", "report.html"
OBJECTS = "objects.csv"
# What the survey found, in the folder of a run that it refused.
REFUSAL = "preview.png"


def read_state(folder: Path) -> dict[str, Any] | None:
    """Return the content of the `run.json` in `folder`, or None if soilct wrote none there.

    If that is lost, its spare copy serves, which never says that the job has finished.
    """
    for path in (folder / STATE, folder / PRIVATE / SPARE_STATE):
        with suppress(OSError, ValueError):
            state = json.loads(path.read_bytes())
            return state if isinstance(state, dict) and state.get("format") == FORMAT else None
    return None


def is_run(folder: Path) -> bool:
    """Tell whether `soilct run` wrote this folder."""
    return (read_state(folder) or {}).get("command") == "run"


def read_summary(folder: Path) -> dict[str, Any]:
    """Return the summary, or nothing if it is missing or damaged."""
    try:
        return dict(json.loads((folder / SUMMARY).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return {}


def check_finished(path: str | os.PathLike[str]) -> None:
    """Refuse the folder of an unfinished run, or a store in it, whose gaps would read as label 0."""
    path = resolved(path)
    for folder in (path, *path.parents[:2]):
        state = read_state(folder)
        if state is None or state.get("status") == "finished" or state.get("command") == "study":
            continue
        if folder == path or path.relative_to(folder).parts[0] in state.get("outputs", ()):
            raise InputError(
                f"the run in {folder} is not finished (status: {state.get('status')}): "
                "repeat its command to finish it"
            )
