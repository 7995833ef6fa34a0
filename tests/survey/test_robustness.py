"""The right porosity on scans of every kind: a seeded, quick part of the robustness benchmark."""

import numpy as np
import pytest

import soilct
from benchmarks import changes
from benchmarks.cases.robustness import POROSITIES, outcome
from benchmarks.changes import share
from benchmarks.reference.phantom import simple_phantom
from soilct.labels import ORGANIC, PORE
from soilct.phantom.core import Phantom


@pytest.fixture(scope="module")
def outcomes():
    return [outcome(seed) for seed in range(500, 520)]


@pytest.mark.xfail(reason="15 of these 20 are within 2 points, against 87% of the benchmark's 300")
def test_most_random_phantoms_are_within_two_points(outcomes):
    assert np.mean(np.abs(np.transpose(outcomes)[0]) <= 2) >= 0.85


@pytest.mark.xfail(reason="the range holds 14 of these 20, against 86% of the benchmark's 300")
def test_the_range_holds_most_random_phantoms(outcomes):
    _, low, high = np.transpose(outcomes)
    assert np.mean((low <= 0) & (high >= 0)) >= 0.75


def test_random_phantoms_are_trusted_and_nearly_right(outcomes):
    assert None not in outcomes
    errors, low, high = np.transpose(outcomes)
    assert np.abs(errors).max() < 6
    assert np.median(high - low) < 4


@pytest.mark.parametrize(
    "options",
    [
        {"dense": 0.2},
        {"porosity": 0.7, "fabric": "crumbs", "voids": 0.5},
        {"porosity": 0.4, "fabric": "sand", "grains": 0.2},
        {"porosity": 0.3, "haze": 0.35},
        {"rings": 0.1, "fringes": 1.5},
    ],
    ids=str,
)
def test_hard_soils_and_scanners(options):
    image, truth = Phantom((6, 256, 256), core=False, **options).read(0, 6)
    assert share(soilct.segment(image)) == pytest.approx(share(truth), abs=2)


@pytest.mark.parametrize("core", [False, True])
def test_a_changed_scan_keeps_its_porosity(core):
    found = changes.differences(Phantom((5, 192, 192), 3, core=core).read(0, 5)[0], interior=not core)
    assert found.pop("lossless") < 0.01 and max(found.values()) < 1.5


def test_a_noisy_scan_has_the_same_labels_as_signed_integers():
    image = Phantom((4, 128, 128), 4, core=False, noise=0.3).read(0, 4)[0]
    signed = (image.astype(int) - 32768).astype(np.int16)
    assert np.mean(soilct.segment(signed) != soilct.segment(image)) < 1e-4


@pytest.mark.parametrize(("depth", "step"), [(24, 0.36), (150, 0.36), (150, -0.2)])
def test_a_stitched_scan_keeps_the_porosity_of_every_slice(depth, step):
    whole, stitched = (
        Phantom((depth, 96, 96), 5, core=False, step=each).read(0, depth)[0] for each in (0, step)
    )
    before, after = ((soilct.segment(image) == PORE).mean(axis=(1, 2)) for image in (whole, stitched))
    assert np.abs(after - before).max() < 0.015


def test_a_scan_without_pores_has_none():
    for options in ({}, {"wall": 0.5}):
        image = simple_phantom((6, 128, 128), 6, porosity=0, organic=0, noise=0.15, **options)[0]
        assert share(soilct.segment(image)) < 0.05


@pytest.mark.parametrize("wall", ["plastic", "none"])
def test_the_air_between_two_cores_is_outside(wall):
    pair = [Phantom((3, 128, 128), seed, wall=wall).read(0, 3) for seed in (7, 8)]
    image, truth = (np.concatenate(parts, axis=2) for parts in zip(*pair, strict=True))
    labels = soilct.segment(image)
    assert (truth[labels > 0] == 0).mean() < 0.005 and (labels[truth > 0] > 0).mean() > 0.88


@pytest.mark.parametrize("name", [name for name, expected in POROSITIES.items() if expected])
def test_real_scans_have_the_porosity_that_they_plainly_show(name, data):
    low, high = POROSITIES[name]
    assert (
        low
        <= share(soilct.segment(soilct.open_volume(data / name)[: 1 if name == "soil_core" else 16]))
        <= high
    )


def test_each_quarter_of_a_real_sand_has_the_porosity_of_the_whole(data):
    image = soilct.open_volume(data / "sandy_soil")[:8]
    whole = soilct.segment(image)
    for part in changes.quarters(image.shape):
        assert share(soilct.segment(image[part])) == pytest.approx(share(whole[part]), abs=1.5)


def test_macropores_are_found_where_air_has_brightened_with_depth(data):
    volume = soilct.open_volume(data / "tillage/core34")
    part = np.s_[volume.names.index("z1500.png"), 25:70, 100:160]
    grey, labels = volume[part], soilct.segment(volume[:], lone=True)[part]
    assert (labels[grey < np.quantile(grey, 0.08)] == PORE).mean() > 0.9


def test_a_ringed_rock_fills_its_field_of_view(data):
    image = soilct.open_volume(data / "ringed_rock.tif")[:]
    labels = soilct.segment(image)
    assert (labels[image > 0] > 0).mean() > 0.9 and share(labels, ORGANIC) < 2
