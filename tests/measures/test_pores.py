"""The measures against SciPy, scikit-image and their definitions."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import euler_number

from benchmarks.reference import measures as reference

SPACINGS = [None, (64.0, 32.0, 32.0), (3.0, 2.0, 2.5), (1.0, 1.37, 1.37)]


def soil(shape, porosity=0.35, sigma=1.5, seed=0):
    labels = np.where(reference.blobs(shape, 0.15, sigma, seed + 1), 2, 3).astype(np.uint8)
    labels[reference.blobs(shape, 0.03, sigma, seed + 2)] = 4
    labels[reference.blobs(shape, porosity, sigma, seed)] = 1
    return labels


def check_counts(result, labels):
    pores, sizes = labels == 1, reference.cluster_sizes(labels == 1)
    assert result["clusters"] == len(sizes)
    assert result["euler"] == euler_number(pores, connectivity=3)
    assert result["gamma"] == int((sizes**2).sum()) / int(sizes.sum()) ** 2
    if len(labels) > 1:
        assert result["percolating_porosity"] == reference.percolating(pores).sum() / (labels > 0).sum()
    for name, label in (("pore", 1), ("organic", 2)):
        octaves = np.log2(reference.cluster_sizes(labels == label)).astype(int)
        assert result["sizes"][name]["counts"] == np.bincount(octaves).tolist()


def check_lengths(result, labels, spacing):
    pores, voxel = labels == 1, min(spacing or [1])
    exact = spacing in SPACINGS[:2]
    spacing, close = spacing or (1, 1, 1), {"rel": 1e-9} if exact else {"abs": 0.006 * voxel, "rel": 6e-4}
    to_pore = ndimage.distance_transform_edt(~pores, spacing)
    expected = {name: to_pore[labels == label] for name, label in (("organic", 2), ("matrix", 3))}
    found = result["distance_to_pore"] | {"diameters": result["diameters"]}
    for name, values in (expected | {"diameters": reference.local_thickness(pores, spacing)}).items():
        if not values.size:
            assert found[name] is None
            continue
        assert found[name]["mean"] == pytest.approx(values.mean(), **close), name
        assert found[name]["median"] == pytest.approx(np.median(values), **close), name
        if exact:
            assert found[name]["shares"] == pytest.approx(
                np.bincount((values / voxel).astype(int)) / values.size
            )
    if len(labels) > 1:
        critical = reference.critical_diameter(pores, spacing)
        assert result["critical_diameter"] == (critical and pytest.approx(critical, **close))


@pytest.mark.parametrize("spacing", SPACINGS)
def test_measures_equal_their_definitions(measured, spacing):
    labels = soil((21, 26, 70), sigma=2.5)
    result = measured(labels, spacing)
    check_counts(result, labels)
    check_lengths(result, labels, spacing)
    assert result["critical_diameter"] > 2 * min(spacing or [1])


@given(
    st.tuples(st.integers(1, 12), st.integers(1, 9), st.sampled_from([2, 7, 63, 64, 65, 128])),
    st.sampled_from([0.03, 0.15, 0.5, 0.9]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from(SPACINGS),
    st.sampled_from([1, 2, 4, 16]),
    st.integers(0, 99),
)
def test_any_shape_and_texture(measured, shape, porosity, sigma, spacing, block, seed):
    labels = soil(shape, porosity, sigma, seed)
    result = measured(labels, spacing, block=block, chunk=4)
    check_counts(result, labels)
    check_lengths(result, labels, spacing)


def test_results_do_not_depend_on_the_cut(measured):
    labels = soil((27, 30, 40), sigma=3)
    z, y, x = reference.grid(labels.shape)
    labels[z**2 + y**2 + x**2 < 11**2] = 1
    labels[(y**2 + (x - z / 9) ** 2 > 14**2) | (np.abs(z + x / 7) > 11)] = 0
    whole = measured(labels, SPACINGS[2], block=32, chunk=32, threads=1)
    assert whole["critical_diameter"]
    for cut in [(1, 1, 1), (16, 1, 3), (4, 4, 2), (8, 2, 2), (4, 1, 4, 3)]:
        assert measured(labels, SPACINGS[2], *cut) == whole


def test_csocr_near_and_away_form_clusters_together(measured):
    labels = soil((12, 20, 30), porosity=0.1)
    dual = np.where(
        labels == 1, 7, np.random.default_rng(0).choice([1, 2, 3, 8], labels.shape, p=[0.5, 0.4, 0.05, 0.05])
    )
    sizes = reference.cluster_sizes(np.isin(dual, (3, 8)))
    found = measured(labels, (2, 3, 4), dual=dual.astype(np.uint8))["sizes"]["csocr"]
    assert (found["count"], found["largest"]) == (len(sizes), 24 * sizes.max())
    assert found["mean"] == pytest.approx(24 * sizes.mean())
    assert found["shares"] == pytest.approx(np.bincount(np.log2(sizes).astype(int), sizes) / sizes.sum())
    assert found["edges"][:3] == [24, 48, 96]


def test_profiles_follow_a_leaning_core(measured):
    labels, spacing = soil((300, 40, 90)), (5.0, 2.0, 1.0)
    z, y, x = reference.grid(labels.shape, spacing)
    labels[(y**2 + (x - z / 100) ** 2 > 33**2) | (z < -730)] = 0
    result = measured(labels, spacing, block=64, chunk=16)
    centre = [(each * (labels > 0)).sum((1, 2)) / np.maximum((labels > 0).sum((1, 2)), 1) for each in (y, x)]
    radius = np.hypot(y - centre[0][:, None, None], x - centre[1][:, None, None])
    for profile, place in ((result["by_radius"], radius), (result["by_depth"], z - z.min())):
        bins = len(profile["edges"]) - 1
        count = np.digitize(place, profile["edges"]) - 1
        whole = np.bincount(count[labels > 0], minlength=bins)
        for label, name in enumerate(("pore", "organic", "matrix", "dense"), 1):
            part = np.bincount(count[labels == label], minlength=bins)
            expected = [a / b if b else None for a, b in zip(part, whole, strict=True)]
            assert profile["shares"][name] == pytest.approx(expected, abs=2e-4)
    assert result["by_depth"]["shares"]["pore"][0] is None


def test_undefined_measures_are_null(measured):
    nothing, solid = (measured(np.full((5, 6, 7), label, np.uint8)) for label in (0, 3))
    assert {key for key, value in nothing.items() if value is not None} == {
        "units",
        "notes",
        "distance_to_pore",
        "sizes",
    }
    assert [solid[key] for key in ("clusters", "euler", "percolating_porosity", "surface_area")] == [
        0,
        0,
        0,
        0,
    ]
    assert [solid[key] for key in ("gamma", "mean_diameter", "critical_diameter", "diameters")] == [None] * 4
    assert solid["distance_to_pore"] == {"organic": None, "matrix": None}
    one_slice = measured(soil((1, 20, 20)))
    assert one_slice["percolating_porosity"] is one_slice["critical_diameter"] is None
    for result in (nothing, solid, one_slice):
        assert result["notes"] and json.dumps(result, allow_nan=False)


def test_diameters_agree_with_porespy(measured):
    porespy = pytest.importorskip("porespy")
    pores = reference.blobs((40, 40, 40), 0.3, 3, 0)
    ours = measured(pores)["mean_diameter"]
    radii = ndimage.distance_transform_edt(pores).astype(np.float32)
    unrounded = porespy.filters.local_thickness(pores, radii, method="legacy", sizes=radii[pores])
    assert ours == pytest.approx(2 * unrounded[pores].mean(), rel=1e-6)
    assert 0 <= ours - 2 * porespy.filters.local_thickness(pores, method="dt")[pores].mean() < 2
