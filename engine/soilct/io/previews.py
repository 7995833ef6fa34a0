"""The file of previews, from which the page is built without the scan."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from soilct.io.paths import replacing

FORMAT = 1


def previews_memory(shape: tuple[int, ...]) -> int:
    """Bytes that joining a scan's previews, or making a page of them, holds at most."""
    return 40_000_000 + 800 * shape[0] + 24 * min(shape[1] * shape[2], 3072**2)


@dataclass
class Previews:
    """`blobs` are encoded pictures and labels, as uint8 arrays. `index` is JSON that names them."""

    index: dict[str, Any] = field(default_factory=dict)
    blobs: dict[str, Any] = field(default_factory=dict)

    def add(self, name: str, blob: np.ndarray) -> str:
        self.blobs[name] = blob
        return name

    def save(self, path: Path) -> None:
        with replacing(path) as temporary, open(temporary, "wb") as file:
            np.savez(
                file,
                format=FORMAT,
                index=np.frombuffer(json.dumps(self.index).encode(), np.uint8),
                **self.blobs,
            )

    @classmethod
    def load(cls, path: Path) -> "Previews":
        """Read the file. If it is missing, damaged or of another format, there are no previews."""
        try:
            with open(path, "rb") as file, np.load(file) as archive:
                blobs = dict(archive)
            return (
                cls(json.loads(blobs.pop("index").tobytes()), blobs)
                if blobs.pop("format") == FORMAT
                else cls()
            )
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return cls()
