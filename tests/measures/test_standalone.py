"""`soilct measure` on label volumes as users have them."""

import json
import tracemalloc

import numpy as np
import pytest
import tifffile

import soilct
from benchmarks.reference.measures import blobs, cluster_sizes
from soilct.cli import main
from soilct.io.store import Store
from soilct.io.volume import Volume
from soilct.jobs.passes import plan
from soilct.jobs.resources import Resources
from soilct.labels import PHASES
from soilct.measures import layout, sizes
from soilct.measures.options import MeasureOptions
from soilct.measures.scratch import ScratchFiles
from soilct.stages.measures import MeasuresPass
from soilct.stages.roi import RoiOptions
from soilct_kernels import threads

PORES = blobs((20, 24, 30), 0.35, 1.5, 0)
PHASE_NUMBERS = np.where(PORES, 1, 3).astype(np.uint8)


@pytest.fixture
def measure(tmp_path):
    return lambda labels, **options: soilct.measure(labels, tmp_path / "out", **options, overwrite=True)


@pytest.fixture
def small_blocks(monkeypatch):
    for name, value in (("_BLOCK_VOXELS", 1), ("_USUAL_BLOCK", 4)):
        monkeypatch.setattr(layout, name, value)


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["measure", *map(str, arguments)])
    return stop.value.code


def saved(path, labels):
    tifffile.imwrite(path, labels, photometric="minisblack")
    return path


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (PORES, {"zero": "solid"}),
        (PORES.astype(np.uint8), {"zero": " Solid"}),
        (PORES * np.uint8(255), {}),
        (PORES * np.uint8(255), {"phase": 255}),
        (PORES * np.uint16(65535), {}),
        (PORES * np.float32(255), {}),
        (~PORES * np.uint8(255), {"phase": 0}),
        (np.where(PORES, 1, 2).astype(np.int8), {}),
        (np.where(PORES, 70_000, np.arange(30) - 40), {"phase": 70_000}),
    ],
)
def test_every_spelling_of_a_mask_gives_the_same_measures(measure, labels, options):
    found, expected = measure(labels, **options), measure(PHASE_NUMBERS)
    assert found["porosity"] == PORES.mean()
    assert found["fractions"] == {
        "pore": PORES.mean(),
        "organic": None,
        "matrix": (~PORES).mean(),
        "dense": None,
    }
    for key in expected["pores"].keys() - {"by_depth", "by_radius", "sizes"}:
        assert found["pores"][key] == expected["pores"][key]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (PORES, {}, "only 0 and 1.*--zero solid or --zero outside"),
        (PORES * 7, {"phase": 7}, "only 0 and 7"),
        (PORES * 0, {}, "only 0, so"),
        (PORES * 100, {}, "no label 1. It holds 0, 100"),
        (PORES * 255, {"phase": 1}, "no label 1"),
        (PHASE_NUMBERS, {"phase": 300}, "no label 300"),
        (PORES * 0.7, {}, "fractions"),
        (np.where(PORES, 1, np.inf), {}, "fractions"),
        (np.arange(PORES.size).reshape(PORES.shape), {}, "grey scan"),
        (PORES, {"zero": "air"}, "--zero must be"),
        (PORES, {"phase": 0, "zero": "outside"}, "leave out --zero"),
        (PORES, {"phase": "1"}, "whole number"),
        (PHASE_NUMBERS, {"core": PORES[:, :5]}, "--core mask"),
        (PHASE_NUMBERS, {"method": "otsu"}, "no option 'method'"),
        (PHASE_NUMBERS, {"max_memory": "50MB"}, "need at least"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(measure, tmp_path, labels, options, cause):
    with pytest.raises(soilct.InputError, match=cause):
        measure(labels, **options)
    assert not list(tmp_path.iterdir())


def test_a_label_in_one_unsampled_slice_is_seen(measure):
    labels = np.zeros((100, 4, 4), np.uint8)
    labels[:, 0], labels[2, 1] = 1, 3
    assert measure(labels)["porosity"] == 100 / 101


def test_zero_nan_and_a_core_mask_all_leave_soil_out(measure):
    inside = np.hypot(*np.ogrid[-12:12, -15:15]) < 11
    expected = measure(PHASE_NUMBERS * inside)
    assert expected["porosity"] == PORES[:, inside].mean()
    assert measure(np.where(inside, PHASE_NUMBERS, np.nan))["pores"] == expected["pores"]
    assert measure(PHASE_NUMBERS, core=inside)["pores"] == expected["pores"]
    assert measure(PORES, zero="outside")["porosity"] == 1


def test_another_phase(measure):
    labels = np.where(blobs(PORES.shape, 0.1, 1, 1), 2, PHASE_NUMBERS)
    found = measure(labels, phase=2)
    assert found["porosity"] == found["fractions"]["organic"] == (labels == 2).mean()
    assert found["fractions"]["pore"] == (labels == 1).mean()
    assert found["pores"]["clusters"] == len(cluster_sizes(labels == 2))


def test_a_store_brings_its_legend_and_voxel_size(measure, tmp_path):
    legend = {label: PHASES[label] for label in (1, 3)}
    store = Store.create(tmp_path / "in", PORES.shape, np.uint8, slab=32, voxel_size=(4, 2, 2), legend=legend)
    store.write(0, PORES.astype(np.uint8))
    found = measure(store.path)
    assert (found["porosity"], found["fractions"]["organic"]) == (1, None)
    assert found["pores"]["soil_volume"] == 16 * PORES.sum()


def test_a_sampled_series_has_only_profiles(measure, tmp_path):
    (tmp_path / "in").mkdir()
    for z in range(3):
        saved(tmp_path / "in" / f"s{50 * z}.tif", PHASE_NUMBERS[z])
    pores = measure(tmp_path / "in")["pores"]
    assert pores["by_depth"]["shares"]["pore"] == PORES[:3].mean(axis=(1, 2)).tolist()
    assert pores["clusters"] is pores["mean_diameter"] is pores["surface_area"] is None


def test_the_command(tmp_path, capsys):
    source, out = saved(tmp_path / "mask.tif", PORES.astype(np.uint8)), tmp_path / "out"
    assert command(source, out) == 2
    assert "--zero solid" in capsys.readouterr().err
    for _ in range(2):
        assert command(source, out, "--zero", "solid", "--voxel-size", "0.032mm") == 0
        assert f"{PORES.mean():.2%}" in capsys.readouterr().out
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["voxel_size_um"], summary["pores"]["units"]["mean_diameter"]) == ([32] * 3, "um")
    assert summary["pores"]["clusters"] == len(cluster_sizes(PORES))
    assert command(source, out, "--zero", "outside") == 2
    assert "--overwrite" in capsys.readouterr().err


def test_a_stopped_job_redoes_only_what_is_missing_or_damaged(measure, tmp_path, monkeypatch, small_blocks):
    expected, writing, written = soilct.measure(PHASE_NUMBERS, tmp_path / "whole"), ScratchFiles.writing, []
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(sizes.Painting, "read", lambda self, index: 1 / (index < 3))
        measure(PHASE_NUMBERS)
    for name, damage in (
        ("labels-of-slabs.0", lambda data: data[:-9]),
        ("distances-of-5.2", lambda data: b"\xff" + data[1:]),
    ):
        (path,) = (tmp_path / "out").rglob(f"measure-{name}.arrays")
        path.write_bytes(damage(path.read_bytes()))

    def recorded(scratch, index):
        written.append((scratch.prefix.name.split("-")[1], index))
        return writing(scratch, index)

    monkeypatch.setattr(ScratchFiles, "writing", recorded)
    assert measure(PHASE_NUMBERS) == expected
    redone = [each for each in written if each[0] != "critical"]
    assert redone == [("labels", 0), ("distances", 2), ("sizes", 3), ("sizes", 4)]
    assert not list((tmp_path / "out").rglob("*.arrays"))


def test_workers_give_the_same_numbers(measure, tmp_path, small_blocks):
    pytest.importorskip("distributed")
    source = saved(tmp_path / "labels.tif", PHASE_NUMBERS)
    assert measure(source, workers=2, device="cpu") == measure(source, device="cpu")


@pytest.mark.parametrize("sigma", [0, 2])
def test_memory_keeps_to_its_estimate_at_any_depth(measure, monkeypatch, sigma):
    for name, value in (("_BLOCK_VOXELS", 1), ("_CHUNK_VOXELS", 1), ("_USUAL_BLOCK", 8)):
        monkeypatch.setattr(layout, name, value)
    part, peaks = np.where(blobs((16, 400, 500), 0.45, sigma, 0), 1, 3).astype(np.uint8), []
    measure(PHASE_NUMBERS, device="cpu")
    for labels in (part, np.tile(part, (3, 1, 1))):
        tracemalloc.start()
        measure(labels, device="cpu")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    estimate = next(layout.BlockLayout.choices(part.shape, threads.count())).memory(2)
    assert peaks[1] <= 1.3 * peaks[0] and max(peaks) <= 1.5 * estimate, (peaks, estimate)


def test_a_whole_core_fits_a_small_budget():
    def least(depth, threads, budget):
        measuring = MeasuresPass(
            Volume("a core", (depth, 3000, 3000), np.uint8, []), 0, MeasureOptions(), RoiOptions()
        )
        return plan([measuring], Resources("cpu", "", 0, threads, budget, 0, budget, "")).memory

    assert all(least(6450, count, 3 * 10**9) <= 3 * 10**9 for count in (1, 2, 64))
    assert 3 * 10**9 < least(6450, 16, 6 * 10**9) <= 6 * 10**9 < least(6450, 16, 10**11)
    assert least(6450, 1, 0) == least(64, 1, 0) < 1.5 * 10**9
