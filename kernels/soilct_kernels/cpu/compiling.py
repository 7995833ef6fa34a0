"""numba decorators that keep a first run's compile time short."""

from numba import njit

loop = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
# Only loops can call a helper. Its code is cached inside theirs.
helper = njit(error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)
