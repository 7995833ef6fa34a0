"""Every form of input gives the same voxels, lazily, and is left as it was."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from soilct import InputError, open_volume
from soilct_kernels import threads
from tests.io.scans import bruker_log, pcr, scan, snapshot, vgi, write, write_slices

SCAN = scan()
BYTES = scan(dtype="uint8")


def folder(name="s{}.tif", **options):
    return lambda path, data: write_slices(path / "core", data, name, **options)


def stack(name="core.tif", **options):
    def make(path, data):
        tifffile.imwrite(path / name, data, **{"photometric": "minisblack"} | options)
        return path / name

    return make


def pillow_stack(**options):
    def make(path, data):
        first, *rest = map(Image.fromarray, data)
        first.save(path / "core.tif", save_all=True, append_images=rest, **options)
        return path / "core.tif"

    return make


def array(**options):
    def make(path, data):
        zarr.create_array(path / "core.zarr", data=data, **options)
        return path / "core.zarr"

    return make


def vol(suffix, header, given):
    def make(path, data):
        write(path / "core.vol", data.tobytes())
        write(path / f"core{suffix}", header)
        return path / given

    return make


def bruker(path, data):
    write(path / "core" / "core_rec.log", bruker_log())
    return write_slices(path / "core", data, "core_rec{:08}.png")


def npy(path, data):
    np.save(path / "core.npy", data)
    return path / "core.npy"


def in_colour(make):
    return lambda path, data: make(path, np.stack([data] * 3, axis=-1))


def appended(count):
    def make(path, data):
        for z in range(0, len(data), count):
            tifffile.imwrite(path / "core.tif", data[z : z + count].squeeze(), append=True)
        return path / "core.tif"

    return make


FORMS = {
    "folder": folder(),
    "folder .TIFF with spaces and accents": folder("carotte é [2] {}.TIFF"),
    **{
        f"folder {codec}": folder(compression=codec, rowsperstrip=7)
        for codec in ("lzw", "zlib", "deflate", "packbits", "zstd", "lzma", "png")
    },
    "folder with predictor": folder(compression="lzw", predictor=True, rowsperstrip=7),
    "folder big-endian with predictor": folder(compression="zlib", predictor=True, byteorder=">"),
    "folder big-endian": folder(byteorder=">", rowsperstrip=1),
    "folder tiled": folder(tile=(16, 16), compression="zlib"),
    "folder BigTIFF": folder(bigtiff=True, rowsperstrip=9),
    "folder OME": folder("s{}.ome.tif"),
    "folder RGB": in_colour(folder(photometric="rgb")),
    "folder PNG": folder("s{}.png"),
    "glob": lambda path, data: write_slices(path / "core [1]", data, "s{}.TIF") / "s*.tif",
    "stack": stack(),
    "stack without description": stack(metadata=None),
    "stack compressed": stack(compression="zlib", predictor=True, rowsperstrip=16),
    "stack tiled with predictor": stack(tile=(16, 32), compression="lzw", predictor=True, byteorder=">"),
    "stack tiled": stack(tile=(16, 32)),
    "stack big-endian": stack(byteorder=">"),
    "stack RGB": in_colour(stack(photometric="rgb")),
    "stack from libtiff": pillow_stack(compression="tiff_lzw"),
    "stack from Pillow": pillow_stack(),
    "stack RGB tiled": in_colour(stack(photometric="rgb", tile=(16, 32), compression="lzw", predictor=True)),
    "stack appended by slice": appended(1),
    "stack appended in halves": appended(6),
    "BigTIFF": stack("core.btf", bigtiff=True, compression="zstd"),
    "OME-TIFF": stack("core.ome.tif", metadata={"axes": "ZYX"}),
    "OME-TIFF 5D": lambda path, data: stack("core.ome.tif", metadata={"axes": "TCZYX"})(
        path, data[None, None]
    ),
    "ImageJ slices as channels": stack(imagej=True),
    "ImageJ as over 4 GB": stack(imagej=True, truncate=True, byteorder=">", metadata={"axes": "ZYX"}),
    "folder with one stack": lambda path, data: stack()(path, data).parent,
    "zarr 2": array(zarr_format=2, chunks=(5, 16, 16)),
    "zarr 3": array(chunks=(5, 16, 16)),
    "zarr by its zarr.json": lambda path, data: array()(path, data) / "zarr.json",
    "folder with one zarr": lambda path, data: array()(path, data).parent,
    "GE": vol(".pcr", pcr(SCAN.shape), "core.vol"),
    "GE by its header": vol(".PCR", pcr(SCAN.shape), "core.PCR"),
    "GE by its folder": vol(".pcr", pcr(SCAN.shape), ""),
    "GE by a pattern": vol(".pcr", pcr(SCAN.shape), "*.vol"),
    "Nikon": vol(".vgi", vgi(SCAN.shape, r"X:\scans\core.vol"), "core.vol"),
    "Nikon renamed": vol(".vgi", vgi(SCAN.shape, r"X:\scans\old name.vol"), "core.vgi"),
    "Bruker": bruker,
    "Bruker by its log": lambda path, data: bruker(path, data) / "core_rec.log",
    "npy": npy,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_voxels_and_is_left_unchanged(form, tmp_path):
    source = FORMS[form](tmp_path, SCAN)
    before = snapshot(tmp_path)
    volume = open_volume(source)
    volume.check()
    assert (volume.shape, volume.dtype) == (SCAN.shape, np.uint16)
    assert len(pickle.dumps(volume)) < SCAN.nbytes / 4
    buffer = np.zeros((8, 40, 50), np.uint16)
    for count, copy in ((1, volume), (3, pickle.loads(pickle.dumps(volume)))):
        with threads.limit(count):
            assert np.array_equal(copy[:], SCAN) and np.array_equal(copy[7], SCAN[7])
            slab = copy.read(6, 99, out=buffer)
            assert np.shares_memory(slab, buffer) and np.array_equal(slab, SCAN[6:])
    assert volume.fingerprint() == open_volume(source).fingerprint()
    assert snapshot(tmp_path) == before


def test_inputs_are_opened_only_for_reading(tmp_path):
    sources = []
    for number, form in enumerate(FORMS.values()):
        (tmp_path / str(number)).mkdir()
        sources.append(str(form(tmp_path / str(number), SCAN)))
    program = f"""
import os, sys, soilct
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(args))
for source in sys.argv[1:]:
    volume = soilct.open_volume(source)
    volume.check(), volume[:], volume.fingerprint()
flags = [flags for path, _, flags in opened if str(path).startswith({str(tmp_path)!r})]
print(len(flags) > len(sys.argv), any(each & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) for each in flags))
"""
    done = subprocess.run([sys.executable, "-c", program, *sources], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


@pytest.mark.parametrize("form", ["folder", "stack", "stack from Pillow", "npy", "zarr 3"])
def test_opening_and_reading_a_slice_do_not_load_the_scan(form, tmp_path):
    data = np.zeros((64, 256, 256), np.uint16)
    source = (
        array(chunks=(2, 128, 128))(tmp_path, data + 1) if "zarr" in form else FORMS[form](tmp_path, data)
    )
    open_volume(source)[0]
    tracemalloc.start()
    open_volume(source)[33]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 6


@pytest.mark.parametrize(
    "form", ["folder", "folder lzw", "folder RGB", "folder PNG", "stack tiled", "zarr 3"]
)
def test_reading_stays_within_its_estimate(form, tmp_path):
    data = np.random.default_rng(0).integers(0, 4096, (8, 400, 400), np.uint16)
    volume = open_volume((array(chunks=(5, 200, 200)) if "zarr" in form else FORMS[form])(tmp_path, data))
    volume.read(0, 1, out=data)
    with threads.limit(2):
        tracemalloc.start()
        volume.read(1, 7, out=data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < volume.read_memory + 200_000


def test_an_ome_tiff_with_a_file_for_each_slice(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="s{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(12)
    )
    pixels = 'DimensionOrder="XYZCT" Type="uint16" SizeX="50" SizeY="40" SizeZ="12" SizeC="1" SizeT="1"'
    sizes = 'PhysicalSizeX="32" PhysicalSizeY="32" PhysicalSizeZ="64"'
    for z, image in enumerate(SCAN):
        xml = f'<OME UUID="urn:uuid:{z}"><Image><Pixels {pixels} {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"s{z}.ome.tif", image, description=xml, metadata=None)
    assert np.array_equal(open_volume(tmp_path), SCAN) and open_volume(tmp_path).voxel_size == (64, 32, 32)
    assert "give their folder" in open_volume(tmp_path / "s0.ome.tif").notes[0]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "uint32", "float32", "float64"])
@pytest.mark.parametrize(
    "form",
    [
        "folder big-endian",
        "folder with predictor",
        "stack tiled with predictor",
        "stack big-endian",
        "zarr 2",
    ],
)
def test_types_keep_their_values(form, dtype, tmp_path):
    data = scan((5, 20, 30), dtype)
    read = open_volume(FORMS[form](tmp_path, data))[:]
    assert read.dtype == dtype and read.dtype.isnative and np.array_equal(read, data)


def with_palette(path, image, greys_or_colours):
    picture = Image.fromarray(image)
    picture.putpalette(np.broadcast_to(greys_or_colours, (256, 3)).astype(np.uint8).tobytes())
    picture.save(path)
    return path


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_eight_bit_pictures(suffix, tmp_path):
    rgba = np.stack([BYTES] * 3 + [np.full_like(BYTES, 255)], axis=-1)
    for name, data in {"grey": BYTES, "rgb": rgba[..., :3], "rgba": rgba}.items():
        assert np.array_equal(open_volume(write_slices(tmp_path / name, data, f"s{{}}.{suffix}")), BYTES)
    image, ramp = BYTES[0], np.arange(256)[:, None]
    order = np.random.default_rng(0).permutation(256)
    shuffled = with_palette(
        tmp_path / f"a.{suffix}", np.argsort(order).astype(np.uint8)[image], order[:, None]
    )
    inverted = with_palette(tmp_path / f"b.{suffix}", image, 255 - ramp)
    fire = with_palette(tmp_path / f"c.{suffix}", image, ramp * [1, 0, 0])
    for path in (shuffled, inverted, fire):
        assert np.array_equal(open_volume(path)[0], image), path


def test_jpeg_slices_open_with_a_warning(tmp_path):
    volume = open_volume(write_slices(tmp_path, BYTES, "s{}.jpg", quality=98))
    assert np.abs(volume[:].astype(int) - BYTES).max() < 5 and "lossy" in volume.notes[0]


@pytest.mark.parametrize("form", ["folder RGB", "stack RGB", "folder PNG"])
def test_real_colour_is_refused(form, tmp_path):
    colour = np.stack([BYTES, BYTES, 255 - BYTES], axis=-1)
    make = {"folder RGB": folder(), "stack RGB": stack(photometric="rgb")}.get(form, FORMS[form])
    with pytest.raises(InputError, match=r"(core\.tif|s\d+\.(tif|png)).* is a colour image"):
        open_volume(make(tmp_path, colour)).check()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("depth", [1, 3, 4])
def test_few_slices_are_never_taken_for_colour(depth, tmp_path):
    data = BYTES[:depth]
    tifffile.imwrite(tmp_path / "default.tif", data)
    # Before 2027, tifffile wrote this by default: channels that are neither named nor coloured.
    tifffile.imwrite(tmp_path / "imagej.tif", data, imagej=True, metadata={"mode": "grayscale"})
    sources = [tmp_path / "default.tif", tmp_path / "imagej.tif", data]
    for source in [*sources, folder()(tmp_path, data), stack()(tmp_path, data), array()(tmp_path, data)]:
        assert np.array_equal(open_volume(source)[:], data), source


def test_three_equal_planes_are_one_grey_slice(tmp_path):
    path = stack(photometric="rgb", planarconfig="separate")(tmp_path, BYTES[[0, 0, 0]])
    assert np.array_equal(open_volume(path)[:], BYTES[:1])


def test_arrays(xp):
    import torch

    for source in (xp.asarray(SCAN), SCAN.astype(">u2"), np.asfortranarray(SCAN), SCAN[None, None]):
        assert np.array_equal(open_volume(source)[:], SCAN)
    assert open_volume(SCAN[0]).shape == (1, 40, 50)
    tensor = torch.tensor(BYTES, dtype=torch.bfloat16, requires_grad=True)
    assert np.array_equal(open_volume(tensor)[:], BYTES)
    assert np.array_equal(open_volume(zarr.array(SCAN, chunks=(5, 9, 9)))[3:8], SCAN[3:8])


@pytest.mark.parametrize(
    "key",
    [
        np.s_[-1],
        np.s_[2:9:3],
        np.s_[::-1],
        np.s_[:, 5],
        np.s_[..., 3:9],
        np.s_[4, 5, 6],
        np.s_[9:2],
        np.s_[[5, 1], 2:],
    ],
    ids=str,
)
def test_a_volume_is_indexed_like_an_array(key):
    assert np.array_equal(open_volume(SCAN)[key], SCAN[key])


def test_a_buffer_that_does_not_fit_is_refused():
    for buffer in (np.empty_like(BYTES), np.empty_like(SCAN[:2]), np.empty_like(SCAN, order="F")):
        with pytest.raises(ValueError, match="out must be"):
            open_volume(SCAN).read(0, 4, out=buffer)


@pytest.mark.parametrize("form", ["folder", "stack", "zarr 3", "GE"])
def test_a_change_of_one_voxel_changes_the_fingerprint(form, tmp_path):
    changed = SCAN.copy()
    changed[1, 2, 3] += 1
    make = array(chunks=(1, 40, 50), overwrite=True) if "zarr" in form else FORMS[form]
    make(tmp_path, SCAN)
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    before = open_volume(next(tmp_path.glob("core*"))).fingerprint()
    assert open_volume(make(tmp_path, changed)).fingerprint() != before
    assert open_volume(changed).fingerprint() != open_volume(SCAN).fingerprint()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.tif", "does not exist"),
        ("absent*.tif", "no file matches"),
        ("empty", "It is empty"),
        ("text.tif", r"text\.tif"),
        ("text.png", "not a PNG"),
        ("text.dcm", "no DICOM slices"),
        ("text.raw", "--shape Z,Y,X and --dtype"),
        ("text.npy", r"text\.npy"),
    ],
)
def test_what_is_no_scan_is_refused(name, message, tmp_path):
    (tmp_path / "empty").mkdir()
    if name.startswith("text"):
        write(tmp_path / name, "some text that is no image")
    with pytest.raises(InputError, match=message):
        open_volume(tmp_path / name)


@pytest.mark.parametrize(
    "source", ["", None, [1, 2], np.zeros(5), np.zeros((2, 2, 5, 5)), np.zeros((5, 5), complex)]
)
def test_what_is_no_volume_is_refused(source):
    with pytest.raises(InputError):
        open_volume(source)


def test_real_scans(data):
    shapes = {
        "soil_core": (6, 2000, 2000),
        "soil_crop.tif": (48, 384, 384),
        "sandy_soil": (64, 320, 320),
        "carbonate_16bit.tif": (1, 1008, 980),
    }
    volumes = {name: open_volume(data / name) for name in shapes}
    assert {name: (one.shape, one.voxel_size) for name, one in volumes.items()} == {
        name: (shape, None) for name, shape in shapes.items()
    }
    assert np.array_equal(volumes["soil_crop.tif"][:6], volumes["soil_core"][:, 1050:1434, 350:734])
    sandstone = open_volume(data / "sandstone" / "images")
    assert sandstone.step == 50 and sandstone.voxel_size[2] == pytest.approx(2.2315, abs=1e-4)
