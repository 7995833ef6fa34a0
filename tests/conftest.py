"""Fixtures that run one test body on both devices."""

import shutil
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.harness import DATA
from soilct import device as devices

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Decided before a test can put the stand-in in place.
HAS_GPU = devices.why_no_gpu() is None


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real GPU where there is one")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cupy", "real_gpu"} & set(item.fixturenames):
            item.add_marker("gpu")


@pytest.fixture
def stand_in():
    """The module `tests.gpu.stand_in`, in place of CuPy, on a machine with no GPU."""
    if HAS_GPU:
        pytest.skip("the real CuPy is in use")
    if not (find_spec("cupy") and shutil.which("g++")):
        pytest.skip("the stand-in needs g++ and the extra soilct[nvrtc]")
    from tests.gpu import stand_in

    with stand_in.installed():
        yield stand_in


@pytest.fixture
def cupy(request):
    """CuPy where there is a GPU, and otherwise the stand-in."""
    if not HAS_GPU:
        request.getfixturevalue("stand_in")
    return devices.module("cuda")


@pytest.fixture
def real_gpu():
    """CuPy, for what only a real GPU can show."""
    if not HAS_GPU:
        pytest.skip("needs a GPU")
    return devices.module("cuda")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def xp(device):
    return devices.module(device)


@pytest.fixture(params=["forwards", "backwards"])
def both_orders(request, cupy, monkeypatch):
    """CuPy, with the emulator's threads and blocks in one order and then in the other."""
    if not HAS_GPU:
        monkeypatch.setattr("tests.gpu.emulator.backwards", request.param == "backwards")
    return cupy


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    if not DATA.is_dir():
        pytest.skip("needs the real scans in SOILCT_DATA")
    return DATA
