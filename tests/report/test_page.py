import json
import re
import shlex
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import tifffile

import soilct
from soilct.cli import main
from soilct.report import figures
from soilct.report.page import write_report
from tests.commands.runs import QUICK, summary

SECTIONS = [
    "summary",
    "slices",
    "grey",
    "mmlfr",
    "profiles",
    "dual",
    "sizes",
    "function",
    "solids",
    "methods",
]


class Page(HTMLParser):
    """A page's `tags` with their attributes, and the `text` that a reader sees."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.parts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.parts.append(data)

    def values(self, tag, attribute):
        return [found[attribute] for name, found in self.tags if tag in (name, "*") and attribute in found]


def report(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["report", *map(str, arguments)])
    return stop.value.code


def test_every_kind_of_run_has_every_section_and_needs_no_other_file(runs):
    for name in runs.names:
        page = Page(runs(name) / "report.html")
        assert page.values("section", "id") == SECTIONS
        assert all(
            link.startswith(("#", "data:")) for key in ("src", "href") for link in page.values("*", key)
        )
        assert not re.search(r"\b(nan|inf|None|null)\b", page.text.replace("Sub-regions None", "")), name
        assert not any("nan" in path for path in page.values("path", "d"))
        assert "a candidate region" in page.text and "carbon content" not in page.text


def test_the_headline_gives_the_summary_s_numbers_with_units(runs):
    text, found = Page(runs("default") / "report.html").text, summary(runs("default"))

    def shown(name, unit):
        return float(re.search(rf"{name} ([\d.,]+) {unit}", text)[1].replace(",", ""))

    assert shown("Porosity", "%") == pytest.approx(100 * found["porosity"], rel=5e-3)
    assert shown("Mean pore diameter", "µm") == pytest.approx(found["pores"]["mean_diameter"], rel=5e-3)
    assert shown("Pore surface area", "mm²") == pytest.approx(found["pores"]["surface_area"] / 1e6, rel=5e-3)
    assert shown("Pore clusters", "") == found["pores"]["clusters"]
    for part in ("64 × 32 × 32 µm", "Distance from the axis (mm)", "Diameter (µm)", "energy ratio", "torch"):
        assert part in text


@pytest.mark.parametrize(
    ("name", "sentences"),
    [
        ("classical", ["Organic matter undefined this method does not separate it", "--no-measures"]),
        ("no pores", ["Γ undefined", "Critical diameter undefined", "distribution is undefined"]),
        ("one slice", ["The scan has one slice."]),
        ("paper", ["This run did not denoise", "Pores by each method", "with 2 classes", "on each slice"]),
    ],
)
def test_what_a_run_lacks_is_said(runs, name, sentences):
    text = Page(runs(name) / "report.html").text
    assert [sentence for sentence in sentences if sentence not in text] == []


def test_warnings_come_before_the_numbers(runs):
    text, warnings = Page(runs("holed") / "report.html").text, summary(runs("holed"))["warnings"]
    assert len(warnings) >= 3
    assert all(text.index(warning) < text.index("Porosity") for warning in warnings)


def test_the_first_screen_says_what_decides_trust(runs):
    text = Page(runs("default") / "report.html").text
    first = text[: text.index("The scan as it was read")]
    for part in ("by volume", "about 128 µm across", "likely", "only synthetic soil"):
        assert part in first
    assert "cSOCR" not in first and "Depth counts from the soil's surface at slice" in text


def test_the_methods_command_repeats_the_run(image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("SCAN.tif", image[20:50], photometric="minisblack")
    options = {"air": 14_100, "margin": "0.1 mm", "slices": slice(-20, None), "voxel_size": (64, 32, 32)}
    found = soilct.run("SCAN.tif", "first", **options, all_measures=True, flow=True, bin=2, device="cpu")
    text = Page(tmp_path / "first/report.html").text
    for part in (
        "air was set by hand to 14100",
        "margin of 0.1mm",
        "doi:10.3390",
        "Drainage",
        "Permeability",
    ):
        assert part in text
    with pytest.raises(SystemExit):
        main(
            [
                *shlex.split(re.search(r"soilct (run .*?) Parameters", text)[1].replace("SCAN", "SCAN.tif")),
                "--device=cpu",
            ]
        )
    assert summary(tmp_path / "OUT") == found
    titles = [
        re.search("<title>.*", (tmp_path / name / "report.html").read_text())[0] for name in ("first", "OUT")
    ]
    assert titles[0] != titles[1]


def test_pore_sizes_show_no_sawtooth_and_rings_hold_enough_soil(runs):
    pores = summary(runs("default"))["pores"]
    charts = figures.of_measures(pores)
    shares = np.array(charts["diameters"].lines[0].series.y)
    # Bins of one voxel gave 31, 8, 24, 5, 9, 3.
    shares = shares[:8]
    assert (shares[1:-1] > 0.6 * np.minimum(shares[:-2], shares[2:])).all()
    assert max(charts["radius"].lines[0].series.y) < 250 * summary(runs("default"))["porosity"]


def test_two_empty_sets_do_not_agree(runs):
    assert set(summary(runs("no pores"))["stage_one"]["agreement"].values()) == {None}


def test_a_sampled_series_is_not_drawn_in_3d(image, tmp_path):
    (tmp_path / "series").mkdir()
    for z in (20, 30, 40):
        tifffile.imwrite(tmp_path / "series" / f"s{z}.tif", image[z])
    soilct.run(tmp_path / "series", tmp_path / "run", **QUICK)
    page = Page(tmp_path / "run" / "report.html")
    assert page.text.count("a sampled series, not neighbours") == 2
    assert len(page.values("canvas", "role")) == 1


def test_the_page_is_made_again_without_the_scan_or_the_stores(runs, tmp_path):
    copy = shutil.copytree(
        runs("default"), tmp_path / "run", ignore=shutil.ignore_patterns("*.zarr", "*.html")
    )
    assert report(copy) == 0
    assert (copy / "report.html").read_bytes() == (runs("default") / "report.html").read_bytes()


def test_without_previews_a_page_is_kept_or_made_of_the_numbers(runs, tmp_path):
    copy = shutil.copytree(runs("default"), tmp_path / "run")
    (copy / "previews.npz").write_bytes((copy / "previews.npz").read_bytes()[:5000])
    assert report(copy) == 2
    assert (copy / "report.html").read_bytes() == (runs("default") / "report.html").read_bytes()
    (copy / "report.html").unlink()
    page = Page(write_report(copy))
    assert "previews.npz is missing, damaged" in page.text and "Phases by depth" in page.text
    assert page.values("section", "id") == SECTIONS


def test_markup_in_names_stays_text(runs, tmp_path):
    name = '<img src=x onerror=alert(1)> {{ 7 * 7 }} &amp; "é" <!--'
    copy = shutil.copytree(runs("default"), tmp_path / "run")
    state, found = json.loads((copy / "run.json").read_text()), summary(copy)
    state["input"]["name"], state["model"]["path"] = f"/private/{name}", f"/private/{name}\udcff"
    found["warnings"], found["notes"] = [f"</script>{name}"], [name]
    (copy / "run.json").write_text(json.dumps(state))
    (copy / "summary.json").write_text(json.dumps(found))
    page = Page(write_report(copy))
    assert page.text.count(name) == 5
    assert not page.values("*", "onerror") and "/private" not in page.text


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("run.json", lambda text: text.replace('"finished"', '"running"'), "not finished"),
        ("run.json", lambda text: text.replace('"command": "run"', '"command": "convert"'), "soilct convert"),
        ("run.json", lambda text: "", "repeat its command"),
        ("summary.json", lambda text: text[:100], "summary.json"),
        ("summary.json", lambda text: "{}", "summary.json"),
        ("slices.csv", lambda text: "".join(text.splitlines(True)[:-1]), "slices.csv"),
        ("slices.csv", lambda text: text.replace(",", ";"), "slices.csv"),
        ("slices.csv", lambda text: text.replace("soil_voxels", "soil"), "slices.csv"),
    ],
)
def test_a_broken_run_is_refused_and_keeps_its_page(runs, tmp_path, capsys, file, change, cause):
    copy = shutil.copytree(runs("paper"), tmp_path / "run")
    (copy / file).write_text(change((copy / file).read_text()))
    assert report(copy) == 2
    assert cause in capsys.readouterr().err
    assert (copy / "report.html").read_bytes() == (runs("paper") / "report.html").read_bytes()
