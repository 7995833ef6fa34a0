"""The allocation is found, the budget is kept, and neither changes a label."""

import re
import shutil
import subprocess

import pytest

import soilct
from benchmarks.harness import process
from benchmarks.scans import results, write_scan
from soilct import allocation
from soilct.jobs.batching import Batching
from tests.commands.runs import QUICK, SOILCT


def least_memory(source, *options):
    """In a process of its own, since what this one already holds would count too."""
    told = subprocess.check_output([*SOILCT, "info", source, "--device", "cpu", *options], text=True)
    return re.search(r"--max-memory (\S+)", told)[1]


@pytest.mark.parametrize(
    ("text", "count"), [("2GB", 2e9), ("1.5 GiB", 1.5 * 2**30), ("500M", 5e8), (" 2 gb", 2e9), (3e9, 3e9)]
)
def test_sizes(text, count):
    assert allocation.parse_bytes(text) == count
    assert allocation.parse_bytes(allocation.show_bytes(count)) >= count


@pytest.mark.parametrize("text", ["4", "lots", "-2GB", "1,5GB", "", "1e99GB", True])
def test_wrong_sizes(text):
    with pytest.raises(soilct.InputError, match="--max-memory"):
        allocation.parse_bytes(text)


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Make the files of a node with 64 cores."""
    monkeypatch.setattr(allocation.threads, "count", lambda: 64)
    for name in ("CPUS_PER_TASK", "CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)

    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return make


def test_the_limits_of_a_cgroups_ancestor_count(node):
    root = node(
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
            "sys/fs/cgroup/job/memory.max": "50000000\n",
            "sys/fs/cgroup/job/cpu.max": "250000 100000\n",
        }
    )
    assert allocation.memory(root) == (50_000_000, "cgroup limit") and allocation.cores(root) == 3


def test_cgroups_of_version_1(node):
    root = node(
        {
            "proc/self/cgroup": "4:memory:/job\n3:cpu,cpuacct:/job\n",
            "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "60000000\n",
            "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "400000\n",
            "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000\n",
        }
    )
    assert allocation.memory(root)[0] == 60_000_000 and allocation.cores(root) == 4


def test_slurm_sets_the_default_budget_and_max_memory_overrides_it(node, phantom, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "50")
    assert allocation.memory(node({})) == (100 << 20, "SLURM allocation") and allocation.cores(node({})) == 2
    with pytest.raises(soilct.InputError, match=r"the limit is 105MB \(SLURM allocation\)"):
        soilct.run(phantom[0][:2], tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()
    assert soilct.run(phantom[0][:2], tmp_path / "out", **QUICK, max_memory="16GB")["porosity"] > 0


def test_a_run_that_cannot_fit_on_the_disk_is_refused(scan, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(soilct.InputError, match="of disk free"):
        soilct.run(scan, tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("batching", [Batching("cpu", 1, 1, 1, False), Batching("cpu", 2, 3, 8, True)])
def test_the_pace_changes_no_result(batching, scan, default, tmp_path, monkeypatch):
    monkeypatch.setattr("soilct.stages.request.batchings", lambda resources, shape: [batching])
    soilct.run(scan, tmp_path, device="cpu")
    assert results(tmp_path) == results(default)


def test_the_least_budget_that_info_names_is_kept_by_the_whole_process(default, tmp_path):
    scan = write_scan(tmp_path / "scan", (20, 900, 900)).path
    least = least_memory(scan)
    _, peak = process([*SOILCT, "run", scan, tmp_path / "out", "--device", "cpu", "--max-memory", least])
    assert 0.6 < peak.value * 1e6 / allocation.parse_bytes(least) <= 1


def test_the_largest_scans_fit_in_4gb_whatever_their_depth(tmp_path):
    found = []
    for depth in (64, 6450):
        with open(tmp_path / "scan.raw", "wb") as file:
            file.truncate(depth * 3000 * 3000 * 4)
        least = least_memory(tmp_path / "scan.raw", "--shape", f"{depth},3000,3000", "--dtype", "float32")
        found.append(allocation.parse_bytes(least))
    assert found[1] <= min(4e9, 1.2 * found[0])
