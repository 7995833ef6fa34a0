"""The choice between the CPU and a CUDA device."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from soilct.errors import InputError


def count() -> int:
    """Return the number of CUDA devices that CuPy can use."""
    return 0 if why_no_gpu() else int(module("cuda").cuda.runtime.getDeviceCount())


def why_no_gpu() -> str | None:
    """Say why there is no GPU to use, or return None if there is one."""
    import ctypes
    import sys

    if "cupy" not in sys.modules:
        try:  # Importing CuPy is slow, and succeeds without a driver.
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return "no NVIDIA driver was found"
        if find_spec("cupy") is None:
            return "CuPy is not installed: install soilct[cuda12] or soilct[cuda13]"
    try:
        return None if module("cuda").cuda.runtime.getDeviceCount() else "no CUDA device is visible"
    except (ImportError, RuntimeError) as error:
        return f"CUDA does not start: {error}"


def total_memory() -> int:
    """Return the bytes of the current CUDA device."""
    return int(module("cuda").cuda.runtime.memGetInfo()[1])


def parse(name: str | None) -> str:
    """Check the value of `--device`."""
    name = str(name or "auto").strip().lower()
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device must be auto, cpu or cuda, not {name!r}")
    return name


def choose(name: str | None = "auto") -> str:
    """Resolve "auto", "cpu" or "cuda" to "cpu" or "cuda". An explicit "cuda" fails without a GPU."""
    name = parse(name)
    if name == "cpu":
        return "cpu"
    reason = why_no_gpu()
    if reason and name == "cuda":
        raise InputError(f"--device cuda needs a GPU, but {reason}")
    return "cpu" if reason else "cuda"


def module(device: str) -> Any:
    """Return the array module of a device: `numpy` or `cupy`."""
    return import_module("cupy" if device == "cuda" else "numpy")
