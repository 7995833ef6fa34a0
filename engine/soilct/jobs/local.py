"""A Dask cluster on this machine, on loopback and without a dashboard.

Its workers are plain subprocesses. Those of `multiprocessing` would run the caller's script again.
"""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from soilct.errors import RunError
from soilct.jobs.cluster import Cluster
from soilct.jobs.worker import LOOPBACK

_MOST_STARTS = 4


class _Keeper(threading.Thread):
    """Keeps one worker running: one that dies is started again, a few times."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        super().__init__(name="soilct-keeper", daemon=True)
        self.command, self.environment = command, environment
        self.last_words = ""
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def run(self) -> None:
        for _ in range(_MOST_STARTS):
            with self._lock:
                if self._closed:
                    return
                # In its own session, a worker does not get the terminal's Ctrl-C.
                self._process = worker = subprocess.Popen(
                    self.command,
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    env=self.environment,
                    start_new_session=True,
                )
            with worker:
                lines = deque(worker.stderr or (), maxlen=1)
            self.last_words = f"status {worker.returncode} {b''.join(lines).decode(errors='replace')}".strip()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process is not None:
                self._process.kill()
        self.join()


def _environments(workers: int, threads: int, gpus: int) -> Iterator[dict[str, str]]:
    """With GPUs, each worker sees one, which it shares if there are too few."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(gpus)]
    common = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
    for number in range(workers):
        yield common | ({"CUDA_VISIBLE_DEVICES": names[number % gpus]} if gpus else {})


@contextmanager
def local_cluster(workers: int, threads: int, gpus: int) -> Iterator[Cluster]:
    import dask
    from distributed import Client, Scheduler, SpecCluster

    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory("-soilct", ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set({"distributed.scheduler.http.routes": []}))
        scheduler: dict[str, Any] = {"cls": Scheduler, "options": {**LOOPBACK, "port": 0}}
        spec = stack.enter_context(SpecCluster(scheduler=scheduler, silence_logs=logging.CRITICAL))
        client = stack.enter_context(Client(spec.scheduler_address, set_as_default=False))
        command = [
            sys.executable,
            "-P",
            "-m",
            "soilct.jobs.worker",
            spec.scheduler_address,
            scratch,
            str(os.getpid()),
        ]
        keepers = [_Keeper(command, environment) for environment in _environments(workers, threads, gpus)]
        for keeper in keepers:
            keeper.start()
            stack.callback(keeper.close)

        def check() -> None:
            if not any(keeper.is_alive() for keeper in keepers):
                raise RunError(f"the workers keep dying ({keepers[0].last_words}). The same command resumes")

        yield Cluster(client, check)
