"""Which files are the slices, and in what order."""

from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from soilct import InputError, open_volume
from soilct.io.series import find_series
from tests.io.scans import scan, write, write_slices

SCAN = scan()
NAMES = [f"s{number}.tif" for number in range(1, 13)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (NAMES[:6] + NAMES[7:], "Slice 7 is missing.*s6.tif and s8.tif"),
        (NAMES[:3] + NAMES[7:], "Slices 4 to 7 are missing"),
        ([*NAMES, "s07.tif"], "slice 7 twice: s07.tif and s7.tif"),
        ([*NAMES, "s7.TIFF"], "slice 7 twice"),
        (["s0.tif", "s50.tif", "s150.tif"], "Slice 100 is missing"),
        (["s0.tif", "s2.tif", "s5.tif"], "uneven: s5.tif follows s2.tif"),
        (NAMES + [f"t{i}.tif" for i in range(10)], "s1.tif … s12.tif .* and t0.tif … t9.tif"),
        ([f"core{c}_{i}.tif" for c in (1, 2) for i in range(9)], "core1_0.tif .* and core2_0.tif"),
        (NAMES + [name.replace("tif", "png") for name in NAMES], "s1.png .* and s1.tif"),
        (["top.tif", "bottom.tif"], "bottom.tif and top.tif"),
        (["notes.txt", "rec"], "no TIFF.*notes.txt, rec"),
    ],
)
def test_an_unclear_series_is_refused_by_name(names, message):
    with pytest.raises(InputError, match=message):
        find_series(names, "folder")


@pytest.mark.parametrize(
    "pattern",
    [
        "{}.tif",
        "core ({}).tif",
        "2024-05-01_core3_{:04}_8bit.tif",
        "s{0}_z{0}5um.tif",
        "s{0:03}_12{0}{0}.tif",
        "plot_prev_{}.tif",
    ],
)
def test_other_numbers_in_a_name_do_not_upset_the_order(pattern):
    names = [pattern.format(number) for number in range(1, 30)]
    assert find_series([*names, "overview.tif"], "folder").names == names


def test_both_spellings_of_an_accent_are_one_series():
    names = ["\u00e91.tif", "e\u03012.tif", "\u00e93.tif"]
    assert find_series(names, "folder").names == names


def test_clutter_is_skipped_and_listed(tmp_path):
    write_slices(tmp_path, SCAN, "core_{}.tif")
    clutter = ["Thumbs.db", "._core_1.tif", "core__spr.tif", "core_3 - Copy.tif"]
    clutter += [f"core_prev_{number}.tif" for number in range(5)]
    for name in clutter:
        write(tmp_path / name, "clutter")
    volume = open_volume(tmp_path)
    assert np.array_equal(volume[:], SCAN)
    assert all(name in volume.notes[0] for name in clutter)


def test_a_sampled_series_says_so(tmp_path):
    volume = open_volume(write_slices(tmp_path, SCAN[:3], numbers=[0, 50, 100]))
    assert (volume.step, volume.contiguous) == (50, False) and "sampled series" in volume.notes[0]


def test_a_pattern_chooses_one_of_two_series(tmp_path):
    write_slices(write_slices(tmp_path, SCAN, "a{}.tif"), SCAN[::-1], "b{}.tif")
    assert np.array_equal(open_volume(tmp_path / "b*"), SCAN[::-1])


def test_one_file_of_a_series_points_to_the_rest(tmp_path):
    volume = open_volume(write_slices(tmp_path, SCAN) / "s3.tif")
    assert np.array_equal(volume[:], SCAN[2:3]) and "one slice of 12" in volume.notes[0]


def test_snapshots_are_not_taken_for_the_stack_beside_them(tmp_path):
    tifffile.imwrite(write_slices(tmp_path, SCAN[:3], "view{}.png") / "core.tif", SCAN)
    with pytest.raises(InputError, match="core.tif, and 3 slices from view1.png"):
        open_volume(tmp_path)


@pytest.mark.parametrize("options", [{}, {"imagej": True, "truncate": True}])
def test_numbered_stacks_are_not_taken_for_slices(options, tmp_path):
    with pytest.raises(InputError, match="core1.tif is a stack"):
        open_volume(write_slices(tmp_path / "a", [SCAN, SCAN], "core{}.tif", **options))
    with pytest.raises(InputError, match="core2.tif is a stack"):
        open_volume(write_slices(tmp_path / "b", [SCAN[0], SCAN], "core{}.tif", **options)).check()


letters = st.text(st.characters(categories=["L"]) | st.sampled_from(" _-()[]~"), max_size=8)


@settings(max_examples=200)
@given(
    letters,
    letters,
    st.integers(0, 2000),
    st.integers(1, 60),
    st.integers(2, 40),
    st.integers(0, 8),
    st.data(),
)
def test_any_even_series_comes_out_in_order(before, after, start, step, count, width, data):
    names = [f"{before}{start + step * i:0{width}}{after}.tif" for i in range(count)]
    found = find_series(data.draw(st.permutations(names)), "folder")
    assert (found.names, found.step, found.skipped) == (names, step, [])
    if count > 3:
        lost = data.draw(st.integers(1, count - 2))
        with pytest.raises(InputError, match=f"Slice {start + step * lost} is missing"):
            find_series(names[:lost] + names[lost + 1 :], "folder")


@settings(max_examples=200)
@given(
    st.sets(st.builds(str.__add__, st.text("s_01٣²9. -é") | st.text(), st.sampled_from([".tif", ".PNG", ""])))
)
def test_any_names_give_a_series_or_a_clear_error(names):
    with suppress(InputError):
        found = find_series(names, "folder")
        assert found.names and sorted(found.names + found.skipped) == sorted(names)
