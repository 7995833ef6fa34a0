from benchmarks.cases import gpu_kernels
from benchmarks.harness import NOT_MEASURED


def test_the_gpu_benchmark_runs_under_the_stand_in_and_reports_no_time(stand_in, monkeypatch):
    monkeypatch.setattr(gpu_kernels, "_REPEATS", 2)
    tables = gpu_kernels.run(quick=True)
    assert {row["time"] for table in tables for row in table.rows} == {NOT_MEASURED}
    assert {"iterate", "blend", "connect"} <= set(stand_in.emulator.launches)
