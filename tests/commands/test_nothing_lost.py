"""No command loses what a user has: results, inputs, edits, or a run after a crash."""

import os
from pathlib import Path

import numpy as np
import pytest
import zarr

import soilct
from benchmarks.scans import results
from soilct.commands import export
from soilct.io import imagej
from soilct.phantom.core import Phantom
from tests.commands.runs import QUICK, command, labels, stamps, state


@pytest.mark.parametrize("change", [{"air": 140_000}, {"core": np.zeros((48, 56))}, "blank", "binary"])
def test_a_refused_run_changes_nothing(change, phantom, copy, tmp_path):
    scans = {"blank": 0 * phantom[0], "binary": phantom[1] == 1}
    source, options = (scans[change], {}) if isinstance(change, str) else (phantom[0], change)
    before = stamps(copy)
    # A doubtful scan leaves its picture in a new folder.
    for out in [copy] if change == "binary" else [copy, tmp_path / "new"]:
        with pytest.raises(soilct.InputError):
            soilct.run(source, out, **QUICK, **options, overwrite=True)
    assert stamps(copy) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize("moved", [False, True])
def test_an_export_never_replaces_the_runs_input(moved, phantom, tmp_path):
    (folder := tmp_path / "study").mkdir()
    imagej.write_stack(folder / "phases.tif", soilct.open_volume(phantom[0][:4]))
    soilct.run(folder / "phases.tif", folder / "run", **QUICK)
    folder = folder.rename(tmp_path / "moved") if moved else folder
    before = stamps(folder)
    for source in (folder / "run", folder / "run/dual.ome.zarr"):
        with pytest.raises(soilct.InputError, match="an input of"):
            export.export(source, folder / "phases.tif", overwrite=True)
    assert stamps(folder) == before


@pytest.mark.parametrize("where", [np.s_[70:75, 5:20], np.s_[:70]], ids=["painted", "a slab erased"])
def test_edited_labels_are_kept_and_can_be_measured(where, scan, classical, copy, tmp_path):
    zarr.open_array(copy / "phases.ome.zarr/0")[where] = int(isinstance(where, tuple))
    edited = zarr.open_array(copy / "phases.ome.zarr/0")[:]
    (copy / "dual.ome.zarr/0/c/2/0/0").unlink()
    assert "soilct measure" in soilct.run(scan, copy, **QUICK)["warnings"][-1]
    for change in ({"pfcm_alpha": 0.3}, {"no_measures": False}):
        with pytest.raises(soilct.InputError, match="has been edited"):
            soilct.run(scan, copy, **QUICK | change)
    assert np.array_equal(labels(copy), edited) and state(copy)["status"] == "finished"
    assert np.array_equal(labels(copy, "dual"), labels(classical, "dual"))
    measured = soilct.measure(copy / "phases.ome.zarr", tmp_path / "measured")
    assert measured["porosity"] == pytest.approx((edited == 1).sum() / (edited > 0).sum())
    soilct.run(scan, copy, **QUICK, overwrite=True)
    assert results(copy) == results(classical)


def test_a_lost_slab_is_not_taken_for_an_erased_one(scan, copy):
    zarr.open_array(copy / "phases.ome.zarr/0")[70:75, 5:20] = 1
    (shard := copy / "phases.ome.zarr/0/c/0/0/0").unlink()
    with pytest.raises(soilct.InputError, match="lacks slices 0 to 63"):
        soilct.run(scan, copy, **QUICK)
    assert not shard.exists()


def test_data_reach_the_disk_before_their_names_and_records(phantom, tmp_path, monkeypatch):
    synced, unsynced, replace, fsync = set(), [], os.replace, os.fsync

    def sync(descriptor):
        synced.add(node := os.fstat(descriptor).st_ino)
        unsynced[:] = [folder for folder in unsynced if folder != node]
        fsync(descriptor)

    def rename(source, target):
        assert not unsynced
        synced.remove(os.stat(source).st_ino)
        replace(source, target)
        unsynced.append(Path(target).parent.stat().st_ino)

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(os, "replace", rename)
    soilct.run(phantom[0][:4], tmp_path, **QUICK)
    assert not unsynced and state(tmp_path)["status"] == "finished"


def test_a_run_that_has_lost_its_state_recovers(scan, classical, copy):
    shards = stamps(copy / "phases.ome.zarr")
    os.truncate(copy / "run.json", 0)
    with pytest.raises(soilct.InputError, match="repeat its command"):
        soilct.open_volume(copy / "phases.ome.zarr")
    soilct.run(scan, copy, **QUICK)
    assert stamps(copy / "phases.ome.zarr") == shards and state(copy)["status"] == "finished"
    for path in (copy / "run.json", copy / ".soilct/spare.json"):
        os.truncate(path, 0)
    with pytest.raises(soilct.InputError, match="run.json is damaged.*--overwrite"):
        soilct.run(scan, copy, **QUICK)
    soilct.run(scan, copy, **QUICK, overwrite=True)
    assert results(copy) == results(classical)


@pytest.mark.parametrize("name", ["slices.csv", "report.html", "previews.npz", "summary.json"])
def test_a_file_cut_in_half_is_made_again(name, scan, copy):
    size = (copy / name).stat().st_size
    os.truncate(copy / name, size // 2)
    soilct.run(scan, copy, **QUICK)
    assert (copy / name).stat().st_size == pytest.approx(size, rel=0.01)
    assert (copy / f".soilct/changed-{name}").stat().st_size == size // 2


@pytest.mark.parametrize("missing", [["dual.tif", "pore.ply"], ["csocr_away.ply"]])
def test_an_interrupted_export_can_be_repeated(missing, classical, tmp_path):
    export.export(classical, tmp_path, quiet=True)
    whole, kept = (
        {path.name: path.read_bytes() for path in tmp_path.iterdir()},
        stamps(tmp_path)["phases.tif"],
    )
    for name in missing:
        (tmp_path / name).unlink()
    export.export(classical, tmp_path, quiet=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == whole
    assert stamps(tmp_path)["phases.tif"] == kept


def test_an_exported_class_measures_as_in_its_run(tmp_path):
    summary = soilct.run(Phantom((4, 128, 128), 5).read(0, 4)[0], tmp_path / "run", **QUICK)
    for name, out in (("pore", "stacks"), ("csocr", "stacks"), ("pore", "é 1.tif")):
        export.export(tmp_path / "run", tmp_path / out, classes=[name], quiet=True)
    assert np.array_equal(
        soilct.open_volume(tmp_path / "stacks/soil.tif")[:] > 0, labels(tmp_path / "run") > 0
    )
    for index, mask in enumerate(("stacks/pore.tif", "é 1.tif")):
        assert soilct.measure(tmp_path / mask, tmp_path / str(index))["porosity"] == summary["porosity"]
    (tmp_path / "stacks/soil.tif").unlink()
    with pytest.raises(soilct.InputError, match="soil.tif, which is not beside it"):
        soilct.measure(tmp_path / "stacks/pore.tif", tmp_path / "2")
    assert (
        soilct.measure(tmp_path / "stacks/pore.tif", tmp_path / "2", core="none")["porosity"]
        < summary["porosity"]
    )


def test_a_loop_of_links_is_named_and_litter_is_passed_over(phantom, scan, classical, tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    for arguments in (
        ("run", scan, loop),
        ("export", classical, loop / "a.tif"),
        ("report", loop),
        ("prepare", scan, loop),
    ):
        refused = command(*arguments)
        assert refused.returncode == 2 and "symbolic links" in refused.stderr
    (out := tmp_path / "out").mkdir()
    for name in (".DS_Store", "Thumbs.db", "desktop.ini"):
        (out / name).touch()
    soilct.run(phantom[0][:4], out, **QUICK)
    assert (out / "Thumbs.db").exists()


def test_info_fails_when_a_run_would(scan):
    found = command("info", scan, "--max-memory", "200MB")
    assert found.returncode == 2 and "shape" in found.stdout and "need at least" in found.stderr


def test_internal_paths_are_short(scan, tmp_path, monkeypatch):
    lengths, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: lengths.append(len(str(old))) or replace(old, new))
    soilct.run(scan, tmp_path, **QUICK | {"no_measures": False})
    assert max(lengths) - len(str(tmp_path)) < 85
