"""Sample sheets, and whole studies."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import soilct
from soilct.cli import main
from soilct.io.sheet import read_sheet
from soilct.phantom.core import Phantom
from soilct.report.groups import compare, estimate
from tests.commands.runs import QUICK, stamps, summary
from tests.report.test_page import Page


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "scans").mkdir()
    for seed in range(4):
        image = Phantom((6, 64, 64), seed, porosity=0.1 + 0.1 * (seed // 2), core=False).read(0, 6)[0]
        tifffile.imwrite(tmp_path / f"scans/{seed}.tif", image, photometric="minisblack")
    (tmp_path / "cores.csv").write_text(
        "core,scan,Plot type,air,matrix\n=a,scans/0.tif,<b>$x$\nb,scans/1.tif,<B>$X$\nlost,nowhere,tilled\n"
        "c,scans/2.tif,tilled\nd,scans/3.tif,tilled,14000,28000\n"
    )
    return tmp_path / "cores.csv"


@pytest.mark.parametrize(
    "text",
    [
        "core,scan,voxel_size\na,s/a,32.5um\n",
        "\ufeffCore ; SCAN;Voxel size (µm)\r\n;;\r\n a ;s\\a;32,5\r\n\r\n",
        'sep=;\nMy trial\n\nscan;voxel_size_mm;core;\n"s/a";0,0325;a;\n',
        "core\tscan\tVoxel-Size\na\ts/a\t32.5 micron",
    ],
)
def test_a_sheet_is_read_as_spreadsheets_save_it(text, tmp_path):
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8", newline="")
    found = read_sheet(tmp_path / "sheet.csv")
    (core,) = found.cores
    assert (core.name, core.scan) == ("a", tmp_path / "s/a")
    assert soilct.open_volume(np.eye(2), **found.options(core)).voxel_size == (32.5,) * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,file\na,b", "columns core and scan"),
        (b"core,scan\n", "no core"),
        (b"core,scan\na,x\nA,y", "twice, in lines 2 and 3"),
        (b"core,scan\n../a,x", "line 2: the core needs a name"),
        (b"core,scan\na,x,1", "more cells"),
        (b"core,scan,Scan\na,x,y", "twice"),
        ("core,scan\né,x".encode("cp1252"), "CSV UTF-8"),
        (b"core,scan\na,x", "no column 'plot'"),
    ],
)
def test_a_wrong_sheet_is_refused_before_anything_is_written(content, cause, tmp_path):
    (tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(soilct.InputError, match=cause):
        soilct.study(tmp_path / "sheet.csv", tmp_path / "out", group="plot")
    assert not (tmp_path / "out").exists()


def test_a_study_survives_a_bad_core_and_resumes(sheet, tmp_path, capsys):
    out, options = tmp_path / "out", {"group": "plot_TYPE", "slices": "1:", **QUICK}
    found = soilct.study(sheet, out, **options)
    assert list(found["failed"]) == ["lost"] and "line 4" in found["failed"]["lost"]
    assert "set by hand" in found["warnings"][0]
    cores = rows(out / "cores.csv")
    assert [row["core"] for row in cores] == ["'=a", "b", "lost", "c", "d"]
    assert (cores[4]["sheet_matrix"], cores[4]["grey_matrix"], cores[2]["porosity"]) == (
        "28000",
        "28000.0",
        "",
    )
    values = [[summary(out / "runs" / name)["porosity"] for name in names] for names in (("=a", "b"), "cd")]
    first, second = (row for row in rows(out / "groups.csv") if row["measure"] == "porosity")
    assert (first["Plot type"], second["n"], float(second["mean"])) == ("<b>$x$", "2", np.mean(values[1]))
    assert float(first["p_value"]) == stats.ttest_ind(*values, equal_var=False).pvalue
    page = Page(out / "study.html")
    assert "<b>$x$" in page.text and "lost" in page.text and len(page.values("img", "alt")) == 4
    assert "$x$" in (out / "figures/porosity.svg").read_text()
    assert (out / "figures/porosity_by_depth.pdf").read_bytes().startswith(b"%PDF")

    before = stamps(out / "runs")
    (tmp_path / "nowhere").mkdir()
    (tmp_path / "nowhere/0.tif").write_bytes((tmp_path / "scans/2.tif").read_bytes())
    assert (
        not soilct.study(sheet, out, **options)["failed"] and before.items() <= stamps(out / "runs").items()
    )
    with pytest.raises(soilct.InputError, match="different run"):
        soilct.study(sheet, out, **options | {"slices": "2:"})


def test_workers_give_the_same_and_a_bad_core_fails_the_command(sheet, tmp_path, capsys):
    soilct.study(sheet, tmp_path / "alone", **QUICK)
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "study",
                str(sheet),
                str(tmp_path / "shared"),
                "--workers=2",
                "--method=kmeans",
                "--no-measures",
                "--device=cpu",
            ]
        )
    assert stop.value.code == 1 and "1 of 5 cores gave no result" in capsys.readouterr().err
    assert rows(tmp_path / "shared/cores.csv") == rows(tmp_path / "alone/cores.csv")


@given(st.lists(st.lists(st.integers(0, 5).map(float), max_size=4), max_size=4))
def test_any_groups_have_sound_statistics(groups):
    test, p = compare(groups)
    assert 0 <= p <= 1 if test else np.isnan(p)
    for values in groups:
        if len(set(values)) > 1:
            assert estimate(values)[3:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
    for kind, block in re.findall(r"```(sh|csv)\n(.*?)```", text, re.S):
        if kind == "csv":
            Path("trial.csv").write_text(block)
        for line in block.splitlines() * (kind == "sh"):
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(line, comments=True)[1:])
            assert stop.value.code == 0, line
    for name in re.findall(r"`(trial/[\w/.]+)`", text):
        assert Path(name).exists(), name
    loose, packed = (row for row in rows(Path("trial/groups.csv")) if row["measure"] == "porosity")
    assert float(loose["ci_low"]) > float(packed["mean"]) and float(loose["p_value"]) < 0.05
