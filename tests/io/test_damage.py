"""What `check` must find before a run starts, and what damaged files may not do."""

import struct
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from soilct import InputError, open_volume
from tests.io.scans import cut, pcr, scan, write, write_slices
from tests.io.test_opening import BYTES, FORMS, SCAN


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("number", [1, 4])
@pytest.mark.parametrize(
    ("odd", "said"), [(SCAN[0, :-1], "39×50 uint16"), (SCAN[0].T, "50×40"), (BYTES[0], "uint8")]
)
def test_a_slice_of_another_size_or_type_is_named(suffix, number, odd, said, tmp_path):
    name = f"s{{}}.{suffix}"
    volume = open_volume(write_slices(write_slices(tmp_path, SCAN, name), [odd], name, [number]))
    with pytest.raises(InputError, match=f"but s{number}.{suffix} is .*{said}"):
        volume.check()
    with pytest.raises(InputError, match=f"s{number}.{suffix} is .*{said}"):
        volume[:]


def test_a_signed_slice_among_unsigned_ones_is_named(tmp_path):
    write_slices(write_slices(tmp_path, SCAN), [SCAN[3].view("int16")], numbers=[4])
    with pytest.raises(InputError, match="s4.tif is 40×50 int16"):
        open_volume(tmp_path).check()


def test_slices_may_differ_in_how_they_are_stored(tmp_path):
    write_slices(tmp_path, SCAN)
    for number, options in enumerate([{"compression": "lzw"}, {"byteorder": ">"}, {"bigtiff": True}], 2):
        write_slices(tmp_path, [SCAN[number - 1]], numbers=[number], **options)
    assert np.array_equal(open_volume(tmp_path), SCAN)


@pytest.mark.parametrize("keep", [0, 0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [("tif", {}), ("tif", {"compression": "lzw"}), ("png", {}), ("bmp", {}), ("jpg", {})],
)
def test_truncated_slices_are_named(keep, suffix, options, tmp_path):
    write_slices(tmp_path, BYTES, f"s{{}}.{suffix}", **options)
    cut(tmp_path / f"s3.{suffix}", keep), cut(tmp_path / f"s9.{suffix}", keep)
    with pytest.raises(InputError, match=f"s3.{suffix}.*Also unreadable: s9.{suffix}"):
        open_volume(tmp_path).check()
    with pytest.raises(InputError, match=f"s3.{suffix}"):
        open_volume(tmp_path)[2]


STACKS = [name for name in FORMS if name.startswith(("stack", "Big", "OME", "ImageJ"))]


@pytest.mark.parametrize("keep", [0, 0.001, 0.3, 0.5, 0.9])
@pytest.mark.parametrize("form", [*STACKS, "GE", "Nikon", "npy"])
def test_a_truncated_file_is_never_a_shorter_scan(form, keep, tmp_path):
    path = cut(FORMS[form](tmp_path, SCAN), keep)
    with pytest.raises(InputError, match=path.name):
        open_volume(path).check()


def test_a_file_that_shrinks_after_opening_is_named(tmp_path):
    volume = open_volume(path := FORMS["stack"](tmp_path, SCAN))
    cut(path, 0.5)
    with pytest.raises(InputError, match="core.tif is truncated"):
        volume[:]


def test_an_odd_page_is_named_and_a_thumbnail_is_skipped(tmp_path):
    for name, kind in (("odd.tif", 0), ("thumbnail.tif", 1)):
        with tifffile.TiffWriter(tmp_path / name) as writer:
            for image in SCAN:
                writer.write(image, metadata=None)
            writer.write(SCAN[0, ::4, ::4], metadata=None, subfiletype=kind)
    with pytest.raises(InputError, match="odd.tif, page 13, is 10×13 uint16"):
        open_volume(tmp_path / "odd.tif").check()
    assert np.array_equal(open_volume(tmp_path / "thumbnail.tif"), SCAN)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}])
def test_several_channels_are_refused(options, tmp_path):
    tifffile.imwrite(tmp_path / "two.tif", SCAN.reshape(6, 2, 40, 50), metadata={"axes": "ZCYX"}, **options)
    with pytest.raises(InputError, match="one channel"):
        open_volume(tmp_path / "two.tif")


def test_an_absurd_size_is_refused_with_the_limit(tmp_path):
    write(tmp_path / "a.vol", b"1234"), write(tmp_path / "a.pcr", pcr((10**12, 10**6, 10**6)))
    write_slices(tmp_path, [SCAN[0]], "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif", mode="r+b") as file:
        file.pages[0].tags["ImageWidth"].overwrite(2**31)
    tifffile.imwrite(tmp_path / "c.tif", SCAN[0], description="ImageJ=1.5\nimages=999999999\n", metadata=None)
    bmp = bytearray((write_slices(tmp_path, [BYTES[0]], "d.bmp") / "d.bmp").read_bytes())
    struct.pack_into("<ii", bmp, 18, 10**6, 10**6)
    for path in (tmp_path / "a.vol", tmp_path / "b.tif", tmp_path / "c.tif", write(tmp_path / "d.bmp", bmp)):
        with pytest.raises(InputError, match="The limit is 32,768"):
            open_volume(path)


def test_a_size_well_above_any_core_opens(tmp_path):
    with open(tmp_path / "huge.raw", "wb") as file:
        file.truncate(40_000 * 4096 * 4096)
    volume = open_volume(tmp_path / "huge.raw", shape="40000,4096,4096", dtype="uint8")
    assert volume[39_999].shape == (4096, 4096)


@pytest.mark.parametrize(
    ("dtype", "stored"), [("uint16", "<u2"), ("uint16be", ">u2"), ("f32", "<f4"), ("int16", "<i2")]
)
def test_raw(dtype, stored, tmp_path):
    data = scan(dtype=stored[1:])
    path = write(tmp_path / "core.bin", data.astype(stored).tobytes())
    assert np.array_equal(open_volume(path, shape="12x40x50", dtype=dtype), data)
    with pytest.raises(InputError, match=f"core.bin has {data.nbytes:,} bytes, but 13×40×50"):
        open_volume(path, shape=(13, 40, 50), dtype=dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "advice"),
    [
        ("90,70,40", "uint16", "try 40,70,90"),
        ("40,90,70", "uint16", "try 40,70,90"),
        ("40,70,90", ">u2", r"--dtype uint16\."),
    ],
)
def test_raw_options_in_the_wrong_order_are_caught(shape, dtype, advice, tmp_path):
    with pytest.raises(InputError, match=advice):
        open_volume(write(tmp_path / "core.raw", scan((40, 70, 90)).tobytes()), shape=shape, dtype=dtype)


@given(st.tuples(st.integers(1, 70), st.integers(20, 70), st.integers(20, 70)), st.integers(0, 3))
def test_right_raw_options_are_never_doubted(tmp_path, shape, kind):
    noise = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    data = [scan(shape), noise, scan(shape) >> 14, np.arange(noise.size).reshape(shape).astype("u2")][kind]
    path = write(tmp_path / "core.raw", data.tobytes())
    assert np.array_equal(open_volume(path, shape=shape, dtype="uint16"), data)


def test_options_for_raw_files_must_agree_with_other_forms(tmp_path):
    with pytest.raises(InputError, match="are for raw files"):
        open_volume(FORMS["stack"](tmp_path, SCAN), shape="6,80,50", dtype="uint16")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["stack compressed", "stack from Pillow", "ImageJ as over 4 GB", "OME-TIFF"])
@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=4))
def test_any_damage_to_a_tiff_header_gives_voxels_or_a_clear_error(form, tmp_path, changes):
    path = FORMS[form](tmp_path, SCAN[:5, :8, :9])
    data = bytearray(path.read_bytes())
    for place, value in changes:
        data[place] = value
    with suppress(InputError):
        volume = open_volume(write(path, data))
        volume.check()
        assert volume[:2].shape[1:] == volume.shape[1:]
