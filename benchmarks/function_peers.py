"""`python -m benchmarks.function_peers drainage|tortuosity LABELS.tif OUT.json [DIAMETER...]`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import tifffile


def drainage(pores: np.ndarray, diameters: list[float]) -> list[float]:
    import porespy

    inlets, radii = np.zeros_like(pores), np.divide(diameters, 2)
    inlets[0] = True
    sizes = porespy.filters.porosimetry(pores, inlets=inlets, sizes=radii[::-1].tolist())
    return [float(np.mean(sizes >= radius)) for radius in radii]


def tortuosity(pores: np.ndarray, _: list[float]) -> float:
    import taufactor

    solver = taufactor.Solver(pores.astype(np.uint8), device="cpu")
    solver.solve(verbose=False)
    return float(np.ravel(solver.tau)[0])


if __name__ == "__main__":
    name, source, out, *numbers = sys.argv[1:]
    work, pores = {"drainage": drainage, "tortuosity": tortuosity}[name], tifffile.imread(source) == 1
    work(pores[:24, :24, :24].copy(), [2, 4])  # Importing and compiling are not counted.
    start = time.perf_counter()
    value = work(pores, list(map(float, numbers)))
    Path(out).write_text(json.dumps({"value": value, "seconds": time.perf_counter() - start}))
