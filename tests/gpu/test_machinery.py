"""The generated headers are current, and the emulator and the stand-in catch what they are there for."""

from importlib import import_module

import numpy as np
import pytest

from soilct_kernels.cuda import launch

pytest.importorskip("cupy")

REVERSE = """
KERNEL(64) reverse(int* values) {
  __shared__ int copy[64];
  copy[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = copy[63 - threadIdx.x];
}
"""


def kernel_of(text, monkeypatch):
    read = launch._text
    monkeypatch.setattr(launch, "_text", lambda file: text if file == "test.cu" else read(file))
    return launch.Kernel("test.cu", "reverse", {})


def test_the_headers_are_what_the_formulas_transpile_to():
    transpile = import_module("tests.gpu.transpile")
    assert transpile.sources()
    for source in transpile.sources():
        assert transpile.header_of(source).read_text() == transpile.transpile(source), source


def test_arguments_must_match_the_declaration(cupy, monkeypatch):
    reverse, values = kernel_of(REVERSE, monkeypatch), cupy.arange(64, dtype=np.int32)
    reverse(1, values)
    assert values.tolist() == list(range(63, -1, -1))
    for wrong in (values.get(), values.astype(np.int64), values[::2]):
        with pytest.raises(TypeError, match="contiguous int32"):
            reverse(1, wrong)


def test_a_missing_barrier_shows(stand_in, both_orders, monkeypatch):
    values = both_orders.arange(64, dtype=np.int32)
    kernel_of(REVERSE.replace("__syncthreads();", ""), monkeypatch)(1, values)
    assert values.tolist() != list(range(63, -1, -1))


@pytest.mark.parametrize(
    ("planted", "complaint"), [("= 0.1 * copy[", "float64"), ("= missing[", "undefined")]
)
def test_nvrtc_vets_the_text(stand_in, monkeypatch, planted, complaint):
    with pytest.raises(AssertionError, match=complaint):
        kernel_of(REVERSE.replace("= copy[", planted), monkeypatch)


@pytest.mark.parametrize(
    "mistake",
    [
        "device + host",
        "host * device",
        "np.asarray(device)",
        "host[device.astype(int)]",
        "cupy.where(device > 0, host, 0)",
        "cupy.concatenate([device, host])",
        "device.__setitem__(slice(None), host)",
        "cupy.add(device, 1, where=device > 0)",
        "device.sum(initial=1)",
        "cupy.maximum.accumulate(device)",
        "cupy.busday_count",
        "cupy.asarray(host.astype('U1'))",
    ],
)
def test_host_and_device_do_not_mix(cupy, mistake):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        eval(mistake, {"np": np, "cupy": cupy, "host": np.ones(3), "device": cupy.ones(3)})
