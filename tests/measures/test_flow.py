"""Diffusion and flow, against formulas and a direct solution."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

import soilct
from benchmarks.harness import DATA
from benchmarks.reference.measures import blobs, grid
from soilct_kernels import bits, transport


@pytest.fixture
def flow(tmp_path_factory):
    def solve(pores, **options):
        labels = np.where(pores, 1, 3).astype(np.uint8) if pores.dtype == bool else pores
        return soilct.flow(labels, tmp_path_factory.mktemp("flow"), **{"device": "cpu"} | options)["flow"]

    return solve


def direct_conductance(pores, spacing):
    numbers, count = np.arange(pores.size).reshape(pores.shape), pores.size
    links, ends = sparse.csr_array((count, count)), np.zeros((2, *pores.shape))
    for axis, side in enumerate(spacing):
        own, mask = numbers.swapaxes(0, axis), pores.swapaxes(0, axis)
        both = mask[1:] & mask[:-1]
        weights = np.full(both.sum(), np.prod(spacing) / side**2)
        links += sparse.csr_array((weights, (own[1:][both], own[:-1][both])), (count, count))
    ends[0, 0], ends[1, -1] = 2 * np.prod(spacing) / spacing[0] ** 2 * pores[[0, -1]]
    links, (inlet, outlet) = links + links.T, ends.reshape(2, -1)
    potential = spsolve(sparse.diags_array(links.sum(axis=1) + inlet + outlet + 1e-12).tocsr() - links, inlet)
    return outlet @ potential


@settings(max_examples=12)
@given(
    seed=st.integers(0, 999), share=st.floats(0.15, 0.8), spacing=st.sampled_from([(1, 1, 1), (3, 1, 1.5)])
)
def test_diffusion_equals_a_direct_solution(seed, share, spacing):
    pores = blobs((12, 14, 16), share, 1, seed)
    joined, expected = transport.through_pores(bits.pack(pores), 16, 0), direct_conductance(pores, spacing)
    found = transport.Pores(joined, 16, 0, spacing).diffusion().value if joined.any() else 0
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 1, 1), (1, 1, 2)])
def test_slits_and_tubes_follow_their_formulas(flow, size):
    _, y, x = grid((12, 24, 24), size, (0, 11.5, 11.5))
    slit, tube = (
        flow(abs(y) < 5, voxel_size=size),
        flow(pores := np.hypot(y, x) < 5 * size[2], voxel_size=size),
    )
    assert slit["permeability"] == pytest.approx(10**2 / 12 * 10 / 24, rel=0.05)
    assert tube["permeability"] == pytest.approx((5 * size[2]) ** 2 / 8 * pores.mean(), rel=0.1)
    assert slit["tortuosity_factor"] == pytest.approx(1) == tube["tortuosity_factor"]
    assert slit["hydraulic_conductivity"] == pytest.approx(84.44 * slit["permeability"], rel=1e-3)


def test_every_axis_and_device_gives_the_same(flow, device):
    pores = blobs((10, 12, 14), 0.5, 1.2, 3)
    expected = flow(pores, voxel_size=(3, 2, 2))
    assert 0 < max(expected["residuals"].values()) <= transport.TOLERANCE
    for axis, order, size in (("y", (1, 0, 2), (2, 3, 2)), ("x", (2, 1, 0), (2, 2, 3)))[device == "cuda" :]:
        found = flow(pores.transpose(order), axis=axis, voxel_size=size, device=device)
        for name in ("tortuosity_factor", "permeability"):
            assert found[name] == pytest.approx(expected[name], rel=1e-3)


def test_bins_and_regions_equal_smaller_volumes(flow):
    pores = blobs((12, 12, 14), 0.5, 1.2, 3)
    expected, finer = flow(pores, voxel_size=20), pores.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    assert flow(finer, bin=2, voxel_size=10)["permeability"] == pytest.approx(expected["permeability"])
    inner = flow(np.pad(pores, 3), slices="3:-3", margin="60um", voxel_size=20)
    assert inner["permeability"] == pytest.approx(expected["permeability"]) and inner["box"][0] == [3, 15]


def test_a_core_flows_between_its_whole_sections(flow):
    z, y, x = grid((30, 32, 32))
    labels = np.where(np.hypot(y, x) < 5, 1, 3) * ((np.hypot(y, x) < 14) & (abs(z + x / 6) < 11))
    found = flow(labels.astype(np.uint8))
    assert (
        found["tortuosity_factor"] == pytest.approx(1, abs=0.01) and found["hydraulic_conductivity"] is None
    )


def test_pores_that_meet_at_an_edge_carry_nothing(flow):
    pores = np.zeros((8, 8, 8), bool)
    pores[:4, 3, 3] = pores[4:, 4, 3] = True
    found = flow(pores)
    assert found["tortuosity_factor"] is None and "No face-connected path" in found["notes"][-1]
    assert found["relative_diffusivity"] == found["permeability"] == found["hydraulic_conductivity"] == 0
    assert flow(np.ones((4, 4, 4), np.uint8), zero="solid")["permeability"] is None


def test_an_unconverged_value_is_no_result(tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "_ROUNDS", 0)
    with pytest.raises(soilct.RunError, match="did not converge"):
        soilct.flow(blobs((10, 12, 14), 0.5, 1.2, 3).astype(np.uint8), tmp_path, zero="solid")
    assert not (tmp_path / "summary.json").exists()


def test_what_cannot_fit_is_refused_with_what_would(tmp_path):
    vast = np.broadcast_to(np.tile(np.uint8([1, 3]), 500), (300, 1000, 1000))
    with pytest.raises(soilct.InputError, match=r"--bin \d+, or a region of \d+ slices"):
        soilct.flow(vast, tmp_path / "out", max_memory="8GB")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not (DATA / "flow").is_dir(), reason="needs SOILCT_DATA")
def test_a_berea_cube_has_its_published_permeability(flow):
    found = flow(tifffile.imread(DATA / "flow/berea_03.tif") > 0)
    assert found["permeability"] == pytest.approx(0.02416, rel=0.25)
