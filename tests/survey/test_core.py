"""Finding the soil."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.reference.phantom import simple_phantom
from soilct import open_volume
from soilct.errors import InputError
from soilct.phantom.core import Phantom
from soilct.phantom.ranges import random_phantom
from soilct.survey.survey import survey


def mask_of(image, **options):
    return survey(open_volume(image), **options).mask(image, 0)


def assert_follows(mask, soil, kept=0.9):
    assert (mask & ~soil).sum() < 0.002 * mask.sum()
    assert (mask & soil).sum() > kept * soil.sum()


@cache
def column():
    return simple_phantom((48, 144, 144), 1, wall=0.4, cupping=0.1, drift=0.08)


@pytest.mark.parametrize(
    "options",
    [
        {"wall": 0.35},
        {"wall": 0.65, "gap": 0},
        {"wall": 1.0, "gap": 0},
        {"wall": 1.0, "gap": 4},
        {"wall": 3.0, "porosity": 0.3},
        {"wall": 0, "porosity": 0.25},
        {"wall": 0.5, "tilt": 6},
        {"wall": 0.5, "porosity": 0, "organic": 0, "noise": 0},
    ],
    ids=str,
)
def test_wall_gap_and_ends_are_left_out(options):
    image, labels = simple_phantom((48, 144, 144), 2, **options)
    assert_follows(mask_of(image), labels > 0)


@pytest.mark.parametrize("wall", ["plastic", "pvc", "metal", "none"])
def test_an_oval_column_with_an_uneven_gap_in_a_round_field_of_view(wall):
    image, labels = Phantom((3, 300, 300), 3, wall=wall, gap=0.06, oval=0.04, circular=True, noise=0.2).read(
        0, 3
    )
    assert_follows(mask_of(image), labels > 0)


def test_a_lumpy_aggregate_in_air():
    image, _ = simple_phantom((56, 120, 120), 4, noise=0)
    z, y, x = np.ogrid[-28:28, -52:68, -60:60]
    soil = np.sqrt((2 * z) ** 2 + y**2 + x**2) < 44 + 3 * np.cos(3 * np.arctan2(y, x))
    noise = np.random.default_rng(0).normal(0, 2000, image.shape)
    mask = mask_of(np.where(soil, image, 10_000) + noise)
    assert (mask & ~soil).sum() < 0.005 * mask.sum()
    assert (mask & soil).sum() > 0.85 * soil.sum()


@pytest.mark.parametrize("grey", [19_000, 30_000, 60_000])
def test_a_base_plate_is_not_soil(grey):
    image, labels = (part.copy() for part in column())
    inside = labels[24] > 0
    image[42:46, inside] = grey + np.random.default_rng(0).normal(0, 1500, (4, inside.sum()))
    labels[42:] = 0
    assert_follows(mask_of(image), labels > 0, kept=0.88)


@pytest.mark.parametrize("seed", [1062, 1187, 2471, 2633])
def test_a_crop_of_nodules_or_loose_grains_is_no_sample_in_air(seed):
    image, labels = random_phantom(seed).read(0, 24)
    assert_follows(mask_of(image), labels > 0, 0.98)


def test_a_crack_across_the_whole_core_is_part_of_the_soil():
    image, labels = (part.copy() for part in column())
    inside = labels[24] > 0
    image[23:25, inside] = image[0, inside]
    assert_follows(mask_of(image)[20:28], labels[20:28] > 0, kept=0.92)


@pytest.mark.parametrize("cut", [13, 22])
def test_a_crop_as_tight_as_the_wall_or_tighter(cut):
    image, labels = (part[:, cut + 1 : 145 - cut, cut : 144 - cut] for part in column())
    assert_follows(mask_of(np.ascontiguousarray(image)), labels > 0)


@pytest.mark.parametrize("blank", [0, 65535, np.nan])
def test_blank_corners_are_outside_and_the_field_of_view_is_kept(blank):
    image = simple_phantom((2, 200, 200), 5, porosity=0.3)[0].astype(np.float32)
    field = np.broadcast_to(np.hypot(*np.ogrid[-99.5:100, -99.5:100]) < 100, image.shape)
    assert_follows(mask_of(np.where(field, image, np.float32(blank))), field, kept=0.93)


@given(
    shape=st.tuples(st.sampled_from([1, 3, 12]), st.integers(40, 90), st.integers(40, 90)),
    seed=st.integers(0, 1000),
    porosity=st.sampled_from([0, 0.01, 0.1, 0.45]),
    noise=st.sampled_from([0.02, 0.3]),
)
def test_interior_crops_stay_whole(shape, seed, porosity, noise):
    assert mask_of(simple_phantom(shape, seed, porosity=porosity, organic=0, noise=noise)[0]).all()


@given(shape=st.tuples(*[st.integers(1, 30)] * 3), seed=st.integers(0, 99), dtype=st.sampled_from("BhHif"))
def test_any_small_array_gives_a_finite_scale_or_is_called_blank(shape, seed, dtype):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, rng.choice([2, 3, 200]), shape).astype(dtype)
    if (image.min(axis=(1, 2)) == image.max(axis=(1, 2))).all():
        with pytest.raises(InputError, match="blank"):
            survey(open_volume(image))
        return
    found = survey(open_volume(image))
    assert found.air < found.matrix
    assert np.isfinite(found.grey(image, 0, found.mask(image, 0))).all()


def test_nan_and_blank_slices_are_not_soil():
    image = simple_phantom((6, 64, 64), 6)[0].astype(np.float32)
    image[2], image[4, 10:20, 30:40], image[5, 0, :2] = 0, np.nan, (np.inf, -np.inf)
    expected = np.isfinite(image)
    expected[2] = False
    assert (mask_of(image) == expected).all()


def test_none_and_a_users_mask_override_the_search():
    image, labels = column()
    assert mask_of(image, core="none").all()
    assert survey(open_volume(image), core="none").scale == survey(open_volume(image)).scale
    drawn = (labels > 0).astype(np.uint8)
    assert (mask_of(image, core=open_volume(drawn)) == drawn).all()
    assert (mask_of(image, core=open_volume(255 * drawn[24])) == drawn[24]).all()
    with pytest.raises(InputError, match="marks no soil"):
        mask_of(image, core=open_volume(0 * drawn))


def test_the_window_holds_all_the_soil():
    image, _ = column()
    found = survey(open_volume(image))
    mask = found.mask(image, 0)
    assert mask[:, *found.window].sum() == mask.sum()
    assert mask[0][found.window].size < 0.85 * mask[0].size


def test_real_scans(data):
    for name, kind, share in (
        ("soil_core", "column", (0.63, 0.69)),
        ("carbonate_16bit.tif", "interior", (0.71, 0.76)),
        ("sandstone/images/Sandstone_Versa0050.tif", "no wall", (0.55, 0.59)),
        ("soil_crop.tif", "interior", (1, 1)),
        ("sandy_soil", "interior", (1, 1)),
    ):
        volume = open_volume(data / name)
        found = survey(volume)
        assert found.describe()["core"]["kind"] == kind, name
        assert share[0] <= found.mask(volume[:1], 0).mean() <= share[1], name
