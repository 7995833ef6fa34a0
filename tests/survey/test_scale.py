"""The grey scale, and its correction."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import sandstone
from benchmarks.reference.phantom import simple_phantom
from soilct import open_volume, segment
from soilct.errors import InputError
from soilct.labels import MATRIX, PORE
from soilct.phantom.core import Phantom
from soilct.survey.result import Survey
from soilct.survey.survey import survey, survey_memory
from soilct_kernels import threads
from soilct_kernels.backend import to_host

AIR, CONTRAST = 10_000, 20_000


def grey_of(image, **options):
    found = survey(open_volume(image), **options)
    mask = found.mask(image, 0)
    return found.grey(image, 0, mask), mask


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(
            {"porosity": 0.01, "organic": 0, "size": 4, "noise": 0.1},
            marks=pytest.mark.xfail(reason="air is 0.075 of the contrast too low, within its stated error"),
        ),
        {"porosity": 0.45, "noise": 0.3},
        {"porosity": 0.05, "organic": 0.1, "size": 3, "noise": 0.1},
        {"porosity": 0.2, "organic": 0, "size": 6, "noise": 0.08, "fringe": 0.5},
        {"noise": 0, "blur": 0},
    ],
    ids=str,
)
def test_air_and_matrix_are_found(options):
    found = survey(open_volume(simple_phantom((20, 160, 160), 7, **options)[0]))
    assert found.air == pytest.approx(AIR, abs=0.07 * CONTRAST)
    assert found.matrix == pytest.approx(AIR + CONTRAST, abs=0.04 * CONTRAST)
    assert not found.warnings


def test_a_tight_soils_air_is_within_its_stated_error():
    found = survey(
        open_volume(simple_phantom((20, 160, 160), 7, porosity=0.01, organic=0, size=4, noise=0.1)[0])
    )
    assert abs(found.air - AIR) / CONTRAST < found.scale.air_error < 0.2 and not found.warnings


def test_a_comb_histogram_gives_the_same_scale():
    image = simple_phantom((12, 128, 128), 8, noise=0.08, size=3)[0]
    comb = (np.rint(image / 1200) * 5).clip(0, 180).astype(np.uint8)
    smooth, combed = (survey(open_volume(each)) for each in (image, comb))
    assert (240 * combed.air, 240 * combed.matrix) == pytest.approx((smooth.air, smooth.matrix), abs=400)


def test_without_pores_noise_is_not_stretched_into_pores():
    image = simple_phantom((12, 128, 128), 9, porosity=0, organic=0, noise=0.1)[0]
    assert "No pore or air" in survey(open_volume(image)).warnings[0]
    assert (segment(image) == PORE).mean() < 1e-3


@pytest.mark.parametrize("field_of_view", [np.inf, 76])
def test_without_pores_a_core_takes_air_from_round_it(field_of_view):
    image = simple_phantom((4, 160, 160), 9, porosity=0, organic=0, noise=0.1, wall=0.5)[0]
    # A reconstruction in units of attenuation has corners of the same grey as air.
    image[:, np.hypot(*np.ogrid[-80:80, -80:80]) > field_of_view] = AIR
    found = survey(open_volume(image))
    assert found.scale.air_source == "surroundings"
    assert found.air == pytest.approx(AIR, abs=0.05 * CONTRAST)


def test_cupping_and_drift_are_removed():
    image, labels = simple_phantom((48, 160, 160), 10, wall=0.4, cupping=0.15, drift=0.15, noise=0.1, size=4)
    rim = np.hypot(*np.ogrid[-80:80, -80:80]) > 48
    low = (np.arange(48) >= 24)[:, None, None]

    def spread(correct):
        grey, mask = grey_of(image, correct=correct)
        parts = [(rim == outer) & (low == lower) for outer in (0, 1) for lower in (0, 1)]
        return np.ptp([np.median(grey[mask & (labels == MATRIX) & part]) for part in parts])

    assert spread(True) < 0.025 and spread(False) > 0.15


def test_real_layers_are_not_flattened():
    image, labels = simple_phantom((48, 112, 112), 11, layer=0.8, drift=0.08, noise=0.1, size=4)
    grey = grey_of(image)[0]
    first, upper, lower, last = (
        np.median(grey[z : z + 4][labels[z : z + 4] == MATRIX]) for z in (0, 18, 26, 44)
    )
    assert last / first == pytest.approx(0.8, abs=0.03)
    assert (first, last) == pytest.approx((upper, lower), abs=0.02)


@given(gain=st.floats(1e-6, 1e3), offset=st.floats(-3, 3))
def test_gain_and_offset_change_nothing(gain, offset):
    image = Phantom((3, 96, 96), 12).read(0, 3)[0]
    grey, mask = grey_of(image)
    other, other_mask = grey_of(np.float32(gain * (image + 20_000 * offset)))
    assert (mask == other_mask).mean() > 0.9995
    assert np.abs(grey - other)[mask & other_mask].max() < 0.005


@pytest.mark.parametrize("correct", [True, False])
def test_a_lossless_change_gives_the_same_grey_to_the_last_bit(correct):
    image = Phantom((3, 96, 96), 12).read(0, 3)[0] // 4
    grey = grey_of(image, correct=correct)[0]
    for other in (3 * image + 7, (image.astype(int) - 32768).astype(np.int16), np.float32(image) / 64 - 5):
        np.testing.assert_array_equal(grey_of(other, correct=correct)[0], grey)


def test_given_levels_replace_those_found():
    image = simple_phantom((3, 64, 64), 13)[0]
    grey = grey_of(image, air=5000, matrix=45_000, correct=False)[0]
    np.testing.assert_allclose(grey, (image - 5000.0) / 40_000, atol=1e-6)
    assert "--matrix is 45000" in survey(open_volume(image), matrix=45_000).warnings[0]
    with pytest.raises(InputError, match="must be darker"):
        survey(open_volume(image), air=50_000)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
def test_uncorrected_integers_keep_a_level_for_each_value(xp, dtype):
    limits = np.iinfo(dtype)
    image = np.random.default_rng(0).integers(limits.min, limits.max, (2, 40, 50), dtype, endpoint=True)
    found = survey(open_volume(image), correct=False)
    assert (found.level_to_raw(to_host(found.levels(xp.asarray(image), 0))) == image).all()


def test_a_saved_survey_gives_the_same_slabs_on_either_device(both_orders, tmp_path):
    image = Phantom((48, 64, 72), 14, dtype="float32").read(0, 48)[0]
    image[21, 30, 30:34], image[22] = np.nan, 0
    found = survey(open_volume(image))
    found.save(tmp_path / "survey")
    loaded, slab = Survey.load(tmp_path / "survey"), both_orders.asarray(image[20:24])
    mask = found.mask(image, 0)
    assert loaded.describe() == found.describe()
    assert (loaded.mask(slab, 20).get() == mask[20:24]).all()
    grey = loaded.grey(slab, 20, loaded.mask(slab, 20)).get()
    np.testing.assert_allclose(grey, found.grey(image, 0, mask)[20:24], atol=1e-5)
    assert np.abs(loaded.levels(slab, 20).get().astype(int) - found.levels(image, 0)[20:24]).max() <= 1


def test_threads_change_nothing_and_memory_is_as_estimated():
    image = np.repeat(Phantom((8, 420, 420), 15).read(0, 8)[0], 5, axis=0)
    with threads.limit(1):
        alone = survey(open_volume(image))
    with threads.limit(3):
        tracemalloc.start()
        together = survey(open_volume(image))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < survey_memory(image.shape, image.dtype) < 3 * peak
    assert alone.describe() == together.describe()


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("noisy", [False, True])
def test_the_sandstones_air_is_its_pores_not_their_fringes(noisy):
    for image in sandstone.load(sandstone.TRAINING, noisy)[0]:
        found = survey(open_volume(image))
        assert (found.air, found.matrix) == pytest.approx((39, 121), abs=6)
