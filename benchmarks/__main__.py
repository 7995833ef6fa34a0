"""Runs the cases, compares them with the stored results, and writes the report: `python -m benchmarks`."""

import argparse
import pkgutil
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks import cases, page, results
from benchmarks.harness import ROOT, Skipped
from soilct import device, process

CASES = sorted((module.name for module in pkgutil.iter_modules(cases.__path__)), key=page.place)
_REJECTED = ROOT / "build" / "regressions"


def _measure(name: str, quick: bool) -> results.Result:
    process.choose_caches()
    start = time.perf_counter()
    tables = import_module(f"benchmarks.cases.{name}").run(quick)
    return results.Result(name, results.machine(), round(time.perf_counter() - start, 1), tables)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--quick", action="store_true", help="small inputs; the report goes to build/bench")
    parser.add_argument("--gpu", action="store_true", help="only the GPU cases")
    parser.add_argument("--report", action="store_true", help="measure nothing; only write the report again")
    parser.add_argument("--accept", action="store_true", help="store results even where they have got worse")
    parser.add_argument("--out", type=Path, help="put results and report here, and leave the stored ones")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}")
    stored = ROOT / "bench_data" / ("quick" if options.quick else "results")
    folder = options.out or stored
    names = options.cases or [name for name in CASES if name.startswith("gpu_") or not options.gpu]
    failed, regressions = [], []
    for name in [] if options.report else names:
        earlier = results.load(stored / f"{name}.json")
        if name.startswith("gpu_") and earlier and device.why_no_gpu():
            print(f"{name}: no GPU here, so the stored result stands", flush=True)
            continue
        try:
            # A process for each, so that no case inherits another's memory or warm caches.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                result = pool.submit(_measure, name, options.quick).result()
        except Skipped as reason:
            print(f"{name}: skipped, as it {reason}", flush=True)
            continue
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        worse = [] if options.accept else results.regressions(earlier, result)
        results.save(result, (options.out or (_REJECTED if worse else stored)) / f"{name}.json")
        regressions += worse
        print(f"{name}: {result.seconds} s", *map(page.markdown, result.tables), sep="\n\n", flush=True)
    target = options.out or ROOT / ("build/bench" if options.quick else "docs")
    found = filter(None, (results.load(folder / f"{name}.json") for name in CASES))
    details = stored.parent if target.name == "docs" else target
    print(f"\nreport: {page.write(list(found), target, details)}")
    print(*(f"REGRESSION {line}" for line in regressions), *(f"FAILED {name}" for name in failed), sep="\n")
    if regressions and not options.out:
        print(f"The worse results are in {_REJECTED}. Run their cases with --accept to store them.")
    return bool(failed or regressions)


if __name__ == "__main__":
    # Under its own name, so that the processes of the cases can import it.
    sys.exit(import_module("benchmarks.__main__").main())
