import numpy as np
import pytest
import zarr

from soilct import open_volume
from soilct.cli import main
from tests.io.scans import cut, scan, snapshot, write, write_slices

SCAN = scan((70, 20, 30), "int16")


def convert(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["convert", *map(str, arguments)])
    return stop.value.code


def test_values_type_and_voxel_size_are_kept(tmp_path):
    from ome_zarr_models.v05 import Image

    raw, out = write(tmp_path / "core.raw", SCAN.astype(">i2").tobytes()), tmp_path / "core.ome.zarr"
    assert convert(raw, out, "--shape", "70,20,30", "--dtype", "int16be", "--voxel-size", "32×32×64 µm") == 0
    stored = zarr.open_array(out / "0", mode="r")
    assert stored.dtype == np.int16 and np.array_equal(stored[:], SCAN)
    assert open_volume(out).voxel_size == (64, 32, 32)
    Image.from_zarr(zarr.open_group(out, mode="r"))


def test_a_sampled_series_stays_one(tmp_path, capsys):
    assert convert(write_slices(tmp_path / "in", SCAN[:3], numbers=[0, 50, 100]), tmp_path / "a.zarr") == 0
    assert "sampled series" in capsys.readouterr().err
    volume = open_volume(tmp_path / "a.zarr")
    assert (volume.step, volume.voxel_size) == (50, None)


def test_repeating_repairs_and_another_scan_needs_overwrite(tmp_path):
    first, second = write_slices(tmp_path / "a", SCAN), write_slices(tmp_path / "b", SCAN[:5])
    assert convert(first, out := tmp_path / "core.ome.zarr") == 0
    cut(out / "0/c/1/0/0", 0.5)
    assert convert(first, out) == 0 and convert(second, out) == 2
    assert np.array_equal(open_volume(out), SCAN)
    assert convert(second, out, "--overwrite") == 0 and np.array_equal(open_volume(out), SCAN[:5])


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("in/a.zarr", "inside the input"),
        ("link/a.zarr", "inside the input"),
        (".", "holds the input"),
        ("mine.zarr", "not empty"),
        ("a.tif", "soilct export"),
    ],
)
def test_a_wrong_output_is_refused_and_nothing_is_touched(out, message, tmp_path, capsys):
    (tmp_path / "link").symlink_to(write_slices(tmp_path / "in", SCAN[:2]))
    zarr.save(tmp_path / "mine.zarr", SCAN)
    before = snapshot(tmp_path)
    assert convert(tmp_path / "in", tmp_path / out, "--overwrite") == 2
    assert message in capsys.readouterr().err and snapshot(tmp_path) == before


def test_a_damaged_scan_is_refused_before_anything_is_written(tmp_path, capsys):
    cut(write_slices(tmp_path / "in", SCAN) / "s60.tif", 0.5)
    assert convert(tmp_path / "in", tmp_path / "a.zarr") == 2
    assert "s60.tif is truncated" in capsys.readouterr().err and not (tmp_path / "a.zarr").exists()
