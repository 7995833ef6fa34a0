"""The shipped model and its recipe. The full accuracy tables are in the benchmarks."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import soilct
from benchmarks.cases.model import crack_scores, cut_both_ways, iou, label_grey
from benchmarks.reference.phantom import simple_phantom
from soilct.labels import ORGANIC, PORE
from soilct.phantom import scanner
from soilct.phantom.core import Phantom
from soilct.phantom.rock import cement
from soilct.survey.survey import survey
from soilct.unet import recipe, survey_network, survey_recipe
from soilct.unet.spec import DEFAULT, SHIPPED, read_spec
from soilct.unet.survey_network import OUTLINE, SCALE
from soilct_kernels import threads


def test_the_weights_are_small_and_come_from_phantoms():
    assert SHIPPED.stat().st_size < 5e6
    assert read_spec() == DEFAULT and read_spec().notes["trained_on"] == "phantoms"


@pytest.mark.parametrize(("lone", "least"), [(False, 0.85), (True, 0.8)])
def test_a_raw_core_of_another_make_is_labelled(lone, least):
    image, truth = simple_phantom(
        (16, 176, 176), 20, wall=0.45, cupping=0.1, drift=0.05, size=3, organic=0.05
    )
    labels = soilct.segment(image, lone=lone)
    soil = labels > 0
    assert (labels[soil] == PORE).mean() == pytest.approx((truth[truth > 0] == PORE).mean(), abs=0.01)
    assert iou(labels == PORE, (truth == PORE) & soil) > least
    assert iou(labels == ORGANIC, (truth == ORGANIC) & soil) > 0.65


@pytest.mark.parametrize("porosity", [0, 0.03, 0.4])
def test_no_organic_matter_is_found_where_there_is_none(porosity):
    image, truth = simple_phantom((12, 128, 128), 21, porosity=porosity, organic=0, noise=0.3, size=3)
    labels = soilct.segment(image)
    assert (labels == ORGANIC).mean() <= 0.002
    assert (labels == PORE).mean() == pytest.approx((truth == PORE).mean(), abs=0.01)


def test_gain_and_offset_leave_the_labels_alone():
    image = simple_phantom((4, 128, 128), 22, wall=0.5, cupping=0.1)[0]
    labels = soilct.segment(image)
    for other in (image * np.float32(2e-6) - np.float32(0.03), (image.astype(int) - 32768).astype(np.int16)):
        assert (soilct.segment(other) == labels).mean() > 0.9995


def test_the_recipe_continues_a_model_and_records_it(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "SIDE", 32)
    monkeypatch.setattr(recipe, "FIRST_SOILS", 2)
    monkeypatch.setattr(recipe, "CALIBRATION_CROPS", 64)
    with threads.limit(1):
        recipe.train(tmp_path / "model", minutes=0.002, seed=9, start=SHIPPED, batch=2, device="cpu")
    torch.set_flush_denormal(False)
    *earlier, last = read_spec(tmp_path / "model").notes["stages"]
    assert earlier == read_spec().notes["stages"] and last["seed"] == 9 and last["steps"] > 1
    image, truth = simple_phantom((5, 96, 96), 23, noise=0.1, size=4)
    assert (soilct.segment(image, tmp_path / "model") == truth).mean() > 0.9


def test_a_mask_may_be_an_array():
    image, truth = simple_phantom((3, 96, 96), 24, wall=0.5)
    assert np.array_equal(soilct.segment(image, core=truth > 0) > 0, truth > 0)
    assert np.array_equal(soilct.segment(image[1], core=truth[1]) > 0, truth[1] > 0)


@pytest.mark.parametrize("design", [SCALE, OUTLINE], ids=lambda design: design.name)
def test_the_surveys_recipe_continues_its_networks(design, tmp_path):
    with threads.limit(1):
        survey_recipe.train(
            design.name, tmp_path / "next", minutes=0.001, soils=3, rate=1e-4, start=design.weights
        )
    before, after = load_file(design.weights), load_file(tmp_path / "next")
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.01
    with safe_open(tmp_path / "next", framework="numpy") as file:
        assert len(json.loads(file.metadata()["stages"])) > 1


def test_thin_cracks_are_found():
    recall, precision = crack_scores(None, range(600, 602), 0.7, 0.1)
    assert recall > 0.7 and precision > 0.8


def test_round_voids_are_not_organic_at_their_poles():
    grey, phases = cement(np.random.default_rng(1), (22, 128, 128))
    assert (phases == PORE).mean() > 0.02
    assert (label_grey(scanner.blur(grey, 1, 1), None) == ORGANIC).mean() < 0.003


@pytest.mark.parametrize(
    "options",
    [
        {"fabric": "crumbs", "porosity": 0.5, "size": 2},
        {"fabric": "crumbs", "porosity": 0.65, "voids": 0.5, "haze": 0.35},
        {"fabric": "sand", "porosity": 0.3, "grains": 0.2, "oversampling": 3},
    ],
    ids=["fine crumbs", "hazy air", "oversampled sand"],
)
def test_hard_soils_get_no_organic_matter_that_they_lack(options):
    image = Phantom((8, 192, 192), 601, organic=0, core=False, **options).read(0, 8)[0]
    assert (soilct.segment(image) == ORGANIC).mean() < 0.01


def test_labels_do_not_depend_on_the_way_of_slicing_or_the_place_in_a_group():
    image = Phantom((48, 96, 96), 602, organic=0.06, core=False).read(0, 48)[0]
    ious = cut_both_ways(image, None)
    assert ious[PORE] > 0.84 and ious[ORGANIC] > 0.6
    # Every slice takes each place in turn, so that the slices' own errors cancel.
    grey = survey(soilct.open_volume(image)).grey(image, 0, None)
    shares = [(label_grey(grey[z:], None) == PORE).mean(axis=(1, 2))[4 - z : 44 - z] for z in range(4)]
    by_place = [np.roll(each.reshape(-1, 4).mean(axis=0), -z) for z, each in enumerate(shares)]
    assert np.ptp(np.mean(by_place, axis=0)) < 0.003


def test_thick_slices_keep_their_porosity():
    image, truth = Phantom((36, 128, 128), 603, core=False).read(0, 36)
    thick = image.reshape(12, 3, 128, 128).mean(axis=1)
    assert (soilct.segment(thick) == PORE).mean() == pytest.approx((truth == PORE).mean(), abs=0.015)


def test_threads_that_each_load_their_own_network_read_the_same_outline(monkeypatch):
    grey = Phantom((2, 64, 64), seed=1, dtype="float32").read(0, 2)[0]
    expected = survey_network.read_outline(grey)
    monkeypatch.setattr(survey_network, "shipped", survey_network.shipped.__wrapped__)
    assert all(map(np.array_equal, survey_network.read_outline(grey), expected))
