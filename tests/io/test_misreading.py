"""Files that could be read wrongly in silence give the right result, or say what is in doubt."""

import json
import re

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

import soilct
from soilct.commands.evaluate import evaluate
from soilct.io.stated_size import state_size
from soilct.report.headline import headline

RNG = np.random.default_rng(0)
DATA = RNG.integers(0, 60_000, (20, 24, 32)).astype(np.uint16)
FROM_ZERO = RNG.choice(3, (4, 24, 32), p=[0.75, 0.2, 0.05]).astype(np.uint8)


def stack(path, data=DATA, **options):
    tifffile.imwrite(path, data, **options)
    return path


def slices(folder, name="s{}.tif", numbers=range(20), data=DATA):
    folder.mkdir(exist_ok=True)
    for number, image in zip(numbers, data, strict=False):
        tifffile.imwrite(folder / name.format(number), image)
    return folder


@pytest.mark.parametrize("labels", [FROM_ZERO, np.where(RNG.random(FROM_ZERO.shape) < 0.03, 3, FROM_ZERO)])
def test_classes_that_count_from_zero_are_asked_about(labels, tmp_path):
    with pytest.raises(soilct.InputError, match="--zero solid"):
        soilct.measure(labels, tmp_path)
    assert soilct.measure(labels, tmp_path, zero="solid")["porosity"] == pytest.approx((labels == 1).mean())


def test_a_zero_round_the_labels_is_the_outside(tmp_path):
    labels = np.pad(np.where(FROM_ZERO, 1, 2), ((0, 0), (9, 9), (9, 9)))
    assert soilct.measure(labels, tmp_path)["porosity"] == pytest.approx((FROM_ZERO > 0).mean())


def test_false_pores_on_a_zero_class_are_counted(tmp_path):
    pores = (FROM_ZERO == 1) | (np.random.default_rng(1).random(FROM_ZERO.shape) < 0.3)
    files = [
        str(stack(tmp_path / name, data, photometric="minisblack"))
        for name, data in (("found.tif", pores * np.uint8(255)), ("truth.tif", FROM_ZERO))
    ]
    with pytest.raises(soilct.InputError, match="--zero solid"):
        evaluate(*files)
    found = evaluate(*files, zero="solid")["classes"]["pore"]["pooled"]["iou"]
    assert found == pytest.approx((FROM_ZERO == 1).sum() / pores.sum())


def test_another_phase_is_not_called_porosity(tmp_path):
    summary = soilct.measure(np.where(FROM_ZERO, FROM_ZERO, 3), tmp_path, phase=2)
    assert summary["porosity"] == pytest.approx((FROM_ZERO == 2).mean())
    lines = [line for line in headline(summary).splitlines() if "porosity" in line or "label 2" in line]
    assert [line.split()[-1] for line in lines] == [f"{(label == FROM_ZERO).mean():.2%}" for label in (1, 2)]


def test_white_is_one_in_a_bilevel_tiff_and_true_in_tifffiles_own(tmp_path):
    white = FROM_ZERO[0] == 1
    other = stack(tmp_path / "a.tif", ~white, photometric="miniswhite", software=False, metadata=None)
    for path in (other, stack(tmp_path / "b.tif", white)):
        volume = soilct.open_volume(path)
        assert np.array_equal(volume[0], white) and "WhiteIsZero" in volume.notes[0]


@pytest.mark.parametrize(
    ("stated", "size", "said"),
    [
        ([(64, "\\u03BCm"), (32, "\\u03BCm"), (32, "\\u00B5m")], (64, 32, 32), None),
        ([(1, None), (32, "micrometer"), (32, "micrometer")], (32, 32, 32), "placeholder"),
        ([(64, None), (32, "um"), (32, "um")], (64, 32, 32), None),
        ([(1, "um"), (32, "um"), (32, "um")], (32, 32, 32), "placeholder"),
        ([(1, "mm"), (0.032, "mm"), (0.032, "mm")], (32, 32, 32), "placeholder"),
        ([(1, "mm"), (0.4, "mm"), (0.4, "mm")], (1000, 400, 400), None),
        ([(2, "parsec"), (2, "parsec"), (2, "parsec")], None, "not understood"),
        ([(64, None), (32, None), (32, None)], None, "not understood"),
        ([(1, "pixel"), (1, "pixel"), (1, "pixel")], None, None),
    ],
)
def test_a_stated_size_is_used_or_its_doubt_is_named(stated, size, said):
    state_size(volume := soilct.open_volume(DATA), stated, "header")
    assert volume.voxel_size == size and (said in volume.doubts[0] if said else not volume.notes)


def test_ome_zarr_0_6_has_its_size(tmp_path):
    axes = [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"]
    steps = [
        {"type": "scale", "scale": [0.064, 0.032, 0.032]},
        {"type": "translation", "translation": [1] * 3},
    ]
    transform = {"type": "sequence", "transformations": steps, "output": {"name": "physical"}}
    image = {
        "coordinateSystems": [{"name": "physical", "axes": axes}],
        "datasets": [{"path": "s0", "coordinateTransformations": [transform]}],
    }
    zarr.create_group(tmp_path, attributes={"ome": {"multiscales": [image]}}).create_array("s0", data=DATA)
    assert soilct.open_volume(tmp_path).voxel_size == (64, 32, 32)


@pytest.mark.parametrize(
    ("per_cm", "size"), [(28, None), (38, None), (118, None), (236, None), (250, (40, 40, 40))]
)
def test_a_print_resolution_in_centimetres_is_no_size(per_cm, size, tmp_path):
    path = stack(tmp_path / "a.tif", resolution=(per_cm, per_cm), resolutionunit="centimeter")
    assert soilct.open_volume(path).voxel_size == size


def test_a_reconstruction_at_half_resolution_does_not_take_the_acquisitions_size(tmp_path):
    (slices(tmp_path, "core{}.tif", data=DATA[:, :, :24]) / "core.pca").write_text(
        "[Geometry]\nVoxelSizeX=0.016\n[Image]\nDimX=48\nDimY=40\n"
    )
    volume = soilct.open_volume(tmp_path)
    assert volume.voxel_size is None and "in doubt" in volume.doubts[0]
    sides = "Volume_SizeX=24\nVolume_SizeY=24\nVolume_SizeZ=20"
    (tmp_path / "half.pcr").write_text(f"[VolumeData]\n{sides}\nVoxelSizeRec=0.032\n")
    assert soilct.open_volume(tmp_path).voxel_size == (32, 32, 32)


def test_a_stack_and_a_header_that_differ_in_depth_are_both_named(tmp_path):
    stack(
        tmp_path / "core.tif",
        imagej=True,
        resolution=(1 / 32, 1 / 32),
        metadata={"axes": "ZYX", "unit": "um", "spacing": 96},
    )
    (tmp_path / "core.pcr").write_text("[VolumeData]\nVoxelSizeRec=0.032\n")
    assert re.search("core.pcr.*32 µm.*96 × 32 × 32", soilct.open_volume(tmp_path / "core.tif").doubts[0])


@pytest.mark.parametrize(("numbered", "binning", "spacing"), [(1, 1, 64), (2, 1, 64), (2, 2, 32), (1, 2, 32)])
def test_brukers_section_step_spaces_the_slices_in_stores_and_meshes(numbered, binning, spacing, tmp_path):
    from soilct.commands.export import export
    from soilct.phantom.core import Phantom

    image = Phantom((6, 64, 64), core=False).read(0, 6)[0]
    folder = slices(tmp_path / "scan", "s_rec{}.tif", range(0, 6 * numbered, numbered), image)
    log = f"Pixel Size (um)=32\nSection to Section Step=2\nUndersampling factor={binning}\n"
    (folder / "s_rec.log").write_text(f"[Reconstruction]\n{log}")
    soilct.run(folder, tmp_path / "run", method="otsu", no_measures=True, device="cpu")
    image = json.loads((tmp_path / "run/phases.ome.zarr/zarr.json").read_text())["attributes"]["ome"][
        "multiscales"
    ][0]
    assert image["datasets"][0]["coordinateTransformations"][0]["scale"] == [spacing, 32, 32]
    export(tmp_path / "run", tmp_path / "out", classes=["pore"], quiet=True)
    assert soilct.open_volume(tmp_path / "out/pore.tif").voxel_size == (spacing, 32, 32)
    header, body = (tmp_path / "out/pore.ply").read_bytes().split(b"end_header\n")
    points = np.frombuffer(body, "<f4", 3 * int(re.search(rb"vertex (\d+)", header)[1]))
    assert np.ptp(points[2::3]) == 6 * spacing


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@given(depths=st.lists(st.sampled_from([2, 3, 4, 8]), min_size=1, max_size=2), last=st.sampled_from([3, 4]))
def test_appended_slabs_are_slices(depths, last, tmp_path):
    ends = np.cumsum([0, *depths, last])
    for first, end in zip(ends, ends[1:], strict=False):
        planar = {"photometric": "rgb", "planarconfig": "separate"} if end - first in (3, 4) else {}
        stack(tmp_path / "a.tif", DATA[first:end], append=bool(first), **planar)
    volume = soilct.open_volume(tmp_path / "a.tif")
    assert np.array_equal(volume[:], DATA[: ends[-1]]) and np.array_equal(volume[1:4], DATA[1:4])


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "CYX", "Channel": {"Name": ["40 kV", "90 kV"]}}},
        {"imagej": True, "metadata": {"axes": "CYX", "Labels": ["40 kV", "90 kV"]}},
        {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite"}},
        {"metadata": {"axes": "CYX"}},
    ],
)
def test_channels_are_not_slices(options, tmp_path):
    with pytest.raises(soilct.InputError, match="2 channels.*If they are slices.*ZYX"):
        soilct.open_volume(stack(tmp_path / "a.tif", DATA[:2], **options))


@pytest.mark.parametrize(
    "name",
    ["core_{:04}_Simple Segmentation.tiff", "Classified core_{:04}.tif", "core_{:04}_cp_masks.tif", "{}.tif"],
)
def test_masks_named_by_other_tools_are_paired(name, tmp_path):
    from soilct.learning.pairing import pair
    from soilct.learning.pictures import open_each
    from soilct.phantom.core import Phantom

    scan = slices(
        tmp_path / "scan", "core_{:04}.tif", range(3, 9), Phantom((6, 64, 64), core=False).read(0, 6)[0]
    )
    soilct.run(scan, tmp_path / "run", method="otsu", no_measures=True, device="cpu")
    masks = slices(
        tmp_path / "masks", name, (5, 7), soilct.open_volume(tmp_path / "run/phases.ome.zarr")[2::2]
    )
    assert [image.volume.name[-8:] for image, _ in pair(open_each(scan), open_each(masks))] == [
        "0005.tif",
        "0007.tif",
    ]
    assert evaluate(str(tmp_path / "run"), str(masks))["classes"]["pore"]["pooled"]["iou"] == 1


def test_absurd_claims_are_refused_before_memory_is_taken(tmp_path, monkeypatch):
    path = stack(tmp_path / "a.ome.tif", DATA[0])
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="1"', 'SizeZ="900000000"'))
    zarr.create_array(tmp_path / "a.zarr", shape=(2000,) * 3, chunks=(2000,) * 3, dtype="u1")
    monkeypatch.setattr(
        tifffile.TiffFile, "series", property(lambda _: pytest.fail("its planes were listed"))
    )
    monkeypatch.setattr("soilct.io.zarrs.ZarrVolume._fill", lambda *_: pytest.fail("it was read"))
    with pytest.raises(soilct.InputError, match="The limit is"):
        soilct.open_volume(path)
    with pytest.raises(soilct.InputError, match="smaller chunks"):
        soilct.measure(tmp_path / "a.zarr", tmp_path / "out", max_memory="2GB")


def test_the_awkward_files(data, tmp_path):
    def opened(name):
        return soilct.open_volume(data / "awkward" / name)

    for name, porosity in (("classes_from_zero.tif", 0.2), ("one_bit_white_is_zero.tif", 0.17)):
        assert soilct.measure(opened(name), tmp_path / name, zero="solid")["porosity"] == pytest.approx(
            porosity, abs=0.001
        )
    for name in ("greek_mu.tif", "version_0.6.ome.zarr"):
        assert opened(name).voxel_size == (64, 32, 32)
    for name in ("z_without_unit.ome.zarr", "placeholder_depth.ome.tif"):
        assert opened(name).voxel_size == (32, 32, 32) and opened(name).doubts
    assert len(opened("appended_slabs.tif")[:]) == 20
    with pytest.raises(soilct.InputError, match="stretched slice by slice"):
        soilct.run(opened("stretched_slice_by_slice.tif"), tmp_path / "run")
