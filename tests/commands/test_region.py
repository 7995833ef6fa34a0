"""Regions of interest, the soil's surface, and the profile of density."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import soilct
from soilct.phantom.core import Phantom
from soilct.stages.roi import RoiOptions
from soilct.stages.surface import find_surface, soil_ends
from tests.commands.runs import QUICK, labels, table

SIZE = {"voxel_size": "100um", "device": "cpu"}


@pytest.fixture(scope="module")
def core():
    return Phantom((80, 112, 112), seed=5, tilt=3).read(0, 80)


@pytest.fixture(scope="module")
def whole(core, tmp_path_factory):
    soilct.run(core[0], out := tmp_path_factory.mktemp("whole"), **SIZE)
    return out


@pytest.mark.parametrize(
    "region",
    [{"slices": "66:-8"}, {"depth": "1:4mm", "margin": "0.8mm", "top": "last"}, {"diameter": "5 mm"}],
)
def test_a_regions_labels_and_measures_are_those_of_the_whole(region, core, whole, tmp_path):
    summary = soilct.run(core[0], tmp_path / "run", **region, **SIZE)
    inside, soil = labels(tmp_path / "run") > 0, labels(whole) > 0
    for name in ("phases", "dual"):
        assert np.array_equal(labels(tmp_path / "run", name), labels(whole, name) * inside)
    measured = soilct.measure(whole, tmp_path / "measured", **region)
    assert all(measured[key] == summary[key] for key in ("pores", "porosity", "region", "surface"))

    held, areas = np.flatnonzero(inside.any(axis=(1, 2))), soil.sum(axis=(1, 2))
    if "slices" in region:
        assert np.array_equal(inside[66:72], soil[66:72]) and held.tolist() == list(range(66, 72))
    elif "depth" in region:
        surface = np.flatnonzero(areas >= np.median(areas) / 2)[-1]
        assert (held[0], held[-1]) == (surface - 39, surface - 10)
        assert np.mean(inside[45] != (ndimage.distance_transform_edt(soil[45]) > 8.5)) < 0.01
    else:
        for z in (15, 65):
            assert inside[z].sum() == pytest.approx(np.pi * 25**2, rel=0.02)
            assert ndimage.center_of_mass(inside[z]) == pytest.approx(
                ndimage.center_of_mass(soil[z]), abs=0.7
            )
        soilct.run(core[0], tmp_path / "run", **region, **SIZE, pfcm_alpha=0.3)
        soilct.run(core[0], tmp_path / "run", **region, **SIZE)
        assert np.array_equal(labels(tmp_path / "run", "dual"), labels(whole, "dual") * inside)


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ({"depth": "20mm:30mm"}, "leaves none of the soil"),
        ({"margin": "9mm"}, "leaves none of the soil"),
        ({"depth": "4mm:1mm"}, "leaves none of the soil"),
        ({"slices": "90:"}, "takes none of the 80 slices"),
        ({"slices": "1:9:2"}, "Cannot read --slices"),
        ({"margin": "2"}, "needs a unit"),
        ({"margin": "1,5mm"}, "decimals with a point"),
        ({"depth": "5mm"}, "two depths"),
        ({"margin": "1mm", "voxel_size": None}, "voxel size"),
    ],
)
def test_a_region_that_cannot_be_is_refused_before_anything_is_written(region, cause, core, tmp_path):
    with pytest.raises(soilct.InputError, match=cause):
        soilct.run(core[0], tmp_path / "out", **SIZE | region)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("typed", ["5:45mm", " 5 MM - 4.5 cm", "5000µm to 45mm", "5–45 mm", ("5mm", "45mm")])
def test_depths_are_read_as_people_type_them(typed):
    assert RoiOptions.of({"depth": typed}).typed() == {"depth": "5mm:45mm"}


@given(st.integers(0, 200), st.integers(1, 400), st.integers(0, 200))
def test_the_surface_is_the_end_with_air_beyond_it(above, soil, below):
    areas = [0] * above + [100] * soil + [0] * below
    surface = find_surface(soil_ends(areas.__getitem__, len(areas)), len(areas), None)
    assert surface[:2] == (("last", above + soil - 1) if below and not above else ("first", above))
    assert surface.source == ("found" if bool(above) != bool(below) else "assumed")


def test_density_keeps_the_soils_gradient_and_loses_the_scanners(tmp_path):
    image, truth = Phantom((64, 160, 160), seed=2, drift=0, porosity=0.05, size=2, dense=0, organic=0).read(
        12, 52
    )
    down = np.linspace(-1, 1, len(image))[:, None, None]
    grey = (image - 14000.0) * np.where(truth > 0, 1 + 0.1 * down, 1)
    summary = soilct.run(np.float32(grey * (1 - 0.15 * down) + 900 * down), tmp_path, **QUICK)
    true = grey.mean(axis=(1, 2), where=labels(tmp_path) > 0)
    assert summary["density_reference"] == "wall and air" and np.ptp(true) > 0.2 * true.mean()
    assert table(tmp_path)["relative_density"] == pytest.approx(true / true.mean(), abs=0.04)
