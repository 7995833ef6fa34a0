"""Compiling the `.cu` files of this folder, and launching their kernels with checked arguments."""

import re
from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np

from soilct_kernels.backend import on_device

OPTIONS = ("--std=c++17",)
TYPES = {
    "bool": np.dtype(np.bool_),
    "u8": np.dtype(np.uint8),
    "u16": np.dtype(np.uint16),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "int": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "float2": np.dtype(np.complex64),
}
GRID_ROWS = 65535
_NAMES = {dtype: name for name, dtype in TYPES.items()}
# Shared memory that a block gets without asking.
_DEFAULT_SHARED = 48 * 1024


class Kernel:
    """A kernel declared as `KERNEL(threads) name(parameters)`, where `threads` is a number or a constant."""

    def __init__(self, file: str, name: str, constants: dict[str, str]) -> None:
        text = source(file, constants)
        declared = re.search(rf"KERNEL\((\w+)\)\s+{name}\(([^)]*)\)", text)
        if declared is None:
            raise LookupError(f"{file} declares no kernel {name}")
        self.name, self.threads = name, int(constants.get(declared[1], declared[1]))
        self._parameters = [
            (TYPES[constants.get(kind, kind)], bool(pointer))
            for kind, pointer in re.findall(r"(?:^|,)\s*(?:const\s+)?(\w+)\s*(\*?)", declared[2])
        ]
        self._function = _module(text).get_function(name)

    def __call__(self, blocks: int | tuple[int, ...], *arguments: Any, shared: int = 0) -> None:
        """Launch a grid of `blocks`, each with `shared` bytes of dynamic shared memory."""
        grid = blocks if isinstance(blocks, tuple) else (blocks,)
        checked = tuple(self._checked(a, *p) for a, p in zip(arguments, self._parameters, strict=True))
        if shared > _DEFAULT_SHARED:
            self._function.max_dynamic_shared_size_bytes = shared
        if all(grid):
            self._function(grid, (self.threads,), checked, shared_mem=shared)

    def each(self, items: int | tuple[int, ...], *arguments: Any) -> None:
        """Launch at least one thread for each of `items`. Further numbers are the grid's y and z."""
        first, *others = items if isinstance(items, tuple) else (items,)
        self((-(-first // self.threads), *others), *arguments)

    def _checked(self, value: Any, dtype: np.dtype, is_pointer: bool) -> Any:
        if not is_pointer:
            return dtype.type(value)
        if not (value is None or (on_device(value) and value.dtype == dtype and value.flags.c_contiguous)):
            raise TypeError(f"{self.name} takes a contiguous {dtype} array on the device, not {value!r}")
        return value


def rows_of_grid(count: int, most: int = GRID_ROWS) -> list[tuple[slice, int]]:
    """Split `count` slices into parts that fit a grid's y. Return each with its length."""
    most = min(most, GRID_ROWS)
    return [(slice(first, first + most), min(most, count - first)) for first in range(0, count, most)]


@cache
def kernel(file: str, name: str, **constants: Any) -> Kernel:
    """Return a kernel of a `.cu` file, with `constants` (whole numbers or dtypes) defined as macros."""
    macros = {
        key: str(int(value)) if isinstance(value, int | np.integer) else _NAMES[np.dtype(value)]
        for key, value in constants.items()
    }
    return Kernel(file, name, macros)


def source(file: str, constants: dict[str, str]) -> str:
    """Return the text to compile. Headers are pasted in, since CuPy's cache does not see them change."""
    macros = "".join(f"#define {key} {value}\n" for key, value in sorted(constants.items()))
    return _text("common.cuh") + macros + _text(file)


def _text(file: str) -> str:
    text = (files(__package__) / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda found: _text(found[1]), text, flags=re.MULTILINE)


@cache
def _module(text: str) -> Any:
    return import_module("cupy").RawModule(code=text, options=OPTIONS)
