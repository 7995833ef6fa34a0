"""Completion records. Progress is never inferred from the data, since an empty shard is not stored."""

import io
import json
import os
import time
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from soilct.errors import RunError
from soilct.io.paths import make_folder, remove, write_file
from soilct_kernels import threads

Record = dict[str, Any]
_PLAIN = "values.json"
# A network file system may show another node's files this late.
_SHOWN_SECONDS = 120


@dataclass(frozen=True)
class Records:
    """The records of one pass, loaded one at a time. Each is a zip file, so damage fails its checksum.

    `key` stands for all that they depend on. A record that was saved under another is out of date.
    """

    folder: Path
    count: int
    key: str = ""

    @classmethod
    def of(cls, work: Path, name: str, count: int, key: str = "") -> "Records":
        return cls(work / f"{name}-{count}", count, key)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Record]:
        return (self[index] for index in range(self.count))

    def __getitem__(self, index: int) -> Record:
        with zipfile.ZipFile(self.path(index)) as archive:
            record = json.loads(archive.read(_PLAIN))
            for name in archive.namelist():
                if name != _PLAIN:
                    record[name.removesuffix(".npy")] = np.load(io.BytesIO(archive.read(name)))
        return record

    def prefetched(self) -> Iterator[Record]:
        """Yield the records in order, loading one on each thread."""
        indices, size = range(self.count), threads.count()
        for first in indices[::size]:
            yield from threads.map(self.__getitem__, indices[first : first + size])

    def path(self, index: int) -> Path:
        return self.folder / f"{range(self.count)[index]}.npz"

    def drop_outdated(self) -> None:
        """Remove the records of another key, before anything that they describe is replaced."""
        stamp = self.folder / "key"
        if not stamp.is_file() or stamp.read_bytes() != self.key.encode():
            remove(self.folder)
            make_folder(self.folder)
            write_file(stamp, self.key)

    def listed(self) -> list[int]:
        """The indices that have a record. NFS remembers a name that was asked for in vain, so none is."""
        names = set(os.listdir(self.folder))
        return [index for index in range(self.count) if self.path(index).name in names]

    def wait_for(self, indices: list[int]) -> None:
        deadline = time.monotonic() + _SHOWN_SECONDS
        while set(indices).difference(self.listed()):
            if time.monotonic() > deadline:
                raise RunError(f"the workers' records do not appear in {self.folder}: is that folder shared?")
            time.sleep(0.2)

    def find(self, index: int) -> Record | None:
        """Return a record, or None if it is missing or damaged."""
        try:
            return self[index]
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return None

    def save(self, index: int, record: Record) -> None:
        """Store a record of arrays and JSON values."""
        plain, content = {}, io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, value in record.items():
                if isinstance(value, np.ndarray):
                    # Bytes are compressed pictures or packed bits.
                    archive.compression = (
                        zipfile.ZIP_STORED if value.dtype == np.uint8 else zipfile.ZIP_DEFLATED
                    )
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, value, allow_pickle=False)
                else:
                    plain[name] = value.item() if isinstance(value, np.generic) else value
            archive.writestr(_PLAIN, json.dumps(plain))
        write_file(self.path(index), content.getvalue())
