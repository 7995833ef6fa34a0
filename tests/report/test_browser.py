import base64
import csv
import io
import re
from unicodedata import normalize
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.browser import CHROMIUM, browser
from soilct import colours
from soilct.io.previews import Previews
from soilct.labels import PHASES, SUBREGIONS
from tests.commands.runs import labels, summary, table
from tests.report.test_page import report

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def tab():
    with browser() as tab:
        yield tab


def pixels(tab, selector):
    width, values = tab.run(
        f"const c = $({selector!r});"
        "return [c.width, c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join(' ')]"
    )
    return np.array(values.split(), np.uint8).reshape(-1, width, 4)


def shown(tab, selector, colour):
    return (pixels(tab, selector)[..., :3] == colour).all(axis=-1)


def test_every_kind_of_page_draws_without_faults_or_network(tab, runs):
    for name in runs.names:
        tab.open(runs(name) / "report.html")
        assert tab.faults() == [], name
        assert tab.run("return [...document.images].every((image) => image.naturalWidth)")
        assert tab.run("return document.documentElement.scrollWidth <= innerWidth")
        assert (pixels(tab, "#frame canvas")[..., 3] == 255).all()


def test_the_slider_shows_each_slice_s_own_labels(tab, runs):
    folder = runs("default")
    phases, dual, index = labels(folder), labels(folder, "dual"), Previews.load(folder / "previews.npz").index
    tab.open(folder / "report.html")
    tab.press("[name=opacity]", "End", 35)
    slices = [frame["z"] for frame in index["frames"]]
    for z in slices[slices.index(index["tile"]["origin"][0]) + 1 :][:3]:
        tab.press("#depth", "ArrowRight", 39)
        assert np.array_equal(shown(tab, "#frame canvas", PHASES[1][1]), phases[z] == 1)
        depth = (z - summary(folder)["surface"]["slice"]) * 0.064
        assert tab.run("return $('#place').textContent").startswith(f"Slice {z}, {depth:.2f}")
    outline = shown(tab, "#frame canvas", colours.YELLOW)
    assert outline.any() and not phases[z][outline].any()
    assert np.array_equal(shown(tab, ".section canvas", PHASES[1][1]), phases[:, 40] == 1)

    tab.run("$('[value=subregions]').click(); $('[name=\"subregions.csocr_away\"]').click()")
    assert np.array_equal(shown(tab, "#frame canvas", SUBREGIONS[3][1]), dual[z] == 3)
    assert (dual[z] == 8).any() and not shown(tab, "#frame canvas", SUBREGIONS[8][1]).any()
    assert tab.faults() == []


def test_the_3d_views_turn_and_cut(tab, runs):
    def blue():
        view = pixels(tab, ".solid").astype(int)
        return view[..., 2] > view[..., 0] + 40

    tab.open(runs("default") / "report.html")
    first = blue()
    tab.press(".solid", "ArrowLeft", 37)
    turned = blue()
    tab.press("[name=cut]", "End", 35)
    assert first.mean() > 0.05 and (first != turned).mean() > 0.01
    assert blue().sum() < turned.sum() / 2
    assert tab.faults() == []


def point(tab, selector, x, y, kind="mouseMoved", **more):
    """Send a mouse event at shares of an element's width and height."""
    box = tab.run(
        f"const it = $({selector!r}); it.scrollIntoView({{block: 'center'}});"
        "return it.getBoundingClientRect().toJSON()"
    )
    place = {"x": box["left"] + x * box["width"], "y": box["top"] + y * box["height"]}
    tab.call("Input.dispatchMouseEvent", type=kind, **place, **more)
    tab.run("await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 50)))")


def test_a_whole_slice_zooms_and_gives_the_grey_under_the_pointer(tab, runs, image):
    def under():
        point(tab, "#closeups canvas", 0.4, 0.4)
        text = tab.run("return $('#closeups output').textContent")
        return re.fullmatch(r"Row (\d+), column (\d+): grey about (\d+), (.*)", text).groups()

    tab.open(runs("default") / "report.html")
    z, before = (
        int(tab.run("return $('#closeups select').selectedOptions[0].text").split()[-1]),
        pixels(tab, "#closeups canvas"),
    )
    row, column, grey, phase = first = under()
    assert int(grey) == pytest.approx(image[z, int(row), int(column)], abs=150)
    assert phase.startswith(PHASES[labels(runs("default"))[z, int(row), int(column)]][0])
    point(tab, "#closeups canvas", 0.4, 0.4, "mouseWheel", deltaX=0, deltaY=-100)
    assert under() == first and ((zoomed := pixels(tab, "#closeups canvas")) != before).any()
    tab.press("[name=contrast]", "End", 35)
    assert pixels(tab, "#closeups canvas")[..., 0].std() > zoomed[..., 0].std() and tab.faults() == []
    assert "Thickest body of organic matter" in tab.run("return $('#closeups select').textContent")


def test_a_chart_gives_its_numbers_and_itself(tab, runs, tmp_path):
    tab.open(runs("default") / "report.html")
    point(tab, "#profiles .chart svg", 0.5, 0.5)
    assert re.search(r"Pore, [\d.]+: [\d.]+", tab.run("return $('#profiles .chart output').textContent"))
    tab.run(
        "window.saved = []; URL.createObjectURL = (blob) => { saved.push(blob); return '#'; };"
        "HTMLAnchorElement.prototype.click = () => {};"
        "for (const kind of ['csv', 'svg']) $(`#profiles [value=${kind}]`).click()"
    )
    numbers, picture = tab.run("return Promise.all(saved.map((blob) => blob.text()))")
    shares = [float(row[2]) for row in csv.reader(numbers.splitlines()) if row[0] == "Pore" and row[2]]
    assert shares[30] in np.float64([f"{100 * each:.6g}" for each in table(runs("default"))["pore"]])
    texts = list(ElementTree.fromstring(picture).itertext())
    assert {"Phases by depth", "Organic matter", "Depth (mm)"} <= set(texts) and tab.faults() == []


def test_in_print_numbers_are_whole_and_no_column_is_lost(tab, runs, tmp_path):
    import pypdf  # The GPU check collects this file on machines that lack it.

    assert report(runs("default"), runs("classical"), "--out", tmp_path / "cores") == 0
    for page in (tmp_path / "cores.html", runs("default") / "report.html"):
        tab.open(page)
        cells = tab.run(
            "return [...document.querySelectorAll('table:not(.facts) td')].map((cell) => cell.textContent)"
        )
        printed = pypdf.PdfReader(io.BytesIO(base64.b64decode(tab.call("Page.printToPDF")["data"])))
        text = normalize("NFKC", "\n".join(each.extract_text() for each in printed.pages))
        wanted = {number for cell in cells for number in re.findall(r"\d[\d,.]+", cell)}
        assert len(wanted) > 15 and wanted <= set(re.findall(r"\d[\d,.]+", text))
