import numpy as np
import pytest
import tifffile

from soilct.cli import main
from soilct.phantom.core import Phantom


@pytest.fixture(scope="session")
def phantom():
    """A walled core with cupping, and its true labels."""
    return Phantom((24, 160, 160), seed=5, porosity=0.2, tilt=0).read(0, 24)


@pytest.fixture(scope="session")
def interior():
    return Phantom((12, 64, 80), seed=6, porosity=0.2, organic=0.08, dense=0.05, core=False).read(0, 12)


@pytest.fixture
def save(tmp_path):
    """Write an array as a TIFF below the test's folder, and return its path."""

    def write(name, array):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        array = np.asarray(array)
        tifffile.imwrite(
            path, array * np.uint8(255) if array.dtype == bool else array, photometric="minisblack"
        )
        return str(path)

    return write


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in the test's folder, check its exit status, and return all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        return printed

    return run
