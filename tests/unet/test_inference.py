import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

import soilct
from soilct.errors import InputError
from soilct.jobs.batching import Batching
from soilct.phantom.core import Phantom
from soilct.stages.labelling import label_slices
from soilct.survey.survey import survey
from soilct.unet import tiles
from soilct.unet.inference import Segmenter, as_tensor, network_input, stacks_input
from soilct.unet.model import Model
from soilct.unet.spec import DEFAULT, SHIPPED, ModelSpec, read_spec
from soilct_kernels.backend import to_host
from soilct_kernels.scores import NOT_FINITE, best_labels


def grey_slices(shape):
    return Phantom(shape, 1, core=False, dtype="float32").read(0, shape[0])[0] * np.float32(25)


def address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def test_the_network_reads_the_raw_and_mmlfr_images_in_place(device, xp, monkeypatch):
    monkeypatch.setenv("SOILCT_PRECISION", "float32")
    segmenter, sent, received = Segmenter(Model.load(), device, (32, 48)), [], []
    monkeypatch.setattr(
        "soilct.unet.inference.as_tensor", lambda images: as_tensor(sent.append(images) or images)
    )
    segmenter._model.network.stem.register_forward_pre_hook(lambda layer, inputs: received.append(inputs[0]))
    grey = grey_slices((10, 32, 48))
    segmenter.phases(xp.asarray(grey), xp.ones((4, 32, 48), bool))
    assert received[0].data_ptr() == address(sent[0])
    assert received[0].is_contiguous(memory_format=torch.channels_last)
    np.testing.assert_allclose(to_host(sent[0])[:1], network_input(grey, segmenter.spec), atol=1e-3)


def test_a_torch_that_cannot_use_the_gpu_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="cannot use the GPU"):
        as_tensor(SimpleNamespace(__dlpack_device__=lambda: (2, 0)))


def test_training_and_inference_build_the_same_input():
    grey, spec = grey_slices((14, 32, 32)), DEFAULT
    assert (stacks_input(np.stack([grey[:10], grey[4:]]), spec) == network_input(grey, spec)).all()


@pytest.mark.parametrize("architecture", ["compact", "paper"])
def test_tiles_leave_no_seams(architecture, monkeypatch):
    """Random weights pass on more from afar than trained ones."""
    monkeypatch.setenv("SOILCT_PRECISION", "float32")
    monkeypatch.setattr(tiles, "SIDE", 0)
    torch.manual_seed(0)
    spec = ModelSpec(architecture, inputs=("raw",), context=0)
    model, shape = Model.new(spec), (300, 290) if architecture == "compact" else (16, 600)
    grey, segmenter = grey_slices((1, *shape)), Segmenter(model, "cpu", shape)
    assert segmenter.tile_shape[1] < shape[1]
    images = np.pad(grey - 1, [(0, 0), *((0, -side % 16) for side in shape)])[:, None]
    whole = model.network.eval()(torch.from_numpy(images)).argmax(dim=1)[:, : shape[0], : shape[1]] + 1
    assert (segmenter.phases(grey, np.ones(grey.shape, bool)) != whole.numpy()).sum() <= 2


@given(height=st.integers(1, 7000), width=st.integers(1, 7000), where=st.sampled_from(["cpu", "cuda"]))
def test_tiles_cover_a_slice_once(height, width, where):
    shape, found = tiles.plan_tiles((height, width), ModelSpec(), where)
    for axis, length in enumerate((height, width)):
        spans = sorted({(tile.kept[axis].start, tile.kept[axis].stop) for tile in found})
        assert [0, *(stop for _, stop in spans)] == [*(start for start, _ in spans), length]
        assert all(0 <= t.kept_within[axis].start < t.kept_within[axis].stop <= shape[axis] for t in found)


@pytest.mark.parametrize("classes", [(1, 3), (3, 1, 2), (4, 1, 2, 3)])
def test_each_pixel_gets_its_best_class(xp, classes):
    scores = np.random.default_rng(0).integers(0, 4, (2, 3, 5, 2, 4 * len(classes))).astype(np.float32)
    cells = torch.from_numpy(scores).permute(0, 3, 4, 1, 2).flatten(0, 1)
    best = torch.pixel_shuffle(cells, 2).numpy().argmax(axis=1)
    assert (to_host(best_labels(xp.asarray(scores), classes)) == np.take(classes, best)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_no_label(xp, value):
    scores = np.zeros((4, 1, 1, 1, 16), np.float32)
    scores[range(4), 0, 0, 0, range(0, 16, 4)] = value
    assert (to_host(best_labels(xp.asarray(scores), (1, 2, 3, 4))) == [[NOT_FINITE, 1], [1, 1]]).all()


def test_scores_that_overflow_are_made_in_float32_or_stop_the_run(device, xp, monkeypatch):
    model, grey, mask = Model.load(), xp.asarray(grey_slices((10, 32, 32))), xp.ones((4, 32, 32), bool)
    model.network.head.weight.data *= 1e6

    def labels(precision):
        monkeypatch.setenv("SOILCT_PRECISION", precision)
        return to_host(Segmenter(model, device, (32, 32)).phases(grey, mask))

    assert np.array_equal(labels("float16"), labels("float32"))
    model.network.stem.weight.data *= 1e36
    with pytest.raises(soilct.RunError, match="not finite"):
        labels("float16")


@pytest.fixture(scope="module")
def surveyed():
    image = Phantom((19, 48, 48), 2, core=False).read(0, 19)[0]
    image[9] = 0
    return image, survey(soilct.open_volume(image)), soilct.segment(image)


@given(start=st.integers(0, 18), count=st.integers(1, 19), batch=st.integers(1, 9))
def test_any_slices_in_any_batches_have_the_labels_of_the_whole(surveyed, start, count, batch):
    image, found, whole = surveyed
    own = range(19)[start : start + count]
    seen = DEFAULT.stacking.seen(own)
    first, segmenter = max(seen.start, 0), Segmenter(Model.load(), "cpu", (48, 48))
    raw, batching = image[first : seen.stop], Batching.in_memory("cpu", batch)
    labels = label_slices(segmenter, found, raw, first, own, DEFAULT.stacking, batching)
    assert np.array_equal(labels, whole[own])


def test_segment_gives_the_labels_of_a_run(tmp_path):
    image = Phantom((11, 72, 80), 2).read(0, 11)[0]
    image[6] = 0
    soilct.run(image, tmp_path, device="cpu", no_measures=True)
    assert (soilct.segment(image) == soilct.open_volume(tmp_path / "phases.ome.zarr")[:]).all()


def test_segment_returns_what_it_was_given(cupy):
    image = Phantom((3, 96, 96), 3).read(0, 3)[0]
    threads, expected = torch.get_num_threads(), soilct.segment(image)
    assert soilct.segment(image[0]).shape == (96, 96)
    assert (soilct.segment(torch.from_numpy(image.astype(np.float32))).numpy() == expected).all()
    assert (soilct.segment(cupy.asarray(image)).get() == expected).mean() >= 0.999
    assert torch.get_num_threads() == threads


def test_memory_is_as_estimated():
    script = """
import numpy as np, psutil, re
from soilct.unet.inference import Segmenter
from soilct.unet.model import Model
model, grey, mask = Model.load(), np.random.rand(10, 900, 900).astype("f4"), np.ones((4, 900, 900), bool)
Segmenter(model, "cpu", (64, 64)).phases(grey[:, :64, :64], mask[:, :64, :64])
before = psutil.Process().memory_info().rss
Segmenter(model, "cpu", (900, 900)).phases(grey, mask)
print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) - before)
"""
    peak = int(subprocess.check_output([sys.executable, "-c", script]))
    assert peak < tiles.segment_memory(read_spec(), (900, 900)) < 4 * peak


def test_a_saved_model_is_loaded_whole(tmp_path):
    model = Model.new(ModelSpec(classes=(1, 3), context=1, widths=(8, 8, 16, 16), corrected=False))
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded.spec == model.spec
    assert all(map(torch.equal, loaded.network.parameters(), model.network.parameters()))


def test_bad_model_files_are_refused(tmp_path):
    path, fields = tmp_path / "model", json.loads(ModelSpec().metadata()["soilct"])
    for write, message in (
        (lambda: None, "no model file"),
        (lambda: path.write_bytes(SHIPPED.read_bytes()[:5000]), "is not a model"),
        (lambda: torch.save({}, path), "is not a model"),
        (lambda: save_file({}, path, {"soilct": json.dumps(fields)}), "do not fit"),
        (lambda: save_file({}, path, {"soilct": json.dumps(fields | {"format": 99})}), "format 99"),
    ):
        write()
        with pytest.raises(InputError, match=message):
            Model.load(path)
