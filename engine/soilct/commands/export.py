"""`soilct export`: TIFF stacks and meshes of a run, or a TIFF stack of any volume."""

import hashlib
import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from soilct.allocation import show_bytes
from soilct.errors import InputError, RunError
from soilct.io import imagej, tiff
from soilct.io.calibration import SOFTWARE
from soilct.io.opening import open_image, open_volume
from soilct.io.paths import (
    absolute,
    check_output,
    remove_partial,
    require_folder,
    require_replaceable,
    resolved,
    visible_entries,
)
from soilct.io.run_folder import DUAL_STORE, PHASES_STORE, check_finished, is_run, read_state, read_summary
from soilct.io.volume import Volume
from soilct.jobs.limits import require_readable
from soilct.jobs.progress import Progress
from soilct.labels import SOIL_CLASS
from soilct.report.meshes import MESHES, write_meshes

STORES = {"phases": PHASES_STORE, "dual": DUAL_STORE}
DEFAULT_MESHES = ("pore", "organic", "csocr_near", "csocr_away")
# A region of the dual segmentation is all the sub-regions whose names start with its own.
REGIONS = ("gravel", "solid", "csocr")


@dataclass(frozen=True)
class Stack:
    """A TIFF to write: all values of `volume`, a mask of those in `select`, or the map of that `name`."""

    volume: Volume
    name: str
    select: tuple[int, ...] = ()
    facts: dict[str, str] = field(default_factory=dict)
    is_map: bool = False

    @property
    def bytes(self) -> int:
        size = 4 if self.is_map else 1 if self.select else imagej.stored_type(self.volume.dtype).itemsize
        return math.prod(self.volume.shape) * size


def export(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    classes: Sequence[str] = (),
    grey: bool = False,
    maps: Sequence[str] = (),
    no_meshes: bool = False,
    mesh_step: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **opening: Any,
) -> None:
    """Write into the folder `out`, or write the one stack `out` if it is named as a TIFF."""
    run, target = Path(source).expanduser().absolute(), absolute(out)
    volumes = _run_volumes(run, opening) if is_run(run) else _one_volume(source, opening)
    for volume in volumes.values():
        check_output(target, volume)
        require_readable(volume)
        volume.check()
    chosen = [*(_class(name, volumes) for name in classes), *_images(run, volumes, grey, maps)]
    stacks = {stack.name: stack for stack in chosen or map(Stack, volumes.values(), volumes)}
    check_output(target, *(stack.volume for stack in chosen))
    meshes: list[str] = []
    if target.suffix.lower() in tiff.SUFFIXES:
        if chosen and len(stacks) > 1:
            raise InputError(f"{target.name} can hold one class or image. For several, give a folder.")
        files, folder = {target: next(iter(stacks.values()))}, target.parent
        outline = target.with_stem(f"{target.stem}_{SOIL_CLASS}")
    else:
        files, folder = {target / f"{name}.tif": stack for name, stack in stacks.items()}, target
        outline = target / f"{SOIL_CLASS}.tif"
        require_folder(target)
        require_replaceable(visible_entries(target), _is_export, overwrite=True)
        if is_run(run) and not no_meshes:
            named = {name for volume in volumes.values() for name, _ in (volume.legend or {}).values()}
            meshes = _meshes(
                list(stacks) if chosen else [name for name in DEFAULT_MESHES if name in named],
                mesh_step,
                opening,
            )
    files = _stamped(files, outline, volumes, read_summary(run).get("voxels"))
    written = [*files, *(folder / f"{name}.ply" for name in meshes)]
    _refuse_inputs(written, run)
    files = _unwritten(files, written, overwrite)
    _require_disk(files, folder)
    progress = Progress(not quiet)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, stack in files.items():
            if stack.is_map:
                from soilct.commands.images import write_map

                write_map(
                    source,
                    stack.name,
                    folder,
                    opening | {"quiet": quiet},
                    partial(_write, path, stack, progress),
                )
            else:
                _write(path, stack, progress, stack.volume)
        if meshes:
            for mesh in write_meshes(run, folder, meshes, mesh_step):
                progress.say(str(mesh))
    except OSError as error:
        raise RunError(f"Could not write to {folder}: {error.strerror}.") from error


def _unwritten(files: dict[Path, Stack], written: list[Path], overwrite: bool) -> dict[Path, Stack]:
    """What an interrupted export has finished is kept, and so is the outline that another class brought."""
    kept = [path for path in files if _is_written(path, files[path].facts)]
    resumes = bool(kept) and not all(map(Path.exists, written)) and not overwrite
    others = [path for path in written if not (resumes and (path in kept or path.suffix == ".ply"))]
    require_replaceable(written, _is_export, overwrite=True)
    require_replaceable(others, _is_export, overwrite)
    return {path: stack for path, stack in files.items() if path in others}


def _images(run: Path, volumes: dict[str, Volume], grey: bool, maps: Sequence[str]) -> list[Stack]:
    if not (grey or maps):
        return []
    from soilct.commands.images import CorrectedScan
    from soilct.measures.maps import MAPS

    first, names = next(iter(volumes.values())), [name.strip().lower() for name in maps]
    if wrong := set(names) - set(MAPS):
        raise InputError(f"--map must be {' or '.join(MAPS)}, not {min(wrong)!r}")
    stacks = [Stack(first, name, is_map=True) for name in names]
    if grey:
        scan = CorrectedScan.of_run(run, first.voxel_size) if is_run(run) else CorrectedScan.of_scan(first)
        stacks.append(Stack(scan, "grey"))
    return stacks


def _run_volumes(run: Path, opening: dict[str, Any]) -> dict[str, Volume]:
    check_finished(run)
    volumes = {name: open_volume(run / store, **opening) for name, store in STORES.items()}
    for volume in volumes.values():
        volume.paths.append(run)
    return volumes


def _one_volume(source: str | os.PathLike[str], opening: dict[str, Any]) -> dict[str, Volume]:
    volume = open_volume(source, **opening)
    return {Path(volume.name).name.partition(".")[0] or "scan": volume}


def _class(wanted: str, volumes: dict[str, Volume]) -> Stack:
    """The mask of a class, which is given by name, or by its value in the first volume."""
    key, first = wanted.strip().lower().replace("-", "_"), next(iter(volumes.values()))
    if key.isdecimal() and len(key) < 10 and not first.legend:
        return Stack(first, f"class_{int(key)}", (int(key),))
    known: dict[str, Stack] = {}
    for volume in volumes.values():
        names = {value: name for value, (name, _) in (volume.legend or {}).items()}
        for value, name in names.items():
            known.setdefault(name, Stack(volume, name, (value,)))
            key = name if key == str(value) and volume is first else key
        for region in REGIONS:
            if values := tuple(value for value, name in names.items() if name.startswith(f"{region}_")):
                known[region] = Stack(volume, region, values)
        if names:
            known.setdefault(SOIL_CLASS, Stack(volume, SOIL_CLASS, tuple(names)))
    if key not in known:
        raise InputError(
            f"There is no class {wanted!r} here. Choose from {', '.join(known) or 'its values'}."
        )
    return known[key]


def _stamped(
    files: dict[Path, Stack], outline: Path, volumes: dict[str, Volume], voxels: dict[str, int] | None
) -> dict[Path, Stack]:
    """Have each stack say what it is made from, and add the `outline` that masks of classes need."""
    sources = [(volume.fingerprint(), volume.voxel_size) for volume in volumes.values()]
    source = {"source": f"sha{hashlib.sha256(repr(sources).encode()).hexdigest()[:24]}"}
    masks = [
        path
        for path, stack in files.items()
        if stack.select and stack.volume.legend and stack.name != SOIL_CLASS
    ]
    # An interior crop has no outside, so its masks can do without.
    needy = [] if voxels and voxels["soil"] == voxels["total"] else masks
    named = {"outline": f"./{quote(outline.name, errors='replace')}"}
    return {
        path: replace(
            stack,
            facts=source | {"class": quote(stack.name, errors="replace")} | (named if path in needy else {}),
        )
        for path, stack in ({outline: _class(SOIL_CLASS, volumes), **files} if masks else files).items()
    }


def _meshes(names: Sequence[str], step: int | None, opening: dict[str, Any]) -> list[str]:
    if step is not None and (step < 1 or step & (step - 1)):
        raise InputError(f"--mesh-step must be a power of two (1, 2, 4 ...), not {step}.")
    meshes = [name for name in names if name in MESHES]
    if meshes and opening.get("voxel_size") is not None:
        raise InputError("Meshes keep the run's own voxel size. With --voxel-size, also pass --no-meshes.")
    return meshes


def _is_written(path: Path, facts: dict[str, str]) -> bool:
    with suppress(InputError):
        return path.is_file() and open_image(path).exported == facts
    return False


def _refuse_inputs(written: Sequence[Path], source: Path) -> None:
    """Nothing is written over what the job that made `source` read, even if it has been moved since."""
    for state in filter(None, map(read_state, (source, *source.parents[:2]))):
        read = [resolved(path) for path in state.get("reads", [state.get("input", {}).get("name", source)])]
        for path in written:
            is_input = any(resolved(path).is_relative_to(each) for each in read)
            with suppress(InputError):
                is_input |= (
                    path.is_file()
                    and open_image(path).fingerprint() in state.get("fingerprints", {}).values()
                )
            if is_input:
                raise InputError(f"{path} is, or lies in, an input of {source}: give another name")


def _is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix == ".ply":
        with open(path, "rb") as file:
            return b"comment soilct" in file.read(128)
    try:
        with tiff.open_tiff(path) as opened:
            return opened.pages.first.software == SOFTWARE
    except InputError:
        return False


def _require_disk(files: dict[Path, Stack], out: Path) -> None:
    size = sum(stack.bytes for stack in files.values())
    existing = next(folder for folder in (out, *out.parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write to {existing}.")
    for path in files:
        remove_partial(path)
    if size > (free := shutil.disk_usage(existing).free):
        raise InputError(f"The stacks need {show_bytes(size)}, but {existing} has {show_bytes(free)} free.")


def _write(path: Path, stack: Stack, progress: Progress, volume: Volume) -> None:
    for note in volume.notes:
        progress.say(note)
    if not stack.select and imagej.stored_type(volume.dtype).itemsize == 4 and volume.dtype != "float32":
        progress.say(f"ImageJ has no {volume.dtype}: the values are rounded to float32.")
    with progress.counting(path.name, 0, len(imagej.pieces(volume))) as advance:
        imagej.write_stack(
            path, volume, legend=volume.legend, select=stack.select, facts=stack.facts, advance=advance
        )
    progress.say(f"{path}: {show_bytes(stack.bytes)}, in {'µm' if volume.voxel_size else 'voxels'}")
