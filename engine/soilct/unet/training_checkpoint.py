"""The state of an unfinished training, as one safetensors file. Nothing in it is pickled."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from soilct.errors import InputError
from soilct.learning.files import replacing

_KEY = "soilct-checkpoint"
Groups = dict[str, dict[str, Tensor]]


def save_checkpoint(path: Path, groups: Groups, facts: dict[str, Any]) -> None:
    """Write named groups of tensors and JSON `facts`, so that a crash leaves the old file or the new one."""
    tensors = {
        f"{group}/{name}": value.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, value in members.items()
    }
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {_KEY: json.dumps(facts)}))


def read_facts(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            return json.loads((file.metadata() or {})[_KEY])
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a checkpoint; remove it to start again") from error


def read_groups(path: Path) -> Groups:
    groups: Groups = defaultdict(dict)
    for key, value in load_file(path).items():
        group, name = key.split("/", 1)
        groups[group][name] = value
    return groups
