"""`make gpu-check`: the device tests and the GPU benchmarks on a real GPU. Arguments go to the benchmarks."""

import subprocess
import sys
from importlib.util import find_spec

from soilct import device

if __name__ == "__main__":
    if reason := device.why_no_gpu():
        sys.exit(f"gpu-check needs a GPU, but {reason}")
    spread = ["-n", "auto", "--maxprocesses", "8"] if find_spec("xdist") else []
    tests = ["pytest", "--quiet", "--tb=short", "-m", "gpu", *spread]
    benchmarks = ["benchmarks", "--gpu", *sys.argv[1:]]
    sys.exit(max(subprocess.run([sys.executable, "-m", *step]).returncode for step in (tests, benchmarks)))
