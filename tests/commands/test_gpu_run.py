"""The whole run on a GPU, or on its stand-in."""

import pytest

import soilct
from soilct.stages import segment
from tests.commands.runs import labels, state


def agreement(first, second, name):
    return (labels(first, name) == labels(second, name)).mean()


@pytest.mark.parametrize("options", [{}, {"method": "otsu"}, {"method": "fcm", "preset": "paper"}])
def test_a_gpu_agrees_with_the_cpu(options, cupy, phantom, tmp_path, monkeypatch):
    image = phantom[0][:70, :32, :40] if not options else phantom[0][:6]
    for device, source in (("cpu", image), ("cuda", cupy.asarray(image))):
        # The reference is float32, also on a CPU that would choose bfloat16.
        monkeypatch.setenv("SOILCT_PRECISION", "float32" if device == "cpu" else "")
        soilct.run(source, tmp_path / device, device=device, no_measures=bool(options), **options)
    assert state(tmp_path / "cuda")["device"] == "cuda"
    assert agreement(tmp_path / "cpu", tmp_path / "cuda", "phases") >= 0.999
    assert agreement(tmp_path / "cpu", tmp_path / "cuda", "dual") >= 0.999


@pytest.fixture
def small_gpu(cupy, monkeypatch):
    """Make the GPU run out of memory for more than `most[0]` slices at a time."""
    most, label = [2], segment.SegmentTask.label

    def limited(task, index, raw):
        if task.batching.batch > most[0]:
            raise cupy.cuda.memory.OutOfMemoryError(10**12, 0)
        return label(task, index, raw)

    monkeypatch.setattr(segment.SegmentTask, "label", limited)
    return most


def test_a_gpu_out_of_memory_retries_with_a_smaller_batch(small_gpu, phantom, tmp_path):
    for name, small_gpu[0] in (("small", 2), ("large", 64)):
        soilct.run(phantom[0][:7], tmp_path / name, device="cuda", no_measures=True)
    assert state(tmp_path / "small")["network"][0]["batch_shape"][0] <= 2
    assert agreement(tmp_path / "small", tmp_path / "large", "phases") >= 0.999


def test_a_gpu_that_cannot_hold_one_slice_says_so(small_gpu, phantom, tmp_path):
    small_gpu[0] = 0
    with pytest.raises(soilct.RunError, match="too little free memory"):
        soilct.run(phantom[0][:2], tmp_path, device="cuda", no_measures=True)
