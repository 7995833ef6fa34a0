"""Arrays that one pass leaves for the next: a file for each task, read an array at a time.

A file holds LZ4 blocks, then a JSON table of their places and checksums, then the place of that table.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import DTypeLike

from soilct.errors import RunError
from soilct.io.paths import replacing

Put = Callable[[str, np.ndarray], None]
Get = Callable[[int, str, DTypeLike], np.ndarray]
_DAMAGE = (OSError, LookupError, OverflowError, TypeError, ValueError)


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        end = file.seek(-24, os.SEEK_END)
        start, length, checksum = np.frombuffer(file.read(24), "<i8").tolist()
        if start + length != end:
            raise ValueError("it is cut short")
        self.table = json.loads(self.block(start, length, checksum))

    def block(self, start: int, length: int, checksum: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            data = self._file.read(length)
        if imagecodecs.deflate_crc32(data) != checksum:
            raise ValueError("its checksum is wrong")
        return data


@dataclass(frozen=True)
class ScratchFiles:
    """The files of one pass. Any number of threads may put or get. Arrays come back flat."""

    prefix: Path

    def path(self, index: int) -> Path:
        return self.prefix.with_name(f"{self.prefix.name}.{index}.arrays")

    @contextmanager
    def writing(self, index: int) -> Iterator[Put]:
        lock, table = threading.Lock(), {}

        def append(data: bytes) -> tuple[int, int, int]:
            checksum = imagecodecs.deflate_crc32(data)
            with lock:
                return file.tell(), file.write(data), checksum

        def put(name: str, array: np.ndarray) -> None:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            table[name] = append(imagecodecs.lz4_encode(data) if data.size else b""), data.size

        with replacing(self.path(index), synced=False) as temporary, open(temporary, "wb") as file:
            yield put
            file.write(np.array(append(json.dumps(table).encode()), "<i8").tobytes())

    @contextmanager
    def reading(self) -> Iterator[Get]:
        lock = threading.Lock()
        readers: dict[int, _Reader] = {}

        def get(index: int, name: str, dtype: DTypeLike) -> np.ndarray:
            try:
                with lock:
                    if index not in readers:
                        readers[index] = _Reader(files.enter_context(self.path(index).open("rb")))
                place, size = readers[index].table[name]
                out = np.empty(size, np.uint8)
                if size:
                    imagecodecs.lz4_decode(readers[index].block(*place), out=out)
            except _DAMAGE as error:
                message = f"{self.path(index)} is missing or damaged ({error}). The same command redoes it"
                raise RunError(message) from error
            return out.view(dtype)

        with ExitStack() as files:
            yield get

    def is_sound(self, index: int) -> bool:
        try:
            with self.path(index).open("rb") as file:
                reader = _Reader(file)
                for place, _ in reader.table.values():
                    reader.block(*place)
        except _DAMAGE:
            return False
        return True
