"""One shared pool of threads for loops that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

_limits: list[int] = []
_local = threading.local()


def count() -> int:
    """Return the number of threads: the latest `limit`, else the CPU affinity capped by OMP_NUM_THREADS."""
    for latest in _limits[-1:]:
        return latest
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(outermost) or cores) if outermost.isdecimal() else cores


def available() -> int:
    """Return the number of threads that `map` would use if called from this thread."""
    return 1 if getattr(_local, "pooled", False) else count()


@contextmanager
def limit(threads: int) -> Iterator[None]:
    """Use this many threads, in the whole process, until the block ends."""
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    _limits.append(threads)
    try:
        yield
    finally:
        # Blocks in different threads may end in any order.
        del _limits[len(_limits) - 1 - _limits[::-1].index(threads)]


def map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to the items on the pool, and return the results in order.

    A call from inside the pool runs serially. No item is still running when an error is raised.
    """
    work = list(items)
    threads = available()
    if threads == 1 or len(work) < 2:
        return [function(item) for item in work]
    pool = _pool(threads)
    futures = [pool.submit(function, item) for item in work]
    try:
        return [future.result() for future in futures]
    except BaseException:
        wait([future for future in futures if not future.cancel()])
        raise


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "soilct", initializer=lambda: setattr(_local, "pooled", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
