"""`python -m tests.gpu MODULE [ARGUMENT...]` runs a module with the stand-in in place of CuPy."""

import runpy
import sys

from tests.gpu import stand_in

del sys.argv[0]
with stand_in.installed():
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
