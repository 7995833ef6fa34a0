"""Arrays that one pass leaves for the next: a checksummed file for each task, read member by member."""

import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import DTypeLike

from soilct.errors import RunError
from soilct.io.paths import replacing

Put = Callable[[str, np.ndarray], None]
Get = Callable[[int, str, DTypeLike], np.ndarray]
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Shelf:
    """The files of one pass. Any number of threads may put or get. Arrays come back flat."""

    prefix: Path

    def path(self, index: int) -> Path:
        return self.prefix.with_name(f"{self.prefix.name}.{index}.zip")

    @contextmanager
    def writing(self, index: int) -> Iterator[Put]:
        lock = threading.Lock()
        with replacing(self.path(index)) as temporary, zipfile.ZipFile(temporary, "w") as archive:

            def put(name: str, array: np.ndarray) -> None:
                data = imagecodecs.zstd_encode(
                    np.ascontiguousarray(array).reshape(-1).view(np.uint8), level=1
                )
                with lock:
                    archive.writestr(name, data)

            yield put

    @contextmanager
    def reading(self) -> Iterator[Get]:
        lock, archives = threading.Lock(), {}
        with ExitStack() as stack:

            def get(index: int, name: str, dtype: DTypeLike) -> np.ndarray:
                try:
                    with lock:
                        if index not in archives:
                            archives[index] = stack.enter_context(zipfile.ZipFile(self.path(index)))
                        data = archives[index].read(name)
                    return np.frombuffer(imagecodecs.zstd_decode(data, out=bytearray), dtype)
                except _DAMAGE as error:
                    raise RunError(
                        f"{self.path(index)} is damaged ({error}). The same command redoes it"
                    ) from error

            yield get

    def is_sound(self, index: int) -> bool:
        try:
            with zipfile.ZipFile(self.path(index)) as archive:
                return archive.testzip() is None
        except _DAMAGE:
            return False
