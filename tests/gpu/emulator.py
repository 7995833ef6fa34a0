"""`cupy.RawModule` without a GPU: NVRTC vets the text for sm_90, and `emulator.h` runs it."""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path

import numpy as np
from cupy.cuda import nvrtc

HEADER = Path(__file__).with_name("emulator.h")
CACHE = Path(__file__).with_name("__pycache__")
KERNELS = re.compile(r"^KERNEL\(\w+\)\s+(\w+)\(", re.MULTILINE)
# The sanitizer stands for a GPU's fault on a misaligned access, which the CPU would allow.
_FLAGS = """-std=c++17 -O1 -w -shared -fPIC -fno-gnu-unique -fno-semantic-interposition -Wl,-Bsymbolic
-U_FORTIFY_SOURCE -fno-strict-aliasing -ffp-contract=off
-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"""
_ONE_AT_A_TIME = threading.Lock()

# Whether fibers and blocks run last to first. With None, launches take the two orders in turn.
backwards = None
# The names of the kernels launched so far.
launches = []


def vet(code, options):
    """Compile for an H100. No kernel may spill, overfill the register file, or use float64 unasked."""
    program = nvrtc.createProgram(code, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*options, "-arch=sm_90", "--ptxas-options=-v"])
    except nvrtc.NVRTCError:
        raise AssertionError(nvrtc.getProgramLog(program)) from None
    log, ptx = nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.DOTALL))
    for name, threads in re.findall(r"\.entry (\w+)\(.*?\.maxntid (\d+)", ptx, re.DOTALL):
        assert int(registers[name]) * int(threads) <= 65536, log
    assert ".f64" not in ptx or "double" in code, "float64 arithmetic: is a literal missing its f?"
    return log


def build(code, options):
    text = re.sub(r"extern __shared__ (\w+) (\w+)\[\];", r"\1* \2 = (\1*)emulator::dynamic_shared;", code)
    text = HEADER.read_text() + text
    for name in KERNELS.findall(code):
        text += f'extern "C" void run_{name}(unsigned* l, void** v) {{ emulator::run<{name}>(l, v); }}\n'
    library = CACHE / f"{hashlib.sha256(repr((text, options, _FLAGS)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        vet(code, options)
        CACHE.mkdir(exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        command = ["g++", *_FLAGS.split(), "-x", "c++", "-", "-o", unfinished]
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        unfinished.replace(library)
    return ctypes.CDLL(library)


class RawModule:
    def __init__(self, *, code, options=()):
        with _ONE_AT_A_TIME:
            self._library = build(code, options)

    def get_function(self, name):
        return RawKernel(name, self._library[f"run_{name}"])


class RawKernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, name, entry):
        self.name, self._entry = name, entry

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid, (threads,) = (*grid, 1, 1)[:3], block
        assert all(0 < side <= most for side, most in zip(grid, (2**31 - 1, 65535, 65535), strict=True)), grid
        assert 0 < threads <= 1024 and shared_mem <= self.max_dynamic_shared_size_bytes <= 227 * 1024
        values = [
            np.array(value if isinstance(value, np.generic) else 0 if value is None else value.data.ptr)
            for value in args
        ]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _ONE_AT_A_TIME:
            order = len(launches) % 2 if backwards is None else backwards
            launches.append(self.name)
            self._entry((ctypes.c_uint * 6)(*grid, threads, shared_mem, order), pointers)
