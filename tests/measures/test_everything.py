"""What `--all-measures` adds, against definitions and known shapes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import euler_number, regionprops

import soilct
from benchmarks.reference import measures as reference
from benchmarks.reference.tubes import tube_phantom
from tests.measures.test_pores import SPACINGS, soil


@pytest.mark.parametrize("spacing", SPACINGS[:2])
def test_curves_equal_their_definitions(measured, spacing):
    labels = soil((27, 30, 70), sigma=2.5, seed=4)
    found, pores = measured(labels, spacing, end=0), labels == 1
    thickness = np.zeros(labels.shape)
    thickness[pores] = reference.local_thickness(pores, spacing or (1, 1, 1))
    curve = found["by_diameter"]
    assert len(curve["diameters"]) > 5 and curve["gamma"][0] == found["gamma"]
    for k, diameter in enumerate(curve["diameters"]):
        wide = thickness >= diameter
        sizes = reference.cluster_sizes(wide)
        assert (curve["porosity"][k], curve["euler"][k]) == (wide.mean(), euler_number(wide, connectivity=3))
        assert curve["gamma"][k] == pytest.approx((sizes**2).sum() / sizes.sum() ** 2)
        assert curve["percolating_porosity"][k] == reference.percolating(wide).mean()
    edges, shares = found["size_classes"].values()
    assert shares == pytest.approx(np.histogram(thickness[pores], [0, *edges, np.inf])[0] / labels.size)


@settings(max_examples=8)
@given(seed=st.integers(0, 99), block=st.sampled_from([1, 4, 32]), spacing=st.sampled_from(SPACINGS[:2]))
def test_drainage_equals_its_definition_from_either_end(measured, seed, block, spacing):
    pores, end = reference.blobs((22, 24, 30), 0.3, 2, seed), seed % 2
    curve = measured(pores, spacing, block=block, chunk=min(block, 2), end=end)["drainage"]
    expected = reference.drained(pores[:: 1 - 2 * end], curve["diameters"], spacing or (1, 1, 1))
    assert np.rint(np.multiply(curve["air_filled_porosity"], pores.size)).tolist() == expected
    assert curve["suction_hpa"] == (spacing and [2880 / each for each in curve["diameters"]])


def test_an_ink_bottle_drains_at_its_neck_even_from_below(measured):
    z, y, x = reference.grid((48, 24, 60), centre=(0, 12, 0))
    down, up = (np.hypot(y, x - at) < 2.2 for at in (8, 40))
    neck = (down & (z < 44)) | (up & (z > 14) & (z < 44)) | ((np.hypot(y, z - 42) < 2.2) & (abs(x - 24) < 17))
    pores = neck | (np.sqrt((z - 14) ** 2 + y**2 + (x - 40) ** 2) < 9)
    curve = measured(pores, end=0)["drainage"]
    drained = dict(zip(curve["diameters"], curve["air_filled_porosity"], strict=True))
    assert drained[16] == drained[6] == 0 and drained[4] > 0.85 * pores.mean()


@pytest.mark.parametrize(("clutter", "spacing"), [("packing pores", (1, 1, 1)), ("cracks", (1.5, 1, 1))])
def test_tubes_are_told_from_other_pores(measured, clutter, spacing):
    known = tube_phantom(96, 5 if clutter == "cracks" else 8, clutter, spacing, count=3)
    found = measured(known.mask, spacing, block=32, chunk=8, end=0)
    assert found["biopores"]["length_density"] * found["soil_volume"] == pytest.approx(known.length, rel=0.1)
    assert found["biopores"]["share"] == pytest.approx(known.tubes.mean(), rel=0.2)


def test_a_root_has_its_size_and_the_soil_its_distance_from_it(measured):
    z, y, x = reference.grid((60, 40, 70))
    root, fragment = np.hypot(y, x + 20) < 4, np.sqrt((z / 1.5) ** 2 + y**2 + (x - 15) ** 2) < 7
    found = measured(np.where(root | fragment, 2, 3).astype(np.uint8), end=0)
    assert found["roots"]["share"] == root.mean() and found["biopores"]["share"] == 0
    assert found["roots"]["mean_diameter"] == pytest.approx(2 * np.sqrt(root[0].sum() / np.pi), rel=0.05)
    assert found["roots"]["distance"]["mean"] == pytest.approx(ndimage.distance_transform_edt(~root).mean())
    assert [row["kind"] for row in found["objects"]] == ["root", "fragment"]


def test_a_thick_root_that_crosses_a_thin_crop_at_a_slant_is_a_root(measured):
    z, y, x = reference.grid((20, 50, 150))
    root = np.hypot(y, z - 0.22 * x) < 11
    found = measured(np.where(root, 2, 3).astype(np.uint8), end=0)
    assert found["roots"]["share"] > 0.75 * root.mean() and found["objects"][0]["kind"] == "root"


def test_objects_equal_scikit_images(measured):
    labels, spacing = soil((40, 40, 70), porosity=0.12, sigma=3), (3.0, 2.0, 2.0)
    found = measured(labels, spacing, end=0)
    regions = regionprops(ndimage.label(labels == 1, reference.CORNERS)[0], spacing=spacing)
    regions = sorted((each for each in regions if each.num_pixels >= 500), key=lambda each: -each.num_pixels)
    rows = [row for row in found["objects"] if row["class"] == "pore"]
    assert len(rows) == len(regions) > 3
    for row, region in zip(rows, regions, strict=True):
        assert (float(row["volume"]), int(row["first_slice"])) == (region.area, region.bbox[0])
        assert np.multiply([float(row[axis]) for axis in "zyx"], spacing) == pytest.approx(region.centroid)
        assert float(row["length"]) == pytest.approx(region.axis_major_length, rel=0.02)


def test_a_balls_row_and_a_cracks(measured):
    z, y, x = reference.grid((30, 50, 70))
    ball, crack = measured((np.sqrt(z**2 + y**2 + x**2) < 13) | (abs(x - 25) < 2), end=0)["objects"]
    assert float(ball["sphericity"]) == pytest.approx(1, abs=0.02)
    assert (ball["kind"], crack["kind"]) == ("packing pore", "crack")


def test_nothing_depends_on_the_blocks(measured):
    known = tube_phantom(48, 2, "irregular pores", count=2)
    labels = np.where(known.mask, 1, soil(known.mask.shape, 0.01)).astype(np.uint8)
    first, *others = (measured(labels, None, *cut, end=0) for cut in ((64, 64, 1), (4, 1, 2), (16, 4, 4, 3)))
    assert others == [first, first] and first["biopores"]["share"] > 0


def test_a_job_adds_them_to_the_default_measures_and_keeps_them(tmp_path):
    labels = soil((12, 30, 30), 0.15, 1)
    plain = soilct.measure(labels, tmp_path, voxel_size="20um", size_classes="0.05;0.1 mm")
    assert plain["pores"]["size_classes"]["edges"] == [50, 100] and "roots" not in plain
    assert "limit of resolution" in " ".join(plain["pores"]["notes"])
    options = {"voxel_size": "20um", "size_classes": [50, 100]}
    more = soilct.measure(labels, tmp_path, all_measures=True, **options)
    assert more["pores"]["drainage"] and more == soilct.measure(labels, tmp_path, **options)
    assert (tmp_path / "objects.csv").is_file()
    soilct.measure(labels, tmp_path, voxel_size="30um")
    assert not (tmp_path / "objects.csv").exists()
