"""Runs a pass in this process, reading the next task and writing the last while one is computed."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, fields
from typing import Any, Protocol

from soilct.errors import RunError
from soilct.jobs.records import Record, Records


class Task(Protocol):
    """What a pass does for each index. It pickles as paths and parameters, and may be run twice.

    To have damaged results redone, it may have `verify(index, record) -> bool`. It may also have `stores`,
    and record the "tokens" of the slab that it wrote to each. With `lanes`, a process runs so many at once.
    """

    def read(self, index: int) -> Any: ...

    def compute(self, index: int, data: Any) -> Any: ...

    def write(self, index: int, result: Any) -> Record: ...


class PickledAsFields:
    """A dataclass that pickles as its fields, without what it has loaded since."""

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass
class Steps:
    """A task's three steps, timed, with the completion record written after the data."""

    task: Task
    records: Records
    seconds: Counter[str] = field(default_factory=Counter)

    def _timed(self, step: str, *arguments: Any) -> Any:
        start = time.perf_counter()
        result = getattr(self.task, step)(*arguments)
        self.seconds[step] += time.perf_counter() - start  # type: ignore[assignment]
        return result

    def read(self, index: int) -> Any:
        self._require_folder()
        return self._timed("read", index)

    def compute(self, index: int, data: Any) -> Any:
        return self._timed("compute", index, data)

    def write(self, index: int, result: Any) -> None:
        self._require_folder()
        self.records.save(index, self._timed("write", index, result))

    def run(self, index: int) -> None:
        self.write(index, self.compute(index, self.read(index)))

    def _require_folder(self) -> None:
        if not self.records.folder.is_dir():
            raise RunError(
                f"{self.records.folder} is not there: the run was replaced, "
                "or a worker does not see the output folder"
            )


def in_lanes(steps: Steps, indices: Sequence[int], lanes: int, advance: Callable[[], None]) -> None:
    """Run so many whole tasks at once, so that the serial stretches of one leave no core idle."""
    with ThreadPoolExecutor(lanes, "soilct-lane") as pool:
        try:
            for finished in as_completed([pool.submit(steps.run, index) for index in indices]):
                finished.result()
                advance()
        finally:
            pool.shutdown(cancel_futures=True)


def convey(steps: Steps, indices: Sequence[int], overlap: int, advance: Callable[[], None]) -> None:
    """Run `indices` in order. Computing stays on the calling thread, which owns the CUDA stream.

    Meanwhile one task is being read and `overlap` tasks written, and a failure of any is raised here.
    """
    if not overlap or len(indices) == 1:
        for index in indices:
            steps.run(index)
            advance()
        return
    counting = threading.Lock()

    def write(index: int, result: list[Any]) -> None:
        steps.write(index, result.pop())
        with counting:
            advance()

    # Leaving the block waits for the writes in progress, so a stop loses no finished work.
    with (
        ThreadPoolExecutor(1, "soilct-read") as reader,
        ThreadPoolExecutor(overlap, "soilct-write") as writer,
    ):
        reading: Future[Any] | None = reader.submit(steps.read, indices[0])
        writing: deque[Future[None]] = deque()
        for index, following in zip(indices, [*indices[1:], None], strict=True):
            assert reading is not None
            data = reading.result()
            reading = None if following is None else reader.submit(steps.read, following)
            result = [steps.compute(index, data)]
            del data
            if len(writing) == overlap:
                writing.popleft().result()
            writing.append(writer.submit(write, index, result))
        for each in writing:
            each.result()
