"""Who does a job's work, and with how much memory: this process, local workers or a cluster's."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from soilct import allocation, process
from soilct import device as devices
from soilct.errors import InputError
from soilct.jobs import cluster
from soilct.phrases import counted

# What a process holds before any voxel: Python, NumPy, zarr, numba's compiler and the allocator's slack.
BASE_BYTES = 330_000_000
# Of that, what it may hold by the time that a job is planned.
_FRESH_BYTES = 140_000_000
_DASK_BYTES = 60_000_000
_CUDA_BYTES = 900_000_000
_CLIENT_BYTES = 350_000_000
_STEP_BYTES = 100_000_000
# Dask pauses a worker at this share of its limit.
_UNPAUSED = 0.8


@dataclass(frozen=True)
class Resources:
    """`workers` processes (0: only this one), each with `threads` and `memory` bytes, `idle` at rest."""

    device: str
    why: str
    workers: int
    threads: int
    memory: int
    idle: int
    limit: int
    limit_source: str
    remote: bool = False

    @property
    def room(self) -> int:
        """Bytes that one process has for its work."""
        return self.memory - self.idle

    def limit_for(self, work: int) -> int:
        """Return the `--max-memory` that would leave each process `work` bytes."""
        local = self.workers and not self.remote
        return self.workers * (work + self.idle) + _client(self.device) if local else work + self.idle

    def describe(self) -> str:
        each = f"{counted(self.workers, 'worker')} with " if self.workers else ""
        return (
            f"device {self.device} ({self.why}); {each}{counted(self.threads, 'thread')}; "
            f"memory {allocation.show_bytes(self.limit)} ({self.limit_source})"
        )


def _idle(device: str, dask: bool) -> int:
    return BASE_BYTES + _DASK_BYTES * dask + _CUDA_BYTES * (device == "cuda")


def _client(device: str) -> int:
    """The client of a local cluster also surveys the scan and writes the report."""
    return _idle(device, dask=True) + _CLIENT_BYTES


def local_resources(
    device: str | None,
    max_memory: str | float | None,
    workers: int | None,
    probe: Callable[[], None] | None = None,
) -> Resources:
    """Share this machine's allocation among `workers` processes."""
    if workers is not None and (isinstance(workers, bool) or not isinstance(workers, int) or workers < 1):
        raise InputError(f"--workers must be a whole number of at least 1, not {workers!r}")
    process.release_memory()
    held = max(allocation.resident() - _FRESH_BYTES, 0)
    chosen, why = devices.choose(device, probe)
    limit, source = allocation.memory()
    if max_memory is not None:
        wanted = allocation.parse_bytes(max_memory)
        beyond = f", which exceeds the {source} of {allocation.show_bytes(limit)}" if wanted > limit else ""
        limit, source = wanted, f"--max-memory{beyond}"
    cores = allocation.cores()
    if workers is None:
        # A caller's own arrays count too. Steps keep the budget the same between attempts.
        idle = _idle(chosen, False) + -(-held // _STEP_BYTES) * _STEP_BYTES
        return Resources(chosen, why, 0, cores, limit, idle, limit, source)
    cluster.require_dask()
    memory = (limit - _client(chosen)) // workers
    return Resources(
        chosen, why, workers, max(cores // workers, 1), memory, _idle(chosen, True), limit, source
    )


def remote_resources(
    client: Any,
    device: str | None,
    max_memory: str | float | None,
    say: Callable[[str], None],
    probe: Callable[[], None] | None = None,
) -> Resources:
    """Plan for the smallest of a scheduler's workers. Here `max_memory` is for each of them."""
    asked = devices.parse(device)
    wanted = None if max_memory is None else allocation.parse_bytes(max_memory)
    workers = cluster.describe_workers(client, asked != "cpu", probe, say)
    lacking = next((f"{each['no_gpu']} on {each['host']}" for each in workers if each["no_gpu"]), None)
    if asked == "cuda" and lacking:
        raise InputError(f"--device cuda needs a GPU for every worker, but {lacking}")
    chosen = "cpu" if lacking else "cuda"
    why = "as asked" if asked != "auto" else f"auto: {lacking or 'every worker has a GPU'}"
    neighbours = Counter(each["host"] for each in workers)
    limit = min(
        int(_UNPAUSED * each["memory_limit"])
        if each["memory_limit"]
        else each["allocation"] // neighbours[each["host"]]
        for each in workers
    )
    source = (
        f"{_UNPAUSED:.0%} of the smallest worker's limit"
        if workers[0]["memory_limit"]
        else "the smallest worker"
    )
    # Dask would pause a worker that took more than its own limit allows.
    if wanted is not None and all(
        wanted <= _UNPAUSED * (each["memory_limit"] or math.inf) for each in workers
    ):
        limit, source = wanted, "--max-memory, for each worker"
    threads = max(each["threads"] for each in workers)
    return Resources(chosen, why, len(workers), threads, limit, _idle(chosen, True), limit, source, True)
