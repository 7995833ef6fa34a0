import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from soilct.errors import InputError
from soilct.io.store import Store
from soilct.labels import PHASES, SUBREGIONS
from soilct.report import meshes
from soilct.report.meshes import write_meshes


def stored(folder, labels, name="phases", voxel_size=None):
    legend = PHASES if name == "phases" else SUBREGIONS
    path = folder / f"{name}.ome.zarr"
    store = Store.create(path, labels.shape, np.uint8, slab=4, voxel_size=voxel_size, legend=legend)
    for index in range(store.slabs):
        store.write(index, labels[slice(*store.span(index))].astype(np.uint8))


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n", 1)
    vertices, faces = (int(line.split()[2]) for line in header.splitlines() if line.startswith(b"element"))
    assert len(body) == 12 * vertices + 17 * faces
    quads = np.frombuffer(body[12 * vertices :], [("n", "u1"), ("v", "<i4", 4)])
    assert (quads["n"] == 4).all()
    return np.frombuffer(body[: 12 * vertices], "<f4").reshape(-1, 3).astype(float), quads["v"]


def enclosed(points, quads):
    a, b, c, d = (points[quads[:, i]] for i in range(4))
    return (a * np.cross(c - a, d - b)).sum() / 6


@settings(max_examples=25, derandomize=True, deadline=None)
@given(arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=7), fill=st.nothing()))
def test_any_mesh_is_closed_faces_outwards_and_holds_its_voxels(tmp_path_factory, pores):
    folder = tmp_path_factory.mktemp("mesh")
    stored(folder, np.where(pores, 1, 3), voxel_size=(64, 32, 16))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(meshes, "_BAND_PIXELS", 19)
        (mesh,) = write_meshes(folder, folder, ["pore"])
    points, quads = read_ply(mesh.path)
    edges = Counter((quad[i - 1], quad[i]) for quad in quads.tolist() for i in range(4))
    assert all(edges[b, a] == count for (a, b), count in edges.items())
    assert enclosed(points, quads) == pytest.approx(pores.sum() * 64 * 32 * 16)
    assert len(np.unique(quads)) == len(np.unique(points, axis=0)) == len(points)
    assert (mesh.faces, mesh.unit) == (len(quads), "um")


def test_coordinates_are_x_y_z_round_the_voxel_centres(tmp_path):
    labels = np.zeros((9, 8, 7), np.uint8)
    labels[5, 3, 1], labels[0, 0, 0] = 3, 8
    stored(tmp_path, labels, "dual", (100, 10, 1))
    near, away = write_meshes(tmp_path, tmp_path, ["csocr_near", "csocr_away"])
    points = read_ply(near.path)[0]
    assert (points.min(axis=0).tolist(), points.max(axis=0).tolist()) == ([0.5, 25, 450], [1.5, 35, 550])
    assert read_ply(away.path)[0].mean(axis=0).tolist() == [0, 0, 0]


@pytest.mark.parametrize("step", [2, 8])
def test_a_step_keeps_size_and_place(tmp_path, step):
    z, y, x = np.ogrid[:90, :301, :283]
    ball = (z - 45) ** 2 + (y - 200) ** 2 + (x - 100) ** 2 < 40**2
    stored(tmp_path, ball)
    (mesh,) = write_meshes(tmp_path, tmp_path, ["pore"], step)
    points, quads = read_ply(mesh.path)
    assert enclosed(points, quads) == pytest.approx(ball.sum(), rel=0.03)
    assert np.abs(points.mean(axis=0) - (100, 200, 45)).max() <= step / 2 + 0.5
    assert mesh.unit == "voxels"


def test_the_default_step_bounds_the_faces(tmp_path, monkeypatch):
    stored(tmp_path, np.random.default_rng(0).integers(1, 4, (40, 60, 60)))
    monkeypatch.setattr(meshes, "MOST_FACES", 10_000)
    (mesh,) = write_meshes(tmp_path, tmp_path, ["pore"])
    assert mesh.step == 4
    assert 2_000 < mesh.faces < 10_000


def test_memory_does_not_grow_with_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "_READ_BYTES", 40_000)
    peaks = []
    for depth in (12, 120):
        stored(tmp_path / str(depth), np.random.default_rng(0).integers(1, 4, (depth, 100, 100)))
        tracemalloc.start()
        write_meshes(tmp_path / str(depth), tmp_path, ["pore"], 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("names", "step", "cause"), [(["pore", "roots"], None, "roots"), (["pore"], 3, "power")]
)
def test_a_wrong_choice_is_refused_before_anything_is_written(tmp_path, names, step, cause):
    stored(tmp_path, np.ones((2, 2, 2)))
    with pytest.raises(InputError, match=cause):
        write_meshes(tmp_path, tmp_path, names, step)
    assert not list(tmp_path.glob("*.ply"))
