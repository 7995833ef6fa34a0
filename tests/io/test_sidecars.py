"""Scanners' headers, and where the voxel size comes from."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from soilct import InputError, open_volume
from soilct.io.sidecars import SUFFIXES, Sidecar
from tests.io.scans import bruker_log, pcr, scan, vgi, write, write_slices

SCAN = scan((4, 10, 14))
CUBE = (32.0, 32.0, 32.0)
XTEKCT = "[XTekCT]\nVoxelSizeX=0.032\nVoxelSizeY=0.032\nVoxelSizeZ=0.032\nUnits=mm\n"
PCA = "[Geometry]\nVoxelSizeX=0.032\n[CT]\nNumberImages=7\n[Image]\nDimX=60\nDimY=30\n"
HEADERS = {
    "core.pcr": pcr(SCAN.shape),
    "core.vgi": vgi(SCAN.shape),
    "core_rec.log": bruker_log(),
    "core.xtekct": XTEKCT,
    "core.pca": PCA,
}
SPELLINGS = {
    "as written": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "lower case": str.lower,
    "byte-order mark": lambda text: "\ufeff" + text,
    "spaces": lambda text: text.replace("=", " =\t").replace("\n", "  \n\n"),
    "decimal comma": lambda text: text.replace("0.", "0,").replace("2.0", "2,0"),
}


def scan_with(folder, name, text):
    write(folder / name, text)
    if name.lower().endswith((".pcr", ".vgi")):
        return write(folder / "core.vol", SCAN.tobytes())
    return write_slices(folder, SCAN, "core_rec{:04}.tif")


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", HEADERS)
def test_headers_however_they_are_saved(name, spelling, tmp_path):
    volume = open_volume(scan_with(tmp_path, name, SPELLINGS[spelling](HEADERS[name])))
    assert (volume.voxel_size, volume.voxel_size_source) == (CUBE, name)
    assert np.array_equal(volume[:], SCAN)


REAL = {
    "Control01_rec.log": 1.65905,
    "Tooth001_rec.log": 8.55949,
    "ge.pca": 11.09417,
    "nikon.xtekct": 23.50855,
    "float32.vgi": 127.1,
    "uint16.vgi": 50,
    "ge.pcr": 99.7554883,
}
REAL_VOLUMES = {
    "float32.vgi": ("LB_BH1_01.vol", (2000, 1401, 1374), "float32"),
    "uint16.vgi": ("24082020_02 WBC-01-2020.vol", (2022, 1139, 1737), "uint16"),
    "ge.pcr": ("volume-test-phoenix.vol", (2023, 1318, 1820), "uint16"),
}


@pytest.mark.parametrize("spelling", ["as written", "CRLF", "upper case", "lower case"])
@pytest.mark.parametrize("name", REAL)
def test_real_headers(name, spelling, data, tmp_path):
    header = write(tmp_path / name, SPELLINGS[spelling]((data / "sidecars" / name).read_text()))
    file, shape, dtype = REAL_VOLUMES.get(name, ("", SCAN.shape, "uint16"))
    if file:
        with open(tmp_path / file, "wb") as sparse:
            sparse.truncate(np.prod(shape) * np.dtype(dtype).itemsize)
    else:
        write_slices(tmp_path, SCAN, header.stem + "{:04}.tif")
    for source in (header, tmp_path, tmp_path / file):
        volume = open_volume(source)
        assert (volume.shape, volume.dtype, volume.voxel_size_source) == (shape, dtype, name)
        assert volume.voxel_size == pytest.approx([REAL[name]] * 3)


@pytest.mark.parametrize(
    ("name", "text", "stored", "skip"),
    [
        ("core.pcr", pcr(SCAN.shape, 10), "<f4", 0),
        ("core.pcr", pcr(SCAN.shape, 1), "u1", 0),
        ("core.vgi", vgi(SCAN.shape, datatype="float", bits=32), "<f4", 0),
        ("core.vgi", vgi(SCAN.shape, datatype="signed integer", more="SkipHeader = 16\n"), "<i2", 16),
    ],
)
def test_the_header_gives_the_type(name, text, stored, skip, tmp_path):
    data = scan(SCAN.shape, stored)
    write(tmp_path / name, text)
    assert np.array_equal(open_volume(write(tmp_path / "core.vol", bytes(skip) + data.tobytes())), data)


def test_a_vgi_gives_x_first(tmp_path):
    text = vgi(SCAN.shape, resolution="0.030 0.032 0.064")
    assert open_volume(scan_with(tmp_path, "core.vgi", text)).voxel_size == (64, 32, 30)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("core.pcr", pcr(SCAN.shape, 7), "Format = '7'"),
        ("core.pcr", pcr(SCAN.shape, size="-1"), "VoxelSizeRec = '-1'"),
        ("core.pcr", pcr(SCAN.shape, size="nan"), "VoxelSizeRec = 'nan'"),
        ("core.pcr", pcr((5, 10, 14)), r"core\.vol has 1,120 bytes, but 5×10×14 uint16 \(from core\.pcr\)"),
        ("core.pcr", "", "gives no Volume_SizeZ"),
        ("core.vgi", vgi(SCAN.shape, bits=12), "BitsPerElement = '12'"),
        ("core_rec.log", bruker_log() + bruker_log("64"), "different values for Pixel Size"),
    ],
)
def test_a_wrong_header_is_named(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_volume(scan_with(tmp_path, name, text))


def test_the_option_comes_before_a_header_and_a_header_before_the_file(tmp_path):
    write_slices(tmp_path, SCAN, "core_rec{}.tif", resolution=(1000, 1000), resolutionunit="centimeter")
    assert open_volume(tmp_path).voxel_size == (10, 10, 10)
    write(tmp_path / "core_rec.log", bruker_log())
    volume = open_volume(tmp_path)
    assert volume.voxel_size == CUBE and "the images say 10 µm" in volume.notes[0]
    write(tmp_path / "core_rec.log", bruker_log("unknown"))
    volume = open_volume(tmp_path, voxel_size="5um")
    assert (volume.voxel_size, volume.voxel_size_source) == ((5, 5, 5), "--voxel-size")


def test_a_reconstruction_at_half_resolution_beats_the_acquisition(tmp_path):
    write(tmp_path / "core.pca", PCA)
    write_slices(tmp_path, scan((7, 30, 60)), "core{:05}.tif")
    scan_with(tmp_path, "core.pcr", pcr(SCAN.shape, size="0.064"))
    for source in (tmp_path, tmp_path / "core.pca"):
        assert (open_volume(source).shape, open_volume(source).voxel_size) == (SCAN.shape, (64, 64, 64))


def test_a_header_that_does_not_fit_the_file_gives_way(tmp_path):
    write(tmp_path / "core.pcr", pcr((8, 20, 28), size="0.016"))
    volume = open_volume(scan_with(tmp_path, "core.vgi", vgi(SCAN.shape)))
    assert (volume.voxel_size, volume.voxel_size_source) == (CUBE, "core.vgi")


def test_each_scan_in_a_folder_gets_only_its_own_header(tmp_path):
    for name, size in (("core1", "0.010"), ("core12", "0.020")):
        (
            write(tmp_path / f"{name}.vol", SCAN.tobytes()),
            write(tmp_path / f"{name}.pcr", pcr(SCAN.shape, size=size)),
        )
    assert [open_volume(tmp_path / name).voxel_size[0] for name in ("core1.vol", "core12.vol")] == [10, 20]
    with pytest.raises(InputError, match="core1.vol, core12.vol"):
        open_volume(tmp_path)
    folder = scan_with(tmp_path / "slices", "core_rec.log", bruker_log())
    other = open_volume(write_slices(folder, SCAN, "other{}.tif") / "other*")
    assert other.voxel_size is None and "core_rec.log" in other.notes[0]


def test_the_only_scan_in_a_folder_takes_a_header_of_any_name(tmp_path):
    write(tmp_path / "core_rec.log", bruker_log())
    tifffile.imwrite(tmp_path / "stack.tif", SCAN, photometric="minisblack")
    assert open_volume(tmp_path / "stack.tif").voxel_size == open_volume(tmp_path).voxel_size == CUBE


def test_slices_are_told_from_the_projections_beside_them(tmp_path):
    write_slices(tmp_path, scan((7, 30, 60)), "core{:04}.tif")
    write(tmp_path / "core.log", bruker_log(reconstructed=False))
    assert np.array_equal(open_volume(scan_with(tmp_path, "core_rec.log", bruker_log())), SCAN)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (
            "core.log",
            bruker_log(projections=(1, 2, 3), reconstructed=False),
            "core.log shows no reconstruction",
        ),
        ("core.log", bruker_log(), "those of the projections in core.log"),
        ("core.pca", PCA, "those of the projections in core.pca"),
    ],
)
def test_projections_are_refused(name, text, reason, tmp_path):
    write(tmp_path / name, text), (tmp_path / "core_Rec").mkdir()
    with pytest.raises(InputError, match=f"{reason}.*may be core_Rec"):
        open_volume(write_slices(tmp_path, scan((7, 30, 60)), "core{:04}.tif"), voxel_size=32)


def test_slices_lost_at_the_end_are_noted(tmp_path):
    more = "Sections Count=6\nResult Image Width (pixels)=14\nResult Image Height (pixels)=10\n"
    assert (
        "missing at either end"
        in open_volume(scan_with(tmp_path, "core_rec.log", bruker_log() + more)).notes[0]
    )


def imagej(unit, pixels, **more):
    return {"imagej": True, "resolution": (pixels, pixels), "metadata": {"axes": "ZYX", "unit": unit, **more}}


def ome(**sizes):
    return {
        "ome": True,
        "metadata": {"axes": "ZYX"} | {f"PhysicalSize{axis}": size for axis, size in sizes.items()},
    }


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, None),
        *(({"resolution": (dpi, dpi), "resolutionunit": "inch"}, None) for dpi in (1, 72, 96, 110, 300)),
        ({"resolution": (28.35, 28.35), "resolutionunit": "centimeter"}, None),
        ({"resolution": (1, 1), "resolutionunit": "centimeter"}, None),
        ({"resolution": (5, 5), "resolutionunit": "none"}, None),
        (imagej("pixel", 1), None),
        (imagej("micron", 1), None),
        (imagej("inch", 72), None),
        (ome(X=1, Y=1, Z=1), None),
        ({"resolution": (793.75, 793.75), "resolutionunit": "inch"}, CUBE),
        ({"resolution": (2540, 2540), "resolutionunit": "inch"}, (10, 10, 10)),
        ({"resolution": (312.5, 312.5), "resolutionunit": "centimeter"}, CUBE),
        (imagej("\\u00B5m", 1 / 32, spacing=64), (64, 32, 32)),
        (imagej("mm", 1 / 0.032, spacing=0.064), (64, 32, 32)),
        (ome(X=32, Y=32, Z=0.064, ZUnit="mm"), (64, 32, 32)),
    ],
    ids=str,
)
def test_a_tiff_gives_a_real_voxel_size_or_none(options, size, tmp_path):
    tifffile.imwrite(tmp_path / "core.tif", SCAN, photometric="minisblack", **options)
    assert open_volume(tmp_path / "core.tif").voxel_size == size


values = st.text(max_size=12) | st.text("0123456789.,e- ", max_size=40) | st.integers().map(str)


@pytest.mark.parametrize("name", HEADERS)
@settings(max_examples=60)
@given(st.data())
def test_any_edit_of_a_header_gives_a_volume_or_a_clear_error(name, tmp_path, data):
    lines = HEADERS[name].splitlines()
    for place in data.draw(st.lists(st.integers(0, len(lines) - 1), min_size=1, max_size=3)):
        key = lines[place].partition("=")[0]
        lines[place] = data.draw(st.sampled_from([f"{key}=", ""])) + data.draw(values)
    scan_with(tmp_path, name, "\n".join(lines))
    for source in (tmp_path, tmp_path / name):
        with suppress(InputError):
            volume = open_volume(source)
            assert volume[:].tobytes() == SCAN.tobytes()
            assert volume.voxel_size is None or all(0 < side < np.inf for side in volume.voxel_size)


@given(st.sampled_from(SUFFIXES), st.text())
def test_any_text_parses_or_gives_a_clear_error(suffix, text):
    header = Sidecar(Path(f"core{suffix}"), text)
    assert header.voxel_size() is None and header.reconstructed_shape() is None
    with pytest.raises(InputError, match=f"core{suffix}"):
        header.layout()
