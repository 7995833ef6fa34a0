"""Settings for a whole process: cache folders, the allocator and stop signals. Importing changes nothing."""

import atexit
import ctypes
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
# Blocks up to this size are recycled instead of unmapped. It is glibc's own ceiling.
_RECYCLED_BLOCK = 32 << 20
_RECYCLED_BYTES = 128 << 20
_STOP_SECONDS = 10


class Stopped(BaseException):
    """SIGINT or SIGTERM arrived."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = number


def _writable(folder: Path) -> bool:
    """Tell whether `folder` can be written to, or made."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def _private_folder() -> Path:
    """Return a temporary folder that only this user can write to, since compiled code is loaded from it."""
    import stat
    import tempfile

    if sys.platform != "win32":
        folder = Path(tempfile.gettempdir()) / f"soilct-cache-{os.getuid()}"
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return folder
    return Path(tempfile.mkdtemp(prefix="soilct-cache-"))


def choose_caches() -> None:
    """Move the numba, CuPy and matplotlib caches to a temporary folder where their own cannot be written."""
    home = Path(os.path.expanduser("~")).absolute()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache").absolute()
    # numba tries beside the source first.
    usual = {
        "NUMBA_CACHE_DIR": [Path(__file__).with_name("__pycache__"), cache / "numba"],
        "CUPY_CACHE_DIR": [home / ".cupy"],
        "MPLCONFIGDIR": [cache],
    }
    for variable, folders in usual.items():
        if variable not in os.environ and not any(map(_writable, folders)):
            os.environ[variable] = str(_private_folder() / variable.lower())
            if variable == "NUMBA_CACHE_DIR" and "numba" in sys.modules:
                sys.modules["numba"].core.config.reload_config()


def _glibc(name: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None


def release_memory() -> None:
    """Hand freed blocks back to the system, since the next pass needs other sizes."""
    if trim := _glibc("malloc_trim"):
        trim(ctypes.c_size_t(0))
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_pinned_memory_pool().free_all_blocks()


def recycle_memory() -> None:
    """Keep freed blocks in the process. Otherwise glibc unmaps each activation and faults it in again."""
    if mallopt := _glibc("mallopt"):
        mallopt(_M_MMAP_THRESHOLD, _RECYCLED_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, _RECYCLED_BYTES)
        mallopt(_M_TOP_PAD, 16 << 20)
        mallopt(_M_ARENA_MAX, 1)  # A thread's own arena would unmap its heaps all the same.


def _stop(number: int, frame: object) -> None:
    import threading

    # Ending at once is as safe as tidying up. A second signal does it, and so does a stop that hangs.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)
    deadline = threading.Timer(_STOP_SECONDS, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    raise Stopped(number)


def _leave(status: list[int]) -> None:
    """Skip the interpreter's teardown, which takes a good part of a second once torch is loaded."""
    if status:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


@contextmanager
def taken_over() -> Iterator[None]:
    """Set up a process that runs nothing but this block."""
    from soilct.allocation import cores

    # Libraries read these as they load. Threads inside BLAS would only compete with ours.
    os.environ["OMP_NUM_THREADS"] = str(cores())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # torch then asks for huge pages, so that a large block costs few faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    choose_caches()
    recycle_memory()
    # Importing torch and numba makes a million objects, and no garbage.
    gc.set_threshold(10_000, 200)
    # After each kernel, a computing thread must win the interpreter back from importing or writing ones.
    sys.setswitchinterval(0.0005)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        # A shell starts background jobs with SIGINT ignored, and means it.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    status: list[int] = []
    atexit.register(_leave, status)  # The first one registered runs last.
    try:
        yield
    except SystemExit as end:
        status += [end.code] if isinstance(end.code, int) else []
        raise
