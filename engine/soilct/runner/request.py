"""What a run is asked to do: its opened inputs and its settings."""

import os
from dataclasses import dataclass
from typing import Any

from soilct import config
from soilct.errors import InputError
from soilct.io.opening import open_volume
from soilct.io.store import slab_depth
from soilct.io.volume import Volume
from soilct.survey.result import check_mask
from soilct.unet import spec


def open_source(source: Any, options: dict[str, Any]) -> Volume:
    return open_volume(source, **{name: options.get(name) for name in config.OPENING})


def execution(options: dict[str, Any], *volumes: Volume) -> dict[str, Any]:
    """Return the arguments of `open_job` for a job that reads `volumes`."""
    chosen = {name: options.get(name) for name in config.EXECUTION}
    on_workers = chosen["workers"] is not None or chosen["scheduler"] is not None
    if on_workers and not all(volume.paths for volume in volumes):
        raise InputError("workers read the scan from disk: save the array as TIFF or zarr, and give its path")
    return chosen | {
        "overwrite": options.get("overwrite", False),
        "progress": not options.get("quiet", True),
        "inputs": [path for volume in volumes for path in volume.paths],
    }


def identity(command: str, volume: Volume, parameters: dict[str, Any], **others: str) -> dict[str, Any]:
    """Return all that a job's results depend on. `others` are the fingerprints of further inputs."""
    return {
        "command": command,
        "parameters": parameters | {"voxel_size": volume.voxel_size, "slab": slab_depth(volume.shape)},
        "fingerprints": {"input": volume.fingerprint(), **others},
    }


def describe_input(volume: Volume) -> dict[str, Any]:
    return {"name": volume.name, "shape": volume.shape, "dtype": volume.dtype.name, "step": volume.step}


@dataclass(frozen=True)
class Request:
    """`core` is "auto", "none" or the user's mask."""

    volume: Volume
    core: str | Volume
    settings: config.Settings
    measures: bool

    @classmethod
    def open(cls, source: Any, options: dict[str, Any]) -> "Request":
        """Open the inputs that gathered options name."""
        settings, core = config.settle(options), options.get("core", "auto")
        volume = open_source(source, options)
        core = core.strip().lower() if config.is_core_word(core) else open_mask(core, volume)
        return cls(volume, core, settings, not options.get("no_measures"))

    @property
    def mask(self) -> Volume | None:
        return None if isinstance(self.core, str) else self.core

    @property
    def volumes(self) -> list[Volume]:
        return [self.volume] if self.mask is None else [self.volume, self.mask]

    def identity(self) -> dict[str, Any]:
        parameters = self.settings.parameters() | {"core": self.core if self.mask is None else "mask"}
        others = {} if self.mask is None else {"core": self.mask.fingerprint()}
        if self.settings.spec:
            others["model"] = spec.fingerprint(self.settings.model)
            parameters["precision"] = os.environ.get("SOILCT_PRECISION") or "auto"
        return identity("run", self.volume, parameters, **others)


def open_mask(source: Any, volume: Volume) -> Volume:
    try:
        mask = open_volume(source)
    except InputError as error:
        raise InputError(f"--core must be auto, none or a mask. {error}") from error
    check_mask(mask, volume)
    return mask
