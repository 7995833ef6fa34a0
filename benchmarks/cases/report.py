"""What the report adds to a run, and the speed of meshes."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import soilct
from benchmarks.harness import SOILCT, Figure, Table, check, process, ratio, timed
from soilct.io import previews as archive
from soilct.io import run_folder
from soilct.io.store import Store, slab_depth
from soilct.phantom.core import GREYS, Phantom
from soilct.report.meshes import write_meshes
from soilct.stages.previews import slabs as previews

CORES = [(300, 676, 676), (6450, 1700, 1700), (6450, 3000, 3000)]


def enlarge(run: Path, out: Path, shape: tuple[int, int, int], slab: list[np.ndarray]) -> float:
    """Make `out` a copy of a small run with the previews and rows of a core of `shape`.

    Its slices all repeat the images in `slab`: grey values, phases and dual labels. Returns the seconds
    that cutting and joining the previews took.
    """
    shutil.copytree(run, out, ignore=shutil.ignore_patterns("*.zarr", ".soilct"))
    depth, height, width = shape
    images = [np.pad(a, ((0, height), (0, width)), "symmetric")[:height, :width].copy() for a in slab]
    size, start = slab_depth(shape), time.perf_counter()
    records = (
        previews.slab_previews(
            *(np.broadcast_to(a, (min(size, depth - z), height, width)) for a in images),
            z,
            shape,
            *GREYS["uint16"],
        )
        for z in range(0, depth, size)
    )
    large, small = previews.gather(records, shape), archive.Previews.load(run / run_folder.PREVIEWS)
    seconds = time.perf_counter() - start
    kept = json.dumps([small.index["tile"], small.index["closeups"]])
    tile = {name: blob for name, blob in small.blobs.items() if f'"{name}"' in kept}
    large = archive.Previews(small.index | large.index, tile | large.blobs)
    previews.fit_budget(large)
    large.save(out / run_folder.PREVIEWS)

    header, *rows = (run / "slices.csv").read_text().splitlines()
    rows = [f"{z},{32 * z},{rows[z % len(rows)].split(',', 2)[2]}" for z in range(depth)]
    (out / "slices.csv").write_text("\n".join([header, *rows]))
    state = json.loads((run / "run.json").read_text())
    state["input"]["shape"] = shape
    (out / "run.json").write_text(json.dumps(state))
    return seconds


def _page(run: Path, slab: list[np.ndarray], quick: bool) -> Table:
    table = Table(
        "The report",
        "A small run is given the previews and per-slice rows of a large core, whose slices repeat a noisy "
        "phantom's. Previews are cut from the slabs on one thread. "
        "The page is `soilct report`, start-up included.",
    )
    for shape in CORES[::2] if quick else CORES:
        out = run.with_name("x".join(map(str, shape)))
        cutting = enlarge(run, out, shape, slab)
        seconds, memory = process([*SOILCT, "report", out])
        page = (out / "report.html").read_text(encoding="utf-8")
        check(page.count('<figure class="chart">') >= 9, "the page has its charts")
        check(page.count('id="blob-frame') >= 2 * 12, "the slider has a dozen slices")
        table.rows.append(
            {
                "volume": "×".join(map(str, shape)),
                "previews": Figure(cutting, "s"),
                "page": seconds,
                "peak memory": memory,
                "size": Figure((out / "report.html").stat().st_size / 1e6, "MB", target=15),
            }
        )
    return table


def _meshes(run: Path) -> Table:
    from skimage.measure import marching_cubes

    store = Store(run / "phases.ome.zarr")
    pores = np.pad(store.read(0, store.shape[0]) == 1, 1)
    faces = sum(np.count_nonzero(np.diff(pores, axis=axis)) for axis in range(3))
    check(write_meshes(run, run, ["pore"], 1)[0].faces == faces, "the mesh has every face of the pores")
    ours = timed(lambda: write_meshes(run, run, ["pore"], 1), 3)
    theirs = timed(lambda: marching_cubes(pores, 0.5), 3)
    row = {"volume": "×".join(map(str, store.shape)), "soilct": ours, "scikit-image": theirs}
    return Table(
        "Meshes",
        "Voxel faces of a phantom's pores from the store to a PLY file, beside marching cubes in memory.",
        [row | {"speed-up": ratio(theirs, ours, target=2)}],
    )


def run(quick: bool) -> list[Table]:
    shape = (64, 256, 256) if quick else (256, 384, 384)
    image, _ = Phantom(shape, core=False, noise=0.2).read(0, shape[0])
    with tempfile.TemporaryDirectory() as folder:
        out, z = Path(folder) / "run", shape[0] // 2
        soilct.run(image, out, method="kmeans", voxel_size="32um", no_measures=True)
        labels = [Store(out / f"{name}.ome.zarr").read(z, z + 1)[0] for name in ("phases", "dual")]
        return [_page(out, [image[z], *labels], quick), _meshes(out)]
