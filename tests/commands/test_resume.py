"""Kills, stops, full disks and damage lose nothing, and a folder is never mixed up with another run."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

import soilct
from benchmarks.scans import results
from soilct.io.run_folder import check_finished
from soilct.io.store import Store
from soilct.jobs.folder import Folder
from tests.commands.runs import QUICK, QUICK_FLAGS, command, stamps, state, summary

ROOT = Path(__file__).parents[2]


@pytest.fixture
def written(monkeypatch):
    """The slabs written so far, as (store, index)."""
    slabs, write = [], Store.write

    def spy(store, index, block):
        slabs.append((store.path.name.split(".")[0], index))
        return write(store, index, block)

    monkeypatch.setattr(Store, "write", spy)
    return slabs


def test_a_kill_at_any_step_resumes_to_the_same_results(scan, classical, tmp_path):
    subprocess.run([sys.executable, "-m", "tests.commands.killer", scan, tmp_path, "5"], check=True, cwd=ROOT)
    folders = sorted(tmp_path.iterdir())
    assert len(folders) >= 6
    for out in folders:
        if (out / "run.json").exists():
            with pytest.raises(soilct.InputError, match="not finished"):
                check_finished(out)
        soilct.run(scan, out, **QUICK)
        assert results(out) == results(classical)
        assert not [path for path in out.rglob(".*") if path.name != ".soilct"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_run_and_only_unfinished_slabs_are_redone(
    number, scan, classical, tmp_path, written
):
    script = (
        "import os, signal; from soilct.cli import main; from soilct.stages.dual import BothTask;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); compute = BothTask.compute;"
        f"BothTask.compute = lambda task, i, data: (i == 2 and os.kill(os.getpid(), {int(number)})) "
        "or compute(task, i, data); main()"
    )
    arguments = [sys.executable, "-c", script, "run", scan, tmp_path, *QUICK_FLAGS]
    stopped = subprocess.run(
        arguments, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert stopped.returncode == 128 + number and stopped.stderr.endswith(f"stopped by {number.name}\n")
    assert state(tmp_path)["status"] == "stopped"
    soilct.run(scan, tmp_path, **QUICK)
    assert written == [("phases", 2), ("dual", 2)] and results(tmp_path) == results(classical)


@pytest.mark.parametrize("name", ["phases.ome.zarr/0/c/1", "dual-3/2.npz", "summary.json", "report.html"])
def test_a_full_disk_reaches_the_user_and_the_run_resumes(name, scan, classical, tmp_path, monkeypatch):
    def replace(source, target, replace=os.replace):
        if name in str(target):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(soilct.RunError, match="No space left"):
        patch.setattr(os, "replace", replace)
        soilct.run(scan, tmp_path, **QUICK)
    assert state(tmp_path)["status"] == "failed" and "No space left" in state(tmp_path)["error"]
    soilct.run(scan, tmp_path, **QUICK)
    assert results(tmp_path) == results(classical) and "error" not in state(tmp_path)


def test_a_write_that_the_system_cuts_short_exits_1(scan, classical, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    failed = command("run", scan, tmp_path, *QUICK_FLAGS, preexec_fn=limit)
    assert failed.returncode == 1 and "File too large" in failed.stderr and "Traceback" not in failed.stderr
    soilct.run(scan, tmp_path, **QUICK)
    assert results(tmp_path) == results(classical)


def test_a_finished_run_is_left_as_it_is(scan, copy):
    before = stamps(copy)
    assert soilct.run(scan, copy, **QUICK, max_memory="3GB") == summary(copy)
    assert stamps(copy) == before


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "damage", "redone"),
    [
        ("phases.ome.zarr/0/c/1/0/0", flip, [("phases", 1)]),
        ("dual.ome.zarr/0/c/2/0/0", lambda path: os.truncate(path, 100), [("dual", 2)]),
        ("dual.ome.zarr/0/c/0/0/0", Path.unlink, [("dual", 0)]),
        (".soilct/*/segment-3/0.npz", lambda path: os.truncate(path, 0), [("phases", 0)]),
        (".soilct/*/survey", flip, []),
        ("summary.json", lambda path: os.truncate(path, 50), []),
        ("slices.csv", Path.unlink, []),
    ],
)
def test_damage_is_found_and_redone_alone(pattern, damage, redone, scan, classical, copy, written):
    damage(*copy.glob(pattern))
    soilct.run(scan, copy, **QUICK)
    assert written == redone and results(copy) == results(classical)


def test_measures_are_added_to_a_finished_run_and_then_kept(scan, copy, written):
    found = soilct.run(scan, copy, **QUICK | {"no_measures": False})
    assert found["pores"]["clusters"] > 0 and not written
    (copy / "summary.json").unlink()
    assert soilct.run(scan, copy, **QUICK) == found


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "otsu"}, 'method was "kmeans", now "otsu"'),
        ({"air": 13_000, "pfcm_alpha": 0.3}, "air was null, now 13000"),
        ({"core": "none"}, "core was"),
    ],
)
def test_changed_parameters_are_refused(change, message, scan, copy):
    before = stamps(copy)
    with pytest.raises(soilct.InputError, match=message):
        soilct.run(scan, copy, **QUICK | change)
    assert stamps(copy) == before


@pytest.mark.parametrize(
    ("change", "redone"), [({"voxel_size": "3um"}, set()), ({"pfcm_alpha": 0.3}, {"dual"})]
)
def test_only_what_depends_on_a_new_option_is_redone(
    change, redone, scan, classical, copy, written, tmp_path
):
    options = QUICK | {"no_measures": False}
    soilct.run(scan, copy, **options)
    soilct.run(scan, copy, **options | change)
    assert {store for store, _ in written} == redone
    soilct.run(scan, tmp_path / "fresh", **options | change)
    assert results(copy) == results(tmp_path / "fresh")
    assert state(copy)["parameters"] == state(tmp_path / "fresh")["parameters"]
    soilct.run(scan, copy, **QUICK)
    assert results(copy) == results(classical)


def test_overwrite_starts_afresh_with_a_new_option(scan, copy, written):
    soilct.run(scan, copy, **QUICK, pfcm_alpha=0.3, overwrite=True)
    assert {store for store, _ in written} == {"phases", "dual"}


def test_a_revision_that_is_stopped_can_be_taken_back(scan, classical, copy, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("soilct.stages.summary.write_summary", stop)
        soilct.run(scan, copy, **QUICK, pfcm_alpha=0.3, voxel_size="3um")
    with pytest.raises(soilct.InputError, match="not finished"):
        check_finished(copy)
    soilct.run(scan, copy, **QUICK)
    assert results(copy) == results(classical)


def test_a_changed_input_or_model_is_refused(phantom, scan, copy, default, tmp_path):
    from dataclasses import replace

    from soilct.unet.model import Model

    tifffile.imwrite(tmp_path / "scan.tif", phantom[0][::-1])
    with pytest.raises(soilct.InputError, match="the input changed"):
        soilct.run(tmp_path / "scan.tif", copy, **QUICK)
    model = Model.load()
    Model(replace(model.spec, notes={"other": 1}), model.network).save(tmp_path / "model.safetensors")
    with pytest.raises(soilct.InputError, match="the model changed"):
        soilct.run(scan, default, model=tmp_path / "model.safetensors")


def test_overwrite_removes_only_what_the_run_wrote(phantom, copy):
    (copy / "notes.txt").write_text("mine")
    (copy / "figures").mkdir()
    soilct.run(phantom[0][:4], copy, **QUICK, overwrite=True)
    assert (copy / "notes.txt").read_text() == "mine" and (copy / "figures").is_dir()
    assert [path.name for path in (copy / "phases.ome.zarr/0/c").iterdir()] == ["0"]
    assert len(list(copy.glob(".soilct/job-*"))) == 1


def test_a_second_process_is_refused_while_the_first_lives(scan, copy):
    with Folder(copy, {}).locked():
        refused = command("run", scan, copy, *QUICK_FLAGS, "--overwrite")
    assert refused.returncode == 2 and "already running" in refused.stderr
    assert state(copy)["status"] == "finished"


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_wrong_output_path_is_refused_and_nothing_is_touched(overwrite, phantom, copy, tmp_path):
    slices, foreign = tmp_path / "slices", tmp_path / "foreign"
    slices.mkdir(), foreign.mkdir()
    for z in range(3):
        tifffile.imwrite(slices / f"s{z}.tif", phantom[0][z])
    (foreign / "run.json").write_text('{"outputs": ["run.json"]}')
    (tmp_path / "link").symlink_to(slices)
    before = stamps(tmp_path)
    for source, out, message in [
        (slices, slices / "out", "inside the input"),
        (slices, tmp_path / "link" / "out", "inside the input"),
        (slices, tmp_path, "holds the input"),
        (slices, foreign, "not empty"),
        (slices, foreign / "run.json", "is a file"),
        (slices, foreign / "run.json" / "out", "cannot write"),
        (slices, "", "path of a folder"),
        (copy / "phases.ome.zarr", copy, "holds the input"),
    ]:
        with pytest.raises(soilct.InputError, match=message):
            soilct.run(source, out, **QUICK, overwrite=overwrite)
    assert stamps(tmp_path) == before and not (slices / "out").exists()
