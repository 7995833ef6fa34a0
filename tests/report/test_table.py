import csv
import shutil
from urllib.parse import unquote

import pytest

import soilct
from tests.commands.runs import QUICK, summary
from tests.report.test_page import Page, report


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_core_is_a_row_of_its_summary(runs, tmp_path, capsys):
    assert report(runs("default"), runs("classical"), runs("default")) == 0
    first, second = rows("cores.csv")
    found = summary(runs("default"))
    assert (first["core"], first["scan"], first["length_unit"], first["voxel_z_um"]) == (
        "default",
        "default.tif",
        "um",
        "64.0",
    )
    assert float(first["porosity"]) == found["porosity"] and int(first["euler"]) == found["pores"]["euler"]
    assert (second["organic"], second["gamma"], second["method"]) == ("", "", "kmeans")
    page = Page(tmp_path / "cores.html")
    assert "undefined" in page.text and "not measured" in page.text and "candidate" in page.text
    for text in (page.text, capsys.readouterr().err):
        assert "differ in method or parameters" in text and "in voxel size" in text


def test_like_runs_of_one_name_are_told_apart_and_raise_no_doubt(runs, capsys):
    folders = [shutil.copytree(runs("tiny"), f"site/{plot}/out") for plot in "ab"]
    assert report(*folders, "--out", "site/trial 1.5") == 0
    assert [row["core"] for row in rows("site/trial 1.5.csv")] == ["a/out", "b/out"]
    assert not capsys.readouterr().err


def test_names_stay_text(runs, tmp_path):
    names = ["=1+1", "+a", "-a", "@a", " =a", '<b onclick="a">', 'a, "é"\n#?%20', "javascript:a"]
    assert report(*(shutil.copytree(runs("tiny"), tmp_path / name) for name in names)) == 0
    assert [row["core"] for row in rows("cores.csv")] == ["'" + name for name in names[:5]] + names[5:]
    page = Page(tmp_path / "cores.html")
    assert names[5] in page.text and not page.values("*", "onclick")
    assert [unquote(link) for link in page.values("a", "href")] == [f"./{name}/report.html" for name in names]


def test_nothing_of_the_user_s_is_replaced(runs, tmp_path, capsys):
    run = shutil.copytree(runs("tiny"), tmp_path / "run")
    (tmp_path / "mine.html").write_text("notes")
    assert report(run, "--out", "mine.csv") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "mine.html").read_text() == "notes" and not (tmp_path / "mine.csv").exists()
    assert report(run, "--out", "mine.csv", "--overwrite") == 0
    assert report(run, "--out", "mine.csv") == 0
    assert report(run, "--out", run / "slices", "--overwrite") == 2
    assert (run / "slices.csv").read_bytes() == (runs("tiny") / "slices.csv").read_bytes()


def test_one_wrong_folder_is_named_and_nothing_is_written(runs, tmp_path, capsys):
    assert report(runs("tiny"), "typo") == 2
    assert "typo is not a run" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_hand_set_greys_and_regions_are_shown_and_doubted(image, tmp_path, capsys):
    for name, options in {"a": {"air": 13_000}, "b": {"air": 15_000, "slices": "1:"}}.items():
        soilct.run(image[30:34], name, **QUICK, **options)
    assert report("a", "b") == 0
    assert [(row["grey_air"], row["air_source"], row["region"]) for row in rows("cores.csv")] == [
        ("13000.0", "given", ""),
        ("15000.0", "given", "slices 1:"),
    ]
    assert "set by hand, and in region of interest" in capsys.readouterr().err


def test_results_of_measure_and_flow_are_rows_too(runs, tmp_path):
    measured = soilct.measure(runs("default"), "measured", all_measures=True)
    flow = soilct.flow(runs("default"), "flowed", bin=2, device="cpu")["flow"]
    assert report("measured") == 0 and report("measured", "flowed", "--out", "both") == 0
    first, second = rows("both.csv")
    assert float(first["biopore_share"]) == measured["biopores"]["share"] and first["permeability"] == ""
    assert float(first["porosity_150_to_500_um"]) == measured["pores"]["size_classes"]["porosity"][2]
    assert (
        float(second["permeability"]) == flow["permeability"] and "µm²" in Page(tmp_path / "both.html").text
    )
