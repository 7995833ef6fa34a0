"""Dispatch on the array: NumPy on the host, CuPy on a device."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

# A NumPy or a CuPy array.
Array = Any


def on_device(array: Array) -> bool:
    """Tell whether `array` is a CuPy array, without importing CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def array_module(array: Array) -> Any:
    """Return `cupy` or `numpy`, whichever holds `array`."""
    return sys.modules["cupy"] if on_device(array) else np


def loops(array: Array, name: str) -> Any:
    """Return the module of this name from `cuda` or `cpu`, whichever can work on `array`."""
    return import_module(f"soilct_kernels.{'cuda' if on_device(array) else 'cpu'}.{name}")


def to_host(array: Array) -> np.ndarray:
    """Return `array` as a NumPy array, downloading it if it is on a device."""
    return array.get() if on_device(array) else np.asarray(array)
