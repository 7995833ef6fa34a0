"""Awkward scans through a whole run, against the clean 16-bit stack."""

import json

import numpy as np
import pytest
import tifffile

import soilct
from soilct.labels import OUTSIDE, PORE
from tests.io.scans import scan, write_slices

TEXTURE = scan((6, 96, 96), "float64")
PORES = np.quantile(TEXTURE, 0.2) > TEXTURE
NOISE = np.random.default_rng(1).normal(0, 900, PORES.shape)


def imaged(pores):
    return (np.where(pores, 12_000, 30_000) + NOISE[: len(pores), : pores.shape[1], : pores.shape[2]]).astype(
        "u2"
    )


CLEAN = imaged(PORES)


def run(source, out, **options):
    soilct.run(source, out, **{"device": "cpu", "no_measures": True} | options)
    return soilct.open_volume(out / "phases.ome.zarr")[:], json.loads((out / "summary.json").read_text())


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    labels, summary = run(CLEAN, tmp_path_factory.mktemp("clean"))
    assert summary["porosity"] == pytest.approx(0.2, abs=0.03) and summary["voxel_size_um"] is None
    return labels


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((CLEAN.astype(int) - 25_000).astype("int16"), {}),
        ((CLEAN * (0.09 / 65_535) - 0.01).astype("float32"), {}),
        (CLEAN, {"byteorder": ">"}),
        (np.stack([CLEAN] * 3, axis=-1), {"photometric": "rgb"}),
    ],
    ids=["negative int16", "small floats", "big-endian", "RGB"],
)
def test_the_type_does_not_change_the_labels(data, options, clean, tmp_path):
    tifffile.imwrite(tmp_path / "core.tif", data, **options)
    assert (run(tmp_path / "core.tif", tmp_path / "out")[0] == clean).mean() > 0.999


def test_nan_is_label_0_and_counted(clean, tmp_path):
    data = CLEAN.astype("float32")
    data[2, 40:45, 40:48] = np.nan
    labels, summary = run(data, tmp_path)
    assert np.array_equal(labels == OUTSIDE, np.isnan(data)) and summary["voxels"]["not_finite"] == 40
    assert (labels == clean).mean() > 0.98


def test_a_blank_slice_is_flagged_and_a_solid_one_has_few_pores(tmp_path):
    pores = PORES.copy()
    pores[4] = False
    data = imaged(pores)
    data[1] = 0
    labels, summary = run(write_slices(tmp_path / "in", data), tmp_path / "out")
    assert (labels[1] == OUTSIDE).all() and summary["blank_slices"] == [1]
    assert (labels[4] == PORE).mean() < 0.03 and (labels[4] != OUTSIDE).all()


def test_a_volume_with_no_pores_has_null_measures(tmp_path):
    _, summary = run(imaged(np.zeros_like(PORES)), tmp_path, no_measures=False)
    assert summary["porosity"] < 0.001 and summary["pores"]["critical_diameter"] is None


def test_a_comb_histogram_with_clipped_grains(clean, tmp_path):
    data = (CLEAN // 1100 * 6).astype("uint8")
    data[:, 10:22, 10:22] = 255
    labels, _ = run(data, tmp_path)
    assert (labels[:, 12:20, 12:20] != PORE).all()
    assert ((labels == PORE) == (clean == PORE))[:, 26:].mean() > 0.98


@pytest.mark.parametrize("shape", [(1, 96, 96), (3, 96, 96), (1, 40, 50)], ids=str)
def test_few_and_small_slices(shape, tmp_path):
    pores = PORES[tuple(map(slice, shape))]
    labels, _ = run(write_slices(tmp_path / "in", imaged(pores)), tmp_path / "out")
    assert labels.shape == shape and ((labels == PORE) == pores).mean() > 0.93


def test_thick_slices_reach_the_export(tmp_path):
    from soilct.commands.export import export

    _, summary = run(CLEAN, tmp_path / "run", voxel_size="32×32×64 µm")
    export(tmp_path / "run", tmp_path / "labels.tif", quiet=True)
    assert (summary["voxel_size_um"], summary["voxel_size_source"]) == ([64, 32, 32], "--voxel-size")
    assert soilct.open_volume(tmp_path / "labels.tif").voxel_size == (64, 32, 32)


def test_a_solid_slice_among_porous_ones_has_under_one_percent_of_pores(tmp_path):
    pores = PORES.copy()
    pores[4] = False
    data = imaged(pores)
    data[1] = 0
    assert (run(data, tmp_path)[0][4] == PORE).mean() < 0.01
