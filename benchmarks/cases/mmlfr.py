"""MMLFR on the CPU, beside the paper's figures, its literal form and PySDKit."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

import soilct
from benchmarks.harness import NOT_MEASURED, PAPER_FIGURES, Figure, Table, check, ratio, timed
from benchmarks.reference import vmd as literal
from benchmarks.samples import relative_error, slices
from soilct_kernels import threads, vmd

# The paper's seconds and megabytes, by the side of the image.
CLAIMS = {each["side"]: (each["seconds"], each["megabytes"]) for each in PAPER_FIGURES["mmlfr"]}
# The tiles of one 1700² slice.
TILES = 36
ITERATIONS = vmd.PAPER.iterations


def peak(work: Callable[[], object]) -> Figure:
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Figure(most / 1e6, "MB")


def scaled(work: Callable[[int], object], side: int, quick: bool) -> Figure:
    """Time all iterations of `work`, from runs of 1 and of as many as fit a few seconds."""
    count = min(max(round((1e6 if quick else 1e7) / side**2), 2 if quick else 3), ITERATIONS)
    one, some = (timed(partial(work, n), 1, warm=False).value for n in (1, count))
    return Figure(one + (some - one) * (ITERATIONS - 1) / (count - 1), "s")


def each(images: np.ndarray, preset: str | None, repeats: int) -> Figure:
    seconds = timed(lambda: soilct.mmlfr(images, preset), repeats)
    return Figure(seconds.value / len(images), "s", spread=seconds.spread / len(images))


def pysdkit(image: np.ndarray, quick: bool) -> Figure | str:
    if not find_spec("pysdkit"):
        return NOT_MEASURED
    from pysdkit import VMD2D

    options = {"K": 5, "alpha": 5000, "tau": 0.25, "DC": True, "init": "random", "tol": 1e-30}
    return scaled(lambda n: VMD2D(max_iter=n + 1, **options).fit_transform(image), len(image), quick)


def run(quick: bool) -> list[Table]:
    scaling = (
        "Where the literal form or PySDKit would take long, a few iterations are timed and scaled to 99."
    )
    claims = Table(
        "MMLFR: the paper's figures, its literal form and ours",
        "The paper's two times are one program on two image sizes, on its authors' machine. The literal form "
        "is complex float64 NumPy, on one thread. Ours is `soilct.mmlfr(preset='paper')`, per image in "
        f"a batch of {TILES} at 283². Memory is the traced peak for one image. {scaling} PySDKit 0.5.0 "
        "discards imaginary parts, so its result is not compared.",
    )
    sizes = Table(
        "MMLFR against image size",
        f"One whole image, by the literal form and by `soilct.mmlfr` with each preset. {scaling}",
        plot=("side", ["literal", "paper preset", "default"]),
    )
    memory = Table(
        "MMLFR's memory against image size",
        "The traced peak of the same calls.",
        plot=("side", ["literal", "paper preset", "default"]),
    )
    repeats = 2 if quick else 5
    for side in (128, 283, 512) if quick else (128, 283, 512, 1024, 1700, 3000):
        image = slices(1, side)[0].astype(np.float32)
        reference = partial(literal.mmlfr, image, vmd.PAPER.modes, vmd.PAPER.alpha, vmd.PAPER.tau)
        theirs, their_peak = scaled(reference, side, quick), peak(partial(reference, 2))
        error = relative_error(soilct.mmlfr(image, "paper", iterations=2), reference(2))
        check(error < 1e-4, "MMLFR equals the literal form")
        presets = {"paper preset": "paper", "default": None}
        times = {name: each(image[None], preset, repeats) for name, preset in presets.items()}
        peaks = {name: peak(partial(soilct.mmlfr, image, preset)) for name, preset in presets.items()}
        sizes.rows.append({"side": side, "literal": theirs} | times)
        memory.rows.append({"side": side, "literal": their_peak} | peaks)
        if side in CLAIMS:
            images = slices(TILES if side == 283 else 1, side).astype(np.float32)
            check((soilct.vmd2d(images[:2], tol=vmd.PAPER.tol).iterations == ITERATIONS).all(), "all iterate")
            ours = each(images, "paper", repeats)
            with threads.limit(1):
                alone = each(images[:8], "paper", repeats)
            claims.rows.append(
                {
                    "image": f"{side}²",
                    "paper": "{} s, {} MB".format(*CLAIMS[side]),
                    "literal": theirs,
                    "PySDKit": pysdkit(image, quick),
                    "ours": ours,
                    "speed-up": ratio(
                        theirs, ours, 1000, "The paper's MMLFR is at least 1,000× as fast as its literal form"
                    ),
                    "on one thread": ratio(theirs, alone),
                    "literal memory": their_peak,
                    "our memory": peaks["paper preset"],
                    "memory saved": ratio(their_peak, peaks["paper preset"], 4),
                }
            )
    return [claims, sizes, memory, batches(quick)]


def batches(quick: bool) -> Table:
    table = Table(
        "MMLFR against batch size",
        "`soilct.mmlfr` on batches of 283² images: time per image, and the traced peak less the result.",
        plot=("images", ["paper preset", "default"]),
    )
    for count in (1, 4, 16) if quick else (1, 2, 4, 16, 64, 256):
        images = slices(count, 283)
        used = peak(partial(soilct.mmlfr, images, "paper")).value - 4e-6 * images.size
        times = {"paper preset": each(images, "paper", 3), "default": each(images, None, 3)}
        table.rows.append({"images": count} | times | {"working memory": Figure(used, "MB")})
    return table
