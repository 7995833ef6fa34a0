import json
import tracemalloc

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import soilct
from soilct import open_volume
from soilct.cli import main
from soilct.io import imagej
from soilct.jobs.folder import FORMAT
from soilct.labels import PHASES, SUBREGIONS
from soilct.phantom.core import Phantom
from soilct_kernels import threads
from tests.io.scans import scan, snapshot, write
from tests.io.test_store import written

LABELS = {"phases": scan((9, 20, 30), "uint8") // 52, "dual": scan((9, 20, 30), "uint8", 1) // 29}


def make_run(folder, size=(64, 32, 32), status="finished", depth=9):
    for name, legend in (("phases", PHASES), ("dual", SUBREGIONS)):
        written(folder / f"{name}.ome.zarr", LABELS[name][:depth], voxel_size=size, legend=legend)
    write(folder / "run.json", json.dumps({"format": FORMAT, "command": "run", "status": status}))
    return folder


def export(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["export", *map(str, arguments)])
    return stop.value.code


def test_a_run_becomes_calibrated_stacks_and_meshes(tmp_path):
    assert export(make_run(tmp_path / "run"), out := tmp_path / "out") == 0
    names = {"phases.tif", "dual.tif", "pore.ply", "organic.ply", "csocr_near.ply", "csocr_away.ply"}
    assert {path.name for path in out.iterdir()} == names
    for name, labels in LABELS.items():
        with tifffile.TiffFile(out / f"{name}.tif") as file:
            described, page = file.imagej_metadata, file.pages[0]
            assert file.series[0].axes == "ZYX" and np.array_equal(file.asarray(), labels)
            assert (described["slices"], described["spacing"], described["unit"]) == (9, 64, "um")
            assert tuple(page.colormap[:, 3] >> 8) == (PHASES if name == "phases" else SUBREGIONS)[3][1]
            assert page.resolution == (1 / 32, 1 / 32) and len(file.pages) == 9


@pytest.mark.parametrize("depth", [1, 3, 9])
@pytest.mark.parametrize(
    "size", [None, (64, 32, 32), (1, 1, 1), (7, 11.09417, 2.23145051), (25_400 / 300,) * 3]
)
def test_labels_and_voxel_size_come_back(size, depth, tmp_path):
    assert export(make_run(tmp_path / "run", size, depth=depth), tmp_path / "labels.tif") == 0
    volume = open_volume(tmp_path / "labels.tif")
    assert np.array_equal(volume[:], LABELS["phases"][:depth])
    assert volume.voxel_size == (size and pytest.approx(size, rel=1e-8))


@pytest.mark.parametrize(
    ("asked", "name", "store", "values"),
    [
        ("Pore", "pore", "phases", [1]),
        ("4", "dense", "phases", [4]),
        ("csocr", "csocr", "dual", [3, 8]),
        ("csocr-away", "csocr_away", "dual", [8]),
        ("solid", "solid", "dual", [2, 4, 6]),
    ],
)
def test_one_class_is_a_mask(asked, name, store, values, tmp_path):
    assert export(make_run(tmp_path / "run"), tmp_path / "out", "--class", asked, "--no-meshes") == 0
    (path,) = set((tmp_path / "out").iterdir()) - {tmp_path / "out/soil.tif"}
    assert path.name == f"{name}.tif"
    assert np.array_equal(tifffile.imread(path), 255 * np.isin(LABELS[store], values))


@pytest.mark.parametrize(
    ("dtype", "stored"), [("uint16", "uint16"), ("int8", "int16"), ("int16", "int16"), ("float64", "float32")]
)
def test_any_volume_becomes_a_stack(dtype, stored, tmp_path):
    written(tmp_path / "grey.zarr", data := scan(dtype=dtype), voxel_size=(2, 2, 2), step=50)
    assert export(tmp_path / "grey.zarr", tmp_path / "grey.tif") == 0
    volume = open_volume(tmp_path / "grey.tif")
    assert volume.dtype == stored and np.array_equal(volume[:], data.astype(stored))
    assert volume.voxel_size == (100, 2, 2)


def test_a_stack_past_four_gigabytes_has_one_page_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(imagej, "LISTED_BYTES", 1000)
    assert export(make_run(tmp_path / "run"), tmp_path / "big.tif") == 0
    with tifffile.TiffFile(tmp_path / "big.tif") as file:
        assert (len(file.pages), file.is_bigtiff, file.imagej_metadata["images"]) == (1, False, 9)
        assert np.array_equal(file.asarray(), LABELS["phases"])
    assert np.array_equal(open_volume(tmp_path / "big.tif"), LABELS["phases"])


def test_memory_does_not_grow_with_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(imagej, "_PIECE_BYTES", 1)
    volume = open_volume(np.broadcast_to(np.uint8(1), (400, 200, 200)))
    tracemalloc.start()
    with threads.limit(2):
        imagej.write_stack(tmp_path / "deep.tif", volume)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * volume.slice_bytes


def test_only_earlier_exports_are_replaced_and_only_if_asked(tmp_path):
    run, out = make_run(tmp_path / "run"), tmp_path / "out"
    assert export(run, out, "--class", "pore") == export(run, out, "--class", "organic") == 0
    assert {path.name for path in out.iterdir()} == {
        "pore.tif",
        "pore.ply",
        "organic.tif",
        "organic.ply",
        "soil.tif",
    }
    assert export(run, out, "--class", "pore") == 2
    assert export(run, out, "--class", "pore", "--overwrite") == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "run/out"], "inside the input"),
        (["run", "mine"], "scan.tif, or it has been changed"),
        (["run", "mine/scan.tif"], "soilct did not write"),
        (["run", "mine/scan.tif/out"], "Cannot write"),
        (["run", "out", "--class", "worms"], "Choose from pore, organic"),
        (["run", "out", "--mesh-step", "3"], "power of two"),
        (["run", "a.tif", "--class", "pore", "--class", "dense"], "give a folder"),
        (["stopped", "out"], "not finished"),
        (["damaged", "out"], "dual.ome.zarr/0/c/1/0/0 is missing"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_touched(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "run"), make_run(tmp_path / "stopped", status="stopped"), (tmp_path / "mine").mkdir()
    (make_run(tmp_path / "damaged") / "dual.ome.zarr/0/c/1/0/0").unlink()
    tifffile.imwrite("mine/scan.tif", scan())
    before = snapshot(tmp_path)
    assert export(*arguments, "--overwrite") == 2
    assert message in capsys.readouterr().err and snapshot(tmp_path) == before


def test_the_corrected_scan_and_the_maps_are_images(tmp_path, capsys):
    image = Phantom((12, 96, 96), seed=1, cupping=0.25, core=False).read(0, 12)[0]
    tifffile.imwrite(tmp_path / "scan.tif", image, photometric="minisblack")
    summary = soilct.run(tmp_path / "scan.tif", tmp_path / "run", voxel_size="60,30,30um", device="cpu")
    assert export(tmp_path / "run", tmp_path / "out", "--grey", "--map=diameter", "--map=Distance") == 0
    grey, diameter, distance = (
        soilct.open_volume(tmp_path / f"out/{name}.tif") for name in ("grey", "diameter", "distance")
    )
    assert len(list((tmp_path / "out").iterdir())) == 3 and grey.voxel_size == diameter.voxel_size == (
        60,
        30,
        30,
    )
    phases = soilct.open_volume(tmp_path / "run/phases.ome.zarr")[:]
    assert np.median(grey[:][phases == 3]) == pytest.approx(1, abs=0.06)
    assert diameter[:][phases == 1].mean() == pytest.approx(summary["pores"]["mean_diameter"], rel=1e-4)
    assert np.allclose(distance[:], ndimage.distance_transform_edt(phases != 1, (60, 30, 30)))
    assert export(tmp_path / "scan.tif", tmp_path / "alone.tif", "--grey") == 0
    assert np.array_equal(tifffile.imread(tmp_path / "alone.tif"), grey[:])
    tifffile.imwrite(tmp_path / "scan.tif", image[::-1], photometric="minisblack")
    assert export(tmp_path / "run", tmp_path / "again.tif", "--grey") == 2
    assert "has changed" in capsys.readouterr().err
