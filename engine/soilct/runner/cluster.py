"""Runs a pass on Dask workers: a local cluster, a running scheduler, or the caller's client."""

import itertools
import logging
import os
import pickle
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from soilct import __version__
from soilct.errors import InputError, RunError
from soilct.runner import worker
from soilct.runner.conveyor import Steps

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 600
_TASKS_PER_WORKER = 3


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise InputError("--workers and --scheduler need Dask: install soilct[cluster]")


@contextmanager
def local_client(workers: int, threads: int, gpus: int) -> Iterator[Any]:
    """Start worker processes on loopback, without a dashboard. With GPUs, each sees one."""
    import dask
    from distributed import Client, Nanny, Scheduler, SpecCluster

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(gpus)]
    quiet = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Dask's defaults would cut every worker to one thread and have glibc unmap each activation.
    environment = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    settings = {
        "distributed.nanny.pre-spawn-environ": environment,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
    }
    # Nannies export these in this process.
    before = {name: os.environ.get(name) for name in (*environment, "PYTHONHASHSEED")}

    def restore() -> None:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    with ExitStack() as stack:
        stack.callback(restore)
        scratch = stack.enter_context(tempfile.TemporaryDirectory("-soilct", ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set(settings))
        options = {**quiet, "nthreads": threads, "memory_limit": 0, "local_directory": scratch}
        options["silence_logs"] = logging.CRITICAL
        specs = {
            number: {
                "cls": Nanny,
                "options": options | {"env": {"CUDA_VISIBLE_DEVICES": names[number % gpus]} if gpus else {}},
            }
            for number in range(workers)
        }
        scheduler = {"cls": Scheduler, "options": {**quiet, "port": 0}}
        cluster = stack.enter_context(SpecCluster(specs, scheduler, silence_logs=logging.CRITICAL))
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """Connect to an address or a scheduler file. A client passes through, and stays open."""
    from distributed import Client

    if isinstance(scheduler, Client):
        yield scheduler
        return
    if not isinstance(scheduler, str | os.PathLike):
        raise InputError("scheduler must be an address, a scheduler file or a Dask client")
    text = str(os.fspath(scheduler)).strip()
    file = Path(os.path.expanduser(text))
    if os.path.isfile(file):
        where = _address_in(file)
    elif re.fullmatch(r"(\w+://)?[^/\s]+:\d+/?", text):
        where = text.rstrip("/")
    else:
        raise InputError(f"--scheduler {text} is neither a file nor an address such as tcp://node1:8786")
    try:
        client = Client(where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"no Dask scheduler answers at {where}: {error}") from error
    with client:
        yield client


def _address_in(file: Path) -> str:
    import json

    try:
        return str(json.loads(file.read_bytes())["address"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not a Dask scheduler file") from error


def describe_workers(client: Any, wants_gpu: bool, say: Callable[[str], None]) -> list[dict[str, Any]]:
    """Wait for a first worker, then ask all of them what they have."""
    if not client.nthreads():
        say("waiting for a Dask worker")
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        found = list(client.run(worker.describe, wants_gpu=wants_gpu).values())
    except TimeoutError as error:
        raise RunError(f"no Dask worker joined in {_WORKER_SECONDS} s") from error
    except ImportError as error:
        raise InputError(f"soilct is not installed on every Dask worker: {error}") from error
    for each in found:
        if each["version"] != __version__:
            raise InputError(f"a worker on {each['host']} has soilct {each['version']}, not {__version__}")
    return found


def distribute(
    client: Any,
    steps: Steps,
    indices: Sequence[int],
    overlap: bool,
    threads: int,
    advance: Callable[[], None],
) -> None:
    """Run `indices` on the workers, which write the results and the records themselves."""
    from distributed import KilledWorker, wait

    payload = pickle.dumps((steps.task, steps.records))
    waiting = iter(indices)
    running: set[Any] = set()
    last_worker = time.monotonic()
    try:
        while True:
            # A short queue leaves work for late workers, and little to wait for after a stop.
            workers = len(client.nthreads())
            room = max(_TASKS_PER_WORKER * workers - len(running), not running)
            for index in itertools.islice(waiting, room):
                running.add(client.submit(worker.execute, index, payload, overlap, threads, pure=False))
            if not running:
                return
            last_worker = time.monotonic() if workers else last_worker
            if time.monotonic() - last_worker > _WORKER_SECONDS:
                raise RunError(f"all Dask workers have been gone for {_WORKER_SECONDS} s")
            with suppress(TimeoutError), client.as_current():
                wait(running, timeout=5, return_when="FIRST_COMPLETED")
            for future in [each for each in running if each.done()]:
                with suppress(TimeoutError):  # Its worker just died, and the task will run again.
                    steps.seconds.update(Counter(future.result(timeout=5)))
                    running.remove(future)
                    advance()
    except KilledWorker as error:
        raise RunError("one task killed several Dask workers: give them more memory") from error
    except (Exception, CancelledError) as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise RunError("the connection to the Dask scheduler was lost") from error
    finally:
        if running and client.status == "running":
            with suppress(OSError):
                client.cancel(list(running))
