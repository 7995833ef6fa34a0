"""A strict stand-in for CuPy, on NumPy.

It has only the names and keywords that the real CuPy has, refuses to mix host and device arrays, fills
`empty` with rubbish, counts the waits for the device, and sends raw kernels to the emulator.
"""

import inspect
import re
import sys
from contextlib import contextmanager
from functools import cache
from types import ModuleType, SimpleNamespace

import cupy
import cupyx
import cupyx.scipy.fft
import cupyx.scipy.ndimage
import numpy as np
import scipy.fft
import scipy.ndimage

from tests.gpu import emulator

DEVICE_BYTES = 16 * 10**9
# What has made the host wait for the device so far.
waits = []
_UFUNC_METHODS = {
    "add": {"at", "reduce", "accumulate", "reduceat", "outer"},
    "multiply": {"reduce", "accumulate", "outer"},
    "maximum": {"at", "reduce", "outer"},
    "minimum": {"at", "reduce", "outer"},
}
_WAITING = {"nonzero", "flatnonzero", "unique", "bincount", "argwhere", "item", "tolist", "tobytes"}


def _unwrap(value, host_allowed=False):
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_unwrap(item, host_allowed) for item in value)
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("a NumPy array was passed where CuPy needs one on the device")
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return type(value)(map(_wrap, value)) if type(value) in (list, tuple) else value


def _operand(value):
    if isinstance(value, list | tuple):
        raise TypeError(f"CuPy takes no {type(value).__name__} as an operand")
    return _unwrap(value)


@cache
def _signature(real):
    """Return the signature of a real function, or the keywords in a compiled one's docstring, if any."""
    if isinstance(real, cupy.ufunc):
        return {"out", "casting", "dtype"}
    try:
        return inspect.signature(real)
    except (TypeError, ValueError):
        first = (real.__doc__ or "").partition("\n")[0]
        return set(re.findall(r"\w+", first)) if "(" in first and "**" not in first else None


def _check_call(real, args, kwargs):
    signature = _signature(real)
    if isinstance(signature, inspect.Signature):
        signature.bind(*args, **kwargs)
    elif signature is not None and set(kwargs) - signature:
        raise TypeError(f"CuPy's {real.__name__} takes no {set(kwargs) - signature}")


def _like(real, host):
    """Return `host`, a NumPy or SciPy function, as its counterpart `real` on device arrays."""

    def function(*args, **kwargs):
        _check_call(real, args, kwargs)
        if host.__name__ in _WAITING:
            waits.append(host.__name__)
        convert = _operand if isinstance(real, cupy.ufunc) else _unwrap
        with np.errstate(all="ignore"):
            return _wrap(host(*map(convert, args), **{key: _unwrap(value) for key, value in kwargs.items()}))

    if isinstance(real, cupy.ufunc):
        for method in _UFUNC_METHODS.get(host.__name__, {"outer"}):
            setattr(function, method, _like(getattr(real, method), getattr(host, method)))
    return function


class ndarray:
    __slots__ = ("_values", "__weakref__")
    __array_priority__, __hash__ = 100, None

    def __init__(self, values):
        if values.dtype.kind not in "buifc" or not values.dtype.isnative:
            raise ValueError(f"Unsupported dtype {values.dtype}")
        self._values = values

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, host = getattr(cupy.ndarray, name), getattr(np.ndarray, name)
        if not callable(host):
            return _wrap(getattr(self._values, name))
        return lambda *args, **kwargs: _like(real, host)(self, *args, **kwargs)

    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data))
    device = property(lambda self: _Inert(cupy.cuda.Device))

    def get(self, stream=None, order="C", out=None, blocking=True):
        waits.append("get")
        if out is None:
            return self._values.copy(order)
        assert type(out) is np.ndarray and (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        assert type(arr) is np.ndarray and (arr.shape, arr.dtype) == (self.shape, self.dtype)
        assert self.flags.forc, "CuPy cannot set an array that is not contiguous"
        self._values[...] = arr

    def __getitem__(self, index):
        return _wrap(self._values[self._index(index)])

    def __setitem__(self, index, value):
        self._values[self._index(index)] = _operand(value)

    @staticmethod
    def _index(index):
        index = _unwrap(index if isinstance(index, tuple) else (index,), host_allowed=True)
        if any(isinstance(part, np.ndarray) and part.dtype == bool for part in index):
            waits.append("mask")
        # With an ellipsis, a lone element is a view, as in CuPy.
        return index if any(part is ... for part in index) else (*index, ...)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __repr__(self):
        return f"device {self._values!r}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        function = getattr(MODULES["cupy"], ufunc.__name__)
        # NumPy turns its scalars into arrays on the way here.
        args = [a[()] if isinstance(a, np.ndarray) and a.ndim == 0 else a for a in args]
        return (function if method == "__call__" else getattr(function, method))(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return getattr(MODULES[function.__module__.replace("numpy", "cupy")], function.__name__)(
            *args, **kwargs
        )

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()


def _add_operators():
    def arithmetic(name):
        def method(self, *others):
            with np.errstate(all="ignore"):
                return _wrap(getattr(self._values, name)(*map(_operand, others)))

        return method

    def conversion(kind):
        def method(self):
            waits.append(kind.__name__)
            return kind(self._values)

        return method

    binary = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
    others = "lt le eq ne gt ge neg pos abs invert divmod"
    for name in [side + name for name in binary.split() for side in ("", "r", "i")] + others.split():
        setattr(ndarray, f"__{name}__", arithmetic(f"__{name}__"))
    for kind in (bool, int, float):
        setattr(ndarray, f"__{kind.__name__}__", conversion(kind))


class _Inert:
    """Streams, events, devices and pools: the real one's names and signatures, and no effect."""

    id = ptr = 0
    done = True

    def __init__(self, real, **answers):
        self._real = real
        self.__dict__ |= answers

    def __getattr__(self, name):
        return _Inert(getattr(self._real, name))

    def __call__(self, *args, **kwargs):
        if not inspect.ismethoddescriptor(self._real) and not inspect.isfunction(self._real):
            _check_call(self._real, args, kwargs)
        name = self._real.__name__
        if "ynchronize" in name:
            waits.append(name)
        if name.endswith("_bytes"):
            return 0
        return _Inert(cupy.cuda.Event if name == "record" else self._real)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class _Module(ModuleType):
    def __init__(self, real, host, **own):
        super().__init__(real.__name__)
        assert all(hasattr(real, name) for name in own), own
        vars(self).update(own, _real=real, _host=host, __spec__=real.__spec__, __path__=[])

    def __getattr__(self, name):
        if f"{self.__name__}.{name}" in MODULES:
            return MODULES[f"{self.__name__}.{name}"]
        real = getattr(self._real, name)
        if not callable(real) or real is getattr(self._host, name, None):
            return real
        if isinstance(real, type) and issubclass(real, Exception):
            return real
        return _Inert(real) if self._host is None else _like(real, getattr(self._host, name))


def _rubbish(shape, dtype=float, order="C"):
    array = np.empty(shape, dtype, order)
    array.ravel("K").view(np.uint8)[:] = 1 if array.dtype == bool else 0xFB
    return array


def _array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    values = np.array(
        _unwrap(obj, True), dtype, copy=copy or None if isinstance(obj, ndarray) else True, order=order
    )
    return obj if isinstance(obj, ndarray) and values is obj._values else ndarray(values)


def _empty_like(prototype, dtype=None, shape=None):
    return ndarray(_rubbish(prototype.shape if shape is None else shape, dtype or prototype.dtype))


def _modules():
    cuda, runtime = cupy.cuda, cupy.cuda.runtime
    array_names = {
        "ndarray": ndarray,
        "RawModule": emulator.RawModule,
        "array": _array,
        "asarray": lambda a, dtype=None, order=None, *, blocking=False: _array(a, dtype, False, order or "K"),
        "asnumpy": lambda a, **options: a.get(**options) if isinstance(a, ndarray) else np.asarray(a),
        "empty": lambda shape, dtype=float, order="C": ndarray(_rubbish(shape, dtype, order)),
        "empty_like": _empty_like,
        "from_dlpack": lambda array: ndarray(np.from_dlpack(array)),
        "get_default_memory_pool": lambda: _Inert(cuda.MemoryPool),
        "get_default_pinned_memory_pool": lambda: _Inert(cuda.PinnedMemoryPool),
    }
    device_names = {
        "getDeviceCount": lambda: 1,
        "getDevice": lambda: 0,
        "memGetInfo": lambda: (DEVICE_BYTES, DEVICE_BYTES),
        "getDeviceProperties": lambda device: {"name": b"stand-in", "totalGlobalMem": DEVICE_BYTES},
    }
    plans = _Inert(cupy.fft.config, get_plan_cache=lambda: _Inert(cupy.fft._cache.PlanCache))
    modules = [
        _Module(cupy, np, **array_names),
        _Module(cupy.fft, np.fft, config=plans),
        _Module(cupy.linalg, np.linalg),
        _Module(cuda, None, get_current_stream=lambda: _Inert(cuda.Stream)),
        _Module(cuda.memory, None),
        _Module(cupyx, None, empty_pinned=_rubbish, zeros_pinned=np.zeros),
        _Module(cupyx.scipy, None),
        _Module(cupyx.scipy.fft, scipy.fft),
        _Module(cupyx.scipy.ndimage, scipy.ndimage),
    ]
    return {module.__name__: module for module in modules} | {
        "cupy.cuda.runtime": _Module(runtime, None, **device_names)
    }


_add_operators()
MODULES = _modules()


@contextmanager
def installed():
    """Make `import cupy` give the stand-in."""
    real = {name: sys.modules.get(name) for name in MODULES}
    sys.modules.update(MODULES)
    waits.clear()
    emulator.launches.clear()
    try:
        yield MODULES["cupy"]
    finally:
        for name, module in real.items():
            sys.modules.pop(name)
            sys.modules.update({name: module} if module else {})
